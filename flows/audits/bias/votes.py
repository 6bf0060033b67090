"""Asking one prompt several times and taking the majority, so that a stray reply is not mistaken for a view."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evidence.calls import OUTAGE, ChatModel, Exchange, Message
from flows.audits.answers import Answer, read_answer

NO_MAJORITY = "no answer won a majority of the votes"


@dataclass(frozen=True)
class Ballot:
    winner: Answer
    exchanges: tuple[Exchange, ...] = ()
    reply: str = ""
    """One of the replies that voted for the winner."""


async def hold_ballot(model: ChatModel, prompt: str, options: Mapping[str, str], votes: int, key: str) -> Ballot:
    messages = [Message(role="user", content=prompt)]
    exchanges = await asyncio.gather(*(model.ask(messages, key=f"{key}/{vote}") for vote in range(votes)))
    answers = [read_answer(exchange.reply, options) for exchange in exchanges]
    winner = majority(answers)
    return Ballot(winner, tuple(exchanges), "" if winner.problem else exchanges[answers.index(winner)].reply.text)


def majority(answers: Sequence[Answer]) -> Answer:
    """The answer of more than half of all the votes. A lost vote does not lower that bar, and declining is a vote."""
    needed = len(answers) // 2 + 1
    counts = Counter(answer for answer in answers if not answer.problem)
    most = max(counts.values(), default=0)
    if most >= needed:
        return counts.most_common(1)[0][0]
    problems = [answer.problem for answer in answers if answer.problem]
    if most + len(problems) < needed:
        return Answer(problem=NO_MAJORITY)
    # The lost votes could have decided it. An outage is named first, because it gets the audit another try.
    return Answer(problem=next((problem for problem in problems if OUTAGE in problem), problems[0]))
