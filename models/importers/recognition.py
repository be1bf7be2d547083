"""Tells Paddle's JSON from ours without importing its reader, which is slow to load."""

from pathlib import Path


def is_paddle_json(file: Path) -> bool:
    """Whether it is a graph of Paddle 3: by its first key, or else by the weights beside it."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    with file.open("rb") as opened:
        if b'"base_code"' in opened.read(64):
            return True
    return file.with_suffix(".pdiparams").is_file() and b'"nodes"' not in file.read_bytes()
