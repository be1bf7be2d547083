"""The rule that stores the weights of large products as int8."""

from dataclasses import replace

import numpy as np

from ...ops.arrays import Array
from ...ops.dtypes import FLOAT32
from ...ops.families.cells import gru_unit
from ...ops.families.quantized import QUANTIZED
from ...ops.families.recurrent import dynamic_gru
from ...ops.quantization import MAX_DEPTH, quantize_weight
from ..graph import Node
from .fusions import table_to_fold_into
from .rewriting import Draft, Rewrite

# A smaller product gains no time, and its errors do not average out.
_MIN_SIDE = 64


def quantize_products() -> Rewrite:
    made: dict[tuple[str, bool], dict[str, str]] = {}  # for weights that several nodes share

    def rule(draft: Draft, node: Node) -> Node | None:
        weight = draft.constant(node, "weight") if node.op in QUANTIZED else None
        if weight is None or not _is_worth_quantizing(weight) or table_to_fold_into(draft, node):
            return None
        if node.attrs.get("groups", 1) > 1:
            return None
        is_gru = node.op in (dynamic_gru, gru_unit)
        if (key := (str(node.inputs["weight"]), is_gru)) not in made:
            codes, scales = zip(*map(quantize_weight, _matrices(weight, is_gru)), strict=True)
            joined = np.concatenate([each.reshape(-1) for each in codes]).reshape(weight.shape)
            made[key] = {
                "weight": draft.new_weight(joined, "int8"),
                "scale": draft.new_weight(np.concatenate(scales), "scale"),
            }
        return replace(node, op=QUANTIZED[node.op], inputs={**node.inputs, **made[key]})

    return rule


def _is_worth_quantizing(weight: Array) -> bool:
    fits = weight.dtype == FLOAT32 and min(weight.shape) >= _MIN_SIDE and len(weight) <= MAX_DEPTH
    return fits and bool(np.isfinite(weight).all())


def _matrices(weight: Array, is_gru: bool) -> list[Array]:
    """A GRU's weight is two, one after the other."""
    parts = np.split(weight.reshape(-1), [2 * len(weight) ** 2] if is_gru else 1)
    return [part.reshape(len(weight), -1) for part in parts]
