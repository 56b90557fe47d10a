"""Whether two tallies counted the same thing: in adding them, and in asking one in place of its log."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

import fourfold as ff
from tests.messages import collect_notes, collect_warnings

LOG = pl.DataFrame(
    {
        "ts": [datetime(2026, 3, 2, 12, tzinfo=UTC), datetime(2026, 3, 2, 23, 30, tzinfo=UTC)],
        "amount": [50.0, 500.0],
        "w": [1.0, 2.0],
        "country": ["BR", "DE"],
        "device": ["ios", "android"],
        "label": [1, 0],
        "prediction": [1, 1],
        "score": [0.9, 0.4],
    }
)


@pytest.mark.parametrize(
    ("first", "second", "option"),
    [
        ({"by": "big=amount>100"}, {"by": "big=amount>10"}, "by"),
        ({"by": "big=country = 'BR'"}, {"by": "big=country = 'br'"}, "by"),
        ({"by": "big=amount>100"}, {"by": "big=w>5.0"}, "by"),
        ({"by": "x=amount+w"}, {"by": "x=amount+amount"}, "by"),
        ({"by": "p=ts:day"}, {"by": "p=ts:month"}, "by"),
        ({"by": "p=ts:day"}, {"by": "p=ts"}, "by"),
        ({"by": "amount:100"}, {"by": "amount:10"}, "by"),
        ({"by": "country"}, {"by": "device"}, "by"),
        ({"weight": "w"}, {"weight": "amount"}, "weight"),
        ({"weight": "w=w * 2"}, {"weight": "w"}, "weight"),
        ({"weight": "w"}, {}, "weight"),
        ({"threshold": 0.3}, {"threshold": 0.4}, "threshold"),
        ({"threshold_column": "w"}, {}, "prediction"),
        ({"positive": 1}, {"positive": 0}, "positive"),
        ({"score_digits": 3}, {}, "score_digits"),
        ({"bins": 5}, {}, "bins"),
        ({"by": "ts:day", "timezone": "Europe/Madrid"}, {"by": "ts:day"}, "timezone"),
    ],
)
def test_tallies_that_counted_different_things_do_not_add(first, second, option):
    one, other = ff.tally(LOG, **first), ff.tally(LOG, **second)
    for left, right in ((one, other), (other, one)):
        with pytest.raises(ff.FourfoldError, match=f"cannot be added: they differ in {option} ") as refused:
            left + right
        assert refused.value.option == option
    assert one != other


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"by": "big=amount>100"}, {"by": 'big = "amount" > 100'}),
        ({"by": "country,device"}, {"by": "device,country"}),
        ({"by": "ts:day"}, {"by": "ts_day=ts:day"}),
        ({"weight": "w"}, {"weight": "weight=w"}),
        ({"score": "score"}, {"threshold": 0.5}),
        ({"where": "amount > 0"}, {"where": "amount < 1000"}),
        ({"count": "one=1"}, {}),
        ({"approximate": False}, {}),
        ({"by": "country", "timezone": "Asia/Tokyo"}, {"by": "country"}),
    ],
)
def test_the_same_thing_written_another_way_adds_in_silence(first, second):
    with collect_notes() as said:
        both = ff.tally(LOG, **first) + ff.tally(LOG, **second)
    assert (both.rows, said) == (4, [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"by": "group=country"}, {"by": "group=device"}),
        ({"weight": "w"}, {"weight": "w=amount"}),
        ({"weight": "w"}, {"weight": "W"}),
        ({"by": "big=amount>100"}, {"by": "big=AMOUNT>100"}),
        ({"by": "big=amount>100"}, {"by": "big=w>100"}),
        ({"by": "big=amount>100"}, {"by": "big=amount>100.0"}),
        ({"label": "label"}, {"label": "prediction"}),
        ({"prediction": "label"}, {"prediction": "prediction"}),
        ({"threshold_column": "w"}, {"threshold_column": "amount"}),
    ],
)
def test_columns_of_other_names_add_with_a_warning(first, second):
    with collect_warnings() as warnings:
        both = ff.tally(LOG, **first) + ff.tally(LOG, **second)
    assert both.rows == 4
    assert len(warnings) == 1 and "correct only if those mean the same" in warnings[0]


def test_a_tally_is_not_taken_for_a_column_that_differs_only_in_case():
    tally = ff.tally(LOG.with_columns(Label=1 - pl.col("label")))
    with pytest.raises(ff.FourfoldError, match="counted with label='label'"):
        tally.evaluate(label="Label")


def test_a_rolled_up_tally_adds_to_one_that_was_counted_that_way():
    with collect_notes() as said:
        both = ff.tally(LOG, by="ts:day,big=amount>100").roll_up("ts:week,big") + ff.tally(
            LOG, by="ts:week,big=amount>100"
        )
    assert both.evaluate().select("ts_week", "big", "n").rows() == [
        (date(2026, 3, 2), False, 2),
        (date(2026, 3, 2), True, 2),
    ]
    assert said == []


def test_a_renamed_key_still_knows_what_it_counted():
    over_100, over_10 = (ff.tally(LOG, by=f"big=amount>{limit}").roll_up("large=big") for limit in (100, 10))
    with pytest.raises(ff.FourfoldError, match="cannot be added"):
        over_100 + over_10


@pytest.mark.parametrize("zone", ["UTC", "America/Lima"])
def test_another_zone_is_refused_by_a_tally_and_by_a_store(zone, tmp_path, cli):
    # 23:30 in UTC is the next day in Madrid.
    tally = ff.tally(LOG, by="ts:day", timezone="Europe/Madrid")
    assert tally.evaluate().height == tally.evaluate(timezone="Europe/Madrid").height == 2
    with pytest.raises(ff.FourfoldError, match="counted with timezone='Europe/Madrid'") as refused:
        tally.evaluate(timezone=zone)
    assert (refused.value.option, refused.value.value) == ("timezone", zone)

    LOG.write_parquet(tmp_path / "log.parquet")
    job = 'log = "log.parquet"\nstore = "store"\nperiod = "ts:day"\ntimezone = "Europe/Madrid"\n'
    (tmp_path / "job.toml").write_text(job)
    ff.run(tmp_path / "job.toml")
    result = cli("evaluate", tmp_path / "store", "--by", "period", "--timezone", zone)
    assert result.exit_code == 2 and "counted with --timezone Europe/Madrid" in result.stderr


def test_a_filter_on_a_tally_reads_times_in_the_zone_that_it_was_counted_in():
    tally = ff.tally(LOG, by="ts:hour", timezone="Europe/Madrid")
    assert tally.evaluate(by=[], where="ts_hour >= '2026-03-02T23:00:00Z'")["n"].item() == 1


def test_another_zone_is_accepted_where_no_count_depends_on_it():
    tally = ff.tally(LOG, by="country", timezone="Asia/Tokyo")
    assert tally.evaluate(timezone="UTC")["n"].to_list() == [1, 1]


def test_a_refusal_names_the_keys_and_says_how_to_rename_a_weight():
    by_day = ff.tally(LOG, by="ts:day")
    with pytest.raises(ff.FourfoldError, match=r'\["week=ts:week"\] in one, \["ts:week"\] in the other'):
        by_day.roll_up("week=ts_day:week") + by_day.roll_up("ts:week")
    with pytest.raises(ff.FourfoldError, match="give them one name: weight='w=amount' adds to weight='w'"):
        ff.tally(LOG, weight="w") + ff.tally(LOG, weight="amount")


def test_tallies_of_the_same_counts_are_equal_however_they_were_computed():
    assert ff.tally(LOG, by="big=amount>100") == ff.tally(LOG, by="big=amount>=101")
    assert ff.tally(LOG, weight="w") == ff.tally(LOG.rename({"w": "v"}), weight="v")
    assert ff.tally(LOG, weight="one=1") != ff.tally(LOG)


def test_the_tally_of_a_store_has_no_keys_unless_some_are_named(tmp_path):
    LOG.write_parquet(tmp_path / "log.parquet")
    (tmp_path / "job.toml").write_text('log = "log.parquet"\nstore = "store"\nperiod = "ts:day"\nby = ["country"]\n')
    ff.run(tmp_path / "job.toml")
    assert (ff.tally(tmp_path / "store") + ff.tally(LOG)).evaluate()["n"].to_list() == [4]
    assert ff.tally(tmp_path / "store", by="country").keys == ("country",)


def test_a_list_of_tallies_is_told_to_add_them():
    with pytest.raises(ff.FourfoldError, match=r"sum\(tallies\)"):
        ff.evaluate([ff.tally(LOG), ff.tally(LOG)])
