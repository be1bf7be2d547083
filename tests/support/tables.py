"""Tables in files, by pyarrow and by Python's json."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

SUFFIXES = "parquet", "arrow", "jsonl"


def write(name, columns):
    path, table = Path(name), pa.table(columns)
    if path.suffix == ".parquet":
        pq.write_table(table, path)
    elif path.suffix == ".arrow":
        with pa.ipc.new_file(path, table.schema) as file:
            file.write_table(table)
    else:
        path.write_text("".join(json.dumps(row) + "\n" for row in table.to_pylist()))
    return name


def read(name):
    if (path := Path(name)).suffix.lower() == ".parquet":
        return pq.read_table(path)
    if path.suffix.lower() == ".arrow":
        return pa.ipc.open_file(path.read_bytes()).read_all()
    return pa.Table.from_pylist([*map(json.loads, path.read_bytes().splitlines())])
