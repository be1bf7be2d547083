"""Along sequences, pools, convolution and softmax give what PyTorch gives for each one alone."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from lodserve import Input, InputError, LoDTensor, compose, layers, ops
from support.cases import assert_same
from support.onnx_runtime import OnnxModel, checked_export

LENGTHS = [7, 0, 1, 2, 3, 40, 4, 5, 6, 0, 301, 11]


def signals(width, lengths=LENGTHS):
    rows = np.random.default_rng(width).standard_normal((sum(lengths), width), "float32")
    return LoDTensor(np.round(rows, 1), lengths=lengths)  # so that maxima tie


def each_alone(function, x, width, dtype="float32"):
    """`function` of each sequence as `[1, channels, time]`. One that is too short gives no rows."""
    results = []
    for rows in x:
        try:
            result = function(torch.tensor(np.asarray(rows).T[None]))[0].T.numpy()
        except RuntimeError:
            result = np.empty((0, width))
        results.append(result.astype(dtype)[: None if len(rows) else 0])
    return LoDTensor(np.concatenate(results), lengths=[*map(len, results)])


def assert_everywhere(function, x, *wanted):
    results = function(Input("x", [None, x.shape[1]], lod_level=1))
    outputs = dict(zip("ab", results if len(wanted) > 1 else [results], strict=False))
    plain, tuned = (compose(outputs, backend=each) for each in ("numpy", "cpu"))
    exported = OnnxModel(checked_export(plain.graph, "functions"))
    for model in (plain, tuned, tuned, tuned, exported):  # a third run is from a tape
        for got, want in zip(model.run({"x": x}).values(), wanted, strict=True):
            assert_same(got, want)


def same_padding(signal, span, stride, value=0.0):
    length = signal.shape[-1]
    total = max((-(-length // stride) - 1) * stride + span - length, 0)
    return functional.pad(signal, (total // 2, total - total // 2), value=value)


WINDOWS = [
    {"kernel_size": 2},
    {"kernel_size": 3, "stride": 2, "padding": 1},
    {"kernel_size": 5, "stride": 1, "padding": 2},
    {"kernel_size": 4, "stride": 3, "ceil_mode": True},
    {"kernel_size": 2, "stride": 5, "padding": 1, "ceil_mode": True},
    {"kernel_size": 32, "stride": 9, "padding": 11, "ceil_mode": True},
]


@pytest.mark.parametrize("width", [1, 3, 70])
@pytest.mark.parametrize("attrs", WINDOWS, ids=str)
def test_sliding_pools(attrs, width):
    x = signals(width)

    def maxima(signal):
        return functional.max_pool1d(signal, **attrs, return_indices=True)

    out = each_alone(lambda signal: maxima(signal)[0], x, width)
    mask = each_alone(lambda signal: maxima(signal)[1], x, width, "int32")
    assert_everywhere(lambda x: ops.max_pool1d(x, **attrs, return_mask=True), x, out, mask)
    assert_same(ops.max_pool1d(x, **attrs), out)
    for counted in (False, True):
        full = {**attrs, "count_include_pad": counted}
        means = each_alone(
            lambda signal, full=full: functional.avg_pool1d(signal, **full), x, width
        )
        assert_everywhere(lambda x, full=full: ops.avg_pool1d(x, **full), x, means)


@pytest.mark.parametrize(("size", "stride"), [(4, 3), (2, 5), (4, 1)])
def test_same_padding_follows_each_length(size, stride):
    x, attrs = signals(5), {"kernel_size": size, "stride": stride}
    maxima = each_alone(
        lambda each: functional.max_pool1d(same_padding(each, size, stride, -np.inf), **attrs), x, 5
    )
    means = each_alone(
        lambda each: functional.avg_pool1d(same_padding(each, size, stride), **attrs), x, 5
    )
    attrs["padding"] = "same"
    assert_everywhere(lambda x: ops.max_pool1d(x, **attrs), x, maxima)
    assert_everywhere(lambda x: ops.avg_pool1d(x, **attrs, exclusive=False), x, means)


@pytest.mark.parametrize("size", [1, 4, 9])
def test_adaptive_pools(size):
    x = signals(6)

    def maxima(signal):
        return functional.adaptive_max_pool1d(signal, size, return_indices=True)

    out = each_alone(lambda signal: maxima(signal)[0], x, 6)
    mask = each_alone(lambda signal: maxima(signal)[1], x, 6, "int32")
    means = each_alone(lambda signal: functional.adaptive_avg_pool1d(signal, size), x, 6)
    assert_everywhere(
        lambda x: ops.adaptive_max_pool1d(x, output_size=size, return_mask=True), x, out, mask
    )
    assert_everywhere(lambda x: ops.adaptive_avg_pool1d(x, output_size=size), x, means)


@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "attrs"),
    [
        (1, 70, 10, {"stride": 5, "padding": "valid"}),
        (6, 4, 3, {"stride": 2, "padding": 1}),
        (6, 4, 4, {"dilation": 3, "padding": "same"}),
        (6, 4, 4, {"stride": 3, "dilation": 2, "padding": "same"}),
        (6, 4, 3, {"dilation": 2, "padding": [4, 0]}),
        (6, 4, 2, {"padding": 5}),
        (12, 150, 3, {"groups": 3, "stride": 2, "padding": 0}),
        (5, 10, 3, {"groups": 5, "padding": 1}),
        (70, 70, 7, {"groups": 70, "stride": 2, "dilation": 2, "padding": 6}),
    ],
    ids=str,
)
def test_convolution(inputs, outputs, size, attrs):
    torch.manual_seed(0)
    rest = {name: value for name, value in attrs.items() if name != "padding"}
    layer = torch.nn.Conv1d(inputs, outputs, size, **rest).requires_grad_(False)
    span, padding = (size - 1) * layer.dilation[0] + 1, attrs["padding"]

    def padded(signal):
        if padding == "same":
            return same_padding(signal, span, layer.stride[0])
        sides = np.broadcast_to(0 if padding == "valid" else padding, 2)
        return functional.pad(signal, sides.tolist())

    x = signals(inputs)
    want = each_alone(lambda signal: functional.gelu(layer(padded(signal))), x, outputs)
    weights = layer.weight.permute(2, 1, 0).flatten(0, 1), layer.bias
    assert_same(layers.Conv1d.from_state_dict(layer.state_dict(), act="gelu", **attrs)(x), want)
    assert_everywhere(
        lambda x: ops.sequence_conv(x, *weights, filter_size=size, act="gelu", **attrs), x, want
    )


@pytest.mark.parametrize("width", [1, 4, 37])
def test_softmax_down_each_column(width):
    x = signals(width, [*LENGTHS, 20_000])
    x = LoDTensor(30 * x.data + 1000, x.lod)
    want = each_alone(lambda signal: signal.double().softmax(2), x, width)
    assert_everywhere(lambda x: ops.sequence_softmax(x, per_column=True), x, want)


def test_a_stack_of_strided_layers_batches_and_is_one_tape():
    weight = np.ones((9, 4), "float32")
    y = ops.sequence_conv(Input("x", [None, 3], lod_level=1), weight, stride=2, padding="valid")
    y = ops.adaptive_avg_pool1d(ops.max_pool1d(y, kernel_size=2), output_size=2)
    model = compose({"y": y}, backend="cpu")
    assert model.batches
    assert [group.obstacle for group in model.executor().groups] == [None]


@pytest.mark.parametrize(
    ("attrs", "message"),
    [
        ({"groups": 4}, "groups 4 must divide the 6 columns"),
        ({"groups": 2}, r"must have shape \[9, 4\]"),
        ({"padding": 1, "padding_start": 0}, "not both"),
        ({"dilation": 2**31 - 1, "filter_size": 2**31 - 1}, "must have shape"),
    ],
)
def test_a_convolution_that_cannot_be_is_refused(attrs, message):
    with pytest.raises(InputError, match=message):
        ops.sequence_conv(signals(6), np.ones((18, 4), "float32"), **attrs)


def test_a_matrix_to_pool_needs_its_lod():
    with pytest.raises(InputError, match=r"\[T, C\] with one LoD level; .* no LoD"):
        ops.max_pool1d(signals(3).data, kernel_size=2)
