"""The servers that vigil calls, and the state of its alerts."""

import asyncio
import hashlib
import secrets
import ssl
from base64 import b64encode
from collections.abc import Mapping
from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2
from asn1crypto import x509
from cryptography.hazmat.primitives.serialization import Encoding

from compliance.alerts.sending import AlertAddress, mailbox
from compliance.seal.authorities import authorities, timestamp_authorities
from evidence.errors import InputError, ServiceError
from evidence.records.endpoints import Endpoint
from evidence.stores.database import now
from evidence.stores.outbox import Notice
from flows.alerts.delivery import of_unheard
from registry.sources import adapter_name, open_registry
from vigil.doctor.findings import UNREAD, Finding, Visit, ok, problem, warning
from vigil.health import read_metrics

_TEST_ALERT = Notice("vigil: a test alert", "Someone ran `vigil doctor --test-alert`. This is about no model.")
_CHECK_PREFECT = "Check PREFECT_API_URL, which usually ends in /api, and that the server is up."
_STALE_POLL = timedelta(days=1)


def registry(visit: Visit) -> Finding:
    url = visit.settings.registry_url
    if Path(url) == visit.settings.home / "registry" and not Path(url).exists():
        return ok(f"{url} will be made on first use.")
    listed = open_registry(url).versions()
    visit.listings = listed if adapter_name(url) else None
    return ok(f"{adapter_name(url) or url} lists {_counted(len(listed), 'version')}.")


def newest_version(model: str, visit: Visit) -> Finding:
    """Listing versions and reading their files take different permissions. The model is not loaded."""
    names = {each.model: each for each in visit.listings or ()}
    if not (newest := names.get(model)):
        # Unity Catalog puts the catalog and the schema before a name.
        alike = [name for name in names if name.endswith(f".{model}")] or get_close_matches(model, names, n=1)
        mend = f"Did you mean `{alike[0]}` in the plan?" if alike else "Register one, and check that vigil may see it."
        return warning("The registry lists no version of this model.", mend)
    try:
        with open_registry(visit.settings.registry_url).fetch(newest):
            return ok(f"Version {newest.version} can be fetched. Writing a verdict back was not tried.")
    except InputError as error:
        return warning(f"Version {newest.version} cannot be audited: {error.cause}.", error.remedy)


def prefect(environment: Mapping[str, str], visit: Visit) -> Finding:
    if not environment.get("PREFECT_API_URL"):
        return ok("PREFECT_API_URL is not set, so `vigil serve` and `vigil watch` start a temporary server.")
    # Its health route asks for no password, and so would not show a wrong one.
    if not isinstance(_ask_prefect(environment, visit, "hello"), str):
        return problem("The server does not answer as Prefect would.", _CHECK_PREFECT)
    return ok("The server answers, and lets vigil in.")


def work_pool(environment: Mapping[str, str], visit: Visit) -> Finding:
    name = visit.settings.deployment or ""
    if not environment.get("PREFECT_API_URL"):
        return problem("VIGIL_DEPLOYMENT is set, and workers need a Prefect server.", "Set PREFECT_API_URL too.")
    deployment = name.count("/") == 1 and _ask_prefect(environment, visit, f"deployments/name/{quote(name)}")
    if not (deployment and (called := deployment["work_pool_name"])):
        remedy = "Run `prefect deploy` with deployments/prefect.yaml, or mend VIGIL_DEPLOYMENT."
        return problem(f"Prefect has no deployment {name} with a work pool.", remedy)
    pool = _ask_prefect(environment, visit, f"work_pools/{quote(called)}")
    if pool["is_paused"]:
        return problem(f"The work pool {called} is paused.", f"Run `prefect work-pool resume {called}`.")
    if pool["status"] != "READY":
        return problem(f"No worker polls the work pool {called}.", f"Run `prefect worker start --pool {called}`.")
    return ok(f"A worker polls {called}, the work pool of {name}.")


def alert_address(kind: str, number: int, url: str, send: bool, _: Visit) -> Finding:
    target = AlertAddress(url, number, f"VIGIL_{kind.upper()}_URLS")
    if not target.usable:
        return problem(f"Nothing can be sent to {target.name}.", "Correct it. Addresses are separated by spaces.")
    if not send:
        return ok(f"Apprise accepts {target.name}. Nothing was sent; --test-alert does that.")
    if target.send(_TEST_ALERT):
        return ok(f"A test alert was sent to {target.name}.")
    return problem(f"A test alert could not be sent to {target.name}.", "Check the address, its token and its server.")


def alerts(visit: Visit) -> Finding:
    vitals = read_metrics(visit.installation) if visit.installation else None
    waiting = vitals.undelivered if vitals else 0
    if vitals and (count := vitals.troubles["delivery"]):
        mend = "Find the address at fault with --test-alert" if visit.settings.alert_urls else "Set VIGIL_ALERT_URLS"
        remedy = f"{mend}; `vigil serve` or the next audit then sends what waits. `vigil alerts` lists it."
        return problem(of_unheard(count, visit.settings), remedy)
    if not visit.settings.alert_urls:
        unsent = f" {_counted(waiting, 'alert')} so far went unsent." if waiting else ""
        return warning(f"Alerts are only recorded, and nobody is told.{unsent}", "Set VIGIL_ALERT_URLS.")
    if waiting:
        remedy = "Find the address at fault with --test-alert. `vigil serve` or the next audit sends them again."
        return problem(f"{_counted(waiting, 'alert')} did not reach every address.", remedy)
    return UNREAD if visit.unread else ok("None is undelivered.")


def monitoring(visit: Visit) -> Finding:
    if visit.unread:
        return UNREAD
    vitals = read_metrics(visit.installation) if visit.installation else None
    if vitals and (kinds := sorted(vitals.troubles.keys() - {"delivery"})):  # `alerts` reports that one
        return problem(f"The service reports trouble: {', '.join(kinds)}.", "See `vigil alerts`.")
    if not (vitals and vitals.last_poll):
        return ok("No service has polled the registry yet, and none has recorded a trouble.")
    polled = f"The registry was last polled on {vitals.last_poll:%Y-%m-%d %H:%M} UTC."
    return ok(polled) if now() - vitals.last_poll < _STALE_POLL else warning(polled, "Start `vigil serve` again.")


def timestamps(visit: Visit) -> Finding:
    from compliance.seal.timestamp_authority import Authority  # slow to import
    from compliance.seal.timestamps import CLOCK_TOLERANCE, judge, time_of

    authority, nonsense = Authority(visit.settings.timestamp_url or ""), secrets.token_bytes()
    token = asyncio.run(authority.async_timestamp(hashlib.sha256(nonsense).digest(), "sha256"))
    if abs((stated := time_of(token)) - now()) > CLOCK_TOLERANCE:
        return problem(f"The authority gives the time as {stated:%Y-%m-%d %H:%M} UTC.", "Set this machine's clock.")
    trusted = (*authorities(keys := visit.settings.keys), *timestamp_authorities(keys))
    roots = [x509.Certificate.load(each.public_bytes(Encoding.DER)) for each in trusted]
    if not all(judge(token, nonsense, roots, [now()])):
        remedy = "Add its root certificate with `vigil keys trust FILE --timestamps`."
        return warning("The authority answers, but this home does not trust it.", remedy)
    return ok("The authority answers, and this home trusts it.")


def mail(visit: Visit) -> Finding:
    mailbox(visit.settings.mail_url or "", "nobody@example.org")
    if not visit.settings.public_url:
        return problem("A mailed link needs the portal's address.", "Set VIGIL_PUBLIC_URL.")
    return ok("VIGIL_MAIL_URL is well formed. Its server was not contacted.")


def single_sign_on(visit: Visit) -> Finding:
    from vigil.accounts.provider import Provider  # slow to import

    if (provider := Provider.configured(visit.settings)) is None:
        return warning("It is off, though some of its settings are given.", "Set VIGIL_OIDC_ISSUER, or unset them.")
    provider.begin(fresh=False)
    return ok("The provider publishes its configuration. Only a login can try the client's secret.")


def endpoint(listed: Endpoint, visit: Visit) -> Finding:
    """It is sent neither a key nor an item, so no model is called."""
    from registry.runtimes.remote.credentials import Credentials  # slow to import
    from registry.runtimes.remote.limits import Clock
    from registry.runtimes.remote.transport import Transport, why_unreached

    proxy = Credentials(listed, Clock()).proxy

    async def status() -> int:
        async with Transport(listed.url, dict, proxy).client() as client:
            return (await client.get(listed.url, timeout=visit.seconds / 2)).status_code

    remedy = "Check the server, unless no version uses it any more."
    try:
        code = asyncio.run(status())
    except httpx2.HTTPError as error:
        return warning(f"{listed.url} {why_unreached(error)}.", remedy)
    if code in {502, 503, 504}:
        return warning(f"{listed.url} answers with HTTP status {code}.", remedy)
    keyed = listed.api_key_env or listed.oauth or listed.token_file or listed.headers_env
    return ok(f"{listed.url} answers.{' Its key is set, and was not tried.' if keyed else ''}")


def _ask_prefect(environment: Mapping[str, str], visit: Visit, path: str) -> Any:
    """Its answer, or `None` if it has no such thing. Prefect's own client would make a home as it is imported."""
    headers = {}
    if login := environment.get("PREFECT_API_AUTH_STRING"):
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    elif key := environment.get("PREFECT_API_KEY"):
        headers["Authorization"] = f"Bearer {key}"
    try:
        url = f"{environment['PREFECT_API_URL'].rstrip('/')}/{path}"
        response = httpx2.get(url, headers=headers, verify=_trust(environment), timeout=visit.seconds)
        if response.status_code in {401, 403}:
            raise ServiceError("The Prefect server does not let vigil in.\nCheck PREFECT_API_AUTH_STRING.")
        return None if response.status_code == 404 else response.raise_for_status().json()
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
        raise ServiceError(f"The Prefect server gives no answer ({type(error).__name__}).\n{_CHECK_PREFECT}") from None


def _trust(environment: Mapping[str, str]) -> ssl.SSLContext | bool:
    """As Prefect's client has it."""
    if environment.get("PREFECT_API_TLS_INSECURE_SKIP_VERIFY", "").lower() in {"1", "true", "yes", "on"}:
        return False
    file = environment.get("PREFECT_API_SSL_CERT_FILE")
    return ssl.create_default_context(cafile=file) if file else True


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
