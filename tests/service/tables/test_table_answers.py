"""A table's rows get the recorded answers, or a message that names the row at fault."""

import subprocess
import sys
from decimal import Decimal
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import lodserve
from lodserve import Input, ops
from lodserve.service.tables import scorers
from support.cases import DATA, model_cases, tensors
from support.tables import SUFFIXES, read, write
from support.texts import TINY, TOLERANCE, recorded, spans_of


def cells(tensor, declared):
    def nested(value):
        if isinstance(value, list):
            return [*map(nested, value)]
        return (value[..., 0] if declared.declared_shape[-1] == 1 else value).tolist()

    return nested(tensor.to_sequences() if tensor.levels else tensor.data)


def assert_close(got, want):
    if isinstance(want, list):
        for pair in zip(got, want, strict=True):
            assert_close(*pair)
    else:
        assert got == pytest.approx(want, abs=TOLERANCE)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("name", ["ctr_dnn", "decoder_step", "din", "doc_hierarchy", "pool1d_net"])
def test_rows_get_paddles_answers(name, suffix, score, monkeypatch):
    monkeypatch.setattr(scorers, "_RUN_BYTES", 5000)
    columns = {"inputs": {}, "outputs": {}}
    declared = lodserve.load(folder := DATA / "paddle" / name, "numpy").graph.values
    for case in model_cases(folder):
        for side, found in columns.items():
            for key, tensor in tensors(case[side]).items():
                found.setdefault(key, []).extend(cells(tensor, declared[key]))
    score(folder, write(f"in.{suffix}", columns["inputs"]), f"out.{suffix}")
    table = read(f"out.{suffix}").to_pydict()
    assert [*table] == [*columns["inputs"], *columns["outputs"]]
    assert {key: table[key] for key in columns["inputs"]} == columns["inputs"]
    for key, want in columns["outputs"].items():
        assert_close(table[key], want)


@pytest.mark.parametrize("suffix", ["parquet", "jsonl"])
def test_texts_get_their_libraries_answers(suffix, score, capsys):
    def answers(name, column, *options):
        cases = recorded(TINY / name / "cases.json")
        source = write("in.parquet", {"t": cases["texts"]})
        score(TINY / name, source, f"out.{suffix}", "--text", "t", "--truncate", *options)
        table = read(f"out.{suffix}")
        assert table.column_names == ["t", column]
        return table[column].to_pylist(), cases

    got, cases = answers("bert_embed", "embedding", "--prompt-name", "query")
    assert_close(got, dict(cases["vectors"])["query"])
    assert "scored on a cut text" in capsys.readouterr().out
    assert np.shape(answers("bert_embed", "embedding", "--dimensions", 3)[0])[1] == 3
    got, cases = answers("distilbert_classify", "labels")
    assert_close(got, cases["scores"])
    got, cases = answers("bert_tag", "spans")
    assert got == [*map(spans_of, cases["texts"], cases["words"])]
    query, logits = recorded(TINY / "bert_rerank" / "cases.json")["logits"][0]
    got, _ = answers("bert_rerank", "relevance_score", "--query", query)
    assert_close(got, (1 / (1 + np.exp(-np.array(logits)))).tolist())


@pytest.mark.parametrize(
    "column",
    [
        pa.array([[1, 2], [3, 4]], pa.list_(pa.uint8(), 2)),
        pa.array([[9], [1, 2], [3, 4]], pa.large_list(pa.int32()))[1:],
        pa.array([[[1], [2]], [[7]]]),
        pa.array([[1.0, 2.0], [7.0]]),
        pa.array([[Decimal(3)], [Decimal(7)]]),
        pa.ListArray.from_arrays([0, 1, 2], pa.array([3, 7]).dictionary_encode()),
    ],
    ids=lambda column: str(column.type),
)
def test_any_list_of_whole_numbers_holds_ids(column, score, summing):
    options = "--column", "ids=words", "--column", "total=sum"
    score(summing, write("in.arrow", {"words": column}), "out.arrow", *options)
    assert read("out.arrow").equals(pa.table({"words": column, "sum": pa.array([3, 7], "f4")}))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_optional_input_may_be_null_or_missing(suffix, score, refusal, saved):
    x = Input("x", [None], lod_level=2)
    tags = Input("tags", [None], lod_level=1, optional=True)
    marks = Input("marks", [None], lod_level=2, optional=True)
    pool = partial(ops.sequence_pool, pool_type="sum")
    model = saved({"sum": pool(pool(x) + pool(marks)) + pool(tags)})
    columns = {"x": [[[1], [2]]] * 3, "tags": [[10], None, [20]]}
    columns["marks"] = [None, [[100], None], [[], [200]]]
    score(model, write(f"in.{suffix}", columns), "out.jsonl")
    assert read("out.jsonl")["sum"].to_pylist() == [13, 103, 223]
    score(model, source := write(f"in.{suffix}", {"x": columns["x"]}), "out.jsonl")
    assert read("out.jsonl")["sum"].to_pylist() == [3, 3, 3]
    assert "unknown column 'tag'" in refusal(model, source, "out.jsonl", "--column", "tags=tag")


def test_booleans_are_cells_too(score, saved):
    model = saved({"back": ops.identity(Input("x", [None], "bool", lod_level=1))})
    score(model, write("in.jsonl", {"x": [[True, False], []]}), "out.jsonl")
    assert Path("out.jsonl").read_text().startswith('{"x": [true, false],"back":[true,false]}')


def test_a_model_that_mixes_sequences_gets_each_row_alone(score, saved):
    x = Input("x", [None], lod_level=1)
    mean = ops.reduce_mean(x)
    model = saved({"mean": mean, "centred": x - mean})
    score(model, write("in.parquet", {"x": [[1, 3], [10, 20, 60]]}), "out.jsonl")
    assert read("out.jsonl").select(["mean", "centred"]).to_pydict() == {
        "mean": [2, 30],
        "centred": [[-1, 1], [-20, -10, 30]],
    }


def test_an_output_for_each_token_needs_a_lod(refusal, saved):
    model = saved({"flat": ops.drop_lod(Input("x", [None], lod_level=1))})
    source = write("in.parquet", {"x": [[1.0, 2.0], []]})  # as many tokens as rows
    assert "'flat' is not one for each row" in refusal(model, source, "out.parquet")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("row", [1, 257, 600])
@pytest.mark.parametrize(
    ("cell", "cause"),
    [(None, "'ids' is null"), ([1, None], "'ids' has a null"), ([100], "100"), ([1.5], "1.5")],
)
def test_the_first_bad_row_is_named(suffix, row, cell, cause, refusal, summing, small_batches):
    ids = [[1, 2]] * (row - 1) + [cell] + [[3], [-1]] * (row < 600)
    Path("out.parquet").write_text("earlier")
    message = refusal(summing, write(f"in.{suffix}", {"ids": ids}), "out.parquet")
    assert message.startswith(f"in.{suffix}: row {row}" + (" (" if suffix == "jsonl" else ":"))
    assert cause in message


def test_uneven_rows_are_named(refusal, saved):
    x, y = Input("x", [None, 2], lod_level=1), Input("y", [None, 2])
    model = saved({"sum": ops.sequence_pool(x, pool_type="sum") + y})
    good = {"x": [[[1, 2]], [], [[3, 4]]], "y": [[1, 2]] * 3}
    for name, cell in (("x", [[1, 2], [3]]), ("y", [1])):
        source = write("in.parquet", good | {name: [*good[name][:2], cell]})
        problem = f"row 3: the column '{name}' has a list of length 1, where the model takes 2"
        assert problem in refusal(model, source, "out.parquet")


def test_a_bad_text_is_named(refusal):
    arguments = TINY / "bert_embed", "in.parquet", "out.jsonl", "--text", "t"
    write("in.parquet", {"t": ["a", "", "a " * 999]})
    assert "row 3: the text is over the model's limit" in (message := refusal(*arguments))
    assert message.endswith("give --truncate")
    assert "one of texts with --text" in refusal(*arguments[:3])
    write("in.parquet", {"t": ["a", None]})
    assert "row 2: the column 't' is null" in refusal(*arguments)


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"id": [[1]], "x": [1]}, (), "unknown column 'ids'; did you mean 'id'?"),
        ({"ids": [[1]]}, ("--column", "idz=ids"), "unknown input or output 'idz'"),
        ({"ids": [[1]]}, ("--column", "ids"), "--column takes NAME=COLUMN"),
        ({"ids": [[1]], "total": [1]}, (), "already a column 'total'"),
        ({"ids": [1]}, (), "in.parquet: the column 'ids' holds int64, but the model takes lists"),
        ({"ids": [["1"]]}, (), "in.parquet: the column 'ids' holds list<element: string>"),
        ({"ids": ["a"]}, ("--text", "ids"), "the model takes tensors, not --text"),
    ],
)
def test_columns_that_do_not_fit_are_refused(columns, options, message, refusal, summing):
    assert message in refusal(summing, write("in.parquet", columns), "out.parquet", *options)


def test_an_interrupt_leaves_the_earlier_output(score, summing, monkeypatch, small_batches):
    source, run, runs = write("in.parquet", {"ids": [[1]] * 2000}), lodserve.Model.run, []

    def interrupted(*arguments):
        runs.append(arguments)
        if len(runs) == 3:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr(lodserve.Model, "run", interrupted)
    Path("out.parquet").write_text("earlier")
    assert score(summing, source, "out.parquet") == 130
    assert sorted(path.name for path in Path().iterdir()) == ["in.parquet", "out.parquet"]
    assert Path("out.parquet").read_text() == "earlier"


def test_only_score_needs_pyarrow(refusal, summing, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "needs pyarrow: pip install" in refusal(summing, "in.parquet", "out.parquet")
    code = "import sys, lodserve.service.cli; sys.exit('pyarrow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_progress_bar_is_for_a_terminal_only(score, summing, capsys, monkeypatch):
    score(summing, write("in.parquet", {"ids": [[1]] * 7}), "out.parquet")
    assert capsys.readouterr() == ("wrote out.parquet: 7 row(s)\n", "")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    score(summing, "in.parquet", "out.parquet")
    assert "7/7" in capsys.readouterr().err
