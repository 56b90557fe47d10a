import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from fourfold.render.terminal.table_layout import table_text

COUNTS = dict.fromkeys(["n", "unlabelled", "unscored", "tp", "fp", "tn", "fn"], 123_456_789)


@pytest.fixture(autouse=True)
def eighty_columns(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")


def lines(columns, keys=(), **options):
    return table_text(pl.DataFrame(columns), keys, **options).splitlines()


def test_the_least_useful_columns_go_before_any_number_is_cut():
    header, _, row, _, *remark = lines({"shop": ["a"], **COUNTS, "precision": 0.5, "recall": 0.25}, ["shop"])
    assert header.split() == ["shop", "n", "tp", "fp", "fn", "precision", "recall"]
    assert row.split() == ["a", *["123,456,789"] * 4, "0.500", "0.250"]
    assert remark[0].startswith("Not shown, for width: unlabelled, unscored, tn.")


def test_the_count_of_rows_stays_if_there_is_room_for_it():
    metrics = {
        f"{name}{end}": 0.5 for name in ("accuracy", "precision", "recall", "f1") for end in ("", "_low", "_high")
    }
    header = lines({"shop": ["a"], "n": 100, **metrics}, ["shop"])[0]
    assert header.split() == ["shop", "n", "precision", "recall", "f1"]


def test_a_long_result_is_capped_with_a_note():
    shown = lines({"id": range(1000), "n": 1}, ["id"])
    assert shown[51:53] == ["49  1", "… and 950 more"]
    assert "Shown: 50 of 1,000 rows" in shown[54]


def test_a_value_never_rounds_to_a_0_or_1_that_it_is_not():
    assert [line.strip() for line in lines({"x": [0.99996, 1.0, 1e-9, 0.0, None]})[2:]] == [
        "0.99996",
        "1.00000",
        "1e-09",
        "0.00000",
        "-",
    ]


def test_keys_are_shown_as_they_are_without_markup_or_control_characters():
    shown = lines({"key": ["[red]x[/]", "\x1b[2Ja\nb\u202e", None, ""], "zip": 94110}, ["key", "zip"])
    assert [line.split() for line in shown[2:]] == [
        ["[red]x[/]", "94110"],
        [r"\x1b[2Ja\nb\u202e", "94110"],
        ["(null)", "94110"],
        ['""', "94110"],
    ]


def test_long_keys_that_differ_at_their_ends_can_be_told_apart():
    shown = lines({"model": ["fraud-model-" * 8 + version for version in ("v1", "v2")], "recall": 0.5}, ["model"])
    assert [line.split()[0][-2:] for line in shown[2:]] == ["v1", "v2"]


def test_a_result_with_no_rows_says_so():
    assert lines(pl.DataFrame(schema={"n": pl.Int64}))[2] == "(no rows)"


@given(st.lists(st.text() | st.text("中😀é\t", max_size=60), min_size=1, max_size=5), st.integers(0, 12))
def test_any_table_fits_80_columns(values, metrics):
    keys = {f"key {place}": [value] for place, value in enumerate(values)}
    shown = lines(keys | COUNTS | {f"metric_{place}": 0.125 for place in range(metrics)}, list(keys))
    assert max(map(cell_len, shown)) <= 80
