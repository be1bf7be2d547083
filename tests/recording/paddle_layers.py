"""Networks as users write them, saved by `paddle.jit.save` and run by Paddle's executor.

Run it once with Paddle 2.6.2 and once with 3.3.1. It writes tests/data/paddle_ops/VERSION-layers.
"""

import json
import lzma
import sys
import tempfile
import zlib
from pathlib import Path

import numpy as np
import paddle
from paddle import nn
from paddle.nn import functional as F
from paddle_recorder import _without_tracebacks

IS_3 = paddle.__version__.startswith("3.")
# The lengths of each batch, and the size that it is padded to.
BATCHES = [([3, 0, 5, 1], 6), ([4], 4)]
CASES = []


def ids(random, lengths, steps):
    """The padding holds real ids, which shows whether it is read."""
    return random.randint(0, 9, (len(lengths), steps))


def lengths(random, lengths, steps):
    return np.array(lengths)


def positive(random, lengths, steps):
    return np.maximum(lengths, 1)


def floats(*row, dtype="float32"):
    """None in `row` is the padded size."""

    def make(random, lengths, steps):
        shape = [len(lengths), *(size or steps for size in row)]
        return (np.round(random.uniform(-2, 2, shape) * 4096) / 4096).astype(dtype)

    return make


def case(forward, *inputs, name=None, refused=None, **layers):
    """Each of `layers` makes the attribute of its name. No decorator: Paddle would rewrite it."""
    CASES.append((name or forward.__name__, forward, inputs, layers, refused))


def table(width=4, **options):
    return lambda: nn.Embedding(9, width, **options)


def linear(*sizes):
    return lambda: nn.Linear(*sizes)


def parameter(*shape):
    return lambda: paddle.create_parameter(list(shape), paddle.get_default_dtype())


def stateful(self, x, length, h, c):
    h, c = h.transpose([1, 0, 2]), c.transpose([1, 0, 2])
    if isinstance(self.rnn, nn.LSTM):
        out, (h, c) = self.rnn(x, (h, c), length)
    else:
        out, h = self.rnn(x, h, length)
    return out, h, c


def time_major(self, x):
    out, last = self.rnn(x.transpose([1, 0, 2]))
    return out, last[0]


def classifier(self, words, length):
    _, last = self.rnn(self.table(words), sequence_length=length)
    h = last[0] if isinstance(self.rnn, nn.LSTM) else last
    return F.softmax(self.out(paddle.tanh(paddle.concat([h[-2, :, :], h[-1, :, :]], axis=1))))


for mode, kind, options in [
    ("lstm", nn.LSTM, {}),
    ("gru", nn.GRU, {}),
    ("rnn_tanh", nn.SimpleRNN, {}),
    ("rnn_relu", nn.SimpleRNN, {"activation": "relu"}),
]:

    def rnn(kind=kind, options=options, **more):
        return lambda: kind(4, 3, **options, **more)

    deep = rnn(num_layers=2, direction="bidirect", dropout=0.5)
    state = floats(4, 3)
    case(stateful, floats(None, 4), lengths, state, state, name=f"{mode}_from_states", rnn=deep)
    case(time_major, floats(None, 4), name=f"{mode}_time_major", rnn=rnn(time_major=True))
    named = f"{mode}_classifier"
    case(classifier, ids, lengths, name=named, table=table(), rnn=deep, out=linear(6, 2))


def learned_state_in_float64(self, x, length):
    first = self.first.tile([1, paddle.shape(x)[0], 1])
    out, last = self.rnn(x, first, length.astype("int32"))
    return out, last.mean(0)


case(
    learned_state_in_float64,
    floats(None, 4, dtype="float64"),
    lengths,
    rnn=lambda: nn.GRU(4, 3),
    first=parameter(1, 1, 3),
)


def tagger(self, words, shapes, length):
    x = F.dropout(paddle.concat([self.words(words), self.shapes(shapes)], -1), 0.3, training=False)
    hidden = self.norm(self.rnn(x, sequence_length=length)[0])
    emissions = self.out(F.gelu(hidden + self.second(hidden, sequence_length=length)[0]))
    framed = paddle.text.viterbi_decode(emissions, self.steps, length, True)
    plain = paddle.text.viterbi_decode(emissions, self.steps, length, False)
    return *framed, *plain, F.log_softmax(emissions), emissions.argmax(-1)


case(
    tagger,
    ids,
    ids,
    lengths,
    words=table(padding_idx=0),
    shapes=table(2),
    rnn=lambda: nn.LSTM(6, 3, direction="bidirect"),
    norm=lambda: nn.LayerNorm(6),
    second=lambda: nn.GRU(6, 6),
    out=linear(6, 5),
    steps=parameter(5, 5),
)


def padding_that_is_read(self, words, length):
    x = self.table(words)
    hidden = F.sigmoid(self.rnn(x, sequence_length=length)[0])
    shorter = self.second(hidden + x, sequence_length=length // 2)[0]
    return hidden.max(1), hidden.mean(1), F.softmax(hidden, 1), self.second(hidden)[0], shorter


case(
    padding_that_is_read,
    ids,
    lengths,
    table=table(),
    rnn=lambda: nn.GRU(4, 4),
    second=lambda: nn.LSTM(4, 2),
)


def masked_attention(self, words, length):
    hidden = self.rnn(self.table(words), sequence_length=length)[0]
    mask = F.sequence_mask(length, paddle.shape(words)[1], "float32").unsqueeze(2)
    weights = F.softmax(paddle.matmul(hidden, self.query) + (mask - 1) * 1e9, axis=1)
    return (hidden * weights).sum(1), (hidden * mask).sum(1) / mask.sum(1)


case(
    masked_attention, ids, positive, table=table(), rnn=lambda: nn.LSTM(4, 3), query=parameter(3, 1)
)


def text_cnn(self, words):
    x = self.table(words)
    wide = F.adaptive_max_pool1d(F.relu(self.wide(x.unsqueeze(1))).squeeze(3), 1).squeeze(2)
    return self.out(self.norm(paddle.concat([wide, self.narrow(x).max(axis=1)], axis=1)))


case(
    text_cnn,
    ids,
    table=table(),
    wide=lambda: nn.Conv2D(1, 3, (3, 4), padding=(1, 0)),
    narrow=lambda: nn.Conv1D(4, 2, 2, padding="SAME", data_format="NLC"),
    norm=lambda: nn.BatchNorm1D(5),
    out=linear(5, 2),
)


def encoder():
    return nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, activation="gelu"), 2)


def bert(self, words):
    ones = paddle.ones_like(words, dtype="int64")
    x = self.table(words) + self.places(paddle.cumsum(ones, axis=-1) - ones)
    mask = paddle.unsqueeze((words == 0).astype("float32") * -1e4, axis=[1, 2])
    return paddle.tanh(self.out(self.encoder(x, mask)[:, 0]))


case(bert, ids, table=table(), places=table(), encoder=encoder, out=linear(4, 2))


def causal_transformer(self, words):
    steps = paddle.shape(words)[1]
    places = paddle.arange(steps, dtype="int64").unsqueeze(0).expand_as(words)
    x = self.table(words) * 2.0 + self.places[:, :steps] + self.more(places)
    mask = paddle.triu(paddle.full([steps, steps], float("-inf")), 1)
    return self.encoder(x, mask)[:, -1]


case(
    causal_transformer, ids, table=table(), places=parameter(1, 8, 4), more=table(), encoder=encoder
)


def din(self, history, item):
    seen, target = self.table(history), self.table(item)
    each = paddle.tile(target.unsqueeze(1), [1, paddle.shape(history)[1], 1])
    scores = self.unit(paddle.concat([seen, each, seen - each, seen * each], 2))
    scores = paddle.where((history > 0).unsqueeze(2), scores, paddle.full_like(scores, -1e9))
    interest = paddle.matmul(F.softmax(scores.transpose([0, 2, 1]) * 0.5), seen).reshape([0, 4])
    return F.sigmoid(self.out(self.slope(paddle.concat([interest, target], 1))))


case(
    din,
    ids,
    positive,
    table=table(),
    unit=linear(16, 1),
    slope=lambda: nn.PReLU(8),
    out=linear(8, 1),
)


def deep_fm(self, user, item, numbers):
    fields = paddle.stack([user, item], 1)
    x = paddle.concat([self.table(fields), numbers.unsqueeze(2) * self.dense], 1)
    pairs = 0.5 * paddle.sum(paddle.square(x.sum(1)) - paddle.square(x).sum(1), 1, keepdim=True)
    return F.sigmoid(self.first(fields).sum(1) + pairs + self.out(x.flatten(1)))


case(
    deep_fm,
    positive,
    lengths,
    floats(2),
    table=table(),
    first=table(1),
    dense=parameter(1, 2, 4),
    out=linear(16, 1),
)


def retrieval(self, a, b):
    scores = paddle.matmul(F.normalize(a), self.catalogue, transpose_y=True)
    best, places = paddle.topk(scores, 3)
    rows = paddle.gather(self.catalogue, places.flatten())
    return best, places, rows, self.both(a, b), F.cosine_similarity(a, b), paddle.dot(a, b)


case(retrieval, floats(4), floats(4), catalogue=parameter(7, 4), both=lambda: nn.Bilinear(4, 4, 2))


def recogniser_with_a_free_width(self, image):
    x = F.avg_pool2d(F.hardswish(self.conv(image)), (1, 2))
    batch, width = paddle.shape(x)[0], paddle.shape(x)[3]
    columns = x.reshape([batch, 8, width]).transpose([0, 2, 1])
    heads = columns.reshape([batch, width, 2, 4]).transpose([0, 2, 1, 3])
    back = heads.reshape([batch * 2, -1, 4]).reshape([batch, 2, width, 4])
    return self.rnn(columns)[0], back, columns.reshape([-1, 8]).reshape([batch, width, 8])


case(
    recogniser_with_a_free_width,
    floats(2, 4, None),
    conv=lambda: nn.Conv2D(2, 4, 3, (2, 1), 1),
    rnn=lambda: nn.LSTM(8, 2),
)


def detector_head(self, image):
    x = F.hardswish(self.norm(self.depthwise(image)))
    x = x * F.hardsigmoid(F.adaptive_avg_pool2d(x, 1))
    coarse = F.interpolate(F.max_pool2d(x, 2), scale_factor=2, mode="nearest")
    return self.spread(x + coarse), self.last(image.transpose([0, 2, 3, 1]))


case(
    detector_head,
    floats(2, 4, None),
    depthwise=lambda: nn.Conv2D(2, 2, 3, (2, 1), "SAME", groups=2),
    norm=lambda: nn.BatchNorm2D(2, use_global_stats=True),
    spread=lambda: nn.Conv2DTranspose(2, 1, 2, 2),
    last=lambda: nn.Conv2D(2, 1, 2, padding=[0, 1, 2, 0], dilation=(1, 2), data_format="NHWC"),
)


def sizes_as_data(self, x, length):
    batch, steps = paddle.shape(x)[0], paddle.shape(x)[1]
    return (
        paddle.shape(x),
        x.sum(1) / steps.astype("float32"),
        paddle.arange(1, steps + 2, 2),
        paddle.arange(length.max()),
        paddle.arange(2.5, 0.0, -0.75, dtype="float32"),
        paddle.ones([batch, steps + 1], "int64"),
        paddle.expand(x[:, :1, :1], [2, batch, steps, 3]),
        paddle.tile(x[:, :2], [1, steps, 2]),
        x[:, steps - 1],
        x[:, 1 : steps - 1],
        paddle.zeros([paddle.shape(x[:, 1:])[1]]),
        paddle.zeros([paddle.shape(x[:, :1] + x)[1], paddle.shape(x + x[:, :1])[1]]),
        F.sequence_mask(length),
    )


case(sizes_as_data, floats(None, 4), lengths)


def activations(self, x):
    size = x.abs() + 0.5
    functions = [F.relu, F.relu6, F.sigmoid, F.tanh, F.silu, F.swish, F.softsign, F.hardswish]
    functions += [F.hardsigmoid, F.hardtanh, F.elu, F.softplus, F.leaky_relu, F.gelu, F.mish]
    functions += [paddle.stanh, paddle.sin, paddle.cos, paddle.erf, paddle.exp, paddle.assign]
    results = [function(x * 4) for function in functions]
    results += [F.gelu(x, True), F.elu(x, 0.3), F.softplus(x, 2, 1), F.leaky_relu(x, 0.2)]
    results += [size.log(), size.sqrt(), size.rsqrt(), size.reciprocal(), size**1.5, x**2, 1 - x]
    results += [x.clip(-1, 0.5), x.clip(min=0), paddle.scale(x, 3, 1, False), 2 / size, -x]
    results += [F.dropout(x, 0.25, training=False, mode="downscale_in_infer")]
    return [*results, paddle.add_n([x, size]), x.maximum(1 / size), x.minimum(1 / size)]


case(activations, floats(3))


def logic(self, words, x):
    a, b, signed = words > 3, x <= 0.5, words - 4
    results = [a, b, words >= 3, x < 0, words != 2, x == x * 1e-9, x * 1e-9 == x * 2e-9]
    results += [a & b, a | b, a ^ b, ~a, a.logical_and(b), a.logical_or(b), a.logical_xor(b)]
    results += [a.logical_not(), a.all(1), a.any(), a.any(0, keepdim=True), a.sum(1)]
    results += [x.astype("bool"), paddle.full_like(x, True, "bool"), paddle.zeros_like(a)]
    results += [signed // 3, signed % 3, signed // -3, signed % -3, signed.clip(-1, 2)]
    return [*results, F.one_hot(words, 9), paddle.where(a, x, -x), paddle.tril(x, -1)]


case(logic, ids, floats(None))


def reductions(self, x, length):
    results = [x.sum(), x.mean(), x.max(), x.min([0, -1]), x.mean(-1, keepdim=True), x.sum([1, 2])]
    results += [x.argmax(), x.argmin(1, keepdim=True), x.argmax(-1, dtype="int32")]
    results += [x.cumsum(), x.cumsum(1), length.cumsum(0), length.astype("int32").sum()]
    results += [*x.topk(2, axis=1, largest=False), *x.topk(1, axis=0), *x.topk(4)]
    results += [F.normalize(x, 1, -1), paddle.linalg.norm(x, 3, 1), F.layer_norm(x, 4)]
    return [*results, F.softmax(x, 0), F.log_softmax(x, 1)]


case(reductions, floats(None, 4), positive)


def shapes(self, x, length):
    results = [*x.split(2, -1), *x.split([1, -1, 1], 2), *x.unbind(2), *x.chunk(4, 2)[:1]]
    results += [*paddle.unstack(x, -1)[:1], paddle.stack([x, x], -1), x.flatten(), x.flatten(0, 1)]
    results += [x[..., 1:3], x[:, -2:], x[:, :, ::2], x[0], x[:, None, :, -1], x.flip([1, 2])]
    results += [paddle.slice(x, [-1], [1], [3]), x.unsqueeze([0, -1]).squeeze([0, -1])]
    results += [x.tile([2, 1, 1, 2]), x.tile([2]), x[:, :1].expand([-1, 3, -1])]
    last = paddle.stack([paddle.arange(paddle.shape(x)[0], dtype="int64"), length - 1], 1)
    results += [x.gather_nd(last), x.gather(length - 1, 1), x.index_select(length - 1, 1)]
    constants = paddle.to_tensor([1.5, 2.0, 0.0, -1.0]), paddle.to_tensor([[2], [3]])
    return [
        *results,
        x * constants[0],
        length * constants[1],
        paddle.bmm(x, x.transpose([0, 2, 1])),
    ]


case(shapes, floats(None, 4), positive)


def masks_and_borders(self, x, length):
    mask = F.sequence_mask(length, x.shape[1], "bool").unsqueeze(2)
    causal = self.conv(F.pad(x.transpose([0, 2, 1]), [2, 0], data_format="NCL"))
    framed = F.pad(x.unsqueeze(1), [0, 1, 2, 3], value=0.5, data_format="NHWC")
    return x.masked_fill(~mask, -1e9), causal, framed, x.var(1)


case(masks_and_borders, floats(None, 4), lengths, conv=lambda: nn.Conv1D(4, 2, 3))


def pools(self, x):
    results = [F.max_pool1d(x, 2), F.avg_pool1d(x, 3, 2, 1), F.adaptive_avg_pool1d(x, 3)]
    return [*results, *F.max_pool1d(x, 2, return_mask=True), F.adaptive_avg_pool2d(x[:, None], 1)]


case(pools, floats(2, None))


def loop_and_branch(self, x):
    while x.sum() < 9:
        x = x.abs() + 1
    return x if x.mean() > 4 else -x


case(loop_and_branch, floats(3), refused="control flow, in")


def network_of(forward, layers):
    network = type("Network", (nn.Layer,), {"forward": forward})()
    for name, make in layers.items():
        setattr(network, name, make())
    return network


def describe(array):
    data = [float(f"{n:.7g}") if array.dtype == "float32" else n for n in array.ravel().tolist()]
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": data}


def save(network, batches, prefix):
    """A size is free if it differs between the batches."""
    specs = [
        paddle.static.InputSpec(
            [size if size == other else None for size, other in zip(a.shape, b.shape, strict=True)],
            a.dtype.name,
            f"x{place}",
        )
        for place, (a, b) in enumerate(zip(*batches, strict=True))
    ]
    paddle.jit.save(paddle.jit.to_static(network, specs, full_graph=True), prefix)


def answer(prefix, batch):
    executor = paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(paddle.static.Scope()):
        program, feeds, fetches = paddle.static.load_inference_model(prefix, executor)
        inputs = {name: batch[int(name[1:])] for name in feeds}
        results = executor.run(program, inputs, fetches)
    names = [f"fetch_name_{n}" if IS_3 else each.name for n, each in enumerate(fetches)]
    return {
        "inputs": {name: describe(array) for name, array in inputs.items()},
        "outputs": dict(zip(names, map(describe, results), strict=True)),
    }


def record(name, forward, inputs, layers, refused):
    random = np.random.RandomState(zlib.crc32(name.encode()))
    batches = [[make(random, *batch) for make in inputs] for batch in BATCHES]
    paddle.disable_static()
    paddle.set_default_dtype("float64" if batches[0][0].dtype == "float64" else "float32")
    with tempfile.TemporaryDirectory() as folder, paddle.utils.unique_name.guard():
        network = network_of(forward, layers)
        network.eval()
        for key, weight in network.named_parameters():
            values = random.uniform(0.25 if "variance" in key else -1, 1, weight.shape)
            weight.set_value((np.round(values * 64) / 64).astype(paddle.get_default_dtype()))
        save(network, batches, f"{folder}/m")
        paddle.enable_static()
        runs = [] if refused else [answer(f"{folder}/m", batch) for batch in batches]
        files = {
            p.name: p.read_bytes() for p in sorted(Path(folder).iterdir()) if p.suffix != ".info"
        }
    if not IS_3:
        files["m.pdmodel"] = _without_tracebacks(files["m.pdmodel"])
    entry = {"name": name, "files": {key: each.hex() for key, each in files.items()}, "runs": runs}
    return entry | ({"refused": refused} if refused else {})


if __name__ == "__main__":
    lines, failed = [], 0
    for each in CASES:
        try:
            lines.append(json.dumps(record(*each), separators=(",", ":")))
        except Exception as error:
            failed += 1
            print(f"{each[0]}: {' '.join(str(error).split())[-300:]}")
    target = Path(__file__).parent.parent / "data" / "paddle_ops"
    target /= f"{paddle.__version__}-layers.jsonl.xz"
    target.write_bytes(lzma.compress("\n".join(lines).encode()))
    print(f"{len(lines)} cases in {target}")
    sys.exit(failed)
