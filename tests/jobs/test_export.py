"""A job's `export`."""

import io
import os
import re
from datetime import datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy.stats import binomtest
from sklearn import metrics as sk

import fourfold as ff
from fourfold.jobs import export_table
from tests.clustered_logs import clustered_log
from tests.jobs.project import LABELS, Project, day
from tests.messages import collect_notes, collect_warnings
from tests.sampling import first_unless_thorough
from tests.tagged_logs import draw_tags, write_in_form

NAME = "metrics.parquet"
FAILING_GATE = '[[gate]]\nmetric = "recall"\nmin = 0.99\n'
AUC = ["roc_auc", "roc_auc_low", "roc_auc_high", "roc_auc_min", "roc_auc_max"]


def start(tmp_path, tail="", **keys):
    return Project(tmp_path / "project", tail, **{"export": NAME} | keys)


def read_export(project):
    return pl.read_parquet(project.folder / NAME)


def assert_equals_evaluate(project, groupings, **options):
    """Each grouping's rows are `evaluate`'s on the store, but that keys and classes are text."""
    export = read_export(project)
    assert export["grouping"].unique(maintain_order=True).to_list() == groupings
    for grouping in groupings:
        keys = [] if grouping == "overall" else grouping.split(",")
        expected = ff.evaluate(project.store, by=["period", *keys], **{"ci": 0.95} | options)
        expected = expected.cast({name: pl.String for name in expected.columns if name in (*keys, "class")})
        rows = export.filter(grouping=grouping)
        assert_frame_equal(rows.select(expected.columns), expected)
        others = rows.drop(*expected.columns, "grouping", "provisional", "incomplete", strict=False)
        assert all(values.null_count() == rows.height for values in others)
    return export


def test_the_export_has_each_periods_metrics_by_each_grouping(tmp_path, cli):
    project = start(tmp_path, by=["country", "even=id % 2 = 0"], metrics=["recall"], beta=[2])
    rows = project.write("a.parquet", project.make_rows(1, 300) + project.make_rows(2, 300))
    project.write("b.parquet", project.make_rows(1, 10, ts=None))
    assert f"Wrote {project.folder / NAME}." in " ".join(cli("run", project.path, columns=500).stdout.split())
    groupings = ["overall", "country", "even", "country,even"]
    export = assert_equals_evaluate(project, groupings, metrics="recall,f2,roc_auc")
    assert export.columns[:5] == ["period", "grouping", "country", "even", "n"]
    assert export["period"].unique(maintain_order=True).to_list() == [day(1), day(2), None]
    totals = ff.query("SELECT sum(n + unlabelled) FROM export GROUP BY grouping", tables={"export": export})
    assert totals.to_series().to_list() == [610] * 4

    found = export.filter(period=day(2), grouping="country", country="DE").row(0, named=True)
    own = pl.DataFrame(rows[300:]).filter(country="DE").drop_nulls("label")
    assert found["recall"] == pytest.approx(sk.recall_score(own["label"], own["score"] >= 0.5))
    wilson = binomtest(found["tp"], own["label"].sum()).proportion_ci(method="wilson")
    assert (found["recall_low"], found["recall_high"]) == pytest.approx(tuple(wilson))
    assert found["roc_auc_min"] <= sk.roc_auc_score(own["label"], own["score"]) <= found["roc_auc_max"]


def test_the_job_chooses_the_groupings_and_the_level_with_no_recount(tmp_path):
    project = start(tmp_path, by=["slice=id % 2", "country"], export=None)
    project.write("a.parquet", project.make_rows(1))
    assert project.run().export is None
    counted = project.read_count_files()
    options = {"ci": 0.8, "zero_division": 0, "metrics": ["precision", "profit=10*tp-fp", "ece", "support"]}
    project.write_job(by=["country", "slice=id % 2"], export=NAME, slicing="rollup", top=1, min_rows=99, **options)
    with collect_notes() as notes:
        outcome = project.run()
    assert [text.split()[0] for text in notes if "no effect" in text] == ["`min_rows`", "`top`"]
    assert (outcome.export, outcome.files_read, project.read_count_files()) == (project.folder / NAME, 0, counted)
    options["metrics"].append("roc_auc")
    assert_equals_evaluate(project, ["overall", "country", "country,slice"], **options)


def test_the_columns_stay_the_same_from_night_to_night(tmp_path):
    project = start(tmp_path, by=["shop"])
    schemas = []
    for number, shop in enumerate(["", "7", "web"], start=1):
        (project.folder / f"logs/{number}.csv").write_text(f"ts,shop,label,score\n{day(number)},{shop},1,0.9\n")
        project.run()
        schemas.append(read_export(project).schema)
    before = read_export(project)
    assert before.filter(grouping="shop")["shop"].to_list() == [None, "7", "web"]

    project.remove("1.csv", "2.csv", "3.csv")
    (project.folder / NAME).unlink()
    project.run()
    assert_frame_equal(read_export(project), before)

    project.run(forget=f"{day(1)}..{day(3)}")
    assert read_export(project).is_empty()
    assert schemas == [read_export(project).schema] * 3


def test_late_labels_revise_a_period_and_the_flags_stay_columns(tmp_path):
    project = start(tmp_path, LABELS + 'negative_after = "2d"\n', by=[])
    for number in (1, 2, 3):
        project.write(f"{number}.parquet", project.make_rows(number, 2, score=0.9), without=["label"])
    project.write_labels("a.csv", {1: 1})
    with collect_warnings() as warnings:
        project.run(as_of=day(4))
    export = assert_equals_evaluate(project, ["overall"], metrics="precision,recall,f1,accuracy,roc_auc")
    assert export["tp", "fp", "provisional"].rows() == [(1, 1, False), (0, 0, True), (0, 0, True)] and not warnings

    project.write_labels("b.csv", {3: 1, 4: 1})
    project.remove("3.parquet")
    project.run(as_of=day(4))
    project.run(as_of=day(9))
    later = read_export(project)
    assert later.schema == export.schema and not later["provisional"].any()
    assert later["tp", "incomplete"].rows() == [(1, False), (2, False), (0, True)]


def test_weights_and_hours(tmp_path):
    project = start(tmp_path, period="ts:hour", weight="w=id / 7", metrics=["f1", "roc_auc", "log_loss", "support"])
    project.write("a.parquet", project.make_rows(1, 200))
    project.run()
    export = assert_equals_evaluate(project, ["overall", "country"], metrics="f1,roc_auc,log_loss,support")
    assert (export["period"][0], export.schema["tp"]) == (datetime(2020, 3, 1), pl.Float64)


def test_auc_outlasts_the_log_and_goes_with_the_binned_scores(tmp_path):
    project = start(tmp_path, metrics=["f1"], by=["score:0.2/0.9"], threshold=0.5)
    project.write("1.parquet", project.make_rows(1))
    project.run()
    project.remove("1.parquet")
    project.write("later/2.parquet", project.make_rows(2))
    project.run()
    export = assert_equals_evaluate(project, ["overall", "score_bin"], metrics="f1,roc_auc")
    assert export.filter(grouping="overall")["roc_auc"].count() == 2
    project.write_job(export=NAME, metrics=["f1"], by=["score:0.2/0.9"], threshold=0.5, approximate=False)
    project.run(rebuild=True)
    assert_frame_equal(read_export(project), export.drop(*AUC, "n_scored"))


def test_a_job_with_no_labels_keeps_its_columns_when_they_come(tmp_path):
    project = start(tmp_path, metrics=["flag_rate", "mean_score"])
    project.write("1.parquet", project.make_rows(1), without=["label"])
    project.run()
    schema = assert_equals_evaluate(project, ["overall", "country"], metrics="flag_rate,mean_score").schema
    project.write("2.parquet", project.make_rows(2))
    project.run()
    assert read_export(project).schema == schema and "roc_auc" not in schema


@pytest.mark.parametrize(
    "keys",
    first_unless_thorough(
        1,
        [
            {"average": "none", "score": ["0", "1", "2"]},
            {"average": "macro", "score": ["0", "1", "2"], "weight": "w"},
            {"average": "weighted", "prediction": "guess"},
        ],
    ),
)
def test_multiclass(tmp_path, keys):
    random = np.random.default_rng(0)
    log = pl.DataFrame(random.dirichlet([1, 1, 1], 90), schema=["0", "1", "2"]).with_columns(
        label=random.integers(3, size=90), guess=random.integers(3, size=90), w=random.random(90)
    )
    project = start(tmp_path, period="day", by=[], metrics=["f1", "accuracy"], **keys)
    project.write("a.parquet", log.with_columns(day=pl.Series([day(1), day(2)] * 45)))
    project.run()
    assert_equals_evaluate(project, ["overall"], metrics="f1,accuracy", average=keys["average"])


@pytest.mark.parametrize(
    ("form", "average", "metrics"),
    first_unless_thorough(
        1, [("columns", "none", "f1,roc_auc"), ("columns", "samples", "f1"), ("lists of tags", "macro", "f1")]
    ),
)
def test_multilabel(tmp_path, monkeypatch, form, average, metrics):
    monkeypatch.setattr(export_table, "_BATCH_ROWS", 1)
    truth, scores, _ = draw_tags(1, rows=100)
    log, _ = write_in_form(form, truth, scores, tmp_path)
    columns = {"label": "y_*", "score": "p_*"} if form == "columns" else {}
    project = start(tmp_path, period="day", by=[], metrics=["f1"], average=average, **columns)
    project.write("a.parquet", log.with_columns(day=pl.Series([day(1), day(2)] * 50)))
    project.run()
    assert_equals_evaluate(project, ["overall"], metrics=metrics, average=average)


def test_clusters_give_intervals_where_the_store_has_their_sums(tmp_path, monkeypatch):
    monkeypatch.setattr(export_table, "_BATCH_ROWS", 1)
    gate = '[[gate]]\nmetric = "f1"\nmin = 0.1\nby = ["country"]\n'
    project = start(tmp_path, gate, period="day", by=["country", "version"], cluster="user", metrics=["f1"])
    log = project.write("a.parquet", clustered_log(1, rows=1000))
    with collect_notes() as notes:
        project.run()
    assert any("no intervals for 'version', 'country,version'" in text for text in notes)
    groupings = ["overall", "country", "version", "country,version"]
    export = assert_equals_evaluate(project, groupings, metrics="f1,roc_auc")
    expected = ff.evaluate(log, by=["period=day", "country"], cluster="user", metrics="f1", ci=0.95)
    assert_frame_equal(export.filter(grouping="country").select(expected.columns), expected)


def test_periods_that_are_computed_apart_read_labels_as_the_whole_store_does(tmp_path, monkeypatch):
    monkeypatch.setattr(export_table, "_BATCH_ROWS", 1)
    project = start(tmp_path, by=[], positive="fraud", metrics=["precision"])
    for number, labels in enumerate([["ok", "ok"], ["fraud", "ok"], [None, None]], start=1):
        project.write(f"{number}.csv", pl.DataFrame({"ts": day(number), "label": labels, "score": [0.9, 0.6]}))
    project.run()
    export = assert_equals_evaluate(project, ["overall"], metrics="precision,roc_auc")
    assert export["precision"].to_list() == [0, 0.5, None]


def test_a_job_on_counts_exports_a_table_that_reads_back(tmp_path):
    project = start(tmp_path, period="day", from_counts=True)
    project.write("a.csv", pl.DataFrame({"day": day(1), "country": ["BR", "DE"], "tp": 3, "fp": 2, "tn": 9, "fn": 1}))
    project.run()
    assert read_export(project)["tp", "recall"].rows() == [(6, 0.75), (3, 0.75), (3, 0.75)]
    assert ff.evaluate(project.folder / NAME, from_counts=True)["tp"].item() == 6


def test_a_failed_gate_writes_it_and_a_dry_run_or_a_backtest_does_not(tmp_path):
    project = start(tmp_path, FAILING_GATE)
    project.write_day(1, recall=0.5)
    assert project.run_after(1, dry_run=True).export is None and not (project.folder / NAME).exists()
    assert project.run_after(1).failed and read_export(project)["recall"].to_list() == [0.5, 0.5]
    (project.folder / NAME).unlink()
    assert project.run_after(1, backtest="7d").export is None and not (project.folder / NAME).exists()


@pytest.mark.parametrize(
    ("name", "read"),
    first_unless_thorough(
        1,
        [
            ("a.csv", pl.read_csv),
            ("a.json", pl.read_json),
            ("a.jsonl", pl.read_ndjson),
            ("a.NDJSON", pl.read_ndjson),
            ("a.md", lambda path: pl.read_csv(path.read_bytes().replace(b" ", b""), separator="|")[1:]),
        ],
    ),
)
def test_the_extension_names_the_format(tmp_path, monkeypatch, name, read):
    monkeypatch.setenv("OUT", "..")
    project = start(tmp_path, export=f"${{OUT}}/{name}")
    project.write_day(1, recall=0.25)
    project.run()
    rows = read(tmp_path / name)["period", "grouping", "recall"].cast(pl.String).rows()
    assert rows == [("2020-03-01", "overall", "0.25"), ("2020-03-01", "country", "0.25")]


def test_an_export_in_a_bucket(tmp_path, bucket):
    project = start(tmp_path, store=f"{bucket.url}/store", export=f"{bucket.url}/store.parquet")
    project.write_day(1, recall=0.25)
    assert project.run().export == f"{bucket.url}/store.parquet"
    assert pl.read_parquet(io.BytesIO(bucket.get("store.parquet")))["recall"].to_list() == [0.25, 0.25]
    project.write_job(store=f"{bucket.url}/store/", export=f"{bucket.url.replace('s3', 's3a', 1)}/store/a.csv")
    with pytest.raises(ff.FourfoldError, match="within, the store"):
        project.run()
    project.write_job(export=f"{bucket.url}-gone/a.csv")
    with pytest.raises(ff.FourfoldError, match="bucket does not exist"):
        project.run()
    assert not project.store.exists()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_full_disk_fails_the_run_and_keeps_its_counts(tmp_path, cli):
    project = start(tmp_path, FAILING_GATE, prometheus="a.prom")
    rows = project.write_day(1, recall=0.5)
    (project.folder / NAME).symlink_to("/dev/full")
    result = cli("run", project.path, "--quiet", "--as-of", day(2))
    assert result.exit_code == 2 and "The store is up to date, but the export is not: Cannot write" in result.stderr
    assert project.holds(rows) and not (project.folder / "a.prom").exists()
    assert ff.query("SELECT status FROM history", store=project.store).item() == "error"

    (project.folder / NAME).unlink()
    outcome = project.run_after(1)
    assert (outcome.files_read, outcome.failed, read_export(project).height) == (0, True, 2)


def test_metrics_that_cannot_be_computed_fail_the_run_and_leave_the_last_export(tmp_path):
    project = start(tmp_path, metrics=["log_loss"], threshold=0.5)
    project.write_day(1)
    project.run()
    before = (project.folder / NAME).read_bytes()
    project.write_day(2, score=7.0)
    with pytest.raises(ff.FourfoldError, match=r"the export is not: .* needs probabilities"):
        project.run()
    assert (project.folder / NAME).read_bytes() == before and ff.evaluate(project.store)["n"].item() == 200


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"export": "logs/a.parquet"}, "within, the log"),
        ({"export": "logs/_out/a.md"}, "within, the log"),
        ({"export": "link/a.csv"}, "within, the log"),
        ({"export": "a.csv", "log": "."}, "within, the log"),
        ({"export": "logs/1.parquet", "log": "logs/1.parquet"}, "within, the log"),
        ({"export": "logs/a.parquet", "log": "**/*.parquet"}, "within, the log"),
        ({"export": "logs/a.csv", "log": "l*"}, "within, the log"),
        ({"export": "labels/a.csv", "tail": LABELS}, "within, the labels"),
        ({"export": "store/a.csv"}, "within, the store"),
        ({"export": "logs/../store/counts/a.parquet"}, "within, the store"),
        ({"export": "cuts.csv", "threshold_table": "cuts.csv"}, "threshold table"),
        ({"export": "a.csv", "prometheus": "a.csv"}, "for Prometheus"),
        ({"export": "missing/a.csv"}, "a folder that exists"),
        ({"export": "a.xlsx"}, "has none of .csv, .json, .jsonl"),
        ({"export": "gs://bucket/a.csv"}, "not at gs:// URLs"),
        ({"export": True}, "takes text"),
        ({"by": ["grouping=country"]}, "For `export`: The key's name 'grouping' is a column of the result"),
        ({"by": ["roc_auc_low=country"]}, "is a column of the result"),
        ({"metrics": ["grouping=tp+fp"]}, "Rename it"),
    ],
)
def test_a_wrong_export_is_refused_before_anything_is_counted(tmp_path, keys, reason):
    project = start(tmp_path, **keys)
    project.write_day(1)
    (project.folder / "link").symlink_to("logs")
    (project.folder / "cuts.csv").write_text("country,threshold\nBR,0.5\n")
    with pytest.raises(ff.FourfoldError, match=re.escape(reason)):
        project.run()
    assert not list(project.store.glob("counts/*"))


def test_a_glob_that_cannot_match_the_export_may_share_its_folder(tmp_path):
    project = start(tmp_path, log="logs/*.parquet", export="logs/a.csv")
    project.write_day(1)
    project.run()
    assert project.run().files_read == 0


def test_the_runs_summary_may_not_replace_the_export(tmp_path, cli):
    project = start(tmp_path, export="a.json")
    result = cli("run", project.path, "-o", project.folder / "a.json")
    assert result.exit_code == 2 and "is the job's export" in result.stderr
