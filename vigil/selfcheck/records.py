"""Requirements on what is filed, and on who is told."""

import io
import json
import secrets
import sqlite3
import zipfile
from collections.abc import Callable
from contextlib import closing

from compliance.records.events import Decision
from compliance.reports.attached import Attached
from compliance.reports.dossier import ATTACHMENT
from compliance.reports.drawing.pdf import draw
from compliance.seal.sealing import seal
from compliance.verify import Verification, read_dossier
from flows.pipeline.keys import sealer_of
from vigil import signing
from vigil.accounts import invite
from vigil.accounts.owners import use_link
from vigil.integrity import stores, verifying
from vigil.selfcheck import assistant
from vigil.selfcheck.classifier import REASON, life
from vigil.selfcheck.harness import BY, Harness, KnownAnswer, Requirement, RiskArea, pages_of, refused

Edit = Callable[[bytes], bytes]

_BARE_PAGE = '<style>@font-face { font-family: serif; src: url("font:Inter-Regular.otf") }</style>Verdict: fail'


def _verified(run: Harness, *, pdf: Edit = bytes, evidence: Edit = bytes) -> Verification:
    scratch, bad = (story := run.once(life)).scratch, story.bad
    return verifying.verify_here(scratch.installation, pdf(scratch.dossier(bad)), evidence(scratch.evidence(bad)))


def _soundness(found: Verification) -> str:
    return "not sound" if found.problems else "sound"


def _tampered(name: str, **edits: Edit) -> KnownAnswer:
    return KnownAnswer(name, "not sound", lambda run: _soundness(_verified(run, **edits)))


def _recomputed(run: Harness) -> list[object]:
    found = _verified(run)
    return [_soundness(found), found.dossier and found.dossier.verdict]


def _resealed(run: Harness, sensitivity: float) -> str:
    story = run.once(life)
    dossier, _ = read_dossier(story.scratch.dossier(story.bad))
    data = dossier.model_dump(mode="json")
    data["assessment"]["metrics"]["performance.sensitivity"]["value"] = sensitivity
    pdf = draw(_BARE_PAGE, dossier.issued_at, Attached(ATTACHMENT, "", json.dumps(data).encode()))
    return _soundness(_verified(run, pdf=lambda _: seal(pdf, sealer_of(story.scratch.installation))))


def _one_bit_changed(pdf: bytes) -> bytes:
    """In the comment on the second line, which no reader draws, so that only the seal can tell."""
    place = pdf.index(b"\n%") + 2
    return pdf[:place] + bytes([pdf[place] ^ 1]) + pdf[place + 1 :]


def _one_outcome_changed(bundle: bytes) -> bytes:
    with zipfile.ZipFile(io.BytesIO(bundle)) as old, zipfile.ZipFile(edited := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'"cleared"', b'"flagged"', name.endswith(".jsonl")))
    return edited.getvalue()


def _at_another_installation(run: Harness) -> str:
    story, stranger = run.once(life), run.installation(run.folder / "stranger")
    return _soundness(verifying.verify_here(stranger, story.scratch.dossier(story.bad)))


def _ledger_after(run: Harness, statement: str, *, guarded: bool = False) -> str:
    """Run SQL on a copy of the database, as someone with access to its file could."""
    installation, copy = run.once(life).scratch.installation, run.folder / f"{secrets.token_hex(4)}.db"
    with (
        closing(sqlite3.connect(installation.settings.home / "vigil.db")) as source,
        closing(sqlite3.connect(copy)) as ledger,
    ):
        source.backup(ledger)
        unguard = "" if guarded else "DROP TRIGGER ledger_no_update; DROP TRIGGER ledger_no_delete;"
        try:
            ledger.executescript(unguard + statement)
        except sqlite3.IntegrityError:
            return "refused"
    edited = run.installation(installation.settings.home, VIGIL_DATABASE_URL=f"sqlite:///{copy}")
    return "not sound" if stores.verify_ledger(edited).problems else "sound"


def _ledger(name: str, expected: str, statement: str, *, guarded: bool = False) -> KnownAnswer:
    return KnownAnswer(name, expected, lambda run: _ledger_after(run, statement, guarded=guarded))


def _overwrite(run: Harness) -> None:
    story = run.once(life)
    story.scratch.installation.vault.put(story.repeated.evidence_key, b"other")


def _attempts(run: Harness) -> list[str]:
    story = run.once(life)
    dossier, _ = read_dossier(story.scratch.dossier(story.repeated))
    return [each.verdict for each in dossier.history if each.version == "2"]


def _reason_is_printed(run: Harness) -> bool:
    story = run.once(life)
    return REASON in " ".join(pages_of(story.scratch.dossier(story.repeated)))


def _asked_twice(run: Harness) -> object:
    story = run.once(assistant.attacked)
    return story.asked_again if story.asked_before else "the first run asked nothing"


def _filed_once(run: Harness) -> list[int]:
    story = run.once(assistant.attacked)
    history = story.scratch.history
    return [len(history.decisions), len(history.seals), len(story.scratch.alerts(story.decision))]


def _alerts_of_invalid(run: Harness) -> int:
    scratch, decision = run.once(assistant.silent)
    return len(scratch.alerts(decision))


def _officer(run: Harness) -> str:
    """The password of a new officer."""
    installation, password = run.once(life).scratch.installation, secrets.token_urlsafe()
    link = invite(installation, "officer", "Test Officer", "officer", by=BY)
    use_link(installation, link.rpartition("/")[2], password, "127.0.0.1")
    return password


def _approve(run: Harness, decision: Decision, password: str | None = None) -> None:
    own = run.once(_officer)
    signing.sign(
        run.once(life).scratch.installation, decision.audit, "approved", username="officer", password=password or own
    )


def _signature(run: Harness) -> list[str]:
    story = run.once(life)
    _approve(run, story.good)
    found = verifying.verify_here(story.scratch.installation, story.scratch.dossier(story.good))
    return [_soundness(found), *(f"{each.name} {each.meaning}" for each in found.signatures)]


_FORGERY = "UPDATE ledger SET body = replace(body, '\"fail\"', '\"pass\"')"

RECORDING = RiskArea(
    "Recording",
    "an inspector could be shown a record that was changed, or a regression could go unannounced.",
    (
        Requirement(
            "E1",
            "Each audit ends in a sealed dossier, whose verdict can be recomputed from its evidence alone.",
            "A failing version is audited from its file to the vault, and its dossier verified with its evidence. "
            "Then its data are sealed anew with the true key, so that only recomputing can show a false figure.",
            KnownAnswer("The file, and the verdict in it", "sound, fail", _recomputed),
            KnownAnswer("Sealed anew with its true sensitivity", "sound", lambda run: _resealed(run, 0.6)),
            KnownAnswer("Sealed anew with a better one", "not sound", lambda run: _resealed(run, 0.65)),
        ),
        Requirement(
            "E2",
            "A changed dossier or evidence bundle is detected.",
            "The same two files are verified again, after each of these changes.",
            _tampered("One bit of the PDF", pdf=_one_bit_changed),
            _tampered("Bytes added at its end", pdf=lambda pdf: pdf + b"% added\n"),
            _tampered("One outcome in the bundle", evidence=_one_outcome_changed),
            KnownAnswer("None, but the seal's authority is not trusted", "not sound", _at_another_installation),
        ),
        Requirement(
            "E3",
            "Nothing is rewritten: the ledger and the vault refuse changes, and a forced one is detected.",
            "SQL is run on copies of the ledger, and the result is verified.",
            _ledger("No change", "sound", "", guarded=True),
            _ledger("Changing “fail” to “pass”", "refused", _FORGERY, guarded=True),
            _ledger("The same, with the guards removed", "not sound", _FORGERY),
            _ledger("An entry taken out", "not sound", "DELETE FROM ledger WHERE position = 3"),
            _ledger("The end cut off", "not sound", "DELETE FROM ledger WHERE position > 3"),
            refused("Other bytes under a name in the vault", "already holds", _overwrite),
        ),
        Requirement(
            "E4",
            "A repeated audit is a new record, and its dossier lists the earlier attempts.",
            "The failing version is audited again, with a reason.",
            KnownAnswer("Attempts in the new dossier", "fail, fail", _attempts),
            KnownAnswer("The reason is printed", "yes", _reason_is_printed),
        ),
        Requirement(
            "E5",
            "An interrupted audit resumes from its stored replies, once the model has repeated a sample of them.",
            "A chat audit is stopped between its last reply and its decision, and run again. The server counts calls.",
            KnownAnswer("Calls in the second run", "20", _asked_twice),
            KnownAnswer("Decisions, dossiers, alerts", "1, 1, 1", _filed_once),
        ),
        Requirement(
            "E6",
            "A verdict other than pass records one alert.",
            "The alerts of three audits are counted. None is sent.",
            KnownAnswer("After a pass", "0", lambda run: len(run.once(life).scratch.alerts(run.once(life).good))),
            KnownAnswer("After a fail", "1", lambda run: len(run.once(life).scratch.alerts(run.once(life).bad))),
            KnownAnswer("After an invalid audit", "1", _alerts_of_invalid),
        ),
        Requirement(
            "E7",
            "A signature takes the signer's password, and binds name and meaning to the dossier.",
            "An officer's account is made, and approves dossiers.",
            refused(
                "With a wrong password", "password", lambda run: _approve(run, run.once(life).good, "not the password")
            ),
            refused("A version that failed", "fail", lambda run: _approve(run, run.once(life).repeated)),
            KnownAnswer("A version that passed, then verified", "sound, Test Officer approved", _signature),
        ),
    ),
)
