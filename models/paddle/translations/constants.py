"""Ops that make tensors out of their attrs."""

from ....ops.errors import InputError, quote
from ....ops.plan import resolve_axis
from ....ops.tensor import Tensor
from ..step import Step, translates


@translates("fill_constant")
def fill_constant(op: Step) -> Tensor:
    shape = op.attrs("shape", int, "ShapeTensor", "ShapeTensorList")
    dtype = op.dtype("dtype", "float32")
    if (value := op.optional("ValueTensor")) is None:
        return op.draft.filled(shape, _fill_value(op), dtype)
    number = op.cast(op.emit("reshape", value, shape=[]), dtype)
    return op.emit("add", op.draft.filled(shape, 0, dtype), number)


def _fill_value(op: Step) -> float:
    """The attr `value` is a float32, so Paddle also saves it exactly, as text."""
    if not (text := op.attr("str_value", "")):
        return op.attr("value", 0.0)
    try:
        return int(text) if text.removeprefix("-").isdigit() and len(text) < 21 else float(text)
    except ValueError:
        raise InputError(f"str_value is no number: {quote(text)}") from None


@translates("assign_value")
def assign_value(op: Step) -> Tensor:
    dtype = op.dtype("dtype", "float32")
    names = ("values", "fp64_values", "fp32_values", "int64_values", "int32_values")
    lists = (op.attrs(name, float) if "float" in dtype else op.attrs(name, int) for name in names)
    return op.draft.filled(op.attrs("shape", int), next(filter(None, lists), []), dtype)


@translates("fill_zeros_like", "fill_any_like")
def fill_like(op: Step) -> Tensor:
    x = op.input()
    dtype = op.dtype("dtype", x.dtype.name)
    return op.emit("add", _zeros_like(op, x, dtype), op.draft.filled([], _fill_value(op), dtype))


@translates("fill_constant_batch_size_like", lod_from=())
def fill_like_batch(op: Step) -> Tensor:
    x, shape, dtype = op.input("Input"), op.attrs("shape", int), op.dtype("dtype", "float32")
    source = resolve_axis(op.attr("input_dim_idx", 0), x.ndim, "input_dim_idx")
    target = resolve_axis(op.attr("output_dim_idx", 0), len(shape), "output_dim_idx")
    if x.levels and source == 0:  # the batch size is then the number of sequences
        x = op.emit("sequence_first_step", x if x.dtype.kind == "f" else op.cast(x, "float32"))
    others = [axis for axis in range(x.ndim) if axis != source]
    line = op.emit("reduce_sum", op.dense(x), axes=others) if others else op.dense(x)
    spread = [axis for axis in range(len(shape)) if axis != target]
    zeros = op.emit("unsqueeze", _zeros_like(op, line, dtype), axes=spread)
    shape[target] = 1
    return op.emit("add", zeros, op.draft.filled(shape, _fill_value(op), dtype))


def _zeros_like(op: Step, x: Tensor, dtype: str) -> Tensor:
    """By way of integers, since NaN times 0 is not 0."""
    return op.cast(op.emit("scale", op.cast(x, "int32"), scale=0.0), dtype)
