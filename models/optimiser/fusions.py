"""Rules that merge nodes, so that what lies between them is never written to memory."""

import math

import numpy as np

from ...ops.arrays import FLOAT64, Array
from ...ops.families.elementwise import add
from ...ops.families.linear import embedding_pool, fc
from ...ops.families.shapes import concat
from ...ops.limits import WORK_PER_NUMBER
from ...ops.sizes import all_known
from ..graph import Node, names_in
from .rewriting import Draft, changed
from .simplifications import EXPANSIONS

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


def merge_linear_layers(draft: Draft, node: Node) -> Node | None:
    """An `fc` of an `fc` without activation is one `fc`, if that takes fewer multiply-adds."""
    first = draft.maker(node) if node.op is fc else None
    if not first or first.op is not fc or first.attrs["act"] not in _NO_ACTIVATION:
        return None
    inner, outer = _parameters(draft, first), _parameters(draft, node)
    if not inner or not outer:
        return None
    (depth, middle), width = inner["weight"].shape, outer["weight"].shape[1]
    spared = outer["weight"].size + (inner["weight"].size if draft.private_maker(node) else 0)
    if depth * width >= spared or not draft.take_room(depth * width * inner["weight"].itemsize):
        return None
    # In float64, so that merging adds no error of its own.
    weight = outer["weight"].astype(FLOAT64)
    with np.errstate(all="ignore"):
        merged = {
            "weight": inner["weight"] @ weight,
            "bias": inner.get("bias", np.zeros(middle)) @ weight + outer.get("bias", 0),
        }
        names = {k: draft.new_weight(v.astype(outer["weight"].dtype)) for k, v in merged.items()}
    return changed(node, node, {"x": first.inputs["x"], **names})


def multiply_before_expanding(draft: Draft, node: Node) -> Node | None:
    """Attention sets a query beside each row of its sequence. Its share of an `fc` is one row's."""
    joined = draft.private_maker(node) if node.op is fc else None
    if not joined or joined.op is not concat or draft.input(node).ndim != 2:
        return None
    parameters, (first, *others) = _parameters(draft, node), names_in(joined.inputs["x"])
    repeated = next((name for name in others if _repeats_rows_for(draft, name, first)), None)
    if not parameters or not repeated or joined.attrs["axis"] not in (1, -1):
        return None
    place, widths = 1 + others.index(repeated), [draft.values[n].shape[1] for n in (first, *others)]
    # Adding the two shares takes a pass over the result, which a narrow query does not repay.
    if not all_known(widths) or widths[place] < 2 * WORK_PER_NUMBER:
        return None
    blocks = np.split(parameters["weight"], np.cumsum(widths)[:-1])
    expansion, bias = draft.maker_of(repeated), {"bias": node.inputs.get("bias")}
    assert expansion
    query = {"x": expansion.inputs["x"], "weight": draft.new_weight(blocks.pop(place)), **bias}
    share = {**expansion.inputs, "x": draft.new_value(fc, query, {})}
    del others[place - 1]
    rest = draft.new_value(concat, {"x": [first, *others]}, {"axis": 1}) if others else first
    shares = {
        "x": draft.new_value(fc, {"x": rest, "weight": draft.new_weight(np.vstack(blocks))}, {}),
        "y": draft.new_value(expansion.op, share, expansion.attrs),
    }
    total = draft.new_value(add, shares, {})
    return Node.of(node.attrs["act"] or "identity", {"x": total}, {}, node.outputs, node.origin)


def _repeats_rows_for(draft: Draft, name: str, other: str) -> bool:
    """Whether `name` is dense rows, each repeated for the rows of one sequence of `other`."""
    maker = draft.maker_of(name)
    if not maker or maker.op.name not in EXPANSIONS or draft.input(maker).levels:
        return False
    # The rows then match in every batch, so `add` cannot come to broadcast them.
    is_innermost = maker.attrs.get("ref_level", -1) in (-1, draft.input(maker, "y").lod_level - 1)
    return is_innermost and draft.lod_source(str(maker.inputs["y"])) == draft.lod_source(other)


def _parameters(draft: Draft, layer: Node) -> dict[str, Array]:
    """The weight and any bias of an `fc`; nothing unless they are constants."""
    found = {slot: draft.constant(layer, slot) for slot in layer.inputs if slot != "x"}
    known = {slot: each for slot, each in found.items() if each is not None}
    return known if len(known) == len(found) else {}


def fold_fc_into_table(draft: Draft, node: Node) -> Node | None:
    """An `fc` of an embedding is an embedding in another table, if there is room for that."""
    lookup = draft.maker(node) if node.op is fc else None
    if not lookup or lookup.op.name != "embedding":
        return None
    table, parameters = draft.constant(lookup, "weight"), _parameters(draft, node)
    if table is None or not parameters:
        return None
    if not draft.take_room(len(table) * draft.result(node).shape[-1] * table.itemsize):
        return None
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
