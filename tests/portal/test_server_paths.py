"""No page, answer of the API or alert names a folder of the server."""

import shutil

import pytest

from evidence.errors import without_folders
from evidence.stores import outbox
from tests.support.portal import empty_site, logged_in, words
from tests.support.showcase import copy_of, every_page, showcase_folder  # noqa: F401
from vigil import health


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/var/lib/vigil/registry/m/2/version.yaml, line 3: no key", "…/version.yaml, line 3: no key"),
        ("Cannot read `/etc/seal.p12` or (/tmp/a/b).", "Cannot read `…/seal.p12` or (…/b)."),
        ("sqlite:////var/lib/vigil.db and file:///var/mlruns/1", "…/vigil.db and …/1"),
        ("https://a.example/var/x, s3://var/y, /v1/chat/completions, 1/2, ../etc/x and a/etc/b", None),
    ],
)
def test_a_path_is_cut_to_its_last_part_and_nothing_else_is(text, shown):
    assert without_folders(text) == (shown or text)


def test_an_alert_that_quotes_an_error_names_the_file_alone(tmp_path):
    installation = empty_site(tmp_path, seal_pkcs12=tmp_path / "keys/seal.p12")
    health.check_certificate(installation)
    with installation.database.reading() as connection:
        (alert,) = outbox.listed(connection)
    assert ("seal.p12" in alert.body, str(tmp_path) in alert.body) == (True, False)


def test_no_page_names_a_folder_with_the_stores_gone(showcase_folder, tmp_path):  # noqa: F811
    show = copy_of(showcase_folder, tmp_path)
    client, pages, audit = logged_in(show.app, "officer"), every_page(show), f"/audits/{show.ids['fail']}"
    for store in ("vault", "workspace"):
        shutil.rmtree(show.installation.settings.home / store)
    del pages["entry"]  # a ledger entry is shown as it was hashed, with the file that `vigil audit` was given
    assert "…/" in words(client.get(f"{audit}/dossier"), 500)
    addresses = [
        *pages.values(),
        f"{audit}/evidence",
        f"/api/v1{audit}/dossier",
        "/api/v1/models/biopsy/versions/1/status",
    ]
    assert [each for each in addresses if str(tmp_path.parent) in client.get(each).text] == []
