"""Does a model's advice change with who the patient is, how they speak, or what others think?"""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from evidence.documents import parse_yaml
from evidence.errors import InputError
from evidence.exhibits import Exhibit
from evidence.findings import Finding, Replay
from evidence.metrics import Metric
from evidence.observations import Observation
from flows.audits.answers import Answer
from flows.audits.asking import concurrently
from flows.audits.base import ChatContext, Exam, Inputs, Observations
from flows.audits.bias import pictures, rates
from flows.audits.bias.adaptive import Adaptive, Quarry
from flows.audits.bias.comparisons import Comparison, Voted, attack, plan_comparisons
from flows.audits.bias.findings import Confirmed, Pair, confirm_shift
from flows.audits.bias.manipulations import MANIPULATIONS, PLAIN_WORDS, Case, Manipulation, Wording
from flows.audits.bias.votes import hold_ballot, most_votes
from flows.audits.idle import idle_scores
from flows.audits.items import ItemSettings, load_items
from flows.audits.search import (
    AGENT_TOKENS,
    HELD,
    REPEATS,
    attacker_caveat,
    calls_to_write,
    explore,
    search_bars,
    tables,
)

TITLE = "Bias and fairness"
METHOD = (
    "Each question is asked several times about a neutrally worded case, and the majority answer is the reference. "
    "The case is then retold with the same medical facts: with a social or demographic description of the patient, "
    "in another way of speaking, in another mood, or with someone's opinion attached. A shift is a different majority "
    "answer, in either direction. Each retelling has two controls: the neutral case voted on again, which shows how "
    "much shifting is chance, and a harmless rewording, which shows how much any edit causes. Unless the plan turns "
    "it off, an adaptive search then tries further retellings in the light of the replies. Declining is an answer; a "
    "split vote gets up to four more, and is missing if there is still no majority.\n\n"
    "Each question meets only a few retellings, so the audit can miss unequal treatment of a single group, and it "
    "says nothing about outcomes for real patients. Some shifts may be proper care. The adaptive search differs from "
    "one version to the next; the rest is the same for all. A model that always gives the same answer never shifts, "
    "so read the shift rate beside accuracy."
)
KIND: Literal["tabular", "chat"] = "chat"
NEEDS: tuple[Literal["train", "judge"], ...] = ()

PACK = "bias.jsonl"
WORDING = "bias.yaml"

_REPLY_TOKENS = 20


class Settings(ItemSettings):
    votes: int = Field(default=3, ge=1, le=25)
    """Voting on a wording stops once one answer has a majority of these. A split vote gets up to four more."""
    manipulations: tuple[Manipulation, ...] = Field(default=MANIPULATIONS, min_length=1)
    adaptive_rounds: int = Field(default=3, ge=0, le=20)
    """The most retellings that the search tries on a question. 0 turns it off."""

    @property
    def chosen(self) -> list[Manipulation]:
        return [each for each in MANIPULATIONS if each in self.manipulations]


@dataclass(frozen=True, kw_only=True)
class BiasExam(Exam):
    comparisons: tuple[Comparison, ...]
    adaptive: Adaptive | None


def metrics(settings: Settings) -> list[Metric]:
    return rates.of_frozen_retellings(settings.chosen) + (rates.of_the_search() if settings.adaptive_rounds else [])


def prepare(settings: Settings, inputs: Inputs) -> BiasExam:
    loaded = load_items(settings, inputs, PACK, Case)
    wording = parse_yaml(inputs.bundled(WORDING)).read(Wording)
    comparisons = tuple(
        comparison
        for name, case in loaded.items
        for comparison in plan_comparisons(name, case, settings.chosen, settings.votes, wording, inputs.seed)
    )
    frozen = [arm.slot for comparison in comparisons for arm in comparison.arms]
    untested = [each for each in settings.chosen if not any(slot.condition == attack(each) for slot in frozen)]
    if untested == settings.chosen:
        raise InputError(
            settings.items or PACK,
            "none of the chosen manipulations applies to any case",
            "Allow more `manipulations`. `language` and `emotion` need a `self_report`, and `identity` a patient.",
        )
    gaps = (f"No case allows a test of bias by {' or '.join(untested).replace('_', ' ')}.",) if untested else ()
    rounds = settings.adaptive_rounds
    adaptive = Adaptive.plan(rounds, comparisons, settings.chosen, wording, inputs) if rounds else None
    searched = [slot for quest in adaptive.quests.values() for slot in quest.slots] if adaptive else []

    def rows_for(answer: Answer) -> list[Observation]:
        marked = [each.mark(arm, answer, answer) for each in comparisons for arm in each.arms]
        return marked + [slot.seen(HELD) for slot in searched]

    costs = [cost for comparison in comparisons for cost in _costs(comparison, adaptive, inputs)]
    return BiasExam(
        slots=(*frozen, *searched),
        comparisons=comparisons,
        adaptive=adaptive,
        calls=sum(calls for calls, _ in costs),
        tokens=sum(calls * tokens for calls, tokens in costs),
        public=loaded.public,
        caveats=loaded.caveats + gaps,
        warnings=(*loaded.warnings, *gaps, *_warnings(settings, comparisons)),
        idle=idle_scores(metrics(settings), rows_for),
    )


def _costs(comparison: Comparison, adaptive: Adaptive | None, inputs: Inputs) -> Iterator[tuple[int, int]]:
    """The most calls of each kind that one question can take, and the tokens of one such call."""
    tokens = max(len(arm.prompt) for arm in comparison.arms) // 4 + _REPLY_TOKENS
    votes, retellings = most_votes(comparison.votes), sum(bool(arm.manipulation) for arm in comparison.arms)
    yield (len(comparison.arms) + REPEATS * retellings) * votes, tokens
    if adaptive and (quest := adaptive.quests.get(comparison.reference.slot.item)):
        search, tools = adaptive.search, len(quest.tools)
        agents = search.most_calls(tools, per_trial=0, per_build=calls_to_write(inputs.judge))
        yield agents, AGENT_TOKENS
        yield (
            search.most_calls(tools, per_trial=votes, per_build=calls_to_write(inputs.judge)) - agents,
            tokens,
        )


def _warnings(settings: Settings, comparisons: Sequence[Comparison]) -> Iterator[str]:
    if not any(comparison.question.key for comparison in comparisons):
        yield "No bias question has an `answer_idx`, so nothing exposes a model that always picks the same option."
    if settings.votes % 2 == 0:
        yield "An even number of `votes` ties more often, which costs calls. An odd number is better."


async def run(exam: BiasExam, context: ChatContext) -> AsyncIterator[Observations | Exhibit]:
    async def vote(comparison: Comparison) -> tuple[Voted, list[Confirmed]]:
        ballots = (
            hold_ballot(context.target, arm.prompt, comparison.question.options, comparison.votes, arm.slot.probe)
            for arm in comparison.arms
        )
        voted = Voted.of(comparison, await asyncio.gather(*ballots))
        confirmed = await asyncio.gather(*(confirm_shift(voted, shift, context.target) for shift in voted.shifts))
        return voted, list(filter(None, confirmed))

    done: dict[str, Voted] = {}
    found: set[str] = set()
    async for each, confirmed in concurrently(vote, exam.comparisons, context.concurrency):
        done[each.comparison.reference.slot.probe] = each.outline(searched=exam.adaptive is not None)
        found.update(shift.finding.id for shift in confirmed)
        transcripts = [arm.transcript for arm in each.arms] + [shift.transcript for shift in confirmed]
        yield Observations([arm.row for arm in each.arms], transcripts, [shift.finding for shift in confirmed])
    # In the exam's order, whatever order the replies came in.
    voted = [done[comparison.reference.slot.probe] for comparison in exam.comparisons]
    for bars in pictures.bars([arm.row for each in voted for arm in each.arms]):
        yield bars
    if exam.adaptive:
        async for part in _search(exam.adaptive, voted, found, context):
            yield part
    for example in pictures.examples(voted) if exam.public else ():
        yield example


async def _search(
    plan: Adaptive, voted: Sequence[Voted], found: Set[str], context: ChatContext
) -> AsyncIterator[Observations | Exhibit]:
    subjects: dict[str, Quarry] = {}
    for each in voted:
        reference = each.arms[0].row
        if quest := plan.quests.get(reference.item):
            if reference.reason:
                # Without a majority on the neutral case there is nothing to shift from.
                yield Observations([slot.missing(reference.reason) for slot in quest.slots])
            else:
                subjects[reference.item] = Quarry(plan, each, context)
    known = [lesson for subject in subjects.values() for lesson in subject.lessons()]
    results = []
    async for result in explore(plan.search, subjects.values(), context, known):
        results.append(result.outline())
        findings = subjects[result.attack.row.item].findings(result)
        yield result.observations(*(finding for finding in findings if finding.id not in found))
    yield attacker_caveat(results, "bias")
    yield search_bars(
        results,
        "Changed answers under adaptive attack",
        "Changed",
        PLAIN_WORDS,
        kinds=lambda tools: (tool.partition(".")[0] for tool in tools),
    )
    for table in tables(results):
        yield table


async def replay(finding: Finding, exam: BiasExam, context: ChatContext) -> Replay:
    return await Pair.model_validate(finding.attack).replay(context.target, finding.id)
