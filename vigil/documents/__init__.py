"""The documents that a person can ask for. A new kind is a module with `subjects` and `draft`, and a line here."""

from collections.abc import Callable
from dataclasses import dataclass

from compliance.records.events import ReportSeal
from compliance.records.history import History
from compliance.reports.documents.content import Draft
from evidence.errors import InputError, suggest
from evidence.records.versions import respell
from flows import people
from flows.documents import issue
from flows.installation import Installation
from flows.lookup import known_history
from vigil.documents import change_plan, change_record, model_card


@dataclass(frozen=True)
class Kind:
    title: str
    purpose: str
    about: str
    """What one is written about, such as "version"."""
    subjects: Callable[[History], list[str]]
    """Those that one can be written about, oldest first."""
    without: str
    """Why there may be none, and what to do."""
    draft: Callable[[Installation, History, str], Draft]


KINDS = {
    change_plan.KIND: Kind(
        title=change_plan.TITLE,
        purpose="An approved plan in the order of FDA's guidance, with its traceability table and amendments.",
        about="plan",
        subjects=change_plan.subjects,
        without="It is a manufacturer's document, and is made of a plan whose `role` is manufacturer.",
        draft=change_plan.draft,
    ),
    change_record.KIND: Kind(
        title=change_record.TITLE,
        purpose="What changed in a version that went into use, how it was tested, and whether it was cleared.",
        about="version",
        subjects=change_record.subjects,
        without="It is made of a version that went into use, by `vigil release` or the registry's alias.",
        draft=change_record.draft,
    ),
    model_card.KIND: Kind(
        title=model_card.TITLE,
        purpose="A version's verdict and figures as a CHAI model card, with HTI-1's source attributes. Also as XML.",
        about="version",
        subjects=model_card.subjects,
        without="It is made of a version that has been audited before release.",
        draft=model_card.draft,
    ),
}


def write_document(installation: Installation, model: str, kind: str, about: str | None, *, by: str) -> ReportSeal:
    """Seal and file a document, by default about the latest subject. With nothing changed, it is the one filed."""
    by, history = people.person(by), known_history(installation, model)
    if (chosen := KINDS.get(kind)) is None:
        raise InputError("The kind of document", "there is no such kind", suggest(kind[:60], list(KINDS)))
    if not (subjects := chosen.subjects(history)):
        raise InputError(chosen.title, f"{model} has no {chosen.about} to write it about", chosen.without)
    if (subject := respell(about or "") or subjects[-1]) not in subjects:
        remedy = f"{chosen.without} Choose among: {', '.join(subjects[-20:])}."
        raise InputError(chosen.title, f"it cannot be written about this {chosen.about}", remedy)
    return issue(installation, model, lambda: chosen.draft(installation, installation.history(model), subject), by=by)
