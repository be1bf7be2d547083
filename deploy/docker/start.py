"""The image's entry point: the `lodserve` command, on kernels that were compiled with the image.

Kernels compiled for the builder's own CPU would be of no use on any other. The image holds a set
for each level of the x86-64 ABI instead, and this picks the best that the CPU can run.
"""

import os
import platform
import signal
import sys

from llvmlite.binding import get_host_cpu_features

_V2 = {"cx16", "popcnt", "sahf", "sse3", "sse4.1", "sse4.2", "ssse3"}
_V3 = _V2 | {"avx", "avx2", "bmi", "bmi2", "f16c", "fma", "lzcnt", "movbe", "xsave"}
_V4 = _V3 | {"avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512vl"}

# LLVM's name for each target, with the features that it needs; the best is first.
TARGETS: dict[str, set[str]] = (
    {"x86-64-v4": _V4, "x86-64-v3": _V3, "x86-64-v2": _V2}
    if platform.machine() == "x86_64"
    else {"generic": set()}
)


def numba_settings(target: str) -> dict[str, str]:
    features = ",".join(f"+{feature}" for feature in sorted(TARGETS[target]))
    return {"NUMBA_CPU_NAME": target, "NUMBA_CPU_FEATURES": features}


def best_target() -> str | None:
    features = {name for name, has in get_host_cpu_features().items() if has}
    return next((target for target, needed in TARGETS.items() if needed <= features), None)


def main() -> None:
    # Process 1 ignores a signal that it has no handler for, and the server sets its own late.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    target = os.environ.get("NUMBA_CPU_NAME") or best_target()
    if target in TARGETS:
        os.environ.update(numba_settings(target))

    from lodserve.service import cli  # only now: Numba reads its settings when it is imported

    cli.main()


if __name__ == "__main__":
    main()
