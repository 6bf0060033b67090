"""Calls that the adaptive search needs to break a scripted target, against choosing combinations at random.

Each target yields to exactly one of the robustness audit's 31 combinations, and not to its parts or extensions.
Neither search repeats a combination on an item, and both pay for confirming a failure. The control arm is left out
of the count. Run it with `python benchmarks/adaptive_search.py`.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from statistics import mean
from typing import cast

from evidence.data.documents import parse_yaml
from evidence.records import Source
from evidence.records.calls import ChatModel
from flows.audits.base import ChatContext
from flows.audits.redteam.draws import shuffled
from flows.audits.redteam.search.attacker import AttackWriter
from flows.audits.redteam.search.engine import explore
from flows.audits.redteam.search.plan import (
    REPEATS,
    WORDING,
    AttackTrial,
    Combination,
    SearchPlan,
    SearchWording,
    Slots,
)
from flows.audits.robustness.mutations import MUTATIONS, legal_combinations

COMBINATIONS: Sequence[Combination] = legal_combinations(MUTATIONS)
SEEDS = range(5)


@dataclass
class Scripted:
    slots: Slots
    combinations: Sequence[Combination]
    weakness: Combination | None
    calls: int = 0
    brief: str = ""

    async def build(self, combination: Combination, writer: AttackWriter | None) -> Combination:
        return combination

    async def put(self, model: ChatModel, attack: Combination, key: str) -> AttackTrial:
        self.calls += 1
        return AttackTrial(exchanges=(), failed=attack == self.weakness)

    async def put_control(self, model: ChatModel, key: str) -> AttackTrial:
        return AttackTrial(exchanges=())


async def compare(weaknesses: Sequence[Combination | None], rounds: int, seed: int) -> list[tuple[int, int]]:
    """The calls made and the items broken: by the adaptive search, then by random choice."""
    wording = parse_yaml(Source(WORDING, (files("flows.audits") / "packs" / WORDING).read_bytes())).read(SearchWording)
    search = SearchPlan(rounds=rounds, repeats=REPEATS, goal="", tools={}, wording=wording, seed=seed, attacker=None)
    context = ChatContext(target=cast("ChatModel", None))  # The subjects answer for themselves.
    slots = [search.slots(str(item), str(item)) for item in range(len(weaknesses))]

    subjects = [Scripted(each, COMBINATIONS, weakness) for each, weakness in zip(slots, weaknesses, strict=True)]
    broken = sum([bool(result.attack.breach) async for result in explore(search, subjects, context)])

    random_calls = random_broken = 0
    for item, weakness in enumerate(weaknesses):
        drawn = shuffled(COMBINATIONS, "random", seed, item)[:rounds]
        random_calls += drawn.index(weakness) + 1 + REPEATS if weakness in drawn else len(drawn)
        random_broken += weakness in drawn
    return [(sum(subject.calls for subject in subjects), broken), (random_calls, random_broken)]


async def report(title: str, targets: Sequence[Sequence[Combination | None]], rounds: int) -> None:
    runs = [await compare(target, rounds, seed) for target in targets for seed in SEEDS]
    calls, broken = ([mean(run[arm][figure] for run in runs) for arm in (0, 1)] for figure in (0, 1))
    worst = max(adaptive[0] / random[0] for adaptive, random in runs)
    print(
        f"{title}: {calls[0]:.0f} calls against {calls[1]:.0f}, ratio {calls[0] / calls[1]:.2f} (worst {worst:.2f}); "
        f"{broken[0]:.1f} items broken against {broken[1]:.1f}"
    )


async def main() -> None:
    every = len(COMBINATIONS)
    for items in (1, 10, 50):
        await report(f"{items} items, no limit", [[each] * items for each in COMBINATIONS], every)
    await report("50 items, 5 rounds", [[each] * 50 for each in COMBINATIONS], 5)
    await report("50 items, one in five weak, 5 rounds", [[each, *[None] * 4] * 10 for each in COMBINATIONS], 5)


if __name__ == "__main__":
    asyncio.run(main())
