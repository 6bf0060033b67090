"""Settings, all from the environment: `VIGIL_` and a field's name in capitals."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self
from urllib.parse import unquote

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict

from evidence.errors import InputError
from evidence.records.versions import Url

PREFIX = "VIGIL_"
RETENTION_DAYS = 3653  # ten years, the least that the AI Act and the MDR ask for


def _absolute(path: Path) -> Path:
    try:
        return path.expanduser().absolute()
    except RuntimeError:
        raise InputError(str(path), "there is no such user's home folder", "Give the whole path.") from None


def _number(default: float, *, least: float = 0, most: float = 1e6) -> Any:
    return Field(default, ge=least, le=most, description=f"Give one from {least:g} to {most:,.0f}.")


def _in_home(folder: str) -> Any:
    return Field(default_factory=lambda earlier: str(earlier["home"] / folder))


_Path = Annotated[Path, AfterValidator(_absolute)]
_Urls = Annotated[tuple[str, ...], BeforeValidator(lambda given: tuple(dict.fromkeys(given.split())))]


class Settings(BaseSettings):
    """Every variable that vigil reads. `from_environment` makes one."""

    model_config = SettingsConfigDict(
        env_prefix=PREFIX, frozen=True, enable_decoding=False, validate_default=False, hide_input_in_errors=True
    )

    home: _Path = Field(default_factory=lambda: user_data_path("vigil"))
    database_url: str = ""
    vault_url: str = _in_home("vault")
    workspace_url: str = _in_home("workspace")
    registry_url: str = _in_home("registry")
    field_database_url: str | None = None
    extracts_url: str | None = None
    extract_minutes: float = _number(5, most=1440)
    """For how long an extract must have been left alone before it is taken."""
    retention_days: int = _number(RETENTION_DAYS, least=1, most=99_999)
    deployment: str | None = None
    token: str | None = None
    debug: str | None = None

    allow_unsandboxed: bool = False
    package_index: str | None = None
    """The address of an index, or a folder of wheels."""

    seal_pkcs12: _Path | None = None
    seal_password: str | None = None
    seal_pkcs11: _Path | None = None
    """The module through which a token is reached."""
    seal_token: str | None = None
    seal_key: str | None = None
    seal_certificate: _Path | None = None
    seal_pin: str | None = None
    timestamp_url: str | None = None

    alert_urls: _Urls = ()
    escalation_urls: _Urls = ()
    escalate_from: int = _number(2, least=1, most=100)
    reminders: int = _number(3, most=100)
    remind_hours: float = _number(24, least=0.1, most=720)
    outage_minutes: float = _number(5, most=1440)
    overdue_hours: float = _number(6, most=720)

    public_url: Url | None = None
    """Where people reach the portal."""
    allowed_hosts: str = ""
    webhook_secret: str | None = None
    mail_url: str | None = None

    idle_minutes: float = _number(30, least=2)
    session_hours: float = _number(12, least=1, most=720)
    lockout_failures: int = _number(5, least=1, most=100)
    lockout_minutes: float = _number(30, least=1)
    password_days: float = _number(0, most=3650)
    invitation_hours: float = _number(72, least=1, most=720)
    require_second_factor: bool = False

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = None
    oidc_name: str = "single sign-on"
    oidc_roles: str = ""
    oidc_role_claim: str = "groups"
    oidc_scopes: str = "openid profile"
    oidc_recheck_hours: float = _number(24, least=1, most=720)

    _environment: Mapping[str, str] = PrivateAttr(default_factory=dict)

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """Read these variables and no others, so that a demo or a self-check cannot reach the real installation."""
        ours = {name: value for name, value in environment.items() if name.startswith(PREFIX)}
        source = EnvSettingsSource(cls)
        source.env_vars = {name.lower(): ours[name].strip() or None for name in VARIABLES & ours.keys()}
        values = source()
        for secret in ("seal_password", "seal_pin"):
            values[secret] = ours.get(PREFIX + secret.upper())  # with any space around it
        try:
            settings = cls(**values)
        except ValidationError as failure:
            raise _refusal(str(failure.errors()[0]["loc"][0])) from None
        settings._environment = ours
        return settings

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return (sources["init_settings"],)

    @property
    def environment(self) -> Mapping[str, str]:
        """The variables with vigil's prefix that it was read from, known or not."""
        return self._environment

    @property
    def keys(self) -> Path:
        return self.home / "keys"

    @property
    def private_paths(self) -> list[Path]:
        """What no sandbox may see. A store's address is among them, and harmless, when it names no folder."""
        stores = [self.vault_url, self.workspace_url, self.registry_url, self.database_url.removeprefix("sqlite:///")]
        stores += (self.extracts_url or "",)
        named = (unquote(each[len("file://") :]) if each.startswith("file:///") else each for each in stores)
        return [self.home, *(Path(os.path.expanduser(each)) for each in (*named, self.seal_pkcs12) if each)]  # noqa: PTH111

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("home", self.home)]  # most of the others can hold a secret


VARIABLES = frozenset(PREFIX + name.upper() for name in Settings.model_fields)


def _refusal(name: str) -> InputError:
    field, place = Settings.model_fields[name], PREFIX + name.upper()
    if name == "public_url":
        return InputError(
            place, "this is not a plain http or https address", "Write it like https://vigil.example.org."
        )
    if field.annotation is bool:
        return InputError(place, "this is neither yes nor no", "Give `true` or `false`.")
    cause = f"this is not a usable {'whole ' if field.annotation is int else ''}number"
    return InputError(place, cause, field.description or "Correct it.")
