"""Ops that turn each sequence's scores into labels."""

from typing import Annotated

import numpy as np

from ..arrays import Array
from ..backend import Backend
from ..checks import expect_shape
from ..declaration import op
from ..dtypes import INT64
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Integers, Weight
from ..lod import Level
from ..pairing import expect_levels
from ..plan import Plan
from ..sizes import FREE
from ..tensor import LoDTensor, Tensor


@op(
    Example(
        ragged([[0], [0]], [[1]]),
        x=ragged([[2.0, 0.0], [0.0, 1.0]], [[0.0, 1.0]]),
        transition=[[0.0, 0.0], [0.0, 0.0], [0.0, -5.0], [-5.0, 0.0]],
    ),
    outputs=("out", "score"),
    tapeable=True,
)
def crf_decoding(
    x: Annotated[Floats, "[T, K]{1}"],
    transition: Annotated[Weight, "[K+2, K]"],
    label: Annotated[Integers, "[T, 1]"] | None = None,
    *,
    return_score: bool | None = None,
) -> Plan:
    """The Viterbi path of each sequence of emission scores. Ties go to the lowest tag.

    Row 0 of `transition` scores the first tag, row 1 the last, and `transition[2 + a, b]` a step
    from tag `a` to tag `b`. With `label`, the result is 1 where the path equals it and else 0.
    `return_score` adds `score [N]`: the sum of all scores along each path, or 0 for an empty one.
    (For a length of 0, Paddle's `viterbi_decode` scores the first row of padding.)
    """
    rows, tags = _score_shape(x)
    expect_shape(transition, "transition", (tags + 2, tags), f"[K+2, K], as x scores {tags} tags")
    expect_shape(label, "label", (rows, 1), "one for each row of x")
    if label:
        expect_levels(label, "label", x.levels, "x")

    def run(on: Backend) -> Array | tuple[Array, Array]:
        path, score = on.viterbi(x.data, x.levels[0], transition.data)
        out = path if label is None else (path == label.data).astype(INT64)
        return (out, score) if return_score else out

    score = Tensor(x.dtype, (x.levels[0].count,)) if return_score else None
    return Plan(
        (Tensor(INT64, (rows, 1), x.levels), score),
        run,
        apart=True,
        work=lambda: rows * (16 * tags * tags + 500),
    )


@op(
    Example(ragged([[1], [1]]), x=ragged([[0.1, 0.9], [0.2, 0.8], [0.7, 0.3], [0.4, 0.6]]), blank=0)
)
def ctc_greedy_decoder(x: Annotated[Floats, "[T, K]{1}"], *, blank: int) -> Plan:
    """Take each row's best class, merge runs of one class within a sequence, and drop `blank`."""
    _score_shape(x)
    level = x.levels[0]

    def run(on: Backend) -> LoDTensor:
        best = LoDTensor.trusted(on.argmax(x.data, 1)).values.astype(INT64, copy=False)
        starts_run = np.ones(len(best) + 1, bool)
        starts_run[1:-1] = best[1:] != best[:-1]
        starts_run[level.starts] = True
        kept = starts_run[:-1] & (best != blank)
        return LoDTensor.trusted(on.asarray(best[kept][:, None]), (level.keeping(kept),))

    return Plan(Tensor(INT64, (FREE, 1), (Level.unknown(level.count),)), run, apart=True)


def _score_shape(x: Tensor) -> tuple[int, ...]:
    if x.shape[1] == 0:
        raise InputError("x must score at least one class, but has 0 columns", "inputs.x")
    return x.shape
