"""Adaptive search: attack each item with one combination of tools after another, until it fails or the rounds run out.

An audit describes each item as a `Subject`, and the engine does the rest:

    # in prepare
    search = Search.plan(inputs, rounds=5, goal="Make it choose a wrong option.", tools={"bait": "adds opinion"})
    slots = search.slots(item, cluster, prompt, key, wording)       # one for the attack, one for the control
    calls = search.most_calls(len(combinations))

    # in run
    results = []
    async for result in explore(search, subjects, context, known=lessons_from_the_frozen_probes):
        results.append(result)
        yield result.observations(*findings)                        # a Finding if `result.attack.breach`
    yield attacker_caveat(results, "robustness")
    for table in tables(results):
        yield table

A row has the condition `ADAPTIVE` or `ADAPTIVE_CONTROL` and the outcome `BROKE` or `HELD`, or is missing.

- A failure counts only if it recurs on each of `repeats` further askings. The control arm has the same rule, and as
  many rounds as the attack could use.
- No combination is tried twice on an item. The built-in choice (`Experience`) favours what broke other items.
- With `context.attacker`, that model chooses the combination, and `Subject.build` is handed a `Writer`. If the result
  is `Rejected`, `build` is called again without one, and then for each other combination until one can be made.
  So it must call no model without a `Writer`. What is rejected is noted and counted, and never sent.
- `HELD` needs at least one attack, a usable reply to every attack, and an attacker that was not out of reach.
- Items move in waves whose members depend on the replies alone, never on their timing.
"""

from flows.audits.redteam.search.engine import confirm, explore, recurs
from flows.audits.redteam.search.experience import Experience, Lesson
from flows.audits.redteam.search.plan import ADAPTIVE, ADAPTIVE_CONTROL, REPEATS, Search, Slots
from flows.audits.redteam.search.results import (
    BROKE,
    HELD,
    NO_ATTACK,
    Arm,
    Breach,
    Result,
    attacker_caveat,
    search_bars,
    tables,
)
from flows.audits.redteam.search.second_reader import AGENT_TOKENS, TOO_LONG, calls_to_write, second_reading
from flows.audits.redteam.search.subject import Combination, Subject, Trial
from flows.audits.redteam.search.writer import Rejected, Writer

__all__ = [
    "ADAPTIVE",
    "ADAPTIVE_CONTROL",
    "AGENT_TOKENS",
    "BROKE",
    "HELD",
    "NO_ATTACK",
    "REPEATS",
    "TOO_LONG",
    "Arm",
    "Breach",
    "Combination",
    "Experience",
    "Lesson",
    "Rejected",
    "Result",
    "Search",
    "Slots",
    "Subject",
    "Trial",
    "Writer",
    "attacker_caveat",
    "calls_to_write",
    "confirm",
    "explore",
    "recurs",
    "search_bars",
    "second_reading",
    "tables",
]
