"""Reading a dossier's pages, and typesetting no more of them than a test reads. A page takes a tenth of a second."""

import io
import re
from collections import UserList
from functools import cached_property, lru_cache
from unittest.mock import patch

from pypdf import PdfReader

from compliance.reports.drawing import rendering
from compliance.reports.drawing.rendering import to_html
from compliance.verify import read_dossier
from flows.pipeline import publish

_ABRIDGED = "abridged"
_CONTENTS, _SIGNATURES = '<main class="new-page">', '<section id="signing"'


def skip_drawing(monkeypatch):
    """File a few bytes in place of each dossier. Its templates are still filled in, since they can fail."""
    monkeypatch.setattr(publish, "render", lambda dossier: to_html(dossier) and b"a dossier")
    monkeypatch.setattr(publish, "seal", lambda pdf, *_: pdf)


def abridge(monkeypatch, request):
    """Draw only a dossier's first and last page. It can be verified and signed, and `pages_of` draws the rest."""
    if request.config.option.whole_dossiers or request.node.get_closest_marker("acceptance"):
        return

    def first_and_last(dossier, shown, *, whole):
        html = to_html(dossier, shown, whole=whole)  # a template can fail on any page
        assert not (whole and dangling_links(html))
        assert not overcounts(dossier)
        if dossier.trial or not whole:
            return html
        first, last = html[: html.index(_CONTENTS)], '<div class="new-page"></div>' + html[html.index(_SIGNATURES) :]
        return first.replace("<head>", f'<head><meta name="keywords" content="{_ABRIDGED}">') + last

    monkeypatch.setattr(rendering, "to_html", first_and_last)


def dangling_links(html):
    """The places that a dossier points to and does not have."""
    return set(re.findall(r'<a href="#([^"]+)"', html)) - set(re.findall(r' id="([^"]+)"', html))


def overcounts(dossier):
    """The figures and groups that are said to rest on more cases or patients than their tables have."""
    if not (data := dossier.data):
        return []
    groups = [group for each in dossier.assessment.groups.values() for group in each]
    found = [group.label for group in groups if (group.size or 0) > (data.patients or data.cases)]
    for metric in (metric for each in dossier.measurements.values() for metric in each.metrics):
        most = data.cases + ((data.training_cases or 0) if "training" in metric.unit else 0)
        counts = [
            each.metrics[metric.name].n or 0 for each in (dossier.assessment, *groups) if metric.name in each.metrics
        ]
        found += [metric.name] * (metric.unit not in {"findings", "groups", "figures"} and max(counts) > most)
    return found


def pages_of(pdf):
    """The text of each page, with single spaces."""
    return _pages_of(bytes(pdf))


@lru_cache(maxsize=8)
def _pages_of(pdf):
    return _Pages(pdf)


class _Pages(UserList):
    """Page one is read alone, and the others once any is asked for."""

    def __init__(self, pdf):
        self._pdf, self._reader = pdf, PdfReader(io.BytesIO(pdf))

    def __getitem__(self, index):
        return _text(self._reader.pages[0]) if index == 0 else self.data[index]

    def __iter__(self):
        return iter(self.data)

    def __add__(self, other):
        return [*self, *other]

    def __radd__(self, other):
        return [*other, *self]

    @cached_property
    def data(self):
        if self._reader.metadata and self._reader.metadata.keywords == _ABRIDGED:
            with patch.object(rendering, "to_html", to_html):
                return _Pages(rendering.render(read_dossier(self._pdf)[0])).data
        return list(map(_text, self._reader.pages))


def _text(page):
    return " ".join(page.extract_text().split())
