"""Reductions over neighbouring axes, as segments of equal length."""

import math

from ...arrays import Array
from ...dtypes import FLOATS, INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...primitives import Reduction
from ...sizes import Shape
from ..jit.kernel import integer_kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.parameters import Int64s, Part
from ..launcher import Launcher
from .segments import CODES, WIDE_REGISTERS, segment_reduce


@integer_kernel
def multiples(step: int, out: Int64s, part: Part) -> None:
    for at in range(part.start, part.stop):
        out[at] = at * step


class ReductionLauncher(Launcher):
    def reduce_axes(self, x: Array, axes: Shape, how: Reduction) -> Array:
        if x.dtype not in FLOATS or not axes or max(axes) - min(axes) >= len(axes) or not x.size:
            return super().reduce_axes(x, axes, how)
        start, stop = min(axes), max(axes) + 1
        count, length, width = map(
            math.prod, (x.shape[:start], x.shape[start:stop], x.shape[stop:])
        )
        shape = (*x.shape[:start], *[1] * len(axes), *x.shape[stop:])
        offsets, out = self.allocate((count + 1,), INT64), self.allocate(shape, x.dtype)
        self.launch(multiples, INT32, count + 1, work=count, args=(length, offsets))
        self.launch(
            segment_reduce,
            x.dtype,
            count,
            work=WORK_PER_NUMBER * x.size,
            args=(x, width, None, -1, offsets, CODES[how], 0.0, out),
            scratch=2 * width + WIDE_REGISTERS * REGISTER_BYTES,
        )
        return out
