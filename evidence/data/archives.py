"""Zip files, measured before anything is unpacked into memory."""

import zipfile
from copy import copy

from evidence.data.files import MEGABYTE


def unpacked_size(archive: zipfile.ZipFile) -> int:
    """The size of all members, as the archive states it."""
    return sum(member.file_size for member in archive.infolist())


def check_members(archive: zipfile.ZipFile) -> None:
    """Raise `BadZipFile` unless each member is there once, and is no larger than it states.

    `ZipFile.read` inflates a member first and cuts it to its stated size afterwards, and bounds no method but deflate.
    """
    members = archive.infolist()
    if len({member.filename for member in members}) < len(members):
        raise zipfile.BadZipFile("a name is used twice")
    for member in members:
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise zipfile.BadZipFile("an unusual compression")
        longer = copy(member)
        longer.file_size += 1
        with archive.open(longer) as stream:
            if sum(map(len, iter(lambda: stream.read(MEGABYTE), b""))) != member.file_size:
                raise zipfile.BadZipFile("a wrong size")
