"""Receiving files. A route that takes one says so in its rule, and has the class `UploadRoute` or `FormRoute`:

@router.post("/tables")
def add(person: Annotated[Person, uploading(Permission.SUBMIT, LIMIT)], table: UploadFile | None = None) -> Response:
    try:
        keep(received(table, "Table"))
    except InputError as error:
        return form(view.refusing(error))

In a page's form the file's field comes last, since what follows a file that is too large is not read.
"""

import hashlib
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from evidence.data.files import too_large
from evidence.errors import InputError, full_disk_explained
from flows.uploads import Upload, nameless_file, shown_name
from vigil.portal.access import BODY_LIMIT, declared_size, rule_of

MOST_FILES = 20


class UploadRoute(APIRoute):
    """The class of every route that takes files, which Starlette would put in the system's temporary folder."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        act = super().get_route_handler()

        async def handle(request: Request) -> Response:
            async with files_of(request):
                return await act(request)

        return handle


def received(file: UploadFile | None, label: str) -> Upload:
    """The file of a field that needs one."""
    if upload := received_if_any(file):
        return upload
    raise InputError(label, "no file was chosen", "Choose one.")


def received_if_any(file: UploadFile | None) -> Upload | None:
    """`None` also for the nameless, empty file that a browser sends where none was chosen."""
    if not isinstance(file, Arriving) or not (file.filename or file.size):
        return None
    name = shown_name(file.filename or "")
    if file.over_limit:
        raise too_large(name, file.over_limit)
    file.file.seek(0)
    return Upload(name, file.file, file.size or 0, file.hash.hexdigest())


class Arriving(UploadFile):
    """A file that goes to the workspace's disk as it arrives."""

    def __init__(self, request: Request, filename: str | None) -> None:
        super().__init__(nameless_file(request.app.state.installation), size=0, filename=filename)  # type: ignore[arg-type]
        self.hash = hashlib.sha256()
        self.over_limit: int | None = None

    async def write(self, data: bytes) -> None:
        self.hash.update(data)
        with full_disk_explained():
            await super().write(data)


@asynccontextmanager
async def body_as_file(request: Request, name: str) -> AsyncIterator[Upload]:
    """For a route of the API whose body is the file itself."""
    rule_of(request).admit(request)
    file = Arriving(request, name)
    try:
        async for piece in request.stream():
            await file.write(piece)
        yield received(file, name)
    finally:
        await file.close()


@asynccontextmanager
async def files_of(request: Request) -> AsyncIterator[None]:
    """Read a multipart body, so that `request.form()` finds it, and remove its files afterwards."""
    multipart = request.headers.get("Content-Type", "").lower().startswith("multipart/form-data")
    if not multipart or rule_of(request).body_limit <= BODY_LIMIT or request._form is not None:
        yield
        return
    async with aclosing(request.stream()) as stream:
        parser = _Parser(request, stream)
        try:
            with suppress(_Enough):
                await parser.parse()
            request._form = FormData(parser.items)
            yield
        except MultiPartException as error:
            raise HTTPException(400, error.message) from None
        finally:
            for file in parser.files:
                await file.close()


class _Enough(Exception):
    """The text so far is all that is read of this form."""


class _Parser(MultiPartParser):
    def __init__(self, request: Request, stream: Any) -> None:
        super().__init__(request.headers, stream, max_files=MOST_FILES)
        self.request, self.rule, self.text = request, rule_of(request), 0
        self.files: list[Arriving] = []

    def on_headers_finished(self) -> None:
        super().on_headers_finished()
        part = self._current_part
        if part.file is None:
            return
        part.file.file.close()
        if not self.request.state.person:  # whose login has lapsed, and who gets their text back
            raise _Enough
        part.file = file = Arriving(self.request, part.file.filename)
        self.files.append(file)
        if file.filename and declared_size(self.request) > self.rule.body_limit:
            file.over_limit = self.rule.file_limit
            self.items.append((part.field_name, file))
            raise _Enough

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        self.text += 0 if self._current_part.file else end - start
        if self.text > self.max_part_size:
            raise MultiPartException("The form's text is over the limit of 1 MiB.")
        super().on_part_data(data, start, end)
