"""Parsing a job's [[gate]] tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from math import isfinite
from typing import Any, get_args

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.comparison.groups import GroupSpec
from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.guards import GUARDS, Guard, MaxLabelAge, MaxRows, RequireRows
from fourfold.analysis.gates.limits import (
    check_can_judge,
    check_can_judge_clustered,
    check_max_drop,
    check_size_free,
    check_within_range,
    parse_max_change,
    parse_max_drop,
    refuse_quotes,
)
from fourfold.analysis.gates.ratio_checks import check_has_ratios, parse_min_ratio
from fourfold.analysis.gates.verdicts import Severity
from fourfold.binding.periods import PERIOD, UNDATED, PeriodRange, parse_period_range
from fourfold.errors import FourfoldError, OptionValueError, error_context
from fourfold.formulas.catalogue import define_metrics, find_metric
from fourfold.formulas.metric import Metric, MetricSpec
from fourfold.front_end import use_job_terms
from fourfold.options.checks import (
    Check,
    accept_any,
    integer_check,
    list_of,
    number_check,
    one_of,
    parse_boolean,
    parse_duration,
    parse_names,
)
from fourfold.options.keys import (
    NO_COLUMNS,
    ColumnNames,
    KeySpec,
    KeyText,
    KnownNames,
    PeriodUnit,
    parse_key,
    parse_keys,
    split_columns,
)
from fourfold.options.table import Average
from fourfold.phrases import describe_choices, format_values, suggest_names


def _parse_text(option: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise OptionValueError(option, "some text, in quotes", value)
    return value


def _parse_metric_names(option: str, value: object) -> tuple[str, ...]:
    return parse_names(option, list_of(_parse_text)(option, value))


def _parse_cluster(option: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise OptionValueError(
            option, "true or false", value, "Name the unit at the top of the job, for all its gates."
        )
    return value


def _parse_key_text(option: str, value: object) -> KeyText:
    return KeyText(_parse_text(option, value), option)


_parse_bound = refuse_quotes(number_check("a number", isfinite))
_CHANGE_KEYS = ("max_drop", "max_change")
_LIMIT_KEYS = ("min", "max", *_CHANGE_KEYS, "min_ratio")
# The keys that a gate may have beside `min_ratio`.
_RATIO_KEYS = (
    "name",
    "metric",
    "metrics",
    "on",
    "baseline",
    "by",
    "where",
    "min_rows",
    "window",
    "cluster",
    "severity",
    "strict",
)
# The keys that only a limit on a change has a use for.
_BASELINE_KEYS = ("on", "baseline", "candidate", "baseline_step", "overdispersion")
# What `baseline_step` must be a multiple of. Months differ in length, so they take none.
_STEP_UNITS = {"hour": timedelta(hours=1), "day": timedelta(days=1), "week": timedelta(weeks=1)}
_GUARDS_BY_KEY = {guard.key: guard for guard in GUARDS}


def _parse_guard(option: str, value: object) -> Guard:
    return _GUARDS_BY_KEY[option].parse(value)


# Every key of a [[gate]] table, and the check of its value.
GATE_KEYS: dict[str, Check[Any]] = {
    "name": _parse_text,
    "metric": _parse_metric_names,
    "metrics": _parse_metric_names,
    "by": list_of(_parse_key_text),
    "where": _parse_text,
    "min_rows": refuse_quotes(integer_check(0)),
    "min": _parse_bound,
    "max": _parse_bound,
    "max_drop": refuse_quotes(parse_max_drop),
    "max_change": parse_max_change,
    "min_ratio": refuse_quotes(parse_min_ratio),
    "window": refuse_quotes(integer_check(1)),
    "baseline_periods": refuse_quotes(integer_check(1)),
    "baseline_step": parse_duration,
    "overdispersion": parse_boolean,
    "skip_failed": parse_boolean,
    "cluster": _parse_cluster,
    "estimated": parse_boolean,
    "calibrate_by": list_of(_parse_key_text),
    "severity": one_of(get_args(Severity)),
    "strict": parse_boolean,
    # What these three take depends on the kind of gate.
    "on": accept_any,
    "baseline": accept_any,
    "candidate": accept_any,
    **dict.fromkeys(_GUARDS_BY_KEY, _parse_guard),
}


def parse_gates(
    tables: Sequence[Mapping[str, Any]],
    job_keys: Sequence[KeySpec] | None = None,
    *,
    unit: PeriodUnit = "day",
    strict: bool = False,
    metrics: Sequence[str] = (),
) -> tuple[Gate, ...]:
    """Parse and check a job's gates. The other arguments are the job's, whose keys are known once its log is open."""
    gates: list[Gate] = []
    defined = define_metrics(metrics)
    for number, table in enumerate(tables, 1):
        with error_context(f"In gate {number}"), use_job_terms(GATE_KEYS):
            gate = _parse_gate(table, unit, strict, defined)
            check_gate_keys(gate, job_keys)
        # Verdicts go by a metric's name, so it means one thing in the whole job.
        defined |= {metric.name: metric for metric in gate.metrics if metric.definition}
        if any(other.name == gate.name for other in gates):
            gate = replace(gate, name=f"{gate.name} (gate {number})")
        gates.append(gate)
    return tuple(gates)


def _parse_gate(table: Mapping[str, Any], unit: PeriodUnit, strict: bool, defined: Mapping[str, Metric]) -> Gate:
    for key in table:
        if key not in GATE_KEYS:
            raise FourfoldError(f"there is no key {key!r}. {describe_choices(key, GATE_KEYS, 'keys')}", option=key)
    given = {key: GATE_KEYS[key](key, value) for key, value in table.items()}

    texts = (*given.get("metric", ()), *given.get("metrics", ()))
    defined = define_metrics(texts, defined)
    named_metrics = [find_metric(text, defined, two_sides=True) for text in texts]
    metrics = tuple({metric.name: metric for metric in named_metrics}.values())
    guards = tuple(given[key] for key in _GUARDS_BY_KEY if key in given)
    has_drift = any(metric.family == "drift" for metric in metrics)
    if has_drift:
        _check_drift_keys(given, metrics)
    _check_has_tests(metrics, [key for key in _LIMIT_KEYS if key in given], guards)
    groups = _parse_groups(given, metrics) if "min_ratio" in given else None
    if groups is not None:
        given = {key: value for key, value in given.items() if key not in ("on", "baseline")}
    _check_keys_have_effect(given, metrics, has_baseline=has_drift or bool(given.keys() & set(_CHANGE_KEYS)))
    is_against_periods = _parse_text("on", given.get("on", PERIOD)) == PERIOD and "candidate" not in given
    gate = Gate(
        name=given.get("name", ""),
        metrics=metrics,
        by=given.get("by", ()),
        where=given.get("where"),
        min_rows=given.get("min_rows", 0),
        min=given.get("min"),
        max=given.get("max"),
        max_drop=given.get("max_drop"),
        max_change=given.get("max_change"),
        min_ratio=given.get("min_ratio"),
        groups=groups,
        window=given.get("window", 1),
        baseline_periods=given.get("baseline_periods"),
        baseline_step=given.get("baseline_step"),
        pinned=_parse_pinned(given, unit) if is_against_periods else None,
        comparison=None if is_against_periods else _parse_comparison(given),
        overdispersion=given.get("overdispersion", not has_drift),
        skip_failed=given.get("skip_failed", False),
        cluster=given.get("cluster"),
        estimated=given.get("estimated", False),
        calibrate_by=given.get("calibrate_by"),
        guards=guards,
        severity=given.get("severity", "fail"),
        strict=given.get("strict", strict),
    )
    _check_limits(gate)
    _check_guards(gate)
    _check_estimated(gate)
    _check_step(gate.baseline_step, unit)
    return gate if gate.name else replace(gate, name=_build_default_name(gate, table))


def _check_has_tests(metrics: tuple[Metric, ...], limit_keys: Sequence[str], guards: Sequence[Guard]) -> None:
    """A gate needs a guard, or metrics with a limit. It may have both."""
    if limit_keys:
        if not metrics:
            raise FourfoldError(f'{limit_keys[0]} needs a metric, as in metric = "recall".', option=limit_keys[0])
        check_can_judge(MetricSpec(metrics), limit_keys[-1])
        if limit_keys[-1] not in ("min", "max"):
            check_size_free(metrics, limit_keys[-1], limit_keys[-1])
    elif metrics:
        raise FourfoldError(f"nothing is checked of the metric. Add one of {', '.join(_LIMIT_KEYS)}.", option="metric")
    elif not guards:
        raise FourfoldError(f"nothing is checked. Add one of {', '.join([*_LIMIT_KEYS, *_GUARDS_BY_KEY])}.")


def _check_drift_keys(given: Mapping[str, Any], metrics: tuple[Metric, ...]) -> None:
    distances = tuple(metric for metric in metrics if metric.family == "drift")
    check_can_judge(MetricSpec(distances), "max")
    other_limits = [key for key in _LIMIT_KEYS if key in given and key != "max"]
    if other_limits or "max" not in given:
        raise FourfoldError(
            "score_drift is a distance from the baseline already, so its one limit is max, as in max = 0.05.",
            option=other_limits[0] if other_limits else "metric",
        )
    if given.get("overdispersion"):
        message = "score_drift takes no overdispersion. Set its max above the usual drift, which a backtest shows."
        raise FourfoldError(message, option="overdispersion")
    check_within_range(distances[0], "max", given["max"])


def _check_keys_have_effect(given: Mapping[str, Any], metrics: tuple[Metric, ...], *, has_baseline: bool) -> None:
    for key in given:
        if key in _BASELINE_KEYS and not has_baseline:
            raise FourfoldError(f"{key} is about a baseline, so it goes with max_drop or max_change.", option=key)
        if key in ("window", "skip_failed", "cluster") and not metrics:
            raise FourfoldError(f"{key} goes with a metric. A guard looks at one period.", option=key)


def _parse_groups(given: Mapping[str, Any], metrics: tuple[Metric, ...]) -> GroupSpec:
    for key in given:
        if key not in (*_RATIO_KEYS, "min_ratio"):
            message = f"min_ratio compares groups within the judged periods, so {key} cannot be in the same gate."
            raise FourfoldError(message, option=key)
    check_has_ratios(metrics)
    return GroupSpec.parse(given.get("on"), given.get("baseline"))


def _parse_pinned(given: Mapping[str, Any], unit: PeriodUnit) -> PeriodRange | None:
    if "baseline" not in given:
        return None
    if "baseline_periods" in given and "on" not in given:
        message = "baseline names the periods of the baseline, and baseline_periods counts them back. Keep one."
        raise FourfoldError(message, option="baseline_periods")
    # Either end of a range may be left open.
    first, dots, last = (part.strip() for part in str(given["baseline"]).partition(".."))
    text = f"{first or '0001-01-01'}..{last or '9999-11-30'}" if dots else first
    try:
        pinned = parse_period_range("baseline", text, unit)
    except OptionValueError:
        pinned = None
    if pinned is None or pinned.first == UNDATED:
        advice = 'For a value of a key, name that key, as in on = "model_version".'
        raise OptionValueError("baseline", 'periods, such as "2026-09-01..2026-09-28"', given["baseline"], advice)
    return pinned


def _parse_comparison(given: Mapping[str, Any]) -> ComparisonSpec:
    if "on" not in given:
        raise FourfoldError('candidate is a value of a key. Name that key, as in on = "model_version".', option="on")
    if "baseline" in given:
        return ComparisonSpec.parse(given["on"], given["baseline"], given.get("candidate"))
    if given["on"] == PERIOD:
        raise FourfoldError("a candidate period needs a baseline, which names other periods.", option="baseline")
    return ComparisonSpec.parse_without_baseline(given["on"], given.get("candidate"))


def _check_estimated(gate: Gate) -> None:
    if not gate.estimated:
        if gate.calibrate_by is not None:
            raise FourfoldError("calibrate_by goes with estimated = true.", option="calibrate_by")
        return
    if not gate.metrics:
        raise FourfoldError('estimated needs a metric, as in metric = "f1".', option="estimated")
    for metric in gate.metrics:
        if not metric.needs_label:
            message = f"{metric.name} needs no label, and so no estimate. Give it a gate without estimated."
            raise FourfoldError(message, option="estimated", value=metric.name)
    from fourfold.analysis.estimate.expected_metrics import check_can_estimate

    check_can_estimate(gate.metrics, "metric")


def _check_guards(gate: Gate) -> None:
    guards = {type(guard): guard for guard in gate.guards}
    if MaxLabelAge in guards and (gate.by or gate.where):
        message = "max_label_age watches the labels of the whole job. Put it in a gate with no by and no where."
        raise FourfoldError(message, option="max_label_age")
    fewest, most = guards.get(RequireRows), guards.get(MaxRows)
    if isinstance(fewest, RequireRows) and isinstance(most, MaxRows) and fewest.minimum > most.maximum:
        raise FourfoldError("require_rows is above max_rows, so nothing could pass.", option="max_rows")


def _check_step(step: timedelta | None, unit: PeriodUnit) -> None:
    if step is None:
        return
    if unit not in _STEP_UNITS:
        raise FourfoldError(
            "months differ in length, so a job by month takes no baseline_step.", option="baseline_step"
        )
    if not step or step % _STEP_UNITS[unit]:
        message = f'the job is by {unit}, so baseline_step must be one or more whole {unit}s, such as "7d".'
        raise FourfoldError(message, option="baseline_step")


def _check_limits(gate: Gate) -> None:
    if gate.min is not None and gate.max is not None and gate.min > gate.max:
        message = f"min ({gate.min:g}) is above max ({gate.max:g}), so nothing could pass."
        raise FourfoldError(message, option="min", value=gate.min)
    for metric in gate.metrics:
        low, high = metric.range
        for key, bound in (("min", gate.min), ("max", gate.max)):
            if bound is not None and not low <= bound <= high:
                message = f"{metric.name} runs from {low:g} to {high:g}, so {key} cannot be {bound:g}."
                raise FourfoldError(message, option=key, value=bound)
    if gate.max_drop is not None:
        check_max_drop(gate.metrics, gate.max_drop)
    if gate.max_change is not None and not gate.max_change.is_relative:
        for metric in gate.metrics:
            check_within_range(metric, "max_change", gate.max_change.amount)


def check_gate_clusters(gate: Gate, cluster: str | None, average: Average | None) -> None:
    """Refuse a gate that would take a job's clustered rows to be independent, unless it says so."""
    with error_context(f"In the gate {gate.name!r}"):
        if cluster is None and gate.cluster:
            raise FourfoldError(
                'the job has no cluster. Name the unit at its top, as in cluster = "customer".', option="cluster"
            )
        if cluster is None or gate.cluster_grouping is None:
            return
        advice = " To judge its rows as independent, give the gate cluster = false."
        if gate.estimated:
            raise FourfoldError(f"an estimate has no interval for clustered rows.{advice}", option="estimated")
        check_can_judge_clustered(MetricSpec(gate.metrics, average=average), "metric", advice)


def check_gate_keys(gate: Gate, job_keys: Sequence[KeySpec] | None) -> None:
    """Check a gate's `by` and `on` against each other and, if they are known, against the job's keys."""
    if job_keys is None:
        # Text such as "a,b" or "a:b" may turn out to be a column's name, so for now each is taken as one.
        columns = KnownNames([key.text for key in gate.named_keys])
    else:
        columns = KnownNames([key.name for key in job_keys])

    by = parse_keys(gate.by, columns)
    if KeySpec.for_column(PERIOD) in by:
        raise FourfoldError(f"a gate judges one period, so {PERIOD!r} cannot be in by.", option="by", value=PERIOD)
    if gate.on is not None and parse_key(gate.on, columns) in by:
        message = f"{gate.on.text!r} tells the baseline from the candidates, so it cannot be in by as well."
        raise FourfoldError(message, option="by", value=gate.on.text)
    for key in parse_keys(gate.groups.on if gate.groups else (), columns):
        if key in by or key.name == PERIOD:
            where = "is in by as well" if key in by else "is what a gate judges"
            raise FourfoldError(
                f"{key.name!r} {where}, so it cannot tell the groups apart.", option="on", value=key.name
            )
    for key in parse_keys(gate.named_keys, columns):
        _check_job_has_key(key, columns)


def _check_job_has_key(key: KeySpec, columns: ColumnNames) -> None:
    # A key that is truncated, binned or computed is checked against the store, when the gate is judged.
    is_plain = key == KeySpec.for_column(key.name)
    if is_plain and key.name != PERIOD and not columns.has_column(key.name):
        raise FourfoldError(
            f"the job has no key {key.name!r}. {suggest_names(key.name, columns.column_names)}Add it to the job's by, "
            f"or use {format_values(columns.column_names)}.",
            option=key.option,
            value=key.name,
        )


def _build_default_name(gate: Gate, table: Mapping[str, Any]) -> str:
    """Name a gate by what it checks. The name is a label in stored verdicts and in Prometheus, so its form is fixed."""
    parts = ["estimated"] if gate.estimated else []
    if gate.metrics:
        parts.append(",".join(metric.name for metric in gate.metrics))
    parts.append(", ".join(f"{key} {table[key]}" for key in (*_LIMIT_KEYS, *_GUARDS_BY_KEY) if key in table))
    if gate.window > 1:
        parts.append(f"over {gate.window} periods")
    if gate.groups:
        parts.append(f"on {','.join(key.text for key in gate.groups.on)}")
        if gate.groups.baseline:
            parts.append(f"against {','.join(gate.groups.baseline)}")
    elif gate.comparison:
        parts.append(f"against {gate.comparison.baseline or 'the usual ' + table['on']}")
    elif gate.pinned:
        parts.append(f"against {table['baseline']}")
    if gate.by:
        items = split_columns([key.text for key in gate.by], NO_COLUMNS)
        parts.append(f"by {','.join(dict.fromkeys(items))}")
    if gate.where:
        parts.append(f"where {gate.where}")
    return " ".join(parts)
