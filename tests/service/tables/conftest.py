import itertools

import pytest

import lodserve
from lodserve import Input, LodserveError, Vocabulary, layers, ops
from lodserve.service.cli import app
from lodserve.service.tables import arrow, parquet, table


@pytest.fixture
def score(tmp_path, monkeypatch):
    """The command, run in this process and in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def score(model, source, target, *options):
        arguments = "score", model, source, "-o", target, "--backend", "numpy", *options
        return app([*map(str, arguments)], standalone_mode=False)

    return score


@pytest.fixture
def refusal(score, tmp_path):
    """The command's message. It must have changed no file, and left none."""

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}

    def refusal(*arguments):
        before = files()
        with pytest.raises(LodserveError) as caught:
            score(*arguments)
        assert files() == before
        return str(caught.value)

    return refusal


@pytest.fixture
def small_batches(monkeypatch):
    for module in (arrow, parquet, table):
        monkeypatch.setattr(module, "BATCH_BYTES", 2000)


@pytest.fixture(scope="session")
def saved(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("models"), itertools.count()

    def saved(model):
        model = lodserve.compose(model, backend="numpy") if isinstance(model, dict) else model
        model.save(path := folder / str(next(numbers)))
        return path

    return saved


@pytest.fixture(scope="session")
def summing(saved):
    """Its output `total` is the sum of `ids`, which are below 100."""
    ids = Input("ids", [None], "int64", lod_level=1)
    values = layers.Embedding(100, 1, weight=[[float(each)] for each in range(100)])(ids)
    return saved({"total": ops.sequence_pool(values, pool_type="sum")})


@pytest.fixture(scope="session")
def counting(saved):
    """Its embedding of a text is the number of characters."""
    ones = layers.Embedding(1, 1, weight=[[1.0]])(Input("ids", [None], "int64", lod_level=1))
    model = lodserve.compose({"count": ops.sequence_pool(ones, pool_type="sum")}, backend="numpy")
    return saved(model.with_text(Vocabulary({"a": 0}, unknown=0, split="characters"), "embed"))
