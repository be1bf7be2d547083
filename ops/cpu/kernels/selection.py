"""Kernels that count the rows of each sequence, and choose among them."""

import numpy as np

from ...arrays import Array
from ...dtypes import FLOATS, INT32, INT64
from ...limits import WORK_PER_NUMBER
from ...lod import Level
from ..jit.kernel import inlined, integer_kernel
from ..jit.memory import as_int32s, as_pointer_like
from ..jit.parameters import Int32s, Int64s, Part, Words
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


@integer_kernel
def segment_rows(offsets: Int64s, places: Int64s, chosen: Int64s, out: Int64s, part: Part) -> int:
    """Tells how many places are outside their sequence, which stops a tape."""
    strays = 0
    for sequence in range(part.start, part.stop):
        start, length = offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        for at in range(chosen[sequence], chosen[sequence + 1]):
            strays += (places[at] < 0) | (places[at] >= length)
            out[at] = start + places[at]
    return strays


@integer_kernel
def to_int64(x: Int32s, out: Int64s, part: Part) -> None:
    for at in range(part.start, part.stop):
        out[at] = x[at]


@integer_kernel
def sort_keys(x: Words, is_double: bool, infinity: int, out: Int64s, part: Part) -> None:
    """Integers in the order of some floats: the same for 0.0 and -0.0, the greatest for a NaN.

    `infinity` has the bits of that float.
    """
    for at in range(part.start, part.stop):
        bits = as_pointer_like(x, out)[at] if is_double else as_int32s(x)[at]
        size = bits & (2**63 - 1 if is_double else 2**31 - 1)
        out[at] = infinity + 1 if size > infinity else -size if bits < 0 else size


@inlined
def _is_worse(keys: Int64s, place: int, other: int) -> bool:
    return bool((keys[place] < keys[other]) | ((keys[place] == keys[other]) & (place > other)))


@inlined
def _sift_down(keys: Int64s, heap: Int64s, size: int, at: int, place: int) -> None:
    """Put `place` into the heap from `at` down, so that each entry is worse than its children."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size:
            child += _is_worse(keys, heap[child + 1], heap[child])
        if _is_worse(keys, place, heap[child]):
            break
        heap[at], at = heap[child], child
    heap[at] = place


@integer_kernel
def segment_top_k(x: Int64s, offsets: Int64s, kept: Int64s, out: Int64s, part: Part) -> None:
    """Each sequence's part of `out` is a heap of the best places so far, sorted at the end."""
    for sequence in range(part.start, part.stop):
        keys, length = x + offsets[sequence], offsets[sequence + 1] - offsets[sequence]
        heap, size = out + kept[sequence], kept[sequence + 1] - kept[sequence]
        for place in range(size - 1, -1, -1):
            _sift_down(keys, heap, size, place, place)
        for place in range(size, length if size else 0):
            if keys[place] > keys[heap[0]]:
                _sift_down(keys, heap, size, 0, place)
        for last in range(size - 1, 0, -1):
            place, heap[last] = heap[last], heap[0]
            _sift_down(keys, heap, last, 0, place)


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

    def segment_top_k(self, x: Array, level: Level, kept: Level) -> Array:
        keys = self._sort_keys(x) if x.dtype in FLOATS else self.to_int64(x)
        out = self.allocate((kept.total,), INT64)
        work = WORK_PER_NUMBER * (4 * level.total + 64 * kept.total)
        arguments = keys, level.offsets, kept.offsets, out
        self.launch(segment_top_k, INT32, level, work=work, args=arguments)
        return out

    def segment_rows(self, level: Level, places: Array, chosen: Level) -> Array:
        out, work = self.allocate(places.shape, INT64), WORK_PER_NUMBER * places.size
        arguments = level.offsets, places, chosen.offsets, out
        self.launch(segment_rows, INT32, chosen, work=work, args=arguments)
        return out

    def to_int64(self, x: Array) -> Array:
        if x.dtype == INT64:
            return x
        out = self.allocate(x.shape, INT64)
        self.launch(to_int64, INT32, x.size, work=WORK_PER_NUMBER * x.size, args=(x, out))
        return out

    def _sort_keys(self, x: Array) -> Array:
        out = self.allocate(x.shape, INT64)
        infinity = np.array(np.inf, x.dtype).view(f"i{x.itemsize}").item()
        arguments = x, x.itemsize == 8, infinity, out
        self.launch(sort_keys, INT32, x.size, work=WORK_PER_NUMBER * x.size, args=arguments)
        return out
