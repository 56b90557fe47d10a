"""Warning of a score that is not the positive class's. Such a score gives plausible numbers, and wrong ones."""

from contextlib import suppress

import polars as pl

from fourfold.binding.decision import ByThreshold, PredictionColumn
from fourfold.binding.labels import FALSE_WORDS, LabelRule, class_text, normalize_label
from fourfold.binding.task import Binary
from fourfold.counts.tally import Counts
from fourfold.engines.base import Engine
from fourfold.engines.plan import ScanPlan
from fourfold.engines.registry import create_engine
from fourfold.engines.scan_error import SCAN_ERRORS
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, PREDICTED, ROWS, SCORE, SCORE_SUM
from fourfold.front_end import format_option
from fourfold.ir.expressions import column, count_rows
from fourfold.ir.to_polars import to_polars_expr
from fourfold.notes import warn

# Nearly every score is cleared by its first rows. Only one that is not gets a pass over the whole log.
_SAMPLE_ROWS = 10_000
_LOW, _HIGH, _IS_POSITIVE = "ff_low", "ff_high", "ff_is_positive"


def warn_of_misread_score(plan: ScanPlan, tally: Counts) -> None:
    """Compare the score with the predictions or, where there are none and 0 is the positive class, with the labels."""
    spec = plan.spec
    if not isinstance(spec.task, Binary) or len(spec.scores) != 1:
        return
    is_zero_positive = any(normalize_label(name) in FALSE_WORDS for name in spec.task.positive)
    has_predictions = isinstance(spec.decision, PredictionColumn) and plan.has_score_metrics
    if not has_predictions and not (is_zero_positive and isinstance(spec.decision, ByThreshold)):
        return
    # Whatever is wrong with the labels or the rows is reported where they are used.
    with suppress(FourfoldError, *SCAN_ERRORS), create_engine(plan.log) as engine:
        by = PREDICTED if has_predictions else LABEL
        problem = None
        for max_rows in (_SAMPLE_ROWS, None):
            ranges = _measure_scores(plan, engine, tally.label_rule, by, max_rows)
            problem = _diagnose(ranges, by, is_zero_positive=is_zero_positive)
            if problem is None and ranges.height == 2:
                return
        if problem is not None:
            warn(f"The score {spec.scores[0]!r} {problem}")


def _measure_scores(plan: ScanPlan, engine: Engine, rule: LabelRule, by: str, max_rows: int | None) -> pl.DataFrame:
    """The least, the greatest and the mean score of the negative class, and then of the positive one."""
    score = column(SCORE)
    sums = {_LOW: score.min(), _HIGH: score.max(), SCORE_SUM: score.sum(), ROWS: count_rows()}
    mapping = rule.labels if by == LABEL else rule.predictions
    tables = []
    for source in plan.log.sources:
        source_plan = plan.plan_score_check(source).select({by, SCORE})
        rows = engine.read_rows(source_plan).where(score.is_not_null())
        table = engine.run((rows if max_rows is None else rows.order(top=max_rows)).group([by], sums))
        is_positive = to_polars_expr(mapping.binarize(class_text(column(by), source_plan.types[by])))
        tables.append(
            table.with_columns(is_positive.alias(_IS_POSITIVE)).select(_IS_POSITIVE, pl.col(*sums).cast(pl.Float64))
        )
    by_class = pl.concat(tables).drop_nulls(_IS_POSITIVE).group_by(_IS_POSITIVE)
    mean = pl.col(SCORE_SUM).sum() / pl.col(ROWS).sum()
    return by_class.agg(pl.col(_LOW).min(), pl.col(_HIGH).max(), mean).sort(_IS_POSITIVE).drop(_IS_POSITIVE)


def _diagnose(ranges: pl.DataFrame, by: str, *, is_zero_positive: bool) -> str | None:
    if ranges.height < 2:
        return None
    (negative_low, negative_high, negative_mean), (positive_low, positive_high, positive_mean) = ranges.rows()
    # Under any one threshold, the scores of the two predicted classes would not overlap.
    is_upper_half = min(negative_low, positive_low) >= 0.5 and max(negative_high, positive_high) <= 1
    if by == PREDICTED and is_upper_half and negative_high > positive_low:
        return (
            "is never under 0.5, whichever class is predicted. So it looks like the confidence in the predicted class, "
            "and not the positive class's probability, which the metrics take it for. Compute that, as in "
            f"{format_option('score', 'p=if(prediction = 1, score, 1 - score)')}."
        )
    is_reversed = is_zero_positive or (by == PREDICTED and positive_high <= negative_low)
    if is_reversed and positive_mean < negative_mean:
        return (
            f"is lower for the positive class, so it looks like the other class's. {format_option('positive')} never "
            f"turns a score round. To do that, pass {format_option('score', 'p=1 - score')}."
        )
    return None
