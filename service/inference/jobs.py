"""A job is a request that has passed every check that needs no computing."""

from collections.abc import Hashable, Sequence

from ...models.model import Model
from ...ops.backend import Backend
from ...ops.calls import Call
from ...ops.limits import Limits
from ...ops.tensor import LoDTensor
from .cost import estimate_cost

Tensors = dict[str, LoDTensor]


class Job:
    work: int
    peak_bytes: int
    tensor_count: int  # that its ops read, each of which takes Python's time however small it is
    queue_name: Hashable
    rows = 0
    batch_key: Hashable = None  # equal for jobs that can share a batch; None if it runs alone
    model_name: str | None = None  # of a served model, whose batches the metrics count

    def run(self, limits: Limits) -> Tensors:
        raise NotImplementedError


class OpJob(Job):
    def __init__(self, call: Call, backend: Backend) -> None:
        self._call, self._backend = call, backend
        self.work, self.peak_bytes = call.work, call.peak_bytes
        self.tensor_count, self.queue_name = call.tensor_count, call.op

    def run(self, limits: Limits) -> Tensors:
        return self._call.run(self._backend)


class ModelJob(Job):
    def __init__(
        self,
        model: Model,
        inputs: Tensors,
        outputs: Sequence[str] | None,
        limits: Limits,
        name: str | None = None,
    ) -> None:
        """Graphs that come with their requests have no `name`, and share one queue."""
        for key, declared in model.inputs.items():
            given = inputs.get(key)
            if (
                given is None
                or given.dtype != declared.dtype
                or len(given.shape) != len(declared.shape)
            ):
                inputs = model.check_inputs(inputs)  # so that it can be joined to any other
                break
        self.cost = cost = estimate_cost(model, inputs, outputs, limits)
        self.model, self.inputs = model, inputs
        self.work, self.peak_bytes, self.rows = cost.work, cost.peak_bytes, cost.rows
        self.tensor_count = model.graph.read_count
        self.queue_name = self.model_name = name
        if cost.batch_key is not None:
            self.batch_key = model, cost.batch_key

    def run(self, limits: Limits) -> Tensors:
        unchecked = None if self.cost.is_complete else limits
        return self.model.run(self.inputs, self.cost.outputs, limits=unchecked)
