"""The SQL of --where and name=SQL, held to DuckDB itself on every engine."""

import math
from datetime import UTC, date, datetime

import duckdb
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fourfold as ff
from tests.samples import accounts, refusal, sizes, write

LOG = pl.DataFrame(
    {
        "id": range(6),
        "i": pl.Series([7, -7, 0, 100, None, 3], dtype=pl.Int8),
        "big": [2**62 + 1, -(2**53) - 1, 0, 5, None, 10],
        "x": [2.5, -2.5, 0.0, 0.3, 1.5, None],
        "s": ["Ana", " añb ", "", "50%_x", None, "it's"],
        "b": [True, False, None, True, False, True],
        "d": [date(2026, 1, 1), date(2024, 12, 30), date(2026, 3, 29), None, date(2024, 2, 29), date(2026, 12, 31)],
        "t": [
            datetime(2026, 1, 1),
            datetime(2025, 12, 31, 23, 59, 59),
            datetime(2026, 3, 29, 1, 30),
            None,
            datetime(1969, 7, 20, 20, 17),
            datetime(2026, 6, 1, 12),
        ],
        "label": [1] * 6,
        "prediction": [1] * 6,
    }
).with_columns(z=pl.col("t").dt.replace_time_zone("UTC"), c=pl.col("s").cast(pl.Categorical))

# An entry for each kind, so that a failure says where to look. Expressions are set apart by semicolons.
LIKE_DUCKDB = {
    "arithmetic": (
        "i + 1; i - x; i * 0.5; i / 2; -i; -x; i % 3; i % -3; x % 2; i // 2; big // 3; big % 10; 2 + 3 * id; "
        "(2 + 3) * x; 3 / 10 = x; big - 1; +i; i ^ 2; mod(i, 2)"
    ),
    "comparison": (
        "i = 7; i == 7; i <> 7; i != x; x < 0.3; x <= 0.3; i > x; i >= 0; i = '7'; s < 'b'; c = 'Ana'; c > 'B'; "
        "b = true; b = 1; i IS DISTINCT FROM 7; x IS NOT DISTINCT FROM NULL; i = NULL; big = 4611686018427387905; "
        "i < 1000; c = s"
    ),
    "logic": (
        "b AND i > 0; b OR i > 0; NOT b; NOT b OR x > 0 AND i < 5; b IS TRUE; b IS NOT FALSE; s IS NULL; "
        "i IS NOT NULL; NOT i IS NULL; b AND NULL; (i > 0) = b"
    ),
    "lists": (
        "i IN (7, 3); i NOT IN (7, NULL); x IN (0.3, 2.5); s IN ('Ana', 'it''s'); c NOT IN ('Ana'); i IN (x, 7); "
        "d IN ('2026-01-01'); i BETWEEN 0 AND 7; x NOT BETWEEN -1 AND 1; i IN (7.0, 1000); b IN (true)"
    ),
    "patterns": (
        "s LIKE 'A%'; s LIKE '_a_b_'; s NOT LIKE '%a'; c ILIKE 'ana'; s NOT ILIKE '%Ñ%'; s LIKE '.%'; "
        "starts_with(s, '50%'); ends_with(c, 'a'); contains(s, '.'); contains(s, '')"
    ),
    "text": (
        "lower(s); upper(c); trim(s); length(s); s || '!'; c || i; left(s, 2); right(s, 2); substring(s, 2, 2); "
        "substr(s, 3); substring(s FROM 2 FOR 1); replace(s, 'a', '$0'); len(c); concat(s, '-', i)"
    ),
    "numbers": (
        "abs(i); abs(x); floor(x); ceil(x); round(x); round(x / 3, 2); exp(x); sqrt(abs(x)); ln(abs(x) + 1); "
        "log10(abs(x) + 1); power(x, 2); pow(2, i); isnan(x); least(i, 1); greatest(x, i, 1); round(big)"
    ),
    "choice": (
        "coalesce(i, 0); coalesce(x, i); coalesce(c, 'none'); ifnull(b, false); nullif(i, 0); nullif(s, ''); "
        "CASE WHEN i > 0 THEN 'up' WHEN i < 0 THEN 'down' END; CASE i WHEN 7 THEN 1 ELSE 0.5 END; if(b, i, 1000); "
        "coalesce(d, DATE '2000-01-01')"
    ),
    "casts": (
        "CAST(x AS INTEGER); CAST(i AS DOUBLE); i::VARCHAR; b::INT; b::TEXT; i::BOOLEAN; t::DATE; z::DATE; "
        "d::TIMESTAMP; d::VARCHAR; '5'::BIGINT + i; x::FLOAT > 1"
    ),
    "times": (
        "t >= '2026-01-01'; z >= '2026-01-01'; d = '2026-01-01'; d < t; z = t; "
        "t < TIMESTAMP '2026-03-29 01:30:01'; z > '2026-01-01 01:00:00+02:00'; "
        "d BETWEEN DATE '2026-01-01' AND '2026-06-30'; t + INTERVAL 36 HOUR; d - INTERVAL '2 days'; "
        "z - INTERVAL 1 WEEK < t; to_timestamp(id * 86400) > '1970-01-03'; "
        "epoch_ms(id * 1000) > '1970-01-01 00:00:02'"
    ),
    "parts": (
        "year(d); quarter(t); month(z); week(d); day(t); isodow(d); dayofweek(d); hour(z); minute(t); "
        "extract(year FROM t); extract(dow FROM t); date_part('month', d); date_trunc('week', t); "
        "date_trunc('quarter', d); date_trunc('hour', t); date_trunc('day', t)"
    ),
}


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return write(tmp_path_factory.mktemp("subset") / "log.parquet", LOG)


@pytest.mark.parametrize("kind", LIKE_DUCKDB)
def test_an_expression_means_what_it_does_in_duckdb(log, engine, kind):
    sqls = LIKE_DUCKDB[kind].split("; ")
    result = ff.evaluate(log, by=["id", *(f"k{place}={sql}" for place, sql in enumerate(sqls))], engine=engine)
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        expected = connection.sql(f"SELECT {', '.join(sqls)} FROM '{log}' ORDER BY id").fetchall()
    for place, sql in enumerate(sqls):
        ours, theirs = result[f"k{place}"].to_list(), [row[place] for row in expected]
        if result.schema[f"k{place}"].is_float():
            theirs = [None if value is None else pytest.approx(float(value), rel=1e-14) for value in theirs]
        assert ours == theirs, sql


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_a_filter_keeps_the_rows_that_duckdb_keeps(log, tmp_path, engine, form):
    source = log if form == "parquet" else write(tmp_path / "log.csv", LOG.write_csv())
    for where in (
        "i / 2 > 3.2",
        "i > 10",
        "i = '7' OR x = 0.3",
        "b",
        "NOT b",
        "t >= '2026-01-01'",
        "z < '2026-01-01'",
        "d <= t",
        "x > i",
        "s LIKE '%''%'",
        "x IS NULL",
        "big % 2 = 1",
    ):
        with duckdb.connect() as connection:
            connection.execute("SET TimeZone = 'UTC'")
            expected = connection.sql(f"SELECT id, 1 FROM '{log}' WHERE {where} ORDER BY id").fetchall()
        assert sizes(source, "id", where=where, engine=engine) == expected, where


def test_what_has_no_value_is_null_and_never_an_error(tmp_path, engine):
    file = write(tmp_path / "a.parquet", {"x": [0.0, float("nan"), -1.0, 4.0], "label": [1] * 4, "prediction": [1] * 4})
    for where, kept in {
        "x > 1": 1,
        "x IS NULL": 1,
        "isnan(x)": 1,
        "1 / x IS NULL": 2,
        "sqrt(x) >= 0": 2,
        "ln(x) > -9": 1,
        "label % 0 IS NULL": 4,
    }.items():
        assert accounts(file, where=where, engine=engine)[0] == kept, where


def test_an_integer_that_overflows_is_never_wrapped_round(log, engine):
    assert sizes(log, "k=i * 100", where="i = 100", engine=engine) == [(10_000, 1)]
    for sql in ("big * 4", "big + big", "-big - big - 5"):
        assert refusal(log, by=f"k={sql}", engine=engine)


def test_times_in_a_filter_are_in_the_zone_that_was_asked_for(tmp_path, engine):
    file = write(
        tmp_path / "a.parquet",
        {
            "ts": [datetime(2026, 1, 1, hour, tzinfo=UTC) for hour in (14, 15, 16)],
            "label": [1] * 3,
            "prediction": [1] * 3,
        },
    )
    for where in ("ts >= '2026-01-02'", "ts::DATE = '2026-01-02'", "hour(ts) < 5", "ts >= '2026-01-01T15:00Z'"):
        assert accounts(file, where=where, timezone="Asia/Tokyo", engine=engine)[0] == 2, where


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("i >", "is not valid SQL"),
        ("s = Ana", "no column 'Ana'"),
        ("ii > 1", "Did you mean"),
        ("i > 1; SELECT 1", "one SQL expression"),
        ("i IN (SELECT 1)", "outside the SQL"),
        ("random() < 0.5", "outside the SQL"),
        ("t > now()", "outside the SQL"),
        ("sum(i) > 1", "outside the SQL"),
        ("row_number() OVER () = 1", "outside the SQL"),
        ("s LIKE 'a' ESCAPE 'b'", "outside the SQL"),
        ("t > d + INTERVAL 1 MONTH", "outside the SQL"),
        ("s", "true or false"),
        ("i = 'seven'", "needs a number"),
        ("s > 5", "where a number is wanted"),
        ("t > 'yesterday'", "a date such as"),
        ("t > 5", "a date or a timestamp"),
        ("lower(i) = 'a'", "needs text"),
        ("(" * 500 + "b" + ")" * 500, "nested more than 40 deep"),
        ("i" + " + 1" * 50 + " > 0", "nested more than 40 deep"),
    ],
    ids=lambda text: text[:20],
)
def test_the_rest_is_refused_before_any_engine_runs(log, where, words):
    assert words in refusal(log, where=where)


def test_long_filters_are_quick_to_plan(log, engine):
    assert accounts(log, where=" OR ".join(f"i = {value}" for value in range(300)), engine=engine)[0] == 4
    assert accounts(log, where=f"i IN ({', '.join(map(str, range(3000)))})", engine=engine)[0] == 4


def test_nesting_that_would_multiply_the_work_is_refused(log):
    assert "nested" in refusal(log, where="sqrt(" * 30 + "x" + ")" * 30 + " > 0")


def _called(templates, inner):
    return st.builds(str.format, st.sampled_from(templates), inner, inner)


_ATOMS = st.sampled_from([*LOG.columns, "0", "2", "-1.5", "1e300", "NULL", "true", "'a'", "'7'", "'2026-01-01'"])
_TEMPLATES = [f"({{}} {op} {{}})" for op in ("+", "*", "/", "%", "//", "=", "<", "AND", "OR", "||", "IS DISTINCT FROM")]
_TEMPLATES += [
    f"{name}({{}})"
    for name in (
        "abs",
        "round",
        "floor",
        "sqrt",
        "exp",
        "upper",
        "length",
        "year",
        "isnan",
        "NOT ",
        "-",
        "to_timestamp",
    )
]
_TEMPLATES += [f"{name}({{}}, {{}})" for name in ("coalesce", "least", "nullif", "power", "concat")]
_TEMPLATES += [f"CAST({{}} AS {kind})" for kind in ("INT", "FLOAT", "TEXT", "DATE", "BOOLEAN")]
_TEMPLATES += ["({} IN ({}, NULL))", "if(b, {}, {})", "({} IS NULL)"]


def _outcome(log, sql, engine):
    try:
        values = ff.evaluate(log, by=["id", f"k={sql}"], engine=engine)["k"]
    except ff.FourfoldError:
        return "refused"
    return values.cast(pl.Float32).to_list() if values.dtype.is_float() else values.to_list()


@settings(max_examples=60)
@given(_called(_TEMPLATES, _ATOMS | _called(_TEMPLATES, _ATOMS)))
def test_any_expression_gives_one_answer_or_is_refused_on_both_engines(log, sql):
    assert _outcome(log, sql, "polars") == _outcome(log, sql, "duckdb")


def test_a_number_too_large_for_float32_is_infinite(engine):
    log = pl.DataFrame({"label": 1, "prediction": 1, "x": [1e300, -1e300, 0.5]})
    assert sizes(log, "k=x::FLOAT", engine=engine) == [(-math.inf, 1), (0.5, 1), (math.inf, 1)]


def test_na_is_null_among_numbers_and_times_but_not_among_countries(tmp_path, engine):
    text = "label,prediction,amount,day,country\n1,1,2.5,2026-01-31,DE\n1,1,NA,N/A,NA\n1,1,,,\n"
    file = write(tmp_path / "a.csv", text)
    for name, present in {"amount": 1, "day": 1, "country": 2}.items():
        assert accounts(file, where=f"{name} IS NOT NULL", engine=engine)[0] == present
        assert accounts(file, where=f"{name} IS NULL", engine=engine)[0] == 3 - present


def test_long_ids_stay_apart_in_a_column_with_missing_words(tmp_path, engine):
    file = write(tmp_path / "a.csv", f"label,prediction,id\n1,1,{2**53}\n1,1,{2**53 + 1}\n1,1,NA\n")
    for where in (f"id = {2**53 + 1}", f"id IN ({2**53}, 7)", f"id > {2**53}"):
        assert accounts(file, where=where, engine=engine)[0] == 1
