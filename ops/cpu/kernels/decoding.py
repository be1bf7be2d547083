"""Decoding: the best path through tags, and the cheapest through edits."""

from ...arrays import Array
from ...dtypes import INT32, INT64
from ...lod import Level
from ..jit.kernel import integer_kernel, kernel
from ..jit.machine import REGISTER_BYTES
from ..jit.memory import lanes, load, store
from ..jit.parameters import Int32s, Int64s, Numbers, Part
from ..jit.vectors import beats, positions, where
from ..launcher import Launcher


@kernel
def viterbi(
    emissions: Numbers,
    tags: int,
    offsets: Int64s,
    transition: Numbers,
    predecessors: Int32s,
    path: Int64s,
    totals: Numbers,
    scratch: Numbers,
    part: Part,
) -> None:
    """`scratch` holds two rows of scores, each with a register to spare."""
    step, moves = lanes(emissions), transition + 2 * tags
    scores, next_scores = scratch, scratch + (tags + step)
    for sequence in range(part.start, part.stop):
        start, stop = offsets[sequence], offsets[sequence + 1]
        if start == stop:
            totals[sequence] = 0
            continue
        for tag in range(tags):
            scores[tag] = transition[tag] + emissions[start * tags + tag]
        for row in range(start + 1, stop):
            for tag in range(0, tags, step):
                left, at = tags - tag, row * tags + tag
                best = scores[0] + load(moves + tag, 1, left)
                best_before = positions(best, 0)
                for before in range(1, tags):
                    through = scores[before] + load(moves + (before * tags + tag), 1, left)
                    wins = beats(through, best)
                    best, best_before = where(wins, through, best), where(wins, before, best_before)
                store(next_scores + tag, best + load(emissions + at, 1, left))
                store(predecessors + at, best_before, left)
            scores, next_scores = next_scores, scores

        last, best_score = 0, scores[0] + transition[tags]
        for tag in range(1, tags):
            score = scores[tag] + transition[tags + tag]
            if best_score == best_score and not score <= best_score:  # as `beats` has it
                last, best_score = tag, score
        path[stop - 1], totals[sequence] = last, best_score
        for row in range(stop - 1, start, -1):
            path[row - 1] = predecessors[row * tags + path[row]]


@integer_kernel
def edit_distance(
    x: Int64s,
    x_offsets: Int64s,
    y: Int64s,
    y_offsets: Int64s,
    all_costs: Int64s,
    distances: Int64s,
    part: Part,
) -> None:
    """`all_costs` has room for one number for each token of `y`."""
    for sequence in range(part.start, part.stop):
        hypothesis, reference = x + x_offsets[sequence], y + y_offsets[sequence]
        length, costs = (
            y_offsets[sequence + 1] - y_offsets[sequence],
            all_costs + y_offsets[sequence],
        )
        for j in range(length):
            costs[j] = j + 1
        cost = length
        for i in range(x_offsets[sequence + 1] - x_offsets[sequence]):
            diagonal, cost = i, i + 1
            for j in range(length):
                replaced = diagonal + (hypothesis[i] != reference[j])
                diagonal = costs[j]
                cost = costs[j] = min(replaced, diagonal + 1, cost + 1)
        distances[sequence] = cost


class DecodingLauncher(Launcher):
    def viterbi(self, emissions: Array, level: Level, transition: Array) -> tuple[Array, Array]:
        count, tags = emissions.shape
        path, predecessors = self.allocate((count, 1), INT64), self.allocate((count, tags), INT32)
        totals = self.allocate((level.count,), emissions.dtype)
        self.launch(
            viterbi,
            emissions.dtype,
            level,
            work=count * (8 * tags * tags + 500),
            args=(emissions, tags, level.offsets, transition, predecessors, path, totals),
            scratch=2 * (tags + REGISTER_BYTES),
        )
        return path, totals

    def edit_distance(self, x: Array, x_level: Level, y: Array, y_level: Level) -> Array:
        distances, costs = self.allocate((x_level.count,), INT64), self.allocate(y.shape, INT64)
        self.launch(
            edit_distance,
            INT32,
            x_level,
            work=64 * len(x) * y_level.longest,
            args=(x, x_level.offsets, y, y_level.offsets, costs, distances),
        )
        return distances
