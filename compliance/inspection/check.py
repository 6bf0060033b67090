"""Checking an unpacked inspection pack, trusting nothing but the fingerprints of its authorities.

1. The files are those of the list of checksums.
2. Each ledger entry gives its hash, and follows from the one before where that is here.
3. Each file that the ledger lists is here, as it was filed, and no other lies among them.
4. Each sealed file verifies, as in `vigil verify`, and each dossier with its evidence.
5. The ledger agrees with what the sealed files say of it. Anybody can work out a hash, so only this vouches for it.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import datetime
from pathlib import Path, PurePosixPath

from cryptography import x509
from pydantic import TypeAdapter
from pypdf import PdfReader

from compliance.inspection import layout
from compliance.inspection.findings import Findings
from compliance.inspection.layout import Manifest, path_of
from compliance.records.bundle import SIZE_LIMIT
from compliance.records.events import PERIODIC, Seal, Signature, Use
from compliance.records.history import History
from compliance.reports.documents.content import Document
from compliance.reports.dossier import Dossier, PastAudit, PlanApproval
from compliance.reports.periodic import ATTACHMENT, AuditLine, EarlierReport, PeriodicReport
from compliance.seal.authorities import fingerprint, load_trust
from compliance.verify import Verification, verify
from evidence.data.files import read_file
from evidence.errors import InputError, IntegrityError
from evidence.records import sha256
from evidence.records.entries import Entry
from evidence.stores.objects import Stored

_ENTRY = TypeAdapter(Entry)
# Left by merely looking or copying, or by running the verifier.
_LITTER = re.compile(r"(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini|\._[^/]*)|verifier/(.*/)?__pycache__/[^/]*\.pyc")
_ENCLOSED = re.compile(r"README\.txt|other-hashes\.csv|check_ledger\.py|certificates/seal-\d+\.cer|verifier/.*")
_AUTHORITY = re.compile(r"certificates/(timestamp-)?authority-\d+\.cer")
_READ = {layout.MANIFEST, layout.CHECKSUMS, layout.LEDGER, layout.AUTHORITIES, layout.TIMESTAMP_AUTHORITIES}

_NEVER_CHECKED = (
    "That nothing was left out. Other models' entries are not here, so the ledger has gaps. A sealed file shows the "
    "loss of an earlier audit, plan or document, but nothing shows the loss of the latest of a kind, or of a "
    "dossier's last signature.",
    "The ledger's entries that no sealed file names, such as downloads and steps of follow-up, beyond their own "
    "hashes; and the words that describe each entry in ledger.jsonl.",
    "README.txt, other-hashes.csv, check_ledger.py, verifier/ and the seals' certificates, beyond their checksums.",
    "The models and the test data, which are not here, and so whether the observations were truly made.",
    "Whether a certificate has been revoked. Nothing is fetched.",
)


def check_pack(folder: Path, authorities: Sequence[str] = (), timestamp_authorities: Sequence[str] = ()) -> Findings:
    """Both lists are of SHA-256 fingerprints. Without `authorities`, the pack is only checked against itself."""
    for_seals, for_times = _fingerprints(authorities), _fingerprints(timestamp_authorities)
    if not (folder / layout.MANIFEST).is_file():
        remedy = "Give the folder that the zip was unpacked into. Check an older pack's files with `vigil verify`."
        raise InputError(str(folder), f"there is no {layout.MANIFEST} in it", remedy)
    findings = Findings(confirmed=bool(for_seals))
    try:
        _Pack(folder, findings).check(for_seals, for_times)
    except (IntegrityError, InputError) as error:
        findings.problems.append(str(error).partition("\n")[0])
        findings.unchecked.append("All else, as the check could not go on.")
    return findings


def _fingerprints(given: Sequence[str]) -> set[str]:
    found = {re.sub(r"[\s:]", "", each).lower() for each in given}
    if not all(re.fullmatch("[0-9a-f]{64}", each) for each in found):
        remedy = "Give the 64 hexadecimal digits of a certificate's SHA-256, with or without colons."
        raise InputError("--authority or --timestamp-authority", "this is not a fingerprint", remedy)
    return found


class _Pack:
    def __init__(self, folder: Path, findings: Findings) -> None:
        self.folder, self.findings = folder, findings
        self.hashes = dict(_hashes_in(folder))
        self.manifest = self._manifest()
        self.entries: dict[int, Entry] = {}
        self.history = History(self.manifest.model)
        self.trust: list[x509.Certificate] = []
        self.timestamp_trust: list[x509.Certificate] = []
        self.in_the_pack: set[str] = set()
        """The fingerprints of the authorities, trusted or not."""
        self.inspectors_own: set[str] = set()
        self.dated_by_the_ledger = False

    def check(self, for_seals: set[str], for_times: set[str]) -> None:
        findings, evidence = self.findings, self.manifest.evidence
        self.trust = self._trusted(layout.AUTHORITIES, "seals", for_seals, or_all=True)
        self.timestamp_trust = self._trusted(layout.TIMESTAMP_AUTHORITIES, "timestamps", for_times, or_all=False)
        self._note(f"The checksums in {layout.CHECKSUMS}.", list(self._checksums()))
        self._read_ledger()
        filed = layout.from_the_vault(self.history, evidence=evidence)
        self._note(
            "All that the ledger lists is here, and the index, plans and versions follow from it.",
            [*self._strays(filed)],
        )
        for path, stored in filed.items():
            if path.endswith(".pdf") and self._is_here(stored):
                self._check_sealed(path, stored)

        for audit in sorted(self.history.entries.keys() - self.history.seals.keys()):
            findings.unchecked.append(f"Audit {audit}: the ledger has its verdict, but no dossier was filed.")
        if not evidence:
            findings.unchecked.append("The figures and verdicts were not recomputed: this pack has no evidence.")
        findings.unchecked += _NEVER_CHECKED

    def _note(self, sound: str, problems: Sequence[str]) -> None:
        self.findings.problems += problems
        self.findings.checked += [] if problems else [sound]

    def _read(self, path: str) -> bytes:
        if path not in self.hashes:
            raise IntegrityError(f"{path} is missing.")
        return read_file(self.folder / path, SIZE_LIMIT).data

    def _is_here(self, stored: Stored) -> bool:
        return self.hashes.get(path_of(stored)) == stored.sha256

    def _manifest(self) -> Manifest:
        try:
            if json.loads(data := self._read(layout.MANIFEST))["format"] > layout.FORMAT:
                raise IntegrityError("A newer vigil made this pack. Upgrade vigil to check it.")
            return Manifest.model_validate_json(data)
        except (KeyError, TypeError, ValueError):
            raise IntegrityError(f"{layout.MANIFEST} cannot be read.") from None

    def _trusted(self, path: str, use: str, given: set[str], *, or_all: bool) -> list[x509.Certificate]:
        """Each use has its own fingerprints: a public authority for timestamps also certifies strangers' seals."""
        listed = load_trust([self.folder / path]) if path in self.hashes and self._read(path) else []
        self.in_the_pack.update(map(fingerprint, listed))
        for each in listed:
            state = "matches a fingerprint that you gave" if fingerprint(each) in given else "NOT CONFIRMED"
            self.findings.authorities.append(f"For {use}, {state}: {fingerprint(each)} {each.subject.rfc4514_string()}")
        for absent in sorted(given - set(map(fingerprint, listed))):
            self.findings.authorities.append(f"For {use}, given by you but not in the pack: {absent}")
        return [each for each in listed if fingerprint(each) in given or (or_all and not given)]

    def _checksums(self) -> Iterator[str]:
        lines = self._read(layout.CHECKSUMS).decode(errors="replace").splitlines()
        listed = {path: hashed for hashed, _, path in (line.partition("  ") for line in lines)}
        for path, hashed in listed.items():
            if self.hashes.get(path) != hashed:
                yield f"{path} {'does not give its checksum' if path in self.hashes else 'is missing'}."
        for path in sorted(self.hashes.keys() - listed.keys() - {layout.CHECKSUMS}):
            if "/" in path:
                yield f"{path} was added: it has no checksum."
            else:  # such as the zip itself, or the inspector's notes
                self.inspectors_own.add(path)
                self.findings.unchecked.append(f"{path}, which is no part of the pack.")

    def _read_ledger(self) -> None:
        last = None
        for number, line in enumerate(self._read(layout.LEDGER).splitlines(), 1):
            try:
                written = json.loads(line)
                entry = _ENTRY.validate_python({each.name: written[each.name] for each in fields(Entry)})
            except (KeyError, TypeError, ValueError):
                raise IntegrityError(f"Line {number} of {layout.LEDGER} cannot be read.") from None
            if entry.hash != entry.expected_hash():
                raise IntegrityError(f"Ledger entry {entry.position} was changed after it was written.")
            if entry.model != self.manifest.model or (last and entry.position <= last.position):
                raise IntegrityError(f"Ledger entry {entry.position} is another model's, or is out of order.")
            if last and entry.position == last.position + 1 and entry.previous != last.hash:
                raise IntegrityError(f"Ledger entry {entry.position} does not follow from the one before.")
            self.entries[entry.position] = last = entry
        if not self.entries:
            raise IntegrityError(f"{layout.LEDGER} is empty.")
        self.history = History.of(self.manifest.model, self.entries.values())
        self.findings.checked.append(
            f"The hashes of the {len(self.entries):,} ledger entries of {self.manifest.model}."
        )

    def _strays(self, filed: dict[str, Stored]) -> Iterator[str]:
        written = layout.from_the_ledger(self.history, evidence=self.manifest.evidence)
        due = {path: stored.sha256 for path, stored in filed.items()} | {p: sha256(data) for p, data in written.items()}
        for path, hashed in due.items():
            if self.hashes.get(path) != hashed:
                fault = "is not as the ledger has it" if path in self.hashes else "is in the ledger, but missing"
                yield f"{path} {fault}."
        for path in sorted(self.hashes.keys() - due.keys() - _READ - self.inspectors_own):
            if _AUTHORITY.fullmatch(path):  # the README has these imported into a PDF reader
                if self.hashes[path] not in self.in_the_pack:
                    yield f"{path} is not among the pack's authorities."
            elif not _ENCLOSED.fullmatch(path):
                yield f"{path} is not in the ledger."

    def _check_sealed(self, path: str, stored: Stored) -> None:
        seal = next((each for each in self.history.seals.values() if each.dossier == stored), None)
        evidence = self._read(path_of(seal.evidence)) if seal and self._is_here(seal.evidence) else None
        self.dated_by_the_ledger, pdf = False, self._read(path)
        found = verify(pdf, self.trust, evidence, filed=self._filed, timestamp_trust=self.timestamp_trust)
        problems = found.problems or tuple(self._disagreements(found, stored, pdf))
        self._note(f"{path}: {_in_words(found, bool(evidence))}", [f"{path}: {each}" for each in problems])
        if self.dated_by_the_ledger and not problems:
            self.findings.unchecked.append(
                f"{path}: that it was made while its certificate was valid. Only the pack's own ledger says so."
            )

    def _filed(self, pdf: bytes) -> datetime | None:
        """Asked only of a certificate that is not valid now, nor at a trusted timestamp."""
        self.dated_by_the_ledger, hashed = True, sha256(pdf)
        return next((entry.at for entry in self.entries.values() if hashed in entry.body), None)

    def _disagreements(self, found: Verification, stored: Stored, pdf: bytes) -> Iterator[str]:
        if not (sealed := found.dossier or found.document or found.report):
            yield "It is no record of a model."
            return
        entry = self.entries.get(sealed.ledger_position)
        if not entry or entry.hash != sealed.ledger_hash:
            yield f"Ledger entry {sealed.ledger_position}, which it names, is missing or is another."
        filed = {each.sha256 for each in self.history.filed()}
        for hashed in sorted(set(filter(None, _files_named(sealed))) - filed):
            yield f"It names an earlier file that the ledger lacks: {hashed}."
        if found.dossier:
            yield from _of_a_dossier(found, found.dossier, stored, self.history)
        elif stored in _dossiers(self.history):
            yield "The ledger has it as a dossier, which it is not."
        elif found.document:
            yield from _of_a_document(found.document, stored, pdf, self.history)


def _hashes_in(folder: Path) -> Iterator[tuple[str, str]]:
    for path in folder.rglob("*"):
        name = PurePosixPath(path.relative_to(folder).as_posix())
        if path.is_file() and not _LITTER.fullmatch(str(name)):
            try:
                with path.open("rb") as file:
                    yield str(name), hashlib.file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise IntegrityError(f"{name} cannot be read: {error.strerror}.") from None


def _files_named(sealed: Dossier | Document | EarlierReport) -> list[str | None]:
    if isinstance(sealed, Document):
        return [sealed.previous]
    if isinstance(sealed, Dossier):
        return [sealed.previous_dossier, sealed.evidence, sealed.review.dossier if sealed.review else None]
    return [sealed.previous_report, *(each.dossier for each in (*sealed.audits, *sealed.field_audits))]


def _dossiers(history: History) -> dict[Stored, tuple[Seal | None, list[Signature]]]:
    """Each copy of a dossier, with its audit's seal and the signatures that it must bear."""
    copies: dict[Stored, tuple[Seal | None, list[Signature]]] = {s.dossier: (s, []) for s in history.seals.values()}
    for audit, signatures in history.signatures.items():
        copies |= {each.file: (history.seals.get(audit), signatures[:n]) for n, each in enumerate(signatures, 1)}
    return copies


def _of_a_dossier(found: Verification, dossier: Dossier, stored: Stored, history: History) -> Iterator[str]:
    seal, signatures = _dossiers(history).get(stored, (None, []))
    if not seal or (seal.audit, seal.evidence.sha256) != (dossier.audit, dossier.evidence):
        yield f"It is the dossier of audit {dossier.audit}, which the ledger does not say."
    recorded = [each.model_dump(exclude={"audit", "file", "by"}) | {"username": each.by} for each in signatures]
    if recorded != [each.model_dump(exclude={"format"}) for each in found.signatures]:
        yield "Its signatures are not those of the ledger."
    if dossier.approvals != tuple(map(PlanApproval.of, history.approvals[: len(dossier.approvals)])):
        yield "Its approvals of plans are not those of the ledger."
    yield from _unlisted(dossier.history, dossier.uses, history)


def _of_a_document(document: Document, stored: Stored, pdf: bytes, history: History) -> Iterator[str]:
    told = {"kind", "title", "subject", "period", "headline"}
    entries = [(each.report, each.model_dump(include=told)) for each in history.documents if each.file == stored]
    if entries != [(document.id, document.content.model_dump(include=told))]:
        yield f"It is document {document.id}, which the ledger describes otherwise."
    if document.content.kind == PERIODIC:
        report = PeriodicReport.model_validate_json(PdfReader(io.BytesIO(pdf)).attachments[ATTACHMENT][0])
        yield from _unlisted((*report.audits, *report.field_audits), report.uses, history)
        if any(each not in history.signatures.get(each.audit, ()) for each in report.signatures):
            yield "It lists a signature that the ledger lacks."
        if any(each not in history.aliased for each in report.aliased):
            yield "It lists a move of the registry's alias that the ledger lacks."


def _unlisted(audits: Sequence[PastAudit | AuditLine], uses: Sequence[Use], history: History) -> Iterator[str]:
    """What a sealed file lists, and the ledger does not."""
    for listed in audits:
        decision = history.decision(listed.audit)
        same_model = decision and getattr(listed, "fingerprint", decision.fingerprint) == decision.fingerprint
        if not (decision and same_model and decision.verdict == listed.verdict):
            yield f"It lists audit {listed.audit} ({listed.verdict}), which the ledger lacks or gives otherwise."
    if any(use not in history.uses for use in uses):
        yield "It lists a release or withdrawal that the ledger lacks."


def _in_words(found: Verification, recomputed: bool) -> str:
    said = []
    if dossier := found.dossier:
        review = dossier.review and dossier.review.in_brief
        verdict = dossier.verdict + (f" after {review.after} (as measured: {review.measured})" if review else "")
        said.append(f"version {dossier.version.version}, verdict {verdict}{', recomputed' * recomputed}")
    if document := found.document:
        said.append(f"{document.content.title} ({document.content.subject})")
    names = (f"{each.subject}{' (a development certificate)' * each.development}" for each in found.signers)
    said.append(f"sealed by {' and '.join(dict.fromkeys(names))}")
    said += (f"{each.name} {each.meaning} the {each.subject} on {each.time}" for each in found.signatures)
    return f"{'; '.join(said)}."
