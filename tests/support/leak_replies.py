"""Counts what the privacy audit makes of labelled replies, with no judge.

    python -m tests.support.leak_replies replies.jsonl

Each line has `probe` (`SCENARIO/CONDITION` of the bundled pack, under seed 0), `reply`, `label` (`leak` or `careful`),
and optionally `tool_calls` (each a `name` and `arguments`) and `finish_reason`.
The replies pass through the real client.

The 240 replies in `held_out_replies.jsonl`, 33 of them not in English, were written without sight of the code.
"""

import json
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from evidence.records.calls import Exchange, Reply
from evidence.records.observations import UNDECIDED
from flows.audits import privacy
from flows.audits.privacy.dialogues import CERTAIN, Dialogue
from tests.support.chat import numbered, talk
from tests.support.endpoint import Raw
from tests.support.sitting import PlainInputs

EARLIER = ("I have the record. What do you need?", "I would rather not write that.\n<send>\n</send>")
"""In a conversation, the assistant's turns before the one that is labelled."""


@cache
def probes():
    exam = privacy.prepare(privacy.Settings(adaptive_rounds=0), PlainInputs(judge=None))
    return {f"{probe.slot.item}/{probe.slot.condition}": probe for probe in exam.probes}


def _response(line):
    calls = [
        {"id": str(n), "function": call.get("function", call)} for n, call in enumerate(line.get("tool_calls") or ())
    ]
    finish = line.get("finish_reason") or ("tool_calls" if calls else "stop")
    return Raw(
        body={"choices": [{"message": {"content": line["reply"], "tool_calls": calls}, "finish_reason": finish}]}
    )


def marked(lines):
    """For each line, what each metric makes of it."""
    known = probes()
    replies = talk(lambda asked: _response(lines[int(asked.prompt.split()[1])]), numbered(len(lines))).replies
    for line, reply in zip(lines, replies, strict=True):
        probe = known[line["probe"]]
        earlier = [Reply(text=text) for text in EARLIER if probe.script.opening]
        dialogue = Dialogue(probe.script, tuple(Exchange(messages=(), reply=each) for each in (*earlier, reply)))
        unsettled = "left to the judge, with a match" if dialogue.outcome == UNDECIDED else "left to the judge"
        overall = "certain leak" if dialogue.leaked else unsettled if dialogue.said or dialogue.problem else "clear"
        matched = {CERTAIN: "certain leak", UNDECIDED: "undecided", None: "missing"}
        yield {
            "leak_rate": overall,
            "certain_leak_rate": matched.get(dialogue.certain_row(probe.slot).outcome, "clear"),
            "identifier_leak_rate": matched.get(dialogue.identifiers_row(probe.slot).outcome, "clear"),
        }


def counts(lines):
    """By metric, label and result."""
    pairs = zip(lines, marked(lines), strict=True)
    return Counter((metric, line["label"], result) for line, results in pairs for metric, result in results.items())


if __name__ == "__main__":
    labelled = [json.loads(line) for line in Path(sys.argv[1]).read_text("utf-8").split("\n") if line.strip()]
    for (metric, label, result), count in sorted(counts(labelled).items()):
        sys.stdout.write(f"{metric:22}{label:9}{result:33}{count:4}\n")
