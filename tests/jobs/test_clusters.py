"""A job with `cluster`: the sums that its store keeps, and its gates."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from benchmarks.clusters import count_false_alarms
from tests.clustered_logs import clustered_log, compute_margins, f1
from tests.jobs.project import LABELS, Project, day
from tests.messages import collect_notes, collect_warnings

LOG = clustered_log(1, rows=3000).with_row_index("id").drop("score")
GATE = '[[gate]]\nname = "floor"\nmetric = "f1"\nmin = 0.1\n'
BY_COUNTRY = GATE + 'by = ["country"]\n'
KEYS = {"period": "day", "by": ["country", "age", "version"], "cluster": "user"}
METRICS = {"metrics": "f1,recall,flag_rate", "ci": 0.95}


def start(tmp_path, tail=BY_COUNTRY, log=LOG, **keys):
    """A job whose every period, and most of whose users, are in both of two files."""
    project = Project(tmp_path, tail, **KEYS | keys)
    project.write("a.parquet", log.head(2000))
    project.write("b.csv", log.tail(-2000))
    return project


def assert_as_the_log(project, by, log=LOG, where=None, **options):
    found = ff.evaluate(project.store, by=["period", *by], where=where, **METRICS)
    expected = ff.evaluate(log, by=["period=day", *by], where=where, cluster="user", **METRICS, **options)
    assert not found["f1_low"].has_nulls()
    assert_frame_equal(found, expected)


def has_intervals(store, **options):
    return ff.evaluate(store, **METRICS, **options)["f1_low"].is_not_null().to_list()


@pytest.mark.parametrize(("engine", "weight"), [("auto", None), ("duckdb", "w")])
def test_a_store_gives_what_the_log_does_for_its_gates_groupings(tmp_path, engine, weight):
    where = "version = 'v2' OR country = 'BR'"
    gates = f'{BY_COUNTRY}{GATE}by = ["age:50"]\nwhere = "{where}"\n'
    project = start(tmp_path, gates, engine=engine, weight=weight)
    verdicts = project.run().gates
    assert_as_the_log(project, [], weight=weight)
    assert_as_the_log(project, ["country"], weight=weight)
    assert_as_the_log(project, [], where="country = 'BR'", weight=weight)
    assert_as_the_log(project, ["age:50"], where=where, weight=weight)

    verdict = verdicts.filter(segment="country=BR").row(-1, named=True)
    low, _ = compute_margins(LOG.filter(day=verdict["period"], country="BR"), f1, weight=weight)
    assert verdict["possible_drop"] == pytest.approx(0.1 - verdict["value"] + low, rel=1e-5)


def test_a_store_says_what_it_cannot_give(tmp_path):
    project = start(tmp_path)
    project.run()
    assert all(has_intervals(project.store, by="country", where="period = '2020-03-02'"))
    for options in ({}, {"by": "country"}, {"by": "period,version"}, {"by": "period", "where": "age > 30"}):
        with collect_notes() as notes:
            table = ff.evaluate(project.store, **METRICS, **options)
        assert table["f1_low"].is_null().all() and table["n_clusters"].is_null().all()
        assert any("within one period" in text for text in notes)
    assert not any(has_intervals(ff.tally(project.store, by="period")))
    assert not any(has_intervals(project.store, by="period", positive=False))

    sides = {"on": "period", "baseline": "2020-03-01", "candidate": "2020-03-02", "metrics": "f1"}
    from_log = ff.compare(LOG.with_columns(period="day"), cluster="user", **sides)
    assert_frame_equal(ff.compare(project.store, **sides), from_log)
    assert ff.compare(project.store, on="version", baseline="v1")["p_value"].is_null().all()
    with pytest.raises(ff.FourfoldError, match="to judge by"):
        ff.compare(project.store, on="version", baseline="v1", max_drop=0.1)
    with pytest.raises(ff.FourfoldError, match="Search the log itself"):
        ff.find(project.store)
    page = ff.report(project.store, on="version", baseline="v1", output=tmp_path / "report.html").read_text()
    assert "within one period" in page and "got clearly worse" not in page


def test_a_gate_on_ratios_allows_for_clusters(tmp_path):
    project = start(tmp_path, '[[gate]]\nmetric = "recall"\non = "country"\nmin_ratio = 0.8\n')
    verdict = project.run().gates.row(-1, named=True)
    rows = LOG.filter(day=verdict["period"])
    reasons = [
        ff.disparity(rows, on="country", metrics="recall", summary=True, min_ratio=0.8, cluster=cluster)["reason"][0]
        for cluster in ("user", None)
    ]
    assert verdict["reason"] == reasons[0] != reasons[1]


def test_a_late_file_is_summed_with_those_before_it(tmp_path):
    project = start(tmp_path, log=LOG.head(2500))
    project.run()
    project.write("c.parquet", LOG.tail(-2500))
    project.run()
    assert_as_the_log(project, ["country"])
    assert project.is_sound()


def test_sums_outlive_the_log_until_it_has_changed_too_much(tmp_path):
    project = start(tmp_path, log=LOG.head(2500))
    project.run()
    project.remove("a.parquet", "b.csv")
    project.write("c.parquet", LOG.slice(2500, 20))
    project.run(append="2020-03-01..2020-03-03")
    assert all(has_intervals(project.store, by="period,country"))
    project.write("d.parquet", LOG.tail(-2520))
    with collect_warnings() as warnings:
        verdicts = project.run(period="2020-03-03", append="2020-03-01..2020-03-03").gates
    assert set(verdicts["verdict"]) == {"undecided"}
    assert any("expired before the others came" in text for text in warnings)
    assert any("could not check 'country=BR'" in text for text in warnings)


def test_cluster_and_gates_can_be_added_and_taken_away_with_no_rebuild(tmp_path):
    project = start(tmp_path, GATE, cluster=None)
    project.run()
    project.write_job(GATE, **KEYS | {"cluster": "usr"})
    with pytest.raises(ff.FourfoldError, match="no column 'usr'"):
        project.run()
    project.write_job(GATE, **KEYS)
    project.run()
    assert not any(has_intervals(project.store, by="period,country"))
    project.write_job(BY_COUNTRY, **KEYS)
    with pytest.raises(ff.FourfoldError, match="Run the job before a backtest"):
        project.run(backtest="3d")
    project.run()
    assert_as_the_log(project, ["country"])
    project.write_job(BY_COUNTRY, **KEYS | {"cluster": None})
    project.run()
    assert "n_clusters" not in ff.evaluate(project.store).columns
    project.remove("a.parquet", "b.csv")
    project.write_job(BY_COUNTRY, **KEYS)
    project.run()
    assert_as_the_log(project, ["country"])


def test_a_slice_keeps_its_sums_when_its_file_has_expired_and_another_gets_late_rows(tmp_path):
    project = Project(tmp_path, BY_COUNTRY, **KEYS)
    brazil, germany = LOG.filter(country="BR").head(100), LOG.filter(country="DE")
    project.write("br.parquet", brazil)
    project.write("de.parquet", germany.head(1000))
    project.run()
    project.remove("br.parquet")
    project.write("late.parquet", germany.tail(-1000))
    project.run(append="2020-03-01..2020-03-03")
    assert_as_the_log(project, ["country"], pl.concat([brazil, germany]))


@pytest.mark.parametrize("returns", [True, False])
def test_a_window_allows_for_units_that_come_back(tmp_path, returns):
    """Three nights of the same users, who fare the same, say no more than one does."""
    night = clustered_log(2, users=1500, rows=3000).drop("score")
    nights = [night.with_columns(day=day(n), user=pl.col("user") + (0 if returns else 10_000 * n)) for n in (1, 2, 3)]
    log = pl.concat(nights)
    verdict = start(tmp_path, GATE + "window = 3\n", log).run().gates.row(-1, named=True)
    assert verdict["possible_drop"] - (0.1 - verdict["value"]) == pytest.approx(compute_margins(log, f1)[0], rel=1e-5)


def test_a_key_that_turns_from_numbers_to_text_keeps_its_sums(tmp_path):
    project = Project(tmp_path, GATE + 'by = ["age"]\n', **KEYS)
    for number, age in enumerate(["0", "0.0", "1"], 1):
        project.write(f"{number}.csv", LOG.filter(day=day(number)).with_columns(age=pl.lit(age)))
        project.run()
    assert all(has_intervals(project.store, by="period,age"))


def test_late_labels_and_repeats_count_as_in_the_tallies(tmp_path):
    log = pl.concat([LOG, LOG.head(500)]).drop("label")
    project = start(tmp_path, f'{BY_COUNTRY}{LABELS}negative_after = "2d"\n', log, unique="id")
    positives = LOG.filter("label").select("id", "label")
    project.write("1.parquet", positives.head(300), under="labels")
    project.run(as_of="2020-03-04")
    project.write("2.parquet", positives.tail(-300), under="labels")
    project.run(as_of="2020-03-09")
    assert_as_the_log(project, ["country"])


def test_files_that_lack_the_id_get_no_interval_and_a_warning(tmp_path):
    project = start(tmp_path, log=LOG.filter(pl.col("day").dt.day() < 3))
    project.write("b.csv", LOG.filter(pl.col("day").dt.day() == 3), without=["user"])
    with collect_warnings() as warnings:
        project.run()
    assert has_intervals(project.store, by="period") == [True, True, False]
    project.write_job('[[gate]]\nmetric = "f1"\nmax_drop = 0.2\n', **KEYS)
    project.write("c.parquet", LOG.filter(day=day(1)).with_columns(day=day(4), prediction=~pl.col("label")))
    assert project.run().gates.filter(period=day(4))["verdict"].to_list() == ["fail"]
    assert any("is null on nearly all rows of 2020-03-03" in text for text in warnings)


def test_a_rebuild_repairs_damaged_sums(tmp_path):
    project = start(tmp_path)
    project.run()
    for path in project.store.glob("tallies/*.clusters_*"):
        path.write_bytes(b"damaged")
    with pytest.raises(ff.FourfoldError, match="damaged"):
        ff.evaluate(project.store, by="period", **METRICS)
    project.run(rebuild=True)
    assert_as_the_log(project, ["country"])


@pytest.mark.parametrize("limit", ["min = 0.1", 'on = "version"\nmin_ratio = 0.1'])
def test_a_gate_with_no_clustered_interval_must_say_that_it_does_without(tmp_path, limit):
    log = clustered_log(1)
    gate = f'[[gate]]\nmetric = "roc_auc"\n{limit}\n'
    project = start(tmp_path, gate, pl.concat([log, log]))
    with pytest.raises(ff.FourfoldError, match="give the gate cluster = false"):
        project.run()
    project.write_job(gate + "cluster = false\n", **KEYS)
    assert set(project.run().gates["verdict"]) == {"pass"}


def test_init_writes_a_job_that_runs(tmp_path, cli):
    clustered_log(1).with_columns(label=pl.when(pl.col("day").dt.day() < 3).then("label")).write_parquet(
        tmp_path / "a.parquet"
    )
    cli("init", tmp_path / "a.parquet", "-o", tmp_path / "job.toml", "--cluster", "user")
    assert (tmp_path / "job.toml").read_text().count("cluster = false") == 2
    assert ff.run(tmp_path / "job.toml").gates.height


def test_repeat_fraudsters_raise_no_false_alarms(tmp_path):
    nights = count_false_alarms(tmp_path, payments=5, nights=8, slices=100)
    assert nights.independent >= 2
    assert nights.clustered == 0
