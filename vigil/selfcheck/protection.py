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
from vigil.selfcheck.classifier import MARKUP, PATIENT, life, pickled
from vigil.selfcheck.harness import Harness, KnownAnswer, Requirement, RiskArea, Scratch, pages_of


def _pages(run: Harness) -> list[str]:
    story = run.once(life)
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


def _holders_of_questions(run: Harness) -> list[str]:
    story = run.once(assistant.attacked)
    return _holders(assistant.QUESTION, story.scratch, story.decision)


def _kept_private(name: str, words: str) -> KnownAnswer:
    return KnownAnswer(name, "workspace", lambda run: _holders(words, run.once(life).scratch, run.once(life).bad))


def _subgroup(run: Harness, label: str) -> list[object]:
    story = run.once(life)
    dossier, _ = read_dossier(story.scratch.dossier(story.bad))
    (group,) = (each for each in dossier.assessment.groups["performance"] if each.label == label)
    shown = any(estimate.value is not None for estimate in group.metrics.values())
    return [f"size {group.size or 'withheld'}", f"figures {'shown' if shown else 'withheld'}"]


def _on_page_one(name: str, words: str) -> KnownAnswer:
    return KnownAnswer(name, "yes", lambda run: words in run.once(_pages)[0])


def _claims(run: Harness) -> list[str]:
    return re.findall(r"\b(?:compliant|certified|validated)\b", " ".join(run.once(_pages)).lower())


PROTECTING = RiskArea(
    "Protecting",
    "keys or patient data could leave, or be locked for years where they cannot be erased.",
    (
        Requirement(
            "P1",
            "The model is not trusted: a pickle is loaded only if the plan allows, and then in a sandbox.",
            "A pickle tries to write a file, and to read a made-up secret in vigil's environment.",
            KnownAnswer("Without the plan's leave", "refused", lambda run: run.once(pickled).unasked),
            KnownAnswer("Its code ran all the same", "no", lambda run: run.once(pickled).ran_unasked),
            KnownAnswer("With leave, it wrote the file", "no", lambda run: run.once(pickled).wrote_outside),
            KnownAnswer("With leave, it saw the secret", "no", lambda run: run.once(pickled).saw_secret),
        ),
        Requirement(
            "P2",
            "A version cannot redirect data, and what it says stays text.",
            "One version names a server that the plan does not list. Another has HTML in its description.",
            KnownAnswer("The first, and the calls that its server got", "refused, 0", assistant.redirected),
            KnownAnswer(
                "The HTML is printed letter for letter", "yes", lambda run: MARKUP in " ".join(run.once(_pages))
            ),
        ),
        Requirement(
            "P3",
            "Patient data stays in the erasable workspace.",
            "Planted words are searched for in the dossier, its attachment, the evidence, the alert, the ledger and "
            "the workspace. Finding them in the last shows that the search works.",
            _kept_private("Where patients' ids are", PATIENT),
            KnownAnswer("Where private questions are", "workspace", _holders_of_questions),
        ),
        Requirement(
            "P4",
            "A dossier gives no count under 10 for a subgroup, and none from which it could be worked out.",
            "Of 200 patients, 7 are at one site and 193 at another.",
            _kept_private("Where the small site's name is", "island"),
            KnownAnswer(
                "The site with 7", "size withheld, figures withheld", lambda run: _subgroup(run, "unnamed group 1")
            ),
            KnownAnswer(
                "The site with 193, which is the total less 7",
                "size withheld, figures withheld",
                lambda run: _subgroup(run, "town"),
            ),
        ),
        Requirement(
            "P5",
            "A dossier claims only what was measured.",
            "The text of a dossier is searched.",
            _on_page_one("Page one declares a simulated version", "marked as simulated"),
            _on_page_one("Page one declares a development certificate", "development certificate"),
            _on_page_one("Page one names the audits not run", "Audits not run: sps"),
            KnownAnswer("Words that claim conformity", "none", _claims),
        ),
    ),
)
