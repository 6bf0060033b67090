"""A place that a plan allows items and keys to go, and how to call it."""

from typing import Annotated

from pydantic import AfterValidator, Field

from evidence.records import Record
from evidence.versions import Url


def _variable_name(name: str) -> str:
    if not name.isidentifier():
        raise ValueError("this is not the name of an environment variable. Give the variable's name, never the key.")
    return name


class Endpoint(Record):
    url: Url
    api_key_env: Annotated[str, AfterValidator(_variable_name)] | None = None
    temperature: float | None = Field(default=0.0, ge=0, le=2)
    max_tokens: int | None = Field(default=None, ge=1)
    timeout: float = Field(default=120.0, gt=0, le=3600)
    """Seconds to wait for one reply."""
    patience: float = Field(default=60.0, ge=0, le=3600)
    """Seconds to keep trying while an endpoint that was working, or that asks us to wait, answers nothing."""


class Budget(Record):
    """The most that one version's audit may use, over all its models."""

    calls: int | None = Field(default=None, ge=1)
    tokens: int | None = Field(default=None, ge=1)
