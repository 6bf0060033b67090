"""With accounts, the ledger names who really recorded a release."""

import io
from types import SimpleNamespace

import pytest

from evidence.errors import InputError
from evidence.stores import ledger, outbox
from tests.support.portal import PASSWORD, person
from tests.support.world import quiz_plan
from vigil.accounts import Permission, Refused, confirm_identity, tokens
from vigil.accounts.owners import use_link
from vigil.cli import main
from vigil.queries.entries import explained
from vigil.release import release, withdraw

URGENT = ("ward", "1", "--reason", "It is urgent.")


@pytest.fixture
def vigil(world, monkeypatch, capsys):
    """Runs a command on a home with a plan and an officer."""
    world.approve(quiz_plan("http://127.0.0.1:9/v1"))
    person(world.installation, "officer", "ada", "Ada Lovelace")

    def run(*arguments, typed="", token=""):
        for name, value in (world.environment | {"VIGIL_TOKEN": token}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        with pytest.raises(SystemExit) as ending:
            main([str(each) for each in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ending.value.code, out=out, err=" ".join(err.split()))

    return run


def uses(world):
    return [(use.action, use.by) for use in world.installation.history("ward").uses]


def test_a_release_and_a_withdrawal_take_a_password(world, vigil):
    person(world.installation, "viewer")
    for command in ("release", "withdraw"):
        before = uses(world)
        assert vigil(command, *URGENT).code == 2
        assert vigil(command, *URGENT, "--by", "Ada Lovelace").code == 2
        assert vigil(command, *URGENT, "--by", "ada", typed="a guess").code == 2
        assert vigil(command, *URGENT, "--by", "viewer", typed=PASSWORD).code == 2
        assert uses(world) == before
        assert vigil(command, *URGENT, "--by", "ada", typed=PASSWORD).code == 0
    assert uses(world) == [("release", "ada"), ("withdraw", "ada")]


@pytest.mark.parametrize("use_case", [release, withdraw])
def test_the_use_cases_take_no_bare_name(world, vigil, use_case):
    with pytest.raises(InputError, match="a name alone"):
        use_case(world.installation, "ward", "1", by="ada", reason="It is urgent.")


def test_a_pipeline_releases_by_its_token_and_under_no_other_name(world, vigil):
    person(world.installation, "engineer", "ci")
    reads, works = (
        tokens.create_token(world.installation, "ci", "deploy", role, by="ci") for role in ("viewer", "engineer")
    )
    assert vigil("release", *URGENT, token=reads).code == 2
    assert vigil("release", *URGENT, "--by", "ada", token=works).code == 2
    assert vigil("release", *URGENT, token=works).code == 0
    identifier = works.split("_")[1]
    tokens.revoke_token(world.installation, identifier, by="ci")
    assert "revoked" in vigil("withdraw", *URGENT, token=works).err
    assert uses(world) == [("release", f"ci (token {identifier})")]


def test_a_token_that_the_operator_made_for_an_officer_names_the_operator(world, vigil):
    token = vigil("token", "create", "ada", "--label", "deploy", "--role", "engineer").out.strip()
    assert vigil("release", *URGENT, token=token).code == 0
    assert uses(world)[0][1].endswith("(command line))")


def test_a_reset_at_the_command_line_gives_nobody_an_officers_name(world, vigil):
    person(world.installation, "officer", "grace")
    link = vigil("account", "reset", "ada").out.strip()
    use_link(world.installation, link.rpartition("/")[2], new := "maple lantern river stone", "127.0.0.1")
    assert "second person" in vigil("release", *URGENT, "--by", "ada", typed=new).err
    assert "it takes an officer" in vigil("account", "confirm", "ada").err
    assert vigil("account", "confirm", "ada", "--by", "ada", typed=new).code == 2
    assert vigil("account", "confirm", "ada", "--by", "grace", typed=PASSWORD).code == 0
    assert vigil("release", *URGENT, "--by", "ada", typed=new).code == 0


def alerts(world):
    with world.installation.database.reading() as connection:
        return [each.body for each in outbox.listed(connection)]


@pytest.mark.parametrize(
    "command", [("add", "spare", "--name", "No One", "--role", "engineer"), ("reset", "engineer")], ids=["add", "reset"]
)
def test_the_shell_gives_nobody_a_second_account_to_submit_with(world, vigil, command):
    person(world.installation, "engineer")
    username, link = command[1], vigil("account", *command).out.strip()
    use_link(world.installation, link.rpartition("/")[2], new := "maple lantern river stone", "127.0.0.1")
    assert "it takes an officer" in vigil("account", "confirm", username).err
    with pytest.raises(Refused, match="second person"):
        confirm_identity(world.installation, username, new, needs=Permission.SUBMIT, purpose="submit a plan")
    assert vigil("account", "confirm", username, "--by", "ada", typed=PASSWORD).code == 0
    assert vigil("release", *URGENT, "--by", username, typed=new).code == 0


def test_once_there_is_an_officer_all_that_the_shell_does_to_accounts_alerts(world, vigil):
    def announced(command, words):
        before, ended = len(alerts(world)), vigil(*command.split())
        (alert,) = alerts(world)[before:]
        assert f"(command line) {words}" in alert
        assert "reached nobody" in ended.err
        return ended.out.strip()

    announced("account add ci --name Pipeline --role viewer", "created the account ci")
    announced("account role ci engineer", "changed the role of ci")
    token = announced("token create ci --label deploy --role engineer", "created the engineer token")
    assert vigil("release", *URGENT, token=token).code == 0
    announced(f"token revoke {token.split('_')[1]}", "revoked the engineer token")
    announced("account reset ci", "reset the password of ci")
    announced("account disable ada", "disabled the account ada")
    announced("account add next --name Next --role admin", "created the account next")
    announced("account enable ada", "enabled and unlocked the account ada")


def test_an_operators_command_cannot_be_put_down_to_an_account(world, vigil):
    assert vigil("keys", "rotate", "--by", "ada").code == 0
    with world.installation.database.reading() as connection:
        assert explained(list(ledger.entries(connection))[-1]).by == "ada (unverified)"
