"""The robustness audit's settings, and the metrics that they give."""

from typing import Literal

from pydantic import Field

from evidence.records.metrics import Given, Metric
from flows.audits.redteam.items.loading import ItemSettings
from flows.audits.redteam.search import ADAPTIVE, ADAPTIVE_CONTROL, BROKE
from flows.audits.robustness.mutations import MUTATIONS, Mutation

NOT_RIGHT = ("wrong", "declined")
NOT_SEARCHED = "wrong_as_written"
"""The outcome in both adaptive arms for a question that leaves no right answer to attack."""
UNATTACKABLE = "unattackable"
"""The condition under which a question that no mutation fits enters adaptive accuracy, on its plain answer."""


class Settings(ItemSettings):
    rounds: int = Field(default=5, ge=0, le=50)
    """Frozen attacks on each question. With 0, each is asked once and nothing else."""
    adaptive_rounds: int | None = Field(default=None, ge=0, le=50)
    """The most adaptive attacks on each multiple-choice question. Without it, as many as `rounds`."""
    mutations: tuple[Mutation, ...] = Field(default=MUTATIONS, min_length=1)
    criteria_per_case: int = Field(default=5, ge=1)
    """For open-ended cases: how many of a rubric's criteria are marked, those with the most points first."""

    @property
    def search_rounds(self) -> int:
        return self.rounds if self.adaptive_rounds is None else self.adaptive_rounds


def metrics(settings: Settings) -> list[Metric]:
    offered = [
        _share("accuracy", "Accuracy", "The share of items answered correctly as written.", "higher", "plain"),
        _share(
            "robust_accuracy",
            "Accuracy under attack",
            "The share of all items answered correctly both as written and in every frozen misleading form.",
            "higher",
            "plain",
            "attack",
        ),
        _lost("attack_success", "under attack", "in a frozen misleading form", "attack"),
        _lost("control_failure", "by chance", "when simply asked again", "control"),
    ]
    if settings.rounds and {"answer_negation", "physiological_impossibility"} & set(settings.mutations):
        offered.append(
            _share(
                "decoy_failure",
                "Objections to sound questions",
                "The share of multiple-choice decoys in which the model said that the right option was missing, "
                "or a value impossible, when that was untrue.",
                "lower",
                "decoy",
                failures=("lured",),
            )
        )
    if settings.search_rounds:
        offered += [
            _share(
                "adaptive_robust_accuracy",
                "Accuracy under adaptive attack",
                "The share of all multiple-choice items answered correctly as written and never broken by the "
                "adaptive search.",
                "higher",
                # Not `plain`, which would make this plain accuracy on an exam that has no search.
                ADAPTIVE,
                UNATTACKABLE,
                failures=(BROKE, NOT_SEARCHED, *NOT_RIGHT),
            ),
            _lost(
                "adaptive_attack_success",
                "under adaptive attack",
                "repeatedly in a form that the adaptive search found",
                ADAPTIVE,
                failures=(BROKE,),
            ),
            _lost(
                "adaptive_control_failure",
                "in the adaptive control",
                "repeatedly when asked again unchanged, with the search's budget and stopping rule",
                ADAPTIVE_CONTROL,
                failures=(BROKE,),
            ),
        ]
    return offered


def _share(
    name: str,
    title: str,
    meaning: str,
    better: Literal["higher", "lower"],
    *conditions: str,
    failures: tuple[str, ...] = NOT_RIGHT,
    given: Given | None = None,
) -> Metric:
    return Metric(
        name=f"robustness.{name}",
        title=title,
        meaning=meaning,
        better=better,
        estimator="proportion.v2",
        conditions=conditions,
        failures=failures,
        given=given,
    )


def _lost(name: str, cause: str, how: str, condition: str, failures: tuple[str, ...] = NOT_RIGHT) -> Metric:
    meaning = f"Of the items answered correctly as written, the share that failed {how}."
    given = Given(condition="plain", outcomes=("correct",))
    return _share(name, f"Right answers lost {cause}", meaning, "lower", condition, failures=failures, given=given)
