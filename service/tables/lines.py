"""The lines of a text file."""

import re
from collections.abc import Iterator

from ...ops.errors import InputError, quote
from .table import Source


def read_lines(source: Source) -> Iterator[str]:
    """Each has its own line end, whichever that is. A byte-order mark is left out."""
    encoding, count = source.encoding, 0
    try:
        with source.path.open(encoding=encoding, newline="") as file:
            for count, line in enumerate(file, 1):
                yield line.removeprefix("\ufeff") if count == 1 else line
    except LookupError:
        raise InputError(f"--encoding: {quote(encoding)} is no known text encoding") from None
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # a file is decoded some lines ahead
            ahead = error.object[: error.start].decode(encoding, "ignore")
            count += len(re.findall(r"\r\n?|\n", ahead))
        raise InputError(
            f"line {count + 1} is not {encoding} text; name the file's encoding, as in "
            "--encoding cp1252, --encoding utf-16 or --encoding utf-16-le"
        ) from None
