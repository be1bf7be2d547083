"""Where windows lie inside an ONNX body, as `ops/sliding.py` lays them out."""

from ..ops.dtypes import INT32
from ..ops.lod import Resizing
from ..ops.sliding import Sliding
from .levels import Level
from .values import Value


def sides(sliding: Sliding, lengths: Value) -> tuple[Value, Value]:
    """The padding before and after, for a length or a vector of them."""
    onnx, stride = lengths.onnx, sliding.stride
    if not sliding.is_same:
        return onnx.constant(sliding.before), onnx.constant(sliding.after)
    total = onnx.Max(onnx.Max(lengths - 1, 0) // stride * stride + sliding.span - lengths, 0)
    return total // 2, total - total // 2


def first_taps(sliding: Sliding, level: Level, windows: Level) -> Value:
    """The row of each window's first tap. `windows` has those of each sequence of `level`."""
    if windows is level and not sliding.is_same:
        return level.items - sliding.before
    origins = level.starts - sides(sliding, level.lengths)[0] - windows.starts * sliding.stride
    return windows.spread(origins) + windows.items * sliding.stride


class SequenceWindows:
    """A pool's windows over `x [T, C]`, each gathered as a sequence of its own."""

    def __init__(self, x: Value, sliding: Sliding, resizing: Resizing) -> None:
        onnx, level = x.onnx, x.levels[0]
        self._windows = windows = level.resized(resizing)
        self._origins, lengths = windows.spread(level.starts), windows.spread(level.lengths)
        if sliding.size:
            firsts = first_taps(sliding, level, windows) - self._origins
            self._starts, stops = onnx.Max(firsts, 0), onnx.Min(firsts + sliding.size, lengths)
        else:
            scaled, count = windows.count_from(0) * lengths, resizing.most
            self._starts, stops = scaled // count, (scaled + lengths + (count - 1)) // count
        self._divisors = stops - self._starts
        self._members = Level.from_lengths(self._divisors)
        if sliding.counts_padding:
            self._divisors = onnx.Min(lengths + sides(sliding, lengths)[1] - firsts, sliding.size)
        self._rows = x[self._members.count_from(self._origins + self._starts)]

    def average(self) -> Value:
        means = self._members.sum(self._rows) / self._divisors.cast(self._rows.dtype).column
        return means.with_levels(self._windows)

    def maximum(self) -> tuple[Value, Value]:
        """And the mask."""
        shifts = (self._starts - self._members.starts).cast(INT32).column
        mask = self._members.first_maximum(self._rows) + shifts
        maxima = self._members.max(self._rows)
        return maxima.with_levels(self._windows), mask.with_levels(self._windows)
