"""The printed query, run on plain DuckDB."""

import itertools
import random

import duckdb
import jinja2
import polars as pl
import pytest

import fourfold as ff
from fourfold.analysis.sql.label_checks import PrintedRule
from fourfold.analysis.sql.standalone_query import _REMARKS
from fourfold.binding.labels import infer_label_rule
from fourfold.binding.task import Binary
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED
from fourfold.ir.expressions import column
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.statements import StatementWriter
from fourfold.ir.to_polars import collect, from_frame
from tests.every_system import QUESTIONS, assert_same, awkward_log, questions
from tests.samples import clinic, random_log, refusal, with_cells, write

LOG = awkward_log()


@pytest.fixture(scope="module")
def db():
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'America/Los_Angeles'")
        connection.register("predictions", LOG.to_arrow())
        yield connection


@pytest.fixture(scope="module")
def log_file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("log") / "log.parquet", LOG)


def run(db, query):
    return pl.DataFrame(db.sql(query).to_arrow_table())


def assert_agrees(db, log, **options):
    assert_same(run(db, ff.sql(log, **options)), ff.evaluate(log, **options))


@questions
def test_a_query_on_files_gives_evaluates_table(db, log_file, options):
    assert_agrees(db, log_file, **options)


@questions
def test_a_query_on_an_unseen_table_gives_evaluates_table(db, options):
    assert_same(run(db, ff.sql(table="predictions", **options)), ff.evaluate(LOG, **options))


def test_the_clinic_by_hand(db, tmp_path):
    result = run(db, ff.sql(write(tmp_path / "a.parquet", clinic()), positive="enfermo"))
    assert result.select("tp", "fp", "tn", "fn", "accuracy", "precision").row(0) == (8, 2, 89, 1, 0.97, 0.8)


LABELS = [
    [1, 0],
    [1, -1],
    [1, 0, -1],
    [0],
    [1, 2],
    [2],
    [True, False],
    ["fraud", "ok"],
    ["fraud"],
    ["ok"],
    ["fraud", "ok", "?"],
    ["Yes", "no "],
]
PREDICTIONS = [[1, 0], [1], [1, 2], [True, False], ["fraud", "ok"], ["ok"], ["fraud", "fine"]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"positive": "fraud"},
        {"positive": 2},
        {"positive": 1},
        {"positive": 0},
        {"negative": 0},
        {"positive": "fraud", "negative": "ok"},
    ],
    ids=str,
)
def test_the_label_rule_on_an_unseen_table_is_evaluates(db, options):
    query = ff.sql(table="classes", metrics="recall", **options)
    for labels, predictions in itertools.product(LABELS, PREDICTIONS):
        # Each pair occurs a different number of times, so that no two readings give the same cells.
        pairs = [pair for index, pair in enumerate(itertools.product(labels, predictions)) for _ in range(2**index)]
        log = pl.DataFrame(pairs, ["label", "prediction"], orient="row")
        db.register("classes", log.to_arrow())
        try:
            expected = ff.evaluate(log, metrics="recall", **options).rows()
        except ff.FourfoldError:
            expected = "refused"
        assert fetch_or_refuse(db, query) == expected, (labels, predictions)


def fetch_or_refuse(db, query):
    try:
        return db.sql(query).fetchall()
    except duckdb.InvalidInputException:
        return "refused"


VOCABULARIES = [
    ["1", "0"],
    ["1", "-1"],
    ["1.0", "0", "-1"],
    ["true", "FALSE"],
    [" Yes", "no", "false"],
    ["fraud", "ok", "Pending"],
    ["block", "allow"],
    ["2", "+1", "3"],
    ["0.5", "1", "0", "90%"],
]
NAMED_CLASSES = [
    ((), ()),
    ((), ("0",)),
    ((), ("-1",)),
    ((), ("ok",)),
    ((), ("no", "0.5")),
    (("1",), ()),
    (("0",), ()),
    (("-1",), ()),
    (("2",), ()),
    (("no",), ()),
    (("fraud",), ()),
    (("fraud", "true"), ()),
    (("1",), ("0",)),
    (("0",), ("1",)),
    (("true",), ("yes",)),
    (("2",), ("3",)),
    (("fraud",), ("ok",)),
    (("fraud",), ("false",)),
    (("fraud", "block"), ("ok", "allow")),
]


def draw_values(rng, vocabulary):
    """Some of a vocabulary's values, now and then with a stranger or a null."""
    values = set(rng.sample(vocabulary, rng.randint(1, len(vocabulary))))
    if rng.random() < 0.25:
        values.add(rng.choice(rng.choice(VOCABULARIES)))
    if rng.random() < 0.05:
        values.clear()
    return sorted(values)


@pytest.mark.parametrize(("positive", "negative"), NAMED_CLASSES, ids=str)
def test_the_label_rule_in_sql_is_the_rule_in_python(db, positive, negative):
    rng = random.Random(f"{positive} {negative}")
    # The vocabularies of the named classes are the likeliest to be accepted, so they are drawn more often.
    named = [words for words in VOCABULARIES if {*positive, *negative} & set(words)]
    for has_predictions in [True] * 24 + [False] * 4:
        vocabulary = rng.choice(VOCABULARIES + named * 3)
        labels = draw_values(rng, vocabulary)
        predictions = draw_values(rng, rng.choice([vocabulary, rng.choice(VOCABULARIES)])) if has_predictions else []
        pairs = itertools.product([*labels, None], [*predictions, None])
        tally = pl.DataFrame(list(pairs), {LABEL: pl.String, PREDICTED: pl.String}, orient="row")

        try:
            rule = infer_label_rule(labels, predictions, positive, negative)
        except ff.FourfoldError:
            expected = "refused"
        else:
            classes = {ACTUAL: rule.labels.binarize(column(LABEL))}
            if has_predictions:
                classes[FLAGGED] = rule.predictions.binarize(column(PREDICTED))
            expected = set(collect(from_frame(tally).add(classes)).rows())

        kinds = dict.fromkeys([LABEL, PREDICTED] if has_predictions else [LABEL], "text")
        query = PrintedRule(Binary(positive, negative), kinds, None).binarize(from_frame(tally))
        found = fetch_or_refuse(db, StatementWriter(DUCKDB).statement(query))
        assert (found if found == "refused" else set(found)) == expected, (labels, predictions)


@pytest.mark.parametrize("options", [{"positive": "a", "negative": "A"}, {"negative": "yes"}], ids=str)
def test_contradictory_classes_are_refused_with_no_sample(options):
    assert "positive=" in refusal(None, ff.sql, table="t", **options)


def test_a_label_that_turns_up_later_fails_the_query(db, tmp_path):
    write(tmp_path / "a.parquet", clinic())
    query = ff.sql(tmp_path, positive="enfermo")
    write(tmp_path / "b.parquet", with_cells(1, 0, 1, 0, "ENFERMO", "sano"))
    assert run(db, query)["tp"].item() == 9
    write(tmp_path / "c.parquet", with_cells(1, 0, 1, 0, "enfermo", "dudoso"))
    with pytest.raises(duckdb.Error, match="neither positive nor negative"):
        run(db, query)


def test_labels_that_sql_would_fold_otherwise(db, tmp_path):
    log = write(
        tmp_path / "a.parquet",
        pl.concat([with_cells(1, 2, 3, 4, "Straße", "ok\t"), with_cells(1, 0, 1, 0, "STRASSE", "OK")]),
    )
    assert_agrees(db, log, positive="strasse", negative="ok")


@pytest.mark.parametrize(
    "values", [["1.10", "02134"], ["2026-01-01", "2026-01-02"], ["a%2Fb", "__HIVE_DEFAULT_PARTITION__"], ["null", "7"]]
)
@pytest.mark.parametrize("extension", ["parquet", "csv"])
def test_partitions_keep_their_values(db, tmp_path, values, extension):
    for seed, value in enumerate(values):
        log = random_log(seed, 20)
        write(
            tmp_path / "it's [1]" / f"part={value}" / f"0.{extension}",
            log.write_csv() + ",,,,,,\n" if extension == "csv" else log,
        )
    assert_agrees(db, tmp_path / "it's [1]", by=["part", "country"], slicing="each")


def test_a_folder_above_the_log_hides_no_column(db, tmp_path):
    write(tmp_path / "country=XX" / "day=1" / "0.parquet", random_log(0, 30))
    assert_agrees(db, tmp_path / "country=XX", by=["day", "country"])


def test_files_of_different_types(db, tmp_path):
    write(tmp_path / "a.parquet", random_log(0).cast({"label": pl.Boolean, "score": pl.Float32, "version": pl.Int8}))
    write(tmp_path / "b.parquet", random_log(1).drop("country"))
    write(tmp_path / "c.csv", random_log(2).write_csv())
    assert_agrees(
        db, tmp_path, by=["country", "version", "ts:week"], threshold=0.7, metrics=["f1", "roc_auc", "brier"], ci=0.9
    )


def test_a_spreadsheets_csv(db, tmp_path):
    text = (
        "Report\n\nday;label;score;city\n31/01/2026;Yes;70%; Lyon \n01/02/2026;no;0,2;Lyon\n;;;\n01/02/2026;NA;0,9;\n"
    )
    assert_agrees(db, write(tmp_path / "a.csv", text), by=["day:month", "city"], threshold=0.7)


def test_columns_that_differ_only_by_case(db, tmp_path):
    log = write(
        tmp_path / "a.parquet", {"Label": [0, 0], "label": [1, 0], "prediction": [1, 1], "Key": [1, 2], "key": [3, 3]}
    )
    assert_agrees(db, log, by="key")


def test_a_sample_in_csv_stands_for_a_typed_table(db, tmp_path):
    sample = write(tmp_path / "a.csv", LOG.select("wall", "label", "score").write_csv())
    options = {"by": "wall:day", "threshold": 0.3}
    assert_same(run(db, ff.sql(sample, table="predictions", **options)), ff.evaluate(LOG, **options))


@pytest.mark.parametrize("options", [{"where": "amount > 2"}, {"by": "written:day"}], ids=str)
def test_a_sample_shows_how_a_tables_text_writes_numbers_and_times(db, options):
    log = with_cells(1, 1, 0, 0).with_columns(
        amount=pl.Series(["1,5", "3,5"]), written=pl.Series(["31/01/2026", "01/02/2026"])
    )
    db.register("texts", log.to_arrow())
    assert_same(run(db, ff.sql(log, table="texts", **options)), ff.evaluate(log, **options))


def test_every_remark_is_printed_above_some_step():
    queries = "".join(ff.sql(table="predictions", **options) for options in QUESTIONS.values())
    assert [title for title, remark in _REMARKS.items() if f"-- {remark}\nff_{title} AS" not in queries] == []


def test_the_query_reads_in_a_few_steps_and_takes_a_dbt_ref():
    query = ff.sql(with_cells(1, 1, 1, 1, True, False), table="{{ ref('scored') }}")
    assert "FROM {{ ref('scored') }}" in query
    assert query.count(" AS (\n") == 3
    assert max(map(len, query.splitlines())) < 130


def test_dbt_renders_only_the_ref(db):
    options = {"by": "odd='{{ 1 + 1 }} {% x {#' || country"}
    model = jinja2.Template(ff.sql(table="{{ ref('scored') }}", **options))
    assert_same(run(db, model.render(ref={"scored": "predictions"}.get)), ff.evaluate(LOG, **options))


@pytest.mark.parametrize(
    "table", ["{{ ref('scored', v=2) }}", '{{ source("raw", "scored") }}', "{{ target.schema }}.predictions"]
)
def test_jinja_passes_through_in_the_table_and_in_quoted_text(db, table):
    query = ff.sql(table=table, where="""country IN ('{{ var("x") }}', 'Z')""", by="k=animal = '{{ var('y') }}'")
    names = {"ref": lambda name, v: "predictions", "source": lambda *_: "predictions", "target": {"schema": "main"}}
    rendered = jinja2.Template(query).render(var={"x": "BR", "y": "cat"}.get, **names)
    assert_same(run(db, rendered), ff.evaluate(LOG, where="country IN ('BR', 'Z')", by="k=animal = 'cat'"))


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        (None, {"where": 'amount > {{ var("x") }}'}),
        (None, {"where": "{% if x %}amount > 1{% endif %}"}),
        (None, {"where": "starts_with(country, '{{ x }}')"}),
        (None, {"where": "day >= DATE '{{ ds }}'"}),
        (None, {"positive": "{{ var('x') }}"}),
        (None, {"by": ["{{ var('x') }}"]}),
        (None, {"table": "(SELECT * FROM {{ ref('scored') }})"}),
        (LOG, {"where": "country = '{{ x }}'"}),
    ],
)
def test_jinja_is_refused_anywhere_else(sample, options):
    assert "Jinja" in refusal(sample, ff.sql, **{"table": "{{ ref('scored') }}", **options})


def test_in_a_query_on_files_braces_are_text(db, tmp_path):
    path = write(tmp_path / "a.parquet", with_cells(1, 1, 1, 1).with_columns(text=pl.lit("Dear {{ name }}")))
    assert run(db, ff.sql(path, where="text = 'Dear {{ name }}'"))["n"].item() == 4


def test_a_tables_name_is_never_sql():
    assert 'FROM "t; DROP TABLE t"' in ff.sql(table="t; DROP TABLE t")


def test_what_cannot_be_printed_is_refused(tmp_path):
    lines = write(tmp_path / "a.jsonl", clinic().write_ndjson())
    assert "Convert it to Parquet" in refusal(lines, ff.sql, positive="enfermo")
    assert "table=" in refusal(lines, ff.sql, dialect="postgres")
    assert "postgres" in refusal(None, ff.sql, dialect="postgre", table="t")
    assert "Rename it" in refusal(None, ff.sql, dialect="spark", table="t", by="${x}")
