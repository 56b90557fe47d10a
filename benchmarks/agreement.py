"""Checks that the ways which answer one question give one table."""

from collections import defaultdict
from collections.abc import Iterable

import polars as pl
from polars.testing import assert_frame_equal

from benchmarks.shape import Way


def disagreements(answers: Iterable[tuple[Way, pl.DataFrame | None]]) -> list[str]:
    """Each table must hold the columns of its question's narrowest one, with the same values."""
    questions: dict[str, dict[str, pl.DataFrame]] = defaultdict(dict)
    for way, table in answers:
        if table is not None:
            questions[way.question][way.name] = table
    found = []
    for tables in questions.values():
        reference = min(tables, key=lambda name: tables[name].width)
        columns = tables[reference].columns
        expected = _comparable(tables.pop(reference), columns)
        for name, table in tables.items():
            try:
                assert_frame_equal(_comparable(table, columns), expected, rel_tol=1e-9, abs_tol=1e-12)
            except (AssertionError, pl.exceptions.ColumnNotFoundError) as error:
                found.append(f"{name} disagrees with {reference}: {error}")
    return found


def _comparable(table: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """One type for numbers and one for the rest. The peers' 0/0 is NaN where ours is null."""
    numbers = pl.selectors.numeric()
    return (
        table.select(columns)
        .with_columns(numbers.cast(pl.Float64).fill_nan(None), (~numbers).cast(pl.String))
        .sort(columns)
    )
