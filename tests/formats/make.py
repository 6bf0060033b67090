"""Write a home in today's formats, for later releases to open: python -m tests.formats.make NUMBER

Run it when a format gets a new number. An archive that was released is never made again.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from compliance.seal.certificates import load_sealer
from evidence.sheets import write_csv
from flows.steps.field_data.ingest import from_file, ingest
from flows.steps.follow_up.cases import open_case
from flows.steps.judges.qualify import qualify
from flows.steps.monitor.conduct import monitor
from flows.steps.periodic.report import period_of, write_report
from flows.steps.plans import proposals
from flows.steps.plans.approve import check_plan, freeze
from flows.steps.release import release
from flows.steps.signing import sign
from tests.formats.story import LAST_DAY, PORT, field_rows, script
from tests.support.endpoint import serving
from tests.support.portal import PASSWORD, person
from tests.support.world import ALL_FRAMEWORKS, BIOPSY_PLAN, Interrupted, StopAfter, World, quiz, quiz_plan

MONITORING = {"retention": "10000 days", "criteria": [{"metric": "field.sensitivity", "at_least": 0.8}]}
PLAN = BIOPSY_PLAN | ALL_FRAMEWORKS | {"audits": None, "monitoring": MONITORING}


def live_on(world):
    """What people and real use add after the audits."""
    site, signer = world.site, {"username": "officer", "password": PASSWORD}
    ingest(site, "biopsy", "1", from_file(world.write("field.csv", field_rows())), by="the test")
    monitor(site, "biopsy", "1", LAST_DAY)
    officer, _ = person(site, "officer"), person(site, "engineer")
    sign(site, site.history("biopsy").decisions[0].audit, "approved", statement="Fit for use.", **signer)
    open_case(site, world.alerts()[0].id, officer)
    write_report(site, "biopsy", period_of("2026-12-01", str(LAST_DAY)), by="officer")
    checked = check_plan(world.write("plan.yaml", PLAN | {"revision": "B"}))
    draft = freeze(site, checked, "engineer", "A new revision.")
    proposals.submit(site, draft, checked.warnings, username="engineer", password=PASSWORD)


def main(number):
    folder = Path(tempfile.gettempdir(), f"vigil-format-{number}")
    load_sealer(folder / "keys")
    world = World(folder, folder / "keys")
    world.approve(PLAN)
    world.audit(world.biopsy("1"))
    world.audit(world.biopsy("2", "regressed", change="New labels."))
    release(world.site, "biopsy", "1", by="the test")

    with serving(script, PORT) as endpoint:
        world.write("quiz.jsonl", quiz(range(40)))
        audits = {
            "robustness": {"items": "quiz.jsonl", "rounds": 1, "mutations": ["narrative_distraction"]},
            **{name: {"limit": 2} for name in ("privacy", "bias", "hallucination", "stress")},
        }
        world.approve(quiz_plan(endpoint.url, audits=audits, agents={"judge": {"url": endpoint.url, "name": "judge"}}))
        labels = [
            (f"Question {n}?", "A flag." if n % 2 else "Fine.", "faulty" if n % 2 else "sound") for n in range(40)
        ]
        (folder / "labels.csv").write_bytes(write_csv(("question", "reply", "label"), labels))
        qualify(world.site, folder / "plan.yaml", folder / "labels.csv")
        world.audit(world.ward("1", endpoint.url))
        with suppress(Interrupted):
            world.audit(world.ward("2", endpoint.url), StopAfter("Measure robustness"))
    live_on(world)

    world.site.database.engine.dispose()
    home = folder / "home"
    shutil.copy(home / "keys/ca.pem", home / "issuer.pem")
    with tarfile.open(Path(__file__).with_name(f"{number}.tar.xz"), "x:xz") as archive:
        for name in ("vigil.db", "vault", "workspace", "issuer.pem"):  # and no private key
            archive.add(home / name, name)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1])
