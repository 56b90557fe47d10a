"""`threshold`: the best threshold of each slice, found exactly among all its distinct scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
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
from fourfold.analysis.results import SLICE_ROWS, finalize_result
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
from fourfold.formulas.columns import ROW_COUNTS, SCORE
from fourfold.formulas.metric import Cells, Metric, MetricSpec
from fourfold.formulas.ranking import UNLABELLED_WEIGHT, ThresholdDetail
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, all_of, case, column, literal, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect
from fourfold.notes import note, warn
from fourfold.options.checks import number_check
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_METRICS, LogInput
from fourfold.phrases import pluralize

_GAIN = "ff_gain"
_IS_BEST = "ff_is_best"
_CELLS = Cells.named()

# Relative allowances for rounding error: between two gains that tie, and between a weighted value and its bound.
_TIE_TOLERANCE = 1e-13
_BOUND_TOLERANCE = 1e-12

_parse_cost = number_check("a number from 0 up", lambda cost: 0 <= cost < math.inf)


class Costs(NamedTuple):
    """What one false positive and one false negative cost."""

    fp: float
    fn: float


@dataclass(frozen=True)
class ThresholdGoal:
    """The highest value of a quantity, or the lowest cost, among the thresholds that meet the conditions."""

    objective: Quantity | Costs
    conditions: tuple[Condition, ...]

    @property
    def quantities(self) -> list[Quantity]:
        """The columns that the search reads."""
        constrained = [condition.quantity for condition in self.conditions]
        return constrained if isinstance(self.objective, Costs) else [self.objective, *constrained]

    @property
    def metric(self) -> Metric | None:
        """The metric that is maximized, if the objective is one or an end of its interval."""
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
            wanted_high.append((self.objective, True))
        return all(_find_trend(quantity) == ("falls" if is_high else "rises") for quantity, is_high in wanted_high)

    def gain(self) -> Expr:
        """The value to maximize."""
        objective = self.objective
        if isinstance(objective, Costs):
            return -(objective.fp * column("fp").cast("float64") + objective.fn * column("fn").cast("float64"))
        return column(objective.name).cast("float64")


def _find_trend(quantity: Quantity) -> str | None:
    """Whether a quantity that changes at all "rises" or "falls" as more negatives are flagged. None if not known."""
    if quantity.name in ("fp", "fn", "flag_rate"):
        return "rises"
    if quantity.name in ("tp", "tn"):
        return "falls"
    if quantity.metric is None or quantity.metric.best is None or quantity.needs_interval:
        return None
    return "falls" if quantity.metric.best == "high" else "rises"


def parse_goal(
    maximize: str | None, subject_to: str | Sequence[str] | None, cost_fp: float | None, cost_fn: float | None
) -> ThresholdGoal:
    conditions = parse_conditions("subject_to", subject_to)
    goal = ThresholdGoal(_parse_objective(maximize, cost_fp, cost_fn), conditions)
    for quantity in goal.quantities:
        if quantity.name in ROW_COUNTS:
            raise FourfoldError(
                f"{quantity.name} does not depend on the threshold. Use a count metric, or tp, fp, tn or fn.",
                option="maximize" if quantity == goal.objective else "subject_to",
                value=quantity.name,
            )
    return goal


def _parse_objective(maximize: str | None, cost_fp: float | None, cost_fn: float | None) -> Quantity | Costs:
    if cost_fp is None and cost_fn is None:
        return parse_quantity(str(maximize or "f1"))
    if maximize is not None or cost_fp is None or cost_fn is None:
        raise FourfoldError(
            f"Pass either {format_option('maximize')}, or both {format_option('cost_fp')} and "
            f"{format_option('cost_fn')}."
        )
    return Costs(_parse_cost("cost_fp", cost_fp), _parse_cost("cost_fn", cost_fn))


def find_best_thresholds(log: LogInput, settings: Settings, goal: ThresholdGoal) -> pl.DataFrame:
    """A row for each slice, with its best threshold and the cells and metrics there, or the reason why it has none."""
    needs_label = goal.needs_label or asks_for_label(settings, ())
    settings = request_quantities(settings, goal.quantities)
    metric_spec = parse_count_metrics(settings, DEFAULT_METRICS, "threshold")
    stats = RequiredStats(
        score_needed_for="threshold",
        squared_weights=metric_spec.z is not None,
        score_grid=uses_binned_scores(log, settings),
        sweeps_thresholds=True,
        needs_label=needs_label,
        counts_unlabelled=bool(metric_spec.label_free),
    )
    with load_counts(log, settings, stats) as counts:
        if (cluster := counts.tally.spec.cluster) and metric_spec.z is not None:
            raise FourfoldError(
                f"The rows cluster by {cluster}, and the search for a threshold has no intervals for that. Leave out "
                f"{format_option('ci')} and any condition on an interval's end.",
                option="ci",
            )
        if not needs_label:
            metric_spec = settle_default_metrics(counts.tally, metric_spec)
        account_for_rows(counts.tally, metric_spec, by_score=True)
        best = _search_thresholds(counts, goal, metric_spec)
        slices = count_slice_rows(counts, needs_label=goal.needs_label)
        query = slices.join(add_sweep_metrics(best, metric_spec), counts.ids)
        columns = build_sweep_columns(query, metric_spec)
        if isinstance(goal.objective, Costs):
            columns["cost"] = 0 - column(_GAIN)  # Negation would turn 0.0 into -0.0.
        columns["reason"] = _null_reason(goal)
        final = finalize_result(query, counts.tally.spec.keys, counts.groupings, settings, columns)
        result = counts.mark_provisional(collect(final))
    _report_caveats(result, goal, is_binned=counts.is_binned)
    return result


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
    return sweep_thresholds(
        counts, metric_spec, lambda cells, ids: _select_best(cells, ids, goal, goal_metrics), detail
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
    gains = add_sweep_metrics(cells, metric_spec).select(cells.names, {_GAIN: when(is_allowed, goal.gain())})
    gain = column(_GAIN)
    best_gain = gain.max_over(ids)
    tied = gains.add({_IS_BEST: gain >= best_gain - _TIE_TOLERANCE * best_gain.abs()}).where(column(_IS_BEST))
    score = column(SCORE)
    best = tied.add({_IS_BEST: score.eq(score.max_over(ids))}).where(column(_IS_BEST))
    return best.select([*cells.names, _GAIN])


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


def _report_caveats(result: pl.DataFrame, goal: ThresholdGoal, *, is_binned: bool) -> None:
    if isinstance(goal.objective, Costs):
        cost_of_flagging_nothing = goal.objective.fn * (result["tp"] + result["fn"])
        if slice_count := int((result["cost"] > cost_of_flagging_nothing).sum()):
            note(f"In {pluralize(slice_count, 'slice')}, flagging nothing at all would cost less than any threshold.")
    if goal.metric and goal.metric.best == "low":
        warn(
            f"{goal.metric.name} is best when low, so its maximum is the worst threshold. Cap it with "
            f"{format_option('subject_to')}."
        )
    if is_binned:
        note("The scores are binned, so each threshold is the best on the grid.")
    warn(
        "Figures tuned on these same rows are optimistic. Check the thresholds on fresh rows, with "
        f"{format_option('threshold_table')}."
    )
