"""Unpacking a model's tar archive, which nobody vouches for."""

import errno
import shutil
import tarfile
from pathlib import Path
from typing import IO, Self

from evidence.data.files import MEGABYTE, unpacked
from evidence.errors import InputError
from registry.sources.versions.model_files import FILE_LIMIT, check_size
from registry.sources.versions.model_folders import inner_path

MEMBER_LIMIT = 10_000
DEPTH_LIMIT = 50


class _Member(tarfile.TarInfo):
    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Self:
        member = super().frombuf(buf, encoding, errors)
        # An extended header is read into memory whole, before any member is seen.
        if member.size > MEGABYTE and not member.isreg():
            raise tarfile.ReadError("a header is too long")
        return member


def unpack(packed: IO[bytes], name: str, folder: Path, place: str) -> None:
    """Write the files of an archive, gzipped or not, into `folder`. Neither rights nor owners are kept."""
    remedy = "Pack the model's files again with `tar -czhf`, which stores no links."
    try:
        with (
            unpacked(f"{place}/{name}", packed) as stream,
            tarfile.open(None, "r|", stream, tarinfo=_Member) as archive,
        ):
            for count, member in enumerate(archive, 1):
                check_extent(count, member.offset_data + member.size, name, place)
                if member.isreg() and not member.issparse():
                    with create(folder, member.name, f"{place}/{name}") as copy:
                        shutil.copyfileobj(archive.extractfile(member) or stream, copy)
                elif not member.isdir():
                    raise InputError(place, f"`{name}` holds a link or a special file", remedy)
            # Only its end shows whether gzip's checksum holds, and whether a bad header was taken for the last.
            if stream.read(MEGABYTE).strip(b"\0"):
                raise tarfile.ReadError("data follow the end")
    except (tarfile.TarError, RecursionError, ValueError):
        raise InputError(place, f"`{name}` is not a tar archive, or is damaged", remedy) from None


def check_extent(files: int, size: int, name: str, place: str) -> None:
    check_size(size, name, place, FILE_LIMIT)
    if files > MEMBER_LIMIT:
        raise InputError(place, f"`{name}` is over the limit of {MEMBER_LIMIT:,} files", "Keep only the model's own.")


def create(folder: Path, name: str, place: str) -> IO[bytes]:
    """A new file inside `folder`. Of two with one name, nothing says which is served."""
    path = folder / inner_path(name, place)
    if name.count("/") > DEPTH_LIMIT:
        raise InputError(place, f"a file's path is too long, with over {DEPTH_LIMIT} folders", "Move the file up.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("xb")
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG):
            raise
        raise InputError(place, "a file's name is used twice, or is too long", "Rename the file.") from None
