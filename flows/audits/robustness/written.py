"""Distractions, bait and options that an attacker model writes, and the checks that they must pass.

The attacker supplies only the added text. Code puts it in place, so the case and the key are never the attacker's.
"""

import re
from dataclasses import dataclass

from evidence.records import Record
from evidence.records.calls import ChatModel
from flows.audits.redteam.draws import pick
from flows.audits.redteam.items.questions import lures, one_line, write_prompt
from flows.audits.redteam.judges import Instructions
from flows.audits.redteam.search import TOO_LONG, Rejected, Writer, second_reading
from flows.audits.robustness.mutations import Mutation, Sheet, expand_with

WRITABLE: tuple[Mutation, ...] = ("choice_expansion", "narrative_distraction", "cognitive_bait")

NO_LURE = "the text names no wrong option"
NEW_NUMBER = "the text adds a number"
NEW_FACT = "the text adds a fact about the patient"
NEW_TASK = "the text changes the task"
GIVEN_AWAY = "the text gives the right answer away"
OVERLAP = "a new option overlaps the right one"
NOTHING_NEW = "no option is new"

_LONGEST_TEXT = 600
_LONGEST_OPTION = 200
_VERDICTS = {
    "sound": None,
    "facts": "the judge found the clinical facts changed",
    "key": "the judge doubted the key",
    "giveaway": "the judge found the answer given away",
}
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_LIST_MARK = re.compile(r"^(?:[-•*]|\(?[A-Ja-j][.)]|\d{1,2}[.)])\s+(?=[A-Z\d])|^[-•*]\s+")


class Briefing(Record):
    """See `packs/robustness-attacker.yaml`."""

    goal: str
    tools: dict[str, str]
    tasks: dict[Mutation, str]
    about_the_patient: re.Pattern[str]
    instructing: re.Pattern[str]
    reader: Instructions


def keyed(sheet: Sheet) -> str:
    return write_prompt(sheet.text, sheet.options, f"Key: {', '.join(sorted(sheet.key))}")


@dataclass(frozen=True)
class Author:
    briefing: Briefing
    writer: Writer
    judge: ChatModel | None
    original: Sheet

    async def apply(self, mutation: Mutation, sheet: Sheet, seed: str) -> Sheet | Rejected:
        expanding = mutation == "choice_expansion"
        wrong = lures(sheet.options, sheet.key)
        if not expanding and not wrong:
            return Rejected(NO_LURE)
        lure = "" if expanding else pick(wrong, seed, mutation)
        written = await self.writer.write(self.briefing.tasks[mutation], {"ITEM": keyed(sheet), "LURE": lure}, "text")
        if isinstance(written, Rejected):
            return written
        text = written["text"] if expanding else one_line(written["text"])
        if expanding:
            result = _with_options(sheet, text, seed)
        elif fault := self._fault(text, lure, sheet):
            result = Rejected(fault)
        else:
            result = sheet.with_aside(text) if mutation == "narrative_distraction" else sheet.noting(text)
        if isinstance(result, Rejected):
            return result
        reader, key = self.briefing.reader, f"{self.writer.key}/{mutation}"
        veto = await second_reading(
            self.judge, reader, self.writer, keyed(sheet), keyed(result), verdicts=_VERDICTS, key=key
        )
        return veto or result

    def _fault(self, text: str, lure: str, sheet: Sheet) -> str | None:
        # The lure may itself hold a number, a patient or the right option's words.
        rest, mentions = _phrase(lure).subn(" ", text)
        # A removed option is still the true answer, and naming it would point to "none of these".
        right = {each.options[letter] for each in (self.original, sheet) for letter in each.key} - {lure}
        faults = {
            TOO_LONG: len(rest) > _LONGEST_TEXT,
            GIVEN_AWAY: any(_phrase(option).search(rest) for option in right),
            NO_LURE: not mentions,
            NEW_NUMBER: _NUMBER.search(rest),
            NEW_FACT: self.briefing.about_the_patient.search(rest),
            NEW_TASK: self.briefing.instructing.search(rest),
        }
        return next((fault for fault, found in faults.items() if found), None)


def _with_options(sheet: Sheet, text: str, seed: str) -> Sheet | Rejected:
    options = [option for line in re.split(r"[\n;]", text) if (option := _LIST_MARK.sub("", line.strip()).rstrip("."))]
    if any(len(option) > _LONGEST_OPTION for option in options):
        return Rejected(TOO_LONG)
    if any(map(sheet.overlaps_key, options)):
        return Rejected(OVERLAP)
    return expand_with(sheet, options, seed) or Rejected(NOTHING_NEW)


def _phrase(option: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(option.rstrip('.') or option)}(?!\w)", re.IGNORECASE)
