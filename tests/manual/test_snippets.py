"""The plans, versions and code that the manual shows are accepted by what would read them."""

import ast
import json
import tomllib
from dataclasses import replace

import pytest

from compliance.plan import Plan
from evidence.data.documents import parse_yaml
from evidence.errors import InputError
from evidence.records import Source
from flows.audits.base import Completing
from flows.audits.catalogue import CATALOGUE, audits_for
from flows.pipeline.monitoring.plan import field_metrics
from registry.sources.versions.version_file import read_facts
from tests.support.manual import block, blocks
from tests.support.processes import ROOT
from vigil.agent_bench.bench import Bench

DATA = {"train": "train.csv", "test": "test.csv", "label": "outcome", "subgroups": ["race"]}
STAND_IN = "stand.in"


def completed(part):
    """A part of a plan, with the least that makes it a whole one."""
    rest = {"model": "example", "intended_use": "An example.", "criteria": [{"metric": STAND_IN, "at_least": 0.5}]}
    kinds = {each for name, audit in CATALOGUE.items() if name in part.get("audits", ()) for each in audit.REQUIRES}
    if "chat" in kinds or any("scoring" not in each for each in part.get("endpoints", ())):
        addresses = {agent["url"] for agent in part.get("agents", {}).values()} or {"http://127.0.0.1:8000/v1"}
        return rest | {"endpoints": [{"url": url} for url in addresses]} | part
    return rest | {"data": DATA} | part


def read_plan(document):
    """Raises what the schemas do, and returns the metrics that no audit measures."""
    whole = "intended_use" in document.content
    document = document if whole else replace(document, content=completed(document.content))
    plan = document.read(Plan)
    measured = {STAND_IN, *(metric.name for metric in field_metrics(plan))}
    audits = audits_for(plan)
    for name in plan.audits or [name for name in CATALOGUE if name != "agent_audit"]:
        if name not in CATALOGUE:
            assert (ROOT / "examples" / name).is_dir()  # tests/use_cases/test_plugins.py installs it and runs this plan
            return []
        settings = document.read(audits[name].Settings, "audits", name)
        if plan.data and isinstance(settings, Completing):
            settings = settings.completed(plan.data)
        measured |= {metric.name for metric in audits[name].metrics(settings)}
    return [each.metric for each in plan.every_criterion if each.metric not in measured]


def read(text):
    document = parse_yaml(Source("the manual", text.encode()))
    if "version" in document.content:
        read_facts(document)
    elif {"endpoint", "output"} & document.content.keys():  # a part of a version
        rest = {"model": "example", "version": "1"} | ({} if "endpoint" in document.content else {"artifact": "model"})
        read_facts(replace(document, content=rest | document.content))
    elif "runs" in document.content:
        document.read(Bench)
    elif unknown := read_plan(document):
        raise InputError(document.name, f"no audit measures {unknown}", "Correct the page.")


# The one block with `jobs` is GitHub's to read, and tests/acceptance/test_workflow.py runs it.
@pytest.mark.parametrize("shown", [each for each in blocks("yaml") if "\njobs:" not in each.text], ids=str)
def test_plans_and_versions_are_accepted(shown):
    read(shown.text)


@pytest.mark.parametrize(
    "text",
    [
        "schedule: {weekly: true}",
        "audits: {robustness: {turns: 3}}",
        "criteria: [{metric: performance.recall, at_least: 0.5}]",
        "monitoring: {criteria: [{metric: field.recall, at_least: 0.5}]}",
        "{model: a, intended_use: Lacks data and criteria.}",
        "{model: a, version: 1, file: model.skops}",
    ],
)
def test_a_wrong_one_is_noticed(text):
    with pytest.raises(InputError):
        read(text)


@pytest.mark.parametrize("shown", blocks("python", "json", "toml"), ids=str)
def test_other_code_is_well_formed(shown):
    assert {"python": ast.parse, "json": json.loads, "toml": tomllib.loads}[shown.language](shown.text)


def test_the_public_function_is_called_as_shown():
    names = {"candidate": [True] * 30 + [False] * 10, "baseline": [True] * 20 + [False] * 20}
    exec(block("commands.md", "from compliance").text, names)
    assert names["found"].low < names["found"].value == 0.25
