"""All that a draft can reach: its uploads, and what the plan that it amends was approved with.

A path in a draft is only ever a name to look up among those, and is never opened.
"""

from collections.abc import Sequence
from functools import partial
from pathlib import PureWindowsPath

from compliance.plan import Plan
from compliance.records.events import Approval
from compliance.records.history import History
from evidence.data.case_files import Copies
from evidence.data.cohorts import Cohort
from evidence.data.documents import Document
from evidence.errors import InputError
from evidence.records import LazyFile, Source, sha256
from evidence.records.data_spec import LISTING, THUMBNAILS
from evidence.records.versions import respell
from flows.installation import Installation
from flows.pipeline.inputs import UnapprovedInputs, lazy_key
from vigil.drafts.store import Draft, uploaded

_CREDENTIALS = ("api_key_env", "oauth", "token_file", "headers_env", "proxy_env")
_AT_A_TERMINAL = "Have an engineer submit this plan with `vigil plan submit`. It can then be amended here."


def bare_name(path: str) -> str:
    """A browser sends a file without its folders."""
    return respell(PureWindowsPath(path).name)


class DraftFiles:
    def __init__(self, installation: Installation, draft: Draft) -> None:
        self._installation, self._draft = installation, draft
        self._paths: dict[str, str] = {}
        amended = installation.history(draft.model).approval(draft.amends) if draft.amends else None
        self.approved = amended.files if amended else {}

    def source(self, path: str, key: str | None = None) -> Source:
        """An upload comes before the approved file, which goes by `key`."""
        if (name := bare_name(path)) in self._draft.files:
            if self._paths.setdefault(name, path) != path:
                cause = f"{self._paths[name]} has the same name, and an upload has no folder to tell them apart"
                raise InputError(path, cause, "Rename one of them, in the plan too.")
            return uploaded(self._installation, self._draft, name)
        if hashed := self.approved.get(key or f"file:{path}"):
            return Source(name, self.kept(hashed))
        raise InputError(path, "no file of this name was uploaded with the plan", "Upload it under Files.")

    def kept(self, hashed: str) -> bytes:
        return self._installation.kept(hashed, "one of the approved plan's files")


class UploadedInputs(UnapprovedInputs):
    def __init__(self, plan: Plan, files: DraftFiles) -> None:
        self._files = files
        super().__init__(plan)

    def _source(self, path: str) -> Source:
        return self._files.source(path)

    def lazy_file(self, path: str, within: Sequence[str]) -> LazyFile:
        if (key := lazy_key(path)) not in self.hashed:
            source = partial(self._files.source, path, key)
            self.hashed[key] = LazyFile(path, sha256(source().data), lambda: source().data)
        return self.hashed[key]

    def training_thumbnails(self) -> bytes | None:
        assert self.data.train, "only a plan with training data is asked"
        return self._approved_with(self.data.train, THUMBNAILS)

    def _with_files(self, table: Source) -> Cohort:
        listing = self._approved_with(self.data.test, LISTING)
        return self._read_test(table, Copies(listing or b"{}", self._files.kept))

    def _approved_with(self, table: str, name: str) -> bytes | None:
        """What approval kept of the files that a table names, provided that it is still that table."""
        if self._files.approved.get(f"file:{table}") != sha256(self.file(table).data):
            raise InputError(table, "this table names a file for each case, and those are not uploaded", _AT_A_TERMINAL)
        if hashed := self._files.approved.get(f"file:{name}"):
            return self.read.setdefault(f"file:{name}", Source(name, self._files.kept(hashed))).data
        return None


def refuse_new_credentials(plan: Plan, document: Document, history: History) -> None:
    """These keys have the server read one of its own files or variables, and send that to the endpoint."""
    in_force: Approval | None = history.approvals[-1] if history.approvals else None
    for index, endpoint in enumerate(plan.endpoints):
        approved = in_force and in_force.plan.endpoint(endpoint.url)
        for key in _CREDENTIALS:
            if getattr(endpoint, key) and getattr(endpoint, key) != getattr(approved, key, None):
                cause = "an uploaded plan cannot choose which of the server's secrets go to an address"
                raise InputError(document.place("endpoints", index, key), cause, _AT_A_TERMINAL)
