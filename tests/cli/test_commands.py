"""The commands evaluate, matrix, metrics and demo, and what all commands share."""

import json
import os
import signal
import subprocess
import sys

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from fourfold.cli import COMMANDS
from tests.samples import clinic, random_log, with_cells, write

FOURFOLD = [sys.executable, "-m", "fourfold"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    write(tmp_path / "clinic.csv", clinic().write_csv())
    write(tmp_path / "log.parquet", random_log(1))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_the_table_says_what_the_figures_mean(cli):
    result = cli("evaluate", "clinic.csv", "--positive", "enfermo")
    assert (result.exit_code, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "  n  tp  fp  tn  fn  accuracy  precision  recall     f1",
        "─" * 55,
        "100   8   2  89   1     0.970      0.800   0.889  0.842",
        "",
        "Of 100 rows flagged enfermo, 80 really are.",
        "Of 100 that are enfermo, 89 are caught.",
        "Accuracy is 0.970, but the classes are imbalanced: always answering the majority",
        "would score 0.910.",
    ]


def test_balanced_classes_get_no_warning_and_a_null_gets_its_reason(cli, folder):
    result = cli("evaluate", write(folder / "a.parquet", with_cells(0, 0, 5, 5)))
    assert "majority" not in result.stdout
    assert "precision is undefined: nothing flagged." in result.stdout


@pytest.mark.parametrize("slicing", ["cross", "rollup"])
def test_the_table_ends_with_the_overall_row_whatever_is_shown(cli, slicing):
    result = cli("evaluate", "log.parquet", "--by", "country", "--slicing", slicing, "--top", 2)
    table = result.stdout.split("\n\n")[0]
    log = random_log(1).drop_nulls(["label", "prediction"])
    assert table.splitlines()[-1].split()[:2] == ["overall", str(log.height)]
    assert table.count("overall") == 1


@pytest.mark.parametrize(
    "args",
    [
        "evaluate log.parquet --by country,version,age:18/40,ts:hour --slicing pairs --ci 0.95",
        "evaluate log.parquet --by country --metric dor,lift,mcc,kappa,false_omission_rate,balanced_accuracy,f2,npv",
        "matrix log.parquet --by country,version,ts:hour",
        "matrix log.parquet --label ts --prediction ts",
        "metrics",
        "demo --rows 2000",
    ],
)
def test_everything_fits_80_columns(cli, args):
    result = cli(*args.split())
    assert result.exit_code == 0, result.stderr
    assert max(map(len, result.stdout.splitlines())) <= 80


def test_the_matrix_is_a_grid_unless_top_has_dropped_cells(cli):
    rows = [line.split() for line in cli("matrix", "clinic.csv").stdout.splitlines()]
    assert rows[2:] == [["enfermo", "8", "1"], ["sano", "2", "89"]]
    rows = [line.split() for line in cli("matrix", "clinic.csv", "--sort", "-n", "--top", 2).stdout.splitlines()]
    assert rows[2:] == [["sano", "sano", "89"], ["enfermo", "enfermo", "8"]]


@pytest.mark.parametrize(
    ("name", "read"), [("a.csv", pl.read_csv), ("a.json", pl.read_json), ("a.PARQUET", pl.read_parquet)]
)
def test_a_file_s_format_follows_its_extension(cli, name, read):
    result = cli("evaluate", "log.parquet", "--by", "country", "--by", "version", "--output", name)
    assert (result.exit_code, result.stdout) == (0, "")
    assert_frame_equal(read(name), ff.evaluate("log.parquet", by="country,version"), check_exact=True)


def test_notes_go_to_standard_error_and_results_to_standard_output(cli):
    result = cli("evaluate", "-", "--format", "csv", stdin="label,prediction\n1,1\n,1\n")
    assert (
        result.stdout
        == "n,unlabelled,unscored,tp,fp,tn,fn,accuracy,precision,recall,f1\n1,1,0,1,0,0,0,1.0,1.0,1.0,1.0\n"
    )
    assert result.stderr == "Note: Of 2 rows, 1 unlabelled are left out of the metrics.\n"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["clinc.csv"], "Did you mean 'clinic.csv'?"),
        (["clinic.csv"], "--positive VALUE"),
        (["log.parquet", "--by", "contry"], "Did you mean 'country'?"),
        (["log.parquet", "--metric", "precission"], "Did you mean 'precision'"),
        (["log.parquet", "--beta", "-1"], "a number from 0 up"),
        (["log.parquet", "--where", "age >"], "not valid SQL"),
        (["log.parquet", "--where", 'country = "BR"'], "single quotes"),
        (["log.parquet", "--where", "age > 200"], "No rows pass"),
        (["log.parquet", "--format", "yaml"], "The choices are"),
        (["log.parquet", "--treshold", "1"], "--threshold"),
        (["log.parquet", "--by", "\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_bad_input_exits_2_with_the_remedy_and_leaves_the_output_file_alone(cli, folder, args, words):
    write(folder / "out.csv", "yesterday")
    before = sorted(os.listdir())
    result = cli("evaluate", *args, "-o", "out.csv")
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr and "Traceback" not in result.stderr
    assert ((folder / "out.csv").read_text(), sorted(os.listdir())) == ("yesterday", before)


@pytest.mark.parametrize(
    ("output", "words"), [("log.parquet", "the log itself"), ("no/a.csv", "folder that exists"), ("a.xlsx", "--format")]
)
def test_an_output_that_cannot_be_right_is_refused_first(cli, output, words):
    result = cli("evaluate", "log.parquet", "-o", output)
    assert result.exit_code == 2 and words in result.stderr


def test_a_result_written_into_the_log_s_folder_is_refused(cli, folder):
    write(folder / "logs/a.parquet", with_cells(1, 1, 1, 1))
    result = cli("evaluate", "logs", "-o", "logs/a.parquet")
    assert result.exit_code == 2 and "the log itself" in result.stderr
    assert cli("evaluate", "logs/*.parquet", "-o", "logs/a.parquet").exit_code == 2
    assert pl.read_parquet("logs/a.parquet").height == 4


def test_a_crash_exits_70_and_never_1(cli, monkeypatch):
    monkeypatch.setattr(pl, "scan_parquet", None)
    result = cli("evaluate", "log.parquet")
    assert result.exit_code == 70 and "This is a bug" in result.stderr


def test_the_demo_ends_with_commands_to_try(cli):
    result = cli("demo", "--rows", 3000, "--out", "my demo")
    assert "fourfold compare 'my demo'" in result.stdout
    assert result.output.splitlines()[-1].startswith("  fourfold ")
    rows = cli("demo", "--rows", 3000, "--out", "my demo", "--format", "json").rows()
    assert sum(row["n"] + row["unlabelled"] + row["unscored"] for row in rows) == 3000


def test_the_catalogue_in_json(cli):
    rows = {row["metric"]: row for row in cli("metrics", "--format", "json").rows()}
    assert (rows["precision"]["formula"], rows["fpr"]["best"], rows["mcc"]["low"]) == ("tp / (tp + fp)", "low", -1)


def _run_and_list_heavy_imports(*runs):
    script = (
        "import sys, json\nfrom fourfold.cli import main\n"
        "for sys.argv[1:] in json.loads(sys.argv[1]):\n"
        "    try: main()\n"
        "    except SystemExit as end: assert not end.code\n"
        "print([name for name in ('polars', 'duckdb', 'pyarrow', 'numpy', 'sqlglot', 'pandas') if name in sys.modules])"
    )
    run = subprocess.run([sys.executable, "-c", script, json.dumps(runs)], capture_output=True, text=True, check=True)
    return run.stdout, run.stdout.splitlines()[-1]


def test_every_help_has_examples_and_imports_no_engine():
    shown, imported = _run_and_list_heavy_imports(["--help"], *([name, "--help"] for name in COMMANDS))
    assert (shown.count("Examples:"), imported) == (len(COMMANDS) + 1, "[]")


def test_a_small_parquet_file_needs_only_polars_and_pyarrow():
    _, imported = _run_and_list_heavy_imports(["evaluate", "log.parquet", "--by", "country"])
    assert imported == "['polars', 'pyarrow', 'numpy']"  # PyArrow reads the footer, and imports NumPy.


@pytest.mark.parametrize("form", ["table", "csv"])
def test_a_closed_pipe_ends_quietly(folder, form):
    write(folder / "a.parquet", with_cells(1, 1, 1, 1))
    reader, writer = os.pipe()
    os.close(reader)
    run = subprocess.run([*FOURFOLD, "evaluate", "a.parquet", "--format", form], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (run.returncode, run.stderr) == (141, b"")


def test_ctrl_c_ends_quietly_and_leaves_nothing_behind(folder):
    os.mkfifo("slow.csv")
    os.mkdir("scratch")
    write(folder / "out.csv", "yesterday")
    with subprocess.Popen(
        [*FOURFOLD, "evaluate", "slow.csv", "-o", "out.csv"],
        stderr=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(folder / "scratch")},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background job starts with it ignored.
    ) as process:
        with open("slow.csv", "w"):  # Opens once the command has begun to read.
            process.send_signal(signal.SIGINT)
        assert (process.wait(30), process.stderr.read()) == (130, b"")
    assert ((folder / "out.csv").read_text(), os.listdir("scratch")) == ("yesterday", [])


def test_running_out_of_memory_says_so(cli, monkeypatch):
    def run_out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("fourfold.analysis.load_counts.count_log", run_out_of_memory)
    result = cli("evaluate", "log.parquet")
    assert (result.exit_code, result.stderr[:21]) == (2, "Error: Out of memory.")


def test_a_result_inside_the_log_s_folder_gets_a_note(cli, folder):
    write(folder / "logs/a.parquet", with_cells(1, 1, 1, 1))
    result = cli("evaluate", "logs", "-o", "logs/result.csv")
    assert result.exit_code == 0 and "a later run would take it for data" in result.stderr


def test_the_readings_say_when_rows_are_weighted(cli):
    result = cli("evaluate", "log.parquet", "--weight", "version", "--where", "version > 0")
    assert "each row counts by its weight, version." in result.stdout


def test_query_shows_years_and_intervals_plainly(cli):
    result = cli("query", "SELECT 2026 AS year, INTERVAL 36 HOUR AS delay")
    assert result.stdout.splitlines()[-1].split() == ["2026", "36:00:00"]


def test_query_reads_a_file_or_says_why_not(cli, folder):
    write(folder / "wide.sql", "SELECT 'é' AS x".encode("utf-16"))
    write(folder / "old.sql", "SELECT 'é' AS x".encode("latin-1"))
    assert cli("query", "wide.sql", "--format", "json").rows() == [{"x": "é"}]
    for name, reason in {"old.sql": "it is not UTF-8", "absent.sql": "No such file"}.items():
        result = cli("query", name)
        assert result.exit_code == 2 and f"Cannot read {name}: {reason}" in result.stderr


@pytest.mark.parametrize("require", [(), ("--require", "recall>=0")])
@pytest.mark.parametrize("output_format", ["table", "csv", "json", "markdown"])
def test_every_format_says_once_why_a_metric_is_null(cli, folder, output_format, require):
    log = write(folder / "a.parquet", with_cells(0, 0, 5, 5))
    result = cli("evaluate", log, "--format", output_format, *require)
    reason = "precision is undefined: nothing flagged."
    assert (result.exit_code, result.output.count(reason)) == (0, 1)
    assert reason in (result.stdout if output_format == "table" else result.stderr)


def test_require_gives_the_same_rows_and_notes_in_python_and_in_json(cli, folder, caplog):
    log = write(folder / "a.parquet", with_cells(0, 0, 5, 5))
    result = cli("evaluate", log, "--require", "recall>0.5", "--format", "json")
    assert result.rows() == ff.evaluate(log, require="recall>0.5").to_dicts()
    assert (result.exit_code, result.rows()[0]["verdict"]) == (1, "fail")
    assert caplog.messages == ["precision is undefined: nothing flagged."]


@pytest.mark.parametrize("require", [(), ("--require", "recall>=0")])
@pytest.mark.parametrize(("output_format", "summaries"), [("table", 1), ("json", 0)])
def test_the_overall_summary_is_computed_only_where_it_is_shown(cli, monkeypatch, output_format, summaries, require):
    calls = []
    monkeypatch.setattr("fourfold.analysis.evaluate.compute_majority_accuracy", calls.append)
    result = cli("evaluate", "log.parquet", "--by", "version", "--format", output_format, *require)
    assert (result.exit_code, len(calls)) == (0, summaries)
