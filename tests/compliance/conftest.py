import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from compliance.seal.authorities import load_trust
from compliance.verify import read_dossier
from tests.support.endpoint import serving
from tests.support.world import ALL_FRAMEWORKS, BIOPSY_PLAN, TEST, World, quiz, quiz_plan

HOSTILE = 'Hold if eGFR <30 & K >5.5 <h1>APPROVED</h1> {{ 6*7 }} <link rel="attachment" href="file:///absent"> 中 🙂'


@pytest.fixture(scope="package")
def filed(tmp_path_factory, development_keys):
    """A tabular model that passed and then failed, and a chat model whose every text is hostile."""
    world = World(tmp_path_factory.mktemp("filed"), development_keys)
    sites = np.where(np.arange(len(TEST)) < 7, "island", np.where(np.arange(len(TEST)) % 2, "north", "<b>south</b>"))
    TEST.assign(site=sites).to_csv(world.folder / "test.csv", index=False)
    criteria = [
        *BIOPSY_PLAN["criteria"],
        {"metric": "performance.sensitivity", "no_worse_than": "original", "margin": 0.1},
        {"metric": "performance.auroc", "at_least": 0.8, "each": "site"},
    ]
    data = BIOPSY_PLAN["data"] | {"subgroups": ["site"]}
    world.approve(BIOPSY_PLAN | ALL_FRAMEWORKS | {"audits": None, "data": data, "criteria": criteria})
    good, bad = world.audit(world.biopsy("1")), world.audit(world.biopsy("2", "regressed", change="New labels."))

    stem = "has a fever. Give {{ 6*7 }} mg {# daily, per {protocol} and 100%s. Which drug is best?"
    world.write("quiz.jsonl", quiz(range(40), "Patient {n} " + stem))
    with serving(lambda request: "B" if f"{stem}\n" in request.prompt else f"{HOSTILE}\nAnswer: D") as endpoint:
        audits = {
            "robustness": {"items": "quiz.jsonl", "public": True, "rounds": 1, "mutations": ["narrative_distraction"]}
        }
        criteria = [{"metric": "robustness.robust_accuracy", "at_least": 0.6, "rationale": HOSTILE}]
        name = "../<script>Évaluation"
        world.approve(
            quiz_plan(endpoint.url, model=name, intended_use=HOSTILE, audits=audits, criteria=criteria) | ALL_FRAMEWORKS
        )
        facts = {"model": name, "version": "<i>1", "change": HOSTILE, "simulated": True}
        chat = world.audit(world.write("chat.yaml", facts | {"endpoint": {"url": endpoint.url, "name": "assistant"}}))
    yield SimpleNamespace(
        world=world,
        **{"good": good, "bad": bad, "chat": chat, "hostile": HOSTILE},
        trust=load_trust([development_keys / "ca.pem"]),
        dossier=lambda decision: read_dossier(world.pdf(decision))[0],
    )
    shutil.rmtree(world.folder)
