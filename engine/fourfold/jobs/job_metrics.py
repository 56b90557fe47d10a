"""A job's metrics from its store, for the run's summary and for Prometheus."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from fourfold.analysis.evaluate import compute_metrics, load_counts_for_metrics
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.analysis.tally_checks import check_multiclass, warn_if_no_false_positive_can_occur
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import PERIOD
from fourfold.counts.regroup import list_required_tables
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.metric import MetricSpec
from fourfold.jobs.job_file import Job
from fourfold.notes import note, suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.store.damage import DamagedStoreError
from fourfold.store.reader import Snapshot

# How many periods a run's summary shows: the latest, and beside those the latest that it judged.
RECENT_PERIODS = 7
JUDGED_PERIODS = 31


def list_tables_for_metrics(spec: CountSpec, metric_spec: MetricSpec) -> set[TableKind]:
    return list_required_tables(
        spec, DEFAULT_SETTINGS, choose_required_stats(metric_spec, DEFAULT_SETTINGS, binned=True)
    )


def build_metric_settings(job: Job, keys: Sequence[str]) -> Settings:
    """The settings that ask the job's store for its metrics, by some of the store's keys."""
    return replace(
        DEFAULT_SETTINGS,
        by=tuple(map(KeySpec.for_column, keys)),
        metrics=job.settings.metrics,
        beta=job.settings.beta,
        zero_division=job.settings.zero_division,
        average=job.settings.average,
        bins=job.settings.bins,
    )


def compute_job_metrics(job: Job, snapshot: Snapshot, periods: Sequence[str], keys: Sequence[str]) -> pl.DataFrame:
    """The job's metrics over some periods, by some keys. Only those periods' files are read."""
    settings = build_metric_settings(job, keys)
    tally = snapshot.read_counts(list_tables_for_metrics(snapshot.spec, parse_metrics(settings)), keys, periods)
    # Outside the block, so that their warnings are heard.
    check_multiclass(tally)
    warn_if_no_false_positive_can_occur(tally)
    with suppress_messages(), load_counts_for_metrics(tally.without_clusters(), settings) as (counts, metric_spec):
        return counts.mark_provisional(compute_metrics(counts, metric_spec))


def compute_recent_metrics(job: Job, snapshot: Snapshot, judged: Sequence[str]) -> pl.DataFrame:
    """The job's metrics in each of the latest and the judged periods, or an empty table if they cannot be computed."""
    stored = snapshot.manifest.dated_periods
    judged = [period for period in judged if period in stored]
    periods = sorted({*stored[-RECENT_PERIODS:], *judged[-JUDGED_PERIODS:]})
    if not periods:
        return pl.DataFrame()
    try:
        # The metrics make this check too, but their warnings are not heard.
        if label_free := parse_metrics(job.settings).label_free:
            check_unlabelled_weights(snapshot.read_counts(["cells"], (), periods), label_free[0].name)
        return compute_job_metrics(job, snapshot, periods, [PERIOD])
    except DamagedStoreError:
        raise
    except FourfoldError as error:  # The counts are safe, so this is no failure of the run.
        note(f"The job's metrics cannot be shown. {error}")
        return pl.DataFrame()
