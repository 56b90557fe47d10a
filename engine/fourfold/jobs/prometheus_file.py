"""A job's file for Prometheus: what goes in it, and whether another job's would hide it."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from fourfold.analysis.run_outcome import Outcome
from fourfold.atomic import atomic_write
from fourfold.binding.periods import as_datetime, parse_dated_period
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_option
from fourfold.jobs.job_file import Job
from fourfold.jobs.job_metrics import compute_job_metrics
from fourfold.jobs.judging import Judgement
from fourfold.notes import warn
from fourfold.render.prometheus import PeriodMetrics, format_job_label, format_prometheus
from fourfold.store.reader import Snapshot

# The first line of the file, before the job's path in JSON. Prometheus takes it for a comment.
_WRITTEN_BY = "# Written by the Fourfold job "
# The job's path and its first series lie within so many characters.
_HEAD_LENGTH = 8192


def warn_of_prometheus_clash(path: Path, job: Job) -> None:
    """The node exporter keeps only one of two equal series, so one job's success could hide the other's failure."""
    for other in sorted(path.parent.glob("*.prom")):
        if other.name != path.name and format_job_label(job.name) in _read_head(other):
            warn(
                f"{other} also has series of a job named {job.name!r}, and Prometheus gets only one job's. Give each "
                f"job its own {format_option('name')}, or delete that file if nothing writes it any more."
            )
    with suppress(ValueError, OSError):
        writer = str(json.loads(_read_head(path).partition("\n")[0].removeprefix(_WRITTEN_BY)))
        if not os.path.samefile(writer, job.path):
            warn(f"The job {writer} writes {path} too, so each hides the other. Give each its own file.")


def _read_head(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as file:
            return file.read(_HEAD_LENGTH)
    except OSError:
        return ""


def write_prometheus(
    path: Path,
    job: Job,
    outcome: Outcome,
    snapshot: Snapshot,
    judgement: Judgement,
    started: datetime,
    seconds: float,
) -> None:
    """Write the run's figures, the metrics of the latest final period, and those that need no label of the newest."""
    label_free = tuple(metric.name for metric in parse_metrics(job.settings).metrics if not metric.needs_label)
    newest = None
    if label_free:
        label_free_job = replace(job, settings=replace(job.settings, metrics=label_free, beta=()))
        newest = _compute_period_metrics(label_free_job, snapshot, judgement.newest)
    latest = _compute_period_metrics(job, snapshot, judgement.latest)
    series = format_prometheus(job.name, outcome, started, seconds, latest, newest)
    with atomic_write(path) as file:
        file.write(f"{_WRITTEN_BY}{json.dumps(os.path.abspath(job.path))}\n{series}".encode())


def _compute_period_metrics(job: Job, snapshot: Snapshot, period: str | None) -> PeriodMetrics | None:
    if period is None:
        return None
    keys = snapshot.spec.key_names[1:]
    has_rows = period in snapshot.manifest.periods
    return PeriodMetrics(
        start=as_datetime(parse_dated_period(period)).replace(tzinfo=ZoneInfo(job.settings.timezone)),
        overall=compute_job_metrics(job, snapshot, [period], ()) if has_rows else None,
        slices=compute_job_metrics(job, snapshot, [period], keys) if has_rows and keys else None,
        keys=keys,
    )
