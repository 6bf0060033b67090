"""Requirements on how figures become a verdict."""

from collections.abc import Mapping

from compliance.gate.results import Check
from compliance.gate.verdict import Baseline, assess
from compliance.plan import Plan, Role
from evidence.records.measurements import Measurement, exam_digest
from evidence.records.metrics import Metric
from evidence.records.observations import Slot
from vigil.selfcheck import assistant, classifier
from vigil.selfcheck.harness import Harness, KnownAnswer, Requirement, RiskArea, figures, refused

_FLOOR = {"metric": "quiz.accuracy", "at_least": 0.8}
_MARGIN = {"metric": "quiz.accuracy", "no_worse_than": "previous", "margin": 0.05}
_PASSES, _UNSURE, _FAILS = (_FLOOR | {"at_least": limit} for limit in (0.5, 0.9, 0.99))
"""Of 90 right answers in 100."""


def _quiz(right: int, wrong: int, missing: int = 0) -> Measurement:
    outcomes = ["right"] * right + ["wrong"] * wrong + [""] * missing
    slots = [Slot(item=str(n), cluster=str(n), condition="plain", probe=str(n)) for n in range(len(outcomes))]
    rows = tuple(
        slot.seen(outcome) if outcome else slot.missing("no reply")
        for slot, outcome in zip(slots, outcomes, strict=True)
    )
    accuracy = Metric(
        name="quiz.accuracy",
        title="Accuracy",
        meaning="The share of right answers.",
        estimator="proportion.v2",
        better="higher",
        conditions=("plain",),
        failures=("wrong",),
    )
    return Measurement(
        audit="quiz", title="Quiz", method="", exam=exam_digest(rows), planned=len(rows), metrics=(accuracy,), rows=rows
    )


def _verdict(
    measured: Measurement,
    *criteria: Mapping[str, object],
    previous: Measurement | None = None,
    other_invalid: bool = False,
) -> str:
    """With `other_invalid`, the plan has a second audit, and that one's observations fail a check."""
    measurements = {"quiz": measured, "other": measured.model_copy(update={"audit": "other", "metrics": ()})}
    plan = Plan.model_validate(
        {
            "model": "quiz",
            "intended_use": "Checks vigil.",
            "data": {"test": "none", "label": "none"},
            "audits": dict.fromkeys(measurements),
            "criteria": criteria,
        }
    )
    checks = [
        Check(audit="quiz", name="Complete", status="passed", detail=""),
        Check(audit="other", name="Complete", status="failed" if other_invalid else "passed", detail="planted"),
    ]
    baselines: dict[Role, Baseline] = {}
    if previous:
        baselines["previous"] = Baseline(version="1", chosen_as="", measurements={"quiz": previous})
    return assess(plan, measurements, baselines, checks).verdict


def _baselines(run: Harness, which: int) -> list[str]:
    chosen = run.once(classifier.life).later[which].baselines
    return [f"{role} {chosen[role]}" for role in ("previous", "original")]


def _after_silence(run: Harness) -> list[object]:
    _, decision = run.once(assistant.silent)
    return [decision.verdict, *figures(decision, "robustness", "accuracy")]


DECIDING = RiskArea(
    "Deciding",
    "a version could pass that the plan does not allow, or false alarms could teach people to ignore true ones.",
    (
        Requirement(
            "D1",
            "The plan comes first: an audit reads only the copies that approval froze.",
            "After approval, every label in the test file is reversed and the plan's file is loosened to 0.01.",
            KnownAnswer(
                "Sensitivity of a model that finds 60 of 100",
                "0.6000",
                lambda run: figures(run.once(classifier.life).bad, "performance", "sensitivity"),
            ),
            KnownAnswer(
                "The limit that it is judged by",
                "0.8000",
                lambda run: run.once(classifier.life).bad.assessment.rulings[0].limit,
            ),
        ),
        Requirement(
            "D2",
            "A plan that no model could pass is refused.",
            "A perfect result on 100 ill patients shows a sensitivity of only 0.963.",
            refused("A limit of 0.99", "perfect model", classifier.unpassable_plan),
        ),
        Requirement(
            "D3",
            "Noise is not a finding: a criterion passes or fails only if its whole confidence interval does.",
            "Results on either side of both boundaries, for a limit of at least 0.80.",
            KnownAnswer("88 of 100 (0.802 to 0.930)", "pass", lambda _: _verdict(_quiz(88, 12), _FLOOR)),
            KnownAnswer("87 of 100 (0.790 to 0.922)", "inconclusive", lambda _: _verdict(_quiz(87, 13), _FLOOR)),
            KnownAnswer("73 of 100 (0.636 to 0.807)", "inconclusive", lambda _: _verdict(_quiz(73, 27), _FLOOR)),
            KnownAnswer("72 of 100 (0.625 to 0.799)", "fail", lambda _: _verdict(_quiz(72, 28), _FLOOR)),
        ),
        Requirement(
            "D4",
            "Fail outranks invalid, which outranks inconclusive, which outranks pass.",
            "Criteria with known outcomes are judged together.",
            KnownAnswer("Pass and inconclusive", "inconclusive", lambda _: _verdict(_quiz(90, 10), _PASSES, _UNSURE)),
            KnownAnswer(
                "Inconclusive, and an invalid audit",
                "invalid",
                lambda _: _verdict(_quiz(90, 10), _UNSURE, other_invalid=True),
            ),
            KnownAnswer(
                "Fail, and an invalid audit", "fail", lambda _: _verdict(_quiz(90, 10), _FAILS, other_invalid=True)
            ),
            KnownAnswer(
                "Pass, and a fail that only warns",
                "pass",
                lambda _: _verdict(_quiz(90, 10), _PASSES, _FAILS | {"action": "warn"}),
            ),
        ),
        Requirement(
            "D5",
            "Silence is never a pass.",
            "Missing outcomes are added to results that pass or fail without them. Then a scripted model answers 38 "
            "of 40 questions rightly and gives two empty replies, where the plan allows 2%.",
            KnownAnswer("87 right and 11 wrong", "pass", lambda _: _verdict(_quiz(87, 11), _FLOOR)),
            KnownAnswer("The same, and 2 missing", "inconclusive", lambda _: _verdict(_quiz(87, 11, 2), _FLOOR)),
            KnownAnswer("71 right and 28 wrong", "fail", lambda _: _verdict(_quiz(71, 28), _FLOOR)),
            KnownAnswer("The same, and 2 missing", "inconclusive", lambda _: _verdict(_quiz(71, 28, 2), _FLOOR)),
            KnownAnswer("The scripted model's verdict and accuracy", "invalid, no value", _after_silence),
        ),
        Requirement(
            "D6",
            "A version may be no worse than its baseline by more than the non-inferiority margin.",
            "Paired results on 100 items, with a margin of 0.05.",
            KnownAnswer(
                "98 right, as before", "pass", lambda _: _verdict(_quiz(98, 2), _MARGIN, previous=_quiz(98, 2))
            ),
            KnownAnswer(
                "70 right, after 90", "fail", lambda _: _verdict(_quiz(70, 30), _MARGIN, previous=_quiz(90, 10))
            ),
            KnownAnswer(
                "98 right; the baseline's other 2 are missing",
                "inconclusive",
                lambda _: _verdict(_quiz(98, 2), _MARGIN, previous=_quiz(98, 0, 2)),
            ),
        ),
        Requirement(
            "D7",
            "The baselines are the last and the first version that passed, and never one that failed.",
            "Four versions are audited in turn. Version 2 fails, and the others pass.",
            KnownAnswer("Baselines of version 3", "previous 1, original 1", lambda run: _baselines(run, 0)),
            KnownAnswer("Baselines of version 4", "previous 3, original 1", lambda run: _baselines(run, 1)),
        ),
    ),
)
