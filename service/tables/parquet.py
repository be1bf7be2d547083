"""Parquet."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .table import BATCH_BYTES, Scored, Source, Table, in_groups, numbered

# A file states only the mean size of a row, and that before a dictionary is expanded.
_MAX_ROWS_READ = 2048


def read(source: Source) -> Table:
    # With these two a row group is read page by page, and never whole.
    file = pq.ParquetFile(pa.OSFile(bytes(source.path)), buffer_size=1 << 16, pre_buffer=False)
    schema = file.schema_arrow
    return Table(schema.names, schema, file.metadata.num_rows, numbered(_parts(file)))


def _parts(file: pq.ParquetFile) -> Iterator[pa.RecordBatch]:
    with file:
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            chunks = map(group.column, range(group.num_columns))
            size = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in chunks)
            rows = min(BATCH_BYTES * group.num_rows // (size + 1) + 1, _MAX_ROWS_READ)
            yield from file.iter_batches(rows, [number], use_threads=False)


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored]) -> None:
    # A dictionary of a list's numbers takes longer to build than many a model takes to run.
    repetitive = [field.name for field in schema if not pa.types.is_nested(field.type)]
    with (
        pa.OSFile(bytes(path), "wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=repetitive) as writer,
    ):
        tables = (each.joined(schema) for each in scored)
        for group in in_groups(tables, lambda table: table.nbytes):
            writer.write_table(pa.concat_tables(group))
