"""Ops on ragged tensors. Most are ours under other names."""

from typing import Any

from .....ops.errors import InputError
from .....ops.sizes import is_free, show
from .....ops.tensor import Tensor
from ..draft import Unsupported
from ..paddle_op import PaddleOp, Results, translates
from .shapes import merge_axes

_ACTIVATION_CODES = {0: "identity", 1: "sigmoid", 2: "tanh", 3: "relu"}


def _renamed(
    op_type: str,
    inputs: str,
    outputs: str = "Out",
    *,
    ours: str = "",
    ragged: str = "X",
    lod_from: str = "",
    **attrs: tuple[str, Any],
) -> None:
    """Enter an op that differs from one of ours in its names alone.

    `inputs` and `outputs` are Paddle's slots in our order, and each of our `attrs` is given as
    Paddle's name and default. The outputs take the LoD of the first input, or of `lod_from`.
    """

    @translates(op_type, ragged=tuple(ragged.split()), lod_from=(lod_from or inputs.split()[0],))
    def translate(op: PaddleOp) -> Results:
        tensors = [op.optional(slot) for slot in inputs.split()]
        given = {name: op.attr(*theirs) for name, theirs in attrs.items()}
        results = op.emit_all(ours or op_type, *tensors, **given)
        return dict(zip(outputs.split(), results, strict=True))


_renamed("sequence_softmax", "X")
_renamed("sequence_reverse", "X", "Y")
_renamed("sequence_reshape", "X", new_dim=("new_dim", 0))
_renamed("sequence_slice", "X Offset Length")
_renamed("sequence_expand", "X Y", ragged="Y", ref_level=("ref_level", -1))
_renamed("sequence_expand_as", "X Y", ragged="Y", lod_from="Y")
_renamed("sequence_scatter", "X Ids Updates", ragged="Ids Updates")
_renamed("sequence_enumerate", "X", win_size=("win_size", 0), pad_value=("pad_value", 0))
_renamed("row_conv", "X Filter")
_renamed(
    "lstm_unit", "X C_prev", "H C", ours="lstm_gates", ragged="", forget_bias=("forget_bias", 0.0)
)
_renamed(
    "lstm",
    "Input Weight Bias H0 C0",
    "Hidden Cell",
    ours="dynamic_lstm",
    ragged="Input",
    use_peepholes=("use_peepholes", True),
    is_reverse=("is_reverse", False),
    gate_activation=("gate_activation", "sigmoid"),
    cell_activation=("cell_activation", "tanh"),
    candidate_activation=("candidate_activation", "tanh"),
)
_renamed(
    "gru",
    "Input Weight Bias H0",
    "Hidden",
    ours="dynamic_gru",
    ragged="Input",
    is_reverse=("is_reverse", False),
    origin_mode=("origin_mode", False),
    gate_activation=("gate_activation", "sigmoid"),
    candidate_activation=("activation", "tanh"),
)


@translates("lstmp", ragged=("Input",))
def lstmp(op: PaddleOp) -> Results:
    tensors = [op.optional(slot) for slot in ("Input", "Weight", "ProjWeight", "Bias", "H0", "C0")]
    attrs: dict[str, Any] = {
        "use_peepholes": op.attr("use_peepholes", True),
        "is_reverse": op.attr("is_reverse", False),
        "gate_activation": op.attr("gate_activation", "sigmoid"),
    }
    for name in ("cell_activation", "candidate_activation", "proj_activation"):
        attrs[name] = op.attr(name, "tanh")
    if attrs["proj_activation"] != "identity":  # Paddle then applies the cell's by mistake
        attrs["proj_activation"] = attrs["cell_activation"]
    for name in ("cell_clip", "proj_clip"):
        attrs[name] = bound if (bound := op.attr(name, 0.0)) > 0 else None
    results = op.emit_all("dynamic_lstmp", *tensors, **attrs)
    return dict(zip(("Projection", "Cell"), results, strict=True))


@translates("gru_unit")
def gru_unit(op: PaddleOp) -> Results:
    tensors = [op.optional(slot) for slot in ("Input", "HiddenPrev", "Weight", "Bias")]
    codes = {
        name: op.attr(name, code) for name, code in (("activation", 2), ("gate_activation", 1))
    }
    activations = {name: _ACTIVATION_CODES.get(code, code) for name, code in codes.items()}
    results = op.emit_all(
        "gru_unit", *tensors, **activations, origin_mode=op.attr("origin_mode", False)
    )
    return dict(zip(("Hidden", "ResetHiddenPrev", "Gate"), results, strict=True))


@translates("sequence_pool", ragged=("X",), pools=True)
def sequence_pool(op: PaddleOp) -> Results:
    pool_type, pad_value = op.attr("pooltype", "AVERAGE"), op.attr("pad_value", 0.0)
    results = op.emit_all("sequence_pool", op.input(), pool_type=pool_type, pad_value=pad_value)
    return dict(zip(("Out", "MaxIndex"), results, strict=False))


@translates("sequence_pool_grad", ragged=("X",))
def sequence_pool_grad(op: PaddleOp) -> Results:
    op.optional("MaxIndex")  # ours finds the maxima again
    tensors, pool_type = (op.input(), op.input("Out@GRAD")), op.attr("pooltype", "AVERAGE")
    return {"X@GRAD": op.emit("sequence_pool_grad", *tensors, pool_type=pool_type)}


@translates("sequence_expand_grad", ragged=("Y",))
def sequence_expand_grad(op: PaddleOp) -> Results:
    op.optional("Out")
    tensors = [op.input(slot) for slot in ("X", "Y", "Out@GRAD")]
    return {"X@GRAD": op.emit("sequence_expand_grad", *tensors, ref_level=op.attr("ref_level", -1))}


@translates("sequence_conv", ragged=("X",))
def sequence_conv(op: PaddleOp) -> Tensor:
    if op.attr("paddingTrainable", False):
        raise Unsupported("paddingTrainable")
    if op.attr("contextStride", 1) != 1:
        raise Unsupported("a contextStride other than 1")
    op.optional("PaddingData")  # read only if it is trainable
    size, start = op.attr("contextLength", 0), op.attr("contextStart", 0)
    tensors = op.input(), op.input("Filter")
    return op.emit("sequence_conv", *tensors, filter_size=size, padding_start=start)


@translates("sequence_concat", ragged=("X",))
def sequence_concat(op: PaddleOp) -> Tensor:
    return op.emit("sequence_concat", op.inputs("X"))


@translates("sequence_erase", ragged=("X",))
def sequence_erase(op: PaddleOp) -> Tensor:
    return op.emit("sequence_erase", op.input(), tokens=op.attrs("tokens", int))


@translates("sequence_pad", ragged=("X",), lod_from=())
def sequence_pad(op: PaddleOp) -> Results:
    pad_value, steps = op.input("PadValue"), op.attr("padded_length", -1)
    pad_value = pad_value if pad_value.ndim else merge_axes(op, pad_value, 0, 0)
    out, length = op.emit_all(
        "sequence_pad", op.input(), pad_value, maxlen=None if steps == -1 else steps
    )
    return {"Out": out, "Length": length}


@translates("sequence_unpad", lod_from=())
def sequence_unpad(op: PaddleOp) -> Tensor:
    return _unpadded(op, op.input(), "Length")


def _unpadded(op: PaddleOp, padded: Tensor, length_slot: str) -> Tensor:
    length = op.input(length_slot)
    return op.emit("sequence_unpad", padded, merge_axes(op, length, 0, length.ndim))


@translates("sequence_mask", lod_from=())
def sequence_mask(op: PaddleOp) -> Results:
    x, dtype = op.input(), op.dtype("out_dtype", "int64")
    steps, *_ = op.sizes("maxlen", "MaxLenTensor") or (-1,)
    if not is_free(steps):
        return {"Y": op.emit("sequence_mask", x, maxlen=None if steps < 0 else steps, dtype=dtype)}
    lengths = op.emit("unsqueeze", op.cast(op.dense(x), "int64"), axes=[-1])
    return {"Y": op.cast(op.emit("less", op.draft.sizes.positions(steps), lengths), dtype)}


@translates("lod_reset")
def lod_reset(op: PaddleOp) -> Tensor:
    x, y = op.input(), op.optional("Y")
    if op.attr("append", False) and x.levels and not (y and y.levels):
        raise Unsupported("append, to a tensor that has a LoD")
    return op.emit("lod_reset", x, y, target_lod=None if y else op.attrs("target_lod", int))


@translates("crf_decoding", ragged=("Emission",), lod_from=("Emission",))
def crf_decoding(op: PaddleOp) -> Results:
    scores, transition, label = op.input("Emission"), op.input("Transition"), op.optional("Label")
    if not op.optional("Length"):
        return {"ViterbiPath": op.emit("crf_decoding", scores, transition, label)}
    rows, label = _unpadded(op, scores, "Length"), label and _unpadded(op, label, "Length")
    path = op.emit("crf_decoding", rows, transition, label)
    padded = op.draft.padding.pad(path, op.input("Length"), scores.shape[1])
    return {"ViterbiPath": op.emit("squeeze", padded, axes=[2])}


@translates("edit_distance", ragged=("Hyps", "Refs"), lod_from=())
def edit_distance(op: PaddleOp) -> Results:
    tensors = [
        _unpadded(op, op.input(slot), f"{slot}Length")
        if op.optional("HypsLength")
        else op.input(slot)
        for slot in ("Hyps", "Refs")
    ]
    out, count = op.emit_all("edit_distance", *tensors, normalized=op.attr("normalized", False))
    return {"Out": out, "SequenceNum": count}


@translates("ctc_align", ragged=("Input",))
def ctc_align(op: PaddleOp) -> Results:
    if op.optional("InputLength"):
        raise Unsupported("the input 'InputLength'")
    ids, blank, producer = op.input("Input"), op.attr("blank", 0), op.producer("Input")
    if ids.ndim != 2 or ids.shape[1] != 1:
        raise InputError(f"Input must be [T, 1], but is {show(ids.shape)}")
    merges = op.attr("merge_repeated", True)
    if merges and producer and producer.type == "top_k" and producer.input().dtype.kind == "f":
        return {"Output": op.emit("ctc_greedy_decoder", producer.input(), blank=blank)}
    # Paddle compares only an id's low 32 bits with the blank, so wider ids are refused.
    classes = op.cast(op.cast(ids, "int32"), "int64")
    classes = _blank_repeats(op, classes, blank) if merges else classes
    return {"Output": op.emit("sequence_erase", op.cast(classes, ids.dtype.name), tokens=[blank])}


def _blank_repeats(op: PaddleOp, ids: Tensor, blank: int) -> Tensor:
    """`ids`, with `blank` for each that repeats the one before. Paddle starts from -1."""
    backwards = op.emit("sequence_reverse", ids)
    pairs = op.emit("sequence_enumerate", backwards, win_size=2, pad_value=-1)
    before = op.emit("slice", pairs, axes=[1], starts=[1], ends=[2])
    gap = op.emit("absolute", op.emit("subtract", backwards, before))
    changes = op.emit("minimum", gap, op.filled([], 1, "int64"))
    kept = op.emit("multiply", op.emit("scale", backwards, bias=float(-blank)), changes)
    return op.emit("sequence_reverse", op.emit("scale", kept, bias=float(blank)))
