"""The pages on LoD and on the client print what they say they print."""

from pathlib import Path

import pytest

from support.pages import code_blocks
from support.server import serving

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def url():
    with serving("--backend", "numpy") as server:
        yield server.url


@pytest.mark.parametrize("page", ["lod.md", "client.md"])
def test_each_block_prints_the_text_below_it(page, url, capsys, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names, blocks = {}, code_blocks(DOCS / page, "python")
    assert blocks
    for code, output in blocks:
        exec(code.replace("http://127.0.0.1:8000", url), names)
        assert capsys.readouterr().out == output
