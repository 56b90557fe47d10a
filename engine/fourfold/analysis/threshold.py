"""`threshold`: the best threshold of each slice, found exactly among all its distinct scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import polars as pl

from fourfold.analysis.conditions import (
    Condition,
    Quantity,
    asks_for_label,
    parse_conditions,
    parse_quantity,
    request_quantities,
)
from fourfold.analysis.load_counts import SlicedCounts, load_counts, uses_binned_scores
from fourfold.analysis.models import tabulate_models
from fourfold.analysis.results import SLICE_ROWS, finalize_result
from fourfold.analysis.threshold_costs import COST, COST_OF_NO_FLAGS, Costs, parse_cost
from fourfold.analysis.threshold_sweep import (
    POSITIVE_ROWS,
    add_sweep_metrics,
    build_sweep_columns,
    count_slice_rows,
    parse_count_metrics,
    sweep_thresholds,
)
from fourfold.analysis.unlabelled_rows import account_for_rows, settle_default_metrics
from fourfold.counts.spec import RequiredStats
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import define_metrics
from fourfold.formulas.columns import ROW_COUNTS, SCORE
from fourfold.formulas.metric import Cells, Metric, MetricSpec, find_coefficients
from fourfold.formulas.ranking import UNLABELLED_WEIGHT, ThresholdDetail
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, all_of, case, column, literal, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import note, warn
from fourfold.options.checks import parse_text
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_METRICS, LogInput
from fourfold.phrases import pluralize

_GAIN = "ff_gain"
_IS_BEST = "ff_is_best"
_CELLS = Cells.named()

# Relative allowances for rounding error: between two gains that tie, and between a weighted value and its bound.
_TIE_TOLERANCE = 1e-13
_BOUND_TOLERANCE = 1e-12


@dataclass(frozen=True)
class ThresholdGoal:
    """The highest or lowest value of a quantity, or the lowest cost, among the thresholds that meet the conditions."""

    objective: Quantity | Costs
    conditions: tuple[Condition, ...]
    is_minimum: bool

    @property
    def quantities(self) -> list[Quantity]:
        """The columns that the search reads."""
        constrained = [condition.quantity for condition in self.conditions]
        return constrained if isinstance(self.objective, Costs) else [self.objective, *constrained]

    @property
    def metric(self) -> Metric | None:
        """The objective's metric, if it is one or an end of its interval."""
        return None if isinstance(self.objective, Costs) else self.objective.metric

    @property
    def needs_label(self) -> bool:
        return isinstance(self.objective, Costs) or any(quantity.needs_label for quantity in self.quantities)

    @property
    def never_favours_false_positives(self) -> bool:
        """Whether flagging one more negative can neither raise the gain nor help to meet a condition.

        The best threshold is then a corner of the ROC curve, and the scores between the corners need no look.
        """
        wanted_high = [(each.quantity, each.operator in (">=", ">")) for each in self.conditions]
        if not isinstance(self.objective, Costs):
            wanted_high.append((self.objective, not self.is_minimum))
        return all(_find_trend(quantity) == ("falls" if is_high else "rises") for quantity, is_high in wanted_high)

    def gain(self) -> Expr:
        """The value to maximize."""
        value = COST if isinstance(self.objective, Costs) else column(self.objective.name).cast("float64")
        return -value if self.is_minimum else value


def _find_trend(quantity: Quantity) -> str | None:
    """Whether a quantity that changes at all "rises" or "falls" as more negatives are flagged. None if not known."""
    metric = quantity.metric
    if quantity.name in ("fp", "fn", "flag_rate"):
        return "rises"
    if quantity.name in ("tp", "tn"):
        return "falls"
    if metric is None or metric.best is None or quantity.needs_interval:
        return None
    if metric.definition is None:
        return "falls" if metric.best == "high" else "rises"
    # A user's formula may be anything, whichever direction it calls the better.
    coefficients = find_coefficients(metric.formula(_CELLS))
    if coefficients is None:
        return None
    _, of_fp, of_tn, _ = coefficients
    return "rises" if of_fp > of_tn else "falls"


class GoalOptions(NamedTuple):
    """The options that say which threshold is the best, as the user gave them."""

    maximize: str | None
    minimize: str | None
    subject_to: str | Sequence[str] | None
    cost_fp: object
    cost_fn: object


def parse_goal(options: GoalOptions, metrics: Sequence[str]) -> ThresholdGoal:
    """The goal may name a formula that is among the `metrics`, and a condition one that is the objective."""
    maximize, minimize, subject_to, cost_fp, cost_fn = options
    has_costs = cost_fp is not None or cost_fn is not None
    has_several_goals = sum([maximize is not None, minimize is not None, has_costs]) > 1
    if has_several_goals or (cost_fp is None) != (cost_fn is None):
        raise FourfoldError(
            f"Pass either {format_option('maximize')}, or {format_option('minimize')}, or both "
            f"{format_option('cost_fp')} and {format_option('cost_fn')}."
        )
    objective: Quantity | Costs
    objective_option = "maximize" if minimize is None else "minimize"
    if has_costs:
        objective = Costs(parse_cost("cost_fp", cost_fp), parse_cost("cost_fn", cost_fn))
    else:
        text = parse_text(objective_option, minimize if minimize is not None else maximize or "f1")
        metrics = [*metrics, text]
        objective = parse_quantity(text, define_metrics(metrics))
    conditions = parse_conditions("subject_to", subject_to, metrics)
    goal = ThresholdGoal(objective, conditions, is_minimum=has_costs or minimize is not None)
    for quantity in goal.quantities:
        if quantity.name in ROW_COUNTS:
            raise FourfoldError(
                f"{quantity.name} does not depend on the threshold. Use a count metric, or tp, fp, tn or fn.",
                option=objective_option if quantity == goal.objective else "subject_to",
                value=quantity.name,
            )
    return goal


def find_best_thresholds(log: LogInput, settings: Settings, goal: ThresholdGoal) -> pl.DataFrame:
    """A row for each slice, with its best threshold and the cells and metrics there, or the reason why it has none."""
    return tabulate_models(log, settings, partial(_search_one_model, goal=goal))


def _search_one_model(log: LogInput, settings: Settings, goal: ThresholdGoal) -> pl.DataFrame:
    needs_label = goal.needs_label or asks_for_label(settings, ())
    settings = request_quantities(settings, goal.quantities)
    metric_spec = parse_count_metrics(settings, DEFAULT_METRICS, "threshold")
    is_binned = uses_binned_scores(log, settings)
    if isinstance(goal.objective, Costs):
        _check_can_add_costs(goal.objective, metric_spec, is_binned=is_binned)
        settings = replace(settings, cost_columns=tuple(goal.objective.columns.values()))
    stats = RequiredStats(
        score_needed_for="threshold",
        squared_weights=metric_spec.z is not None,
        score_grid=is_binned,
        sweeps_thresholds=True,
        needs_label=needs_label,
        counts_unlabelled=bool(metric_spec.label_free),
    )
    with load_counts(log, settings, stats) as counts:
        _refuse_clustered_intervals(counts.tally.spec.cluster, metric_spec)
        if not needs_label:
            metric_spec = settle_default_metrics(counts.tally, metric_spec)
        account_for_rows(counts.tally, metric_spec, by_score=True)
        best = _search_thresholds(counts, goal, metric_spec)
        if isinstance(goal.objective, Costs):
            best = from_frame(collect(best))
            _check_costs(best, goal.objective)
        result = _build_result(best, counts, goal, metric_spec, settings)
    _report_caveats(goal, is_binned=is_binned)
    return result


def _refuse_clustered_intervals(cluster: str | None, metric_spec: MetricSpec) -> None:
    if cluster and metric_spec.z is not None:
        raise FourfoldError(
            f"The rows cluster by {cluster}, and the search for a threshold has no intervals for that. Leave out "
            f"{format_option('ci')} and any condition on an interval's end.",
            option="ci",
        )


def _check_can_add_costs(costs: Costs, metric_spec: MetricSpec, *, is_binned: bool) -> None:
    if is_binned and costs.columns:
        option, text = next(iter(costs.columns.items()))
        raise FourfoldError(
            f"{format_option(option, text)} is a cost for each row, and the binned scores of a store, a tally or "
            f"{format_option('approximate')} keep none. Search the log itself, or give a number.",
            option=option,
            value=text,
        )
    if any(metric.name == "cost" for metric in metric_spec.metrics):
        message = f"With {format_option('cost_fp')}, the result has a column 'cost' already. Rename the metric."
        raise FourfoldError(message, option="metrics", value="cost")


def _search_thresholds(counts: SlicedCounts, goal: ThresholdGoal, metric_spec: MetricSpec) -> Query:
    """The cells and the gain at the best threshold of each slice that has one."""
    # These are computed at every distinct score, so leave out whatever is only shown.
    goal_names = {quantity.metric.name for quantity in goal.quantities if quantity.metric}
    needs_interval = any(quantity.needs_interval for quantity in goal.quantities)
    goal_metrics = MetricSpec(
        tuple(metric for metric in metric_spec.metrics if metric.name in goal_names),
        metric_spec.z if needs_interval else None,
    )
    if counts.tally.spec.weight is not None:
        goal = replace(goal, conditions=tuple(map(_allow_rounding_error, goal.conditions)))
    detail = ThresholdDetail.AT_CORNERS if goal.never_favours_false_positives else ThresholdDetail.AT_EVERY_SCORE
    bind_cost = goal.objective.bind_row_cost if isinstance(goal.objective, Costs) and goal.objective.columns else None
    return sweep_thresholds(
        counts, metric_spec, lambda cells, ids: _select_best(cells, ids, goal, goal_metrics), detail, bind_cost
    )


def _allow_rounding_error(condition: Condition) -> Condition:
    """Move a bound slightly, so that rounding in sums of weights does not decide a value that is exactly on it."""
    margin = _BOUND_TOLERANCE * abs(condition.bound)
    if condition.operator in (">=", "<"):
        return replace(condition, bound=condition.bound - margin)
    return replace(condition, bound=condition.bound + margin)


def _select_best(cells: Query, ids: Sequence[str], goal: ThresholdGoal, metric_spec: MetricSpec) -> Query:
    """Keep each slice's row with the highest gain that meets the conditions. Ties go to the higher threshold."""
    is_allowed = all_of(condition.is_met() for condition in goal.conditions) if goal.conditions else literal(True)
    if UNLABELLED_WEIGHT in cells.names and goal.needs_label:
        is_allowed &= _CELLS.total > 0
        if not metric_spec.label_free:  # The flag rate is only shown, so unlabelled rows must not change the choice.
            is_allowed &= _CELLS.flagged > 0
    if isinstance(goal.objective, Costs):
        cells = goal.objective.add_totals(cells, ids)
    gains = add_sweep_metrics(cells, metric_spec).select(cells.names, {_GAIN: when(is_allowed, goal.gain())})
    gain = column(_GAIN)
    best_gain = gain.max_over(ids)
    tied = gains.add({_IS_BEST: gain >= best_gain - _TIE_TOLERANCE * best_gain.abs()}).where(column(_IS_BEST))
    score = column(SCORE)
    best = tied.add({_IS_BEST: score.eq(score.max_over(ids))}).where(column(_IS_BEST))
    return best.select([*cells.names, _GAIN])


def _build_result(
    best: Query, counts: SlicedCounts, goal: ThresholdGoal, metric_spec: MetricSpec, settings: Settings
) -> pl.DataFrame:
    """A row for every slice, also for those that `best` has no threshold for."""
    slices = count_slice_rows(counts, needs_label=goal.needs_label)
    query = slices.join(add_sweep_metrics(best, metric_spec), counts.ids)
    columns = build_sweep_columns(query, metric_spec)
    if isinstance(goal.objective, Costs):
        columns["cost"] = COST
    columns["reason"] = _null_reason(goal)
    final = finalize_result(query, counts.tally.spec.keys, counts.groupings, settings, columns)
    return counts.mark_provisional(collect(final))


def _null_reason(goal: ThresholdGoal) -> Expr:
    """Why a slice has no threshold. It is null where the slice has one."""
    has_no_threshold = column(SCORE).is_null()
    branches = [(column(SLICE_ROWS).eq(0), "no labelled scores" if goal.needs_label else "no scores")]
    last_reason = "no threshold"
    if goal.metric and goal.metric.needs_label:
        last_reason = f"{goal.metric.name} is undefined: {goal.metric.undefined}"
        # A metric that is undefined even with each class both flagged and unflagged is undefined at every threshold.
        positives = column(POSITIVE_ROWS).cast("float64")
        negatives = (column(SLICE_ROWS) - column(POSITIVE_ROWS)).cast("float64")
        is_never_defined = goal.metric.formula(Cells(tp=positives, fp=negatives, tn=negatives, fn=positives)).is_null()
        branches.append((has_no_threshold & is_never_defined, last_reason))
    if goal.conditions:
        last_reason = f"no threshold meets {' and '.join(map(str, goal.conditions))}"
    return case(*branches, (has_no_threshold, last_reason))


def _check_costs(best: Query, costs: Costs) -> None:
    """Refuse costs that are not valid, and note where no threshold is worth having."""
    cost, cost_of_no_flags = collect(best.select([COST.name, COST_OF_NO_FLAGS.name]))
    if costs.columns and cost.is_infinite().any():
        raise costs.make_invalid_error()
    if slice_count := int((cost > cost_of_no_flags * (1 + _BOUND_TOLERANCE)).sum()):
        note(f"In {pluralize(slice_count, 'slice')}, flagging nothing at all would cost less than any threshold.")


def _report_caveats(goal: ThresholdGoal, *, is_binned: bool) -> None:
    if goal.metric and goal.metric.best == ("high" if goal.is_minimum else "low"):
        extreme, other_option = ("minimum", "maximize") if goal.is_minimum else ("maximum", "minimize")
        warn(
            f"{goal.metric.name} is best when {goal.metric.best}, so its {extreme} is the worst threshold. Use "
            f"{format_option(other_option)}, or limit it with {format_option('subject_to')}."
        )
    if is_binned:
        note("The scores are binned, so each threshold is the best on the grid.")
    warn(
        "Figures tuned on these same rows are optimistic. Check the thresholds on fresh rows, with "
        f"{format_option('threshold_table')}."
    )
