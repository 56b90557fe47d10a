"""What a row says when it has a score for each class. Ties go to the class that is named first."""

from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.formulas import columns as n
from fourfold.formulas.probability import band, surprise
from fourfold.ir.expressions import Formula, Kind, all_of, case, greatest, sum_of, when


@dataclass(frozen=True)
class ClassScores:
    """`values` are float64, in the order of `classes`. `kind` is the float type that the log holds them in."""

    classes: Sequence[str]
    values: Sequence[Formula]
    kind: Kind

    @property
    def highest(self) -> Formula:
        """The highest score, where none is missing."""
        return when(all_of(value.is_not_null() for value in self.values), greatest(*self.values))

    @property
    def predicted(self) -> Formula:
        return case(*((value.eq(self.highest), name) for value, name in zip(self.values, self.classes, strict=True)))

    @property
    def _are_probabilities(self) -> Formula:
        return all_of((value >= 0) & (value <= 1) for value in self.values)

    def _own(self, label: Formula) -> Formula:
        return case(*((label.eq(name), value) for name, value in zip(self.classes, self.values, strict=True)))

    def dimensions(self, label: Formula, bins: int) -> dict[str, Formula]:
        """The place of the true class, and the calibration bin of the highest score."""
        own, highest = self._own(label), self.highest
        place = case(*((label.eq(name), index) for index, name in enumerate(self.classes)))
        ahead = (when((value > own) | (value.eq(own) & (place > k)), 1, 0) for k, value in enumerate(self.values))
        banded = case((self._are_probabilities, band(highest, self.kind, bins)), (highest.is_not_null(), n.OUTSIDE))
        return {
            n.RANK: when(highest.is_not_null() & own.is_not_null(), 1 + sum_of(ahead)).cast("integer"),
            n.BAND: banded.cast("integer"),
        }

    def terms(self, label: Formula) -> dict[str, Formula]:
        """What the row adds to the sums behind calibration, log loss and the Brier score."""
        own = self._own(label)
        error = 1 - 2 * own + sum_of(value.squared() for value in self.values)
        # Two classes make each error twice, and halving gives what one score would, as in scikit-learn.
        error = 0.5 * error if len(self.classes) == 2 else error
        terms = {n.SCORE_SUM: self.highest, n.CLASS_LOSS: surprise(own), n.CLASS_ERROR: error}
        return {name: when(self._are_probabilities, term).otherwise(0.0) for name, term in terms.items()}
