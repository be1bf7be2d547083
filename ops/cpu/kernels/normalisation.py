"""Layer normalisation, and softmax along sequences."""

import math

from ...arrays import Array
from ...lod import Level
from ..jit.kernel import inlined, kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, store, zeros
from ..jit.parameters import Int64s, Numbers, Part
from ..jit.vectors import first_lanes, lane_sum, multiply_add, where
from ..launcher import Launcher
from .activations import ACTIVATION_WORK, exp, softmax
from .segments import WIDE_REGISTERS, InputRows, reduce_rows

_REGISTERS = 4
_STEPS_IN_A_SUM = 16
_SPARE_NUMBERS = WIDE_REGISTERS * REGISTER_BYTES


@inlined
def _mean_power(row: Numbers, width: int, centre: float, squared: bool) -> float:
    """The mean of `row - centre`, or of its square. Short sums are added up in float64."""
    total, step = 0.0, _REGISTERS * lanes(row)
    whole = width // step * step
    for first in range(0, whole, _STEPS_IN_A_SUM * step):
        sums = zeros(row, _REGISTERS)
        for column in range(first, min(first + _STEPS_IN_A_SUM * step, whole), step):
            terms = load(row + column, _REGISTERS) - centre
            sums = multiply_add(terms, terms, sums) if squared else sums + terms
        total += lane_sum(sums)
    for column in range(whole, width, lanes(row)):
        rest = load(row + column, 1, width - column) - centre
        rest = where(first_lanes(rest, width - column), rest, 0.0)
        total += lane_sum(rest * rest if squared else rest)
    return total / width


@kernel
def layer_norm(
    x: Numbers,
    residual: Numbers,
    width: int,
    weight: Numbers,
    bias: Numbers,
    epsilon: float,
    out: Numbers,
    part: Part,
) -> None:
    step = lanes(x)
    for at in range(part.start * width, part.stop * width, width):
        row, result = x + at, out + at
        if residual:
            for column in range(0, width, step):
                left = width - column
                added = load(row + column, 1, left) + load(residual + (at + column), 1, left)
                store(result + column, added, left)
            row = result
        # Measured from one of its own numbers, a row that is far from zero keeps its digits.
        mean = row[0] + _mean_power(row, width, row[0], False)
        deviation = math.sqrt(_mean_power(row, width, mean, True) + epsilon)
        for column in range(0, width, step):
            left = width - column
            scaled = (load(row + column, 1, left) - mean) / deviation
            if weight:
                scaled *= load(weight + column, 1, left)
            if bias:
                scaled += load(bias + column, 1, left)
            store(result + column, scaled, left)


@kernel
def softmax_columns(
    x: Numbers,
    width: int,
    offsets: Int64s,
    no_index: Int64s,
    out: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    step, reduced, room = lanes(x), scratch, scratch + width
    scores, weights = (
        InputRows(x, width, no_index, 0, -1, x),
        InputRows(out, width, no_index, 0, -1, x),
    )
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        reduce_rows(scores, start, stop, True, 1.0, reduced, room)
        for row in range(start * width, stop * width, width):
            for column in range(0, width, step):
                at, left = row + column, width - column
                store(out + at, exp(load(x + at, 1, left) - load(reduced + column, 1, left)), left)
        reduce_rows(weights, start, stop, False, 1.0, reduced, room)
        for row in range(start * width, stop * width, width):
            for column in range(0, width, step):
                at, left = row + column, width - column
                store(out + at, load(out + at, 1, left) / load(reduced + column, 1, left), left)


class NormalisationLauncher(Launcher):
    def segment_softmax(self, x: Array, level: Level) -> Array:
        out, work = self.allocate(x.shape, x.dtype), 2 * ACTIVATION_WORK * x.size
        if (width := math.prod(x.shape[1:])) == 1:
            self.launch(softmax, x.dtype, level, work=work, args=(x, level.offsets, 0, out))
        elif width:
            arguments, room = (x, width, level.offsets, None, out), 2 * width + _SPARE_NUMBERS
            self.launch(softmax_columns, x.dtype, level, work=work, args=arguments, scratch=room)
        return out

    def layer_norm(
        self,
        x: Array,
        residual: Array | None,
        weight: Array | None,
        bias: Array | None,
        epsilon: float,
    ) -> Array:
        out, (count, width) = self.allocate(x.shape, x.dtype), x.shape
        if out.size:
            arguments = x, residual, width, weight, bias, epsilon, out
            work = 2 * ACTIVATION_WORK * x.size
            self.launch(layer_norm, x.dtype, count, work=work, args=arguments)
        return out
