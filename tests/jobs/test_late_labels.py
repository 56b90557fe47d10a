"""Labels in their own files, in a job and in `evaluate`."""

from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.store.generations import read_manifest
from fourfold.store.storage import open_storage
from tests.jobs.project import LABELS, day

AGING = LABELS + 'negative_after = "30d"\n'
CELLS = ["tp", "fp", "tn", "fn", "unlabelled"]


def write_predictions(project, name, number, scores):
    """Predictions with the ids 10 * number, 10 * number + 1, and so on."""
    ids = [10 * number + index for index in range(len(scores))]
    rows = {"id": ids, "ts": datetime.combine(day(number), datetime.min.time()), "country": "BR", "score": scores}
    project.write(name, pl.DataFrame(rows))


def evaluate_cells(source, **options):
    return ff.evaluate(source, **options).select(CELLS).rows()


@pytest.fixture
def late(project):
    project.write_job(LABELS)
    (project.folder / "labels").mkdir()
    write_predictions(project, "1.parquet", 1, [0.9, 0.8, 0.2, 0.1])
    write_predictions(project, "2.csv", 2, [0.9, 0.1])
    return project


def test_a_late_label_updates_only_the_file_of_its_prediction(late):
    late.run()
    assert evaluate_cells(late.store, by="period") == [(0, 0, 0, 0, 4), (0, 0, 0, 0, 2)]
    late.write_labels("a.csv", {10: 1, 11: 0, 12: 1})
    outcome = late.run()
    assert (outcome.files_read, outcome.label_files_read, outcome.files_unchanged) == (1, 1, 1)
    assert evaluate_cells(late.store, by="period") == [(1, 1, 0, 1, 1), (0, 0, 0, 0, 2)]
    before = late.read_count_files()
    assert late.run().label_files_read == 0
    assert late.read_count_files() == before


def test_a_label_may_come_before_its_prediction(late):
    late.write_labels("a.parquet", {30: True})
    late.run()
    write_predictions(late, "3.parquet", 3, [0.7])
    late.run()
    assert evaluate_cells(late.store) == [(1, 0, 0, 0, 6)]


def test_equal_labels_count_once_and_conflicting_ones_are_refused(late):
    late.write_labels("a.csv", {10: "True"})
    late.write_labels("b.parquet", {10: 1})
    late.run()
    assert evaluate_cells(late.store) == [(1, 0, 0, 0, 5)]
    late.write_labels("c.parquet", {10: False})
    with pytest.raises(ff.FourfoldError, match=r"conflict for 1 id: '10'.*order_by"):
        late.run()
    assert evaluate_cells(late.store) == [(1, 0, 0, 0, 5)]


def test_the_latest_label_wins_by_order_by_and_not_by_arrival(late):
    late.write_job(LABELS + 'order_by = "at"\n')
    late.write_labels("a.csv", {10: 1, 11: 1}, at=["2020-04-09", "2020-04-01"])
    late.run()
    late.write_labels("b.parquet", {10: 0, 11: 0}, at=[datetime(2020, 4, 5)] * 2)
    late.run()
    assert evaluate_cells(late.store) == [(1, 1, 0, 0, 4)]
    late.write_labels("c.csv", {10: 0}, at=["2020-04-09"])
    with pytest.raises(ff.FourfoldError, match="neither is the latest"):
        late.run()


def test_a_rewritten_label_file_withdraws_labels_and_an_expired_one_does_not(late):
    late.write_labels("a.csv", {10: 1, 20: 1})
    late.run()
    late.write_labels("a.csv", {10: 1})
    late.run()
    assert evaluate_cells(late.store) == [(1, 0, 0, 0, 5)]
    late.remove("a.csv", under="labels")
    late.write_labels("b.csv", {11: 0})
    late.run(rebuild=True)
    assert evaluate_cells(late.store) == [(1, 1, 0, 0, 4)]
    late.write_labels("c.csv", {10: 0})
    late.run()
    assert evaluate_cells(late.store) == [(0, 2, 0, 0, 4)]
    late.remove("c.csv", under="labels")
    late.run(rebuild=True)
    assert evaluate_cells(late.store) == [(0, 2, 0, 0, 4)]


def test_labels_of_expired_or_unknown_predictions_are_noted_and_change_nothing(late, cli):
    late.write_labels("a.csv", {10: 1})
    late.run()
    late.remove("1.parquet")
    late.remove("a.csv", under="labels")
    late.write_labels("b.csv", {11: 1, 999: 0, 21: 0})
    assert "2 labels matched no prediction" in cli("run", late.path).stderr
    assert evaluate_cells(late.store, by="period") == [(1, 0, 0, 0, 3), (0, 0, 1, 0, 1)]
    assert len(read_manifest(open_storage(late.store)).label_copies) == 1  # The first has no predictions left.


def test_labels_outside_a_window_are_taken_by_the_next_run(late):
    late.run()
    late.write_labels("a.csv", {10: 1, 20: 1})
    late.run(since=day(2))
    assert evaluate_cells(late.store) == [(1, 0, 0, 0, 5)]
    late.run()
    assert evaluate_cells(late.store) == [(2, 0, 0, 0, 4)]


def test_rows_turn_negative_as_they_age_and_younger_periods_are_marked(late, cli):
    late.write_job(AGING + '[[gate]]\nmetric = "precision"\nmin = 0.1\n')
    late.write("chargebacks.csv", pl.DataFrame({"id": [10, 20]}), under="labels")
    outcome = late.run(as_of="2020-04-01")
    assert outcome.provisional == ("2020-03-02",)
    assert outcome.gates["period"].to_list() == [day(1)]
    table = ff.evaluate(late.store, by="period")
    assert table.select(*CELLS, "provisional").rows() == [(1, 1, 2, 0, 0, False), (1, 0, 0, 0, 1, True)]
    joined = {"labels": late.folder / "labels", "id": "id", "negative_after": "30d", "as_of": "2020-04-01"}
    assert_frame_equal(ff.evaluate(late.folder / "logs", by="ts:day", **joined).rename({"ts_day": "period"}), table)
    assert ff.evaluate(late.store, by="period:month")["provisional"].to_list() == [True]
    assert pl.read_parquet(late.store / "counts/*.parquet")["provisional"].to_list() == [False, True]
    for view in ("counts", "metrics"):
        assert ff.query(f"SELECT period FROM {view} WHERE provisional", store=late.store).item() == day(2)
    assert "provisional" in cli("evaluate", late.store).stderr
    assert "provisional" not in cli("evaluate", late.store, "--where", "period < '2020-03-02'").stderr

    late.remove("2.csv")
    assert late.run(as_of="2020-04-02").files_read == 0
    assert "provisional" not in ff.evaluate(late.store, by="period").columns
    assert evaluate_cells(late.store) == [(2, 1, 3, 0, 0)]
    assert pl.read_parquet(late.store / "counts/*.parquet")["tn"].sum() == 3


def test_aging_works_where_only_the_positive_class_has_a_name(late, engine):
    late.write_labels("a.csv", {10: "chargeback"})
    late.write_job(AGING, positive="chargeback", engine=engine)
    late.run()
    options = {"labels": late.folder / "labels", "id": "id", "negative_after": "30d", "period": "ts:day"}
    assert evaluate_cells(late.store) == evaluate_cells(
        late.folder / "logs", positive="chargeback", engine=engine, **options
    )
    assert evaluate_cells(late.store) == [(1, 2, 3, 0, 0)]


def test_evaluate_joins_frames_without_multiplying_rows(engine):
    log = pl.DataFrame({"id": ["a", "b", "b", "c", None], "g": [1, 1, 2, 2, 2], "score": [0.9, 0.4, 0.6, 0.1, 0.9]})
    labels = pl.DataFrame({"id": ["a", "a", "b", None, "z"], "outcome": ["bad", "bad", "ok", "bad", "ok"]})
    options = {"labels": labels, "id": "id", "engine": engine, "label": "y=outcome = 'bad'"}
    assert evaluate_cells(log, by="g", **options) == [(1, 0, 1, 0, 0), (0, 1, 0, 0, 2)]
    assert ff.evaluate(log, metrics="roc_auc", **options)["roc_auc"].item() == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--labels", "LABELS"], "--labels needs --id"),
        (["--id", "id"], "--id goes with --labels"),
        (["--labels", "LABELS", "--id", "ts"], "label files have no column 'ts'"),
        (["--labels", "LABELS", "--id", "id", "--negative-after", "soon"], "a length of time"),
    ],
)
def test_a_join_that_cannot_work_says_why(late, cli, options, message):
    late.write_labels("a.csv", {10: 1})
    options = [late.folder / "labels" if option == "LABELS" else option for option in options]
    result = cli("evaluate", late.folder / "logs", *options)
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("answers", [[True, False], [1, 0], ["yes", "No"]])
def test_a_list_of_ids_with_a_column_that_says_no_is_not_all_positive(late, answers):
    late.write("a.parquet", pl.DataFrame({"id": [10, 11], "is_fraud": answers}), under="labels")
    joined = {"labels": late.folder / "labels", "id": "id", "negative_after": "1d"}
    with pytest.raises(ff.FourfoldError, match="'is_fraud' holds false or 0"):
        ff.evaluate(late.folder / "logs", **joined)
    for label, positives in (("is_fraud", 1), ("label=true", 2)):
        result = ff.evaluate(late.folder / "logs", label=label, **joined)
        assert (result["tp"] + result["fn"]).item() == positives


def test_a_period_that_waits_for_labels_cannot_pass_a_gate(late):
    late.write_job(AGING)
    late.write("chargebacks.csv", pl.DataFrame({"id": [10, 20]}), under="labels")
    late.run(as_of="2020-04-01")
    with pytest.raises(ff.FourfoldError, match="still waits for labels counts only with include_provisional"):
        ff.compare(late.store, on="period", baseline="2020-03-01", metrics="precision", max_drop=0.02)


def test_a_score_for_each_class_makes_the_join_multiclass():
    log = pl.DataFrame({"id": [1], "ts": datetime(2020, 3, 1), "cat": 0.9, "dog": 0.1})
    options = {"score": ["cat", "dog"], "id": "id"}
    with pytest.raises(ff.FourfoldError, match="labels conflict"):
        ff.evaluate(log, labels=pl.DataFrame({"id": 1, "label": ["cat", "Cat"]}), **options)
    with pytest.raises(ff.FourfoldError, match="needs a negative class"):
        ff.evaluate(log, labels=pl.DataFrame({"id": [1], "label": "cat"}), negative_after="1d", **options)


def test_one_label_written_in_several_ways_is_no_conflict():
    log = pl.DataFrame({"id": [1], "score": 0.9})
    labels = pl.DataFrame({"id": 1, "label": ["1", "1.0", " Yes"]})
    assert ff.evaluate(log, labels=labels, id="id")["tp"].item() == 1
