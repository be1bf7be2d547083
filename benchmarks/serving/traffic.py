"""A mix of good and bad requests, made from the cases that were recorded from Paddle."""

import copy
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .client import Response, post
from .tensors import Arrays, arrays_of, is_right, lac_sentences, v2_request

DATA = Path(__file__).parents[2] / "tests" / "data"
BAD_SHARE = 0.05


@dataclass
class Probe:
    """A request, and the outputs that it must get; None if it must be refused."""

    request: bytes
    want: Arrays | None = None
    _accepted: set[int] = field(default_factory=set)  # comparing numbers would slow the clients

    def accepts(self, response: Response) -> bool:
        if self.want is None:
            return 400 <= response.status < 500 and bool(json.loads(response.body)["error"])
        key = hash((response.status, response.body))
        if key not in self._accepted and is_right(response, self.want):
            self._accepted.add(key)
        return key in self._accepted


class Traffic:
    """Ops and models, as JSON and as binary tensors. `models` are the paths to serve, by name."""

    def __init__(self, lac: Path | None) -> None:
        self.models = {path.name: path / "model" for path in sorted((DATA / "paddle").iterdir())}
        groups = [list(_op_probes()), [p for name in self.models for p in _model_probes(name)]]
        if lac:
            self.models["lac"] = lac / "model"
            path = "/v1/models/lac/infer"
            groups.append([Probe(post(path, body), want) for body, want in lac_sentences(lac)])
        self._good = [[each for each in group if each.want] for group in groups]
        self._bad = [[each for each in group if not each.want] for group in groups[:2]]

    def arguments(self) -> list[str]:
        return [f"{name}={path}" for name, path in self.models.items()]

    def draw(self, count: int) -> list[Probe]:
        rng = random.Random(0)
        return [
            rng.choice(rng.choice(self._bad if rng.random() < BAD_SHARE else self._good))
            for _ in range(count)
        ]


def _op_probes() -> Iterator[Probe]:
    for path in sorted((DATA / "ops").glob("*.json")):
        for case in json.loads(path.read_bytes()):
            body = json.dumps({"inputs": case["inputs"], "attrs": case["attrs"]}).encode()
            want = None if "error" in case else arrays_of(case["outputs"])
            yield Probe(post(f"/v1/ops/{path.stem}", body), want)


def _model_probes(name: str) -> Iterator[Probe]:
    path = f"/v1/models/{name}/infer"
    for case in json.loads((DATA / "paddle" / name / "cases.json").read_bytes()):
        body, want = json.dumps({"inputs": case["inputs"]}).encode(), arrays_of(case["outputs"])
        yield Probe(post(path, body), want)
        yield Probe(v2_request(name, arrays_of(case["inputs"]), binary=True), want)
        yield Probe(post(path, body[: len(body) // 2]))
        for inputs in _spoilt(case["inputs"]):
            yield Probe(post(path, json.dumps({"inputs": inputs}).encode()))


def _spoilt(inputs: dict) -> Iterator[dict]:
    """The inputs with one fault in the first: an id out of range, offsets that overrun, `true`."""
    name, tensor = next(iter(inputs.items()))
    faults = [{"data": [True, *tensor["data"][1:]]}]
    if tensor["dtype"] == "int64":
        faults.append({"data": [10**9, *tensor["data"][1:]]})
    if lod := copy.deepcopy(tensor.get("lod")):
        lod[-1][-1] += 1
        faults.append({"lod": lod})
    for fault in faults:
        yield inputs | {name: tensor | fault}
