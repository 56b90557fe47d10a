"""Expressions on a row that has a score for each class. Ties go to the class that is named first."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    NOT_A_PROBABILITY,
    SCORE_SUM,
    TRUE_CLASS_RANK,
)
from fourfold.formulas.probability import calibration_bin, clip_probability, is_probability, log_loss_term
from fourfold.ir.expressions import DataType, Expr, all_of, case, first_match, greatest, least, sum_of, when


@dataclass(frozen=True)
class ClassScores:
    """Every value that is read once for each class is `shared`, so the work on a row is linear in the classes.

    Attributes:
        classes: The classes' names.
        scores: Their scores, as float64.
        dtype: The float type that the scores have in the log.
        label: The true class, as text.
    """

    classes: Sequence[str]
    scores: Sequence[Expr]
    dtype: DataType
    label: Expr

    @cached_property
    def highest(self) -> Expr:
        """The highest score, or null if any is missing."""
        return when(all_of(score.is_not_null() for score in self._scores), greatest(*self._scores)).shared()

    @property
    def predicted(self) -> Expr:
        """The class with the highest score."""
        return first_match(
            (score.eq(self.highest), name) for name, score in zip(self.classes, self._scores, strict=True)
        )

    def dimensions(self, bins: int) -> dict[str, Expr]:
        """What a tally groups the row by: the true class's rank, and the highest score's calibration bin."""
        bin_index = case(
            (self._are_probabilities, calibration_bin(self.highest, self.dtype, bins)),
            (self.highest.is_not_null(), NOT_A_PROBABILITY),
        )
        return {TRUE_CLASS_RANK: self._true_class_rank().cast("integer"), CALIBRATION_BIN: bin_index.cast("integer")}

    def terms(self) -> dict[str, Expr]:
        """What the row adds to the sums behind calibration, log loss and the Brier score."""
        true_score = clip_probability(self._true_class_score)
        squared_error = 1 - 2 * true_score + sum_of(clip_probability(score).squared() for score in self._scores)
        if len(self.classes) == 2:
            # Two classes count each error twice. Halving gives what a single score would, as in scikit-learn.
            squared_error = 0.5 * squared_error
        terms = {
            SCORE_SUM: clip_probability(self.highest),
            CLASS_LOSS: log_loss_term(true_score),
            CLASS_ERROR: squared_error,
        }
        return {name: when(self._are_probabilities, term).coalesce(0.0) for name, term in terms.items()}

    @cached_property
    def _scores(self) -> list[Expr]:
        return [score.shared() for score in self.scores]

    @cached_property
    def _are_probabilities(self) -> Expr:
        """False or null where a score is missing."""
        return is_probability(self.highest) & is_probability(least(*self._scores).shared())

    @cached_property
    def _true_class_index(self) -> Expr:
        label = self.label.shared()
        return first_match((label.eq(name), index) for index, name in enumerate(self.classes)).shared()

    @cached_property
    def _true_class_score(self) -> Expr:
        true_index = self._true_class_index
        return first_match((true_index.eq(index), score) for index, score in enumerate(self._scores)).shared()

    def _true_class_rank(self) -> Expr:
        true_score, true_index = self._true_class_score, self._true_class_index
        classes_ahead = sum_of(
            when((score > true_score) | (score.eq(true_score) & (true_index > index)), 1, 0)
            for index, score in enumerate(self._scores)
        )
        return when(self.highest.is_not_null() & true_score.is_not_null(), 1 + classes_ahead)
