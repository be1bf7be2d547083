"""Gives a `conv2d` the arithmetic on each channel and the activation that follow it."""

import numpy as np

from ...ops.families.images import conv2d, conv2d_normalised
from ...ops.primitives import ACTIVATION_CODES
from ..graph import Node
from .rewriting import Draft, changed

# In the order in which they are applied. They stay apart, as large terms may cancel.
_TERMS = {"bias": "add", "mean": "subtract", "scale": "multiply", "shift": "add"}


def absorb_channel_term(draft: Draft, node: Node) -> Node | None:
    """A bias, or a step of a batch norm."""
    if node.op.name not in _TERMS.values():
        return None
    commutes = node.op.name != "subtract" and draft.constant(node, "x") is not None
    operand, other = ("y", "x") if commutes else ("x", "y")
    layer, term = _convolution(draft, node, operand), draft.constant(node, other)
    if not layer or term is None or term.ndim > 4:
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


def absorb_activation(draft: Draft, node: Node) -> Node | None:
    is_plain = node.op.name in ACTIVATION_CODES and not any(node.attrs.values())
    layer = _convolution(draft, node, "x") if is_plain else None
    return layer and changed(layer, node, act=node.op.name)


def _convolution(draft: Draft, node: Node, slot: str) -> Node | None:
    """The one whose result goes only into `slot`, if it has no activation yet."""
    layer = draft.single_use_producer(node, slot)
    if not layer or layer.op not in (conv2d, conv2d_normalised):
        return None
    return layer if layer.attrs["act"] in (None, "identity") else None
