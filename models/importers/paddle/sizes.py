"""Paddle's `shape` op gives sizes as data, which our graphs cannot do; so it is folded away."""

from collections.abc import Mapping

import numpy as np

from ....ops.errors import InputError
from ....ops.sizes import is_free
from ....ops.tensor import Constant, Tensor
from ...graph_builder import RecordedCall

# In a `SizeVector`, this number and those below it stand for free axes.
_FIRST_CODE = -(2**30)
# A size that no rule is likely to come up with by itself.
_PROBE = 1_000_003

Axis = tuple[Tensor, int]


class SizeVector(Constant):
    """Sizes of which some are codes for free axes. They can be moved, but not computed with."""

    __slots__ = ()


class FreeAxes:
    """Gives free axes their codes, and tells which of them are bound to have the same size."""

    def __init__(self, producers: Mapping[Tensor, RecordedCall]) -> None:
        self._producers = producers
        self._axes: dict[int, Axis] = {}

    def shape_of(self, value: Tensor) -> Tensor:
        numbers = []
        for axis, size in enumerate(value.shape):
            if is_free(size):
                size = _FIRST_CODE - len(self._axes)
                self._axes[size] = value, axis
            elif size >= 2**31:
                raise InputError(f"the size {size} does not fit in int32")
            numbers.append(size)
        return self.marked(Constant.of(np.array(numbers, np.int32)))

    @staticmethod
    def marked(numbers: Tensor) -> Tensor:
        """`numbers` as `SizeVector`, if there is a code among them."""
        return SizeVector.trusted(numbers.data) if (numbers.data <= _FIRST_CODE).any() else numbers

    def decode(self, number: int) -> int | Axis:
        return self._axes.get(number, number)

    def same_size(self, first: Axis, second: Axis) -> bool:
        return self._earliest(first) == self._earliest(second)

    def _earliest(self, axis: Axis) -> Axis:
        while source := self._copied_from(*axis):
            axis = source
        return axis

    def _copied_from(self, value: Tensor, axis: int) -> Axis | None:
        """Tries a size in each free axis of the op's inputs, and sees which one comes through."""
        if (call := self._producers.get(value)) is None:
            return None
        slot = next(slot for slot, result in call.results.items() if result is value)
        for name, argument in call.inputs.items():
            tensor = argument[0] if isinstance(argument, list) else argument
            for candidate in (each for each, size in enumerate(tensor.shape) if is_free(size)):
                shape = (*tensor.shape[:candidate], _PROBE, *tensor.shape[candidate + 1 :])
                probe = Tensor(tensor.dtype, shape, tensor.levels)
                tried = [probe, *argument[1:]] if isinstance(argument, list) else probe
                try:
                    result = call.op.bind(call.inputs | {name: tried}, call.attrs).outputs[slot]
                except InputError:
                    continue
                if result.ndim == value.ndim and result.shape[axis] == _PROBE:
                    return tensor, candidate
        return None
