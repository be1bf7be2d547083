"""What a model adds to rows: its outputs for columns of numbers, or its answers for texts."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from ...models.model import Model
from ...models.optional import marks_of
from ...models.text import jobs
from ...ops.batches import outermost_count
from ...ops.errors import InputError, ModelError, quote
from ...ops.limits import footprint
from ...ops.sizes import is_free
from ...ops.tensor import LoDTensor, Tensor
from .columns import column_type, to_column, to_tensor, to_texts

_RUN_BYTES = 48 << 20  # of tensors alive at one time
_OUTPUT_BYTES = 4 << 20  # of which a writer makes several copies
_TEXTS_AT_ONCE, _CHARACTERS_AT_ONCE = 512, 1 << 18
_TRIAL_ROWS, _TRIAL_LENGTH = 3, 60

_ANSWERS = {
    "rerank": pa.field("relevance_score", pa.float32()),
    "classify": pa.field(
        "labels", pa.list_(pa.struct({"label": pa.string(), "score": pa.float32()}))
    ),
    "tag": pa.field(
        "spans",
        pa.list_(
            pa.struct(
                {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "label": pa.string()}
            )
        ),
    ),
}


class Scorer(Protocol):
    inputs: Sequence[str]
    optional: Collection[str]  # the inputs that need no column
    outputs: pa.Schema
    advice: str  # for a missing column

    def take(self, name: str, column: pa.ChunkedArray) -> Any:
        """A column as the input `name`. An error's message says what the column is or has."""

    def parts(self, inputs: Mapping[str, Any], rows: int) -> int:
        """Into how many runs these rows should be split."""

    def run(self, inputs: Mapping[str, Any], rows: int) -> list[pa.Array]: ...


class TensorScorer:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.inputs: Sequence[str] = [*model.inputs]
        self.optional: Collection[str] = marks_of(model.inputs)
        self.advice = "name an input's column with --column NAME=COLUMN"
        self.advice += ", or one of texts with --text" * bool(model.tasks)
        self.outputs = pa.schema({name: column_type(each) for name, each in model.outputs.items()})
        if not model.inputs:
            raise ModelError("the model has no input to give a table's rows to")
        for name, declared in model.inputs.items():
            if not declared.levels and declared.declared_shape[:1] not in ([None], [1]):
                raise ModelError(f"the input {quote(name)}, {declared}, has no axis for the rows")
        if model.batches:
            self._try_made_up_rows()

    def take(self, name: str, column: pa.ChunkedArray) -> LoDTensor | None:
        return to_tensor(column, self._model.inputs[name])

    def parts(self, inputs: Mapping[str, LoDTensor | None], rows: int) -> int:
        if not (self._model.batches and (estimate := self._model.estimate(inputs)).is_batchable):
            return rows
        output_bytes = sum(map(footprint, estimate.outputs.values()))
        return max(estimate.peak_bytes // _RUN_BYTES, output_bytes // _OUTPUT_BYTES) + 1

    def run(self, inputs: Mapping[str, LoDTensor | None], rows: int) -> list[pa.Array]:
        _expect_one_each(outputs := self._model.run(inputs), rows)
        return [to_column(each, self._model.outputs[name]) for name, each in outputs.items()]

    def _try_made_up_rows(self) -> None:
        """Real rows could hide an output with a row for each token: lengths 2 and 0 make two."""
        with suppress(InputError):  # the model is particular about its lengths
            inputs = {name: _made_up(each) for name, each in self._model.inputs.items()}
            if (estimate := self._model.estimate(inputs)).is_batchable:
                _expect_one_each(estimate.outputs, _TRIAL_ROWS)


def _made_up(declared: Tensor) -> LoDTensor:
    count, lengths = _TRIAL_ROWS, []
    for length in [2] * (declared.lod_level - 1) + [_TRIAL_LENGTH] * bool(declared.levels):
        lengths.append(np.full(count, length))
        count *= length
    row = (_TRIAL_LENGTH if is_free(size) else size for size in declared.shape[1:])
    return LoDTensor(np.zeros((count, *row), declared.dtype), lengths=lengths)


def _expect_one_each(outputs: Mapping[str, Tensor], rows: int) -> None:
    for name, tensor in outputs.items():
        if (count := outermost_count(tensor) if tensor.shape else 1) != rows:
            raise ModelError(
                f"the output {quote(name)} is not one for each row of a table: {rows} row(s) give "
                f"{count}; pool it, or keep the LoD of the model's input on it"
            )


class TextScorer:
    """With a `query` it reranks. `cut` counts the texts that were truncated."""

    inputs: Sequence[str] = ("--text",)
    optional: Collection[str] = ()
    advice = ""

    def __init__(
        self,
        model: Model,
        truncate: bool = False,
        query: str | None = None,
        prompt_name: str | None = None,
        dimensions: int | None = None,
    ) -> None:
        if not model.tasks:
            raise InputError("the model takes tensors, not --text; name its columns with --column")
        task = model.tasks[-1] if query is None else "rerank"
        if task not in model.tasks:
            raise InputError(f"--query is for a reranker, and this model can {model.tasks[0]}")
        if task != "embed" and (prompt_name, dimensions) != (None, None):
            raise InputError(f"--prompt-name and --dimensions are to embed, not to {task}")
        makers: dict[str, Callable[[list[str]], jobs.TextJob[Any]]] = {
            "embed": lambda texts: jobs.embed(model, texts, prompt_name, dimensions, truncate=True),
            "rerank": partial(jobs.rerank, model, query or "", truncate=True),
            "classify": partial(jobs.classify, model, truncate=True),
            "tag": partial(jobs.tag, model),
        }
        self._job, self._truncate, self.cut = makers[task], truncate, 0
        none = self._job([]).run()
        vector = pa.list_(pa.float32(), none.shape[1]) if task == "embed" else None
        self.outputs = pa.schema([_ANSWERS.get(task) or pa.field("embedding", vector)])

    def take(self, name: str, column: pa.ChunkedArray) -> list[str]:
        return to_texts(column)

    def parts(self, inputs: Mapping[str, list[str]], rows: int) -> int:
        (texts,) = inputs.values()
        return max(rows // _TEXTS_AT_ONCE, sum(map(len, texts)) // _CHARACTERS_AT_ONCE) + 1

    def run(self, inputs: Mapping[str, list[str]], rows: int) -> list[pa.Array]:
        try:
            job = self._job(*inputs.values())
        except InputError as error:  # it numbers the text, as the caller will the row
            raise InputError(re.sub(r"^(text|document) \d+", "the text", error.message)) from None
        if job.truncated and not self._truncate:
            problem = f"the text is over the model's limit of {job.text.config.max_length} tokens"
            raise InputError(f"{problem}; to cut it, give --truncate")
        answer, (kind,) = job.run(), self.outputs.types
        self.cut += len(job.truncated)
        return [pa.array(answer, kind) if type(answer) is list else LoDTensor(answer).to_arrow()]
