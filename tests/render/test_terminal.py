import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fourfold.render.terminal.matrix_text import format_matrix
from fourfold.render.terminal.table_layout import format_table

COUNTS = dict.fromkeys(["n", "unlabelled", "unscored", "tp", "fp", "tn", "fn"], 123_456_789)


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def format_lines(columns, keys=(), **options):
    return format_table(pl.DataFrame(columns), keys, **options).splitlines()


def test_the_least_useful_columns_go_before_any_number_is_truncated():
    header, _, row, _, *footnote = format_lines({"shop": ["a"], **COUNTS, "precision": 0.5, "recall": 0.25}, ["shop"])
    assert header.split() == ["shop", "n", "tp", "fp", "fn", "precision", "recall"]
    assert row.split() == ["a", *["123,456,789"] * 4, "0.500", "0.250"]
    assert footnote[0].startswith("Not shown, for width: unlabelled, unscored, tn.")


def test_the_count_of_rows_stays_if_there_is_room_for_it():
    metrics = {
        f"{name}{end}": 0.5 for name in ("accuracy", "precision", "recall", "f1") for end in ("", "_low", "_high")
    }
    header = format_lines({"shop": ["a"], "n": 100, **metrics}, ["shop"])[0]
    assert header.split() == ["shop", "n", "precision", "recall", "f1"]


def test_a_long_result_is_capped_with_a_note():
    shown = format_lines({"id": range(1000), "n": 1}, ["id"])
    assert shown[51:53] == ["49  1", "… and 950 more"]
    assert "Shown: 50 of 1,000 rows" in shown[54]


def test_a_value_never_rounds_to_a_0_or_1_that_it_is_not():
    assert [line.strip() for line in format_lines({"x": [0.99996, 1.0, 1e-9, 0.0, None]})[2:]] == [
        "0.99996",
        "1.00000",
        "1e-09",
        "0.00000",
        "-",
    ]


def test_keys_are_shown_as_they_are_without_markup_or_control_characters():
    shown = format_lines({"key": ["[red]x[/]", "\x1b[2Ja\nb\u202e", None, ""], "zip": 94110}, ["key", "zip"])
    assert [line.split() for line in shown[2:]] == [
        ["[red]x[/]", "94110"],
        [r"\x1b[2Ja\nb\u202e", "94110"],
        ["(null)", "94110"],
        ['""', "94110"],
    ]


def test_long_keys_that_differ_at_their_ends_can_be_told_apart():
    shown = format_lines(
        {"model": ["fraud-model-" * 8 + version for version in ("v1", "v2")], "recall": 0.5}, ["model"]
    )
    assert [line.split()[0][-2:] for line in shown[2:]] == ["v1", "v2"]


def test_a_result_with_no_rows_says_so():
    assert format_lines(pl.DataFrame(schema={"n": pl.Int64}))[2] == "(no rows)"


@given(st.lists(st.text() | st.text("中😀é\t", max_size=60), min_size=1, max_size=5), st.integers(0, 12))
def test_any_table_fits_80_columns(values, metrics):
    keys = {f"key {index}": [value] for index, value in enumerate(values)}
    shown = format_lines(keys | COUNTS | {f"metric_{index}": 0.125 for index in range(metrics)}, list(keys))
    assert max(map(cell_len, shown)) <= 80


def test_a_key_is_shown_as_all_only_outside_its_grouping_even_if_its_name_has_commas():
    result = {
        "slice": ["a", "b", "b", "a,b", "a,b"],
        "a": ["x", None, None, None, None],
        "b": [None, "y", None, None, None],
        "a,b": [None, None, None, "z", None],
        "n": 1,
    }
    assert [line.split() for line in format_lines(result, ["a", "b", "a,b"])[2:]] == [
        ["x", "(all)", "(all)", "1"],
        ["(all)", "y", "(all)", "1"],
        ["(all)", "(null)", "(all)", "1"],
        ["(all)", "(all)", "z", "1"],
        ["(all)", "(all)", "(null)", "1"],
    ]


def test_a_key_that_no_grouping_names_keeps_its_values():
    result = {"slice": ["overall", "shop"], "shop": [None, "a"], "model": ["v2", "v3"], "n": 1}
    rows = format_lines(result, ["shop", "model"])[2:]
    assert [row.split() for row in rows] == [["(all)", "v2", "1"], ["a", "v3", "1"]]


def test_a_matrix_is_titled_by_the_keys_of_its_grouping_even_if_their_names_have_commas():
    result = {"slice": ["city", "city,state"], "city": ["Rome", None], "city,state": [None, "Rome, GA"]}
    text = format_matrix(pl.DataFrame(result | {"actual": 1, "predicted": 1, "n": 5}))
    assert [line for line in text.splitlines() if " = " in line] == ["city = Rome", "city,state = Rome, GA"]


@pytest.mark.parametrize("models", ["ab", "abc"])
def test_models_can_be_compared_on_a_key_that_is_named_like_a_pattern(cli, tmp_path, models):
    pl.DataFrame({"*": list(models), "label": 1, "prediction": 1}).write_parquet(tmp_path / "log.parquet")
    result = cli("compare", tmp_path / "log.parquet", "--on", "*", "--baseline", "a", "--metric", "recall")
    assert result.exit_code == 0
    assert f"Overall, from a to {models[-1]}: recall stayed at 1.000" in result.stdout
