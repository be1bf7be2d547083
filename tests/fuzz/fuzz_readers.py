"""Fuzzes the readers of Paddle models, saved models and ONNX files: `make fuzz`.

Each new way to fail is written to found/, where test_found.py replays it, and the run goes on.
The arguments are a folder for the corpus, and then libFuzzer's options.
"""

import json
import lzma
import random
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import atheris
from google.protobuf.message import DecodeError
from onnx import ModelProto

# Numba compiles the kernels from their bytecode, so that must stay as it is.
with atheris.instrument_imports(include=["lodserve"], exclude=["lodserve.ops.cpu"]):
    import lodserve
    import lodserve.exporters.reader
    from lodserve.models.importers.paddle.json_names import SPELLINGS
    from lodserve.models.importers.paddle.paddle_op import TABLE
    from lodserve.models.importers.paddle.schema import ProgramDesc

from support.model_bundles import check, pack, unpack

FOUND = Path(__file__).with_name("found")
RECORDED = Path(__file__).parent.parent / "data" / "paddle_ops"
INTEGERS = [0, 1, -1, 2, -2, 3, 4, 7, 17, 2**16, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e-45, 3e38, float("inf"), float("nan")]
JSON_VALUES = [*INTEGERS, *FLOATS, 10**400, None, True, "", "\ud800", [], {}, [[]], [None], [0, 0]]


def write_seeds(corpus):
    """Every recorded Paddle model, and some of them saved and exported; and an int8 model."""
    int8 = RECORDED.with_name("saved") / "int8"
    (corpus / "int8").write_bytes(pack({path.name: path.read_bytes() for path in int8.iterdir()}))
    lines = [
        line
        for path in sorted(RECORDED.glob("*.xz"))
        for line in lzma.decompress(path.read_bytes()).splitlines()
    ]
    for number, case in enumerate(map(json.loads, lines)):
        files = {name: bytes.fromhex(content) for name, content in case["files"].items()}
        (corpus / f"paddle-{number}").write_bytes(pack(files))
        if number % 2 or "refused" in case:
            continue
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            for name, content in files.items():
                Path(folder, name).write_bytes(content)
            model = lodserve.load(folder, "numpy")
            model.save(Path(folder, "saved"))
            lodserve.export_onnx(model, Path(folder, "onnx", "m.onnx"), "opaque")
            for kind in ("saved", "onnx") if "m.pdiparams" in files else ("saved",):
                written = {path.name: path.read_bytes() for path in Path(folder, kind).iterdir()}
                (corpus / f"{kind}-{number}").write_bytes(pack(written))


def mutate(bundle, max_size, seed):
    """Mostly changes one field, since a changed byte seldom gets past the parser."""
    chance = random.Random(seed)
    files = unpack(bundle) or {"model.json": b"{}"}
    name = chance.choice([*files, next(iter(files)), next(iter(files))])
    message_type = {"m.pdmodel": ProgramDesc, "m.onnx": ModelProto}.get(name)
    try:
        if chance.random() < 0.1 or not (message_type or name.endswith(".json")):
            files[name] = atheris.Mutate(files[name], len(files[name]) + 64)
        elif message_type:
            files[name] = mutate_message(message_type.FromString(files[name]), chance)
        else:
            files[name] = mutate_json(json.loads(files[name]), chance)
    except (DecodeError, IndexError, TypeError, ValueError):  # broken already, or a bad value
        files[name] = atheris.Mutate(files[name], len(files[name]) + 64)
    return pack(files)[:max_size]


def fields_in(message):
    for field, value in message.ListFields():
        yield message, field.name, value
        if field.message_type:
            for inner in value if hasattr(value, "add") else [value]:
                yield from fields_in(inner)


def mutate_message(message, chance):
    fields = list(fields_in(message))

    def another(value):
        if isinstance(value, bytes | str):
            peers = [each for *_, each in fields if type(each) is type(value)]
            is_op = isinstance(value, bytes) and value.decode("latin-1") in TABLE
            return chance.choice(list(TABLE)).encode() if is_op else chance.choice(peers)
        kinds = {bool: [not value], float: FLOATS}
        return chance.choice(kinds.get(type(value), INTEGERS))

    owner, name, value = chance.choice(fields)
    if hasattr(value, "append"):
        place, action = chance.randrange(len(value)), chance.random()
        if action < 0.2:
            del value[place]
        elif action < 0.4 or hasattr(value, "add"):
            value.append(value[place])
        else:
            value[place] = another(value[place])
    elif hasattr(value, "ListFields"):
        owner.ClearField(name)
    else:
        setattr(owner, name, another(value))
    return message.SerializeToString()


def places_in(part):
    if isinstance(part, dict | list):
        for key in list(part) if isinstance(part, dict) else range(len(part)):
            yield part, key
            yield from places_in(part[key])


def mutate_json(document, chance):
    places = list(places_in(document))
    (owner, key), (other, its_key) = chance.choice(places), chance.choice(places)
    if key == "op":
        owner[key] = chance.choice(list(lodserve.ops.all_ops()))
    elif key == "#" and "I" in owner:
        owner[key] = f"1.{chance.choice(list(SPELLINGS))}"
    elif chance.random() < 0.15:
        del owner[key]
    else:
        owner[key] = chance.choice([json.loads(json.dumps(other[its_key])), *JSON_VALUES])
    return json.dumps(document).encode()


def check_and_go_on(bundle):
    try:
        check(bundle)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        ours = [frame for frame in frames if "site-packages" not in frame.filename][-1]
        path = FOUND / f"{Path(ours.filename).stem}-{ours.name}-{type(error).__name__}.xz"
        if not path.exists():
            path.write_bytes(lzma.compress(bundle))
            traceback.print_exc()


if __name__ == "__main__":
    corpus = Path(sys.argv[1])
    if not corpus.exists():
        corpus.mkdir(parents=True)
        write_seeds(corpus)
    atheris.Setup(sys.argv, check_and_go_on, custom_mutator=mutate)
    atheris.Fuzz()
