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
from .pieces import cut

MOST_INSTRUCTIONS = 1 << 15

# Beyond this Python's share of the time is nothing, and it frees each array as soon as it can.
_MOST_ARENA_BYTES = 16 << 20
_PIECE_ARENA_BYTES = 4 << 20  # a batch that needs more is quicker in pieces, which stay in cache
_PYTHON_WORK = 1_200_000  # what it takes to cut a tensor, or to call a kernel without a tape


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
    __slots__ = (
        "_apart",
        "_checks",
        "_constants",
        "_needs",
        "_outputs",
        "_play",
        "_whole",
        "_words",
    )

    def __init__(
        self,
        words: Array,
        needs: Sequence[int],
        checks: Sequence[int],
        outputs: Sequence[Output],
        constants: Sequence[Array],
        apart: bool,
    ) -> None:
        """Args:
        needs: The registers with the arena's bytes, all the work, the most in one call, and the
            number of calls.
        checks: The instructions that fail if the arena is too small, or the work too long.
        constants: The arrays whose addresses are on the tape, and which must live as long.
        """
        self._words, self._needs, self._checks = words, needs, checks
        self._outputs, self._constants, self._apart = outputs, constants, apart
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
        if end == player.FINISHED:
            return results
        if end not in self._checks:
            return None
        size, work, most_in_a_kernel, calls = map(registers.item, self._needs)
        if self._apart and self._play_in_pieces(tensors, results, size, work):
            return results
        is_shared = threads.part_count(most_in_a_kernel - _PYTHON_WORK * (calls - 1)) > 1
        if is_shared or size > _MOST_ARENA_BYTES:
            return []
        return results if self._play_long(arrays, size, work) else None

    def _play_long(self, arrays: list[Array], size: int, work: int) -> bool:
        arena, registers = scratch_space(size // 4, FLOAT32), _this_thread.memory[1]
        whole = *self._whole[:2], work >= threads.WORTH_RELEASING_THE_GIL
        end = self._play(self._words, id(arrays), arena, size, work + 1, registers, whole)
        return bool(end == player.FINISHED)

    def _play_in_pieces(
        self, tensors: Sequence[LoDTensor], results: list[LoDTensor], size: int, work: int
    ) -> bool:
        """Threads then meet once, not after each kernel. Each piece writes its own rows."""
        sharers = threads.part_count(work - _PYTHON_WORK * len(tensors))
        count = sharers * -(-size // (sharers * _PIECE_ARENA_BYTES) or -1)
        if count == 1 or not (batches := cut(tensors, count)):
            return False
        pieces = [
            [a for t in batch for a in (t.data, *(n.offsets for n in t.levels))]
            for batch in batches
        ]
        for output, result in zip(self._outputs, results, strict=True):
            stop = 0
            for arrays in pieces:
                start, stop = (
                    stop,
                    stop + (len(arrays[output.rows_of]) - output.spare) * output.factor,
                )
                arrays.append(result.data[start:stop])
            if output.rows_of < 0 or stop != result.shape[0]:
                return False
        room, played = min(size, 2 * size // count + SCRATCH_BYTES), []

        def play_every_nth(first: int) -> None:
            played.extend([self._play_long(each, room, work) for each in pieces[first::sharers]])

        threads.run_parts(play_every_nth, range(sharers))
        return all(played)
