"""The sample models give the answers that Paddle gave."""

import pytest

import lodserve
from support.cases import (
    MODEL_TOLERANCES,
    assert_outputs,
    batching_model_folders,
    model_cases,
    model_folders,
    tensors,
)


def assert_answers_as_paddle(model, folder):
    for case in model_cases(folder):
        got = model.run(tensors(case["inputs"]))
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


@pytest.mark.parametrize("folder", model_folders())
def test_gives_paddles_answers(folder, backend):
    assert_answers_as_paddle(lodserve.load(folder / "model", backend), folder)


@pytest.mark.parametrize("folder", model_folders())
def test_gives_them_after_save_and_load(folder, backend, tmp_path):
    lodserve.load(folder / "model", backend).save(tmp_path / "saved")
    assert_answers_as_paddle(lodserve.load(tmp_path / "saved", backend), folder)


@pytest.mark.parametrize("folder", batching_model_folders())
def test_requests_can_share_a_batch(folder):
    assert lodserve.load(folder / "model", "numpy").batches
