"""A key that stays in a PKCS#11 token, such as a hardware security module. It needs the extra `pkcs11`.

Each signature loads the module, logs in, and lets go of both. So no session is shared between threads or inherited
by a child, and a token that is plugged in again is found again.
"""

import fcntl
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from compliance.seal.pyhanko_runner import finish

# isort: split
import pkcs11
from cryptography import x509
from cryptography.exceptions import InvalidSignature
from pyhanko.keys.internal import translate_pyca_cryptography_cert_to_asn1
from pyhanko.sign.pkcs11 import PKCS11Signer
from pyhanko_certvalidator.sig_validate import DefaultSignatureValidator

from evidence.errors import InputError, ServiceError
from evidence.stores.folder import write_once

REFUSAL = "pin-refused"
"""While this file is in `keys`, no process of the home offers a PIN. A few wrong ones lock a token for good."""

_WRONG_PIN = (pkcs11.PinIncorrect, pkcs11.PinInvalid, pkcs11.PinLenRange, pkcs11.PinExpired, pkcs11.PinLocked)
_ONE_THREAD = threading.Lock()  # a login is the whole process's, and so is a logout
_refused: set["TokenKey"] = set()  # or a service with the old PIN would try it once more when that file is deleted


@dataclass(frozen=True)
class TokenKey:
    module: Path
    token: str
    label: str
    pin: str = field(repr=False)
    certificate: x509.Certificate
    keys: Path

    def sign_raw(self, data: bytes, digest_algorithm: str) -> bytes:
        """A signature that the certificate is known to bear out."""
        certificate = translate_pyca_cryptography_cert_to_asn1(self.certificate)
        with self._session() as session:
            key = self._key(session)
            is_ec = certificate.public_key.algorithm == "ec"
            if key.key_type != (pkcs11.KeyType.EC if is_ec else pkcs11.KeyType.RSA):
                raise self._mismatch()
            signer = PKCS11Signer(
                session,
                signing_cert=certificate,
                key_label=self.label,
                use_raw_mechanism=is_ec,  # many tokens have ECDSA only without hashing
                base_sign_kwargs={"pin": self.pin} if _asks_each_time(key) else {},
            )
            signature = finish(signer.async_sign_raw(data, digest_algorithm))
        mechanism = signer.get_signature_mechanism_for_digest(digest_algorithm)
        try:
            DefaultSignatureValidator().validate_signature(signature, data, certificate.public_key, mechanism)
        except InvalidSignature:
            raise self._mismatch() from None
        return signature

    @contextmanager
    def _session(self) -> Iterator[pkcs11.Session]:
        with _ONE_THREAD, _one_process(self.keys):
            if self in _refused or (self.keys / REFUSAL).exists():
                raise self._wrong_pin()
            try:
                library = pkcs11.lib(str(self.module))
            except RuntimeError:
                cause = f"{self.module} cannot be started as a PKCS#11 module"
                raise InputError("VIGIL_SEAL_PKCS11", cause, "Check the path, and the module's own set-up.") from None
            try:
                with self._usable(library.get_token(token_label=self.token)).open(user_pin=self.pin) as session:
                    yield session
            except _WRONG_PIN:
                _refused.add(self)
                write_once(self.keys / REFUSAL, b"The token refused a PIN. Delete this to try again.\n", mode=0o644)
                raise self._wrong_pin() from None
            except pkcs11.NoSuchToken:
                raise ServiceError(
                    f"The token “{self.token}” is not there, so nothing was sealed or signed.\n"
                    "Connect it, or correct VIGIL_SEAL_TOKEN, and try again."
                ) from None
            except pkcs11.MultipleTokensReturned:
                raise InputError("VIGIL_SEAL_TOKEN", "several tokens have this label", "Give each its own.") from None
            except pkcs11.PKCS11Error as error:
                raise ServiceError(
                    f"The token “{self.token}” failed with {type(error).__name__}, so nothing was sealed or signed.\n"
                    "Check it with its maker's tools, and try again."
                ) from None
            finally:
                with suppress(pkcs11.PKCS11Error):
                    library.finalize()

    def _usable(self, token: pkcs11.Token) -> pkcs11.Token:
        if token.flags & (pkcs11.TokenFlag.USER_PIN_FINAL_TRY | pkcs11.TokenFlag.USER_PIN_LOCKED):
            cause = f"the token “{self.token}” is locked, or one wrong PIN would lock it, so none was tried"
            raise InputError("VIGIL_SEAL_PIN", cause, "Log in to it, or unlock it, with its maker's tools.")
        return token

    def _key(self, session: pkcs11.Session) -> pkcs11.Key:
        try:
            return session.get_key(pkcs11.ObjectClass.PRIVATE_KEY, label=self.label)
        except (pkcs11.NoSuchKey, pkcs11.MultipleObjectsReturned):
            cause = f"the token “{self.token}” has no private key labelled “{self.label}”, or has several"
            raise InputError("VIGIL_SEAL_KEY", cause, "Give the label of exactly one.") from None

    def _mismatch(self) -> InputError:
        cause = f"its certificate is not that of the key “{self.label}” in the token “{self.token}”"
        return InputError("VIGIL_SEAL_CERTIFICATE", cause, "Give the certificate that was issued for this key.")

    def _wrong_pin(self) -> InputError:
        cause = "the token refused the PIN, and vigil offers no more, so as not to lock it"
        return InputError("VIGIL_SEAL_PIN", cause, f"Correct it, delete {self.keys / REFUSAL}, and restart vigil.")


def _asks_each_time(key: pkcs11.Key) -> bool:
    """As a smart card's key for signatures does."""
    with suppress(pkcs11.AttributeTypeInvalid):
        return bool(key[pkcs11.Attribute.ALWAYS_AUTHENTICATE])
    return False


@contextmanager
def _one_process(keys: Path) -> Iterator[None]:
    """Or processes that start together would each try a wrong PIN before any had noted it."""
    try:
        keys.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        keys.mkdir(exist_ok=True)
        folder = os.open(keys, os.O_RDONLY)
    except OSError as error:
        raise ServiceError(f"Cannot use {keys}: {error.strerror}.") from None
    try:
        if not os.access(keys, os.W_OK):
            raise ServiceError(f"Cannot write to {keys}, where a refused PIN is noted, so none was tried.")
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)
