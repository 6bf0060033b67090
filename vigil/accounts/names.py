"""Printed names. A signature shows the name, so no two accounts have names that read alike."""

import unicodedata

from sqlalchemy import Connection

from vigil.accounts import directory
from vigil.accounts.directory import Account

# Cyrillic and Greek letters, digits and strokes that pass for Latin ones, after Unicode's UTS #39.
_CAPITALS = str.maketrans("АВЕЅІЈКМНОРСТУХΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABESIJKMHOPCTYXABEZHIKMNOPTYX")
_SMALL = str.maketrans("аеѕјорсухԁһԛԝαονρυκ0іιıӏi1|", "aesjopcyxdhqwaovpukolllllll")


def namesake(connection: Connection, name: str) -> Account | None:
    """The account, open or not, whose printed name could be taken for this one."""
    wanted = _skeletons(name)
    return next((each for each in directory.matching(connection) if _skeletons(each.name) & wanted), None)


def _skeletons(name: str) -> set[str]:
    """The name less case, accents, spaces and punctuation: by the look of its capitals, and by their small letters."""
    plain = unicodedata.normalize("NFKD", name)
    spellings = (each.casefold().translate(_SMALL) for each in (plain, plain.translate(_CAPITALS)))
    return {"".join(filter(str.isalnum, each)).replace("rn", "m").replace("vv", "w") for each in spellings}
