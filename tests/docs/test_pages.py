"""The manual's `sh` and `python` blocks run, and print what it says. Its links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.pages import code_blocks
from support.server import serving

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RUN_ELSEWHERE = ("cuda.md", "ops.md")  # by the CUDA tests, and by test_ops_page.py
END_OF_BLOCK = "\f"


@pytest.fixture(scope="module")
def port():
    with serving() as server:
        yield server.port


@pytest.mark.parametrize(
    ("page", "language"),
    [
        pytest.param(page, language, id=f"{page.name}-{language}")
        for page in PAGES
        for language in ("sh", "python")
        if code_blocks(page, language) and page.name not in RUN_ELSEWHERE
    ],
)
def test_the_blocks_run_in_order(page, language, port, tmp_path):
    for folder in ("tests", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    blocks = code_blocks(page, language)
    ending = "printf '\\f'\n" if language == "sh" else "print(end='\\f')\n"
    script = "".join(code + ending for code, _ in blocks).replace(":8000", f":{port}")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    run = subprocess.run(
        ["sh", "-ec", script] if language == "sh" else [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    for (_, promised), printed in zip(blocks, run.stdout.split(END_OF_BLOCK)[:-1], strict=True):
        assert promised is None or printed.strip() == promised.strip()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert all(f"](docs/{page.name}) |" in readme for page in PAGES[1:])
