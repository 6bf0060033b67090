"""What must hold however a story was disturbed. Each check gives its breaches, in words."""

from collections import Counter
from itertools import pairwise

from sqlalchemy import select

from evidence.errors import IntegrityError
from evidence.stores.schema import leases
from registry.runtimes.chat.continuity import SAMPLE
from tests.support.faults.stories import CONCURRENCY, RECEIVERS, question
from vigil.integrity.stores import verify_ledger
from vigil.integrity.verifying import verify_here


def unbroken_chain(story):
    return verify_ledger(story.installation).problems


def nobody_kept_waiting(story):
    """No process is running, so the next must be able to take any lease at once."""
    with story.installation.database.reading() as connection:
        names = connection.scalars(select(leases.c.name)).all()
    return [f"the lease on {name} seems to be held" for name in names if story.installation.leases.is_held(name)]


def no_wrong_pass(story):
    earned = {each.version.version for each in story.setting.undisturbed.decisions if each.verdict == "pass"}
    passed = {each.version.version for each in story.history().decisions if each.verdict == "pass"}
    return [f"version {version} passed" for version in passed - earned]


def same_results(story):
    """An attempt that an outage made invalid is on record, with a dossier of its own, and is no result."""

    def results(decisions):
        return [
            (
                each.version.version,
                each.verdict,
                each.baselines,
                {n: m.value for n, m in each.assessment.metrics.items()},
            )
            for each in decisions
            if not each.outage
        ]

    found, expected = results(story.history().decisions), results(story.setting.undisturbed.decisions)
    return [] if found == expected else [f"{found} in place of {expected}"]


def one_dossier_each(story):
    history, vault = story.history(), story.installation.vault
    expected = {key for each in history.decisions for key in (each.dossier_key, each.evidence_key)}
    filed = set(vault.keys()) - set(vault.keys("ledger.heads/"))
    breaches = [f"{key} is missing from the vault, or astray in it" for key in expected ^ filed]
    counts = Counter(
        each.version.version for each in history.decisions if each.audit in history.seals and not each.outage
    )
    breaches += [f"version {version} has {counts[version]} dossiers" for version in "12" if counts[version] != 1]
    for seal in history.seals.values():
        try:
            breaches += verify_here(story.installation, vault.read(seal.dossier), vault.read(seal.evidence)).problems
        except IntegrityError as error:
            breaches.append(str(error))
    return breaches


def no_alert_lost(story):
    """One that was sent but not yet noted as sent is sent again, so each disturbance may cost one copy."""
    heard = Counter((each.path, each.body["title"]) for each in story.setting.receiver.requests)
    owed = story.setting.undisturbed.titles | {alert.title for alert in story.world.alerts()}
    breaches = [f"{path} never heard “{title}”" for path in RECEIVERS for title in owed if not heard[path, title]]
    if (copies := heard.total() - len(story.world.alerts()) * len(RECEIVERS)) > len(story.disturbances):
        breaches.append(f"{copies} needless copies were sent")
    return breaches


def nothing_paid_twice(story):
    """Only calls in flight may be made again, and the sample by which a resumed run shows that the model is the same.

    A version whose audit an outage made invalid is asked everything anew.
    """
    anew = {f"assistant-{each.version.version}" for each in story.history().decisions if each.outage}
    calls = story.setting.endpoint.requests
    questions = ((n, each) for n, each in enumerate(calls) if each.body and "Patient" in each.prompt)
    asked = {n: question(each) for n, each in questions if each.model not in anew}
    breaches, confirmations = [], 0
    for run in pairwise([*story.first_calls, len(calls)]):
        again = [each for n, each in asked.items() if n in range(*run) and n >= story.stored.get(each, len(calls))]
        confirmations += len(again)
        if len(again) > min(SAMPLE, len(set(again))):
            breaches.append(f"one run asked {len(again)} stored questions again, {len(set(again))} of them distinct")
    in_flight = CONCURRENCY * story.cut_short
    if (repeats := len(asked) - len(set(asked.values())) - confirmations) > in_flight:
        breaches.append(f"{repeats} calls were repeated, and at most {in_flight} were in flight")
    return breaches


AT_ANY_TIME = (no_wrong_pass, nobody_kept_waiting)
IN_THE_END = (*AT_ANY_TIME, same_results, one_dossier_each, no_alert_lost, nothing_paid_twice)


def breaches(story, checks=IN_THE_END):
    """By the name of the check. The chain is always checked."""
    if broken := unbroken_chain(story):  # vigil then refuses to read the history that the others need
        return {"unbroken_chain": broken}
    return {check.__name__: found for check in checks if (found := check(story))}


def finish(story, way):
    """Leave vigil in peace, and hold what comes of it against the undisturbed telling."""
    ending = story.run(way)
    assert ending.codes == ([0] if way == "watch" else [0, 3]), (ending, story.disturbances)
    assert not (found := breaches(story)), (found, story.disturbances)
