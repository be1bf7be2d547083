"""A table's own columns come through unchanged, in memory that does not grow with it."""

import datetime
import json
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from support.tables import SUFFIXES, read, write

TYPED = pa.table(
    {
        "ids": [[1, 2], []],
        "big": pa.array([2**64 - 1, None], pa.uint64()),
        "when": pa.array([1, None], pa.timestamp("ns")),
        "day": [datetime.date(2024, 1, 2), None],
        "price": [Decimal("1.50"), None],
        "real": pa.array([0.1, float("-inf")], pa.float32()),
        "kind": pa.array(["é", None]).dictionary_encode(),
        "nested": [{"a": [True, None], "b": 1.0}, None],
        "map": pa.array([None, [("k", 1)]], pa.map_(pa.string(), pa.int8())),
        "none": [None, None],
    }
).replace_schema_metadata({"made": "here"})


@pytest.mark.parametrize("target", ["out.PARQUET", "out.Arrow"])
@pytest.mark.parametrize("source", ["in.parquet", "in.arrow"])
def test_types_are_kept(source, target, score, summing):
    score(summing, write(source, TYPED.append_column("raw", [[b"\xff", None]])), target)
    assert read(target).drop_columns("total").equals(read(source))
    assert read(target).schema.metadata == {b"made": b"here"}


def test_types_are_written_as_text(score, summing):
    score(summing, write("in.arrow", TYPED), "out.jsonl")
    assert Path("out.jsonl").read_text(encoding="utf-8").splitlines() == [
        '{"ids":[1,2],"big":18446744073709551615,"when":"1970-01-01T00:00:00.000000001",'
        '"day":"2024-01-02","price":1.50,"real":0.1,"kind":"é","nested":{"a":[true,null],"b":1.0},'
        '"map":null,"none":null,"total":3.0}',
        '{"ids":[],"big":null,"when":null,"day":null,"price":null,"real":"-Infinity","kind":null,'
        '"nested":null,"map":[{"key":"k","value":1}],"none":null,"total":0.0}',
    ]
    score(summing, write("in.arrow", TYPED.select(["ids", "day", "price"])), "out.tsv")
    assert Path("out.tsv").read_bytes() == (
        b'ids\tday\tprice\ttotal\r\n"[1,2]"\t2024-01-02\t1.50\t3.0\r\n[]\t\t\t0.0\r\n'
    )


def test_a_dictionary_may_change_between_row_groups(score, summing, monkeypatch):
    monkeypatch.setattr("lodserve.service.tables.table.BATCH_BYTES", 1)
    parts = [
        pa.table({"ids": [[1], [2]], "kind": pa.array(kinds).dictionary_encode()})
        for kinds in (["a", "b"], ["c", "a"], [None, "b"])
    ]
    with pq.ParquetWriter("in.parquet", parts[0].schema) as writer:
        for part in parts:
            writer.write_table(part)
    score(summing, "in.parquet", "out.arrow")
    assert read("out.arrow")["kind"].type == parts[0]["kind"].type
    assert read("out.arrow")["kind"].to_pylist() == ["a", "b", "c", "a", None, "b"]


@pytest.mark.skipif(int(pa.__version__.split(".")[0]) < 21, reason="it cannot write views")
@pytest.mark.parametrize("target", ["out.arrow", "out.parquet"])
def test_string_views_are_written_once(target, score, summing):
    notes = pa.array([f"{number:0100}" for number in range(9000)], pa.string_view())
    lists = pa.LargeListArray.from_arrays(range(9001), notes)
    kinds = pa.DictionaryArray.from_arrays([0] * 9000, notes[:1])
    columns = {"ids": [[1]] * 9000, "note": notes, "notes": lists, "kind": kinds}
    score(summing, write("in.arrow", columns), target)
    assert read(target).drop_columns("total").to_pylist() == read("in.arrow").to_pylist()
    assert read(target)["note"].type == pa.string_view()
    assert Path(target).stat().st_size < 3 * notes.nbytes


def test_an_arrow_stream_is_read(score, summing):
    with pa.ipc.new_stream("in.arrow", TYPED.schema) as stream:
        stream.write_table(TYPED, 1)
    score(summing, "in.arrow", "out.arrow")
    assert read("out.arrow")["total"].to_pylist() == [3, 0]


def test_json_lines_pass_through_as_they_were_written(score, summing, small_batches):
    lines = ['{"z": 1.10, "ids": [1], "a": "\\ud83d"}', '{"ids":[2],"z":"2024-01-02"}'] * 20
    lines.append(f'{{"late": {10**50}, "ids": [], "e": {{}}}}')
    Path("in.jsonl").write_bytes(("\ufeff" + "\r\n \r\n".join(lines)).encode())
    score(summing, "in.jsonl", "out.jsonl")
    assert Path("out.jsonl").read_text().splitlines() == [
        f'{line[:-1]},"total":{total}}}'
        for line, total in zip(lines, [1.0, 2.0] * 20 + [0.0], strict=True)
    ]


def test_json_lines_are_typed_by_the_whole_file(score, summing, small_batches):
    first = {"day": "2024-01-02", "ids": [], "n": 1, "hash": 1, "o": {"a": None}}
    last = {"day": "x", "ids": [5], "n": 0.5, "hash": 2**64, "o": {"a": [1], "b": True}, "late": 1}
    Path("in.jsonl").write_text("\n".join(map(json.dumps, [first] * 50 + [last])))
    score(summing, "in.jsonl", "out.parquet")
    rows = read("out.parquet").to_pylist()
    assert [*rows[0].items()] == [
        *(first | {"o": {"a": None, "b": None}, "late": None, "total": 0}).items()
    ]
    assert rows[-1] == last | {"total": 5}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"ids": [1', "line 3: not valid JSON"),
        ('[{"ids": [1]}]', "line 3: not a JSON object"),
        ('{"ids": [1], "ids": [2]}', "line 3: the key 'ids' appears twice"),
        ('{"ids": [true]}', "line 3: 'ids[]' holds true or false, but on line 1 a number"),
        ('{"ids": [1], "n": "1"}', "line 3: 'n' holds a string, but on line 1 a number"),
        ('{"ids": [1], "n": 9007199254740993}', "line 3: no one type holds 9007199254740993"),
        ('{"ids": [1], "s": "\\ud83d"}', "line 3: 's' has half of a character"),
        ('{"ids": [18446744073709551616]}', "row 2 (line 3): the column 'ids' does not fit"),
        ('{"n": 1}', "row 2 (line 3): the column 'ids' is null or missing"),
        ('{"ids": [1], "total": 1}', "already a column 'total'"),
        ('{"ids": [1], "e": {}}', "cannot write out.parquet as Parquet"),
        ('{"ids": ' + "[" * 9999, "line 3: "),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_is_named(line, message, refusal, summing):
    Path("in.jsonl").write_text(f'{{"ids": [1], "n": 0.5}}\n\n{line}\n')
    assert message in refusal(summing, "in.jsonl", "out.parquet")


@pytest.mark.parametrize("target", SUFFIXES)
@pytest.mark.parametrize("source", SUFFIXES)
def test_an_empty_table_gives_an_empty_table(source, target, score, summing):
    score(summing, write(f"in.{source}", TYPED.select(["ids"])[:0]), f"out.{target}")
    assert len(table := read(f"out.{target}")) == 0
    assert table.column_names == ([] if target == "jsonl" else ["ids", "total"])


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_cut_or_mislabelled_file_is_refused(suffix, refusal, summing):
    content = Path(write(name := f"in.{suffix}", {"ids": [[1, 2]] * 99})).read_bytes()
    for other in {*SUFFIXES} - {suffix}:
        Path(f"in.{other}").write_bytes(content)
        assert "not " in refusal(summing, f"in.{other}", "out.jsonl")
    Path(name).write_bytes(content[:-5])
    cause = "line 99: not valid JSON" if suffix == "jsonl" else "cut short"
    assert cause in refusal(summing, name, "out.jsonl")


def test_damaged_offsets_are_refused(refusal, summing):
    content = Path(write("in.arrow", {"ids": [[1]] * 3, "s": ["abc"] * 3})).read_bytes()
    good, bad = (np.array([0, 3, each, 9], "int32").tobytes() for each in (6, 2**30))
    Path("in.arrow").write_bytes(content.replace(good, bad))
    assert "damaged" in refusal(summing, "in.arrow", "out.jsonl")


def test_paths_that_cannot_work_are_refused(refusal, summing):
    source = write("in.parquet", {"ids": [[1]], "raw": [[b"x"]]})
    Path("link.parquet").symlink_to(source)
    Path("folder.parquet").mkdir()
    assert "is the input" in refusal("no model", source, "link.parquet")
    assert "ends in one of .parquet" in refusal("no model", source, "out.xlsx")
    assert "it is a folder" in refusal("no model", source, "folder.parquet")
    assert "with --text" in refusal("no model", "in.csv", "out.parquet")
    assert "cannot read gone.arrow: No such file" in refusal(summing, "gone.arrow", "out.parquet")
    for target in ("out.jsonl", "out.csv"):
        assert "the column 'raw' holds binary" in refusal(summing, source, target)


PEAKS = """
import re, sys
from lodserve.service.cli import app

for source in sys.argv[3:]:
    app(["score", sys.argv[1], source, "-o", sys.argv[2], "--backend=numpy"], standalone_mode=False)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], file=sys.stderr)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_ten_times_the_rows_take_no_more_memory(suffix, summing, tmp_path):
    """Each file is one row group or one record batch, of 12 MB and of 120."""
    letters = np.random.default_rng(0).integers(97, 123, (40_000, 3000), "uint8")
    notes = pa.array(letters.view("S3000").ravel(), pa.string())
    table = pa.table({"ids": [[1, 2]] * len(notes), "note": notes})
    sources = [write(tmp_path / f"{n}.{suffix}", table[:n]) for n in (4000, 40_000)]
    command = sys.executable, "-c", PEAKS, summing, tmp_path / f"out.{suffix}", *sources
    ended = subprocess.run(command, capture_output=True, text=True, check=True)
    small, large = map(int, ended.stderr.split())
    assert large - small < 20_000  # kB
    for path in tmp_path.iterdir():
        path.unlink()
