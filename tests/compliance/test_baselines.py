from types import SimpleNamespace

import pytest

from compliance.gate.results import Assessment
from compliance.records.baselines import choose
from compliance.records.events import AliasSeen, Decision, Reaudit, Use
from compliance.records.history import History
from evidence.records.versions import Artifact, Version
from evidence.stores.database import now
from tests.support.rows import plan_of


def version(name):
    """`2b` is version 2 with other bytes."""
    number = name.removesuffix("b") if name[0].isdigit() else name
    return Version(model="m", version=number, artifact=Artifact(sha256=name, format="skops"))


def history_of(story):
    """From words like `1:pass`, `2:fail`, `1:outage`, `1:release`, `1:withdraw`, `1:alias` and `1:due`."""
    history = History("m")
    for position, word in enumerate(story.split()):
        name, event = word.split(":")
        audited = version(name)
        if event in {"release", "withdraw", "alias"}:
            use = {"version": audited.version, "fingerprint": audited.fingerprint, "at": now()}
            seen = AliasSeen(**use) if event == "alias" else Use(action=event, **use, by="someone")
            history = history.with_use(seen, position)
            continue
        if event == "due":
            history.reaudits[word] = Reaudit(audit=word, version=audited.version, at=now(), cause="schedule")
            continue
        decision = Decision(
            **{"audit": str(position), "kind": "release", "at": now(), "origin": "", "name": "", "evidence": ""},
            **{"version": audited, "fingerprint": audited.fingerprint, "plan": 1, "outage": event == "outage"},
            assessment=Assessment(verdict=event.replace("outage", "invalid"), rulings=(), metrics={}),
        )
        history.decisions.append(decision)
        history.attempts.setdefault(audited.version, []).append(decision)
        history.entries[decision.audit] = SimpleNamespace(position=position)
    return history


def chosen(story, candidate, also=(), **plan):
    criteria = [{"metric": "quiz.accuracy", "no_worse_than": role, "margin": 0.1} for role in ("previous", "original")]
    choices = choose(plan_of(*criteria, *also, **plan), history_of(story), version(candidate), routine=":due" in story)

    def name(choice):
        if choice is None or choice.problem:
            return choice and "unusable"
        return choice.decision.version.artifact.sha256 if choice.decision else f"unaudited {choice.version}"

    return name(choices.get("previous")), name(choices.get("original"))


@pytest.mark.parametrize(
    ("story", "candidate", "previous", "original"),
    [
        pytest.param("", "1", None, None, id="the first version has none"),
        pytest.param("1:fail 2:invalid 3:inconclusive", "4", None, None, id="none until one has passed"),
        pytest.param("1:fail 2:pass 3:pass 4:fail", "5", "3", "2", id="never one that failed"),
        pytest.param("1:pass 2:inconclusive", "3", "1", "1", id="nor one that merely did not"),
        pytest.param("1:pass", "1", None, None, id="never the candidate"),
        pytest.param("1:pass 2:pass 3:pass", "2", "1", "1", id="a re-audit looks back, not ahead"),
        pytest.param("1:pass 10:pass 9:pass", "11", "10", "1", id="numbers give the order"),
        pytest.param("1:pass 2:pass 2:fail", "3", "1", "1", id="a later failure takes a pass back"),
        pytest.param("1:pass 2:pass 2:invalid", "3", "2", "1", id="an outage does not"),
        pytest.param("1:pass", "1b", "1", "1", id="other bytes under a number meet the old bytes"),
        pytest.param("1:pass 1b:fail", "2", "1", "1", id="failed bytes do not inherit a pass"),
        pytest.param("5:pass", "4", "5", "5", id="a low number dodges nothing"),
        pytest.param("f3a:pass c01:pass", "a77", "c01", "f3a", id="hashes go by the ledger"),
        pytest.param("1:pass 2:pass 1:release", "3", "1", "1", id="the version in use comes first"),
        pytest.param("1:pass 2:pass 1:release 1:withdraw", "3", "2", "1", id="until it is withdrawn"),
        pytest.param("1:pass 2:pass 3:pass 1:release 2:release", "4", "2", "1", id="the latest released"),
        pytest.param("1:pass 2:fail 2:release", "3", "2", "1", id="whatever its verdict"),
        pytest.param("1:fail 1:release", "2", "1", "1", id="even if nothing has passed"),
        pytest.param("1:fail 1:release 1:withdraw", "2", "1", "1", id="what follows one that was used is no first"),
        pytest.param("pa:release pz:fail", "pz", "unaudited pa", "unaudited pa", id="whatever its name"),
        pytest.param("pa:release pz:pass", "pa", None, None, id="the first in use is not held to its successor"),
        pytest.param(
            "1:pass 1:release 2:pass 3:pass 3:release 1:withdraw", "3", "1", "1", id="in use, it keeps its own"
        ),
        pytest.param("1:pass 2:pass 2:release", "1", "2", None, id="a rollback meets the version in use"),
        pytest.param("1:outage", "2", "unusable", "unusable", id="one that an outage kept away is waited for"),
        pytest.param("1:outage 1:fail", "2", None, None, id="until it is judged"),
        pytest.param("2:outage", "1", None, None, id="a later one is not"),
        pytest.param("1:fail 2:pass 3:pass", "1b", "3", "2", id="numbers that start again follow the old ones"),
        pytest.param("1:pass 5:pass 1b:pass", "2", "1b", "1", id="and go on from there"),
        pytest.param("1:pass 2:pass 2:release", "2", "1", "1", id="the one in use is not its own baseline"),
        pytest.param("1:pass 2:pass 3:pass 2:release 3:release 2:due", "2", "1", "1", id="a routine one looks back"),
        pytest.param("1:pass 2:inconclusive 2:release", "3", "2", "1", id="in use without a pass"),
    ],
)
def test_baselines(story, candidate, previous, original):
    assert chosen(story, candidate) == (previous, original)


@pytest.mark.parametrize(
    ("story", "candidate", "previous", "original"),
    [
        pytest.param("1:pass 2:pass 3:pass", "4", "3", "2", id="over the first that passed"),
        pytest.param("", "2", None, None, id="not its own baseline"),
        pytest.param("", "3", "unaudited 2", "unaudited 2", id="it anchors even a first audit"),
        pytest.param("2:fail", "3", "unusable", "2", id="a failed original gives no free pass"),
        pytest.param("2:pass 2b:pass", "3", "2b", "2", id="swapped bytes are not the original"),
        pytest.param("2:invalid", "2b", None, None, id="sent again after a damaged upload"),
    ],
)
def test_a_named_original(story, candidate, previous, original):
    assert chosen(story, candidate, original="2") == (previous, original)


@pytest.mark.parametrize(
    ("story", "previous"),
    [
        pytest.param("1:pass 2:pass 1:alias", "1", id="records what is in use"),
        pytest.param("1:pass 2:pass 1:alias 2:release", "2", id="yields to a later release"),
        pytest.param("1:pass 2:pass 1:release 2:alias", "2", id="and overtakes an earlier one"),
        pytest.param("1:pass 2:alias", "unaudited 2", id="may name a version never audited"),
        pytest.param("1:pass 9:alias", "unaudited 9", id="or one further down the backlog"),
        pytest.param("1:pass 2:fail 2:alias", "2", id="or one that failed"),
        pytest.param("3:alias 1:pass 2:pass", "2", id="marking the last of a backlog spares it no comparison"),
        pytest.param("1:pass 1:alias 2:pass 3:pass 3:alias 3:release", "1", id="a version may have it and a release"),
    ],
)
def test_an_alias(story, previous):
    assert chosen(story, "3")[0] == previous


@pytest.mark.parametrize(("story", "plan"), [("2:fail", {"original": "2"}), ("2:pass 2:fail", {})])
def test_with_an_absolute_limit_a_failed_original_does_not_bar_every_successor(story, plan):
    assert chosen(story, "3", also=[{"metric": "quiz.accuracy", "at_least": 0.8}], **plan) == (None, "2")
