"""A PyTorch tensor of one sequence, held as a tensor of ours for a whole batch.

Ours is `[rows, features...]` if it varies along a time axis, `[sequences, features...]` if not, and
`[1, features...]` if it is a constant. The features are PyTorch's other axes, in their order. The
batch's axis has size 1, so it needs no rule, and moving the time axis moves no number.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from .... import ops
from ....ops.arrays import Array
from ....ops.declaration import Op
from ....ops.dtypes import BOOL, FLOAT32, FLOAT64, INT32, INT64, DType
from ....ops.errors import ModelError
from ....ops.tensor import LoDTensor

_DTYPES = {
    torch.float32: FLOAT32,
    torch.float64: FLOAT64,
    torch.bool: BOOL,
    torch.int64: INT64,
    **dict.fromkeys((torch.int32, torch.int16, torch.int8, torch.uint8), INT32),
}


class Unsupported(ModelError):
    """Says why one node cannot be lowered."""


class Time:
    """An axis whose size differs between sequences. `lengths` are its sizes in the drawn cases."""

    def __init__(self, lengths: tuple[int, ...], others: "Iterable[Time]" = ()) -> None:
        self.lengths, self._others = lengths, others
        self.first: Any = None
        self.expansions: dict[Any, Any] = {}

    @property
    def like(self) -> Any:
        """A tensor that has its LoD."""
        self.first = self._from_another() if self.first is None else self.first
        return self.first

    def _from_another(self) -> Any:
        """Zeros, if its length is a multiple of another axis's, plus a constant."""
        for other in (each for each in self._others if each.first is not None):
            (low, start), *_, (high, stop) = sorted(zip(other.lengths, self.lengths, strict=True))
            factor = max(round((stop - start) / (high - low)), 1)
            shift = stop - factor * high
            if self.lengths != tuple(max(factor * each + shift, 0) for each in other.lengths):
                continue
            zero = Value.constant(np.zeros((1, 1), FLOAT32))
            rows = ops.sequence_reshape(matrix(broadcast(zero, (other, factor))), new_dim=1)
            if shift > 0:
                return ops.sequence_concat(
                    [rows, as_sequences(broadcast(zero, (shift, 1)), 0, rows)]
                )
            return ops.sequence_trim(rows, last=-shift) if shift else rows
        raise Unsupported("it makes a time axis of a length that no sequence has so far")


Axis = int | Time
Shape = tuple[Axis, ...]


class Result(NamedTuple):
    """What capture says that a node gives."""

    shape: Shape
    dtype: DType


@dataclass(frozen=True, eq=False)
class Value:
    """`stored` is `shape`, but for a 1 at each axis along which the numbers only repeat.

    `tensor` has the stored features of a row in any shape. If it is another value between zeros
    along time, `padded` has that one and their numbers, since a convolution can add them itself.
    """

    tensor: Any
    shape: Shape
    stored: Shape
    padded: "tuple[Value, int, int] | None" = None

    @staticmethod
    def of(tensor: Any, shape: Sequence[Axis]) -> "Value":
        return Value(tensor, tuple(shape), tuple(shape))

    @staticmethod
    def constant(array: Array) -> "Value":
        stored = array.shape
        if array.size > 1 and (array == array.flat[0]).all():
            stored = (1,) * array.ndim
        numbers = array[tuple(map(slice, stored))].reshape(1, math.prod(stored))
        return Value(LoDTensor(numbers), array.shape, stored)

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def is_constant(self) -> bool:
        return isinstance(self.tensor, LoDTensor)

    @property
    def number(self) -> Any:
        """The one number that it holds throughout, if that is known; else None."""
        return self.tensor.data.item() if self.is_constant and self.tensor.data.size == 1 else None


def dtype_of(dtype: Any) -> DType:
    if dtype not in _DTYPES:
        raise Unsupported(f"{dtype} is not supported; for half precision, convert module.float()")
    return _DTYPES[dtype]


def features(shape: Sequence[Axis]) -> list[int]:
    return [size for size in shape if isinstance(size, int)]


def time_axes(shape: Sequence[Axis]) -> list[int]:
    return [axis for axis, size in enumerate(shape) if isinstance(size, Time)]


def time_of(shape: Sequence[Axis]) -> Time | None:
    times = [size for size in shape if isinstance(size, Time)]
    if len(times) > 1:
        raise Unsupported("it has two time axes, which only attention may have")
    return times[0] if times else None


def resized(shape: Shape, axis: int, size: Axis) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def joint_shape(*shapes: Shape) -> Shape:
    """That to which they broadcast."""
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    return tuple(next((size for size in sizes if size != 1), 1) for sizes in columns)


def with_rows(tensor: Any, *row: int) -> Any:
    if call := made_by(tensor, ops.reshape):
        tensor = call.inputs["x"]
    return tensor if tensor.shape[1:] == row else ops.reshape(tensor, shape=[0, *row])


def made_by(tensor: Any, *kinds: Op) -> Any:
    """The call that gave `tensor`, if it is of one of these ops."""
    call = getattr(tensor, "call", None)
    return call if call and call.op in kinds else None


def cast(x: Value, dtype: DType) -> Value:
    if x.is_constant:
        with np.errstate(over="ignore"):
            return replace(x, tensor=LoDTensor(x.tensor.data.astype(dtype, copy=False)))
    if x.dtype == dtype:
        return x
    return Value(ops.cast(x.tensor, dtype=dtype.name), x.shape, x.stored)


def broadcast(x: Value, shape: Shape) -> Value:
    return Value(x.tensor, shape, (1,) * (len(shape) - len(x.shape)) + x.stored)


def length_of(time: Time) -> Value:
    return Value.of(ops.sequence_length(time.like), ())


def for_each_sequence(tensor: Any, peer: Any) -> Any:
    """A constant's row, once for each sequence of `peer`. Any other tensor has its own rows."""
    if not isinstance(tensor, LoDTensor):
        return tensor
    if isinstance(peer, LoDTensor):
        raise Unsupported("it needs the batch's size where no input is at hand")
    column = ops.sequence_length(peer) if peer.levels else peer
    if (width := math.prod(column.shape[1:])) > 1:
        column = ops.slice(with_rows(column, width), axes=[1], starts=[0], ends=[1])
    if peer.levels and tensor.dtype.kind == "f":  # this way goes on a tape
        zeros = ops.scale(ops.cast(column, dtype=tensor.dtype.name), scale=0.0)
        return with_rows(zeros, *[1] * (tensor.ndim - 1)) + tensor
    return ops.gather(tensor, with_rows(ops.zeros_like(column, dtype="int64")))


def along(tensor: Any, time: Time) -> Any:
    """With a row for each step of `time`."""
    if tensor.levels:
        return tensor
    if tensor not in time.expansions:
        rows = for_each_sequence(tensor, time.like)
        time.expansions[tensor] = ops.sequence_expand_as(rows, time.like)
    return time.expansions[tensor]


def filled(x: Value, stored: Shape | None = None) -> Value:
    """With the repeats written out, to the sizes `stored`; by default all of them."""
    stored = x.shape if stored is None else stored
    tensor = x.tensor
    pairs = [(a, b) for a, b in zip(x.stored, stored, strict=True) if isinstance(b, int) and b != 1]
    if any(have != want for have, want in pairs):
        have = features([size for size, _ in pairs])
        repeats = [want // size for size, (_, want) in zip(have, pairs, strict=True)]
        tensor = ops.tile(with_rows(tensor, *have), repeats=[1, *repeats])
    time = time_of(stored)
    return Value(along(tensor, time) if time else tensor, x.shape, stored)


def matrix(x: Value) -> Any:
    """`[rows, features]`."""
    return with_rows(filled(x).tensor, math.prod(features(x.shape)))


def around(x: Value, axis: int) -> tuple[Any, int]:
    """`[rows, before, size, after]` for a feature axis, without idle axes; and where it is."""
    before, after = (math.prod(features(part)) for part in (x.shape[:axis], x.shape[axis + 1 :]))
    row = [before] * (before != 1) + features([x.shape[axis]]) + [after] * (after != 1)
    return with_rows(filled(x).tensor, *row), 1 + (before != 1)


def array_of(x: Value) -> Array:
    """A constant, in its PyTorch shape."""
    if not x.is_constant or time_axes(x.shape):
        raise Unsupported("its weights are computed from the inputs")
    return np.broadcast_to(x.tensor.data.reshape(features(x.stored)), features(x.shape))


def permute(x: Value, order: Sequence[int]) -> Value:
    tensor = x.tensor
    moved = [axis for axis in order if isinstance(x.stored[axis], int) and x.stored[axis] != 1]
    if moved != (places := sorted(moved)):
        rows = with_rows(tensor, *features([x.stored[axis] for axis in places]))
        tensor = ops.transpose(rows, axes=[0, *(1 + places.index(axis) for axis in moved)])
        tensor = keeping_lod(tensor, rows)
    return Value(tensor, tuple(x.shape[a] for a in order), tuple(x.stored[a] for a in order))


def move(x: Value, axis: int, place: int) -> Value:
    order = [each for each in range(len(x.shape)) if each != axis % len(x.shape)]
    order.insert(place % len(x.shape), axis % len(x.shape))
    return permute(x, order)


def keeping_lod(tensor: Any, source: Any) -> Any:
    """For the ops that keep the rows of `source`, but drop its LoD."""
    return ops.lod_reset(tensor, source) if source.levels and not tensor.levels else tensor


def reshape(x: Value, shape: Shape) -> Value:
    real = [(size, kept) for size, kept in zip(x.shape, x.stored, strict=True) if size != 1]
    if [size for size, _ in real] == [size for size in shape if size != 1]:
        kept = (each for _, each in real)
        return Value(x.tensor, shape, tuple(1 if size == 1 else next(kept) for size in shape))
    if all(size == 1 for size in x.stored):
        return Value(x.tensor, shape, (1,) * len(shape))
    if _runs(x.shape) == _runs(shape):
        times = [x.stored[axis] for axis in time_axes(x.shape)]
        return Value(
            filled(x, _with_times(x.shape, times)).tensor, shape, _with_times(shape, times)
        )
    lead = _runs(shape)[0]
    if lead != _runs(x.shape)[0] or not time_of(x.shape) or not time_of(shape):
        raise Unsupported("it mixes a time axis with the axes before it")
    # The numbers after the time axis are cut into rows of another width.
    (_, old, width), (_, new, new_width) = _runs(x.shape), _runs(shape)
    rows = matrix(permute(reshape(x, (lead, old, width)), [1, 2, 0]))
    recut = ops.sequence_reshape(rows, new_dim=math.prod(features(shape)))
    return reshape(permute(Value.of(recut, (new, new_width, lead)), [2, 0, 1]), shape)


def _runs(shape: Shape) -> list[Axis]:
    """The time axes, and the product of the sizes before, between and after them."""
    runs: list[Any] = [1]
    for size in shape:
        runs = [*runs, size, 1] if isinstance(size, Time) else [*runs[:-1], runs[-1] * size]
    return runs


def _with_times(shape: Shape, times: Sequence[Axis]) -> Shape:
    each = iter(times)
    return tuple(next(each) if isinstance(size, Time) else size for size in shape)


def as_sequences(x: Value, axis: int, peer: Any) -> Any:
    """`[rows, features]`, with a row for each step of `axis`, even if its size is fixed."""
    steps = x.shape[axis]
    if isinstance(steps, Time):
        return matrix(x)
    if time_axes(x.shape):
        raise Unsupported("it would make sequences within a sequence")
    rows = for_each_sequence(matrix(move(x, axis, 0)), peer)
    return ops.sequence_from_dense(with_rows(rows, steps, rows.shape[1] // steps))


def from_sequences(tensor: Any, shape: Shape, axis: int) -> Value:
    """The reverse of `as_sequences`."""
    steps = shape[axis]
    if isinstance(steps, Time):
        return Value.of(tensor, shape)
    if steps == 1:
        return Value.of(ops.sequence_first_step(tensor), shape)
    dense = ops.sequence_pad(tensor, np.zeros(1, tensor.dtype), maxlen=steps).out
    return move(Value.of(dense, (steps, *shape[:axis], *shape[axis + 1 :])), 0, axis)
