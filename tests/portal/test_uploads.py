"""The one way in which files are received, tried on routes that only say what they were given."""

import gzip
import os
from pathlib import Path
from typing import Annotated

import pytest
from fastapi import APIRouter, UploadFile
from fastapi.responses import PlainTextResponse

from evidence.data.files import unpacked
from evidence.errors import InputError
from evidence.records import sha256
from flows.uploads import nameless_file, reopened
from tests.support.portal import empty_site, logged_in, session_secret, stranger, with_token, words
from vigil.accounts import Permission, Person
from vigil.portal import routes, uploads
from vigil.portal.access import rules_of, uploading
from vigil.portal.app import create_app
from vigil.portal.asking import Typed
from vigil.portal.forms import FormRoute
from vigil.portal.uploads import UploadRoute, received
from vigil.portal.views import redirect

LIMIT = 3 << 20


@pytest.fixture
def taken():
    return []


@pytest.fixture
def opened(monkeypatch):
    files, real = [], uploads.nameless_file
    monkeypatch.setattr(uploads, "nameless_file", lambda installation: files.append(real(installation)) or files[-1])
    return files


@pytest.fixture
def app(tmp_path, monkeypatch, taken):
    router = APIRouter(route_class=FormRoute)

    @router.post("/tables")
    @router.post("/api/tables")
    def add(
        _: Annotated[Person, uploading(Permission.SUBMIT, LIMIT)], note: Typed = "", table: UploadFile | None = None
    ):
        try:
            upload = received(table, "Table")
        except InputError as error:
            return PlainTextResponse(f"{error} You wrote: {note}", 400)
        where = str(Path(f"/proc/self/fd/{upload.file.fileno()}").readlink())
        taken.append((upload.name, upload.sha256, b"".join(upload.pieces()), where))
        return redirect("/")

    router.include_router(routes.router)
    monkeypatch.setattr(routes, "router", router)
    return create_app(empty_site(tmp_path))


def send(client, data=b"a,b\n", name="table.csv", path="/tables", **fields):
    return client.post(path, data={"note": "my words"} | fields, files={"table": (name, data)})


@pytest.mark.parametrize("size", [0, 10, LIMIT])
def test_a_file_is_held_without_a_name_in_the_workspace_until_the_request_ends(app, taken, opened, size):
    data = os.urandom(size)

    assert send(logged_in(app, "engineer"), data).status_code == 303

    [(name, hashed, read, where)] = taken
    assert (name, hashed, read == data) == ("table.csv", sha256(data), True)
    assert where.startswith(app.state.installation.settings.workspace_url)
    assert where.endswith("(deleted)")
    assert [file.closed for file in opened] == [True]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("../../März 2026.csv", "März 2026.csv"),
        ("C:\\exports\\a.csv", "a.csv"),
        ("a\u202eb", "a\ufffdb"),
        ("/", "the file"),
    ],
)
def test_its_name_is_only_text(app, taken, given, shown):
    send(logged_in(app, "engineer"), name=given)
    assert taken[0][0] == shown


def test_one_that_is_too_large_is_refused_unread_with_the_text_that_was_typed(app, taken, opened):
    answer = send(logged_in(app, "engineer"), bytes(2 * LIMIT))

    assert answer.text == "table.csv: the file is over the limit of 3 MB\nUse a smaller file. You wrote: my words"
    assert send(with_token(app), bytes(2 * LIMIT), path="/api/tables").status_code == 413
    assert (taken, [file.closed for file in opened]) == ([], [True])


def test_a_form_without_its_file_says_so(app):
    assert "Table: no file was chosen" in send(logged_in(app, "engineer"), b"", name="").text


def test_nothing_is_written_for_someone_who_may_not_send_it(app, opened):
    lapsed = stranger(app, cookies={"vigil_session": "ended"})

    assert send(logged_in(app, "viewer")).status_code == 403
    assert send(stranger(app)).headers["location"] == "/login"
    assert send(stranger(app), path="/api/tables").status_code == 401
    assert send(lapsed, page="/").headers["location"] == "/login?next=%2F"
    lapsed.cookies.set("vigil_session", session_secret(app.state.installation, "engineer"))
    assert "my words" in words(lapsed.get("/"))
    assert opened == []


def test_a_second_click_does_nothing_but_another_file_does(app, taken):
    client = logged_in(app, "engineer")
    for data in (b"one", b"one", b"two"):
        assert send(client, data, form="the same").status_code == 303
    assert [each[2] for each in taken] == [b"one", b"two"]


def test_every_route_that_takes_a_file_receives_it_this_way(app):
    with_files = [
        route
        for route, _ in rules_of(app)
        if any("UploadFile" in str(field.field_info.annotation) for field in route.dependant.body_params)
    ]
    assert len(with_files) >= 4
    assert [route.path for route in with_files if not isinstance(route.original_route, UploadRoute)] == []


def test_two_readers_of_one_file_keep_their_own_places(tmp_path):
    lines = [b"%d\n" % n for n in range(20_000)]
    with nameless_file(empty_site(tmp_path)) as file:
        file.write(gzip.compress(b"".join(lines), 0))
        with unpacked("a", reopened(file)) as first, unpacked("b", reopened(file)) as second:
            assert list(zip(first, second, strict=True)) == [(line, line) for line in lines]
