"""Modules that act otherwise only on sequences far longer than their example."""

import math

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from lodserve import LoDTensor, ModelError, from_torch
from support.torch_modules import ROWS, convert

LIMIT, WINDOW = torch.tensor(700), torch.tensor(450)
BAND = torch.ones(640, 640).tril().triu(-400).bool()
POSITIONS = torch.linspace(-1, 1, 40_000).view(-1, 2)


def places(x):
    return torch.arange(x.size(1))[:, None]


def distances(x):
    return (places(x) - places(x).T).abs()


def attend(x, mask):
    return F.scaled_dot_product_attention(x, x, x, mask)


def mean_by_size(x):
    return x.sum(1) / x.size(1)


def masked_mean(x, mask):
    weights = mask.expand(x.shape).float()
    return (x * weights).sum(1) / weights.sum(1)


def local_after_stride(x):
    return attend(x[:, ::4], distances(x[:, ::4]) <= 128)


def bucketed_bias(x):
    buckets = (distances(x).clamp(min=1).log() / math.log(2.5)).long().clamp(max=7)  # from 611 on
    return attend(x, torch.linspace(-2, 2, 8)[buckets])


def asserted(x):
    assert x.size(1) <= 100_000
    return x.mean(1)


def strided_front_end(x):
    """Its guards take remainders of sizes that are negative for a short signal."""
    for _ in range(3):
        x = F.conv1d(x.mT, torch.full((2, 2, 10), 0.05), stride=5).mT
    return x.reshape(1, -1, 2) + x[:, :1]


def assert_agrees(forward, model, length):
    noise = np.random.default_rng(0).standard_normal((length, 2))
    rows = (noise + np.linspace(0, 3, length)[:, None]).astype("float32")
    given = model.run({"x": LoDTensor.from_sequences([rows])})["output"].data
    expected = forward(torch.tensor(rows)[None])[0]
    np.testing.assert_allclose(given.ravel(), expected.ravel(), rtol=1e-4, atol=1e-4)


CONVERTED = {
    "cut": (lambda x: mean_by_size(x[:, :16_000]), 17_000),
    "pad up to": (lambda x: F.pad(x, (0, 0, 0, max(0, 16_000 - x.size(1)))).mean(1), 17_000),
    "pad or cut": (lambda x: F.pad(x, (0, 0, 0, 900 - x.size(1))).mean(1), 1000),
    "pad or cut in front": (lambda x: F.pad(x, (0, 0, 900 - x.size(1), 0)).mean(1), 1000),
    "mask": (lambda x: x * (places(x) < 900), 1000),
    "wide mask": (lambda x: masked_mean(x, places(x) < 9000), 10_000),
    "mask by a tensor": (lambda x: x * (places(x) < LIMIT), 1000),
    "mask in seconds": (lambda x: x * (places(x) / 16_000 < 2.5), 41_000),
    "mask after a stride": (lambda x: x[:, ::4] * (places(x[:, ::4]) < 400), 2000),
    "segment numbers": (lambda x: x + places(x) // 512, 1200),
    "remainder of a length": (lambda x: x.mean(1) * (x.size(1) % 512), 1200),
    "clamped length": (lambda x: x.sum(1) / torch.tensor([x.size(1)]).clamp(max=8191), 10_000),
    "one length": (lambda x: x * (torch.tensor([x.size(1)]) != 7000), 7000),
    "window by a tensor": (lambda x: attend(x, distances(x) <= WINDOW), 900),
    "window in a buffer": (lambda x: attend(x, BAND[: x.size(1), : x.size(1)]), 640),
    "window after a stride": (local_after_stride, 1500),
    "many positions": (lambda x: attend(x + POSITIONS[: x.size(1)], distances(x) < 9), 900),
    "asserted length": (asserted, 90_000),
    "strided front end": (strided_front_end, 20_000),
}


@pytest.mark.parametrize(("forward", "length"), CONVERTED.values(), ids=CONVERTED)
def test_a_long_sequence_gets_pytorchs_answer(forward, length):
    assert_agrees(forward, convert(lambda _, x: forward(x)), length)


REFUSED = {
    "near": (lambda x: x * 2 if x.size(1) > 700 else x, "x of length 701: output differs"),
    "at one length": (lambda x: x * 2 if x.size(1) == 100 else x, "x of length 100: output"),
    "at multiples": (lambda x: x if x.size(1) % 320 else x * 2, "x of length 320: output"),
    "far": (
        lambda x: x[:, :160_000] if x.size(1) > 160_000 else x,
        r"another way for x of length 160001, at test_long_sequences.py:\d+",
    ),
    "in seconds": (lambda x: x * 2 if x.size(1) / 16_000 > 30 else x, "x of length 480001"),
    "in a constant": (
        lambda x: x * torch.tensor(2.0 if x.size(1) > 9000 else 3.0),
        "another way for x of length 9001",
    ),
    "into a loop": (
        lambda x: torch.cat(x.split(3000, 1), 1) * 2 if x.size(1) > 9000 else x,
        "another way for x of length 9001",
    ),
    "far window": (
        lambda x: attend(x, distances(x) <= 6000),
        "distance of 6000 steps.*give an example with x of length 6002",
    ),
    "blocks": (
        lambda x: attend(x, places(x) // 512 == places(x).T // 512),
        "more than the distance",
    ),
    "buckets": (bucketed_bias, "bias keeps changing.*give an example that is longer"),
    "endless padding": (lambda x: F.pad(x, (0, 0, 0, x.size(1))), "ever more steps"),
}


@pytest.mark.parametrize(("forward", "message"), REFUSED.values(), ids=REFUSED)
def test_a_change_that_cannot_be_followed_is_refused(forward, message):
    with pytest.raises(ModelError, match=message):
        convert(lambda _, x: forward(x))


def test_a_longer_example_shows_where_buckets_end():
    example = LoDTensor.from_sequences([np.linspace(-1, 1, 1240, dtype="float32").reshape(-1, 2)])
    assert_agrees(bucketed_bias, convert(lambda _, x: bucketed_bias(x), example), 2000)


def test_each_input_is_made_long_beside_a_short_one():
    class Pair(torch.nn.Module):
        def forward(self, a, b):
            return a.mean(1) if b.size(1) > a.size(1) + 6000 else b.mean(1)

    with pytest.raises(ModelError, match=r"another way for a of length 2, b of length 6003"):
        from_torch(Pair(), {"a": ROWS, "b": ROWS}, backend="numpy")
