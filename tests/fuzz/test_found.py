"""Damaged models on which a reader once failed; fuzz_readers.py adds those that it finds."""

import lzma
from pathlib import Path

import pytest

from support.model_bundles import check

FOUND = sorted(Path(__file__).with_name("found").glob("*.xz"))


@pytest.mark.parametrize("path", FOUND, ids=lambda path: path.stem)
def test_is_refused_with_a_message_or_runs(path):
    check(lzma.decompress(path.read_bytes()))
