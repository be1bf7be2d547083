"""Keeps compiled kernels on disk.

Numba's own cache misses an edit to a helper in another file, and fails where no folder can be
written. This one is keyed on every source file, and does without a folder if it must.
"""

import functools
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from .machine import REGISTER_BYTES

_logger = logging.getLogger("lodserve")
_DIGEST_BYTES = hashlib.sha256().digest_size

# Machine code lives only as long as its CompileResult.
_in_use: list[Any] = []


@functools.cache
def folder() -> Path:
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    root = Path(os.environ.get("LODSERVE_CACHE_DIR") or Path(user_cache, "lodserve"))
    target = cpu_target.target_context.codegen().magic_tuple()
    tools = sys.version, numba.__version__, llvmlite.__version__
    key = hashlib.sha256(repr((target, tools, REGISTER_BYTES)).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        key.update(source.read_bytes())
    return root / key.hexdigest()[:20]


def read(name: str) -> Any:
    """The kernel called `name`, or None if it is missing or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    digest, payload = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
    if hashlib.sha256(payload).digest() != digest:
        return None
    _in_use.append(CompileResult._rebuild(cpu_target.target_context, *pickle.loads(payload)))
    return _in_use[-1]


def write(name: str, compiled: Any) -> None:
    _in_use.append(compiled)
    payload = numba.core.serialize.dumps(compiled._reduce())
    try:
        folder().mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
            file.write(hashlib.sha256(payload).digest() + payload)
        Path(file.name).chmod(0o644)  # an image's kernels are compiled by one user, run by another
        Path(file.name).replace(folder() / name)
    except OSError as error:
        _warn_once(error.strerror)


@functools.cache
def _warn_once(reason: str) -> None:
    _logger.warning(
        "cannot keep compiled kernels in %s (%s), so each start compiles them again; "
        "set LODSERVE_CACHE_DIR to a folder that can be written",
        folder().parent,
        reason,
    )
