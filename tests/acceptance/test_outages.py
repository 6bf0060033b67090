"""The database, S3, the registry, the endpoint and disk space, each taken away at a random point of each phase."""

import re
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.support import wdbc
from tests.support.faults.invariants import AT_ANY_TIME, breaches, finish
from tests.support.faults.outages import Cable, small_disk
from tests.support.faults.points import PHASES, draw, seeded
from tests.support.faults.stories import Setting, shared_stores
from tests.support.world import TRAIN

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(3600)]

NO_ROOM = "A disk is full|No space left on device|disk has room"


@dataclass
class Outage:
    setting: Setting
    service: object
    message: str
    """What the user must be told."""
    last_needed_by: str = "1"
    """The version in whose alert phase it goes, so that some work is left that needs it."""

    @contextmanager
    def story(self):
        disk = getattr(self.service, "folder", None)
        with self.setting.story(disk and disk / f"story-{len(list(disk.iterdir()))}") as story:
            try:
                yield story
            finally:
                self.service.give_back()


@pytest.fixture
def setting(tmp_path_factory, development_keys, request):
    def make(kind, **options):
        made = Setting(tmp_path_factory, development_keys, kind, **options)
        request.addfinalizer(made.close)
        return made

    return make


@pytest.fixture
def database(setting, request, postgres):
    with Cable(postgres) as cable:
        stores = shared_stores(request, postgres=cable.url)
        yield Outage(setting("chat", stores=stores), cable, "The database cannot be used", "2")


@pytest.fixture
def s3(setting, request, minio, monkeypatch):
    with Cable(minio.meta.endpoint_url) as cable:
        stores = shared_stores(request)
        monkeypatch.setenv("AWS_ENDPOINT_URL", cable.url)
        yield Outage(setting("chat", stores=stores), cable, "s3://.* failed with")


@pytest.fixture
def registry(setting, mlflow_url, monkeypatch):
    import mlflow

    with Cable(mlflow_url) as cable:
        made = setting("tabular", stores=lambda: {"registry_url": f"mlflow+{cable.url}"})
        monkeypatch.setenv("MLFLOW_TRACKING_URI", mlflow_url)
        for recipe in (wdbc.baseline, wdbc.regressed):
            with mlflow.start_run():
                mlflow.sklearn.log_model(recipe(TRAIN), name="m", registered_model_name=made.model, pip_requirements=[])
        monkeypatch.delenv("MLFLOW_TRACKING_URI")
        yield Outage(made, cable, "The MLflow registry at .* is out of reach")
    mlflow.MlflowClient(mlflow_url, mlflow_url).delete_registered_model(made.model)


@pytest.fixture
def endpoint(setting):
    made = setting("chat")
    with Cable(made.endpoint.url) as cable:
        made.url = cable.url
        yield Outage(made, cable, "endpoint")


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path) as small:
        yield small


@pytest.fixture
def disk_under_chat(setting, disk):
    return Outage(setting("chat"), disk, NO_ROOM, "2")


@pytest.fixture
def disk_under_tabular(setting, disk):
    return Outage(setting("tabular"), disk, NO_ROOM, "2")


@pytest.fixture
def disk_under_prefect(setting, disk):
    return Outage(setting("chat", prefect=True), disk, f"{NO_ROOM}|Prefect", "2")


@pytest.mark.parametrize(
    ("name", "phases"),
    [
        *(
            pytest.param(name, PHASES, id=name)
            for name in ("database", "s3", "registry", "endpoint", "disk_under_chat")
        ),
        pytest.param("disk_under_tabular", ["audit"], id="disk_under_tabular"),
        pytest.param("disk_under_prefect", ["seal"], id="disk_under_prefect"),
    ],
)
def test_an_outage_is_explained_and_then_made_good(request, name, phases):
    outage, chance = request.getfixturevalue(name), seeded(name)
    for phase in phases:
        version = outage.last_needed_by if phase == "alert" else "1"
        course = [point for point in outage.setting.undisturbed.course if point.version == version]
        ways = ("audit", "watch") if phase in {"seal", "ledger"} else ("watch", "audit")
        # How often a line is passed can depend on how replies are batched, so a point may not come.
        assert any(_lasting(outage, draw(course, phase, chance), *ways) for _ in range(3))
    if "audit" in phases:
        _brief(outage)


def _lasting(outage, point, way, other_way):
    """It goes in the middle of one command, and is still away for the whole of the next."""
    with outage.story() as story:
        first = story.run(way, {point: lambda _: (story.note_stored(), outage.service.take_away())})
        if not first.reached:
            return False
        second = story.run(other_way)
        print(point, first.codes, first.said, second.codes, second.said, sep="\n")
        _check_explained(outage, (way, first), (other_way, second))
        outage.service.give_back()
        story.note_stored()
        assert breaches(story, AT_ANY_TIME) == {}, point
        finish(story, "watch")
    return True


def _brief(outage):
    """It spoils version 1's audit, and is back in time for version 2 to be judged without its baseline."""
    ours = [point for point in outage.setting.undisturbed.course if point.version == "1"]
    calls = (point for point in ours if point.line.startswith("registry/runtimes/chat") and point.time == 20)
    gone = next(calls, None) or next(point for point in ours if point.line.startswith("flows/pipeline/measure"))
    back = next(point for point in ours if point.phase == "alert")
    with outage.story() as story:
        stops = {gone: lambda _: (story.note_stored(), outage.service.take_away())}
        ending = story.run("watch", stops | {back: lambda _: (outage.service.give_back(), story.note_stored())})
        print(gone, ending.codes, ending.said, sep="\n")
        assert ending.reached == [gone, back]
        _check_explained(outage, ("watch", ending))
        finish(story, "watch")


def _check_explained(outage, *runs):
    possible = {"watch": ([0], [1]), "audit": ([1], [5], [0, 1], [0, 3], [0, 5])}
    for way, ending in runs:
        assert ending.codes in possible[way], ending.said
        assert not re.search('Traceback|File "|crashed|[a-z]Error$', ending.said, re.MULTILINE), ending.said
        assert ending.codes[-1] in {0, 3} or re.search(outage.message, ending.said), ending.said
    assert any(re.search(outage.message, ending.said) for _, ending in runs), "the outage did not bite"
