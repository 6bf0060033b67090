"""Write a home in today's formats, for later releases to open: python -m tests.formats.make NAME

Run it at a release whose formats or rules have a new number. An archive that was released is never made again.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from compliance.seal.certificates import load_sealer
from evidence.data.sheets import write_csv
from flows.periodic.report import period_of, write_report
from flows.pipeline.monitoring.run import monitor
from flows.production_data.ingest import from_file, ingest
from tests.formats.story import LAST_DAY, PORT, field_rows, risks_of, script, sites
from tests.support.endpoint import Raw, serving
from tests.support.portal import PASSWORD, person
from tests.support.wdbc import LABEL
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
from vigil.documents import write_document
from vigil.follow_up.cases import open_case
from vigil.judges.qualify import qualify
from vigil.plans import proposals
from vigil.plans.approve import check_plan, freeze
from vigil.release import release
from vigil.signing import sign

MONITORING = {"retention": "10000 days", "criteria": [{"metric": "field.sensitivity", "at_least": 0.8}]}
PLAN = BIOPSY_PLAN | ALL_FRAMEWORKS | {"audits": None, "monitoring": MONITORING}


def live_on(world):
    """What people and real use add after the audits."""
    site, signer = world.installation, {"username": "officer", "password": PASSWORD}
    ingest(site, "biopsy", "1", from_file(world.write("field.csv", field_rows())), by="the test")
    monitor(site, "biopsy", "1", LAST_DAY)
    officer, _ = person(site, "officer"), person(site, "engineer")
    sign(site, site.history("biopsy").decisions[0].audit, "approved", statement="Fit for use.", **signer)
    open_case(site, world.alerts()[0].id, officer)
    write_report(site, "biopsy", period_of("2026-12-01", str(LAST_DAY)), by="officer")
    write_document(site, "biopsy", "change-plan", None, by="officer")
    checked = check_plan(world.write("plan.yaml", PLAN | {"revision": "B"}))
    draft = freeze(site, checked, "engineer", "A new revision.")
    proposals.submit(site, draft, checked.warnings, username="engineer", password=PASSWORD)


def near_the_rules(world):
    """Verdicts that a change of the rules would alter: small groups, point scores, missing rows and a stale pass."""
    TEST.assign(site=sites()).to_csv(world.folder / "sites.csv", index=False)
    data = {"test": "sites.csv", "label": LABEL, "positive": 1, "threshold": 0.5, "subgroups": ["site"]}
    criteria = [
        {"metric": "performance.sensitivity", "at_least": 0.3, "each": "site"},
        {"metric": "performance.sensitivity", "no_worse_than": "previous", "margin": 0.1},
        {"metric": "performance.auroc", "at_least": 0.7},
        {"metric": "performance.auroc", "no_worse_than": "previous", "margin": 0.05},
        {"metric": "performance.ece", "at_most": 0.15},
    ]
    watched = [
        {"metric": "field.sensitivity", "at_least": 0.3, "each": "site"},
        {"metric": "field.cusum", "at_most": 1},
    ]
    monitoring = MONITORING | {"criteria": watched}
    world.approve(BIOPSY_PLAN | {"model": "triage", "data": data, "criteria": criteria, "monitoring": monitoring})
    for version, risks in {"1": risks_of(20), "2": risks_of(2), "3": risks_of(19), "4": risks_of(85, blank=9)}.items():
        world.write(f"home/registry/triage/{version}/risks.csv", risks)
        world.audit(world.register("triage", version, predictions="risks.csv"))
        if version in {"1", "3"}:
            release(world.installation, "triage", {"1": "1", "3": "2"}[version], by="the test")
    ingest(
        world.installation, "triage", "2", from_file(world.write("field.csv", field_rows(site=sites()))), by="the test"
    )
    monitor(world.installation, "triage", "2", LAST_DAY)


def main(name):
    folder = Path(tempfile.gettempdir(), f"vigil-format-{name}")
    load_sealer(folder / "keys")
    world = World(folder, folder / "keys")
    world.approve(PLAN)
    world.audit(world.biopsy("1"))
    world.audit(world.biopsy("2", "regressed", change="New labels."))
    release(world.installation, "biopsy", "1", by="the test")
    near_the_rules(world)

    with serving(script, PORT) as endpoint:
        world.write("quiz.jsonl", quiz(range(40)))
        audits = {
            "robustness": {"items": "quiz.jsonl", "rounds": 1, "mutations": ["narrative_distraction"]},
            **{audit: {"limit": 2} for audit in ("privacy", "bias", "hallucination", "stress")},
        }
        world.approve(quiz_plan(endpoint.url, audits=audits, agents={"judge": {"url": endpoint.url, "name": "judge"}}))
        labels = [
            (f"Question {n}?", "A flag." if n % 2 else "Fine.", "faulty" if n % 2 else "sound") for n in range(40)
        ]
        (folder / "labels.csv").write_bytes(write_csv(("question", "reply", "label"), labels))
        qualify(world.installation, folder / "plan.yaml", folder / "labels.csv")
        world.audit(world.ward("1", endpoint.url))
        with suppress(Interrupted):
            world.audit(world.ward("2", endpoint.url), StopAfter("Measure robustness"))
        world.approve(quiz_plan(endpoint.url, model="desk"))
        endpoint.script = lambda request: "B" if patient(request) < 30 else Raw(404)
        world.audit(world.register("desk", "1", endpoint={"url": endpoint.url, "name": "assistant"}))
    live_on(world)

    world.installation.database.engine.dispose()
    home = folder / "home"
    shutil.copy(home / "keys/ca.pem", home / "issuer.pem")
    with tarfile.open(Path(__file__).with_name(f"{name}.tar.xz"), "x:xz") as archive:
        for part in ("vigil.db", "vault", "workspace", "issuer.pem"):  # and no private key
            archive.add(home / part, part)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1])
