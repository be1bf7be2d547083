"""Ops that work number by number, and views."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..... import ops
from .....ops.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType
from .. import pairs
from ..operands import operand, value
from ..pairs import Pairs
from ..values import (
    Result,
    Shape,
    Time,
    Value,
    along,
    cast,
    features,
    joint_shape,
    resized,
    time_axes,
    time_of,
    with_rows,
)
from .table import LOWERINGS, lowers

# The operand that leaves the other as it is, on the left and on the right.
_NEUTRAL = {
    "add": (0, 0),
    "subtract": (None, 0),
    "multiply": (1, 1),
    "divide": (None, 1),
    "logical_and": (True, True),
    "logical_or": (False, False),
}
_OF_BOOLEANS = {
    "add": "logical_or",
    "maximum": "logical_or",
    "multiply": "logical_and",
    "minimum": "logical_and",
}


def apply(op: str, *given: Any, **attrs: Any) -> Any:
    """Our op of that name, on operands that broadcast and have the dtypes that it takes."""
    operands = [operand(each) for each in given]
    shape = joint_shape(*(each.shape for each in operands))
    operands = [pairs.broadcast(each, shape) for each in operands]
    numbers = [each.number if isinstance(each, Value) else None for each in operands]
    if op == "where" and numbers[0] is not None:
        return operands[1 if numbers[0] else 2]
    for side, neutral in enumerate(_NEUTRAL.get(op, ())):
        if neutral is not None and numbers[side] == neutral:
            return operands[1 - side]
    stored = joint_shape(*(x.stored if isinstance(x, Value) else x.shape for x in operands))
    if len(time_axes(stored)) > 1:
        return Pairs(op, shape, tuple(operands))
    axes = [axis for axis, size in enumerate(stored) if isinstance(size, int) and size != 1]
    rows = [tuple(features([each.stored[axis] for axis in axes])) for each in operands]
    # A reshape between a product and its bias or activation would keep them from being fused.
    whole = [each for each, row in zip(operands, rows, strict=True) if math.prod(row) > 1]
    if len({row for row in rows if math.prod(row) > 1}) <= 1:
        kept = next((x for x in whole or operands if not x.is_constant), (whole or operands)[0])
        own = kept.tensor.shape[1:]
        rows = [own if math.prod(row) > 1 else (1,) * len(own) for row in rows]
    tensors = [with_rows(each.tensor, *row) for each, row in zip(operands, rows, strict=True)]
    if time := time_of(stored):
        both = zip(operands, tensors, strict=True)
        tensors = [tensor if each.is_constant else along(tensor, time) for each, tensor in both]
    return Value(getattr(ops, op)(*tensors, **attrs), shape, stored)


def typed(x: Any, dtype: DType) -> Any:
    """Pairs are masks or scores, whose dtype does not matter."""
    return cast(lowered, dtype) if isinstance(lowered := operand(x), Value) else lowered


def arithmetic(op: str, dtype: DType, *given: Any) -> Any:
    op = _OF_BOOLEANS.get(op, op) if dtype == BOOL else op
    return apply(op, *(typed(each, dtype) for each in given))


def compare(op: str, x: Any, y: Any) -> Any:
    """A Python number takes the tensor's dtype, unless that would drop a fraction."""
    tensors = [operand(each) for each in (x, y) if not isinstance(each, int | float)]
    dtypes = [each.dtype for each in tensors if isinstance(each, Value)]
    floats = [dtype for dtype in dtypes if dtype.kind == "f"]
    if not floats and any(isinstance(each, float) for each in (x, y)):
        floats = [FLOAT32]
    dtype = np.result_type(*(floats or [*dtypes, INT32]))
    return apply(op, typed(x, dtype), typed(y, dtype))


def choose(dtype: DType, condition: Any, x: Any, y: Any) -> Any:
    return apply("where", typed(condition, BOOL), typed(x, dtype), typed(y, dtype))


def _plain(op: str, out: Result, *given: Any) -> Any:
    return arithmetic(op, out.dtype, *given)


def _comparison(op: str, _: Result, x: Any, y: Any) -> Any:
    return compare(op, x, y)


def _sum(op: str, out: Result, x: Any, y: Any, alpha: float = 1) -> Any:
    return arithmetic(op, out.dtype, x, arithmetic("multiply", out.dtype, y, alpha))


_SAME = "relu sigmoid tanh sqrt exp log sin cos erf silu maximum minimum floor_divide"
_RENAMED = {
    "abs": "absolute",
    "hardswish": "hard_swish",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "sym_max": "maximum",
    "sym_min": "minimum",
    "_sym_sqrt": "sqrt",
    **{
        f"{kind}_{op}": f"logical_{op}"
        for kind in ("logical", "bitwise")
        for op in ("and", "or", "not")
    },
}
_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "logical_xor": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}
LOWERINGS.update({name: partial(_plain, name) for name in _SAME.split()})
LOWERINGS.update({name: partial(_plain, op) for name, op in _RENAMED.items()})
LOWERINGS.update({name: partial(_comparison, op) for name, op in _COMPARISONS.items()})
LOWERINGS.update(add=partial(_sum, "add"), sub=partial(_sum, "subtract"))


@lowers("div")
def _divide(out: Result, x: Any, y: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode == "trunc":
        return _trunc(out, arithmetic("divide", FLOAT64, x, y))
    return arithmetic("floor_divide" if rounding_mode else "divide", out.dtype, x, y)


@lowers("remainder", "mod")
def _remainder(out: Result, x: Any, y: Any) -> Any:
    whole = arithmetic("multiply", out.dtype, arithmetic("floor_divide", out.dtype, x, y), y)
    return arithmetic("subtract", out.dtype, x, whole)


@lowers("fmod")
def _fmod(out: Result, x: Any, y: Any) -> Any:
    whole = arithmetic("multiply", out.dtype, _divide(out, x, y, "trunc"), y)
    return arithmetic("subtract", out.dtype, x, whole)


@lowers("floor")
def _floor(out: Result, x: Any) -> Any:
    return cast(arithmetic("floor_divide", value(x).dtype, x, 1), out.dtype)


@lowers("ceil")
def _ceil(out: Result, x: Any) -> Any:
    return _negate(out, arithmetic("floor_divide", value(x).dtype, x, -1))


@lowers("trunc")
def _trunc(out: Result, x: Any) -> Any:
    return choose(out.dtype, compare("less", x, 0), _ceil(out, x), _floor(out, x))


@lowers("neg")
def _negate(out: Result, x: Any) -> Any:
    return arithmetic("multiply", out.dtype, x, -1)


@lowers("reciprocal")
def _reciprocal(out: Result, x: Any) -> Any:
    return arithmetic("divide", out.dtype, 1, x)


@lowers("pow")
def _power(out: Result, x: Any, y: Any) -> Any:
    base, exponent = cast(value(x), out.dtype), value(y).number
    if exponent is None:
        return apply("exp", arithmetic("multiply", out.dtype, y, apply("log", base)))
    if exponent in (2, 0.5):
        return apply("multiply", base, base) if exponent == 2 else apply("sqrt", base)
    return apply("power", base, exponent=float(exponent))


@lowers("clamp")
def _clamp(out: Result, x: Any, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else arithmetic("maximum", out.dtype, x, min)
    return x if max is None else arithmetic("minimum", out.dtype, x, max)


@lowers("hardtanh")
def _hardtanh(out: Result, x: Any, low: float = -1, high: float = 1) -> Any:
    return _clamp(out, x, low, high)


@lowers("gelu")
def _gelu(_: Result, x: Any, approximate: str = "none") -> Any:
    return apply("gelu", value(x), approximate=approximate == "tanh")


@lowers("leaky_relu")
def _leaky_relu(_: Result, x: Any, slope: float = 0.01) -> Any:
    return apply("leaky_relu", value(x), alpha=float(slope))


@lowers("elu")
def _elu(out: Result, x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    inner = arithmetic("multiply", out.dtype, value(x), input_scale)
    curve = apply("elu", inner, alpha=float(alpha * input_scale))
    return arithmetic("multiply", out.dtype, curve, scale / input_scale)


@lowers("softplus")
def _softplus(out: Result, x: Any, beta: float = 1, threshold: float = 20) -> Any:
    inner = arithmetic("multiply", out.dtype, value(x), beta)
    curve = arithmetic("divide", out.dtype, apply("softplus", inner), beta)
    if threshold >= 20:  # from there on, the curve is the line to rounding
        return curve
    return choose(out.dtype, compare("greater", inner, threshold), x, curve)


@lowers("where")
def _where(out: Result, condition: Any, x: Any, y: Any) -> Any:
    return choose(out.dtype, condition, x, y)


@lowers("clone", "alias", "expand", "_to_copy", "sym_float", "_local_scalar_dense")
def _same_numbers(out: Result, x: Any, *_: Any, **__: Any) -> Any:
    return pairs.broadcast(typed(x, out.dtype), out.shape)


@lowers("copy", "full", "full_like")
def _overwritten(out: Result, _: Any, source: Any, *__: Any, **___: Any) -> Any:
    return _same_numbers(out, source)


@lowers("scalar_tensor")
def _scalar(out: Result, number: Any, **_: Any) -> Any:
    return _same_numbers(out, number)


@lowers("empty", "empty_like", "empty_permuted", "empty_strided")
def _empty(out: Result, *_: Any, **__: Any) -> Any:
    return _same_numbers(out, 0)


@lowers("view", "squeeze", "unsqueeze")
def _view(out: Result, x: Any, *_: Any) -> Any:
    return pairs.reshape(operand(x), out.shape)


@lowers("permute")
def _permute(out: Result, x: Any, order: Sequence[int]) -> Any:
    return pairs.permute(operand(x), [axis % len(order) for axis in order])


@lowers("arange")
def _arange(out: Result, start: Any, end: Any = None, step: Any = 1, **_: Any) -> Any:
    steps = arithmetic("multiply", out.dtype, places(out.shape, 0), step)
    return arithmetic("add", out.dtype, steps, 0 if end is None else start)


def places(shape: Shape, axis: int) -> Value:
    """0, 1, 2 and so on along `axis`, with as many axes as `shape`."""
    size = shape[axis]
    line = resized((1,) * len(shape), axis, size)
    if isinstance(size, Time):
        return Value.of(ops.sequence_positions(size.like), line)
    return Value.constant(np.arange(size).reshape(features(line)))
