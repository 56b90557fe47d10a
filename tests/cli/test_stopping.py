"""Signals, kills, a full temporary folder and forks."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import fourfold as ff
from fourfold.inputs.scratch import ScratchFolder
from tests.samples import refusal, with_cells, write

FOURFOLD = [sys.executable, "-m", "fourfold"]


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@contextmanager
def start_reading(pipe, ignored=()):
    """A command that has made its temporary folder, and waits for rows."""

    def set_signals():
        for each in (signal.SIGINT, signal.SIGHUP):
            signal.signal(each, signal.SIG_IGN if each in ignored else signal.SIG_DFL)

    os.mkfifo(pipe)
    command = [*FOURFOLD, "evaluate", pipe, "--format", "csv"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, preexec_fn=set_signals, **pipes) as process, open(pipe, "w") as rows:
        yield process, rows


@pytest.mark.parametrize(("number", "ignored"), [(signal.SIGTERM, [signal.SIGINT]), (signal.SIGHUP, [])])
def test_a_signal_ends_quietly_and_leaves_nothing_behind(tmp_path, temporary, number, ignored):
    with start_reading(tmp_path / "pipe", ignored) as (process, _):
        assert os.listdir(temporary)
        process.send_signal(number)
        assert (process.wait(30), process.stderr.read()) == (128 + number, b"")
    assert os.listdir(temporary) == []


def test_a_signal_is_not_lost_to_a_call_that_starts_to_wait_just_after_it():
    # Python looks for no signal between these calls, and each signal ends just one of them.
    script = """
import ctypes
from fourfold.cli.signals import stop_on_termination
stop_on_termination()
try:
    print("ready", flush=True)
    list(map(ctypes.CDLL(None).sleep, [60] * 6))
except KeyboardInterrupt:
    print("cleaned up")
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "ready\n"
        time.sleep(0.1)
        process.terminate()
        assert process.stdout.read() == "cleaned up\n"


def test_a_signal_stops_a_query_that_is_running(temporary):
    with subprocess.Popen([*FOURFOLD, "query", "SELECT sum(hash(range)) FROM range(10000000000000)"]) as process:
        time.sleep(2)
        process.terminate()
        try:
            assert process.wait(30) in (143, -signal.SIGTERM)  # On a slow machine it may not have started yet.
        finally:
            process.kill()


def test_under_nohup_a_hangup_is_ignored(tmp_path, temporary):
    with start_reading(tmp_path / "pipe", [signal.SIGHUP]) as (process, rows):
        process.send_signal(signal.SIGHUP)
        rows.write("label,prediction\n1,1\n")
        rows.close()
        assert process.wait(30) == 0


def test_a_later_run_removes_what_a_killed_one_left_and_nothing_else(tmp_path, temporary):
    write(temporary / "fourfold-scratch-notes/mine.txt", "mine")
    with start_reading(tmp_path / "alive") as (alive, _):
        kept = sorted(os.listdir(temporary))
        with start_reading(tmp_path / "killed") as (killed, _):
            killed.kill()
        assert len(os.listdir(temporary)) == 3
        log = write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1))
        subprocess.run([*FOURFOLD, "evaluate", log], check=True, capture_output=True)
        assert sorted(os.listdir(temporary)) == kept
        alive.kill()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no device that is always full")
@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.arrow"])
def test_a_full_temporary_folder_is_named_and_is_no_damaged_file(tmp_path, monkeypatch, name):
    new_path = ScratchFolder.new_path

    def new_full_path(self, suffix=".parquet"):
        os.symlink("/dev/full", path := new_path(self, suffix))
        return path

    monkeypatch.setattr(ScratchFolder, "new_path", new_full_path)
    log = with_cells(1, 1, 1, 1)
    log.write_ipc(tmp_path / name) if name.endswith("arrow") else log.to_pandas().to_csv(tmp_path / name)
    assert "is full. Free some space, or point TMPDIR" in refusal(tmp_path / name, skip_unreadable=True)


def send_refusal(connection, log):
    connection.send(refusal(log))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_was_forked_after_a_call_is_told_so(tmp_path):
    log = write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1))
    ff.evaluate(log)
    receiver, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=send_refusal, args=(sender, log))
    child.start()
    try:
        assert receiver.poll(30)
        assert 'get_context("spawn")' in receiver.recv()
    finally:
        child.kill()
        child.join()
