"""Reading from a store just the tables, keys and periods that a job's gates need."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from fourfold.analysis.gates.gate_counts import StoredClusters
from fourfold.analysis.gates.idle_gates import names_values, warn_of_unmatched_values
from fourfold.analysis.gates.judge import GateJudge, count_periods_needed
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import (
    PERIOD,
)
from fourfold.counts.regroup import bind_regrouping
from fourfold.errors import error_context
from fourfold.formulas.metric import MetricSpec
from fourfold.jobs.job_estimates import JobEstimates
from fourfold.jobs.job_file import Job
from fourfold.jobs.job_metrics import list_tables_for_metrics
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.store.layout import NO_PERIOD_NAME
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot


def open_judge(job: Job, snapshot: Snapshot, periods: Sequence[str], estimates: JobEstimates) -> GateJudge:
    metrics = tuple(metric for gate in job.gates for metric in gate.metrics)
    kinds = list_tables_for_metrics(snapshot.spec, MetricSpec(metrics))
    tally = snapshot.read_counts(kinds, _list_gate_keys(job, snapshot), periods)
    # The gates make this check too, but their warnings are not heard.
    if label_free := MetricSpec(metrics).label_free:
        check_unlabelled_weights(tally, label_free[0].name)
    clusters = StoredClusters(partial(snapshot.add_cluster_sums, periods=periods), snapshot.read_unit_sample(periods))
    return GateJudge(tally, job.gates, snapshot.manifest.unknown_keys, estimates.prepare_for_gate, clusters)


def _list_gate_keys(job: Job, snapshot: Snapshot) -> set[str]:
    """The store's keys that the gates group or filter by."""
    empty_keys = pl.DataFrame(schema=snapshot.manifest.key_schema)
    keys = {PERIOD}
    for gate in job.gates:
        settings = replace(DEFAULT_SETTINGS, by=gate.named_keys, where=gate.where)
        with error_context(f"In the gate {gate.name!r}"):
            keys |= bind_regrouping(snapshot.spec, empty_keys, settings, "store").input_columns
    return keys


def list_periods_to_read(job: Job, manifest: Manifest, first_judged: str) -> list[str]:
    """Most gates look only a little way back, so a long history need not slow them."""
    periods = sorted(manifest.periods)
    lookback = count_periods_needed(job.gates)
    if first_judged == NO_PERIOD_NAME or lookback is None:
        return periods
    return periods[max(0, bisect_left(periods, first_judged) - lookback - len(manifest.incomplete)) :]


def check_gate_values(job: Job, snapshot: Snapshot) -> set[str]:
    """Warn of the values that gates name and the store lacks. Returns the names of those gates."""
    if not any(map(names_values, job.gates)):
        return set()
    return warn_of_unmatched_values(snapshot.read_counts(["cells"], _list_gate_keys(job, snapshot)), job.gates)
