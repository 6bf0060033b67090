from pathlib import Path

import pytest

from evidence.errors import InputError
from evidence.settings import Settings


def read(**variables):
    return Settings.from_environment({f"VIGIL_{name.upper()}": value for name, value in variables.items()})


def test_only_the_given_variables_are_read(monkeypatch):
    monkeypatch.setenv("VIGIL_DATABASE_URL", "postgresql://the-real-one")
    settings = read(home="/srv/demo")
    assert (settings.database_url, settings.vault_url, settings.keys) == ("", "/srv/demo/vault", Path("/srv/demo/keys"))


def test_space_is_dropped_except_from_the_password_and_a_blank_is_unset():
    settings = read(idle_minutes=" ", reminders=" 7 ", alert_urls=" a://x\nb://y a://x", seal_password=" canary ")
    assert (settings.idle_minutes, settings.reminders, settings.alert_urls) == (30, 7, ("a://x", "b://y"))
    assert settings.seal_password == " canary "
    assert "canary" not in f"{settings} {settings!r}"


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("retention_days", "0", "from 1 to 99,999"),
        ("remind_hours", "nan", "from 0.1 to 720"),
        ("reminders", "canary", "from 0 to 100"),
        ("public_url", "https://me:canary@host", "Write it like"),
    ],
)
def test_an_unusable_value_is_refused_by_name_and_not_repeated(name, value, remedy):
    with pytest.raises(InputError, match=f"(?s)^VIGIL_{name.upper()}: .*{remedy}") as refusal:
        read(**{name: value})
    assert "canary" not in str(refusal.value)
