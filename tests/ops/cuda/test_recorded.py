"""The cuda back end against the values that PaddlePaddle computed, and the ops' examples."""

import pytest

import lodserve
from lodserve import InputError, ops
from support.cases import (
    MODEL_TOLERANCES,
    assert_outputs,
    error_cases,
    model_cases,
    model_folders,
    tensors,
    value_cases,
)


def by_op(cases):
    grouped = {}
    for name, case in (each.values for each in cases):
        grouped.setdefault(name, []).append(case)
    return [pytest.param(ops.all_ops()[name], each, id=name) for name, each in grouped.items()]


@pytest.mark.parametrize(("op", "cases"), by_op(value_cases()))
def test_gives_paddles_values(op, cases, cuda):
    for case in cases:
        got = op.bind(tensors(case["inputs"]), case["attrs"]).run(cuda)
        assert_outputs(got, tensors(case["outputs"]))


@pytest.mark.parametrize(("op", "cases"), by_op(error_cases()))
def test_refuses_mistakes(op, cases, cuda):
    for case in cases:
        with pytest.raises(InputError):
            op(**tensors(case["inputs"]), **case["attrs"], backend=cuda)


@pytest.mark.parametrize("op", ops.all_ops().values(), ids=lambda op: op.name)
def test_examples_hold(op, cuda):
    for example in op.examples:
        call = op.bind_example(example)
        got = call.run(cuda)
        written = zip(call.outputs.items(), example.gives, strict=True)
        want = {name: lodserve.LoDTensor(value, dtype=out.dtype) for (name, out), value in written}
        assert_outputs(got, want)


@pytest.mark.parametrize("folder", model_folders())
def test_models_give_paddles_answers(folder, cuda):
    model = lodserve.load(folder / "model", cuda)
    for case in model_cases(folder):
        assert_outputs(
            model.run(tensors(case["inputs"])), tensors(case["outputs"]), MODEL_TOLERANCES
        )
