"""Errors speak in the words of the front end in use, and warnings are told apart from notes."""

import ast
import pickle
import re
from datetime import datetime
from pathlib import Path

import polars as pl
import pytest

import fourfold as ff
from tests.jobs.project import LABELS, Project
from tests.messages import collect_warnings
from tests.samples import with_cells, write

PACKAGE = Path(ff.__file__).parent
# A flag is allowed inside a whole shell command in backticks, as a job file's comments quote them, and in psql's.
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]+")
SHELL_COMMAND = re.compile(r"`fourfold [^`]*`|\bpsql .*")


def find_flags(source):
    """Each --flag in a string of this source that is not a docstring, with its line."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    strings = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
    return [
        (node.lineno, flag)
        for node in strings
        if node not in docstrings
        for flag in FLAG.findall(SHELL_COMMAND.sub("", node.value))
    ]


def test_the_search_for_flags_finds_them_in_messages_and_not_in_docstrings():
    source = '"""About --by."""\nraise Error(f"Lower --min-rows from {rows}.")\nsql = "-- a comment"'
    assert find_flags(source) == [(2, "--min-rows")]


def test_no_message_of_the_library_has_a_flag_written_into_it():
    """Only the command line, the terminal output that it prints, and `format_option` itself may."""
    allowed = ("cli", "render", "front_end.py")
    paths = [path for path in PACKAGE.rglob("*.py") if path.relative_to(PACKAGE).parts[0] not in allowed]
    assert len(paths) > 100
    found = {str(path.relative_to(PACKAGE)): find_flags(path.read_text("utf-8")) for path in paths}
    assert {name: flags for name, flags in found.items() if flags} == {}


def raised_by(function, *arguments, **options):
    with pytest.raises(ff.FourfoldError) as caught:
        function(*arguments, **options)
    return caught.value


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log.parquet", with_cells(1, 1, 1, 1))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_an_error_names_a_flag_in_the_shell(cli, log):
    result = cli("evaluate", log, "--score-digits", 9)
    assert (result.exit_code, result.stderr) == (2, "Error: --score-digits takes a whole number from 2 to 4, not 9.\n")


def test_an_error_names_a_keyword_in_python_even_after_a_command_has_run(cli, log):
    cli("evaluate", log, "--score-digits", 9)
    error = raised_by(ff.evaluate, log, score_digits=9)
    assert str(error) == "`score_digits=` takes a whole number from 2 to 4, not 9."
    assert (error.option, error.value, error.file) == ("score_digits", 9, None)


def test_an_error_names_a_key_and_the_file_in_a_job(cli, project):
    project.write_job(score_digits=9)
    message = f"{project.path}: `score_digits` takes a whole number from 2 to 4, not 9."
    error = raised_by(project.run)
    assert (str(error), error.option, error.value, error.file) == (message, "score_digits", 9, str(project.path))
    assert cli("run", project.path).stderr == f"Error: {message}\n"


def test_errors_survive_pickling(log, project, tmp_path):
    project.write_job(score_digits=9)
    errors = [
        raised_by(project.run),
        raised_by(ff.evaluate, log, score_digits=9),
        raised_by(ff.evaluate, log, label="lable"),
        raised_by(ff.evaluate, write(tmp_path / "damaged.parquet", b"PAR1 and no more")),
        ff.StoreBusyError("Another run holds the store."),
    ]
    for error in errors:
        copy = pickle.loads(pickle.dumps(error))
        assert (type(copy), str(copy)) == (type(error), str(error))
        assert (copy.option, copy.value, copy.file) == (error.option, error.value, error.file)


def test_a_warning_prints_as_one_and_quiet_does_not_hide_it(cli, project):
    project.write_job(skip_unreadable=True)
    project.write("a.parquet", project.make_rows(1))
    damaged = write(project.folder / "logs" / "b.parquet", b"PAR1 and no more")
    result = cli("run", project.path, "--quiet")
    assert (result.exit_code, result.stdout) == (0, "")
    assert result.stderr.startswith("Warning: ") and damaged.name in result.stderr
    assert "Note:" not in result.stderr
    assert "Warning: Skipped" in cli("evaluate", project.folder / "logs", "--skip-unreadable").stderr


def test_provisional_periods_are_a_warning(cli, project):
    project.write_job(LABELS + 'negative_after = "30d"\n')
    project.write("a.parquet", pl.DataFrame({"id": [1, 2], "ts": datetime(2020, 3, 1), "country": "BR", "score": 0.9}))
    project.write_labels("a.parquet", {1: True})
    project.run(as_of="2020-03-10")
    late = {"labels": project.folder / "labels", "id": "id", "negative_after": "30d", "as_of": "2020-03-10"}
    for call, words in [
        (lambda: ff.evaluate(project.store), "are provisional"),
        (lambda: ff.evaluate(project.folder / "logs", **late), "are provisional"),
        (
            lambda: ff.compare(project.folder / "logs", against="old=1-score", include_provisional=True, **late),
            "are provisional",
        ),
        (lambda: ff.query("FROM metrics", store=project.store), "still wait for labels"),
    ]:
        with collect_warnings() as warnings:
            call()
        assert [words in warning for warning in warnings] == [True]
    assert cli("evaluate", project.store).stderr.startswith("Warning: Periods from ")


def test_an_error_takes_any_arguments_as_exceptions_do():
    assert (str(ff.FourfoldError()), ff.FourfoldError("a", "b").args) == ("", ("a", "b"))
