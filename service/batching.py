"""Jobs for the engine, and how requests to one model are joined and their results parted."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ..models.model import Model
from ..ops.batches import join_batches, outermost_count, slice_batch
from ..ops.limits import Limits
from ..ops.tensor import LoDTensor
from .estimates import Estimator

Tensors = dict[str, LoDTensor]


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


class ModelJob(Job):
    __slots__ = ("estimate", "inputs", "model")

    def __init__(
        self,
        model: Model,
        inputs: Tensors,
        outputs: Sequence[str] | None,
        estimator: Estimator,
        name: str | None = None,
    ) -> None:
        estimate = estimator.estimate(model, inputs, outputs)
        super().__init__(estimate.work, estimate.peak_bytes)
        self.model, self.inputs, self.estimate = model, inputs, estimate
        self.model_name, self.rows = name, estimate.rows
        if estimate.kind is not None:
            self.kind = model, estimate.kind

    def run(self, limits: Limits) -> Tensors:
        unforeseen = None if self.estimate.is_complete else limits
        return self.model.run(self.inputs, self.estimate.outputs, limits=unforeseen)


class Outcomes(NamedTuple):
    each: list[Tensors | Exception]  # what became of each job
    runs: list[Sequence[Job]]  # the jobs that did run as one


def run_batch(jobs: Sequence[Job], limits: Limits) -> Outcomes:
    """Run jobs of one kind together. If that fails, halve them until the culprit is alone."""
    try:
        if len(jobs) == 1:
            return Outcomes([jobs[0].run(limits)], [jobs])
        return Outcomes([*_run_joined(jobs, limits)], [jobs])  # type: ignore[arg-type]
    except Exception as error:
        if len(jobs) == 1:
            return Outcomes([error], [])
    middle = len(jobs) // 2
    first, second = run_batch(jobs[:middle], limits), run_batch(jobs[middle:], limits)
    return Outcomes(first.each + second.each, first.runs + second.runs)


def _run_joined(jobs: Sequence[ModelJob], limits: Limits) -> list[Tensors]:
    first = jobs[0]
    inputs = {name: join_batches([job.inputs[name] for job in jobs]) for name in first.inputs}
    unforeseen = None if all(job.estimate.is_complete for job in jobs) else limits
    outputs = first.model.run(inputs, first.estimate.outputs, limits=unforeseen)
    results: list[Tensors] = [{} for _ in jobs]
    for place, (name, joined) in enumerate(outputs.items()):
        stop = 0
        for job, result in zip(jobs, results, strict=True):
            start, stop = stop, stop + job.estimate.shares[place]
            result[name] = slice_batch(joined, start, stop)
        if stop != outermost_count(joined):
            raise RuntimeError(f"the requests' shares of {name} do not add up")
    return results
