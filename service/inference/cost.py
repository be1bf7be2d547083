"""What a request to a model will take, and its part of a batch, from the ops' rules.

Applying every rule of a model costs more than computing one sentence does. So the estimate for a
request of a few sequences is cached. It is made from its key alone, which holds every offset, as
work may depend on the lengths. A value out of range shows when the request runs.
"""

import functools
import weakref
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...models.executor import RunEstimate
from ...models.model import Model
from ...ops.batches import outermost_count
from ...ops.dtypes import INT64, DType
from ...ops.limits import Limits
from ...ops.lod import Level
from ...ops.sizes import Shape
from ...ops.tensor import LoDTensor

_MAX_CACHED_SEQUENCES = 4

_Layout = tuple[str, DType, Shape, tuple[bytes, ...]]  # an input's name, and all but its values


class CostEstimate(NamedTuple):
    outputs: tuple[str, ...]
    work: int
    peak_bytes: int
    rows: int
    is_complete: bool  # if not, sizes depend on values, and the run must keep to limits itself
    batch_key: Hashable = None  # equal for requests that may be joined; None if it runs alone
    output_counts: tuple[int, ...] = ()  # the outermost sequences, or else rows, of each output


def estimate_cost(
    model: Model, inputs: Mapping[str, LoDTensor], outputs: Sequence[str] | None, limits: Limits
) -> CostEstimate:
    """Refuses a request that does not fit the model, or is over a limit."""
    if model.batches and (layouts := _layouts(model, inputs)):
        names = None if outputs is None else tuple(dict.fromkeys(outputs))
        if estimate := _estimate_from_layouts(weakref.ref(model), layouts, names, limits):
            return estimate
    return _summarise(model.estimate(inputs, outputs, limits=limits))


def _layouts(model: Model, inputs: Mapping[str, LoDTensor]) -> tuple[_Layout, ...] | None:
    """None if they will hardly come again, or the values have to be converted."""
    layouts = []
    for name, tensor in inputs.items():
        if name not in model.inputs or tensor.dtype != model.inputs[name].dtype:
            return None
        if any(level.count > _MAX_CACHED_SEQUENCES for level in tensor.levels):
            return None
        offsets = tuple([level.offsets.tobytes() for level in tensor.levels])
        layouts.append((name, tensor.dtype, tensor.shape, offsets))
    return tuple(layouts)


class _WithoutValues(LoDTensor):
    __slots__ = ()

    @property
    def values(self) -> None:  # type: ignore[override]
        return None


@functools.lru_cache(4096)
def _estimate_from_layouts(
    reference: weakref.ref[Model],  # so that a replaced model's weights are freed
    layouts: tuple[_Layout, ...],
    outputs: tuple[str, ...] | None,
    limits: Limits,
) -> CostEstimate | None:
    """None if the values are needed to tell the request's part of a batch."""
    inputs = {
        name: _WithoutValues.trusted(
            np.empty(shape, dtype), tuple(Level(np.frombuffer(each, INT64)) for each in offsets)
        )
        for name, dtype, shape, offsets in layouts
    }
    model = reference()
    assert model
    estimate = model.estimate(inputs, outputs, limits=limits)
    return _summarise(estimate) if estimate.is_batchable else None


def _summarise(estimate: RunEstimate) -> CostEstimate:
    outputs, shapes = tuple(estimate.outputs), [each.shape for each in estimate.inputs.values()]
    rows = max((shape[0] for shape in shapes if shape), default=0)
    alone = CostEstimate(outputs, estimate.work, estimate.peak_bytes, rows, estimate.is_complete)
    if not estimate.is_batchable:
        return alone
    return alone._replace(
        batch_key=(outputs, estimate.row_shapes),
        output_counts=tuple(map(outermost_count, estimate.outputs.values())),
    )
