"""The periodic report as a document. A manufacturer's is in the sections of a PSUR (MDCG 2022-21, Annex I)."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from compliance.gate import wording
from compliance.records import clocks
from compliance.records.cases import Case
from compliance.records.events import PERIODIC, PERIODIC_TITLE, AliasSeen, Use
from compliance.reports.attached import Attached
from compliance.reports.documents import cells
from compliance.reports.documents.cells import (
    ROWS,
    absent,
    counted,
    cut,
    latest,
    noted,
    outcome,
    sentence,
    strong,
    tally,
)
from compliance.reports.documents.content import (
    Block,
    Bullets,
    Cell,
    Charts,
    Content,
    Draft,
    Heading,
    Section,
    ToWrite,
    code,
    day,
    facts,
    moment,
    note,
    section,
    table,
)
from compliance.reports.documents.device import device_facts
from compliance.reports.periodic import ATTACHMENT, AuditLine, PeriodicReport, ReportTrend
from evidence.records.exhibits import Axis, Lines, Mark, Series

_ALL = f"the attached {ATTACHMENT}"

Blocks = Iterator[Block | str]


def lay_out(report: PeriodicReport) -> Draft:
    parts = _for_a_deployer(report) if report.plan.role == "deployer" else _as_a_psur(report)
    parts["versions"] = section("Versions, audits and signatures", *_versions(report))
    parts["plans"] = section("Plans and amendments", *_plans(report))
    numbers = {name: number for number, name in enumerate(parts, 1)}
    provisions = [section("Provisions, and what is left out", *_provisions(report, numbers))]
    alarms = list(_alarms(report))
    changed = ["An endpoint in use changed under the same name."] if report.changes else []
    close = (
        "This report lists what was recorded, and gives no verdict of its own."
        if report.audits or report.field_audits or report.cases
        else "Nothing was audited or followed up. That says nothing of how the model did."
    )
    content = Content(
        kind=PERIODIC,
        title=PERIODIC_TITLE,
        model=report.model,
        subject=str(report.period),
        period=report.period,
        author=cells.author_of(report.plan),
        headline=report.headline,
        tone="alarm" if alarms else "warning" if report.gaps or changed else "neutral",
        lead=" ".join([*alarms, *changed, close]),
        facts=facts(*_overview(report)).rows,
        caveats=report.caveats,
        sections=(*parts.values(), *(provisions if report.provisions else ())),
    )
    data = report.model_dump_json(indent=1).encode()
    return Draft(content, (Attached(ATTACHMENT, "All that the period's record holds", data),))


def _as_a_psur(report: PeriodicReport) -> dict[str, Section]:
    """By the names that provisions know them by."""
    return {
        "gaps": section(
            "Executive summary",
            Heading(text="Gaps in monitoring"),
            *_gaps(report),
            ToWrite(
                what="whether the balance of benefit and risk has changed, and the state of the last PSUR's actions."
            ),
        ),
        "device": section(
            "Devices, intended uses and grouping",
            device_facts(report.plan),
            ToWrite(what="the Basic UDI-DI, the notified body and certificate, and any devices grouped with this one."),
        ),
        "sales": section("Volume of sales", ToWrite(what="sales or installations, by year and region.")),
        "population": section(
            "Size and characteristics of the population",
            *_population(report),
            ToWrite(what="the population at all sites, by year and region, and how it compares with the intended one."),
        ),
        "cases": section(
            "Vigilance",
            ToWrite(what="serious incidents in IMDRF terms, trend reports, and field safety corrective actions."),
            Heading(text="Follow-up cases, and the actions taken"),
            *_cases(report),
            ToWrite(what="corrective and preventive actions that were not recorded in vigil."),
        ),
        "field": section(
            "General post-market surveillance",
            Heading(text="Monitoring of production data"),
            *_field(report),
            Heading(text="Other sources"),
            ToWrite(what="feedback and complaints, the literature, databases and registries, and similar devices."),
        ),
        "follow-up": section(
            "Specific post-market clinical follow-up", ToWrite(what="the findings of clinical follow-up studies.")
        ),
        "findings": section(
            "Findings and conclusions",
            *_findings(report),
            ToWrite(what="whether the data suffice, any new risk or benefit, the conclusion, and the actions to take."),
        ),
    }


def _for_a_deployer(report: PeriodicReport) -> dict[str, Section]:
    return {
        "gaps": section("Gaps in monitoring", *_gaps(report)),
        "device": section("The model and its use here", device_facts(report.plan), *_population(report)),
        "field": section("Monitoring of production data", *_field(report)),
        "cases": section(
            "Follow-up cases",
            *_cases(report),
            ToWrite(what="what the manufacturer or an authority was told, and when, if anything."),
        ),
        "findings": section(
            "Findings and conclusions", *_findings(report), ToWrite(what="whether use goes on, and on what conditions.")
        ),
    }


def _alarms(report: PeriodicReport) -> Iterator[str]:
    if failed := sum(each.verdict == "fail" for each in report.field_audits):
        yield f"{failed:,} of {counted(len(report.field_audits), 'monitoring audits')} failed."
    if any(e.kind != "release" and e.verdict == "fail" and e.version in report.days_in_use for e in report.audits):
        yield "A version in use failed when it was judged again."
    last = {each.version: each for each in report.audits if each.version in report.days_in_use}
    if any(each.kind == "release" and each.verdict == "fail" for each in last.values()):
        yield "A version that was in use failed its audit for release."
    for version, why in list(report.uncleared.items())[-3:]:
        yield f"Version {cut(version, 30)} was in use while not cleared for release: {cut(why, 200)}."
    if earlier := [cut(each, 30) for each in report.uncleared][:-3]:
        yield f"So was version {wording.listing(earlier)}."
    if incidents := sum(each.incident is not None for each in report.cases):
        yield f"Marked as a possible serious incident: {counted(incidents, 'follow-up cases')}."


def _overview(report: PeriodicReport) -> Iterator[tuple[str, Cell | None]]:
    used = [f"version {cut(version, 30)}, {counted(days, 'days')}" for version, days in report.days_in_use.items()]
    shown = "; ".join([*used[-6:], *(["and earlier ones"] if used[6:] else [])]) or "none recorded"
    yield "Intended use", report.plan.stated_use and cut(report.plan.stated_use, 260)
    yield "Manufacturer", report.plan.manufacturer and cut(report.plan.manufacturer, 120)
    yield "In use", shown[0].upper() + shown[1:]
    yield "Monitoring audits", tally(each.verdict for each in report.field_audits)
    yield "Version audits", tally(each.verdict for each in report.audits if not each.measured)
    if reviewed := [each.verdict for each in report.audits if each.measured]:
        yield "After overrulings or labelling", tally(reviewed)
    unanswered = f"{report.alerts:,} raised; {report.alerts_unanswered:,} not acknowledged when this was written"
    yield "Alerts", unanswered if report.alerts else "None"
    still_open = f"{sum(not each.closed_at for each in report.cases):,} still open at the period's end"
    yield "Follow-up", f"{counted(len(report.cases), 'cases')}; {still_open}" if report.cases else "No case"
    yield "Plans in force", cut(", ".join(str(each.number) for each in report.plans), 100) or "None"


def _gaps(report: PeriodicReport) -> Blocks:
    if not report.gaps:
        yield (
            "There was none." if report.days_in_use else "No version was recorded as in use, so no gap can be counted."
        )
    rows = [
        (
            strong(gap.version),
            str(gap.period) if gap.days > 1 else day(gap.period.since),
            sentence("; ".join(gap.causes).replace("field", "monitoring")),
            f"{gap.days:,}",
        )
        for gap in report.gaps
    ]
    yield from latest({"Version": 14, "When": 40, "Why": 38, "Days": 8}, rows, rest=_ALL)
    troubles = [
        (each.title, moment(each.since), moment(each.until) if each.until else "Not over when this was written")
        for each in report.troubles
    ]
    yield from latest({"Trouble of the service": 46, "From": 27, "To": 27}, troubles, rest=_ALL)
    yield note(
        "A gap is a day (UTC) on which a version was recorded as in use or made a prediction, and no valid monitoring "
        "audit covered the whole of it in time, or no prediction of that day has arrived, or the monitoring itself was "
        "in trouble. An audit is in time up to a week after its window's end. Page one counts each day once."
    )


def _population(report: PeriodicReport) -> Blocks:
    last = {each.version: each for each in report.field_audits if each.verdict != "invalid"}
    if not last:
        yield "No valid monitoring audit ended in this period, so nothing is known here of the patients."
        return
    rows = ((strong(version), str(e.window), _predictions(e), e.audit) for version, e in last.items())
    yield table({"Version": 12, "Last valid window": 46, "Predictions": 18, "Audit": 24}, rows)
    yield note(
        "These are the predictions that reached vigil, and a patient may have several. Windows may overlap, so they "
        "are not added up. The audit's dossier gives any subgroups."
    )


def _predictions(line: AuditLine) -> str:
    return "a few patients’" if line.predictions is None else wording.about(line.predictions)


def _field(report: PeriodicReport) -> Blocks:
    if not (audits := report.field_audits):
        yield "No monitoring audit ended in this period."
        return
    yield "The monitoring audits whose windows end in the period. Each has its own dossier, with its subgroups."
    if charts := tuple(_chart(each) for each in report.trends if len(each.points) > 1):
        yield Charts(charts=charts)
        yield note(
            "Windows may overlap, so neighbouring points are not independent. Bars and bands are the confidence "
            "intervals, and dashed lines the limits of the period's last plan."
        )
    single = (
        (strong(e.version), e.title, day(at), wording.figure(found), ", ".join(map(wording.limit_text, e.limits)))
        for e in report.trends
        if len(e.points) == 1
        for at, found in e.points
    )
    yield table({"Version": 10, "Measured once": 34, "Window's end": 19, "Result": 27, "Limit": 10}, single)
    notable = [each for each in audits if len(audits) <= 15 or each.verdict != "pass" or each.signals]
    rows = [
        (
            strong(each.version),
            noted(str(each.window), *(cut(signal, 240) for signal in each.signals[:3]), _more(each.signals[3:])),
            each.audit,
            _predictions(each),
            outcome(each.verdict),
        )
        for each in notable
    ]
    yield from latest({"Version": 10, "Window": 39, "Audit": 23, "Predictions": 14, "Verdict": 14}, rows, rest=_ALL)
    if quiet := len(audits) - len(notable):
        yield note(f"Those that passed with nothing to note ({quiet:,}) are listed in {_ALL} alone.")


def _more(left_out: Sequence[str]) -> str | None:
    return f"The attached {ATTACHMENT} has {len(left_out):,} more." if left_out else None


def _chart(trend: ReportTrend) -> Lines:
    points = [(at.toordinal(), estimate) for at, estimate in trend.points]
    first, last = points[0][0], points[-1][0]
    margin = max(1, (last - first) * 0.08)
    ticks = {round(first + (last - first) * n / 3) for n in range(4)}
    return Lines(
        title=f"{trend.title}, version {trend.version}",
        x=Axis(
            label="Last day of the window",
            low=first - margin,
            high=last + margin,
            ticks=tuple(Mark(at=at, label=f"{date.fromordinal(at):%d %b %y}".lstrip("0")) for at in sorted(ticks)),
        ),
        y=Axis(label=trend.title, references=tuple(Mark(at=limit, label="limit") for limit in trend.limits)),
        series=(
            Series(
                name=trend.title,
                points=tuple((at, each.value) for at, each in points),
                band=tuple((at, e.low, e.high) for at, e in points if e.low is not None and e.high is not None),
                draw="both" if len(points) <= 30 else "line",
            ),
        ),
    )


def _cases(report: PeriodicReport) -> Blocks:
    if not report.cases:
        yield "No case was open in this period."
        return
    yield "What people did about alerts: each case that was open at any time in the period, as it stood at its end."
    for case in (*(each for each in report.cases[:-ROWS] if each.incident), *report.cases[-ROWS:]):
        yield from _case(case)
    if report.cases[ROWS:]:
        yield note(f"These are the last {ROWS} of {len(report.cases):,}, and any possible incident; {_ALL} has all.")
    if any(each.incident for each in report.cases):
        yield note(f"{clocks.NO_REPORT} {clocks.COUNTING}")


def _case(case: Case) -> Blocks:
    yield Heading(text=f"Case {case.case}: {case.source.title} ({case.stage}; owner: {case.owner})", minor=True)
    rows = [
        (
            noted(moment(step.at), step.by + ("" if step.authenticated else ", a name that was not checked")),
            f"{step.words}. {step.text or ''}".strip(),
        )
        for step in case.steps
    ]
    yield from latest({"When": 30, "What": 70}, rows, rest=_ALL)
    if limits := [f"{each.source}, {day(each.due) if each.due else each.limit}" for each in case.clocks]:
        yield note(f"Limits that may apply: {'; '.join(limits)}.")


def _findings(report: PeriodicReport) -> Blocks:
    undecided = [each.verdict for each in report.field_audits if each.verdict in {"inconclusive", "invalid"}]
    steps = [step for case in report.cases for step in case.steps if step.at.date() >= report.period.since]
    taken = {
        "releases": sum(each.action == "release" for each in report.uses),
        "withdrawals": sum(each.action == "withdraw" for each in report.uses),
        "plan amendments": sum(each.number > 1 and each.at.date() >= report.period.since for each in report.plans),
        "follow-up actions": sum(step.action == "acted" for step in steps),
    }
    observed = any(each.verdict != "invalid" for each in report.field_audits)
    quiet = "No monitoring audit failed." if observed else "Nothing: no production data were audited."
    unsettled = f" Monitoring audits that settled nothing: {tally(undecided)}." if undecided else ""
    yield facts(
        ("Validity of the data", f"{report.headline}.{unsettled} The caveats on page one apply."),
        ("Found", " ".join(_alarms(report)) or quiet),
        ("Actions recorded", ", ".join(counted(n, what) for what, n in taken.items() if n) or "None"),
    )


def _versions(report: PeriodicReport) -> Blocks:
    if not report.audits:
        yield "No version was audited in this period."
    rows = [
        (
            strong(each.version),
            noted(day(each.at), each.audit),
            str(each.plan),
            noted("Before release" if each.kind == "release" else each.kind.capitalize(), cut(each.note or "", 200)),
            outcome(
                each.verdict,
                each.measured and f"as measured: {each.measured}",
                "no second signature" if each.unconfirmed else None,
                None if each.dossier else "no dossier filed",
            ),
        )
        for each in report.audits
    ]
    yield from latest({"Version": 11, "Audit": 23, "Plan": 7, "Why": 41, "Verdict": 18}, rows, rest=_ALL)
    moves: list[Use | AliasSeen] = [*report.uses, *report.aliased]
    if moves := sorted(moves, key=lambda each: each.at):
        yield Heading(text="Releases and withdrawals")
        yield from latest({"When": 20, "What": 80}, [(day(each.at), each.describe()) for each in moves], rest=_ALL)
    if report.probes:
        yield Heading(text="The daily probe of endpoints")
        yield (
            f"It ran {counted(sum(report.probes.values()), 'times')}. Changes seen: {len(report.changes)}. "
            f"Days without an answer: {report.probes.get('no answer', 0)}."
        )
        yield from latest({"When": 20, "What": 80}, [(day(e.at), e.describe()) for e in report.changes], rest=_ALL)
    yield Heading(text="Signatures on dossiers")
    yield from (
        cells.signatures(report.signatures, rest=_ALL) if report.signatures else ["None was given in this period."]
    )


def _plans(report: PeriodicReport) -> Blocks:
    if not report.plans:
        yield "No plan was in force."
        return
    for each in report.plans[-ROWS:]:
        signed = ", by electronic signature" if each.signed else ""
        yield Heading(text=f"Plan {each.number}, approved by {each.by} on {day(each.at)}{signed}", minor=True)
        reason = [("Reason for the amendment", each.reason or absent("None was given"))] if each.number > 1 else []
        yield facts(*reason, ("Hash", code(each.digest)))
        changes = [
            cut(line.replace("`", ""), 300) for line in (*map(sentence, each.loosenings), *each.differences[:20])
        ]
        yield Bullets(items=tuple(filter(None, (*changes, _more(each.differences[20:])))))
    yield Heading(text="What the last plan asks for", minor=True)
    yield facts(*cells.surveillance(report.plan, report.titles))


def _provisions(report: PeriodicReport, numbers: Mapping[str, int]) -> Blocks:
    ai_act = f" On the AI Act: {report.provisions_note}" if report.provisions_note else ""
    yield (
        "Each row names the sections that are relevant to a provision. “Partial” means that some of the input is here. "
        "It says neither that the results were good nor that a provision is satisfied. The summaries describe the law "
        f"on {day(report.provisions_as_of)} and are not legal advice.{ai_act}"
    )
    rows = (
        (
            strong(each.citation, "Law" if each.in_plan else "Law; not among the plan's duties"),
            each.asks,
            ", ".join(f"§{n}" for n in sorted(numbers[name] for name in each.sections)) or absent("No evidence"),
            each.leaves_out,
            "Partial" if each.cover == "partial" else absent(each.cover.capitalize()),
        )
        for each in report.provisions
    )
    yield table({"Provision": 19, "What it asks for": 29, "Sections": 12, "What is left out": 31, "Cover": 9}, rows)
