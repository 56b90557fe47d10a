"""`ff.tally` and `ff.Tally`."""

from typing import Any, Unpack

import polars as pl

from fourfold.analysis.load_counts import count_for_later
from fourfold.api.arguments import document_options, parse_call
from fourfold.api.counts_handle import CountsHandle
from fourfold.api.evaluate import evaluate
from fourfold.binding.task import Binary
from fourfold.counts.compatibility import have_comparable_counts
from fourfold.counts.spec import TableKind
from fourfold.counts.tally import SUM_COLUMNS, Counts, concat_tables, sum_duplicate_rows
from fourfold.forking import check_not_forked
from fourfold.ir.to_polars import cols
from fourfold.options.table import EvaluateOptions, LogInput, Names, TallyOptions

# Sums that differ by no more than this, relatively or absolutely, are equal but for rounding error.
_SUM_TOLERANCE = 1e-12


class Tally(CountsHandle):
    """The counts that one pass over a log leaves, for each slice. Make one with `ff.tally`.

    A tally stands in for its log in every function that needs no rows. Tallies that counted the same thing add, with
    `+` or `sum`, to the tally of their logs together. Two are equal if they hold the same counts.

    Example:
        >>> week = sum(ff.tally(day, by=["country", "device"]) for day in days)
        >>> week.evaluate(by="country", metrics="recall")
    """

    def __init__(self, counts: Counts) -> None:
        super().__init__(counts)
        if isinstance(counts.spec.task, Binary) and counts.spec.task.positive:
            _ = counts.label_rule  # A third label is an error now, and not at some later evaluation.

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of the keys that the rows were counted by."""
        return self._counts.spec.key_names

    @property
    def rows(self) -> int:
        """How many rows were counted, unlabelled and unscored ones included."""
        return self._counts.rows

    @document_options
    def evaluate(self, **options: Unpack[EvaluateOptions]) -> pl.DataFrame:
        """Compute the cells and the metrics of each slice, as `ff.evaluate` does.

        Args:
            by: The keys to slice by. Default: the tally's own. Pass [] for the overall row.
            slicing: cross, each, pairs, rollup or cube. Default: the tally's own, or cross if `by` is given.

        Returns:
            A row for each slice.

        Example:
            >>> ff.tally("logs/", by="country").evaluate(metrics="f1", ci=0.95)
        """
        return evaluate(self, **options)

    def roll_up(self, by: Names = ()) -> "Tally":
        """Sum the tally by fewer or coarser keys.

        Args:
            by: The keys to keep. A time may be made coarser, as in "ts:week". Default: none.

        Returns:
            A new tally.

        Example:
            >>> ff.tally("logs/", by=["ts:day", "country"]).roll_up("ts:week")
        """
        return tally(self, by=by)

    def __add__(self, other: "Tally") -> "Tally":
        """The tally of both logs together. Tallies that counted different things raise a FourfoldError."""
        if not isinstance(other, Tally):
            return NotImplemented
        check_not_forked()
        return Tally(self._counts + other._counts)

    def __radd__(self, other: object) -> "Tally":
        """Let `sum` start from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented

    def __eq__(self, other: object) -> bool:
        """Whether both hold the same counts, but for rounding error in sums."""
        if not isinstance(other, Tally):
            return NotImplemented
        if not have_comparable_counts(self._counts.spec, other._counts.spec):
            return False
        tables, other_tables = _index_tables(self._counts), _index_tables(other._counts)
        if tables.keys() != other_tables.keys():
            return False
        return all(_has_same_counts(table, other_tables[table_id]) for table_id, table in tables.items())

    __hash__: Any = None

    def __repr__(self) -> str:
        return f"<fourfold.Tally of {self.rows:,} rows by {', '.join(self.keys) or 'nothing'}>"


def _index_tables(counts: Counts) -> dict[tuple[TableKind, frozenset[str]], pl.DataFrame]:
    """A tally's tables, by their kind and their keys in any order."""
    return {(kind, frozenset(keys)): table for (kind, keys), table in counts.tables.items()}


def _has_same_counts(first: pl.DataFrame, second: pl.DataFrame) -> bool:
    # Stacking the tables gives them the same columns and types.
    stacked = concat_tables([first, second])
    group_columns = cols(name for name in stacked.columns if name not in SUM_COLUMNS)
    first = sum_duplicate_rows(stacked.head(first.height)).sort(group_columns)
    second = sum_duplicate_rows(stacked.tail(second.height)).sort(group_columns)
    if not first.select(group_columns).equals(second.select(group_columns)):
        return False
    return all(
        first[name].is_close(second[name], rel_tol=_SUM_TOLERANCE, abs_tol=_SUM_TOLERANCE).all()
        for name in stacked.columns
        if name in SUM_COLUMNS
    )


@document_options
def tally(log: LogInput = None, **options: Unpack[TallyOptions]) -> Tally:
    """Count a log once, to add, roll up and evaluate later.

    The log needs no label column, if only metrics that need no label are asked of the tally.

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        by: The keys to count by. Default: a tally's own keys, and none for a log or a store.
        approximate: False keeps only the cells. By default the tally also keeps the scores, in bins, for ranking and
            probability metrics and for other thresholds.
        bins: How many calibration bins to keep. Later calls can take any divisor of it. Default: 20.

    Returns:
        The tally.

    Example:
        >>> counts = ff.tally("logs/", by=["ts:day", "country"])
        >>> ff.evaluate(counts, by="ts:week", metrics="f1")
    """
    log, settings = parse_call(log, options, TallyOptions)
    return Tally(count_for_later(log, settings))
