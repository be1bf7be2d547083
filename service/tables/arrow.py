"""Arrow IPC. Files and streams are read, and files written."""

import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .table import BATCH_BYTES, MAX_ROWS_READ, Scored, Source, Table, as_tables, numbered

_WITHOUT_VIEWS = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def read(source: Source) -> Table:
    with source.path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    stored, length = _open(mapped)[0], sum(map(len, _stored(mapped)))
    schema = pa.schema([_retyped(field, keeps_views=True) for field in stored], stored.metadata)
    return Table(schema.names, schema, length, numbered(_parts(mapped, schema)))


def _open(mapped: mmap.mmap) -> tuple[pa.Schema, Iterable[pa.RecordBatch]]:
    if mapped[:6] != b"ARROW1":
        return (stream := pa.ipc.open_stream(pa.py_buffer(mapped))).schema, stream
    file = pa.ipc.open_file(pa.py_buffer(mapped))
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def _stored(mapped: mmap.mmap) -> Iterator[pa.RecordBatch]:
    for batch in _open(mapped)[1]:
        batch.validate()
        yield batch
        _release(mapped)


def _parts(mapped: mmap.mmap, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for batch in _stored(mapped):
        for start in range(0, len(batch), MAX_ROWS_READ):
            for part in _slices(batch.slice(start, MAX_ROWS_READ)):
                yield pa.record_batch([*map(_copied, part.columns, schema)], schema=schema)
                _release(mapped)


def _slices(batch: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    for half in halves:
        half.validate()
    shared = sum(half.nbytes for half in halves) - batch.nbytes  # as a dictionary is
    if len(batch) < 2 or batch.nbytes - shared <= BATCH_BYTES:
        yield batch
    else:
        for half in halves:
            yield from _slices(half)


def _copied(column: pa.Array, field: pa.Field) -> pa.Array:
    """A slice holds on to all its batch's values, which a check or a cast would go through."""
    copy = pa.concat_arrays([column])
    copy.validate(full=True)
    # String views, as Polars writes, let go of the other strings only in a cast.
    return copy.cast(_retyped(field, keeps_views=False).type).cast(field.type)


def _retyped(field: pa.Field, keeps_views: bool) -> pa.Field:
    """A dictionary never keeps its views, since pyarrow can do little with such a one."""
    kind = field.type
    if isinstance(kind, pa.DictionaryType):
        values = _retyped(pa.field("", kind.value_type), keeps_views=False).type
        return field.with_type(pa.dictionary(kind.index_type, values, kind.ordered))
    if isinstance(kind, pa.LargeListType):
        return field.with_type(pa.large_list(_retyped(kind.value_field, keeps_views)))
    if isinstance(kind, pa.StructType):
        return field.with_type(pa.struct([_retyped(each, keeps_views) for each in kind]))
    return field if keeps_views else field.with_type(_WITHOUT_VIEWS.get(str(kind), kind))


def _release(mapped: mmap.mmap) -> None:
    """Pages that were read would count as our memory. One that is needed again comes back."""
    if hasattr(mmap, "MADV_DONTNEED"):
        mapped.madvise(mmap.MADV_DONTNEED)


def write(path: Path, schema: pa.Schema, scored: Iterable[Scored]) -> None:
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    dictionaries: dict[int, pa.Array] = {}
    with pa.OSFile(bytes(path), "wb") as file, pa.ipc.new_file(file, schema, options=options) as to:
        for table in as_tables(scored, schema):
            for batch in table.combine_chunks().to_batches():
                columns = batch.columns
                for at, column in enumerate(columns):
                    if isinstance(column, pa.DictionaryArray):
                        columns[at] = _extending(dictionaries.get(at, column.dictionary), column)
                        dictionaries[at] = columns[at].dictionary
                to.write_batch(pa.RecordBatch.from_arrays(columns, schema=schema))


def _extending(known: pa.Array, column: pa.DictionaryArray) -> pa.DictionaryArray:
    """A file's dictionary may grow from batch to batch, but not change."""
    if (own := column.dictionary).equals(known):
        return column
    known = pa.concat_arrays([known, own.filter(pc.invert(pc.is_in(own, known)))])
    indices = pc.index_in(own, known).take(column.indices).cast(column.type.index_type)
    return pa.DictionaryArray.from_arrays(indices, known, ordered=column.type.ordered)
