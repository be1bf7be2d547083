"""Mistakes in the call, and modules that have no ragged form."""

import numpy as np
import pytest
import torch

from lodserve import InputError, LoDTensor, ModelError, from_torch
from support.torch_modules import build, convert

IDS = LoDTensor.from_sequences([[3, 14, 15]])
LENGTHS = {"lengths": {"lengths": "ids"}}


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ({"idz": IDS}, LENGTHS, "unknown argument of forward 'idz'; did you mean 'ids'"),
        ({"ids": IDS}, {}, r"forward needs 'lengths'.*lengths=\{'lengths': 'ids'\}"),
        ({"ids": IDS, "lengths": np.array([3])}, {}, "these are lengths, so derive them"),
        ({"ids": IDS, "lengths": np.array([3])}, LENGTHS, "leave it out of `inputs`"),
        ({"ids": torch.tensor([[3, 0]])}, LENGTHS, "inputs.ids: .*without padding"),
        ({"ids": IDS}, {"lengths": {"lengths": "words"}}, "unknown input 'words'"),
        ({"ids": IDS}, {"lengths": ["lengths"]}, "lengths: expected a dict"),
        ({"ids": LoDTensor.from_sequences([[]])}, LENGTHS, "some values to draw from"),
        ({"ids": IDS}, {**LENGTHS, "outputs": ["y"]}, r"returns 2 tensor\(s\)"),
    ],
)
def test_a_mistake_in_the_call_is_named(inputs, options, message):
    with pytest.raises(InputError, match=message):
        from_torch(build("PackedTagger"), inputs, **options)


def test_the_modules_own_error_is_passed_on():
    with pytest.raises(ModelError, match=r"the module itself fails.*IndexError"):
        from_torch(build("KimCNN"), {"ids": LoDTensor.from_sequences([[99]])})


def test_every_obstacle_is_listed_with_its_op_and_line():
    def forward(self, x):
        y = torch.cummax(x, 1).values
        y = (y @ y.transpose(1, 2)).amax(2)
        return y + torch.rand_like(y)

    with pytest.raises(ModelError, match=r"in 3 place\(s\)") as refusal:
        convert(forward)
    first = forward.__code__.co_firstlineno
    for offset, op in enumerate(["cummax", "amax", "rand_like"], 1):
        assert f"- {op} at test_refusals.py:{first + offset} `" in str(refusal.value)


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda _, x: x * 2 if x.size(1) == 1 else x, "x of length 1: output differs"),
        (lambda _, x: x * 2 if x.sum() > 0 else x, r"test_refusals.py:\d+ .*a tensor's value"),
        (lambda _, x: sum(x[:, t] for t in range(x.size(1))), "a loop over time"),
    ],
)
def test_a_branch_or_a_loop_is_refused(forward, message):
    with pytest.raises(ModelError, match=message):
        convert(forward)


def test_a_remainder_by_an_empty_length_is_refused():
    with pytest.raises(ModelError, match="x of length 0"):
        convert(lambda _, x: x.roll(1, 1))
