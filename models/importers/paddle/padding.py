"""Keeps a padded batch `[B, T, ...]` ragged for as long as nothing reads its padding.

Unpadding undoes padding. An op that takes each step by itself comes before a padding, whose value
it changes too, and after an unpadding.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from ....ops.errors import InputError
from ....ops.sizes import is_free
from ....ops.tensor import Constant, Tensor
from ...graph_builder import RecordedCall

if TYPE_CHECKING:
    from .draft import PaddleGraphBuilder

_ELEMENTWISE = """
    absolute add cast clip divide elu erf exp gelu hard_swish leaky_relu log maximum minimum
    multiply power relu scale sigmoid silu softplus softsign sqrt square subtract tanh
""".split()  # noqa: SIM905
_WITH_WEIGHTS = ("embedding", "fc", "matmul")
_ALONG_AXES = """
    concat layer_norm log_softmax reduce_max reduce_mean reduce_min reduce_sum slice softmax
    squeeze unsqueeze
""".split()  # noqa: SIM905
_MAX_DEPTH = 64  # of the ops that an unpadding passes, which Python's stack bounds

Lengths = Tensor | None  # None if every sequence has all T steps


class _Padded(NamedTuple):
    rows: Tensor
    lengths: Lengths
    fill: Tensor  # one row, with its axis 0


class Padding:
    def __init__(self, draft: "PaddleGraphBuilder") -> None:
        self._draft = draft
        self._padded: dict[Tensor, _Padded] = {}
        self._rows: dict[tuple[Tensor, Lengths], Tensor] = {}

    def unpad(self, value: Tensor, lengths: Lengths, depth: int = 0) -> Tensor:
        """The first `lengths` steps of each row of `value`, as a sequence."""
        if (value, lengths) in self._rows:
            return self._rows[value, lengths]
        call, make = self._draft.producers.get(value), self._draft.make
        if lengths is None:
            rows = make("sequence_from_dense", value)
        elif call and depth < _MAX_DEPTH and _is_stepwise(call):
            rows = self._on_rows(call, lambda each: self.unpad(each, lengths, depth + 1))
        else:
            rows = make("sequence_unpad", value, lengths)
            rows = rows if value.ndim > 2 else make("squeeze", rows, axes=[1])
        self._rows[value, lengths] = rows
        return rows

    def pad(self, rows: Tensor, lengths: Lengths, steps: int, fill: Tensor | None = None) -> Tensor:
        """Sequences of `lengths` as `[B, steps, ...]`, padded with zeros unless `fill` is given."""
        draft = self._draft
        fill = fill or draft.filled([1, *rows.shape[1:]], 0, rows.dtype.name)
        pad_value = draft.make("squeeze", fill, axes=[0]) if fill.ndim > 1 else fill
        if is_free(steps):
            like, axis = draft.sizes.axis_of(steps)
            out = draft.make("sequence_pad_like", rows, pad_value, like, like_axis=axis)
        else:
            out = draft.make("sequence_pad", rows, pad_value, maxlen=steps)
        self._padded[out], self._rows[out, lengths] = _Padded(rows, lengths, fill), rows
        return out

    def before_padding(self, call: RecordedCall) -> Tensor | None:
        """The result of a call on padded tensors, from one on their rows."""
        operands = [each for each in call.tensors if not isinstance(each, Constant)]
        if not all(each in self._padded for each in operands) or not _is_stepwise(call):
            return None
        lengths, steps = self._padded[operands[0]].lengths, operands[0].shape[1]
        if all(self._padded[e].lengths is lengths and _same(e.shape[1], steps) for e in operands):
            with suppress(InputError):  # then it is for a request with padding to fail
                fill = self._on_rows(call, lambda each: self._padded[each].fill)
                rows = self._on_rows(call, lambda each: self._padded[each].rows)
                return self.pad(rows, lengths, steps, fill)
        return None

    def _on_rows(self, call: RecordedCall, rows_of: Callable[[Tensor], Tensor]) -> Tensor:
        """A stepwise call, with one axis in place of the first two."""
        rank = _rank(call)

        def operand(value: Tensor) -> Tensor:
            if not isinstance(value, Constant):
                return rows_of(value)
            spans_batch = call.op.name in _ELEMENTWISE and value.ndim == rank
            return self._draft.make("squeeze", value, axes=[0]) if spans_batch else value

        inputs: dict[str, Any] = {
            slot: [*map(operand, each)] if isinstance(each, list) else operand(each)
            for slot, each in call.inputs.items()
        }
        attrs = dict(call.attrs)
        if "axes" in attrs:
            attrs["axes"] = [axis % rank - 1 for axis in attrs["axes"]]
        if "axis" in attrs:
            attrs["axis"] = attrs["axis"] % rank - 1
        return self._draft.call(call.op, inputs, attrs, call.origin)[0]


def _is_stepwise(call: RecordedCall) -> bool:
    """Whether each `[b, t]` of the result comes from constants and the operands' `[b, t]` alone."""
    name, (out, *_), rank = call.op.name, call.results.values(), _rank(call)
    constants = [each for each in call.tensors if isinstance(each, Constant)]
    operands = [each for each in call.tensors if not isinstance(each, Constant)]
    if any(each.levels for each in call.tensors) or min(e.ndim for e in (out, *operands)) < 2:
        return False
    if name in _ELEMENTWISE:
        aligned = ((1,) * (rank - each.ndim) + each.shape for each in constants)
        return all(shape[:2] == (1, 1) for shape in aligned) and all(
            each.ndim == rank and all(map(_same, each.shape[:2], out.shape)) for each in operands
        )
    if constants if name == "concat" else operands != call.tensors[:1]:
        return False
    if name in _WITH_WEIGHTS:
        return out.ndim > 2 and constants[0].ndim == 2 and not call.attrs.get("transpose_x")
    if name not in _ALONG_AXES:
        return False
    axes = call.attrs["axes"] if "axes" in call.attrs else [call.attrs["axis"]]
    return axes is not None and all(axis % rank > 1 for axis in axes)


def _rank(call: RecordedCall) -> int:
    """That in which the call's axes are counted."""
    return max(each.ndim for each in (call.tensors[0], *call.results.values()))


def _same(size: int, other: int) -> bool:
    return size is other or size == other
