"""One installation with something in every state, made once for all the portal's tests."""

import json
import os
import shutil
import threading
from contextlib import contextmanager, suppress

import pytest
import uvicorn

from evidence.records import Source
from evidence.stores import ledger
from evidence.stores.locks import file_lock
from evidence.stores.outbox import Notice
from evidence.stores.schema import leases
from flows.alerts import incidents
from flows.pipeline.observer import Observer, Recorder
from tests.support import labelled
from tests.support.cards import interval, single, vendor_card
from tests.support.endpoint import serving
from tests.support.portal import PASSWORD, empty_site, person
from tests.support.processes import free_port, wait_for
from tests.support.world import (
    ALL_FRAMEWORKS,
    BIOPSY_PLAN,
    TEST,
    Interrupted,
    StopAfter,
    World,
    patient,
    quiz,
    quiz_plan,
)
from vigil.accounts.administration import add_account
from vigil.accounts.owners import use_link
from vigil.documents import write_document
from vigil.inventory import cards, details
from vigil.judges import labelling
from vigil.plans import proposals
from vigil.plans.approve import check_plan, freeze
from vigil.portal.app import create_app
from vigil.release import release
from vigil.signing import sign

HOSTILE = "../x/<script>alert(1)</script> 100% ~2F"
SECRET = "Mrs Example-Patient"
REPLY = "{{ 6*7 }} <img src=x onerror=alert(1)>\nAnswer: C"
WRONG_EVERY = 10
SMALL_GROUP = 7


class Showcase:
    """`ids` names the audits."""

    def __init__(self, folder):
        self.folder, self.installation = folder, empty_site(folder)
        self.ids = json.loads((folder / "ids.json").read_text())
        self.app = create_app(self.installation)


def build(folder, keys):
    world, ids = World(folder, keys), {}
    clinics = ["remote" if n < SMALL_GROUP else ("north", "south")[n % 2] for n in range(len(TEST))]
    TEST.assign(clinic=clinics).to_csv(folder / "test.csv", index=False)
    by_clinic = {"metric": "performance.specificity", "at_least": 0.7, "each": "clinic"}
    data = {key: value for key, value in BIOPSY_PLAN["data"].items() if key != "train"} | {"subgroups": ["clinic"]}
    biopsy = BIOPSY_PLAN | ALL_FRAMEWORKS | {"data": data, "criteria": [*BIOPSY_PLAN["criteria"], by_clinic]}
    world.approve(biopsy)
    ids["pass"] = world.audit(world.biopsy("1", change="The first release")).audit
    ids["fail"] = world.audit(world.biopsy("2", "regressed", change="=1+1, after retraining in Zürich")).audit

    def script(request):
        wrong = {"careful": WRONG_EVERY, "careless": 3}[request.model]
        return REPLY if patient(request) % wrong == 0 else "Answer: B"

    world.write("quiz.jsonl", quiz(range(100), f"Patient {{n}}, {SECRET}, has a fever. Which drug is best?"))
    with serving(script) as endpoint:

        def chat(model, version, name):
            facts = {"model": model, "version": version, "endpoint": {"url": endpoint.url, "name": name}}
            return world.write(f"versions/{len(ids)}.yaml", facts)

        world.approve(quiz_plan(endpoint.url, model=HOSTILE, release={"signature": True}))
        ids["unsigned"] = world.audit(chat(HOSTILE, "a/b", "careful")).audit
        world.approve(quiz_plan(endpoint.url))
        with suppress(Interrupted):
            world.audit(chat("ward", "1", "careless"), StopAfter("Decide"))
        ids["unsealed"] = world.installation.history("ward").decisions[0].audit
        ids["running"] = world.enqueue(chat("ward", "2", "careful"))[1]
    recorder = Recorder(world.installation, ids["running"], Observer())
    recorder.stage("Measure robustness", lambda: recorder.progress(40, 100))
    with world.installation.database.writing() as connection:  # as if a worker on another machine had it
        connection.execute(leases.insert().values(name="model ward", holder="elsewhere", expires=2**31 - 1))

    person(world.installation, "officer"), person(world.installation, "engineer")
    sign(world.installation, ids["pass"], "approved", username="officer", password=PASSWORD)
    release(world.installation, "biopsy", "2", by=person(world.installation, "engineer"), reason="Needed for a trial")
    write_document(world.installation, "biopsy", "change-record", "2", by="engineer")
    draft = freeze(
        world.installation, check_plan(world.write("plan.yaml", biopsy | {"revision": "B"})), "engineer", "Revised."
    )
    ids["proposal"] = proposals.submit(world.installation, draft, (), username="engineer", password=PASSWORD).id
    use_link(
        world.installation,
        add_account(world.installation, "new", "A new engineer", "engineer", by="admin").secret,
        PASSWORD,
        "",
    )
    incidents.report(
        world.installation, "registry", Notice("vigil: the registry cannot be reached", "It has not answered.")
    )
    with world.installation.database.writing() as connection:
        ids["unknown"] = ledger.append(connection, "from the future", "biopsy", '{"by": "@a", "size": [1, 2]}').position
    world.installation.database.engine.dispose()
    (folder / "ids.json").write_text(json.dumps(ids))


@pytest.fixture(scope="session")
def showcase_folder(tmp_path_factory, development_keys):
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "showcase"
    with file_lock(folder.with_suffix(".lock")):
        if not (folder / "ids.json").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder, development_keys)
    return folder


def copy_of(folder, to):
    shutil.copytree(folder, to / "showcase")
    return Showcase(to / "showcase")


@contextmanager
def served(app):
    """The app on a loopback port, as its address."""
    port = free_port()
    server = uvicorn.Server(uvicorn.Config(app, "127.0.0.1", port, log_level="warning"))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    try:
        wait_for(lambda: server.started, "the portal")
        yield f"http://127.0.0.1:{port}"
    finally:
        server.should_exit = True
        thread.join(10)


def every_page(show):
    """The address of each page, in each of its states, by a short name."""
    from vigil.portal.addresses import model_url
    from vigil.queries.cases import CaseSearch, failures

    ids = show.ids
    case = failures(show.installation, ids["unsigned"], CaseSearch()).cases.items[0].id
    return {
        **EMPTY_PAGES,
        "no-match": "/?q=nothing-is-called-this",
        "model": "/models/biopsy",
        "model-hostile": model_url(HOSTILE),
        "model-running": "/models/ward",
        "hand-in": "/models/biopsy/hand-in",
        "version": "/models/biopsy/versions/2",
        "version-running": "/models/ward/versions/2",
        "go-live-which": "/models/biopsy/go-live",
        "go-live-uncleared": f"{model_url(HOSTILE)}/go-live?version=a/b",
        "withdrawal": "/models/biopsy/versions/2/withdrawal",
        "extract": "/models/biopsy/versions/2/extract",
        "plan": "/models/biopsy/plans/1",
        "plan-chat": "/models/ward/plans/1",
        "documents": "/models/biopsy/documents",
        "documents-none": f"{model_url(HOSTILE)}/documents",
        "compare": "/models/biopsy/compare",
        **{f"audit-{name}": f"/audits/{ids[name]}" for name in ("pass", "fail", "unsigned", "unsealed", "running")},
        "cases-tabular": f"/audits/{ids['fail']}/cases",
        "worst": f"/audits/{ids['fail']}/worst",
        "cases-chat": f"/audits/{ids['unsigned']}/cases",
        "case": f"/audits/{ids['unsigned']}/cases/{case}",
        "labelling-undrawn": f"/audits/{ids['unsigned']}/labels",
        "sign": f"/audits/{ids['pass']}/sign",
        "proposal": f"/proposals/{ids['proposal']}",
        "confirmation": "/confirmations/new",
        "alert": "/alerts/1",
        "entry": "/trail/2",
        "entry-unknown": f"/trail/{ids['unknown']}",
        "account": "/account",
        "second-factor": "/account/second-factor",
        "not-found": "/audits/none",
    }


def inventory_pages(show):
    """Those of a model whose entry and vendor's card are made here."""
    site, officer = show.installation, person(show.installation, "officer")
    given = {"vendor": HOSTILE, "owner": "officer", "next_review": "2020-01-01"}
    details.change_details(site, "biopsy", given, 0, officer)
    card = vendor_card([("Sensitivity", interval(99.9, 99.8, 100)), ("Time to notice", single(33, "seconds"))])
    filed = cards.receive_card(site, "biopsy", Source("card.xml", card), officer)
    cards.confirm_card(site, "biopsy", filed.sha256, (), 0, officer)
    waiting = cards.receive_card(site, "biopsy", Source("card.xml", vendor_card()), officer)
    paths = ("", "/edit", "/claims/2", f"/cards/{waiting.sha256}")
    return {f"inventory-entry{path[:7]}": f"/inventory/biopsy{path}" for path in paths}


def labelling_pages(world):
    """Those of an audit whose labelling has begun, which is made here."""
    with serving(labelled.script) as endpoint:
        world.approve(labelled.plan(world, endpoint.url, items=10, labels=10, at_most=0.5))
        audit = world.audit(world.ward("1", endpoint.url)).audit
    clinician = person(world.installation, "officer")
    labelling.draw(world.installation, audit, clinician)
    labelling.give_label(world.installation, audit, 1, "sound", clinician)
    return {"labelling": f"/audits/{audit}/labels", "label": f"/audits/{audit}/labels/2"}


EMPTY_PAGES = {
    "home": "/",
    **{name: f"/{name}" for name in ("attention", "inventory", "audits", "alerts", "proposals", "trail", "verify")},
}
"""Those that an installation has before its first model."""
