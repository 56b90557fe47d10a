"""`where` rules a table's files out by the bounds in its log, and never one in which a row could pass."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from fourfold.binding.file_pruning import prune_files
from fourfold.inputs.files import list_table_files
from fourfold.inputs.tables.base import Bounds, LiveFile, TableField, TableSnapshot
from fourfold.options.settings import DEFAULT_SETTINGS

TYPES = {"ts": pl.Datetime("us", "UTC"), "id": pl.Int64(), "site": pl.String(), "other": pl.Int64()}


def find_kept(where, **options):
    """File N holds the day N of January, the ids 10N to 10N + 9 and the site "N". Of file 0 nothing is known."""
    files = [LiveFile("0", 1, "")]
    for number in range(1, 10):
        start = datetime(2026, 1, number, tzinfo=UTC)
        bounds = {
            "ts": Bounds(start, start + timedelta(days=1, microseconds=-1)),
            "id": Bounds(10 * number, 10 * number + 9),
            "site": Bounds(str(number), f"{number}9"),
        }
        files.append(LiveFile(str(number), 1, "", bounds=bounds))
    table = TableSnapshot("table", "", "", 0, tuple(map(TableField, TYPES, TYPES.values())), tuple(files))
    kept = prune_files(replace(DEFAULT_SETTINGS, where=where, **options), list_table_files(table))
    return "".join(file.path for file in kept)


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("ts >= '2026-01-08'", "089"),
        ("ts < '2026-01-03'", "012"),
        ("ts <= '2026-01-03'", "0123"),
        ("'2026-01-08 12:00:00' < ts", "089"),
        ("CAST(ts AS DATE) = '2026-01-05'", "05"),
        ("ts BETWEEN '2026-01-04' AND '2026-01-05' AND other = 1", "045"),
        ("id = 19 OR id > 89", "019"),
        ("id IN (20, 39)", "023"),
        ("id < 19.5", "01"),
        ("site = '45'", "04"),
    ],
)
def test_files_are_ruled_out(where, kept):
    assert find_kept(where) == kept


@pytest.mark.parametrize(
    "where", ["id = 19 OR other = 1", "id != 10", "NOT id > 0", "-id < -50", "id % 10 = 5", "id IS NULL", "site > 20"]
)
def test_bounds_say_nothing_of_other_conditions(where):
    assert find_kept(where) == "0123456789"


def test_a_local_day_reaches_into_the_next_in_utc():
    assert find_kept("ts >= '2026-01-09'", timezone="Asia/Tokyo") == "089"
    assert find_kept("CAST(ts AS DATE) = '2026-01-05'", timezone="Asia/Tokyo") == "03456"
