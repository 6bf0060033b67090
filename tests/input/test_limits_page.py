"""Each number on the manual's page of limits is the code's own."""

import re

from compliance.plan import Plan
from compliance.plan.monitoring import Monitoring
from compliance.records import bundle
from compliance.reports import chai
from compliance.seal import pdf_bounds
from evidence.data import case_files, documents, json_lines
from evidence.data.images import reading
from evidence.data.tables import delimited, excel
from evidence.records import data_spec
from evidence.tasks import detection
from flows.audits.redteam import acting, toolbox
from flows.audits.redteam.items import loading, questions
from flows.audits.redteam.judges import inquiry
from flows.audits.stress.items import IMAGES_TO_AN_ITEM
from flows.pipeline.grids import gathering
from flows.pipeline.monitoring import cases, requests
from flows.production_data import events, ingest, reader
from flows.production_data.fhir import export
from registry.runtimes import tabular
from registry.runtimes.chat import replies
from registry.runtimes.mlflow import classifier, environments, pyfunc, requirements
from registry.runtimes.process import child, confinement
from registry.runtimes.remote import transport
from registry.runtimes.scans import engines
from registry.runtimes.scoring import open_inference
from registry.sources.versions import model_files, model_folders, tarballs
from tests.support.processes import ROOT
from vigil.accounts import policy
from vigil.cli.dossiers import PDF_LIMIT
from vigil.drafts import checking, editing, tables
from vigil.judges import labels
from vigil.portal import access, drafting, guards, receipts, sending, uploads
from vigil.queries.uploads import UPLOAD_LIMIT

UNITS = {"": 1, "kB": 1 << 10, "MB": 1 << 20, "GB": 1 << 30}


def longest(model, name):
    return model.model_fields[name].metadata[0].max_length


def default(name):
    return Plan.model_fields[name].default


LIMITS = {
    "A YAML file": [documents.SIZE_LIMIT],
    "Its content": [documents.DEPTH_LIMIT, documents.VALUE_LIMIT, documents.TEXT_LIMIT],
    "Criteria in a plan": [longest(Plan, "criteria"), longest(Monitoring, "criteria")],
    "A table": [data_spec.TABLE_LIMIT],
    "Its extent": [data_spec.ROW_LIMIT, data_spec.COLUMN_LIMIT, data_spec.CELL_LIMIT],
    "A text table": [delimited.LINE_LIMIT, delimited.CELL_LENGTH_LIMIT],
    "A workbook": [excel.ANY_WORKBOOK, excel.INFLATION_LIMIT],
    "Groups in a subgroup column": [data_spec.GROUP_LIMIT],
    "Classes or labels": [data_spec.CLASS_LIMIT, data_spec.ROW_LIMIT],
    "Findings": [detection.FINDING_LIMIT, detection.MARK_LIMIT],
    "A table across test sets": [gathering.ROW_LIMIT],
    "Judge labels": [labels.ROW_LIMIT],
    "Items read for an audit": [loading.ITEM_LIMIT],
    "A file of items": [json_lines.SIZE_LIMIT],
    "One JSON item": [json_lines.OBJECT_LIMIT, json_lines.DEPTH_LIMIT],
    "A question": [questions.OPTION_LIMIT, IMAGES_TO_AN_ITEM, longest(loading.Item, "id")],
    "An image": [reading.FILE_LIMIT, reading.PIXEL_LIMIT],
    "The files that one cell names": [case_files.CASE_LIMIT, case_files.SLICE_LIMIT],
    "An input or a mask": [data_spec.VOXEL_LIMIT, reading.PIXEL_LIMIT],
    "The files that one table names": [case_files.FILE_COUNT_LIMIT],
    "A batch": [reader.ROW_LIMIT, *{events.EVENT_LIMIT, export.RESOURCE_LIMIT}],
    "A FHIR resource": [export.LINE_LIMIT],
    "Declared tools": [toolbox.TOOL_LIMIT],
    "Calls of declared tools": [acting.CALLS_PER_TURN, acting.TURNS],
    "A model's answer": [child.ARRAY_LIMIT, open_inference.TEXT_LIMIT, engines.RESTARTS],
    "A batch from a file": [ingest.FILE_LIMIT],
    "A batch through the portal or the API": [*{sending.BATCH_LIMIT, sending.UNPACKED_LIMIT}],
    "The cases scored for one group": [cases.MOST_CASES, cases.MOST_ROWS],
    "A model's file": [model_files.FILE_LIMIT],
    "A version's files in SageMaker": [model_files.FILE_LIMIT, tarballs.MEMBER_LIMIT, tarballs.DEPTH_LIMIT],
    "An MLflow model's folder": [model_folders.FOLDER_LIMIT, model_folders.ENTRY_LIMIT],
    "A model's process": [default("memory_limit") << 20, default("time_limit")],
    "One batch of predictions": [tabular.BATCH_ROWS, tabular.BATCH_CELLS],
    "An answer from a model's process": [confinement.ANSWER_LIMIT, pyfunc.ANSWER_LIMIT, classifier.OUTPUT_LIMIT],
    "A model's sandbox": [confinement.PROCESS_LIMIT, confinement.SCRATCH_LIMIT],
    "A model's requirements": [requirements.SIZE_LIMIT, environments.BUILD_LIMIT],
    "An endpoint's response": [transport.BODY_LIMIT],
    "A chat reply's text": [replies.TEXT_LIMIT],
    "JSON objects in a judge's answer": [inquiry.OBJECT_LIMIT],
    "A PDF": [PDF_LIMIT, pdf_bounds.OBJECT_LIMIT],
    "An evidence bundle": [bundle.SIZE_LIMIT],
    "The files of a version that is handed in": [sending.VERSION_LIMIT],
    "Monitoring audits that wait on request": [requests.MOST],
    "An upload to a draft plan": [drafting.FILES_LIMIT, uploads.MOST_FILES],
    "Drafts": [editing.MOST_DRAFTS, editing.MOST_FILES],
    "A table that is mapped on a form": [tables.MOST_COLUMNS],
    "The check of a draft": [checking.MINUTES, checking.AT_ONCE],
    "An upload to verify": [UPLOAD_LIMIT],
    "A vendor's model card": [chai.SIZE_LIMIT, chai.RESULT_LIMIT],
    "Any other request's body": [access.BODY_LIMIT],
    "Attempts to log in": [policy.ATTEMPTS_FROM_ONE_ADDRESS, policy.ATTEMPTS_IN_ALL],
    "Ledger entries for failed logins that no lock would end": [policy.STRAY_ENTRIES],
    "Requests by an account": [guards.REQUESTS_A_MINUTE],
    "Answers kept for forms sent twice": [receipts.MOST, receipts.MINUTES],
    "Forms kept over a lapsed login": [receipts.MOST_UNSAVED, receipts.UNSAVED_MINUTES],
}


def numbers(cell):
    found = re.findall(r"(?<![\w/,])(\d[\d,]*)(?: ([kMG]B))?", cell)
    return [int(number.replace(",", "")) * UNITS[unit] for number, unit in found]


def test_the_page_states_what_the_code_enforces():
    rows = re.findall(r"(?m)^\| (?!Of )([^|]+) \| ([^|]+) \|", (ROOT / "docs/limits.md").read_text())
    assert {what.partition(",")[0]: numbers(most) for what, most in rows} == LIMITS
