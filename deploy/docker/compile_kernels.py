"""Compiles the kernels into LODSERVE_CACHE_DIR for every target that start.py may pick."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from start import TARGETS, numba_settings

WARM_UP = "from lodserve.ops.cpu import CpuBackend; CpuBackend().warm_up()"


def compile_for(target: str) -> None:
    """No kernel is run, so the builder's CPU need not be able to run them."""
    env = os.environ | numba_settings(target)
    subprocess.run([sys.executable, "-c", WARM_UP], env=env, check=True)


if __name__ == "__main__":
    with ThreadPoolExecutor(len(TARGETS)) as pool:
        list(pool.map(compile_for, TARGETS))
