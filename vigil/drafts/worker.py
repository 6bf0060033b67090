"""The process that checks one draft: it reads the draft on standard input, and writes its `Check`."""

import gc
import os
import sys
import traceback

from evidence.errors import InputError, VigilError
from flows.installation import Installation
from vigil.drafts.checking import Check, Fault, failed
from vigil.drafts.inputs import DraftFiles, UploadedInputs, refuse_new_credentials
from vigil.drafts.store import Draft
from vigil.plans.amended_classes import check_amended_classes
from vigil.plans.approve import check_document, read_plan, unsigned_approval
from vigil.plans.design import review


def check(installation: Installation, draft: Draft) -> Check:
    try:
        plan, history = read_plan(draft.document), installation.history(draft.model)
        refuse_new_credentials(plan, draft.document, history)
        checked = check_document(draft.document, UploadedInputs(plan, DraftFiles(installation, draft)))
        design, approval = review(checked, history, draft.assumed), unsigned_approval(checked, history)
        check_amended_classes(approval, checked.test, history.approvals, installation.kept)
    except InputError as error:
        place = "Expected value" if error.place == "--expect" else error.place
        return Check(fault=Fault(place=place, cause=error.cause, remedy=error.remedy))
    except VigilError as error:
        return failed(str(error).partition("\n")[0])
    warnings = [*checked.warnings, *design.warnings]
    if (number := len(history.approvals)) != (draft.amends or 0):
        warnings.insert(0, f"This plan was not begun from plan {number}, which it replaces. Read what it changes.")
    return Check(
        approval=approval,
        warnings=tuple(warnings),
        outlook=design.outlook,
        amendment=design.amendment,
    )


def main() -> None:
    gc.set_threshold(100_000)  # a large test set is many small objects, which the default scans again and again
    with os.fdopen(os.dup(1), "wb") as answer:
        os.dup2(2, 1)  # whatever a plug-in prints is no part of the answer
        try:
            found = check(Installation(), Draft.model_validate_json(sys.stdin.buffer.read()))
        except Exception as error:  # its message may quote patient data
            where = "".join(traceback.format_tb(error.__traceback__))
            sys.exit(f"The check of a draft crashed with {type(error).__name__}.\n{where}")
        answer.write(found.model_dump_json().encode())


if __name__ == "__main__":
    main()
