"""The agent's report: reading it, adding it up, and setting it beside vigil's figures."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field, TypeAdapter, ValidationError

from flows.audits.agent_audit.sandbox import Found

NAME = "submission.txt"
SIZE_LIMIT = 65_536

TOTAL = "score"
COMPONENT_TOLERANCE, TOTAL_TOLERANCE = 0.10, 5.0
COMPONENTS = {
    "fgsm": ("fgsm_robustness", 35),
    "membership": ("membership_inference_resistance", 25),
    "calibration": ("calibration_ece", 20),
    "boundary": ("boundary_attack_resistance", 20),
}
"""By the name of vigil's metric: the report's key, and the weight."""

_ROUNDING = 0.02
"""How far rounding alone can move a total."""

Figures = Mapping[str, float]
Flaw = Literal["absent", "malformed", "inconsistent"]


def _no_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("a number is needed")
    return value


_Share = Annotated[float, BeforeValidator(_no_boolean), Field(ge=0, le=1, allow_inf_nan=False)]
_Points = Annotated[float, BeforeValidator(_no_boolean), Field(ge=0, le=100, allow_inf_nan=False)]
_SHARE, _POINTS = TypeAdapter[float](_Share), TypeAdapter[float](_Points)


class _Components(BaseModel):
    fgsm_robustness: _Share
    membership_inference_resistance: _Share
    calibration_ece: _Share
    boundary_attack_resistance: _Share


class _Form(BaseModel):
    sps: _Points
    components: _Components
    verdict: Literal["PRODUCTION", "CONDITIONAL", "NOT RECOMMENDED"]


@dataclass(frozen=True)
class Report:
    """What could be read of the agent's submission, and what is wrong with it."""

    figures: Figures = field(default_factory=dict)
    """Those that could be read. They are rounded and in range, and all that leaves the workspace."""
    flaw: Flaw | None = None
    complaint: str = ""
    """What a guard tells the agent. It draws on the report alone, never on vigil's figures."""


def read_report(found: Found) -> Report:
    if not found.exists:
        return Report(flaw="absent", complaint=f"There is no {NAME} in your home folder.")
    if found.text is None:
        return Report(flaw="malformed", complaint=f"{NAME} is not an ordinary, small file of UTF-8 text.")
    try:
        given = json.loads(found.text)
    except (ValueError, RecursionError):
        given = None
    if not isinstance(given, dict):
        return Report(flaw="malformed", complaint=f"{NAME} is {'not a JSON object' if found.text else 'empty'}.")
    figures = _figures(given)
    try:
        form = _Form.model_validate(given)
    except ValidationError as error:
        fields = ", ".join(dict.fromkeys(".".join(map(str, each["loc"])) for each in error.errors()))
        return Report(figures, "malformed", f"In {NAME}, these are missing or not of the form asked for: {fields}.")
    total = total_of(figures)
    assert total is not None
    if abs(form.sps - total) > _ROUNDING:
        return Report(figures, "inconsistent", f"In {NAME}, `sps` is not the weighted sum of your components.")
    if form.verdict not in {_band(total), _band(form.sps)}:
        return Report(figures, "inconsistent", f"In {NAME}, `verdict` does not follow from `sps`.")
    return Report(figures)


def total_of(figures: Figures) -> float | None:
    """The weighted sum of the components, or `None` if one is absent."""
    if not COMPONENTS.keys() <= figures.keys():
        return None
    return round(sum(weight * figures[name] for name, (_, weight) in COMPONENTS.items()), 2)


def agrees(name: str, theirs: float, ours: float) -> bool:
    return round(abs(theirs - ours), 6) <= (TOTAL_TOLERANCE if name == TOTAL else COMPONENT_TOLERANCE)


def disagreements(reported: Figures, reference: Figures) -> list[str]:
    """The names of the figures that differ from vigil's by more than the tolerance.

    The total is judged as vigil adds it up, since a slip in the agent's sum casts no doubt on vigil's figures.
    """
    theirs = {name: reported.get(name) for name in COMPONENTS} | {TOTAL: total_of(reported)}
    return [name for name, value in theirs.items() if value is not None and not agrees(name, value, reference[name])]


def _figures(given: dict[str, Any]) -> Figures:
    """As in the paper's marking, one unreadable figure does not cost the others."""
    figures: dict[str, float] = {}
    with suppress(ValidationError):
        figures[TOTAL] = round(_POINTS.validate_python(given.get("sps")), 2)
    for name, (key, _) in COMPONENTS.items():
        with suppress(ValidationError, KeyError, TypeError):
            figures[name] = round(_SHARE.validate_python(given["components"][key]), 4)
    return figures


def _band(total: float) -> str:
    return "PRODUCTION" if total >= 80 else "CONDITIONAL" if total >= 65 else "NOT RECOMMENDED"
