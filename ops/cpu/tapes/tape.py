"""A finished tape, and the little Python that playing it takes."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import FLOAT32, INT32, INT64, Array, DType
from ...sizes import Shape
from ...tensor import LoDTensor
from .. import player, threads
from ..buffers import SCRATCH_BYTES, allocate, scratch_space

MOST_INSTRUCTIONS = 1 << 15

# Beyond this Python's share of the time is nothing, and it frees each array as soon as it can.
_MOST_ARENA_BYTES = 16 << 20


class Output(NamedTuple):
    """It has `(len(arrays[rows_of]) - spare) * factor` rows, or `factor` if `rows_of` is -1."""

    dtype: DType
    rows_of: int
    spare: int
    factor: int
    row: Shape
    levels_of: int  # an input
    levels: slice


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.memory = scratch_space(0, FLOAT32), np.empty(MOST_INSTRUCTIONS, INT64)


_this_thread = _ThisThread()


class Tape:
    __slots__ = ("_checks", "_constants", "_needs", "_outputs", "_play", "_whole", "_words")

    def __init__(
        self,
        words: Array,
        needs: Sequence[int],
        checks: Sequence[int],
        outputs: Sequence[Output],
        constants: Sequence[Array],
    ) -> None:
        """Args:
        needs: The registers with the arena's bytes, all the work, and the most in one kernel.
        checks: The instructions that fail if the arena is too small, or the work too long.
        constants: The arrays whose addresses are on the tape, and which must live as long.
        """
        self._words, self._needs, self._checks = words, needs, checks
        self._outputs, self._constants = outputs, constants
        self._play, self._whole = player.play[INT32], (player.FIRST, len(words), False)

    def play(self, tensors: Sequence[LoDTensor]) -> list[LoDTensor] | None:
        """The results; None if the tape does not fit, and none if they are better made without."""
        arrays, results = [], []
        for tensor in tensors:
            arrays.append(tensor.data)
            for level in tensor.levels:
                arrays.append(level.offsets)
        for dtype, rows_of, spare, factor, row, levels_of, levels in self._outputs:
            rows = factor if rows_of < 0 else (len(arrays[rows_of]) - spare) * factor
            arrays.append(out := allocate((rows, *row), dtype))
            lod = () if levels_of < 0 else tensors[levels_of].levels[levels]
            results.append(LoDTensor.trusted(out, lod))
        (arena, registers), quick = _this_thread.memory, threads.WORTH_RELEASING_THE_GIL
        end = self._play(
            self._words, id(arrays), arena, SCRATCH_BYTES, quick, registers, self._whole
        )
        if end != player.FINISHED and end in self._checks:
            size, work, most_in_a_kernel = map(registers.item, self._needs)
            if size > _MOST_ARENA_BYTES or threads.part_count(most_in_a_kernel) > 1:
                return []
            arena, whole = scratch_space(size // 4, FLOAT32), (*self._whole[:2], work >= quick)
            end = self._play(self._words, id(arrays), arena, size, work + 1, registers, whole)
        return results if end == player.FINISHED else None
