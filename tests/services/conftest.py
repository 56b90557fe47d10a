"""Real services on loopback: moto's S3, Spark and PostgreSQL. What the machine lacks is skipped."""

import glob
import logging
import os
import re
import shutil
import socket
import subprocess
import tempfile
import threading
import uuid
import warnings
from typing import NamedTuple

import pytest

from tests.every_system import awkward_log


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def log():
    return awkward_log()


@pytest.fixture(scope="session")
def log_file(log, tmp_path_factory):
    log.write_parquet(path := tmp_path_factory.mktemp("log") / "log.parquet")
    return path


class Request(NamedTuple):
    method: str
    path: str
    query: str
    size: int


class Gateway:
    """Stands before moto: records each request, and answers as `fault` says: a status, "drop" or "cut"."""

    def __init__(self, app):
        self.app, self.requests, self.fault = app, [], lambda environ: None
        self._lock = threading.Lock()

    def __call__(self, environ, start_response):
        from werkzeug.test import run_wsgi_app

        with self._lock:
            fault = self.fault(environ)
            if fault in (403, 503):
                code = "SlowDown" if fault == 503 else "AccessDenied"
                start_response(f"{fault} {code}", [("Content-Type", "application/xml")])
                return [f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode()]
            chunks, status, headers = run_wsgi_app(self.app, environ, buffered=True)
            body = b"".join(chunks)
            self.requests.append(
                Request(environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["QUERY_STRING"], len(body))
            )
        if fault == "drop":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        start_response(status, list(headers))
        return [body[: len(body) // 2] if fault == "cut" else body]


class Bucket:
    def __init__(self, gateway, client):
        self.gateway, self.client, self.name = gateway, client, f"logs-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        client.create_bucket(Bucket=self.name)

    def put(self, key, data, **options):
        """Upload bytes, or a frame as Parquet, and return the size."""
        if not isinstance(data, bytes):
            with tempfile.TemporaryFile() as file:
                data.write_parquet(file, **options)
                file.seek(0)
                data = file.read()
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        self.gateway.requests.clear()
        return len(data)

    def objects_read(self):
        """The bytes sent of each object since the last upload or the last call."""
        sent = {}
        for request in self.gateway.requests:
            if (key := request.path.partition(f"{self.name}/")[2]) and request.method == "GET":
                sent[key] = sent.get(key, 0) + request.size
        self.gateway.requests.clear()
        return sent


@pytest.fixture(scope="session")
def s3_server():
    moto = pytest.importorskip("moto.server", reason="moto[server] is not installed")
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gateway = Gateway(moto.create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, gateway, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield gateway, f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture
def bucket(s3_server, monkeypatch, tmp_path):
    """An empty bucket, with the environment pointing at it and at nothing else."""
    import boto3

    gateway, endpoint = s3_server
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy-key-id",
        "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": tmp_path / "aws-config",
        "AWS_SHARED_CREDENTIALS_FILE": tmp_path / "aws-credentials",
        "NO_PROXY": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, str(value))
    gateway.fault = lambda environ: None
    return Bucket(gateway, boto3.Session().client("s3", endpoint_url=endpoint, region_name="us-east-1"))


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
