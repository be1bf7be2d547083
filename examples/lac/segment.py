"""Cuts Chinese text into words, line by line, on a server that has LAC's segmenter as `lac`."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
import typer
from lexicon import Lexicon
from rich.console import Console
from rich.progress import Progress

from lodserve import Client, LodserveError, LoDTensor

BATCH_CHARACTERS = 8192


def segment(client: Client, lexicon: Lexicon, lines: list[str]) -> list[list[str]]:
    """One request for all the lines, whatever their lengths: no padding, and no mask."""
    ids = np.array(lexicon.ids("".join(lines)), np.int64).reshape(-1, 1)
    (tags,) = client.infer("lac", {"words": LoDTensor(ids, lengths=list(map(len, lines)))}).values()
    pairs = zip(lines, tags.to_sequences(), strict=True)
    return [lexicon.words(line, line_tags[:, 0].tolist()) for line, line_tags in pairs]


def batches(file: Iterable[bytes]) -> Iterator[tuple[list[str], int]]:
    """Lines in batches of about equal work, each with the bytes that it took in the file."""
    lines, characters, size = [], 0, 0
    for number, line in enumerate(file, 1):
        try:
            lines.append(line.decode("utf-8-sig").rstrip("\r\n"))
        except UnicodeDecodeError:
            sys.exit(f"error: line {number} is not UTF-8; try `iconv -f GB18030 -t UTF-8` first")
        characters, size = characters + len(lines[-1]) + 1, size + len(line)
        if characters >= BATCH_CHARACTERS:
            yield lines, size
            lines, characters, size = [], 0, 0
    if lines:
        yield lines, size


def main(
    file: Annotated[typer.FileBinaryRead, typer.Argument(help="UTF-8 text; - for stdin.")] = "-",
    url: Annotated[str, typer.Option(envvar="LODSERVE_URL")] = "http://127.0.0.1:8000",
) -> None:
    """Print each line of FILE with a space between its words."""
    lexicon, total = Lexicon(), os.fstat(file.fileno()).st_size
    # A pipe has no size to measure against, and words on the terminal show progress themselves.
    hidden = not total or not file.seekable() or sys.stdout.isatty()
    console = Console(stderr=True, quiet=hidden)  # older Rich ends a disabled bar with a line break
    progress = Progress(console=console, redirect_stdout=False, disable=hidden)
    sys.stdout.reconfigure(encoding="utf-8")
    try:
        with Client(url, api_key=os.environ.get("LODSERVE_API_KEY")) as client, progress:
            task = progress.add_task("Segmenting", total=total)
            for lines, size in batches(file):
                for words in segment(client, lexicon, lines):
                    print(" ".join(" ".join(words).split()))
                progress.advance(task, size)
    except LodserveError as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    typer.run(main)
