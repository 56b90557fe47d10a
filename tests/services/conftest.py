"""Real services on loopback: Spark and PostgreSQL. What the machine lacks is skipped."""

import os
import shutil
import warnings

import pytest

from tests.every_system import awkward_log
from tests.postgres_server import find_initdb, serve_postgres
from tests.s3_servers import free_port


@pytest.fixture(scope="session")
def log():
    return awkward_log()


@pytest.fixture(scope="session")
def log_file(log, tmp_path_factory):
    log.write_parquet(path := tmp_path_factory.mktemp("log") / "log.parquet")
    return path


@pytest.fixture(scope="session")
def java():
    pytest.importorskip("pyspark", reason="pyspark is not installed")
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Java is not installed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        patch.delenv("SPARK_REMOTE", raising=False)
        yield


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    """One session, in a zone with summer time so that any use of it shows, which also serves Spark Connect."""
    from pyspark.sql import SparkSession

    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=160m -XX:+UseSerialGC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/Los_Angeles",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": str(free_port()),
    }
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def postgres():
    """A connection to a new server."""
    psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
    if find_initdb() is None:
        pytest.skip("PostgreSQL is not installed")
    with serve_postgres() as url, psycopg.connect(url, autocommit=True) as connection:
        yield connection
