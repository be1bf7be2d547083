"""Runs tests on the host shim under AddressSanitizer and ThreadSanitizer.

test_shim.py does so for a subset. As a script this takes every small trial and Paddle's op cases.
"""

import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
LIBRARIES = {"address": "libasan.so", "thread": "libtsan.so"}


def library_of(sanitizer):
    """The path of the sanitizer's runtime, or None if g++ has none."""
    where = ["g++", f"-print-file-name={LIBRARIES[sanitizer]}"]
    library = subprocess.check_output(where, text=True).strip()
    return library if Path(library).is_absolute() else None


def run(sanitizer, keywords, fault="", **options):
    """Run the tests that match, with a real thread for each CUDA thread."""
    environment = os.environ | {
        "LD_PRELOAD": library_of(sanitizer),
        "LODSERVE_SHIM_SANITIZER": sanitizer,
        "LODSERVE_SHIM_FAULT": fault,
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1",
        "OPENBLAS_NUM_THREADS": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    files = HERE / "test_kernels.py", HERE / "test_recorded.py"
    command = [sys.executable, "-m", "pytest", "-qsx", *files, "-k", f"shim and ({keywords})"]
    return subprocess.run(command, env=environment, text=True, **options)


def main():
    for sanitizer, library in LIBRARIES.items():
        if not library_of(sanitizer):
            return f"g++ has no {library}"
        print(f"-fsanitize={sanitizer}", flush=True)
        if status := run(sanitizer, "tiny or test_gives_paddles_values").returncode:
            return status
    return 0


if __name__ == "__main__":
    sys.exit(main())
