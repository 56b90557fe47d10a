"""Real services on loopback: Spark and PostgreSQL. What the machine lacks is skipped."""

import glob
import os
import re
import shutil
import subprocess
import tempfile
import warnings

import pytest

from tests.every_system import awkward_log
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
    """A connection to a new server, whose zone and collation are not Fourfold's."""
    psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
    if found[-1] is None:
        pytest.skip("PostgreSQL is not installed")
    tools, port = os.path.dirname(found[-1]), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="fourfold-postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def run(tool, *args):
            command = [os.path.join(tools, tool), "-D", f"{folder}/data", *args]
            return subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True, text=True).stdout

        has_icu = int(re.search(r"\d+", subprocess.check_output([found[-1], "--version"], text=True))[0]) >= 15
        collation = ["--locale-provider=icu", "--icu-locale=en-US"] if has_icu else []
        run("initdb", "-U", "fourfold", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync", *collation)
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=America/Los_Angeles"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="fourfold", dbname="postgres", autocommit=True
            ) as db:
                yield db
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
