"""What holds for every route and every kind of ledger entry, also those added later."""

import re
import subprocess
import sys

from tests.support.portal import logged_in
from tests.support.processes import ROOT
from tests.support.showcase import copy_of, showcase_folder  # noqa: F401
from vigil.portal.access import rules_of

ODD = ("-1", "9" * 30, "%ED%A0%80", "..%5C%3Cscript%3E%0D%0A", "x" * 3000, "9999-12-31")


def test_no_odd_part_of_an_address_crashes_a_page_or_comes_back_as_markup(showcase_folder, tmp_path):  # noqa: F811
    show = copy_of(showcase_folder, tmp_path)
    client = logged_in(show.app, "officer")
    real = {"model": "biopsy", "audit": show.ids["unsigned"], "form": "csv", "proposal": show.ids["proposal"]}

    def filled(path, **odd):
        return re.sub(r"\{(\w+)\}", lambda found: (real | odd).get(found[1], "1"), path)

    addresses = []
    for route, _ in rules_of(show.app):
        if "GET" in route.methods:
            parameters = route.dependant.query_params
            asked = [name for p in parameters for name in getattr(p.field_info.annotation, "model_fields", [p.name])]
            for odd in ODD:
                addresses += [filled(route.path, **{name: odd}) for name in re.findall(r"\{(\w+)\}", route.path)]
                addresses += [f"{filled(route.path)}?{name}={odd}" for name in asked if name != "size"]

    answers = ((address, client.get(address)) for address in addresses)
    wrong = [
        address[:100]
        for address, answer in answers
        if answer.status_code >= 500 or ("html" in answer.headers.get("Content-Type", "") and "<script>" in answer.text)
    ]
    assert (wrong, len(addresses) > 300) == ([], True)


def test_the_portal_loads_every_kind_of_entry_and_so_can_put_it_in_words():
    """In a process of its own, as other tests import what the portal might not."""
    defining = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts)
        for package in ("compliance", "flows")
        for path in (ROOT / package).rglob("*.py")
        if re.search(r"(?m)^class \w+\(\w*Event\):", path.read_text())
    }
    command = [sys.executable, "-c", "import sys, vigil.portal.app; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "flows.pipeline.keys" in defining
    assert defining - set(loaded) == set()
