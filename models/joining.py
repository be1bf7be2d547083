"""Decides whether a request may share a batch when some of its row counts depend on values.

A rule cannot check such a count before the run, and a run sees only the sum over all requests. Two
requests that each have the wrong count could then pass together, and get each other's rows. So the
rules are tried on made-up counts, and the request is joined only if they hold whatever those are.
"""

import functools
import itertools
import random
from collections.abc import Iterator, Mapping, Sequence

from ..ops.errors import InputError
from ..ops.lod import Level, Levels
from ..ops.plan import Plan
from ..ops.sizes import all_known, is_free
from ..ops.tensor import Tensor
from .steps import Step


def joins_whatever_the_counts(steps: Sequence[Step], inferred: Mapping[str, Tensor]) -> bool:
    """`inferred` has the weights, one request's inputs, and what the rules make of those."""
    # A rule may single out no rows or one row, which a batch would hide.
    for count in (0, 1):
        values = {name: _with_counts(t, itertools.repeat(count)) for name, t in inferred.items()}
        if not all(_plan_if_apart(step, values) for step in steps):
            return False
    values, counts = dict(inferred), map(_unrelated_count, itertools.count())
    for step in steps:
        if not (plan := _plan_if_apart(step, values)):
            return False
        for (_, name), result in zip(step.results, step.expected(plan), strict=True):
            values[name] = _with_counts(result.without_values(), counts)
    return True


def _plan_if_apart(step: Step, values: Mapping[str, Tensor]) -> Plan | None:
    try:
        arguments, plan = step.plan(values)
    except (InputError, OverflowError):
        return None
    has_known_rows = all(all_known(result.shape[1:]) for result in step.expected(plan))
    return plan if has_known_rows and step.is_batchable(arguments, plan) else None


def _with_counts(tensor: Tensor, counts: Iterator[int]) -> Tensor:
    if tensor.is_sized:
        return tensor
    shape = tuple(next(counts) if is_free(size) else size for size in tensor.shape)
    levels: Levels = ()
    for level in reversed(tensor.levels):
        if not level.known:
            count = next(counts) if is_free(level.count) else level.count
            level = _CountedLevel(count, levels[0].count if levels else shape[0])
        levels = level, *levels
    return Tensor(tensor.dtype, shape, levels)


class _CountedLevel(Level):
    """A level of which the sizes are known, but not the offsets."""

    __slots__ = ("total",)
    total: int

    def __init__(self, count: int, total: int) -> None:
        self.count, self.total, self.known = count, total, False


@functools.cache
def _unrelated_count(number: int) -> int:
    """A huge prime: it equals no real size and no sum of other such, and nothing divides it."""
    start = random.Random(number).randrange(2**40, 2**41)
    return next(count for count in itertools.count(start) if pow(2, count - 1, count) == 1)
