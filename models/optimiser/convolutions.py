"""Gives a `conv2d` the arithmetic on each channel that follows it."""

import numpy as np

from ...ops.families.images import conv2d, conv2d_normalised
from ..graph import Node
from .rewriting import Draft

# In the order in which they are applied. They stay apart, as large terms may cancel.
_TERMS = {"bias": "add", "mean": "subtract", "scale": "multiply", "shift": "add"}


def absorb_channel_term(draft: Draft, node: Node) -> Node | None:
    """A bias, or a step of a batch norm."""
    if node.op.name not in _TERMS.values():
        return None
    commutes = node.op.name != "subtract" and draft.constant(node, "x") is not None
    operand, other = ("y", "x") if commutes else ("x", "y")
    layer, term = draft.single_use_producer(node, operand), draft.constant(node, other)
    if not layer or layer.op not in (conv2d, conv2d_normalised):
        return None
    if layer.attrs["act"] not in (None, "identity") or term is None or term.ndim > 4:
        return None
    filters = draft.input(node, operand).shape[1]
    images, channels, *plane = (1,) * (4 - term.ndim) + term.shape
    if [images, *plane] != [1, 1, 1] or not (filters > 0 and channels in (1, filters)):
        return None
    used = max((place for place, slot in enumerate(_TERMS) if slot in layer.inputs), default=-1)
    slot = next((slot for slot in [*_TERMS][used + 1 :] if _TERMS[slot] == node.op.name), None)
    if not slot:
        return None
    inputs = {**layer.inputs, slot: draft.new_weight(np.resize(term, filters))}
    return Node.of(conv2d_normalised, inputs, layer.attrs, node.outputs, layer.origin)
