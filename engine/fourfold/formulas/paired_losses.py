"""The change in log loss or the Brier score between two models on the same rows, from each row's difference."""

from collections.abc import Sequence
from typing import NamedTuple

from fourfold.formulas.binary import count_log_rows, row_squared_weight, row_weight
from fourfold.formulas.columns import ACTUAL, CALIBRATION_BIN, ROWS, SCORE, SQUARED_WEIGHT, WEIGHT
from fourfold.formulas.intervals import margin_high, margin_low
from fourfold.formulas.loss_intervals import LOG_LOSS, get_loss_name, skewed_margin
from fourfold.formulas.metric import Metric
from fourfold.formulas.paired_intervals import BASELINE_SCORE, keep_scored_pairs
from fourfold.formulas.probability import calibration_bin, clip_probability, log_loss_term, score_terms
from fourfold.formulas.ranking import variance_of_mean
from fourfold.ir.expressions import Column, Expr, column, greatest, when
from fourfold.ir.queries import Query

_SCORES = (SCORE, BASELINE_SCORE)


class _DifferenceSums(NamedTuple):
    """Sums over the rows, of the weight w and the difference d between the two losses."""

    total: Column  # w * d
    first: Column  # w^2 * d
    second: Column  # w^2 * d^2
    third: Column  # w^3 * d^3

    @staticmethod
    def named(metric: Metric) -> "_DifferenceSums":
        return _DifferenceSums(*(Column(f"ff_{metric.name}_{field}") for field in _DifferenceSums._fields))


def _name_for_score(name: str, score: str) -> str:
    return f"{score}_{name}"


def _row_loss(metric: Metric, score: str) -> Expr:
    probability = clip_probability(column(score))
    likelihood = when(column(ACTUAL), probability, 1 - probability)
    return log_loss_term(likelihood) if get_loss_name(metric) == LOG_LOSS else (1 - likelihood).squared()


def sum_paired_losses(pairs: Query, keys: Sequence[str], metrics: Sequence[Metric], bin_count: int) -> Query:
    """Sum the pairs that have a label and both scores, by slice, label and each model's calibration bin."""
    scored = keep_scored_pairs(pairs)
    weight, squares = row_weight(pairs), row_squared_weight(pairs)
    bins = {
        _name_for_score(CALIBRATION_BIN, each): calibration_bin(column(each), "float64", bin_count) for each in _SCORES
    }
    terms = {WEIGHT: weight, SQUARED_WEIGHT: squares}
    for score in _SCORES:
        terms |= {_name_for_score(name, score): weight * term for name, term in score_terms(column(score)).items()}
    differences = {}
    for metric in metrics:
        difference = Column(f"ff_{metric.name}_difference")
        differences[difference.name] = _row_loss(metric, SCORE) - _row_loss(metric, BASELINE_SCORE)
        second = squares * difference.squared()
        amounts = (weight * difference, squares * difference, second, second * difference * (squares / weight))
        terms |= {total.name: amount for total, amount in zip(_DifferenceSums.named(metric), amounts, strict=True)}
    rows = scored.add(differences).select([*keys, ACTUAL, ROWS], bins | terms)
    return rows.group([*keys, ACTUAL, *bins], {ROWS: count_log_rows()} | {name: column(name).sum() for name in terms})


def select_calibration_bins(sums: Query, keys: Sequence[str], score: str) -> Query:
    """One model's tally by calibration bin, out of `sum_paired_losses`. `score` is SCORE or BASELINE_SCORE."""
    own = {name: column(_name_for_score(name, score)) for name in (CALIBRATION_BIN, *score_terms(column(score)))}
    return sums.select([*keys, ACTUAL, ROWS, WEIGHT, SQUARED_WEIGHT], own)


def compute_paired_loss_margins(sums: Query, keys: Sequence[str], metrics: Sequence[Metric], z: float) -> Query:
    """Compute the margins of each metric's change, out of `sum_paired_losses`. With no variance they are null."""
    weight, squares = column(WEIGHT), column(SQUARED_WEIGHT)
    names = [WEIGHT, SQUARED_WEIGHT]
    margins = {}
    for metric in metrics:
        total, first, second, third = differences = _DifferenceSums.named(metric)
        names += [each.name for each in differences]
        mean = total / weight
        squared_deviations = second - 2 * mean * first + mean.squared() * squares
        # For a constant difference, the subtraction leaves only rounding error.
        variance = when(squared_deviations > 1e-12 * second, variance_of_mean(squared_deviations, weight, squares))
        skew = third / second / weight
        # The skew only ever widens a side. Otherwise a single row on which the models differ would be evidence.
        margins[margin_low(metric.name).name] = skewed_margin(variance, greatest(-skew, 0.0), z)
        margins[margin_high(metric.name).name] = skewed_margin(variance, greatest(skew, 0.0), z)
    return sums.group(keys, {name: column(name).sum() for name in names}).select(keys, margins)
