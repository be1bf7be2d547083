"""Finding a model's files however they are laid out, and refusing those that are damaged."""

import shutil
import tracemalloc

import numpy as np
import pytest

import lodserve
from lodserve import ModelError
from lodserve.models.importers.paddle.records import Record
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors

SEPARATE, COMBINED, PAIRED = "senta_bow", "senta_cnn", "din"


@pytest.fixture
def copy(tmp_path):
    return lambda sample: shutil.copytree(DATA / "paddle" / sample / "model", tmp_path / sample)


def assert_loads(path, sample):
    case = model_cases(DATA / "paddle" / sample)[0]
    got = lodserve.load(path, "numpy").run(tensors(case["inputs"]))
    assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


def assert_refused(path, words):
    with pytest.raises(ModelError, match=words):
        lodserve.load(path, "numpy")


@pytest.mark.parametrize(
    ("sample", "path"),
    [
        (SEPARATE, ""),
        (SEPARATE, "model/__model__"),
        (COMBINED, "model/__model__"),
        (PAIRED, ""),
        (PAIRED, "model/inference"),
        (PAIRED, "model/inference.pdmodel"),
        (PAIRED, "model/inference.pdiparams"),
    ],
)
def test_takes_a_folder_a_file_or_a_prefix(sample, path):
    assert_loads(DATA / "paddle" / sample / path, sample)


def test_takes_the_current_folder(copy, monkeypatch):
    monkeypatch.chdir(copy(COMBINED))
    assert_loads(".", COMBINED)


@pytest.mark.parametrize(
    ("graph", "combined"),
    [
        ("model", "params"),
        ("__model__", "weights.bin"),
        ("net.pb", "net.data"),
        ("model.pdmodel", "params.pdiparams"),
        ("model.pdmodel", "model.pdparams"),
        ("v1.5.pdmodel", "v1.5.pdiparams"),
    ],
)
def test_files_may_have_any_names(copy, graph, combined):
    folder = copy(COMBINED)
    (folder / "__model__").rename(folder / graph)
    (folder / "__params__").rename(folder / combined)
    (folder / "vocabulary.txt").write_text("\nthe\nof\n")
    (folder / "zeros.bin").write_bytes(bytes(64))
    (folder / f"._{graph}").write_bytes(b"\0\5\26\7")
    for path in {folder, folder / graph, folder / graph.removesuffix(".pdmodel")}:
        assert_loads(path, COMBINED)


def test_several_models_in_a_folder_keep_their_own_weights(copy):
    folder = copy(PAIRED)
    shutil.copy(folder / "inference.pdmodel", folder / "other.pdmodel")
    assert_refused(folder, "several models.*'inference.pdmodel', 'other.pdmodel'")
    assert_loads(folder / "inference", PAIRED)
    assert_refused(folder / "other", "weights are missing.*other.pdiparams")


def test_does_not_choose_between_two_combined_files(copy):
    folder = copy(COMBINED)
    shutil.copy(folder / "__params__", folder / "older")
    assert_refused(folder, "several files that could be the weights.*'__params__', 'older'")


def test_says_when_there_is_no_model(tmp_path):
    assert_refused(tmp_path / "absent", "no model at .*absent: no such file")
    assert_refused(tmp_path, "no model in")
    assert_refused(tmp_path / ("x" * 300), "cannot read .*too long")
    (tmp_path / "notes.txt").write_text("\nnot a graph")
    assert_refused(tmp_path, "no model in")
    assert_refused(tmp_path / "notes.txt", "notes.txt is not a model")


@pytest.mark.parametrize(
    ("sample", "file"),
    [(SEPARATE, "fc_1.w_0"), (COMBINED, "__params__"), (PAIRED, "inference.pdiparams")],
)
def test_names_the_weight_file_at_fault(copy, sample, file):
    folder = copy(sample)
    whole = (folder / file).read_bytes()
    for size in (0, 3, 18, 21, len(whole) // 2, len(whole) - 1):
        (folder / file).write_bytes(whole[:size])
        assert_refused(folder, f"{file} is truncated")
    (folder / file).write_bytes(whole + b"\0\0\0\0")
    assert_refused(folder, f"{file} has 4 bytes more")
    (folder / file).write_bytes(b"<html>404 Not Found</html>\n" * 99)
    assert_refused(folder, f"{file} is corrupt")
    (folder / file).unlink()
    assert_refused(folder, f"missing.*{file}")


def test_refuses_a_weight_of_the_wrong_size(copy):
    folder = copy(SEPARATE)
    shutil.copy(folder / "fc_2.w_0", folder / "fc_0.w_0")
    assert_refused(folder, r"declares the weight 'fc_0.w_0' as float32\[.*holds float32\[")


def test_refuses_a_truncated_graph(copy):
    graph = copy(SEPARATE) / "__model__"
    graph.write_bytes(graph.read_bytes()[:5000])
    assert_refused(graph, "truncated or corrupt")


@pytest.mark.parametrize("shape", [[2, 2**28], [2**62, 2**62], [0, 2**62], [2, -3]])
def test_allocates_nothing_for_a_size_beyond_the_file(writer, shape):
    folder = writer.linear(shape=shape)
    tracemalloc.start()
    try:
        assert_refused(folder, "truncated|corrupt")
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", ["../w", "sub/../../w", "..\\w", "{parent}/w"])
def test_a_weight_name_cannot_leave_the_folder(writer, name):
    folder = writer.linear(name.format(parent=writer.folder.parent))
    (folder / "__params__").rename(folder.parent / "w")
    assert_refused(folder, "would lead out of the model's folder")


def test_a_weight_may_be_in_a_subfolder(writer):
    folder = writer.linear("encoder/w")
    (folder / "encoder").mkdir()
    (folder / "__params__").rename(folder / "encoder" / "w")
    assert lodserve.load(folder, "numpy").run({"x": [[1, 2]]})["y"].data.tolist() == [[3, 3, 3]]


def test_passes_over_an_unused_weight_of_any_dtype(writer):
    writer.weight("a", np.ones(5, "float16"))
    model = lodserve.load(writer.linear(), "numpy")
    assert model.run({"x": [[1, 2]]})["y"].data.tolist() == [[3, 3, 3]]


def test_refuses_a_weight_of_another_dtype(writer):
    assert_refused(writer.linear(array=np.ones((2, 3), "float16")), "'w' is float16")


def test_weights_that_are_copied_over_in_mid_load_are_refused(tmp_path, monkeypatch):
    folder = shutil.copytree(DATA / "paddle" / "senta_cnn" / "model", tmp_path / "model")
    weights, load = folder / "__params__", Record.load

    def load_then_copy(record):
        loaded = load(record)
        weights.write_bytes(weights.read_bytes())
        return loaded

    monkeypatch.setattr(Record, "load", load_then_copy)
    with pytest.raises(ModelError, match="changed while it was being read"):
        lodserve.load(folder, "numpy")
