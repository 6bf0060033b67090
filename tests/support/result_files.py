"""The files for pipelines, read by parsers that are not vigil's."""

from junitparser import JUnitXml
from markdown_it import MarkdownIt

GITHUB = MarkdownIt("gfm-like")


def states(path="out/junit.xml"):
    (suite,) = document = JUnitXml.fromfile(str(path))
    found = [type(case.result[0]).__name__.lower() if case.result else "passed" for case in suite]
    counts = (len(found), *map(found.count, ("failure", "error", "skipped")))
    assert {(each.tests, each.failures, each.errors, each.skipped) for each in (suite, document)} == {counts}
    return found


def lines(text):
    """What a reader sees in each heading, paragraph and cell."""
    return ["".join(child.content for child in token.children) for token in GITHUB.parse(text) if token.children]
