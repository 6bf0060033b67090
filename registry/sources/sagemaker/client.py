"""The adapter for SageMaker's model registry, in which a model is a package group and a version is a package.

SageMaker has no aliases, so they are kept as tags of the group. Its approval status is what deploys a version, so
vigil reads it and never sets it.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evidence.errors import InputError, full_disk_explained
from evidence.records import digest
from registry.sources.base import Listing, Registry, Submission
from registry.sources.recent import RecentDetails
from registry.sources.sagemaker.aws import Gone, code_of, connect, reaching
from registry.sources.sagemaker.files import PackageFiles
from registry.sources.versions.tags import ALIAS, aliases_in, check_alias, read_tags, stated_facts, with_results
from registry.sources.versions.version_file import submit

LARGEST_PAGE = 100
IN_USE = "champion"
"""The alias of the latest approved version, which is the one that SageMaker's pipelines deploy."""

_REGION = re.compile(r"[a-z]{2,4}(-[a-z]+)+-\d+")
_VALUE = re.compile(r"[\w .:/=+@-]{1,256}")

Reply = dict[str, Any]


class SageMakerRegistry(Registry):
    """The groups of one region. After the region, `#` and the start of their names selects some."""

    def __init__(self, address: str, page_size: int = LARGEST_PAGE) -> None:
        self._region, _, self._start = address.partition("#")
        if not _REGION.fullmatch(self._region):
            raise InputError("VIGIL_REGISTRY_URL", "this is not an AWS region", "Write it like sagemaker+eu-west-1.")
        self._page_size, self._details = page_size, RecentDetails(self._describe)
        self._arns: dict[tuple[str, str], str] = {}

    def versions(self, model: str | None = None) -> list[Listing]:
        with self._reaching():
            groups = self._groups()
            return [each for name in groups if model in {None, name} for each in self._listings(name, groups[name])]

    @contextmanager
    def fetch(self, listing: Listing) -> Iterator[Submission]:
        with ExitStack() as stack:
            with self._reaching():
                package = self._details.fresh(listing.model, listing.version)
            facts, document = read_tags(listing, _metadata(package), package.get("ModelPackageDescription"))
            with full_disk_explained(), reaching(f"S3, for the files of {listing.origin}"):
                scratch = stack.enter_context(TemporaryDirectory(prefix="vigil-version-"))
                files = PackageFiles(self._s3, _containers(package), listing.origin, Path(scratch))
                model, facts = files.model(facts) if facts.artifact else (None, facts)
                submission = submit(facts, document, listing.origin, model, files.table)
            yield submission

    def annotate(self, listing: Listing, tags: Mapping[str, str]) -> None:
        """Write the customer metadata if it differs, unless that could deploy a version that has been replaced.

        Each update is announced to EventBridge with the approval status, and rules deploy on "Approved".
        """
        with self._reaching():
            package = self._details.fresh(listing.model, listing.version)
            present = _metadata(package)
            wanted = with_results(present, tags, _VALUE, listing.origin)
            if wanted == present or (
                _is_approved(package) and _latest_approved(self._packages(listing.model)) != listing.version
            ):
                return
            # The others' keys go too, since AWS does not say whether an update keeps those that it omits.
            changes: Reply = {"CustomerMetadataProperties": wanted}
            if outdated := sorted(present.keys() - wanted.keys()):
                changes["CustomerMetadataPropertiesToRemove"] = outdated
            self._client.update_model_package(ModelPackageArn=package["ModelPackageArn"], **changes)
            self._details.forget(listing.model, listing.version)

    def set_alias(self, listing: Listing, alias: str) -> None:
        check_alias(alias, listing.origin)
        with self._reaching():
            tag = {"Key": ALIAS + alias, "Value": listing.version}
            self._client.add_tags(ResourceArn=self._group_of(listing), Tags=[tag])

    def remove_alias(self, listing: Listing, alias: str) -> None:
        with self._reaching():
            if self._aliases(group := self._group_of(listing)).get(alias) == listing.version:
                self._client.delete_tags(ResourceArn=group, TagKeys=[ALIAS + alias])

    def _listings(self, model: str, group: str) -> Iterator[Listing]:
        packages = self._packages(model)
        aliases = {IN_USE: _latest_approved(packages), **self._aliases(group)}
        for version, summary in packages.items():
            with suppress(Gone):
                package = self._details.recent(model, version)
                facts = stated_facts(_metadata(package), package.get("ModelPackageDescription"))
                yield Listing(
                    model=model,
                    version=version,
                    stamp=digest(package["CreationTime"].timestamp(), _containers(package), facts),
                    tags=_metadata(package),
                    aliases=frozenset(alias for alias, target in aliases.items() if target == version),
                    approved=_is_approved(summary),
                )

    def _groups(self) -> dict[str, str]:
        """Each group's ARN, by its name."""
        groups = self._entries("list_model_package_groups", "ModelPackageGroupSummaryList")
        arns = {group["ModelPackageGroupName"]: group["ModelPackageGroupArn"] for group in groups}
        return {name: arn for name, arn in arns.items() if name.startswith(self._start)}

    def _group_of(self, listing: Listing) -> str:
        if group := self._groups().get(listing.model):
            return group
        raise Gone(listing.origin)

    def _packages(self, model: str) -> dict[str, Reply]:
        """The summary of each finished version by its number, oldest first."""
        listed = self._entries("list_model_packages", "ModelPackageSummaryList", ModelPackageGroupName=model)
        packages = {
            str(each["ModelPackageVersion"]): each
            for each in sorted(listed, key=lambda each: each["ModelPackageVersion"])
            if each["ModelPackageStatus"] == "Completed"
        }
        self._arns.update(((model, version), each["ModelPackageArn"]) for version, each in packages.items())
        return packages

    def _aliases(self, group: str) -> dict[str, str]:
        pages = self._client.get_paginator("list_tags").paginate(ResourceArn=group)
        return aliases_in({tag["Key"]: tag["Value"] for page in pages for tag in page.get("Tags", [])})

    def _describe(self, model: str, version: str) -> Reply:
        gone = Gone(Listing(model, version, "").origin)
        if (model, version) not in self._arns and not (model in self._groups() and version in self._packages(model)):
            raise gone
        try:
            return dict(self._client.describe_model_package(ModelPackageName=self._arns[model, version]))
        except Exception as error:
            # SageMaker has no code for "not found", and it gave this ARN itself.
            if code_of(error).startswith("Validation"):
                raise gone from None
            raise

    def _entries(self, operation: str, key: str, **arguments: str) -> list[Reply]:
        paging = {"PageSize": self._page_size}
        pages = self._client.get_paginator(operation).paginate(**arguments, PaginationConfig=paging)
        return [entry for page in pages for entry in page[key]]

    def _reaching(self) -> AbstractContextManager[None]:
        return reaching(f"SageMaker in {self._region}")

    @cached_property
    def _client(self) -> Any:
        return connect("sagemaker", self._region)

    @cached_property
    def _s3(self) -> Any:
        return connect("s3", self._region)


def _metadata(package: Reply) -> dict[str, str]:
    return dict(package.get("CustomerMetadataProperties", {}))


def _containers(package: Reply) -> list[Mapping[str, Any]]:
    return list(package.get("InferenceSpecification", {}).get("Containers", []))


def _is_approved(package: Reply) -> bool:
    return package.get("ModelApprovalStatus") == "Approved"


def _latest_approved(packages: dict[str, Reply]) -> str | None:
    return next((version for version in reversed(packages) if _is_approved(packages[version])), None)
