"""Arithmetic and activations."""

import math
from functools import partial, reduce

import numpy as np

from .....ops.dtypes import BOOL, FLOATS
from .....ops.errors import InputError
from .....ops.sizes import differ, show
from .....ops.tensor import Constant, Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, translates

_BINARY = {
    "elementwise_add": "add",
    "elementwise_div": "divide",
    "elementwise_max": "maximum",
    "elementwise_min": "minimum",
    "elementwise_mul": "multiply",
    "elementwise_sub": "subtract",
    "greater_equal": "greater_equal",
    "greater_than": "greater",
    "less_equal": "less_equal",
    "less_than": "less",
}


@translates("cos", "erf", "exp", "log", "sin", "sqrt", "square")
@translates("relu", "sigmoid", "softsign", "tanh")
def unary(op: PaddleOp) -> Tensor:
    return op.emit(op.type, op.input())


@translates("abs")
def absolute(op: PaddleOp) -> Tensor:
    return op.forget_lod(op.emit("absolute", op.input()))


@translates(*_BINARY)
def binary(op: PaddleOp) -> Tensor:
    if op.type == "elementwise_div" and op.input().dtype not in FLOATS:
        raise Unsupported("integers")
    return op.emit(_BINARY[op.type], *_operands(op))


@translates("equal", "not_equal")
def equal(op: PaddleOp) -> Tensor:
    x, y = _operands(op)
    same = op.emit("equal", x, y)
    if x.dtype in FLOATS and op.program.major_version < 3:
        gap = op.emit("absolute", op.emit("subtract", x, y))
        same = op.emit("logical_or", same, op.emit("less", gap, op.filled([], 1e-8, x.dtype.name)))
    return same if op.type == "equal" else op.emit("logical_not", same)


@translates("elementwise_floordiv", "elementwise_mod")
def divide_integers(op: PaddleOp) -> Tensor:
    x, y = _operands(op)
    if x.dtype in FLOATS:
        raise Unsupported("floats")
    quotient = op.emit("floor_divide", x, y)
    if op.program.is_paddle_1:  # which rounds towards zero
        is_inexact = op.emit("not_equal", x, op.emit("multiply", quotient, y))
        is_negative = op.emit("less", quotient, op.filled([], 0, x.dtype.name))
        went_down = op.emit("logical_and", is_inexact, is_negative)
        quotient = op.emit("add", quotient, op.cast(went_down, x.dtype.name))
    if op.type == "elementwise_floordiv":
        return quotient
    return op.emit("subtract", x, op.emit("multiply", quotient, y))


def _operands(op: PaddleOp) -> tuple[Tensor, Tensor]:
    """X and Y, lined up for NumPy's broadcasting."""
    x, y, axis = op.input("X"), op.input("Y"), op.attr("axis", -1)
    if x.ndim < y.ndim:
        return _aligned(op, x, y.ndim, axis), y
    if x.ndim > y.ndim:
        return x, _aligned(op, y, x.ndim, axis)
    return x, _of_same_shape(op, y, x) if axis > 0 else y


def _of_same_shape(op: PaddleOp, y: Tensor, x: Tensor) -> Tensor:
    """`y`, unless it would broadcast: Paddle then shifts it by `axis`, and reads out of bounds."""
    if differ(x.shape, y.shape):
        raise Unsupported("an axis above 0 for unlike shapes of one rank")
    pairs = op.emit("stack", [y, op.dense(x)], axis=-1)  # which refuses unlike free sizes
    return op.emit("squeeze", op.emit("slice", pairs, axes=[-1], starts=[0], ends=[1]), axes=[-1])


def _aligned(op: PaddleOp, smaller: Tensor, rank: int, axis: int) -> Tensor:
    """`smaller` with its first axis at `axis` of `rank`, once NumPy lines up the last ones."""
    if axis == -1 or not smaller.ndim:
        return smaller
    spare = rank - axis - smaller.ndim
    if not 0 <= axis <= rank or any(size != 1 for size in smaller.shape[rank - axis :]):
        raise InputError(f"{show(smaller.shape)} does not fit into rank {rank} at axis {axis}")
    if spare < 0:
        return op.emit("squeeze", smaller, axes=list(range(spare, 0)))
    return op.emit("unsqueeze", smaller, axes=list(range(-spare, 0))) if spare else smaller


@translates("sum")
def sum_of_inputs(op: PaddleOp) -> Tensor:
    terms = op.inputs("X") or [op.input()]
    return reduce(lambda total, term: op.emit("add", total, term), terms)


@translates("scale")
def scale(op: PaddleOp) -> Tensor:
    x, bias = op.input(), op.attr("bias", 0.0)
    given = op.scalar("ScaleTensor", x.dtype.name)
    factor = op.attr("scale", 1.0) if given is None else 1.0
    if isinstance(given, Constant) and abs(float(given.data)) < 2**53:
        factor, given = float(given.data), None
    if x.dtype == BOOL and (factor, bias, given) == (1, 0, None):  # as is added to each output
        return x
    if x.dtype not in FLOATS:
        # Paddle computes in the dtype of x: on integers, a scale of 0.5 is 0.
        factor, bias = math.modf(factor)[1], math.modf(bias)[1]
    if bias and not op.attr("bias_after_scale", True):
        x, bias = op.emit("scale", x, bias=bias), 0.0
    if given is not None:
        x = op.emit("multiply", x, given)
    out = op.emit("scale", x, scale=factor, bias=bias)
    if out.dtype != op.input().dtype:
        raise Unsupported(f"a scale or bias beyond the range of {op.input().dtype}")
    return out


@translates("dropout")
def dropout(op: PaddleOp) -> Tensor:
    op.optional("Seed")
    if op.attr("dropout_implementation", "downgrade_in_infer") == "upscale_in_train":
        return op.input()
    return op.emit("scale", op.input(), scale=1 - op.attr("dropout_prob", 0.5))


@translates("assign")
def assign(op: PaddleOp) -> Tensor:
    return op.input()


@translates("cast")
def cast(op: PaddleOp) -> Tensor:
    return op.cast(op.input(), op.dtype("out_dtype", "float32"))


@translates("clip")
def clip(op: PaddleOp) -> Tensor:
    x = op.input()
    if x.dtype in FLOATS:
        low, high = op.attr("min", -math.inf, "Min"), op.attr("max", math.inf, "Max")
        return op.emit("clip", x, min=low, max=high)
    dtype, least = x.dtype.name, np.iinfo(x.dtype).min
    floor = op.scalar("Min", dtype) or op.filled([], max(op.attr("min", -math.inf), least), dtype)
    ceiling = op.scalar("Max", dtype) or op.filled([], op.attr("max", math.inf), dtype)
    return op.emit("minimum", op.emit("maximum", x, floor), ceiling)


@translates("relu6")
def relu6(op: PaddleOp) -> Tensor:
    return op.emit("clip", op.input(), min=0.0, max=op.attr("threshold", 6.0))


@translates("brelu")
def brelu(op: PaddleOp) -> Tensor:
    return op.emit("clip", op.input(), min=op.attr("t_min", 0.0), max=op.attr("t_max", 24.0))


@translates("leaky_relu")
def leaky_relu(op: PaddleOp) -> Tensor:
    x, alpha = op.input(), op.attr("alpha", 0.02)
    if alpha > 1 and op.program.is_paddle_1:  # which takes the greater of x and alpha * x
        return op.emit("maximum", x, op.emit("scale", x, scale=alpha))
    return op.emit("leaky_relu", x, alpha=alpha)


@translates("gelu")
def gelu(op: PaddleOp) -> Tensor:
    return op.emit("gelu", op.input(), approximate=op.attr("approximate", False))


@translates("swish", "silu")
def swish(op: PaddleOp) -> Tensor:
    x, beta = op.input(), op.attr("beta", 1.0)
    if beta == 1:
        return op.emit("silu", x)
    return op.emit("multiply", x, op.emit("sigmoid", op.emit("scale", x, scale=beta)))


@translates("hard_swish")
def hard_swish(op: PaddleOp) -> Tensor:
    x, offset = op.input(), op.attr("offset", 3.0)
    threshold, divisor = op.attr("threshold", 6.0), op.attr("scale", 6.0)
    if (offset, threshold, divisor) == (3, 6, 6):
        return op.emit("hard_swish", x)
    gate = op.emit("clip", op.emit("scale", x, bias=offset), min=0.0, max=threshold)
    return op.emit("divide", op.emit("multiply", x, gate), op.filled([], divisor, x.dtype.name))


@translates("elu")
def elu(op: PaddleOp) -> Tensor:
    return op.emit("elu", op.input(), alpha=op.attr("alpha", 1.0))


@translates("softplus", "mish")
def softplus(op: PaddleOp) -> Tensor:
    x, numbers = op.input(), (op.attr("beta", 1.0), op.attr("threshold", 20.0))
    beta, threshold = (op.filled([], each, x.dtype.name) for each in numbers)
    scaled = op.emit("multiply", x, beta)
    curve = op.emit("divide", op.emit("softplus", scaled), beta)
    curve = op.emit("where", op.emit("greater", scaled, threshold), x, curve)
    return curve if op.type == "softplus" else op.emit("multiply", x, op.emit("tanh", curve))


@translates("prelu")
def prelu(op: PaddleOp) -> Tensor:
    x, alpha, mode = op.input(), op.input("Alpha"), op.attr("mode", "all")
    if mode != "element":
        is_first = mode == "channel" and op.attr("data_format", "NCHW").startswith("NC")
        shape = [-1] + [1] * (x.ndim - 2) * is_first
        alpha = op.emit("reshape", alpha, shape=shape if x.ndim else [])
    zero = op.filled([], 0, x.dtype.name)
    return op.emit(
        "add", op.emit("relu", x), op.emit("multiply", op.emit("minimum", x, zero), alpha)
    )


@translates("reciprocal", "rsqrt")
def reciprocal(op: PaddleOp) -> Tensor:
    return op.emit("power", op.input(), exponent=-1.0 if op.type == "reciprocal" else -0.5)


@translates("hard_sigmoid")
def hard_sigmoid(op: PaddleOp) -> Tensor:
    line = op.emit("scale", op.input(), scale=op.attr("slope", 0.2), bias=op.attr("offset", 0.5))
    return op.emit("clip", line, min=0.0, max=1.0)


@translates("stanh")
def stanh(op: PaddleOp) -> Tensor:
    curve = op.emit("tanh", op.emit("scale", op.input(), scale=op.attr("scale_a", 0.67)))
    return op.emit("scale", curve, scale=op.attr("scale_b", 1.7159))


@translates("pow", "elementwise_pow")
def power(op: PaddleOp) -> Tensor:
    x, y = op.input(), op.optional("Y")
    if y and (math.prod(y.shape) != 1 or y.ndim > x.ndim):
        raise Unsupported("more than one exponent")
    exponent = op.attr("factor", 1.0, "FactorTensor", "Y")
    if exponent == 0.5:
        return op.emit("sqrt", x)
    if exponent not in (1, 2, 3, 4):
        if x.dtype not in FLOATS:
            raise Unsupported(f"integers and factor={exponent:g}")
        return op.emit("power", x, exponent=exponent)
    # Paddle's elementwise_pow takes integers through float64, where its pow does not.
    base = op.cast(x, "float64") if y and x.dtype not in FLOATS else x
    product = reduce(partial(op.emit, "multiply"), [base] * int(exponent))
    return op.cast(product, x.dtype.name)
