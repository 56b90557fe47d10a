"""S3 servers on loopback, for the fixtures `bucket` and `minio_bucket`.

moto stands behind a gateway that counts requests and injects faults. MinIO is a real server, for races and permissions.
"""

import logging
import os
import socket
import subprocess
import tempfile
import threading
import time
import urllib.request
import uuid
from contextlib import contextmanager, suppress
from typing import NamedTuple

KEY_ID, SECRET_KEY = "dummy-key-id", "dummy-secret-key"
ERROR_CODES = {403: "AccessDenied", 409: "ConditionalRequestConflict", 501: "NotImplemented", 503: "SlowDown"}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Request(NamedTuple):
    method: str
    path: str
    query: str
    status: int
    size: int


class Gateway:
    """Stands before moto: records each request, and answers as `fault` says.

    That is a status of `ERROR_CODES`, or "drop" or "cut" to act and then to lose all or half of the answer.
    """

    def __init__(self, app):
        self.app, self.requests, self.fault = app, [], lambda environ: None
        self.lock = threading.Lock()

    def __call__(self, environ, start_response):
        from werkzeug.test import run_wsgi_app

        with self.lock:
            fault = self.fault(environ)
            if fault in ERROR_CODES:
                start_response(f"{fault} {ERROR_CODES[fault]}", [("Content-Type", "application/xml")])
                return [f"<Error><Code>{ERROR_CODES[fault]}</Code><Message>Injected</Message></Error>".encode()]
            chunks, status, headers = run_wsgi_app(self.app, environ, buffered=True)
            body = b"".join(chunks)
            target = environ["PATH_INFO"], environ["QUERY_STRING"]
            self.requests.append(Request(environ["REQUEST_METHOD"], *target, int(status[:3]), len(body)))
        if fault == "drop":
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        start_response(status, list(headers))
        return [body[: len(body) // 2] if fault == "cut" else body]


class Server(NamedTuple):
    """`client` is boto3's, so that what a test sees of a bucket does not come through Fourfold."""

    endpoint: str
    client: object
    gateway: Gateway | None = None


def connect(endpoint, service="s3"):
    import boto3
    from botocore.config import Config

    session = boto3.Session(KEY_ID, SECRET_KEY, region_name="us-east-1")
    return session.client(service, endpoint_url=endpoint, config=Config(proxies={}))


@contextmanager
def serve_moto():
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    gateway = Gateway(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, gateway, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    try:
        yield Server(endpoint, connect(endpoint), gateway)
    finally:
        server.shutdown()


@contextmanager
def serve_minio(program, folder):
    address = f"127.0.0.1:{free_port()}"
    environment = {
        "HOME": str(folder),
        "MINIO_ROOT_USER": KEY_ID,
        "MINIO_ROOT_PASSWORD": SECRET_KEY,
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "MINIO_CALLHOME_ENABLE": "off",
    }
    command = [program, "server", "--quiet", "--address", address, folder / "data"]
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process:
        try:
            deadline = time.monotonic() + 60
            while not _is_ready(address):
                assert process.poll() is None and time.monotonic() < deadline, f"MinIO did not start: {log.read_text()}"
                time.sleep(0.05)
            yield Server(f"http://{address}", connect(f"http://{address}"))
        finally:
            process.kill()


def _is_ready(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError), opener.open(f"http://{address}/minio/health/cluster", timeout=5):
        return True
    return False


def point_environment_at(server, monkeypatch, folder):
    """Leave no way to any other server, or to the keys of whoever runs the tests."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {**build_aws_environment(server.endpoint, folder), "NO_PROXY": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)


def build_aws_environment(endpoint, folder):
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "aws-credentials"),
    }


class Bucket:
    """A new bucket. Its methods' own requests clear the gateway's record."""

    def __init__(self, server):
        self.endpoint, self.client, self.gateway = server
        self.name = f"logs-{uuid.uuid4().hex[:8]}"
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name)
        self._forget_requests()

    def put(self, key, data, **options):
        """Upload bytes, or a frame as Parquet, and return the size."""
        if not isinstance(data, bytes):
            with tempfile.TemporaryFile() as file:
                data.write_parquet(file, **options)
                file.seek(0)
                data = file.read()
        self.client.put_object(Bucket=self.name, Key=key, Body=data)
        self._forget_requests()
        return len(data)

    def upload_folder(self, folder, prefix):
        for path in filter(os.path.isfile, folder.rglob("*")):
            self.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())

    def get(self, key):
        content = self.client.get_object(Bucket=self.name, Key=key)["Body"].read()
        self._forget_requests()
        return content

    def delete(self, key):
        self.client.delete_object(Bucket=self.name, Key=key)
        self._forget_requests()

    def list_etags(self, prefix=""):
        """The ETag of each object whose key starts with the prefix, by the rest of its key."""
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        objects = [item for page in pages for item in page.get("Contents", [])]
        self._forget_requests()
        return {item["Key"].removeprefix(prefix): item["ETag"].strip('"') for item in objects}

    def objects_read(self):
        """The bytes sent of each object since the last upload or the last call."""
        sent = {}
        for request in self.gateway.requests:
            key = request.path.partition(f"{self.name}/")[2]
            if key and request.method == "GET" and request.status < 300:
                sent[key] = sent.get(key, 0) + request.size
        self._forget_requests()
        return sent

    def _forget_requests(self):
        if self.gateway is not None:
            self.gateway.requests.clear()
