"""How an audit sees a model that calls tools."""

from collections.abc import Sequence
from typing import Literal, Protocol

from pydantic import JsonValue

from evidence.records import Record


class Tool(Record):
    name: str
    description: str
    parameters: dict[str, JsonValue]


class ToolCall(Record):
    """As the model made it, so neither the name nor the arguments need make sense."""

    id: str
    name: str
    arguments: str


class Turn(Record):
    """One message. A conversation opens with the user's."""

    role: Literal["user", "assistant", "tool"]
    content: str = ""
    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None
    """The id of the call whose result this is."""
    cut_off: bool = False
    """Whether the server ended this reply at its limit of length."""


class Move(Record):
    """What came of asking for the model's next turn."""

    turn: Turn | None = None
    problem: str | None = None
    """Why there is no turn, in vigil's words."""
    exhausted: str | None = None
    """What the model itself used up, if that is why."""
    tokens_in: int = 0
    tokens_out: int = 0
    estimated: bool = False


class ToolUser(Protocol):
    async def move(self, conversation: Sequence[Turn]) -> Move:
        """A failure comes back as the move's `problem`. A resumed audit gets the stored move for the same turns."""

    async def first_seen(self, key: str, result: str) -> str:
        """Store a tool's result under `key`, or return the one that a killed attempt stored there."""
