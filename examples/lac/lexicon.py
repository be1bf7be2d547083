"""Between text and the segmenter's numbers: characters become ids, and tags become words."""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

FOLDER = Path(__file__).with_name("data") / "seg"


class Lexicon:
    def __init__(self) -> None:
        self._ids = {character: int(number) for number, character in _pairs("word.dic")}
        self._unknown = self._ids["OOV"]
        self._half_width = dict(_pairs("q2b.dic"))
        self._first_tags = {int(tag) for tag, name in _pairs("tag.dic") if name in ("-B", "-S")}

    def ids(self, text: str) -> list[int]:
        return [self._ids.get(self._half_width.get(each, each), self._unknown) for each in text]

    def words(self, text: str, tags: Sequence[int]) -> list[str]:
        """`text`, cut before each character whose tag begins a word or is one by itself."""
        starts = [place for place, tag in enumerate(tags) if not place or tag in self._first_tags]
        return [text[start:stop] for start, stop in pairwise([*starts, len(text)])]


def _pairs(name: str) -> list[list[str]]:
    if not FOLDER.is_dir():
        sys.exit(f"error: {FOLDER} is missing; run fetch.py first")
    lines = (FOLDER / name).read_text(encoding="utf-8").split("\n")
    return [line.split("\t") for line in lines if line.count("\t") == 1]
