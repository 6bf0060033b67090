"""The periodic report: a vendor's model that was in use for sixty days, and was not watched on all of them."""

import io
import random
import re
import zipfile
from datetime import date, timedelta
from types import SimpleNamespace

import docx
import pytest
from pypdf import PdfReader

from compliance.alerts import service_notices
from compliance.inspection.check import check_pack
from compliance.plan.monitoring import Period
from compliance.records.events import ReportSeal
from compliance.reports.documents.periodic import lay_out
from compliance.reports.periodic import AuditLine, PeriodicReport, gaps, provisions
from evidence.errors import InputError, ServiceError
from evidence.stores.database import now
from flows.alerts import incidents
from flows.documents import fetch
from flows.installation import Installation
from flows.jobs import monitor_due
from flows.periodic.facts import _caveats, _line, _trends, compile_report
from flows.periodic.report import due_period, period_of, report_if_due, write_report
from flows.pipeline.monitoring.run import judge_field
from registry.sources.base import Listing
from tests.support.documents import words_of
from tests.support.field_feed import HEADER, MODEL, day, row, send
from tests.support.follow_up import command, days_later
from tests.support.ledger_stories import tell
from tests.support.pdf_tools import assert_pdf_a3b
from tests.support.portal import empty_site, logged_in
from tests.support.world import Interrupted, World, pages_of
from tests.use_cases.test_inspection_pack import fingerprints_of, renew_checksums, unpacked
from vigil.cli import main
from vigil.documents import change_record
from vigil.follow_up.cases import add_step, open_case
from vigil.inspection.pack import build_pack
from vigil.integrity.stores import verify_ledger
from vigil.integrity.verifying import verify_here
from vigil.portal.app import create_app
from vigil.release import release


def plan(**changes):
    monitoring = {
        "criteria": [{"metric": "field.drift", "at_most": 0.25}],
        "window": 10,
        "reference": {"since": day(90), "until": day(61)},
        "label": "sepsis",
        "features": ["lactate"],
    }
    return {"model": MODEL, "intended_use": "Warns of sepsis.", "role": "deployer", "monitoring": monitoring} | changes


def rows(luck):
    """None came 45 and 44 days ago, and in the last 20 days lactate is in another unit."""
    for ago in set(range(1, 91)) - {45, 44}:
        for n in range(60):
            score, lactate = round(luck.random(), 3), round(luck.uniform(1, 3) * (9 if ago <= 20 else 1), 2)
            facts = {"score": score, "lactate": lactate, "mrn": f"M{ago}-{n}", "sepsis": int(luck.random() < score)}
            yield row(f"r{ago}-{n}", time=f"{day(ago)} 10:00", **facts)


@pytest.fixture(scope="module")
def story(tmp_path_factory, development_keys):
    world = World(tmp_path_factory.mktemp("periodic"), development_keys)
    installation, first, data = world.installation, plan(), HEADER + "".join(rows(random.Random(0)))
    with pytest.MonkeyPatch.context() as patch:
        days_later(patch, -60)
        world.approve(first)
        release(installation, MODEL, "1", by="the test")
        days_later(patch, -5)
        incidents.report(installation, "watcher", service_notices.of_idle_workers())
        days_later(patch, -4)
        incidents.end(installation, "watcher")
    send(installation, data)
    looks = []  # without dossiers, which take seconds to draw
    for until, ran in [(day(ago), ran) for ago, ran in ((51, 50), (41, 34), (21, 13), (11, 11), (1, 0))]:
        with pytest.MonkeyPatch.context() as patch, installation.leases.hold("field") as lease:
            days_later(patch, -ran)
            looks.append(judge_field(installation, lease, installation.history(MODEL), "1", until))
    world.approve(first | {"schedule": {"report": "30 days"}})
    open_case(installation, world.alerts()[-1].id, "the engineer")
    add_step(
        installation, 1, "marked", "the engineer", text="<b>Warnings</b> were missed.", aware_at=f"{day(1)}T09:00Z"
    )
    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="0"):  # noqa: PT012
        patch.setenv("VIGIL_HOME", str(installation.settings.home))
        main(["report", MODEL, "--from", str(day(60)), "--to", str(day(0)), "--by", "the officer"])
    (filed,) = installation.history(MODEL).reports
    pdf = installation.vault.read(filed.file)
    return SimpleNamespace(
        world=world,
        installation=installation,
        looks=looks,
        filed=filed,
        pdf=pdf,
        report=PeriodicReport.model_validate_json(PdfReader(io.BytesIO(pdf)).attachments["report.json"][0]),
    )


def test_the_gaps_are_the_days_that_were_planted(story):
    assert [(each.period.since, each.period.until, each.causes) for each in story.report.gaps] == [
        (day(45), day(44), ("no data",)),
        (day(40), day(31), ("no field audit",)),
        (day(30), day(21), ("audited only afterwards",)),
        (day(11), day(11), ("no field audit",)),
        (day(5), day(4), ("the service was in trouble",)),
        (day(0), day(0), ("no field audit",)),
    ]
    assert "Gaps in monitoring on 26 of 61 days of use" in pages_of(story.pdf)[0]


def test_a_day_that_has_not_ended_is_no_gap_once_an_audit_reaches_it(story):
    look = story.looks[-1].model_copy(update={"at": now() - timedelta(1)})  # on its window's last day
    assert [len(list(gaps({"1": [day(1)]}, [look], {}, (), today))) for today in (day(1), day(0))] == [0, 1]


def test_it_holds_the_trends_cases_amendments_and_provisions(story):
    (drift,) = (each for each in story.report.trends if each.metric == "field.drift")
    assert [found for _, found in drift.points] == [each.assessment.metrics["field.drift"] for each in story.looks]
    assert {"field.volume", "field.auroc"} < {each.metric for each in story.report.trends}
    text = " ".join(pages_of(story.pdf))
    for words in (
        *("2 of 5 monitoring audits failed", "<b>Warnings</b> were missed.", "21 CFR 803.10(a)"),
        "Days between periodic reports: from none to 30",
        *("AI Act Art. 26", "For the deploying organisation to write"),
    ):
        assert words in text
    assert not re.search("PSUR|sales|MDR Art. 8[3-8]|Art. 72|manufacturer to write", text), "it is a deployer's"
    assert not re.search(r"\b(compliant|certified|validated|safe|conforms)\b", text, re.IGNORECASE)


def test_a_plan_that_monitors_nothing_is_no_evidence_of_a_surveillance_plan(story):
    maker = story.report.plan.model_copy(update={"role": "manufacturer"})
    for plan, cited in ((maker, 2), (maker.model_copy(update={"monitoring": None}), 0)):
        assert sum(each.cover == "partial" for each in provisions(plan, ["plans", "gaps"])) == cited


@pytest.mark.parametrize(
    ("told", "alarm"),
    [
        ("1:pass use:1", None),
        ("1:fail use:1", "its verdict is fail"),
        ("1:inconclusive use:1", "its verdict is inconclusive"),
        ("use:1", "it has not been audited"),
        ("1:pass use:1 sign:rejected", "signed it as rejected"),
        ("1:fail use:1 1:pass sign:root-cause", "its verdict is fail"),
    ],
)
def test_page_one_tells_of_a_version_in_use_that_was_not_cleared_whenever_it_was_audited(tmp_path, told, alarm):
    with pytest.MonkeyPatch.context() as patch:
        days_later(patch, -20 * ("root-cause" not in told))  # before the period, but for one that is cleared by its end
        tell(site := empty_site(tmp_path), "m", told)
    content = lay_out(compile_report(site, "m", Period(since=day(9), until=day(0)))).content
    assert (content.tone == "alarm") == ("was in use while not cleared" in content.lead) == bool(alarm)
    assert (alarm or "") in content.lead


def test_a_pack_is_not_sound_without_a_monitoring_audit_that_its_report_lists(story, tmp_path):
    trusted = fingerprints_of(story.world)
    pack = unpacked(story.world, MODEL, tmp_path, evidence=False)
    assert check_pack(pack, trusted).problems == []
    for ledger_or_index in (pack / "ledger.jsonl", pack / "audits.csv"):
        lines = ledger_or_index.read_bytes().splitlines(keepends=True)
        kept = [each for each in lines if not any(look.audit.encode() in each for look in story.looks[-2:])]
        ledger_or_index.write_bytes(b"".join(kept))
    renew_checksums(pack)
    problems = " ".join(check_pack(pack, trusted).problems)
    assert f"lists audit {story.looks[-1].audit} (fail), which the ledger lacks" in problems


def test_a_manufacturers_is_in_the_sections_of_a_psur_and_loses_nothing_of_a_deployers(story):
    maker = story.report.plan.model_copy(update={"role": "manufacturer"})
    covered = tuple(provisions(maker, ["plans", "field", "gaps", "cases"]))
    ours = lay_out(story.report.model_copy(update={"plan": maker, "provisions": covered})).content
    assert [each.title.split()[0] for each in ours.sections[:8]] == [
        *("Executive", "Devices,", "Volume", "Size", "Vigilance", "General", "Specific", "Findings")
    ]
    assert {block.kind for n in (2, 6) for block in ours.sections[n].blocks} == {"to write"}, "sales, and follow-up"
    recorded = {"table", "charts", "bullets"}
    theirs = [b for each in lay_out(story.report).content.sections[:-1] for b in each.blocks if b.kind in recorded]
    assert [block for block in theirs if not any(block in each.blocks for each in ours.sections)] == []
    for words in ("AI Act Art. 72", *(f"MDR Art. {n}" for n in range(83, 89)), "this is not a PSUR"):
        assert words in words_of(ours)


def test_asking_again_gives_the_same_report_and_its_word_copy_has_the_charts(story):
    assert write_report(story.installation, MODEL, story.filed.period, by="another") == story.filed
    copy = docx.Document(io.BytesIO(fetch(story.installation, story.filed, "docx")[1]))
    assert len(copy.inline_shapes) == len(story.report.trends) > 2


def test_it_is_pdf_a_and_known_to_verify_the_ledger_and_the_inspection_pack(story, capsys):
    path = story.installation.vault.location(story.filed.file.key)
    assert_pdf_a3b(path)
    done = command(story.installation.settings.home, capsys, "verify", path)
    assert (done.code, "Periodic monitoring report" in done.out) == (0, True)
    assert verify_here(story.installation, story.pdf[:900] + b"?" + story.pdf[901:]).problems
    assert verify_ledger(story.installation).problems == []
    assert story.filed.file in story.installation.history(MODEL).filed(), "retention extends whatever is filed"
    with build_pack(story.installation, MODEL, "the test").file as file, zipfile.ZipFile(file) as pack:
        assert [pack.read(name) for name in pack.namelist() if name.startswith("reports/")] == [story.pdf]


def test_the_portal_lists_hands_over_and_checks_it(story):
    client = logged_in(create_app(story.installation), "engineer")
    assert story.filed.headline in client.get(f"/models/{MODEL}/documents").text
    (listed,) = client.get(f"/api/v1/models/{MODEL}/reports").json()["items"]
    assert client.get(f"/models/{MODEL}/reports/{listed['report']}").content == story.pdf
    assert story.filed.headline in client.post("/verify", files={"dossier": ("r.pdf", story.pdf)}).text
    assert client.post(f"/models/{MODEL}/reports", data={"since": "2026-02-30", "until": ""}).status_code == 400


def test_use_by_the_registrys_alias_is_counted_from_when_it_was_seen(world, monkeypatch):
    def away(*_):
        raise ServiceError("The registry is away.")

    def aliased(version):
        return lambda *_: [Listing(MODEL, n, "", aliases={"champion"} if n == version else set()) for n in "12"]

    installation, period = world.installation, Period(since=day(40), until=day(1))
    world.approve(plan())
    looks = {30: aliased("1"), 28: away, 26: lambda *_: [], 24: aliased("1"), 20: aliased("2"), 16: aliased(None)}
    for ago, listings in looks.items():
        with monkeypatch.context() as patch:
            days_later(patch, -ago)
            patch.setattr(Installation, "listings", listings)
            assert monitor_due(installation) == []
    report = compile_report(installation, MODEL, period)
    assert [each.version for each in report.aliased] == ["1", "2", None]
    assert [(each.version, each.period.since, each.period.until) for each in report.gaps] == [
        ("1", day(30), day(20)),
        ("2", day(20), day(16)),
    ]
    assert report.headline.startswith("Gaps in monitoring on 15 of ")  # the day of the move is one day
    assert f"first saw the registry's alias “champion” on {day(30)}" in report.caveats[0]
    assert "was seen to mark version 2 as in use" in words_of(lay_out(report).content)


def test_a_day_with_a_prediction_is_one_of_use_although_the_release_was_recorded_later(story):
    period = Period(since=day(70), until=day(56))
    report = compile_report(story.installation, MODEL, period)
    assert report.headline == "Gaps in monitoring on 10 of 15 days of use"
    assert report.caveats[0].endswith("version 1 on 10.")


def test_the_record_of_the_change_tells_of_those_predictions_and_of_the_failures_in_use(story):
    content = change_record.draft(story.installation, story.installation.history(MODEL), "1").content
    assert content.headline == "Went into use without an audit; problems since"
    assert f"predictions by {day(90).day} {day(90):%B %Y}, before it had been audited" in content.lead
    assert "2 of 5 monitoring audits failed" in content.lead


def test_a_failure_after_the_period_is_not_the_periods(story):
    """The drift begins 20 days ago, so the window from then to 11 days ago fails. It reaches one day into this."""

    def report(since, until):
        period = Period(since=day(since), until=day(until))
        return compile_report(story.installation, MODEL, period)

    before, after = report(60, 20), report(19, 0)
    assert [each.verdict for each in before.field_audits] == ["pass"] * 3
    assert "monitoring audits failed" not in words_of(lay_out(before).content)
    assert max(day for trend in before.trends for day, _ in trend.points) == day(21)
    assert all(gap.period.until < day(20) for gap in before.gaps), "that day was watched all the same"
    assert [each.verdict for each in after.field_audits] == ["fail"] * 2
    assert "Of the monitoring audits that failed, 1 also judged days before the period." in after.caveats


def test_it_keeps_no_small_count_and_declares_generated_rows(story):
    report, generated = story.report, story.looks[0].look.model_copy(update={"simulated": True})
    looks = [story.looks[0].model_copy(update={"look": generated})]
    caveats = _caveats(story.installation.history(MODEL), report.period, report.plans, looks, set(), day(700), "")
    assert ["simulated" in " ".join(each) for each in (report.caveats, caveats)] == [False, True]

    history, last = story.installation.history(MODEL), story.looks[-1]
    for count, shown in ((9, None), (10, 10)):
        look = last.model_copy(update={"look": last.look.model_copy(update={"predictions": count})})
        assert _line(history, look).predictions == shown
        assert bool(list(_trends(history, report.plan, [look]))) == bool(shown)


def test_page_one_tells_of_a_failure_in_use_and_counts_no_overruling_as_an_audit(story):
    failed = AuditLine(audit="a", kind="re-audit", at=now(), version="1", plan=1, verdict="fail")
    eased = failed.model_copy(update={"kind": "overruled", "verdict": "pass", "measured": "fail", "unconfirmed": True})
    assert "After overrulings" not in pages_of(story.pdf)[0]
    text = words_of(lay_out(story.report.model_copy(update={"audits": (failed, eased)})).content)
    for words in (
        "A version in use failed",
        "Version audits 1 fail After overrulings or labelling 1 pass",
        "no second signature",
    ):
        assert words in text


def test_later_cases_push_no_incident_off_the_pages_and_no_signal_goes_unsaid(story):
    (marked,) = story.report.cases
    later = [marked.model_copy(update={"case": n, "incident": None, "steps": ()}) for n in range(2, 300)]
    noisy = story.report.field_audits[-1].model_copy(update={"signals": tuple("abcde")})
    busy = story.report.model_copy(update={"cases": (marked, *later), "field_audits": (noisy,)})
    text = words_of(lay_out(busy).content)
    assert all(each in text for each in ("<b>Warnings</b> were missed.", "c The attached report.json has 2 more."))


def test_reports_are_listed_and_copied_at_the_command_line(story, capsys, tmp_path):
    done = command(story.installation.settings.home, capsys, "reports", MODEL, "--download", tmp_path)
    assert (done.code, story.filed.report in done.out) == (0, True)
    word, pdf = sorted(tmp_path.iterdir())
    assert (word.suffix, pdf.read_bytes()) == (".docx", story.pdf)


def test_periods_follow_each_other_and_missed_ones_become_one(story):
    history, today = story.installation.history(MODEL), day(0)

    def due(days):
        period = due_period(history, today + timedelta(days))
        return period and ((period.since - today).days, (period.until - today).days)

    assert [due(30), due(31), due(100)] == [None, (0, 29), (0, 89)]
    history.documents.append(story.filed.model_copy(update={"by": None, "period": Period.ending(day(-29), 30)}))
    assert [due(60), due(61)] == [None, (30, 59)]


def test_an_empty_scheduled_report_is_honest_and_survives_a_crash_while_it_is_filed(world, monkeypatch):
    def die(*_, **__):
        raise Interrupted

    world.approve(plan(schedule={"report": 7}))
    days_later(monkeypatch, 8)
    with monkeypatch.context() as patch:
        patch.setattr(ReportSeal, "append", die)
        with pytest.raises(Interrupted):
            report_if_due(world.installation, MODEL)
    (key,) = world.installation.vault.keys()
    assert verify_ledger(world.installation).problems == []
    assert report_if_due(world.installation, MODEL).file.key == key
    assert report_if_due(world.installation, MODEL) is None
    first_page = pages_of(world.installation.vault.get(key))[0]
    for words in (
        "No version was recorded as in use",
        "No production data were audited",
        "says nothing of how the model did",
    ):
        assert words in first_page


@pytest.mark.parametrize(
    ("since", "until", "message"),
    [
        ("01/02/2025", "2025-03-01", "not a day"),
        ("2025-03-02", "2025-03-01", "ends before it begins"),
        ("2025-03-01", str(date.max), "in the future"),
        ("2001-01-01", str(now().date()), "longer than the limit"),
    ],
)
def test_a_wrong_period_is_refused(since, until, message):
    with pytest.raises(InputError, match=message):
        period_of(since, until)
