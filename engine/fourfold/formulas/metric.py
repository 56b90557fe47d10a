"""`Metric`, and the inputs of a metric's formula: `Cells`, `ThresholdCounts` and `CalibrationBins`."""

import typing
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeAlias

from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import Interval
from fourfold.ir.expressions import Arithmetic, ArithmeticOp, Column, Expr, Literal, when
from fourfold.options.table import Average

# A metric's family says what its formula is given: `Cells` for "count", `ThresholdCounts` for "ranking",
# `CalibrationBins` for "probability", and a row's weight for "top" (top-k accuracy). The rest count unlabelled rows
# too: `Predictions` for "prediction", `CalibrationBins` for "score", and `ScoreShares` for "drift".
Family: TypeAlias = typing.Literal["count", "ranking", "probability", "top", "prediction", "score", "drift"]
Best: TypeAlias = typing.Literal["high", "low"] | None

# A plain `Cells` has any expressions. `Cells[Column]` has columns, which have names.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    _Cell = TypeVar("_Cell", bound=Expr, covariant=True, default=Expr)
else:
    _Cell = typing.TypeVar("_Cell")  # It takes no default before Python 3.13.


class Cells(NamedTuple, Generic[_Cell]):
    """The 2 x 2 confusion matrix of a slice, or of one class against the rest."""

    tp: _Cell
    fp: _Cell
    tn: _Cell
    fn: _Cell

    @staticmethod
    def named(prefix: str = "") -> "Cells[Column]":
        """The columns tp, fp, tn and fn, with a prefix."""
        return Cells(*(Column(prefix + name) for name in CELLS))

    @property
    def positives(self) -> Expr:
        return self.tp + self.fn

    @property
    def negatives(self) -> Expr:
        return self.tn + self.fp

    @property
    def flagged(self) -> Expr:
        """The rows that are predicted positive."""
        return self.tp + self.fp

    @property
    def unflagged(self) -> Expr:
        return self.tn + self.fn

    @property
    def total(self) -> Expr:
        return self.tp + self.fp + self.tn + self.fn


class Predictions(NamedTuple, Generic[_Cell]):
    """All the rows of a slice, labelled or not, by what was predicted. The `undecided` have no prediction."""

    flagged: _Cell
    unflagged: _Cell
    undecided: _Cell

    @staticmethod
    def named(prefix: str = "") -> "Predictions[Column]":
        return Predictions(*(Column(prefix + name) for name in Predictions._fields))


class ThresholdCounts(NamedTuple):
    """The columns of a table with a row for each distinct score of a slice. All are sums of weights."""

    # At the score.
    positives: Column = Column("ff_positives")
    negatives: Column = Column("ff_negatives")
    # At or above the score.
    tp: Column = Column("ff_tp")
    fp: Column = Column("ff_fp")
    # In the whole slice.
    all_positives: Column = Column("ff_all_positives")
    all_negatives: Column = Column("ff_all_negatives")

    @property
    def total(self) -> Expr:
        return self.all_positives + self.all_negatives

    @property
    def fp_above(self) -> Expr:
        """The negatives with a higher score."""
        return self.fp - self.negatives

    @property
    def negatives_below(self) -> Expr:
        """The negatives with a lower score. A tie counts as half."""
        return self.all_negatives - self.fp + 0.5 * self.negatives

    @property
    def positive_placement(self) -> Expr:
        """DeLong's placement value of a positive with this score: the fraction of the negatives below it."""
        return self.negatives_below / self.all_negatives

    @property
    def negative_placement(self) -> Expr:
        """DeLong's placement value of a negative with this score: the fraction of the positives above it."""
        return (self.tp - 0.5 * self.positives) / self.all_positives


class CalibrationBins(NamedTuple):
    """The columns of a table with a row for each calibration bin of a slice. All are weighted sums."""

    weight: Column = Column("ff_bin_weight")
    positives: Column = Column("ff_bin_positives")
    score: Column = Column("ff_bin_score")
    loss: Column = Column("ff_bin_loss")
    squared_error: Column = Column("ff_bin_error")


class ScoreShares(NamedTuple):
    """The columns of a table with a row for each score bin of a slice. All are shares of one side's weight."""

    # In the bin.
    baseline: Column = Column("ff_baseline_share")
    candidate: Column = Column("ff_candidate_share")
    # In the bin or below it.
    baseline_cumulative: Column = Column("ff_baseline_cumulative")
    candidate_cumulative: Column = Column("ff_candidate_cumulative")


class CellRatio(NamedTuple):
    """A ratio of two weighted sums of the cells. Each has a coefficient for tp, fp, tn and fn."""

    numerator: Sequence[float]
    denominator: Sequence[float]


class Proportion(NamedTuple):
    successes: Expr
    trials: Expr


class OperatingPoint(NamedTuple):
    """A count metric at the threshold that a condition chooses, as in recall@fpr=0.01."""

    metric: "Metric"
    # Names in the catalogue, and no aliases: the metric's, and that of the condition's rate, or else "k".
    measure: str
    condition: str
    level: float


@dataclass(frozen=True)
class Metric:
    """A formula, and what every output needs to know about it."""

    # The name of the result's column.
    name: str
    formula: Callable[[Any], Expr]
    # The direction in which the metric improves, if it has one.
    best: Best
    # A sentence that says what a value means. It may use {value}, {per_100} and {positive}.
    reading: str
    # Why a value is null.
    undefined: str = "no rows"
    range: tuple[float, float] = (0.0, 1.0)
    aliases: tuple[str, ...] = ()
    family: Family = "count"
    # A formula of sums over the classes' cells, for a metric that is not averaged over classes.
    multiclass: Callable[[Cells], Expr] | None = None
    # Whether that formula is a plain mean of a value for each class. It is then biased where classes are small.
    multiclass_is_mean: bool = False
    # For a metric of ordered classes: how far apart two classes are, from the difference of their positions.
    disagreement: Callable[[Expr], Expr] | None = None
    # For a metric that is not averaged over tags: its value for one row, from that row's cells over all the tags.
    multilabel: Callable[[Cells], Expr] | None = None
    # Whether it is a number of rows, so that the classes' values are added up and not averaged.
    is_total: bool = False
    # For a ranking metric: whether it ranks each class against each other one, and not against the rest.
    is_one_vs_one: bool = False
    # For a ranking metric: its lowest and highest possible value, when only the scores' bins are known.
    bounds: Callable[[ThresholdCounts], Interval] | None = None
    # For a ranking metric: whether it is ROC AUC rescaled to `range`, and so has DeLong's interval.
    has_delong_interval: bool = False
    # For a ranking metric: whether it is average precision, and so has the interval of `precision_intervals`.
    has_precision_interval: bool = False
    # For a probability metric: whether it depends on how scores are binned. The others need only the sums of losses.
    needs_calibration_bins: bool = False
    # Whether it counts labelled rows alone. The others count every row, and so are known before any label is.
    needs_label: bool = True
    # For a drift metric: whether it is the Kolmogorov-Smirnov distance, and so has that test and its interval.
    has_ks_test: bool = False
    # For a ranking metric that is an operating point: which. It has the interval of `operating_point_intervals`.
    operating_point: OperatingPoint | None = None
    # For a metric that depends on the number of rows: the text of one like it that does not.
    size_free_form: str | None = None
    # For a metric of the user's own: its `name=FORMULA`, which names no other such metric.
    definition: str | None = None

    @property
    def text(self) -> str:
        """What to put in the option `metrics` to get this metric again."""
        return self.definition or self.name

    @property
    def depends_on_size(self) -> bool:
        """Whether the same model would have another value on more rows, so that sides of unlike size do not compare."""
        return self.is_total or self.size_free_form is not None

    @property
    def has_interval_from_corners(self) -> bool:
        """Whether it is a ranking metric whose interval needs each model's ROC corners, even in a paired comparison."""
        return self.has_precision_interval or self.operating_point is not None

    @property
    def has_interval(self) -> bool:
        has_own_method = self.has_delong_interval or self.has_interval_from_corners or self.has_ks_test
        return self.family in ("count", "top", "prediction", "score") or self.is_mean_loss or has_own_method

    @property
    def is_mean_loss(self) -> bool:
        """Whether it is the mean of a loss that each row has, as log loss and the Brier score are."""
        return self.family == "probability" and not self.needs_calibration_bins

    @property
    def reads_flags(self) -> bool:
        """Whether it matters which rows are flagged. The metric then has a value for each threshold and each class."""
        if self.family != "prediction":
            return self.family == "count"
        predictions = Predictions.named()
        return predictions.undecided.name not in self.formula(predictions).columns()

    @property
    def has_bounds(self) -> bool:
        return self.bounds is not None

    @property
    def worst(self) -> float:
        low, high = self.range
        return high if self.best == "low" else low

    def format_reading(self, value: float, positive: str = "positive") -> str:
        """Say in plain words what a value means."""
        text = f"{value:.3g}" if abs(value) < 999 else f"{value:,.0f}"
        return self.reading.format(per_100=_format_per_100(value), value=text, positive=positive)

    def ratio(self) -> CellRatio | None:
        """The metric's coefficients, if it is one weighted sum of cells over another."""
        if self.family != "count":
            return None
        match self.formula(Cells.named()):
            case Arithmetic(ArithmeticOp.DIVIDE, left, right):
                numerator, denominator = find_coefficients(left), find_coefficients(right)
                if numerator and denominator and min(denominator) >= 0:
                    return CellRatio(numerator, denominator)
        return None

    def compute_value(self, cells: Cells) -> Expr:
        """The formula, but one of the user's own is null for no rows, where a cost of 0 would look perfect."""
        return when(cells.total > 0, self.formula(cells)) if self.definition else self.formula(cells)

    def proportion(self, cells: Cells) -> Proportion | None:
        """The numerator and denominator, if the metric counts some rows out of a set that includes them."""
        ratio = self.ratio()
        if ratio is None:
            return None
        is_proportion = all(pair in ((0, 0), (0, 1), (1, 1)) for pair in zip(*ratio, strict=True))
        return Proportion(*self.formula(cells).args) if is_proportion else None


def find_coefficients(expr: Expr) -> list[float] | None:
    """Find the coefficients of tp, fp, tn and fn, if the expression is a weighted sum of them."""

    def scale(term: Expr, factor: float) -> list[float] | None:
        coefficients = find_coefficients(term)
        return None if coefficients is None else [factor * coefficient for coefficient in coefficients]

    match expr:
        case Column(name):
            return [float(cell == name) for cell in CELLS]
        case Literal(0):
            return [0.0] * len(CELLS)
        case Arithmetic(ArithmeticOp.ADD | ArithmeticOp.SUBTRACT as op, left, right):
            first, second = find_coefficients(left), scale(right, 1 if op is ArithmeticOp.ADD else -1)
            if first and second:
                return [a + b for a, b in zip(first, second, strict=True)]
        case Arithmetic(ArithmeticOp.MULTIPLY, Literal(int() | float() as factor), term):
            return scale(term, factor)
        case Arithmetic(ArithmeticOp.MULTIPLY, term, Literal(int() | float() as factor)):
            return scale(term, factor)
        case Arithmetic(ArithmeticOp.DIVIDE, term, Literal(int() | float() as divisor)) if divisor:
            return scale(term, 1 / divisor)
    return None


def _format_per_100(fraction: float) -> str:
    """Format a fraction as a number out of 100, with enough digits that it does not round to 0 or 100."""
    for digits in range(6):
        text = f"{100 * fraction:.{digits}f}"
        if fraction in (0, 1) or float(text) not in (0, 100):
            break
    return text


@dataclass(frozen=True)
class MetricSpec:
    """The metrics to compute, and how. `z` is the normal quantile of the intervals, or None for no intervals."""

    metrics: tuple[Metric, ...]
    z: float | None = None
    average: Average | None = None
    zero_division: int | None = None
    # The classes or tags that an average runs over. With none, it runs over those that occur in each slice.
    classes: tuple[str, ...] = ()
    is_multilabel: bool = False

    def filter_family(self, *families: Family) -> tuple[Metric, ...]:
        """The metrics of these families."""
        return tuple(metric for metric in self.metrics if metric.family in families)

    @property
    def needs_label(self) -> bool:
        """Whether any of the metrics does. With none, the cells are what is wanted."""
        return not self.metrics or any(metric.needs_label for metric in self.metrics)

    @property
    def reads_flags(self) -> bool:
        return any(metric.reads_flags for metric in self.metrics)

    @property
    def is_averaged(self) -> bool:
        return is_averaged(self.average)

    @property
    def label_free(self) -> tuple[Metric, ...]:
        """The metrics that count every row."""
        return tuple(metric for metric in self.metrics if not metric.needs_label)

    @property
    def mean_losses(self) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.metrics if metric.is_mean_loss)

    def with_metrics(self, metrics: Iterable[Metric]) -> "MetricSpec":
        return replace(self, metrics=tuple(metrics))

    def columns(self, metric: Metric) -> Iterator[str]:
        """The names of a metric's columns in the result."""
        yield metric.name
        if self.z is not None:
            yield from Interval.column_names(metric.name)


def is_averaged(average: Average | None) -> bool:
    """Whether a metric is combined over classes or tags. It is not in a binary task, nor with a row for each class."""
    return average not in (None, "none")


def has_interval_with_average(metric: Metric, average: Average | None) -> bool:
    """Whether a metric has an interval. A ranking metric loses its own in an average of classes."""
    is_averaged_ranking = metric.family == "ranking" and is_averaged(average)
    return metric.has_interval and not is_averaged_ranking
