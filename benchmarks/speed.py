"""Ops and models on one thread: lodserve beside Paddle, PyTorch, ONNX Runtime and others.

    python benchmarks/speed.py [--only REGEX] [--engines REGEX] [--rounds N] [--seconds S]
                               [--peers DIR] [--json FILE]

Each engine has a process of its own, and they take turns, round after round. A figure is the best
of all rounds, for the fastest configuration whose answer agrees with ours. If an engine fails, or
no peer agrees with us, the other cases still run, and this exits with 1. `make bench` installs the
peers and their models; what is missing is left out.
"""

import argparse
import json
import re
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from engines.cases import Case, all_cases
from engines.processes import HOMES, EngineError, Engines
from engines.worker import LONG_CALL_SECONDS

US = "lodserve"
NO_PEERS = (US, "two_threads", "export", "machine")
SECONDS_A_TURN = 0.02
SECONDS_A_CASE = 4  # a shared machine is slow for seconds at a time


def agree(case: Case, ours: list[np.ndarray], theirs: list[np.ndarray]) -> bool:
    return len(ours) == len(theirs) and all(
        x.shape == y.shape and case.agreement(x, y) for x, y in zip(ours, theirs, strict=True)
    )


def contenders(ways: dict[str, float], rounds_done: int) -> list[str]:
    """The ways that may yet prove an engine's fastest. Long calls vary less, and cost more."""
    fastest = min(ways.values())
    margin = 1.2 if rounds_done >= 2 and fastest > LONG_CALL_SECONDS else 2
    return [way for way in ways if ways[way] <= margin * fastest or way == "one call"]


def measure(case: Case, engines: Engines, options: argparse.Namespace, folder: Path) -> dict:
    """The seconds that each engine takes in each of its ways, for those that get our answer."""
    np.savez(inputs := str(folder / "inputs.npz"), **case.arrays())
    others = (n for n in case.engines if engines.has(n) and re.search(options.engines, n))
    ours, times = None, {}
    for name in (US, *others):
        answers = engines[name].prepare(case.kind, case.settings, inputs, folder / name)
        ours = ours or answers[""]
        for way, answer in answers.items():
            if name in (US, "machine") or agree(case, ours, answer):
                times.setdefault(name, {})[way] = np.inf
            else:
                print(f"{case.name}: {name} ({way}) gives another answer", file=sys.stderr)
    began, done = time.monotonic(), 0
    while done < (options.rounds or case.rounds) or time.monotonic() - began < options.seconds:
        for name, ways in times.items():
            for way in contenders(ways, done):
                ways[way] = min(ways[way], engines[name].time(way, SECONDS_A_TURN))
        done += 1
    return times


def report(name: str, times: dict) -> str:
    ours, notes = times[US][""], []
    for engine, ways in times.items():
        best = min(ways, key=ways.get)
        if engine == "machine":
            notes.append(f"{ways[best] / ours:.0%} of {best}")
        elif engine == "two_threads":
            notes.append(f"{ours / ways[best]:.2f}x on two threads")
        elif "even" in ways:
            notes.append(f"{ours / ways['even']:.2f} of the time of an even batch")
        elif engine != US:
            shown = dict.fromkeys([best, *(way for way in ways if way == "one call")])
            notes += [f"{ways[way] / ours:.2f}x {engine} {way}".strip() for way in shown]
    return f"{name:<48}{ours * 1e6:>10,.1f} us   {'; '.join(notes)}"


def record(file: Path, name: str, times: dict | None, versions: dict[str, str]) -> None:
    """The file's other cases are kept, so that one that failed can be run again alone."""
    results = json.loads(file.read_text()) if file.exists() else {"versions": {}, "seconds": {}}
    results["versions"] |= versions
    results["seconds"][name] = times
    file.write_text(json.dumps(results, indent=1))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose names match")
    parser.add_argument("--engines", default="", help="beside us, run only those whose names match")
    parser.add_argument("--rounds", type=int, help="at least; by default 5 for most cases")
    parser.add_argument("--seconds", type=float, default=SECONDS_A_CASE, help="a case, at least")
    parser.add_argument("--peers", type=Path, default=Path(".peers"), help="their environments")
    parser.add_argument("--json", type=Path, help="put every time in here, case by case")
    return parser.parse_args()


def main() -> int:
    options, failed = parse_options(), []
    engines, models = Engines(options.peers), options.peers / "models"
    missing = [name for name in HOMES if not engines.has(name)] + ["models"] * (not models.exists())
    if missing:
        print(f"left out, as not in {options.peers}: {', '.join(missing)}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        for case in all_cases(Path(folder), models):
            if not re.search(options.only, case.name):
                continue
            try:
                times = measure(case, engines, options, Path(folder))
                print(report(case.name, times), flush=True)
                if times.keys() <= set(NO_PEERS):
                    raise EngineError("no peer confirms our answer")
            except EngineError as error:
                failed.append(f"{case.name}: {error}")
                times = None
            if options.json:
                record(options.json, case.name, times, engines.versions())
    for failure in failed:
        print(failure, file=sys.stderr)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
