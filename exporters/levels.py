"""One LoD level inside an ONNX body: index arithmetic on offsets, with no loop and no padding."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from ..ops.dtypes import FLOAT64, INT32, INT64
from ..ops.lod import Resizing
from .primitives import integer_sum
from .values import Value

# A reduction first reduces runs of up to this many rows, since a scatter is slow for each number.
_RUN = 16


@dataclass(frozen=True)
class Level:
    """Sequence `i` is items `offsets[i]` up to `offsets[i + 1]`, as in a `LoDTensor`'s level."""

    offsets: Value

    @classmethod
    def from_lengths(cls, lengths: Value) -> "Level":
        onnx = lengths.onnx
        return cls(onnx.CumSum(onnx.Concat([0], lengths.cast(INT64), axis=0), 0))

    @property
    def starts(self) -> Value:
        return self.offsets[:-1]

    @property
    def stops(self) -> Value:
        return self.offsets[1:]

    @property
    def lengths(self) -> Value:
        return self.stops - self.starts

    @property
    def count(self) -> Value:
        return self.offsets.onnx.Size(self.starts)

    @property
    def total(self) -> Value:
        return self.offsets[-1]

    @property
    def longest(self) -> Value:
        onnx = self.offsets.onnx
        return onnx.ReduceMax(onnx.Concat([0], self.lengths, axis=0), keepdims=0)

    @property
    def items(self) -> Value:
        """The number of each item: 0 to `total - 1`."""
        return self.offsets.onnx.arange(self.total)

    @property
    def owners(self) -> Value:
        """For each item, the number of its sequence: how many have stopped by then."""
        onnx = self.offsets.onnx
        stopping = onnx.ScatterElements(
            onnx.full(onnx.Gather(self.offsets, [-1]) + 1, 0, INT64),
            self.stops,
            onnx.full(onnx.Shape(self.stops), 1, INT64),
            reduction="add",
        )
        return onnx.CumSum(stopping[:-1], 0)

    def spread(self, per_sequence: Value) -> Value:
        """Each sequence's row, repeated for each of its items."""
        return per_sequence[self.owners]

    def count_from(self, firsts: Value | int) -> Value:
        """For each item, its place in its sequence plus that sequence's entry in `firsts`."""
        return self.spread(firsts - self.starts) + self.items

    def keeping(self, kept: Value) -> "Level":
        """The level that remains when only the items marked in `kept` stay."""
        return Level(Level.from_lengths(kept).offsets[self.offsets])

    def resized(self, how: Resizing) -> "Level":
        if how == Resizing():
            return self
        onnx, lengths = self.offsets.onnx, self.lengths
        sizes = onnx.Max(lengths + how.shift, 0) // how.stride
        sizes = sizes if how.most == Resizing().most else onnx.Min(sizes, how.most)
        return Level.from_lengths(sizes * onnx.Min(lengths, 1))

    def neighbours(self, shifts: Value) -> Value:
        """For each row `t` and each shift, row `t + shift`, or -1 if outside its sequence."""
        rows = self.items.column + shifts
        starts, stops = self.spread(self.starts).column, self.spread(self.stops).column
        return rows.onnx.Where((rows >= starts) & (rows < stops), rows, -1)

    def sum(self, x: Value) -> Value:
        """The sum of each sequence of `x [T, D]`, as `[N, D]`."""
        runs, owners = self._runs(x, 0)
        if x.dtype.kind != "f":
            return self._combine(integer_sum(runs, [1]), x.row_shape, owners, "add", 0)
        # Added one after another, float32 would drift on a long sequence.
        partial = x.onnx.ReduceSum(runs, [1], keepdims=0).cast(FLOAT64)
        return self._combine(partial, x.row_shape, owners, "add", 0).cast(x.dtype)

    def max(self, x: Value) -> Value:
        """The maximum of each sequence of `x [T, D]`: the dtype's lowest value if it is empty."""
        onnx = x.onnx
        lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
        runs, owners = self._runs(x, lowest)
        partial = onnx.ReduceMax(runs, [1], keepdims=0)
        maxima = self._combine(partial, x.row_shape, owners, "max", lowest)
        if x.dtype.kind != "f":
            return maxima
        # Runtimes may drop a NaN from a maximum.
        return onnx.branch(
            is_finite(x),
            lambda: maxima,
            lambda: onnx.Where(self.sum(onnx.IsNaN(x).cast(x.dtype)) > 0, np.nan, maxima),
        )

    def first_maximum(self, x: Value) -> Value:
        """The row of each sequence's first maximum or first NaN, as int32; -1 if it is empty."""
        onnx = x.onnx
        winning = x.equals(self.spread(self.max(x))) | onnx.IsNaN(x)
        total = self.total.cast(INT32)
        rows_to_go = onnx.Where(winning, total - self.items.cast(INT32).column, 0)
        return onnx.Where((self.lengths > 0).column, total - onnx.Max(self.max(rows_to_go), 0), -1)

    def _runs(self, x: Value, neutral: float) -> tuple[Value, Value]:
        """`x` cut into runs `[R, length, D]` within a sequence, and their owners `[R, 1]`.

        A run is no longer than the mean sequence, so filling up the last of each sequence with
        `neutral` at most doubles the rows.
        """
        onnx = x.onnx
        length = onnx.Clip(self.total // onnx.Max(self.count, 1), 1, _RUN)
        runs = Level.from_lengths(onnx.Max((self.lengths + (length - 1)) // length, 1))
        owners, end = runs.owners.column, runs.total * length
        rows = onnx.Range(0, end, length).column + onnx.arange(length)
        rows += (self.starts - runs.starts * length)[owners]
        return gather_rows(x, onnx.Where(rows < self.stops[owners], rows, -1), neutral), owners

    def _combine(
        self,
        partial: Value,
        row_shape: Value,
        owners: Value,
        how: Literal["add", "max"],
        neutral: float,
    ) -> Value:
        # Never ScatterND: with a reduction, ONNX Runtime's threads race.
        onnx = partial.onnx
        blank = onnx.full(onnx.vector(self.count, row_shape), neutral, partial.dtype)
        targets = onnx.Expand(owners, onnx.Shape(partial))
        return onnx.ScatterElements(blank, targets, partial, reduction=how)


def gather_rows(x: Value, rows: Value, fill: Value | float = 0) -> Value:
    """`x[rows]`, with `fill` (a number or a row) where `rows` is -1."""
    onnx = x.onnx
    shape = onnx.vector(1, x.row_shape)
    spare = onnx.Expand(fill, shape) if isinstance(fill, Value) else onnx.full(shape, fill, x.dtype)
    return onnx.Concat(x, spare, axis=0)[rows]


def is_finite(*tensors: Value) -> Value:
    """True only if no tensor holds a NaN or an infinity, from one quick pass over each."""
    onnx = tensors[0].onnx
    total = reduce(onnx.Add, (onnx.ReduceSum(tensor, keepdims=0) for tensor in tensors))
    return onnx.Abs(total) < np.inf
