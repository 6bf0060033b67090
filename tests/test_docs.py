"""The manual lists the whole command line, and its links lead somewhere."""

import re

import pytest
from typer.main import get_command

from tests.support.manual import PAGES
from tests.support.processes import ROOT
from vigil.cli import app


def commands(group, path=()):
    for name, command in group.commands.items():
        yield from commands(command, (*path, name)) if hasattr(command, "commands") else [(*path, name)]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_command_is_listed_and_no_other():
    listed = set()
    tables = (ROOT / "docs/commands.md").read_text().partition("## Exit codes")[0]
    for first, others in re.findall(r"`vigil ([a-z-]+)(?: ([a-z][a-z\\|]*))?", tables):
        listed |= {(first, other) for other in others.split("\\|")} if others else {(first,)}
    assert listed == set(commands(get_command(app)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_leads_to_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if page.relative_to(ROOT).as_posix() not in readme] == []
