"""`inspect`, `convert`, `export` and `verify`, on the real command line."""

import json
import subprocess
import sys

import onnx
import pytest

import lodserve
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors
from support.onnx_runtime import run_onnx
from support.server import COMMAND

SAMPLE = DATA / "paddle" / "senta_bow"
MODEL, CASES = SAMPLE / "model", SAMPLE / "cases.json"
CASE = model_cases(SAMPLE)[1]
((FEED, WORDS),), (FETCH,) = CASE["inputs"].items(), CASE["outputs"]

ECHO = {
    "inputs": {
        "x": {"dtype": "float32", "shape": [None], "lod_level": 1},
        "k": {"dtype": "int32", "shape": [None]},
    },
    "nodes": [
        {"op": "identity", "inputs": {"x": "x"}, "outputs": {"out": "y"}},
        {"op": "cast", "inputs": {"x": "k"}, "attrs": {"dtype": "int64"}, "outputs": {"out": "n"}},
    ],
    "outputs": ["y", "n"],
}


@pytest.fixture
def cli(tmp_path):
    def cli(*arguments, command=COMMAND, **files):
        for stem, content in files.items():
            (tmp_path / f"{stem}.json").write_text(json.dumps(content))
        return subprocess.run([*command, *arguments], capture_output=True, text=True, cwd=tmp_path)

    return cli


def printed(ended, code=0):
    assert (ended.returncode, ended.stderr) == (code, "")
    return [" ".join(line.split()) for line in ended.stdout.splitlines()]


def test_inspect_describes_a_model(cli):
    lines = printed(cli("inspect", MODEL))
    assert lines[:4] == [
        "inputs:",
        f"{FEED} int64[?, 1], lod_level 1",
        "outputs:",
        f"{FETCH} float32[?, 2]",
    ]
    assert {"fc 3", "sequence_pool 1"} < set(lines)
    assert lines[-2].startswith("size: 7 weight(s), ")
    assert lines[-1].startswith("batches: yes")


def test_inspect_counts_the_tapes_and_says_why_a_node_is_off_them(cli, monkeypatch):
    ops, names = ["tanh", "sin", "relu", "sqrt"], ["x", "a", "\x1b[2J", "c", "y"]
    nodes = [
        {"op": op, "inputs": {"x": source}, "outputs": {"out": result}}
        for op, source, result in zip(ops, names, names[1:], strict=False)
    ]
    doubled = {"op": "add", "inputs": {"x": "k", "y": "k"}, "outputs": {"out": "n"}}
    graph = ECHO | {"nodes": [*nodes, doubled]}
    assert printed(cli("inspect", "graph.json", graph=graph))[-6:-2] == [
        "tapes: 2, with 3 of the 5 node(s) that run",
        "off the tapes:",
        r"sin '\x1b[2J' the op is not declared tapeable",
        "add n needs NumPy for int32 of these shapes, with these attrs",
    ]
    monkeypatch.setenv("LODSERVE_TAPES", "0")
    assert {"tapes: 0, with 0 of the 5 node(s) that run", "tanh a LODSERVE_TAPES is 0"} < set(
        printed(cli("inspect", "graph.json"))
    )


def test_inspect_escapes_names_and_tells_a_model_that_does_not_batch(cli):
    name = "\x1b[2J[red]"
    node = {"op": "reduce_sum", "inputs": {"x": "x"}, "outputs": {"out": name}}
    lines = printed(cli("inspect", "graph.json", graph=ECHO | {"nodes": [node], "outputs": [name]}))
    assert r"'\x1b[2J[red]' float32[]" in lines
    assert lines[-1].startswith("batches: no")


def test_convert_renames_and_keeps_the_answers(cli, tmp_path):
    renames = "--rename", f"{FEED}=ids", "--rename", f"{FETCH}=mood"
    assert printed(cli("convert", MODEL, "-o", "new/saved", *renames)) == ["wrote new/saved"]
    got = lodserve.load(tmp_path / "new" / "saved").run(tensors({"ids": WORDS}))
    assert_outputs(got, tensors({"mood": CASE["outputs"][FETCH]}), MODEL_TOLERANCES)


@pytest.mark.parametrize(
    ("options", "domain", "has_functions"),
    [
        ((), "ai.lodserve", True),
        (("--mode", "inline"), "", False),
        (("--mode", "OPAQUE", "--domain", "com.example"), "com.example", False),
    ],
)
def test_export_writes_each_mode(cli, tmp_path, options, domain, has_functions):
    printed(cli("export", MODEL, "-o", "out.onnx", *options))
    file, inputs = tmp_path / "out.onnx", tensors(CASE["inputs"])
    written = onnx.load(file)
    assert {node.domain for node in written.graph.node} | {""} == {domain, ""}
    assert bool(written.functions) == has_functions
    got = lodserve.load(file).run(inputs) if "OPAQUE" in options else run_onnx(file, inputs)
    assert_outputs(got, tensors(CASE["outputs"]), MODEL_TOLERANCES)


def test_verify_passes_paddles_answers_on_both_sides(cli):
    count = len(model_cases(SAMPLE))
    assert [line.partition(",")[0] for line in printed(cli("verify", MODEL, CASES))] == [
        f"lodserve (cpu): {count} of {count} cases pass",
        f"ONNX export: {count} of {count} cases pass",
    ]


def test_verify_names_every_kind_of_difference(cli):
    def case(x=(1, 2), **outputs):
        return {"inputs": {"x": {"sequences": [x]}, "k": [1000000]}, "outputs": outputs}

    cases = [
        case([1, "NaN", "Infinity"], y={"sequences": [[1.00005, "NaN", "Infinity"]]}),
        case(y={"sequences": [[1, 2.001]]}) | {"name": "a float"},
        case(n=[1000001]),
        case(y={"sequences": [[1, "NaN"]]}),
        case(y={"sequences": [[1], [2]]}),
        case(y={"sequences": [[1, 2]], "dtype": "float64"}),
        case(y={"sequences": [[1]]}),
        {"inputs": {"x": [1], "k": [1]}, "outputs": {"y": [1]}},
    ]
    lines = printed(cli("verify", "graph.json", "cases.json", graph=ECHO, cases=cases), code=1)
    differences = [
        "case 'a float': 'y' has 2.0 at [1], expected 2.001 (1 of 2 values differ)",
        "case 2: 'n' has 1000000 at [0], expected 1000001 (1 of 1 values differ)",
        "case 3: 'y' has 2.0 at [1], expected nan (1 of 2 values differ)",
        "case 4: 'y' has the LoD [[0, 2]], expected [[0, 1, 2]]",
        "case 5: 'y' has float32[2], expected float64[2]",
        "case 6: 'y' has float32[2], expected float32[1]",
    ]
    assert lines[:7] == ["lodserve (cpu): 1 of 8 cases pass", *differences]
    assert lines[7].startswith("case 7: inputs.x.lod: the model takes 1 LoD level")
    assert lines[8:15] == ["ONNX export: 1 of 8 cases pass", *differences]

    options = "--rtol", "1e-3", "--no-onnx", "--backend", "numpy"
    assert printed(cli("verify", "graph.json", "cases.json", *options, cases=cases[:2])) == [
        "lodserve (numpy): 2 of 2 cases pass, largest difference 1.0e-03"
    ]


def test_verify_says_when_it_cannot_check_the_export(cli):
    program = "import sys, lodserve.service.cli as c; sys.modules['onnxruntime'] = None; c.main()"
    lines = printed(cli("verify", MODEL, CASES, command=[sys.executable, "-c", program]))
    assert lines[1].startswith("ONNX export: not checked")


UNKNOWN_OPS = ECHO | {"nodes": [node | {"op": f"x{node['op']}"} for node in ECHO["nodes"]]}


@pytest.mark.parametrize(
    ("arguments", "given", "cause"),
    [
        (("inspect", "absent"), None, "no model at absent"),
        (("inspect", "given.json"), UNKNOWN_OPS, "2 unknown ops: 'xidentity', 'xcast'"),
        (("inspect", MODEL, "--plugin", "absent"), None, "cannot load the plug-in 'absent'"),
        (("export", MODEL, "-o", "out", "--mode", "inlined"), None, "did you mean 'inline'"),
        (("export", MODEL, "-o", "given.json/out"), None, "cannot write"),
        (("convert", MODEL, "-o", "."), None, "will not replace .: it holds 'given.json'"),
        (("convert", MODEL, "-o", "out", "--rename", "ids"), None, "--rename takes OLD=NEW"),
        (("convert", MODEL, "-o", "out", "--rename", f"{FEED}s=a"), None, f"mean '{FEED}'"),
        (("verify", MODEL, "absent.json"), None, "cannot read absent.json"),
        (("verify", MODEL, MODEL / "__model__"), None, "is not valid JSON"),
        (("verify", MODEL, "given.json"), [], "must hold a list of cases"),
        (("verify", MODEL, "given.json"), [CASE | {"outputs": {}}], 'needs "outputs"'),
        (("verify", MODEL, "given.json"), [CASE | {"outputs": {"a": 1}}], "unknown output 'a'"),
        (("verify", MODEL, CASES, "--atol", "inf"), None, "finite and not negative"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_gives_one_line_and_writes_nothing(cli, tmp_path, arguments, given, cause):
    ended = cli(*arguments, given=given)
    (line,) = ended.stderr.splitlines()
    assert (ended.returncode, ended.stdout) == (1, "")
    assert cause in line
    assert [path.name for path in tmp_path.iterdir()] == ["given.json"]
