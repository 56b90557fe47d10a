"""A job's estimates from its store: for its gates, for its summary, and to hold against labels that have come in."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import takewhile

import polars as pl

from fourfold.analysis.estimate import caveats
from fourfold.analysis.estimate.expected_metrics import can_estimate
from fourfold.analysis.estimate.misses import keep_far_misses, measure_misses
from fourfold.analysis.estimate.prepare import Prepared, prepare_estimator
from fourfold.analysis.estimate.score_inputs import StoredScores
from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_counts import GATE_Z
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.report.key_roles import assign_roles
from fourfold.analysis.unlabelled_rows import check_unlabelled_weights
from fourfold.binding.periods import PERIOD, as_datetime, describe_periods, format_period, parse_dated_period
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.metric import Metric
from fourfold.jobs.job_file import Job
from fourfold.notes import Message, suppress_messages, warn
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.phrases import pluralize
from fourfold.store.damage import DamagedStoreError
from fourfold.store.reader import Snapshot

# A job learns from so many of the latest periods with final labels, so that a night's work does not grow with history.
REFERENCE_PERIODS = 60

# In place of a gate, for the estimate of all rows together.
_OVERALL = Gate("")


class JobEstimates:
    """Estimators on one snapshot of a job's store.

    Attributes:
        warnings: What the gates' estimates have had to warn of. Gates keep their own messages to themselves.
    """

    def __init__(self, job: Job, snapshot: Snapshot) -> None:
        self.warnings: list[Message] = []
        self._job = job
        self._snapshot = snapshot
        manifest = snapshot.manifest
        # A store of an early release may not say how many rows have labels.
        self._labelled = [
            name
            for name in manifest.dated_periods
            if manifest.has_final_labels(name) and (self._label_delay or manifest.periods[name].labelled_rows != 0)
        ]

    @property
    def _label_delay(self) -> timedelta:
        return self._job.settings.negative_after or timedelta(0)

    def list_metrics(self) -> list[Metric]:
        """Those of the job's own metrics that wait for labels, and that its store can estimate."""
        if not self._snapshot.spec.score_digits:
            return []
        metrics = parse_metrics(self._job.settings).metrics
        return [metric for metric in metrics if metric.needs_label and can_estimate(metric)]

    def prepare_overall(self, period: str) -> Prepared:
        """The estimator of one period as a whole."""
        return self._prepare_and_warn(_OVERALL, [period], self._labelled, (), parse_dated_period(period))

    def prepare_for_gate(self, gate: Gate, when: GatePeriod, periods: Collection[date]) -> Prepared:
        labelled, hidden = self._labelled, []
        if when.is_replay and when.period is not None:
            labelled = self._list_labelled_before(format_period(when.period))
            hidden = [period for period in periods if format_period(period) > max(labelled, default="")]
        with suppress_messages() as messages:
            prepared = self._prepare_and_warn(gate, list(map(format_period, periods)), labelled, hidden, when.period)
        if not when.is_replay:
            self.warnings += [message for message in messages if message.is_warning and message not in self.warnings]
        return prepared

    def _list_labelled_before(self, period: str) -> list[str]:
        """The periods that had their labels on the night after this one, if labels were as late then as now."""
        if self._label_delay:
            newest = as_datetime(parse_dated_period(period)) - self._label_delay
            return [name for name in self._labelled if as_datetime(parse_dated_period(name)) <= newest]
        stored = self._snapshot.manifest.dated_periods
        waiting = len(list(takewhile(self._snapshot.manifest.waits_for_labels, reversed(stored))))
        known = [name for name in stored if name <= period][: -max(waiting, 1)]
        return sorted(set(known).intersection(self._labelled))

    def _prepare_and_warn(
        self, gate: Gate, periods: Sequence[str], labelled: Sequence[str], hidden: Collection[date], judged: date | None
    ) -> Prepared:
        stored, prepared = self._prepare(gate, periods, labelled, hidden)
        caveats.warn_of_uncovered_rows(prepared, prepared.estimator.shared_keys, judged)
        caveats.warn_of_new_values(prepared, stored, stored, gate.where)
        check_unlabelled_weights(prepared.source, "the estimate")
        return prepared

    def _prepare(
        self, gate: Gate, periods: Sequence[str], labelled: Sequence[str], hidden: Collection[date] = ()
    ) -> tuple[StoredScores, Prepared]:
        excerpt = self._snapshot.keep_periods({*periods, *labelled[-REFERENCE_PERIODS:]})
        period_key = KeySpec.for_column(PERIOD)
        by = (gate.on or period_key, period_key, *gate.by)
        # Another model's scores mean something else, so versions are calibrated apart even if judged together.
        version = assign_roles(self._snapshot.spec.key_names[1:], (), None).version
        if version and gate.calibrate_by is None and not any(version in key.text for key in gate.keys):
            by += (KeySpec.for_column(version),)
        settings = replace(DEFAULT_SETTINGS, by=by, where=gate.where, period=period_key)
        stored = StoredScores(settings, lambda read: read([excerpt]), hidden)
        needs_threshold = gate is _OVERALL or any(metric.family == "count" for metric in gate.metrics)
        return stored, prepare_estimator(stored, stored, settings, gate.calibrate_by, needs_threshold=needs_threshold)

    def warn_of_misses(self, periods: Collection[str], newest: str) -> None:
        """Warn where the estimates of periods that have got labels were far off: the gates', and the summary's."""
        checked = sorted(set(periods).intersection(self._labelled))
        gates = [gate for gate in self._job.gates if gate.estimated]
        are_labels_late = self._job.has_late_labels or self._snapshot.manifest.waits_for_labels(newest)
        if are_labels_late and (metrics := self.list_metrics()):
            gates.append(replace(_OVERALL, metrics=tuple(metrics)))
        if not checked or not gates:
            return
        # As far as the store allows, learn from what was known when the estimates were made.
        earlier = [name for name in self._labelled if name < checked[-1] and name not in checked]
        reference = sorted(set(earlier).intersection(self._list_labelled_before(checked[-1]))) or earlier
        tables = [table for gate in gates if (table := self._measure_misses(gate, checked, reference)) is not None]
        if tables:
            misses = pl.concat(tables).unique([PERIOD, "segment", "metric"], keep="first", maintain_order=True)
            self._warn_of_far_misses(keep_far_misses(misses, GATE_Z))

    def _measure_misses(self, gate: Gate, checked: Sequence[str], reference: Sequence[str]) -> pl.DataFrame | None:
        try:
            with suppress_messages():
                _, prepared = self._prepare(gate, checked, reference)
        except DamagedStoreError:
            raise
        except FourfoldError:  # Then there was no estimate either.
            return None
        estimator = prepared.estimator
        periods = list(map(parse_dated_period, checked))
        return measure_misses(estimator, periods, estimator.shared_keys, gate.metrics, GATE_Z)

    def _warn_of_far_misses(self, misses: pl.DataFrame) -> None:
        if misses.is_empty():
            return
        worst = misses.row(0, named=True)
        period = format_period(worst[PERIOD])
        periods = describe_periods(list(map(format_period, misses[PERIOD].unique().sort())))
        others = f" {pluralize(misses.height - 1, 'other')} missed too." if misses.height > 1 else ""
        caveat = " Most of its labels have yet to come, so those of one kind may just have come first."
        warn(
            f"Labels have come in for {periods}, and an estimate was far off. In {period}, {worst['metric']} "
            f"({worst['segment']}) was estimated at {worst['estimate']:.3f}, and is {worst['realized']:.3f}.{others} "
            "That is the sign of concept drift, or of a shift in the share of positives, so later estimates may be "
            f"off as well.{caveat if self._snapshot.manifest.waits_for_labels(period) else ''}"
        )
