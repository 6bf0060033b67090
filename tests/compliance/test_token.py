"""Sealing with a key in a PKCS#11 token: SoftHSM, set up by the manual's own commands."""

import logging
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pkcs11
import pytest
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, load_der_public_key
from pkcs11.util.rsa import encode_rsa_public_key

from compliance.seal import tokens
from compliance.seal.check import check_seal
from compliance.seal.sealing import seal
from evidence.errors import InputError, ServiceError
from evidence.records.endpoints import Endpoint
from flows.pipeline.keys import rotate, sealer_of
from flows.pipeline.observer import Observer
from flows.pipeline.release_audit import run_audit
from registry.runtimes.remote.credentials import Credentials
from tests.compliance.test_rotation import unsealed  # noqa: F401
from tests.support.authorities import issue
from tests.support.endpoint import serving
from tests.support.manual import block
from tests.support.portal import PASSWORD, person
from tests.support.processes import ROOT, program
from tests.support.world import quiz_plan
from vigil import health
from vigil.doctor import machine
from vigil.doctor.findings import Visit, attempt
from vigil.integrity.verifying import verify_here
from vigil.signing import sign

PIN, WRONG = "canary-4711", "canary-0815"
AUTHORITY = issue("Issuing", issue("Root", ca=True), ca=True)
DEBIANS_MODULE = "/usr/lib/softhsm/libsofthsm2.so"


def certify(public_key, path, **options):
    """What a certificate authority sends back, here with the root first."""
    holder = issue("Seal", AUTHORITY, key=SimpleNamespace(public_key=lambda: public_key), **options)
    path.write_bytes(b"".join(each.public_bytes(Encoding.PEM) for each in (*holder.chain[::-1], holder.certificate)))
    return path


def configuration(folder):
    (folder / "tokens").mkdir(exist_ok=True)
    (folder / "softhsm2.conf").write_text(f"directories.tokendir = {folder / 'tokens'}\n")
    return str(folder / "softhsm2.conf")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, utility = tmp_path_factory.mktemp("token"), program("softhsm2-util")
    program("p11tool")
    prefix = Path(utility).resolve().parents[1]
    module = next(each for lib in ("lib", "lib64") for each in (prefix / lib).glob("*/libsofthsm2.so"))
    steps = f"{utility} --init-token --free --label vigil --pin {PIN} --so-pin 12345678\n"
    steps += block("signing.md", "export VIGIL_SEAL_PKCS11").text.replace(DEBIANS_MODULE, str(module))
    environment = os.environ | {"SOFTHSM2_CONF": configuration(folder), "GNUTLS_PIN": PIN}
    subprocess.run(["sh", "-ec", steps], cwd=folder, env=environment, stdin=subprocess.DEVNULL, check=True)
    request = x509.load_pem_x509_csr((folder / "seal.csr").read_bytes())
    assert request.is_signature_valid
    return SimpleNamespace(folder=folder, module=module, public_key=request.public_key())


@pytest.fixture
def token(made, world, monkeypatch):
    """A copy of that token, which `plug` takes into use."""
    folder = shutil.copytree(made.folder, world.folder / "token")
    monkeypatch.setenv("SOFTHSM2_CONF", configuration(folder))
    settings = {"seal_pkcs11": made.module, "seal_token": "vigil", "seal_key": "seal", "seal_pin": PIN}
    settings["seal_certificate"] = certify(made.public_key, folder / "seal.pem")
    (held,) = (folder / "tokens").iterdir()
    return SimpleNamespace(
        settings=settings,
        plug=lambda **changes: world.configure(**settings | changes),
        remove=lambda: held.rename(folder / "away"),
        restore=lambda: (folder / "away").rename(held),
    )


@pytest.fixture
def ward(world):
    with serving(lambda _: "B") as endpoint:
        world.approve(quiz_plan(endpoint.url))
        yield lambda version: world.ward(version, endpoint.url, components={"index": version})


def doctor(world):
    found = attempt(machine.certificate, Visit(world.installation.settings, 60))
    assert "canary" not in str(found)
    return found


def saw_wrong_pin(module):
    """By the token's own count, which a right PIN clears."""
    library = pkcs11.lib(str(module))
    try:
        return bool(library.get_token(token_label="vigil").flags & pkcs11.TokenFlag.USER_PIN_COUNT_LOW)
    finally:
        library.finalize()


def test_a_home_moves_to_a_token_by_the_manual_and_its_old_dossiers_stay_trusted(world, token, ward, caplog):
    caplog.set_level(logging.DEBUG)
    old, keys = world.audit(ward("1")), world.installation.settings.keys
    steps = block("signing.md", "export VIGIL_SEAL_CERTIFICATE").text.replace("…", PIN)
    steps = steps.replace("/etc/vigil/seal.pem", str(token.settings["seal_certificate"]))
    token.plug(seal_pin="", seal_certificate="")
    script = f'vigil() {{ "{sys.executable}" -m vigil "$@"; }}\n{steps}'
    said = subprocess.check_output(["sh", "-ec", script], env=os.environ | world.environment, cwd=ROOT, text=True)
    assert "Sealing with CN=Seal,O=General Hospital" in said
    assert not (keys / "development.pem").exists()

    token.plug()
    assert (doctor(world).status, "in the token" in doctor(world).detail) == ("ok", True)
    officer = person(world.installation, "officer", "officer").username
    signed = sign(world.installation, old.audit, "reviewed", username=officer, password=PASSWORD)
    for pdf, development in (
        (world.installation.vault.read(signed.file), [True, False]),
        (world.pdf(world.audit(ward("2"))), [False]),
    ):
        found = verify_here(world.installation, pdf)
        assert (found.problems, [each.development for each in found.signers]) == ((), development)

    written = b"".join(path.read_bytes() for path in (world.folder / "home").rglob("*") if path.is_file())
    assert PIN.encode() not in written
    assert PIN not in f"{said} {caplog.text} {world.installation.settings!r} {sealer_of(world.installation).key!r}"


def test_threads_seal_at_once_and_a_child_seals_beside_them(world, token, unsealed):  # noqa: F811
    token.plug()
    sealer = sealer_of(world.installation)
    child = (
        "import sys; from compliance.seal import configured, sealing; from evidence.settings import Settings;"
        "sealer = configured.configured_sealer(Settings.from_environment());"
        "sys.stdout.buffer.write(sealing.seal(sys.stdin.buffer.read(), sealer))"
    )
    with ThreadPoolExecutor(4) as pool:
        options = {"input": unsealed, "env": os.environ | world.environment, "cwd": ROOT}
        work = [pool.submit(subprocess.check_output, [sys.executable, "-c", child], **options)]
        work += [pool.submit(seal, unsealed, sealer) for _ in range(3)]
    assert [check_seal(each.result(), AUTHORITY.chain).problems for each in work] == [()] * 4


def test_an_rsa_key_that_asks_for_the_pin_each_time_seals(world, token, made, unsealed):  # noqa: F811
    library = pkcs11.lib(str(made.module))
    with library.get_token(token_label="vigil").open(rw=True, user_pin=PIN) as session:
        card = {pkcs11.Attribute.ALWAYS_AUTHENTICATE: True, pkcs11.Attribute.EXTRACTABLE: False}
        public, _ = session.generate_keypair(pkcs11.KeyType.RSA, 2048, label="card", store=True, private_template=card)
        file = certify(load_der_public_key(encode_rsa_public_key(public)), world.folder / "card.pem")
    library.finalize()
    token.plug(seal_key="card", seal_certificate=file)
    assert check_seal(seal(unsealed, sealer_of(world.installation)), AUTHORITY.chain).problems == ()
    token.plug(seal_key="card")
    assert "not that of the key “card”" in doctor(world).detail


def test_a_wrong_pin_is_tried_once_by_all_and_loses_no_audit(world, token, made, ward, monkeypatch):
    refusal, logins, usable = world.installation.settings.keys / tokens.REFUSAL, [], tokens.TokenKey._usable
    monkeypatch.setattr(tokens.TokenKey, "_usable", lambda key, found: logins.append(key.pin) or usable(key, found))
    token.plug(seal_pin=WRONG)
    model, audit = world.enqueue(ward("1"))
    with pytest.raises(InputError, match=r"VIGIL_SEAL_PIN: the token refused.*\n.*pin-refused") as error:
        run_audit(world.installation, model, audit)
    assert "canary" not in f"{error.value!r} {refusal.read_text()}"
    assert saw_wrong_pin(made.module)
    assert doctor(world).status == "problem"
    health.check_certificate(world.installation)
    assert "cannot be used" in world.alerts()[-1].title
    token.plug(seal_pin="canary-other")  # as another process would, which has not tried yet
    assert doctor(world).status == "problem"
    refusal.unlink()
    token.plug(seal_pin=WRONG)  # a service that was not restarted
    assert doctor(world).status == "problem"
    assert logins == [WRONG]

    token.plug()
    run_audit(world.installation, model, audit)
    assert audit in world.installation.history(model).seals
    assert not saw_wrong_pin(made.module)


@pytest.mark.parametrize("flag", ["USER_PIN_FINAL_TRY", "USER_PIN_LOCKED"])
def test_a_tokens_last_try_is_never_used(world, token, flag):
    token.plug()
    with pytest.raises(InputError, match="none was tried"):  # SoftHSM itself never locks
        sealer_of(world.installation).key._usable(SimpleNamespace(flags=pkcs11.TokenFlag[flag]))


def test_a_token_pulled_out_during_an_audit_loses_nothing(world, token, ward):
    class Pull(Observer):
        def stage(self, name, work):
            if name == "Seal the dossier":
                token.remove()
            return work()

    token.plug()
    model, audit = world.enqueue(ward("1"))
    with pytest.raises(ServiceError, match="The token “vigil” is not there"):
        run_audit(world.installation, model, audit, Pull())
    history = world.installation.history(model)
    assert (len(history.decisions), history.seals) == (1, {})
    health.check_certificate(world.installation)
    assert "is not there" in world.alerts()[-1].body

    token.restore()
    run_audit(world.installation, model, audit)
    (decision,) = world.installation.history(model).decisions
    found = verify_here(world.installation, world.pdf(decision))
    assert (found.problems, found.signers[0].development) == ((), False)


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"seal_key": "other"}, "VIGIL_SEAL_KEY: .*no private key labelled “other”"),
        ({"seal_token": "other"}, "The token “other” is not there"),
        ({"seal_pkcs11": "absent.so"}, "VIGIL_SEAL_PKCS11: .*cannot be started"),
        ({"seal_certificate": "absent.pem"}, "VIGIL_SEAL_CERTIFICATE.*cannot be read"),
        ({"seal_certificate": "stranger.pem"}, "VIGIL_SEAL_CERTIFICATE: .*not that of the key “seal”"),
        ({"seal_certificate": "expired.pem"}, "expired on"),
        ({"seal_certificate": "server.pem"}, "lacks the key usage nonRepudiation"),
        ({"seal_pin": ""}, "VIGIL_SEAL_PIN: a token is named only in part"),
        ({"seal_pkcs11": ""}, "VIGIL_SEAL_PKCS11: a token is named only in part"),
        ({"seal_pkcs12": "seal.p12"}, "VIGIL_SEAL_PKCS12: a token is named as well"),
    ],
)
def test_a_token_that_cannot_seal_says_why_and_changes_no_trust(world, token, made, monkeypatch, changes, complaint):
    monkeypatch.chdir(world.folder)
    certify(issue("Stranger").key.public_key(), Path("stranger.pem"))
    certify(made.public_key, Path("expired.pem"), days=(-9, -2))
    certify(made.public_key, Path("server.pem"), non_repudiation=False)
    token.plug(**changes)
    before = sorted(world.installation.settings.keys.rglob("*"))
    with pytest.raises((InputError, ServiceError), match=complaint):
        rotate(world.installation, by="the operator")
    assert doctor(world).status == "problem"
    assert sorted(world.installation.settings.keys.rglob("*")) == before


def test_a_home_that_has_used_a_token_goes_back_to_a_file_only_on_purpose(world, token, unsealed):  # noqa: F811
    first = seal(unsealed, sealer_of(world.installation))
    token.plug()
    rotate(world.installation, by="the operator")
    token.plug(**dict.fromkeys(token.settings, ""))
    for file in (issue("Seal", AUTHORITY).export(world.folder / "seal.p12"), ""):
        world.configure(seal_pkcs12=file)
        for use in (sealer_of, lambda installation: rotate(installation, by="the operator")):
            with pytest.raises(InputError, match="this home seals with a token"):
                use(world.installation)
        assert doctor(world).status == "problem"

    (world.installation.settings.keys / "token-used").unlink()
    assert rotate(world.installation, by="the operator").development
    assert verify_here(world.installation, first).problems == ()


def test_no_plan_can_send_the_pin_to_a_model(monkeypatch):
    monkeypatch.setenv("VIGIL_SEAL_PIN", PIN)
    with pytest.raises(InputError, match="it belongs to the seal"):
        Credentials(Endpoint(url="http://127.0.0.1:9/v1", api_key_env="VIGIL_SEAL_PIN"), clock=None)
