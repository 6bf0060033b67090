"""Whoever holds the database can cut the ledger's end off, and leave a sound chain. The vault must show it."""

from datetime import timedelta

import pytest

from evidence.errors import ServiceError
from evidence.stores import ledger
from evidence.stores.database import now
from evidence.stores.schema import ledger as table
from tests.support.endpoint import serving
from tests.support.field_feed import MODEL, approve_monitoring
from tests.support.follow_up import command
from tests.support.portal import PASSWORD, empty_site, person, session_secret
from tests.support.world import quiz_plan
from vigil.follow_up.alerts import acknowledge
from vigil.integrity import anchors
from vigil.integrity.anchors import anchor_ledger
from vigil.integrity.stores import extend_retention, verify_ledger
from vigil.release import release, withdraw
from vigil.service.jobs import LIGHT, Schedule
from vigil.signing import sign


def live(world, url):
    """An installation's first days, pausing after each thing that someone does."""
    installation = world.installation
    yield world.approve(quiz_plan(url))
    yield (decision := world.audit(world.ward("1", url)))
    yield sign(
        installation, decision.audit, "approved", username=person(installation, "officer").username, password=PASSWORD
    )
    yield release(installation, "ward", "1", by=person(installation, "engineer"))
    yield session_secret(installation, "engineer")
    yield release(installation, "ward", "2", by=person(installation, "engineer"), reason="It is urgent.")
    yield acknowledge(installation, world.alerts()[0].id, person(installation, "officer"), "It is being withdrawn.")
    yield withdraw(installation, "ward", "2", by=person(installation, "engineer"))
    yield approve_monitoring(installation)


def rewrite(installation, entries):
    with installation.database.writing() as connection:
        sqlite = connection.dialect.name == "sqlite"
        unguard = "DROP TRIGGER IF EXISTS ledger_no_delete" if sqlite else "ALTER TABLE ledger DISABLE TRIGGER ALL"
        connection.exec_driver_sql(unguard)
        connection.execute(table.delete())
        for entry in entries:
            connection.execute(table.insert().values(vars(entry)))


def anchored(installation):
    return [int(key.removeprefix(anchors.FOLDER)[:12]) for key in installation.vault.keys(anchors.FOLDER)]


@pytest.mark.parametrize("stores", ["embedded", "Postgres and S3"])
def test_every_cut_is_seen_even_if_the_ledger_is_carried_on(world, request, monkeypatch, stores):
    if stores != "embedded":
        bucket, database = map(request.getfixturevalue, ("s3_bucket", "postgres_url"))
        world.configure(database_url=database, vault_url=bucket(locked=True), workspace_url=bucket(locked=False))
    installation = world.installation
    with serving(lambda _: "B") as endpoint:
        for _ in live(world, endpoint.url):
            anchor_ledger(installation)
    with installation.database.reading() as connection:
        whole = list(ledger.entries(connection))
    assert verify_ledger(installation).problems == []

    seen_by_dossiers = []
    for kept in range(len(whole)):
        rewrite(installation, whole[:kept])
        *others, last = verify_ledger(installation).problems
        assert last.startswith(f"The ledger ends at entry {kept}, but the vault knows of entry {len(whole)};")
        seen_by_dossiers.append(bool(others))
        for _ in range(kept, len(whole) + 1):
            session_secret(installation, "viewer")
        assert "cut off and carried on" in verify_ledger(installation).problems[-1]
    kinds = [entry.kind for entry in whole]
    assert seen_by_dossiers == [kept <= kinds.index("signature") for kept in range(len(whole))], kinds

    anchor_ledger(installation)
    assert "cut off and carried on" in verify_ledger(installation).problems[-1], (
        "a new anchor does not cover the old ones"
    )


def test_a_command_anchors_what_it_added_and_the_vaults_absence_undoes_nothing(world, capsys):
    installation, home = world.installation, world.folder / "home"
    approve_monitoring(installation)
    assert (command(home, capsys, "ledger", "verify").code, anchored(installation)) == (0, [])
    assert (command(home, capsys, "release", MODEL, "1", "--by", "someone").code, anchored(installation)) == (0, [2])

    (home / "vault").rename(home / "away")
    (home / "vault").touch()
    done = command(home, capsys, "withdraw", MODEL, "1", "--by", "someone")
    assert (done.code, "not yet noted in the vault" in done.err, installation.history(MODEL).in_use()) == (0, True, [])
    (home / "vault").unlink()
    (home / "away").rename(home / "vault")
    assert (command(home, capsys, "due").code, anchored(installation)) == (0, [2, 3])

    session_secret(installation, "viewer")
    for _ in range(2):
        Schedule(installation, LIGHT).run_due()
    assert anchored(installation) == [2, 3, 4]


def test_a_mistaken_database_leaves_no_anchor_in_another_ledgers_vault(world):
    installation = world.installation
    approve_monitoring(installation)
    anchor_ledger(installation)
    stray = empty_site(world.folder / "stray", vault_url=installation.settings.vault_url)
    session_secret(stray, "viewer")
    with pytest.raises(ServiceError, match="not of this ledger"):
        anchor_ledger(stray)
    assert verify_ledger(installation).problems == []


def test_an_anchor_is_locked_and_a_delete_marker_does_not_hide_it(world, s3_bucket, minio):
    vault = s3_bucket(locked=True)
    world.configure(vault_url=vault, retention_days=30)
    installation = world.installation
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        world.audit(world.ward("1", endpoint.url))
    anchor_ledger(installation)
    extend_retention(installation, now() + timedelta(90), by="someone")
    places = [{"Bucket": vault.split("/")[2], "Key": f"vigil/{key}"} for key in installation.vault.keys(anchors.FOLDER)]
    locks = [minio.get_object_retention(**place)["Retention"]["RetainUntilDate"] for place in places]
    assert [round((until - now()) / timedelta(1)) for until in locks] == [30, 90]

    for place in places:
        minio.delete_object(**place)
    with installation.database.reading() as connection:
        whole = list(ledger.entries(connection))
    rewrite(installation, whole[:-1])
    assert "its end was cut off" in verify_ledger(installation).problems[0]
