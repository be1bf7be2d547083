"""Small random models of each family give the answers of the libraries that saved them."""

import pytest

import lodserve
from support.cases import MODEL_TOLERANCES, assert_outputs
from support.onnx_runtime import OnnxModel, checked_export
from support.texts import assert_recorded_answers, job_for, recorded, tiny_models

pytestmark = pytest.mark.parametrize("folder", tiny_models())


def test_gives_the_recorded_answers(folder, backend):
    model, cases = lodserve.load(folder, backend), recorded(folder / "cases.json")
    assert model.batches
    assert model.text.config.max_length == cases.get("max_length", 176)
    for _ in range(3):  # enough for a tape
        assert_recorded_answers(model, cases)


def test_gives_them_after_saving(folder, tmp_path):
    for _ in range(2):
        lodserve.load(folder, "numpy").save(tmp_path / "saved")
    saved = lodserve.load(tmp_path / "saved", "numpy")
    assert_recorded_answers(saved, recorded(folder / "cases.json"))


@pytest.mark.parametrize("mode", ["functions", "inline"])
def test_its_export_agrees_in_onnx_runtime(folder, mode, capfd):
    model = lodserve.load(folder, "numpy")
    exported = OnnxModel(checked_export(model.graph, mode), warns=True)
    assert not capfd.readouterr().err
    for batch in job_for(model, recorded(folder / "cases.json")).batches():
        assert_outputs(exported.run(batch), model.run(batch), MODEL_TOLERANCES)
