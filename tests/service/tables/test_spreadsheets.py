"""CSV and TSV as people save them, and cells that never become formulas."""

import csv
import json
from pathlib import Path

import pytest

import lodserve
from lodserve import Vocabulary
from support.tables import read
from support.texts import TINY

CLEAN = 'id,text,note\n007,"a, b",NA\n2,"é\n""x""",\n'
ROWS = [
    {"id": "007", "text": "a, b", "note": "NA", "embedding": [4]},
    {"id": "2", "text": 'é\n"x"', "note": "", "embedding": [5]},
]
TEXT = "--text", "text"


def saved_as(content, name="in.csv"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def cells(name, separator=","):
    with Path(name).open(encoding="utf-8", newline="") as file:
        return [*csv.reader(file, delimiter=separator)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        'id,text,note\r\n007,"a, b",NA\r2,"é\n""x""",',
        'Report, with "text"\n\nOf;2024\n' + CLEAN,
        'sep=;\nid;text;note\n007;a, b;NA\n2;"é\n""x""";\n',
        'id\ttext\tnote\n007\ta, b\tNA\n2\t"é\n""x"""\n',
        '"id","text","note"\n"007","a, b","NA"\n"2","é\n""x""",""\n',
        'id, "text", note\n007, "a, b", NA\n2, "é\n""x""", \n',
        ',id ,text ,note,,\n,007,"a, b",NA,,,,\n\n  \n,,,\n,2,"é\n""x"""\n,,,,\n',
    ],
)
def test_each_form_gives_the_clean_files_result(content, score, counting):
    score(counting, saved_as(content, "in.CSV"), "out.parquet", "--text", " Text")
    assert read("out.parquet").to_pylist() == ROWS


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "cp1252"])
def test_an_encoding_is_named_and_never_guessed(encoding, score, refusal, counting):
    arguments = counting, saved_as(CLEAN.encode(encoding)), "out.jsonl", *TEXT
    assert "--encoding" in refusal(*arguments)
    score(*arguments, "--encoding", encoding)
    assert read("out.jsonl").to_pylist() == ROWS
    assert "--encoding: 'hex' is no known" in refusal(*arguments, "--encoding", "hex")


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('text\na, b; c\n"d, e"\n', ["a, b; c", "d, e"]),
        ('id,text\n1,a 5" disk\n2, b \n3\n', ['a 5" disk', " b ", ""]),
        (f"id,text\n1,{'a' * 200_000}\n", ["a" * 200_000]),
        ('"two\nlines",text\n1,a\n', ["a"]),
        ("Text,text\na,b\n", ["b"]),
        ("id,text\n", []),
    ],
    ids=range(6),
)
def test_cells_are_read_whole(content, texts, score, counting):
    score(counting, saved_as(content), "out.arrow", *TEXT)
    assert read("out.arrow")["text"].to_pylist() == texts
    assert read("out.arrow")["embedding"].to_pylist() == [[len(each)] for each in texts]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("Title\nid;txt\n1;a\n", "unknown column 'text'; did you mean 'txt'?"),
        ("id,text\n1,a\n\n2,b, c\n", "line 4 has 3 cells, but the header has 2"),
        ('id,text\n1,"a\nb"\n2,"c\n3,d\n', "line 4 has a cell that starts with a quote"),
        ('id,text\n1,"a" b\n', "line 2 has a cell that starts with a quote"),
        ("text,text\na,b\n", "2 columns are called 'text'"),
        ("n,n,text\n1,2,a\n", "2 columns are called 'n', which only CSV and TSV can hold"),
        ("Text\n\nid,text\n1,a\n", "lines 1 and 3 both name 'text'"),
        (b"id,text\n" + b"1,a\n" * 9000 + b"2,\xe9\n", "line 9002 is not utf-8 text"),
        (b"PK\3\4\xff", "an Excel workbook"),
    ],
    ids=range(10),
)
def test_what_is_doubtful_is_refused(content, message, refusal, counting):
    assert message in refusal(counting, saved_as(content), "out.parquet", *TEXT)


def test_a_bad_row_is_named_with_its_line(refusal, small_batches):
    source = saved_as("Title\nid,text\n" + '1,"a\nb"\n' * 20 + "\n2," + "a " * 999)
    assert "row 21 (line 44): the text" in refusal(TINY / "bert_embed", source, "out.csv", *TEXT)


@pytest.mark.parametrize(("target", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_nothing_becomes_a_formula(target, separator, score, saved, counting):
    formulas = ["=1+1", "+A1", "-1+2", "@SUM(A1)", " \t=1", "\r=1", "＝1", "-1e5+A1"]
    others = ["007", "NA", "-5", "+1.5e-3", "-1,234.50", "-5%", "-", "a=b", "'a", "a;=1", "a\t=1"]
    with Path("in.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [["=n", "text", "=n"], *(["", c, ""] for c in formulas + others)]
        )
    model = lodserve.load(counting, "numpy")
    model = model.with_text(Vocabulary({"a": 0}, unknown=0), "classify", ["=label"])
    score(saved(model), "in.csv", target, *TEXT)
    header, *rows = cells(target, separator)
    assert header == ["'=n", "text", "'=n", "labels"]
    assert [row[1] for row in rows] == ["'" + each for each in formulas] + others
    assert json.loads(rows[0][3])[0]["label"] == "=label"
    assert '"a;=1"' in (written := Path(target).read_text(encoding="utf-8"))
    assert '"a\t=1"' in written
