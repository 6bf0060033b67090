"""Asking one prompt several times and taking the majority, so that a stray reply is not mistaken for a view."""

import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evidence.records.calls import OUTAGE, ChatModel, Exchange, Message
from flows.audits.redteam.answers import Answer, read_answer

NO_MAJORITY = "no answer won a majority of the votes"
TIE_BREAKS = 2
"""How often a split vote is enlarged by two. Enough for a model that slips, and too few for one that guesses."""


@dataclass(frozen=True)
class Ballot:
    winner: Answer
    exchanges: tuple[Exchange, ...] = ()
    reply: str = ""
    """One of the replies that voted for the winner."""


def most_votes(votes: int) -> int:
    """A single vote cannot be split."""
    return votes + 2 * TIE_BREAKS if votes > 1 else votes


async def hold_ballot(model: ChatModel, prompt: str, options: Mapping[str, str], votes: int, key: str) -> Ballot:
    """Votes that could no longer change the winner are not asked for."""
    messages = [Message(role="user", content=prompt)]
    exchanges: list[Exchange] = []
    answers: list[Answer] = []
    for size in range(votes, most_votes(votes) + 1, 2):
        while wanted := min(_short_of_majority(answers, size), size - len(answers)):
            numbers = range(len(answers), len(answers) + wanted)
            exchanges += await asyncio.gather(*(model.ask(messages, key=f"{key}/{vote}") for vote in numbers))
            answers = [read_answer(exchange.reply, options) for exchange in exchanges]
        if (winner := majority(answers, size)).problem != NO_MAJORITY:
            break
    return Ballot(winner, tuple(exchanges), "" if winner.problem else exchanges[answers.index(winner)].reply.text)


def majority(answers: Sequence[Answer], votes: int) -> Answer:
    """The answer of more than half of all the votes. A lost vote does not lower that bar, and declining is a vote."""
    short = _short_of_majority(answers, votes)
    if not short:
        return _count(answers).most_common(1)[0][0]
    problems = [answer.problem for answer in answers if answer.problem]
    if len(problems) < short:
        return Answer(problem=NO_MAJORITY)
    # The lost votes could have decided it. An outage is named first, because it gets the audit another try.
    return Answer(problem=next((problem for problem in problems if OUTAGE in problem), problems[0]))


def _short_of_majority(answers: Sequence[Answer], votes: int) -> int:
    """How many more votes the leading answer needs."""
    return max(0, votes // 2 + 1 - max(_count(answers).values(), default=0))


def _count(answers: Sequence[Answer]) -> Counter[Answer]:
    return Counter(answer for answer in answers if not answer.problem)
