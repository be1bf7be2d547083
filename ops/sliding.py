"""Where the windows of a pool or a convolution lie, in sequences of any length."""

from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from .arrays import Array
from .attrs import Count
from .lod import Level, Resizing
from .primitives import Windows

Padding = (
    Count | Annotated[list[Count], Field(min_length=2, max_length=2)] | Literal["same", "valid"]
)


class Sliding(NamedTuple):
    """Window `j` of a sequence has `size` taps, `dilation` apart, from `j * stride - before` on.

    A `size` of 0 means adaptive windows, which share out the whole sequence.
    """

    size: int = 0
    stride: int = 0
    dilation: int = 1
    before: int = 0
    after: int = 0
    is_same: bool = False  # each sequence has the least padding that its windows need instead
    counts_padding: bool = False  # in an average

    @classmethod
    def padded(cls, size: int, stride: int, padding: Padding, dilation: int = 1) -> Self:
        if isinstance(padding, str):
            return cls(size, stride, dilation, is_same=padding == "same")
        before, after = padding if isinstance(padding, list) else (padding, padding)
        return cls(size, stride, dilation, before, after)

    @property
    def span(self) -> int:
        return (self.size - 1) * self.dilation + 1

    def resizing(self, ceil_mode: bool = False) -> Resizing:
        """How many windows fit. `ceil_mode` adds a partial one, if it starts inside the data."""
        if self.is_same:
            return Resizing(self.stride - 1, self.stride)
        reach = min(self.after + self.stride - 1, self.span - 1) if ceil_mode else self.after
        return Resizing(self.before + reach - self.span + self.stride, self.stride)

    def sides(self, length: Any) -> tuple[Any, Any]:
        """The padding before and after, for a length or an array of them."""
        if not self.is_same:
            return self.before, self.after
        total = (length - 1) // self.stride * self.stride + self.span - length
        total *= total > 0
        return total // 2, total - total // 2

    def over(self, length: int, count: int) -> Windows:
        """A pool's first `count` windows over one length."""
        before, after = self.sides(length)
        stop = length + after if self.counts_padding else 0
        return Windows(length, count, self.size, self.stride, before, stop)

    def firsts(self, level: Level, windows: Level) -> Array:
        """The row of each window's first tap. `windows` has those of each sequence of `level`."""
        origins = level.starts - self.sides(level.lengths)[0] - windows.starts * self.stride
        return windows.spread(origins) + np.arange(windows.total) * self.stride
