"""Ops whose sequences get their lengths from a fixed rule, so that no value has to be read."""

from typing import Annotated

import numpy as np

from ..arrays import Array
from ..attrs import Count
from ..backend import Backend
from ..declaration import op
from ..example import Example, ragged
from ..inputs import Items
from ..lod import Level, Resizing
from ..plan import Plan
from ..sizes import all_known
from ..tensor import Tensor


@op(Example(ragged([8], [], []), x=ragged([7, 8, 9], [], [4]), first=1, last=1), tapeable=True)
def sequence_trim(x: Annotated[Items, "[T, ...]{1}"], *, first: Count = 0, last: Count = 0) -> Plan:
    """Each sequence without its `first` and its `last` rows. A shorter one becomes empty."""
    level = x.levels[0]
    rest, kept = (level.resized(Resizing(-count)) for count in (first, first + last))

    def run(on: Backend) -> Array:
        rows = on.segment_truncate(x.data, level, rest, True)
        return on.segment_truncate(rows, rest, kept, False) if last else rows

    return Plan(Tensor(x.dtype, (kept.total, *x.shape[1:]), (kept,)), run, apart=True)


@op(Example(ragged([1, 2], [3, 4]), x=[[1, 2], [3, 4]]))
def sequence_from_dense(x: Annotated[Items, "[N, P, ...]"]) -> Plan:
    """Each `x[i]` as a sequence of `P` rows."""
    count, steps = x.shape[:2]
    # The counts that a server makes up, to see whether requests join, are too large for offsets.
    is_real = all_known((count, steps)) and count < 2**32
    level = Level.from_lengths(np.full(count, steps)) if is_real else Level.unknown(count)
    out = Tensor(x.dtype, (count * steps, *x.shape[2:]), (level,))
    return Plan(out, lambda on: x.data.reshape(out.shape), apart=True)
