"""Seeded random calls of every op, empty and non-finite ones too, against the numpy back end."""

import os

import pytest

from lodserve import InputError, ops
from support.cases import assert_outputs
from support.draws import CALLS, Draw, draw_call

CALLS_PER_OP = int(os.environ.get("CALLS_PER_OP", 15))
TOLERANCES = {"float32": (2e-5, 2e-5), "float64": (1e-9, 1e-9)}


@pytest.mark.parametrize("op_name", CALLS)
def test_agrees_with_numpy(op_name, cuda):
    op, checked = ops.find_op(op_name), 0
    for seed in range(30 * CALLS_PER_OP):
        try:
            call = op.bind(*draw_call(Draw([seed, *op_name.encode()]), op))
            want = call.run("numpy")
        except InputError:
            continue
        print("seed", seed, call.attrs)
        assert_outputs(call.run(cuda), want, TOLERANCES)
        if (checked := checked + 1) == CALLS_PER_OP:
            return
    pytest.fail(f"only {checked} of the calls drawn were valid")
