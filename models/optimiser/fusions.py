"""Rules that merge nodes, so that what lies between them is never written to memory."""

import math

import numpy as np

from ...ops.families.linear import embedding_pool, fc
from ..graph import Node
from .rewriting import Draft, changed

_TAKES_BIAS = ("fc", "sequence_conv")
_TAKES_ACTIVATION = (*_TAKES_BIAS, "row_conv")
_NO_ACTIVATION = (None, "identity")


def matmul_as_fc(draft: Draft, node: Node) -> Node | None:
    """Only `fc` packs its weight."""
    weight = draft.constant(node, "y") if node.op.name == "matmul" else None
    if weight is None or weight.ndim != 2 or draft.input(node).ndim < 2:
        return None
    if node.attrs["transpose_x"]:
        return None
    name = draft.new_weight(weight.T) if node.attrs["transpose_y"] else node.inputs["y"]
    return Node.of(fc, {"x": node.inputs["x"], "weight": name}, {}, node.outputs, node.origin)


def absorb_bias(draft: Draft, node: Node) -> Node | None:
    layer = draft.private_maker(node) if node.op.name == "add" else None
    if not layer or layer.op.name not in _TAKES_BIAS or layer.attrs["act"] not in _NO_ACTIVATION:
        return None
    added, out = draft.constant(node, "y"), draft.input(node)
    if added is None or not 0 < added.ndim <= out.ndim:
        return None
    if not added.size == added.shape[-1] == out.shape[-1]:
        return None
    bias = draft.constant(layer, "bias") if "bias" in layer.inputs else 0
    if bias is None:
        return None
    with np.errstate(all="ignore"):
        return changed(layer, node, {"bias": draft.new_weight(added.reshape(-1) + bias)})


def absorb_activation(draft: Draft, node: Node) -> Node | None:
    layer = draft.private_maker(node) if node.op.name in ("relu", "sigmoid", "tanh") else None
    if layer and layer.op.name in _TAKES_ACTIVATION and layer.attrs["act"] in _NO_ACTIVATION:
        return changed(layer, node, act=node.op.name)
    return None


def fold_fc_into_table(draft: Draft, node: Node) -> Node | None:
    """An `fc` of an embedding is an embedding in another table, if there is room for that."""
    lookup = draft.maker(node) if node.op is fc else None
    if not lookup or lookup.op.name != "embedding":
        return None
    table = draft.constant(lookup, "weight")
    parameters = {slot: draft.constant(node, slot) for slot in node.inputs if slot != "x"}
    if table is None or any(each is None for each in parameters.values()):
        return None
    folded_bytes = len(table) * draft.result(node).shape[-1] * table.itemsize
    if folded_bytes > draft.room_bytes:
        return None
    draft.room_bytes -= folded_bytes
    if (blank := lookup.attrs["padding_idx"]) is not None:
        table = table.copy()
        table[blank] = 0
    folded = fc(table, **parameters, **node.attrs, backend="numpy")
    return changed(lookup, node, {"weight": draft.new_weight(folded)}, padding_idx=None)


def pool_in_table(draft: Draft, node: Node) -> Node | None:
    lookup = draft.private_maker(node) if node.op.name == "sequence_pool" else None
    if not lookup or lookup.op.name != "embedding" or tuple(node.outputs) != ("out",):
        return None
    one_id_a_row = math.prod(draft.input(lookup).shape[1:]) == 1
    if not one_id_a_row or node.attrs["pool_type"] in ("first", "last"):
        return None
    attrs = {**lookup.attrs, **node.attrs}
    return Node.of(embedding_pool, lookup.inputs, attrs, node.outputs, lookup.origin)
