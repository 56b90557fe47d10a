import math

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import metrics as sk

import fourfold as ff
from tests.compared_logs import expand_rows, make_two_model_log, to_long_form
from tests.messages import collect_notes

WIDE = expand_rows(make_two_model_log())
LONG = to_long_form(WIDE)
FROM_COLUMNS = {"prediction": "new", "against": "old", "metrics": "f1"}
FROM_ROWS = {"on": "model", "baseline": "old", "pair_by": "request", "metrics": "f1"}


def assert_reference(result):
    row = result.row(0, named=True)
    assert (row["change"], row["change_low"], row["change_high"]) == pytest.approx((0.1514, 0.08, 0.2234), abs=5e-5)
    assert row["p_value"] == pytest.approx(0.000033, abs=5e-7)
    assert (row["verdict"], row["fixed"], row["broke"]) == ("better", 22 + 10, 2 + 5)


def make_two_scores(rows=400):
    random = np.random.default_rng(1)
    label = random.random(rows) < 0.4
    shared_noise = random.normal(size=rows)
    scores = {
        name: (1 / (1 + np.exp(0.5 - gap * label - shared_noise - random.normal(size=rows)))).round(2)
        for name, gap in (("old", 1.0), ("new", 1.6))
    }
    keys = {
        "country": pl.Series(["BR", None]).gather(random.integers(2, size=rows)),
        "age": random.integers(60, size=rows),
    }
    return pl.DataFrame({"label": label, "weight": random.uniform(0.5, 2, rows), **keys, **scores})


def test_the_paired_reference_values_come_out_of_two_columns(engine, tmp_path):
    WIDE.write_parquet(tmp_path / "log.parquet")
    assert_reference(ff.compare(tmp_path, **FROM_COLUMNS, engine=engine))
    assert_reference(ff.compare(make_two_model_log(), **FROM_COLUMNS, count="rows", engine=engine))


def test_the_paired_reference_values_come_out_of_long_form(engine, tmp_path):
    for model, dtype in (("old", pl.Int32), ("new", pl.Int64)):
        rows = LONG.filter(model=model).with_columns(pl.col("request").cast(dtype))
        rows.write_parquet(tmp_path / f"{model}.parquet")
    assert_reference(ff.compare(tmp_path, **FROM_ROWS, engine=engine))


def test_pairs_come_from_csv_where_the_models_write_their_classes_differently(tmp_path):
    words = {True: "fraud", False: "ok"}
    WIDE.with_columns(pl.col("label", "new").replace_strict(words)).write_csv(tmp_path / "wide.csv")
    assert_reference(ff.compare(tmp_path / "wide.csv", **FROM_COLUMNS, positive="fraud"))
    LONG.write_csv(tmp_path / "long.csv")
    assert_reference(ff.compare(tmp_path / "long.csv", **FROM_ROWS))


def test_two_scores_take_the_same_threshold(engine):
    scores = WIDE.with_columns((pl.col("new", "old") * 0.7).cast(pl.Float32))
    assert_reference(ff.compare(scores, score="new", against="old", threshold=0.7, metrics="f1", engine=engine))


def test_a_row_counts_only_if_both_models_predicted():
    gaps = pl.DataFrame({"label": [True, True, None], "new": [None, True, True], "old": [False, None, True]})
    with collect_notes() as notes:
        assert_reference(ff.compare(pl.concat([WIDE, gaps]), **FROM_COLUMNS))
    assert notes == ["Of 1,003 rows, 1 unlabelled and 2 unscored are left out of the metrics."]


def test_equal_weights_change_nothing():
    assert_reference(ff.compare(WIDE.with_columns(w=7.0), **FROM_COLUMNS, weight="w"))
    assert_reference(ff.compare(LONG.with_columns(w=7.0), **FROM_ROWS, weight="w"))


def test_both_forms_agree_in_every_slice_and_with_scikit_learn(engine):
    wide = make_two_scores()
    options = {
        "by": "country,age:30",
        "slicing": "each",
        "metrics": "mcc,roc_auc,average_precision",
        "weight": "weight",
    }
    columns = ff.compare(wide, score="new", against="old", engine=engine, **options)
    assert_frame_equal(
        ff.compare(to_long_form(wide, "score"), **(FROM_ROWS | options), engine=engine).drop("model"), columns
    )
    rows = wide.filter(pl.col("age") >= 30)
    expected = [
        metric(rows["label"], score, sample_weight=rows["weight"])
        for metric, score in (
            (sk.matthews_corrcoef, rows["old"] >= 0.5),
            (sk.roc_auc_score, rows["old"]),
            (sk.average_precision_score, rows["old"]),
        )
    ]
    assert columns.filter(age_bin="[30, inf)")["baseline"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("spills", [False, True])
def test_paired_delong_matches_the_textbook_form(spills, monkeypatch):
    wide = make_two_scores()
    placements = []
    for name in ("new", "old"):
        positives, negatives = (wide.filter(label=label)[name].to_numpy() for label in (True, False))
        placements.append((np.sign(positives[:, None] - negatives) + 1) / 2)
    differences = placements[0] - placements[1]
    error = math.sqrt(sum(differences.mean(axis).var(ddof=1) / differences.shape[1 - axis] for axis in (0, 1)))
    if spills:
        # The log then seems too large for Polars, and goes to DuckDB.
        monkeypatch.setattr("fourfold.engines.pair_join._POLARS_BYTES_PER_ROW", 1 << 40)
    result = ff.compare(wide, score="new", against="old", metrics="roc_auc,gini")
    assert result["change_high"].to_list() == pytest.approx(np.array([1, 2]) * (differences.mean() + 1.959964 * error))
    assert result["p_value"].to_list() == pytest.approx([math.erfc(differences.mean() / error / math.sqrt(2))] * 2)


def test_a_score_is_no_different_from_itself():
    row = ff.compare(make_two_scores(), score="new", against="new", metrics="roc_auc").row(0, named=True)
    assert (row["change"], row["p_value"], row["fixed"], row["broke"]) == (0, 1, 0, 0)


@pytest.mark.parametrize(
    ("new", "old", "p"), [("wfns", "s100b", 0.02717578), ("wfns", "ndka", 0.00514558), ("ndka", "s100b", 0.16429518)]
)
def test_asahs_published_delong_p_values(public_data, new, old, p, engine):
    options = {"label": "outcome", "positive": "Poor", "metrics": "roc_auc", "engine": engine}
    row = ff.compare(public_data / "asah/asah.csv", score=new, against=old, **options).row(0, named=True)
    assert row["p_value"] == pytest.approx(p, abs=5e-9)
    assert row["fixed"] is None  # These scores are no probabilities, and have no threshold.


def test_the_cifar_pair_fixes_380_and_breaks_266(public_data):
    old, new = (
        pl.read_csv(public_data / f"reliability/probs_{name}_c10_logits.csv") for name in ("densenet40", "resnet110")
    )
    wide = pl.DataFrame({"label": old["true_label"], "old": old["pred_label"], "new": new["pred_label"]})
    for log, options in ((wide, FROM_COLUMNS), (to_long_form(wide), FROM_ROWS)):
        result = ff.compare(log, **(options | {"metrics": "accuracy,f1", "average": "macro"}))
        assert result.select("fixed", "broke").rows() == [(380, 266)] * 2
        assert result["candidate"].to_list() == pytest.approx([0.9356, 0.9356251])
        assert result["baseline"].to_list() == pytest.approx([0.9242, 0.9239153])
        # McNemar's statistic is 114 / sqrt(646) = 4.49, whose p is 7.3e-6.
        assert 5e-6 < result["p_value"][0] < 1e-5


def test_each_candidate_has_its_own_pairs():
    third = LONG.filter(pl.col("request") < 100, model="new").with_columns(model=pl.lit("part"))
    with collect_notes() as notes:
        result = ff.compare(pl.concat([LONG, third]), **(FROM_ROWS | {"metrics": "precision"}))
    assert result.select("model", "baseline", "candidate").rows() == [("new", 60 / 85, 0.8), ("part", 1, 1)]
    assert "900 rows of old and 0 of part have no partner by request, and are left out" in notes[0]


def test_a_label_on_one_row_and_a_key_that_differs_are_noted():
    log = LONG.with_columns(label=pl.when(model="old").then("label"), host=pl.col("model") + " host")
    with collect_notes() as notes:
        result = ff.compare(log, **FROM_ROWS, by="host")
    assert_reference(result)
    assert result["host"].to_list() == ["old host"]
    assert "In 1,000 pairs only one row has a label" in notes[0]
    assert "In 1,000 pairs the two rows differ in a `by=` key" in notes[1]


def with_one_row_changed(column, value):
    """The long log, with another value in the new model's row for request 7."""
    return LONG.with_columns(pl.when(request=7, model="new").then(value).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("log", "options", "message"),
    [
        (with_one_row_changed("request", 8), {}, r"new has 2 rows for '8' \(1 repeat in all\)"),
        (with_one_row_changed("request", None), {}, "1 row of new has no id"),
        (with_one_row_changed("label", False), {}, "in 1 pair they differ, as in 'true' and 'false'"),
        (LONG.with_row_index("row"), {"pair_by": "row"}, "No row occurs under both old and new"),
        (LONG.with_row_index("w"), {"weight": "w"}, "same `weight=`"),
        (LONG, {"pair_by": "requst"}, "no column 'requst' for `pair_by=`"),
        (LONG, {"count": "request"}, "cannot go with `count=`"),
    ],
)
def test_rows_that_do_not_pair_are_refused(log, options, message, engine):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.compare(log, **(FROM_ROWS | options), engine=engine)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": "new", "against": "older"}, "no column 'older' for `against=`"),
        ({"score": "new", "against": "old", "by": "tp=age"}, "'tp' is that of a count"),
        ({"score": "new", "against": "old", "by": "gini=age", "metrics": "gini"}, "'gini' is that of a count or a"),
        ({"score": "new", "against": "age"}, "leave 0..1"),
        ({"prediction": "label", "against": "old"}, "scores rather than classes"),
        ({"prediction": "label", "score": "new", "against": "old", "metrics": "roc_auc"}, "compares two scores"),
        ({"score": "new", "against": "old", "metrics": "ece"}, "leaves out ece"),
    ],
)
def test_columns_that_do_not_pair_are_refused(options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.compare(make_two_scores(), **options)


def test_a_tally_has_no_rows_to_pair():
    with pytest.raises(ff.FourfoldError, match="holds only counts"):
        ff.compare(ff.tally(LONG, by="model"), **FROM_ROWS)
