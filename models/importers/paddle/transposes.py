"""Puts off a transpose that moves the batch axis, as another one often undoes it.

Paddle's `rnn` has the batch on axis 1, and so has attention while it splits its heads. Requests can
be joined only if it never leaves axis 0.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ....ops.tensor import Tensor
from ...graph_builder import RecordedCall

if TYPE_CHECKING:
    from .draft import PaddleGraphBuilder

_ALONG_AXES = {"slice", "squeeze", "reduce_sum", "reduce_mean", "reduce_max", "reduce_min"}


def transposed(draft: "PaddleGraphBuilder", x: Tensor, order: Sequence[int]) -> Tensor:
    return x if sorted(order) == list(order) else draft.make("transpose", x, axes=list(order))


def before_transposing(draft: "PaddleGraphBuilder", call: RecordedCall) -> Tensor | None:
    """The result of a call on a transposed tensor, from a call on the tensor itself."""
    source = draft.producers.get(call.tensors[0])
    if not source or source.op.name != "transpose" or (x := source.tensors[0]).levels:
        return None
    order = [axis % x.ndim for axis in source.attrs["axes"]]
    if call.op.name == "transpose":
        return transposed(draft, x, [order[axis] for axis in call.attrs["axes"]])
    if call.op.name not in _ALONG_AXES or not call.attrs["axes"] or order[0] == 0:
        return None
    axes = [order[axis] for axis in call.attrs["axes"]]
    out = draft.make(call.op.name, x, **{**call.attrs, "axes": axes})
    kept = order if out.ndim == x.ndim else [axis for axis in order if axis not in axes]
    return transposed(draft, out, [*map(sorted(kept).index, kept)])
