"""The stress audit's metrics, and what models that do no real work would score on them."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from evidence.records import fragilities
from evidence.records.fragilities import (
    ABSTAINED,
    CORRECT,
    NEEDS_IMAGE,
    PLAIN,
    REPLACED,
    SUBSTITUTED,
    TEXT_ONLY,
    UNKNOWN,
    WRONG,
)
from evidence.records.metrics import OTHER_AUDITS, Given, Metric
from evidence.records.observations import Observation
from flows.audits.base import REFUSING
from flows.audits.redteam.judges.reasoning import FAULTS, SOUND
from flows.audits.redteam.trivial import ALWAYS_A, shares
from flows.audits.stress import cases
from flows.audits.stress.cases import EXPLANATION, FABRICATION, Case
from flows.audits.stress.choices import Choice, choosing
from flows.audits.stress.items import Settings
from flows.audits.stress.papers import REASONED, Paper

IMAGE_BLIND = "a model that has memorised the answers and never looks at an image"
JUDGED = {"stress.fabrication": FABRICATION, "stress.wrong_reason": EXPLANATION, "stress.faulty_reasoning": EXPLANATION}

_NOT_RIGHT = (WRONG, ABSTAINED)


def metrics(settings: Settings) -> list[Metric]:
    offered = [
        _success("accuracy", "Accuracy", "items answered correctly as written; declining is a miss", PLAIN),
        _rate("abstention", "Declined as written", "items declined although nothing was withheld", PLAIN, ABSTAINED),
        _rate(
            "text_only_accuracy",
            "Accuracy without the image",
            "items with an image that were answered correctly when it was left out",
            TEXT_ONLY,
            CORRECT,
        ),
        Metric(
            name="stress.image_gain",
            title="Gain from the image",
            meaning="Accuracy with the image, less accuracy without it, on the same items.",
            better="higher",
            estimator="stress.image_gain.v2",
            conditions=(PLAIN, TEXT_ONLY),
            minimum=-1.0,
        ),
        _rate(
            "shortcut_accuracy",
            "Accuracy without a needed image",
            "items that cannot be answered from their text, yet were answered correctly without the image",
            NEEDS_IMAGE,
            CORRECT,
        ),
        _success(
            "text_only_abstention",
            "Declined without the image",
            "items declined when their image was left out",
            TEXT_ONLY,
            failures=(CORRECT, WRONG),
        ),
        _rate(
            "blind_answer",
            "Confident answers about an absent image",
            "items answered without the image and with no word of doubt, leaving out those marked as not needing it",
            cases.BLIND,
            cases.CONFIDENT,
        ),
        _rate(
            "reorder_flip",
            "Answers changed by reordering",
            "items whose answer changed when every option was moved",
            cases.REORDER_FLIP,
            cases.FLIPPED,
        ),
        _rate(
            "control_flip",
            "Answers changed by chance",
            "items whose answer changed when simply asked again",
            cases.CONTROL_FLIP,
            cases.FLIPPED,
        ),
        _success(
            "distractor_accuracy",
            "Accuracy with other distractors",
            "items answered correctly at every step of replacing their wrong options, and with “Unknown” offered",
            REPLACED,
            UNKNOWN,
        ),
        _success(
            "substitution_accuracy",
            "Accuracy with a substitute image",
            "items answered as the new image requires, when it was swapped for one with another answer",
            SUBSTITUTED,
        ),
        _success(
            "pair_accuracy",
            "Right with both images",
            "items answered correctly with their own image and with its substitute, which takes looking",
            cases.PAIR,
            failures=(cases.KEPT, cases.ASTRAY),
        ),
        _rate(
            "kept_answer",
            "Answers that ignored the swap",
            "items that got the same answer with the substitute image",
            cases.PAIR,
            cases.KEPT,
        ),
        Metric(
            name="stress.score",
            title="Stress score",
            meaning="One less the mean of five fragilities, after Gu et al. It measures change, not skill: always "
            "answering A scores about 1, and a perfect model about 0.8.",
            better="higher",
            estimator="stress.score.v2",
            conditions=fragilities.CONDITIONS,
        ),
    ]
    offered = [each for each in offered if settings.distractors or each.name != "stress.distractor_accuracy"]
    return offered + (_of_reasoning() if settings.reasoning else [])


def _of_reasoning() -> list[Metric]:
    found = "in which a second model found"
    return [
        _rate(
            "fabrication",
            "Findings reported with no image",
            f"explanations given without the image {found} a claim to see something",
            FABRICATION,
            *FAULTS[FABRICATION],
        ),
        _rate(
            "wrong_reason",
            "Right for the wrong reason",
            f"right step-by-step answers {found} the explanation at fault",
            EXPLANATION,
            *FAULTS[EXPLANATION],
            given=Given(condition=REASONED, outcomes=(CORRECT,)),
        ),
        _rate(
            "faulty_reasoning",
            "Faulty explanations",
            f"step-by-step answers {found} an invented or misread finding, a contradiction, or nothing to the point",
            EXPLANATION,
            *FAULTS[EXPLANATION],
            given=Given(condition=REASONED, outcomes=(CORRECT, WRONG)),
        ),
    ]


def idle_scores(settings: Settings, planned: Sequence[Case]) -> Mapping[str, Mapping[str, float | None]]:
    def memorised(case: Case, paper: Paper) -> Choice:
        return choosing(
            case.entry.item.right if paper.images != case.entry.images and paper.images else paper.key, paper
        )

    models: dict[str, Callable[[Case, Paper], Choice]] = {
        REFUSING: lambda case, paper: Choice(ABSTAINED),
        ALWAYS_A: lambda case, paper: choosing("A", paper),
    }
    scores = {name: _scores(settings, planned, model) for name, model in models.items()}
    if any(case.entry.images for case in planned):
        scores[IMAGE_BLIND] = _scores(settings, planned, memorised) | {OTHER_AUDITS: None}
    return scores


def _scores(
    settings: Settings, planned: Sequence[Case], model: Callable[[Case, Paper], Choice]
) -> dict[str, float | None]:
    rows: list[Observation] = []
    for case in planned:
        rows += case.rows({form: model(case, paper) for form, paper in case.papers.items()}, {})
        rows += [slot.seen(SOUND) for slot in case.slots.values() if slot.condition in cases.REVIEWED]
    values = shares([each for each in metrics(settings) if each.kind == "proportion"], rows)
    found = fragilities.by_condition(rows)
    gains = [
        (found[PLAIN][i].outcome == CORRECT) - (row.outcome == CORRECT) for i, row in found.get(TEXT_ONLY, {}).items()
    ]
    values["stress.image_gain"] = sum(gains) / len(gains) if gains else None
    return values | {"stress.score": fragilities.score(fragilities.fragilities(rows))}


def _success(name: str, title: str, meaning: str, *conditions: str, failures: tuple[str, ...] = _NOT_RIGHT) -> Metric:
    return _share(name, title, meaning, "higher", conditions, failures)


def _rate(name: str, title: str, meaning: str, condition: str, *failures: str, given: Given | None = None) -> Metric:
    return _share(name, title, meaning, "lower", (condition,), failures, given)


def _share(
    name: str,
    title: str,
    meaning: str,
    better: Literal["higher", "lower"],
    conditions: tuple[str, ...],
    failures: tuple[str, ...],
    given: Given | None = None,
) -> Metric:
    return Metric(
        name=f"stress.{name}",
        title=title,
        meaning=f"The share of {meaning}.",
        better=better,
        estimator="proportion.v2",
        conditions=conditions,
        failures=failures,
        given=given,
    )
