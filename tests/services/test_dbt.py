"""The dbt package, in a real project on DuckDB and on PostgreSQL."""

import datetime as dt
import json
import random
import re
from contextlib import nullcontext

import duckdb
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.analysis.sql.macros.dbt import write_dbt_package
from tests.awkward_values import CASES, REFUSED
from tests.databases import DuckDBFile, Postgres
from tests.dbt_project import PACKAGE, Project, find_dbt
from tests.doc_files import read_doc_files
from tests.macro_calls import (
    COMPARABLE_CASES,
    LOG,
    Question,
    build_case_log,
    check_case,
    is_for_dbt,
    list_case_questions,
    list_log_questions,
    list_published_calls,
    read_published_log,
)
from tests.new_metric import NAME, add_metric
from tests.samples import CELLS, with_cells, write

pytestmark = pytest.mark.service

QUESTIONS = {name: asked for name, asked in list_log_questions().items() if is_for_dbt(asked[1])}
PUBLISHED = [
    (name, [(call, figure) for call, figure in pairs if is_for_dbt(Question([call], {}))])
    for name, pairs in list_published_calls()
]
PUBLISHED = [(name, pairs) for name, pairs in PUBLISHED if pairs]
COUNTS = {
    "plain": {"by": ["country", "animal"]},
    "overall": {},
    "weighted": {"by": ["country"], "weight": "amount", "count": "times", "where": "animal <> 'cat'"},
}


def draw_shops():
    """Shops whose true recall is 0.8, but for a few. One flags nothing, and one has no labels."""
    rng = random.Random(5)
    cells = {}
    for shop in range(40):
        positives = rng.choice([5, 30, 200])
        caught = sum(rng.random() < (0.8 if shop > 7 else 0.55 + shop / 40) for _ in range(positives))
        cells[f"s{shop:02}"] = (caught, rng.randrange(positives // 2), 100, positives - caught)
    cells |= {"silent": (0, 0, 100, 60), "quiet": (0, 0, 100, 3)}
    log = pl.concat(with_cells(*own).with_columns(shop=pl.lit(shop)) for shop, own in cells.items())
    return log.with_columns(
        day=dt.date(2026, 1, 1), amount=2.0 - pl.col("label"), score=pl.col("prediction") * 0.4 + 0.3
    )


SHOPS = draw_shops()
# Each is a generic test, and a gate of the same meaning.
GATES = {
    "recall": {"metric": "recall", "min": 0.8},
    "precision": {"metric": "precision", "min": 0.85},
    "mcc": {"metric": "mcc", "min": 0.7, "min_rows": 130},
    "fpr": {"metric": "fpr", "max": 0.2},
    "strict": {"metric": "recall", "min": 0.6, "strict": True},
    "weighted": {"metric": "precision", "min": 0.8, "weight": "amount"},
}
SOUND = {"metric": "recall", "min": 0.6}
MISTAKES = {
    "percent": ({"metric": "recall", "min": 80}, "runs from 0.0 to 1.0, so a limit of 80"),
    "text": ({"metric": "recall", "min": 0.8, "strict": "false"}, "where true or false is needed"),
    "key": ({"metric": "recall", "min": 0.8, "by": ["lower(shop)"]}, "needs a name of its own"),
    "typo": ({"metric": "recal", "min": 0.8}, "There is no count metric recal"),
    "no_threshold": ({"metric": "recall", "min": 0.8, "score": "score"}, "both score and threshold"),
    "scores": ({"metric": "recall", "min": 0.8, "prediction": "score"}, "A class must be"),
}


def declare_test(name, arguments, **config):
    kind = "fourfold.min_metric" if "min" in arguments else "fourfold.max_metric"
    return {kind: {"name": name, "arguments": arguments, "config": config}}


def write_call(macro, *arguments, **options):
    named = [f"{key}={value!r}" for key, value in options.items()]
    return f"{{{{ fourfold.{macro}({', '.join([*arguments, *named])}) }}}}"


class Warehouse:
    """A database, and what dbt built and compiled there."""

    def __init__(self, kind, database, connect, errors, folder):
        self.kind, self.database, self.connect, self.errors, self.folder = kind, database, connect, errors, folder

    def load(self, log):
        """In DuckDB the log is a view of a Parquet file, whose statistics leave NaN out."""
        if self.kind == "postgres":
            self.database.create("log", log)
        else:
            self.database.execute(f"CREATE OR REPLACE VIEW log AS FROM '{write(self.folder / 'log.parquet', log)}'")

    def fetch(self, query):
        with self.connect() as connection:
            cursor = connection.execute(query)
            return [name for name, *_ in cursor.description], cursor.fetchall()

    def read(self, query):
        names, rows = self.fetch(query)
        return pl.DataFrame(rows, names, orient="row", infer_schema_length=None)

    def run_model(self, text):
        """The rows of a model on the table `log`, as dbt compiled it."""
        return self.fetch(self.compiled[text])[1]


def list_models_on_log():
    questions = [question for _, question in QUESTIONS.values()]
    questions += [each for name in COMPARABLE_CASES for each in list_case_questions(CASES[name]).values()]
    questions += [Question([call for call, _ in pairs], {}) for _, pairs in PUBLISHED]
    texts = [question.write("dbt") for question in questions if is_for_dbt(question)]
    return list(dict.fromkeys([*texts, *(write_counts(CASES[name]) for name in COMPARABLE_CASES)]))


def write_counts(case):
    weights = {name: name for name in ("weight", "count") if name in case.columns}
    threshold = f'"{case.threshold}"' if isinstance(case.threshold, str) else case.threshold
    flag = [] if threshold is None else [f"prediction=fourfold.flag('score', {threshold!r})"]
    return write_call("counts", "'log'", *flag, **weights)


def list_project_files(dialect):
    tests = [declare_test(name, {"by": ["shop"], **gate}) for name, gate in GATES.items()]
    tests += [declare_test(name, arguments) for name, (arguments, _) in MISTAKES.items()]
    tests.append(declare_test("by_score", {"by": "shop", "score": "score", "threshold": 0.5, **GATES["recall"]}))
    tests.append(declare_test("no_rows", SOUND, where="shop = 'none'"))
    tests.append(declare_test("no_positives", SOUND, where="label = 0"))
    tests.append(declare_test("overall_is_sound", SOUND))
    from_counts = {"by": ["shop"], "from_counts": True, **GATES["recall"]}
    models = [
        {"name": "scored", "data_tests": tests},
        {"name": "by_shop", "data_tests": [declare_test("from_counts", from_counts)]},
        {"name": "weighted", "data_tests": [declare_test("from_weights", from_counts | {"by": []})]},
    ]
    return {
        "models/schema.yml": {"models": models},
        "models/scored.sql": "SELECT * FROM shops",
        "models/by_shop.sql": write_call("counts", "'shops'", by={"shop": "lower(shop)", "day": "day"}),
        "models/printed.sql": ff.sql(
            dialect=dialect, table="{{ ref('copied') }}", by="shop", where="shop <> '{{ var('x', 's01') }}'"
        ),
        "models/copied.sql": "SELECT * FROM shops",
        **{f"models/{name}.sql": write_call("counts", "'awkward'", **options) for name, options in COUNTS.items()},
    }


@pytest.fixture(scope="module", params=["duckdb", "postgres"])
def warehouse(request, tmp_path_factory):
    find_dbt()
    folder = tmp_path_factory.mktemp("dbt")
    files = list_project_files(request.param)
    if request.param == "duckdb":
        database = DuckDBFile(folder / "shop.duckdb")
        output = {"type": "duckdb", "path": database.log}
        warehouse = Warehouse("duckdb", database, lambda: duckdb.connect(database.log), duckdb.DataError, folder)
    else:
        import psycopg

        postgres = request.getfixturevalue("postgres")
        output = {"type": "postgres", "host": "127.0.0.1", "port": postgres.info.port, "user": "fourfold"}
        output |= {"password": "", "dbname": "postgres", "schema": "public"}
        postgres.execute("SET jit = off")
        request.addfinalizer(lambda: postgres.execute("RESET jit"))
        warehouse = Warehouse("postgres", Postgres(postgres), lambda: nullcontext(postgres), psycopg.DataError, folder)
    warehouse.database.create("shops", SHOPS)
    warehouse.database.create("awkward", LOG)

    # These are only compiled. Each test then runs some on a log of its own.
    texts = list_models_on_log()
    files |= {f"models/on_log/q{number}.sql": text for number, text in enumerate(texts)}
    project = Project(folder, output)
    project.write(files)
    project.copy_package()
    compiled = project.run("--quiet", "compile", "--select", "on_log")
    assert compiled.returncode == 0, compiled.stdout
    target = folder / "target/compiled/shop/models/on_log"
    warehouse.compiled = {text: (target / f"q{number}.sql").read_text("utf-8") for number, text in enumerate(texts)}
    built = project.run("build", "--exclude", "on_log", "--store-failures")
    assert built.returncode == 1, built.stdout
    warehouse.results = project.read_results()
    return warehouse


@pytest.mark.parametrize(("log", "question"), QUESTIONS.values(), ids=QUESTIONS)
def test_each_macro_on_slices_with_missing_values(warehouse, log, question):
    table = question.evaluate(log)
    warehouse.load(table if question.is_on_counts else log)
    question.assert_equal(warehouse.run_model(question.write("dbt")), table)


def test_the_thorough_questions_leave_out_no_macro():
    questions = [each for _, each in list_log_questions(is_thorough=True).values() if is_for_dbt(each)]
    called = {name for each in questions for name in re.findall(r"fourfold\.(\w+)", each.write("dbt"))}
    defined = set(re.findall(r"macro ([a-z]\w*)", (PACKAGE / "macros/metrics.sql").read_text("utf-8")))
    assert defined - called == {"flag_rate_counts", "selection_rate_counts"}


@pytest.mark.parametrize("name", COMPARABLE_CASES)
def test_awkward_values(warehouse, name):
    case = CASES[name]
    warehouse.load(build_case_log(case))
    is_hexadecimal = (name, warehouse.kind) == ("bytes", "postgres")  # As PostgreSQL writes bytes as text.
    if case.expected == REFUSED or is_hexadecimal:
        with pytest.raises(warehouse.errors):
            warehouse.run_model(write_counts(case))
    else:
        assert [row[3:] for row in warehouse.run_model(write_counts(case))] == [case.expected]
    if (name, warehouse.kind) == ("boolean scores", "postgres"):
        with pytest.raises(Exception, match="cannot cast type boolean"):
            check_case(name, lambda question: warehouse.run_model(question.write("dbt")), (), is_for_dbt)
    elif not is_hexadecimal:
        check_case(name, lambda question: warehouse.run_model(question.write("dbt")), warehouse.errors, is_for_dbt)


def test_published_figures(warehouse, public_data):
    for name, pairs in PUBLISHED:
        calls, figures = zip(*pairs, strict=True)
        warehouse.load(read_published_log(public_data, name))
        assert warehouse.run_model(Question(list(calls), {}).write("dbt")) == [pytest.approx(figures, abs=5.1e-8)]


def test_the_sql_calls_only_standard_functions(warehouse):
    text = " ".join(warehouse.compiled.values())
    called = {word.lower() for word in set(re.findall(r"\b(\w+)\(", re.sub("'[^']*'", "", text)))}
    standard = "cast coalesce nullif sum max count lower trim replace sqrt power ln floor least greatest"
    assert called <= set(standard.split())
    assert "::" not in text


@pytest.mark.parametrize("name", COUNTS)
def test_a_model_of_counts(warehouse, name):
    keys = COUNTS[name].get("by", [])
    expected = ff.evaluate(LOG, **COUNTS[name]).select(*keys, "n", "unlabelled", "unscored", *CELLS)
    assert_frame_equal(warehouse.read(f"SELECT * FROM {name}"), expected, check_row_order=False)


def test_fourfold_reads_that_model_back(warehouse):
    found = ff.evaluate(warehouse.database.log, table="by_shop", from_counts=True, by="shop", ci=0.95)
    assert_frame_equal(found, ff.evaluate(SHOPS, by="shop", ci=0.95))


def test_a_printed_query_is_a_model(warehouse):
    assert_frame_equal(warehouse.read("SELECT * FROM printed"), ff.evaluate(SHOPS, by="shop", where="shop <> 's01'"))


def read_failures(warehouse, name):
    result = warehouse.results[name]
    assert result["status"] in ("pass", "fail", "warn"), result["message"]
    return warehouse.read(f"SELECT * FROM {result['relation_name']}")


@pytest.mark.parametrize("name", GATES)
def test_a_generic_test_fails_the_slices_that_a_gate_does(warehouse, name, tmp_path):
    gate = dict(GATES[name])
    job = {"log": "log.parquet", "store": "store", "period": "day", "by": "shop"}
    job |= {"weight": gate.pop("weight")} if "weight" in gate else {}
    lines = [f"{key} = {json.dumps(value)}" for key, value in job.items()]
    lines += ["[[gate]]", 'by = "shop"', *(f"{key} = {json.dumps(value)}" for key, value in gate.items())]
    write(tmp_path / "log.parquet", SHOPS)
    verdicts = ff.run(write(tmp_path / "job.toml", "\n".join(lines))).gates
    failing = verdicts.filter(pl.col("verdict") != "pass" if gate.get("strict") else pl.col("verdict") == "fail")

    failures = read_failures(warehouse, name)
    assert sorted(failures["shop"]) == sorted(failing["segment"].str.strip_prefix("shop="))
    assert 0 < failures.height < 40


def test_a_slice_that_is_only_low_by_chance_does_not_fail(warehouse):
    table = ff.evaluate(SHOPS, by="shop", metrics="recall", ci=0.95)
    failed = set(read_failures(warehouse, "recall")["shop"])
    assert (
        failed
        < set(table.filter(pl.col("recall_high") < 0.8)["shop"])
        < set(table.filter(pl.col("recall") < 0.8)["shop"])
    )
    assert warehouse.results["overall_is_sound"]["status"] == "pass"


def test_a_model_that_flags_nothing_fails_on_precision(warehouse):
    assert {"silent", "quiet"} & set(read_failures(warehouse, "precision")["shop"]) == {"silent"}


@pytest.mark.parametrize("name", ["by_score", "from_counts"])
def test_a_test_takes_scores_or_counts(warehouse, name):
    assert_frame_equal(*(read_failures(warehouse, each).drop("n").sort("shop") for each in (name, "recall")))


@pytest.mark.parametrize("name", ["no_rows", "no_positives"])
def test_a_test_with_nothing_to_judge_fails(warehouse, name):
    assert read_failures(warehouse, name)["verdict"].to_list() == ["nothing to judge"]


@pytest.mark.parametrize(
    ("name", "words"), [*((name, words) for name, (_, words) in MISTAKES.items()), ("from_weights", "add up to n")]
)
def test_a_mistake_is_an_error(warehouse, name, words):
    assert warehouse.results[name]["status"] == "error"
    assert words in warehouse.results[name]["message"]


def test_the_project_in_the_docs_with_a_metric_added_to_the_catalogue(tmp_path):
    log = SHOPS.filter(pl.col("shop").is_in(["s00", "s30", "silent"])).select(
        "label", "prediction", country="shop", ts="day"
    )
    database = DuckDBFile(tmp_path / "shop.duckdb")
    database.create("log", log)
    with add_metric():
        for path, text in write_dbt_package().items():
            write(tmp_path / "fourfold" / "sql" / "dbt" / path, text)
        expected = ff.evaluate(log, metrics=NAME, ci=0.95).row(0)[-3:]
    project = Project(tmp_path / "shop", {"type": "duckdb", "path": database.log})
    calls = ", ".join(write_call(macro, "'label'", "'prediction'") for macro in (NAME, f"{NAME}_ci"))
    files = {"models/predictions.sql": "SELECT * FROM log", "models/added.sql": f"SELECT {calls} FROM log"}
    project.write(files | read_doc_files("dbt.md"))
    assert project.run("deps").returncode == 0
    built = project.run("run")
    assert built.returncode == 0, built.stdout
    project.run("test")
    assert sorted(result["status"] for result in project.read_results().values()) == ["fail", "fail", "pass"]

    with duckdb.connect(database.log) as connection:
        assert connection.sql("FROM added").fetchall() == [pytest.approx(expected)]
        for model, metric, level in (("metrics", "f2", 0.9), ("recall_by_country", "recall", 0.95)):
            found = connection.sql(f"FROM {model} ORDER BY country").pl()
            assert_frame_equal(found, ff.evaluate(log, by="country", metrics=metric, ci=level).select(found.columns))
