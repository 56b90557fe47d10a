"""A report on several models is of the first, but for its leaderboard."""

from dataclasses import replace

from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.models import choose_model, name_models
from fourfold.counts.spec import RequiredStats
from fourfold.engines.plan import ScanPlan, plan_scan
from fourfold.inputs.log import Log


def plan_first_model(log: Log, stats: RequiredStats) -> tuple[Log, ScanPlan]:
    """The log with the first of its `models` as its only one, and the plan that counts it."""
    if not log.settings.models:
        return log, plan_scan(log, stats)
    check_is_not_counts(log)
    name, text = next(iter(name_models(log.settings, log).items()))
    log = choose_model(log, text, needs_score=bool(stats.score_needed_for))
    log = log.with_settings(replace(log.settings, models=()))
    plan = plan_scan(log, stats)
    if not log.settings.score:  # The model has only predictions, so a column that is named `score` is another's.
        plan = replace(plan, spec=replace(plan.spec, scores=(), score_digits=0, calibration_bins=0))
    return log, replace(plan, model=name)
