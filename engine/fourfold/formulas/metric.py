"""What a metric is, and what its formula is given."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from fourfold.formulas.columns import CELLS
from fourfold.ir.expressions import Formula, column
from fourfold.options.table import Average

Family: TypeAlias = Literal["count", "ranking", "probability", "top"]
Best: TypeAlias = Literal["high", "low"] | None


class Cells(NamedTuple):
    """The fourfold table of a slice, or of one class against the rest."""

    tp: Formula
    fp: Formula
    tn: Formula
    fn: Formula

    @classmethod
    def named(cls, prefix: str = "") -> "Cells":
        return cls(*(column(prefix + name) for name in CELLS))

    @property
    def positives(self) -> Formula:
        return self.tp + self.fn

    @property
    def negatives(self) -> Formula:
        return self.tn + self.fp

    @property
    def flagged(self) -> Formula:
        return self.tp + self.fp

    @property
    def passed(self) -> Formula:
        return self.tn + self.fn

    @property
    def total(self) -> Formula:
        return self.tp + self.fp + self.tn + self.fn


class Steps(NamedTuple):
    """A slice's distinct scores, a row each: the weight at the score, at or above it, and in the whole slice."""

    positives: Formula = column("ff_positives")
    negatives: Formula = column("ff_negatives")
    tp: Formula = column("ff_tp")
    fp: Formula = column("ff_fp")
    all_positives: Formula = column("ff_all_positives")
    all_negatives: Formula = column("ff_all_negatives")


class Bands(NamedTuple):
    """A slice's calibration bins, a row each. All are weighted sums."""

    weight: Formula = column("ff_band_weight")
    positives: Formula = column("ff_band_positives")
    score: Formula = column("ff_band_score")
    loss: Formula = column("ff_band_loss")
    squared_error: Formula = column("ff_band_error")


@dataclass(frozen=True)
class Metric:
    """`name` is the result's column. `undefined` says why a value is null, and `reading` what a value means."""

    name: str
    formula: Callable[[Any], Formula]
    best: Best
    reading: str
    undefined: str = "no rows"
    range: tuple[float, float] = (0.0, 1.0)
    aliases: tuple[str, ...] = ()
    family: Family = "count"
    # The form that takes the place of an average over classes: sums over the classes' cells.
    many_classes: Callable[[Cells], Formula] | None = None

    @property
    def worst(self) -> float:
        return self.range[self.best == "low"]

    def read(self, value: float, positive: str = "positive") -> str:
        """What a value means, in plain words."""
        return self.reading.format(per_100=_per_100(value), value=f"{value:.3g}", positive=positive)

    def ratio(self) -> tuple[Sequence[float], Sequence[float]] | None:
        """Each cell's factor above and below the line, if the metric is one sum of cells over another."""
        tree = self.formula(Cells.named()) if self.family == "count" else None
        if tree is None or tree.op != "divide":
            return None
        above, below = (_factors(side) for side in tree.args)
        return (above, below) if above and below else None

    def proportion(self, cells: Cells) -> tuple[Formula, Formula] | None:
        """The x and the n, if the metric is x rows out of n."""
        ratio = self.ratio()
        if ratio is None or not all((a, b) in ((0, 0), (0, 1), (1, 1)) for a, b in zip(*ratio, strict=True)):
            return None
        x, n = self.formula(cells).args
        return x, n


def _factors(formula: Formula) -> list[float] | None:
    match formula.op, formula.args:
        case "column", _:
            return [float(name == formula.value) for name in CELLS]
        case "add", (left, right) if (a := _factors(left)) and (b := _factors(right)):
            return [x + y for x, y in zip(a, b, strict=True)]
        case "multiply", (Formula("literal", _, factor), right) if b := _factors(right):
            return [factor * y for y in b]
    return None


def _per_100(share: float) -> str:
    """A share out of 100, with the digits that it takes not to round to none or all."""
    for digits in range(6):
        text = f"{100 * share:.{digits}f}"
        if share in (0, 1) or float(text) not in (0, 100):
            break
    return text


@dataclass(frozen=True)
class Measures:
    """The metrics that a result holds, and how. `z` is the normal quantile of the intervals, if any."""

    metrics: tuple[Metric, ...]
    z: float | None = None
    average: Average | None = None
    zero_division: int | None = None

    def of(self, *families: Family) -> tuple[Metric, ...]:
        return tuple(metric for metric in self.metrics if metric.family in families)

    def columns(self, metric: Metric) -> Iterator[str]:
        yield metric.name
        if self.z is not None:
            yield from (f"{metric.name}_low", f"{metric.name}_high")
