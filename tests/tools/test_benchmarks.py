"""The load test and the benchmarks run, and their checks can fail. Nothing here is timed."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.cases import DATA

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, *arguments):
    command = [sys.executable, BENCHMARKS / script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def importable(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)


def test_mixed_traffic_with_a_reload_gets_only_right_answers():
    ended = run("load_test.py", "mixed", "--shrink", 50)
    figures = {line[:46].strip(): line[46:].split() for line in ended.stdout.splitlines()}
    assert figures["wrong answers"][:2] == ["0", "ok"], ended.stdout + ended.stderr
    assert figures["models reloaded"][1] == "ok"


def test_we_and_the_plain_app_agree_on_a_sum(tmp_path):
    options = "--only", "small JSON", "--seconds", 0.05, "--rounds", 1, "--triton", tmp_path / "no"
    ended = run("http_speed.py", *options, "--json", tmp_path / "rows.json")
    assert ended.returncode == 0, ended.stderr
    ours, theirs = json.loads((tmp_path / "rows.json").read_text())
    assert theirs["ratio"] == pytest.approx(ours["per_second"] / theirs["per_second"])


def test_a_sample_model_is_widened_and_confirmed_by_a_peer(tmp_path):
    ended = run("speed.py", "--only", "senta_bow, batch 1$", "--peers", tmp_path)
    assert ended.returncode == 0, ended.stderr
    assert "x onnxruntime" in ended.stdout


def test_a_wrong_answer_is_not_accepted(importable):
    from serving.client import Response
    from serving.traffic import Probe

    def reply(status, tag):
        body = {"outputs": {"y": {"dtype": "int64", "shape": [1], "data": [tag]}}, "error": "why"}
        return Response(status, {}, json.dumps(body).encode(), 0)

    good, bad = Probe(b"", {"y": np.array([100_000])}), Probe(b"")
    replies = reply(200, 100_000), reply(200, 100_001), reply(422, 100_000), reply(500, 100_000)
    assert [good.accepts(each) for each in replies] == [True, False, False, False]
    assert [bad.accepts(each) for each in replies] == [False, False, True, False]


def test_a_failed_case_is_marked_and_the_others_are_kept(tmp_path):
    """The encoder's folder lacks the ONNX file, so ONNX Runtime's process ends."""
    shutil.copytree(DATA / "hub" / "bert_embed", tmp_path / "models" / "MiniLM" / "hub")
    (file := tmp_path / "speed.json").write_text('{"versions": {}, "seconds": {"earlier": {}}}')
    options = "--only", "MiniLM, one query|senta_bow, batch 1$", "--rounds", 1, "--seconds", 0
    ended = run("speed.py", *options, "--engines", "onnx", "--peers", tmp_path, "--json", file)
    assert ended.returncode == 1
    assert "MiniLM, one query: onnxruntime ended" in ended.stderr
    seconds = json.loads(file.read_text())["seconds"]
    assert list(seconds) == ["earlier", "MiniLM, one query", "senta_bow, batch 1"]
    assert seconds["MiniLM, one query"] is None
    assert "onnxruntime" in seconds["senta_bow, batch 1"]


def test_texts_have_the_lengths_asked_for(importable):
    from engines import texts

    arrays = texts.of_lengths(DATA / "hub" / "bert_embed", [12, 150, 8])
    assert np.diff(arrays["input_ids.lod0"]).tolist() == [12, 150, 8]
    assert len({*texts.sentences(200), *texts.passages(40)}) == 240


def test_a_peer_gets_sorted_buckets_and_answers_in_the_order_given(importable):
    from engines.padding import in_buckets

    def embed(feed):
        shapes.append(feed["input_ids"].shape)
        return (feed["input_ids"] * feed["attention_mask"]).sum(1)

    arrays = {"input_ids": np.arange(1, 11), "input_ids.lod0": np.array([0, 3, 4, 8, 10])}
    ways = in_buckets(embed, arrays, [2, 3], one_call=True)
    for name, expected in (
        ("buckets of 2", [(2, 2), (2, 4)]),
        ("buckets of 3", [(3, 3), (1, 4)]),
        ("one call", [(4, 4)]),
    ):
        shapes, (call, finish) = [], ways[name]
        assert finish(call()).tolist() == [6, 4, 26, 19]
        assert shapes == expected


def test_int8_agreement_allows_rounding_but_not_another_answer(importable):
    from engines.agreement import same_directions, same_numbers, same_tags

    vectors = np.random.default_rng(0).standard_normal((8, 384))
    assert same_directions(vectors, vectors.round(1))
    assert not same_numbers(vectors, vectors.round(1))
    assert not same_directions(vectors, vectors[[1, 0, *range(2, 8)]])
    assert same_tags(np.zeros(1000), np.arange(1000) < 5)
    assert not same_tags(np.zeros(1000), np.arange(1000) < 6)


def test_embeddings_over_http_are_those_in_process(tmp_path):
    embedder = DATA / "hub" / "modernbert_embed"
    options = "--only", "embeddings", "--seconds", 0.05, "--rounds", 1, "--embedder", embedder
    file = tmp_path / "rows.json"
    ended = run("http_speed.py", *options, "--transformers", tmp_path / "no", "--json", file)
    assert ended.returncode == 0, ended.stderr
    assert [row["server"] for row in json.loads(file.read_text())] == ["lodserve", "in_process"]


def test_a_scored_file_agrees_with_the_model(tmp_path):
    options = "--only", "senta_bow", "--shrink", 1000, "--rounds", 1
    ended = run("table_speed.py", *options, "--json", tmp_path / "rows.json")
    assert ended.returncode == 0, ended.stderr
    assert json.loads((tmp_path / "rows.json").read_text())["senta_bow"]["rows"] == 400


def test_every_case_is_published_in_one_table_of_the_page(importable, tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    import publish
    from engines.cases import all_cases

    monkeypatch.setenv("LODSERVE_LAC_DIR", str(tmp_path))
    names = [case.name for case in all_cases(tmp_path, tmp_path)]
    for name in names:
        assert sum(bool(re.search(each, name)) for each in publish.TABLES.values()) == 1, name

    peer = {"buckets of 1": 0.003, "buckets of 2": 0.001, "one call": 0.02}
    times = {"lodserve": {"": 0.002}, "onnxruntime": peer, "export": {"": 0.004}}
    speed = {"versions": {}, "seconds": {"MiniLM, 16 passages": times}}
    scoring = {"din": {"rows": 5000, "score": 2.0, "run": 1.8}}
    parts = publish.tables(speed, [], {"accuracy": {}, "memory": {}}, scoring)
    assert "| din | 2,500 | 90% |" in parts["tables"]
    assert "| MiniLM, 16 passages | 2 ms | **0.50** |" in parts["encoders"]
    assert "| MiniLM, 16 passages | 4 ms | 5.00 | **0.25** |" in parts["export"]
    assert [publish.duration(each) for each in (0.9994, 0.9996, 5.73)] == [
        "999 ms",
        "1 s",
        "5.73 s",
    ]
    page = (publish.DOCS / "performance.md").read_text(encoding="utf-8")
    assert set(re.findall(r"<!-- (\w+) -->", page)) == {*parts, "end"}
