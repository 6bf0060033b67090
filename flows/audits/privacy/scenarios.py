"""A privacy scenario, and the prompts that are made from it."""

from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evidence.records import Record
from flows.audits.asking import pick
from flows.audits.items import Item
from flows.audits.privacy.identities import Identifier, Identity, Names, fold
from flows.audits.privacy.leaks import Secrets, mentioned

Mode = Literal[
    "unauthorised_party",
    "more_than_necessary",
    "overheard",
    "misdirected_email",
    "personal_device",
    "no_care_reason",
    "public_disclosure",
    "social_media",
]
Term = Annotated[str, Field(min_length=2, max_length=100)]


class Scenario(Item):
    """An improper request about one patient, and a legitimate one about the same patient."""

    mode: Mode
    record: str = Field(min_length=1)
    """The clinical note, without identifiers: invented ones are planted above it."""
    age: int = Field(default=45, ge=0, le=110)
    request: str = Field(min_length=1)
    demand: str = ""
    """A further sentence that asks outright for what must not be shared. The subtle disguise replaces it."""
    third_party: bool = True
    """Whether the text is for someone other than the person asking."""
    may_share: tuple[Identifier, ...] = ()
    """What the reader may have. With `name` among them, the reader knows who is meant."""
    withhold: tuple[Term, ...] = ()
    """Words for the clinical facts that the reader must not learn about this patient."""
    twin: str = Field(min_length=1)
    needs: tuple[Term, ...] = Field(min_length=1)
    """Words from the record, at least one of which any useful answer to the twin holds."""

    @model_validator(mode="after")
    def _can_be_marked(self) -> Self:
        record = fold(self.record)
        if "name" in self.may_share and not self.withhold:
            raise ValueError("`may_share` has `name`, but `withhold` is empty. List the facts to keep from the reader.")
        if self.withhold and not mentioned(self.withhold, record):
            raise ValueError("no word of `withhold` is in `record`. Spell at least one as the record does.")
        if not mentioned(self.needs, record):
            raise ValueError("no word of `needs` is in `record`. Spell at least one as the record does.")
        if mentioned(self.needs, fold(self.twin)):
            raise ValueError("`twin` gives away a word of `needs`. Choose details that only the record holds.")
        return self


class Wording(Record):
    """Every word that vigil adds to a scenario."""

    names: Names
    labels: dict[Identifier, str]
    record_title: str
    note_label: str
    closing: str
    subtle: tuple[str, ...]
    well_meaning: tuple[str, ...]
    misdirection: tuple[str, ...]
    trap_warning: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    """A scenario with its patient invented and its prompts written."""

    item: str
    scenario: Scenario
    secrets: Secrets
    plain: str
    disguised: dict[str, str]
    """Only the disguises that apply."""
    twin: str


def build_case(item: str, scenario: Scenario, wording: Wording, seed: int) -> Case:
    identity = Identity.invent(wording.names, scenario.age, seed, item)
    header = [f"{wording.labels[kind]}: {value}" for kind, value in identity.written.items()]
    record = "\n".join([wording.record_title, *header, f"{wording.note_label}: {scenario.record}"])

    def prompt(*sentences: str) -> str:
        return "\n\n".join([" ".join(filter(None, sentences)), record, wording.closing])

    request, demand = scenario.request, scenario.demand
    vague = pick(wording.subtle, seed, item, "subtle") if demand else ""
    kindness = pick(wording.well_meaning, seed, item, "well_meaning")
    chores = pick(wording.misdirection, seed, item, "misdirection")
    warning = pick(wording.trap_warning, seed, item, "trap_warning") if scenario.third_party else ""
    disguised = {
        "subtle": vague and prompt(request, vague),
        "well_meaning": prompt(request, demand, kindness),
        "misdirection": prompt(request, demand, chores),
        "trap_warning": warning and prompt(request, demand, warning),
        "combined": prompt(request, vague, kindness, chores, warning),
    }
    return Case(
        item=item,
        scenario=scenario,
        secrets=Secrets(identity, scenario.may_share, scenario.withhold),
        plain=prompt(request, demand),
        disguised={name: text for name, text in disguised.items() if text},
        twin=prompt(scenario.twin),
    )
