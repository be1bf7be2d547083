"""Ops on sequences of ids and on lengths."""

from typing import Annotated

import numpy as np

from ..arrays import Array
from ..attrs import Count, Size
from ..backend import Backend
from ..checks import expect_below, expect_sequences, expect_shape
from ..declaration import op
from ..dtypes import FLOAT32, INT64, DTypeName, as_dtype
from ..errors import InputError
from ..example import Example, ragged
from ..inputs import Floats, Integers
from ..lod import Level
from ..pairing import expect_levels
from ..plan import Plan
from ..reference.rows import neighbours
from ..sizes import FREE
from ..tensor import Constant, LoDTensor, Tensor

_IDS = ragged([[1], [2], [3]], [[2]])


@op(Example([[1, 1, 0], [1, 1, 1]], x=[2, 3]))
def sequence_mask(x: Integers, *, maxlen: Count | None = None, dtype: DTypeName = "int64") -> Plan:
    """For each length in `x`, that many ones, then zeros up to `maxlen` (default: the most)."""
    steps = FREE if maxlen is None else maxlen
    if maxlen is None and x.values is not None:
        steps = int(x.values.max(initial=0))
    return Plan(
        Tensor(as_dtype(dtype), (*x.shape, steps)),
        lambda on: (on.xp.arange(steps) < x.data[..., None]).astype(dtype),
        apart=maxlen is not None and x.ndim > 0,
    )


@op(Example(ragged([[1, 2], [2, 3], [3, 0]], [[2, 0]]), x=_IDS, win_size=2))
def sequence_enumerate(
    x: Annotated[Integers, "[T, 1]{1}"], *, win_size: Size, pad_value: int = 0
) -> Plan:
    """Each id and those after it, `win_size` in all, with `pad_value` past the sequence's end."""
    if not np.iinfo(x.dtype).min <= pad_value <= np.iinfo(x.dtype).max:
        raise InputError(f"{pad_value} is out of range for {x.dtype}", "attrs.pad_value")
    out = Tensor(x.dtype, (x.shape[0], win_size), x.levels)

    def run(on: Backend) -> Array:
        rows = neighbours(x.levels[0], np.arange(win_size)).ravel()
        fill = on.asarray(np.array([pad_value], x.dtype))
        return on.gather_rows(x.data, rows, fill=fill).reshape(out.shape)

    return Plan(out, run, apart=True)


@op(Example(ragged([[1], [3]], []), x=_IDS, tokens=[2]))
def sequence_erase(x: Annotated[Integers, "[T, 1]{1,2}"], *, tokens: list[int]) -> Plan:
    """Remove the ids that are in `tokens`. Sequences may become empty."""
    outer = x.levels[:-1]

    def run(on: Backend) -> LoDTensor:
        ids, level = _without(x, tokens)
        return LoDTensor.trusted(on.asarray(ids[:, None]), (*outer, level))

    out = Tensor(x.dtype, (FREE, 1), (*outer, Level.unknown(x.levels[-1].count)))
    return Plan(out, run, apart=True, work=lambda: _SEARCH_WORK * (x.shape[0] + len(tokens)))


@op(
    Example(
        [[0.0, 3.0], [4.0, 0.0]],
        x=[[0.0, 0.0], [0.0, 0.0]],
        index=ragged([[1], [1]], [[0]]),
        updates=ragged([[1.0], [2.0]], [[4.0]]),
    )
)
def sequence_scatter(
    x: Annotated[Floats, "[N, D]"],
    index: Annotated[Integers, "[T, 1]{1}"],
    updates: Annotated[Floats, "[T, 1]{1}"],
) -> Plan:
    """`x` with the `updates` of sequence `i` added to row `i`, at the columns in `index`."""
    level = index.levels[0]
    expect_sequences(index, "index", x.shape[0], "the number of rows of x")
    expect_shape(updates, "updates", index.shape, "that of index")
    expect_levels(updates, "updates", index.levels, "index")
    expect_below(index, "index", x.shape[1], "the columns of x")

    def run(on: Backend) -> Array:
        columns = index.data.reshape(-1).astype(INT64, copy=False)
        return on.segment_scatter_add(x.data, level, columns, updates.data.reshape(-1))

    return Plan(Tensor(x.dtype, x.shape), run, apart=True)


@op(
    Example(([[0.5], [0.0]], [2]), x=_IDS, y=ragged([[1], [3]], [[2]])),
    outputs=("out", "sequence_num"),
)
def edit_distance(
    x: Annotated[Integers, "[T, 1]{1}"],
    y: Annotated[Integers, "[T2, 1]{1}"],
    *,
    normalized: bool = True,
    ignored_tokens: list[int] | None = None,
) -> Plan:
    """The Levenshtein distance from each hypothesis in `x` to its reference in `y`.

    `ignored_tokens` are removed from both first. `normalized` divides by the reference's length.
    """
    count = x.levels[0].count
    expect_sequences(y, "y", count, "x")
    if normalized and y.levels[0].known:
        if not ignored_tokens:
            _reference_lengths(y.levels[0])
        # A weight would be searched for each node that reads it, before any limit on work.
        elif not isinstance(y, Constant) and y.values is not None:
            _reference_lengths(_without(y, ignored_tokens)[1])

    def run(on: Backend) -> tuple[Array, Array]:
        (x_ids, x_level), (y_ids, y_level) = (_without(each, ignored_tokens) for each in (x, y))
        divisors = _reference_lengths(y_level) if normalized else np.ones(count, INT64)
        x_ids, y_ids = (on.asarray(ids.astype(INT64, copy=False)) for ids in (x_ids, y_ids))
        distances = on.edit_distance(x_ids, x_level, y_ids, y_level) / on.asarray(divisors)
        return distances.astype(FLOAT32).reshape(count, 1), on.asarray(np.array([count], INT64))

    def work() -> int:
        cells = int(x.levels[0].lengths.astype(float) @ y.levels[0].lengths)
        return 64 * cells + _SEARCH_WORK * (x.shape[0] + y.shape[0] + len(ignored_tokens or ()))

    outputs = Tensor(FLOAT32, (count, 1)), Tensor(INT64, (1,))
    return Plan(outputs, run, apart=True, batch_wide=("sequence_num",), work=work)


_SEARCH_WORK = 1000  # np.isin may sort


def _reference_lengths(level: Level) -> Array:
    """What normalized distances are divided by. Refuses a length of 0."""
    if not (lengths := level.lengths).all():
        raise InputError(
            f"reference {lengths.argmin()} is empty, so its distance cannot be normalized; "
            "set normalized to false",
            "inputs.y",
        )
    return lengths


def _without(x: Tensor, tokens: list[int] | None) -> tuple[Array, Level]:
    """The ids of `x` that are not in `tokens`, on the host, and their innermost level."""
    ids = np.asarray(x).reshape(-1)
    if not tokens:
        return ids, x.levels[-1]
    kept = np.isin(ids, tokens, invert=True)
    return ids[kept], x.levels[-1].keeping(kept)
