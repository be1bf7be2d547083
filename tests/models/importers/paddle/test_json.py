"""Paddle 3's JSON graphs: where they are found, and what is made of a damaged one."""

import json
import shutil

import pytest

import lodserve
from lodserve import ModelError
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors

SAMPLE = DATA / "paddle" / "json_classifier"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SAMPLE / "model", tmp_path / "classifier")


def assert_loads(path):
    case = model_cases(SAMPLE)[0]
    got = lodserve.load(path, "numpy").run(tensors(case["inputs"]))
    assert_outputs(got, tensors(case["outputs"]), MODEL_TOLERANCES)


def edit(folder, change, **options):
    """`change` is given the document, and the last op of each type."""
    document = json.loads((folder / "inference.json").read_bytes())
    ops = document["program"]["regions"][0]["blocks"][0]["ops"]
    change(document, {op["#"]: op for op in ops})
    (folder / "inference.json").write_text(json.dumps(document, **options))


@pytest.mark.parametrize("path", ["", "inference", "inference.json", "inference.pdiparams"])
def test_is_found_among_other_json_files(folder, path):
    (folder / "config.json").write_text('{"model_type": "bert"}')
    (folder / "labels.json").write_text('["a", "b"]')
    assert_loads(folder / path)


def test_may_have_the_name_of_our_own_graphs(folder):
    for file in list(folder.iterdir()):
        file.rename(file.with_stem("model"))
    assert_loads(folder)


def test_is_a_rival_to_another_model_in_its_folder(folder):
    shutil.copytree(DATA / "saved" / "format_2", folder, dirs_exist_ok=True)
    with pytest.raises(ModelError, match=r"several models, \['model.json', 'inference.json'\]"):
        lodserve.load(folder)
    assert_loads(folder / "inference")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_reads_earlier_versions_however_they_are_laid_out(folder, version):
    def change(document, _):
        document["base_code"] = document.pop("base_code") | {"version": version}

    edit(folder, change, indent=2)
    assert_loads(folder)


def attr(name, value):
    return {"N": name, "AT": {"#": "0.a_i64", "D": value}}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda graph, _: graph["base_code"].update(version=5), "version: .* 1, 2, 3 or 4"),
        (lambda graph, _: graph.pop("program"), "at program: Field required"),
        (lambda _, ops: ops["1.add"]["A"].append(attr("carry", 1)), "elementwise_add with carry=1"),
        (
            lambda _, ops: ops["1.add"]["A"].append(attr("axis", 10**30)),
            "AT|wrong type",
        ),
        (lambda _, ops: ops["1.add"]["I"].append({"%": 22}), "the input 'number 2'"),
        (lambda _, ops: ops["1.add"]["I"].append({"%": 999}), "%999 is read before"),
        (lambda _, ops: ops["1.add"]["O"][0].update({"%": 24}), "'%24' is defined twice"),
        (lambda _, ops: ops["1.add"].update({"#": "1.mul"}), "the op 'pd_op.mul'"),
        (lambda _, ops: ops["0.split"]["O"].clear(), "0.split has 0 result"),
        (lambda _, ops: ops["0.split"]["I"].extend([{"%": 43}] * 130_000), "1,000,000 operands"),
        (lambda _, ops: ops["p"]["OA"].insert(0, 0), "which is undefined"),
    ],
)
def test_refuses_a_damaged_graph(folder, change, words):
    edit(folder, change)
    with pytest.raises(ModelError, match=words):
        lodserve.load(folder)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"base_code": {"magic": "pir"', "not valid JSON"),
        ('{"base_code": ' + "[" * 100_000, "not valid JSON"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 1\n", "LFS pointer"),
    ],
    ids=["cut", "deep", "pointer"],
)
def test_refuses_what_is_no_json(folder, content, words):
    (folder / "inference.json").write_text(content)
    with pytest.raises(ModelError, match=f"inference.json.*{words}"):
        lodserve.load(folder)


def test_names_the_weights_that_are_missing(folder):
    (folder / "inference.pdiparams").unlink()
    with pytest.raises(ModelError, match=r"weights are missing .* inference\.pdiparams"):
        lodserve.load(folder)
