"""A checkpoint's weights, as layers on symbols."""

import posixpath
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from .... import ops
from ....ops.arrays import Array
from ....ops.dtypes import FLOAT32
from ....ops.errors import ModelError, quote
from ....ops.tensor import Constant
from ...weights_file import read_safetensors
from .documents import Documents

Activation = Literal[
    "gelu", "gelu_new", "gelu_fast", "gelu_pytorch_tanh", "relu", "silu", "swish", "tanh"
]

_WHOLE, _INDEX = "model.safetensors", "model.safetensors.index.json"
_OLD_NAMES = {"weight": "gamma", "bias": "beta"}  # of a layer norm


class _Index(BaseModel):
    weight_map: dict[str, str]


def weight_files(documents: Documents, folder: str) -> list[str]:
    """The names of the files in `folder` that hold weights."""
    whole, index = posixpath.join(folder, _WHOLE), posixpath.join(folder, _INDEX)
    if documents.files.has(whole):
        return [whole]
    if documents.files.has(index):
        shards = found.weight_map.values() if (found := documents.read(index, _Index)) else ()
        return sorted({posixpath.join(folder, shard) for shard in shards})
    documents.obstacles.append(
        f"there is no {whole}. A pickle such as pytorch_model.bin can run code, and is never read: "
        "if you trust it, load the model with its own library and save it again"
    )
    return []


class Weights:
    """Each is given out once, so that a large model is not held twice."""

    def __init__(self, documents: Documents, files: list[str], prefix: str = "") -> None:
        """`prefix` stands before the encoder's names if the model was saved with a head."""
        self._arrays: dict[str, Array] = {}
        for file in files:
            arrays = read_safetensors(documents.files.path(file))
            self._arrays |= {name.removeprefix(prefix): each for name, each in arrays.items()}

    def take(self, layer: str, part: str = "weight") -> Array:
        for name in (f"{layer}.{part}", f"{layer}.{_OLD_NAMES[part]}"):
            if name in self._arrays and self._arrays[name].dtype.kind == "f":
                return self._arrays.pop(name).astype(FLOAT32, copy=False)
        raise ModelError(f"the weights have no floats called {quote(f'{layer}.{part}')}")

    def class_count(self) -> int:
        """Of a classifier, whichever family's."""
        biases = (self._arrays.get(f"classifier{part}.bias") for part in ("", ".out_proj"))
        return next((len(bias) for bias in biases if bias is not None), 0)

    def embedding(self, layer: str, ids: Any) -> Any:
        return named(layer, ops.embedding(ids, constant(self.take(layer))))

    def linear(self, layer: str, x: Any, act: str | None = None, bias: bool = True) -> Any:
        return activate(self.linears(layer, x, 1, bias)[0], act)

    def linears(self, layer: str, x: Any, count: int, bias: bool) -> list[Any]:
        """A layer that is several, side by side."""
        weights = np.array_split(self.take(layer), count)
        biases = np.array_split(self.take(layer, "bias"), count) if bias else [None] * count
        parts = zip(weights, biases, strict=True)
        return [named(layer, ops.fc(x, constant(w.T), b)) for w, b in parts]

    def norm(
        self, layer: str, x: Any, epsilon: float, residual: Any = None, bias: bool = True
    ) -> Any:
        factors = self.take(layer), self.take(layer, "bias") if bias else None
        return named(layer, ops.layer_norm(x, *factors, residual, epsilon=epsilon))


def named(layer: str, result: Any) -> Any:
    """Gives the node the checkpoint's name for it, which a profile shows."""
    result.call.origin = layer
    return result


def constant(array: Array) -> Constant:
    return Constant.of(np.ascontiguousarray(array), copy=False)


def activate(x: Any, act: str | None) -> Any:
    """By transformers' names. The optimiser moves what it can into the layer before."""
    if act in ("silu", "swish"):
        return ops.silu(x)
    if act and act.startswith("gelu_"):
        return ops.gelu(x, approximate=True)
    return ops.find_op(act)(x) if act else x
