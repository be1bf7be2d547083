"""Small models that Paddle 1.8.5 and 2.6.2 saved and ran; tests/recording has their source."""

import json
import lzma
import re
import warnings

import pytest

import lodserve
from lodserve.models.paddle import PaddleDifferenceWarning
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, tensors
from support.onnx_runtime import OnnxModel, checked_export


def recorded(keep=lambda case: "refused" not in case):
    return [
        pytest.param(case, id=f"{path.name.removesuffix('.jsonl.xz')}-{case['name']}")
        for path in sorted((DATA / "paddle_ops").glob("*.jsonl.xz"))
        for case in map(json.loads, lzma.decompress(path.read_bytes()).splitlines())
        if keep(case)
    ]


def load(case, folder, backend="numpy"):
    """The model, which must warn if the case says so and not otherwise."""
    for name, content in case["files"].items():
        (folder / name).write_bytes(bytes.fromhex(content))
    if "warns" in case:
        with pytest.warns(PaddleDifferenceWarning, match=re.escape(case["warns"])):
            return lodserve.load(folder, backend)
    with warnings.catch_warnings(action="error", category=PaddleDifferenceWarning):
        return lodserve.load(folder, backend)


@pytest.mark.parametrize("case", recorded())
def test_gives_paddles_answers(case, backend, tmp_path):
    model = load(case, tmp_path, backend)
    for run in case["runs"]:
        assert list(model.inputs) == list(run["inputs"])
        assert list(model.outputs) == list(run["outputs"])
        assert_outputs(model.run(tensors(run["inputs"])), tensors(run["outputs"]), MODEL_TOLERANCES)


@pytest.mark.parametrize("case", recorded(lambda case: "refused" in case))
def test_refuses_what_it_cannot_honour(case, tmp_path):
    with pytest.raises(lodserve.ModelError, match=re.escape(case["refused"])):
        load(case, tmp_path)


@pytest.mark.parametrize("case", recorded())
def test_gives_them_in_onnx_runtime(case, tmp_path):
    exported = OnnxModel(checked_export(load(case, tmp_path).graph))
    for run in case["runs"]:
        got = exported.run(tensors(run["inputs"]))
        assert_outputs(got, tensors(run["outputs"]), MODEL_TOLERANCES)
