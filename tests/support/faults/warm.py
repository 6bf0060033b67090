"""Imported once by the process that the victims are forked from, so that none of them spends seconds on imports."""

import gc
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from compliance.reports.drawing.pdf import load_weasyprint, templates
from compliance.seal.certificates import load_sealer
from tests.support.endpoint import serving
from tests.support.world import Interrupted, StopAfter, World, quiz_plan

for name in ("boto3.session", "psycopg", "registry.sources.mlflow.files", "tests.support.faults.victims"):
    import_module(name)
import_module("apprise").Apprise().add("json://127.0.0.1:9/")  # loads its plugins


# Much is imported only when it is first used. This stops short of drawing, as Pango's threads do not survive a fork.
with tempfile.TemporaryDirectory() as folder, serving(lambda _: "B") as endpoint, suppress(Interrupted):
    load_sealer(Path(folder, "keys"))
    world = World(Path(folder), Path(folder, "keys"))
    world.approve(quiz_plan(endpoint.url))
    world.audit(world.ward("1", endpoint.url), StopAfter("Decide"))
world.installation.database.engine.dispose()
load_weasyprint()
templates().get_template("dossier.html")
gc.collect()
gc.freeze()
