"""Seeded random calls of every op, for property tests."""

# ruff: noqa: C408  (`dict(x=...)` reads as the call that it stands for)

import math
import typing

import numpy as np

from lodserve import LoDTensor, ops
from lodserve.ops.lod import Level


class Draw:
    """Random parts of a call. In some calls the floats tie, or hold NaN or infinity."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.float = self.one_of("float32", "float32", "float64")
        self.int = self.one_of("int64", "int32")
        self.any = self.one_of(self.float, self.int)
        self.item = (
            "bool" if np.random.default_rng([9, *np.ravel(seed)]).integers(4) == 0 else self.any
        )
        self.odd = self.one_of([], [], [np.nan], [np.nan, np.inf, -np.inf])
        self.ties = self.one_of(False, False, True)
        self.count = self.one_of(0, 1, 1, 2, 3, 3, 7, 7, 30)  # sequence_expand can leave none
        self.width = self.one_of(0, 1, 1, 2, 3, 3, 5, 17)
        self.row = self.one_of((), (self.width,), (self.width,), (2, self.width))
        self.shape = tuple(self.one_of(0, 1, 1, 2, 3, 3, 4, 5) for _ in range(self.upto(3) + 1))

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def upto(self, most):
        return int(self.rng.integers(most + 1))

    def maybe(self, value):
        return self.one_of(value, None)

    def axis(self):
        return self.upto(2 * len(self.shape) - 1) - len(self.shape)

    def axes(self):
        return list({axis % len(self.shape): axis for axis in (self.axis(), self.axis())}.values())

    def signal_shape(self):
        return self.one_of(0, 1, 2, 2, 3), self.upto(11) + 1, self.upto(11) + 1

    def lengths(self, count=None):
        pool = self.one_of([0, 1, 2, 5], [0, 1, 2, 5], [1, 3, 4], [0], [0, 1, 3, 3, 17, 70])
        return self.rng.choice(pool, self.count if count is None else count)

    def dense(self, *shape, dtype=None):
        dtype = dtype or self.float
        if dtype == "bool":
            return np.array(self.rng.random(shape) < 0.5)
        if dtype.startswith("int"):
            return self.rng.integers(-3, 6, shape).astype(dtype)
        x = self.rng.normal(size=shape)
        x = np.array(np.round(x) if self.ties else x, dtype)
        if self.odd and x.size:
            x.flat[self.rng.integers(x.size, size=2)] = self.rng.choice(self.odd, 2)
        return x

    def weight(self, *shape):
        return self.rng.normal(0, 0.3 / math.sqrt(max((*shape, 1))), shape).astype(self.float)

    def ragged(self, *row, dtype=None, lengths=None, nested=False):
        levels = [self.lengths() if lengths is None else lengths]
        if nested and self.upto(1):
            first = self.upto(len(levels[0]))
            levels.insert(0, [first, 0, len(levels[0]) - first])
        data = self.dense(levels[-1].sum(), *row, dtype=dtype)
        return LoDTensor.trusted(data, tuple(map(Level.from_lengths, levels)))

    def tensor(self, dtype=None):
        """A tensor of `self.shape`, with a LoD or without."""
        rows = self.shape[0]
        lod = self.maybe([0, self.upto(rows), rows])
        return LoDTensor(self.dense(*self.shape, dtype=dtype), lod)

    def choices(self, op):
        """A value for each attr that is a flag or one of some words."""
        flags = [name for name, kind in typing.get_type_hints(op.rule).items() if kind is bool]
        words = {name: op.attrs.choices(name) for name in op.attrs.parameters}
        drawn = {name: self.one_of(*each) for name, each in words.items() if each}
        return drawn | {name: self.one_of(False, True) for name in flags}


def expansion(d, dtype):
    y, ref_level = d.ragged(1, dtype=d.item, nested=True), d.one_of(-1, 0)
    units = y.levels[ref_level].count
    dense, ragged = d.dense(units, *d.row, dtype=dtype), d.lengths(units) % 6
    x = d.one_of(dense, d.ragged(*d.row, dtype=dtype, lengths=ragged))
    return dict(x=x, y=y, ref_level=ref_level)


def expansion_grad(d):
    call = expansion(d, d.float)
    return call | dict(out_grad=d.dense(*ops.sequence_expand(**call, backend="numpy").shape))


def broadcast_like(d):
    like, like_axis, axis, shape = d.tensor(d.item), d.axis(), d.axis(), list(d.shape)
    shape[axis] = d.one_of(1, 1, d.shape[like_axis])
    return dict(x=d.dense(*shape, dtype=d.item), like=like, axis=axis, like_axis=like_axis)


def slices(d):
    x = d.ragged(*d.row, dtype=d.item)
    offset = d.rng.integers(x.levels[0].lengths + 1)
    length = d.rng.integers(x.levels[0].lengths - offset + 1)
    return dict(x=x, offset=offset[:, None].astype(d.int), length=length[:, None].astype(d.int))


def places(d):
    x = d.ragged(*d.row, dtype=d.item, nested=True)
    lengths = x.levels[-1].lengths
    level = Level.from_lengths(d.lengths() * (lengths > 0))
    inside = d.rng.integers(level.spread(lengths) + d.one_of(0, 0, 0, 0, 1)).astype(d.int)
    levels = (*d.one_of((), x.levels[:-1]), level)
    return dict(x=x, indices=LoDTensor.trusted(d.one_of(inside, inside[:, None]), levels))


def scatter(d):
    updates = d.ragged(1)
    index = LoDTensor.trusted(d.rng.integers(4, size=updates.shape).astype(d.int), updates.levels)
    return dict(x=d.dense(d.count, 4), index=index, updates=updates)


def lod_reset(d):
    y = d.ragged(1, nested=True)
    source = d.one_of(dict(y=y), dict(y=np.array(y.lod[-1], d.int)), dict(target_lod=y.lod[-1]))
    return dict(x=d.dense(y.shape[0], *d.row, dtype=d.item), **source)


def embedding(d):
    ids = d.one_of(d.tensor(d.int), d.ragged(1, dtype=d.int, nested=True))
    x = LoDTensor.trusted(np.abs(ids.data), ids.levels)
    return dict(x=x, weight=d.dense(6, d.width), padding_idx=d.one_of(None, 0, 2, -1))


def matmul(d):
    k, flips = d.width, d.choices(ops.matmul)
    x = d.one_of((k,), (d.upto(3), k), (2, 3, k))
    y = d.one_of((k,), (k, d.upto(3)), (2, k, 3), (3, 1, k, 2))
    x, y = (
        d.dense(*shape[:-2], *shape[-2:][:: -1 if flip else 1])
        for shape, flip in zip((x, y), flips.values(), strict=True)
    )
    return dict(x=x, y=y, **flips)


def recurrence(d, gates):
    """Odd activations let a state grow without bound, so half of the calls have the usual ones."""
    usual = dict(gate_activation="sigmoid", candidate_activation="tanh")
    lengths, activations = d.one_of((d.lengths(), usual), (d.lengths() % 4, {}))
    x = d.ragged(gates * d.width, lengths=lengths)
    return dict(x=x, weight=d.weight(d.width, gates * d.width), **activations)


def dynamic_lstm(d):
    blocks = d.one_of(4, 7)
    states = d.one_of({}, dict(h_0=d.weight(d.count, d.width), c_0=d.dense(d.count, d.width)))
    bias = d.weight(1, blocks * d.width)
    return recurrence(d, 4) | states | dict(bias=bias, use_peepholes=blocks == 7)


def dynamic_lstmp(d):
    size = d.one_of(0, 1, 2, 2, 5, 70)
    call = dynamic_lstm(d) | dict(h_0=None, weight=d.weight(size, 4 * d.width))
    if "c_0" in call:
        call["h_0"] = d.weight(d.count, size)
    clips = dict(cell_clip=d.maybe(0.5), proj_clip=d.maybe(0.05))
    return call | clips | dict(proj_weight=d.weight(d.width, size))


def sliding(d):
    size = d.upto(4) + 1
    sides = [d.upto(size - 1), d.upto(size - 1)]
    padding = d.one_of(0, sides[0], sides, sides, "same", "valid")
    return signal(d) | dict(kernel_size=size, stride=d.maybe(d.upto(4) + 1), padding=padding)


def signal(d):
    return dict(x=d.one_of(d.dense(*d.signal_shape()), d.ragged(d.width)))


def convolution(d):
    size, groups, each = d.upto(3) + 1, d.one_of(1, 1, 2, 5), d.one_of(1, d.width)
    filters = groups * d.one_of(1, 3, 3, 50)
    padding = d.one_of(None, None, d.upto(4), [d.upto(4), d.upto(4)], "same", "valid")
    return dict(
        x=d.ragged(groups * each),
        filter_size=size,
        weight=d.weight(size * each, filters),
        bias=d.maybe(d.weight(filters)),
        padding_start=d.maybe(d.upto(8) - 5) if padding is None else None,
        stride=d.one_of(1, 1, 2, 5),
        dilation=d.one_of(1, 1, 3),
        groups=groups,
        padding=padding,
    )


def windows_over_images(d, channels):
    paddings = [d.upto(2) for _ in range(4)]
    return dict(
        x=d.dense(d.one_of(0, 1, 2, 3), channels, d.upto(6) + 1, d.one_of(1, 4, 7, 19, 70)),
        strides=d.maybe([d.upto(2) + 1, d.upto(2) + 1]),
        paddings=d.one_of(paddings, paddings, "same", "same", "valid"),
    )


def conv2d(d):
    groups, seen, each = d.one_of(1, 1, 2, 3), d.one_of(1, 1, 2, 5), d.one_of(1, 1, 2, 7)
    return dict(
        windows_over_images(d, groups * seen),
        weight=d.weight(groups * each, seen, *d.one_of((1, 1), (3, 3), (1, 2), (2, 5))),
        bias=d.maybe(d.weight(groups * each)),
        dilations=d.maybe([d.upto(1) + 1, d.upto(1) + 1]),
        groups=groups,
    )


def binary(d, dtype):
    shape = [d.one_of(size, size, 1) for size in d.shape[d.upto(len(d.shape)) :]]
    return dict(x=d.tensor(dtype), y=d.dense(*shape, dtype=dtype))


def choice(d):
    condition, y = (binary(d, dtype)[d.one_of("x", "y")] for dtype in ("bool", d.item))
    return dict(condition=condition, x=d.tensor(d.item), y=y)


def gather(d):
    size = d.shape[axis := d.axis()]
    indices = d.rng.integers(-size, size or 1, d.one_of((), (0,), (3,), (3, 2))).astype(d.int)
    lod = d.maybe([0, 0, len(indices)]) if indices.ndim else None
    return dict(x=d.tensor(d.item), indices=LoDTensor(indices, lod), axis=axis)


def reduction(d, dtype):
    return dict(x=d.tensor(dtype), axes=d.one_of(None, [], d.axes(), d.axes()))


def layer_norm(d):
    axis = d.axis()
    weight, bias = (d.maybe(d.weight(*d.shape[axis:])) for _ in range(2))
    given = dict(x=d.tensor(), weight=weight, bias=bias, residual=d.maybe(d.dense(*d.shape)))
    return dict(given, axis=axis, epsilon=d.one_of(1e-3, 0.5))


def attention(d):
    heads, causal, window = d.one_of(1, 2, 3), d.one_of(False, True), d.one_of(None, None, 0, 1, 20)
    if causal or window is not None:
        d.odd = []  # whether it passes a mask is left open
    lengths = d.lengths()
    key_lengths = d.one_of(lengths, d.lengths())
    return dict(
        query=d.ragged(heads * d.width, lengths=lengths),
        key=d.ragged(heads * d.width, lengths=key_lengths),
        value=d.ragged(heads * d.one_of(d.width, d.width, 7), lengths=key_lengths),
        relative_bias=d.maybe(9 * d.weight(d.one_of(1, 5, 41), heads)),
        num_heads=heads,
        causal=causal,
        window=window,
        scale=d.one_of(None, None, 0.125, -0.25),
    )


def positions(d):
    blank = d.maybe(d.upto(2))
    x = d.ragged(*d.one_of((), (1,)), dtype=d.int) if blank is not None else d.ragged(*d.row)
    return dict(x=x, start=d.upto(2), padding_idx=blank)


def rotary(d):
    heads = d.one_of(1, 2, 3)
    x = d.ragged(heads * 2 * d.width)
    places = d.rng.integers(5, size=x.shape[0]).astype(d.int)
    return dict(x=x, positions=places, table=d.dense(5, 2 * d.width), num_heads=heads)


def crf_decoding(d):
    x = d.ragged(d.width, lengths=d.lengths(d.one_of(1, 5, 60)))
    label = d.maybe(d.dense(x.shape[0], 1, dtype=d.int))
    transition = d.dense(d.width + 2, d.width)
    return dict(x=x, transition=transition, label=label, return_score=d.maybe(True))


def cuts(d):
    axes = d.axes()
    starts, ends = ([d.one_of(0, 1, 2, -1, -2, -9, 2**62) for _ in axes] for _ in range(2))
    return dict(x=d.tensor(d.item), axes=axes, starts=starts, ends=ends)


def tokens(d):
    return d.dense(d.upto(5), dtype="int64").tolist()


def edit_distance(d):
    x, y = (d.ragged(1, dtype=d.int, lengths=d.lengths(d.count + 1)) for _ in range(2))
    return dict(x=x, y=y, ignored_tokens=d.maybe(tokens(d)))


# For each group of ops, the arguments of a call. Flags and words that it lacks are drawn as well.
CALLS = {
    "sequence_pool": lambda d: dict(x=d.ragged(*d.row, nested=True), pad_value=d.one_of(0, 0.1)),
    "sequence_first_step sequence_last_step": lambda d: dict(
        x=d.ragged(*d.row, dtype=d.one_of(d.float, d.item), nested=True)
    ),
    "sequence_pool_grad": lambda d: dict(
        x=d.ragged(*d.row, nested=True), out_grad=d.dense(d.count, *d.row)
    ),
    "sequence_softmax": lambda d: dict(x=d.ragged(*d.one_of((), (1,), d.row), nested=True)),
    "sequence_expand": lambda d: expansion(d, d.item),
    "sequence_expand_grad": expansion_grad,
    "sequence_expand_as": lambda d: dict(x=d.dense(d.count, *d.row, dtype=d.item), y=d.ragged(1)),
    "sequence_concat": lambda d: dict(
        x=[d.ragged(*d.row, dtype=d.item) for _ in range(d.upto(2) + 1)]
    ),
    "sequence_reverse drop_lod": lambda d: dict(x=d.ragged(*d.row, dtype=d.item)),
    "sequence_slice": slices,
    "sequence_length": lambda d: dict(x=d.ragged(*d.row, dtype=d.item, nested=True)),
    "sequence_truncate": lambda d: dict(
        x=d.ragged(*d.row, dtype=d.item, nested=True), maxlen=d.one_of(0, 1, 2, 4, 2**31 - 1)
    ),
    "sequence_trim": lambda d: dict(
        x=d.ragged(*d.row, dtype=d.item), first=d.one_of(0, 1, 3), last=d.one_of(0, 1, 2, 2**31 - 1)
    ),
    "sequence_from_dense": lambda d: dict(
        x=d.dense(d.count, d.one_of(1, 2, 5), *d.row, dtype=d.item)
    ),
    "sequence_top_k": lambda d: dict(
        x=d.ragged(*d.one_of((), (1,)), dtype=d.any, nested=True), k=d.one_of(0, 1, 2, 4, 20, 99)
    ),
    "sequence_gather": places,
    "hash_bucket": lambda d: dict(x=d.tensor(d.int), num_buckets=d.one_of(1, 7, 64, 2**63 - 1)),
    "sequence_pad": lambda d: dict(
        x=d.ragged(*d.row, dtype=d.item),
        pad_value=d.dense(*d.one_of((1,), d.row), dtype=d.item),
        maxlen=d.maybe(70),
    ),
    "sequence_pad_like": lambda d: dict(
        x=d.ragged(*d.row, dtype=d.item, lengths=d.lengths() % 6),
        pad_value=d.dense(*d.one_of((1,), d.row), dtype=d.item),
        like=d.dense(d.count, 6, dtype=d.int),
    ),
    "arange": lambda d: dict(x=np.full(d.one_of((), (1,)), d.upto(5), d.int)),
    "broadcast_like": broadcast_like,
    "reshape_like": lambda d: dict(
        x=d.dense(d.count * 3, 4, dtype=d.item),
        like=[d.dense(d.count, 3), d.dense(d.count, 3, dtype=d.int)],
        shape=d.one_of([1, 2, 2], [2, 1, 2], [1, 1, -1 if d.count else 4]),
        axes=[0, 1],
        like_axes=[0, -1],
    ),
    "sequence_unpad": lambda d: dict(
        x=d.dense(d.count, 5, *d.row, dtype=d.item), length=(d.lengths() % 6).astype(d.int)
    ),
    "sequence_reshape": lambda d: dict(
        x=d.ragged(d.width, dtype=d.item, lengths=2 * d.lengths()), new_dim=d.one_of(1, 2, d.width)
    ),
    "lod_reset": lod_reset,
    "sequence_mask": lambda d: dict(x=d.tensor(d.int), maxlen=d.maybe(d.upto(6))),
    "sequence_enumerate": lambda d: dict(
        x=d.ragged(1, dtype=d.int), win_size=d.upto(5) + 1, pad_value=d.one_of(0, -7)
    ),
    "sequence_erase": lambda d: dict(x=d.ragged(1, dtype=d.int, nested=True), tokens=tokens(d)),
    "sequence_scatter": scatter,
    "edit_distance": edit_distance,
    "sequence_conv": convolution,
    "row_conv": lambda d: dict(x=d.ragged(d.width), weight=d.dense(d.upto(6), d.width)),
    "conv2d": conv2d,
    "im2sequence": lambda d: dict(
        windows_over_images(d, d.width), kernel_size=[d.upto(2) + 1, d.upto(2) + 1]
    ),
    "embedding": embedding,
    "fc": lambda d: dict(
        x=d.one_of(d.tensor(), d.dense(2, d.shape[-1])),
        weight=d.weight(d.shape[-1], d.width),
        bias=d.maybe(d.weight(d.width)),
    ),
    "matmul": matmul,
    "lstm_unit": lambda d: dict(
        x=d.dense(d.shape[0], 3),
        hidden_prev=d.dense(d.shape[0], d.width),
        cell_prev=d.dense(d.shape[0], d.width),
        weight=d.weight(3 + d.width, 4 * d.width),
        bias=d.maybe(d.weight(4 * d.width)),
        forget_bias=d.one_of(0, 1.5),
    ),
    "lstm_gates": lambda d: dict(
        x=d.dense(d.shape[0], 4 * d.width),
        cell_prev=d.dense(d.shape[0], d.width),
        forget_bias=d.one_of(0, 1.5),
    ),
    "gru_unit": lambda d: dict(
        x=d.dense(d.shape[0], 3 * d.width),
        hidden_prev=d.dense(d.shape[0], d.width),
        weight=d.weight(d.width, 3 * d.width),
        bias=d.maybe(d.weight(1, 3 * d.width)),
    ),
    "dynamic_lstm": dynamic_lstm,
    "dynamic_lstmp": dynamic_lstmp,
    "dynamic_rnn": lambda d: dict(
        x=d.ragged(d.width),
        weight=d.weight(d.width, d.width),
        bias=d.maybe(d.weight(1, d.width)),
        h_0=d.maybe(d.weight(d.count, d.width)),
    ),
    "dynamic_gru": lambda d: dict(
        recurrence(d, 3),
        bias=d.maybe(d.weight(1, 3 * d.width)),
        h_0=d.maybe(d.weight(d.count, d.width)),
        recurrent_bias=d.maybe(d.weight(1, d.width)),
    ),
    "sequence_attention": attention,
    "sequence_positions": positions,
    "rotary_embedding": rotary,
    "crf_decoding": crf_decoding,
    "ctc_greedy_decoder": lambda d: dict(x=d.ragged(d.width), blank=d.upto(3)),
    "avg_pool1d": lambda d: sliding(d) | dict(exclusive=d.one_of(False, True)),
    "max_pool1d": sliding,
    "paddle_pool1d": lambda d: sliding(d) | dict(x=d.dense(*d.signal_shape())),
    "adaptive_avg_pool1d adaptive_max_pool1d": lambda d: dict(
        signal(d), output_size=d.one_of(1, 2, 5, 13)
    ),
    "add subtract multiply maximum minimum": lambda d: binary(d, d.any),
    "divide": lambda d: binary(d, d.float),
    "floor_divide less less_equal greater greater_equal": lambda d: binary(d, d.any),
    "equal not_equal": lambda d: binary(d, d.item),
    "logical_and logical_or": lambda d: binary(d, "bool"),
    "logical_not": lambda d: dict(x=d.tensor("bool")),
    "where": choice,
    "identity zeros_like": lambda d: dict(x=d.tensor(d.item)),
    "absolute square": lambda d: dict(x=d.tensor(d.any)),
    "power": lambda d: dict(x=d.tensor(d.any), exponent=d.one_of(0, 1, 2, 3, 0.5, -1, 1.5)),
    "silu hard_swish softplus erf sin cos": lambda d: dict(x=d.tensor()),
    "cumsum": lambda d: dict(x=d.tensor(d.any), axis=d.axis()),
    "tile": lambda d: dict(
        x=d.tensor(d.item), repeats=[d.one_of(0, 1, 1, 1, 2, 3) for _ in range(d.upto(3))]
    ),
    "top_k": lambda d: dict(x=d.tensor(d.any), k=max(d.upto(d.shape[-1]), 1)),
    "gather": gather,
    "relu sigmoid tanh gelu softsign sqrt exp log": lambda d: dict(x=d.tensor()),
    "scale": lambda d: dict(
        x=d.tensor(d.any), scale=d.one_of(1, -2, 0.1), bias=d.one_of(0, 3, 0.1)
    ),
    "cast": lambda d: dict(x=(9 * d.weight(*d.shape)).astype(d.item)),
    "clip": lambda d: dict(x=d.tensor(), min=d.maybe(-0.1), max=d.maybe(0.3)),
    "leaky_relu elu": lambda d: dict(x=d.tensor(), alpha=d.one_of(0.1, -2)),
    "reduce_sum reduce_max reduce_min": lambda d: reduction(d, d.any),
    "reduce_mean": lambda d: reduction(d, d.float),
    "argmax": lambda d: dict(x=d.tensor(d.any), axis=d.axis()),
    "softmax log_softmax": lambda d: dict(x=d.tensor(), axis=d.axis()),
    "layer_norm": layer_norm,
    "cos_sim": lambda d: dict(x=d.tensor(), y=d.dense(d.one_of(1, d.shape[0]), *d.shape[1:])),
    "reshape": lambda d: dict(
        x=d.tensor(d.item), shape=d.one_of([-1], [0, -1], [-1, 2], [-1, 0, 1], [1, *d.shape])
    ),
    "flatten": lambda d: dict(x=d.tensor(d.item), start_axis=d.axis(), stop_axis=d.axis()),
    "squeeze unsqueeze": lambda d: dict(x=d.tensor(d.item), axes=d.axes()),
    "squeeze_all": lambda d: dict(
        x=d.tensor(d.item), axes=[axis for axis, size in enumerate(d.shape) if axis and size == 1]
    ),
    "transpose": lambda d: dict(x=d.tensor(d.item), axes=d.rng.permutation(len(d.shape))),
    "slice": cuts,
    "concat stack": lambda d: dict(
        x=[d.tensor(d.item) for _ in range(d.upto(2) + 1)], axis=d.axis()
    ),
}
CALLS = {name: make for names, make in CALLS.items() for name in names.split()}


def draw_call(d, op):
    """The inputs and the attrs of a call, which is valid more often than not."""
    given = {k: v for k, v in (d.choices(op) | CALLS[op.name](d)).items() if v is not None}
    return {slot.name: given.pop(slot.name) for slot in op.inputs if slot.name in given}, given
