"""What a run reads back from its store: the gates' verdicts, and the metrics of the latest periods."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.analysis.evaluate import measured, metric_table
from fourfold.analysis.gates.guards import Moment
from fourfold.analysis.gates.judge import judge, periods_needed
from fourfold.analysis.metric_query import needs_of
from fourfold.binding.periods import PERIOD, UNDATED, end_of, now_of, period_named
from fourfold.counts.regroup import asked_of, parts_wanted
from fourfold.counts.spec import Part
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import measures_of
from fourfold.formulas.metric import Measures
from fourfold.jobs.job_file import Job
from fourfold.notes import collected_notes, note
from fourfold.options.settings import Settings
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot

RECENT_PERIODS = 7


def judged_period(job: Job, manifest: Manifest, asked: str | None = None) -> str | None:
    """The period that was asked for, or else the latest that has been over for `lag` and is not provisional."""
    dated = sorted(manifest.periods.keys() - {UNDATED})
    if asked is not None:
        # For a job that requires rows, a period without any is a failure rather than a slip.
        if asked not in dated and not (dated and any(gate.require_rows for gate in job.gates)):
            held = f"its periods run from {dated[0]} to {dated[-1]}" if dated else "it has no periods"
            raise FourfoldError(f"The store is up to date, but has no rows to judge in {asked}: {held}.")
        if manifest.is_provisional(asked):
            note(f"{asked} is provisional, so its verdicts are too: its negatives are still unlabelled.")
        return asked
    now = now_of(job.settings)
    for name in reversed(dated):
        start = period_named(name)
        if start and not manifest.is_provisional(name) and now - end_of(start, manifest.length) >= job.lag:
            return name
    return None


def _parts(snapshot: Snapshot, measures: Measures) -> set[Part]:
    return parts_wanted(snapshot.recipe, Settings(), needs_of(measures, Settings(), binned=True))


def verdicts_on(period: str | None, job: Job, snapshot: Snapshot) -> pl.DataFrame:
    manifest, parts, keys = snapshot.manifest, set[Part](), {PERIOD}
    values = pl.DataFrame(schema=manifest.key_schema)
    for gate in job.gates:
        by = (*gate.by, *([gate.question.on] if gate.question and gate.question.on else []))
        try:
            keys |= asked_of(snapshot.recipe.keys, values, Settings(by=by, where=gate.where), "store").sources
        except FourfoldError as error:
            raise FourfoldError(f"In the gate {gate.name!r}: {error}") from None
        parts |= _parts(snapshot, Measures(gate.metrics))
    moment = Moment(period_named(period) if period else None, manifest.length, now_of(job.settings))
    return judge(snapshot.tally(parts, keys, _periods_to_read(period, job, manifest)), job.gates, moment)


def _periods_to_read(judged: str | None, job: Job, manifest: Manifest) -> list[str]:
    """Most gates look only a little way back, so a long history need not slow them."""
    names, back = sorted(manifest.periods), periods_needed(job.gates)
    if judged is None or back is None:
        return names
    return names[max(0, bisect_left(names, judged) - back) :]


def metrics_of(job: Job, snapshot: Snapshot, periods: Sequence[str], keys: Sequence[str]) -> pl.DataFrame:
    """The job's metrics over some periods. Only those periods' files are read."""
    s = job.settings
    settings = Settings(by=tuple(keys), metrics=s.metrics, beta=s.beta, zero_division=s.zero_division)
    settings = replace(settings, average=s.average, bins=s.bins)
    tally = snapshot.tally(_parts(snapshot, measures_of(settings)), keys, periods)
    with collected_notes(pass_on=False), measured(tally, settings) as (counts, measures):
        return counts.marked(metric_table(counts, measures))


def recent_metrics(job: Job, snapshot: Snapshot) -> pl.DataFrame:
    recent = sorted(snapshot.manifest.periods.keys() - {UNDATED})[-RECENT_PERIODS:]
    try:
        return metrics_of(job, snapshot, recent, [PERIOD]) if recent else pl.DataFrame()
    except FourfoldError as error:  # The counts are safe, and it would be wrong to call the run a failure.
        note(f"The job's metrics cannot be shown. {error}")
        return pl.DataFrame()
