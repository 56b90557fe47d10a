"""In a folder that Databricks writes to, only the files that its markers commit are read."""

import json

import pytest

from tests.jobs.project import Project
from tests.messages import collect_notes
from tests.samples import cells, refusal, with_cells, write


def name_file(transaction, task=0):
    return f"part-00000-tid-{transaction}-b57dcd81-2220-4e41-a35c-bcba3d1b3138-{task}-1-c000.snappy.parquet"


def commit(folder, transaction, added, removed=()):
    write(folder / f"_started_{transaction}", "")
    write(folder / f"_committed_{transaction}", json.dumps({"added": added, "removed": list(removed)}))


@pytest.fixture
def folder(tmp_path):
    """Each file has a power of two of rows, so their sum says which were read: those of 1, 2 and 4 rows count."""
    folder = tmp_path / "logs" / "day=1"
    files = {
        name_file(20): 1,
        name_file(5): 2,  # VACUUM has removed its markers.
        "other-writer.parquet": 4,
        name_file(10): 8,  # Overwritten.
        name_file(20, task=1): 16,  # A task that was tried twice.
        name_file(30): 32,  # Under way, or failed.
        name_file(40): 64,  # Cancelled as it committed.
    }
    for name, rows in files.items():
        write(folder / name, with_cells(rows, 0, 0, 0))
    commit(folder, 10, [name_file(10)])
    commit(folder, 20, [name_file(20)], removed=[name_file(10)])
    for name in ("_started_30", "_started_40", "_committed_40", "_SUCCESS"):
        write(folder / name, "")
    write(folder / "_committed_vacuum7", json.dumps({"added": [], "removed": ["_committed_5"]}))
    return folder


@pytest.mark.parametrize("path", ["logs", "logs/day=1", "logs/*", "logs/*/*.parquet"])
def test_only_committed_files_count(folder, tmp_path, path):
    with collect_notes() as notes:
        assert cells(tmp_path / path) == (7, 0, 0, 0)
    assert any("never committed" in note for note in notes)


def test_files_that_a_shell_lists(folder):
    assert cells(sorted(folder.glob("*.parquet"))) == cells(sorted(folder.glob("*"))) == (7, 0, 0, 0)


def test_in_a_bucket(folder, bucket):
    bucket.upload_folder(folder, "logs")
    assert cells(f"{bucket.url}/logs") == cells(f"{bucket.url}/logs/*.parquet") == (7, 0, 0, 0)


@pytest.mark.parametrize("content", ['{"added": [', '{"added": []}', "[]"])
def test_a_damaged_marker_is_refused(folder, content):
    write(folder / "_committed_30", content)
    assert "commit marker" in refusal(folder)


def test_a_job_follows_a_write_and_an_overwrite(tmp_path):
    project, logs = Project(tmp_path), tmp_path / "logs"
    first = project.write(name_file(1), project.make_rows(1))
    commit(logs, 1, [name_file(1)])
    second = project.write(name_file(2), first + project.make_rows(1, 7))
    write(logs / "_started_2", "")
    project.run()
    assert project.holds(first)
    commit(logs, 2, [name_file(2)], removed=[name_file(1)])
    project.run()
    assert project.holds(second)
