"""Jobs for the engine, and how requests to one model are joined and their results parted."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from ..models.model import Model
from ..ops.declaration import Call
from ..ops.limits import Limits
from ..ops.lod import Level, join_levels
from ..ops.reference import Backend
from ..ops.tensor import LoDTensor, Tensor

Tensors = dict[str, LoDTensor]

# The Python around each node is no arithmetic, but in a long graph it would stall the event loop.
_MOST_QUICK_NODES, _WORK_PER_NODE = 200, 300_000


class Job:
    """A request that has passed every check that needs no computing.

    Attributes:
        kind: Jobs of equal kinds can share a batch; None if this one must run alone.
        model_name: What the batch metrics call it; None for a job that they do not count.
    """

    __slots__ = ("kind", "model_name", "peak_bytes", "rows", "work")

    def __init__(self, work: int, peak_bytes: int) -> None:
        self.work, self.peak_bytes, self.rows = work, peak_bytes, 0
        self.kind: Hashable = None
        self.model_name: str | None = None

    def run(self, limits: Limits) -> Tensors:
        raise NotImplementedError


class OpJob(Job):
    __slots__ = ("backend", "call")

    def __init__(self, call: Call, backend: Backend) -> None:
        super().__init__(call.work, call.peak_bytes)
        self.call, self.backend = call, backend

    def run(self, limits: Limits) -> Tensors:
        return self.call.run(self.backend)


class ModelJob(Job):
    __slots__ = ("forecast", "model")

    def __init__(
        self,
        model: Model,
        inputs: Tensors,
        outputs: Sequence[str] | None,
        limits: Limits,
        name: str | None = None,
    ) -> None:
        forecast = model.forecast(inputs, outputs, limits=limits)
        super().__init__(forecast.work, forecast.peak_bytes)
        if len(model.graph.nodes) > _MOST_QUICK_NODES:
            self.work += _WORK_PER_NODE * len(model.graph.nodes)
        self.model, self.forecast, self.model_name = model, forecast, name
        shapes = [tensor.shape for tensor in forecast.inputs.values()]
        self.rows = max((shape[0] for shape in shapes if shape), default=0)
        if forecast.joinable:
            self.kind = model, tuple(forecast.outputs), *(shape[1:] for shape in shapes)

    def run(self, limits: Limits) -> Tensors:
        return self.model.run(self.forecast.inputs, self.forecast.outputs, limits=limits)


@dataclass(slots=True)
class Outcomes:
    """What became of each job of a batch, and whether they did run as one."""

    each: list[Tensors | Exception]
    joined: bool = False


def run_batch(jobs: Sequence[Job], limits: Limits) -> Outcomes:
    """Run jobs of one kind together. If that fails, whoever is at fault fails alone."""
    if len(jobs) > 1:
        try:
            return Outcomes([*_run_joined(jobs, limits)], joined=True)  # type: ignore[arg-type]
        except Exception:
            pass
    outcomes = Outcomes([])
    for job in jobs:
        try:
            outcomes.each.append(job.run(limits))
        except Exception as error:
            outcomes.each.append(error)
    return outcomes


def _run_joined(jobs: Sequence[ModelJob], limits: Limits) -> list[Tensors]:
    first = jobs[0]
    inputs = {
        name: _join([job.forecast.inputs[name] for job in jobs]) for name in first.forecast.inputs
    }
    results: list[Tensors] = [{} for _ in jobs]
    for name, joined in first.model.run(inputs, first.forecast.outputs, limits=limits).items():
        stop = 0
        for job, result in zip(jobs, results, strict=True):
            start, stop = stop, stop + _outermost_count(job.forecast.outputs[name])
            result[name] = _slice(joined, start, stop)
        if stop != _outermost_count(joined):
            raise RuntimeError(f"the requests' shares of {name} do not add up")
    return results


def _join(tensors: Sequence[LoDTensor]) -> LoDTensor:
    rows = np.concatenate([tensor.data for tensor in tensors])
    return LoDTensor.trusted(rows, join_levels([tensor.levels for tensor in tensors]))


def _outermost_count(tensor: Tensor) -> int:
    return tensor.levels[0].count if tensor.levels else tensor.shape[0]


def _slice(tensor: LoDTensor, start: int, stop: int) -> LoDTensor:
    """Outermost sequences `start .. stop` with their offsets rebased; rows if there is no LoD."""
    levels = []
    for level in tensor.levels:
        offsets = level.offsets[start : stop + 1]
        start, stop = offsets.item(0), offsets.item(-1)
        levels.append(Level(offsets - start))
    return LoDTensor.trusted(tensor.data[start:stop], tuple(levels))
