"""Arithmetic, casts and functions, number by number, with NumPy's meaning. The LoD stays."""

import math
from collections.abc import Callable, Mapping
from itertools import zip_longest

import numpy as np

from ..arrays import Array, convert
from ..backend import Backend
from ..declaration import op
from ..dtypes import BOOL, FLOAT32, FLOATS, DType, DTypeName, as_dtype
from ..errors import InputError
from ..example import Example
from ..inputs import Floats, Items, Values
from ..lod import Levels
from ..overflow import without_overflow
from ..pairing import shared_levels
from ..plan import Plan
from ..primitives import Arithmetic
from ..sizes import FREE, Shape, either, is_free, may_equal, show
from ..tensor import Tensor


def broadcast_shapes(x: Shape, y: Shape, name: str = "y") -> Shape:
    if x == y:
        return x
    sizes = []
    for a, b in zip_longest(reversed(x), reversed(y), fillvalue=1):
        if a != b and a != 1 and b != 1:
            raise InputError(f"shapes {show(x)} and {show(y)} do not broadcast", f"inputs.{name}")
        if is_free(a) and is_free(b) and a is not b:  # either may turn out to be 1
            a = b = FREE
        sizes.append(b if a == 1 else a if b == 1 else either(a, b))
    return tuple(reversed(sizes))


def broadcast_levels(out: Shape, **operands: Tensor) -> Levels:
    """The LoD of operands that broadcast to `out`, where the rows of a ragged one are its rows."""
    levels = shared_levels(**operands)
    for name, operand in operands.items() if levels else ():
        if operand.levels and operand.shape[0] != out[0]:
            problem = (
                f"{name} has a LoD, so its {operand.shape[0]} row cannot broadcast to {out[0]}"
            )
            raise InputError(problem, f"inputs.{name}")
    return levels


def joins_by_rows(shapes: Mapping[str, Shape], out: Shape, joined: set[str]) -> bool:
    """Whether each `joined` operand has the result's rows, and each other one broadcasts."""
    return bool(out) and all(
        len(shape) == len(out) and may_equal(shape[0], out[0])
        if name in joined
        else len(shape) < len(out) or shape[0] == 1
        for name, shape in shapes.items()
    )


def broadcasting(
    dtype: DType, compute: Callable[[Backend, Shape], Array], **operands: Tensor
) -> Plan:
    """The plan of an op on `operands` that broadcast. `compute` is told the result's shape."""
    shapes = {name: each.shape for name, each in operands.items()}
    (_, shape), *others = shapes.items()
    for name, other in others:
        shape = broadcast_shapes(shape, other, name)
    ranks = {name: each.ndim for name, each in operands.items() if each.levels}
    if len(set(ranks.values())) > 1:
        low = min(ranks, key=ranks.__getitem__)
        a, b = [name for name in ranks if name in (low, max(ranks, key=ranks.__getitem__))]
        raise InputError(
            f"{a} and {b} have LoDs, but broadcasting {show(shapes[a])} with {show(shapes[b])} "
            f"would pair each row with every other; give {low} as many axes as the other has, "
            "by unsqueeze",
            f"inputs.{low}",
        )
    with_rows = {name: each for name, each in operands.items() if each.ndim == len(shape)}
    return Plan(
        Tensor(dtype, shape, broadcast_levels(shape, **with_rows)),
        lambda on: compute(on, shape),
        apart=lambda joined: joins_by_rows(shapes, shape, joined),
    )


def _binary(how: Arithmetic, x: Tensor, y: Tensor) -> Plan:
    def compute(on: Backend, shape: Shape) -> Array:
        if how == "maximum" or how == "minimum":
            return on.combine(x.data, y.data, how, shape)
        return without_overflow(lambda a, b: on.combine(a, b, how, shape), x.data, y.data)

    return broadcasting(x.dtype, compute, x=x, y=y)


_X, _Y = [[1.0, 2.0], [3.0, 4.0]], [2.0, 1.0]


@op(Example([[3.0, 3.0], [5.0, 5.0]], x=_X, y=_Y), tapeable=True)
def add(x: Values, y: Values) -> Plan:
    """`x + y`, with broadcasting."""
    return _binary("add", x, y)


@op(Example([[-1.0, 1.0], [1.0, 3.0]], x=_X, y=_Y), tapeable=True)
def subtract(x: Values, y: Values) -> Plan:
    """`x - y`, with broadcasting."""
    return _binary("subtract", x, y)


@op(Example([[2.0, 2.0], [6.0, 4.0]], x=_X, y=_Y), tapeable=True)
def multiply(x: Values, y: Values) -> Plan:
    """`x * y`, with broadcasting."""
    return _binary("multiply", x, y)


@op(Example([[0.5, 2.0], [1.5, 4.0]], x=_X, y=_Y), tapeable=True)
def divide(x: Floats, y: Floats) -> Plan:
    """`x / y`, with broadcasting."""
    return _binary("divide", x, y)


@op(Example([3, -4], x=[7, -7], y=[2]))
def floor_divide(x: Values, y: Values) -> Plan:
    """`x // y`, rounded down as in Python, with broadcasting. Integers may not be divided by 0."""

    def of_integers(on: Backend, _: Shape) -> Array:
        a, b = x.data, y.data
        if a.size and (b == 0).any():
            raise InputError("y holds 0, by which integers cannot be divided", "inputs.y")
        if ((a == np.iinfo(x.dtype).min) & (b == -1)).any():
            problem = f"{np.iinfo(x.dtype).min} // -1 is out of range for {x.dtype}"
            raise InputError(problem, "inputs.x")
        quotient: Array = on.xp.floor_divide(a, b)
        return quotient

    def of_floats(on: Backend, _: Shape) -> Array:
        # NumPy's steps. CuPy's own floors the rounded quotient, by which 1 // 0.1 is 10.
        xp, a, b = on.xp, x.data, y.data
        rest = xp.fmod(a, b)
        steps = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0))).astype(x.dtype)
        below = xp.floor(steps)
        quotient: Array = xp.where(b == 0, a / b, xp.where(steps - below > 0.5, below + 1, below))
        return quotient

    return broadcasting(x.dtype, of_floats if x.dtype in FLOATS else of_integers, x=x, y=y)


@op(Example([[2.0, 2.0], [3.0, 4.0]], x=_X, y=_Y), tapeable=True)
def maximum(x: Values, y: Values) -> Plan:
    """The greater of `x` and `y`, with broadcasting."""
    return _binary("maximum", x, y)


@op(Example([[1.0, 1.0], [2.0, 1.0]], x=_X, y=_Y), tapeable=True)
def minimum(x: Values, y: Values) -> Plan:
    """The lesser of `x` and `y`, with broadcasting."""
    return _binary("minimum", x, y)


@op(Example([1.0, 2.0], x=[1.0, 2.0]), tapeable=True)
def identity(x: Items) -> Plan:
    """`x` unchanged, which gives a value a second name in a graph."""
    return Plan(x, lambda on: x.data, apart=True)


@op(Example([3.0, 5.0], x=[1.0, 2.0], scale=2.0, bias=1.0), tapeable=True)
def scale(x: Values, *, scale: float = 1.0, bias: float = 0.0) -> Plan:
    """`x * scale + bias`. Integers keep their dtype if it holds both attrs; else float32."""
    dtype = x.dtype
    if dtype not in FLOATS:
        whole = all(n.is_integer() and abs(n) <= np.iinfo(dtype).max for n in (scale, bias))
        dtype = dtype if whole else FLOAT32

    def run(on: Backend) -> Array:
        def line(out: Array) -> Array:
            if scale != 1 or bias == 0:  # the result is a new array even if both attrs are idle
                out = on.combine(out, out.dtype.type(scale), "multiply", x.shape)
            return out if bias == 0 else on.combine(out, out.dtype.type(bias), "add", x.shape)

        return without_overflow(line, x.data.astype(dtype, copy=False))

    return Plan(Tensor(dtype, x.shape, x.levels), run, apart=True)


@op(
    Example([1, -2], x=[1.7, -2.5], dtype="int64"),
    Example([1.0, -2.0], x=[1, -2], dtype="float32"),
    tapeable=True,
)
def cast(x: Items, *, dtype: DTypeName) -> Plan:
    """`x` in another dtype, which must have the range for it. Integers drop any fraction.

    As a bool, any number but 0 is true. As a number, true is 1.
    """
    out = Tensor(as_dtype(dtype), x.shape, x.levels)

    def run(on: Backend) -> Array:
        if x.dtype == out.dtype:
            return x.data.copy()
        if x.dtype == BOOL:
            return on.choose(x.data, out.dtype.type(1), out.dtype.type(0), x.shape)
        if out.dtype == BOOL:
            return on.compare(x.data, x.dtype.type(0), "not_equal", x.shape)
        if x.dtype not in FLOATS and out.dtype in FLOATS:
            return on.to_floats(x.data, out.dtype)
        drops_fractions = x.dtype in FLOATS and out.dtype not in FLOATS
        try:
            return convert(on.xp.trunc(x.data) if drops_fractions else x.data, out.dtype)
        except InputError as error:
            raise InputError(error.message, "inputs.x") from None

    return Plan(out, run, apart=True)


@op(Example([0, 0], x=[1.7, -2.5], dtype="int64"))
def zeros_like(x: Items, *, dtype: DTypeName | None = None) -> Plan:
    """Zeros with the shape and LoD of `x`, in `dtype` (default: that of `x`)."""
    out = Tensor(as_dtype(dtype or x.dtype), x.shape, x.levels)
    return Plan(out, lambda on: on.xp.zeros(x.shape, out.dtype), apart=True)


_SIGNED = [-1.0, 0.0, 2.0]


@op(Example([0.0, 0.0, 1.0], x=_SIGNED, min=0.0, max=1.0), tapeable=True)
def clip(x: Floats, *, min: float = -math.inf, max: float = math.inf) -> Plan:
    """`x` held between `min` and `max`."""
    if not min <= max:
        raise InputError(f"min {min} must not be above max {max}", "attrs.min")

    def run(on: Backend) -> Array:
        raised = on.combine(x.data, x.dtype.type(min), "maximum", x.shape)
        return on.combine(raised, x.dtype.type(max), "minimum", x.shape)

    return Plan(x, run, apart=True)


@op(Example([1.0, 0.0, 2.0], x=_SIGNED), tapeable=True)
def absolute(x: Values) -> Plan:
    """`|x|`."""
    return Plan(
        x, lambda on: without_overflow(lambda a: on.apply(a, "absolute"), x.data), apart=True
    )


@op(Example([1.0, 0.0, 4.0], x=_SIGNED), tapeable=True)
def square(x: Values) -> Plan:
    """`x * x`."""

    def run(on: Backend) -> Array:
        return without_overflow(lambda a: on.combine(a, a, "multiply", x.shape), x.data)

    return Plan(x, run, apart=True)


@op(Example([1.0, 0.0, 4.0], x=_SIGNED, exponent=2.0), tapeable=True)
def power(x: Values, *, exponent: float) -> Plan:
    """`x ** exponent`. Integers keep their dtype for a whole exponent from 0 up; else float32."""
    if exponent == 2:
        return square.rule(x)
    is_whole = exponent.is_integer() and 0 <= exponent < 2**31
    dtype = x.dtype if is_whole or x.dtype in FLOATS else FLOAT32

    def run(on: Backend) -> Array:
        base = x.data.astype(dtype, copy=False)
        if exponent == 0.5:  # as in PyTorch; libraries differ on the power of minus infinity
            return on.apply(base, "sqrt")
        return without_overflow(lambda a: on.xp.power(a, a.dtype.type(exponent)), base)

    return Plan(Tensor(dtype, x.shape, x.levels), run, apart=True)


@op(Example([2.0, 3.0], x=[4.0, 9.0]), tapeable=True)
def sqrt(x: Floats) -> Plan:
    """The square root."""
    return Plan(x, lambda on: on.apply(x.data, "sqrt"), apart=True)


@op(Example([0.3678794, 1.0, 7.3890561], x=_SIGNED), tapeable=True)
def exp(x: Floats) -> Plan:
    """`e` to the power of `x`."""
    return Plan(x, lambda on: on.apply(x.data, "exp"), apart=True)


@op(Example([0.0, 0.6931472], x=[1.0, 2.0]), tapeable=True)
def log(x: Floats) -> Plan:
    """The natural logarithm."""
    return Plan(x, lambda on: on.apply(x.data, "log"), apart=True)


@op(Example([-0.8427008, 0.0, 0.9953223], x=_SIGNED), tapeable=True)
def erf(x: Floats) -> Plan:
    """The error function."""
    return Plan(
        x, lambda on: on.apply(x.data, "erf"), apart=True, work=lambda: 500 * math.prod(x.shape)
    )


@op(Example([-0.841471, 0.0, 0.9092974], x=_SIGNED))
def sin(x: Floats) -> Plan:
    """The sine, of radians."""
    return Plan(x, lambda on: on.xp.sin(x.data), apart=True)


@op(Example([0.5403023, 1.0, -0.4161468], x=_SIGNED))
def cos(x: Floats) -> Plan:
    """The cosine, of radians."""
    return Plan(x, lambda on: on.xp.cos(x.data), apart=True)
