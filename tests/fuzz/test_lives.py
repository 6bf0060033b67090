"""Random lives of a model, beside an oracle that knows how good each version truly is.

A version of skill 80 flags the first 80 of the 100 positive test cases, and no negative one. So the truth about any
two versions is a subtraction, with no chance in it.
"""

import random
import shutil
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from compliance.records.bundle import unpack
from evidence.errors import InputError
from evidence.stores.database import now
from flows.jobs import reaudit_due
from flows.pipeline.monitoring.run import monitor
from flows.pipeline.status import standing
from flows.pipeline.transcripts import read_bundle
from flows.production_data.ingest import from_file, ingest
from registry.sources.folder import FolderRegistry
from tests.support.endpoint import Raw, serving
from tests.support.world import ONE_FRAMEWORK, World
from vigil.release import release, withdraw

MODEL, SKILLS = "sepsis", (40, 72, 86, 100)
FLOOR, FIELD_FLOOR, MARGINS = 0.5, 0.6, (0.05, 0.1)
NAMES = ("1", "2", "3", "10", "prod-a", "prod-b")
CAUGHT, MISSED, NEGATIVE = 0.9, 0.4, 0.1
"""Scores in real use. A threshold amended to 0.3 would turn every miss into a catch."""

TEST = pd.DataFrame({"severity": [n + 0.5 for n in range(200)], "sepsis": [1] * 100 + [0] * 100})
BATCHES = ("predictions", "outcomes of the flagged", "other outcomes", "an old export")

picks = st.integers(0, 59)


class RegistryWithAlias(FolderRegistry):
    """MLflow's alias, without a server for each life."""

    champion = None

    def versions(self, model=None):
        listed = super().versions(model)
        return [
            replace(each, aliases=frozenset({"champion"} if each.version == self.champion else ())) for each in listed
        ]


def batch(kind, skill):
    """Part of a month's real use, in which the version catches the same share of 200 events as it did in the test."""
    rows = pd.DataFrame({"id": [f"visit-{n}" for n in range(600)], "sepsis": [int(n % 3 == 0) for n in range(600)]})
    caught = rows.index // 3 * 37 % 100 < skill
    rows["score"] = [
        NEGATIVE if not sick else CAUGHT if seen else MISSED for sick, seen in zip(rows.sepsis, caught, strict=True)
    ]
    rows["time"] = [f"{now().date() - timedelta(1 + n // 3 % 25)}T12:00:00Z" for n in rows.index]
    rows["severity"] = [random.Random(n).uniform(0, 200) for n in rows.index]
    return {
        "predictions": rows.drop(columns="sepsis"),
        "outcomes of the flagged": rows.loc[rows.score == CAUGHT, ["id", "sepsis"]],
        "other outcomes": rows.loc[rows.score != CAUGHT, ["id", "sepsis"]],
        "an old export": rows.assign(sepsis=rows.sepsis.where(rows.score == CAUGHT, 0)),  # 0 for "not yet known"
    }[kind]


class Life(RuleBasedStateMachine):
    def __init__(self, folder, keys, server):
        super().__init__()
        self.world, self.server = World(Path(mkdtemp(dir=folder)), keys), server
        self.installation = self.world.installation
        self.installation.registry = RegistryWithAlias(self.installation.registry.path)
        TEST.to_csv(self.world.folder / "test.csv", index=False)
        server.script, self.troubles = self.score, {}
        self.skills, self.files, self.sent, self.thresholds = {}, {}, {}, {}
        self.uses, self.replaced = [], {}
        """(how, version, skill), the latest last; and for each, the skill of the one in use before it."""
        self.amend(MARGINS[0], 0.5)

    def score(self, request):
        skill = int(request.path.rpartition("/")[2])
        if self.troubles.get(skill) == "away":
            return Raw(404)
        missed = None if self.troubles.get(skill) == "silent where it errs" else NEGATIVE
        ranks = [int(row[0]) for row in request.body["dataframe_split"]["data"]]
        return Raw(body={"predictions": [CAUGHT if n < skill else missed if n < 100 else NEGATIVE for n in ranks]})

    def teardown(self):
        self.installation.database.engine.dispose()
        shutil.rmtree(self.world.folder)

    def pick(self, number, among=None):
        among = list(self.skills if among is None else among)
        return among[number % len(among)]

    def is_cleared(self, version):
        try:
            return standing(self.installation, self.installation.history(MODEL), version).verdict == "pass"
        except InputError:
            return False

    def put_into_use(self, how, version):
        use = how, version, self.skills[version]
        history = self.installation.history(MODEL)
        audits = [
            each for each in history.attempts.get(version, ()) if each.version.endpoint.url.endswith(f"/{use[2]}")
        ]
        plan = history.approval(audits[-1].plan) if audits else history.approvals[-1]
        self.thresholds.setdefault(use[1:], plan.plan.data.threshold)
        before = self.uses[-1] if self.uses else None
        same = before is not None and before[1:] == use[1:]
        self.replaced[use] = self.replaced[before] if same else before and before[2]
        ended = (lambda each: each[0] == how) if how == "alias" else (lambda each: each[:2] == use[:2])
        self.uses = [*(each for each in self.uses if not ended(each)), use]

    @initialize(skills=st.lists(st.sampled_from(SKILLS), min_size=2, max_size=3), audited=st.booleans())
    def begin(self, skills, audited):
        for version, skill in zip(NAMES, skills, strict=False):
            self.register(version, skill, audited)

    @rule(version=st.sampled_from(NAMES), skill=st.sampled_from(SKILLS), audited=st.booleans())
    def register(self, version, skill, audited):
        """A name that is taken gets other bytes, as when a registry's model is deleted and registered anew."""
        if version in self.sent or version == self.installation.registry.champion:
            return
        self.skills[version] = skill
        self.files[version] = self.world.register(MODEL, version, endpoint={"url": f"{self.server.url}/{skill}"})
        if audited:
            self.audit(list(self.files).index(version), again=False)

    @rule(number=picks, again=st.booleans())
    def audit(self, number, again):
        version = self.pick(number)
        try:
            decision = self.world.audit(self.files[version], again=again)
        except InputError as error:
            if "replaced it in use" not in error.cause:
                raise
            return
        if decision.verdict == "pass":
            self.check_pass(version)

    @rule(scheduled=st.booleans())
    def let_vigil_work(self, scheduled):
        """It comes to rest: no verdict makes another stale for ever."""
        for _ in range(4):
            before = len(self.installation.history(MODEL).decisions)
            if scheduled:
                reaudit_due(self.installation)
            else:
                assert [each.error for each in self.world.watcher().poll() if each.error] == []
            if len(self.installation.history(MODEL).decisions) == before:
                return
        pytest.fail("vigil keeps on auditing")

    @rule(skill=st.sampled_from(SKILLS), trouble=st.sampled_from(["away", "silent where it errs", None, None]))
    def outage(self, skill, trouble):
        self.troubles[skill] = trouble

    @rule(margin=st.sampled_from(MARGINS), threshold=st.sampled_from([0.5, 0.3]))
    def amend(self, margin, threshold):
        sensitivity = {"metric": "performance.sensitivity"}
        self.world.approve(
            ONE_FRAMEWORK
            | {
                "model": MODEL,
                "intended_use": "Warns of sepsis.",
                "data": {"test": "test.csv", "label": "sepsis", "positive": 1, "threshold": threshold},
                "endpoints": [{"url": f"{self.server.url}/{skill}", "patience": 0.01} for skill in SKILLS],
                "audits": {"performance": {}},
                "criteria": [
                    sensitivity | {"at_least": FLOOR},
                    sensitivity | {"no_worse_than": "previous", "margin": margin},
                ],
                "monitoring": {"criteria": [{"metric": "field.sensitivity", "at_least": FIELD_FLOOR}]},
            }
        )

    @rule(number=picks)
    def release(self, number):
        version = self.pick(number)
        cleared, alerts = self.is_cleared(version), len(self.world.alerts())
        release(self.installation, MODEL, version, by="the test", reason="It is needed.")
        self.put_into_use("release", version)
        assert cleared or len(self.world.alerts()) > alerts

    @precondition(lambda self: any(use[0] == "release" for use in self.uses))
    @rule(number=picks)
    def withdraw(self, number):
        use = self.pick(number, [use for use in self.uses if use[0] == "release"])
        withdraw(self.installation, MODEL, use[1], by="the test")
        self.uses.remove(use)

    @rule(number=picks)
    def move_the_alias(self, number):
        version = self.pick(number)
        if version == self.installation.registry.champion:
            return
        known = bool(self.installation.history(MODEL).decisions or self.installation.registry.champion)
        self.installation.registry.champion = version
        self.put_into_use("alias", version)
        cleared = self.is_cleared(version)
        assert [each.error for each in self.world.watcher().poll() if each.error] == []
        moves = [each for each in self.world.alerts() if f"version {version}: in use without" in each.title]
        assert cleared or moves or not known

    @precondition(lambda self: self.uses)
    @rule(
        kinds=st.lists(st.sampled_from(BATCHES), min_size=1, max_size=5),
        whole=st.permutations(BATCHES),
        complete=st.booleans(),
    )
    def ingest(self, kinds, whole, complete):
        _, version, skill = self.uses[-1]
        if skill == self.skills[version]:
            for kind in [*kinds, *whole] if complete else kinds:
                path = self.world.write("batch.csv", batch(kind, skill).to_csv(index=False))
                ingest(self.installation, MODEL, version, from_file(path), by="the test")
                self.sent.setdefault(version, set()).add(kind)

    @precondition(lambda self: self.sent)
    @rule(number=picks)
    def monitor(self, number):
        version = self.pick(number, self.sent)
        sent, truth = self.sent[version], self.skills[version] / 100
        decision = monitor(self.installation, MODEL, version, now().date() - timedelta(1))
        truth = truth if self.thresholds[version, self.skills[version]] > MISSED else 1
        misled = "an old export" in sent and "other outcomes" not in sent
        assert misled or truth >= FIELD_FLOOR or decision.verdict != "pass"
        if sent >= {"other outcomes"} and ("an old export" in sent or sent >= set(BATCHES[:2])):
            exact = unpack(read_bundle(self.installation, self.installation.history(MODEL), decision)).assessment
            assert exact.metrics["field.sensitivity"].value == pytest.approx(truth)
            assert decision.verdict == ("pass" if truth > FIELD_FLOOR else "fail")

    def check_pass(self, version):
        skill = self.skills[version]
        assert skill >= 100 * FLOOR
        if self.uses:
            in_use = self.uses[-1]
            to_match = self.replaced[in_use] if in_use[1:] == (version, skill) else in_use[2]
            assert skill >= (to_match or 0) - 100 * max(MARGINS), f"version {version} is worse than the one in use"

    @invariant()
    def nothing_worse_than_the_version_in_use_is_cleared(self):
        for version in filter(self.is_cleared, self.skills):
            self.check_pass(version)

    @invariant()
    def the_best_version_never_fails(self):
        for decision in self.installation.history(MODEL).decisions:
            assert decision.verdict != "fail" or not decision.version.endpoint.url.endswith(f"/{max(SKILLS)}")


@pytest.mark.parametrize(
    ("lives", "steps"),
    [(3, 12), pytest.param(150, 30, marks=[pytest.mark.acceptance, pytest.mark.timeout(7200)])],
)
def test_no_life_of_a_model_clears_a_worse_version(undrawn, tmp_path, development_keys, lives, steps):
    brisk = settings(
        max_examples=lives,
        stateful_step_count=steps,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],  # a life takes seconds, and shrinking would try hundreds
    )
    with serving(None) as server:
        run_state_machine_as_test(lambda: Life(tmp_path, development_keys, server), settings=brisk)
