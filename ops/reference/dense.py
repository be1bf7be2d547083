"""Primitives that know nothing of sequences."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from ..arrays import Array
from ..dtypes import DType
from ..primitives import (
    Arithmetic,
    Comparison,
    Function,
    LayerActivation,
    Packed,
    Reduction,
)
from ..sizes import Shape


def _gelu(x: Array) -> Array:
    tails = np.fromiter(map(math.erfc, (x * -math.sqrt(0.5)).flat), x.dtype, x.size)
    out: Array = x * (0.5 * tails.reshape(x.shape))
    return out


_ACTIVATIONS: dict[LayerActivation, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": _gelu,
    "silu": lambda x: x / (1 + np.exp(-x)),
    "hard_swish": lambda x: x * (np.clip(x + 3, 0, 6) / 6),
}


class DensePrimitives:
    xp: ModuleType = np  # the array library, for the dense ops that need no primitive

    def slice_axes(self, x: Array, starts: Shape, shape: Shape) -> Array:
        """The part of `x` that has this `shape`, from `starts[i]` on along each axis `i`."""
        return x[tuple(slice(at, at + size) for at, size in zip(starts, shape, strict=True))]

    def transpose(self, x: Array, order: Shape) -> Array:
        return x.transpose(order)

    def tile(self, x: Array, copies: Shape) -> Array:
        """`copies` has a number for each axis of `x`."""
        tiled: Array = self.xp.tile(x, copies)
        return tiled

    def reduce_axes(self, x: Array, axes: Shape, how: Reduction) -> Array:
        """The "sum", "average" or "max" over `axes`, which stay, with a size of 1."""
        if how == "max":
            greatest: Array = x.max(axes, keepdims=True)
            return greatest
        # NumPy adds along an outer axis naively, and float32 would drift.
        total: Array = x.sum(axes, np.float64 if x.dtype.kind == "f" else x.dtype, keepdims=True)
        total = total if how == "sum" else total / math.prod(x.shape[axis] for axis in axes)
        return total.astype(x.dtype)

    def combine(self, x: Array, y: Any, how: Arithmetic, shape: Shape) -> Array:
        """Arithmetic on `x` and an array or a NumPy scalar `y`, which broadcast to `shape`."""
        result: Array = getattr(self.xp, how)(x, y)
        return result

    def compare(self, x: Array, y: Any, how: Comparison, shape: Shape) -> Array:
        """As `combine`, but the result is bool."""
        result: Array = getattr(self.xp, how)(x, y)
        return result

    def choose(self, condition: Array, x: Any, y: Any, shape: Shape) -> Array:
        """`x` where `condition` is true, else `y`: arrays or NumPy scalars, as for `combine`."""
        result: Array = self.xp.where(condition, x, y)
        return result

    def linear(
        self, x: Array, weight: Packed, bias: Array | None = None, act: LayerActivation = "identity"
    ) -> Array:
        """`act(x @ weight + bias)` for `x [..., D]`."""
        out = x @ weight
        return self.activate(out if bias is None else out + bias.reshape(-1), act)

    def activate(self, x: Array, act: LayerActivation) -> Array:
        return _ACTIVATIONS[act](x)

    def apply(self, x: Array, function: Function, alpha: float = 0.0) -> Array:
        """A function of each number, of those that no layer takes as its activation."""
        if function == "erf":
            return np.fromiter(map(math.erf, x.flat), x.dtype, x.size).reshape(x.shape)
        if function in ("leaky_relu", "elu"):
            below = self.xp.expm1(x) if function == "elu" else x
            return self.choose(x > 0, x, below * alpha, x.shape)
        if function != "approximate_gelu":
            result: Array = getattr(self.xp, function)(x)
            return result
        z = x.reshape(-1)
        odd_part = self.activate(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z), "tanh")
        out: Array = 0.5 * z * (1 + odd_part)
        return out.reshape(x.shape)

    def to_floats(self, x: Array, dtype: DType) -> Array:
        """The nearest float to each integer."""
        return x.astype(dtype)

    def layer_norm(
        self,
        x: Array,
        residual: Array | None,
        weight: Array | None,
        bias: Array | None,
        epsilon: float,
    ) -> Array:
        """Each row of the matrix `x + residual`, standardised, times `weight`, plus `bias`."""

        def mean(rows: Array) -> Array:
            means: Array = rows.sum(1, np.float64, keepdims=True) / rows.shape[1]
            return means.astype(x.dtype)

        out = x if residual is None else x + residual
        out = out - mean(out)
        out /= np.sqrt(mean(out * out) + epsilon)
        out = out if weight is None else out * weight.reshape(-1)
        return out if bias is None else out + bias.reshape(-1)

    def argmax(self, x: Array, axis: int) -> Array:
        """The position (int64) of the first maximum, or of the first NaN."""
        first: Array = x.argmax(axis)
        return first

    def softmax(self, x: Array, axis: int) -> Array:
        if not x.size:
            return x
        weights: Array = self.xp.exp(x - x.max(axis=axis, keepdims=True))
        weights /= weights.sum(axis=axis, keepdims=True, dtype=np.float64).astype(x.dtype)
        return weights

    def log_softmax(self, x: Array, axis: int) -> Array:
        if not x.size:
            return x
        shifted: Array = x - x.max(axis=axis, keepdims=True)
        total = self.xp.exp(shifted).sum(axis=axis, keepdims=True, dtype=np.float64)
        return shifted - self.xp.log(total).astype(x.dtype)  # type: ignore[no-any-return]
