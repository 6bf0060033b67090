import stat
import tarfile
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509

from compliance.records.events import Seal, Signature
from compliance.seal.authorities import authorities_pem, keep_authority
from compliance.seal.certificates import Sealer
from compliance.seal.sealing import attest, seal
from evidence.records import sha256
from evidence.stores.objects import Stored
from flows.pipeline.keys import rotate, sealer_of
from tests.compliance import test_seal
from tests.compliance.test_signatures import signature
from tests.support.authorities import issue
from tests.support.processes import ROOT
from vigil.cli import main
from vigil.integrity.verifying import verify_here


@pytest.fixture(scope="module")
def unsealed():
    with tarfile.open(ROOT / "tests/formats/1.tar.xz") as archive:
        name = min(name for name in archive.getnames() if name.endswith(".pdf"))
        sealed = archive.extractfile(name).read()
    return sealed[: sealed.index(b"%%EOF\n") + 6]


@pytest.fixture
def vigil(world, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setenv("VIGIL_HOME", world.environment["VIGIL_HOME"])
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return ending.value.code, capsys.readouterr().out

    return run


def test_dossiers_outlive_each_change_of_certificate(world, unsealed, vigil):
    keys, path = world.installation.settings.keys, world.folder / "dossier.pdf"
    first = sealer_of(world.installation)
    path.write_bytes(sealed := seal(unsealed, first))
    assert "sealed, not yet signed" in vigil("verify", path)[1]

    assert vigil("keys", "rotate", "--by", "the operator")[0] == 0
    assert sealer_of(world.installation).fingerprint != first.fingerprint
    assert stat.S_IMODE((keys / "development.pem").stat().st_mode) == 0o600
    person = signature(sealed, statement="Read.\nSigned by somebody else")
    pdf = attest(sealed, person, sealer_of(world.installation))
    for name in ("First", "Second"):
        world.configure(seal_pkcs12=issue("Seal", issue(name, ca=True)).export(world.folder / "seal.p12"))
        pdf = attest(pdf, signature(sealed), rotate(world.installation, by="the operator"))

    assert len(verify_here(world.installation, pdf).signatures) == 3
    assert len(x509.load_pem_x509_certificates(authorities_pem(keys))) == 4
    path.write_bytes(pdf)
    (world.folder / "all.pem").write_text(vigil("keys", "export")[1])
    world.environment["VIGIL_HOME"] = str(world.folder / "inspector")
    code, out = vigil("verify", path, "--trust", world.folder / "all.pem")
    assert (code, out.count("\nSigned by"), "not yet signed" in out) == (0, 3, False)
    assert f"Signed by Zoë Ødegård (officer) on {person.time}: reviewed the dossier.\n  > Read.\n" in out


def test_each_expired_certificate_is_judged_when_the_ledger_filed_its_work(world, unsealed, vigil, monkeypatch):
    root = issue("Root", ca=True, days=(-900, 900))
    old, newer = (test_seal.sealer_of(issue("Seal", root, days=days)) for days in ((-800, -500), (-400, -100)))
    sealed_at, signed_at = (datetime.now(UTC) - timedelta(days=days) for days in (600, 200))
    monkeypatch.setattr(Sealer, "check_dates", lambda _: None)  # as it was then
    sealed = seal(unsealed, old)
    person = signature(sealed, at=signed_at, statement="In two parts. " * 60)
    pdf = attest(sealed, person, newer)
    keep_authority(world.installation.settings.keys, root.certificate)

    def stored(data):
        return Stored(key="a.pdf", sha256=sha256(data), size=len(data))

    assert "The seal is not trusted: its certificate expired" in verify_here(world.installation, pdf).problems[0]
    (path := world.folder / "dossier.pdf").write_bytes(pdf)
    assert vigil("verify", path, "--at", sealed_at.date(), "--at", signed_at.date())[0] == 0
    with world.installation.database.writing() as connection:
        Seal(audit="a", at=sealed_at, dossier=stored(sealed), evidence=stored(b"")).append(connection, "biopsy")
        facts = person.model_dump(exclude={"format", "username"})
        Signature(audit="a", by="officer", file=stored(pdf), **facts).append(connection, "biopsy")

    assert verify_here(world.installation, pdf).signatures == (person,)
    assert vigil("verify", path)[0] == 0
    (problem,) = verify_here(world.installation, attest(pdf, signature(sealed, at=signed_at), newer)).problems
    assert "'Signature 2' is not trusted: its certificate expired" in problem
