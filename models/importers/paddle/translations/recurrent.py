"""Paddle 2's ops on padded sequences, `rnn` and `viterbi_decode`, which run here on ragged ones."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .....ops.checks import expect_shape
from .....ops.errors import InputError, quote
from .....ops.registry import find_op
from .....ops.sizes import FREE, all_known
from .....ops.tensor import Constant, Tensor
from ....layers.recurrent import GRU, LSTM
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from .shapes import cut, merge_axes

_SWAP = [1, 0, 2]
_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}
_KEEP_ZEROS = ("broadcast_like", "slice", "squeeze", "transpose")


@translates("rnn", lod_from=())
def rnn(op: PaddleOp) -> Results:
    mode, width = op.attr("mode", "LSTM"), op.attr("hidden_size", 100)
    layers, directions = op.attr("num_layers", 1), 1 + op.attr("is_bidirec", False)
    if mode not in _GATES:
        raise Unsupported(f"mode={quote(mode)}")
    x = op.emit("transpose", op.input("Input"), axes=_SWAP)
    states, lengths = op.inputs("PreState"), lengths_in(op, "SequenceLength")
    if len(states) != 1 + (mode == "LSTM"):
        raise InputError(f"{len(states)} tensor(s) cannot be the PreState of the mode {mode}")
    for state in states:
        expect_shape(state, "PreState", (layers * directions, FREE, width), "[cells, B, H]")

    rows, outputs, finals = op.draft.padding.unpad(x, lengths), [], []
    for number, weights in enumerate(_cells(op, layers * directions, _GATES[mode] * width)):
        is_reverse = number % directions == 1
        firsts = [op.emit("squeeze", cut(op, e, 0, number, number + 1), axes=[0]) for e in states]
        starts = [] if all(_is_zero(op, each) for each in firsts) else firsts
        steps = _run_cell(op, mode, rows, weights, starts, is_reverse)
        ends = [
            op.emit("sequence_first_step" if is_reverse else "sequence_last_step", e) for e in steps
        ]
        if starts and lengths:
            is_empty = op.emit("equal", lengths, op.filled([], 0, lengths.dtype.name))
            is_empty = op.emit("unsqueeze", is_empty, axes=[1])
            ends = [op.emit("where", is_empty, *pair) for pair in zip(starts, ends, strict=True)]
        finals.append(ends)
        outputs.append(steps[0])
        if len(outputs) == directions:
            rows, outputs = op.emit("concat", outputs, axis=1) if is_reverse else steps[0], []
    out = op.draft.padding.pad(rows, lengths, x.shape[1])
    stacks = [op.emit("stack", list(kind), axis=1) for kind in zip(*finals, strict=True)]
    out, *stacks = (op.emit("transpose", each, axes=_SWAP) for each in (out, *stacks))
    return {"Out": out, "State": stacks}


def lengths_in(op: PaddleOp, slot: str) -> Tensor | None:
    """As a vector, and from before any cast, so that two ops can be seen to have the same."""
    if (lengths := op.optional(slot)) is None:
        return None
    while (call := op.draft.producers.get(lengths)) and call.op.name == "cast":
        if call.tensors[0].dtype.kind != "i":
            break
        lengths = call.tensors[0]
    return merge_axes(op, op.dense(lengths), 0, lengths.ndim)


def _cells(op: PaddleOp, count: int, gates: int) -> Iterator[list[Tensor]]:
    """W_ih, W_hh, b_ih and b_hh of each cell. The list has all matrices before any bias."""
    weights = op.inputs("WeightList")
    if count < 1 or len(weights) != 4 * count:
        raise InputError(f"WeightList must have 4 tensors for each of {count} cell(s)")
    if not all(isinstance(each, Constant) for each in weights):
        raise Unsupported("weights computed at run time")
    for start in range(0, 2 * count, 2):
        cell = [*weights[start : start + 2], *weights[2 * count + start :][:2]]
        for each, shape in zip(cell, [(gates, FREE)] * 2 + [(gates,)] * 2, strict=True):
            expect_shape(each, "WeightList", shape, "a row for each gate of each unit")
        yield cell


def _run_cell(
    op: PaddleOp,
    mode: str,
    rows: Tensor,
    weights: Sequence[Tensor],
    starts: Sequence[Tensor],
    is_reverse: bool,
) -> list[Tensor]:
    """Each kind of state at every row, the hidden one first."""
    arrays = [each.data for each in weights]
    attrs: dict[str, Any] = {"is_reverse": is_reverse}
    if mode in ("LSTM", "GRU"):  # whose weights are laid out as PyTorch's
        names = ("weight_ih_l0", "weight_hh_l0", "bias_ih_l0", "bias_hh_l0")
        sizes = arrays[0].shape[1], arrays[1].shape[1]
        layer = (LSTM if mode == "LSTM" else GRU)(
            *sizes, weights=dict(zip(names, arrays, strict=True))
        )
        projection, given = layer.passes[0].projection, layer.passes[0].weights
        name = f"dynamic_{mode.lower()}"
        attrs |= (
            {"use_peepholes": False}
            if mode == "LSTM"
            else {"origin_mode": True, "reset_after": True}
        )
    else:
        projection = Constant.of(arrays[0].T)
        given = {"weight": Constant.of(arrays[1].T), "bias": Constant.of(np.add(*arrays[2:])[None])}
        name, attrs["activation"] = "dynamic_rnn", mode.removeprefix("RNN_").lower()
    inputs = {
        "x": op.emit("fc", rows, projection),
        **given,
        **dict(zip(("h_0", "c_0"), starts, strict=False)),
    }
    return op.emit_all(name, *find_op(name).arguments_from(inputs), **attrs)


def _is_zero(op: PaddleOp, value: Tensor) -> bool:
    while (call := op.draft.producers.get(value)) and call.op.name in _KEEP_ZEROS:
        value = call.tensors[0]
    return isinstance(value, Constant) and not value.data.any()


@translates("viterbi_decode", lod_from=())
def viterbi_decode(op: PaddleOp) -> Results:
    x, steps = op.input("Input"), op.input("Transition")
    expect_shape(x, "Input", (FREE,) * 3, "[B, T, K]")
    if steps.ndim != 2 or not all_known(steps.shape):
        raise InputError("Transition must be [K, K], for a fixed K")
    tags, lengths = steps.shape[0], lengths_in(op, "Length") or op.input("Length")
    if op.attr("include_bos_eos_tag", True):
        first, last = cut(op, steps, 0, tags - 1, tags), cut(op, steps, 0, tags - 2, tags - 1)
    else:
        first = last = op.filled([1, tags], 0, steps.dtype.name)
    transition = op.emit("concat", [first, last, steps], axis=0)
    rows = op.draft.padding.unpad(x, lengths)
    path, scores = op.emit_all("crf_decoding", rows, transition, return_score=True)
    path = op.emit("sequence_pad", op.emit("squeeze", path, axes=[1]), op.filled([1], 0, "int64"))
    # Paddle scores an empty sequence by its first step of padding.
    opening = op.emit("add", op.emit("squeeze", cut(op, op.dense(x), 1, 0, 1), axes=[1]), first)
    is_empty = op.emit("equal", lengths, op.filled([], 0, lengths.dtype.name))
    best = op.emit("reduce_max", opening, axes=[1])
    scores = op.emit("where", is_empty, best, scores)
    return {"Scores": scores, "Path": path}
