"""The option `last`. Expected values come from frames that are filtered by hand."""

import sqlite3
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.analysis.evaluate import evaluate_slices
from fourfold.analysis.last_periods import find_last_span
from fourfold.api.arguments import parse_call
from fourfold.options.table import EvaluateOptions
from tests.messages import collect_notes, collect_warnings


def make_log():
    """Five weeks from Monday 4 March 2024 to Sunday 7 April, with a row every half hour."""
    size = 35 * 48
    random = np.random.default_rng(0)
    score = random.random(size).round(2)
    return pl.DataFrame(
        {
            "id": range(size),
            "ts": [datetime(2024, 3, 4, tzinfo=UTC) + timedelta(minutes=30 * index) for index in range(size)],
            "country": random.choice(["BR", "DE"], size),
            "version": random.choice(["v1", "v2"], size),
            "label": (random.random(size) < score).astype(int),
            "score": score,
            "old": random.random(size).round(2),
        }
    )


LOG = make_log()
DAY = pl.col("ts").dt.date()


def between(first, last="2024-04-07", log=LOG, day=DAY):
    return log.filter(day.is_between(date.fromisoformat(first), date.fromisoformat(last)))


WEEK = between("2024-04-01")


def cells(rows):
    is_flagged, is_positive = rows["score"] >= 0.5, rows["label"] == 1
    return len(rows), (is_flagged & is_positive).sum(), (is_flagged & ~is_positive).sum()


def evaluated(log, **options):
    return ff.evaluate(log, **options).select("n", "tp", "fp").row(0)


def write_days(folder, log=LOG):
    log.with_columns(day=DAY).write_parquet(folder, partition_by="day")
    return folder


def make_store(folder, log=LOG, period="ts:day", more="", as_of="2024-04-08"):
    folder.mkdir(exist_ok=True)
    log.write_parquet(folder / "log.parquet")
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "{period}"\nby = ["country", "version"]\n{more}'
    (folder / "job.toml").write_text(job)
    ff.run(folder / "job.toml", as_of=as_of)
    return folder / "store"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return make_store(tmp_path_factory.mktemp("daily"))


COMMANDS = {
    "evaluate": (ff.evaluate, {"by": "country", "metrics": "f1,roc_auc", "ci": 0.95}),
    "models": (ff.evaluate, {"models": ["score", "old"], "metrics": "roc_auc"}),
    "cluster": (ff.evaluate, {"cluster": "unit=id % 90", "ci": 0.95}),
    "unique": (ff.evaluate, {"unique": "id"}),
    "matrix": (ff.matrix, {}),
    "curve": (ff.curve, {}),
    "threshold": (ff.threshold, {"maximize": "f1"}),
    "calibration": (ff.calibration, {}),
    "compare": (ff.compare, {"on": "version", "baseline": "v1"}),
    "paired": (ff.compare, {"score": "score", "against": "old", "metrics": "f1,roc_auc"}),
    "compared models": (ff.compare, {"models": ["score", "old"], "baseline": "old"}),
    "explain": (ff.explain, {"on": "version", "baseline": "v1", "by": "country"}),
    "find": (ff.find, {"by": "band=score > 0.5,country", "metrics": "recall"}),
    "disparity": (ff.disparity, {"on": "country"}),
    "tally": (lambda log, **options: ff.tally(log, **options).evaluate(), {"by": "country"}),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_takes_the_newest_days(name, tmp_path):
    function, options = COMMANDS[name]
    LOG.write_csv(tmp_path / "log.csv")  # Only the columns that a call needs are read from it.
    expected = function(WEEK, **options)
    assert expected.height
    assert_frame_equal(function(tmp_path / "log.csv", last="7d", **options), expected)


def test_engines_agree_on_days_hours_and_zones(engine, tmp_path):
    path = tmp_path / "log.parquet"
    LOG.write_parquet(path)
    assert evaluated(path, last="1w", engine=engine) == cells(WEEK)
    assert evaluated(path, last="5h", engine=engine) == cells(LOG.tail(10))
    assert evaluated(path, last="1mo", engine=engine) == cells(WEEK)
    in_tokyo = between("2024-04-02", "2024-04-08", day=pl.col("ts").dt.convert_time_zone("Asia/Tokyo").dt.date())
    assert evaluated(path, last="7d", timezone="Asia/Tokyo", engine=engine) == cells(in_tokyo)


def test_the_note_names_the_column_and_the_periods(cli, tmp_path):
    result = cli("evaluate", write_days(tmp_path), "--last", "7d", "--format", "json")
    assert result.rows()[0]["n"] == len(WEEK)
    assert result.stderr == "Note: --last 7d takes 2024-04-01 to 2024-04-07, by 'day'.\n"


def test_the_note_says_that_the_log_is_shorter_and_has_undated_rows():
    log = pl.concat([WEEK, LOG.head(3).with_columns(ts=pl.lit(None, LOG.schema["ts"]))])
    with collect_notes() as notes:
        assert evaluated(log, last="10d") == cells(WEEK)
    assert "begin only with 2024-04-01. Of those 10 days, 3 have no rows. Rows with no date are left out" in notes[0]


@pytest.mark.parametrize("stray", [datetime(2099, 1, 1, tzinfo=UTC), datetime(9999, 12, 31, 23, tzinfo=UTC)])
def test_a_row_in_the_future_is_not_the_newest(stray, engine):
    log = pl.concat([LOG, LOG.head(1).with_columns(ts=stray)])
    with collect_warnings() as warnings:
        assert evaluated(log, last="7d", engine=engine) == cells(WEEK)
    assert f"dated in the future: {stray.date()}" in warnings[0]
    in_tokyo = {"last": "7d", "timezone": "Asia/Tokyo", "engine": engine}
    assert evaluated(log, **in_tokyo) == evaluated(LOG, **in_tokyo)


def test_a_log_that_lies_wholly_in_the_future_has_a_newest_period():
    assert evaluated(LOG.with_columns(pl.col("ts").dt.offset_by("400y")), last="7d") == cells(WEEK)


def test_a_filter_does_not_move_the_span():
    log = LOG.filter((pl.col("country") == "DE") | (date(2024, 4, 1) > DAY))
    with pytest.raises(ff.FourfoldError, match=r"No rows pass .*country = 'BR'.* in 2024-04-01 to 2024-04-07"):
        ff.evaluate(log, last="7d", where="country = 'BR'")
    expected = cells(WEEK.filter((pl.col("country") == "BR") | (pl.col("version") == "v1")))
    assert evaluated(LOG, last="7d", where="country = 'BR' OR version = 'v1' -- either") == expected
    assert evaluated(LOG, last="7d", where=(pl.col("country") == "BR") | (pl.col("version") == "v1")) == expected


def test_as_of_ends_the_span(store):
    for log in (LOG, store):
        with collect_notes() as notes:
            assert evaluated(log, last="7d", as_of="2024-03-20", period="ts") == cells(
                between("2024-03-13", "2024-03-19")
            )
        assert not any("no effect" in note for note in notes)
    with pytest.raises(ff.FourfoldError, match="the first is 2024-03-04"):
        ff.evaluate(LOG, last="7d", as_of="2020-01-01")


def test_times_that_disagree_are_not_guessed_between():
    log = LOG.with_columns(shipped=DAY + timedelta(days=2), signup=DAY - timedelta(days=100))
    with pytest.raises(ff.FourfoldError, match="other rows by 'ts' than by 'shipped'"):
        ff.evaluate(log, last="7d")
    assert evaluated(log, last="7d", period="ts") == cells(WEEK)
    assert evaluated(log.drop("shipped"), last="7d") == cells(WEEK)
    assert ff.evaluate(log, last="7d", by="ts:day,signup:month")["n"].sum() == len(WEEK)


def test_old_partitions_are_not_opened_and_an_empty_one_is_not_the_newest(tmp_path):
    LOG.with_columns(day=DAY).drop("ts").write_parquet(tmp_path, partition_by="day")
    (tmp_path / "day=2024-03-10" / "broken.parquet").write_bytes(b"PAR1")
    (tmp_path / "day=2024-04-08").mkdir()
    LOG.drop("ts").clear().write_parquet(tmp_path / "day=2024-04-08" / "empty.parquet")
    assert evaluated(tmp_path, last="7d") == cells(WEEK)


def test_partitions_of_year_month_and_day_make_a_date(tmp_path):
    parts = {"year": DAY.dt.year(), "month": DAY.dt.strftime("%m"), "day": DAY.dt.strftime("%d")}
    LOG.with_columns(**parts).drop("ts").write_parquet(tmp_path, partition_by=list(parts))
    assert evaluated(tmp_path, last="9d") == cells(between("2024-03-30"))


def test_folders_may_name_days_by_number_or_whole_months(tmp_path):
    for name, form in (("days", "%Y%m%d"), ("months", "%Y-%m")):
        LOG.with_columns(dt=DAY.dt.strftime(form)).drop("ts").write_parquet(tmp_path / name, partition_by="dt")
    assert evaluated(tmp_path / "days", last="7d", period="dt") == cells(WEEK)
    with collect_notes() as notes:
        assert evaluated(tmp_path / "months", last="1mo") == cells(WEEK)
    assert "takes 2024-04-01 to 2024-04-30" in notes[0]
    with pytest.raises(ff.FourfoldError, match="goes by month"):
        ff.evaluate(tmp_path / "months", last="3d")


def test_tables_and_databases(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path / "delta", LOG.with_columns(day=DAY).to_arrow(), partition_by="day")
    with duckdb.connect(tmp_path / "log.duckdb") as connection:
        connection.from_arrow(LOG.to_arrow()).create("log")
    connection = sqlite3.connect(tmp_path / "log.sqlite")
    connection.execute("CREATE TABLE log (ts TEXT, label INTEGER, score REAL)")
    rows = LOG.select(pl.col("ts").dt.strftime("%F %T"), "label", "score").rows()
    connection.executemany("INSERT INTO log VALUES (?, ?, ?)", rows)
    connection.commit()
    connection.close()
    assert evaluated(tmp_path / "delta", last="7d") == cells(WEEK)
    for name in ("log.duckdb", "log.sqlite"):
        assert evaluated(tmp_path / name, table="log", last="7d") == cells(WEEK)


def test_a_table_of_counts():
    counts = ff.evaluate(LOG, by="ts:day,country", slicing="cube")
    assert evaluated(counts, from_counts=True, last="7d") == cells(WEEK)
    marked = ff.evaluate(LOG, by="ts:day").with_columns(provisional=pl.col("ts_day") > date(2024, 4, 5))
    assert evaluated(marked, from_counts=True, last="2d", require="recall > 0") == cells(
        between("2024-04-04", "2024-04-05")
    )
    with pytest.raises(ff.FourfoldError, match="goes by week"):
        ff.evaluate(ff.evaluate(LOG, by="ts:week"), from_counts=True, last="10d")


def test_a_tally():
    tally = ff.tally(LOG, by=["ts:day", "ts:week", "country"])
    assert evaluated(tally, last="3d", by=[]) == cells(between("2024-04-05"))
    with pytest.raises(ff.FourfoldError, match="none of the tally's keys"):
        ff.evaluate(tally.roll_up("country"), last="7d")


def test_a_store_gives_whole_periods(store, tmp_path):
    assert evaluated(store, last="7d") == cells(WEEK)
    assert evaluated(store, last="48h") == cells(between("2024-04-06"))
    assert evaluated(store, last="1mo") == cells(WEEK)
    weekly = make_store(tmp_path, period="ts:week")
    assert evaluated(weekly, last="7d") == cells(WEEK)
    with pytest.raises(ff.FourfoldError, match=r"no whole number of weeks.*1w.* or .*2w"):
        ff.evaluate(weekly, last="10d")
    with pytest.raises(ff.FourfoldError, match=r"no whole number of days.*1d"):
        ff.evaluate(store, last="12h")


def test_several_stores_share_one_span(tmp_path):
    stopped = between("2024-03-04", "2024-04-02").filter(country="BR")
    running = between("2024-03-30").filter(country="DE")
    stores = [make_store(tmp_path / "br", stopped), make_store(tmp_path / "de", running, period="ts:hour")]
    both = pl.concat([stopped, running])
    assert evaluated(stores, last="7d") == cells(between("2024-04-01", log=both))
    assert evaluated(stores, last="2d") == cells(between("2024-04-06", log=both))


def test_a_verdict_takes_the_newest_final_periods(tmp_path):
    LOG.filter(label=1).select("id", "label").write_parquet(tmp_path / "labels.parquet")
    late = {"labels": tmp_path / "labels.parquet", "id": "id", "negative_after": "5d", "as_of": "2024-04-08"}
    table = '[labels]\nlog = "labels.parquet"\nid = "id"\nnegative_after = "5d"\n'
    log = LOG.drop("label")
    sources = [
        (log, late),
        (make_store(tmp_path, log, more=table), {}),
        (ff.tally(log, by="ts:day", **late), {"by": []}),
    ]
    for source, options in sources:
        final = evaluated(source, last="7d", require="recall > 0", **options)
        assert final == cells(between("2024-03-27", "2024-04-02"))
        newest = evaluated(source, last="7d", require="recall > 0", include_provisional=True, **options)
        assert newest[1] == cells(WEEK)[1]


def test_an_estimate_still_learns_from_the_earlier_periods(tmp_path):
    log = LOG.with_columns(label=pl.when(date(2024, 4, 1) > DAY).then("label"))
    for source, where in ((log, "ts >= '2024-04-01'"), (make_store(tmp_path, log), "period >= '2024-04-01'")):
        estimate = ff.estimate(source, last="7d")
        assert estimate["estimated"].item() == len(WEEK)
        assert_frame_equal(estimate, ff.estimate(source, where=where))
    assert_frame_equal(
        ff.estimate(log, reference=LOG, last="7d"), ff.estimate(between("2024-04-01", log=log), reference=LOG)
    )
    with pytest.raises(ff.FourfoldError, match="Pass only one"):
        ff.estimate(log, last="7d", backtest=True)


def test_a_comparison_of_periods_is_refused_with_the_range_to_use(store):
    for log, on in ((LOG, "ts:day"), (store, "period"), (store, "ts:week")):
        with pytest.raises(ff.FourfoldError, match=r"candidate=.2024-04-01\.\.2024-04-07"):
            ff.compare(log, on=on, baseline="2024-03-04..2024-03-10", last="7d")


def test_printed_sql_names_the_periods(tmp_path):
    query = ff.sql(write_days(tmp_path), last="7d")
    assert duckdb.sql(query).pl().select("n", "tp", "fp").row(0) == cells(WEEK)
    with pytest.raises(ff.FourfoldError, match="the table is not read"):
        ff.sql(table="predictions", last="7d")


def test_what_cannot_take_it_says_why(cli, tmp_path):
    assert "a pipe does not allow" in cli("evaluate", "-", "--last", "7d", stdin=LOG.write_csv()).stderr
    with pytest.raises(ff.FourfoldError, match="stream of record batches"):
        ff.evaluate(LOG.to_arrow().to_reader(), last="7d")
    with pytest.raises(ff.FourfoldError, match="A job keeps every period"):
        make_store(tmp_path, more='last = "7d"')
    with pytest.raises(ff.FourfoldError, match="A job keeps every period"):
        ff.init(tmp_path / "log.parquet", last="7d")
    with pytest.raises(ff.FourfoldError, match="none of the log's columns"):
        ff.evaluate(LOG.drop("ts"), last="7d")
    for length in ("0d", "7", "-1d", "week"):
        with pytest.raises(ff.FourfoldError, match="a length of time"):
            ff.evaluate(LOG, last=length)


@pytest.mark.parametrize("time_unit", ["us", "ns"])
def test_a_span_can_be_moved_and_keeps_the_filter_apart(engine, time_unit, tmp_path):
    LOG.with_columns(pl.col("ts").dt.cast_time_unit(time_unit)).write_parquet(tmp_path / "log.parquet")
    options = {"last": "7d", "where": "country = 'BR'", "engine": engine}
    log, settings = parse_call(tmp_path / "log.parquet", options, EvaluateOptions)
    span = find_last_span(log, settings)
    before = span.shift_back()
    assert before.to_range() == "2024-03-25..2024-03-31"
    far_back = [(replace(before, first=date(year, 1, 1)), "2024-03-04") for year in (1, 1000)]
    for each, first in [(before, "2024-03-25"), *far_back]:
        restricted = each.restrict(span.restrict(settings))
        assert restricted.user_where == "country = 'BR'"
        table = evaluate_slices(log, restricted).table
        assert table.select("n", "tp", "fp").row(0) == cells(between(first, "2024-03-31").filter(country="BR"))
