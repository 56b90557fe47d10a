"""A job whose log is a table of counts, which is mostly written anew each night."""

from datetime import date

import polars as pl
import pytest

import fourfold as ff
from tests.count_tables import CELLS, count_by, list_cells, make_log
from tests.databases import DuckDBFile
from tests.messages import collect_warnings

LOG = make_log()
# The first night has eight days. By the second there are ten, and the labels of the second day have been corrected.
FIRST = LOG.filter(pl.col("day") < date(2020, 3, 9))
SECOND = LOG.with_columns(label=pl.col("label") ^ (pl.col("day") == date(2020, 3, 2)))
KEYS = {"period": "day", "from_counts": True}


def read_store(project):
    return ff.evaluate(project.store, by="period,country").select("period", "country", *CELLS).rows()


def test_a_rewritten_file_takes_the_place_of_its_counts(project):
    project.write_job(**KEYS)
    for log in (FIRST, SECOND):
        project.write("counts.csv", ff.evaluate(log, by="day,country,device", slicing="cube"))
        with collect_warnings() as warnings:
            ff.run(project.path, as_of=log["day"].max())
        assert (read_store(project), warnings) == (list_cells(log, "day", "country"), [])
    for counts in (project.store / "counts", ff.query("FROM counts", store=project.store)):
        result = ff.evaluate(counts, from_counts=True, by="country")
        assert result.select("country", *CELLS).rows() == list_cells(SECOND, "country")


def test_a_rebuilt_table_is_read_whole_however_old_its_corrections(project):
    database = DuckDBFile(project.folder / "warehouse.duckdb")
    database.create("counts", count_by(FIRST))
    text = ff.init(database.log, project.path, force=True, from_counts=True)
    assert 'by = ["version", "country", "device"]' in text and "lookback" not in text and "label =" not in text
    project.path.write_text(text := text[: text.index("[[gate]]")])  # Judging takes most of a run's time.
    ff.run(project.path)
    database.create("counts", count_by(SECOND))
    ff.run(project.path)
    assert read_store(project) == list_cells(SECOND, "day", "country")

    database.execute("DELETE FROM counts WHERE day < '2020-03-04'")  # Old periods age out, and the store keeps them.
    project.path.write_text(text.replace("from_counts = true", 'from_counts = true\ntotals = "none"'))
    ff.run(project.path)
    assert read_store(project) == list_cells(SECOND, "day", "country")


def test_an_export_reads_back(project):
    project.write_job(**KEYS, by=["country", "device"], export="metrics.csv")
    project.write("counts.parquet", count_by(LOG))
    ff.run(project.path)
    for by, keys in (([], []), (["device"], ["device"]), (["period", "country"], ["day", "country"])):
        result = ff.evaluate(project.folder / "metrics.csv", from_counts=True, by=by)
        assert result.select(*by, *CELLS).rows() == list_cells(LOG, *keys)


def test_gates_and_guards_judge_the_counts(project):
    gates = '[[gate]]\nmetric = "recall"\nby = ["country"]\nmin = 0.8\nwindow = 10\n[[gate]]\nmax_unscored = 0.035\n'
    project.write_job(gates, **KEYS, where="version = 'v2'")
    project.write("counts.parquet", count_by(LOG))
    verdicts = ff.run(project.path, as_of="2020-03-11").gates.filter(period=date(2020, 3, 10))
    assert verdicts.filter(verdict="fail")["segment"].to_list() == ["country=BR"]
    rows = LOG.filter(version="v2", day=date(2020, 3, 10))
    unscored = (rows["label"].is_not_null() & rows["prediction"].is_null()).mean()
    assert verdicts.filter(metric="unscored")["value"].item() == pytest.approx(unscored)


def test_totals_in_a_file_of_their_own_are_refused(project):
    project.write_job(**KEYS)
    rollup = count_by(LOG.drop_nulls("country"), "day, country", "day, ROLLUP (country)")
    project.write("a.parquet", rollup.drop_nulls("country"))
    project.write("b.parquet", rollup.filter(pl.col("country").is_null()))
    with pytest.raises(ff.FourfoldError, match='pass `totals = "null"`'):
        ff.run(project.path)
    project.write_job(**KEYS, totals="null")
    ff.run(project.path)
    assert read_store(project) == list_cells(LOG.drop_nulls("country"), "day", "country")


def test_a_grouping_that_arrives_later_is_not_added(project):
    project.write_job(**KEYS)
    cube = ff.evaluate(LOG, by="day,country,device", slicing="rollup")
    for name in ("day,country,device", "day,country"):
        project.write(f"{name}.parquet", cube.filter(slice=name))
        ff.run(project.path)
        assert read_store(project) == list_cells(LOG, "day", "country")


def test_a_delta_table_that_is_overwritten(project):
    pytest.importorskip("deltalake")
    project.write_job(**KEYS, log="table")
    for log in (FIRST, SECOND):
        table = ff.evaluate(log, by="day,country,device", slicing="rollup")
        table.write_delta(project.folder / "table", mode="overwrite", delta_write_options={"partition_by": ["slice"]})
        ff.run(project.path)
        assert read_store(project) == list_cells(log, "day", "country")


def test_a_new_file_with_the_whole_table_warns(project):
    project.write_job(**KEYS)
    project.write("monday.parquet", count_by(FIRST))
    ff.run(project.path)
    project.write("tuesday.parquet", count_by(LOG))
    with collect_warnings() as warnings:
        ff.run(project.path)
    assert "If each file holds the whole table, its rows count twice" in warnings[0]


@pytest.mark.parametrize("runs_between", [True, False])
def test_a_new_file_that_gives_a_period_again_warns(project, runs_between):
    project.write_job(**KEYS)
    project.write("monday.parquet", count_by(FIRST[100:]))
    if runs_between:
        ff.run(project.path)
    project.write("tuesday.parquet", count_by(LOG.filter(pl.col("day") >= date(2020, 3, 8))))
    with collect_warnings() as warnings:
        ff.run(project.path, as_of="2020-03-11")
    assert "tuesday.parquet' has the slices that an earlier file has of 2020-03-08," in warnings[0]


def test_late_rows_and_other_slices_add_with_no_warning(project):
    project.write_job(**KEYS)
    early, late = LOG.head(5500), LOG.tail(500)
    is_brazil = pl.col("country").eq_missing("BR")
    with collect_warnings() as warnings:
        for index, log in enumerate([early.filter(is_brazil), early.filter(~is_brazil), late]):
            project.write(f"{index}.parquet", count_by(log))
            ff.run(project.path, as_of="2020-03-11")
    assert (read_store(project), warnings) == (list_cells(LOG, "day", "country"), [])


def test_guards_need_the_columns_that_they_read(project):
    labelled = LOG.drop_nulls("label")
    project.write("counts.parquet", count_by(labelled).drop("unlabelled", "unscored"))
    text = ff.init(project.folder / "logs", project.folder / "new.toml", from_counts=True)
    assert "max_unscored" not in text and "max_unlabelled" not in text
    project.write_job(**KEYS)
    ff.run(project.path)
    with pytest.raises(ff.FourfoldError, match="has no column 'unscored'"):
        ff.evaluate(project.store, metrics="coverage")
    for gate in ('metric = "coverage"\nmin = 0.9', "max_unlabelled = 0.01", "max_unscored = 0.001"):
        project.write_job(f"[[gate]]\n{gate}", **KEYS)
        with pytest.raises(ff.FourfoldError, match="the table of counts has no column 'un"):
            ff.run(project.path)
    project.write("counts.parquet", count_by(labelled))
    verdict = ff.run(project.path, rebuild=True, as_of="2020-03-11").gates.filter(period=date(2020, 3, 10))
    assert verdict["value"].item() == pytest.approx(
        labelled.filter(day=date(2020, 3, 10))["prediction"].is_null().mean()
    )


def test_provisional_rows_are_stored_once_they_are_final(project):
    project.write_job(**KEYS)
    project.write("counts.parquet", count_by(FIRST).with_columns(provisional=True))
    with pytest.raises(ff.FourfoldError, match="marked provisional must wait"):
        ff.run(project.path)
    for last_final, log in ((8, FIRST), (10, LOG)):
        project.write("counts.parquet", count_by(LOG).with_columns(provisional=pl.col("day").dt.day() > last_final))
        ff.run(project.path)
        assert read_store(project) == list_cells(log, "day", "country")


def test_a_new_file_whose_rows_are_all_provisional_waits(project):
    project.write_job(**KEYS)
    for name, log in (("final", FIRST), ("new", LOG.filter(day=date(2020, 3, 9)))):
        project.write(f"{name}.parquet", count_by(log).with_columns(provisional=name == "new"))
        ff.run(project.path)
    assert read_store(project) == list_cells(FIRST, "day", "country")


def test_the_option_is_part_of_what_the_store_counted(project):
    project.write_job(period="day")
    project.write("log.parquet", count_by(LOG))
    with pytest.raises(ff.FourfoldError, match="pass `from_counts = true`"):
        ff.run(project.path)
    project.write("log.parquet", FIRST)
    ff.run(project.path)
    project.write("log.parquet", count_by(LOG))
    with pytest.raises(ff.FourfoldError, match="pass `from_counts = true`"):
        ff.run(project.path)
    project.write_job(**KEYS)
    with pytest.raises(ff.FourfoldError, match="from_counts was not set and is now true"):
        ff.run(project.path)
    ff.run(project.path, rebuild=True)
    assert read_store(project) == list_cells(LOG, "day", "country")
    assert "damaged" not in ff.verify(project.store)["status"]


@pytest.mark.parametrize(
    "tail",
    [
        'metrics = ["roc_auc"]',
        'unique = "age"',
        '[[gate]]\nmetric = "score_drift"\nmax = 0.1',
        '[labels]\nlog = "x"\nid = "y"',
    ],
)
def test_what_needs_rows_is_refused(project, tail):
    project.write_job(tail, **KEYS)
    project.write("counts.parquet", count_by(LOG))
    with pytest.raises(ff.FourfoldError, match="table of counts"):
        ff.run(project.path)
