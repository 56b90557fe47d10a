"""Expressions on a row that has a score for each class. Ties go to the class that is named first."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    NOT_A_PROBABILITY,
    SCORE_SUM,
    TRUE_CLASS_RANK,
)
from fourfold.formulas.probability import calibration_bin, clip_probability, is_probability, log_loss_term
from fourfold.ir.expressions import DataType, Expr, all_of, case, greatest, sum_of, when


@dataclass(frozen=True)
class ClassScores:
    """`scores` are float64, in the order of `classes`. `dtype` is the float type that they have in the log."""

    classes: Sequence[str]
    scores: Sequence[Expr]
    dtype: DataType

    @property
    def highest(self) -> Expr:
        """The highest score, or null if any is missing."""
        return when(all_of(score.is_not_null() for score in self.scores), greatest(*self.scores))

    @property
    def predicted(self) -> Expr:
        """The class with the highest score."""
        return case(*((score.eq(self.highest), name) for name, score in zip(self.classes, self.scores, strict=True)))

    def dimensions(self, label: Expr, bins: int) -> dict[str, Expr]:
        """What a tally groups the row by: the true class's rank, and the highest score's calibration bin."""
        bin_index = case(
            (self._are_probabilities(), calibration_bin(self.highest, self.dtype, bins)),
            (self.highest.is_not_null(), NOT_A_PROBABILITY),
        )
        return {
            TRUE_CLASS_RANK: self._true_class_rank(label).cast("integer"),
            CALIBRATION_BIN: bin_index.cast("integer"),
        }

    def terms(self, label: Expr) -> dict[str, Expr]:
        """What the row adds to the sums behind calibration, log loss and the Brier score."""
        true_score = clip_probability(self._true_class_score(label))
        squared_error = 1 - 2 * true_score + sum_of(clip_probability(score).squared() for score in self.scores)
        if len(self.classes) == 2:
            # Two classes count each error twice. Halving gives what a single score would, as in scikit-learn.
            squared_error = 0.5 * squared_error
        terms = {
            SCORE_SUM: clip_probability(self.highest),
            CLASS_LOSS: log_loss_term(true_score),
            CLASS_ERROR: squared_error,
        }
        return {name: when(self._are_probabilities(), term).coalesce(0.0) for name, term in terms.items()}

    def _are_probabilities(self) -> Expr:
        return all_of(map(is_probability, self.scores))

    def _true_class_score(self, label: Expr) -> Expr:
        return case(*((label.eq(name), score) for name, score in zip(self.classes, self.scores, strict=True)))

    def _true_class_rank(self, label: Expr) -> Expr:
        true_score = self._true_class_score(label)
        true_index = case(*((label.eq(name), index) for index, name in enumerate(self.classes)))
        classes_ahead = sum_of(
            when((score > true_score) | (score.eq(true_score) & (true_index > index)), 1, 0)
            for index, score in enumerate(self.scores)
        )
        return when(self.highest.is_not_null() & true_score.is_not_null(), 1 + classes_ahead)
