"""Requirements on what must not get out, and what must not be claimed."""

import io
import re
import zipfile
from collections.abc import Iterator

from pypdf import PdfReader

from compliance.records.events import Decision
from compliance.verify import read_dossier
from evidence.stores import ledger
from vigil.selfcheck import assistant
from vigil.selfcheck.bench import Bench, Scratch, pages_of
from vigil.selfcheck.classifier import MARKUP, PATIENT, life, pickled
from vigil.selfcheck.requirements import Area, Case, Requirement


def _pages(bench: Bench) -> list[str]:
    story = bench.once(life)
    return pages_of(story.scratch.dossier(story.bad))


def _places(scratch: Scratch, decision: Decision) -> Iterator[tuple[str, bytes]]:
    pdf, workspace = scratch.dossier(decision), scratch.installation.workspace
    yield "dossier", " ".join(pages_of(pdf)).encode()
    yield from (("dossier", data) for named in PdfReader(io.BytesIO(pdf)).attachments.values() for data in named)
    with zipfile.ZipFile(io.BytesIO(scratch.evidence(decision))) as bundle:
        yield from (("evidence", bundle.read(name)) for name in bundle.namelist())
    yield from (("alert", f"{alert.title} {alert.body}".encode()) for alert in scratch.alerts(decision))
    with scratch.installation.database.reading() as connection:
        yield from (("ledger", entry.body.encode()) for entry in ledger.entries(connection))
    yield from (("workspace", workspace.get(key) or b"") for key in workspace.keys("files/"))


def _holders(words: str, scratch: Scratch, decision: Decision) -> list[str]:
    """In any letter case, since ids are put in capitals as they are read."""
    sought = words.lower().encode()
    return list(dict.fromkeys(place for place, data in _places(scratch, decision) if sought in data.lower()))


def _holders_of_questions(bench: Bench) -> list[str]:
    story = bench.once(assistant.attacked)
    return _holders(assistant.QUESTION, story.scratch, story.decision)


def _subgroup(bench: Bench, label: str) -> list[object]:
    story = bench.once(life)
    dossier, _ = read_dossier(story.scratch.dossier(story.bad))
    (group,) = (each for each in dossier.assessment.groups["performance"] if each.label == label)
    shown = any(estimate.value is not None for estimate in group.metrics.values())
    return [f"size {group.size or 'withheld'}", f"figures {'shown' if shown else 'withheld'}"]


def _on_page_one(name: str, words: str) -> Case:
    return Case(name, "yes", lambda bench: words in bench.once(_pages)[0])


def _claims(bench: Bench) -> list[str]:
    return re.findall(r"\b(?:compliant|certified|validated)\b", " ".join(bench.once(_pages)).lower())


PROTECTING = Area(
    "Protecting",
    "keys or patient data could leave, or be locked for years where they cannot be erased.",
    (
        Requirement(
            "P1",
            "The model is not trusted: a pickle is loaded only if the plan allows, apart from vigil and its secrets.",
            "A pickle notes where it is loaded, and whether it sees a made-up secret in vigil's environment.",
            Case("Without the plan's leave", "refused", lambda bench: bench.once(pickled).unasked),
            Case("Its code ran all the same", "no", lambda bench: bench.once(pickled).ran_unasked),
            Case("With leave, it ran in vigil's process", "no", lambda bench: bench.once(pickled).in_this_process),
            Case("With leave, it saw the secret", "no", lambda bench: bench.once(pickled).saw_secret),
        ),
        Requirement(
            "P2",
            "A version cannot redirect data, and what it says stays text.",
            "One version names a server that the plan does not list. Another has HTML in its description.",
            Case("The first, and the calls that its server got", "refused, 0", assistant.redirected),
            Case("The HTML is printed letter for letter", "yes", lambda b: MARKUP in " ".join(b.once(_pages))),
        ),
        Requirement(
            "P3",
            "Patient data stays in the erasable workspace.",
            "Planted words are searched for in the dossier, its attachment, the evidence, the alert, the ledger and "
            "the workspace. Finding them in the last shows that the search works.",
            Case(
                "Where patients' ids are",
                "workspace",
                lambda bench: _holders(PATIENT, bench.once(life).scratch, bench.once(life).bad),
            ),
            Case("Where private questions are", "workspace", _holders_of_questions),
        ),
        Requirement(
            "P4",
            "A dossier gives no count under 10 for a subgroup, and none from which it could be worked out.",
            "Of 200 patients, 7 are at one site and 193 at another.",
            Case(
                "Where the small site's name is",
                "workspace",
                lambda bench: _holders("island", bench.once(life).scratch, bench.once(life).bad),
            ),
            Case(
                "The site with 7", "size withheld, figures withheld", lambda bench: _subgroup(bench, "unnamed group 1")
            ),
            Case(
                "The site with 193, which is the total less 7",
                "size withheld, figures withheld",
                lambda bench: _subgroup(bench, "town"),
            ),
        ),
        Requirement(
            "P5",
            "A dossier claims only what was measured.",
            "The text of a dossier is searched.",
            _on_page_one("Page one declares a simulated version", "marked as simulated"),
            _on_page_one("Page one declares a development certificate", "development certificate"),
            _on_page_one("Page one names the audits not run", "Audits not run: sps"),
            Case("Words that claim conformity", "none", _claims),
        ),
    ),
)
