"""What a run says: warnings that are kept, notes on keys that have no effect, and errors in the job's own terms."""

import json

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import LABELS
from tests.messages import collect_notes, collect_warnings

GATE = '[[gate]]\nmetric = "recall"\nmin = 0.01\n'

# By then no period is overdue.
SECOND_DAY = "2020-03-02"


def read_history_lines(project):
    return [json.loads(line) for line in (project.store / "history.jsonl").read_text().splitlines()]


def drop_a_column(project):
    project.write("b.parquet", project.make_rows(2), without=["label"])
    return {}


def merge_files_unnoticed(project):
    rows = project.write("b.parquet", project.make_rows(1))
    project.run()
    project.write("merged.parquet", rows + project.make_rows(1, 2))
    project.run()
    project.remove("b.parquet")
    return {}


def withdraw_a_label(project):
    project.write_labels("a.csv", {1: True})
    return {}


def change_the_label_column(project):
    project.remove("a.csv", under="labels")
    project.write_job(LABELS + 'label = "y=NOT label"\n')
    project.write_labels("b.parquet", {3: True})
    return {"rebuild": True}


def judge_a_provisional_period(project):
    project.write_job(LABELS + 'negative_after = "30d"\n' + GATE)
    return {"rebuild": True, "as_of": "2020-03-05", "period": "2020-03-01"}


@pytest.mark.parametrize(
    ("has_label_files", "cause", "words"),
    [
        (False, drop_a_column, "has no column 'label', so its rows are unlabelled"),
        (False, merge_files_unnoticed, "they now count twice"),
        (True, withdraw_a_label, "withdrew 1 label"),
        (True, change_the_label_column, "The labels of 1 expired label file no longer count"),
        (True, judge_a_provisional_period, "2020-03-01 is provisional"),
    ],
)
def test_what_may_leave_counts_wrong_is_a_warning_and_is_kept(project, has_label_files, cause, words):
    project.write("a.parquet", project.make_rows(1), without=["label"] if has_label_files else [])
    if has_label_files:
        project.write_job(LABELS)
        project.write_labels("a.csv", {1: True, 2: False})
    project.run(as_of=SECOND_DAY)
    options = {"as_of": SECOND_DAY} | cause(project)
    with collect_warnings() as warnings:
        project.run(**options)
    assert len(warnings) == 1 and words in warnings[0]
    lines = read_history_lines(project)
    assert (lines[0]["warnings"], lines[-1]["warnings"]) == ([], warnings)


def test_quiet_prints_a_warning_and_no_note(project, cli):
    project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write("b.parquet", project.make_rows(2, ts=None), without=["label"])
    result = cli("run", project.path, "--quiet")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "has no column 'label'" in result.stderr and "had no date" not in result.stderr


def test_the_report_shows_the_runs_warnings(project):
    pytest.importorskip("altair")
    project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write_job(report="report.html")
    drop_a_column(project)
    assert "so its rows are unlabelled" in project.run().report.read_text()


def test_the_history_has_each_runs_warnings_in_every_format(project, cli):
    project.write("a.parquet", project.make_rows(1))
    project.run(as_of=SECOND_DAY)
    drop_a_column(project)
    project.run(as_of=SECOND_DAY)
    project.run(as_of=SECOND_DAY)
    assert ff.query("SELECT len(warnings) FROM history", store=project.store).rows() == [(0,), (1,), (0,)]
    for output_format in ("table", "csv", "json", "markdown"):
        assert cli("query", "--store", project.store, "FROM history", "--format", output_format).exit_code == 0


@pytest.mark.parametrize(
    ("tail", "keys", "expected"),
    [
        (GATE, {"ci": 0.9}, "`ci` has no effect here: it shapes only the report"),
        (GATE, {"ci": 0.9, "report": "report.html"}, "`ci = 0.9` does not apply to the gates, which judge at 95%."),
        ("", {"prediction": "nonexistent", "threshold": 0.5}, '`prediction = "nonexistent"` is not used'),
        ("", {"top": 5}, "`top` has no effect here: it shapes only the report, and the job has no `report`."),
        (GATE, {"min_rows": 5}, "`min_rows` has no effect here: it shapes only the report"),
        ("", {"strict": True}, "`strict` has no effect here: the job has no gates."),
        ("", {"approximate": False, "score_digits": 3}, "`score_digits` has no effect"),
        ("", {"approximate": False, "bins": 5}, "`bins` has no effect"),
    ],
)
def test_a_key_that_has_no_effect_gets_a_note_on_every_run(project, tail, keys, expected):
    project.write_job(tail, **keys)
    project.write("a.parquet", project.make_rows(1))
    for _ in range(2):
        with collect_notes("fourfold.notes") as notes:
            project.run()
        assert sum(expected in text for text in notes) == 1


@pytest.mark.parametrize(
    ("tail", "keys"),
    [
        (GATE, {"strict": True, "lag": "1d", "score_digits": 3, "bins": 5}),
        ("", {"lag": "1d", "prometheus": "f.prom", "strict": False}),
    ],
)
def test_keys_that_have_an_effect_get_no_note(project, tail, keys):
    project.write_job(tail, **keys)
    project.write("a.parquet", project.make_rows(1))
    with collect_notes() as notes:
        project.run(as_of="2020-03-03")
    assert notes == []


def test_period_is_named_as_the_jobs_key_or_as_the_runs_flag(project, cli):
    project.write("a.parquet", project.make_rows(1))
    assert "--period takes one day" in cli("run", project.path, "--period", "2020-03").stderr
    project.write_job(period="when:day")
    assert "no column 'when' for `period`" in cli("run", project.path).stderr


@pytest.mark.parametrize("content", [b"PAR1 cut short", None])
def test_an_error_in_one_file_of_many_names_it_once(project, content):
    project.write("a.parquet", project.make_rows(1))
    project.run()
    project.write("b.parquet", project.make_rows(1))
    project.write("bad.parquet", pl.DataFrame(project.make_rows(1, score=7.0)))
    path = project.folder / "logs" / "bad.parquet"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ff.FourfoldError) as failure:
        project.run()
    assert failure.value.file == str(path) and str(failure.value).count("bad.parquet") == 1


def test_classes_that_differ_by_case_are_a_warning_of_the_run_and_of_its_view(project):
    project.write_job(average="macro")
    rows = pl.DataFrame(project.make_rows(1, 2)).with_columns(label=pl.Series(["cat", "Cat"]), prediction=pl.lit("cat"))
    project.write("a.parquet", rows)
    for call in (project.run, lambda: ff.query("SELECT * FROM metrics", store=project.store)):
        with collect_warnings() as warnings:
            call()
        assert [text for text in warnings if "differ only by case" in text]
