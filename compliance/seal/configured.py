"""The sealer that the settings name. A token, once it is named or has been used, is never passed over."""

import secrets
from pathlib import Path
from tempfile import TemporaryDirectory

from compliance.seal.authorities import keep_authority, load_trust
from compliance.seal.certificates import Sealer, check_fit, issuers_of, load_sealer, rotate_development
from evidence.errors import InputError
from evidence.settings import PREFIX, Settings
from evidence.stores.folder import write_once

TOKEN_USED = "token-used"
"""While this file is in `keys`, a shell or a service that lacks the token's variables seals with no other key."""

_OF_A_TOKEN = ("seal_pkcs11", "seal_token", "seal_key", "seal_certificate", "seal_pin")


def configured_sealer(settings: Settings) -> Sealer:
    """From now on the home trusts its authority."""
    if not uses_token(settings):
        return load_sealer(settings.keys, settings.seal_pkcs12, settings.seal_password)
    sealer = _in_token(settings)
    keep_authority(settings.keys, sealer.authority)
    write_once(settings.keys / TOKEN_USED, b"While this file is here, vigil seals only with a token.\n", mode=0o644)
    return sealer


def operators_sealer(settings: Settings) -> Sealer | None:
    """The one in a token or a PKCS#12 file, tried but not taken into use. None if the development one would seal."""
    if uses_token(settings):
        return _in_token(settings)
    if not settings.seal_pkcs12:
        return None
    with TemporaryDirectory() as elsewhere:  # loading it adds its authority to the folder that it is given
        return load_sealer(Path(elsewhere), settings.seal_pkcs12, settings.seal_password)


def next_sealer(settings: Settings) -> Sealer:
    """The operator's, or without one a new development sealer."""
    if not (uses_token(settings) or settings.seal_pkcs12):
        return rotate_development(settings.keys)
    sealer = configured_sealer(settings)
    if uses_token(settings):  # its authority stays trusted, so whoever read this key could still seal
        (settings.keys / "development.pem").unlink(missing_ok=True)
    return sealer


def uses_token(settings: Settings) -> bool:
    """Raises where the settings leave that in doubt."""
    lacking = [PREFIX + name.upper() for name in _OF_A_TOKEN if not getattr(settings, name)]
    if len(lacking) == len(_OF_A_TOKEN):
        if (mark := settings.keys / TOKEN_USED).exists():
            remedy = (
                f"Set the token's variables. To go back to a key on disk, delete {mark} and run `vigil keys rotate`."
            )
            raise InputError("VIGIL_SEAL_PKCS11", "it is not set, but this home seals with a token", remedy)
        return False
    if lacking:
        raise InputError(", ".join(lacking), "a token is named only in part", "Set all five of its variables.")
    if settings.seal_pkcs12:
        raise InputError("VIGIL_SEAL_PKCS12", "a token is named as well", "Unset it, to seal with the token.")
    return True


def _in_token(settings: Settings) -> Sealer:
    try:
        from compliance.seal.tokens import TokenKey
    except ImportError:
        remedy = "Install it from vigil's folder: pip install '.[pkcs11]'."
        raise InputError("VIGIL_SEAL_PKCS11", "a token needs vigil's extra `pkcs11`", remedy) from None
    module, token, label, file, pin = (getattr(settings, name) for name in _OF_A_TOKEN)
    source = f"{file} (VIGIL_SEAL_CERTIFICATE)"
    try:
        chain = load_trust([file])
    except InputError as error:
        raise InputError(source, error.cause, "Give a PEM file with the key's certificate and its chain.") from None
    above = {each.issuer for each in chain if each.issuer != each.subject}
    certificate = next((each for each in chain if each.subject not in above), chain[0])  # authorities send any order
    check_fit(certificate, source)
    key = TokenKey(module, token, label, pin, certificate, settings.keys)
    sealer = Sealer(key, certificate, issuers_of(certificate, chain), source)
    sealer.check_dates()
    key.sign_raw(secrets.token_bytes(), "sha256")  # shows now whether the token is there, and holds this key
    return sealer
