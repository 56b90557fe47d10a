"""The gates that `init` writes: for sudden drops, slow declines and late labels, and guards that fit the log."""

import math
import tomllib
from collections.abc import Sequence

import polars as pl

from fourfold.analysis.gates.gate_options import check_gate_clusters, parse_gates
from fourfold.analysis.gates.guards import ALL_ROWS, SCORED_ROWS, UNLABELLED_ROWS, count_rows_by_period
from fourfold.analysis.report.key_roles import assign_roles
from fourfold.binding.periods import PERIOD, get_current_time, period_end
from fourfold.binding.task import Binary, Multilabel, get_average
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.metric import is_averaged
from fourfold.jobs.job_checks import has_one_binned_score
from fourfold.jobs.job_file import Job, format_toml_value
from fourfold.options.checks import parse_duration

# A run just after midnight finds a log of days that is hours old or, if a night was lost, a day older than that.
_MAX_AGES = {"hour": "23h", "day": "23h", "week": "6d", "month": "27d"}
_MAX_LABEL_AGES = {"hour": "2d", "day": "2d", "week": "2w", "month": "5w"}
# A period may have this much of the rows of the sample's typical one.
_LEAST_SHARE_OF_ROWS = 0.1

_SUDDEN_DROP = """\
[[gate]]  # each period against the 14 before it
name = {name}
metrics = {metrics}
{by}max_drop = 0.05
baseline_periods = 14
skip_failed = true  # A period that has failed is no part of later baselines."""

_SLOW_DECLINE = """\
[[gate]]  # the last 7 periods together, against the 28 before them
name = "slow decline"
metrics = {metrics}
max_drop = 0.03
window = 7
baseline_periods = 28  # or pin a good time in place of this line: baseline = "2026-09-01..2026-09-28"
skip_failed = true"""

_ROLLOUT = """\
# [[gate]]  # a new version against the one that had most rows before
# name = "rollout"
# metrics = {metrics}
# on = {on}
# max_drop = 0.02"""

_ESTIMATED_DROP = """\
[[gate]]  # last night before its labels, by estimate. It cannot see concept drift: the gates above will, later.
name = "estimated drop"
metrics = ["precision", "recall"]
{by}estimated = true
max_drop = 0.05
baseline_periods = 14
skip_failed = true"""

_SCORE_DRIFT = """\
[[gate]]  # each period's scores against those of the 14 before it
name = "score drift"
metric = "score_drift"
{by}max = 0.05
baseline_periods = 14
skip_failed = true"""

_FLAG_RATE = """\
[[gate]]  # Drift is blind to a thin tail, and flags are one.
name = "flag rate"
metric = "flag_rate"
{by}max_change = "25%"
baseline_periods = 14
skip_failed = true"""

_OVERALL_FLAG_RATE = """\
[[gate]]  # over all rows, so that it also sees a fault which renames the slices
name = "flag rate overall"
metric = "flag_rate"
max_change = "50%"
baseline_periods = 14
skip_failed = true"""


def draft_gates(job: Job, spec: CountSpec, sample: Counts | None, *, has_labels: bool) -> str:
    """The [[gate]] tables of a new job. `sample` is some of its log by period, where that could be counted."""
    tables = _draft_labelled_gates(spec) if has_labels else _draft_label_free_gates(spec)
    # A weight from the label files, or an audit's, does not fit the rows that have no label.
    has_label_weights = bool(spec.weight or spec.count) and (sample is None or job.settings.negative_where is not None)
    are_late = has_labels and not (has_label_weights or spec.from_counts) and _are_labels_late(job, sample)
    if are_late:
        tables += _draft_early_gates(spec)
    if (are_late or not has_labels) and _has_flag_rate(spec):
        tables.append(_OVERALL_FLAG_RATE)
    if spec.cluster:
        tables = [_opt_out_of_clusters(table, spec) for table in tables]
    guards = _draft_guards(job, spec, sample, has_labels=has_labels)
    return "\n\n".join([*tables, "\n".join(["[[gate]]  # guards on the data itself", 'name = "data"', *guards])])


def _opt_out_of_clusters(table: str, spec: CountSpec) -> str:
    """Have a gate take its rows to be independent, if it could not be judged otherwise."""
    try:
        for gate in parse_gates(tomllib.loads(table).get("gate", [])):
            check_gate_clusters(gate, spec.cluster, get_average(spec.task))
    except FourfoldError:
        return f"{table}\ncluster = false  # This has no interval for clustered rows, so it may fail by chance."
    return table


def _are_labels_late(job: Job, sample: Counts | None) -> bool:
    """Whether they come in files of their own, or most of the sample's newest period has none yet."""
    if job.has_late_labels or sample is None:
        return True
    newest = count_rows_by_period(sample, ()).drop_nulls(PERIOD).tail(1)
    return not newest.filter(2 * pl.col(UNLABELLED_ROWS) > pl.col(ALL_ROWS)).is_empty()


def _draft_early_gates(spec: CountSpec) -> list[str]:
    """Gates on last night, for a job whose others wait for labels. A change that need be no harm only warns."""
    tables = [f'{table}\nseverity = "warn"' for table in _draft_label_free_gates(spec)]
    if has_one_binned_score(spec):
        tables.insert(0, _ESTIMATED_DROP.format(by=_draft_by(spec)))
    return tables


def _has_flag_rate(spec: CountSpec) -> bool:
    """An average of the classes' flag rates says nothing."""
    return not is_averaged(get_average(spec.task)) and not isinstance(spec.task, Multilabel)


def _choose_slice_key(spec: CountSpec) -> str | None:
    """The job's first key that is no model version."""
    roles = assign_roles(spec.key_names[1:], (), None)
    return next((key for key in roles.slice_keys if key != roles.version), None)


def _draft_by(spec: CountSpec) -> str:
    key = _choose_slice_key(spec)
    return "" if key is None else f"by = [{format_toml_value(key)}]\n"


def _draft_label_free_gates(spec: CountSpec) -> list[str]:
    by = _draft_by(spec)
    tables = [_SCORE_DRIFT.format(by=by)] if has_one_binned_score(spec) else []
    if _has_flag_rate(spec):
        tables.append(_FLAG_RATE.format(by=by))
    return tables


def _draft_labelled_gates(spec: CountSpec) -> list[str]:
    metrics = format_toml_value(["precision", "recall"] if isinstance(spec.task, Binary) else ["f1"])
    tables = [_SUDDEN_DROP.format(name='"sudden drop"', metrics=metrics, by="")]
    if (key := _choose_slice_key(spec)) is not None:
        name = format_toml_value(f"sudden drop by {key}")
        tables.append(_SUDDEN_DROP.format(name=name, metrics=metrics, by=_draft_by(spec)))
    tables.append(_SLOW_DECLINE.format(metrics=metrics))
    if version := assign_roles(spec.key_names[1:], (), None).version:
        tables.append(_ROLLOUT.format(metrics=metrics, on=format_toml_value(version)))
    return tables


def _draft_guards(job: Job, spec: CountSpec, sample: Counts | None, *, has_labels: bool) -> Sequence[str]:
    periods = None if sample is None else count_rows_by_period(sample, ()).drop_nulls(PERIOD)
    if periods is not None and periods.is_empty():
        periods = None
    typical_rows = 0 if periods is None else periods.select(pl.col(SCORED_ROWS).median()).item()
    lines = [
        f"require_rows = {_round_down(_LEAST_SHARE_OF_ROWS * typical_rows)}  # from a sample; raise it to suit",
        f"# max_rows = {max(1000, _round_down(10 * typical_rows))}  # lower it to catch a log that came twice",
    ]
    if "unscored" not in spec.absent_counts:
        lines.append(_draft_max_share("max_unscored", periods, pl.col(ALL_ROWS) - pl.col(SCORED_ROWS)))
    if has_labels and not job.has_late_labels and "unlabelled" not in spec.absent_counts:
        lines.append(_draft_max_share("max_unlabelled", periods, pl.col(UNLABELLED_ROWS)))
    if has_labels:
        label_age = _MAX_LABEL_AGES[job.period_unit]
        lines.append(f'max_label_age = "{label_age}"  # fails when no new label has come for longer')

    max_age = _MAX_AGES[job.period_unit]
    if periods is not None:
        age = get_current_time(job.settings) - period_end(periods[PERIOD][-1], job.period_unit)
        if age > parse_duration("max_age", max_age):
            return [*lines, f'# max_age = "{max_age}"  # fails when a night is lost; off, since this log is older']
    return [*lines, f'max_age = "{max_age}"  # fails when a night is lost']


def _draft_max_share(key: str, periods: pl.DataFrame | None, rows_of_kind: pl.Expr) -> str:
    """A limit well above the sample's worst period, or a comment where that leaves nothing to guard."""
    if periods is None:
        return f"{key} = 0.5"
    worst = periods.select((rows_of_kind / pl.col(ALL_ROWS)).max()).item()
    limit = round(2 * worst + 0.1, 1)
    return f"{key} = {limit}" if limit < 1 else f"# {key} = 0.2  # It is off, since the log has far more such rows."


def _round_down(number: float) -> int:
    """A number's first digit and then zeros, and at least 1."""
    if number < 1:
        return 1
    unit: int = 10 ** math.floor(math.log10(number))
    return int(number // unit) * unit
