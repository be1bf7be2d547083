"""The model folder: storing, reloading and deleting, in one process and across workers."""

import contextlib
import gc
import json
import resource
import shutil
import threading
import weakref

import httpx
import pytest

import lodserve
from lodserve.ops.limits import Limits
from lodserve.service.inference.jobs import ModelJob
from lodserve.service.repository.store import Store
from support.cases import DATA, model_cases, tensors
from support.server import outputs_of, serving

ONE = {"inputs": {"x": {"sequences": [[[1]]]}}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("root") / "models"
    shutil.copytree(DATA / "paddle" / "senta_bow" / "model", folder / "paddle")
    (folder / "broken").mkdir()
    (folder / "broken" / "model.json").write_text("{")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving("--model-dir", folder, "--allow-writes") as server:
        yield server


def factor_served(server, name):
    """Asked on a new connection, so that any worker may answer."""
    reply = server.post(f"/v1/models/{name}/infer", ONE, headers={"connection": "close"})
    return outputs_of(reply)["y"].data.item() if reply.status_code != 404 else None


def put(server, name, graph):
    return server.client.put(f"/v1/models/{name}", json=graph, headers={"connection": "close"})


def test_a_broken_model_is_reported_and_the_others_serve(server):
    listed = {each["name"]: each for each in server.client.get("/v1/models").json()["models"]}
    assert (listed["paddle"]["ready"], listed["broken"]["ready"]) == (True, False)
    assert "not valid JSON" in listed["broken"]["reason"]
    assert "not valid JSON" in server.post("/v1/models/broken/infer", ONE).json()["error"]
    assert any("cannot load a model" in line for line in server.log)


def test_a_graph_is_stored_replaced_and_deleted(server, folder, scaling_graph):
    assert put(server, "a", {"graph": scaling_graph(2)}).json()["inputs"]["x"]["lod_level"] == 1
    assert factor_served(server, "a") == 2
    assert put(server, "a", scaling_graph(3)).status_code == 200
    assert put(server, "a", scaling_graph("three")).status_code == 422
    assert factor_served(server, "a") == 3
    assert server.client.delete("/v1/models/a").status_code == 200
    assert (factor_served(server, "a"), list(folder.glob("*a.*")), (folder / "a").exists()) == (
        None,
        [],
        False,
    )
    assert server.client.delete("/v1/models/a").status_code == 404


def test_a_failed_reload_keeps_the_version_before(server, folder, scaling_graph):
    put(server, "kept", scaling_graph(2))
    (folder / "kept" / "weights.safetensors").write_bytes(b"cut")
    reply = server.post("/v2/repository/models/kept/load", b"")
    assert (reply.status_code, "still serves" in reply.json()["error"]) == (422, True)
    assert factor_served(server, "kept") == 2


def test_a_model_copied_in_later_serves_once_it_is_loaded(server, folder, scaling_graph):
    (folder / "late.json").write_text(json.dumps(scaling_graph(5)))
    assert "after the server started" in server.client.get("/v1/models/late").json()["reason"]
    assert server.post("/v2/repository/models/late/load", {}).status_code == 200
    assert factor_served(server, "late") == 5
    assert server.post("/v2/repository/models/late/unload", {}).status_code == 200
    assert server.client.get("/v1/models/late").json()["reason"] == "unloaded"


@pytest.mark.parametrize(
    "name", ["%2E%2E", "..%2Fout", ".hidden", "a%5Cb", "a%00", "stats", "x" * 65]
)
def test_a_name_is_never_a_path(server, folder, scaling_graph, name):
    before = sorted(folder.parent.rglob("*"))
    assert put(server, name, scaling_graph(1)).status_code in (404, 422)
    assert server.client.delete(f"/v1/models/{name}").status_code == 404
    assert server.post(f"/v2/repository/models/{name}/load", b"").status_code == 404
    assert sorted(folder.parent.rglob("*")) == before


def test_a_model_that_is_no_stored_graph_cannot_be_overwritten(server, folder, scaling_graph):
    assert put(server, "paddle", scaling_graph(1)).status_code == 403
    assert server.client.delete("/v1/models/paddle").status_code == 403
    assert (folder / "paddle" / "__model__").exists()


def test_a_graph_that_cannot_load_replaces_nothing(server, folder, scaling_graph):
    put(server, "stays", scaling_graph(2))
    graph = scaling_graph(3)
    # That two rows are left to meet three shows only once the optimiser has erased the zero.
    graph["weights"]["ids"] = {"data": [[1], [1], [0]], "lod": [0, 3]}
    graph["weights"]["three"] = [[1], [2], [3]]
    erase = {"op": "sequence_erase", "inputs": {"x": "ids"}, "attrs": {"tokens": [0]}}
    graph["nodes"] += [
        erase | {"outputs": {"out": "left"}},
        {"op": "add", "inputs": {"x": "left", "y": "three"}, "outputs": {"out": "total"}},
    ]
    graph["outputs"].append("total")
    reply = put(server, "stays", graph)
    assert (reply.status_code, "[2, 1] and [3, 1]" in reply.text) == (422, True)
    assert server.client.get("/v1/models/stays").json()["reason"] is None
    assert server.post("/v2/repository/models/stays/load", b"").status_code == 200
    assert factor_served(server, "stays") == 2
    assert (put(server, "never", graph).status_code, (folder / "never").exists()) == (422, False)


def test_a_link_and_what_it_leads_to_stay(server, folder, scaling_graph):
    put(server, "v1", scaling_graph(2))
    (folder / "prod").symlink_to("v1")
    for reply in (put(server, "prod", scaling_graph(3)), server.client.delete("/v1/models/prod")):
        assert (reply.status_code, "it is a link" in reply.json()["error"]) == (403, True)
    assert server.post("/v2/repository/models/prod/load", b"").status_code == 200
    assert factor_served(server, "prod") == 2


@pytest.mark.parametrize("file", ["model.json", "weights.safetensors"])
def test_files_that_only_have_our_names_stay(server, folder, scaling_graph, file):
    name = f"their_{file[0]}"
    (folder / name).mkdir()
    (folder / name / file).write_text('{"class_name": "Sequential"}')
    assert put(server, name, scaling_graph(1)).status_code == 403
    assert server.client.delete(f"/v1/models/{name}").status_code == 403
    assert (folder / name / file).read_text() == '{"class_name": "Sequential"}'


def test_copying_over_weights_during_reloads_drops_nothing(server, folder, pool, scaling_graph):
    graph = scaling_graph(2)
    graph["weights"]["ballast"] = {"dtype": "float64", "data": [1] * 2_000_000}
    put(server, "copied", graph)
    weights = folder / "copied" / "weights.safetensors"
    content, done = weights.read_bytes(), threading.Event()

    def keep_copying():
        while not done.wait(0.005):
            weights.write_bytes(content)

    copier = pool.submit(keep_copying)
    try:
        for _ in range(100):
            assert server.post("/v2/repository/models/copied/load", b"").status_code in (200, 422)
            assert factor_served(server, "copied") == 2
    finally:
        done.set()
        copier.result()


def test_an_op_never_answers_for_a_model_of_its_name(server, folder, scaling_graph):
    x = {"name": "x", "shape": [1, 1], "datatype": "FP32", "data": [3]}
    body = {"inputs": [x, {"name": "x.lod0", "shape": [2], "datatype": "INT64", "data": [0, 1]}]}

    def answer(name="softmax"):
        reply = server.post(f"/v2/models/{name}/infer", body)
        assert server.client.get(f"/v2/models/{name}/ready").status_code == reply.status_code
        return reply.json()["outputs"][0]["data"] if reply.is_success else reply.status_code

    assert answer() == [1]
    (folder / "softmax.json").write_text("{")
    assert answer() == 404
    assert server.post("/v2/repository/models/softmax/load", b"").status_code == 422
    assert (answer(), answer("op:softmax")) == (404, [1])
    (folder / "softmax.json").write_text(json.dumps(scaling_graph(2)))
    server.post("/v2/repository/models/softmax/load", b"")
    assert (answer(), answer("op:softmax")) == ([6], [1])
    server.post("/v2/repository/models/softmax/unload", b"")
    assert answer() == 404


def test_two_models_of_one_name_are_refused(server, folder, scaling_graph):
    put(server, "twin", scaling_graph(2))
    (folder / "twin.json").write_text('{"labels": []}')  # no model, so no rival
    assert server.post("/v2/repository/models/twin/load", b"").status_code == 200
    lodserve.export_onnx(lodserve.load(folder / "twin", "numpy"), folder / "twin.onnx")
    reply = server.post("/v2/repository/models/twin/load", b"")
    assert (reply.status_code, "two models are called 'twin'" in reply.text) == (422, True)


def test_a_named_model_may_be_in_the_folder_but_hides_none_there(tmp_path):
    shutil.copytree(DATA / "paddle" / "senta_bow" / "model", tmp_path / "a" / "model")
    options = "--model-dir", tmp_path, "--backend", "numpy"
    with serving(f"a={tmp_path / 'a' / 'model'}", *options) as server:
        assert server.client.get("/v1/models/a").json()["ready"]
    with (
        pytest.raises(RuntimeError, match="two models are called 'a'"),
        serving(f"a={DATA / 'saved' / 'format_1'}", *options),
    ):
        pass


def test_no_request_is_dropped_while_a_model_is_replaced(server, pool, scaling_graph):
    put(server, "live", scaling_graph(0))
    done = threading.Event()

    def call_until_done():
        seen = []
        while not done.is_set():
            seen.append(factor_served(server, "live"))
        return seen

    callers = [pool.submit(call_until_done) for _ in range(4)]
    for factor in range(1, 8):
        put(server, "live", scaling_graph(factor))
    done.set()
    for seen in (caller.result() for caller in callers):
        assert None not in seen
        assert seen == sorted(seen)


@pytest.mark.parametrize("name", ["senta_bilstm", "rnn_tagger", "json_ocr"])
def test_a_model_that_is_replaced_is_freed_without_the_collector(name):
    """The server freezes the collector after its start, so a cycle would keep the weights."""
    folder = DATA / "paddle" / name
    inputs = tensors(model_cases(folder)[0]["inputs"])
    gc.disable()
    try:
        model = lodserve.load(folder / "model")
        ModelJob(model, inputs, None, Limits()).run(Limits())
        kept = [weakref.ref(each.data) for each in model.graph.weights.values()]
        del model
        assert not any(each() is not None for each in kept)
    finally:
        gc.enable()


def test_a_full_disk_is_the_servers_fault_and_loses_nothing(tmp_path, scaling_graph, wait_until):
    large = scaling_graph(3)
    large["weights"]["ballast"] = {"dtype": "float64", "data": [1] * 100_000}
    with serving("--model-dir", tmp_path, "--allow-writes") as server:
        put(server, "a", scaling_graph(2))
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        reply = put(server, "a", large)
        assert (reply.status_code, str(tmp_path) in reply.text) == (507, False)
        wait_until(lambda: any('"error"' in line and str(tmp_path) in line for line in server.log))
        assert server.post("/v2/repository/models/a/load", b"").status_code == 200
        assert factor_served(server, "a") == 2


def test_a_kill_in_mid_write_leaves_a_whole_model_for_the_restart(
    tmp_path, pool, scaling_graph, wait_until
):
    def version(factor):
        graph = scaling_graph(factor)
        graph["weights"]["ballast"] = {"dtype": "float64", "data": [factor] * 500_000}
        return graph

    with serving("--model-dir", tmp_path, "--allow-writes") as server:
        put(server, "a", version(1))

        def keep_writing():
            with contextlib.suppress(httpx.TransportError):
                while True:
                    put(server, "a", version(2))

        writer = pool.submit(keep_writing)
        wait_until(lambda: any(tmp_path.glob(".a.*")))
        server.process.kill()
        writer.result()
    weights = lodserve.load(tmp_path / "a", "numpy").graph.weights
    assert set(weights["ballast"].data) == set(weights["factor"].data.ravel())
    with serving("--model-dir", tmp_path) as server:
        assert [each["name"] for each in server.client.get("/v1/models").json()["models"]] == ["a"]
        assert factor_served(server, "a") == weights["factor"].data.item()


@pytest.mark.parametrize(
    ("argument", "name"),
    [
        ("lac=some/where", "lac"),
        ("models/lac_seg/model/", "lac_seg"),
        ("models/din/model/inference.pdmodel", "din"),
        ("out/My tagger.v2.onnx", "My_tagger.v2"),
        ("runs/lr=0.1/best", "best"),
    ],
)
def test_a_model_is_named_after_its_path(argument, name):
    assert list(Store([argument], None).index()) == [name]
