"""Killed runs, full disks, racing runs, readers and writers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter

import pytest

import fourfold as ff
from fourfold.notes import collected_notes, progress_to
from tests.jobs.project import Project, expected

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

# Imports once, and then forks a real run for each job that it is given, to be killed at its nth change to the store.
# Polars starts no thread until it is used, so forking is safe.
KILLER = """
import os, resource, signal, sys
from fourfold.cli import application
import fourfold.jobs.run, fourfold.render.run_summary, filelock
app = application(["run"])
for line in sys.stdin:
    how, nth, job = line.rstrip("\\n").split(" ", 2)
    if (child := os.fork()) == 0:
        left, store = int(nth), os.path.join(os.path.dirname(job), "store")
        def watch(event, args):
            global left
            writes = event == "open" and args[2] & (os.O_WRONLY | os.O_RDWR)
            if (writes or event in ("os.rename", "os.remove")) and str(args[0]).startswith(store):
                if (left := left - 1) < 0:
                    os.kill(os.getpid(), signal.SIGKILL)
        if how == "kill":
            sys.addaudithook(watch)
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (left, left))
        os._exit(app(["run", job, "--quiet"], standalone_mode=False) or 0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@pytest.fixture(scope="module")
def hurt():
    """Run a job in a process of its own that is killed, or whose files may not grow, and give its exit status."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", KILLER], text=True, **pipes) as killer:

        def run(how, nth, job):
            print(how, nth, job, file=killer.stdin, flush=True)
            return int(killer.stdout.readline())

        yield run


@pytest.fixture
def night(project):
    """A store, and a log in which since then a day was compacted, a day was dropped and a day was added."""
    project.job(approximate=False)
    first = project.write("a.parquet", project.rows(1)) + project.write("b.parquet", project.rows(1))
    project.before = first + project.write("c.parquet", project.rows(2))
    project.run()
    project.remove("a.parquet", "b.parquet")
    project.after = project.write("all.parquet", first + project.rows(1, 3)) + project.write(
        "c.parquet", project.rows(3)
    )
    return project


def copy_of(project, folder):
    shutil.copytree(project.folder, folder)
    copy = Project(folder)
    copy.path.write_text(project.path.read_text())
    return copy


def by_period(cells):
    periods = {}
    for key, size in cells.items():
        periods.setdefault(key[0], Counter())[key] = size
    return periods


def assert_is_whole(project, *states):
    """Fourfold reads one of the states, and a plain reader finds each period as one of them has it."""
    assert project.stored() in [expected(rows) for rows in states]
    for period, cells in by_period(project.published()).items():
        assert cells in [by_period(expected(rows)).get(period) for rows in states]


def test_a_run_killed_at_any_point_loses_and_doubles_nothing(night, hurt, tmp_path):
    clean = copy_of(night, tmp_path / "clean")
    clean.run()
    states = set()
    for nth in range(100):
        victim = copy_of(night, tmp_path / str(nth))
        if (status := hurt("kill", nth, victim.path)) == 0:
            break
        assert status == -signal.SIGKILL
        assert_is_whole(victim, night.before, night.after)
        states.add(victim.stored() == expected(night.after))
        victim.run()
        assert victim.contents() == clean.contents()
    assert nth > 15 and states == {False, True}


@pytest.mark.parametrize("nth", [1, 2, 5])
def test_a_killed_first_run_is_started_again(project, hurt, nth):
    rows = project.write("a.parquet", project.rows(1))
    assert hurt("kill", nth, project.path) == -signal.SIGKILL
    with pytest.raises(ff.FourfoldError):
        ff.evaluate(project.store)
    project.run()
    assert project.holds(rows)


@pytest.mark.parametrize("limit", [0, 1_500])
def test_a_write_that_is_cut_short_changes_nothing(night, hurt, limit):
    before = night.contents()
    assert hurt("limit", limit, night.path) == 2
    assert night.contents() == before
    night.run()
    assert night.holds(night.after)


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this user cannot mount a small disk")
    yield disk
    subprocess.run(["umount", disk], check=True)


def test_a_full_disk_loses_and_doubles_nothing(night, small_disk, cli):
    statuses = []
    while 0 not in statuses:
        victim = copy_of(night, small_disk / "project")
        disk = os.statvfs(small_disk)
        (small_disk / "filler").write_bytes(b"x" * (disk.f_bavail - len(statuses)) * disk.f_frsize)
        result = cli("run", victim.path)
        statuses.append(result.exit_code)
        assert result.exit_code == 0 or (result.exit_code == 2 and "No space left" in result.stderr)
        assert_is_whole(victim, night.before, night.after)
        (small_disk / "filler").unlink()
        victim.run()
        assert victim.holds(night.after)
        shutil.rmtree(victim.folder)
    assert len(statuses) > 3


def test_a_second_run_at_once_exits_3(night, cli):
    statuses = []
    with progress_to(lambda *_: statuses or statuses.append(cli("run", night.path).exit_code)):
        night.run()
    assert statuses == [3]
    assert night.holds(night.after)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_file_that_changes_while_it_is_read_is_left_for_the_next_run(project, is_damaged):
    steady = project.write("a.parquet", project.rows(1))
    project.run()
    project.write("b.parquet", project.rows(2))

    def meddle(doing, _):
        if doing == "Counting files":
            (project.folder / "logs/b.parquet").write_text("half") if is_damaged else project.write("b.parquet", final)

    final = project.rows(2, 60)
    with progress_to(meddle), collected_notes(pass_on=False) as notes:
        assert project.run().files_read == 0
    assert any("changed while being read" in each for each in notes)
    assert project.holds(steady)
    project.write("b.parquet", final)
    project.run()
    assert project.holds(steady + final)


def test_readers_see_one_state_while_runs_go_on(project):
    """Rows move between two periods, so that a mixture of states would give another total."""
    states = [project.rows(1, 10) + project.rows(2, 30), project.rows(1, 30) + project.rows(2, 10)]
    project.write("a.parquet", states[0])
    project.run()

    def rewrite():
        for turn in range(1, 7):
            project.write("a.parquet", states[turn % 2])
            project.run()

    (writer := threading.Thread(target=rewrite)).start()
    seen = []
    while writer.is_alive():
        seen.append(project.stored())
    assert seen and all(cells in map(expected, states) for cells in seen)


def test_a_newer_format_is_refused_untouched(night, cli):
    manifest = night.store / "fourfold-store.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 2}))
    (night.store / ".lock").unlink(missing_ok=True)
    before = night.contents(), (night.store / "history.jsonl").read_text()
    for command in (["run", night.path], ["evaluate", night.store], ["query", "FROM counts", "--store", night.store]):
        result = cli(*command)
        assert result.exit_code == 2 and "has format 2" in result.stderr
    assert (night.contents(), (night.store / "history.jsonl").read_text()) == before


def test_a_folder_of_other_things_is_not_taken_for_a_store(project):
    project.write("a.parquet", project.rows(1))
    project.job(store="logs")
    with pytest.raises(ff.FourfoldError, match="is no store"):
        project.run()
    assert os.listdir(project.folder / "logs") == ["a.parquet"]


def test_damage_is_an_error_and_a_rebuild_mends_it(night):
    night.run()
    next(night.store.glob("tallies/2020-03-03.*.cells.parquet")).write_text("damaged")
    (night.store / "counts/2020-03-01.parquet").unlink()
    with pytest.raises(ff.FourfoldError, match="cannot be read"):
        ff.evaluate(night.store)
    night.run(rebuild=True)
    assert night.holds(night.after)
