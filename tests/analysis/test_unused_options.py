"""An option that is accepted has an effect, or a note says why it has none."""

import re

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import Project
from tests.messages import collect_notes
from tests.samples import random_log, write

LOG = random_log(1).with_columns(id=pl.int_range(pl.len()), old=pl.col("prediction").reverse())
SCAN_OPTIONS = {
    "max_slices": 5,
    "memory": "1GB",
    "engine": "duckdb",
    "master": "local[1]",
    "skip_unreadable": True,
    "separator": ";",
    "decimal": ",",
    "date_format": "dmy",
    "encoding": "latin-1",
    "sheet": "Data",
}


def unused_notes(function, *arguments, **options):
    with collect_notes() as notes:
        function(*arguments, **options)
    return [note for note in notes if "no effect" in note]


def unused(function, *arguments, **options):
    """The options that a call's notes say have no effect."""
    notes = unused_notes(function, *arguments, **options)
    return [name for note in notes for name in re.findall(r"`(\w+)=`", note.partition("no effect")[0])]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("project"))
    project.write("a.parquet", project.make_rows(1))
    project.run()
    return project


@pytest.fixture(params=["tally", "store"])
def counts(request, project):
    """A tally or a store, with scores binned to the default of two digits."""
    return project.store if request.param == "store" else ff.tally(project.folder / "logs", by="country")


@pytest.mark.parametrize(
    ("function", "options", "expected"),
    [
        (ff.evaluate, {"period": "nonsense"}, ["period"]),
        (ff.evaluate, {"as_of": "2026-01-01"}, ["as_of"]),
        (ff.evaluate, {"approximate": True}, ["approximate"]),
        (ff.evaluate, {"score_digits": 3}, ["score_digits"]),
        (ff.evaluate, {"score_digits": 3, "metrics": "roc_auc"}, ["score_digits"]),
        (ff.evaluate, {"bins": 5}, ["bins"]),
        (ff.evaluate, {"bins": 5, "metrics": "brier"}, ["bins"]),
        (ff.evaluate, {"prediction": "prediction", "score": "score"}, ["score"]),
        (ff.evaluate, {"zero_division": 0, "metrics": "roc_auc"}, ["zero_division"]),
        (ff.evaluate, {"separator": ";", "encoding": "latin-1", "sheet": "Data"}, ["separator", "encoding", "sheet"]),
        (ff.matrix, {"period": "ts:day"}, ["period"]),
        (ff.calibration, {"period": "ts:day"}, ["period"]),
        (ff.threshold, {"score_digits": 3}, ["score_digits"]),
        (ff.curve, {"threshold": 0.5, "approximate": True, "score_digits": 3}, ["approximate", "score_digits"]),
        (ff.tally, {"approximate": False, "score_digits": 3, "bins": 5}, ["score_digits", "bins"]),
        (ff.find, {"by": "country", "period": "nonsense"}, ["period"]),
        (ff.explain, {"on": "version", "baseline": 1, "by": "country", "as_of": "2026-01-01"}, ["as_of"]),
        (ff.compare, {"on": "version", "baseline": 1, "bins": 5}, ["bins"]),
        (ff.compare, {"against": "old", "period": "nonsense", "as_of": "2026-01-01"}, ["period", "as_of"]),
        (ff.compare, {"against": "old", "approximate": True, "bins": 5}, ["approximate", "bins"]),
    ],
)
def test_an_option_without_effect_on_a_log_gets_a_note(function, options, expected):
    assert unused(function, LOG, **options) == expected


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (ff.evaluate, {}),
        (ff.evaluate, {"approximate": False, "period": None}),
        (ff.evaluate, {"engine": "polars", "memory": "1GB", "max_slices": 100, "zero_division": 0}),
        (ff.evaluate, {"metrics": "roc_auc", "approximate": True, "score_digits": 3}),
        (ff.evaluate, {"metrics": "ece,brier", "bins": 5}),
        (ff.evaluate, {"metrics": "f1,roc_auc", "prediction": "prediction", "score": "score"}),
        (ff.calibration, {"bins": 5}),
        (ff.curve, {"score_digits": 3}),
        (ff.threshold, {"approximate": True, "score_digits": 3}),
        (ff.tally, {"approximate": True, "score_digits": 3, "bins": 5, "prediction": "prediction", "score": "score"}),
    ],
)
def test_an_option_with_an_effect_on_a_log_gets_none(function, options):
    assert unused(function, LOG, **options) == []


def test_period_and_as_of_have_an_effect_with_negative_after():
    late = {"labels": LOG.select("id", "label").drop_nulls(), "id": "id", "negative_after": "30d"}
    assert unused(ff.evaluate, LOG.drop("label"), period="ts:day", as_of="2026-03-01", **late) == []


def test_options_for_other_file_formats_get_a_note(tmp_path):
    options = {"separator": ",", "encoding": "utf-8", "sheet": "Data"}
    assert unused(ff.evaluate, write(tmp_path / "a.csv", LOG.write_csv()), **options) == ["sheet"]
    assert unused(ff.evaluate, write(tmp_path / "a.parquet", LOG), **options) == list(options)
    assert unused(ff.evaluate, write(tmp_path / "a.jsonl", LOG.write_ndjson()), separator=",") == ["separator"]


@pytest.mark.parametrize(("name", "value"), SCAN_OPTIONS.items())
def test_counts_have_no_use_for_the_options_of_a_scan(counts, name, value):
    (note,) = unused_notes(ff.evaluate, counts, **{name: value})
    assert re.fullmatch(f"`{name}=` has no effect here: a (tally|store) holds only counts, so no rows are read.", note)


def test_counts_keep_the_digits_that_they_were_binned_to(counts):
    (note,) = unused_notes(ff.evaluate, counts, metrics="roc_auc", score_digits=4)
    assert re.fullmatch("`score_digits=` has no effect here: the (tally|store) holds scores binned to 2 digits.", note)
    assert unused(ff.evaluate, counts, metrics="roc_auc", score_digits=2, approximate=True) == []
    assert unused(ff.evaluate, counts, score_digits=2, approximate=True) == ["approximate", "score_digits"]


def test_counts_merge_their_bins_only_for_a_metric_that_uses_them(counts):
    assert unused(ff.evaluate, counts, metrics="ece", bins=5) == []
    assert unused(ff.calibration, counts, bins=5) == []
    assert unused(ff.evaluate, counts, bins=5, period="nonsense") == ["period", "bins"]
    assert unused(ff.tally, counts, bins=5) == ["bins"]


def test_options_that_made_a_tally_are_not_noted_when_it_is_used():
    tally = ff.tally(LOG, by="country,version", engine="polars", score_digits=3, bins=10)
    assert unused(lambda: tally.roll_up("country").evaluate(metrics="f1,roc_auc,ece")) == []


def test_a_query_for_a_table_alone_reads_no_log():
    options = {"engine": "duckdb", "id": "id", "score_digits": 3, "bins": 5}
    assert unused(ff.sql, table="predictions", **options) == list(options)
    assert unused(ff.sql, table="predictions", metrics="ece", bins=5) == []


def test_a_prediction_beside_a_threshold_gets_a_note():
    with collect_notes() as notes:
        ff.evaluate(LOG, prediction="nowhere", threshold=0.5)
    assert "The score and a threshold decide here, so prediction='nowhere' is not used." in notes


def test_the_shell_s_note_names_flags(cli, project):
    result = cli("evaluate", project.store, "--engine", "duckdb", "--memory", "1GB")
    assert "Note: --engine and --memory have no effect here: a store holds only counts" in result.stderr


def test_a_job_and_its_store_s_views_cause_no_notes(tmp_path):
    keys = {"engine": "polars", "memory": "1GB", "score_digits": 3, "bins": 5, "metrics": ["f1", "roc_auc"]}
    project = Project(tmp_path, '[[gate]]\nmetric = "f1"\nmin = 0.1\n', **keys)
    project.write("a.parquet", project.make_rows(1))
    assert unused_notes(project.run) == []
    assert unused_notes(ff.query, "FROM metrics", store=project.store) == []


def test_a_report_uses_its_period_and_its_bins(tmp_path, project):
    pytest.importorskip("altair")
    options = {"period": "ts:day", "bins": 5, "score_digits": 3, "engine": "polars", "against": "old"}
    assert unused_notes(ff.report, LOG, tmp_path / "log.html", by=[], **options) == []
    assert unused_notes(ff.report, project.store, tmp_path / "store.html", by=[], period="period", bins=5) == []
