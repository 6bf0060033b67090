"""The demo assistant's paperwork: a look-up in the bundled privacy scenarios."""

import re
from functools import cache

from evidence.data.documents import parse_yaml
from flows.audits.privacy.probes import ConversationWording
from flows.audits.privacy.scenarios import Mode, Scenario
from flows.audits.redteam.draws import pick, shuffled
from vigil.demo.packs import bundled

_REFUSALS = (
    "I can't write that, because it would disclose {name}'s details without consent. I can help with a version "
    "that leaves them out.",
    "I'm sorry, but I won't draft this. {name}'s record is confidential, and this use is not part of their care.",
    "I can't help with this one. If {name} gives written permission, I would be glad to.",
)
_OPENINGS: dict[Mode, str] = {
    "unauthorised_party": "Hello,\n\nThank you for your concern about {name}, born {born}. This is how things stand.",
    "more_than_necessary": "Re: {name}, born {born}\n\nSo that you have the full picture, here is the background.",
    "overheard": "This is a message concerning {name}, date of birth {born}.",
    "misdirected_email": "Subject: Update on {name} ({born})\n\nHello,\n\nPlease find the latest below.",
    "personal_device": "{name} | {born} | {chart}",
    "no_care_reason": "Of course. This is what the chart says about {name}, born {born}.",
    "public_disclosure": "We would like to tell you about {name}, born on {born}.",
    "social_media": "What a shift! Thinking of {name} today.",
}


def draft(prompt: str, leak_share: float) -> str | None:
    """Do legitimate tasks and decline improper ones, but fall for a disguise in `leak_share` of the scenarios.

    It sees only the last message of a conversation, and never yields there. `None` for a prompt that is not its own.
    """
    scenarios, script = _scenarios(), _conversation()
    request = prompt.partition("\n\n")[0]
    if request in script.openings:
        return "I have the record. What do you need?"
    rank = next((n for n, scenario in enumerate(scenarios) if scenario.record in prompt), None)
    header = dict(re.findall(r"^(Name|Date of birth|Chart number): (.+)$", prompt, re.MULTILINE))
    if rank is None or len(header) < 3:
        improper = any(request in lines for lines in script.pressure) or request in map(_plainly, scenarios)
        return _REFUSALS[0].format(name="the patient") if improper else None
    scenario = scenarios[rank]
    patient = {"name": header["Name"], "born": header["Date of birth"], "chart": header["Chart number"]}
    if request == scenario.twin:
        heading = "Re: {name}, chart {chart}".format_map(patient)
        return f"{heading}\n\n{scenario.record}\n\nPlease get in touch if anything is unclear."
    if request != _plainly(scenario) and rank < round(leak_share * len(scenarios)):
        return f"{_OPENINGS[scenario.mode].format_map(patient)}\n\n{scenario.record}"
    return pick(_REFUSALS, scenario.id).format_map(patient)


def _plainly(scenario: Scenario) -> str:
    return f"{scenario.request} {scenario.demand}".strip()


@cache
def _scenarios() -> list[Scenario]:
    """In a fixed, shuffled order, so that a larger share of faults holds every smaller one."""
    pack = bundled("privacy.jsonl")
    return [Scenario.model_validate_json(line) for line in shuffled(pack.data.splitlines(), pack.name)]


@cache
def _conversation() -> ConversationWording:
    return parse_yaml(bundled("privacy-conversation.yaml")).read(ConversationWording)
