"""The deployment files, against their tools' own schemas and against the real server."""

import ast
import os
import re
import select
import socket
import subprocess
import sys
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from deploy.hub_cache import assert_embeds, fill_cache

import lodserve
from lodserve.service.client import Client
from lodserve.service.settings import Settings
from support.cases import DATA
from support.server import COMMAND, serving

ROOT = Path(__file__).parents[2]
TOOLS = Path(sys.executable).parent
KSERVE_MODELS = ROOT / ".peers/kserve/kserve/models"
OLDEST, NEWEST = "1.28", "1.37"


def read(path):
    return yaml.safe_load((ROOT / path).read_text())


KUSTOMIZATION = read("deploy/kubernetes/kustomization.yaml")
RESOURCES = {
    resource["kind"]: resource
    for resource in (read(f"deploy/kubernetes/{name}") for name in KUSTOMIZATION["resources"])
}
POD = RESOURCES["Deployment"]["spec"]["template"]
HUB_PATCH = read("deploy/kubernetes/hub/deployment.yaml")
HUB_POD = HUB_PATCH["spec"]["template"]["spec"]
HF_HOME = re.search(r"HF_HOME=(\S+)", (ROOT / "Dockerfile").read_text())[1]
RUNTIME = read("deploy/kserve/runtime.yaml")


def test_hadolint_finds_nothing():
    done = subprocess.run([TOOLS / "hadolint", ROOT / "Dockerfile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_images_scripts_run_against_this_source():
    scripts = ROOT / "deploy/docker"
    warm_up = "import compile_kernels; exec(compile_kernels.WARM_UP)"
    subprocess.run([sys.executable, "-c", warm_up], cwd=scripts, check=True)
    subprocess.run([sys.executable, scripts / "start.py", "serve", "--help"], check=True)


def test_the_compose_file_follows_the_compose_specification():
    check = [TOOLS / "check-jsonschema", "--builtin-schema=vendor.compose-spec"]
    subprocess.run([*check, ROOT / "compose.yaml"], check=True)


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.parametrize("kind", RESOURCES)
def test_a_resource_follows_the_schema_of_kubernetes(kind, version):
    assert kubernetes_validate.validate(RESOURCES[kind], version, strict=True) == version


def test_the_resources_name_each_other():
    labels, (container,) = POD["metadata"]["labels"], POD["spec"]["containers"]
    specs = {kind: resource["spec"] for kind, resource in RESOURCES.items()}
    assert specs["Service"]["selector"] == labels
    assert specs["Service"]["ports"][0]["targetPort"] == container["ports"][0]["name"]
    assert specs["Deployment"]["selector"]["matchLabels"] == labels
    assert specs["PodDisruptionBudget"]["selector"]["matchLabels"] == labels
    target = specs["HorizontalPodAutoscaler"]["scaleTargetRef"]
    assert RESOURCES[target["kind"]]["metadata"]["name"] == target["name"]
    assert KUSTOMIZATION["images"][0]["name"] == container["image"]


def test_the_image_tags_are_this_version():
    assert KUSTOMIZATION["images"][0]["newTag"] == lodserve.__version__
    assert RUNTIME["spec"]["containers"][0]["image"].endswith(f":{lodserve.__version__}")


def test_a_pod_has_time_to_answer_what_is_in_flight():
    _, pause = POD["spec"]["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]
    needed = int(pause) + Settings.model_fields["shutdown_timeout"].default
    assert POD["spec"]["terminationGracePeriodSeconds"] > needed


@pytest.mark.parametrize("spec", [POD["spec"], RUNTIME["spec"]], ids=["kubernetes", "kserve"])
def test_the_server_takes_a_containers_settings_and_answers_its_probes(spec):
    (container,) = spec["containers"]
    env = {each["name"]: each.get("value", "a secret") for each in container["env"]}
    assert {name.removeprefix("LODSERVE_").lower() for name in env} <= set(Settings.model_fields)
    model = DATA / "paddle/senta_bow/model"
    command, named = container.get("args", ["serve", "{{.Name}}=/mnt/models"])
    named = named.replace("{{.Name}}", "net").replace("/mnt/models", str(model))
    probes = [probe for name, probe in container.items() if name.endswith("Probe")]
    assert (command, bool(probes)) == ("serve", True)
    with serving(named, "--backend", "numpy", env=env) as server:
        for probe in probes:
            assert server.client.get(probe["httpGet"]["path"]).status_code == 200
        ready = server.client.get("/v2/models/net/ready")
        assert ready.status_code == (401 if "LODSERVE_API_KEY" in env else 200)


def test_the_hubs_cache_is_a_volume_that_the_images_user_owns():
    assert re.search(rf"--owner 10001 .* {HF_HOME}$", (ROOT / "Dockerfile").read_text(), re.M)
    compose = read("compose.yaml")
    service = compose["services"]["lodserve"]
    assert any(f"{each}:{HF_HOME}" in service["volumes"] for each in compose["volumes"])
    assert "LODSERVE_MODELS" in service["environment"]


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
def test_the_hub_component_fills_a_volume_that_the_server_only_reads(version):
    (init,), (server,) = HUB_POD["initContainers"], HUB_POD["containers"]
    (base,) = POD["spec"]["containers"]
    volumes = [{k: v for k, v in each.items() if v is not None} for each in HUB_POD["volumes"]]
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": HUB_POD | {"volumes": volumes}}
    assert kubernetes_validate.validate(pod, version, strict=True) == version
    assert read("deploy/kubernetes/hub/kustomization.yaml")["patches"] == [
        {"path": "deployment.yaml"}
    ]
    assert HUB_PATCH["metadata"]["name"] == RESOURCES["Deployment"]["metadata"]["name"]
    assert server["name"] == base["name"]
    assert (init["image"], init["securityContext"]) == (base["image"], base["securityContext"])

    cache = {"name": "huggingface", "mountPath": HF_HOME}
    assert cache in init["volumeMounts"]
    assert cache | {"readOnly": True} in server["volumeMounts"]
    names = {each["name"] for each in volumes + POD["spec"]["volumes"]}
    assert {each["name"] for each in init["volumeMounts"]} <= names


def test_a_pod_with_a_cached_hub_model_writes_nothing_and_asks_no_hub(tmp_path):
    (init,), (server,) = HUB_POD["initContainers"], HUB_POD["containers"]
    env = {each["name"]: each["value"] for each in server["env"]}
    model = env["LODSERVE_MODELS"]
    assert init["args"] == ["inspect", model]
    home = fill_cache(tmp_path, model)

    def written():
        return {path: path.stat().st_mtime_ns for path in [home, *home.rglob("*")]}

    before = written()
    with socket.create_server(("127.0.0.1", 0)) as hub:
        env |= {"HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub")}
        env["HF_ENDPOINT"] = f"http://127.0.0.1:{hub.getsockname()[1]}"
        subprocess.run([*COMMAND, *init["args"]], env=os.environ | env, check=True)
        with serving(env=env) as running, Client(running.url, trust_env=False) as client:
            assert_embeds(client, model.rpartition("/")[2])
        assert select.select([hub], [], [], 0)[0] == []
    assert written() == before


def kserve_type(name):
    """A type of KServe's API, as its SDK records it: each field's type, and those required."""
    file_name = re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()
    source = (KSERVE_MODELS / f"{file_name}.py").read_text()
    types, keys = (
        ast.literal_eval(re.search(rf"{table} = (\{{.*?\}})", source, re.DOTALL)[1])
        for table in ("openapi_types", "attribute_map")
    )
    required = re.findall(r"Invalid value for `(\w+)`, must not be `None`", source)
    return {keys[field]: types[field] for field in types}, {keys[field] for field in required}


def check_kserve(value, type_name):
    if inner := re.fullmatch(r"(list)\[(.*)\]|(dict)\(str, (.*)\)", type_name):
        assert type(value).__name__ == (inner[1] or inner[3])
        for each in value if inner[1] else value.values():
            check_kserve(each, inner[2] or inner[4])
    elif type_name == "V1Volume":
        assert value in POD["spec"]["volumes"]  # which are held to Kubernetes's schemas
    elif type_name in ("V1Container", "V1ObjectMeta"):  # these are Kubernetes's own
        part = (
            {"spec": {"containers": [value]}} if "Container" in type_name else {"metadata": value}
        )
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **part}, NEWEST, True)
    elif type_name.startswith("V1"):
        fields, required = kserve_type(type_name)
        assert required <= value.keys() <= fields.keys()
        for name, each in value.items():
            check_kserve(each, fields[name])
    else:
        assert type(value).__name__ == type_name


@pytest.mark.skipif(not KSERVE_MODELS.exists(), reason="`make test` installs KServe's SDK")
@pytest.mark.parametrize("name", ["runtime", "inference-service"])
def test_a_kserve_resource_has_the_fields_of_kserves_api(name):
    resource = read(f"deploy/kserve/{name}.yaml")
    type_name = resource["apiVersion"].partition("/")[2].capitalize() + resource["kind"]
    check_kserve(resource, type_name)
    with pytest.raises(AssertionError):
        check_kserve(resource | {"spec": resource["spec"] | {"misspelt": 1}}, type_name)
