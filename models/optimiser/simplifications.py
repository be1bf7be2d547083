"""Rules that remove work which no request needs."""

import math

from ...ops.calls import Call
from ...ops.errors import InputError
from ...ops.families.shapes import transpose, unsqueeze
from ...ops.limits import Limits
from ...ops.sizes import FREE, is_free
from ...ops.tensor import Tensor
from ..graph import Node
from .rewriting import Draft, changed, copy_of

EXPANSIONS = ("sequence_expand", "sequence_expand_as")

_VIEWS = ("identity", "reshape", "flatten", "squeeze", "unsqueeze")
_MAX_RUN_OF_VIEWS = 8
_SWAP = [0, 2, 1]


def fold_constants(draft: Draft, node: Node) -> Node | None:
    """An op on weights alone is a weight."""
    known = {name: draft.weight_behind(name) for name in node.reads}
    weights = {name: weight for name, weight in known.items() if weight is not None}
    if len(node.outputs) > 1 or len(weights) < len(known):
        return None
    limits = Limits(draft.room_bytes, draft.work_left)
    try:
        call = Call(node.op, node.arguments(weights), node.attrs, node.outputs, limits)
        draft.work_left -= call.work
        (result,) = call.run("numpy").values()
    except InputError:  # too large to keep, or for a request to report
        return None
    draft.take_room(result.data.nbytes)  # the limits have seen to it that there is
    return copy_of(draft.new_weight(result), node)


def skip_idle_arithmetic(draft: Draft, node: Node) -> Node | None:
    is_idle_scale = node.op.name == "scale" and (node.attrs["scale"], node.attrs["bias"]) == (1, 0)
    is_idle_cast = node.op.name == "cast" and draft.input(node).dtype == node.attrs["dtype"]
    return copy_of(node.inputs["x"], node) if is_idle_scale or is_idle_cast else None


def expand_by_first_lod(draft: Draft, node: Node) -> Node | None:
    """An expansion needs only the LoD of `y`, which need not be computed for that."""
    if node.op.name not in EXPANSIONS:
        return None
    source = draft.lod_source(str(node.inputs["y"]))
    return None if source == node.inputs["y"] else changed(node, node, {"y": source})


def skip_idle_views(draft: Draft, node: Node) -> Node | None:
    """Reshapings that end where they began."""
    if node.op.name not in _VIEWS:
        return None
    producer = draft.producer(node)
    if producer and _undoes(draft, node, producer):
        return copy_of(producer.inputs["x"], node)
    wanted = draft.result(node).shape[1:]
    same = [name for name in _same_rows(draft, node) if draft.values[name].shape[1:] == wanted]
    return copy_of(same[-1], node) if same else None


def _undoes(draft: Draft, node: Node, producer: Node) -> bool:
    if {node.op.name, producer.op.name} != {"squeeze", "unsqueeze"}:
        return False
    longer = draft.input(node if node.op.name == "squeeze" else producer)
    axes = node.attrs["axes"]
    return axes == producer.attrs["axes"] and all(
        axis % longer.ndim and longer.shape[axis] == 1 for axis in axes
    )


def _same_rows(draft: Draft, view: Node | None) -> list[str]:
    """The values behind a run of views that hold the same rows and LoD, the nearest first."""
    names: list[str] = []
    while view and view.op.name in _VIEWS and len(names) < _MAX_RUN_OF_VIEWS:
        x, out = draft.input(view), draft.result(view)
        keeps_rows = view.plan(draft.values).apart and _row_size(x) == _row_size(out)
        if not keeps_rows or x.lod_level != out.lod_level:
            break
        names.append(str(view.inputs["x"]))
        view = draft.producer(view)
    return names


def _row_size(tensor: Tensor) -> int:
    """FREE, which equals nothing, unless the tensor has rows of a known size that is not 0."""
    size = math.prod(tensor.shape[1:])
    return size if tensor.shape and size > 0 else FREE


def look_up_flat(draft: Draft, node: Node) -> Node | None:
    """An embedding of ids `[T, 1, 1]`, reshaped to `[T, D]`, is one of ids `[T, 1]`."""
    lookup = draft.single_use_producer(node) if node.op.name in _VIEWS else None
    if not lookup or lookup.op.name != "embedding" or not _same_rows(draft, node):
        return None
    if draft.result(node).ndim != 2 or is_free(_row_size(draft.input(lookup))):
        return None
    flat = [
        name
        for name in _same_rows(draft, draft.producer(lookup))
        if draft.values[name].shape[1:] in ((), (1,))
    ]
    return changed(lookup, node, {"x": flat[-1]}) if flat else None


def pool_before_transposing(draft: Draft, node: Node) -> Node | None:
    """A pool can read either layout, which leaves less to transpose, or nothing."""
    if not node.op.name.endswith("_pool1d") or "data_format" not in node.attrs:
        return None
    producer = draft.producer(node)
    if tuple(node.outputs) != ("out",) or not producer or not _is_swap(producer):
        return None
    other_format = "NLC" if node.attrs["data_format"] == "NCL" else "NCL"
    pooled = draft.new_value(node.op, producer.inputs, {**node.attrs, "data_format": other_format})
    return Node.of(transpose, {"x": pooled}, {"axes": _SWAP}, node.outputs)


def cancel_transposes(draft: Draft, node: Node) -> Node | None:
    producer = draft.producer(node) if _is_swap(node) else None
    if producer and _is_swap(producer) and not draft.input(producer).levels:
        return copy_of(producer.inputs["x"], node)
    return None


def _is_swap(node: Node) -> bool:
    return node.op is transpose and node.attrs["axes"] == _SWAP


def keep_free_id_axis(draft: Draft, node: Node) -> Node | None:
    """An embedding drops a last axis of size 1, which a free size must not lose by being 1."""
    if node.op.name != "embedding":
        return None
    ids = draft.input(node)
    if ids.ndim < 2 or not is_free(ids.shape[-1]):
        return None
    column = draft.new_value(unsqueeze, {"x": node.inputs["x"]}, {"axes": [-1]})
    return changed(node, node, {"x": column})
