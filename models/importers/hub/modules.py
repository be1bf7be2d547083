"""The modules that sentence-transformers puts after an encoder: pooling, dense layers, norms."""

import posixpath
from typing import Any, Literal, get_args

import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from .... import ops
from ....ops.dtypes import FLOAT32
from ....ops.errors import quote
from .documents import Closed, Documents, Empty, Positive
from .files import CONFIG_FILE
from .weights import Weights, weight_files

MODULES_FILE, SETTINGS_FILE = "modules.json", "config_sentence_transformers.json"

_Mode = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
_POOL_TYPES = {"cls": "first", "max": "max", "mean": "average", "lasttoken": "last"}
_POOL_TYPES["mean_sqrt_len_tokens"] = "sqrt"
_FAR_BELOW = 1e30
_DENSE_ACTIVATIONS = {
    "torch.nn.modules.linear.Identity": None,
    "torch.nn.modules.activation.Tanh": "tanh",
    "torch.nn.modules.activation.ReLU": "relu",
    "torch.nn.modules.activation.GELU": "gelu",
    "torch.nn.modules.activation.Sigmoid": "sigmoid",
    "torch.nn.modules.activation.SiLU": "silu",
}
# The first is today's name of the encoder's settings; early versions named the family.
_ENCODER_FILES = [
    f"sentence_{each}_config.json" for each in ("bert", "roberta", "distilbert", "xlm-roberta")
]


class Settings(BaseModel):
    prompts: dict[str, str | None] = Field(default_factory=dict)
    default_prompt_name: str | None = None
    truncate_dim: Positive | None = None


class _Output(Closed):
    method: Literal["forward"]
    method_output_name: Literal["last_hidden_state", "logits"]


class Transformer(Closed):
    max_seq_length: Positive | None = None
    do_lower_case: bool = False
    transformer_task: Literal["feature-extraction", "sequence-classification"] = (
        "feature-extraction"
    )
    modality_config: dict[Literal["text"], _Output] | None = None
    module_output_name: Literal["token_embeddings", "scores"] | None = None
    unpad_inputs: bool | None = None
    model_args: Empty = None
    config_args: Empty = None
    tokenizer_args: Empty = None
    processing_kwargs: Empty = None
    query_length: None = None
    document_length: None = None
    query_expansion: None = None


class Pooling(Closed):
    width: int | None = Field(
        None, validation_alias=AliasChoices("embedding_dimension", "word_embedding_dimension")
    )
    include_prompt: bool = True
    pooling_mode: _Mode | list[_Mode] | None = None
    # Before version 6, each mode was a flag. They are in the order of `_Mode`.
    pooling_mode_cls_token: bool = False
    pooling_mode_max_tokens: bool = False
    pooling_mode_mean_tokens: bool = False
    pooling_mode_mean_sqrt_len_tokens: bool = False
    pooling_mode_weightedmean_tokens: bool = False
    pooling_mode_lasttoken: bool = False

    @property
    def modes(self) -> list[str]:
        if self.pooling_mode:
            return (
                [self.pooling_mode] if isinstance(self.pooling_mode, str) else [*self.pooling_mode]
            )
        flags = (flag for name, flag in self if name.startswith("pooling_mode_"))
        return [mode for mode, flag in zip(get_args(_Mode), flags, strict=True) if flag] or ["mean"]

    def pool(self, tokens: Any, ids: Any, prompt_length: Any, max_length: int) -> Any:
        places = ops.unsqueeze(ops.sequence_positions(ids, start=1), axes=[1])
        places = ops.cast(places, dtype="float32")
        if prompt_length is None:
            pooled = [_pool_all(mode, tokens, places) for mode in self.modes]
        else:
            # Unlike a cast, a look-up refuses a length that no text can have.
            lengths = np.arange(max_length + 1, dtype=FLOAT32)[:, None]
            skipped = ops.sequence_expand_as(ops.embedding(prompt_length, lengths), ids)
            pooled = [_pool_after(skipped, mode, tokens, places) for mode in self.modes]
        return ops.concat(pooled, axis=1) if len(pooled) > 1 else pooled[0]


def _sum(x: Any) -> Any:
    return ops.sequence_pool(x, pool_type="sum")


def _pool_all(mode: str, tokens: Any, places: Any) -> Any:
    if mode == "weightedmean":
        return _sum(tokens * places) / _sum(places)
    return ops.sequence_pool(tokens, pool_type=_POOL_TYPES[mode])


def _pool_after(skipped: Any, mode: str, tokens: Any, places: Any) -> Any:
    """Zeros if no token is left. A mask, since a slice would make a LoD that no tape can."""
    beyond = places - skipped
    kept = ops.clip(beyond, min=0, max=1)
    if mode == "cls":
        return _sum(tokens * (kept - ops.clip(beyond - 1, min=0, max=1)))
    if mode == "lasttoken":
        return ops.sequence_last_step(tokens) * ops.sequence_last_step(kept)
    if mode == "max":
        lowered = tokens + ops.scale(kept, scale=_FAR_BELOW, bias=-_FAR_BELOW)
        return ops.sequence_pool(lowered, pool_type="max") * ops.sequence_last_step(kept)
    shares = kept * places if mode == "weightedmean" else kept
    count = ops.clip(_sum(shares), min=1)
    return _sum(tokens * shares) / (ops.sqrt(count) if mode == "mean_sqrt_len_tokens" else count)


class ModuleEntry(Closed):
    """A module on the pooled vector. This one, dropout, does nothing."""

    dropout: float = 0
    module_input_name: Literal["sentence_embedding"] = "sentence_embedding"
    module_output_name: Literal["sentence_embedding"] | None = None

    def apply(self, x: Any, weights: Weights) -> Any:
        return x


class _Dense(ModuleEntry):
    in_features: int
    out_features: int
    bias: bool = True
    activation_function: Literal[*_DENSE_ACTIVATIONS] = "torch.nn.modules.activation.Tanh"  # type: ignore[valid-type]
    use_residual: bool = False

    def apply(self, x: Any, weights: Weights) -> Any:
        out = weights.linear("linear", x, _DENSE_ACTIVATIONS[self.activation_function], self.bias)
        if not self.use_residual:
            return out
        is_square = self.in_features == self.out_features
        return out + (x if is_square else weights.linear("residual", x, bias=False))


class _LayerNorm(ModuleEntry):
    dimension: int

    def apply(self, x: Any, weights: Weights) -> Any:
        return weights.norm("norm", x, 1e-5)


class _Normalize(ModuleEntry):
    def apply(self, x: Any, weights: Weights) -> Any:
        length = ops.sqrt(ops.reduce_sum(x * x, axes=[1], keepdims=True))
        return x / ops.clip(length, min=1e-12)


_STEPS: dict[str, type[ModuleEntry]] = {
    "Dense": _Dense,
    "LayerNorm": _LayerNorm,
    "Normalize": _Normalize,
    "Dropout": ModuleEntry,
}


class _Module(BaseModel):
    path: str
    type: str

    @property
    def kind(self) -> str:
        """Its class's name, if it is the library's own. The packages move between versions."""
        is_stock = self.type.startswith("sentence_transformers.") and "sparse" not in self.type
        return self.type.rpartition(".")[2] if is_stock else ""


class Modules:
    """What modules.json lists. Without one, a bare encoder is pooled by its mean."""

    def __init__(self, documents: Documents) -> None:
        self.is_listed = documents.files.has(MODULES_FILE)
        listed = (documents.read(MODULES_FILE, list[_Module]) or []) if self.is_listed else []
        self.folder = listed[0].path if listed else ""  # the encoder's
        self.settings = documents.read(SETTINGS_FILE, Settings) or Settings()
        self.transformer, self.pooling = Transformer(), Pooling()
        self.steps: list[tuple[ModuleEntry, list[str]]] = []  # each with its files of weights
        for place, module in enumerate(listed):
            self._read(documents, place, module)
        is_head = self.transformer.transformer_task == "sequence-classification"
        if self.is_listed and is_head != (len(listed) == 1):
            problem = "an embedding needs a pooling module, and a classifier takes none"
            documents.obstacles.append(f"{MODULES_FILE}: {problem}")

    def _read(self, documents: Documents, place: int, module: _Module) -> None:
        config = posixpath.join(module.path, CONFIG_FILE)
        if (place, module.kind) == (0, "Transformer"):
            names = [posixpath.join(module.path, name) for name in _ENCODER_FILES]
            name = next(filter(documents.files.has, names), names[0])
            self.transformer = documents.read(name, Transformer) or self.transformer
        elif (place, module.kind) == (1, "Pooling"):
            if not documents.files.has(config):
                documents.obstacles.append(f"there is no {config}, which says how to pool")
            self.pooling = documents.read(config, Pooling) or self.pooling
        elif place > 1 and module.kind in _STEPS:
            has_weights = module.kind in ("Dense", "LayerNorm")
            files = weight_files(documents, module.path) if has_weights else []
            if step := documents.read(config, _STEPS[module.kind]):
                self.steps.append((step, files))
        else:
            documents.obstacles.append(f"{MODULES_FILE}: module {place} is {quote(module.type)}")
