"""One version's model card, in the sections of CHAI's Applied Model Card.

It has a place for each source attribute of 45 CFR 170.315(b)(11)(iv)(B), known as HTI-1. The XML and the document are
drawn from the same items, and an item that the record cannot answer is left to the manufacturer.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from compliance.gate import wording
from compliance.records.events import Decision
from compliance.records.history import History
from compliance.records.standing import as_counted
from compliance.records.version_standing import Standing
from compliance.reports.attached import Attached
from compliance.reports.chai import PRINCIPLES, THEIRS, Card, KeyMetric, Principle, Result, heading_of, write_card
from compliance.reports.documents import cells
from compliance.reports.documents.cells import counted, cut, lines, sentence
from compliance.reports.documents.content import UNWRITTEN, Content, Draft, Section, Table, day, facts, section, table
from compliance.reports.dossier import Dossier
from evidence.errors import InputError
from evidence.records.metrics import Metric
from flows.documents import CARD, CARD_XML
from flows.installation import Installation
from flows.pipeline import runs
from flows.pipeline.status import recorded_standing
from flows.plan_metrics import metrics_of
from vigil.documents import card_figures, results
from vigil.documents.card_figures import Measured
from vigil.documents.reservations import earlier_failures, eased, problems_in_use, withdrawal

KIND, TITLE = CARD, "Model card"

_PASS = "This version passed its audit"
_NO_PASS = {
    "fail": "This version failed its audit",
    "inconclusive": "This version has not passed: its audit is inconclusive",
    "invalid": "This version has not passed: its audit is invalid",
}
_DEMOGRAPHICS = (
    "race, ethnicity, language, sexual orientation, gender identity, sex, date of birth, social determinants of "
    "health or health status"
)


@dataclass(frozen=True)
class Item:
    element: str
    """Its place in the XML."""
    text: str | None = None
    """`None` leaves it to the manufacturer."""
    hti: str = ""
    """The source attribute that it answers, by its paragraph."""
    title: str = ""
    """For one of several in an element."""

    @property
    def name(self) -> str:
        return self.title or heading_of(self.element)


def subjects(history: History) -> list[str]:
    return list(history.attempts)


def draft(installation: Installation, history: History, version: str) -> Draft:
    audit = as_counted(history).attempts[version][-1]
    if (dossier := results.dossier_of(installation, history, audit)) is None:
        raise InputError(f"Audit {audit.audit}", "its dossier has not been filed yet", "Try again once it is.")
    with installation.database.reading() as connection:
        standing = recorded_standing(history, version, runs.under_way(connection, model=history.model))
    problems = list(problems_in_use(installation, history, version))
    headline, lead = _finding(history, audit, dossier, standing, problems)
    plain = standing.state == "cleared" and headline == _PASS
    about = {
        "The model and its release": list(_identity(history, dossier, headline, lead)),
        "Uses and directions": list(_uses(dossier)),
        "Warnings": list(_warnings(dossier)),
        "How it was made": list(_making(dossier)),
        "How it is maintained": list(_maintenance(history, dossier)),
    }
    figures = {principle: card_figures.overall(dossier, principle) for principle in PRINCIPLES}
    figures["FairnessEquity"] += card_figures.by_group(dossier)
    studies = {principle: list(_study(dossier, principle, figures[principle])) for principle in PRINCIPLES}
    card = Card(
        texts=_texts(item for items in (*about.values(), _RESOURCES) for item in items),
        metrics={each: KeyMetric(texts=_texts(studies[each]), results=_results(figures[each])) for each in PRINCIPLES},
    )
    content = Content(
        kind=KIND,
        title=TITLE,
        model=history.model,
        subject=f"Version {version}",
        headline=headline,
        tone="alarm" if problems or dossier.verdict == "fail" else "neutral" if plain else "warning",
        lead=lead,
        facts=facts(
            ("Intended use", dossier.plan.stated_use and cut(dossier.plan.stated_use, 400)),
            ("Figures from", f"Audit {dossier.audit} of {day(dossier.decided_at)}, under plan {audit.plan}"),
            ("Form", f"CHAI's Applied Model Card. The PDF carries it as {CARD_XML}, in schema 0.2."),
            ("HTI-1", "Source attributes are numbered as in 45 CFR 170.315(b)(11)(iv)(B)."),
        ).rows,
        caveats=(
            "The audit's caveats are under “Warnings”.",
            "Descriptions are the plan's own words, which vigil cannot check.",
        ),
        sections=(
            *(section(title, _table(items)) for title, items in about.items()),
            *(_key_metrics(dossier, each, studies[each], figures[each]) for each in PRINCIPLES),
            section("Resources", _table(_RESOURCES)),
        ),
    )
    return Draft(content, (Attached(CARD_XML, "The CHAI Applied Model Card", write_card(card, first=headline)),))


def _finding(
    history: History, audit: Decision, dossier: Dossier, standing: Standing, problems: list[str]
) -> tuple[str, str]:
    """A headline, and the sentences behind it. They are the XML's summary, which may be all that is read."""
    said = [wording.verdict_reason(dossier.assessment, _metrics(dossier))]
    headline, passed = _NO_PASS.get(dossier.verdict, _PASS), dossier.verdict == "pass"
    if passed and standing.reason:
        headline += ", and is not cleared for release"
        said.insert(0, f"It is not cleared: {standing.reason}.")
    latest = next(reversed(history.looks(standing.version)), None)
    if latest and latest.look and latest.verdict == "fail":
        in_use = wording.verdict_reason(latest.assessment, metrics_of(history.plan_of(latest)))
        generated = " Those data may be simulated." if latest.look.simulated else ""
        said = [in_use + generated, *problems, "Its audit before release:", *said]
        headline = "This version failed its latest monitoring audit" if passed else f"{headline}, and failed in use"
    elif problems:
        said = [*problems, "Its audit before release:", *said]
        headline += "; problems in use since"
    for use in [each for each in history.uses if each.version == standing.version][-1:]:
        if use.action == "withdraw":
            headline += "; since withdrawn"
            said.insert(0, sentence(withdrawal(use)))
    return headline, " ".join([*said, *dossier.findings, *earlier_failures(history, audit), *eased(history, audit)])


def _metrics(dossier: Dossier) -> dict[str, Metric]:
    return {metric.name: metric for each in dossier.measurements.values() for metric in each.metrics}


def _identity(history: History, dossier: Dossier, headline: str, lead: str) -> Iterator[Item]:
    plan, version = dossier.plan, dossier.version.version
    since = history.in_use_since().get(version)
    yield Item("ModelName", plan.model)
    yield Item("ModelDeveloper", plan.manufacturer, "(1)(i)")
    yield Item("DeveloperContact", None, "(1)(i)")
    yield Item("ReleaseStage", f"{headline}. It is {'recorded' if since else 'not recorded'} as in use.")
    yield Item("ReleaseDate", day(since) if since and plan.role == "manufacturer" else None)
    yield Item("ReleaseVersion", version)
    yield Item("GlobalAvailability")
    yield Item("RegulatoryApproval", plan.authorisation)
    yield Item("Summary", f"{headline}. {lead}")


def _uses(dossier: Dossier) -> Iterator[Item]:
    yield Item("IntendedUseAndWorkflow", dossier.plan.stated_use, "(2)(i)")
    yield Item("TargetedPatientPopulation", None, "(2)(ii)")
    yield Item("PrimaryIntendedUsers", None, "(2)(iii)")
    yield Item("HowToUse", None, "(2)(iv)", "How to use it, and whether it informs, augments or replaces a decision")
    yield Item("CautionedOutOfScopeSettings", None, "(3)(i)", "Tasks, situations and populations to avoid")


def _warnings(dossier: Dossier) -> Iterator[Item]:
    if found := lines(*dossier.findings, *dossier.caveats):
        yield Item(
            "KnownRisksAndLimitations", found, "(3)(ii)", f"What its audit warned of on {day(dossier.decided_at)}"
        )
    yield Item("KnownRisksAndLimitations", None, "(3)(ii)", "Known risks, limitations and inappropriate uses")
    yield Item("KnownBiasesOrEthicalConsiderations")
    yield Item("ClinicalRiskLevel")
    if dossier.plan.device_class:
        yield Item("ClinicalRiskLevel", dossier.plan.device_class, title="Device class")


def _making(dossier: Dossier) -> Iterator[Item]:
    device, development, bias = dossier.plan.device, "DevelopmentDataCharacterization", "BiasMitigationApproaches"
    yield Item("OutcomesAndOutputs", device.output, "(1)(iii)", "Output")
    if dossier.threshold is not None:
        yield Item("OutcomesAndOutputs", f"{dossier.threshold:g}", title="Threshold in the audit")
    kinds = "Whether that is a prediction, classification, recommendation, evaluation or analysis"
    yield Item("OutcomesAndOutputs", None, "(1)(iv)", kinds)
    yield Item("ModelType", device.model)
    yield Item("FoundationModels")
    yield Item("InputDataSource")
    yield Item("OutputAndInputDataTypes", device.inputs, title="Inputs")
    yield Item("OutputAndInputDataTypes", None, "(4)(ii)", f"Use as inputs of {_DEMOGRAPHICS}")
    yield Item(development, device.training_data, title="Training data")
    yield Item(development, None, "(4)(i)", "Their inclusion and exclusion criteria")
    yield Item(development, None, "(4)(iii)", "Their demographic representativeness")
    yield Item(development, None, "(4)(iv)", "Their relevance to the intended setting")
    yield Item(bias, None, "(5)(i)", "The approach to making the output fair")
    yield Item(bias, None, "(5)(ii)", "How bias is managed or reduced")
    yield from map(Item, ("Security", "Transparency"))
    yield Item("FundingSource", None, "(1)(ii)")
    yield from map(Item, ("ThirdPartyInformation", "StakeholdersConsulted"))


def _maintenance(history: History, dossier: Dossier) -> Iterator[Item]:
    """By the plan in force, which may be later than the audit's."""
    plan, element = history.approvals[-1].plan, "OngoingMaintenance"
    watching, again = plan.monitoring, plan.schedule.reaudit
    titles = metrics_of(plan.in_the_field()) if watching else {}
    often = f"Production data are audited {_every(watching.every)}." if watching else None
    repeated = f"Versions in use are audited again {_every(again)}." if again else None
    for fairness, what, process, local in ((False, "validity", "(i)", "(ii)"), (True, "fairness", "(iii)", "(iv)")):
        criteria = [each for each in watching.criteria if bool(each.each) == fairness] if watching else []
        limits = [f"{titles[each.metric].title}: {cells.requirement(each)}." for each in criteria]
        how = lines(often if limits else None, *limits, None if fairness else repeated)
        yield Item(element, how or None, f"(8){process}", f"How {what} is monitored, and how often")
        yield Item(element, _local(history, dossier, fairness), f"(8){local}", f"{what.capitalize()} in local data")
    if changes := [" ".join(filter(None, (each.description, each.frequency))) for each in plan.modifications]:
        yield Item(element, lines(*changes), "(9)(i)", "The changes that its plan permits")
    yield Item(element, None, "(9)(i)", "How it is updated, and how often")
    yield Item(element, None, "(9)(ii)", "How often it is corrected when risks to validity or fairness are found")


def _every(days: int) -> str:
    return "daily" if days == 1 else f"every {days:,} days"


def _local(history: History, dossier: Dossier, fairness: bool) -> str | None:
    """What a deployer's own audit and the latest monitoring audit found."""
    said = []
    if dossier.plan.role == "deployer" and (not fairness or card_figures.by_group(dossier)):
        said.append(f"The figures under “{'Fairness' if fairness else 'Usefulness'}” are a deployer's own.")
    for look in history.looks(dossier.version.version)[-1:]:
        metrics = metrics_of(history.plan_of(look))
        found = [
            f"{metrics[each.criterion.metric].title}: {wording.finding(each)} ({wording.outcome(each)})."
            for each in look.assessment.rulings
            if bool(each.criterion.each) == fairness
        ]
        if found and look.look:
            generated = ", which may be simulated" if look.look.simulated else ""
            said += [f"Production data from {look.look.window}{generated}. Verdict: {look.verdict}.", *found]
    return lines(*said) or None


def _study(dossier: Dossier, principle: Principle, figures: list[Measured]) -> Iterator[Item]:
    assessment, fairness = dossier.assessment, principle == "FairnessEquity"
    metrics = _metrics(dossier)
    rulings = [
        f"{metric.title} {wording.requirement(each)}: {wording.outcome(each)}."
        for each in assessment.rulings
        if (metric := metrics.get(each.criterion.metric))
        and principle == ("FairnessEquity" if each.criterion.each else card_figures.principle_of(metric))
    ]
    audits = [dossier.measurements[name] for name in dict.fromkeys(each.metric.audit for each in figures)]
    invalid = [f"The {name} audit is invalid, and gives no figure." for name in assessment.invalid]
    yield Item("MetricGoal", lines(*rulings) or "The plan sets no limit on these.", title="The plan's criteria")
    if lacking := lines(None if figures else "Nothing was measured.", *invalid, *_absences(figures)):
        yield Item("Interpretation", lacking, title="What is lacking")
    yield Item("TestType", "; ".join(each.title for each in audits) or "None")
    data, process = "TestingDataDescription", "ValidationProcessAndJustification"
    methods = f"By vigil, under an approved plan. The dossier of audit {dossier.audit} has the methods."
    if principle == "UsefulnessUsabilityEfficacy":
        yield from _test_data(dossier)
        yield Item(process, methods, title="How it was audited")
        yield Item(data, None, "(6)(i)", "The source and setting of any external validation")
        yield Item(data, None, "(6)(iii)", "The demographic representativeness of its data")
        yield Item(process, None, "(6)(ii)", "Who carried it out")
        yield Item(process, None, "(6)(iv)", "How it was done")
    elif figures:
        yield Item(data, "The files that the plan froze. The dossier says which each audit read.")
        yield Item(process, methods)
    else:
        yield from map(Item, (data, process))
    if principle == "SafetyReliability":
        yield Item("Interpretation")
    else:
        # The record does not say whether the test data share the training data's source.
        what, same, other = ("Fairness", "(ii)", "(iv)") if fairness else ("Validity", "(i)", "(iii)")
        yield Item("Interpretation", None, f"(7){same}", f"{what} in data from the training data's source")
        yield Item("Interpretation", None, f"(7){other}", f"{what} in data from another source")


def _test_data(dossier: Dossier) -> Iterator[Item]:
    element, data = "TestingDataDescription", dossier.plan.data
    yield Item(element, data.source if data else None, title="Source of the test data")
    if size := dossier.data:
        counts = (counted(size.cases, "cases"), size.patients and counted(size.patients, "patients"))
        outcomes = (f"{heading}: {text}" for heading, text in size.outcomes.items())
        yield Item(element, lines(" of ".join(each for each in counts if each), *outcomes), title="Size")
    stated = data.model_dump(include={"period", "inclusion", "reference_standard"}, exclude_none=True) if data else {}
    yield from (Item(element, text, title=key.replace("_", " ").capitalize()) for key, text in stated.items())


def _absences(figures: list[Measured]) -> Iterator[str]:
    """What the XML, whose results are numbers, would otherwise leave unsaid."""
    if lacking := [each.label for each in figures if each.estimate.value is None]:
        yield f"Withheld, pooled or not estimable: {wording.listing(lacking, 12)}."
    if sum(bool(each.group) for each in figures) == card_figures.MOST_BY_GROUP:
        yield f"At most {card_figures.MOST_BY_GROUP} figures of subgroups are given. The dossier has all."


_RESOURCES = (
    Item("EvaluationReferences", None, "(7)(v)", "Evaluations of its effect on outcomes"),
    *map(Item, ("ClinicalTrial", "PeerReviewedPublications", "ReimbursementStatus", "PatientConsentOrDisclosure")),
)


def _texts(items: Iterable[Item]) -> dict[str, str]:
    paragraphs: dict[str, list[str]] = {}
    for item in items:
        attribute = f" [HTI-1 {item.hti}]" if item.hti else ""
        label = f"{item.title}{attribute}: " if item.title else ""
        paragraphs.setdefault(item.element, []).append(label + (item.text or THEIRS))
    return {element: "\n\n".join(each) for element, each in paragraphs.items()}


def _results(figures: list[Measured]) -> tuple[Result, ...]:
    found = tuple(each.result() for each in figures if each.estimate.value is not None)
    return found or (Result(label=THEIRS, written="{}"),)  # the schema asks for at least one


def _table(items: Iterable[Item]) -> Table:
    return table(
        {"Item": 36, "HTI-1": 9, "Answer": 55}, ((each.name, each.hti, each.text or UNWRITTEN) for each in items)
    )


def _key_metrics(dossier: Dossier, principle: Principle, study: list[Item], figures: list[Measured]) -> Section:
    columns = {"Measure": 72, f"Result, {100 * dossier.plan.confidence:g}% interval": 28}
    return section(PRINCIPLES[principle], table(columns, (each.cells() for each in figures)), _table(study))
