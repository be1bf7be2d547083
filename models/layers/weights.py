"""Where a layer's weights come from: the caller, a random draw, or a PyTorch state dict."""

import math
import os
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np

from ...ops.arrays import Array, as_array
from ...ops.dtypes import FLOAT32
from ...ops.errors import InputError, ModelError, quote, unknown
from ...ops.sizes import Shape, show
from ...ops.tensor import Constant
from ..weights_file import read_safetensors, safetensors_names

Seed = int | np.random.Generator | None
StateSource = str | os.PathLike[str] | Mapping[str, Any]


def check_sizes(**sizes: int) -> None:
    for name, size in sizes.items():
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"{name} is a whole number of at least 1, got {quote(size)}")


def floats(value: Any, name: str, shape: Shape | None = None) -> Array:
    try:
        array = as_array(value)
    except InputError as error:
        raise InputError(f"{name}: {error.message}") from None
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must have shape {show(shape)}, got {show(array.shape)}")
    return array if array.dtype.kind == "f" else array.astype(FLOAT32)


def random_matrix(shape: Shape, seed: Seed) -> Array:
    """Glorot's uniform draw, which is Paddle's default."""
    bound = math.sqrt(6 / sum(shape))
    return np.random.default_rng(seed).uniform(-bound, bound, shape).astype(FLOAT32)


def weight_and_bias(
    shape: tuple[int, int], weight: Any, bias: Any, seed: Seed
) -> tuple[Constant, Constant | None]:
    """Copies, so that a back end can pack them once and later writes change nothing."""
    matrix = random_matrix(shape, seed) if weight is None else floats(weight, "weight", shape)
    if bias is not None:
        bias = Constant.of(floats(bias, "bias", shape[1:]).astype(matrix.dtype))
    return Constant.of(matrix), bias


class StateDict:
    """The tensors of the PyTorch module called `prefix`, under the module's own names for them."""

    def __init__(self, source: StateSource, prefix: str) -> None:
        if not isinstance(source, Mapping | str | os.PathLike):
            hint = "; pass its `state_dict()`" * hasattr(source, "state_dict")
            problem = "expected a state dict, or the path of a safetensors file"
            raise InputError(f"{problem}, got a {type(source).__name__}{hint}")
        self._prefix = f"{prefix.removesuffix('.')}." if prefix else ""
        self._names = list(source) if isinstance(source, Mapping) else safetensors_names(source)
        inside = (name for name in self._names if name.startswith(self._prefix))
        own = [name for name in inside if "." not in name.removeprefix(self._prefix)]
        stored = source if isinstance(source, Mapping) else read_safetensors(source, own)
        self.tensors = {name.removeprefix(self._prefix): floats(stored[name], name) for name in own}

    def tensor(self, name: str, rank: int = 2) -> Array:
        if name not in self.tensors:
            problem = unknown("tensor", self._prefix + name, self._names)
            raise ModelError(f"in the state dict: {problem}")
        if (array := self.tensors[name]).ndim != rank:
            problem = f"must have {rank} axes, got shape {show(array.shape)}"
            raise ModelError(f"{quote(self._prefix + name)} {problem}")
        return array


def refuse_others(given: Collection[str], known: Collection[str], layer: str) -> None:
    """A tensor that we passed over, such as a bias, would change the answers."""
    if others := sorted(set(given).difference(known)):
        raise ModelError(f"{layer} has no use for the tensor(s) {quote(others)}")
