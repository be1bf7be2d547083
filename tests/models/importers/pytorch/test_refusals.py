"""Mistakes in the call, and modules that have no ragged form."""

import numpy as np
import pytest
import torch
from torch import nn

from lodserve import InputError, LoDTensor, ModelError, from_torch
from support.torch_modules import build

IDS = LoDTensor.from_sequences([[3, 14, 15]])
ROWS = LoDTensor.from_sequences([[[1.0, 2.0], [-3.0, 4.0]]])
LENGTHS = {"lengths": {"lengths": "ids"}}


def convert(forward, **options):
    module = type("Module", (nn.Module,), {"forward": forward})()
    return from_torch(module, {"x": ROWS}, backend="numpy", **options)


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


def test_the_module_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.GRU(3, 2, batch_first=True))
    model = from_torch(module, {"input": ROWS}, outputs=["rows", "last"], backend="numpy")
    before = model.run({"input": ROWS})["last"].data
    assert all(layer.training and "forward" not in vars(layer) for layer in module)
    nn.init.zeros_(module[0].weight)
    np.testing.assert_array_equal(model.run({"input": ROWS})["last"], before)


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
        (lambda _, x: x * 2 if x.size(1) > 700 else x, "x of length 702: output differs"),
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


@pytest.mark.parametrize(
    "forward",
    [
        lambda _, x: torch.cat(torch.std_mean(x, 1), 1),
        lambda _, x: torch.cat(torch.var_mean(x, 2, correction=0, keepdim=True), 2),
        lambda _, x: x.exp2(),
    ],
)
def test_an_op_that_is_written_in_simpler_ones_converts(forward):
    expected = forward(None, torch.tensor(ROWS.data)[None])
    result = convert(forward).run({"x": ROWS})["output"]
    np.testing.assert_allclose(result[0], expected[0], rtol=1e-6)


def test_python_may_read_a_declared_length():
    def forward(self, x, n):
        assert n.min() > 0
        return torch.stack(
            [x[i, :length].mean(0) + x[i, int(length) - 1] for i, length in enumerate(n)]
        )

    assert convert(forward, lengths={"n": "x"}).run({"x": ROWS})["output"].data.tolist() == [
        [-4, 7]
    ]


def test_a_declared_mask_may_index():
    model = convert(lambda _, x, m: x[m].sum(0, keepdim=True), masks={"m": "x"})
    assert model.run({"x": ROWS})["output"].data.tolist() == [[-2, 6]]


def test_a_mask_that_hides_only_far_steps_is_kept():
    model = convert(lambda _, x: (x * (torch.arange(x.size(1)) < 900)[:, None]).sum(1))
    result = model.run({"x": LoDTensor.from_sequences([np.ones((1000, 2), "float32")])})
    assert result["output"].data.tolist() == [[900, 900]]
