"""A run in the text format that Prometheus' node exporter collects."""

import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl

from fourfold.binding.periods import as_moment, period_named
from fourfold.formulas.columns import ACCOUNTS, CELLS
from fourfold.ir.to_polars import col
from fourfold.jobs.evaluate_store import judged_period, metrics_of
from fourfold.jobs.job_file import Job
from fourfold.jobs.run import Outcome
from fourfold.notes import note
from fourfold.store.reader import Snapshot

# Each slice is a time series for every metric, and Prometheus is no place for very many.
MOST_SLICES = 2_000
_RESERVED = ("job", "instance", "fourfold_job", "metric", "kind")
_VALUE = "ff_value"


def _family(name: str, text: str, samples: pl.DataFrame, job: str) -> str:
    """`samples` has a column for each label, and the value. An undefined value has no sample."""

    def escaped(value: pl.Expr) -> pl.Expr:
        return value.cast(pl.String).fill_null("").str.replace_many(["\\", '"', "\n"], ["\\\\", '\\"', "\\n"])

    labels = {"fourfold_job": pl.lit(job)} | {label: col(label) for label in samples.columns if label != _VALUE}
    pairs = pl.concat_str([f'{label}="' + escaped(value) + '"' for label, value in labels.items()], separator=",")
    value = pl.col(_VALUE).cast(pl.Float64).cast(pl.String).str.strip_suffix(".0").replace({"inf": "+Inf"})
    lines = samples.drop_nulls(_VALUE).select(f"fourfold_{name}{{" + pairs + "} " + value + "\n").to_series()
    return f"# HELP fourfold_{name} {text}\n# TYPE fourfold_{name} gauge\n" + str(lines.str.join("").item())


def _label_names(keys: Sequence[str]) -> dict[str, str]:
    names: dict[str, str] = {}
    for key in keys:
        name = re.sub(r"[^A-Za-z0-9_]", "_", key)
        while name in (*_RESERVED, *names.values()) or not name[0].isalpha():
            name = f"key_{name}"
        names[key] = name
    return names


def _slices(job: Job, snapshot: Snapshot, period: str) -> Mapping[str, tuple[str, pl.DataFrame]]:
    families = {}
    keys = snapshot.recipe.key_names[1:]
    for prefix, by in {"": (), **({"slice_": keys} if keys else {})}.items():
        table = metrics_of(job, snapshot, [period], by)
        if table.height > MOST_SLICES:
            note(f"{job.prometheus} gets the {MOST_SLICES:,} largest of {table.height:,} slices.")
            table = table.top_k(MOST_SLICES, by="n")
        labels = _label_names([*by, *["class"] * ("class" in table.columns and "class" not in by)])
        counts = [name for name in (*ACCOUNTS, *CELLS) if name in table.columns]
        metrics = [name for name in table.columns if name not in (*labels, *counts, "n_scored")]
        kept = [col(key).cast(pl.String).alias(label) for key, label in labels.items()]
        where = "each slice of the judged period" if by else "the judged period"
        for family, label, names, text in (
            ("metric", "metric", metrics, "Metrics"),
            ("count", "kind", counts, "Counts"),
        ):
            parts = [
                table.select(*kept, pl.lit(name).alias(label), pl.col(name).cast(pl.Float64).alias(_VALUE))
                for name in names
            ]
            # Prometheus takes a null key for an empty one, and refuses a series that is given twice.
            samples = pl.concat(parts).with_columns(pl.col(pl.String).fill_null("(null)"))
            families[prefix + family] = (
                f"{text} of {where}.",
                samples.unique([*labels.values(), label], maintain_order=True),
            )
    return families


def exposition(job: Job, outcome: Outcome, snapshot: Snapshot, started: datetime, seconds: float) -> str:
    singles = {
        "last_run_timestamp_seconds": (
            "When the last run that ended without an error began.",
            int(started.timestamp()),
        ),
        "run_duration_seconds": ("How long it took.", round(seconds, 3)),
        "files_read": ("Files that it read.", outcome.files_read),
        "files_unchanged": ("Files that it had no need to read.", outcome.files_unchanged),
        "rows_read": ("Rows that it counted.", outcome.rows_read),
        "periods": ("Periods in the store.", len(outcome.periods)),
        "provisional_periods": ("Periods that still wait for labels.", len(outcome.provisional)),
        "gates_failed": ("1 if its gates failed the run.", int(outcome.failed)),
    }
    period = judged_period(job, snapshot.manifest)
    if period and (start := period_named(period)):
        moment = as_moment(start).replace(tzinfo=ZoneInfo(job.settings.timezone))
        singles["period_start_timestamp_seconds"] = "When the judged period began.", moment.timestamp()
    families = {name: (text, pl.DataFrame({_VALUE: [value]})) for name, (text, value) in singles.items()}
    if outcome.gates.height:
        every = outcome.gates.select(pl.col("gate").unique(maintain_order=True))
        every = every.join(pl.DataFrame({"verdict": ["pass", "fail", "undecided"]}), how="cross")
        checks = every.join(outcome.gates.group_by("gate", "verdict").len(_VALUE), ["gate", "verdict"], "left")
        families["gate_checks"] = "Each gate's checks, by verdict.", checks.fill_null(0).sort("gate", "verdict")
    if period:
        families |= _slices(job, snapshot, period)
    return "".join(_family(name, text, samples, job.path.stem) for name, (text, samples) in families.items())
