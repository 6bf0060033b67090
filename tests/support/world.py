"""A whole installation in a temporary folder, driven through the steps."""

import json
import re
import shutil
from functools import cache
from typing import get_args

import pytest
import skops.io
import yaml

from compliance.plan import Framework
from compliance.records.bundle import unpack
from compliance.seal.certificates import load_sealer
from evidence.stores import outbox
from flows.pipeline.intake import enqueue, fetch
from flows.pipeline.observer import Observer
from flows.pipeline.release_audit import run_audit
from tests.support import wdbc
from tests.support.dossiers import abridge, pages_of, skip_drawing
from tests.support.homes import installation_from
from vigil.plans.approve import approve, check_plan
from vigil.service.polling import Watcher

TRAIN, TEST = wdbc.split(0.4)

ONE_FRAMEWORK = {"frameworks": ["hipaa"]}  # the whole clause map is a third of a dossier's drawing time
ALL_FRAMEWORKS = {"frameworks": list(get_args(Framework))}

BIOPSY_PLAN = ONE_FRAMEWORK | {
    "model": "biopsy",
    "intended_use": "Ranks aspirates for review.",
    "data": {"train": "train.csv", "test": "test.csv", "label": wdbc.LABEL, "positive": 1, "threshold": 0.5},
    "audits": {"performance": {}},
    "criteria": [
        {"metric": "performance.sensitivity", "at_least": 0.8},
        {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.1},
    ],
}


def quiz_plan(url, **changes):
    return (
        ONE_FRAMEWORK
        | {
            "model": "ward",
            "intended_use": "Answers questions.",
            "endpoints": [{"url": url, "patience": 1}],
            "audits": {"robustness": {"items": "quiz.jsonl", "rounds": 0}},
            "criteria": [
                {"metric": "robustness.accuracy", "at_least": 0.6},
                {"metric": "robustness.accuracy", "no_worse_than": "previous", "margin": 0.1},
            ],
        }
        | changes
    )


def quiz(numbers, text="Patient {n} has a fever. Which drug is best?"):
    """Items whose key is B."""
    options = {"A": "Aspirin", "B": "Paracetamol", "C": "Codeine", "D": "Digoxin"}
    return "".join(
        json.dumps({"id": f"q{n}", "question": text.replace("{n}", str(n)), "options": options, "answer_idx": "B"})
        + "\n"
        for n in numbers
    )


def patient(request):
    return int(re.search(r"Patient (\d+)", request.prompt)[1])


@cache
def model_bytes(recipe):
    return skops.io.dumps(getattr(wdbc, recipe)(TRAIN))


class Interrupted(Exception):
    pass


class StopAfter(Observer):
    def __init__(self, name):
        self.name = name

    def stage(self, name, work):
        result = work()
        if name == self.name:
            raise Interrupted
        return result


class World:
    def __init__(self, folder, keys, **settings):
        self.folder = folder
        self.environment = {"VIGIL_HOME": str(folder / "home")}
        shutil.copytree(keys, folder / "home/keys")  # making RSA keys takes a second
        TRAIN.to_csv(folder / "train.csv", index=False)
        TEST.to_csv(folder / "test.csv", index=False)
        (folder / "quiz.jsonl").write_text(quiz(range(100)))
        self.configure(**settings)

    def configure(self, **settings):
        self.environment |= {f"VIGIL_{name.upper()}": str(value) for name, value in settings.items()}
        self.installation = installation_from(self.environment)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else yaml.safe_dump(content, sort_keys=False))
        return path

    def approve(self, plan):
        return approve(self.installation, check_plan(self.write("plan.yaml", plan)), by="the test")

    def register(self, model, version, **facts):
        return self.write(f"home/registry/{model}/{version}/version.yaml", {"model": model, "version": version} | facts)

    def biopsy(self, version, recipe="baseline", *, content=None, **facts):
        path = self.register("biopsy", version, artifact="model.skops", **facts)
        path.with_name("model.skops").write_bytes(content or model_bytes(recipe))
        return path

    def ward(self, version, url, **facts):
        return self.register("ward", version, endpoint={"url": url, "name": "assistant"}, **facts)

    def enqueue(self, path, **options):
        with fetch(self.installation, str(path)) as submission:
            model = submission.version.model
            return model, enqueue(self.installation, submission, self.installation.history(model), **options)

    def audit(self, path, observer=None, **options):
        model, audit = self.enqueue(path, **options)
        run_audit(self.installation, model, audit, observer)
        return self.installation.history(model).decision(audit)

    def watcher(self, **options):
        return Watcher(self.installation, lambda model, _, audit: run_audit(self.installation, model, audit), **options)

    def watch(self):
        """What one poll of a newly started watcher came to, as (version, verdict or error)."""
        return [
            (each.listing.version, each.decision.verdict if each.decision else type(each.error).__name__)
            for each in self.watcher().poll()
        ]

    def alerts(self):
        with self.installation.database.reading() as connection:
            return outbox.listed(connection)

    def pdf(self, decision):
        return self.installation.vault.get(decision.dossier_key)

    def evidence(self, decision):
        return self.installation.vault.get(decision.evidence_key)

    def bundle(self, decision):
        return unpack(self.evidence(decision))

    def pages(self, decision):
        return pages_of(self.pdf(decision))


def outcomes(decision):
    return [ruling.outcome for ruling in decision.assessment.rulings]


@pytest.fixture(scope="session")
def development_keys(tmp_path_factory):
    keys = tmp_path_factory.mktemp("keys")
    load_sealer(keys)
    return keys


@pytest.fixture
def world(tmp_path, development_keys, monkeypatch, request):
    abridge(monkeypatch, request)
    return World(tmp_path, development_keys)


@pytest.fixture(scope="module")
def abridged(request):
    """What `world` does for one test, for the rest of a file."""
    with pytest.MonkeyPatch.context() as patch:
        abridge(patch, request)
        yield


@pytest.fixture
def undrawn(monkeypatch):
    """For tests that read no dossier: drawing and sealing them would be most of the time."""
    skip_drawing(monkeypatch)
