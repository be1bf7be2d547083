"""Arrays and levels without values. Whatever would need the values raises, and so is not taped."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from ...arrays import TracedArray
from ...dtypes import DType
from ...lod import Level, Resizing
from ...sizes import Shape
from .assembler import TracedSize

if TYPE_CHECKING:
    from .recorder import Recorder


class NotTapeable(TypeError):
    """The message is shown to users, after the node that it is about."""


@dataclass(eq=False)
class Memory:
    """What an array and its views share. An input's address is known from the start."""

    nbytes: int
    address: TracedSize | None = None


class Buffer(TracedArray):
    def __init__(self, recorder: "Recorder", memory: Memory, shape: Shape, dtype: DType) -> None:
        self.recorder, self.memory, self.shape, self.dtype = recorder, memory, shape, dtype
        self.ndim, self.itemsize = len(shape), dtype.itemsize
        self.size = math.prod(shape)
        self.nbytes = self.size * self.itemsize

    def reshape(self, *sizes: Any) -> "Buffer":
        shape = sizes[0] if isinstance(sizes[0], tuple) else sizes
        stated = [size for size in shape if isinstance(size, TracedSize) or size != -1]
        if len(stated) < len(shape):
            rest = self.size // math.prod(stated)
            shape = tuple(s if isinstance(s, TracedSize) or s != -1 else rest for s in shape)
        return Buffer(self.recorder, self.memory, shape, self.dtype)

    def view(self, dtype: DType) -> "Buffer":
        assert dtype.itemsize == self.itemsize
        return Buffer(self.recorder, self.memory, self.shape, dtype)

    def astype(self, dtype: Any, order: str = "C", *, copy: bool) -> "Buffer":
        if copy or self.dtype != dtype:
            raise NotTapeable(f"needs NumPy to convert {self.dtype} to {np.dtype(dtype)}")
        return self

    def get(self) -> NoReturn:
        """What `LoDTensor.values` asks of an array that is not NumPy's."""
        raise NotTapeable("needs the values of an input to plan its work")

    def require_below(self, limit: int) -> None:
        self.recorder.require_below(self, limit)

    def require_equal(self, other: "Buffer") -> None:
        self.recorder.require_equal(self, other)


class TracedLevel(Level):
    __slots__ = ("_total",)

    def __init__(self, offsets: Any, count: int, total: int) -> None:
        self.offsets, self.count, self._total, self.known = offsets, count, total, True
        self.derived = {}

    @property
    def total(self) -> int:
        return self._total

    @property
    def lengths(self) -> NoReturn:
        raise NotTapeable("needs NumPy to compute with the lengths of the sequences")

    starts = stops = lengths

    def _resized(self, how: Resizing) -> Level:
        offsets: Any = self.offsets
        return offsets.recorder.resize(self, how)

    def first_difference(self, other: Level) -> None:
        """The tape will serve only batches in which there is none."""
        offsets: Any = self.offsets
        offsets.require_equal(other.offsets)
