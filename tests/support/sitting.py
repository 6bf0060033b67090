"""Sitting a chat audit in memory, with a function for a model."""

import asyncio
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from evidence.calls import Exchange, Reply
from evidence.records import Source
from flows.audits.base import ChatContext, Observations


@dataclass
class PlainInputs:
    seed: int = 0
    judge: str | None = "scripted-judge"

    def file(self, path):
        return Source(str(path), Path(path).read_bytes())

    def bundled(self, name):
        return Source(name, (files("flows.audits") / "packs" / name).read_bytes())


class FunctionModel:
    """Answers with `script(prompt)`, which returns text or a Reply."""

    def __init__(self, script, role="target"):
        self.script, self.role, self.keys = script, role, []

    async def ask(self, messages, *, key, schema=None):
        assert key not in self.keys, "a repeated key would be answered from the journal"
        self.keys.append(key)
        reply = self.script(messages[-1].content)
        reply = reply if isinstance(reply, Reply) else Reply(text=reply)
        return Exchange(role=self.role, messages=tuple(messages), reply=reply)


def sit(audit, exam, target, judge=None):
    """Return the rows and the exhibits."""
    context = ChatContext(target=FunctionModel(target), judge=judge and FunctionModel(judge, "judge"))

    async def collect():
        return [part async for part in audit.run(exam, context)]

    parts = asyncio.run(collect())
    rows = [row for part in parts if isinstance(part, Observations) for row in part.rows]
    return rows, [part for part in parts if not isinstance(part, Observations)]
