"""`conv2d` and `im2sequence` give PyTorch's answers, and an image's depends on no other."""

import tracemalloc

import numpy as np
import pytest
import torch
from torch.nn import functional

from lodserve import Input, InputError, LimitError, Limits, Model, compose, ops
from lodserve.models.optimiser import optimise
from lodserve.ops.cpu import threads

# The shapes of x and the weight, and the attrs. Some have several blocks of windows, or of depth.
LAYERS = {
    "first": ((3, 48, 75), (8, 3, 3, 3), {"strides": [2, 2], "paddings": [1, 1, 1, 1]}),
    "pointwise": ((300, 3, 90), (13, 300, 1, 1), {}),
    "gate": ((300, 1, 1), (7, 300, 1, 1), {}),
    "deep": ((20, 9, 40), (5, 20, 3, 5), {"paddings": [0, 3, 2, 1], "dilations": [2, 3]}),
    "grouped": ((6, 30, 50), (9, 2, 2, 3), {"groups": 3, "strides": [1, 3], "paddings": [4] * 4}),
    "text": ((1, 300, 32), (4, 1, 5, 32), {}),
    "depthwise": ((5, 7, 101), (5, 1, 5, 5), {"groups": 5, "strides": [2, 1], "paddings": [2] * 4}),
    "halving": ((5, 7, 201), (5, 1, 3, 3), {"groups": 5, "strides": [1, 2], "dilations": [1, 2]}),
}


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, "float32")


def padded(x, paddings):
    top, left, bottom, right = paddings
    return functional.pad(torch.tensor(x).double(), [left, right, top, bottom])


def in_torch(x, weight, bias, strides=1, paddings=(0, 0, 0, 0), dilations=1, groups=1):
    weight, bias = torch.tensor(weight).double(), torch.tensor(bias).double()
    return functional.conv2d(padded(x, paddings), weight, bias, strides, 0, dilations, groups)


@pytest.mark.parametrize("name", LAYERS)
def test_conv2d_gives_torchs_answer(name, backend):
    image, filters, attrs = LAYERS[name]
    arrays = normal(2, *image), normal(*filters) / 8, normal(filters[0])
    got = ops.conv2d(*arrays, **attrs, act="gelu", backend=backend)
    np.testing.assert_allclose(got, functional.gelu(in_torch(*arrays, **attrs)), 1e-5, 1e-5)


@pytest.mark.filterwarnings("ignore:Using padding=.same. with even kernel")
def test_same_padding_is_torchs(backend):
    x, weight = normal(2, 3, 6, 7), normal(4, 3, 3, 2)
    want = functional.conv2d(torch.tensor(x), torch.tensor(weight), None, 1, "same", (2, 3))
    got = ops.conv2d(x, weight, paddings="same", dilations=[2, 3], backend=backend)
    np.testing.assert_allclose(got, want, 1e-5, 1e-5)


def test_im2sequence_is_torchs_unfold(backend):
    x, paddings = normal(3, 2, 5, 9), [0, 1, 2, 3]
    got = ops.im2sequence(x, kernel_size=[2, 3], strides=[3, 2], paddings=paddings, backend=backend)
    want = functional.unfold(padded(x, paddings), (2, 3), stride=(3, 2)).transpose(1, 2)
    np.testing.assert_array_equal(got.to_sequences(), want)


@pytest.mark.parametrize("name", LAYERS)
def test_an_image_has_the_same_bits_alone_as_in_a_batch_on_three_threads(name, monkeypatch):
    image, filters, attrs = LAYERS[name]
    x, weight = normal(4, *image), normal(*filters)
    monkeypatch.setattr(threads, "THREADS", 1)
    alone = [ops.conv2d(each[None], weight, **attrs, backend="cpu")[0] for each in x]
    for setting, value in (("THREADS", 3), ("WORTH_RELEASING_THE_GIL", 0), ("_WORTH_A_THREAD", 1)):
        monkeypatch.setattr(threads, setting, value)
    np.testing.assert_array_equal(ops.conv2d(x, weight, **attrs, backend="cpu"), alone)


@pytest.mark.parametrize("filters", [1, 2], ids=["depthwise", "product"])
def test_memory_does_not_follow_the_padding(filters, backend):
    x, weight, far = normal(1, 1, 1, 1), normal(filters, 1, 3, 3), 2**31 - 1
    attrs = {"paddings": [far] * 4, "dilations": [far] * 2, "backend": backend}
    ops.conv2d(x, weight, **attrs)
    tracemalloc.start()
    got = ops.conv2d(x, weight, **attrs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(got.data.ravel(), x.item() * weight[:, 0, 1, 1])
    assert peak < 1 << 20


def test_numpy_gathers_a_few_windows_of_a_few_images_at_a_time(monkeypatch):
    monkeypatch.setattr("lodserve.ops.reference.windows._GATHERED_AT_ONCE", 1)
    arrays, paddings = (normal(7, 2, 2, 3), normal(3, 2, 4, 4), normal(3)), [2, 2, 2, 2]
    got = ops.conv2d(*arrays, paddings=paddings, backend="numpy")
    np.testing.assert_allclose(got, in_torch(*arrays, paddings=paddings), 1e-5, 1e-5)


def test_the_limit_on_work_counts_each_tap():
    y = ops.conv2d(Input("x", [None, 1, None, None]), normal(1, 1, 100, 100))
    with pytest.raises(LimitError, match="multiply-adds"):
        compose({"y": y}).run({"x": normal(1, 1, 200, 200)}, limits=Limits(max_work=1e8))


@pytest.mark.parametrize(
    ("image", "filters", "attrs", "words"),
    [
        ((4, 2, 9), (2, 4, 3, 3), {}, "a window's height is 3, but x's is only 2"),
        ((4, 5, 0), (2, 4, 1, 1), {"paddings": [1] * 4}, "x has a width of 0"),
        ((4, 5, 5), (2, 3, 1, 1), {}, "axis 1 is the channels of x, over groups"),
        ((4, 5, 5), (3, 2, 1, 1), {"groups": 2}, "groups 2 must divide"),
        ((4, 5, 5), (2, 4, 0, 1), {}, "weight has an empty axis"),
    ],
)
def test_a_refusal_names_the_cause(image, filters, attrs, words):
    with pytest.raises(InputError, match=words):
        ops.conv2d(normal(1, *image), normal(*filters), **attrs)


def optimised_ops(build, backend):
    """Of a model that goes on from a convolution, and whose bits the optimiser may not change."""
    x = Input("x", [None, 2, 3, None])
    graph = compose({"y": build(ops.conv2d(x, np.round(9 * normal(3, 2, 1, 1))))}).graph
    feed = {"x": np.round(9 * normal(2, 2, 3, 3))}
    got, want = (Model(graph, backend, optimize=each).run(feed)["y"] for each in (True, False))
    np.testing.assert_array_equal(got, want)
    return [node.op.name for node in optimise(graph).nodes]


def test_a_convolution_takes_in_its_bias_batch_norm_and_activation(backend):
    def build(y):
        mean = np.float32(1e6) + np.round(normal(3, 1, 1))  # so large that merging would show
        y = (y + np.full((1, 3, 1, 1), 1e6, "float32") - mean) * normal(1, 3, 1, 1)
        return ops.relu(ops.add(normal(1), y))

    assert optimised_ops(build, backend) == ["conv2d_normalised"]


@pytest.mark.parametrize(
    ("build", "left"),
    [
        (lambda y: y + normal(3), ["add"]),
        (lambda y: y * normal(3, 1), ["multiply"]),
        (lambda y: y + normal(1, 1, 3, 1, 1), ["add"]),
        (lambda y: ops.subtract(normal(3, 1, 1), y), ["subtract"]),
        (lambda y: y * normal(3, 1, 1) - normal(3, 1, 1), ["subtract"]),
        (lambda y: ops.relu(y) + normal(3, 1, 1), ["add"]),
        (lambda y: ops.relu(y) * y, ["relu", "multiply"]),
    ],
)
def test_it_leaves_what_is_not_for_each_channel_or_comes_out_of_turn(build, left, backend):
    assert optimised_ops(build, backend)[1:] == left
