"""Starts each engine in a process of its own, when it is first wanted."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np

WORKER = Path(__file__).parent / "worker.py"
# The folder among the peers that an engine is installed in. Other engines are installed with us.
HOMES = {
    "torch": "torch",
    "paddle": "paddle",
    "old_paddle": "old_paddle",
    "new_paddle": "new_paddle",
    "openvino": "openvino",
    "ctranslate2": "transformers",
    "sentence_transformers": "transformers",
}
MODULES = {"two_threads": "lodserve", "old_paddle": "paddle", "new_paddle": "paddle"}


class EngineError(Exception):
    pass


class Engine:
    """A worker process, which is idle while another one is timed."""

    def __init__(self, name: str, home: Path | None) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
        environment |= {
            "LODSERVE_THREADS": "2" if name == "two_threads" else "1",
            "OMP_NUM_THREADS": "1",
            "TOKENIZERS_PARALLELISM": "false",
            "ORT_DISABLE_TELEMETRY": "1",
        }
        python = sys.executable
        if home and (home / "bin" / "python").exists():
            python = home / "bin" / "python"
        elif home:  # packages alone
            environment["PYTHONPATH"] = str(home)
        self.name = name
        self.process = subprocess.Popen(
            [python, WORKER, MODULES.get(name, name)],
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.version = self._reply()

    def prepare(self, kind: str, settings: dict, inputs: str, answers: Path) -> dict[str, list]:
        """Make a case the current one. Gives the arrays that each way of running it answers."""
        order = {"kind": kind, "settings": settings, "inputs": inputs, "answers": str(answers)}
        found = {}
        for number, way in enumerate(self._ask(order)):
            with np.load(f"{answers}{number}.npz") as stored:
                found[way] = list(stored.values())
        return found

    def time(self, way: str, seconds: float) -> float:
        return self._ask([way, seconds])

    def _ask(self, order):
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return self._reply()

    def _reply(self):
        if not (line := self.process.stdout.readline()):
            raise EngineError(f"{self.name} ended with status {self.process.wait()}")
        return json.loads(line)


class Engines:
    """The engines by name. One that has failed is started again for the next case."""

    def __init__(self, peers: Path) -> None:
        self._homes = {name: peers / folder for name, folder in HOMES.items()}
        self._started: dict[str, Engine] = {}

    def has(self, name: str) -> bool:
        return name not in self._homes or self._homes[name].exists()

    def versions(self) -> dict[str, str]:
        return {name: engine.version for name, engine in self._started.items()}

    def __getitem__(self, name: str) -> Engine:
        if name not in self._started or self._started[name].process.poll() is not None:
            self._started[name] = Engine(name, self._homes.get(name))
        return self._started[name]
