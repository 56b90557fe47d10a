"""The docs' commands and examples run, print what the docs show, and cover the whole command line.

Each page runs in a folder that holds the demo log, and predictions.parquet for the README's "your own log". `console`
and `python` blocks run in order, and a block whose fence has title="NAME" is first written to that file. A command that
is meant to fail ends with `# exit N`.
"""

import logging
import re
import shlex
import shutil
from pathlib import Path

import polars as pl
import pytest
import typer

import fourfold as ff
from fourfold.cli import application

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)
PROMPT = re.compile(r"^\$ ((?:.*\\\n)*(?:[^\"\n]|\"[^\"]*\")*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


@pytest.fixture(scope="module")
def demo_log(tmp_path_factory):
    ff.demo(out=(folder := tmp_path_factory.mktemp("docs") / "fourfold-demo"))
    return folder


def name_page(page):
    return page.relative_to(ROOT).as_posix()


def find_links(page):
    """The path and the anchor of each relative link. Either may be empty."""
    return re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", BLOCK.sub("", page.read_text("utf-8")))


def run_console(text, cli):
    for command, shown in PROMPT.findall(text):
        program, *args = shlex.split(command.replace("\\\n", " "), comments=True)
        assert program == "fourfold", f"only fourfold runs in a console block: {command}"
        result = cli(*args)
        status = re.search(r"# exit (\d+)$", command)
        assert result.exit_code == (int(status[1]) if status else 0), f"{command}\n{result.stderr}"
        printed = " ".join(f"{result.stdout}\n{result.stderr}".split())
        for piece in re.split(r"\n|\.\.\.|…", shown):  # An ellipsis stands for what the page leaves out.
            assert " ".join(piece.split()) in printed, f"{command} prints:\n{result.stdout}{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_examples_run_and_print_what_is_shown(page, demo_log, tmp_path, monkeypatch, cli, request):
    shutil.copytree(demo_log, tmp_path / demo_log.name)
    shutil.copytree(ROOT / "sql", tmp_path / "sql")
    own_log = pl.read_parquet(demo_log / "day=2026-11-28").rename({"label": "is_fraud", "score": "p"})
    own_log.drop("prediction").write_parquet(tmp_path / "predictions.parquet")
    monkeypatch.chdir(tmp_path)
    request.addfinalizer(lambda: logging.getLogger("fourfold.notes").setLevel(logging.NOTSET))  # A page silences them.
    names = {}
    for language, title, text in BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            (tmp_path / title).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / title).write_text(text, encoding="utf-8")
        elif language == "console":
            run_console(text, cli)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)


def test_every_command_and_option_is_documented():
    manual = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
    commands = typer.main.get_command(application()).commands
    flags = {flag for command in commands.values() for option in command.params for flag in option.opts}
    wanted = [f"fourfold {name}" for name in commands] + sorted(flag for flag in flags if flag.startswith("--"))
    assert [text for text in wanted if not re.search(rf"{text}(?![\w-])", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=name_page)
def test_links_lead_somewhere(page):
    for target, anchor in find_links(page):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", BLOCK.sub("", path.read_text("utf-8")), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_index_lists_every_page_and_the_readme_links_to_it():
    index = ROOT / "docs" / "README.md"
    listed = {(index.parent / target).resolve() for target, _ in find_links(index)}
    assert [page.name for page in PAGES if page.resolve() not in listed and page.name != "README.md"] == []
    assert ("docs/README.md", "") in find_links(ROOT / "README.md")


def test_the_pages_that_the_source_names_exist():
    source = "\n".join(path.read_text("utf-8") for path in (ROOT / "engine").rglob("*.py"))
    named = set(re.findall(r"\bdocs/[\w-]+\.md", source))
    assert named and [page for page in named if not (ROOT / page).exists()] == []


def test_the_architecture_page_uses_the_names_in_the_code():
    package = ROOT / "engine" / "fourfold"
    source = "\n".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    quoted = set(re.findall(r"`([\w/.]+)`", BLOCK.sub("", page))) - {"fourfold"}
    paths = {name for name in quoted if "/" in name}
    names = {name for name in quoted - paths if name.isidentifier() and not list(package.glob(f"{name}*"))}
    assert len(names) > 30
    assert [path for path in paths if not (package / path).exists() and not (ROOT / path).exists()] == []
    assert [name for name in names if not re.search(rf"(def|class) {name}\b|^{name}\b", source, re.MULTILINE)] == []
