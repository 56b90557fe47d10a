"""Killed runs, full disks, racing runs, readers and writers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

import fourfold as ff
from fourfold.progress import redirect_progress
from tests.jobs.project import Project, count_cells
from tests.messages import collect_warnings

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Imports once, and then forks a real run for each job that it is given, to be killed at its nth change to the store.
# Polars starts no thread until it is used, so forking is safe.
KILLER = """
import os, resource, signal, sys
from fourfold.cli import application
import fourfold.api.run, fourfold.render.run_summary, filelock
app = application(["run"])
for line in sys.stdin:
    how, nth, job = line.rstrip("\\n").split(" ", 2)
    child = os.fork()
    if child == 0:
        left = int(nth)
        store = os.path.join(os.path.dirname(job), "store")
        def watch(event, args):
            global left
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in ("os.rename", "os.link", "os.remove")) and str(args[0]).startswith(store):
                left -= 1
                if left < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        if how == "kill":
            sys.addaudithook(watch)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (left, left))
        os._exit(app(["run", job, "--quiet"], standalone_mode=False) or 0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def run_with_fault():
    """Run a job in a process of its own that is killed, or whose files may not grow, and give its exit status."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", KILLER], text=True, **pipes) as killer:

        def run(how, nth, job):
            print(how, nth, job, file=killer.stdin, flush=True)
            return int(killer.stdout.readline())

        yield run


@pytest.fixture
def outdated(project):
    """A store, and a log in which since then a day was compacted, a day was dropped and a day was added."""
    project.write_job(approximate=False)
    first = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(1))
    project.before = first + project.write("c.parquet", project.make_rows(2))
    project.run()
    project.remove("a.parquet", "b.parquet")
    project.after = project.write("all.parquet", first + project.make_rows(1, 3))
    project.after += project.write("c.parquet", project.make_rows(3))
    return project


def copy_project(project, folder):
    shutil.copytree(project.folder, folder)
    copy = Project(folder)
    copy.path.write_text(project.path.read_text())
    return copy


def group_by_period(cells):
    periods = {}
    for key, size in cells.items():
        periods.setdefault(key[0], Counter())[key] = size
    return periods


def assert_is_whole(project, *states):
    """Fourfold reads one of the states, and a plain reader finds each period as one of them has it."""
    assert project.read_stored_cells() in [count_cells(rows) for rows in states]
    for period, cells in group_by_period(project.read_published_cells()).items():
        assert cells in [group_by_period(count_cells(rows)).get(period) for rows in states]


def test_a_run_killed_at_any_point_loses_and_doubles_nothing(outdated, run_with_fault, tmp_path):
    states = set()
    for nth in range(100):
        interrupted = copy_project(outdated, tmp_path / str(nth))
        status = run_with_fault("kill", nth, interrupted.path)
        if status == 0:
            break
        assert status == -signal.SIGKILL
        assert_is_whole(interrupted, outdated.before, outdated.after)
        states.add(interrupted.read_stored_cells() == count_cells(outdated.after))
        interrupted.run()
        assert interrupted.holds(outdated.after) and interrupted.is_sound()
    assert nth > 15 and states == {False, True}


def test_a_run_killed_while_it_upgrades_format_1_spoils_nothing(run_with_fault, tmp_path):
    def count_rows(store):
        table = ff.evaluate(store, metrics="roc_auc")
        return table["n"].item() + table["unlabelled"].item()

    for nth in range(0, 100, 3):
        project = shutil.copytree(Path(__file__).parents[1] / "store/version_1", tmp_path / str(nth))
        (project / "labels").mkdir()
        (project / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,0.2\n")
        if run_with_fault("kill", nth, project / "job.toml") != -signal.SIGKILL:
            break
        assert count_rows(project / "store") in (6, 7)
        ff.run(project / "job.toml")
        assert count_rows(project / "store") == 7
        assert set(ff.verify(project / "store")["status"]) == {"ok"}
    assert 15 < nth < 99


@pytest.mark.parametrize("nth", [1, 2, 5])
def test_a_killed_first_run_is_started_again(project, run_with_fault, nth):
    rows = project.write("a.parquet", project.make_rows(1))
    assert run_with_fault("kill", nth, project.path) == -signal.SIGKILL
    with pytest.raises(ff.FourfoldError):
        ff.evaluate(project.store)
    project.run()
    assert project.holds(rows)


@pytest.mark.parametrize("limit", [0, 1_500])
def test_a_write_that_is_cut_short_changes_nothing(outdated, run_with_fault, limit):
    before = outdated.read_count_files()
    assert run_with_fault("limit", limit, outdated.path) == 2
    assert before.items() <= outdated.read_count_files().items() and outdated.holds(outdated.before)
    outdated.run()
    assert outdated.holds(outdated.after)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_loses_and_doubles_nothing(outdated, small_disk, cli):
    statuses = []
    while 0 not in statuses:
        interrupted = copy_project(outdated, small_disk / "project")
        disk = os.statvfs(small_disk)
        (small_disk / "filler").write_bytes(b"x" * (disk.f_bavail - len(statuses)) * disk.f_frsize)
        result = cli("run", interrupted.path)
        statuses.append(result.exit_code)
        assert result.exit_code == 0 or (result.exit_code == 2 and "No space left" in result.stderr)
        assert_is_whole(interrupted, outdated.before, outdated.after)
        (small_disk / "filler").unlink()
        interrupted.run()
        assert interrupted.holds(outdated.after)
        shutil.rmtree(interrupted.folder)
    assert len(statuses) > 3


def test_a_second_run_at_once_exits_3(outdated, cli):
    statuses = []

    def start_second_run(*_):
        if not statuses:
            statuses.append(cli("run", outdated.path).exit_code)

    with redirect_progress(start_second_run):
        outdated.run()
    assert statuses == [3]
    assert outdated.holds(outdated.after)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_file_that_changes_while_it_is_read_is_left_for_the_next_run(project, is_damaged):
    steady = project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write("b.parquet", project.make_rows(2))

    def change_file(activity, _):
        if activity != "Counting files":
            return
        if is_damaged:
            (project.folder / "logs/b.parquet").write_text("half")
        else:
            project.write("b.parquet", final)

    final = project.make_rows(2, 60)
    with redirect_progress(change_file), collect_warnings() as warnings:
        assert project.run().files_read == 0
    assert any("changed while being read" in text for text in warnings)
    assert project.holds(steady)
    project.write("b.parquet", final)
    project.run()
    assert project.holds(steady + final)


def test_readers_see_one_state_while_runs_go_on(project):
    """Rows move between two periods, so that a mixture of states would give another total."""
    states = [project.make_rows(1, 10) + project.make_rows(2, 30), project.make_rows(1, 30) + project.make_rows(2, 10)]
    project.write("a.parquet", states[0])
    project.run()

    def rewrite():
        for turn in range(1, 7):
            project.write("a.parquet", states[turn % 2])
            project.run()

    writer = threading.Thread(target=rewrite)
    writer.start()
    seen = []
    while writer.is_alive():
        seen.append(project.read_stored_cells())
    assert seen and all(cells in map(count_cells, states) for cells in seen)


def test_a_newer_format_is_refused_untouched(outdated, cli):
    manifest = outdated.store / "fourfold-store.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 3}))
    before = outdated.read_store_files()
    for command in (
        ["run", outdated.path],
        ["evaluate", outdated.store],
        ["verify", outdated.store],
        ["query", "FROM counts", "--store", outdated.store],
    ):
        result = cli(*command)
        assert result.exit_code == 2 and "has format 3" in result.stderr
    assert outdated.read_store_files() == before


def test_a_folder_of_other_things_is_not_taken_for_a_store(project):
    project.write("a.parquet", project.make_rows(1))
    project.write_job(store="logs")
    with pytest.raises(ff.FourfoldError, match="is no store"):
        project.run()
    assert os.listdir(project.folder / "logs") == ["a.parquet"]
