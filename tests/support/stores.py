"""One real MinIO and one real Postgres for the whole run, with a fresh bucket or database for each test."""

import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.support.processes import free_port, program, server, wait_for

ACCESS_KEY, SECRET_KEY = "dummy-key", "dummy-secret"


def s3_client(endpoint=None):
    """A plain client, for doing to a bucket what vigil never would."""
    from boto3.session import Session

    session = Session(aws_access_key_id=ACCESS_KEY, aws_secret_access_key=SECRET_KEY, region_name="us-east-1")
    return session.client("s3", endpoint_url=endpoint or os.environ["AWS_ENDPOINT_URL"])


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """A client of the running server."""
    from botocore.exceptions import ClientError

    folder, port = tmp_path_factory.mktemp("minio"), free_port()
    command = [program("minio"), "server", folder / "data", "--address", f"127.0.0.1:{port}"]
    command += ["--certs-dir", folder / "certs"]
    settings = {
        "HOME": str(folder),
        "PATH": os.environ["PATH"],
        "MINIO_ROOT_USER": ACCESS_KEY,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
    }
    client = s3_client(f"http://127.0.0.1:{port}")

    def ready():
        try:
            return client.list_buckets()
        except ClientError:
            return False

    with server(command, port, folder / "log", env=settings):
        wait_for(ready, "MinIO")
        yield client


@pytest.fixture
def s3_bucket(minio, monkeypatch):
    """Points the AWS_* variables at MinIO. Call it for the URL of a new bucket, with Object Lock or without."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", minio.meta.endpoint_url)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def make(locked):
        name = f"test-{uuid.uuid4().hex}"
        minio.create_bucket(Bucket=name, ObjectLockEnabledForBucket=locked)
        return f"s3://{name}/vigil"

    return make


@pytest.fixture(scope="session")
def postgres():
    """The running server's URL, short of a database's name."""
    import psycopg

    initdb, port = Path(program("initdb")).resolve(), free_port()
    # Postgres will not run as root, and another user cannot enter pytest's own temporary folder.
    with tempfile.TemporaryDirectory(prefix="vigil-postgres-") as folder:
        options = {"cwd": folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            options |= {"user": "nobody", "group": 65534, "extra_groups": []}
        setup = [initdb, "-D", "data", "-U", "vigil", "-A", "trust", "-E", "UTF8", "--no-sync"]
        done = subprocess.run(setup, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        command = [initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", "", "-F"]
        url = f"postgresql://vigil@127.0.0.1:{port}"

        def ready():
            try:
                psycopg.connect(f"{url}/postgres").close()
            except psycopg.OperationalError:
                return False
            return True

        with server(command, port, Path(folder, "log"), **options) as process:
            wait_for(ready, "Postgres")
            yield url
            process.send_signal(signal.SIGINT)  # On SIGTERM it would wait for every open connection.


@pytest.fixture
def postgres_url(postgres):
    """The SQLAlchemy URL of an empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres}/postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{postgres}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
