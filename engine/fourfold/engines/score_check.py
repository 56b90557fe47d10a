"""Warning of a score or a flag that is not the positive class's. It gives plausible numbers, and wrong ones."""

import re
from contextlib import suppress
from dataclasses import replace

import polars as pl

from fourfold.binding.decision import PredictionColumn, get_prediction_column, has_default_threshold
from fourfold.binding.labels import BOOLEAN_WORDS, FALSE_WORDS, class_text, normalize_label
from fourfold.binding.task import Binary
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import Counts, infer_rule_for_spec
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
from fourfold.options.keys import split_named_sql

# Nearly every score is cleared by its first rows. Only one that is not gets a pass over the whole log.
_SAMPLE_ROWS = 10_000
# Fewer rows than this show nothing, and nor does a smaller gap between recall and the false positive rate.
_MIN_ROWS = 30
_PLAINLY_WORSE = 0.3
_LOW, _HIGH, _IS_POSITIVE = "ff_low", "ff_high", "ff_is_positive"


def warn_of_misread_score(plan: ScanPlan, tally: Counts) -> None:
    """Compare the score with any predictions and, where a threshold decides and 0 is positive, with the labels."""
    spec = plan.spec
    if not isinstance(spec.task, Binary) or len(spec.scores) != 1:
        return
    is_zero_positive = any(normalize_label(name) in FALSE_WORDS for name in spec.task.positive)
    if isinstance(spec.decision, PredictionColumn):
        if plan.has_score_metrics:
            _check_score(plan, tally, PREDICTED, is_zero_positive=is_zero_positive)
        return
    # A prediction column that does not decide still shows what the score is, at the cost of a look at its first rows.
    # Of several models, nothing says whose predictions those are.
    prediction = plan.log.settings.prediction or "prediction"
    has_predictions = plan.model is None and bool(plan.log.find_sources_with(prediction))
    if has_predictions:
        by_column = replace(plan, spec=replace(spec, decision=PredictionColumn(prediction)))
        _check_score(by_column, tally, PREDICTED, is_zero_positive=False)
    if is_zero_positive:
        _check_score(plan, tally, LABEL, is_zero_positive=True)
    elif has_default_threshold(spec.decision) and _may_flag_every_row(tally) and not has_predictions:
        _check_score(plan, tally, LABEL, is_zero_positive=False)


def _may_flag_every_row(tally: Counts) -> bool:
    """A few rows, or those that a filter picks, may well all have high scores."""
    return tally.rows >= _MIN_ROWS and tally.spec.where is None and "false" not in tally.list_classes(PREDICTED)


def warn_of_reversed_flags(tally: Counts) -> None:
    """Beside labels in words, a prediction of 1 means "flagged". But an indexer may have given 1 to the other class."""
    spec = tally.spec
    if not isinstance(spec.task, Binary) or not spec.task.positive or not isinstance(spec.decision, PredictionColumn):
        return
    labels = set(map(normalize_label, tally.list_classes(LABEL)))
    predictions = set(map(normalize_label, tally.list_classes(PREDICTED)))
    if labels & BOOLEAN_WORDS or not predictions <= BOOLEAN_WORDS:
        return
    with suppress(FourfoldError):
        if _is_worse_than_chance(tally):
            negation = format_option("prediction", f"p=NOT {_to_sql(spec.decision.column)}")
            warn(
                f"A prediction of 1 or true is taken for {tally.label_rule.name!r}, and is then far worse than chance. "
                f"If it is the other class, pass {negation}."
            )


def _is_worse_than_chance(tally: Counts) -> bool:
    """Whether negatives are plainly flagged more often than positives."""
    rule = tally.label_rule
    actual = to_polars_expr(rule.labels.binarize(column(LABEL)))
    flagged = to_polars_expr(rule.predictions.binarize(column(PREDICTED)))
    cells = tally.get_table("cells").filter(actual.is_not_null(), flagged.is_not_null())
    by_label = cells.group_by(actual).agg(flags=pl.col(ROWS).filter(flagged).sum(), rows=pl.col(ROWS).sum())
    if by_label.height < 2 or (by_label["rows"] < _MIN_ROWS).any():
        return False
    false_positive_rate, recall = (flags / rows for _, flags, rows in by_label.sort(pl.first()).rows())
    return bool(recall < false_positive_rate - _PLAINLY_WORSE)


def _check_score(plan: ScanPlan, tally: Counts, by: str, *, is_zero_positive: bool) -> None:
    """`by` is the column by whose classes the scores are compared."""
    # Whatever is wrong with the labels or the rows is reported where they are used.
    with suppress(FourfoldError, *SCAN_ERRORS), create_engine(plan.log) as engine:
        problem = None
        for max_rows in (_SAMPLE_ROWS, None):
            ranges = _measure_scores(plan, engine, tally, by, max_rows)
            problem = _diagnose(ranges, plan.spec, by, is_zero_positive=is_zero_positive)
            # Where flags are rare the first rows may have none, but a low score among them is enough.
            has_low_score = not is_zero_positive and (ranges[_LOW] < 0.5).any()
            if problem is None and (ranges.height == 2 or has_low_score):
                return
        if problem is not None:
            warn(f"The score {plan.spec.scores[0]!r} {problem}")


def _measure_scores(plan: ScanPlan, engine: Engine, tally: Counts, by: str, max_rows: int | None) -> pl.DataFrame:
    """The least, the greatest and the mean score of the negative class, and then of the positive one."""
    score = column(SCORE)
    sums = {_LOW: score.min(), _HIGH: score.max(), SCORE_SUM: score.sum(), ROWS: count_rows()}
    tables = []
    for source in plan.log.sources:
        source_plan = plan.plan_score_check(source).select({by, SCORE})
        rows = engine.read_rows(source_plan)
        if max_rows is not None:
            rows = rows.order(top=max_rows)
        table = engine.run(rows.where(score.is_not_null()).group([by], sums))
        name = to_polars_expr(class_text(column(by), source_plan.types[by]))
        tables.append(table.with_columns(name.alias(by), pl.col(*sums).cast(pl.Float64)))
    table = pl.concat(tables)
    values = table[by].drop_nulls().unique().to_list()
    labels, predictions = (values, []) if by == LABEL else (tally.list_classes(LABEL), values)
    rule = infer_rule_for_spec(plan.spec, labels, predictions)
    is_positive = to_polars_expr((rule.labels if by == LABEL else rule.predictions).binarize(column(by)))
    by_class = table.with_columns(is_positive.alias(_IS_POSITIVE)).drop_nulls(_IS_POSITIVE).group_by(_IS_POSITIVE)
    mean = pl.col(SCORE_SUM).sum() / pl.col(ROWS).sum()
    return by_class.agg(pl.col(_LOW).min(), pl.col(_HIGH).max(), mean).sort(_IS_POSITIVE).drop(_IS_POSITIVE)


def _diagnose(ranges: pl.DataFrame, spec: CountSpec, by: str, *, is_zero_positive: bool) -> str | None:
    if ranges.height < 2:
        return None
    (negative_low, negative_high, negative_mean), (positive_low, positive_high, positive_mean) = ranges.rows()
    score = _to_sql(spec.scores[0])
    # Under any one threshold, the scores of the two predicted classes would not overlap.
    is_upper_half = min(negative_low, positive_low) >= 0.5 and max(negative_high, positive_high) <= 1
    if is_upper_half and (by == LABEL or negative_high > positive_low) and not (by == LABEL and is_zero_positive):
        prediction = _to_sql(get_prediction_column(spec.decision) or "prediction")
        advice = format_option("score", f"p=if({prediction} = POSITIVE_CLASS, {score}, 1 - {score})")
        if by == LABEL:
            advice += f". If the log holds only flagged rows, pass {format_option('threshold', 0.5)}"
        return (
            "is never under 0.5, in either class. So it looks like the confidence in the predicted class, and not the "
            f"positive class's probability, which the metrics take it for. Compute that, as in {advice}."
        )
    is_reversed = is_zero_positive or (by == PREDICTED and positive_high <= negative_low)
    if is_reversed and positive_mean < negative_mean:
        return (
            f"is lower for the positive class, so it looks like the other class's. {format_option('positive')} never "
            f"turns a score round. To do that, pass {format_option('score', f'p=1 - {score}')}."
        )
    return None


def _to_sql(text: str) -> str:
    """A column option as an operand in SQL."""
    if named := split_named_sql(text):
        return f"({named.sql})"
    return text if re.fullmatch(r"[a-z_][\w.]*", text) else f'"{text}"'
