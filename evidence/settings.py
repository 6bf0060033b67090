"""Settings, all from the environment."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from platformdirs import user_data_path

from evidence.errors import InputError
from evidence.records.versions import clean_url

RETENTION_DAYS = 3653  # ten years, the least that the AI Act and the MDR ask for


@dataclass(frozen=True)
class Settings:
    home: Path
    database_url: str = field(repr=False)
    vault_url: str
    workspace_url: str
    registry_url: str = field(repr=False)
    alert_urls: tuple[str, ...] = field(default=(), repr=False)
    retention_days: int = RETENTION_DAYS
    seal_pkcs12: Path | None = None
    seal_password: str | None = field(default=None, repr=False)
    timestamp_url: str | None = field(default=None, repr=False)
    environment: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """For the parts that read settings of their own, through `text` and `number`."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        def setting(name: str) -> str:
            return environment.get(f"VIGIL_{name}", "").strip()

        home = _path(setting("HOME")) if setting("HOME") else user_data_path("vigil")
        days = setting("RETENTION_DAYS") or str(RETENTION_DAYS)
        if not (days.isdecimal() and len(days) <= 5 and int(days) > 0):
            raise InputError("VIGIL_RETENTION_DAYS", "this is not a number of days", "Give one from 1 to 99999.")
        return cls(
            home=home,
            database_url=setting("DATABASE_URL"),
            vault_url=setting("VAULT_URL") or str(home / "vault"),
            workspace_url=setting("WORKSPACE_URL") or str(home / "workspace"),
            registry_url=setting("REGISTRY_URL") or str(home / "registry"),
            alert_urls=tuple(dict.fromkeys(setting("ALERT_URLS").split())),
            retention_days=int(days),
            seal_pkcs12=_path(setting("SEAL_PKCS12")) if setting("SEAL_PKCS12") else None,
            seal_password=environment.get("VIGIL_SEAL_PASSWORD"),
            timestamp_url=setting("TIMESTAMP_URL") or None,
            environment={name: value for name, value in environment.items() if name.startswith("VIGIL_")},
        )

    def text(self, name: str) -> str | None:
        """The setting `VIGIL_<name>`."""
        return self.environment.get(f"VIGIL_{name}", "").strip() or None

    def number(self, name: str, default: float, *, least: float = 0, most: float = 1e6) -> float:
        try:
            found = float(self.text(name) or default)
        except ValueError:
            found = math.nan
        if not least <= found <= most:
            raise InputError(f"VIGIL_{name}", "this is not a usable number", f"Give one from {least:g} to {most:,.0f}.")
        return found

    @property
    def public_url(self) -> str | None:
        """Where people reach the portal."""
        try:
            return clean_url(given) if (given := self.text("PUBLIC_URL")) else None
        except ValueError:
            remedy = "Write it like https://vigil.example.org."
            raise InputError("VIGIL_PUBLIC_URL", "this is not a plain http or https address", remedy) from None

    @property
    def keys(self) -> Path:
        return self.home / "keys"


def _path(given: str) -> Path:
    try:
        return Path(given).expanduser().absolute()
    except RuntimeError:
        raise InputError(given, "there is no such user's home folder", "Give the whole path.") from None
