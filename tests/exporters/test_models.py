"""The sample models give Paddle's answers from their ONNX files."""

import functools

import numpy as np
import pytest

import lodserve
from lodserve import LoDTensor
from lodserve.exporters.writer import export_onnx
from lodserve.ops.lod import Level, join_levels
from support.cases import MODEL_TOLERANCES, assert_outputs, model_cases, model_folders, tensors
from support.onnx_runtime import OnnxModel, checked_export

pytestmark = pytest.mark.parametrize("folder", model_folders())
runnable_modes = pytest.mark.parametrize("mode", ["functions", "inline"])


@functools.cache
def loaded(folder):
    return lodserve.load(folder / "model", "numpy")


@functools.cache
def exported(folder, mode):
    return OnnxModel(checked_export(loaded(folder).graph, mode), threads=4)


def joined(batches):
    """Recorded batches end to end."""
    parts = [tensors(batch) for batch in batches]
    return {
        name: LoDTensor.trusted(
            np.concatenate([part[name].data for part in parts]),
            join_levels([part[name].levels for part in parts]),
        )
        for name in parts[0]
    }


def emptied(inputs, keeps):
    """The batch with every innermost sequence emptied whose number `keeps` refuses."""

    def empty(tensor):
        *outer, level = tensor.levels
        kept = keeps(np.arange(level.count))
        levels = (*outer, Level.from_lengths(level.lengths * kept))
        return LoDTensor.trusted(tensor.data[level.spread(kept)], levels)

    return {name: empty(each) if each.levels else each for name, each in inputs.items()}


@runnable_modes
def test_gives_paddles_answers(folder, mode):
    for case in model_cases(folder):
        got = exported(folder, mode).run(tensors(case["inputs"]))
        assert list(got) == list(case["outputs"])
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


@runnable_modes
def test_gives_them_in_a_large_batch_time_after_time(folder, mode):
    """A race between the runtime's threads shows only in some runs, and only on large inputs."""
    if not loaded(folder).batches:
        pytest.skip("the model's answers for two batches cannot be joined")
    cases = model_cases(folder)

    def row_shapes(case):
        return [each["shape"][1:] for each in case["inputs"].values()]

    alike = [case for case in cases if row_shapes(case) == row_shapes(cases[0])]
    rows = sum(each["shape"][0] for case in alike for each in case["inputs"].values())
    alike *= -(-4000 // rows)
    inputs, want = (joined(case[side] for case in alike) for side in ("inputs", "outputs"))
    for _ in range(5):
        assert_outputs(exported(folder, mode).run(inputs), want, MODEL_TOLERANCES)


@runnable_modes
def test_takes_empty_sequences_as_our_engine_does(folder, mode):
    batch = max((case["inputs"] for case in model_cases(folder)), key=lambda each: len(str(each)))
    for keeps in (lambda i: i % 2 == 1, lambda i: i == 0, lambda i: i < 0):
        inputs = emptied(tensors(batch), keeps)
        got = exported(folder, mode).run(inputs)
        assert_outputs(got, loaded(folder).run(inputs), MODEL_TOLERANCES)


@pytest.mark.parametrize("mode", ["functions", "opaque"])
def test_gives_them_after_reading_the_file_back(folder, mode, tmp_path):
    export_onnx(loaded(folder), tmp_path / "model.onnx", mode)
    model = lodserve.load(tmp_path / "model.onnx", "numpy")
    for case in model_cases(folder):
        got = model.run(tensors(case["inputs"]))
        assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)
