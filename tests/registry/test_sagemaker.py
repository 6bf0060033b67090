"""Against moto's SageMaker and S3."""

import gzip
import tarfile

import pytest
import xgboost
from botocore.exceptions import ClientError

from evidence.errors import InputError, ServiceError
from evidence.records import sha256
from registry.sources import open_registry, recent
from registry.sources.base import Listing
from registry.sources.sagemaker.client import SageMakerRegistry
from registry.sources.versions import tarballs
from tests.registry.clinic import DIED, NUMBERS
from tests.support.processes import free_port
from tests.support.sagemaker import breaches, tarball
from tests.support.world import BIOPSY_PLAN, model_bytes

BOOSTER = bytes(xgboost.train({"objective": "binary:logistic"}, xgboost.DMatrix(NUMBERS, DIED), 2).save_raw("ubj"))
MLMODEL = b"flavors: {xgboost: {data: model.ubj}}"
MODEL = {"xgboost-model": BOOSTER}
RESULTS = {"vigil.dossier": "s3://vault/biopsy/1.pdf", "vigil.audit": "an-audit", "vigil.verdict": "fail"}


@pytest.fixture
def registry(aws):
    return SageMakerRegistry(aws.url.partition("+")[2], page_size=4)


def fetched(registry):
    with registry.fetch(registry.versions()[-1]) as submission:
        return submission.version


def special(kind):
    member = tarfile.TarInfo()
    member.type, member.linkname = kind, "elsewhere"
    return member


def test_every_page_is_read_in_order_and_the_latest_approved_version_is_in_use(aws, registry):
    numbers = [aws.register() for _ in range(10)]
    for version, status in (("9", "Approved"), ("2", "Approved"), ("10", "Rejected")):
        aws.mark(version, status)

    found = registry.versions(aws.group)
    assert [each.version for each in found] == numbers
    assert {each.version: each.aliases for each in found if each.aliases} == {"9": {"champion"}}
    assert [each.version for each in found if each.approved] == ["2", "9"]
    assert len(aws.asked("ListModelPackages")) == 3

    aws.mark("9", "Rejected")
    assert [each.version for each in registry.versions() if each.aliases] == ["2"], "a rollback"
    assert len(aws.asked("DescribeModelPackage")) == 10, "a poll does not ask about each version again"
    assert registry.versions("Not a group's name") == []


def test_metadata_gives_the_facts_and_a_table_may_lie_beside_the_archive(aws, registry, monkeypatch):
    metadata = {"vigil.threshold": "0.3", "train": "data/train.csv", "vigil.expected": "served.csv", "team": "7"}
    aws.register(MODEL | {"./data/train.csv": gzip.compress(b"a,b"), "code/inference.py": b""}, metadata)
    aws.upload("1/served.csv", b"id,score")
    version, (before,) = fetched(registry), registry.versions()
    assert (version.threshold, version.change, version.artifact.sha256) == (0.3, "Change 1.", sha256(BOOSTER))
    assert (version.artifact.format, version.expected.sha256) == ("xgboost", sha256(b"id,score"))

    registry.annotate(before, RESULTS)
    assert registry.versions()[0].stamp == before.stamp
    aws.sagemaker.update_model_package(
        ModelPackageArn=aws.arns["1"], CustomerMetadataProperties={"vigil.threshold": "0.4"}
    )
    monkeypatch.setattr(recent, "MAX_AGE", 0)
    assert registry.versions()[0].stamp != before.stamp


def test_whatever_shapes_a_script_s_answers_is_in_the_fingerprint(aws, registry):
    def fingerprint(files=(), **container):
        served = MODEL | {"code/inference.py": b"", "scale.json": b"1", "served.csv": b"id,score"} | dict(files)
        aws.register(served, {"vigil.expected": "served.csv"}, **container)
        return fetched(registry).fingerprint

    same = {fingerprint(), fingerprint({"served.csv": b"id,risk", "code/__pycache__/inference.pyc": b""})}
    others = [
        fingerprint({"code/inference.py": b"risk = 1 - risk"}),
        fingerprint({"scale.json": b"10"}),
        fingerprint(Environment={"SAGEMAKER_SUBMIT_DIRECTORY": "s3://code/2/sourcedir.tar.gz"}),
        fingerprint(Image="another-image"),
    ]
    assert (len(same), len({*same, *others})) == (1, 5)


def test_a_pass_does_not_stay_on_a_version_that_has_changed_and_is_refused(aws, world, undrawn):
    world.configure(registry_url=aws.url)
    world.approve(BIOPSY_PLAN | {"model": aws.group})
    aws.register({"model.skops": model_bytes("baseline")})
    assert world.watch() == [("1", "pass")]
    passed = aws.metadata("1")
    aws.register({"model.skops": b"broken"}, passed)  # as a copy of a version brings its tags along
    aws.sagemaker.update_model_package(ModelPackageArn=aws.arns["1"], CustomerMetadataProperties={"threshold": "0.99"})
    world.configure()
    assert world.watch() == [("1", "InputError"), ("2", "InputError")]
    assert aws.metadata("1") == {"threshold": "0.99", "vigil.verdict": "unaudited"}
    assert aws.metadata("2") == {"vigil.verdict": "unaudited"}

    aws.sagemaker.update_model_package(ModelPackageArn=aws.arns["1"], CustomerMetadataPropertiesToRemove=["threshold"])
    world.configure()
    world.watch()
    assert aws.metadata("1") == passed


def test_each_way_to_store_a_model_gives_its_bytes(aws, registry):
    def source(uri, kind):
        return {"ModelDataSource": {"S3DataSource": {"S3Uri": uri, "S3DataType": kind, "CompressionType": "None"}}}

    aws.upload("loose/", b"")
    for name, content in (("loose/MLmodel", MLMODEL), ("loose/model.ubj", BOOSTER), ("loose-too/MLmodel", b"")):
        aws.upload(name, content)
    ways = [
        {"files": {"./model.json": BOOSTER, "./._model.json": b"\0\5\x16\7", "README": b"Notes"}},
        {"files": tarball(MODEL, "w")},
        {"files": {"MLmodel": MLMODEL, "model.ubj": BOOSTER, "metadata/MLmodel": MLMODEL}},
        {"files": {"model/MLmodel": MLMODEL, "model/model.ubj": BOOSTER}},
        source(f"s3://{aws.bucket}/loose/", "S3Prefix"),
        source(f"s3://{aws.bucket}/loose/model.ubj", "S3Object"),
    ]
    for way in ways:
        aws.register(**way)
        with registry.fetch(registry.versions()[-1]) as submission:
            assert submission.version.artifact.format == "xgboost", way
            assert submission.files[submission.version.artifact.sha256].exists()
    assert not any(path.exists() for path in submission.files.values())


def test_a_bad_version_is_listed_and_refused_with_its_cause(aws, registry):
    whole = tarball(MODEL)
    bad = [
        ({}, "no model data"),
        ({"ModelDataUrl": "https://127.0.0.1/model.tar.gz"}, "no model data at an s3://"),
        ({"ModelDataUrl": f"s3://{aws.bucket}/nothing.tar.gz"}, "there is no file"),
        ({"files": MODEL, "ModelDataETag": "0" * 32}, "overwritten since"),
        ({"files": MODEL, "containers": 2}, "several containers"),
        ({"files": MODEL | {"scaler.pkl": b"\x80\x04"}}, r"several model files \(`scaler.pkl`, `xgboost-model`\)"),
        ({"files": {"xgboost-model": b"binf\0\0\0?"}}, "old binary format"),
        ({"files": {"saved_model.pb": b"\xff"}}, "none of its files"),
        ({"files": MODEL | {"code/inference.py": b""}}, "through a script(.|\n)*`vigil.expected`"),
        ({"files": {"MLmodel": MLMODEL, "model.ubj": BOOSTER, "code/inference.py": b""}}, "through a script"),
        ({"files": MODEL, "Environment": {"SAGEMAKER_PROGRAM": "serve.py"}}, "through a script"),
        ({"files": MODEL, "metadata": {"vigil.treshold": "0.3"}}, "Did you mean `vigil.threshold`"),
        ({"files": MODEL, "metadata": {"train": "../2/train.csv"}}, "inside the folder"),
        ({"files": whole[:-9]}, "damaged or cut short"),
    ]
    for way, cause in bad:
        aws.register(**way)
        with pytest.raises(InputError, match=cause):
            fetched(registry)
    for model, version in ((aws.group, "99"), ("another", "1")):
        with pytest.raises(InputError, match="no longer in SageMaker"), registry.fetch(Listing(model, version, "")):
            pass


def with_wrong_checksum(packed):
    return packed[:-8] + bytes(4) + packed[-4:]


def stating(size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo("large")
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT) + bytes(2048)


@pytest.mark.parametrize(
    ("packed", "cause"),
    [
        pytest.param(tarball({"../outside": b"x"}), "inside the folder", id="a path that climbs"),
        pytest.param(tarball({"/outside": b"x"}), "inside the folder", id="an absolute path"),
        pytest.param(tarball({"link": special(tarfile.SYMTYPE)}), "a link", id="a symbolic link"),
        pytest.param(tarball({"link": special(tarfile.LNKTYPE)}), "a link", id="a hard link"),
        pytest.param(tarball({"pipe": special(tarfile.FIFOTYPE)}), "special file", id="a pipe"),
        pytest.param(tarball({"a": b"1", "./a": b"2"}), "used twice", id="one name twice"),
        pytest.param(tarball({"a": b"1", "a/b": b"2"}), "used twice", id="a file as a folder"),
        pytest.param(tarball({"a" * 300: b"1"}), "too long", id="a long name"),
        pytest.param(tarball({"a/" * 1500 + "b": b"1"}), "too long", id="a deep folder"),
        pytest.param(tarball({str(n): b"" for n in range(21)}), "limit of 20 files", id="too many files"),
        pytest.param(stating(3 << 30), "limit of 2,048 MB", id="too large"),
        pytest.param(stating(1 << 30, tarfile.XHDTYPE), "damaged", id="a huge header"),
        pytest.param(with_wrong_checksum(tarball(MODEL)), "damaged", id="a wrong checksum"),
        pytest.param(tarball(MODEL, "w")[:1000], "damaged", id="cut short"),
        pytest.param(gzip.compress(BOOSTER), "not a tar archive", id="only gzipped"),
        pytest.param(b"", "not a tar archive", id="empty"),
    ],
)
def test_an_archive_that_is_unsafe_or_damaged_is_refused(packed, cause, tmp_path, monkeypatch):
    monkeypatch.setattr(tarballs, "MEMBER_LIMIT", 20)
    (tmp_path / "packed").write_bytes(packed)
    with (tmp_path / "packed").open("rb") as file, pytest.raises(InputError, match=cause):
        tarballs.unpack(file, "model.tar.gz", tmp_path / "inside", "here")
    assert {path.name for path in tmp_path.iterdir()} <= {"packed", "inside"}


def test_the_verdict_is_written_once_and_within_the_limits(aws, registry):
    def others(count):
        return {f"key{n}": "x" for n in range(count)}

    for count in (1, 48, 50):
        aws.register(metadata=others(count))
    roomy, crowded, full = registry.versions()
    for listing in (roomy, roomy, crowded):
        registry.annotate(listing, RESULTS)
    assert len(aws.asked("UpdateModelPackage")) == 2
    assert aws.metadata("1") == registry.versions()[0].tags == others(1) | RESULTS
    assert aws.metadata("2") == others(48) | {"vigil.audit": "an-audit", "vigil.verdict": "fail"}
    with pytest.raises(InputError, match="no room for the verdict"):
        registry.annotate(full, RESULTS)

    for unfit in ("/vault (new)/1.pdf", "/" + "a" * 256):
        registry.annotate(roomy, RESULTS)
        registry.annotate(roomy, RESULTS | {"vigil.dossier": unfit, "vigil.verdict": "pass"})
        assert aws.metadata("1") == others(1) | {"vigil.audit": "an-audit", "vigil.verdict": "pass"}
        request = {"CustomerMetadataProperties": {"vigil.dossier": unfit}}
        shape = aws.sagemaker.meta.service_model.operation_model("UpdateModelPackage").input_shape
        assert list(breaches(request, shape)) == ["CustomerMetadataValue"], "the check of requests can fail"


def test_no_event_is_set_off_for_an_approved_version_that_has_been_replaced(aws, registry):
    for _ in range(2):
        aws.mark(aws.register(), "Approved")
    for listing in registry.versions():
        registry.annotate(listing, RESULTS)
    assert [aws.metadata(version) for version in "12"] == [{}, RESULTS]


def test_an_alias_is_a_tag_of_the_group(aws, registry):
    def holders():
        return [each.version for each in registry.versions() if "cleared" in each.aliases]

    aws.register()
    aws.register()
    first, second = registry.versions()
    registry.set_alias(first, "cleared")
    registry.set_alias(second, "cleared")
    registry.remove_alias(first, "cleared")
    assert holders() == ["2"]
    registry.remove_alias(second, "cleared")
    assert (holders(), aws.asked("UpdateModelPackage")) == ([], [])


def test_an_outage_is_told_from_a_bad_version(aws, registry):
    def refuse(model, **_):
        raise ClientError({"Error": {"Code": code, "Message": "a canary"}}, model.name)

    aws.register(MODEL)
    (listing,) = registry.versions()
    for client, code, kind, said in [
        (registry._s3, "ExpiredToken", ServiceError, "Renew"),
        (registry._s3, "KMS.DisabledException", ServiceError, "Enable the KMS key"),
        (registry._s3, "InvalidObjectState", InputError, "archived"),
        (registry._client, "AccessDeniedException", ServiceError, "DescribeModelPackage failed(.|\n)*Allow"),
        (registry._client, "ThrottlingException", ServiceError, "Poll less often"),
        (registry._client, "ValidationException", InputError, "no longer in SageMaker"),
    ]:
        client.meta.events.register("before-call", refuse, unique_id="refuse")
        with pytest.raises(kind, match=said) as raised, registry.fetch(listing):
            pass
        assert "canary" not in str(raised.value), code


def test_a_server_that_is_away_and_a_mistyped_address(monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(ServiceError, match=r"SageMaker in eu-west-1.*EndpointConnectionError"):
        open_registry("sagemaker+eu-west-1").versions()
    for url in ("sagemaker+", "sagemaker+https://example.org", "sagemaker+eu-west-1.example.org/"):
        with pytest.raises(InputError, match="not an AWS region"):
            open_registry(url)
