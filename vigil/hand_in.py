"""Handing a version in without a registry. What can be refused without running anything is refused at once."""

from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import Connection

from compliance.records.events import Approval
from compliance.records.history import History
from evidence.data.documents import Document, parse_yaml
from evidence.errors import InputError
from evidence.records import Record, Source
from evidence.records.data_spec import TABLE_LIMIT
from evidence.records.versions import Artifact, Predictions, Version
from evidence.stores.database import now
from flows.installation import Installation
from flows.lookup import known_history
from flows.people import stated_reason, stated_text
from flows.pipeline import runs
from flows.pipeline.handed_in import HandIn, hand_ins
from flows.pipeline.intake import check_allowed, enqueue
from flows.pipeline.runs import HANDED_IN
from flows.uploads import Upload
from registry.sources.base import Submission
from registry.sources.versions.model_files import format_of
from registry.sources.versions.version_file import read_facts
from vigil.accounts import Permission, Person, actor

_MORE = ("components", "simulated", "activation", "preprocess", "endpoint")


class Stated(Record):
    """What is said of a version. The keys are those of a version's file, and an empty one is left out."""

    version: str = ""
    change: str = ""
    modification: str = ""
    threshold: str = ""
    output: str = ""
    """The model's output or class that is the score; one on each line."""
    score: str = ""
    """The column of predictions. With no file, one of the plan's test table."""
    id: str = ""
    """The column by which rows are matched to those of the test table."""
    more: str = ""
    """YAML, for the keys that have no field here."""
    reason: str = ""
    """To have the same version audited anew, as `vigil audit --again`."""


def hand_in(installation: Installation, model: str, stated: Stated, files: Mapping[str, Upload], *, by: Person) -> str:
    """Leave a version for the service, and give its audit's id. `files` go by their keys, such as `artifact`."""
    who, reason = actor(installation, by, Permission.SUBMIT), stated_reason(stated.reason, "Why it is audited again")
    approval = known_history(installation, model).approvals[-1]
    version, source = _read(approval, stated, files)
    check_allowed(approval.plan, version, f"{model} version {version.version}")
    if any(each.version == version.version for each in installation.listings(model)):
        raise _taken(version, "the registry has a version of this name")
    _check_files(installation, approval, version, files)

    def record(connection: Connection, audit: str) -> None:
        _check_free(connection, version)
        handed = HandIn(audit=audit, at=now(), by=who, username=by.username, version=version, source=source)
        handed.append(connection, model, subject=audit)

    with installation.leases.hold(f"hand-in {model}"):
        with installation.database.reading() as connection:
            _check_free(connection, version)
        for upload in files.values():
            installation.keep_pieces(upload.sha256, upload.pieces())
        history, submission = installation.history(model), Submission(version, HANDED_IN + source)
        again = bool(reason and history.latest(version.version))
        return enqueue(installation, submission, history, again=again, reason=reason if again else None, also=record)


def audit_again(installation: Installation, model: str, version: str, reason: str, *, by: Person) -> str:
    """Leave a version that was handed in for another audit, as it is. Who asks chooses nothing, so may still sign."""
    who, place = actor(installation, by, Permission.SUBMIT), "Why it is audited again"
    if not (why := stated_reason(reason, place)):
        raise InputError(place, "no reason is given", "Give one. The new dossier prints it.")
    with installation.leases.hold(f"hand-in {model}"):
        history = known_history(installation, model)
        latest = history.latest(version)
        with installation.database.reading() as connection:
            handed = [each for each in hand_ins(connection, model=model) if each.version.version == version]
        is_registered = any(each.version == version for each in installation.listings(model))
        if is_registered or not (latest and handed and handed[-1].version.is_same_submission(latest.version)):
            cause = "what has this name was not handed in, or has not been audited yet"
            raise InputError(f"{model} version {version}", cause, "Run `vigil audit --again` on it.")

        def record(connection: Connection, audit: str) -> None:
            asked = handed[-1].model_copy(update={"audit": audit, "at": now(), "by": who, "again": True})
            asked.append(connection, model, subject=audit)

        return enqueue(installation, handed[-1].submission, history, again=True, reason=why, also=record)


def _read(approval: Approval, stated: Stated, files: Mapping[str, Upload]) -> tuple[Version, str]:
    """The version, and what it came from."""
    plan, columns = approval.plan, {key: getattr(stated, key).strip() or None for key in ("id", "score")}
    content: dict[str, object] = {key: upload.name for key, upload in files.items()} | _more(stated.more)
    hashes = {key: upload.sha256 for key, upload in files.items()}
    if plan.data and columns["score"] and not content.keys() & {"artifact", "predictions", "endpoint"}:
        content["predictions"], hashes["predictions"] = plan.data.test, approval.files[f"file:{plan.data.test}"]
    if not content.keys() & {"artifact", "predictions", "endpoint"}:
        remedy = "Choose a model's file or a file of predictions, or name the test table's column of scores."
        raise InputError("The version", "nothing was handed in", remedy if plan.data else "Give its `endpoint`.")
    said = {key: getattr(stated, key).strip() for key in ("modification", "threshold")}
    said |= {"change": stated_text(stated.change, "What changed") or ""}
    content |= {"model": plan.model, "version": stated.version} | {key: text for key, text in said.items() if text}
    content["output"] = [line for line in stated.output.splitlines() if line.strip()]
    facts = read_facts(Document("The version", content))
    kept: dict[str, object] = {
        key: Predictions(sha256=hashes[key], **columns) for key in hashes.keys() & {"predictions", "expected"}
    }
    if not kept and any(columns.values()):
        cause = "a column is named, and there is no table of predictions or of expected outputs"
        raise InputError("The version", cause, "Leave `score` and `id` empty.")
    if artifact := files.get("artifact"):
        kept["artifact"] = Artifact(sha256=artifact.sha256, format=format_of(artifact.rewound(), artifact.name))
    version = Version.model_validate(dict(facts) | hashes | kept)
    if upload := artifact or files.get("predictions"):
        return version, upload.name
    return version, facts.endpoint.url if facts.endpoint else f"the test table's column “{columns['score']}”"


def _more(text: str) -> dict[str, object]:
    if not text.strip():
        return {}
    document, remedy = parse_yaml(Source("More keys", text.encode(errors="replace"))), f"Use {', '.join(_MORE)}."
    if not isinstance(document.content, dict):
        raise InputError(document.name, "these are not `key: value` lines", remedy)
    for key in document.content:
        if key not in _MORE:
            raise InputError(document.place(key), "this key cannot be given here", remedy)
    return document.content


def _check_files(installation: Installation, approval: Approval, version: Version, files: Mapping[str, Upload]) -> None:
    """Read its tables as the audit will. Of a model's file only the format is told: it is never loaded here."""
    import pandas as pd  # slow to import

    from flows.pipeline.inputs import FrozenInputs
    from flows.pipeline.targets import TabularTarget
    from registry.runtimes.tabular import check_loadable

    class AsSent(FrozenInputs):
        def version_file(self, hashed: str, name: str) -> Source:
            test = self.file(self.data.test)
            sent = next((each for each in files.values() if each.sha256 == hashed), None)
            return replace(sent.source(TABLE_LIMIT), encoding=test.encoding) if sent else test

    inputs = AsSent(installation, approval, version)
    if version.artifact:
        check_loadable(version.artifact, files["artifact"].name, allow_pickle=approval.plan.allow_pickle)
    if version.train and approval.plan.has("scans"):
        remedy = "Leave it out, or put the version in the registry."
        raise InputError(files["train"].name, "the files that a training table names cannot be handed in", remedy)
    _ = version.train and inputs.training, inputs.expected
    if version.predictions:
        with TabularTarget(installation, version, inputs) as target:
            predicted = target.for_audit().predict(inputs.test.columns)
        if all(pd.isna(values).all() for values in predicted.values()):  # its audit would only use the name up
            name = inputs.version_file(version.predictions.sha256, "").name
            raise InputError(name, "it has no prediction for any test case", "Check the column of scores.")


def _check_free(connection: Connection, version: Version) -> None:
    """A name stays with the first bytes that were audited or released under it. One that was refused is free again."""
    history = History.read(connection, version.model)
    holders = [each.version for each in history.attempts.get(version.version, ())[-1:]]
    holders += [run.version for run in runs.under_way(connection, model=version.model)]
    if any(each.version == version.version and not each.is_same_submission(version) for each in holders):
        raise _taken(version, "another file, or another threshold or setting, has this name")
    used = {each.fingerprint for each in history.deployments if each.version == version.version}
    if used - {None, version.fingerprint}:
        raise _taken(version, "another version has been in use under this name")


def _taken(version: Version, cause: str) -> InputError:
    remedy = "Give this one a name of its own. No version is ever replaced."
    return InputError(f"{version.model} version {version.version}", cause, remedy)
