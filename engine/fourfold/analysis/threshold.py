"""`threshold`: the best cut of each slice, exact over all its distinct scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Unpack

import polars as pl

from fourfold.analysis.conditions import Condition, Quantity, parse_condition, quantity
from fourfold.analysis.load_counts import holds_only_counts, settings_for, tallied
from fourfold.analysis.results import SIZE, finished, note_left_out
from fourfold.analysis.threshold_sweep import POSITIVES, at_every_score, count_measures, cut_columns, slice_sizes
from fourfold.counts.spec import Needs
from fourfold.errors import FourfoldError
from fourfold.formulas import columns as n
from fourfold.formulas.binary import with_count_metrics
from fourfold.formulas.catalogue import DEFAULT_METRICS
from fourfold.formulas.metric import Cells, Measures
from fourfold.formulas.ranking import cells_at_steps
from fourfold.ir.expressions import Formula, all_of, case, column, literal, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect
from fourfold.notes import note, plural
from fourfold.options.settings import number, several
from fourfold.options.table import CurveOptions, Source

_GAIN, _MET = "ff_gain", "ff_met"
_cost = number("a number from 0 up", lambda cost: 0 <= cost < float("inf"))


@dataclass(frozen=True)
class _Goal:
    """The highest `quantity`, or else the least cost, among the cuts that meet the conditions."""

    quantity: Quantity | None
    costs: tuple[float, float] | None
    conditions: tuple[Condition, ...]

    @property
    def quantities(self) -> list[Quantity]:
        return [*([self.quantity] if self.quantity else []), *(condition.quantity for condition in self.conditions)]

    def gain(self) -> Formula:
        if self.quantity is not None:
            return column(self.quantity.name).cast("float64")
        assert self.costs is not None
        return -(self.costs[0] * column("fp").cast("float64") + self.costs[1] * column("fn").cast("float64"))


def threshold(
    log: Source,
    *,
    maximize: str | None = None,
    subject_to: str | Sequence[str] | None = None,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    **options: Unpack[CurveOptions],
) -> pl.DataFrame:
    """The threshold of each slice that maximizes a count metric (by default F1), or that costs least.

    Ties go to the higher threshold. A slice where no cut meets `subject_to` gets null, and a `reason`.
    """
    goal = _goal(maximize, subject_to, cost_fp, cost_fn)
    settings = settings_for(log, options, CurveOptions)
    aimed = tuple(each.metric.name for each in goal.quantities if each.metric)
    if settings.ci is None and any(each.needs_interval for each in goal.quantities):
        settings = replace(settings, ci=0.95)
    asked = settings.metrics or DEFAULT_METRICS
    shown = count_measures(replace(settings, metrics=(*asked, *aimed)), (), "threshold")
    searched = Measures(
        tuple(metric for metric in shown.metrics if metric.name in aimed),
        shown.z if any(each.needs_interval for each in goal.quantities) else None,
    )
    binned = settings.approximate or holds_only_counts(log)
    with tallied(log, settings, Needs("threshold", shown.z is not None, grid=binned, cuts=True)) as counts:
        note_left_out(counts.tally, by_score=True)
        weighted = counts.tally.recipe.weight is not None
        sought = replace(goal, conditions=tuple(map(_past_rounding, goal.conditions))) if weighted else goal
        best = at_every_score(
            counts, lambda steps, ids: _best(cells_at_steps(steps, ids, weighted=weighted), ids, sought, searched)
        )
        query = slice_sizes(counts).join(with_count_metrics(best, shown), counts.ids)
        columns = cut_columns(query, shown)
        columns |= ({"cost": 0 - column(_GAIN)} if goal.costs else {}) | {"reason": _reason(goal)}
        result = counts.marked(collect(finished(query, counts.tally.recipe.keys, counts.groupings, settings, columns)))
    if goal.costs and (idle := (result["cost"] > goal.costs[1] * (result["tp"] + result["fn"])).sum()):
        note(f"In {plural(int(idle), 'slice')}, flagging nothing at all would cost less than any threshold.")
    if goal.quantity and goal.quantity.metric and goal.quantity.metric.best == "low":
        note(
            f"{goal.quantity.metric.name} is best when low, so its maximum is the worst cut. Cap it with --subject-to."
        )
    if binned:
        note("The scores are binned, so each threshold is the best on the grid.")
    note("Figures tuned on these same rows are optimistic. Check the thresholds on fresh rows, with --threshold-table.")
    return result


def _goal(
    maximize: str | None, subject_to: str | Sequence[str] | None, cost_fp: float | None, cost_fn: float | None
) -> _Goal:
    conditions = several(lambda option, text: parse_condition(text, option))("--subject-to", subject_to or ())
    if cost_fp is None and cost_fn is None:
        goal = _Goal(quantity(str(maximize or "f1")), None, conditions)
    elif maximize is not None or cost_fp is None or cost_fn is None:
        raise FourfoldError("Pass either --maximize, or both --cost-fp and --cost-fn.")
    else:
        goal = _Goal(None, (_cost("--cost-fp", cost_fp), _cost("--cost-fn", cost_fn)), conditions)
    if fixed := [each.name for each in goal.quantities if each.name in n.ACCOUNTS]:
        raise FourfoldError(f"{fixed[0]} does not depend on the threshold. Use a count metric, or tp, fp, tn or fn.")
    return goal


def _past_rounding(condition: Condition) -> Condition:
    """Sums of weights are rounded, which must not decide whether a value that is just on the bound meets it."""
    way = -1 if condition.operator in (">=", "<") else 1
    return replace(condition, bound=condition.bound + way * 1e-12 * abs(condition.bound))


def _best(cells: Query, ids: Sequence[str], goal: _Goal, measures: Measures) -> Query:
    met = all_of(condition.holds() for condition in goal.conditions) if goal.conditions else literal(True)
    gain, score = column(_GAIN), column(n.SCORE)
    gains = with_count_metrics(cells, measures).select(cells.names, {_GAIN: when(met, goal.gain())})
    # Values that differ only by rounding are a tie.
    top = gains.add({_MET: gain >= gain.highest(ids) - 1e-13 * gain.highest(ids).abs()}).where(column(_MET))
    chosen = top.add({_MET: score.eq(score.highest(ids))}).where(column(_MET))
    return chosen.select([*cells.names, _GAIN])


def _reason(goal: _Goal) -> Formula:
    """Why a slice has no threshold."""
    metric, missing = goal.quantity and goal.quantity.metric, column(n.SCORE).is_null()
    undefined = f"{metric.name} is undefined: {metric.undefined}" if metric else "no threshold"
    unmet = f"no threshold meets {' and '.join(map(str, goal.conditions))}" if goal.conditions else undefined
    branches = [(column(SIZE).eq(0), "no labelled scores")]
    if metric:  # Undefined even with each class on both sides of the cut, it is undefined at every cut.
        positives, negatives = (rows.cast("float64") for rows in (column(POSITIVES), column(SIZE) - column(POSITIVES)))
        is_hopeless = metric.formula(Cells(positives, negatives, negatives, positives)).is_null()
        branches.append((missing & is_hopeless, undefined))
    return case(*branches, (missing, unmet))
