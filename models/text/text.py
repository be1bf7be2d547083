"""`Text`: a tokenizer, and what the graph behind it is for."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from pydantic import ValidationError

from ...ops.dtypes import FLOATS, INTEGERS
from ...ops.errors import InputError, LodserveError, ModelError, quote, unknown
from ...ops.sizes import is_free
from ...ops.tensor import Tensor
from ...ops.validation import explain
from ..graph import Graph
from .config import TextConfig
from .tokens import Tokenizer
from .vocabulary import Vocabulary

if TYPE_CHECKING:
    import tokenizers

TEXT_FILES = _CONFIG, _TOKENIZER, _VOCABULARY = "text.json", "tokenizer.json", "vocabulary.json"

_NAMES = "ids", "types", "prompt_length", "output"
_KEEP_SCORES = "identity", "drop_lod", "reshape", "squeeze"


class Text:
    def __init__(self, config: TextConfig, tokenizer: Vocabulary | str) -> None:
        """A `tokenizer` of the library comes as the content of its tokenizer.json."""
        # Tagging reads a long text in windows, and so cuts none.
        cut_at = None if config.task == "tag" else config.max_length
        self.config = config
        self.tokenizer: Tokenizer
        if isinstance(tokenizer, Vocabulary):
            self.tokenizer = tokenizer.cutting_at(cut_at)
        else:
            from .subwords import Subwords  # the library is slow to import

            self.tokenizer = Subwords(tokenizer, cut_at)

    @property
    def tasks(self) -> tuple[str, ...]:
        """One logit for a pair of texts is a reranker's."""
        config, takes_pairs = self.config, not isinstance(self.tokenizer, Vocabulary)
        has_one_logit = config.activation == "sigmoid" and len(config.labels) == 1
        return ("rerank", config.task) if has_one_logit and takes_pairs else (config.task,)

    def files(self) -> dict[str, str]:
        """The content of each file that stands beside a saved graph."""
        name = _VOCABULARY if isinstance(self.tokenizer, Vocabulary) else _TOKENIZER
        config = json.dumps(self.config.model_dump(exclude_none=True), indent=1)
        return {_CONFIG: config + "\n", name: self.tokenizer.to_json()}

    @classmethod
    def from_files(cls, files: Mapping[str, bytes]) -> Self | None:
        """From those of `TEXT_FILES` that there are. None for a model that takes no text."""
        if _CONFIG not in files:
            return None
        if len({_TOKENIZER, _VOCABULARY} & files.keys()) != 1:
            raise ModelError(f"{_CONFIG} needs either {_TOKENIZER} or {_VOCABULARY} beside it")
        try:
            config = _config(json.loads(files[_CONFIG]))
            if _TOKENIZER in files:
                return cls(config, files[_TOKENIZER].decode("utf-8-sig"))
            return cls(config, Vocabulary(**json.loads(files[_VOCABULARY])))
        except (LodserveError, ValueError, TypeError, RecursionError) as error:
            raise ModelError(f"{' or '.join(files)} is not valid: {error}") from None

    def renamed(self, names: Mapping[str, str]) -> Self:
        """For a graph whose inputs and outputs are called otherwise."""
        old = {field: getattr(self.config, field) for field in _NAMES}
        config = self.config.model_copy(update={k: names.get(v, v) for k, v in old.items()})
        source = self.tokenizer
        return type(self)(config, source if isinstance(source, Vocabulary) else source.to_json())

    def check(self, graph: Graph) -> None:
        """Refuse a graph that this text does not fit."""
        config = self.config
        given = {config.ids, config.types, config.prompt_length} - {None}
        if given != graph.inputs.keys() or not _holds_ids(graph.inputs[config.ids]):
            raise ModelError(
                "text needs a model whose one input is ids, with one LoD level and one id in a "
                f"row; this one takes {graph.inputs}"
            )
        if config.output not in graph.outputs:
            raise ModelError(unknown("output", config.output, graph.outputs), "output")
        if problem := _misfit(graph.values[config.output], config.task, len(config.labels)):
            raise ModelError(f"to {config.task}, the output {quote(config.output)} {problem}")
        if config.default_prompt not in (None, *config.prompts):
            raise ModelError(unknown("default prompt", config.default_prompt, config.prompts))


def text_for(
    graph: Graph,
    tokenizer: "Vocabulary | tokenizers.Tokenizer",
    task: str,
    labels: Sequence[str] | None,
    output: str | None,
    max_length: int | None,
    multi_label: bool,
) -> Text:
    """The text of `Model.with_text`."""
    if not (isinstance(tokenizer, Vocabulary) or hasattr(tokenizer, "to_str")):
        problem = f"expected a Vocabulary or a tokenizers.Tokenizer, got {quote(tokenizer)}"
        raise InputError(problem, "tokenizer")
    if max_length is None and not isinstance(tokenizer, Vocabulary):
        max_length = (tokenizer.truncation or {}).get("max_length")
    labels = labels if isinstance(labels, str | None) else list(labels)
    fields: dict[str, Any] = {"task": task, "labels": labels or [], "max_length": max_length}
    config = _config({**fields, "ids": next(iter(graph.inputs), ""), "output": output or ""})
    if (task == "embed") == bool(labels):
        raise InputError("give labels to classify or tag, and none to embed", "labels")
    config.output = output or _fitting_output(graph, config)
    if (
        task == "classify"
        and config.output in graph.outputs
        and not _is_scores(graph, config.output)
    ):
        config.activation = "sigmoid" if multi_label or len(config.labels) == 1 else "softmax"
    text = Text(config, tokenizer if isinstance(tokenizer, Vocabulary) else tokenizer.to_str())
    text.check(graph)
    for node in graph.nodes:
        if node.op.name == "embedding" and node.inputs["x"] == config.ids:
            rows = graph.values[str(node.inputs["weight"])].shape[0]
            if text.tokenizer.size > rows:
                problem = (
                    f"has the id {text.tokenizer.size - 1}, but the model's table has {rows} rows"
                )
                raise InputError(problem, "tokenizer")
    return text


def _config(fields: Any) -> TextConfig:
    try:
        return TextConfig.model_validate(fields)
    except ValidationError as error:
        raise explain(error, TextConfig) from None


def _holds_ids(x: Tensor) -> bool:
    is_column = x.shape[:1] and is_free(x.shape[0]) and not is_free(math.prod(x.shape[1:]))
    return bool(is_column) and x.dtype in INTEGERS and x.lod_level == math.prod(x.shape[1:]) == 1


def _misfit(output: Tensor, task: str, labels: int) -> str | None:
    width = math.prod(output.shape[1:])
    if task == "tag" and output.dtype in INTEGERS:  # with or without a LoD, which argmax drops
        return None if output.shape and width == 1 else f"must be one id a row, but is {output}"
    if not output.shape or output.lod_level != (task == "tag"):
        return f"must have a row for each {'token' if task == 'tag' else 'text'}, but is {output}"
    if output.dtype not in FLOATS or is_free(width):
        return f"must be floats of a fixed width, but is {output}"
    return None if task == "embed" or width == labels else f"has {width} scores for {labels} labels"


def _fitting_output(graph: Graph, config: TextConfig) -> str:
    count = len(config.labels)
    names = [name for name in graph.outputs if not _misfit(graph.values[name], config.task, count)]
    if len(names) > 1:
        raise InputError(f"any of {quote(names)} would do; choose one", "output")
    return (names or graph.outputs)[0]


def _is_scores(graph: Graph, name: str) -> bool:
    """Whether the graph ends in its own softmax or sigmoid, as Paddle's classifiers do."""
    producers = {made: node for node in graph.nodes for made in node.outputs.values()}
    while node := producers.get(name):
        is_idle = node.op.name == "scale" and (node.attrs["scale"], node.attrs["bias"]) == (1, 0)
        if not (is_idle or node.op.name in _KEEP_SCORES):
            return node.op.name in ("softmax", "sigmoid") or node.attrs.get("act") == "sigmoid"
        name = str(node.inputs["x"])
    return False
