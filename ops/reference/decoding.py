"""The best path of tags, and edit distance."""

import numpy as np

from ..arrays import Array
from ..dtypes import INT32, INT64
from ..lod import Level
from .rows import filled


class DecodingPrimitives:
    def viterbi(self, emissions: Array, level: Level, transition: Array) -> tuple[Array, Array]:
        """The best tags (int64 `[T, 1]`), and each sequence's score. Ties go to the lowest tag."""
        first, last, step = transition[0], transition[1], transition[2:]
        path = np.empty((len(emissions), 1), INT64)
        predecessors = np.empty(emissions.shape, INT32)
        totals = np.zeros(level.count, emissions.dtype)
        for sequence, rows in filled(level):
            scores = first + emissions[rows.start]
            for t in range(rows.start + 1, rows.stop):
                candidates = scores[:, None] + step
                predecessors[t] = candidates.argmax(axis=0)
                scores = candidates.max(axis=0) + emissions[t]
            path[rows.stop - 1] = (scores + last).argmax()
            totals[sequence] = (scores + last).max()
            for t in range(rows.stop - 1, rows.start, -1):
                path[t - 1] = predecessors[t, path[t]]
        return path, totals

    def edit_distance(self, x: Array, x_level: Level, y: Array, y_level: Level) -> Array:
        """The Levenshtein distance (int64) between each pair of sequences in two int64 vectors."""
        distances = np.empty(x_level.count, INT64)
        pairs = zip(np.split(x, x_level.stops)[:-1], np.split(y, y_level.stops)[:-1], strict=True)
        for sequence, pair in enumerate(pairs):
            shorter, longer = sorted(pair, key=len)
            costs = positions = np.arange(len(longer) + 1)
            for token in shorter:
                edited = np.minimum(costs[1:] + 1, costs[:-1] + (longer != token))
                costs = np.concatenate([costs[:1] + 1, edited])
                costs = np.minimum.accumulate(costs - positions) + positions  # insertions
            distances[sequence] = costs[-1]
        return distances
