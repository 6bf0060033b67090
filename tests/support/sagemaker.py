"""SageMaker and S3 as moto serves them on loopback, held to the rules of AWS's that moto leaves out."""

import io
import logging
import re
import tarfile
import uuid
from functools import cache

import pytest

REGION = "eu-west-1"


def tarball(files, mode="w:gz"):
    """`files` has the bytes under each name, or a whole `TarInfo`."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as archive:
        for name, content in files.items():
            member = content if isinstance(content, tarfile.TarInfo) else tarfile.TarInfo()
            member.name, content = name, b"" if member is content else content
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def breaches(value, shape):
    """Where a request breaks the limits in botocore's model of the service. botocore itself checks only minimums."""
    limits, size = shape.metadata, value if isinstance(value, int) else len(value)
    if not limits.get("min", 0) <= size <= limits.get("max", size) or value not in limits.get("enum", [value]):
        yield shape.name
    if pattern := limits.get("pattern"):
        pattern = re.sub(r"\$\{\d+,\d+\}$", "", pattern.replace(r"\p{L}\p{Z}\p{N}", r"\w "))
        if not re.fullmatch(pattern, value):
            yield shape.name
    if shape.type_name == "structure":
        parts = [(each, shape.members[name]) for name, each in value.items()]
    elif shape.type_name == "map":
        parts = [pair for key, each in value.items() for pair in ((key, shape.key), (each, shape.value))]
    else:
        parts = [(each, shape.member) for each in value] if shape.type_name == "list" else []
    for each, its_shape in parts:
        yield from breaches(each, its_shape)


class Account:
    """A bucket and a package group of one test's own, and the requests that vigil has made."""

    def __init__(self, endpoint):
        from boto3.session import Session

        session = Session(region_name=REGION)
        self.sagemaker, self.s3 = (session.client(name, endpoint_url=endpoint) for name in ("sagemaker", "s3"))
        self.group = self.bucket = f"biopsy-{uuid.uuid4().hex[:8]}"
        self.url, self.arns, self.requests = f"sagemaker+{REGION}#{self.group}", {}, []
        self.s3.create_bucket(Bucket=self.bucket, CreateBucketConfiguration={"LocationConstraint": REGION})
        self.sagemaker.create_model_package_group(ModelPackageGroupName=self.group)

    def upload(self, key, content):
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=content)
        return f"s3://{self.bucket}/{key}"

    def register(self, files=None, metadata=None, *, containers=1, **container):
        """`files` are packed as model.tar.gz, unless they are bytes."""
        version = str(len(self.arns) + 1)
        if files is not None:
            packed = files if isinstance(files, bytes) else tarball(files)
            container["ModelDataUrl"] = self.upload(f"{version}/model.tar.gz", packed)
        self.arns[version] = self.sagemaker.create_model_package(
            ModelPackageGroupName=self.group,
            ModelPackageDescription=f"Change {version}.",
            ModelApprovalStatus="PendingManualApproval",
            InferenceSpecification={"Containers": [{"Image": "an-image", **container}] * containers},
            **({"CustomerMetadataProperties": metadata} if metadata else {}),
        )["ModelPackageArn"]
        return version

    def describe(self, version):
        return self.sagemaker.describe_model_package(ModelPackageName=self.arns[version])

    def metadata(self, version):
        return self.describe(version).get("CustomerMetadataProperties", {})

    def mark(self, version, status):
        self.sagemaker.update_model_package(ModelPackageArn=self.arns[version], ModelApprovalStatus=status)

    def asked(self, operation):
        return [arguments for name, arguments in self.requests if name == operation]


@pytest.fixture(scope="session")
def moto_url():
    import botocore.session
    from moto.sagemaker.models import SageMakerModelBackend
    from moto.server import ThreadedMotoServer

    update, add_tags = SageMakerModelBackend.update_model_package, SageMakerModelBackend.add_tags

    def update_only_what_is_given(backend, model_package_arn, **changes):
        package = backend.describe_model_package(model_package_arn)
        changes["model_approval_status"] = changes["model_approval_status"] or package.model_approval_status
        given = changes["customer_metadata_properties"] or {}
        changes["customer_metadata_properties"] = (package.customer_metadata_properties or {}) | given
        return update(backend, model_package_arn, **changes)

    def overwrite_tags(backend, arn, tags):
        backend.delete_tags(arn, [tag["Key"] for tag in tags])
        return add_tags(backend, arn, tags)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(SageMakerModelBackend, "update_model_package", update_only_what_is_given)
        patch.setattr(SageMakerModelBackend, "add_tags", overwrite_tags)
        # Each new session would parse the services' models again.
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        server.start()
        yield "http://{}:{}".format(*server.get_host_and_port())
        server.stop()


@pytest.fixture
def aws(moto_url, monkeypatch):
    """Every request that vigil makes to SageMaker is checked, and none may touch an approval status."""
    from registry.sources.sagemaker import client

    monkeypatch.setenv("AWS_ENDPOINT_URL", moto_url)
    account, connect = Account(moto_url), client.connect

    def check(params, model, **_):
        account.requests.append((model.name, dict(params)))
        assert list(breaches(params, model.input_shape)) == []
        assert "ModelApprovalStatus" not in params

    def watched(*arguments):
        connected = connect(*arguments)
        connected.meta.events.register("provide-client-params.sagemaker", check)
        return connected

    monkeypatch.setattr(client, "connect", watched)
    return account
