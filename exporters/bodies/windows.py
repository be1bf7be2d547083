"""Pooling along one axis, for any length.

Gathering each window's positions serves every case. ONNX's own pools are quicker, and stand in
wherever they give the same answer.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ...ops.dtypes import FLOAT32, FLOAT64, INT32
from ...ops.families.windows import EMPTY_MAXIMUM, DataFormat, Divisor, sliding_windows
from ...ops.lod import Resizing
from ...ops.sliding import Padding, Sliding
from ..builder import Builder
from ..levels import is_finite
from ..primitives import extreme, first_maximum
from ..sliding import SequenceWindows, sides
from ..tracing import onnx_body
from ..values import Value

_SHORT_SUM = 1024  # float32 drifts over more numbers than this


class _Windows(NamedTuple):
    """For each window along `axis`: its first position, the one after its last, and its size."""

    axis: int
    starts: Value
    stops: Value
    sizes: Value  # with any padding that an average counts

    @property
    def positions(self) -> Value:
        """`[longest, M]`, running on past the end of a shorter window."""
        onnx = self.starts.onnx
        return (
            onnx.arange(onnx.ReduceMax(self.stops - self.starts, keepdims=0)).column + self.starts
        )

    def values(self, x: Value) -> Value:
        """`x` with the positions in place of `axis`. A shorter window repeats its last value."""
        return x.onnx.Gather(x, x.onnx.Min(self.positions, self.stops - 1), axis=self.axis)

    def along(self, per_window: Value) -> Value:
        """`per_window`, whose last axis is M, made to broadcast against a result."""
        return per_window if self.axis == 2 else per_window.onnx.Unsqueeze(per_window, [-1])

    def average(self, x: Value) -> Value:
        onnx = x.onnx
        inside = onnx.Where(self.along(self.positions < self.stops), self.values(x), 0)
        sums = onnx.ReduceSum(inside.cast(FLOAT64), [self.axis], keepdims=0)
        return (sums / self.along(self.sizes.cast(FLOAT64))).cast(x.dtype)

    def maximum(self, x: Value, quick: Callable[[], Value] | None = None) -> Value:
        """`quick` need only be right for finite numbers."""
        onnx = x.onnx
        return onnx.branch(
            is_finite(x) & (onnx.Size(x) > 0),
            quick or (lambda: onnx.ReduceMax(self.values(x), [self.axis], keepdims=0)),
            lambda: extreme(self.values(x), [self.axis]),
        )

    def mask(self, x: Value) -> Value:
        return (first_maximum(self.values(x), self.axis) + self.along(self.starts)).cast(INT32)


class _Attrs(NamedTuple):
    """The attributes of a sliding pool."""

    kernel_size: int
    stride: int | None
    padding: Padding
    ceil_mode: bool
    data_format: DataFormat

    @property
    def step(self) -> int:
        return self.stride or self.kernel_size

    @property
    def pads(self) -> list[int]:
        """Before and after, unless the padding is "same"."""
        if isinstance(self.padding, str):
            return [0, 0]
        return self.padding if isinstance(self.padding, list) else [self.padding] * 2

    @property
    def reach(self) -> int:
        """How far past the end a window may go. `ceil_mode` is no more than extra padding."""
        after = self.pads[1]
        return min(after + self.step - 1, self.kernel_size - 1) if self.ceil_mode else after

    def checked(self, x: Value) -> Value:
        shortest = 1 if self.padding == "same" else self.kernel_size - self.pads[0] - self.reach
        return _at_least(x, _axis(self.data_format), max(shortest, 1))

    def sides(self, length: Value) -> tuple[Value, Value]:
        """The padding before and after."""
        return sides(Sliding.padded(self.kernel_size, self.step, self.padding), length)

    def over_sequences(self, x: Value, exclusive: bool = True) -> SequenceWindows:
        sliding = sliding_windows(
            self.kernel_size, self.step, self.padding, self.ceil_mode, exclusive
        )
        return SequenceWindows(x, sliding, sliding.resizing(self.ceil_mode))

    def windows(self, x: Value, exclusive: bool = True) -> _Windows:
        onnx, axis, size, step = x.onnx, _axis(self.data_format), self.kernel_size, self.step
        length = x.size(axis)
        before, after = self.sides(length)
        if self.padding == "same":
            count = (length + (step - 1)) // step
        else:
            count = (length + before + (self.reach - size)) // step + 1
        firsts = onnx.arange(count) * step - before
        starts, stops = onnx.Max(firsts, 0), onnx.Min(firsts + size, length)
        sizes = stops - starts if exclusive else onnx.Min(firsts + size, length + after) - firsts
        return _Windows(axis, starts, stops, sizes)

    def native(self, op_type: str, x: Value, **attrs: Any) -> Callable[[], Value] | None:
        """A node of ONNX's own, if there is one for these attributes."""
        onnx = x.onnx
        # Runtimes make "same" padding negative where windows have gaps between them.
        if x.dtype != FLOAT32 or (self.padding == "same" and self.kernel_size < self.step):
            return None
        if self.padding == "same":
            attrs["auto_pad"] = "SAME_UPPER"
        else:
            attrs["pads"] = [self.pads[0], self.reach]

        def turned(value: Value) -> Value:
            return value if self.data_format == "NCL" else onnx.Transpose(value, perm=[0, 2, 1])

        attrs |= {"kernel_shape": [self.kernel_size], "strides": [self.step]}
        return lambda: turned(onnx.node(op_type, turned(x), **attrs)[0])


@onnx_body("avg_pool1d")
def avg_pool1d(onnx: Builder, x: Value, *, exclusive: bool, **attrs: Any) -> Value:
    sliding = _Attrs(**attrs)
    if x.ndim == 2:
        return sliding.over_sequences(x, exclusive).average()
    x = sliding.checked(x)
    native = sliding.native("AveragePool", x, count_include_pad=not exclusive)

    def gathered() -> Value:
        return sliding.windows(x, exclusive).average(x)

    # AveragePool would count the overhang of `ceil_mode` as padding.
    if native is None or (sliding.ceil_mode and not exclusive) or sliding.kernel_size > _SHORT_SUM:
        return gathered()
    return onnx.branch(onnx.Size(x) > 0, native, gathered)


@onnx_body("max_pool1d")
def max_pool1d(onnx: Builder, x: Value, *, return_mask: bool, **attrs: Any) -> tuple[Value, Value]:
    sliding = _Attrs(**attrs)
    if x.ndim == 2:
        return sliding.over_sequences(x).maximum()
    x = sliding.checked(x)
    windows = sliding.windows(x)
    return windows.maximum(x, sliding.native("MaxPool", x)), windows.mask(x)


@onnx_body("adaptive_avg_pool1d")
def adaptive_avg_pool1d(
    onnx: Builder, x: Value, *, output_size: int, data_format: DataFormat
) -> Value:
    if x.ndim == 2:
        return SequenceWindows(x, Sliding(), Resizing.to(output_size)).average()
    axis = _axis(data_format)
    x = _at_least(x, axis, 1)
    if output_size == 1:
        return onnx.branch(
            x.size(axis) <= _SHORT_SUM,
            lambda: onnx.ReduceMean(x, [axis]),
            lambda: onnx.ReduceMean(x.cast(FLOAT64), [axis]).cast(x.dtype),
        )
    return _adaptive(x, axis, output_size).average(x)


@onnx_body("adaptive_max_pool1d")
def adaptive_max_pool1d(
    onnx: Builder, x: Value, *, output_size: int, return_mask: bool, data_format: DataFormat
) -> tuple[Value, Value]:
    if x.ndim == 2:
        return SequenceWindows(x, Sliding(), Resizing.to(output_size)).maximum()
    axis = _axis(data_format)
    x = _at_least(x, axis, 1)
    windows = _adaptive(x, axis, output_size)
    whole = (lambda: onnx.ReduceMax(x, [axis])) if output_size == 1 else None
    return windows.maximum(x, whole), windows.mask(x)


@onnx_body("paddle_pool1d")
def paddle_pool1d(
    onnx: Builder, x: Value, *, pool_type: str, divisor: Divisor, **attrs: Any
) -> Value:
    sliding = _Attrs(**attrs)
    axis, size, step = _axis(sliding.data_format), sliding.kernel_size, sliding.step
    spare = (step - 1 if sliding.ceil_mode else 0) - size
    shortest = 1 if sliding.padding == "same" else 1 - step - spare - sum(sliding.pads)
    x = _at_least(x, axis, max(shortest, 1))
    length = x.size(axis)
    before, after = sliding.sides(length)
    firsts = onnx.arange(onnx.Max(length + before + after + spare, 0) // step + 1) * step - before
    starts, stops = onnx.Max(firsts, 0), onnx.Min(firsts + size, length)
    sizes = {
        "values": stops - starts,
        "padding": onnx.Min(length + before - firsts, size),
        "kernel": firsts * 0 + size,
    }[divisor]
    # A window past the data reads the last value, and its result is then replaced.
    windows = _Windows(axis, onnx.Min(starts, length - 1), stops, sizes)
    is_past = windows.along(starts >= length)
    if pool_type == "max":
        return onnx.Where(is_past, EMPTY_MAXIMUM, windows.maximum(x))
    empty = onnx.Where(sizes.equals(0), onnx.constant(math.nan, x.dtype), 0)
    return onnx.Where(is_past, windows.along(empty), windows.average(x))


def _adaptive(x: Value, axis: int, count: int) -> _Windows:
    length = x.size(axis)
    scaled = x.onnx.arange(count) * length
    starts, stops = scaled // count, (scaled + length + (count - 1)) // count
    return _Windows(axis, starts, stops, stops - starts)


def _axis(data_format: DataFormat) -> int:
    return 2 if data_format == "NCL" else 1


def _at_least(x: Value, axis: int, shortest: int) -> Value:
    if x.shape[axis] >= shortest:
        return x
    return x.provided(x.size(axis) >= shortest, f"x must have at least {shortest} position(s)")
