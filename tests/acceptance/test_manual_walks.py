"""The README's first steps, and the engineer's and the operator's walks, pasted into a shell as the pages show them."""

import json
import re
from datetime import timedelta

import httpx2
import pandas as pd
import pytest
import skops.io
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression

from evidence.stores.database import now
from tests.support.manual import block
from tests.support.portal import PASSWORD, submit
from tests.support.service import mail_sink

pytestmark = [pytest.mark.acceptance, pytest.mark.timeout(1800)]


@pytest.fixture
def own_files(tmp_path):
    """What an engineer brings: test cases, two versions of a model, and two months of the second's use."""
    values, truth = make_classification(2400, 5, n_redundant=0, n_clusters_per_class=1, class_sep=1.5, random_state=0)
    inputs = pd.DataFrame(values, columns=["radius", "texture", "area", "smoothness", "symmetry"])
    table = inputs.assign(malignant=truth)
    for name, rows in (("model", 400), ("retrained", 800)):
        model = LogisticRegression().fit(inputs[:rows], truth[:rows])
        skops.io.dump(model, tmp_path / f"{name}.skops")
    table[800:1200].to_csv(tmp_path / "test.csv", index=False)
    times = [now() - timedelta(days=row % 60, hours=1) for row in table.index]
    used = table.assign(id=table.index, time=times, score=model.predict_proba(inputs)[:, 1])
    used[1200:].to_csv(tmp_path / "predictions.csv", index=False)


def verdicts(terminal, options=""):
    audits = json.loads(terminal.type(f"vigil history biopsy-triage --json {options}"))
    return [(each["version"], each["verdict"]) for each in audits]


@pytest.mark.usefixtures("own_files")
def test_the_readmes_own_model(terminal):
    terminal.paste("README.md", "pip install", {"pip install .": ""})  # test_installs.py installs it
    assert verdicts(terminal) == [("1", "pass")]
    assert "Log in" in httpx2.get(terminal.portal, follow_redirects=True, timeout=60).text


@pytest.mark.usefixtures("own_files")
def test_the_engineers_walk(terminal, tmp_path):
    page = "getting-started.md"
    terminal.paste(page, "export")
    with (tmp_path / "plan.yaml").open("a") as plan:
        plan.write(block(page, "monitoring:").text)
    assert "field.sensitivity" in terminal.paste(page, "vigil plan check")
    assert len(list(tmp_path.glob("trial/*.pdf"))) == 1
    terminal.paste(page, "vigil plan approve")

    printed_id = "$(grep -oE -m 1 '[0-9]{8}-[0-9a-f]{10}' audit.txt | head -1)"
    said = terminal.paste(page, "vigil audit", {"version.yaml": "version.yaml > audit.txt", "AUDIT": printed_id})
    assert "were recomputed" in said
    terminal.paste(page, "mkdir")
    assert verdicts(terminal) == [("1", "pass"), ("2", "pass")]
    assert "in use" in terminal.paste(page, "vigil status")
    terminal.paste(page, "vigil ingest")
    assert verdicts(terminal, "--field") == [("2", "pass")]


def test_the_operators_walk(terminal, tmp_path):
    page = "operations.md"
    with mail_sink() as mail:
        ours = {"/var/lib/vigil": tmp_path / "home", "https://vigil.example.org": terminal.portal}
        ours["mailtos://user:password@mail.example.org?to=safety@example.org"] = mail.address()
        terminal.paste(page, "export VIGIL_HOME", ours)
        terminal.paste(page, "vigil doctor")
        assert [message["To"] for message in mail.received] == ["safety@example.org"]

        link = re.search(r"http\S+", terminal.paste(page, "vigil account"))[0]
        terminal.paste(page, "vigil serve")
        with httpx2.Client(base_url=terminal.portal, follow_redirects=True, timeout=60) as browser:
            submit(browser, link, password=PASSWORD, again=PASSWORD).raise_for_status()
            submit(browser, "/login", username="admin", password=PASSWORD).raise_for_status()
            assert "Add the account" in browser.get("/admin/accounts").text

        said = terminal.paste(page, "curl", {"http://127.0.0.1:8470": terminal.portal})
        assert '{"status":"ok"}' in said
        assert re.search(r"hash is [0-9a-f]{64}", said)
