"""Ops that count the rows of each sequence, and choose among them."""

from typing import Annotated, Literal

from ..attrs import Count
from ..declaration import op
from ..dtypes import INT64
from ..example import Example, ragged
from ..inputs import Items, Layout
from ..lod import Resizing
from ..plan import Plan
from ..tensor import Tensor

_CLICKS = ragged([7, 8, 9], [], [4])


@op(Example([3, 0, 1], x=_CLICKS), tapeable=True)
def sequence_length(x: Annotated[Layout, "[T, ...]{1,2}"]) -> Plan:
    """The number of rows in each innermost sequence, as int64 `[N]`. An outer level is kept."""
    level = x.levels[-1]
    out = Tensor(INT64, (level.count,), x.levels[:-1])
    return Plan(out, lambda on: on.segment_lengths(level), apart=True)


@op(
    Example(ragged([8, 9], [], [4]), x=_CLICKS, maxlen=2),
    Example(ragged([7, 8], [], [4]), x=_CLICKS, maxlen=2, keep="first"),
    tapeable=True,
)
def sequence_truncate(
    x: Annotated[Items, "[T, ...]{1,2}"], *, maxlen: Count, keep: Literal["last", "first"] = "last"
) -> Plan:
    """The last or the first `maxlen` rows of each innermost sequence. A shorter one stays whole."""
    level = x.levels[-1]
    kept = level.resized(Resizing(most=maxlen))
    return Plan(
        Tensor(x.dtype, (kept.total, *x.shape[1:]), (*x.levels[:-1], kept)),
        lambda on: on.segment_truncate(x.data, level, kept, keep == "last"),
        apart=True,
    )
