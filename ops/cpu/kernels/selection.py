"""Kernels that count the rows of each sequence, and choose among them."""

from ...arrays import Array
from ...dtypes import INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ..jit.kernel import integer_kernel
from ..jit.parameters import Int64s, Part
from ..launcher import Launcher


@integer_kernel
def segment_lengths(offsets: Int64s, out: Int64s, part: Part) -> None:
    for sequence in range(part.start, part.stop):
        out[sequence] = offsets[sequence + 1] - offsets[sequence]


@integer_kernel
def tail_starts(offsets: Int64s, kept: Int64s, out: Int64s, part: Part) -> None:
    """Where the last rows of each sequence start, if they are as many as it has in `kept`."""
    for sequence in range(part.start, part.stop):
        out[sequence] = offsets[sequence + 1] - (kept[sequence + 1] - kept[sequence])


class SelectionLauncher(Launcher):
    def segment_lengths(self, level: Level) -> Array:
        out, work = self.allocate((level.count,), INT64), WORK_PER_NUMBER * level.count
        self.launch(segment_lengths, INT32, level.count, work=work, args=(level.offsets, out))
        return out

    def segment_truncate(self, x: Array, level: Level, kept: Level, last: bool) -> Array:
        firsts = level.offsets
        if last:
            firsts, work = self.allocate((level.count,), INT64), WORK_PER_NUMBER * level.count
            arguments = level.offsets, kept.offsets, firsts
            self.launch(tail_starts, INT32, level.count, work=work, args=arguments)
        return self.gather_runs(x, kept, firsts)
