"""Requests that share a batch get what they would have got alone."""

import json
import socket

import numpy as np
import pytest

from lodserve import Input, LoDTensor, compose, ops
from support.cases import DATA, MODEL_TOLERANCES, assert_outputs, model_cases, tensors
from support.optional import every_request, scorer
from support.server import as_request, outputs_of, serving

RECORDED = sorted(path.name for path in (DATA / "paddle").iterdir())


def composed_models():
    for depth in (0, 1, 2, 3):
        x = Input("x", [None, 2], lod_level=depth)
        yield f"depth{depth}", {"doubled": x * 2.0, "negated": -x}
    x = Input("x", [None, 2], lod_level=2)
    sentences = ops.sequence_pool(x, pool_type="sum")
    yield "nested", {"inner": sentences, "outer": ops.sequence_pool(sentences, pool_type="sum")}
    x = Input("x", [None, 2], lod_level=1)
    yield "mixing", {"total": ops.reduce_sum(x, axes=[0])}
    yield "indexed", {"rows": ops.sequence_pool(x, pool_type="max", return_index=True).max_index}
    ids = Input("x", [None, 1], "int64", lod_level=1)
    kept = ops.sequence_erase(ids, tokens=[0])
    yield "erasing", {"vectors": ops.embedding(kept, np.arange(8.0).reshape(4, 2))}
    yield "weighing", {"y": ops.cast(kept, dtype="float32") * Input("w", [None, 1])}
    vectors = ops.cast(kept, dtype="float32")
    total = ops.sequence_expand(ops.sequence_pool(vectors, pool_type="sum"), vectors)
    yield "sharing", {"y": vectors / total}
    padded, length = Input("x", [None, 3]), Input("length", [None], "int64")
    yield "unpadding", {"rows": ops.sequence_unpad(padded, length)}


@pytest.fixture(scope="module")
def server(tmp_path_factory, troublesome):
    folder = tmp_path_factory.mktemp("models")
    for name, outputs in composed_models():
        compose(outputs, backend="numpy").save(folder / name)
    scorer().save(folder / "optional")
    recorded = [DATA / "paddle" / name for name in RECORDED]
    with serving(*recorded, "--model-dir", folder, "--max-batch-rows", 500, *troublesome) as server:
        yield server


@pytest.fixture
def together(server):
    return server.together


def test_requests_that_leave_out_different_inputs_share_a_batch(together):
    requests = list(every_request())
    replies, runs = together("optional", [as_request(each) for each, _ in requests])
    for reply, (_, want) in zip(replies, requests, strict=True):
        assert_outputs(outputs_of(reply), want)
    assert runs == 1


def test_vectors_columns_and_empty_features_share_a_batch(together):
    forms = [[[1, 2]], [[[3]], []], [[]], [], [[0, 1]]]
    bodies = [{"inputs": {"x": {"sequences": each}}} for each in forms]
    bodies.append({"inputs": {"x": {"sequences": [[]], "dtype": "float32"}}})
    replies, runs = together("erasing", bodies)
    got = [outputs_of(reply)["vectors"] for reply in replies]
    firsts = [[rows[:, 0].tolist() for rows in each] for each in got]
    assert (firsts, runs) == ([[[2, 4]], [[6], []], [[]], [], [[2]], [[]]], 1)


def random_batch(rng, depth):
    rows, lengths = rng.integers(1, 4), []
    for level in range(depth):
        lengths.append(rng.integers(0, 3, rows))
        lengths[-1][-1] += level < depth - 1
        rows = lengths[-1].sum()
    return LoDTensor(rng.integers(-9, 9, (rows, 2)).astype("float32"), lengths=lengths or None)


@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_each_request_gets_its_own_rows_and_offsets(together, depth):
    rng = np.random.default_rng(depth)
    batches = [random_batch(rng, depth) for _ in range(12)]
    replies, runs = together(f"depth{depth}", [as_request({"x": x}) for x in batches])
    assert runs == 1
    for x, reply in zip(batches, replies, strict=True):
        want = {"doubled": 2 * x.data, "negated": -x.data}
        assert_outputs(outputs_of(reply), {k: LoDTensor(v, x.lod) for k, v in want.items()})


def test_each_gets_the_outputs_it_asked_for_and_no_neighbours_nan(together):
    def body(number, outputs):
        sequences = [[[[number, 1], [1, 1]], []], [[[5, 5]]]]
        return {"inputs": {"x": {"sequences": sequences, "lod_level": 2}}, "outputs": outputs}

    asked = [(1, ["inner"]), ("NaN", ["inner"]), (2, ["outer"]), ("NaN", ["outer"])]
    replies, runs = together("nested", [body(*each) for each in asked])
    assert runs == 2
    inner = {"dtype": "float32", "shape": [3, 2], "data": [[2, 2], [0, 0], [5, 5]]}
    assert replies[0].json() == {"outputs": {"inner": inner | {"lod": [[0, 2, 3]]}}}
    assert replies[2].json()["outputs"]["outer"]["data"] == [[3, 2], [5, 5]]
    assert replies[3].json()["outputs"]["outer"]["data"] == [["NaN", 2], [5, 5]]


@pytest.mark.parametrize("model", [name for name in RECORDED if name != "rnn_tagger"])
def test_recorded_cases_in_one_batch_give_paddles_answers(together, model):
    cases = model_cases(DATA / "paddle" / model) * 2
    replies, runs = together(model, [{"inputs": case["inputs"]} for case in cases])
    assert runs < len(cases)
    for case, reply in zip(cases, replies, strict=True):
        assert_outputs(outputs_of(reply), tensors(case["outputs"]), MODEL_TOLERANCES)


@pytest.mark.parametrize(("model", "want"), [("mixing", [4, 6]), ("indexed", [[1, 1]])])
def test_a_graph_that_mixes_sequences_is_never_batched(server, together, model, want):
    replies, runs = together(model, [{"inputs": {"x": {"sequences": [[[1, 2], [3, 4]]]}}}] * 4)
    assert (runs, server.client.get(f"/v1/models/{model}").json()["batches"]) == (4, False)
    for reply in replies:
        assert [each.data.tolist() for each in outputs_of(reply).values()] == [want]


def test_sizes_that_depend_on_values_are_parted_and_a_late_failure_fails_alone(together):
    def body(*ids):
        return {"inputs": {"x": {"data": ids, "shape": [len(ids), 1], "lengths": [len(ids)]}}}

    good, want = [body(0, 1, 0), body(0), body(3, 2)], [[[2, 3]], [], [[6, 7], [4, 5]]]
    replies, runs = together("erasing", good)
    assert (runs, [outputs_of(each)["vectors"].data.tolist() for each in replies]) == (1, want)
    # No rule sees this id, since it reaches the table only after the erasing.
    (bad, *replies), _ = together("erasing", [body(99), *good])
    assert (bad.status_code, "99" in bad.json()["error"]) == (422, True)
    assert [outputs_of(each)["vectors"].data.tolist() for each in replies] == want


def test_rows_that_are_left_after_erasing_never_meet_another_requests(together):
    def body(ids, weight):
        return {"inputs": {"x": {"sequences": [[[each] for each in ids]]}, "w": [[weight]]}}

    replies, _ = together("weighing", [body([1, 1], 10), body([0], 777)])
    assert [outputs_of(each)["y"].data.tolist() for each in replies] == [[[10], [10]], []]


def test_rows_that_match_whatever_is_erased_still_share_a_batch(together):
    bodies = [{"inputs": {"x": {"sequences": [ids]}}} for ids in ([[1], [0], [3]], [[0]], [[2]])]
    replies, runs = together("sharing", bodies)
    got = [outputs_of(each)["y"].data.ravel().tolist() for each in replies]
    assert (runs, got) == (1, [[0.25, 0.75], [], [1]])


def test_a_bad_id_in_a_layout_seen_before_fails_alone_and_the_rest_still_share_runs(together):
    case = model_cases(DATA / "paddle" / "senta_bow")[0]
    ((name, words),) = tensors(case["inputs"]).items()
    first = words.data[: words.lod[0][1]]
    good, bad = (as_request({name: LoDTensor(ids, lengths=[len(ids)])}) for ids in (first, ~first))
    replies, runs = together("senta_bow", [good] * 9 + [bad] + [good] * 6)
    refusal = replies.pop(9)
    assert (refusal.status_code, refusal.json()["field"]) == (422, f"inputs.{name}")
    assert runs <= 4
    want = {key: LoDTensor(each.data[:1]) for key, each in tensors(case["outputs"]).items()}
    for reply in replies:
        assert_outputs(outputs_of(reply), want, MODEL_TOLERANCES)


@pytest.mark.parametrize("dtype", ["int64", "int32"])
def test_requests_of_one_layout_whose_values_decide_their_sizes(together, dtype):
    def body(length):
        given = {"x": [[1, 2, 3]], "length": {"data": [length], "dtype": dtype}}
        return {"inputs": given}

    replies, _ = together("unpadding", [body(length) for length in (3, 1, 0, 2)])
    got = [outputs_of(reply)["rows"].data.ravel().tolist() for reply in replies]
    assert got == [[1, 2, 3], [1], [], [1, 2]]


def test_a_batch_is_bounded_in_rows(together):
    replies, runs = together("depth0", [{"inputs": {"x": [[1, 2]] * 200}}] * 6)
    assert (runs, {reply.status_code for reply in replies}) == (3, {200})


def test_a_departed_clients_work_is_dropped(server, held, wait_until, tmp_path):
    attrs = {"path": str(tmp_path / "open"), "work": 10**9}
    body = json.dumps({"inputs": {"x": [1.0]}, "attrs": attrs}).encode()
    head = b"POST /v1/ops/wait_for_file HTTP/1.1\r\nhost: a\r\ncontent-length: %d\r\n\r\n"
    with held(server):
        with socket.create_connection(("127.0.0.1", server.port)) as client:
            client.sendall(head % len(body) + body)
            wait_until(lambda: server.metric("lodserve_queue_length") == 2)
        wait_until(lambda: server.metric("lodserve_requests_total", status=499) == 1)
    with held(server):  # which has waited its turn behind that job, if it was kept
        assert not (tmp_path / "open.began").exists()


def test_a_long_job_holds_up_neither_health_nor_short_jobs(server, held):
    with held(server, work=10**11):
        assert server.client.get("/health").status_code == 200
        assert server.post("/v1/models/depth0/infer", {"inputs": {"x": [[1, 2]]}}).is_success
