"""Seeded random graphs of every op, and requests to them that are often faulty."""

# ruff: noqa: C408  (`dict(x=...)` reads as the call that it stands for)

import numpy as np

from lodserve import Input, InputError, LoDTensor, compose, ops
from support.draws import CALLS, Draw

# The row shape, dtype and LoD levels of each input.
INPUTS = {
    "ids": ((1,), "int64", 1),
    "rows": ((2,), "float32", 1),
    "scores": ((1,), "float32", 1),
    "nested": ((2,), "float32", 2),
    "dense": ((2,), "float32", 0),
    "column": ((1,), "float32", 0),
    "signal": ((2, 3), "float32", 0),
    "image": ((2, 2, 3), "float32", 0),
    "flags": ((1,), "bool", 0),
    "counts": ((1,), "int64", 0),
    "lengths": ((), "int64", 0),
}
# These give row counts that no rule can infer, so every other graph starts with one.
BY_VALUES = ("sequence_erase", "ctc_greedy_decoder", "sequence_slice", "sequence_unpad")


def matrix(d, *shape):
    return d.weight(*shape).astype("float32")


def axis(d, x):
    return d.one_of(0, 1, -1, -1) if x.ndim > 1 else 0


def recurrence(d, x, gates, bias_blocks):
    x = ops.fc(x, matrix(d, x.shape[-1], gates * 2))
    return dict(x=x, weight=matrix(d, 2, gates * 2), bias=matrix(d, 1, bias_blocks * 2))


# What an op needs beyond tensors picked from the graph and flags picked at random, given its `x`.
EXTRAS = {
    "sequence_conv": lambda d, x: dict(weight=matrix(d, 3 * x.shape[-1], 2), stride=d.one_of(1, 2)),
    "row_conv": lambda d, x: dict(weight=matrix(d, 2, x.shape[-1])),
    "conv2d": lambda d, x: dict(weight=matrix(d, 2, x.shape[1], 2, 2), paddings="same"),
    "im2sequence": lambda d, x: dict(kernel_size=[1, 2]),
    "sequence_attention": lambda d, x: dict(causal=False),  # a NaN may pass a mask, or may not
    "rotary_embedding": lambda d, x: dict(table=matrix(d, 3, x.shape[-1])),
    "crf_decoding": lambda d, x: dict(transition=matrix(d, x.shape[-1] + 2, x.shape[-1])),
    "ctc_greedy_decoder": lambda d, x: dict(blank=0),
    "embedding": lambda d, x: dict(weight=matrix(d, 3, d.one_of(1, 2))),
    "fc": lambda d, x: dict(weight=matrix(d, x.shape[-1], d.one_of(1, 2))),
    "scale": lambda d, x: dict(scale=d.one_of(1, 2), bias=d.one_of(0, -1)),
    "power": lambda d, x: dict(exponent=d.one_of(2, 3)),
    "tile": lambda d, x: dict(repeats=d.one_of([2], [2, 1])),
    "top_k": lambda d, x: dict(k=1),
    "sequence_top_k": lambda d, x: dict(k=2),
    "sequence_truncate": lambda d, x: dict(maxlen=1),
    "hash_bucket": lambda d, x: dict(num_buckets=3),
    "clip": lambda d, x: dict(min=0.0),
    "cast zeros_like": lambda d, x: dict(dtype=d.one_of("float32", "float32", "int64")),
    "sequence_expand sequence_expand_grad": lambda d, x: dict(ref_level=d.one_of(-1, 0)),
    "sequence_pad": lambda d, x: dict(pad_value=[7], maxlen=d.one_of(None, 2, 3)),
    "sequence_pad_like": lambda d, x: dict(pad_value=[7], like_axis=d.upto(1)),
    "reshape_like": lambda d, x: dict(shape=[1, 1, -1], axes=[0, 1], like_axes=[0, -1]),
    "sequence_mask": lambda d, x: dict(maxlen=d.one_of(None, 2), dtype="float32"),
    "sequence_reshape": lambda d, x: dict(new_dim=d.one_of(1, 2)),
    "sequence_enumerate": lambda d, x: dict(win_size=2),
    "sequence_erase": lambda d, x: dict(tokens=[d.upto(1)]),
    "lstm_unit": lambda d, x: dict(weight=matrix(d, x.shape[-1] + 2, 8)),
    "lstm_gates": lambda d, x: dict(x=recurrence(d, x, 4, 4)["x"]),
    "dynamic_lstm": lambda d, x: dict(recurrence(d, x, 4, 7), use_peepholes=True),
    "dynamic_lstmp": lambda d, x: dict(
        recurrence(d, x, 4, 7), proj_weight=matrix(d, 2, 2), use_peepholes=True
    ),
    "dynamic_rnn": lambda d, x: recurrence(d, x, 1, 1),
    "dynamic_gru gru_unit": lambda d, x: recurrence(d, x, 3, 3),
    "avg_pool1d max_pool1d": lambda d, x: dict(kernel_size=2, padding=0),
    "paddle_pool1d": lambda d, x: dict(kernel_size=2, stride=1, padding=[0, 1]),
    "squeeze_all": lambda d, x: dict(axes=[n for n, size in enumerate(x.shape) if size == 1]),
    "adaptive_avg_pool1d adaptive_max_pool1d": lambda d, x: dict(output_size=2),
    "reduce_sum reduce_mean reduce_max reduce_min squeeze unsqueeze": lambda d, x: dict(
        axes=[axis(d, x)]
    ),
    "argmax softmax layer_norm concat stack": lambda d, x: dict(axis=axis(d, x)),
    "log_softmax cumsum gather": lambda d, x: dict(axis=axis(d, x)),
    "reshape": lambda d, x: dict(shape=d.one_of([-1], [-1, 1], [-1, 2], [0, -1])),
    "flatten": lambda d, x: dict(start_axis=d.upto(1)),
    "transpose": lambda d, x: dict(axes=d.one_of([0, 2, 1], [1, 0], [0, 1])),
    "slice": lambda d, x: dict(axes=[axis(d, x)], starts=[0], ends=[1]),
}
EXTRAS = {name: make for names, make in EXTRAS.items() for name in names.split()}


def fits(slot, symbol):
    try:
        slot.check(symbol)
    except InputError:
        return False
    return symbol.ndim > 0 and None not in symbol.declared_shape[1:]


def random_call(d, op, symbols):
    """The results of `op` on some of `symbols`, the newest most often; none if it refuses all."""

    def pick(slot):
        fitting = [each for each in symbols if fits(slot, each)]
        return d.one_of(fitting[-1], d.one_of(*fitting))

    for _ in range(20):
        given = {
            slot.name: [pick(slot), pick(slot)] if slot.variadic else pick(slot)
            for slot in op.inputs
            if not slot.constraint.is_weight and (not slot.optional or d.upto(1))
        }
        x = given[op.inputs[0].name]
        x = x[0] if op.inputs[0].variadic else x
        try:
            extras = EXTRAS[op.name](d, x) if op.name in EXTRAS else {}
            results = op(**(d.choices(op) | given | extras))
        except InputError:
            continue
        return list(results) if isinstance(results, tuple) else [results]
    return []


def random_model(seed, backend="numpy", op_names=tuple(CALLS)):
    """A few calls in a row. Successive seeds put each op in turn among them."""
    d = Draw([seed, 3])
    symbols = [Input(name, [None, *row], *rest) for name, (row, *rest) in INPUTS.items()]
    symbols = [symbols[place] for place in d.rng.permutation(len(symbols))]
    names = [d.one_of(*op_names) for _ in range(d.upto(3))]
    names.insert(d.upto(len(names)), op_names[seed // 2 % len(op_names)])
    if seed % 2:
        names = [d.one_of(*BY_VALUES), d.one_of("cast", "embedding", "drop_lod"), *names]
    for name in names:
        symbols += random_call(d, ops.find_op(name), symbols)
    return compose({"y": symbols[-1], "z": d.one_of(*symbols[-2:])}, backend=backend)


def random_request(d, model):
    """So small that wrong sizes often add up to right ones when requests are joined."""
    count = d.one_of(1, 1, 2)
    usual, inputs = d.rng.integers(3, size=count), {}
    for name, declared in model.inputs.items():
        lengths = d.one_of(usual, usual, usual, usual[::-1], d.rng.integers(3, size=count))
        levels = [[1] * count, lengths][2 - declared.lod_level :]
        rows = lengths.sum() if levels else d.one_of(count, count, usual.sum(), d.upto(2))
        shape = (rows, *declared.shape[1:])
        if declared.dtype == "int64":
            data = d.rng.integers(d.one_of(2, 2, 3, 4), size=shape)
        elif declared.dtype == "bool":
            data = d.rng.random(shape) < 0.5
        else:
            data = d.rng.normal(size=shape).astype("float32")
            data.flat[:1] = d.one_of(*[data.flat[:1]] * 9, np.nan) if data.size else ()
        inputs[name] = LoDTensor(data, lengths=levels or None)
    return inputs
