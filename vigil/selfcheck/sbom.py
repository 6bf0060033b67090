"""The software bill of materials, in CycloneDX form. It names packages, and never where they lie or came from."""

import platform
import re
import sqlite3
import ssl
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import Distribution

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.model.license import DisjunctiveLicense, License, LicenseAcknowledgement
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from vigil import system_libraries
from vigil.selfcheck.inventory import NAME, closure

_DECLARED = LicenseAcknowledgement.DECLARED
_NAME_OF_A_LICENCE = re.compile(r"[\w .,+()-]{2,80}")  # the old `License` field may hold a whole text, or a link


def bill_of_materials(code: str, at: datetime) -> bytes:
    found = closure()
    components = {
        name: _component("pypi", name, package.version, _licences(package)) for name, package in found.packages.items()
    }
    root = components[NAME]
    root.type, root.properties = ComponentType.APPLICATION, [Property(name="vigil:code-sha256", value=code)]
    bom = Bom(metadata=BomMetaData(component=root, timestamp=at))
    system = list(_of_the_system())
    bom.components = [*(each for each in components.values() if each is not root), *(each for _, each in system)]
    for name, component in components.items():
        packages = [components[each] for each in found.needs[name] - {name} if each in components]
        bom.register_dependency(component, [*packages, *(each for user, each in system if user == name)])
    return JsonV1Dot6(bom).output_as_string(indent=1).encode()


def _of_the_system() -> Iterator[tuple[str, Component]]:
    """Each with the package that needs it."""

    def generic(name: str, version: str | None, licence: str) -> Component:
        return _component("generic", name, version, [_licence(licence)])

    yield NAME, generic(platform.python_implementation().lower(), platform.python_version(), "PSF-2.0")
    yield NAME, generic("sqlite", sqlite3.sqlite_version, "blessing")
    library, version, *_ = ssl.OPENSSL_VERSION.split()
    yield NAME, generic(library.lower(), version, "Apache-2.0" if ssl.OPENSSL_VERSION_INFO >= (3,) else "OpenSSL")
    for user, libraries in (("weasyprint", system_libraries.DRAWING), ("lightgbm", (system_libraries.OPENMP,))):
        yield from ((user, generic(each.name, each.version(), each.licence)) for each in libraries if each.load())
    if sandbox := system_libraries.bubblewrap_version():
        yield NAME, generic("bubblewrap", sandbox, "LGPL-2.1-or-later")


def _component(kind: str, name: str, version: str | None, licences: list[License]) -> Component:
    purl = PackageURL(type=kind, name=name, version=version)
    return Component(name=name, version=version, purl=purl, bom_ref=str(purl), licenses=licences)


def _licences(package: Distribution) -> list[License]:
    """From the most exact field that the package fills."""
    fields = package.metadata
    if expression := fields.get_all("License-Expression"):
        return [_licence(expression[0])]
    classified = [each for each in fields.get_all("Classifier") or () if each.startswith("License ::")]
    named = {each.rpartition(":: ")[2] for each in classified} - {"OSI Approved"}
    stated = (fields.get_all("License") or [""])[0].strip()
    if _NAME_OF_A_LICENCE.fullmatch(stated) and stated != "UNKNOWN":
        licence = _licence(stated)
        if not (named and isinstance(licence, DisjunctiveLicense) and licence.name):
            return [licence]
    title = (stated or package.read_text("licenses/LICENSE") or "").strip().partition("\n")[0]
    if not named and _NAME_OF_A_LICENCE.fullmatch(title) and "license" in title.lower():
        named = {title}
    return [DisjunctiveLicense(name=name, acknowledgement=_DECLARED) for name in sorted(named)]


def _licence(text: str) -> License:
    return LicenseFactory().make_from_string(text, license_acknowledgement=_DECLARED)
