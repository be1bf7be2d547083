"""`lodserve run`: a request without a server."""

import json
import subprocess

import pytest

from support.server import COMMAND

REQUEST = json.dumps({"inputs": {"x": {"sequences": [[[1], [2]], [[4]]]}}})


@pytest.fixture
def run(tmp_path, scaling_graph):
    (tmp_path / "graph.json").write_text(json.dumps(scaling_graph(10)))

    def run(request, content=b""):
        (tmp_path / "request.json").write_bytes(content)
        command = [*COMMAND, "run", "graph.json", request, "--backend", "numpy"]
        return subprocess.run(command, input=content, capture_output=True, cwd=tmp_path)

    return run


@pytest.mark.parametrize(("source", "encoding"), [("request.json", "utf-16"), ("-", "utf-8-sig")])
def test_prints_the_reply_that_the_server_would_give(run, source, encoding):
    reply = json.loads(run(source, REQUEST.encode(encoding)).stdout)
    assert reply == {"outputs": {"y": {"dtype": "float32", "shape": [2, 1], "data": [[30], [40]]}}}


@pytest.mark.parametrize(
    ("source", "content", "cause"),
    [
        ("missing.json", "", "cannot read missing.json"),
        ("-", REQUEST.replace("4", "true"), "inputs.x.sequences: expected a number, got true"),
        ("-", '{"a":' * 100, "set LODSERVE_MAX_NESTING"),
    ],
    ids=["missing", "invalid", "over a limit"],
)
def test_a_mistake_gives_one_line(run, source, content, cause):
    ended = run(source, content.encode())
    (line,) = ended.stderr.decode().splitlines()
    assert (ended.returncode, ended.stdout, cause in line) == (1, b"", True)
