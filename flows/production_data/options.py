"""What the sender says about a batch, where the batch cannot show it."""

from typing import Literal

from pydantic import Field

from evidence.records import Record
from evidence.records.data_spec import EncodingName


class Options(Record):
    """The options of `vigil ingest`, and the query parameters of the API."""

    dates: Literal["day-first", "month-first"] | None = Field(default=None, description="How to read 01/02/2026.")
    zone: str | None = Field(default=None, description="The zone of times that name none, such as Europe/Berlin.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    encoding: EncodingName | None = Field(default=None, description="Of text that is not UTF-8, such as windows-1252.")
    revert: bool = Field(default=False, description="Its outcomes correct those stored, events included.")
    simulated: bool = Field(default=False, description="The rows were generated, which page one then says.")
