"""The server against its own OpenAPI document."""

import subprocess
import sys

from support.cases import DATA
from support.server import serving


def test_each_op_has_typed_inputs_and_attrs(plain_server):
    schemas = plain_server.client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["SequencePoolRequest"]["required"] == ["inputs", "attrs"]
    assert schemas["LstmUnitInputs"]["required"] == ["x", "hidden_prev", "cell_prev", "weight"]
    assert schemas["MaxPool1DAttrs"]["properties"]["kernel_size"]["minimum"] == 1


def test_schemathesis_finds_no_server_error_and_no_undocumented_reply(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "schemathesis.toml").write_text('[parameters]\n"path.name" = "din"\n')
    options = DATA / "paddle" / "din", "--model-dir", tmp_path / "models", "--allow-writes"
    with serving(*options) as server:
        command = [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"),
            *("--phases=examples,fuzzing", "--max-examples=3", "--seed=1", "--no-shrink"),
            "--checks=not_a_server_error,status_code_conformance,content_type_conformance,"
            "response_schema_conformance",
            *("--suppress-health-check=all", "--generation-database=none"),
        ]
        ended = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
        assert ended.returncode == 0, ended.stdout[-6000:] + ended.stderr
        assert server.metric("lodserve_requests_total") > 300
