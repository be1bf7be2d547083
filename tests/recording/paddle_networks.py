"""Whole networks, written with each version's own layers as their users would write them."""

import paddle
from paddle_recorder import IS_1, base, case, feed, op, weight

layers = base.layers if IS_1 else paddle.static.nn


def words(lod=1, size=9):
    return feed([-1, 1], "int64", lod, 0, size)


def embedded(ids, width=4):
    if IS_1:
        return layers.embedding(ids, [9, width])
    return paddle.reshape(layers.embedding(ids, [9, width]), [-1, width])


def fc(x, size, act=None, **options):
    return layers.fc(x, size, **{"act" if IS_1 else "activation": act}, **options)


def concat(parts, axis=1):
    return (layers if IS_1 else paddle).concat(parts, axis)


@case
def text_cnn():
    rows = embedded(words())
    pools = [
        layers.sequence_pool(layers.sequence_conv(rows, 3, size, act="tanh"), "max")
        for size in (1, 2, 5)
    ]
    return fc(
        layers.batch_norm(concat(pools), act="relu", moving_variance_name="variance"), 3, "softmax"
    )


@case
def hierarchical_attention():
    rows = fc(embedded(words(lod=2)), 4, "tanh")
    sentences = layers.sequence_pool(rows * layers.sequence_softmax(fc(rows, 1)), "sum")
    weights = layers.sequence_softmax(fc(sentences, 1))
    return sentences, fc(layers.sequence_pool(sentences * weights, "sqrt"), 2, "sigmoid")


@case
def look_ahead_speech():
    frames = layers.layer_norm(feed([-1, 3], lod=1))
    frames = layers.row_conv(fc(frames, 4, "relu"), 2, act="tanh")
    both = layers.sequence_concat([frames, layers.sequence_reverse(frames)])
    return layers.sequence_last_step(layers.sequence_reshape(both, 2)), both


@case
def hashed_bigrams():
    pairs = layers.sequence_enumerate(words(), 2)
    vectors = op("lookup_table_v2", Ids=pairs, W=weight([9, 2]))
    return layers.sequence_pool(fc(vectors, 3), "average")


@case
def outputs_that_are_inputs():
    x, unused = feed([-1, 2], lod=1), feed([-1, 1])
    y = fc(x, 2)
    return x, y, y, unused


@case(only=1)
def tagger_with_crf():
    rows = concat([embedded(words()), embedded(words(), 2)])
    forward = layers.dynamic_gru(fc(rows, 9), 3, origin_mode=True, candidate_activation="relu")
    backward, cells = layers.dynamic_lstm(fc(rows, 12), 12, is_reverse=True, use_peepholes=False)
    scores = fc([forward, backward, cells], 4)
    layers.create_parameter([6, 4], "float32", name="transition")
    return layers.crf_decoding(scores, base.ParamAttr(name="transition")), layers.argmax(scores, 1)


@case(only=1)
def speech_with_error_rate():
    scores = fc(layers.dynamic_gru(fc(feed([-1, 3], lod=1), 9), 3), 5, "softmax")
    decoded = layers.ctc_greedy_decoder(scores, blank=4)
    return (decoded, *layers.edit_distance(decoded, words(size=4), False, ignored_tokens=[0]))


@case(only=1)
def twin_towers():
    query, title = (layers.softsign(layers.sequence_pool(embedded(words()), "sum")) for _ in "qt")
    query, title = layers.l2_normalize(fc(query, 3), 1), fc(layers.dropout(title, 0.2), 3)
    return layers.scale(layers.cos_sim(query, title), 5.0), layers.reduce_mean(query - title)


@case(only=1)
def factorisation_machine():
    fields = layers.embedding(layers.reshape(feed([-1, 3], "int64", 0, 0, 9), [-1, 1]), [9, 4])
    fields = layers.reshape(fields, [-1, 3, 4]) * layers.reshape(feed([-1, 3]), [-1, 3, 1])
    pairs = layers.square(layers.reduce_sum(fields, 1)) - layers.reduce_sum(
        layers.square(fields), 1
    )
    logit = 0.5 * layers.reduce_sum(pairs, 1, keep_dim=True) + fc(fc(fields, 5, "relu"), 1)
    click = layers.sigmoid(layers.clip(logit, -15.0, 15.0))
    return concat([1 - click, click]), 2 / (click + 1)


@case(only=1)
def decoder_from_zero_state():
    encoded = embedded(words())
    zeros = layers.fill_constant_batch_size_like(encoded, [-1, 3], "float32", 0.0)
    context = layers.sequence_first_step(encoded)
    hidden, cell = layers.lstm_unit(context, zeros, zeros, forget_bias=1.0)
    hidden, reset, gate = layers.gru_unit(fc(hidden, 9), cell, 9)
    states, _ = layers.dynamic_lstm(fc(encoded, 12), 12, hidden, reset)
    return states, layers.topk(fc(gate, 4, "softmax"), 1)[1]


@case(only=1)
def padded_self_attention():
    padded, lengths = layers.sequence_pad(embedded(words()), layers.zeros([1], "float32"))
    parts = layers.split(fc(padded, 12, num_flatten_dims=2), 3, -1)
    query, key, value = (
        layers.transpose(layers.reshape(p, [0, 0, 2, 2]), [0, 2, 1, 3]) for p in parts
    )
    mask = layers.unsqueeze(layers.sequence_mask(lengths, dtype="float32"), [1, 2])
    scores = layers.matmul(query, key, transpose_y=True, alpha=0.7) + (mask - 1) * 1e4
    mixed = layers.transpose(layers.matmul(layers.softmax(scores), value), [0, 2, 1, 3])
    mixed = layers.layer_norm(layers.reshape(mixed, [0, 0, 4]) + padded, begin_norm_axis=2)
    return layers.sequence_unpad(layers.gelu(mixed), lengths), mixed[:, 0]


@case(only=1)
def ops_in_place():
    x = fc(feed([-1, 4], lod=1), 4)
    before = layers.tanh(x)
    layers.assign(layers.relu(x), x)
    layers.sums([x, before], out=x)
    return layers.reshape(x, [-1, 2, 2], inplace=True), before


@case(only=1)
def gradients():
    x, y = feed([-1, 2], lod=1), feed([-1, 1], lod=1)
    gradient = {"Out@GRAD": feed([-1, 2])}
    pooled = op("sequence_pool_grad", "X@GRAD", X=x, pooltype="SQRT", **gradient)
    rows = feed([-1, 2])
    spread = op("sequence_expand", X=rows, Y=y)
    summed = op(
        "sequence_expand_grad", "X@GRAD", X=rows, Y=y, Out=spread, ref_level=-1, **{"Out@GRAD": x}
    )
    return pooled, summed


@case(only=1, expect=("refused", "control flow, in 1 inner block(s); the op 'increment'"))
def loop():
    x, count = feed([-1, 2]), layers.zeros([1], "int64")
    total, limit = layers.tanh(x), layers.fill_constant([1], "int64", 3)
    goes_on = layers.less_than(count, limit)
    with layers.While(goes_on).block():
        layers.assign(total + x, total)
        layers.less_than(layers.increment(count), limit, cond=goes_on)
    return total


@case(expect=("refused", "the op 'acos'; the op 'asin' (2 times); elementwise_mod with floats"))
def several_unsupported():
    x = fc(op("asin", X=op("acos", X=op("asin", X=fc(feed([-1, 2]), 3)))), 4)
    return op("elementwise_mod", X=x, Y=x)


@case(only=2)
def transformer_encoder():
    tokens = paddle.nn.Embedding(9, 4, padding_idx=0)(feed([-1, -1], "int64", 0, 0, 9))
    encoded = paddle.nn.TransformerEncoderLayer(4, 2, 6, activation="gelu")(tokens)
    return paddle.nn.Linear(4, 2)(encoded[:, 0]), encoded[:, -1, 1:], encoded.mean(1).argmax(-1)


@case(only=2)
def pooling_layers():
    x, nn = feed([-1, 2, -1]), paddle.nn
    return (
        nn.AvgPool1D(3, 2, 1, exclusive=False, ceil_mode=True)(x),
        nn.MaxPool1D(3, 2, "SAME")(x),
        *nn.MaxPool1D(2, return_mask=True)(x),
        *nn.AdaptiveMaxPool1D(4, return_mask=True)(x),
        nn.Flatten()(nn.AdaptiveAvgPool1D(1)(x)),
        nn.AdaptiveAvgPool2D((None, 2))(x.unsqueeze(1)),
    )


@case(only=2)
def normalised_layers():
    x, nn = feed([-1, 3, 2]), paddle.nn
    by_channel = layers.batch_norm(x, moving_variance_name="variance")
    last = layers.batch_norm(x, data_layout="NHWC", moving_variance_name="variance_2")
    mixed = nn.Dropout(0.3, mode="downscale_in_infer")(nn.LayerNorm([3, 2])(by_channel + last))
    return nn.LeakyReLU(0.1)(mixed), nn.Silu()(mixed), nn.LogSoftmax(1)(mixed), nn.ReLU6()(mixed)


@case(only=2)
def python_operators():
    x = embedded(words())
    left, right = paddle.split(x, [1, -1], 1)
    gated = (1 - left) * right / (2 + left.abs()) - right**2
    scaled = paddle.to_tensor([1.0, 2.0, 3.0]) * -gated + paddle.ones_like(gated)
    stacked = paddle.stack([gated, scaled], 1)
    return gated, scaled, stacked.max(1), stacked.sum(), (x @ x.T).astype("float64"), x[1:, 2]


@case(only=2)
def experts_with_gates():
    history, target = embedded(words()), embedded(feed([-1, 1], "int64", 0, 0, 9))
    spread = layers.sequence_expand_as(target, history)
    attention = layers.sequence_softmax(fc(concat([history, spread, history * spread]), 1))
    user = layers.sequence_pool(history * attention, "sum")
    experts = paddle.stack([fc(user, 3, "relu") for _ in range(2)], 1)
    gates = paddle.nn.functional.softmax(fc(user, 2)).unsqueeze(-1)
    return (experts * gates).sum(1), paddle.matmul(gates, experts, transpose_x=True).squeeze(1)


@case(only=2)
def sizes_read_at_run_time():
    x = feed([-1, -1, 4])
    batch, length, width = (paddle.shape(x)[axis] for axis in range(3))
    heads = paddle.reshape(paddle.tanh(x), [batch, length, 2, 2])
    start = paddle.full([batch, 1, width], 0.5)
    return (
        heads,
        paddle.reshape(heads, [batch, -1]),
        concat([start, x]),
        paddle.ones([length, batch]),
    )


@case(only=2)
def size_as_data():
    x = feed([-1, -1])
    return x.sum(1) / paddle.shape(x)[1].astype("float32")
