"""Rules that merge nodes, so that what lies between them is never written to memory."""

import math

import numpy as np

from ...ops.arrays import Array
from ...ops.families.elementwise import add
from ...ops.families.linear import embedding_pool, fc
from ...ops.families.shapes import concat
from ...ops.limits import WORK_PER_NUMBER
from ...ops.primitives import ACTIVATION_CODES
from ...ops.sizes import all_known
from ..graph import Node, Source, names_in
from .rewriting import Draft, changed
from .simplifications import EXPANSIONS

_TAKES_BIAS = ("fc", "sequence_conv")
_TAKES_ACTIVATION = (*_TAKES_BIAS, "row_conv", "conv2d", "conv2d_normalised")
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
    """Not a second one: if the first cancels the product, their sum would lose its digits."""
    layer = draft.single_use_producer(node) if node.op.name == "add" else None
    if not layer or layer.op.name not in _TAKES_BIAS or layer.attrs["act"] not in _NO_ACTIVATION:
        return None
    added, out = draft.constant(node, "y"), draft.input(node)
    if "bias" in layer.inputs or added is None or not 0 < added.ndim <= out.ndim:
        return None
    if not added.size == added.shape[-1] == out.shape[-1]:
        return None
    return changed(layer, node, {"bias": draft.new_weight(added.reshape(-1))})


def absorb_activation(draft: Draft, node: Node) -> Node | None:
    is_plain = node.op.name in ACTIVATION_CODES and not any(node.attrs.values())
    layer = draft.single_use_producer(node) if is_plain else None
    if not layer or layer.op.name not in _TAKES_ACTIVATION:
        return None
    fits = layer.attrs["act"] in _NO_ACTIVATION and node.op.name in layer.op.attrs.choices("act")
    return changed(layer, node, act=node.op.name) if fits else None


def multiply_before_expanding(draft: Draft, node: Node) -> Node | None:
    """Attention sets a query beside each row of its sequence. Its share of an `fc` is one row's."""
    joined = draft.single_use_producer(node) if node.op is fc else None
    if not joined or joined.op is not concat or draft.input(node).ndim != 2:
        return None
    parts, parameters = names_in(joined.inputs["x"]), _parameters(draft, node)
    widths = [draft.values[part].shape[1] for part in parts]
    if not parameters or joined.attrs["axis"] not in (1, -1) or not all_known(widths):
        return None
    # Adding the two shares takes a pass over the result, which a narrow query does not repay.
    queries = [
        place
        for place in range(1, len(parts))
        if widths[place] >= 2 * WORK_PER_NUMBER and _repeats_rows_for(draft, parts[place], parts[0])
    ]
    if not queries or not draft.take_room(parameters["weight"].nbytes):
        return None
    place = queries[0]
    expansion, others = draft.producer_of(parts[place]), parts[:place] + parts[place + 1 :]
    assert expansion
    is_query = np.repeat(np.arange(len(parts)) == place, widths)

    def share(x: Source, rows: Array) -> str:
        weight = draft.new_weight(parameters["weight"][rows])
        return draft.new_value(fc, {"x": x, "weight": weight}, {})

    once = share(expansion.inputs["x"], is_query)
    rest = draft.new_value(concat, {"x": others}, {"axis": 1}) if len(others) > 1 else others[0]
    shares = {
        "x": share(rest, ~is_query),
        "y": draft.new_value(expansion.op, {**expansion.inputs, "x": once}, expansion.attrs),
    }
    total = draft.new_value(add, shares, {})
    if "bias" in node.inputs:  # last, as in `fc`: the shares may be large and cancel
        total = draft.new_value(add, {"x": total, "y": node.inputs["bias"]}, {})
    return Node.of(node.attrs["act"] or "identity", {"x": total}, {}, node.outputs, node.origin)


def _repeats_rows_for(draft: Draft, name: str, other: str) -> bool:
    """Whether `name` is dense rows, each repeated for the rows of one sequence of `other`."""
    producer = draft.producer_of(name)
    if not producer or producer.op.name not in EXPANSIONS or draft.input(producer).levels:
        return False
    # The rows then match in every batch, so `add` cannot come to broadcast them.
    is_innermost = producer.attrs.get("ref_level", -1) in (
        -1,
        draft.input(producer, "y").lod_level - 1,
    )
    return is_innermost and draft.lod_source(str(producer.inputs["y"])) == draft.lod_source(other)


def _parameters(draft: Draft, layer: Node) -> dict[str, Array]:
    """The weight and any bias of an `fc`; nothing unless they are constants."""
    found = {slot: draft.constant(layer, slot) for slot in layer.inputs if slot != "x"}
    known = {slot: each for slot, each in found.items() if each is not None}
    return known if len(known) == len(found) else {}


def table_to_fold_into(draft: Draft, node: Node) -> Node | None:
    """The embedding of which `node` is an `fc`, if there is room for a table of its results."""
    lookup = draft.producer(node) if node.op is fc else None
    if not lookup or lookup.op.name != "embedding":
        return None
    table = draft.constant(lookup, "weight")
    if table is None or not _parameters(draft, node):
        return None
    size = len(table) * draft.result(node).shape[-1] * table.itemsize
    return lookup if draft.take_room(size) else None


def fold_fc_into_table(draft: Draft, node: Node) -> Node | None:
    """An `fc` of an embedding is an embedding in another table."""
    if not (lookup := table_to_fold_into(draft, node)):
        return None
    table, parameters = draft.weights[str(lookup.inputs["weight"])].data, _parameters(draft, node)
    if (blank := lookup.attrs["padding_idx"]) is not None:
        table = table.copy()
        table[blank] = 0
    folded = fc(table, **parameters, **node.attrs, backend="numpy")
    return changed(lookup, node, {"weight": draft.new_weight(folded)}, padding_idx=None)


def pool_in_table(draft: Draft, node: Node) -> Node | None:
    rows = draft.single_use_producer(node) if node.op.name == "sequence_pool" else None
    if not rows or tuple(node.outputs) != ("out",) or node.attrs["pool_type"] in ("first", "last"):
        return None
    lookup, weighting = _weighted_lookup(draft, rows) or (rows, {})
    is_one_id_a_row = (
        lookup.op.name == "embedding" and math.prod(draft.input(lookup).shape[1:]) == 1
    )
    if not is_one_id_a_row:
        return None
    inputs, attrs = {**lookup.inputs, **weighting}, {**lookup.attrs, **node.attrs}
    return Node.of(embedding_pool, inputs, attrs, node.outputs, lookup.origin)


def _weighted_lookup(draft: Draft, node: Node) -> tuple[Node, dict[str, Source]] | None:
    """The embedding whose rows `node` multiplies by a column, and that column as an input.

    Both must be ragged, since one dense row would broadcast.
    """
    for slot, other in ("xy", "yx") if node.op.name == "multiply" else ():
        lookup, weights = draft.single_use_producer(node, slot), draft.input(node, other)
        is_column = weights.levels and weights.shape[1:] == (1,)
        if is_column and lookup and lookup.op.name == "embedding" and draft.input(lookup).levels:
            return lookup, {"id_weights": node.inputs[other]}
    return None
