"""Ops and models on one thread: lodserve beside Paddle, PyTorch and ONNX Runtime.

    python benchmarks/speed.py [--only REGEX] [--rounds N] [--peers DIR] [--json FILE]

Each engine has a process of its own, and they take turns, round after round. A figure is the best
of all rounds, for the fastest configuration whose answer agrees with ours. If no peer agrees with
us, this exits with 1. `make bench` installs the peers; one that is missing is left out.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from engines.cases import Case, all_cases

WORKER = Path(__file__).parent / "engines" / "worker.py"
US = "lodserve"
NO_PEERS = (US, "two_threads", "machine")
SECONDS_A_TURN = 0.02
SECONDS_A_CASE = 4  # a shared machine is slow for seconds at a time


class Engine:
    """A worker process, which is idle while another one is timed."""

    def __init__(self, python: Path | str, module: str, threads: int = 1) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        environment |= {"OMP_NUM_THREADS": "1", "LODSERVE_THREADS": str(threads)}
        self._process = subprocess.Popen(
            [python, WORKER, module],
            env=environment | {"ORT_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.version = json.loads(self._process.stdout.readline())

    def ask(self, order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def start_engines(peers: Path) -> dict[str, Engine]:
    here = sys.executable
    engines = {name: Engine(here, name) for name in (US, "onnxruntime", "numpy", "machine")}
    engines["two_threads"] = Engine(here, US, threads=2)
    for name in ("torch", "paddle", "old_paddle"):
        if (python := peers / name / "bin" / "python").exists():
            engines[name] = Engine(python, name.removeprefix("old_"))
        else:
            print(f"leaving out {name}: there is no {python}", file=sys.stderr)
    return engines


def agree(ours: Path, theirs: Path) -> bool:
    with np.load(ours) as a, np.load(theirs) as b:
        return len(a) == len(b) and all(
            x.shape == y.shape and np.allclose(x, y, rtol=1e-4, atol=1e-4)
            for x, y in zip(a.values(), b.values(), strict=True)
        )


def measure(case: Case, engines: dict[str, Engine], rounds: int, folder: Path) -> dict:
    """The seconds that each engine takes in each of its ways, for those that get our answer."""
    np.savez(inputs := folder / "inputs.npz", **case.arrays())
    order = {"kind": case.kind, "settings": case.settings, "inputs": str(inputs)}
    times = {}
    for name in (name for name in (US, *case.engines) if name in engines):
        for number, way in enumerate(engines[name].ask(order | {"answers": str(folder / name)})):
            if name == "machine" or agree(folder / f"{US}0.npz", folder / f"{name}{number}.npz"):
                times.setdefault(name, {})[way] = np.inf
            else:
                print(f"{case.name}: {name} ({way}) gives another answer", file=sys.stderr)
    began = time.monotonic()
    while (rounds := rounds - 1) >= 0 or time.monotonic() - began < SECONDS_A_CASE:
        for name, ways in times.items():
            fastest = min(ways.values())
            for way in (way for way in ways if ways[way] <= 2 * fastest or way == "one call"):
                ways[way] = min(ways[way], engines[name].ask([way, SECONDS_A_TURN]))
    return times


def report(name: str, times: dict) -> str:
    ours, notes = times[US][""], []
    for engine, ways in times.items():
        best = min(ways, key=ways.get)
        if engine == "machine":
            notes.append(f"{ways[best] / ours:.0%} of {best}")
        elif engine == "two_threads":
            notes.append(f"{ours / ways[best]:.2f}x on two threads")
        elif engine != US:
            shown = dict.fromkeys([best, *(way for way in ways if way == "one call")])
            notes += [f"{ways[way] / ours:.2f}x {engine} {way}".strip() for way in shown]
    return f"{name:<48}{ours * 1e6:>10,.1f} us   {'; '.join(notes)}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose names match")
    parser.add_argument("--rounds", type=int, default=5, help="at least")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="their environments")
    parser.add_argument("--json", type=Path, help="write every time here")
    options = parser.parse_args()

    engines, results = start_engines(options.peers), {}
    versions = {name: engine.version for name, engine in engines.items() if name != "two_threads"}
    print(", ".join(f"{name} {version}" for name, version in versions.items()))
    with tempfile.TemporaryDirectory() as folder:
        for case in all_cases(Path(folder)):
            if re.search(options.only, case.name):
                results[case.name] = measure(case, engines, options.rounds, Path(folder))
                print(report(case.name, results[case.name]), flush=True)
    if options.json:
        options.json.write_text(json.dumps({"versions": versions, "seconds": results}, indent=1))
    unconfirmed = [name for name, times in results.items() if times.keys() <= set(NO_PEERS)]
    if unconfirmed:
        print(f"no peer confirms our answer for: {'; '.join(unconfirmed)}", file=sys.stderr)
    return bool(unconfirmed)


if __name__ == "__main__":
    sys.exit(main())
