"""The pages on the server say what the server does."""

import re
from pathlib import Path

from lodserve.service.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"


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
