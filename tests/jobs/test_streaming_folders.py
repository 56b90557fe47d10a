"""A stream's new files add their rows, whatever expires beside them. tests/services has a job on a real stream."""

import json

import pytest

from tests.messages import collect_warnings


def write_batch(project, number, size):
    return project.write(f"part-00000-{number:08}-c000.parquet", project.make_rows(1, size))


def commit_compact(project, last_batch, kept):
    """Write the log's entry that lists the files of the batches `kept`. Spark leaves the others on disk."""
    paths = [project.folder / "logs" / f"part-00000-{number:08}-c000.parquet" for number in kept]
    lines = [json.dumps({"path": path.as_uri(), "size": path.stat().st_size, "action": "add"}) for path in paths]
    (log := project.folder / "logs" / "_spark_metadata").mkdir(exist_ok=True)
    (log / f"{last_batch}.compact").write_text("\n".join(["v1", *lines]))


@pytest.mark.parametrize("size", [20, 40, 60])
def test_files_that_expire_within_a_period_keep_their_counts(project, size):
    rows = write_batch(project, 0, 40)
    commit_compact(project, 0, [0])
    project.run_after(1)
    for number in (1, 2, 3):
        rows += write_batch(project, number, size)
        commit_compact(project, number, [number - 1, number])
        with collect_warnings() as warnings:
            project.run_after(1)
        assert project.holds(rows) and not warnings


def test_a_stream_that_was_started_afresh_replaces_its_rows(project):
    rows = write_batch(project, 0, 40)
    commit_compact(project, 0, [0])
    project.run_after(1)
    project.write("part-00000-00000001-c000.parquet", rows)
    commit_compact(project, 0, [1])
    project.run_after(1)
    assert project.holds(rows)
