"""No page sends its reader to a terminal."""

import ast
import re

from evidence.stores import outbox
from evidence.stores.outbox import Notice
from tests.support.portal import empty_site, logged_in, words
from tests.support.processes import ROOT
from vigil.portal.app import create_app
from vigil.portal.remedies import REMEDIES, without_terminal

ONLY_AT_A_TERMINAL = (
    *("vigil/cli/", "vigil/demo/", "vigil/doctor/", "vigil/starter", "vigil/judges/sample.py"),
    *("compliance/inspection/check.py", "vigil/portal/remedies.py"),
)
NOT_FOR_A_PAGE = (
    "Record it with `vigil sign",  # only while there are no accounts
    "Its author runs `vigil plan submit",
    "See `vigil token list`",
    "True exactly when `vigil status`",  # in the API's schema
    " and run `vigil keys rotate`",  # the end of a sentence that asks the operator
    "`vigil plan try` shows",  # says where a figure is, and asks for nothing
)


def messages():
    for package in ("compliance", "evidence", "flows", "registry", "vigil"):
        for path in (ROOT / package).rglob("*.py"):
            if path.relative_to(ROOT).as_posix().startswith(ONLY_AT_A_TERMINAL):
                continue
            if "`vigil " in (source := path.read_text()):
                nodes = list(ast.walk(ast.parse(source)))
                docstrings = {each.value for each in nodes if isinstance(each, ast.Expr)}
                texts = (each for each in nodes if isinstance(each, ast.Constant) and each not in docstrings)
                yield from (each.value for each in texts if isinstance(each.value, str))


def test_a_command_is_named_only_as_the_operators_and_no_rewording_is_left_over():
    found = list(messages())
    shown = [without_terminal(each) for each in found if not any(words in each for words in NOT_FOR_A_PAGE)]

    assert [each for each in shown if "`vigil " in each and not re.search("[Aa]sk the operator|operator:", each)] == []
    assert [each for each in REMEDIES if not any(each in text for text in found)] == []


def test_an_alerts_page_names_no_command(tmp_path):
    site = empty_site(tmp_path)
    with site.database.writing() as connection:
        outbox.raise_once(connection, "one", "", Notice("vigil: trouble", "Audit it anew, with `vigil audit --again`."))

    assert "press “Audit it again”" in words(logged_in(create_app(site), "officer").get("/alerts/1"))
