"""Keeping a job's progress from run to run: which periods it has judged, and when labels last came."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_period import Timing
from fourfold.analysis.gates.guards import MaxLabelAge
from fourfold.analysis.gates.timings import has_timing
from fourfold.analysis.gates.verdicts import list_periods
from fourfold.jobs.job_file import Job
from fourfold.jobs.schedule import Calendar, Schedule
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot
from fourfold.store.run_records import list_judged_periods, read_verdicts_by_period
from fourfold.store.run_state import JudgedPeriods, Progress, read_progress


def load_progress(job: Job, snapshot: Snapshot, calendar: Calendar) -> Progress:
    """The store's progress. With periods of another length, the job starts as on its first run."""
    progress = read_progress(snapshot)
    if progress is None:
        return _infer_progress(job, snapshot, calendar)
    return progress if progress.unit == job.period_unit else Progress(job.period_unit)


def _infer_progress(job: Job, snapshot: Snapshot, calendar: Calendar) -> Progress:
    """For a store with no record of its progress: go on from the last period that has verdicts of each kind."""
    periods = snapshot.manifest.periods.keys() & set(list_judged_periods(snapshot))
    if not periods:
        return Progress(job.period_unit)
    verdicts = read_verdicts_by_period(snapshot, sorted(periods))
    judged = {}
    for timing in (Timing.ROWS, Timing.LABELS):
        last = max(list_periods(verdicts.filter(has_timing([timing], job.gates))) or periods)
        judged[timing.value] = JudgedPeriods(first=last, digests={last: calendar.get_digest(last)}, latest=(last,))
    return Progress(job.period_unit, judged)


def record_schedules(progress: Progress, schedules: Mapping[Timing, Schedule], *, is_unreported: bool) -> Progress:
    """The progress after the periods that are due have been judged."""
    records = {
        timing.value: replace(schedule.record, latest=schedule.due, is_unreported=is_unreported)
        for timing, schedule in schedules.items()
        if schedule.record is not None
    }
    return replace(progress, judged={**progress.judged, **records})


def track_labels(job: Job, manifest: Manifest, now: datetime, progress: Progress) -> Progress:
    """Note the time if some period has more labelled rows than before. An empty or a repeated label file gives none."""
    if not watches_label_age(job.gates):
        return replace(progress, labels_arrived=None, labelled_rows={})
    labelled = {period: entry.labelled_rows for period, entry in manifest.periods.items() if entry.labelled_rows}
    has_new_labels = any(rows > progress.labelled_rows.get(period, 0) for period, rows in labelled.items())
    # An earlier run's `as_of` may have been in the future.
    arrived = now if has_new_labels else min(progress.labels_arrived or now, now)
    return replace(progress, labels_arrived=arrived, labelled_rows=labelled)


def watches_label_age(gates: Sequence[Gate]) -> bool:
    return any(isinstance(guard, MaxLabelAge) for gate in gates for guard in gate.guards)
