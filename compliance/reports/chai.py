"""The Coalition for Health AI's Applied Model Card (schema 0.2), read from XML and written as XML."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal, Self, get_args
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pydantic import ConfigDict, Field, ValidationError, model_validator

from evidence.data.files import MEGABYTE, too_large
from evidence.data.text import decode, fit_for_xml
from evidence.errors import InputError
from evidence.records import Record, Source, digest
from evidence.records.data_spec import DataSpec
from evidence.records.metrics import Metric

NAMESPACE = "https://mc.chai.org/v0.2/schema.xsd"
SIZE_LIMIT, RESULT_LIMIT = MEGABYTE, 2000
THEIRS = "[For the manufacturer to write.]"

Principle = Literal["UsefulnessUsabilityEfficacy", "FairnessEquity", "SafetyReliability"]
PRINCIPLES: dict[Principle, str] = dict(zip(get_args(Principle), ("Usefulness", "Fairness", "Safety"), strict=True))

_LAYOUT: Mapping[str, Any] = {
    "BasicInfo": "ModelName ModelDeveloper DeveloperContact",
    "ReleaseInfo": "ReleaseStage ReleaseDate ReleaseVersion GlobalAvailability EHRCompatibility RegulatoryApproval",
    "ModelSummary": "Summary Keywords",
    "UsesAndDirections": """
        IntendedUseAndWorkflow PrimaryIntendedUsers HowToUse TargetedPatientPopulation CautionedOutOfScopeSettings""",
    "Warnings": "KnownRisksAndLimitations KnownBiasesOrEthicalConsiderations ClinicalRiskLevel",
    "TrustIngredients": {
        "AISystemFacts": """
            OutcomesAndOutputs ModelType FoundationModels InputDataSource OutputAndInputDataTypes
            DevelopmentDataCharacterization BiasMitigationApproaches OngoingMaintenance Security Transparency""",
        "TransparencyInformation": "FundingSource ThirdPartyInformation StakeholdersConsulted",
    },
    "KeyMetrics": dict.fromkeys(
        PRINCIPLES,
        "MetricGoal Results Interpretation TestType TestingDataDescription ValidationProcessAndJustification",
    ),
    "Resources": "EvaluationReferences ClinicalTrial PeerReviewedPublications ReimbursementStatus "
    "PatientConsentOrDisclosure",
    "Bibliography": None,
}
"""The schema's elements in its order. A string names the children of an element that has no grandchildren."""
_LISTS = ("EHRCompatibility", "Keywords")
_ROOT = re.compile(r"(\{https://mc\.chai\.org/v0\.[12]/schema\.xsd\})AppliedModelCard")
_SIGNATURE = "{http://www.w3.org/2000/09/xmldsig#}Signature"
_ASK = "Ask the vendor for its CHAI Applied Model Card as XML, in schema 0.2."


class Figure(Record):
    """A `ValueJson` of one of the two kinds that published cards use."""

    model_config = ConfigDict(strict=True, extra="ignore")

    kind: Literal["single", "estimate_ci"]
    value: float | None = None
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    level: float | None = Field(default=None, gt=0, lt=100)
    unit: str = ""
    definition: str | None = None
    """vigil's addition: the `definition_of` the metric."""
    group: tuple[str, str] | None = None
    """vigil's addition: a subgroup's column and label."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        numbers = [each for each in (self.value, self.lower, self.estimate, self.upper) if each is not None]
        if self.kind == "single" and (self.value is None or len(numbers) > 1):
            raise ValueError("a single value is one number")
        if self.kind == "estimate_ci" and (self.value is not None or len(numbers) < 3 or numbers[0] > numbers[2]):
            raise ValueError("an interval has an estimate, and a lower end below its upper")
        return self

    @property
    def point(self) -> float:
        return self.value or self.estimate or 0.0

    @property
    def ends(self) -> tuple[float, float]:
        return (self.point, self.point) if self.lower is None or self.upper is None else (self.lower, self.upper)


class Result(Record):
    label: str
    written: str
    """Its `ValueJson`."""

    @property
    def figure(self) -> Figure | None:
        """`None` unless it can be read in just one way."""
        try:
            figure = Figure.model_validate_json(self.written)
        except ValidationError:
            return None
        keys = [key for key, _ in json.loads(self.written, object_pairs_hook=list)]
        return figure if len(keys) == len(set(keys)) else None


class KeyMetric(Record):
    texts: dict[str, str] = Field(default_factory=dict)
    results: tuple[Result, ...] = ()


class Card(Record):
    texts: dict[str, str]
    """By the element's name, for all outside `KeyMetrics`."""
    metrics: dict[Principle, KeyMetric]

    def stated(self, element: str) -> str | None:
        """An element's text, less any line that only stands in for one."""
        lines = (line for line in self.texts.get(element, "").splitlines() if THEIRS not in line)
        return "\n".join(lines).strip() or None

    @property
    def results(self) -> list[tuple[Principle, Result]]:
        """Less those that only stand in, since the schema asks for one under each principle."""
        found = ((principle, result) for principle, each in self.metrics.items() for result in each.results)
        return [(principle, result) for principle, result in found if THEIRS not in result.label]


def definition_of(metric: Metric, data: DataSpec | None) -> str:
    """Equal only for figures of one meaning and scale. An unbounded one may be in the unit of the data's labels."""
    return digest(metric, data if metric.maximum is None else None)[:16]


def heading_of(element: str) -> str:
    """An element's name in words."""
    first, *rest = re.findall(r"[A-Z]+(?![a-z])|[A-Z][a-z]+", element)
    return " ".join([first, *map(str.lower, rest)])


def read_card(source: Source) -> Card:
    """A card, with or without every element that the schema asks for. One that the schema lacks is refused."""
    root, texts = _root(source), {}
    if not (match := _ROOT.fullmatch(root.tag)):
        raise InputError(source.name, "this XML is not a CHAI Applied Model Card of schema 0.2", _ASK)
    for element in root.iter():
        element.tag = element.tag.removeprefix(match[1])
    metrics: dict[Any, KeyMetric] = {}
    try:
        for parent, element in _leaves(root, _LAYOUT):
            if parent not in PRINCIPLES:
                parts = element if element.tag in _LISTS else [element]
                texts[element.tag] = ", ".join(map(_text, parts))
            elif element.tag == "Results":
                results = tuple(map(_result, element))
                metrics[parent] = metrics.get(parent, KeyMetric()).model_copy(update={"results": results})
            else:
                metrics.setdefault(parent, KeyMetric()).texts[element.tag] = _text(element)
    except ValueError as error:
        raise InputError(source.name, str(error), _ASK) from None
    card = Card(texts=texts, metrics=metrics)
    if not card.stated("ModelName"):
        raise InputError(source.name, "the card names no model", _ASK)
    if len(card.results) > RESULT_LIMIT:
        raise InputError(
            source.name, f"the card is over the limit of {RESULT_LIMIT:,} results", "Ask for a shorter one."
        )
    return card


def write_card(card: Card, first: str | None = None) -> bytes:
    """An element without a text is marked as the manufacturer's. `first` is a comment of vigil's own, at the top."""

    def fill(parent: Element, layout: Any, metric: KeyMetric | None) -> None:
        for name, inner in _children(layout).items():
            element = SubElement(parent, name)
            if inner:
                fill(element, inner, card.metrics.get(name))  # type: ignore[call-overload]
            elif metric and name == "Results":
                for result in metric.results:
                    row = SubElement(element, "MetricResult")
                    SubElement(row, "Label").text = fit_for_xml(result.label)
                    SubElement(row, "ValueJson").text = fit_for_xml(result.written)
            elif name not in (*_LISTS, "Bibliography"):  # which is BibTeX
                element.text = fit_for_xml((metric or card).texts.get(name) or THEIRS)

    fill(root := Element("AppliedModelCard", xmlns=NAMESPACE), _LAYOUT, None)
    if first:
        root.insert(0, ElementTree.Comment(f" {first}. "))
    ElementTree.indent(root)
    written: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return written + b"\n"


def _root(source: Source) -> Element:
    if len(source.data) > SIZE_LIMIT:
        raise too_large(source.name, SIZE_LIMIT)
    for start, kind in ((b"%PDF", "a PDF"), (b"PK\x03\x04", "a Word file, a workbook or a zip file")):
        if source.data.startswith(start):
            raise InputError(source.name, f"this is {kind}", _ASK)
    text = decode(source)
    if "<!DOCTYPE" in text:  # whose entities can name files, or swell without end
        raise InputError(source.name, "it has a DOCTYPE, as a web page has and a model card does not", _ASK)
    body = text.lstrip()
    try:
        return ElementTree.fromstring(body)
    except ElementTree.ParseError as error:
        line = error.position[0] + text[: len(text) - len(body)].count("\n")
        cause = f"this is not XML, or it is damaged: {str(error).partition(': line')[0]}"
        raise InputError(f"{source.name}, line {line}", cause, _ASK) from None


def _children(layout: Any) -> Mapping[str, Any]:
    return dict.fromkeys(layout.split()) if isinstance(layout, str) else layout


def _leaves(parent: Element, layout: Any) -> Iterator[tuple[str, Element]]:
    """Each element that the layout gives no children, with its parent's name."""
    known, seen = _children(layout), set()
    for element in (each for each in parent if each.tag != _SIGNATURE):
        if element.tag not in known:
            raise ValueError(f"the schema has no <{element.tag[:100]}> in <{parent.tag}>")
        if element.tag in seen:
            raise ValueError(f"<{parent.tag}> has <{element.tag}> twice")
        seen.add(element.tag)
        yield from _leaves(element, known[element.tag]) if known[element.tag] else [(parent.tag, element)]


def _text(element: Element) -> str:
    if len(element):
        raise ValueError(f"<{element.tag[:100]}> holds markup where the schema has plain text")
    return (element.text or "").replace("\u200b", "").strip()


def _result(element: Element) -> Result:
    if element.tag != "MetricResult":
        raise ValueError(f"the schema has no <{element.tag[:100]}> in <Results>")
    parts = {each.tag: _text(each) for _, each in _leaves(element, "Label ValueJson")}
    return Result(label=parts.get("Label", ""), written=parts.get("ValueJson", ""))
