"""A report on several models is of the first, but for its leaderboard."""

from dataclasses import replace

from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.models import choose_model, name_models
from fourfold.counts.spec import RequiredStats
from fourfold.engines.plan import ScanPlan, plan_scan
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log


def plan_first_model(log: Log, stats: RequiredStats) -> tuple[Log, ScanPlan]:
    """The log with the first of its `models` as its only one, and the plan that counts it."""
    if not log.settings.models:
        return log, plan_scan(log, stats)
    check_is_not_counts(log)
    name, text = next(iter(name_models(log.settings, log).items()))
    log = choose_model(log, text, needs_score=bool(stats.score_needed_for))
    log = log.with_settings(replace(log.settings, models=()))
    if log.settings.score:
        return log, replace(plan_scan(log, stats), model=name)
    # The model has only predictions, so a column that is named `score` is another's.
    plan = plan_scan(log, replace(stats, score_grid=False, calibration_bins=0))
    return log, replace(plan, spec=replace(plan.spec, scores=()), model=name)


def check_baseline_is_no_model(models: object, on: object, baseline: object) -> None:
    """In `compare`, a baseline with no `on` names one of the models."""
    if models is not None and baseline is not None and on is None:
        raise FourfoldError(
            f"A report compares the models with the first. Put that one first in {format_option('models')}, and leave "
            f"out {format_option('baseline')}.",
            option="baseline",
        )
