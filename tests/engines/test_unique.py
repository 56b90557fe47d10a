"""`unique`: a log with repeats gives what the same log gives without them."""

import re
from datetime import UTC, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.inputs.formats import staged
from tests.messages import collect_notes, collect_warnings
from tests.samples import accounts, cells, random_log, refusal, sizes, write

CLEAN = random_log(3).with_columns(
    id=pl.int_range(pl.len()), old=pl.col("score").reverse(), w=pl.int_range(pl.len()) % 3 + 0.5
)
ROW = {"id": 7, "label": 1, "prediction": 1, "score": 0.9, "old": 0.5, "w": 2.0, "country": "BR", "delivered": 1}


@pytest.fixture(scope="module")
def repeated(tmp_path_factory):
    """CLEAN in files of two schemas, with 30 repeats within a file, 50 across files and 20 across schemas."""
    folder = tmp_path_factory.mktemp("repeated")
    write(folder / "a.parquet", pl.concat([CLEAN[:100], CLEAN[:30]]))
    write(folder / "b.parquet", CLEAN[50:170])
    write(folder / "c.parquet", CLEAN[150:].cast({"id": pl.String}).with_columns(delivered=1))
    return folder


def with_repeat(**changes):
    return pl.DataFrame([ROW, {**ROW, "id": 8, "label": 0}, {**ROW, **changes}])


def test_every_engine_counts_and_ranks_each_id_once(repeated, engine):
    options = {"by": "country,ts:month", "metrics": "f1,roc_auc,brier", "weight": "w", "where": "id <> '5'"}
    with collect_notes() as notes:
        found = ff.evaluate(repeated, unique="id", engine=engine, **options)
    assert_frame_equal(found, ff.evaluate(CLEAN.cast({"id": pl.String}), **options))
    assert "unique='id' left out 99 repeated rows." in notes


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (ff.matrix, {}),
        (ff.curve, {}),
        (ff.threshold, {"by": "country"}),
        (ff.calibration, {}),
        (ff.compare, {"on": "version", "baseline": 1}),
        (ff.compare, {"against": "old", "score": "score", "metrics": "f1,roc_auc"}),
        (ff.explain, {"on": "version", "baseline": 1, "by": "country"}),
        (ff.find, {"by": "country"}),
        (lambda log, **options: ff.tally(log, **options).evaluate(), {"by": "country"}),
    ],
)
def test_every_command_takes_it(repeated, function, options):
    assert_frame_equal(function(repeated, unique="id", **options), function(CLEAN, **options))


def test_a_report_counts_each_id_once_and_names_the_log_s_own_files(repeated, tmp_path):
    pytest.importorskip("altair")
    ff.report(repeated, tmp_path / "report.html", unique="id")
    page = (tmp_path / "report.html").read_text()
    assert "200 rows" in page
    assert "3 files" in page


def test_rows_are_paired_after_their_repeats_are_left_out():
    arms = pl.concat([CLEAN.with_columns(model=pl.lit("a")), CLEAN.with_columns(score="old", model=pl.lit("b"))])
    options = {"on": "model", "baseline": "a", "pair_by": "id", "score": "score", "metrics": "f1,roc_auc"}
    twice = pl.concat([arms, arms[::3]])
    assert_frame_equal(ff.compare(twice, unique=["id", "model"], **options), ff.compare(arms, **options))
    assert "has model 'a'" in refusal(twice, ff.compare, unique="id", **options)


def test_late_labels_reach_the_row_that_is_counted(engine):
    log = pl.concat([CLEAN, CLEAN[:80]]).drop("label")
    assert cells(log, labels=CLEAN["id", "label"], id="id", unique="id", engine=engine) == cells(CLEAN)


@pytest.mark.parametrize(
    ("change", "options", "expected"),
    [
        ({"label": 0}, {}, "has the label 'false' in the table, but the label 'true'"),
        ({"label": None}, {}, "has the label 'true' in the table, but the label null"),
        ({"prediction": 0}, {}, "has the prediction 'false'"),
        ({"score": 0.91}, {"score": "score"}, "has the score 0.9 in the table, but the score 0.91"),
        ({"score": 0.91}, {"metrics": "roc_auc"}, "has the score 0.9"),
        ({"w": 3.0}, {"weight": "w"}, "has the weight 2 in the table, but the weight 3"),
        ({"w": 3.0}, {"count": "w"}, "has the count 2"),
        ({"old": 0.6}, {"threshold_column": "old"}, "has the threshold 0.5"),
        (
            {"country": "DE"},
            {"threshold_table": pl.DataFrame({"country": ["BR", "DE"], "threshold": [0.1, 0.95]})},
            "has country 'BR'",
        ),
        ({"country": "DE"}, {"by": "country"}, "has country 'BR' in the table, but country 'DE'"),
        ({"delivered": 2}, {"where": "delivered = 1"}, "passes where='delivered = 1' in the table, but not in"),
        ({"old": 0.6}, {"function": ff.compare, "score": "score", "against": "old"}, "has the baseline's score 0.5"),
    ],
)
def test_repeats_that_differ_in_anything_counted_are_refused(change, options, expected):
    assert f"those of 1 id differ: '7' {expected}" in refusal(with_repeat(**change), unique="id", **options)


def test_repeats_may_differ_in_what_is_not_counted():
    assert cells(with_repeat(delivered=2, country="DE", score=0.1), unique="id") == (1, 1, 0, 0)
    assert cells(with_repeat(delivered=2), unique="id", by="delivered:0/5", where="delivered > 0") == (1, 1, 0, 0)
    assert cells(with_repeat(label=0), unique="id", where="id = 8") == (0, 1, 0, 0)


def test_a_difference_names_both_files_even_in_a_partition_that_the_filter_rules_out(tmp_path):
    for day, row_id in enumerate([7, 8, 7]):
        write(tmp_path / f"day={day}" / "a.parquet", pl.DataFrame([{**ROW, "id": row_id}]))
    message = refusal(tmp_path, unique="id", where="day = 2")
    assert re.search(r"in \S+day=2.a.parquet, but not in \S+day=0.a.parquet", message)


def test_a_row_with_no_id_is_refused_unless_it_is_filtered_out(tmp_path):
    path = write(tmp_path / "a.csv", "id,n,label,prediction\n1,1,1,1\n,1,1,1\n,1,1,1\n2,,0,0\n")
    assert f"finds none on 2 rows of {path}" in refusal(path, unique="id")
    assert "finds none on 3 rows" in refusal(path, unique="id,n")
    assert cells(path, unique="id", where="id IS NOT NULL") == (1, 0, 1, 0)


def test_a_csv_file_repeats_a_parquet_file_whatever_their_types(tmp_path):
    ids = [2**62, 2**62 + 1, 7]
    times = [datetime(2026, 1, 1, 12, tzinfo=UTC)] * 3
    typed = {"id": ids, "ts": times, "label": [True] * 3, "score": pl.Series([0.7] * 3, dtype=pl.Float32)}
    write(tmp_path / "a.parquet", pl.DataFrame(typed))
    texts = [2**62 + 1, 2**62 + 2, "7.0", "007"]
    write(tmp_path / "b.csv", "id,ts,label,score\n" + "".join(f"{i},2026-01-01T13:00:00+01:00,1,0.7\n" for i in texts))
    assert accounts(tmp_path, unique="id") == accounts(tmp_path, unique="id,ts") == (5, 0, 0)


def test_the_parts_of_an_id_do_not_run_together():
    log = pl.DataFrame({"a": ["1,2", "1", "1"], "b": ["3", "2,3", "2,3"], "label": 1, "prediction": 1})
    assert cells(log, unique=["a", "b"]) == (2, 0, 0, 0)


def test_floats_that_may_have_rounded_their_ids_are_refused():
    assert cells(with_repeat().cast({"id": pl.Float64}), unique="id") == (1, 1, 0, 0)
    assert "A float rounds ids as large" in refusal(with_repeat().with_columns(pl.col("id") + 2.0**60), unique="id")


def test_a_repeat_still_shows_how_its_file_writes_dates(tmp_path):
    write(tmp_path / "a.csv", "id,day,label,prediction\n1,2026-03-13,1,1\n")
    write(tmp_path / "b.csv", "id;day;label;prediction\n1;13/03/2026;1;1\n2;04/03/2026;1;1\n")
    assert [(str(month), n) for month, n in sizes(tmp_path, "day:month", unique="id")] == [("2026-03-01", 2)]


def test_equal_rows_of_a_large_text_file_are_not_merged_first(tmp_path, monkeypatch):
    monkeypatch.setattr(staged, "LARGE_FILE_BYTES", 0)
    path = write(tmp_path / "a.csv", "id,label,prediction\n" + "1,1,1\n2,0,1\n" * 40)
    assert cells(path, unique="id") == (1, 1, 0, 0)


def test_a_tally_is_asked_for_what_it_counted():
    once, plain = ff.tally(with_repeat(), unique="id"), ff.tally(with_repeat())
    assert cells(once, unique="id") == cells(once) == (1, 1, 0, 0)
    assert "The tally was counted with unique='id'" in refusal(once, unique="id,country")
    assert "The tally was counted without `unique=`" in refusal(plain, unique="id")
    with collect_warnings() as warnings:
        once + once
    assert "an id that is in both counts twice" in warnings[0]


def test_bad_uses_are_refused(cli, repeated):
    assert "no column 'idd' for `unique=`" in refusal(CLEAN, unique="idd")
    assert "The printed query takes no `unique=`" in refusal(repeated, ff.sql, unique="id")
    result = cli("evaluate", repeated, "--unique", "id", "--unique", "ts")
    assert "Note: --unique id,ts left out 100 repeated rows." in result.stderr
