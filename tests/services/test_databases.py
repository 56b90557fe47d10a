"""A table gives the answers that its rows give as a frame, on a DuckDB file, on PostgreSQL and on a SQLite file."""

from datetime import UTC, date, datetime

import polars as pl
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import fourfold as ff
from tests.databases import DuckDBFile, Postgres, SQLiteFile, quote
from tests.every_system import assert_same, questions
from tests.messages import collect_notes
from tests.samples import cells, clinic, refusal, sizes, with_cells

pytestmark = pytest.mark.xdist_group("postgres")

POSTGRES = pytest.param("postgres", marks=pytest.mark.service)
only_counting_databases = pytest.mark.parametrize("database", ["duckdb", POSTGRES], indirect=True)


@pytest.fixture(scope="module", params=["duckdb", POSTGRES, "sqlite"])
def database(request, tmp_path_factory, log):
    if request.param == "postgres":
        database = Postgres(request.getfixturevalue("postgres"))
    else:
        file_class = DuckDBFile if request.param == "duckdb" else SQLiteFile
        database = file_class(tmp_path_factory.mktemp("database") / "it's a [file] #1.db")
    database.create("awkward", log.with_row_index("id").cast({"id": pl.Int32, "version": pl.Int16}))
    return database


@only_counting_databases
@questions
def test_the_database_agrees_with_polars(database, log, options):
    assert_same(ff.evaluate(database.log, table="awkward", **options), ff.evaluate(log, engine="polars", **options))


@pytest.mark.parametrize("engine", ["auto", "polars", "duckdb"])
def test_every_engine_gives_scikit_learns_figures(database, log, engine):
    options = {"by": ["moment:day"], "timezone": "Asia/Kolkata", "metrics": "f1,roc_auc", "engine": engine}
    result = ff.evaluate(database.log, table="awkward", **options)
    rows = log.drop_nulls("label").with_columns(day=pl.col("moment").dt.convert_time_zone("Asia/Kolkata").dt.date())
    assert result["moment_day"].to_list() == sorted(set(rows["day"]))
    for day, f1, auc in result.select("moment_day", "f1", "roc_auc").rows():
        decided, scored = (rows.filter(day=day).fill_nan(None).drop_nulls(name) for name in ("prediction", "score"))
        assert f1 == pytest.approx(f1_score(decided["label"], decided["prediction"]))
        assert auc == pytest.approx(roc_auc_score(scored["label"], scored["score"]))


ARMS = {"on": "version", "baseline": 1, "candidate": 2}
CALLS = {
    "matrix": lambda log, **own: ff.matrix(log, label="animal", prediction="guess", **own),
    "curve": lambda log, **own: ff.curve(log, score="score", by="version", all_thresholds=True, **own),
    "threshold": lambda log, **own: ff.threshold(log, score="score", cost_fn="amount", cost_fp=1, **own),
    "calibration": lambda log, **own: ff.calibration(log, score="score", **own),
    "binned": lambda log, **own: ff.evaluate(log, score="logit", metrics="roc_auc", approximate=True, **own),
    "compare": lambda log, **own: ff.compare(log, metrics="f1,roc_auc", **ARMS, **own),
    "paired": lambda log, **own: ff.compare(log, score="cat", against="dog", metrics="f1,roc_auc", **own),
    "models": lambda log, **own: ff.evaluate(log, models="cat,dog", metrics="f1,ap", **own),
    "explain": lambda log, **own: ff.explain(log, by="country", **ARMS, **own),
    "find": lambda log, **own: ff.find(log, by="country,version", **own),
    "disparity": lambda log, **own: ff.disparity(log, on="country", **own),
    "estimate": lambda log, **own: ff.estimate(log, score="score", by="version", **own),
    "clusters": lambda log, **own: ff.evaluate(log, cluster="unit=id % 40", ci=0.95, **own),
    "tally": lambda log, **own: ff.tally(log, by="country", **own).evaluate(metrics="f1,roc_auc,ece"),
    "tags": lambda log, **own: ff.evaluate(log, label="label,prediction", score="cat,dog", classes="a,b", **own),
    "text order": lambda log, **own: ff.evaluate(log, where="country < 'a' OR lower(country) = 'é'", **own),
    "expression": lambda log, **own: ff.evaluate(log, where=pl.col("version") > 1, **own),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_command_reads_a_table(database, log, call):
    assert_same(call(database.log, table="awkward"), call(log.with_row_index("id")))


def test_a_report_names_the_table_and_chooses_its_keys(database, tmp_path, cli):
    result = cli("report", database.log, "--table", "awkward", "--output", tmp_path / "page.html")
    assert result.exit_code == 0, result.stderr
    page = (tmp_path / "page.html").read_text()
    assert "--table awkward" in page and "--by" in page and "all negative" in page


@only_counting_databases
def test_the_printed_query_is_in_the_databases_own_dialect(database):
    database.create('"Clinic"', clinic())
    query = ff.sql(database.log, table="clinic", positive="enfermo")
    database.execute(f"CREATE TABLE printed AS SELECT tp = 8 AND fn = 1 AS label, TRUE AS prediction FROM ({query}) q")
    assert cells(database.log, table="printed") == (1, 0, 0, 0)


@only_counting_databases
def test_only_counts_leave_the_database(database, monkeypatch):
    from fourfold.inputs.databases.duckdb_database import DuckDBDatabase
    from fourfold.inputs.databases.postgres_database import PostgresDatabase

    heights = []
    for own in (DuckDBDatabase, PostgresDatabase):

        def fetch(self, sql, fetch=own.fetch):
            result = fetch(self, sql)
            heights.append(result.height)
            return result

        monkeypatch.setattr(own, "fetch", fetch)
        monkeypatch.setattr(own, "copy_columns", None)
    ff.evaluate(database.log, table="awkward", score="score", metrics="f1,roc_auc", unique="id")
    assert 0 < max(heights) < 20


def test_a_repeated_id_counts_once(database):
    rows = with_cells(2, 1, 3, 1).with_columns(id=pl.int_range(7))
    database.create("repeated", pl.concat([rows, rows[:3]]))
    assert cells(database.log, table="repeated", unique="id") == (2, 1, 3, 1)


def test_labels_may_be_in_another_table_or_in_a_file(database, tmp_path):
    rows = pl.DataFrame({"id": [1, 2, 3], "prediction": [1, 1, 0]})
    labels = pl.DataFrame({"id": [1, 2, 2, 3], "label": [1, 1, 0, 1], "at": [1, 1, 2, 1], "audited": [True] * 4})
    database.create("scored", rows)
    database.create("outcomes", labels)
    labels.write_csv(tmp_path / "labels.csv")
    options = {"id": "id", "order_by": "at", "by": "audited"}
    assert cells(database.log, table="scored", label_table="outcomes", **options) == (1, 1, 0, 1)
    assert cells(database.log, table="scored", labels=tmp_path / "labels.csv", **options) == (1, 1, 0, 1)
    assert cells(rows, labels=database.log, label_table="outcomes", **options) == (1, 1, 0, 1)
    assert "conflict" in refusal(database.log, table="scored", label_table="outcomes", id="id")


def test_the_reference_may_be_another_table(database, log):
    database.create("waiting", log.select("score", "version"))
    found = ff.estimate(database.log, table="waiting", reference_table="awkward", score="score")
    assert_same(found, ff.estimate(log.select("score"), reference=log, score="score"))


@pytest.mark.parametrize("name", ["select", "My Table", 'x"; DROP TABLE awkward; --', "a.b", "100% é"])
def test_any_name_is_only_a_name(database, name):
    database.create(quote(name), with_cells(1, 2, 3, 4).with_columns(pl.lit("x").alias(name)))
    assert cells(database.log, table=name, where=f"{quote(name)} = 'x'") == (1, 2, 3, 4)
    assert "has no table" in refusal(database.log, table=f"{name}; SELECT 1")


def test_a_table_must_be_named_among_several(database):
    database.create("another", with_cells(1, 1, 1, 1))
    assert "'another', 'awkward'" in refusal(database.log) and "Name one with `table=`" in refusal(database.log)
    assert "Did you mean 'awkward'?" in refusal(database.log, table="akward")
    assert "Give it alone" in refusal([database.log] * 2)


@only_counting_databases
def test_a_name_may_have_a_schema(database):
    database.execute("CREATE SCHEMA north; CREATE SCHEMA south")
    database.create("north.shop", with_cells(1, 0, 0, 0))
    assert cells(database.log, table="shop") == (1, 0, 0, 0)
    database.create("south.shop", with_cells(0, 1, 0, 0))
    assert cells(database.log, table='"south".SHOP') == (0, 1, 0, 0)
    assert "could be any of" in refusal(database.log, table="shop")


@pytest.mark.parametrize(
    ("texts", "days"),
    [
        (["2026-03-01", "2026-03-02 23:59:59.5", "NA"], [1, 2, None]),
        (["2026-03-01T23:30:00-0130", "2026-03-02T00:30:00+01:00", "2026-03-03T00:00:00Z"], [2, 1, 3]),
        (["13 Mar 2026 1:05 PM", "2 March 2026", "14/03/2026"], [13, 2, 14]),
    ],
)
def test_times_and_numbers_may_be_text(database, texts, days):
    rows = pl.DataFrame({"ts": texts, "score": ["70%", "0,2", "NA"], "label": [1, 1, 1]})
    result = ff.evaluate(database.log, table=database.create("texts", rows), by="ts:day", threshold=0.7)
    expected = zip([day and date(2026, 3, day) for day in days], [1, 0, 0], [0, 1, 0], strict=True)
    assert set(result.select("ts_day", "tp", "fn").rows()) == set(expected)


@only_counting_databases
@pytest.mark.parametrize("engine", ["auto", "polars"])
def test_the_databases_own_types(database, engine):
    ids = ["12345678901234567890123", "12345678901234567890124"]
    database.execute(f"""
        DROP TABLE IF EXISTS typed_rows; DROP TYPE IF EXISTS verdict; CREATE TYPE verdict AS ENUM ('ok', 'fraud');
        CREATE TABLE typed_rows (
            label verdict, score numeric(3, 2), id numeric(30, 0), shop uuid, at_time time, output json,
            scores real[], tags varchar[], guesses varchar[], moment timestamptz
        );
        INSERT INTO typed_rows VALUES
            ('fraud', 0.7, {ids[0]}, '80000000-0000-0000-0000-000000000001', '10:00', '{{"p": 0.9}}',
                ARRAY[0.3, 0.7], ARRAY['a', 'b'], ARRAY['a'], '2026-03-01 23:30:00-01'),
            ('ok', 0.69, {ids[1]}, NULL, '10:00', '{{"p": 0.8}}',
                ARRAY[0.9, 0.1], ARRAY['b'], ARRAY['b', NULL], '2026-03-01 23:30:00+00')
    """)
    options = {"table": "typed_rows", "engine": engine}
    binary = {**options, "positive": "fraud", "threshold": 0.7}
    assert cells(database.log, score="score", **binary) == (1, 0, 1, 0)
    assert cells(database.log, score="scores[2]", **binary) == (1, 0, 1, 0)
    assert cells(database.log, score="p=output->>'p'", where="label <> 'other'", **binary) == (1, 1, 0, 0)
    assert ff.evaluate(database.log, by="id,shop,at_time,moment,label", **binary).select(pl.nth(range(5))).rows() == [
        (ids[0], "80000000-0000-0000-0000-000000000001", "10:00:00", datetime(2026, 3, 2, 0, 30), "fraud"),
        (ids[1], None, "10:00:00", datetime(2026, 3, 1, 23, 30), "ok"),
    ]
    tagged = ff.evaluate(database.log, label="tags", prediction="guesses", average="micro", **options)
    assert tagged.select("precision", "recall").row(0) == (1, pytest.approx(2 / 3))


@only_counting_databases
def test_a_collation_that_ignores_case_merges_no_slices(database):
    if isinstance(database, Postgres):
        database.execute("CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    database.execute("CREATE TABLE cased (shop varchar COLLATE nocase, label int, prediction int)")
    database.execute("INSERT INTO cased VALUES ('a', 1, 1), ('A', 1, 1)")
    assert sizes(ff.tally(database.log, table="cased", by="shop"), "shop") == [("A", 1), ("a", 1)]
    assert cells(database.log, table="cased", where="shop = 'a'") == (1, 0, 0, 0)


@only_counting_databases
@pytest.mark.parametrize("engine", ["auto", "polars"])
def test_infinite_times_are_slices_of_their_own(database, engine):
    database.execute("""
        DROP TABLE IF EXISTS endless; CREATE TABLE endless (ts timestamptz, day date, label int, prediction int);
        INSERT INTO endless VALUES
            ('infinity', 'infinity', 1, 1), ('-infinity', '-infinity', 1, 1), ('2026-03-01 10:00:00+00', NULL, 1, 1)
    """)
    result = ff.evaluate(database.log, table="endless", by="ts:day,day", engine=engine)
    first, last = date(1000, 1, 1), date(9999, 1, 1)
    assert result.select("ts_day", "day").rows() == [(first, first), (date(2026, 3, 1), None), (last, last)]


@pytest.mark.parametrize("database", [POSTGRES], indirect=True)
@pytest.mark.parametrize("engine", ["auto", "polars"])
def test_postgres_values_mean_what_psql_shows(database, engine):
    database.execute("""
        DROP TABLE IF EXISTS shown; CREATE TABLE shown (size numeric, address inet, label jsonb, prediction bool);
        INSERT INTO shown VALUES
            (1, '10.0.0.1', 'true', TRUE), (1.00, '10.0.0.1', 'null', TRUE), (2.5, NULL, '"no"', TRUE)
    """)
    result = ff.evaluate(database.log, table="shown", by="size,address", engine=engine)
    assert result.select("size", "address", "tp", "fp", "unlabelled").rows() == [
        (1, "10.0.0.1", 1, 0, 1),
        (2.5, None, 0, 1, 0),
    ]


def test_a_bad_weight_is_named_with_its_table(database):
    database.create("weighted", with_cells(1, 1, 0, 0).with_columns(w=pl.Series([1.0, -2.5])))
    assert "weight='w' holds -2.5 in the table weighted of " in refusal(database.log, table="weighted", weight="w")


@only_counting_databases
def test_too_many_slices_are_refused_before_they_are_fetched(database, monkeypatch):
    monkeypatch.setattr("fourfold.engines.database_engine.MAX_UNCHECKED_ROWS", 10)
    assert "the key 'id' has 400 values" in refusal(database.log, table="awkward", by="id,version", max_slices=399)
    assert ff.evaluate(database.log, table="awkward", by="id", max_slices=400).height == 400


def test_an_empty_table_is_an_error(database):
    database.create("nothing_yet", with_cells(1, 1, 1, 1).clear())
    assert "no rows" in refusal(database.log, table="nothing_yet")


def test_labels_elsewhere_get_a_note_that_rows_are_copied(database):
    labels = pl.DataFrame({"id": [0], "label": [1]})
    with collect_notes() as notes:
        ff.evaluate(database.log, table="awkward", labels=labels, id="id", as_of=datetime(2027, 1, 1, tzinfo=UTC))
    assert any("copied" in text for text in notes) != isinstance(database, SQLiteFile)
