"""Real processes that are killed, or that race, on a store in a bucket.

Mishaps befall a run at each request that writes. With FOURFOLD_THOROUGH=1 they do at every request, there are more
kinds of them, and the races have 50 rounds.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from io import BytesIO
from pathlib import Path

import pytest

import fourfold as ff
from tests.jobs.bucket_project import BucketProject
from tests.jobs.project import count_cells

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")

IS_THOROUGH = bool(os.environ.get("FOURFOLD_THOROUGH"))
GATE = '[[gate]]\nmetric = "recall"\nmin = 0.01\n'

# Imports once, and then forks a real run for each job of each line. It prints their ids, and then their exit statuses.
# Several runs wait for each other before their first commit, so that they do race.
LAUNCHER = """
import json, multiprocessing, os, sys
from fourfold.cli import application
from fourfold.store.bucket_storage import BucketStorage
import fourfold.api.run, fourfold.render.run_summary, obstore.store, pyarrow.parquet
app = application(["run"])
create = BucketStorage.put_if_absent
def create_together(self, name, content):
    if name.startswith("manifests/0"):
        BucketStorage.put_if_absent = create
        barrier.wait(60)
    return create(self, name, content)
for line in sys.stdin:
    jobs, environment = json.loads(line)
    barrier = multiprocessing.Barrier(len(jobs))
    children = []
    for job in jobs:
        children.append(os.fork())
        if children[-1] == 0:
            os.environ.clear()
            os.environ.update(environment)
            os.dup2(2, 1)
            BucketStorage.put_if_absent = create_together
            os._exit(app(["run", job, "--quiet"], standalone_mode=False) or 0)
    print(children, flush=True)
    print([os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children], flush=True)
"""


def only_if_thorough(test):
    """It is not collected otherwise, since in CI a skip means that a service is missing."""
    test.__test__ = IS_THOROUGH
    return test


class Launcher(subprocess.Popen):
    def start_runs(self, projects, **environment):
        """Returns the ids of the processes."""
        print(
            json.dumps([[str(each.path) for each in projects], os.environ | environment]), file=self.stdin, flush=True
        )
        return json.loads(self.stdout.readline())

    def wait_for_runs(self):
        return json.loads(self.stdout.readline())


@pytest.fixture(scope="module")
def launcher():
    with Launcher(
        [sys.executable, "-c", LAUNCHER], text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        yield process


class Mishap:
    """A fault for the gateway, which befalls a run at its nth request. Each kind says what it does in `happen`."""

    KEY_ID = "doomed-run"
    statuses = (0,)
    answer_afterwards = None

    def __init__(self, project, nth):
        self.project, self.left, self.process_id = project, nth, None

    def __call__(self, environ):
        if self.KEY_ID not in environ.get("HTTP_AUTHORIZATION", ""):
            return None
        if self.left < 0:
            return self.answer_afterwards
        if environ["REQUEST_METHOD"] == "GET" and not IS_THOROUGH:
            return None
        self.left -= 1
        if self.left >= 0:
            return None
        environ["wsgi.input"] = BytesIO(environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0)))
        return self.happen()


class KillAfter(Mishap):
    statuses = (-signal.SIGKILL,)
    answer_afterwards = 503  # To the requests that were on their way.

    def happen(self):
        os.kill(self.process_id, signal.SIGKILL)


class KillBefore(KillAfter):
    def happen(self):
        super().happen()
        return 503


class LostAnswer(Mishap):
    def happen(self):
        return "drop"


class Outage(Mishap):
    statuses = (0, 2)  # Outdated files that cannot be deleted are only a warning.
    answer_afterwards = 503

    def happen(self):
        return "drop"


KILLS = [KillAfter, KillBefore] if IS_THOROUGH else [KillAfter]


def run_with(mishap, launcher):
    """Returns whether it happened, or else the run ended first."""
    gateway = mishap.project.bucket.gateway
    with gateway.lock:  # No request is served until the process is known.
        gateway.fault = mishap
        (mishap.process_id,) = launcher.start_runs(
            [mishap.project], AWS_ACCESS_KEY_ID=mishap.KEY_ID, AWS_MAX_ATTEMPTS="2"
        )
    (status,) = launcher.wait_for_runs()
    assert status in (mishap.statuses if mishap.left < 0 else (0,))
    return mishap.left < 0


def try_at_each_request(launcher, project, kinds):
    """Yield after each run that met a mishap, each on a fresh copy of the store."""
    files, job = project.read_store_files(), project.path.read_text()
    first_store = project.store
    for kind in kinds:
        for nth in range(200):
            project.prefix = f"{kind.__name__}-{nth}"
            project.store = f"{project.bucket.url}/{project.prefix}"
            project.path.write_text(job.replace(first_store, project.store))
            project.replace_store_files(files)
            if not run_with(kind(project, nth), launcher):
                break
            yield
        assert 5 < nth < 199


def test_a_run_killed_at_any_request_loses_and_doubles_nothing(bucket, launcher, tmp_path):
    """Since the last run a day was compacted, a day was dropped and a day was added."""
    project = BucketProject(tmp_path / "project", bucket, GATE if IS_THOROUGH else "", approximate=False)
    first = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    before = first + project.write("c.parquet", project.make_rows(2))
    project.run()
    project.remove("a.parquet", "b.parquet")
    after = project.write("all.parquet", first + project.make_rows(1, 3))
    after += project.write("c.parquet", project.make_rows(3))

    states = [count_cells(before), count_cells(after)]
    seen = set()
    for _ in try_at_each_request(launcher, project, [*KILLS, LostAnswer, Outage] if IS_THOROUGH else KILLS):
        seen.add(states.index(project.read_stored_cells()))
        if IS_THOROUGH:
            assert project.is_sound()
        project.run()
        assert project.holds(after)
        assert project.is_sound()
    assert seen == {0, 1}


@only_if_thorough
def test_a_killed_first_run_is_started_again(bucket, launcher, tmp_path):
    project = BucketProject(tmp_path / "project", bucket, GATE)
    rows = project.write("a.parquet", project.make_rows(1) + project.make_rows(2))
    for _ in try_at_each_request(launcher, project, KILLS):
        project.run()
        assert project.holds(rows)
        assert project.is_sound()


@only_if_thorough
def test_a_killed_upgrade_spoils_nothing(bucket, launcher, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/version_1", tmp_path / "project")
    job = (folder / "job.toml").read_text()
    project = BucketProject(folder, bucket)
    project.path.write_text(job.replace('"store/"', f'"{project.store}"'))
    bucket.upload_folder(folder / "store", "store")
    (folder / "labels").mkdir()
    (folder / "labels/new.csv").write_text("id,label\n6,fraud\n")
    (folder / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,0.2\n")
    before, after = [(1, 1, 1, 1, 0), (1, 0, 0, 0, 1)], [(1, 1, 1, 1, 0), (2, 0, 1, 0, 0)]

    def read_cells():
        return ff.evaluate(project.store, by="period").select("tp", "fp", "tn", "fn", "unlabelled").rows()

    for _ in try_at_each_request(launcher, project, KILLS):
        assert read_cells() in (before, after)
        project.run()
        assert read_cells() == after
        assert project.is_sound()


@only_if_thorough
def test_a_run_that_is_overtaken_at_any_request_spoils_nothing(bucket, launcher, tmp_path):
    """While it waits for an answer, another run, which sees one more file, goes from start to end."""
    project = BucketProject(tmp_path / "project", bucket, GATE, approximate=False)
    rows = project.write_day(1)
    project.run()
    rows += project.write_day(2)
    late_rows = project.make_rows(2)

    class Overtaking(Mishap):
        statuses = (0, 3)

        def happen(self):
            bucket.gateway.lock.release()
            try:
                project.write("late.parquet", late_rows)
                project.run()
            finally:
                bucket.gateway.lock.acquire()

    for _ in try_at_each_request(launcher, project, [Overtaking]):
        assert project.holds(rows + late_rows) and project.is_sound()
        project.remove("late.parquet")


def test_of_runs_at_once_one_wins_and_the_others_exit_3(minio_bucket, launcher, tmp_path):
    """Each worker sees a new file of its own, so the counts tell which won. The first round makes the store."""
    workers = [BucketProject(tmp_path / name, minio_bucket, GATE) for name in ("abc" if IS_THOROUGH else "ab")]
    counted = []
    for day in range(1, 51 if IS_THOROUGH else 3):
        rows = [each.write_day(day, size=10 + index) for index, each in enumerate(workers)]
        launcher.start_runs(workers)
        statuses = launcher.wait_for_runs()
        assert Counter(statuses) == {0: 1, 3: len(workers) - 1}
        counted += rows[statuses.index(0)]
        assert workers[0].holds(counted)
        assert workers[0].is_sound()
        for each in workers:
            each.remove(f"{day}.parquet")
    assert ff.query("SELECT count(*) FROM history WHERE status = 'done'", store=workers[0].store).item() == day
