"""Attention, and the positions that it takes."""

import numpy as np

from ..arrays import Array
from ..dtypes import INT64
from ..lod import Level
from ..primitives import (
    Attention,
)
from .dense import DensePrimitives
from .rows import ROWS_AT_ONCE


class AttentionPrimitives(DensePrimitives):
    def attention(
        self,
        query: Array,
        key: Array,
        value: Array,
        bias: Array | None,
        level: Level,
        key_level: Level,
        how: Attention,
    ) -> Array:
        """`bias [2R + 1, heads]` is added to a score by how far its key is after its query."""
        out = np.zeros((len(query), value.shape[1]), query.dtype)
        q, k, v, results = (
            each.reshape(len(each), how.heads, each.shape[1] // how.heads).swapaxes(0, 1)
            for each in (query, key, value, out)
        )
        for sequence, count in enumerate(how.attending(level, key_level)):
            start, (key_start, key_stop) = level.offsets[sequence], key_level.offsets[sequence:][:2]
            for top in range(0, count, ROWS_AT_ONCE):
                i = np.arange(top, min(top + ROWS_AT_ONCE, count))
                stop = min(i[-1] + 1 + how.after, key_stop - key_start)
                j = np.arange(max(top - how.before, 0), stop)
                scores = q[:, start + i] @ k[:, key_start + j].swapaxes(1, 2) * how.scale
                apart = j - i[:, None]
                if bias is not None:
                    scores += bias.T[:, (apart + len(bias) // 2).clip(0, len(bias) - 1)]
                scores[:, (apart < -how.before) | (apart > how.after)] = -np.inf
                results[:, start + i] = self.softmax(scores, 2) @ v[:, key_start + j]
        return out

    def positions(
        self, level: Level, start: int, ids: Array | None = None, blank: int = -1
    ) -> Array:
        """Each row's place in its sequence. One whose id is `blank` is given that, uncounted."""
        counted = np.ones(level.total, bool) if ids is None else ids != blank
        out = np.full(level.total, blank, INT64)
        out[counted] = level.keeping(counted).count_from(np.full(level.count, start))
        return out

    def rotate(self, x: Array, places: Array, table: Array, heads: int) -> Array:
        """Turn the two halves of each head by the cosines and the sines in `table[places]`."""
        a, b = np.split(x.reshape(len(x), heads, table.shape[1]), 2, axis=2)
        cos, sin = np.split(table[places, None], 2, axis=2)
        return np.concatenate([a * cos - b * sin, b * cos + a * sin], axis=2).reshape(x.shape)
