import stat
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding

from compliance.seal.authorities import load_trust
from compliance.seal.certificates import load_sealer
from evidence.errors import InputError
from tests.support.authorities import Holder, issue
from tests.support.processes import ROOT

PRINT_FINGERPRINT = """
import pathlib, sys
from compliance.seal.certificates import load_sealer
print("ready", flush=True)
input()
print(load_sealer(pathlib.Path(sys.argv[1])).fingerprint)
"""

AUTHORITY = issue("Root", ca=True)


def test_the_development_certificate_is_made_once_and_outlasts_retention(tmp_path):
    sealer = load_sealer(tmp_path / "keys")
    (authority,) = load_trust([tmp_path / "keys/ca.pem"])

    sealer.certificate.verify_directly_issued_by(authority)
    assert sealer.development
    assert sealer.certificate.not_valid_after_utc > datetime.now(UTC) + timedelta(days=25 * 365)
    assert load_sealer(tmp_path / "keys").fingerprint == sealer.fingerprint
    (secret,) = [path for path in (tmp_path / "keys").iterdir() if b"PRIVATE KEY" in path.read_bytes()]
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600


def test_processes_that_start_together_agree_on_one_certificate(tmp_path):
    command = [sys.executable, "-c", PRINT_FINGERPRINT, tmp_path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen(command, cwd=ROOT, **pipes) for _ in range(3)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 3
    for racer in racers:
        print(file=racer.stdin, flush=True)

    assert {racer.communicate()[0].strip() for racer in racers} == {load_sealer(tmp_path).fingerprint}


def test_a_start_that_died_before_publishing_the_authority_is_completed(tmp_path):
    sealer = load_sealer(tmp_path)
    (tmp_path / "ca.pem").unlink()

    assert load_sealer(tmp_path).fingerprint == sealer.fingerprint
    assert load_trust([tmp_path / "ca.pem"]) == list(sealer.issuers)


def test_the_authority_of_earlier_dossiers_is_never_replaced(tmp_path):
    earlier = AUTHORITY.certificate.public_bytes(Encoding.PEM)
    (tmp_path / "ca.pem").write_bytes(earlier)

    with pytest.raises(InputError, match="not the authority of the development certificate"):
        load_sealer(tmp_path)
    assert (tmp_path / "ca.pem").read_bytes() == earlier


def test_a_damaged_development_key_is_reported(tmp_path):
    (tmp_path / "development.pem").write_text("-----BEGIN")

    with pytest.raises(InputError, match="damaged"):
        load_sealer(tmp_path)


@pytest.mark.parametrize("password", ["pässword", None])
def test_an_operators_file_is_used_with_its_own_chain_only(tmp_path, password):
    holder = issue("Seal", issue("Issuing", AUTHORITY, ca=True))
    path = holder.export(tmp_path / "seal.p12", password, also=[issue("Unrelated", ca=True).certificate])

    sealer = load_sealer(tmp_path / "keys", path, password)

    assert (sealer.subject, sealer.development) == ("CN=Seal,O=General Hospital", False)
    assert sealer.fingerprint == sha256(holder.certificate.public_bytes(Encoding.DER)).hexdigest()
    assert sealer.issuers == holder.chain
    assert load_trust(list(tmp_path.glob("keys/**/*.pem"))) == [AUTHORITY.certificate], "no development key"


@pytest.mark.parametrize(
    ("holder", "complaint"),
    [
        (issue("Seal", AUTHORITY, days=(-9, -2)), "CN=Seal.* expired on"),
        (issue("Seal", AUTHORITY, days=(2, 9)), "not valid until"),
        (issue("Seal", issue("Lapsed", ca=True, days=(-9, -2))), "CN=Lapsed.* expired on"),
        (issue("Seal", AUTHORITY, non_repudiation=False), "nonRepudiation"),
        (issue("Seal", AUTHORITY, key=rsa.generate_private_key(65537, 1024)), "too short"),
        (issue("Seal", AUTHORITY, key=ed25519.Ed25519PrivateKey.generate()), "another kind"),
        (Holder(None, AUTHORITY.certificate), "lacks a private key"),
    ],
)
def test_a_certificate_whose_seals_would_not_verify_is_refused(tmp_path, holder, complaint):
    with pytest.raises(InputError, match=f"VIGIL_SEAL_PKCS12.*{complaint}"):
        load_sealer(tmp_path, holder.export(tmp_path / "seal.p12"))


@pytest.mark.parametrize("password", ["hunter2", None])
def test_a_wrong_password_is_named_but_not_shown(tmp_path, password):
    with pytest.raises(InputError, match="VIGIL_SEAL_PASSWORD") as refusal:
        load_sealer(tmp_path, issue("Seal", AUTHORITY).export(tmp_path / "seal.p12", "right"), password)
    assert "hunter2" not in repr(refusal.value)


def test_a_missing_file_does_not_fall_back_on_the_development_certificate(tmp_path):
    with pytest.raises(InputError, match=r"VIGIL_SEAL_PKCS12.*cannot be read"):
        load_sealer(tmp_path, tmp_path / "absent.p12")


def test_trust_is_read_from_pem_bundles_and_der(tmp_path):
    first, second, third = (issue(name, ca=True).certificate for name in "ABC")
    (tmp_path / "two.pem").write_bytes(first.public_bytes(Encoding.PEM) + second.public_bytes(Encoding.PEM))
    (tmp_path / "one.der").write_bytes(third.public_bytes(Encoding.DER))

    assert load_trust([tmp_path / "two.pem", tmp_path / "one.der"]) == [first, second, third]


@pytest.mark.parametrize("content", [None, b"", b"%PDF-1.7", b"-----BEGIN CERTIFICATE-----\nAA==\n"])
def test_a_trust_file_without_a_certificate_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "ca.pem").write_bytes(content)

    with pytest.raises(InputError, match=r"ca\.pem"):
        load_trust([tmp_path / "ca.pem"])
