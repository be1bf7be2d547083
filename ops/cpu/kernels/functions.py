"""The functions of one number that no layer takes as its activation."""

import math
from typing import get_args

from ...arrays import Array
from ...dtypes import FLOATS
from ...primitives import Function
from ..jit.kernel import inlined, kernel
from ..jit.machine import CACHE_LINE_BYTES
from ..jit.memory import lanes, load, store
from ..jit.parameters import Numbers, Part, Vec
from ..jit.vectors import (
    at_least,
    at_most,
    beats,
    exponent_of,
    filled,
    is_single,
    multiply_add,
    shift_bits_left,
    where,
)
from ..launcher import Launcher
from .activations import ABREAST, ACTIVATION_WORK, LN2_HIGH, LN2_LOW, exp, expm1, sigmoid

CODES = {name: code for code, name in enumerate(get_args(Function))}
SQRT, ERF, EXP, LOG, ABSOLUTE, LEAKY_RELU, ELU, APPROXIMATE_GELU = CODES.values()

# As (1 + tanh(u)) / 2 is sigmoid(2u), the approximate GELU is x * sigmoid(x * (a + b * x * x)).
_GELU_A = 2 * math.sqrt(2 / math.pi)
_GELU_B = 0.044715 * _GELU_A
_FAR = 64.0  # a power of two, so that taking it from a greater number is exact
_EXPM1_IS_MINUS_ONE = -40.0


@inlined
def _whole_exp(x: Vec) -> Vec:
    """`exp` gives 0 and infinity a little early, so a far `x` is brought nearer."""
    is_high, is_low = beats(x, filled(x, _FAR)), beats(filled(x, -_FAR), x)
    near = where(is_high, x - _FAR, where(is_low, x + _FAR, x))
    factor = where(is_high, math.exp(_FAR), where(is_low, math.exp(-_FAR), filled(x, 1.0)))
    return exp(near) * factor


@inlined
def _log(x: Vec) -> Vec:
    """From `x = 2 ** exponent * m`, with `m` within a factor of the root of 2 from 1."""
    fraction_bits, exponent_bias = (23, 127) if is_single(x) else (52, 1023)
    is_small, zero = beats(filled(x, 1.0), x), filled(x, 0.0)
    scaled = x * where(is_small, 2.0**_FAR, filled(x, 2.0**-_FAR))  # far from both ends
    exponent = exponent_of(scaled * math.sqrt(2))
    rounder = 1.5 * (1 << fraction_bits) + exponent_bias
    m = scaled * shift_bits_left(rounder - exponent, fraction_bits)
    exponent += where(is_small, -_FAR, filled(x, _FAR))

    s = (m - 1.0) / (m + 1.0)  # log(m) is 2 * atanh(s)
    squared, series = s * s, zero
    if not is_single(x):
        for odd in (21, 19, 17, 15, 13, 11):
            series = multiply_add(series, squared, 2 / odd)
    for odd in (9, 7, 5, 3, 1):
        series = multiply_add(series, squared, 2 / odd)
    finite = multiply_add(exponent, LN2_HIGH, multiply_add(exponent, LN2_LOW, series * s))
    positive = where(beats(filled(x, math.inf), x), finite, x)
    return where(beats(x, zero), positive, where(beats(zero, x), math.nan, filled(x, -math.inf)))


@inlined
def _applied(x: Vec, function: int, alpha: float) -> Vec:
    if function == EXP:
        return _whole_exp(x)
    if function == LOG:
        return _log(x)
    if function == ABSOLUTE:
        return at_least(x, 0.0 - x) + 0.0  # which makes a zero positive
    if function == APPROXIMATE_GELU:
        return x * sigmoid(x * multiply_add(x * x, _GELU_B, _GELU_A))
    below = expm1(at_most(at_least(x, _EXPM1_IS_MINUS_ONE), 0.0)) if function == ELU else x
    return where(beats(x, filled(x, 0.0)), x, below * alpha)


@kernel
def apply(x: Numbers, function: int, alpha: float, out: Numbers, part: Part) -> None:
    if function == SQRT:
        for at in range(part.start, part.stop):
            out[at] = math.sqrt(x[at])
    elif function == ERF:
        for at in range(part.start, part.stop):
            out[at] = math.erf(x[at])
    else:
        for at in range(part.start, part.stop, ABREAST * lanes(x)):
            left = part.stop - at
            store(out + at, _applied(load(x + at, ABREAST, left), function, alpha), left)


class FunctionLauncher(Launcher):
    def apply(self, x: Array, function: Function, alpha: float = 0.0) -> Array:
        if x.dtype not in FLOATS:
            return super().apply(x, function, alpha)
        out, work = self.allocate(x.shape, x.dtype), ACTIVATION_WORK * x.size
        arguments = x, CODES[function], float(alpha), out
        self.launch(apply, x.dtype, x.size, work=work, args=arguments, multiple=CACHE_LINE_BYTES)
        return out
