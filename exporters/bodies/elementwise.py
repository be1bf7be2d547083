"""Arithmetic, casts and functions."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from ...ops.dtypes import BOOL, FLOAT32, FLOAT64, DTypeName, as_dtype
from ...ops.families import elementwise
from ...ops.tensor import Tensor
from ..builder import Builder
from ..checks import broadcastable, without_overflow
from ..primitives import erf
from ..tracing import onnx_body
from ..values import Value

_UNARY = {
    "identity": "Identity",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
    "sin": "Sin",
}
_BINARY = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "maximum": "Max",
    "minimum": "Min",
}

_FLOAT32_OVERFLOWS = 2.0**128 - 2.0**103  # the least float64 that rounds to infinity


def _binary(op_type: str, onnx: Builder, x: Value, y: Value) -> Value:
    x, y = broadcastable(x=x, y=y)
    if op_type in ("Max", "Min"):
        return onnx.node(op_type, x, y)[0]
    rank = max(x.ndim, y.ndim)
    return without_overflow(partial(_arithmetic, op_type, rank), x, y)


def with_number(op_type: str, x: Value, rank: int, number: float) -> Value:
    operand = replace(x.onnx.constant(number, x.dtype), declared=(), number=number)
    return _arithmetic(op_type, rank, x, operand)


def _arithmetic(op_type: str, rank: int, x: Value, y: Value) -> Value:
    """A fragile operand gets more axes than the result's `rank`, and so is left alone."""
    onnx, shape = x.onnx, [1] * (rank + 1)
    if _is_fragile(y) and (y.number is not None or x.number is None):
        y = y.reshape(shape)
    elif _is_fragile(x):
        x = x.reshape(shape)
    else:
        return onnx.node(op_type, x, y)[0]
    return onnx.Squeeze(onnx.node(op_type, x, y)[0], [0])


def _is_fragile(operand: Value) -> bool:
    """Whether ONNX Runtime's optimiser may change the answer, if this operand is a constant.

    It drops arithmetic with one number that is 0 or 1 once rounded to float32, and it moves a
    factor across a matrix product, which may then overflow.
    """
    is_one_number = operand.declared is not None and math.prod(operand.declared) == 1
    if operand.dtype.kind != "f" or not is_one_number:
        return False
    is_moderate = operand.number is None or 1e-6 <= abs(operand.number) <= 1e6
    return operand.dtype == FLOAT64 or not is_moderate


for _name, _op_type in _UNARY.items():
    onnx_body(_name)(lambda onnx, x, op_type=_op_type: onnx.node(op_type, x)[0])
for _name, _op_type in _BINARY.items():
    onnx_body(_name)(partial(_binary, _op_type))
# Older ONNX Runtime gives 1 for a NaN.
onnx_body("erf")(lambda onnx, x: onnx.Where(onnx.IsNaN(x), x, erf(x)))


@onnx_body("cos")
def cos(onnx: Builder, x: Value) -> Value:
    """Older ONNX Runtime has only Sin in float64. The quotient keeps a small result's digits."""
    if x.dtype == FLOAT32:
        return onnx.Cos(x)
    quotient, half = onnx.Sin(x + x) / onnx.Sin(x) / 2, onnx.Sin(x / 2)
    return onnx.Where(onnx.IsNaN(quotient), 1 - 2 * half * half, quotient)


@onnx_body("scale")
def scale(onnx: Builder, x: Value, *, scale: float, bias: float) -> Value:
    plan = elementwise.scale.rule(Tensor(x.dtype, x.shape), scale=scale, bias=bias)
    assert isinstance(plan.outputs, Tensor)

    def line(out: Value) -> Value:
        out = out if scale == 1 else with_number("Mul", out, x.ndim, scale)
        return out if bias == 0 else with_number("Add", out, x.ndim, bias)

    out = x.cast(plan.outputs.dtype)
    return out if (scale, bias) == (1, 0) else without_overflow(line, out)


@onnx_body("cast")
def cast(onnx: Builder, x: Value, *, dtype: DTypeName) -> Value:
    target = as_dtype(dtype)
    out, problem = x.cast(target), f"x holds a number that is out of range for {dtype}"
    if np.can_cast(x.dtype, target) or target == BOOL:
        return out
    if target.kind == "f" and x.dtype.kind == "f":
        size = onnx.Abs(x)
        return out.provided(~((size >= _FLOAT32_OVERFLOWS) & (size < np.inf)), problem)
    if target.kind == "f":
        return out
    if x.dtype.kind != "f":
        return out.provided(out.cast(x.dtype).equals(x), problem)
    limit = 2.0 ** (8 * target.itemsize - 1)
    return out.provided((x < limit) & (x + limit > -1), problem)


@onnx_body("zeros_like")
def zeros_like(onnx: Builder, x: Value, *, dtype: DTypeName | None) -> Value:
    return onnx.full(onnx.Shape(x), 0, dtype or x.dtype)


@onnx_body("clip")
def clip(onnx: Builder, x: Value, *, min: float, max: float) -> Value:
    # ONNX Runtime cannot load a float64 Clip that follows a Relu.
    return onnx.Clip(x, min, max) if x.dtype == FLOAT32 else onnx.Min(onnx.Max(x, min), max)


@onnx_body("absolute")
def absolute(onnx: Builder, x: Value) -> Value:
    return without_overflow(onnx.Abs, x)


@onnx_body("square")
def square(onnx: Builder, x: Value) -> Value:
    return without_overflow(lambda a: a * a, x)


@onnx_body("power")
def power(onnx: Builder, x: Value, *, exponent: float) -> Value:
    plan = elementwise.power.rule(Tensor(x.dtype, x.shape), exponent=exponent)
    assert isinstance(plan.outputs, Tensor)
    base = x.cast(plan.outputs.dtype)
    if base.dtype.kind == "f":
        return (
            onnx.Sqrt(base)
            if exponent == 0.5
            else onnx.Pow(base, onnx.constant(exponent, base.dtype))
        )

    def by_squaring(a: Value) -> Value:
        """ONNX Runtime's Pow takes integers through doubles."""
        out = onnx.full(onnx.Shape(a), 1, a.dtype)
        for bit in f"{int(exponent):b}":
            out = out * out * a if bit == "1" else out * out
        return out

    return without_overflow(by_squaring, base)


@onnx_body("floor_divide")
def floor_divide(onnx: Builder, x: Value, y: Value) -> Value:
    x, y = broadcastable(x=x, y=y)
    if x.dtype.kind != "f":
        fails = y.equals(0) | (x.equals(np.iinfo(x.dtype).min) & y.equals(-1))
        y = y.provided(~fails, f"y holds 0, or a quotient is out of range for {x.dtype}")
        return x // y - _rounds_up(x - x // y * y, y)
    rest = onnx.Mod(x, y, fmod=1)
    rank = max(x.ndim, y.ndim)
    steps = _arithmetic("Div", rank, x - rest, y) - _rounds_up(rest, y)
    below = onnx.Floor(steps)
    nearest = onnx.Where(steps - below > 0.5, below + 1, below)
    return onnx.Where(y.equals(0), _arithmetic("Div", rank, x, y), nearest)


def _rounds_up(rest: Value, divisor: Value) -> Value:
    """1 where a division towards zero that leaves this `rest` has rounded up, else 0."""
    return ((rest < 0) & (divisor > 0) | (rest > 0) & (divisor < 0)).cast(rest.dtype)
