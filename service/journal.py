"""The order in which models were loaded and unloaded, for every worker of a server to follow."""

import json
import os
from pathlib import Path
from typing import NamedTuple


class Order(NamedTuple):
    name: str
    load: bool  # else unload
    author: int  # the process that took the request


class Journal:
    """An append-only file that workers share; with no path, a list for a server of one process."""

    def __init__(self, path: Path | None = None) -> None:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
        self._file = None if path is None else os.open(path, flags, 0o600)
        self._position = 0
        self._unread: list[Order] = []

    def append(self, name: str, load: bool) -> None:
        order = Order(name, load, os.getpid())
        if self._file is None:
            self._unread.append(order)
        else:
            os.write(self._file, json.dumps(order).encode() + b"\n")

    def read_new(self) -> list[Order]:
        """The orders since the last call. With none it takes one system call at most."""
        if self._file is None:
            orders, self._unread = self._unread, []
            return orders
        orders = []
        while lines := os.pread(self._file, 4096, self._position).split(b"\n")[:-1]:
            self._position += sum(map(len, lines)) + len(lines)
            orders += [Order(*json.loads(line)) for line in lines]
        return orders
