"""What lies on this machine: the sealing key, the system's libraries, and the variables."""

import asyncio
import sys
from difflib import get_close_matches

from compliance.seal.certificates import Sealer, SigningKey, load_sealer
from compliance.seal.configured import operators_sealer
from evidence.errors import InputError
from evidence.settings import VARIABLES
from evidence.stores.database import now
from vigil import health, system_libraries
from vigil.doctor.findings import Finding, Visit, ok, problem, warning

_IN_THE_MANUAL = {"VIGIL_TEST_DATA"}
_OWN_CERTIFICATE = "Put your organisation's in VIGIL_SEAL_PKCS12."


def certificate(visit: Visit) -> Finding:
    settings = visit.settings
    if sealer := operators_sealer(settings):
        return _of_sealer(sealer)
    if not (settings.keys / "development.pem").exists():
        if (settings.keys / "ca.pem").exists():
            remedy = "Restore development.pem, or set VIGIL_SEAL_PKCS12."
            return problem(f"{settings.keys} holds an authority without its key, so nothing can be sealed.", remedy)
        return warning("There is none, so a development certificate will be made.", _OWN_CERTIFICATE)
    if not (settings.keys / "ca.pem").exists():
        return warning(f"{settings.keys} lacks ca.pem.", "Restore it. The next audit writes only the current one.")
    return _of_sealer(load_sealer(settings.keys))


def _of_sealer(sealer: Sealer) -> Finding:
    expires = min(each.not_valid_after_utc for each in (sealer.certificate, *sealer.issuers))
    if expires - now() < health.CERTIFICATE_NOTICE:
        remedy = "Replace it and run `vigil keys rotate`. No audit runs once it has expired."
        return warning(f"{sealer.subject} expires on {expires:%Y-%m-%d}.", remedy)
    if sealer.development:
        return warning("It is a development certificate, which identifies no organisation.", _OWN_CERTIFICATE)
    held = "" if isinstance(sealer.key, SigningKey) else " Its key is in the token, which signed a test."
    return ok(f"{sealer.subject}, valid until {expires:%Y-%m-%d}.{held}")


def pango(_: Visit) -> Finding:
    from compliance.reports.drawing.pdf import load_weasyprint  # slow to import

    load_weasyprint()
    return ok(f"Version {system_libraries.PANGO.version() or 'unknown'} draws the dossiers.")


def openmp(_: Visit) -> Finding:
    if sys.platform != "linux":
        return ok("Not checked on this system. If a LightGBM model does not load, install libomp.")
    if system_libraries.OPENMP.load():
        return ok("It is there for LightGBM models.")
    return warning("It is missing, so no LightGBM model can be loaded.", "On Debian: apt-get install libgomp1.")


def sandbox(visit: Visit) -> Finding:
    from flows.audits.agent_audit.sandbox import sandbox_problem
    from registry.runtimes.process import confinement

    if not (cause := confinement.sandbox_problem() or asyncio.run(sandbox_problem())):
        return ok("A sandbox can be made for models' code and the agent audit.")
    unconfined = visit.settings.allow_unsandboxed
    for_agents = any("agent_audit" in (plan.audits or ()) for plan in visit.plans)
    for_models = any(plan.allow_pickle or plan.trusted_types for plan in visit.plans)
    fate = "runs without one, as VIGIL_ALLOW_UNSANDBOXED allows" if unconfined else "is refused"
    detail = f"No sandbox can be made: {cause}. A model that brings code {fate}, and the agent audit cannot run."
    return (problem if for_agents or (for_models and not unconfined) else warning)(detail, confinement.SANDBOX_REMEDY)


def values(refused: list[InputError], _: Visit) -> Finding:
    """The variables that could not be used. The other checks had their defaults."""
    if not refused:
        return ok("The portal's address and the settings for logins and reminders are usable.")
    detail = " ".join(f"{error.place}: {error.cause}." for error in refused)
    return problem(detail, " ".join(error.remedy for error in refused))


def variables(visit: Visit) -> Finding:
    keys = {
        name
        for plan in visit.plans
        for each in plan.endpoints
        for name in (each.api_key_env, each.oauth.client_secret_env if each.oauth else None, *each.headers_env.values())
    }
    if not (unknown := sorted(visit.settings.environment.keys() - VARIABLES - _IN_THE_MANUAL - keys)):
        return ok("Every VIGIL_* variable is one that vigil or a plan reads.")
    # Without the prefix, which would make any two names look alike.
    known = [name.removeprefix("VIGIL_") for name in VARIABLES]
    meant = {name: get_close_matches(name.removeprefix("VIGIL_").upper(), known, 1) for name in unknown}
    remedies = (
        f"For {name}, did you mean VIGIL_{near[0]}?" if near else f"Unset {name}, unless a plan names it."
        for name, near in meant.items()
    )
    return warning(f"vigil has no setting {', '.join(unknown)}.", " ".join(remedies))
