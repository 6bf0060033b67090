"""A model package's files in S3: one archive, one file, or all that share a prefix."""

import shutil
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile, mkdtemp
from typing import IO, Any

from evidence.errors import InputError
from evidence.records import digest
from registry.sources.sagemaker.aws import code_of
from registry.sources.versions.model_files import FILE_LIMIT, check_size, find_model, hash_file, tell_format
from registry.sources.versions.model_folders import MANIFEST, ModelFile, inner_path
from registry.sources.versions.tarballs import check_extent, create, unpack
from registry.sources.versions.version_file import Facts

_OR_PREDICTIONS = "or give the outputs of a batch transform as `vigil.predictions`."


@dataclass(frozen=True)
class ModelData:
    """Where a container's files are."""

    bucket: str
    key: str
    """Ends in a slash if it is a prefix."""
    packed: bool
    etag: str | None
    """Of the object, when it was registered."""


@dataclass(frozen=True)
class PackageFiles:
    """One version's files, downloaded into `scratch` when the first is asked for."""

    s3: Any
    containers: list[Mapping[str, Any]]
    origin: str
    scratch: Path

    def model(self, facts: Facts) -> tuple[ModelFile, Facts]:
        """The model, and the facts with any script that serves it among their components."""
        if len(self.containers) > 1:
            cause = "it has several containers, and no one of their models gives what is served"
            raise InputError(self.origin, cause, f"Register one pipeline, {_OR_PREDICTIONS}")
        files = sorted(path for path in self._folder.rglob("*") if path.is_file())
        manifests = sorted((path for path in files if path.name == MANIFEST), key=lambda path: len(path.parts))
        # MLflow keeps copies of the manifest further down.
        if manifests and all(path.is_relative_to(manifests[0].parent) for path in manifests):
            root = manifests[0].parent
            # Code in the folder is the model's own, except under the name that SageMaker's containers look for.
            others = [path for path in files if path.name == "inference.py" or not path.is_relative_to(root)]
            return find_model(root, self.origin), self._with_scripts(others, facts)
        tables = {self._folder / name for name in facts.tables.values()}
        model = self._only_model([path for path in files if path not in tables])
        return ModelFile(model), self._with_scripts([path for path in files if path != model], facts)

    def table(self, name: str, place: str) -> Path:
        """A table among the model's files, or beside them in S3, where it can be put after training."""
        path = inner_path(name, place)
        if (self._folder / path).is_file():
            return self._folder / path
        beside = Path(mkdtemp(dir=self.scratch))
        with create(beside, path.name, place) as file:
            self._download(str(PurePosixPath(self._data.key).parent / path), file, place)
        return beside / path.name

    def _only_model(self, files: list[Path]) -> Path:
        models = [path for path in files if tell_format(path, self.origin) != "unknown"]
        if len(models) > 1:
            names = ", ".join(f"`{path.relative_to(self._folder)}`" for path in models[:5])
            cause = f"it has several model files ({names}), and no one of them gives what is served"
            raise InputError(self.origin, cause, f"Save one pipeline, {_OR_PREDICTIONS}")
        if models:
            return models[0]
        if any(path.name == "xgboost-model" for path in files):
            cause = "`xgboost-model` is not JSON or UBJSON, and XGBoost no longer reads its old binary format"
            remedy = 'Load it with the XGBoost that trained it, call `save_model("model.json")`, and register that.'
            raise InputError(self.origin, cause, remedy)
        cause = "none of its files is an MLflow model, or in a format that vigil loads"
        raise InputError(self.origin, cause, f"Save it as skops, XGBoost, LightGBM or ONNX, {_OR_PREDICTIONS}")

    def _with_scripts(self, files: list[Path], facts: Facts) -> Facts:
        """A script may read any file beside it and any variable, so a change to one makes another model."""
        container = self.containers[0]
        variables = container.get("Environment", {})
        if not ("SAGEMAKER_PROGRAM" in variables or any(path.suffix == ".py" for path in files)):
            return facts
        if not facts.expected:
            cause = "it is served through a script, which vigil does not run and which may change inputs or outputs"
            remedy = "Name a table of the served outputs for some test cases in the metadata key `vigil.expected`."
            raise InputError(self.origin, cause, remedy)
        tables = {self._folder / name for name in facts.tables.values()}
        hashes = {
            path.relative_to(self._folder).as_posix(): hash_file(path, self.origin)
            for path in files
            if path not in tables and "__pycache__" not in path.parts
        }
        serving = digest(hashes, variables, container.get("Image"))
        return facts.model_copy(update={"components": facts.components | {"inference_script": serving}})

    @cached_property
    def _data(self) -> ModelData:
        container = self.containers[-1] if self.containers else {}
        source = container.get("ModelDataSource", {}).get("S3DataSource", {})
        scheme, _, path = (source.get("S3Uri") or container.get("ModelDataUrl", "")).partition("://")
        bucket, _, key = path.partition("/")
        if scheme != "s3" or not key:
            remedy = "Register it with `ModelDataUrl`, or give a served model its `vigil.endpoint.url`."
            raise InputError(self.origin, "it has no model data at an s3:// address", remedy)
        if source.get("S3DataType") == "S3Prefix":
            return ModelData(bucket, f"{key.rstrip('/')}/", packed=False, etag=None)
        etag = source.get("ETag") or container.get("ModelDataETag")
        return ModelData(bucket, key, source.get("CompressionType", "Gzip") == "Gzip", etag)

    @cached_property
    def _folder(self) -> Path:
        data, folder = self._data, Path(mkdtemp(dir=self.scratch)).resolve()
        name = PurePosixPath(data.key).name
        if data.packed:
            with TemporaryFile(dir=self.scratch) as archive:
                self._download(data.key, archive, self.origin, data.etag)
                archive.seek(0)
                unpack(archive, name, folder, self.origin)
            return folder
        for key in self._keys(name) if data.key.endswith("/") else [data.key]:
            with create(folder, key.removeprefix(data.key) or name, self.origin) as file:
                self._download(key, file, self.origin, data.etag)
        return folder

    def _keys(self, name: str) -> list[str]:
        keys, size = [], 0
        for page in self.s3.get_paginator("list_objects_v2").paginate(Bucket=self._data.bucket, Prefix=self._data.key):
            keys += [entry["Key"] for entry in page.get("Contents", [])]
            size += sum(entry["Size"] for entry in page.get("Contents", []))
            check_extent(len(keys), size, name, self.origin)
        return [key for key in keys if not key.endswith("/")]  # a folder drawn by the console

    def _download(self, key: str, file: IO[bytes], place: str, etag: str | None = None) -> None:
        address = f"s3://{self._data.bucket}/{key}"
        try:
            reply = self.s3.get_object(Bucket=self._data.bucket, Key=key)
        except Exception as error:
            if code_of(error) in {"NoSuchKey", "NoSuchBucket", "ParamValidationError"}:
                raise InputError(place, f"there is no file `{address}`", "Upload it, or correct its name.") from None
            if code_of(error) == "InvalidObjectState":
                raise InputError(place, f"`{address}` has been archived", "Restore it in S3.") from None
            raise
        with closing(reply["Body"]) as body:
            if etag and etag.strip('"') != reply["ETag"].strip('"'):
                cause = f"`{address}` has been overwritten since the version was registered"
                raise InputError(place, cause, "Put the registered file back, or register a new version.")
            check_size(reply["ContentLength"], address, place, FILE_LIMIT)
            shutil.copyfileobj(body, file)
