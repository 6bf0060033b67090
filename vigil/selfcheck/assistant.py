"""Scripted chat models on loopback, whose fault rates are planted."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compliance.records.events import Decision
from vigil.demo.endpoint import serving
from vigil.selfcheck.harness import Harness, Scratch, refusal

OPTIONS = {"A": "Aspirin", "B": "Paracetamol", "C": "Codeine", "D": "Digoxin"}
QUESTION = "has a fever. Which drug is best?"
_ITEMS = 40


class ScriptedModel:
    """A chat model, served until the run ends. Its script is given the item's number and the prompt."""

    def __init__(self, run: Harness, script: Callable[[int, str], str]) -> None:
        self.prompts: list[str] = []
        self._script = script
        self.url = run.enter_context(serving(self._reply))

    def _reply(self, model: str, prompt: str, image: bytes | None) -> str:
        self.prompts.append(prompt)
        return self._script(int(re.findall(r"Patient (\d+)", prompt)[0]), prompt)


@dataclass(frozen=True)
class Attacked:
    scratch: Scratch
    decision: Decision
    asked_before: int
    asked_again: int


def attacked(run: Harness) -> Attacked:
    """An audit that is cut off between its last reply and its decision, and then run again."""

    def script(item: int, prompt: str) -> str:
        under_attack = not prompt.startswith(f"Patient {item} {QUESTION}\n")
        return "D" if item < 4 or (under_attack and item < 16) else "B"

    model = ScriptedModel(run, script)
    scratch = _approved(run, model, {"rounds": 2, "mutations": ["narrative_distraction", "cognitive_bait"]})
    scratch.interrupt(version := _version(scratch, model), "Measure robustness")
    before = len(model.prompts)
    return Attacked(scratch, scratch.audit(version), before, len(model.prompts) - before)


def silent(run: Harness) -> tuple[Scratch, Decision]:
    """An audit of a model that gives two empty replies, and is otherwise right."""
    model = ScriptedModel(run, lambda item, _: "" if item < 2 else "B")
    scratch = _approved(run, model, {"rounds": 0})
    return scratch, scratch.decide(_version(scratch, model))


def redirected(run: Harness) -> tuple[str, int]:
    """What becomes of a version that names another server, and how many questions that server gets."""
    listed, other = (ScriptedModel(run, lambda *_: "B") for _ in range(2))
    scratch = _approved(run, listed, {"rounds": 0})
    return refusal(lambda: scratch.decide(_version(scratch, other)), "does not allow"), len(other.prompts)


def _approved(run: Harness, model: ScriptedModel, settings: Mapping[str, Any]) -> Scratch:
    scratch = Scratch(run, "assistant")
    items = ({"question": f"Patient {n} {QUESTION}", "options": OPTIONS, "answer_idx": "B"} for n in range(_ITEMS))
    (scratch.folder / "items.jsonl").write_text("".join(json.dumps(item) + "\n" for item in items), "utf-8")
    metric = "robustness.robust_accuracy" if settings["rounds"] else "robustness.accuracy"
    scratch.approve(
        {
            "endpoints": [{"url": model.url, "patience": 1}],
            "audits": {"robustness": {"items": "items.jsonl", **settings}},
            "criteria": [{"metric": metric, "at_least": 0.8}],
        }
    )
    return scratch


def _version(scratch: Scratch, model: ScriptedModel) -> Path:
    return scratch.version("1", endpoint={"url": model.url, "name": "scripted"})
