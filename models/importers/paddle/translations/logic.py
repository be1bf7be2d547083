"""Logic, choice, and the ops that are comparisons with positions."""

from .....ops.dtypes import BOOL
from .....ops.errors import InputError
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, translates


@translates("logical_and", "logical_or", "logical_xor", "logical_not")
@translates("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not")
def logical(op: PaddleOp) -> Tensor:
    kind, _, how = op.type.partition("_")
    operands = [op.input(slot) for slot in ("X" if how == "not" else "XY")]
    if kind == "bitwise" and operands[0].dtype != BOOL:
        raise Unsupported("integers")
    name = "not_equal" if how == "xor" else f"logical_{how}"
    return op.emit(name, *(op.cast(each, "bool") for each in operands))


@translates("where")
def where(op: PaddleOp) -> Tensor:
    x = op.input()
    return op.with_lod_of(
        x, op.emit("where", op.dense(op.input("Condition")), x, op.dense(op.input("Y")))
    )


@translates("masked_fill")
def masked_fill(op: PaddleOp) -> Tensor:
    x = op.input()
    return op.emit("where", op.input("Mask"), op.cast(op.input("Value"), x.dtype.name), x)


@translates("tril_triu")
def triangle(op: PaddleOp) -> Tensor:
    if (x := op.input()).ndim < 2:
        raise InputError(f"X needs rows and columns, but has rank {x.ndim}")
    rows, columns = map(op.draft.sizes.positions, x.shape[-2:])
    diagonals = op.emit("subtract", columns, op.emit("unsqueeze", rows, axes=[1]))
    side = "less_equal" if op.attr("lower", True) else "greater_equal"
    kept = op.emit(side, diagonals, op.filled([], op.attr("diagonal", 0), "int64"))
    return op.emit("where", kept, x, op.filled([], 0, x.dtype.name))


@translates("one_hot", "one_hot_v2")
def one_hot(op: PaddleOp) -> Tensor:
    ids, classes = op.input(), op.draft.sizes.positions(op.attr("depth", -1, "depth_tensor"))
    if op.type == "one_hot":
        ids = op.emit("squeeze", ids, axes=[-1])
    ids, classes = op.emit("unsqueeze", ids, axes=[-1]), op.cast(classes, "float64")
    if not op.attr("allow_out_of_range", False):  # a look-up refuses the ids that Paddle refuses
        column = ids if ids.ndim > 1 else op.emit("squeeze", ids, axes=[0])
        ids = op.emit("embedding", column, op.emit("unsqueeze", classes, axes=[1]))
    return op.cast(op.emit("equal", op.cast(ids, "float64"), classes), op.dtype("dtype", "float32"))
