"""A person signing a dossier. The signed copy is filed beside the sealed one, which stays as it is."""

from dataclasses import dataclass

from compliance.records import signatures
from compliance.records.events import Decision, RootCause, Signature
from compliance.records.history import History
from compliance.records.signatures import ACTS, APPROVE, REJECT, REVIEW, ROOT_CAUSE, Act
from compliance.records.version_standing import held_back_by, standing_of
from compliance.seal.signature_page.attestation import SIGNATURE_LIMIT, Attestation
from evidence.errors import InputError, suggest
from evidence.stores.database import now
from evidence.stores.leases import Lease
from evidence.stores.objects import Stored
from flows.installation import Installation
from flows.lookup import find_decision
from flows.people import stated_reason, stated_text
from flows.pipeline.handed_in import hand_ins
from flows.pipeline.keys import sealer_of
from vigil.accounts import Permission, actor, confirm_identity

_PENDING = "signing/"
_SPARE = {REVIEW: 3, ROOT_CAUSE: 2, REJECT: 0}
"""The places that each must leave, by default one: a full dossier must not stop an approval, and never a rejection."""


@dataclass(frozen=True)
class Signing:
    """Where a dossier stands."""

    sealed: bool
    signatures: tuple[Signature, ...]
    open_acts: tuple[Act, ...]
    failed_before: tuple[Decision, ...]
    held_back: tuple[Decision, ...]
    """The later passes that rejecting it would hold back too."""


def state_of(history: History, decision: Decision) -> Signing:
    return Signing(
        sealed=decision.audit in history.seals,
        signatures=tuple(history.signatures.get(decision.audit, ())),
        open_acts=tuple(act for act in ACTS.values() if not _refusal(history, decision, act)),
        failed_before=tuple(signatures.failed_before(history, decision)),
        held_back=tuple(held_back_by(history, decision)),
    )


def check_signable(installation: Installation, audit: str, act: str, statement: str | None) -> Decision:
    """Raise `InputError` for whatever would stop the signing, other than the signer."""
    history, decision = find_decision(installation, audit)
    if act not in ACTS:
        raise InputError("Meaning", "this is not one that a signature can have", suggest(act, ACTS))
    if why := _refusal(history, decision, ACTS[act]):
        possible = ", ".join(each.key for each in state_of(history, decision).open_acts)
        otherwise = (
            "Audit it again for a new dossier." if audit in history.seals else "Sign it once its dossier is filed."
        )
        remedy = f"It can be signed as: {possible}." if possible else otherwise
        raise InputError(f"Audit {audit}", why, remedy)
    if not stated_text(statement, "Statement") and ACTS[act].asks_for:
        raise InputError("Statement", "it is empty", f"State {ACTS[act].asks_for}.")
    return decision


def sign(
    installation: Installation, audit: str, act: str, *, username: str, password: str, statement: str | None = None
) -> Signature:
    """Both credentials are asked for each time. Sending the same signature twice gives one."""
    from compliance.seal.sealing import attest  # slow to import, and most readers never sign

    model = check_signable(installation, audit, act, statement).version.model
    signer = confirm_identity(installation, username, password, needs=Permission.SIGN, purpose=f"sign audit {audit}")
    chosen, statement = ACTS[act], stated_text(statement, "Statement")
    with installation.leases.hold(f"signing {audit}") as lease:
        _file_pending(installation, lease, model, audit)
        history, decision = find_decision(installation, audit)
        if decision.review and signer.username in decision.review.by and chosen not in (REVIEW, REJECT):
            raise InputError(
                signer.username, "this verdict rests on your own overruling or labels", "A second officer signs it."
            )
        if chosen not in (REVIEW, REJECT) and signer.username in handed_in_by(installation, history, decision):
            raise InputError(signer.username, "you handed this model in yourself", "A second officer signs it.")
        earlier = history.signatures.get(audit, [])
        said = (signer.username, chosen.subject, chosen.meaning, statement)
        repeated = [(each.by, each.subject, each.meaning, each.statement) for each in earlier[-1:]] == [said]
        # An approval that a rejection of an earlier attempt has overtaken is given anew.
        if repeated and not (chosen is APPROVE and signatures.obstacle(history, decision)):
            return earlier[-1]
        check_signable(installation, audit, act, statement)
        attestation = Attestation(
            name=signer.name,
            username=signer.username,
            at=now(),
            meaning=chosen.meaning,
            subject=chosen.subject,
            statement=statement,
            dossier=history.seals[audit].dossier.sha256,
        )
        unsigned = installation.vault.read(history.current_copy(audit))
        signed = attest(
            unsigned,
            attestation,
            sealer_of(installation),
            installation.settings.timestamp_url,
            spare=_SPARE.get(chosen, 1),
        )
        copy = Stored(
            key=f"{decision.name}.signed-{len(earlier) + 1}.pdf", sha256=installation.keep(signed), size=len(signed)
        )
        facts = attestation.model_dump(exclude={"format", "username"})
        # Set aside first: a copy in the vault that the ledger lacks would look like a ledger cut short.
        pending = Signature(audit=audit, by=signer.username, file=copy, **facts)
        installation.workspace.put(_PENDING + audit, pending.model_dump_json().encode())
        _file_pending(installation, lease, model, audit)
    return installation.history(model).signatures[audit][-1]


def handed_in_by(installation: Installation, history: History, decision: Decision) -> set[str]:
    """Who handed the model in, under any name. They chose what a release audit measured, so they do not approve it."""
    if decision.look:
        return set()
    with installation.database.reading() as connection:
        handed = hand_ins(connection, model=decision.version.model)
    copies = [decision.version, *(each.version for each in history.decisions if each.gave_same_outputs(decision))]
    return {each.username for each in handed if any(map(each.version.has_same_weights, copies))}


def pending_copies(installation: Installation) -> set[str]:
    """The vault's keys for signatures that were given, and cut short before they reached the ledger."""
    found = (installation.workspace.get(key) for key in installation.workspace.keys(_PENDING))
    return {Signature.model_validate_json(data).file.key for data in found if data}


def _refusal(history: History, decision: Decision, act: Act) -> str | None:
    if why := signatures.refusal(history, decision, act):
        return why
    later = held_back_by(history, decision) if act is REJECT and decision.verdict != "pass" else []
    if later and standing_of(history, later[-1].version.version).state == "cleared":
        return f"a later pass has taken its place; to hold that back, reject audit {later[-1].audit}"
    left = SIGNATURE_LIMIT - len(history.signatures.get(decision.audit, ()))
    if left > _SPARE.get(act, 1):
        return None
    return "its dossier's last places are kept for signatures that decide a release" if left else "its dossier is full"


def _file_pending(installation: Installation, lease: Lease, model: str, audit: str) -> None:
    if (data := installation.workspace.get(_PENDING + audit)) is None:
        return
    pending = Signature.model_validate_json(data)
    if all(each.file.key != pending.file.key for each in installation.history(model).signatures.get(audit, ())):
        signed = installation.kept(pending.file.sha256, f"the signed dossier of audit {audit}")
        stored = installation.vault.put(pending.file.key, signed, retain_until=installation.retain_until())
        with installation.database.writing() as connection:
            lease.confirm(connection)
            pending.model_copy(update={"file": stored}).append(connection, model, subject=stored.key)
    installation.workspace.delete(_PENDING + audit)
    installation.discard(pending.file.sha256)


def record_root_cause(installation: Installation, audit: str, *, by: str, statement: str | None) -> RootCause:
    """Records why a failed attempt may be set aside, where there are no accounts and so nobody to sign it."""
    model = check_signable(installation, audit, ROOT_CAUSE.key, statement).version.model
    stated = stated_reason(statement, "Statement") or ""
    cause = RootCause(audit=audit, at=now(), by=actor(installation, by, Permission.SIGN), statement=stated)
    with installation.database.writing() as connection:
        cause.append(connection, model, subject=audit)
    return cause
