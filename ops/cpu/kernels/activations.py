"""Activations and softmax, accurate to a few units in the last place."""

import math
from typing import Any

from ...arrays import Array
from ...primitives import ACTIVATION_CODES, LayerActivation
from ..jit.kernel import inlined, kernel, routine
from ..jit.machine import CACHE_LINE_BYTES, REGISTER_BYTES
from ..jit.memory import lanes, load, store, zeros
from ..jit.parameters import Int64s, Numbers, Part, Vec
from ..jit.vectors import (
    at_least,
    at_most,
    beats,
    filled,
    first_lanes,
    is_single,
    lane_max,
    lane_sum,
    multiply_add,
    shift_bits_left,
    where,
)
from ..launcher import Launcher

IDENTITY, SIGMOID, TANH, RELU, GELU, SILU, HARD_SWISH = ACTIVATION_CODES.values()

ACTIVATION_WORK = 32  # in multiply-adds, for one number

# Registers at a time. One exp is a long chain of dependent steps, which the others overlap.
ABREAST = 2 if REGISTER_BYTES == 64 else 4

LN2 = math.log(2)
# ln 2 in two parts, the first with so few bits that its product with an exponent is exact.
LN2_HIGH, LN2_LOW = 355 / 512, -2.1219444005469057e-4
_TANH_IS_ONE = 20.0
# A polynomial for the log of the normal distribution's tail, highest power first. It is fitted so
# that GELU is within 2e-8 before rounding, and falls steadily until its exp is zero.
_LOG_TAIL = (
    *(-1.58990071e-06, 2.29239693e-05, -0.00010891087, -0.000141955171, 0.00495527702),
    *(-0.0364272101, -0.318286065, -0.797886916, -0.693147142),
)
_TAIL_IS_ZERO = 16.0


@inlined
def _split_exp(x: Vec) -> Any:
    """A power of two and a small `rest`, such that `exp(x) = power * (1 + rest)`."""
    fraction_bits, exponent_bias = (23, 127) if is_single(x) else (52, 1023)
    # Adding this rounds to a whole number, and leaves that as a biased exponent in the low bits.
    rounder = 1.5 * (1 << fraction_bits) + exponent_bias
    rounded = multiply_add(x, 1 / LN2, rounder)
    exponent = rounded - rounder
    r = multiply_add(exponent, -LN2_LOW, multiply_add(exponent, -LN2_HIGH, x))

    series = filled(x, 1 / 5040)  # Taylor's, for (exp(r) - 1) / r
    if not is_single(x):
        series = multiply_add(r, 1 / 6227020800, 1 / 479001600)
        for factorial in (39916800, 3628800, 362880, 40320, 5040):
            series = multiply_add(series, r, 1 / factorial)
    series = multiply_add(multiply_add(series, r, 1 / 720), r, 1 / 120)
    series = multiply_add(multiply_add(series, r, 1 / 24), r, 1 / 6)
    series = multiply_add(multiply_add(series, r, 1 / 2), r, 1.0)
    return shift_bits_left(rounded, fraction_bits), series * r


@inlined
def exp(x: Vec) -> Vec:
    # At these bounds the power is exactly zero or infinity.
    exponent_bias = 127 if is_single(x) else 1023
    power, rest = _split_exp(at_most(at_least(x, -exponent_bias * LN2), (exponent_bias + 1) * LN2))
    return power * (1.0 + rest)


@inlined
def sigmoid(x: Vec) -> Vec:
    return 1.0 / (1.0 + exp(0.0 - x))


@inlined
def expm1(x: Vec) -> Vec:
    """`exp(x) - 1` for a moderate `x`, without the cancellation that would spoil small results."""
    power, rest = _split_exp(x)
    return multiply_add(power, rest, power - 1.0)


@inlined
def tanh(x: Vec) -> Vec:
    less_one = expm1(2.0 * at_most(at_least(x, -_TANH_IS_ONE), _TANH_IS_ONE))
    return less_one / (less_one + 2.0)


@inlined
def gelu(x: Vec) -> Vec:
    """For float32."""
    size, series = at_most(at_least(x, 0.0 - x), _TAIL_IS_ZERO), filled(x, 0.0)
    for coefficient in _LOG_TAIL:
        series = multiply_add(series, size, coefficient)
    tail = exp(series)
    return x * where(beats(x, filled(x, 0.0)), 1.0 - tail, tail)


@inlined
def activated(x: Vec, activation: int) -> Vec:
    """Those that a recurrent cell may have."""
    if activation == SIGMOID:
        return sigmoid(x)
    if activation == TANH:
        return tanh(x)
    return at_least(x, 0.0) if activation == RELU else x


@routine
def activate_all(x: Numbers, count: int, activation: int, out: Numbers) -> None:
    if activation == GELU and not is_single(zeros(x, 1)):
        for at in range(count):
            out[at] = x[at] * (0.5 * math.erfc(x[at] * -math.sqrt(0.5)))
        return
    for at in range(0, count, ABREAST * lanes(x)):
        values = load(x + at, ABREAST, count - at)
        if activation < GELU:
            values = activated(values, activation)
        elif activation == GELU:
            values = gelu(values)
        elif activation == SILU:
            values = values / (1.0 + exp(0.0 - values))
        else:
            values = values * (at_most(at_least(values + 3.0, 0.0), 6.0) * (1 / 6))
        store(out + at, values, count - at)


@kernel
def activate(x: Numbers, activation: int, out: Numbers, part: Part) -> None:
    activate_all(x + part.start, part.stop - part.start, activation, out + part.start)


@inlined
def _peak(x: Numbers, start: int, stop: int) -> Any:
    peaks, step = filled(zeros(x, 1), -math.inf), lanes(x)
    for at in range(start, stop, step):
        inside = first_lanes(peaks, min(stop - at, step))
        peaks = where(inside, at_least(peaks, load(x + at, 1, stop - at)), peaks)
    return lane_max(peaks)


@kernel
def softmax(x: Numbers, offsets: Int64s, width: int, out: Numbers, part: Part) -> None:
    """Softmax within each segment: those that `offsets` bound, or else runs of `width` numbers."""
    step = lanes(x)
    for segment in range(part.start, part.stop):
        start = offsets[segment] if offsets else segment * width
        stop = offsets[segment + 1] if offsets else start + width
        peak, total = _peak(x, start, stop), 0.0
        for at in range(start, stop, step):
            weights = exp(load(x + at, 1, stop - at) - peak)
            store(out + at, weights, stop - at)
            total += lane_sum(where(first_lanes(weights, min(stop - at, step)), weights, 0.0))
        for at in range(start, stop, step):
            store(out + at, load(out + at, 1, stop - at) / total, stop - at)


@kernel
def log_softmax(x: Numbers, width: int, out: Numbers, part: Part) -> None:
    step = lanes(x)
    for start in range(part.start * width, part.stop * width, width):
        stop = start + width
        peak, total = _peak(x, start, stop), 0.0
        for at in range(start, stop, step):
            weights = exp(load(x + at, 1, stop - at) - peak)
            total += lane_sum(where(first_lanes(weights, min(stop - at, step)), weights, 0.0))
        shift = math.log(total)
        for at in range(start, stop, step):
            store(out + at, load(x + at, 1, stop - at) - peak - shift, stop - at)


class ActivationLauncher(Launcher):
    def activate(self, x: Array, act: LayerActivation) -> Array:
        if act == "identity":
            return x
        out = self.allocate(x.shape, x.dtype)
        self.launch(
            activate,
            x.dtype,
            x.size,
            work=ACTIVATION_WORK * x.size,
            args=(x, ACTIVATION_CODES[act], out),
            multiple=CACHE_LINE_BYTES,
        )
        return out

    def softmax(self, x: Array, axis: int) -> Array:
        if not x.size or math.prod(x.shape[axis:]) != x.shape[axis]:
            return super().softmax(x, axis)
        out, work = self.allocate(x.shape, x.dtype), 2 * ACTIVATION_WORK * x.size
        count = math.prod(x.shape[:axis])
        self.launch(softmax, x.dtype, count, work=work, args=(x, None, x.shape[axis], out))
        return out

    def log_softmax(self, x: Array, axis: int) -> Array:
        if not x.size or math.prod(x.shape[axis:]) != x.shape[axis]:
            return super().log_softmax(x, axis)
        out, work = self.allocate(x.shape, x.dtype), 2 * ACTIVATION_WORK * x.size
        count = math.prod(x.shape[:axis])
        self.launch(log_softmax, x.dtype, count, work=work, args=(x, x.shape[axis], out))
        return out
