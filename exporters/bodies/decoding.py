"""Viterbi and greedy CTC decoding."""

from functools import partial

from ...ops.dtypes import INT64
from ..builder import Builder
from ..checks import expect_shape, sizes
from ..groups import run_in_groups
from ..levels import is_finite
from ..primitives import extreme, first_maximum
from ..tracing import onnx_body
from ..values import Value


@onnx_body("crf_decoding")
def crf_decoding(
    onnx: Builder, x: Value, transition: Value, label: Value | None, *, return_score: bool | None
) -> tuple[Value, Value | None]:
    rows, tags = sizes(x)
    x = _with_classes(x)
    transition = expect_shape(transition, "transition", (tags + 2, tags), "[K+2, K]")
    label = expect_shape(label, "label", (rows, 1), "[T, 1], one for each row of x")

    def decode(minding_nan: bool) -> Value:
        viterbi = partial(_viterbi, onnx, x, transition, minding_nan)
        return run_in_groups(x.levels[0], viterbi, onnx.full(onnx.vector(0, 1), 0, INT64))

    path = onnx.branch(is_finite(x, transition), lambda: decode(False), lambda: decode(True))
    out = path if label is None else path.equals(label.cast(INT64)).cast(INT64)
    return out, _score(onnx, x, transition, path.flat) if return_score else None


def _score(onnx: Builder, x: Value, transition: Value, path: Value) -> Value:
    """The sum along each path. A first tag is reached from row 0 of `transition`."""
    level, tags = x.levels[0], x.size(1)
    place = level.count_from(0)
    source = onnx.Where(place > 0, onnx.Concat([0], path + 2, axis=0)[:-1], 0)
    emitted = x.flat[onnx.arange(level.total) * tags + path]
    is_last = (place + 1).equals(level.spread(level.lengths))
    ending = onnx.Where(is_last, transition.flat[tags + path], 0.0)
    return level.sum((transition.flat[source * tags + path] + emitted + ending).column).flat


def _viterbi(
    onnx: Builder, x: Value, transition: Value, minding_nan: bool, members: Value, rows: Value
) -> Value:
    """Keeps the scores of every step, and works out each predecessor only on the way back."""
    steps, tags = rows.size(0), x.size(1)
    emissions, moves = x[rows], transition[2:]

    def forward(step: Value, arriving: Value) -> tuple[list[Value], list[Value]]:
        scores = arriving + emissions[step]
        candidates = onnx.Unsqueeze(scores, [2]) + moves
        if minding_nan:
            return [extreme(candidates, [1])], [scores]
        return [onnx.ReduceMax(candidates, [1], keepdims=0)], [scores]

    opening = onnx.Expand(transition[:1], onnx.vector(members.size(0), 1))
    _, scores = onnx.loop(steps, forward, [opening.of_rank(2)])
    scores = scores.reshape(onnx.vector(steps, members.size(0), tags))  # for ONNX's own evaluator

    # The cost of going on to each tag, and in one more row that of ending the sequence.
    onward = onnx.Concat(onnx.Transpose(moves, perm=[1, 0]), transition[1:2], axis=0)
    backwards = steps - 1 - onnx.arange(steps)
    scores, inside = scores[backwards], rows[backwards] >= 0

    def backward(step: Value, following: Value) -> tuple[list[Value], list[Value]]:
        totals = scores[step] + onward[following]
        best = first_maximum(totals, 1) if minding_nan else onnx.ArgMax(totals, axis=1, keepdims=0)
        return [onnx.Where(inside[step], best, tags)], [best]

    _, path = onnx.loop(steps, backward, [onnx.Expand(tags, onnx.Shape(members)).of_rank(1)])
    return onnx.Unsqueeze(path[backwards], [2])


@onnx_body("ctc_greedy_decoder")
def ctc_greedy_decoder(onnx: Builder, x: Value, *, blank: int) -> Value:
    level = x.levels[0]
    best = first_maximum(_with_classes(x), 1)
    repeats = best.equals(onnx.Concat([-1], best, axis=0)[:-1]) & (level.count_from(0) > 0)
    kept = ~(repeats | best.equals(blank))
    return onnx.Compress(best, kept, axis=0).column.with_levels(level.keeping(kept))


def _with_classes(x: Value) -> Value:
    return x if x.shape[1] > 0 else x.provided(x.size(1) > 0, "x must score at least one class")
