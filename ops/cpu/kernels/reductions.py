"""Reductions over neighbouring axes, which make `x [count, length, width]`."""

import math

from ...arrays import Array
from ...dtypes import FLOATS
from ...limits import WORK_PER_NUMBER
from ...primitives import Reduction, Windows
from ...sizes import Shape
from ..jit.kernel import kernel
from ..jit.memory import as_float64s
from ..jit.parameters import Numbers, Part
from ..launcher import Launcher

_PARTIAL_SUMS = 16  # of a single column, so that its additions overlap


@kernel
def sum_lines(
    x: Numbers, length: int, width: int, divisor: int, out: Numbers, scratch: Numbers, part: Part
) -> None:
    """In float64, since float32 drifts, and loses small terms beside large ones that cancel."""
    totals, size = as_float64s(scratch), length * width
    step = width if width > 1 else min(length, _PARTIAL_SUMS)
    for line in range(part.start, part.stop):
        first = x + line * size
        for column in range(step):
            totals[column] = first[column]
        for at in range(step, size, step):
            for column in range(min(step, size - at)):
                totals[column] += first[at + column]
        for column in range(width, step):
            totals[0] += totals[column]
        for column in range(width):
            out[line * width + column] = totals[column] / divisor


class ReductionLauncher(Launcher):
    def reduce_axes(self, x: Array, axes: Shape, how: Reduction) -> Array:
        if x.dtype not in FLOATS or not axes or max(axes) - min(axes) >= len(axes) or not x.size:
            return super().reduce_axes(x, axes, how)
        start, stop = min(axes), max(axes) + 1
        count, length, width = map(
            math.prod, (x.shape[:start], x.shape[start:stop], x.shape[stop:])
        )
        shape = (*x.shape[:start], *[1] * len(axes), *x.shape[stop:])
        if how == "max":
            lines = x.reshape(count, length, width)
            return self.window_reduce(lines, Windows(length, 1), how).reshape(shape)
        out = self.allocate(shape, x.dtype)
        self.launch(
            sum_lines,
            x.dtype,
            count,
            work=WORK_PER_NUMBER * x.size,
            args=(x, length, width, length if how == "average" else 1, out),
            scratch=2 * (width + _PARTIAL_SUMS),
        )
        return out
