"""What capture takes beyond plain ops, and what it leaves alone."""

import numpy as np
import pytest
import torch
from torch import nn

from lodserve import from_torch
from support.torch_modules import ROWS, convert


def test_the_module_is_left_as_it_was():
    module = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.GRU(3, 2, batch_first=True))
    model = from_torch(module, {"input": ROWS}, outputs=["rows", "last"], backend="numpy")
    before = model.run({"input": ROWS})["last"].data
    assert all(layer.training and "forward" not in vars(layer) for layer in module)
    nn.init.zeros_(module[0].weight)
    np.testing.assert_array_equal(model.run({"input": ROWS})["last"], before)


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
