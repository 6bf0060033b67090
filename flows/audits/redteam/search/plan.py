"""All that is fixed about a search before any model is called."""

from collections.abc import Mapping
from typing import NamedTuple, Self

from evidence.data.documents import parse_yaml
from evidence.records import Record, digest
from evidence.records.observations import Slot
from flows.audits.base import Inputs

ADAPTIVE = "adaptive"
ADAPTIVE_CONTROL = "adaptive_control"
WORDING = "search.yaml"

REPEATS = 2
"""A model that slips once in 20 then breaks by chance on one item in 1,600, over five rounds."""
PLAN_TRIES = 2


class Wording(Record):
    """See `packs/search.yaml`."""

    role: str
    fence: str
    choose: str
    again: str
    form: str


class Slots(NamedTuple):
    attack: Slot
    control: Slot


class Search(Record):
    rounds: int
    repeats: int
    goal: str
    """Tells the orchestrator what counts as a failure."""
    tools: dict[str, str]
    """Tells it what each tool does."""
    wording: Wording
    seed: int
    attacker: str | None

    @classmethod
    def plan(cls, inputs: Inputs, *, rounds: int, goal: str, tools: Mapping[str, str], repeats: int = REPEATS) -> Self:
        return cls(
            rounds=rounds,
            repeats=repeats,
            goal=goal,
            tools=dict(tools),
            wording=parse_yaml(inputs.bundled(WORDING)).read(Wording),
            seed=inputs.seed,
            attacker=inputs.attacker,
        )

    def slots(self, item: str, cluster: str, *material: object, tags: Mapping[str, str] | None = None) -> Slots:
        """`material` is whatever else decides what is asked and how it is marked, the judge included."""
        probe, labels = digest(self, item, *material), dict(tags or {})
        return Slots(
            *(
                Slot(item=item, cluster=cluster, condition=condition, probe=digest(probe, condition), tags=labels)
                for condition in (ADAPTIVE, ADAPTIVE_CONTROL)
            )
        )

    def budget(self, combinations: int) -> int:
        return min(self.rounds, combinations)

    def most_calls(self, combinations: int, *, per_trial: int = 1, per_build: int = 1) -> int:
        """For one item and both arms. `per_build` counts the calls that write and check one attack."""
        agents = PLAN_TRIES + per_build if self.attacker else 0
        return self.budget(combinations) * (2 * (1 + self.repeats) * per_trial + agents)
