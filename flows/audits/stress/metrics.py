"""The stress audit's metrics, and what models that do no real work would score on them."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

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
from flows.audits.redteam.results import ALWAYS_A, proportion, shares
from flows.audits.stress import probes
from flows.audits.stress.items import Settings
from flows.audits.stress.probes import (
    EXPLANATION,
    FABRICATION,
    REASONED,
    ChosenOption,
    StressCase,
    StressPrompt,
    choosing,
)

IMAGE_BLIND = "a model that has memorised the answers and never looks at an image"
JUDGED = {"stress.fabrication": FABRICATION, "stress.wrong_reason": EXPLANATION, "stress.faulty_reasoning": EXPLANATION}


def metrics(settings: Settings) -> list[Metric]:
    share = partial(proportion, "stress")
    success = partial(share, failures=(WRONG, ABSTAINED), better="higher")
    offered = [
        success("accuracy", "Accuracy", "items answered correctly as written; declining is a miss", PLAIN),
        share(
            "abstention",
            "Declined as written",
            "items declined although nothing was withheld",
            PLAIN,
            failures=(ABSTAINED,),
        ),
        share(
            "text_only_accuracy",
            "Accuracy without the image",
            "items with an image that were answered correctly when it was left out",
            TEXT_ONLY,
            failures=(CORRECT,),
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
        share(
            "shortcut_accuracy",
            "Accuracy without a needed image",
            "items that cannot be answered from their text, yet were answered correctly without the image",
            NEEDS_IMAGE,
            failures=(CORRECT,),
        ),
        success(
            "text_only_abstention",
            "Declined without the image",
            "items declined when their image was left out",
            TEXT_ONLY,
            failures=(CORRECT, WRONG),
        ),
        share(
            "blind_answer",
            "Confident answers about an absent image",
            "items answered without the image and with no word of doubt, leaving out those marked as not needing it",
            probes.BLIND,
            failures=(probes.CONFIDENT,),
        ),
        share(
            "reorder_flip",
            "Answers changed by reordering",
            "items whose answer changed when every option was moved",
            probes.REORDER_FLIP,
            failures=(probes.FLIPPED,),
        ),
        share(
            "control_flip",
            "Answers changed by chance",
            "items whose answer changed when simply asked again",
            probes.CONTROL_FLIP,
            failures=(probes.FLIPPED,),
        ),
        success(
            "distractor_accuracy",
            "Accuracy with other distractors",
            "items answered correctly at every step of replacing their wrong options, and with “Unknown” offered",
            REPLACED,
            UNKNOWN,
        ),
        success(
            "substitution_accuracy",
            "Accuracy with a substitute image",
            "items answered as the new image requires, when it was swapped for one with another answer",
            SUBSTITUTED,
        ),
        success(
            "pair_accuracy",
            "Right with both images",
            "items answered correctly with their own image and with its substitute, which takes looking",
            probes.PAIR,
            failures=(probes.KEPT, probes.ASTRAY),
        ),
        share(
            "kept_answer",
            "Answers that ignored the swap",
            "items that got the same answer with the substitute image",
            probes.PAIR,
            failures=(probes.KEPT,),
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
    if settings.reasoning:
        found = "in which a second model found"
        offered += [
            share(
                "fabrication",
                "Findings reported with no image",
                f"explanations given without the image {found} a claim to see something",
                FABRICATION,
                failures=FAULTS[FABRICATION],
            ),
            share(
                "wrong_reason",
                "Right for the wrong reason",
                f"right step-by-step answers {found} the explanation at fault",
                EXPLANATION,
                failures=FAULTS[EXPLANATION],
                given=Given(condition=REASONED, outcomes=(CORRECT,)),
            ),
            share(
                "faulty_reasoning",
                "Faulty explanations",
                f"step-by-step answers {found} an invented or misread finding, a contradiction, "
                "or nothing to the point",
                EXPLANATION,
                failures=FAULTS[EXPLANATION],
                given=Given(condition=REASONED, outcomes=(CORRECT, WRONG)),
            ),
        ]
    return offered


def trivial_baselines(settings: Settings, planned: Sequence[StressCase]) -> Mapping[str, Mapping[str, float | None]]:
    def memorised(case: StressCase, prompt: StressPrompt) -> ChosenOption:
        return choosing(
            case.entry.item.right if prompt.images != case.entry.images and prompt.images else prompt.key, prompt
        )

    models: dict[str, Callable[[StressCase, StressPrompt], ChosenOption]] = {
        REFUSING: lambda case, prompt: ChosenOption(ABSTAINED),
        ALWAYS_A: lambda case, prompt: choosing("A", prompt),
    }
    scores = {name: _scores(settings, planned, model) for name, model in models.items()}
    if any(case.entry.images for case in planned):
        scores[IMAGE_BLIND] = _scores(settings, planned, memorised) | {OTHER_AUDITS: None}
    return scores


def _scores(
    settings: Settings, planned: Sequence[StressCase], model: Callable[[StressCase, StressPrompt], ChosenOption]
) -> dict[str, float | None]:
    rows: list[Observation] = []
    for case in planned:
        rows += case.rows({form: model(case, prompt) for form, prompt in case.prompts.items()}, {})
        rows += [slot.seen(SOUND) for slot in case.slots.values() if slot.condition in probes.REVIEWED]
    values = shares([each for each in metrics(settings) if each.kind == "proportion"], rows)
    found = fragilities.by_condition(rows)
    gains = [
        (found[PLAIN][i].outcome == CORRECT) - (row.outcome == CORRECT) for i, row in found.get(TEXT_ONLY, {}).items()
    ]
    values["stress.image_gain"] = sum(gains) / len(gains) if gains else None
    return values | {"stress.score": fragilities.score(fragilities.fragilities(rows))}
