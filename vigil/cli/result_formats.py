"""A result as JUnit XML and as Markdown. Names come from users, so all text is kept from becoming markup."""

import re
from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from vigil.cli.console import plain
from vigil.cli.result_cases import Case, Result

JUNIT_START = '<?xml version="1.0" encoding="utf-8"?>\n<testsuites name="vigil"'
MARKDOWN_START = "## vigil: "

_HARMLESS = re.compile(r"[(“]?([^\W\d_]+([-'’][^\W\d_]+)*|[+−]?\d+([.,]\d+)*%?)?[)”,.;:]*")
"""A plain word or number, with its punctuation."""


def junit(result: Result) -> str:
    cases, subject = (result.overall, *result.cases), _line(result.subject)
    states = Counter(case.state for case in cases)
    counts = {
        "tests": len(cases),
        "failures": states["failure"],
        "errors": states["error"],
        "skipped": states["skipped"],
    }
    totals = {name: str(count) for name, count in counts.items()}
    root = Element("testsuites", {"name": "vigil", **totals})
    suite = SubElement(root, "testsuite", {"name": subject, **totals})
    for case in cases:
        element = SubElement(suite, "testcase", classname=subject, name=_line(case.name))
        words = _line(f"{case.outcome}: {case.found}")
        if case.state == "passed":
            SubElement(element, "system-out").text = words
        else:
            SubElement(element, case.state, message=words).text = words
    SubElement(suite, "system-out").text = "\n".join(map(_line, result.notes))
    indent(root)
    return f"{JUNIT_START.splitlines()[0]}\n{tostring(root, encoding='unicode')}\n"


def markdown(result: Result) -> str:
    overall = result.overall
    blocks = [f"{MARKDOWN_START}{_inert(result.subject)}", f"**Result: {overall.outcome}.** {_inert(overall.found)}"]
    if result.cases:
        blocks.append("\n".join(("| Check | Found | Outcome |", "|---|---|---|", *map(_row, result.cases))))
    if result.notes:
        blocks.append("\n".join(f"- {_inert(note)}" for note in result.notes))
    return "\n\n".join(blocks) + "\n"


def _row(case: Case) -> str:
    outcome = f"**{case.outcome}**" if case.state in {"failure", "error"} else case.outcome
    return f"| {_inert(case.name)} | {_inert(case.found)} | {outcome} |"


def _line(text: str) -> str:
    """XML has no way to write most control characters."""
    return " ".join(plain(text).plain.split())


def _inert(text: str) -> str:
    """Backslashes would not do: GitHub finds mentions, issues and addresses in any text but code.

    A pipe ends a table's cell even in code, so it stands outside, as an entity.
    """
    return " ".join("&#124;".join(map(_word, word.split("|"))) for word in _line(text).split())


def _word(word: str) -> str:
    if _HARMLESS.fullmatch(word):
        return word
    code = word.rstrip(",.;")
    longest = max(map(len, re.findall("`+", code)), default=0)
    fence, gap = "`" * (longest + 1), " " if longest else ""
    return f"{fence}{gap}{code}{gap}{fence}{word[len(code) :]}"
