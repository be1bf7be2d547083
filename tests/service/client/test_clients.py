"""Both clients against the real server."""

import asyncio
import pickle
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lodserve
from lodserve import AsyncClient, Client, InputError, LoDTensor, ServerError, ops
from support.cases import (
    DATA,
    MODEL_TOLERANCES,
    assert_outputs,
    assert_same,
    model_cases,
    tensors,
    value_cases,
)
from support.server import serving

KEY = "sésame"
MODELS = ("doc_hierarchy", "decoder_step")
X = LoDTensor.from_sequences([[[1.0, 4.0], [3.0, 2.0]], [], [[5.0, 6.0]]])
PLUGIN = """
from lodserve.ops import Floats, Plan, op

@op(domain="test")
def weighted_sum(parts: list[Floats], *, weights: list[float]) -> Plan:
    return Plan(parts[0], lambda on: sum(w * part.data for w, part in zip(weights, parts)))
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    (folder / "plugin.py").write_text(PLUGIN)
    doubled = ops.scale(lodserve.Input("x", [None], "float64"), scale=2.0)
    lodserve.compose({"y": doubled}).save(folder / "doubling")
    models = [f"{name}={DATA / 'paddle' / name / 'model'}" for name in MODELS]
    arguments = [*models, f"加倍={folder / 'doubling'}", "--plugin", folder / "plugin.py"]
    with serving(*arguments, env={"LODSERVE_API_KEY": KEY}) as server:
        yield server


@pytest.fixture(scope="module", params=["sync", "async"])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def connect(kind):
    """`client, done = connect(url)`: `done(client.infer(...))` is the result, for either kind."""
    clients = []
    with asyncio.Runner() as runner:

        def connect(url, **options):
            made = (Client if kind == "sync" else AsyncClient)(url, trust_env=False, **options)
            clients.append(made)
            return made, (lambda result: result) if kind == "sync" else runner.run

        yield connect
        for client in clients:
            client.close() if kind == "sync" else runner.run(client.aclose())


@pytest.fixture(scope="module")
def remote(connect, server):
    return connect(server.url, api_key=KEY)


def test_every_recorded_case_gets_paddles_answer(remote):
    client, done = remote
    for name, case in (each.values for each in value_cases()):
        want, op = tensors(case["outputs"]), ops.find_op(name)
        everything = {op.on_request: True} if op.on_request and len(want) > 1 else {}
        call = getattr(client.ops, name)(**tensors(case["inputs"]), **case["attrs"], **everything)
        got = done(call)
        assert_outputs(got._asdict() if len(want) > 1 else dict.fromkeys(want, got), want)


def test_every_example_gives_what_a_local_call_does(remote):
    client, done = remote
    for op in ops.all_ops().values():
        if not op.rule.__module__.startswith("lodserve."):
            continue  # declared by another test, in this process only
        for example in op.examples:
            got = done(getattr(client.ops, op.name)(**example.arguments))
            want = op(**example.arguments, backend="numpy")
            if isinstance(want, tuple):
                assert_outputs(got._asdict(), want._asdict())
            else:
                assert_same(got, want)


def test_an_extra_output_comes_only_on_request(remote):
    client, done = remote
    nested = LoDTensor(X, lengths=[[2, 1], [2, 0, 1]])
    out = done(client.ops.sequence_pool(nested, pool_type="max", pad_value=-np.inf))
    assert (out.data.tolist(), out.lod) == ([[3, 4], [-np.inf] * 2, [5, 6]], [[0, 2, 3]])
    assert out.data.flags.writeable
    both = done(client.ops.sequence_pool(X, pool_type="max", return_index=True))
    assert both.max_index.data.tolist() == [[1, 0], [-1, -1], [2, 2]]


def test_lists_scalars_and_numpy_attrs_are_taken_as_in_a_local_call(remote):
    client, done = remote
    assert_same(done(client.ops.relu([-1, 2])), LoDTensor([0.0, 2.0]))
    assert_same(done(client.ops.identity(2**63 - 1)), LoDTensor(2**63 - 1))
    assert done(client.ops.reshape(np.zeros(6), shape=np.array([2, 3]))).shape == (2, 3)
    assert done(client.ops.cast([1], dtype=np.dtype("float64"))).dtype == np.float64


def test_an_op_that_only_the_server_has(remote):
    client, done = remote
    got = done(client.ops.weighted_sum([X, X.data.tolist()], weights=[1, 2]))
    assert_same(got, LoDTensor(3 * X.data, X.lod))


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gets_paddles_answer(remote, name):
    client, done = remote
    for case in model_cases(DATA / "paddle" / name):
        inputs, want = tensors(case["inputs"]), tensors(case["outputs"])
        assert_outputs(done(client.infer(name, inputs)), want, MODEL_TOLERANCES)
        for output in want:
            got = done(client.infer(name, inputs, output))
            assert_outputs(got, {output: want[output]}, MODEL_TOLERANCES)


def test_lists_take_the_dtype_that_the_model_declares(remote):
    client, done = remote
    assert done(client.models())["加倍"]["inputs"]["x"]["dtype"] == "float64"
    assert done(client.infer("加倍", {"x": [1, 0.1]}))["y"].data.tolist() == [2, 0.2]


@pytest.mark.parametrize(
    ("call", "status", "field", "message"),
    [
        (lambda c: c.ops.sequence_pool(X, pool_type="mx"), 422, "attrs.pool_type", "got 'mx'"),
        (lambda c: c.ops.sequence_pool(X.data, pool_type="max"), 422, "inputs.x.lod", "no LoD"),
        (lambda c: c.ops.relu(xx=X), 422, "inputs.xx", "did you mean 'x'"),
        (lambda c: c.ops.sequence_pol(X), 404, None, "did you mean 'sequence_pool'"),
        (lambda c: c.infer("doc_hierarchi", {"x": X}), 404, None, "did you mean 'doc_hierarchy'"),
        (lambda c: c.infer("a?b#c", {"x": X}), 404, None, r"'a\?b#c'"),
        (lambda c: c.infer("加倍", {"x": [1]}, ["z"]), 422, "outputs", "unknown output 'z'"),
    ],
)
def test_a_refusal_raises_the_servers_message(remote, call, status, field, message):
    client, done = remote
    with pytest.raises(ServerError, match=message) as raised:
        done(call(client))
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.field) == (status, field)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.ops.sequence_pool(X, "max"), "give attrs by keyword"),
        (lambda c: c.ops.relu(X, x=X), "given twice"),
        (lambda c: c.ops.scale(X, scale={1}), "an attr is a number"),
        (lambda c: c.infer("加倍", X), "given by name"),
        (lambda c: c.infer("加倍", {"x": [[1], []]}), "inputs.x.data: the rows"),
        (lambda c: c.infer("加倍", {"x": [1]}, []), "at least one output"),
        (lambda c: c.infer("a/b", {"x": X}), "no model or op can be called 'a/b'"),
    ],
)
def test_what_cannot_be_sent_is_refused_here(remote, call, message):
    client, done = remote
    with pytest.raises(InputError, match=message):
        done(call(client))


@pytest.mark.parametrize(("key", "message"), [(None, "needs a key"), ("other", "key is wrong")])
def test_the_key_is_needed(connect, server, key, message):
    client, done = connect(server.url, api_key=key)
    with pytest.raises(ServerError, match=message) as raised:
        done(client.ops.relu(X))
    assert raised.value.status == 401


def test_a_server_that_is_not_there_is_named_without_its_password(connect):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        client, done = connect(f"http://me:secret@{address}")
        with pytest.raises(ServerError, match=f"no answer from http://{address}") as raised:
            done(client.models())
    assert raised.value.status is None


def test_a_bad_url_or_key_is_refused_at_once():
    with pytest.raises(InputError, match="starts with http://"):
        Client("localhost:8000")
    with pytest.raises(InputError, match="line break"):
        Client(api_key="two\nlines")


def test_threads_and_tasks_each_get_their_own_answer(server):
    async def gather():
        async with AsyncClient(server.url, api_key=KEY, trust_env=False) as client:
            return await asyncio.gather(*(client.infer("加倍", {"x": [n]}) for n in range(20)))

    with Client(server.url, api_key=KEY, trust_env=False) as client, ThreadPoolExecutor(4) as pool:
        from_threads = list(pool.map(lambda n: client.infer("加倍", {"x": [n]}), range(20)))
    for results in (from_threads, asyncio.run(gather())):
        assert [each["y"].data.item() for each in results] == list(range(0, 40, 2))


def test_the_client_loads_none_of_the_servers_libraries(server):
    script = f"""
import sys, lodserve
assert "httpx" not in sys.modules
lodserve.Client({server.url!r}, api_key={KEY!r}, trust_env=False).ops.relu([1])
print(*{{"fastapi", "numba", "onnx", "pyarrow", "starlette"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
