"""Writing files and folders so that a failure, or a kill, leaves the old state or the new one."""

import ctypes
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..ops.errors import ModelError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A hidden, empty folder beside `target` to write in. It is gone when the block ends."""
    staging = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        staging.mkdir()
        yield staging
    except OSError as error:
        raise ModelError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def publish_file(written: Path, target: Path) -> None:
    """Move a finished file into place."""
    _flush(written)
    written.replace(target)
    _flush(target.parent)


def publish_folder(written: Path, target: Path) -> None:
    """Move a finished folder into place. What was there is left at `written`."""
    for path in (*written.iterdir(), written):
        _flush(path)
    try:
        written.rename(target)
    except OSError:
        if not target.is_dir():
            raise
        _exchange(written, target)
    _flush(target.parent)


def _exchange(first: Path, second: Path) -> None:
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if os.name == "posix" else None
    if renameat2 and not renameat2(
        _AT_FDCWD, bytes(first), _AT_FDCWD, bytes(second), _RENAME_EXCHANGE
    ):
        return
    # Without Linux's exchange there is a moment in which the old folder has a hidden name.
    aside = first.with_suffix(".old")
    second.rename(aside)
    try:
        first.rename(second)
    except OSError:
        aside.rename(second)
        raise
    aside.rename(first)


def _flush(path: Path) -> None:
    if os.name != "posix":
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
