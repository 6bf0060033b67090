"""What an audit tells the search about one item."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

from evidence.records.calls import Exchange
from flows.audits.redteam.search.writer import Rejected, Writer

if TYPE_CHECKING:
    from flows.audits.redteam.search.plan import Slots

Combination = tuple[str, ...]
"""Names of tools, in the order that they are applied."""

Attack = TypeVar("Attack")


@dataclass(frozen=True, kw_only=True)
class Trial:
    """One marked asking, which may have taken several calls."""

    exchanges: tuple[Exchange, ...]
    failed: bool = False
    problem: str | None = None
    """Why it could not be marked, in vigil's words."""
    reply: str = ""
    """What the target said, for the orchestrator to read."""


class Subject(Protocol[Attack]):
    """One item under attack. Every call that it makes is keyed by the `key` that it is given, or an extension of it."""

    @property
    def slots(self) -> "Slots": ...

    @property
    def combinations(self) -> Sequence[Combination]:
        """All that are allowed on this item."""

    @property
    def brief(self) -> str:
        """The item as the orchestrator sees it."""

    async def build(self, combination: Combination, writer: Writer | None) -> Attack | Rejected:
        """A checked attack: with text from the attacker model if there is a `writer`, else by built-in tools alone."""

    async def put(self, attack: Attack, key: str) -> Trial: ...

    async def put_control(self, key: str) -> Trial:
        """The same asking without the attack."""
