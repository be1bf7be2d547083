"""Parquet, which is decoded and encoded on threads of their own while the model runs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...models.memory import release_free_memory
from .columns import is_list
from .table import BATCH_BYTES, MAX_ROWS_READ, Batch, Scored, Source, Table, as_tables, numbered


def read(source: Source) -> Table:
    file = pq.ParquetFile(
        pa.OSFile(bytes(source.path)),
        buffer_size=1 << 16,  # with no buffer, a row group is read whole
        pre_buffer=False,
        page_checksum_verification=True,
    )
    sizes = [_rows_at_once(file.metadata.row_group(n)) for n in range(file.num_row_groups)]
    schema, batches = file.schema_arrow, _one_ahead(numbered(_parts(file, sizes)))
    return Table(schema.names, schema, file.metadata.num_rows, batches)


def _rows_at_once(group: pq.RowGroupMetaData) -> int:
    chunks = map(group.column, range(group.num_columns))
    size = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in chunks)
    part_bytes = BATCH_BYTES // 4  # as a batch goes over its size by up to one part
    return int(min(part_bytes * group.num_rows // max(size, 1) + 1, MAX_ROWS_READ))


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = thread.submit(next, batches, None)
            yield batch


def _parts(file: pq.ParquetFile, sizes: list[int]) -> Iterator[pa.RecordBatch]:
    with file:
        for number, rows in enumerate(sizes):
            for part in file.iter_batches(rows, [number], use_threads=False):
                part.validate(full=True)  # pyarrow trusts what a damaged page gives
                yield part


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored]) -> None:
    # A dictionary of a list's numbers takes longer to build than many a model takes to run.
    # Packed integers are as small, and the quickest to write.
    flat = [field.name for field in schema if not pa.types.is_nested(field.type)]
    packed = dict.fromkeys(_listed_integers(schema), "DELTA_BINARY_PACKED")
    with (
        pa.OSFile(bytes(path), "wb") as file,
        pq.ParquetWriter(file, schema, use_dictionary=flat, column_encoding=packed) as writer,
        ThreadPoolExecutor(1) as thread,
    ):
        writing = thread.submit(lambda: None)
        for table in as_tables(scored, schema):
            writing.result()
            writing = thread.submit(_write_row_group, writer, table)
        writing.result()


def _write_row_group(writer: pq.ParquetWriter, table: pa.Table) -> None:
    writer.write_table(table)
    release_free_memory()  # the group's metadata stays, and would keep the free blocks below it


def _listed_integers(schema: pa.Schema) -> Iterator[str]:
    """The paths of the columns of integers in lists."""
    for field in schema:
        path, kind = field.name, field.type
        while is_list(kind):
            path, kind = f"{path}.list.element", kind.value_type
        if is_list(field.type) and pa.types.is_signed_integer(kind):
            yield path
