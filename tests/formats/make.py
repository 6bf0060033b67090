"""Write a home in today's formats, for later releases to open: python -m tests.formats.make NUMBER

Run it when a format gets a new number. An archive that was released is never made again.
"""

import shutil
import sys
import tarfile
import tempfile
from contextlib import suppress
from pathlib import Path

from compliance.certificates import load_sealer
from evidence.sheets import write_csv
from flows.steps.qualify import qualify
from flows.steps.release import release
from tests.formats.story import PORT, script
from tests.support.endpoint import serving
from tests.support.world import BIOPSY_PLAN, Interrupted, StopAfter, World, quiz, quiz_plan


def main(number):
    folder = Path(tempfile.gettempdir(), f"vigil-format-{number}")
    load_sealer(folder / "keys")
    world = World(folder, folder / "keys")
    world.approve(BIOPSY_PLAN | {"audits": None})
    world.audit(world.biopsy("1"))
    world.audit(world.biopsy("2", "regressed", change="New labels."))
    release(world.site, "biopsy", "1", by="the test")

    with serving(script, PORT) as endpoint:
        world.write("quiz.jsonl", quiz(range(40)))
        audits = {
            "robustness": {"items": "quiz.jsonl", "rounds": 1, "mutations": ["narrative_distraction"]},
            **{name: {"limit": 2} for name in ("privacy", "bias", "hallucination")},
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

    world.site.database.engine.dispose()
    home = folder / "home"
    shutil.copy(home / "keys/ca.pem", home / "issuer.pem")
    with tarfile.open(Path(__file__).with_name(f"{number}.tar.xz"), "x:xz") as archive:
        for name in ("vigil.db", "vault", "workspace", "issuer.pem"):  # and no private key
            archive.add(home / name, name)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(sys.argv[1])
