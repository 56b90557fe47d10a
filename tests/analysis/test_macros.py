"""sql/, in plain DuckDB."""

import random
from datetime import date
from pathlib import Path
from statistics import NormalDist

import duckdb
import polars as pl
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import fourfold as ff
from tests.generated import generated_files
from tests.samples import with_cells, write

SQL = Path(__file__).parents[2] / "sql"


@pytest.fixture(scope="module")
def run():
    with duckdb.connect() as connection:
        connection.execute((SQL / "fourfold.sql").read_text())
        connection.execute("SET TimeZone = 'UTC'")
        yield lambda sql: connection.sql(sql).fetchall()


def test_generated_files_have_not_drifted():
    for path, text in generated_files().items():
        assert path.read_text("utf-8") == text, f"{path.name} is out of date: run `make generated`"
    in_package = {path for path in (SQL / "dbt").rglob("*") if path.is_file()}
    assert in_package <= set(generated_files())


def test_the_command_prints_the_file(cli):
    assert cli("sql", "--macros").stdout == (SQL / "fourfold.sql").read_text()
    assert "CREATE OR REPLACE AGGREGATE" in cli("sql", "--macros", "--dialect", "postgres").stdout


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["--by", "x"], "Leave out --by"), (["log.parquet"], "Leave out the log"), (["--dialect", "spark"], "--table")],
)
def test_the_macros_take_only_a_dialect(cli, arguments, words):
    result = cli("sql", "--macros", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr


def test_each_macro_has_a_comment(run):
    comments = dict(run("SELECT function_name, comment FROM duckdb_functions() WHERE NOT internal"))
    assert len(comments) > 400
    assert all(comments.values())
    assert "80 are caught" in comments["ff_recall"]


@pytest.mark.parametrize("level", [0.01, 0.5, 0.85, 0.86, 0.95, 0.999, 1 - 1e-9])
def test_an_interval_at_any_level(run, level):
    # With no successes, Wilson's upper end is z^2 / (n + z^2).
    z = NormalDist().inv_cdf((1 - level) / 2)
    ((interval,),) = run(f"SELECT ff_recall_ci_counts(0, 0, 0, 10, level := {level!r}::DOUBLE)")
    assert interval == {"low": 0, "high": pytest.approx(z * z / (10 + z * z), rel=1e-12)}


@pytest.mark.parametrize("seed", range(6))
def test_ranking_with_ties_and_weights_is_scikit_learns(run, seed):
    rng = random.Random(seed)
    rows = [
        (rng.random() < 0.4, rng.randrange(-seed - 1, 3 * seed) / 4, rng.randrange(4)) for _ in range(20 + 30 * seed)
    ]
    labels, scores, weights = zip(*rows, strict=True)
    calls = "ff_roc_auc(y, s), ff_average_precision(y, s), ff_roc_auc(y, s, w), ff_ap(y, s, count := w)"
    expected = [
        score(labels, scores, sample_weight=weight)
        for weight in (None, weights)
        for score in (roc_auc_score, average_precision_score)
    ]
    assert run(f"SELECT {calls} FROM (VALUES {str(rows)[1:-1]}) AS t(y, s, w)") == [pytest.approx(expected)]


@pytest.mark.parametrize(("yes", "no"), [("true", "false"), ("1", "0"), ("1", "-1"), ("1.0::FLOAT", "0.0::FLOAT")])
def test_the_cells_skip_nulls_and_are_integers(run, yes, no):
    rows = f"VALUES ({yes}, {yes}), ({no}, {yes}), ({no}, {yes}), ({yes}, {no}), (NULL, {no}), ({no}, NULL)"
    cells = run(f"SELECT ff_tp(y, p), ff_fp(y, p), ff_tn(y, p), ff_fn(y, p) FROM ({rows}) AS t(y, p)")
    assert repr(cells) == "[(1, 2, 0, 1)]"


def test_weights_and_counts(run):
    calls = "ff_tp(y, p, count := c), ff_tp(y, p, weight := w), ff_tp(y, p, w), ff_tp(y, p, weight := w, count := c)"
    rows = "FROM (VALUES (1, 1, 0.5, 3), (1, 0, 2.0, 1)) AS t(y, p, w, c)"
    assert repr(run(f"SELECT {calls} {rows}")) == "[(3, 0.5, 0.5, 1.5)]"
    assert run(f"SELECT ff_recall(y, p, count := c), ff_fbeta(y, p, 2, weight := w) {rows}") == [(0.75, 2.5 / 10.5)]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("ff_recall(2, 1)", "not 2"),
        ("ff_recall(1, 0.9)", "ff_flag"),
        ("ff_recall('fraud', 1)", "not fraud"),
        ("ff_tn(0, 7)", "not 7"),
        ("ff_recall(NULL::INT, 7)", "not 7"),
        ("ff_recall(1, 1, weight := -1)", "A weight must be"),
        ("ff_tp(1, 1, weight := NULL::DOUBLE)", "A weight must be"),
        ("ff_tp(1, 1, count := 0.5)", "A count must be"),
        ("ff_f1(y, 1) FROM (VALUES (0), (-1)) AS t(y)", "The labels hold both 0 and -1"),
        ("ff_f1(1, p) FROM (VALUES (0), (-1)) AS t(p)", "The predictions hold both 0 and -1"),
        ("ff_precision(y, p) FROM (VALUES (2, 0), (1, 1)) AS t(y, p)", "not 2"),
        ("ff_fbeta(1, 1, -1)", "Beta must be"),
        ("ff_recall(300, 1)", "not 300"),
        ("ff_recall_ci(1, 1, 95)", "A level must be"),
        ("ff_recall_ci_counts(0.5, 1, 1, 1)", "whole numbers of rows"),
        ("ff_log_loss(1, 2)", "within 0..1, not 2"),
        ("ff_f1_macro('NA', 'a')", "may mean missing, not NA"),
        ("ff_f1_macro(1, 0.25)", "scores rather than classes"),
    ],
)
def test_no_other_value_is_read_as_a_class_or_weight(run, call, words):
    with pytest.raises(duckdb.Error, match=words):
        run(f"SELECT {call}")


def test_classes_match_across_types(run):
    rows = "FROM (VALUES (true, 1, 1.0::FLOAT, '1.0'), (false, 0, 0, 'False')) AS t(a, b, c, d)"
    calls = ", ".join(f"ff_accuracy_multiclass(a, {other})" for other in "bcd")
    assert run(f"SELECT {calls} {rows}") == [(1, 1, 1)]


def test_the_flag_follows_the_threshold_rule(run):
    flags = "ff_flag(0.7::FLOAT, 0.7), ff_flag(0.7::FLOAT::DOUBLE, 0.7), ff_flag('NaN'::DOUBLE, 0.5), ff_flag(5, 5)"
    assert run(f"SELECT {flags}, ff_flag(0.5), ff_flag(NULL, 0.5)") == [(True, False, None, True, True, None)]


def test_the_macros_work_in_a_prepared_statement_and_in_a_users_macro(run):
    rows = "FROM (VALUES ('yes', 0.7), ('yes', 0.2)) AS t(y, s)"
    run(f"PREPARE recall_at AS SELECT ff_recall(y, ff_flag(s, $1)) {rows}; SELECT 1")
    assert run("EXECUTE recall_at(0.7)") == [(0.5,)]
    assert run(f"CREATE MACRO mine(y, s) AS ff_recall(y, ff_flag(s)); SELECT mine(y, s) {rows}") == [(0.5,)]


def test_the_macros_work_under_grouping_sets_and_on_no_rows(run):
    rows = "FROM (VALUES ('a', 1, 1), ('b', 1, 0)) AS t(g, y, p)"
    assert run(f"SELECT g, ff_recall(y, p) {rows} GROUP BY ROLLUP (g) ORDER BY g") == [("a", 1), ("b", 0), (None, 0.5)]
    assert run(f"SELECT ff_tp(y, p), ff_recall(y, p) {rows} WHERE false") == [(0, None)]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT g FROM t GROUP BY g HAVING ff_recall(y, p) > 0.5", [(1,)]),
        ("SELECT g FROM t GROUP BY g HAVING ff_fbeta(y, p, 2) < 0.6", [(2,)]),
        ("SELECT g, ff_tp(y, p) FROM t GROUP BY ALL HAVING ff_precision(y, p) = 1", [(2, 1)]),
        ("SELECT g, ff_recall(y, p) AS r FROM t GROUP BY g HAVING r > 0.7", [(1, 1)]),
        ("SELECT ff_recall(y, p) AS r, r * 100 FROM t WHERE g = 2", [(0.5, 50)]),
        ("SELECT ff_tp(y, p) AS a, ff_fn(y, p) AS b, a / (a + b) FROM t", [(2, 1, 2 / 3)]),
        ("SELECT g, ff_recall(y, p) AS r FROM t GROUP BY g ORDER BY abs(r - 0.6)", [(2, 0.5), (1, 1)]),
        ("SELECT g, rank() OVER (ORDER BY ff_recall(y, p)) FROM t GROUP BY g ORDER BY g", [(1, 2), (2, 1)]),
        ("SELECT g, ff_recall(y, p) AS r FROM t GROUP BY g QUALIFY row_number() OVER (ORDER BY r) = 1", [(2, 0.5)]),
        ("SELECT g FROM t GROUP BY g HAVING ff_recall_ci(y, p).low > 0.1", [(1,)]),
        ("SELECT g FROM t GROUP BY g HAVING ff_roc_auc(y, p) = 0.5 AND ff_f1_macro(y, p) < 1", [(1,)]),
        ("SELECT g, ff_auc(y, p) FROM t GROUP BY ROLLUP (g) ORDER BY g", [(1, 0.5), (2, None), (None, 1 / 3)]),
        ("SELECT ff_recall(ff, p) FROM (SELECT y AS ff, p FROM t) HAVING ff_f1(ff, p) > 0", [(2 / 3,)]),
    ],
)
def test_a_metric_can_stand_wherever_an_aggregate_can(run, query, expected):
    assert run(f"WITH t(g, y, p) AS (VALUES (1, 1, 1), (1, 0, 1), (2, 1, 0), (2, 1, 1)) {query}") == expected


def test_integer_counts_neither_wrap_nor_divide_as_integers(run):
    counts = ", ".join(f"{count}::INT" for count in (2 * 10**9, 10**9, 2 * 10**9, 10**9))
    assert run(f"SELECT ff_mcc_counts({counts})") == [(pytest.approx(1 / 3),)]


@pytest.fixture
def run_worked_query(run, tmp_path, monkeypatch):
    """Run a worked query on a small log in the demo's layout."""
    for version, cells in {"v1": (8, 2, 89, 1), "v2": (3, 1, 90, 6)}.items():
        log = with_cells(*cells).with_columns(
            model_version=pl.lit(version),
            country=pl.lit("BR"),
            score=pl.col("prediction") * 0.5 + 0.2,
            amount=pl.when(pl.col("prediction") == 1).then(10.0).otherwise(30.0),
        )
        write(tmp_path / f"fourfold-demo/day={date(2026, 1, 1)}/{version}.parquet", log)
    monkeypatch.chdir(tmp_path)
    return lambda name: run((SQL / f"{name}.sql").read_text())


def test_the_worked_query_by_slice(run_worked_query):
    assert run_worked_query("by_segment") == [
        ("v1", "BR", 8, 2, 89, 1, 0.8, 8 / 9, 20 / 23),
        ("v2", "BR", 3, 1, 90, 6, 0.75, 1 / 3, 15 / 40),
    ]


def test_the_worked_query_on_thresholds(run_worked_query):
    rows = {(version, float(threshold)): rest for version, threshold, *rest in run_worked_query("threshold_sweep")}
    assert rows["v1", 0.1] == [0.09, 1.0, 1.0]
    assert rows["v1", 0.7] == [0.8, 8 / 9, 0.1]
    assert rows["v2", 0.9] == [None, 0.0, 0.0]


def test_the_worked_query_on_money(run_worked_query):
    assert run_worked_query("money_caught") == [("v1", 80, 30, 8 / 9, 8 / 11), ("v2", 30, 180, 1 / 3, 1 / 7)]


def test_query_has_the_macros_loaded():
    assert ff.query("SELECT ff_fbeta_counts(8, 2, 89, 1, 2) AS f2").item() == 20 / 23
    with pytest.raises(ff.FourfoldError, match="ff_recal"):
        ff.query("SELECT ff_recal(1, 1)")


def test_query_has_the_macros_that_its_sql_does_not_name(tmp_path):
    with duckdb.connect(path := tmp_path / "views") as connection:
        ff.install_macros(connection)
        connection.execute("CREATE VIEW scored AS SELECT ff_brier(1, 0.5) AS brier")
    assert ff.query(f"ATTACH '{path}' AS other; FROM other.scored").item() == 0.25
    assert ff.query("FROM query('SELECT ff' || '_tp(1, 1)')").item() == 1
    assert ff.query("SELECT FF_TPR_CI(1, 1)['high']").item() == 1
