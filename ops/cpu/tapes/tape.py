"""A finished tape, and the little Python that playing it takes."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ...arrays import Array
from ...backend import CompiledFunction
from ...dtypes import FLOAT32, INT32, INT64, DType
from ...errors import InputError
from ...lod import Level, Resizing
from ...sizes import Shape
from ...tensor import LoDTensor
from .. import threads
from ..buffers import SCRATCH_BYTES, allocate, scratch_space
from . import interpreter
from .interpreter import play
from .pieces import cut
from .sharing import disband, new_team

MAX_INSTRUCTIONS = 1 << 15

# Beyond this Python's share of the time is nothing, and it frees each array as soon as it can.
_MAX_ARENA_BYTES = 16 << 20
_PIECE_ARENA_BYTES = 4 << 20  # a batch that needs more is quicker in pieces, which stay in cache
_PYTHON_WORK = 1_200_000  # what it takes to cut a tensor


class Declined(Enum):
    UNFIT = "a condition of the tape does not hold"
    SLOWER = "the arena would be too large"


class Output(NamedTuple):
    """How to allocate a result before the tape is played."""

    dtype: DType
    rows_of: int  # the array that gives the rows, or -1 if they are fixed
    measure: Callable[[Array], int]  # how it does
    factor: int
    row: Shape
    levels: tuple[int, ...]  # places among the inputs' levels and the resized ones

    def rows(self, arrays: Sequence[Array]) -> int:
        return (1 if self.rows_of < 0 else self.measure(arrays[self.rows_of])) * self.factor


class Needs(NamedTuple):
    """What a batch takes; or on a tape, the registers that come to hold that."""

    arena_bytes: int
    scratch_bytes: int  # more of it, for each thread after the first
    work: int


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.memory = scratch_space(0, FLOAT32), np.empty(MAX_INSTRUCTIONS, INT64)


_this_thread = _ThisThread()


@dataclass(slots=True, eq=False)
class Tape:
    words: Array
    needs: Needs
    checks: Sequence[int]  # the instructions that fail if the needs are more than was granted
    resizings: Sequence[tuple[int, Resizing]]  # each adds a level, made from an earlier one
    outputs: Sequence[Output]
    constants: Sequence[Array]  # their addresses are on the tape, so they must live as long
    is_batchable: bool

    def play(
        self, tensors: Sequence[LoDTensor], otherwise: CompiledFunction
    ) -> list[LoDTensor] | Declined:
        """A piece of the batch that this tape does not fit is run `otherwise`."""
        results = []
        try:
            arrays, levels = self._unpack(tensors)
            for output in self.outputs:
                arrays.append(out := allocate((output.rows(arrays), *output.row), output.dtype))
                lod = tuple([levels[place] for place in output.levels]) if output.levels else ()
                results.append(LoDTensor.trusted(out, lod))
        except (IndexError, MemoryError, ValueError):  # no condition has been checked yet
            return Declined.UNFIT
        # Most batches are small: they need only this thread's scratch space, and keep the GIL.
        (arena, registers), quick = _this_thread.memory, threads.WORTH_RELEASING_THE_GIL
        whole = interpreter.FIRST, len(self.words), False
        end = play[INT32](
            self.words, id(arrays), arena, SCRATCH_BYTES, quick, registers, None, 0, whole
        )
        if end == interpreter.FINISHED:
            return results
        if end not in self.checks:
            return Declined.UNFIT

        needs = Needs(*map(registers.item, self.needs))
        if self.is_batchable and self._play_in_pieces(tensors, results, needs, otherwise):
            return results
        if needs.arena_bytes > _MAX_ARENA_BYTES:
            return Declined.SLOWER
        is_played = self._play_long(arrays, needs, threads.part_count(needs.work))
        return results if is_played else Declined.UNFIT

    def _unpack(self, tensors: Sequence[LoDTensor]) -> tuple[list[Array], list[Level]]:
        arrays, levels = [], []
        for tensor in tensors:
            arrays.append(tensor.data)
            for level in tensor.levels:
                arrays.append(level.offsets)
                levels.append(level)
        # The tape needs their totals to place its arrays, before it calls any kernel.
        for source, how in self.resizings:
            levels.append(level := levels[source].resized(how))
            arrays.append(level.offsets)
        return arrays, levels

    def _play_long(self, arrays: list[Array], needs: Needs, sharers: int) -> bool:
        room = needs.arena_bytes + (sharers - 1) * needs.scratch_bytes
        arena, team = scratch_space(room // 4, FLOAT32), new_team(sharers) if sharers > 1 else None
        whole = interpreter.FIRST, len(self.words), needs.work >= threads.WORTH_RELEASING_THE_GIL

        def play_as(thread: int) -> int:
            # A helper may outlive this call, so it must hold `arrays`, not just their address.
            granted = id(arrays), arena, needs.arena_bytes, needs.work + 1
            registers = _this_thread.memory[1]
            return int(play[INT32](self.words, *granted, registers, team, thread, whole))

        helpers = [threads.offer(partial(play_as, thread)) for thread in range(1, sharers)]
        is_finished = play_as(0) == interpreter.FINISHED
        if team is not None:
            disband(team)
        for helper in helpers:
            # Once a tape is finished they write nothing, and hearing so would take 0.1 ms.
            if not helper.cancel() and not is_finished:
                helper.result()
        return is_finished

    def _play_in_pieces(
        self,
        tensors: Sequence[LoDTensor],
        results: list[LoDTensor],
        needs: Needs,
        otherwise: CompiledFunction,
    ) -> bool:
        """Threads then meet once, not after each kernel. Each piece writes its own rows."""
        sharers = threads.part_count(needs.work - _PYTHON_WORK * len(tensors))
        count = sharers * (1 + needs.arena_bytes // (sharers * _PIECE_ARENA_BYTES))
        if count == 1 or not (batches := cut(tensors, count)):
            return False
        pieces = [self._unpack(batch)[0] for batch in batches]
        for output, result in zip(self.outputs, results, strict=True):
            *cuts, total = accumulate(output.rows(arrays) for arrays in pieces)
            if total != result.shape[0]:
                return False
            for arrays, rows in zip(pieces, np.split(result.data, cuts), strict=True):
                arrays.append(rows)
        # Generous, as pieces are uneven. One that needs more still is declined, like any other.
        room = min(needs.arena_bytes, 2 * needs.arena_bytes // count + SCRATCH_BYTES)
        granted = needs._replace(arena_bytes=room)
        waiting = iter(list(zip(batches, pieces, strict=True)))

        def play_share(_: int) -> None:
            for batch, arrays in waiting:
                if not self._play_long(arrays, granted, 1):
                    for rows, result in zip(arrays[-len(results) :], otherwise(batch), strict=True):
                        rows[...] = result.data

        try:
            threads.run_parts(play_share, range(sharers))
        except InputError:  # its message must count from the start of the whole batch
            return False
        return True
