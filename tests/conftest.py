"""Fixtures that every test may use."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from fourfold.cli import COMMANDS, application
from fourfold.engines import kernel_dispatch
from fourfold.engines.kernel_status import has_kernel
from tests.s3_servers import Bucket, build_aws_environment, free_port, point_environment_at, serve_minio, serve_moto
from tests.shared_folder import NO_SHARED_FOLDER, find_shared

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=25, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def kernel(monkeypatch):
    """Send even tiny files and frames through the default engine's kernel, which would leave them to Polars."""
    if has_kernel():  # Or else every call would note that there is none.
        monkeypatch.setattr(kernel_dispatch, "KERNEL_LOG_BYTES", 0)
        monkeypatch.setattr(kernel_dispatch, "KERNEL_FILE_BYTES", 0)
    monkeypatch.setattr(kernel_dispatch, "KERNEL_FRAME_ROWS", 0)


@pytest.fixture
def compiled_kernel(kernel):
    """The same, for a test that means nothing without the kernel."""
    if not has_kernel():
        pytest.skip("the kernel is not built")


@pytest.fixture(params=["auto", "polars", "duckdb"])
def engine(request, kernel):
    """Each local engine's name."""
    return request.param


@pytest.fixture
def cli():
    """Run the command line in this process. The result has exit_code, stdout, stderr, and rows() for JSON."""

    def run(*args, stdin=None, columns=80):
        args = [str(arg) for arg in args]
        app = application([name for name in args[:1] if name in COMMANDS] or COMMANDS)
        result = CliRunner().invoke(app, args, input=stdin, env={"COLUMNS": str(columns)}, catch_exceptions=False)
        result.rows = lambda: json.loads(result.stdout)
        return result

    return run


@pytest.fixture(scope="session")
def public_data():
    """Public data sets with published figures. Their licences keep them out of the repository."""
    folder = find_shared("data")
    if folder is None:
        pytest.skip(NO_SHARED_FOLDER)
    return folder


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("moto.server", reason="moto[server] is not installed")
    with serve_moto() as server:
        yield server


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    pytest.importorskip("boto3", reason="boto3 is not installed")
    program = shutil.which(os.environ.get("FOURFOLD_MINIO") or "minio")
    if program is None:
        pytest.skip("MinIO is neither on PATH nor at FOURFOLD_MINIO")
    with serve_minio(program, tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """An empty bucket on moto, with the environment pointing at it and at nothing else."""
    point_environment_at(s3_server, monkeypatch, tmp_path)
    s3_server.gateway.fault = lambda environ: None
    return Bucket(s3_server)


@pytest.fixture
def minio_bucket(minio_server, monkeypatch, tmp_path):
    """The same on MinIO, with no gateway."""
    point_environment_at(minio_server, monkeypatch, tmp_path)
    return Bucket(minio_server)


def pytest_configure():
    # A test that comes upon an s3:// URL without a bucket fixture must not reach Amazon, or use anyone's keys.
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(build_aws_environment(f"http://127.0.0.1:{free_port()}", Path(__file__).parent))
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # It is read when MLflow is imported, as a page of the docs does.
    if os.environ.get("FOURFOLD_REQUIRE_KERNEL") and not has_kernel():
        raise pytest.UsageError("FOURFOLD_REQUIRE_KERNEL is set, and the kernel is not built.")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if not {"s3_server", "minio_server"}.isdisjoint(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.service)
        if item.path.parent.name == "services":  # One worker takes them all, so that each service starts once.
            item.add_marker(pytest.mark.xdist_group("services"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    lacks_data = NO_SHARED_FOLDER in str(report.longrepr)
    lacks_service = report.skipped and item.get_closest_marker("service") and not lacks_data
    if lacks_service and os.environ.get("FOURFOLD_REQUIRE_SERVICES"):
        report.outcome, report.longrepr = "failed", f"A service is missing: {report.longrepr}"
    return report
