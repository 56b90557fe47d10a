"""A PostgreSQL server of our own on loopback, for tests and benchmarks."""

import glob
import os
import re
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager

from tests.s3_servers import free_port


def find_initdb():
    """PostgreSQL's program that makes a database, or None if it is not installed."""
    return max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=shutil.which("initdb"))


@contextmanager
def serve_postgres():
    """Yield the URL of a new server, whose zone and collation are not Fourfold's."""
    initdb, port = find_initdb(), free_port()
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with ExitStack() as stack:
        # At a program's exit, a TemporaryDirectory would go before the server is stopped.
        stack.callback(shutil.rmtree, folder := tempfile.mkdtemp(prefix="fourfold-postgres-"))
        if user:
            shutil.chown(folder, user)

        def run(tool, *args):
            command = [os.path.join(os.path.dirname(initdb), tool), "-D", f"{folder}/data", *args]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        has_icu = int(re.search(r"\d+", subprocess.check_output([initdb, "--version"], text=True))[0]) >= 15
        collation = ["--locale-provider=icu", "--icu-locale=en-US"] if has_icu else []
        run("initdb", "-U", "fourfold", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync", *collation)
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c timezone=America/Los_Angeles"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", options, "start")
        try:
            yield f"postgresql://fourfold@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-w", "-m", "immediate", "stop")
