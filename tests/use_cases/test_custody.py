import sqlite3
from datetime import timedelta
from pathlib import Path

import pytest

from evidence.errors import InputError, IntegrityError
from evidence.stores.database import now
from flows.lookup import download
from tests.support.endpoint import serving
from tests.support.world import quiz_plan
from vigil.integrity.stores import extend_retention, verify_ledger


def audited(world):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        return world.audit(world.ward("1", endpoint.url))


def test_the_vault_and_the_ledger_keep_each_other_honest(world):
    decision = audited(world)
    pdf = world.pdf(decision)
    assert verify_ledger(world.installation).problems == []
    with pytest.raises(InputError, match="cannot lock"):
        extend_retention(world.installation, now() + timedelta(days=1), by="someone")

    path = Path(world.installation.vault.location(decision.dossier_key))
    path.unlink()
    assert verify_ledger(world.installation).problems == [f"{path} is missing."]
    path.write_bytes(pdf + b" ")
    assert verify_ledger(world.installation).problems == [f"{path} has changed since it was stored."]
    with pytest.raises(IntegrityError):
        download(world.installation, decision.audit, world.folder / "out")
    path.write_bytes(pdf)

    database = sqlite3.connect(world.folder / "home/vigil.db", isolation_level=None)
    database.executescript("DROP TRIGGER ledger_no_delete; DROP TRIGGER ledger_no_update")
    for kind, problem in (("seal", "the ledger has no dossier for it"), ("decision", "may have been cut off")):
        database.execute("DELETE FROM ledger WHERE kind = ?", [kind])
        assert problem in verify_ledger(world.installation).problems[0]
    database.execute("UPDATE ledger SET body = replace(body, '0.6', '0.1')")
    database.close()
    with pytest.raises(IntegrityError, match="was changed"):
        world.installation.history("ward")


def test_s3_holds_the_vault_under_a_lock_that_can_be_extended(world, s3_bucket, minio):
    vault = s3_bucket(locked=True)
    world.configure(vault_url=vault, workspace_url=s3_bucket(locked=False), retention_days=30)
    decision = audited(world)
    stored = world.installation.history("ward").seals[decision.audit].dossier
    bucket, _, key = f"{vault}/{stored.key}".removeprefix("s3://").partition("/")

    def locked_for():
        retention = minio.get_object_retention(Bucket=bucket, Key=key, VersionId=stored.version_id)["Retention"]
        return retention["Mode"], round((retention["RetainUntilDate"] - now()) / timedelta(days=1))

    assert locked_for() == ("COMPLIANCE", 30)
    for days in (90, 60):
        assert extend_retention(world.installation, now() + timedelta(days=days), by="someone") == 2
    assert locked_for() == ("COMPLIANCE", 90)

    minio.delete_object(Bucket=bucket, Key=key)  # which only hides the locked version
    pdf, _ = download(world.installation, decision.audit, world.folder / "out")
    assert stored.checked(pdf.read_bytes(), "").startswith(b"%PDF")
    assert verify_ledger(world.installation).problems == []


def test_the_workspace_may_not_lie_in_the_vault(world):
    with pytest.raises(InputError, match="overlaps"):
        world.configure(vault_url=world.folder / "store", workspace_url=world.folder / "store/work")
