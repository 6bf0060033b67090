"""Plug-ins within a plan: which it names, and what its author is told of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from compliance.plan import Plan
from compliance.reports.clauses import clause_table
from evidence.data.documents import Document
from evidence.errors import InputError
from flows.audits.catalogue import CATALOGUE
from flows.audits.plugins.checking import NAME
from flows.audits.plugins.finding import Fault, Offer, guarded, offers
from flows.audits.plugins.running import Installed


def load_plugins(plan: Plan, document: Document) -> tuple[dict[str, Installed], list[str]]:
    """Those that the plan names, with warnings. No other is imported."""
    if plan.plugins:
        raise InputError(document.place("plugins"), "approval writes this key", "Remove it.")
    offered = offers() if plan.audits else {}
    plugins, warnings = {}, []
    for name in filter(offered.__contains__, plan.audits or ()):
        if name in CATALOGUE:
            warnings.append(f"`{name}` is vigil's own audit. The one from {_listed(offered[name])} is never run.")
            continue
        plugins[name] = plugin = _load(name, offered[name], document)
        warnings.append(
            f"`{name}` is not vigil's own audit: it runs the code of {plugin.package}. "
            "vigil cannot tell whether a model that does nothing would meet the criteria on it."
        )
    return plugins, warnings


@contextmanager
def blaming(name: str, plugins: Mapping[str, Installed], document: Document) -> Iterator[None]:
    """Turn a plug-in's fault into bad input."""
    try:
        yield
    except Fault as fault:
        raise _refusal(name, str(plugins[name].package), fault, document) from None


def _load(name: str, rivals: Sequence[Offer], document: Document) -> Installed:
    place = document.place("audits", name)
    if len(rivals) > 1:
        raise InputError(place, f"`{name}` is offered by {_listed(rivals)}", "Uninstall all but one, or rename theirs.")
    # The clause table knows audits and other kinds of evidence by name.
    if not NAME.fullmatch(name) or any(name in clause.evidence for clause in clause_table().clauses):
        cause = f"{_listed(rivals)} calls its audit `{name}`, which is a word of vigil's own or not a plain name"
        raise InputError(place, cause, "Rename its entry point, in up to 40 lower-case letters, digits and `_`.")
    try:
        plugin = Installed(name, rivals[0])
        with guarded("reading its settings"):  # its validators are its own code too
            document.read(plugin.Settings, "audits", name)
        return plugin
    except Fault as fault:
        raise _refusal(name, _listed(rivals), fault, document) from None


def _refusal(name: str, package: str, fault: Fault, document: Document) -> InputError:
    error = fault.__cause__
    if isinstance(error, InputError):  # its own check of the plan
        return error
    place, cause = document.place("audits", name), f"the audit from {package} {fault}"
    remedy = "Mend the package, or remove this audit. docs/own-audits.md says what one must have."
    return InputError(place, cause, remedy, found=str(error) if error else None)


def _listed(rivals: Sequence[Offer]) -> str:
    return " and ".join(sorted(f"{offer.package} {offer.version}" for offer in rivals))
