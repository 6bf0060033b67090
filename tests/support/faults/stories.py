"""One story, told many times: version 1 passes, and version 2 fails only by comparison with it.

So whatever loses the baseline, or takes the two out of order, shows as a wrong pass.
"""

import os
import re
import uuid
from contextlib import ExitStack, contextmanager
from functools import cached_property

from sqlalchemy import select

from evidence.stores.schema import journal
from tests.support.endpoint import serving
from tests.support.faults import victims
from tests.support.world import BIOPSY_PLAN, World, model_bytes, patient, quiz, quiz_plan
from vigil.plans.approve import approve, check_plan

CONCURRENCY = 4
RECEIVERS = ("/pager", "/mail")

_QUESTION = re.compile(r"patient \d+ by assistant-\d")


def question(request):
    return f"patient {patient(request)} by {request.model}"


def _reply(request):
    """It names its question, so that the journal shows which ones it holds."""
    if "Patient" not in request.prompt:
        return "OK"  # the watcher, asking whether it is back
    right = request.model == "assistant-1" or patient(request) % 2
    return f"On {question(request)}.\nAnswer: {'AB'[right]}"


def shared_stores(request, postgres=None):
    """For `Setting`: a new Postgres database and two new buckets for each telling."""
    import psycopg

    postgres, bucket = postgres or request.getfixturevalue("postgres"), request.getfixturevalue("s3_bucket")

    def make():
        name = f"story_{uuid.uuid4().hex}"
        with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
            admin.execute(f"CREATE DATABASE {name}")
        return {"database_url": f"{postgres}/{name}", "vault_url": bucket(True), "workspace_url": bucket(False)}

    return make


class Setting(ExitStack):
    """What the tellings share. `stores()` gives each its own settings."""

    def __init__(self, folders, keys, kind, *, stores=dict, prefect=False):
        super().__init__()
        self.folders, self.keys, self.kind, self.stores, self.prefect = folders, keys, kind, stores, prefect
        self.model = f"disturbed-{kind}"
        self.endpoint = self.enter_context(serving(_reply))
        self.receiver = self.enter_context(serving(lambda _: ""))
        self.url = self.endpoint.url
        self._checked = None

    @cached_property
    def undisturbed(self):
        """The telling that all others are held against."""
        with self.story() as story:
            story.course = story.run("watch", survey=True).course
            story.decisions, story.titles = story.history().decisions, {each.title for each in story.world.alerts()}
        assert [(each.verdict, each.baselines) for each in story.decisions] == [
            ("pass", {}),
            ("fail", {"previous": "1"}),
        ]
        return story

    @contextmanager
    def story(self, folder=None):
        self.endpoint.requests.clear()
        self.receiver.requests.clear()
        receivers = " ".join(f"json://127.0.0.1:{self.receiver.server_port}{path}" for path in RECEIVERS)
        world = World(folder or self.folders.mktemp("story"), self.keys, alert_urls=receivers, **self.stores())
        if self._checked is None:
            world.write("quiz.jsonl", quiz(range(40)))
            self._checked = check_plan(world.write("plan.yaml", self._plan()))
        approve(world.installation, self._checked, by="the test")
        try:
            yield Story(self, world, [self._register(world, version) for version in "12"])
        finally:
            world.installation.database.engine.dispose()

    def _plan(self):
        chat = self.kind == "chat"
        plan = quiz_plan(self.url, concurrency=CONCURRENCY) if chat else BIOPSY_PLAN
        metric = "robustness.accuracy" if chat else "performance.sensitivity"
        criteria = [
            {"metric": metric, "at_least": 0.2},
            {"metric": metric, "no_worse_than": "previous", "margin": 0.15},
        ]
        return plan | {"model": self.model, "criteria": criteria}

    def _register(self, world, version):
        if world.installation.settings.registry_url.startswith("mlflow+"):
            return f"models:/{self.model}/{version}"  # it is there already
        if self.kind == "chat":
            return world.register(self.model, version, endpoint={"url": self.url, "name": f"assistant-{version}"})
        path = world.register(self.model, version, artifact="model.skops")
        path.with_name("model.skops").write_bytes(model_bytes("baseline" if version == "1" else "regressed"))
        return path


class Story:
    def __init__(self, setting, world, versions):
        self.setting, self.world, self.installation = setting, world, world.installation
        self.versions = [str(path) for path in versions]
        (world.folder / "tmp").mkdir()
        self.environment = os.environ | world.environment | {"TMPDIR": str(world.folder / "tmp")}
        self.disturbances = []
        self.cut_short = 0
        """How many runs may have had calls in flight when they were disturbed."""
        self.first_calls = []
        """For each run, how many calls had been made before it."""
        self.stored = {}
        """For each reply seen in the journal, how many calls had been made by then."""

    def run(self, way, stops=None, *, survey=False):
        """By `vigil watch --once`, or by `vigil audit` for each version."""
        commands = [["watch", "--once"]] if way == "watch" else [["audit", each] for each in self.versions]
        self.installation.database.engine.dispose()  # an open connection would keep SQLite's side files in place
        self.first_calls.append(len(self.setting.endpoint.requests))
        ending = victims.run(commands, self.environment, stops or {}, survey=survey, prefect=self.setting.prefect)
        self.disturbances += ending.reached
        # A run that begins on a full disk can have room for its lease, and none for its first replies.
        self.cut_short += any(point.phase == "audit" for point in ending.reached) or 1 in ending.codes
        return ending

    def note_stored(self):
        with self.installation.database.reading() as connection:
            replies = " ".join(connection.scalars(select(journal.c.reply)))
        for asked in _QUESTION.findall(replies):
            self.stored.setdefault(asked, len(self.setting.endpoint.requests))

    def history(self):
        return self.installation.history(self.setting.model)
