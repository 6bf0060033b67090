"""Filling in a draft plan's pages as a browser would: a form sends what it shows, and the answers over that."""

import time
from html.parser import HTMLParser
from unittest.mock import patch

import numpy as np
import pandas as pd

from tests.support.portal import PASSWORD, words
from vigil.drafts import checking, worker

MODEL = {"intended_use": "Flags sepsis for the ward's nurses.", "role": "deployer", "data.task": "binary"}


class _Forms(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.forms, self._open = {}, None
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        if tag == "form":
            self._fields = self.forms.setdefault(given.get("action"), {})
        elif tag in ("select", "textarea"):
            self._open = (tag, self._fields.setdefault(given["name"], []))
        elif tag == "option" and (not self._open[1] or "selected" in given):
            self._open[1][:] = [given["value"]]
        elif tag == "input" and given["type"] != "file" and (given["type"] != "checkbox" or "checked" in given):
            self._fields.setdefault(given["name"], []).append(given.get("value", ""))

    def handle_data(self, text):
        if self._open and self._open[0] == "textarea":
            self._open[1].append(text.replace("\n", "\r\n"))

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None


def shown(page):
    """What the form on a page holds, by field."""
    forms = _Forms(page.text).forms
    assert page.url.path in forms, words(page, page.status_code)
    return forms[page.url.path]


def save(client, path, answers=None):
    """Send a step's form, and give the address that follows."""
    with patch.object(checking, "result", return_value=None):  # or each page on the way would begin a check
        answer = client.post(path, data=shown(client.get(path)) | (answers or {}))
    assert answer.status_code == 303, answer.text
    return answer.headers["location"]


def patients(rows=400):
    """A vendor's scores, with outcomes of several kinds."""
    random = np.random.default_rng(0)
    ill = random.random(rows) < 0.3
    return pd.DataFrame(
        {
            "case_id": [f"C{n:05}" for n in range(rows)],
            "mrn": [f"PATIENT-{n:05}" for n in range(rows)],
            "sex": random.choice(["F", "M"], rows),
            "lactate": random.normal(2 + ill, 1).round(2),
            "risk": (0.2 + 0.5 * ill + random.normal(0, 0.15, rows)).clip(0.01, 0.99).round(3),
            "sepsis": np.where(ill, "yes", "no"),
            "grade": random.choice(["none", "mild", "severe"], rows),
            "effusion": random.integers(0, 2, rows),
            "nodule": random.integers(0, 2, rows),
            "days": random.integers(1, 700, rows),
        }
    )


TABLE = patients().iloc[:, :6].to_csv(index=False).encode()


def begun(client, name, table=TABLE, **model):
    """The address of a new draft, with its table uploaded."""
    draft = save(client, "/drafts/new", MODEL | {"model": name} | model).removesuffix("/table")
    if table:
        answer = client.post(f"{draft}/upload", files={"table": ("past cases.csv", table)})
        assert answer.status_code == 303, answer.text
    return draft


def mapped(client, name):
    draft = begun(client, name)
    save(client, f"{draft}/table", {"data.label": "sepsis", "score": "risk"})
    save(client, f"{draft}/columns", {"data.threshold": "0.45", "data.id": "case_id", "data.subgroups": "sex"})
    return draft


def completed(client, name):
    draft = mapped(client, name)
    save(client, f"{draft}/limits")
    save(client, f"{draft}/monitoring")
    return draft


def checked(client, draft, page="review"):
    """A page, once the draft's check has ended."""
    deadline = time.monotonic() + 300
    while client.get(f"{draft}/progress").status_code == 202:
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return client.get(f"{draft}/{page}")


def signed(client, draft, username="officer", **more):
    fields = shown(checked(client, draft)) | {"username": username, "password": PASSWORD} | more
    return client.post(f"{draft}/review", data=fields)


def check_in_this_process(monkeypatch):
    """Saves starting Python for each check."""
    monkeypatch.setattr(checking, "_in_a_process", lambda installation, draft, _: worker.check(installation, draft))
