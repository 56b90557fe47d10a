"""A run in the text format that Prometheus' node exporter collects."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import polars as pl

from fourfold.analysis.gates.verdicts import IS_FAILING
from fourfold.analysis.results import N_SCORED
from fourfold.analysis.run_outcome import Outcome
from fourfold.formulas.catalogue.drift_metrics import SCORE_DRIFT
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.formulas.label_free import N_PREDICTED, N_WITH_SCORE
from fourfold.ir.to_polars import col
from fourfold.notes import note

# Each slice is a time series for every metric, and Prometheus copes badly with very many.
MAX_SLICES = 2_000
# The labels that Prometheus or this file sets, and so no key may be named.
_RESERVED_LABELS = ("job", "instance", "fourfold_job", "metric", "kind")
_VALUE = "ff_value"


class PeriodMetrics(NamedTuple):
    """The judged period: its start, and `evaluate`'s table overall and by the job's keys, where there is one."""

    start: datetime
    overall: pl.DataFrame | None
    slices: pl.DataFrame | None
    keys: Sequence[str]


class _Gauge(NamedTuple):
    """A metric family. `samples` has a column for each label, and the value."""

    name: str
    help: str
    samples: pl.DataFrame


class _TableGauges(NamedTuple):
    metrics: _Gauge
    counts: _Gauge


def format_prometheus(
    job_name: str,
    outcome: Outcome,
    started: datetime,
    seconds: float,
    period: PeriodMetrics | None,
    newest: PeriodMetrics | None,
) -> str:
    """The whole file. `period` is None where no period is ready to be judged.

    `newest` has the metrics that need no label, if the job has any, of a period that may still be provisional.
    """
    gauges = _build_run_gauges(outcome, started, seconds)
    if period is not None:
        start = period.start.timestamp()
        gauges.append(_build_scalar("period_start_timestamp_seconds", "When the judged period began.", start))
    if outcome.gates.height:
        failed = outcome.gates.group_by("gate", "severity", maintain_order=True).agg(IS_FAILING.any().alias(_VALUE))
        gauges.append(_Gauge("gate_failed", "1 if the gate failed in any period that the run judged.", failed))
        gauges.append(_Gauge("gate_checks", "Each gate's checks, by verdict.", _count_verdicts(outcome.gates)))
    if period is not None and period.overall is not None:
        gauges += _build_table_gauges(period.overall, (), "", "the judged period")
    if period is not None and period.slices is not None:
        gauges += _build_table_gauges(period.slices, period.keys, "slice_", "each slice of the judged period")
    if newest is not None:
        gauges += _build_newest_gauges(newest)
    if SCORE_DRIFT.name in outcome.gates["metric"]:
        gauges.append(_build_drift_gauge(outcome.gates))
    return "".join(_format_gauge(gauge, job_name) for gauge in gauges)


def _build_run_gauges(outcome: Outcome, started: datetime, seconds: float) -> list[_Gauge]:
    start = int(started.timestamp())
    return [
        _build_scalar("last_run_timestamp_seconds", "When the last run that ended without an error began.", start),
        _build_scalar("run_duration_seconds", "How long it took.", round(seconds, 3)),
        _build_scalar("files_read", "Files that it read.", outcome.files_read),
        _build_scalar("files_unchanged", "Files that it had no need to read.", outcome.files_unchanged),
        _build_scalar("rows_read", "Rows that it counted.", outcome.rows_read),
        _build_scalar("periods", "Periods in the store.", len(outcome.periods)),
        _build_scalar("provisional_periods", "Periods that still wait for labels.", len(outcome.provisional)),
        _build_scalar("gates_failed", "1 if its gates failed the run.", int(outcome.failed)),
    ]


def _build_scalar(name: str, help: str, value: float) -> _Gauge:
    return _Gauge(name, help, pl.DataFrame({_VALUE: [value]}))


def _count_verdicts(verdicts: pl.DataFrame) -> pl.DataFrame:
    """Each gate's checks by verdict, in their latest period. Zeros are included, so that no series comes and goes."""
    period = pl.col("period")
    verdicts = verdicts.filter(period.eq_missing(period.max().over("gate", "metric")))
    gates = verdicts.select(pl.col("gate").unique(maintain_order=True))
    series = gates.join(pl.DataFrame({"verdict": ["pass", "fail", "undecided"]}), how="cross")
    counts = verdicts.group_by("gate", "verdict").len(_VALUE)
    return series.join(counts, ["gate", "verdict"], "left").fill_null(0).sort("gate", "verdict")


def _build_newest_gauges(period: PeriodMetrics) -> list[_Gauge]:
    subject = "the newest finished period"
    gauges = [
        _build_scalar("newest_period_start_timestamp_seconds", f"When {subject} began.", period.start.timestamp())
    ]
    # Its cells may still wait for labels, so they are left out.
    if period.overall is not None:
        gauges.append(_build_table_gauges(period.overall, (), "newest_", subject).metrics)
    if period.slices is not None:
        gauges.append(
            _build_table_gauges(period.slices, period.keys, "newest_slice_", f"each slice of {subject}").metrics
        )
    return gauges


def _build_drift_gauge(verdicts: pl.DataFrame) -> _Gauge:
    checks = verdicts.filter(metric=SCORE_DRIFT.name).filter(pl.col("period") == pl.col("period").max().over("gate"))
    largest = checks.sort("rows", descending=True, maintain_order=True).unique(["gate", "segment"], maintain_order=True)
    samples = largest.head(MAX_SLICES).select("gate", "segment", pl.col("value").alias(_VALUE))
    return _Gauge("score_drift", "How far each slice's scores are from those of its gate's baseline.", samples)


def _build_table_gauges(table: pl.DataFrame, keys: Sequence[str], prefix: str, subject: str) -> _TableGauges:
    """The gauges of the metrics and of the counts in a table of `evaluate`."""
    if table.height > MAX_SLICES:
        note(f"The Prometheus file gets the {MAX_SLICES:,} largest of {table.height:,} slices.")
        table = table.top_k(MAX_SLICES, by=pl.sum_horizontal(ROW_COUNTS))
    if "class" in table.columns and "class" not in keys:
        keys = [*keys, "class"]
    labels = _name_labels(keys)
    counts = [name for name in (*ROW_COUNTS, N_PREDICTED, N_WITH_SCORE, *CELLS) if name in table.columns]
    metrics = [name for name in table.columns if name not in (*keys, *counts, N_SCORED)]
    return _TableGauges(
        _Gauge(f"{prefix}metric", f"Metrics of {subject}.", _unpivot(table, labels, metrics, "metric")),
        _Gauge(f"{prefix}count", f"Counts of {subject}.", _unpivot(table, labels, counts, "kind")),
    )


def _name_labels(keys: Sequence[str]) -> dict[str, str]:
    """For each key, a label name that is valid and not taken."""
    labels: dict[str, str] = {}
    for key in keys:
        label = re.sub(r"[^A-Za-z0-9_]", "_", key)
        while label in (*_RESERVED_LABELS, *labels.values()) or not label[0].isalpha():
            label = f"key_{label}"
        labels[key] = label
    return labels


def _unpivot(table: pl.DataFrame, labels: Mapping[str, str], columns: Sequence[str], name_label: str) -> pl.DataFrame:
    """A sample for each row and each of the columns, whose name goes in the label `name_label`."""
    label_values = [col(key).cast(pl.String).alias(label) for key, label in labels.items()]
    samples = pl.concat(
        table.select(*label_values, pl.lit(name).alias(name_label), pl.col(name).cast(pl.Float64).alias(_VALUE))
        for name in columns
    )
    # Prometheus takes a null label for an empty one, and refuses a series that is given twice.
    samples = samples.with_columns(pl.col(pl.String).fill_null("(null)"))
    return samples.unique([*labels.values(), name_label], maintain_order=True)


def format_job_label(job_name: str) -> str:
    """The label that every series of a job has, as it stands in the file."""
    return f'fourfold_job="{pl.select(_escape_label(pl.lit(job_name))).item()}"'


def _format_gauge(gauge: _Gauge, job_name: str) -> str:
    """A gauge's lines. An undefined value has none."""
    name = f"fourfold_{gauge.name}"
    labels = {"fourfold_job": pl.lit(job_name)}
    labels |= {label: col(label) for label in gauge.samples.columns if label != _VALUE}
    pairs = pl.concat_str([f'{label}="' + _escape_label(value) + '"' for label, value in labels.items()], separator=",")
    number = pl.col(_VALUE).cast(pl.Float64).cast(pl.String).str.strip_suffix(".0").replace({"inf": "+Inf"})
    lines = gauge.samples.drop_nulls(_VALUE).select(name + "{" + pairs + "} " + number + "\n").to_series()
    return f"# HELP {name} {gauge.help}\n# TYPE {name} gauge\n{lines.str.join('').item()}"


def _escape_label(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.String).fill_null("").str.replace_many(["\\", '"', "\n"], ["\\\\", '\\"', "\\n"])
