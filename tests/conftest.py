import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

gc.set_threshold(100_000)  # as the command line does, for speed
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# No test may find a real account, store or server through the developer's environment.
for name in list(os.environ):
    if (
        name.startswith(("AWS_", "DATABRICKS_", "MLFLOW_", "OPENAI_", "PREFECT_", "VIGIL_"))
        and name != "VIGIL_TEST_DATA"
    ):
        del os.environ[name]
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy-key",
    AWS_SECRET_ACCESS_KEY="dummy-secret",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_ENDPOINT_URL="http://127.0.0.1:9",
    AWS_EC2_METADATA_DISABLED="true",
    DATABRICKS_CONFIG_FILE=os.devnull,
    DATABRICKS_HOST="http://127.0.0.1:9",
)
os.environ.setdefault("OMP_NUM_THREADS", "1")  # each worker has one core, and a waiting thread spins on the other's

import evidence  # noqa: E402, F401  (turns telemetry off before any test imports a library)

pytest_plugins = [
    "tests.support.mlflow_server",
    "tests.support.sagemaker",
    "tests.support.stores",
    "tests.support.terminal",
    "tests.support.unity_catalog",
    "tests.support.world",
]

SLOWEST_FIRST = ("cli", "service", "use_cases", "test_selfcheck.py", "portal", "formats", "compliance", "audits")
SLOW_TO_SET_UP = ("prefect_url", "mlflow_url", "filed", "showcase_folder")


def pytest_addoption(parser):
    parser.addoption("--whole-dossiers", action="store_true", help="also typeset the pages that no test reads")


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would keep the files with few, long tests for last


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give one worker each file, and all files that share a slow fixture. End on short ones, so that none waits."""
    ranks, here = {name: rank for rank, name in enumerate(SLOWEST_FIRST)}, Path(__file__).parent
    items.sort(key=lambda item: ranks.get(Path(os.path.relpath(item.path, here)).parts[0], len(ranks)))
    shared = {item.path: name for name in reversed(SLOW_TO_SET_UP) for item in items if name in item.fixturenames}
    for item in items:
        item.add_marker(pytest.mark.xdist_group(shared.get(item.path, item.path.stem)))


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through every library


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets, which the repository does not hold."""
    folder = os.environ.get("VIGIL_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("VIGIL_TEST_DATA does not name the folder of public data sets")
    return Path(folder).resolve()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI runs every test, but this one was skipped: {report.longrepr}"
    return report
