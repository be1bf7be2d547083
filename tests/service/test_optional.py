"""Optional inputs on /v1 and /v2, in the schemas and on the command line."""

import json
import subprocess

import jsonschema
import pytest
from pydantic import ValidationError

import lodserve
from lodserve.models.document import describe_graph
from lodserve.models.optional import marks_of
from support.cases import assert_outputs
from support.optional import FEATURES, MARKS, REQUIRED, every_request, scorer
from support.server import COMMAND, as_request, outputs_of, serving

NULLS = dict.fromkeys(FEATURES)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    scorer().save(folder := tmp_path_factory.mktemp("models") / "scorer")
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with serving(folder, "--backend", "numpy") as server:
        yield server


@pytest.mark.parametrize("nulls", [{}, NULLS])
def test_v1_the_client_and_the_schemas_take_any_choice(server, nulls):
    request_class = lodserve.request_model(model := scorer())
    schema = jsonschema.Draft202012Validator(request_class.model_json_schema())
    with lodserve.Client(server.url) as client:
        for inputs, want in every_request():
            body = {"inputs": nulls | as_request(inputs)["inputs"]}
            assert_outputs(outputs_of(server.post("/v1/models/scorer/infer", body)), want)
            assert_outputs(client.infer("scorer", nulls | inputs), want)
            request = request_class.model_validate({"inputs": nulls | inputs})
            assert_outputs(model.run(dict(request.inputs)), want)
            schema.validate(json.loads(json.dumps(body)))


def test_a_required_input_may_not_be_null(server):
    body = {"inputs": as_request(REQUIRED)["inputs"] | {"history": None}}
    reply = server.post("/v1/models/scorer/infer", body)
    assert (reply.status_code, reply.json()["field"]) == (422, "inputs.history")
    with pytest.raises(ValidationError, match="'history' is required"):
        lodserve.request_model(scorer()).model_validate(body)


def test_the_signatures_say_which_are_optional(server):
    inputs = server.client.get("/v1/models/scorer").json()["inputs"]
    assert {name: each["optional"] for name, each in inputs.items() if "optional" in each} == MARKS
    for path, key in (("", "inputs"), ("/config", "input")):
        for each in server.client.get(f"/v2/models/scorer{path}").json()[key]:
            assert each.get("optional", "absent") == (
                each["name"].split(".")[0] in MARKS or "absent"
            )
    schemas = server.client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["ScorerModelInputs"]["required"] == [*REQUIRED]


@pytest.mark.parametrize(
    ("half", "words"),
    [
        ({"tags": [1]}, "'tags.lod0' is required: the offsets, as INT64; or leave out 'tags' too"),
        ({"tags.lod0": [0, 0, 0]}, "'tags.lod0' comes without 'tags'"),
    ],
)
def test_half_of_a_v2_input_is_refused(server, half, words):
    arrays = {f"{name}.lod0": each.lod[0] for name, each in REQUIRED.items()}
    arrays |= {name: each.data.tolist() for name, each in REQUIRED.items()} | half
    inputs = [
        {"name": name, "datatype": "INT64", "shape": [len(data)], "data": data}
        for name, data in arrays.items()
    ]
    reply = server.post("/v2/models/scorer/infer", {"inputs": inputs})
    assert reply.is_client_error
    assert words in reply.json()["error"]


def test_a_graph_in_a_request_may_mark_them(server):
    graph, (inputs, want) = scorer().graph, next(every_request())
    document = describe_graph(graph) | {"weights": as_request(graph.weights)["inputs"]}
    document["inputs"]["tags"]["optional"] = True
    body = {"graph": document, "inputs": as_request(inputs)["inputs"]}
    assert_outputs(outputs_of(server.post("/v1/graphs/infer", body)), want)
    document["inputs"]["tags"]["optional"] = "genres"
    assert server.post("/v1/graphs/infer", body).json()["field"] == "graph.inputs.tags.optional"


def test_the_commands_mark_show_and_leave_them_out(tmp_path):
    def cli(*arguments):
        return subprocess.check_output([*COMMAND, *arguments], text=True, cwd=tmp_path)

    plain = scorer().graph.with_optional(dict.fromkeys(MARKS, False))
    lodserve.Model(plain.renamed({"tags": "t"}), "numpy").save(tmp_path / "plain")
    marks = (f"--optional={each}" for each in ("tags", "genres=candidates", "words=candidates"))
    cli("convert", "plain", "-o", "marked", "--rename", "t=tags", *marks)
    assert marks_of(lodserve.load(tmp_path / "marked", "numpy").inputs) == MARKS
    assert "lod_level 2, optional like candidates" in cli("inspect", "marked")
    cases = [
        {
            "inputs": {"tags": None} | as_request(inputs)["inputs"],
            "outputs": as_request(want)["inputs"],
        }
        for inputs, want in every_request()
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    assert cli("verify", "marked", "cases.json", "--backend", "numpy").count("8 of 8 cases") == 2
