"""`Model`: a graph made ready to run on a back end."""

import copy
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ..ops.arrays import Array, as_array, is_typed
from ..ops.backend import Backend
from ..ops.backend_choice import backend_for
from ..ops.errors import InputError, quote, unknown
from ..ops.inputs import empty_hint, with_rank
from ..ops.limits import Budget, Limits
from ..ops.sizes import differ, is_free, show
from ..ops.tensor import LoDTensor, Tensor
from .executor import Executor, RunEstimate
from .graph import Graph
from .optimiser import optimise, pin_ranks
from .optional import OptionalInput, filled_in
from .storage import Definition, save_model
from .text import Text, Vocabulary, jobs, text_for
from .text.spans import Span

if TYPE_CHECKING:
    import tokenizers


class Model:
    """A graph with its weights packed for a back end. Any number of threads may run it at once.

    Attributes:
        graph: The graph as it was given; it is what `save` writes.
        inputs, outputs: The dtype, shape and LoD levels of each, by name.
        text: Its tokenizer and what it does with a text, if it takes text.
    """

    def __init__(
        self,
        graph: Graph,
        backend: str | Backend | None = None,
        *,
        optimize: bool = True,
        text: Text | None = None,
    ) -> None:
        if text:
            text.check(graph)
        self.graph, self.text, self._optimize = graph, text, optimize
        self.backend = chosen = backend_for(backend)
        self.inputs = graph.inputs
        self.outputs = {name: graph.values[name].without_values() for name in graph.outputs}
        running = optimise(graph) if optimize else pin_ranks(graph)
        weights = {name: self.backend.keep(weight) for name, weight in running.weights.items()}

        # It does not refer to `self`, so a dropped model frees its weights without the collector.
        @functools.lru_cache(32)
        def executor_for(outputs: tuple[str, ...]) -> tuple[Executor, bool]:
            executor = Executor(running, outputs, chosen, weights)
            return executor, executor.is_batchable()

        self._executor_for = executor_for
        executor_for(graph.outputs)[0].prepare()

    @property
    def batches(self) -> bool:
        """Whether the graph keeps sequences apart, so that requests may share a batch."""
        return self._executor_for(self.graph.outputs)[1]

    def executor(self, outputs: Iterable[str] | None = None) -> Executor:
        """What computes `outputs`, for tools that look inside a model."""
        return self._executor_for(self._output_names(outputs))[0]

    def run(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        limits: Limits | None = None,
    ) -> dict[str, LoDTensor]:
        """Compute `outputs` (by default all) from LoDTensors, or arrays where no LoD is needed."""
        names = self._output_names(outputs)
        tensors = self.check_inputs(inputs)
        budget = None
        if limits:
            budget = Budget(limits)
            budget.admit(tensors.values())
        executor, backend = self._executor_for(names)[0], self.backend
        on_host = True
        for tensor in tensors.values():
            on_host = on_host and type(tensor.data) is np.ndarray
        if backend.on_host and on_host:
            return executor.run(tensors, budget)
        with backend.reporting_memory():
            uploaded = backend_for(backend, on_host).upload(list(tensors.values()))
            results = [*executor.run(dict(zip(tensors, uploaded, strict=True)), budget).values()]
            return dict(zip(names, backend.download(results) if on_host else results, strict=True))

    def estimate(
        self,
        inputs: Mapping[str, Any],
        outputs: Iterable[str] | None = None,
        *,
        limits: Limits | None = None,
    ) -> RunEstimate:
        """Refuse a request as `run` would, wherever the rules can tell, without computing it."""
        executor, batches = self._executor_for(self._output_names(outputs))
        tensors = self.check_inputs(inputs)
        budget = Budget(limits or Limits())
        budget.admit(tensors.values())
        return executor.estimate(tensors, budget, batches)

    @property
    def tasks(self) -> tuple[str, ...]:
        """Which of `embed`, `rerank`, `classify` and `tag` the model can do."""
        return self.text.tasks if self.text else ()

    def with_text(
        self,
        tokenizer: "Vocabulary | tokenizers.Tokenizer",
        task: str,
        labels: Sequence[str] | None = None,
        *,
        output: str | None = None,
        max_length: int | None = None,
        multi_label: bool = False,
    ) -> Self:
        """The same model, taking text for its one ragged input of ids.

        Args:
            task: "embed", "classify" or "tag".
            output: Needed only if several would fit the task.
            max_length: In tokens. By default the tokenizer's own, if it has one.
            multi_label: Score each label by a sigmoid, not all by a softmax.
        """
        text = text_for(self.graph, tokenizer, task, labels, output, max_length, multi_label)
        model = copy.copy(self)
        model.text = text
        return model

    def embed(
        self,
        texts: Sequence[str],
        prompt_name: str | None = None,
        dimensions: int | None = None,
        truncate: bool = False,
    ) -> Array:
        """A float32 vector for each text. `dimensions` cuts it, and scales it to unit length."""
        return jobs.embed(self, texts, prompt_name, dimensions, truncate).run()

    def rerank(
        self, query: str, documents: Sequence[str], raw_scores: bool = False, truncate: bool = False
    ) -> Array:
        """A score from 0 to 1 for each document, in the order given; or its logit."""
        return jobs.rerank(self, query, documents, raw_scores, truncate).run()

    def classify(self, texts: Sequence[str], truncate: bool = False) -> list[list[jobs.Score]]:
        """For each text, every label with its score, best first."""
        return jobs.classify(self, texts, truncate).run()

    def tag(self, texts: Sequence[str]) -> list[list[Span]]:
        """For each text, its labelled spans. A long text is read in overlapping windows."""
        return jobs.tag(self, texts).run()

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the graph, the weights and any tokenizer. A folder changes whole or not at all."""
        save_model(Definition(self.graph, self.text), folder)

    def _output_names(self, outputs: Iterable[str] | None) -> tuple[str, ...]:
        if outputs is None:
            return self.graph.outputs
        names = tuple(dict.fromkeys([outputs] if isinstance(outputs, str) else outputs))
        for name in names:
            if name not in self.outputs:
                raise InputError(unknown("output", name, self.outputs), "outputs")
        if not names:
            raise InputError("name at least one output, or leave `outputs` out for all", "outputs")
        return names

    def check_inputs(self, inputs: Mapping[str, Any]) -> dict[str, LoDTensor]:
        """The inputs as `run` takes them: in their declared dtypes and ranks, and none left out."""
        if type(inputs) is not dict and not isinstance(inputs, Mapping):
            raise InputError(
                f"inputs are given by name, as in {{{quote(next(iter(self.inputs), 'x'))}: x}}"
            )
        if inputs.keys() != self.inputs.keys():
            for name in inputs:
                if name not in self.inputs:
                    raise InputError(
                        unknown("input", name, self.inputs), f"inputs.{str(name)[:80]}"
                    )
        tensors = {}
        for name, declared in self.inputs.items():
            if (value := inputs.get(name)) is None:
                if isinstance(declared, OptionalInput):
                    continue
                raise InputError(f"the input {quote(name)} is required", f"inputs.{name}")
            try:
                tensors[name] = _conform(value, declared)
            except InputError as error:
                raise error.within(f"inputs.{name}") from None
        return tensors if len(tensors) == len(self.inputs) else filled_in(self.inputs, tensors)

    def __copy__(self) -> Self:
        """It shares the packed weights."""
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        """Only what was given: weights are packed again, for the machine that unpickles them."""
        make = functools.partial(type(self), optimize=self._optimize, text=self.text)
        return make, (self.graph, self.backend.name)

    def __repr__(self) -> str:
        return f"Model(inputs={self.inputs}, outputs={self.outputs}, backend={self.backend.name!r})"


def _conform(value: Any, declared: Tensor) -> LoDTensor:
    """`value` as the input `declared`: float32 for float64, say, or a column for a vector."""
    if not isinstance(value, LoDTensor):
        if isinstance(value, Tensor):
            problem = "a model runs on values, not symbols; compose with ops and layers instead"
            raise InputError(problem)
        value = LoDTensor.trusted(as_array(value, None if is_typed(value) else declared.dtype))
    tensor: LoDTensor = value
    if tensor.dtype != declared.dtype:
        if tensor.dtype.kind != declared.dtype.kind and tensor.data.size:
            raise InputError(f"the model takes {declared.dtype}, got {tensor.dtype}", "dtype")
        tensor = LoDTensor(tensor, dtype=declared.dtype)
    if len(tensor.levels) != len(declared.levels):
        hint = "" if tensor.levels else ": give `lod`, `lengths` or `sequences`"
        problem = f"the model takes {declared.lod_level} LoD level(s), got {tensor.lod_level}{hint}"
        raise InputError(problem, "lod")
    shape, wanted = tensor.shape, declared.shape
    only_rows_are_free = wanted and shape and is_free(wanted[0]) and shape[1:] == wanted[1:]
    if not only_rows_are_free and differ(shape, wanted):
        tensor = with_rank(tensor, wanted)
        if differ(tensor.shape, wanted):
            problem = f"the model takes shape {show(wanted)}, got {show(shape)}"
            raise InputError(problem + empty_hint(tensor))
    return tensor
