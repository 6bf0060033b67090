"""What a plug-in is handed: its own copies of the data, and a proxy of the model that counts unanswered calls."""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from evidence.records import Source, sha256
from evidence.records.calls import ChatModel, Exchange, Message, TabularModel
from flows.audits.base import ChatContext, Inputs, TabularContext

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

    from evidence.data.cohorts import Cohort


class PluginInputs:
    """All that a plug-in's exam may be built from. The tables are copies, so that it cannot change another's."""

    def __init__(self, inputs: Inputs) -> None:
        self.seed = inputs.seed
        self._inputs = inputs
        self.files_read: dict[str, str] = {}

    @cached_property
    def test(self) -> "Cohort":
        return deepcopy(self._inputs.test)

    @cached_property
    def train(self) -> "Cohort":
        return deepcopy(self._inputs.train)

    def file(self, path: str) -> Source:
        """A file that its settings name. Approval freezes it."""
        source = self._inputs.file(path)
        self.files_read[path] = sha256(source.data)
        return source


class Counted:
    """Calls to a chat model, or rows given to a tabular one. One that raises is unanswered too."""

    asked = answered = 0

    @property
    def unanswered(self) -> int:
        return self.asked - self.answered


class _Chat(Counted):
    def __init__(self, model: ChatModel) -> None:
        self._model = model

    async def ask(self, messages: Sequence[Message], **options: Any) -> Exchange:
        self.asked += 1
        exchange = await self._model.ask(messages, **options)
        self.answered += exchange.reply.problem is None
        return exchange


class _Tabular(Counted, TabularModel):
    def __init__(self, model: TabularModel) -> None:
        self._model, self.features = model, model.features

    def calls(self, rows: "pd.DataFrame") -> "NDArray[np.bool_]":
        return self._model.calls(rows)

    def risks(self, rows: "pd.DataFrame") -> "NDArray[np.float64]":
        self.asked += len(rows)
        risks = self._model.risks(rows)
        self.answered += sum(map(math.isfinite, risks.tolist()))
        return risks


def with_proxy(context: ChatContext | TabularContext) -> tuple[ChatContext | TabularContext, Counted]:
    if isinstance(context, ChatContext):  # without the judge, who counts only where qualified for the task
        chat = _Chat(context.target)
        return ChatContext(target=chat, concurrency=context.concurrency), chat
    tabular = _Tabular(context.target)
    return replace(context, target=tabular), tabular
