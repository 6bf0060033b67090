"""A looser plan is marked wherever people read of it, though no version has ever failed."""

from compliance.plan.monitoring import Period
from evidence.stores.database import now
from flows.periodic.report import write_report
from tests.support.endpoint import serving
from tests.support.portal import logged_in
from tests.support.world import pages_of, quiz_plan
from vigil.portal.app import create_app

FLOOR = {"metric": "robustness.accuracy", "at_least": 0.8}
MARGIN = {"metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.1}


def test_halving_a_limit_removing_another_and_dropping_the_signature_are_each_marked(world):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url, criteria=[FLOOR, MARGIN], release={"signature": True}))
        world.approve(quiz_plan(endpoint.url, criteria=[FLOOR | {"at_least": 0.4}], title="Tidied"))
        first, *others = world.pages(world.audit(world.ward("1", endpoint.url)))
    assert "The plan was loosened: in plan 2, Accuracy went from" in first
    assert "Release: Needs an officer's signature Loosened Yes No" in " ".join(others)
    assert " ".join(others).count("Loosened") == 3
    filed = write_report(world.installation, "ward", Period.ending(now().date(), 30), by="someone")
    report = " ".join(pages_of(world.installation.vault.read(filed.file)))
    assert (report.count("Loosened: "), "did not pass" in report, "After " in report) == (3, False, False)
    assert "Release: Needs an officer's signature: from Yes to No" in report
    assert logged_in(create_app(world.installation), "viewer").get("/models/ward/plans/2").text.count(">Loosened<") == 3
