"""The result of `run`."""

from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from fourfold.analysis.gates.verdicts import has_failed
from fourfold.store.run_records import VERDICT_TYPES


@dataclass(frozen=True)
class NewestPeriod:
    """What is known of the newest finished period without its labels. A figure that the store cannot give is None.

    Attributes:
        period: Its name.
        rows: How many rows it has.
        flag_rate: The share of them that is flagged.
        baseline_periods: How many periods before it are its baseline.
        baseline_rows: Their median number of rows.
        baseline_flag_rate: Their flag rate.
        score_drift: The Kolmogorov-Smirnov distance between its scores and theirs.
        estimates: If most of its rows wait for labels, a row for each `metric`: its `estimate`, with `estimate_low`
            and `estimate_high`, and the mean `error` in a backtest, beside the `unchanged_error` of "nothing changed".
        estimate_warnings: Why those estimates may be further off, such as a new model version.
    """

    period: str
    rows: int
    flag_rate: float | None
    baseline_periods: int
    baseline_rows: int | None
    baseline_flag_rate: float | None
    score_drift: float | None
    estimates: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    estimate_warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """What a run did. Periods are named as in 2026-11-30, or 2026-11-30T13 for an hour.

    Attributes:
        store: The store's folder, or its URL as text.
        dry_run: Whether nothing was written. Then the other attributes say what a real run would have done.
        files_read: How many of the log's files were counted.
        files_unchanged: How many had no need to be.
        label_files_read: How many label files were read.
        rows_read: How many rows were counted.
        periods: The periods that the store holds.
        provisional: Those of them that still wait for labels.
        changes: A row for each period that changed: `period`, `action`, `rows_before` and `rows_after`.
        recent: The job's metrics in each of the last few periods, and in those that were judged.
        gates: The verdicts, a row for each check.
        strict: Whether an undecided check fails the run, where its gate does not say.
        report: The report that was written, if any.
        judged: The periods that the gates judged.
        backtest: After a backtest, a row for each `gate` and `metric`. It has how many `periods` were judged and how
            many `failed`, with their names in `failed_periods`; the share of its checks that were `undecided`; how
            much the metric wanders, in `period_sd`; and the `smallest_drop` that it could catch in its best slice,
            with `smallest_drop_median` for a typical one.
        newest: The volume, flag rate, drift and estimate of the newest finished period, if there is one.
        table: The table that was counted, where the log is a database.
        export: The table of metrics that was written, if any.
    """

    store: Path | str
    dry_run: bool
    files_read: int
    files_unchanged: int
    label_files_read: int
    rows_read: int
    periods: tuple[str, ...]
    provisional: tuple[str, ...]
    changes: pl.DataFrame = field(repr=False)
    recent: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    gates: pl.DataFrame = field(repr=False, default_factory=lambda: pl.DataFrame(schema=VERDICT_TYPES))
    strict: bool = False
    report: Path | str | None = None
    judged: tuple[str, ...] = ()
    backtest: pl.DataFrame | None = field(repr=False, default=None)
    newest: NewestPeriod | None = field(repr=False, default=None)
    table: str | None = None
    export: Path | str | None = None

    @property
    def failed(self) -> bool:
        """Whether a gate failed, for which the command line exits 1. A backtest never fails."""
        return self.backtest is None and has_failed(self.gates)
