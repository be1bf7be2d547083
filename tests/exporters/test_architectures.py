"""Seeded random networks, for the faults that need two ops: a runtime fuses, folds and reuses."""

import numpy as np
import pytest

from lodserve import Input, LoDTensor, compose, ops
from support.cases import MODEL_TOLERANCES, assert_outputs
from support.onnx_runtime import OnnxModel, checked_export

WIDTH = 6
BATCHES = [[3], [0], [4, 0, 1, 7], [0, 0], [2] * 40 + [0, 90]]


def layers(rng):
    """Functions from ragged `[T, WIDTH]` tensors to another with the same LoD."""

    def weight(*shape):
        return rng.normal(0, 0.2, shape).astype("float32")

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    def dense(x, width=WIDTH):
        return ops.fc(x, weight(x.shape[1], width)) + weight(width)

    def pooled(x):
        kind = one_of("sum", "average", "sqrt", "max", "first", "last")
        return ops.tanh(ops.sequence_pool(x, pool_type=kind))

    def gru(x, y):
        given = (
            weight(WIDTH, 3 * WIDTH),
            one_of(None, weight(1, 3 * WIDTH)),
            one_of(None, pooled(y)),
        )
        flags = {name: one_of(False, True) for name in ("is_reverse", "origin_mode", "reset_after")}
        return ops.dynamic_gru(dense(x, 3 * WIDTH), *given, **flags)

    def lstm(x, y):
        states = one_of((), (pooled(x), pooled(y)))
        given = dense(x, 4 * WIDTH), weight(WIDTH, 4 * WIDTH), weight(1, 7 * WIDTH), *states
        return ops.dynamic_lstm(*given, is_reverse=one_of(False, True))[one_of(0, 0, 1)]

    def decoder(x, y):
        step = ops.lstm_unit(pooled(x), pooled(y), pooled(x), weight(2 * WIDTH, 4 * WIDTH))
        return ops.sequence_expand_as(step.hidden, x)

    def through_padding(x, _):
        padded, lengths = ops.sequence_pad(x, [0.0])
        return ops.sequence_unpad(ops.tanh(ops.fc(padded, weight(WIDTH, WIDTH))), lengths)

    def through_a_third_axis(x, y):
        a, b = ops.reshape(x, shape=[0, 2, 3]), ops.reshape(y, shape=[-1, 2, 3])
        scores = ops.softmax(ops.scale(ops.matmul(a, b, transpose_y=True), scale=0.5))
        turned = ops.transpose(scores @ b, axes=[0, 2, 1])
        return ops.lod_reset(ops.flatten(turned, start_axis=1), x)

    return [
        gru,
        lstm,
        decoder,
        through_padding,
        through_a_third_axis,
        lambda x, y: x + y,
        lambda x, y: ops.maximum(x, y) * ops.sigmoid(y),
        lambda x, y: dense(ops.concat([x, y], axis=1)),
        lambda x, y: x * ops.sequence_softmax(dense(y, 1)),
        lambda x, y: x - ops.sequence_expand(pooled(y), x),
        lambda x, y: x * ops.cos_sim(ops.exp(ops.tanh(x)), ops.sigmoid(y)),
        lambda x, _: one_of(ops.relu, ops.tanh, ops.gelu, ops.softsign, ops.leaky_relu)(dense(x)),
        lambda x, _: ops.clip(ops.relu(ops.scale(x, scale=1.5, bias=0.1)), max=0.7),
        lambda x, _: ops.layer_norm(x, weight(WIDTH), weight(WIDTH), epsilon=0.01),
        lambda x, _: ops.sequence_conv(x, weight(3 * WIDTH, WIDTH), act=one_of(None, "relu")),
        lambda x, _: ops.row_conv(ops.sequence_reverse(x), weight(2, WIDTH)),
        lambda x, _: x - ops.reduce_max(x, axes=[1], keepdims=True),
        lambda x, _: ops.sequence_reshape(ops.sequence_reshape(x, new_dim=2), new_dim=WIDTH),
        lambda x, _: x + ops.sequence_expand(pooled(ops.sequence_concat([x, x])), x),
        lambda x, _: (
            x
            + ops.flatten(
                ops.avg_pool1d(ops.unsqueeze(x, axes=[1]), kernel_size=3, stride=1, padding=1),
                start_axis=1,
            )
        ),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_one_file_serves_every_batch(seed):
    rng = np.random.default_rng(seed)
    menu, values = layers(rng), [Input("x", [None, WIDTH], lod_level=1)]
    for choice in rng.integers(len(menu), size=6):
        values.append(menu[choice](values[-1], values[rng.integers(len(values))]))
    model = compose({"last": values[-1], "middle": values[3]}, backend="numpy")
    exported = OnnxModel(checked_export(model.graph, "inline" if seed % 2 else "functions"))
    for lengths in BATCHES:
        data = rng.normal(0, 0.5, (sum(lengths), WIDTH)).astype("float32")
        inputs = {"x": LoDTensor(data, lengths=[lengths])}
        assert_outputs(exported.run(inputs), model.run(inputs), MODEL_TOLERANCES)
