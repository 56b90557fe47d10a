import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.samples import CELLS, clinic, random_log, refusal, with_cells, write

CLINIC_METRICS = {"accuracy": 0.97, "precision": 0.8, "recall": 8 / 9, "f1": 16 / 19}


def test_the_clinic_example_comes_out_by_every_route(tmp_path, cli, engine):
    file = write(tmp_path / "clinic.csv", clinic().write_csv())
    command = cli("evaluate", file, "--positive", "enfermo", "--engine", engine, "--format", "json")
    ill = [pl.col(name) == "enfermo" for name in ("label", "prediction")]
    macros = ", ".join(f"ff_{name}(label = 'enfermo', prediction = 'enfermo') AS \"{name}\"" for name in CLINIC_METRICS)
    for result in (
        pl.DataFrame(command.rows()),
        ff.evaluate(file, positive="enfermo", engine=engine),
        clinic().select(**{name: getattr(ff.expr, name)(*ill) for name in CLINIC_METRICS}),
        ff.query(f"SELECT {macros} FROM '{file}'"),
        duckdb.connect().sql(cli("sql", file, "--positive", "enfermo").stdout).pl(),
    ):
        assert result.select(list(CLINIC_METRICS)).row(0, named=True) == CLINIC_METRICS


def test_expressions_work_wherever_polars_takes_one():
    log = random_log(4).sort("ts").lazy()
    recall = ff.expr.recall("label", "prediction").alias("recall")
    by_country = ff.evaluate(log, by="country").select("country", "recall")
    for result in (log.group_by("country").agg(recall), log.select("country", recall.over("country")).unique()):
        assert_frame_equal(result.collect(), by_country, check_row_order=False)
    daily = log.group_by_dynamic("ts", every="1d").agg(recall).collect()
    assert daily["recall"].equals(ff.evaluate(log, by="ts:day")["recall"])


def test_compas_by_race(public_data, engine):
    """ProPublica's counts, from the notebook behind "Machine Bias"."""
    log = public_data / "compas" / "compas_two_years.csv"
    for decision in ({"score": "decile_score", "threshold": 5}, {"prediction": "high=score_text <> 'Low'"}):
        result = ff.evaluate(log, label="two_year_recid", by="race", slicing="rollup", engine=engine, **decision)
        found = {race: tuple(cells) for race, *cells in result.select("race", *CELLS).rows()}
        assert found[None] == (2035, 1282, 2681, 1216)
        assert found["African-American"] == (1369, 805, 990, 532)
        assert found["Caucasian"] == (505, 349, 1139, 461)


def test_altman_and_bland_s_liver_scans(public_data, engine):
    log = public_data / "yardstick" / "pathology.csv"
    result = ff.evaluate(
        log, label="pathology", prediction="scan", positive="abnorm", metrics="sensitivity,specificity", engine=engine
    )
    assert result.row(0) == (344, 0, 0, 231, 32, 54, 27, 231 / 258, 54 / 86)


@pytest.mark.parametrize(
    ("weight", "published"),
    [
        (None, (0.8194946, 0.8798450, 0.8485981, 0.8308931, 0.6768476)),
        ("weight", (0.8213565, 0.8739873, 0.8468549, 0.8313694, 0.6698106)),
    ],
)
def test_yardstick_s_two_class_example(public_data, engine, weight, published):
    log = public_data / "yardstick" / "two_class_example.csv"
    options = {"label": "truth", "positive": "Class1", "metrics": "precision,recall,f1,f0.5,mcc", "weight": weight}
    for decision in ({"prediction": "predicted"}, {"score": "Class1"}):
        assert ff.evaluate(log, engine=engine, **options, **decision).row(0)[7:] == pytest.approx(published, abs=5e-8)


def test_the_employment_file_by_each_of_its_keys(public_data, engine):
    log = public_data / "nannyml" / "employment_MA_reference.parquet"
    keys = "SCHL,MAR,RELP,DIS,ESP,CIT,MIG,MIL,ANC,NATIVITY,DEAR,DEYE,DREM,SEX,RAC1P,AGEP:18/65"
    result = ff.evaluate(log, label="employed", by=keys, slicing="each", engine=engine)
    assert result.group_by("slice").agg(pl.col(CELLS).sum()).select(CELLS).rows() == [(29620, 7403, 27276, 4486)] * 17
    by_sex = result.filter(slice="SEX").select("SEX", *CELLS).rows()
    assert by_sex == [("1", 14899, 2943, 13109, 2143), ("2", 14721, 4460, 14167, 2343)]


@pytest.fixture
def shops():
    cells = {"a": (1, 0, 0, 3), "b": (0, 0, 9, 0), "c": (3, 0, 1, 1), None: (1, 0, 0, 1)}
    return pl.concat(with_cells(*counts).with_columns(shop=pl.lit(shop, pl.String)) for shop, counts in cells.items())


@pytest.mark.parametrize(
    ("options", "order"),
    [
        ({}, ["a", "b", "c", None]),
        ({"sort": "recall"}, ["a", None, "c", "b"]),
        ({"sort": "-recall"}, ["c", None, "a", "b"]),
        ({"sort": "n desc", "top": 2}, ["b", "c"]),
        ({"sort": "tp,-n"}, ["b", "a", None, "c"]),
        ({"sort": "f0.5", "beta": 0.5, "min_rows": 4}, ["a", "c", "b"]),
        ({"min_rows": 10}, []),
    ],
)
def test_rows_are_filtered_then_sorted_then_limited_with_null_last(shops, options, order):
    assert ff.evaluate(shops, by="shop", **options)["shop"].to_list() == order


def test_undefined_is_null_and_a_note_says_why(shops, caplog):
    result = ff.evaluate(shops, by="shop", metrics="recall,specificity")
    assert result.select("recall", "specificity").rows() == [(0.25, None), (None, 1.0), (0.75, 1.0), (0.5, None)]
    assert caplog.messages == [
        "recall is undefined in 1 row of 4: no positives.",
        "specificity is undefined in 2 rows of 4: no negatives.",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "f1"}, "There is no option 'metric'. Use `metrics=` in its place."),
        ({"slicing": "cubes"}, "`slicing=` cannot be 'cubes'. Did you mean 'cube'?"),
        ({"engine": "pandas"}, "`engine=` cannot be 'pandas'."),
        ({"top": 0}, "`top=` takes a whole number from 1 up, not 0."),
        ({"threshold": float("nan")}, "`threshold=` takes a number, not nan."),
        ({"by": 5}, "`by=` takes some text, not 5."),
        ({"timezone": "Madrid"}, "`timezone=` takes a zone such as Europe/Madrid, not 'Madrid'."),
        ({"sort": "recal"}, "sort='recal': the result has no such column. Did you mean 'recall'?"),
        ({"label": "lable"}, "The log has no column 'lable' for `label=`. Did you mean 'label'?"),
        ({"threshold": 0.5}, "A threshold needs a score: name its column with `score=`."),
    ],
    ids=lambda value: str(value)[:25],
)
def test_a_wrong_option_says_what_is_wanted(shops, options, message):
    assert refusal(shops, **options).startswith(message)


def test_the_matrix_of_two_classes_has_all_four_cells(engine):
    result = ff.matrix(with_cells(8, 0, 89, 1, "enfermo", "sano"), positive="enfermo", engine=engine)
    assert result.columns == ["actual", "predicted", "n"]
    assert result.rows() == [
        ("enfermo", "enfermo", 8),
        ("enfermo", "sano", 1),
        ("sano", "enfermo", 0),
        ("sano", "sano", 89),
    ]


def test_the_matrix_of_each_slice_holds_evaluate_s_cells(engine):
    log, options = random_log(6), {"by": "country", "slicing": "rollup", "threshold": 0.3, "engine": engine}
    assert ff.matrix(log, **options)["n"].to_list() == [
        n for row in ff.evaluate(log, **options).select("tn", "fp", "fn", "tp").rows() for n in row
    ]


def test_the_multiclass_matrix_has_the_cells_that_occur(engine):
    log = pl.DataFrame(
        {"label": [10, 2, 2, 3, None], "prediction": [2, 2, 2, 10, 3], "w": [0.5, 1, 2, 4, 8]}, strict=False
    )
    assert ff.matrix(log, weight="w", engine=engine).rows() == [(2, 2, 2, 3.0), (3, 10, 1, 4.0), (10, 2, 1, 0.5)]
