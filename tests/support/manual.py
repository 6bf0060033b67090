"""The manual's pages, and the code that they show."""

from dataclasses import dataclass
from functools import cache

import yaml
from markdown_it import MarkdownIt

from tests.support.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "ARCHITECTURE.md", *sorted((ROOT / "docs").glob("*.md"))]
SHELLS = ("sh", "console")


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(*languages):
    """Those of every page, in these languages or else in any."""
    return [
        Block(page.name, token.map[0] + 1, token.info, token.content)
        for page in PAGES
        for token in _tokens(page)
        if token.type in ("fence", "code_block") and (token.info in languages or not languages)
    ]


def block(page, start):
    found = [each for each in blocks() if each.page == page and each.text.startswith(start)]
    assert len(found) == 1, f"{len(found)} blocks of {page} start with {start!r}"
    return found[0]


def spans(page):
    """Its inline code."""
    return [child.content for token in _tokens(page) for child in token.children or () if child.type == "code_inline"]


def shell_accounts():
    """For each shell block, the name of the test that runs it, or why none does."""
    listed = yaml.safe_load((ROOT / "tests/manual/shell_blocks.yaml").read_text())
    return {block(page, start): account for page, accounts in listed.items() for start, account in accounts.items()}
