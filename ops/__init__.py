"""Ragged tensors, the ops on them, and the back ends that run those.

Every declared op is an attribute of this module: `ops.sequence_pool(x, pool_type="sum")`.
"""

from typing import Any

from .declaration import Op, op
from .errors import unknown
from .example import Example, ragged
from .families import (  # noqa: F401  (importing a family declares its ops)
    activations,
    attention,
    cells,
    convolution,
    decoding,
    elementwise,
    expansion,
    hashing,
    images,
    indexing,
    layout,
    lengths,
    linear,
    logic,
    pooling,
    quantized,
    recurrent,
    reductions,
    selection,
    shapes,
    sizing,
    tokens,
    windows,
)
from .inputs import Booleans, FillValues, Floats, Integers, Items, Layout, Values, Weight
from .pairing import shared_levels
from .plan import Plan
from .registry import all_ops, find_op
from .tensor import LoDTensor, Tensor

__all__ = [
    "Booleans",
    "Example",
    "FillValues",
    "Floats",
    "Integers",
    "Items",
    "Layout",
    "LoDTensor",
    "Op",
    "Plan",
    "Tensor",
    "Values",
    "Weight",
    "all_ops",
    "find_op",
    "op",
    "ragged",
    "shared_levels",
]

globals().update(all_ops())


def __getattr__(name: str) -> Any:
    """Finds the ops that plug-ins declare after this module has loaded."""
    if name in all_ops():
        return all_ops()[name]
    raise AttributeError(unknown("op", name, all_ops()))
