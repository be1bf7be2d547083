"""Checks the cuda back end on a real GPU: tests, compute-sanitizer, then benchmarks.

It tests this checkout with the packages of the Python that runs it, and installs nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
STAGES = ("tests", "memcheck", "racecheck", "synccheck", "benchmark")

_WARM_UP = """
import sys
from lodserve import BackendError
from lodserve.ops.cuda import CudaBackend
try:
    CudaBackend().warm_up()
except BackendError as error:
    sys.exit(str(error))
"""


def command(stage, out):
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--maxfail=10", "-m", "gpu"]
    if stage == "tests":
        return [*pytest, HERE]
    if stage == "benchmark":
        return [sys.executable, ROOT / "benchmarks" / "gpu.py", "--json", out / "benchmark.json"]
    sanitizer = ["compute-sanitizer", f"--tool={stage}", "--error-exitcode=1", "--print-limit=20"]
    # CuPy probes for what a device can do, and those calls may fail by design.
    sanitizer.append("--report-api-errors=no")
    chosen = "float32" if stage == "memcheck" else "tiny-float32"
    return [*sanitizer, *pytest, HERE / "test_kernels.py", "-k", chosen]


def run(stage, out, environment, seconds):
    """Gives how the stage ended. Its output goes to a log, and the end of that to the screen."""
    log = out / f"{stage}.log"
    # Without CuPy's pool each array is an allocation, whose ends memcheck knows.
    unpooled = {"LODSERVE_TEST_UNPOOLED": "1"} if stage == "memcheck" else {}
    with log.open("w") as file:
        limited = ["timeout", str(seconds), *command(stage, out)]
        done = subprocess.run(
            limited, stdout=file, stderr=subprocess.STDOUT, cwd=ROOT, env=environment | unpooled
        )
    lines = 50 if done.returncode or stage == "benchmark" else 2
    print(*log.read_text().splitlines()[-lines:], sep="\n", flush=True)
    endings = {0: "passed", 124: "timed out", 127: "not installed"}
    return endings.get(done.returncode, "FAILED")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu-check", help="for logs")
    parser.add_argument("--seconds", type=int, default=1800, help="the most for one stage")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as links:
        Path(links, "lodserve").symlink_to(ROOT)  # the checkout is the package
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(filter(None, [links, os.environ.get("PYTHONPATH")])),
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "LODSERVE_REQUIRE_GPU": "1",
        }
        if subprocess.run([sys.executable, "-c", _WARM_UP], env=environment, cwd=links).returncode:
            return 1
        options.out.mkdir(parents=True, exist_ok=True)
        endings = {}
        for stage in options.stages:
            start = time.monotonic()
            ending = run(stage, options.out.resolve(), environment, options.seconds)
            endings[f"{stage} ({time.monotonic() - start:.0f} s)"] = ending
    for stage, ending in endings.items():
        print(f"{stage:20}{ending}")
    return 0 if set(endings.values()) == {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
