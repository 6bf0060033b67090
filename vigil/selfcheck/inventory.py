"""What is installed: vigil's own files, and the bill of materials, which never says where a package came from.

The bill omits fonts, an installation's own audits, and libraries that are bundled inside other packages.
"""

import base64
import csv
import hashlib
import platform
import re
import sqlite3
import ssl
from collections.abc import Iterator
from datetime import datetime
from importlib.metadata import Distribution, distribution
from pathlib import Path

from cyclonedx.contrib.license.factories import LicenseFactory
from cyclonedx.model import Property
from cyclonedx.model.bom import Bom, BomMetaData
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.model.license import DisjunctiveLicense, License, LicenseAcknowledgement
from cyclonedx.output.json import JsonV1Dot6
from packageurl import PackageURL

from evidence.records import digest, sha256
from vigil import system_libraries
from vigil.requirements import NAME, Closure, if_installed, needed_by
from vigil.selfcheck.harness import KnownAnswer, Requirement, RiskArea

ROOT = Path(__file__).resolve().parents[2]
_PACKAGES = ("vigil", "flows", "compliance", "registry", "evidence")
_EXTRAS = {"postgres": "psycopg", "dicom": "highdicom", "wfdb": "wfdb", "pkcs11": "python-pkcs11"}


def closure() -> Closure:
    """vigil and all that it needs on this platform, with the extras that are installed."""
    chosen = ",".join(extra for extra, package in _EXTRAS.items() if if_installed(package))
    return needed_by(f"{NAME}[{chosen}]")


def code_digest() -> str:
    """The same for the same release, wherever and however it is installed."""
    return digest({name: sha256(data) for name, data in _own_files()})


def recorded_files() -> dict[str, str]:
    """The installer's record of the files that are running. An installation from a source folder has none."""
    package = distribution(NAME)
    if Path(str(package.locate_file(""))).resolve() != ROOT:
        return {}
    # Not `package.files`, which in some versions leaves out a file that is gone.
    rows = filter(None, csv.reader((package.read_text("RECORD") or "").splitlines()))
    return {name: hashed for name, hashed, _ in rows if hashed and name.partition("/")[0] in _PACKAGES}


def altered_files() -> list[str]:
    recorded, present = recorded_files(), dict(_own_files())

    def as_recorded(name: str) -> bool:
        if name not in present or name not in recorded:
            return False
        algorithm, _, stated = recorded[name].partition("=")
        hashed = hashlib.new(algorithm, present[name]).digest()
        return base64.urlsafe_b64encode(hashed).decode().rstrip("=") == stated

    return sorted(name for name in recorded.keys() | present.keys() if not as_recorded(name))


def installed() -> RiskArea:
    dependencies = Requirement(
        "I1",
        "Every package that vigil needs is installed, in a version that is allowed.",
        "Each package's declared needs are followed, starting from vigil's.",
        KnownAnswer("Needs that are not met", "none", lambda _: sorted(closure().unmet)),
    )
    files = Requirement(
        "I2",
        "vigil's files are those that were installed.",
        "Each is hashed, and compared with the installer's record.",
        KnownAnswer("Files changed, added or removed", "none", lambda _: altered_files()),
    )
    risk = "the software that runs would not be the software that was released."
    return RiskArea("Installation", risk, (dependencies, files) if recorded_files() else (dependencies,))


def _own_files() -> Iterator[tuple[str, bytes]]:
    for path in (each for package in _PACKAGES for each in (ROOT / package).rglob("*")):
        name = path.relative_to(ROOT)
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name.as_posix(), path.read_bytes()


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
    file = (fields.get_all("License-File") or ["LICENSE"])[0]
    title = (stated or package.read_text(f"licenses/{file}") or "").strip().partition("\n")[0]
    if title and not named:
        is_name = _NAME_OF_A_LICENCE.fullmatch(title) and "license" in title.lower()
        named = {title if is_name else "Unnamed; its text comes with the package"}
    return [DisjunctiveLicense(name=name, acknowledgement=_DECLARED) for name in sorted(named)]


def _licence(text: str) -> License:
    return LicenseFactory().make_from_string(text, license_acknowledgement=_DECLARED)
