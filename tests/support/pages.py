"""The code blocks of a Markdown page, each with the output that the page promises for it."""

import re

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def code_blocks(page, language):
    """(code, output) pairs. The output is the `text` block right after the code, or None."""
    blocks = _BLOCK.finditer(page.read_text(encoding="utf-8"))
    return [(block[2], block[3]) for block in blocks if block[1] == language]
