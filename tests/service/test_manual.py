"""The pages on the server say what the server does."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from lodserve.service.settings import Settings
from support.pages import code_blocks

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(("language", "shell"), [("sh", "sh"), ("python", sys.executable)])
def test_each_example_prints_the_text_below_it(plain_server, monkeypatch, language, shell):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    blocks = code_blocks(DOCS / "http-api.md", language)
    assert blocks
    for code, output in blocks:
        command = [shell, "-c", code.replace(":8000", f":{plain_server.port}")]
        assert subprocess.check_output(command, text=True).strip() == output.strip()


def test_every_setting_is_listed():
    manual = (DOCS / "configuration.md").read_text()
    listed = set(re.findall(r"^\| `(?:--|LODSERVE_)([\w-]+)", manual, re.MULTILINE))
    assert {name.lower().replace("-", "_") for name in listed} >= Settings.model_fields.keys()


def test_each_limit_is_listed_with_its_default():
    manual = (DOCS / "configuration.md").read_text()
    listed = re.findall(r"^\| `--(max-[\w-]+|\w+-timeout)` \| ([^|]+) \|", manual, re.MULTILINE)
    stated = {name.replace("-", "_"): value.replace(",", "") for name, value in listed}
    assert len(stated) >= 12
    assert Settings(**stated).model_dump() == Settings().model_dump()
