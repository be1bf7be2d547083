"""The kernel files, and the forms in which each is compiled."""

import re
from pathlib import Path
from typing import NamedTuple

KERNELS = Path(__file__).parent / "kernels"
OPTIONS = ("--std=c++17",)

_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


class Module(NamedTuple):
    """A file compiled for vectors of `lanes` numbers of the C type `real`."""

    file: str
    real: str
    lanes: int = 1
    reducer: str = "Sum"

    @property
    def cooperative(self) -> bool:
        """Whether the blocks of its kernels wait for each other, and so must all run at once."""
        return self.file == "resident"

    @property
    def source(self) -> str:
        """Complete in itself, because CuPy's cache would not notice a change in a header."""
        macros = {"REAL": self.real, "LANES": self.lanes, "REDUCER": self.reducer}
        defined = "".join(f"#define {name} {value}\n" for name, value in macros.items())
        return defined + _with_headers(f"{self.file}.cu")

    def __str__(self) -> str:
        reducer = f"-{self.reducer}" if self.file in ("segments", "windows") else ""
        return f"{self.file}{reducer}-{self.real}x{self.lanes}"


def _with_headers(name: str) -> str:
    text = (KERNELS / name).read_text(encoding="utf-8")
    return _INCLUDE.sub(lambda include: _with_headers(include[1]), text)


_REALS = ("float", "double")
_VECTORS = (("float", 4), ("float", 1), ("double", 2), ("double", 1))

MODULES = (
    *(Module("rows", "unsigned", lanes) for lanes in (4, 2, 1)),
    Module("rows", "char"),
    *(Module("pointwise", *vector) for vector in _VECTORS),
    *(
        Module(file, *vector, reducer)
        for file in ("segments", "windows")
        for vector in _VECTORS
        for reducer in ("Sum", "Max")
    ),
    *(Module("segments", real, 1, "ExpSum") for real in _REALS),
    *(
        Module(file, real)
        for file in ("steps", "resident", "decoding", "attention")
        for real in _REALS
    ),
)
