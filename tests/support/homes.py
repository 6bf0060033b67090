"""New homes whose database is a copy: migrating one takes longer than many a test does."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from evidence.settings import Settings
from evidence.stores.database import Database
from flows.installation import Installation


def installation_from(environment):
    settings = Settings.from_environment(environment)
    if not settings.database_url and not (file := settings.home / "vigil.db").exists():
        settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.write_bytes(_empty_database())
    return Installation(settings)


@cache
def _empty_database():
    with TemporaryDirectory() as home:
        Database("", Path(home)).engine.dispose()
        return Path(home, "vigil.db").read_bytes()
