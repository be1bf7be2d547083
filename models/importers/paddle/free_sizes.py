"""Paddle's `shape` op gives sizes as data. Here they lead back to the axes that they measure."""

import math
from typing import TYPE_CHECKING

import numpy as np

from ....ops.arrays import MAX_RANK
from ....ops.dtypes import INTEGERS
from ....ops.errors import InputError
from ....ops.sizes import FREE, Free, Shape, all_known, is_free
from ....ops.tensor import Constant, LoDTensor, Tensor
from ...graph_builder import RecordedCall
from .transposes import transposed

if TYPE_CHECKING:
    from .draft import PaddleGraphBuilder

_MOVES = {
    "cast",
    "concat",
    "flatten",
    "gather",
    "reshape",
    "slice",
    "squeeze",
    "stack",
    "unsqueeze",
}


class FreeSizes:
    """Gives each free size an identity, and knows which sizes a tensor holds as its data.

    Such a tensor is computed like any other, but drops out of the graph if only attrs read it.
    """

    def __init__(self, draft: "PaddleGraphBuilder") -> None:
        self._draft = draft
        # Free sizes are never equal, so they are kept by their id.
        self._axes: dict[int, tuple[Tensor, int]] = {}
        self._numbers: dict[int, Tensor] = {}
        self._held: dict[Tensor, Shape] = {}

    def identify(self, value: Tensor) -> Tensor:
        """Give an identity to each free size that is first seen in `value`."""
        value.shape = tuple(Free(-1) if size is FREE else size for size in value.shape)
        for axis, size in enumerate(value.shape):
            if is_free(size):
                self._axes.setdefault(id(size), (value, axis))
        return value

    def axis_of(self, size: int) -> tuple[Tensor, int]:
        """The earliest tensor that has this size, and on which axis."""
        return self._axes[id(size)] if is_free(size) else (self._ones(1, size), 1)

    def number(self, size: int) -> Tensor:
        """A size as an int64 of rank 0."""
        if not is_free(size):
            return self._draft.filled([], size, "int64")
        if id(size) not in self._numbers:
            self._numbers[id(size)] = self._draft.make("reduce_sum", self._line(size))
        return self._numbers[id(size)]

    def positions(self, size: int, reverse: bool = False) -> Tensor:
        """The numbers from 0 to `size - 1`."""
        return self._draft.make("cumsum", self._line(size), exclusive=True, reverse=reverse)

    def broadcast(self, x: Tensor, axis: int, size: int) -> Tensor:
        if x.shape[axis] is size or x.shape[axis] == size:
            return x
        if x.shape[axis] == 1 and not is_free(size):
            repeats = [size if each == axis else 1 for each in range(x.ndim)]
            return self._draft.make("tile", x, repeats=repeats)
        like, like_axis = self.axis_of(size)
        if like_axis or not axis or x.levels:
            return self._draft.make("broadcast_like", x, like, axis=axis, like_axis=like_axis)
        # With the batch size on axis 0, requests can be joined.
        swap = [{0: axis, axis: 0}.get(each, each) for each in range(x.ndim)]
        turned = self.broadcast(transposed(self._draft, x, swap), 0, size)
        return transposed(self._draft, turned, swap)

    def as_data(self, sizes: Shape, shape: Shape, dtype: str) -> Tensor:
        if any(size > np.iinfo(dtype).max for size in sizes):
            raise InputError(f"the size {max(sizes)} does not fit in {dtype}")
        if all_known(sizes):
            return self._draft.filled(shape, sizes, dtype)
        make = self._draft.make_as_given
        vector = make("stack", [*map(self.number, sizes)])
        held = make("cast", make("reshape", vector, shape=list(shape)), dtype=dtype)
        self._held[held] = sizes
        return held

    def read(self, value: Tensor) -> Shape | None:
        """The sizes in a tensor, if it is known how many there are."""
        call = self._draft.producers.get(value)
        is_list = call and call.op.name in ("concat", "stack") and value.ndim == 1
        parts = [*map(self._read_whole, call.tensors if call and is_list else [value])]
        return None if None in parts else tuple(size for part in parts for size in part or ())

    def moved(self, call: RecordedCall) -> Tensor | None:
        """The result of a call that only rearranges sizes, made straight from those."""
        (out, *_), x = call.results.values(), call.inputs.get("x")
        if call.op.name not in _MOVES or not _may_hold_sizes(out):
            return None
        if not all(each in self._held or isinstance(each, Constant) for each in call.tensors):
            return None
        if call.inputs.get("indices") in self._held or not all(map(_may_hold_sizes, call.tensors)):
            return None
        sizes: list[int] = []

        def places(value: Tensor) -> Tensor:
            start = len(sizes)
            sizes.extend(self._read_whole(value) or ())
            return LoDTensor(np.arange(start, len(sizes)).reshape(value.shape))

        numbered = [*map(places, x)] if isinstance(x, list) else places(call.tensors[0])
        (chosen,) = call.op.bind(call.inputs | {"x": numbered}, call.attrs).run("numpy").values()
        return self.as_data(tuple(sizes[n] for n in chosen.data.flat), out.shape, out.dtype.name)

    def _read_whole(self, value: Tensor) -> Shape | None:
        if value in self._held:
            return self._held[value]
        if not _may_hold_sizes(value):
            return None
        if isinstance(value, Constant):
            return tuple(value.data.ravel().tolist())
        # Any other number is the size of a range, which is made only if an op needs such an axis.
        make = self._draft.make
        sizes: list[int] = []
        for place in range(math.prod(value.shape)):
            part = value
            if value.ndim:
                part = make("slice", value, axes=[0], starts=[place], ends=[place + 1])
            number = make("cast", make("reshape", part, shape=[]), dtype="int64")
            sizes += make("arange", number).shape
            self._numbers[id(sizes[-1])] = number
        return tuple(sizes)

    def _ones(self, *shape: int) -> Tensor:
        return self._draft.filled(shape, 1, "int64")

    def _line(self, size: int) -> Tensor:
        return self.broadcast(self._ones(1), 0, size)


def _may_hold_sizes(value: Tensor) -> bool:
    is_short = value.ndim < 2 and math.prod(value.shape) <= MAX_RANK
    return is_short and value.dtype in INTEGERS and not value.levels
