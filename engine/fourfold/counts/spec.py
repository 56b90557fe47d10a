"""What a tally counts: which columns decide the cells, and what it keeps beside them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from fourfold.binding.keys import Key, listed, parse_keys
from fourfold.binding.resolver import named_sql
from fourfold.errors import FourfoldError, nearest
from fourfold.inputs.log import Log
from fourfold.options.table import Average, Slicing

DEFAULT_THRESHOLD = 0.5
KEPT_BANDS = 20

# A tally's tables: by label and prediction, by binned score, by calibration bin, and by the true class's place.
Part: TypeAlias = Literal["cells", "scores", "bands", "top"]
# The cells come from a prediction, one threshold, a threshold for each row, or the highest class score.
Decider: TypeAlias = Literal["prediction", "threshold", "thresholds", "classes"]


@dataclass(frozen=True)
class Needs:
    """What a command wants of a tally beside the cells. `purpose` names whatever cannot do without a score."""

    purpose: str | None = None
    squares: bool = False
    # Binned scores: on the grid, or else at these thresholds.
    grid: bool = False
    thresholds: tuple[float, ...] = ()
    bands: int = 0
    losses: bool = False
    top: bool = False
    # Whether the command cuts the score itself, so that a prediction plays no part.
    cuts: bool = False


EVERYTHING = Needs(squares=True, grid=True, bands=KEPT_BANDS, losses=True, top=True)


@dataclass(frozen=True)
class Recipe:
    keys: tuple[Key, ...]
    decider: Decider
    label: str
    prediction: str | None = None
    scores: tuple[str, ...] = ()
    # With a score for each class, the classes in the scores' order.
    classes: tuple[str, ...] = ()
    threshold: float | None = None
    weight: str | None = None
    count: str | None = None
    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()
    average: Average | None = None
    slicing: Slicing = "cross"
    timezone: str = "UTC"
    # The grid's digits and the number of calibration bins, where those parts are kept.
    digits: int = 0
    bands: int = 0

    @property
    def key_names(self) -> tuple[str, ...]:
        return tuple(key.name for key in self.keys)

    @property
    def cut(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold


def recipe_of(log: Log, needs: Needs) -> Recipe:
    s = log.settings
    label = s.label or "label"
    if named_sql(label) is None:
        log.require(label, "--label")
    by_row = s.threshold_column is not None or s.threshold_table is not None
    must_cut = needs.cuts or by_row or s.threshold is not None
    is_unseen = not log.names  # A table in a database, of which nothing is known.
    scores = tuple(listed(s.score, log)) or (("score",) if log.has("score") else ())
    prediction = None if must_cut else s.prediction
    if not (prediction or must_cut or s.score) and log.has("prediction"):
        prediction = "prediction"
    if not scores and (purpose := needs.purpose or ("A threshold" if must_cut else None)):
        raise FourfoldError(f"{purpose} needs a score: name its column with --score. {_columns(log, 'score')}")
    if not scores and not prediction:
        raise FourfoldError(
            "The log has no column 'prediction' or 'score'. Name the predicted class with --prediction, or the "
            f"score with --score. {_columns(log, 'prediction')}"
        )
    for score in scores if s.score else ():
        if named_sql(score) is None:
            log.require(score, "--score")
    classes = tuple(_class_name(score, log, is_unseen) for score in scores) if len(scores) > 1 else ()
    if classes and (must_cut or s.positive):
        raise FourfoldError("A threshold, or a --positive class, goes with one score. Name just that with --score.")
    if len(set(classes)) < len(classes):
        raise FourfoldError("--score names a class twice. Give each class one column.")
    if s.average and not (prediction or classes):
        raise FourfoldError(
            "--average needs a predicted class: pass --prediction, or a score per class as --score a,b,c."
        )
    decider: Decider = "prediction" if prediction else "classes" if classes else "thresholds" if by_row else "threshold"
    return Recipe(
        keys=parse_keys(s.by, log),
        decider=decider,
        label=label,
        prediction=prediction,
        scores=scores,
        classes=classes,
        threshold=s.threshold,
        weight=s.weight,
        count=s.count,
        positive=s.positive,
        negative=s.negative,
        average=s.average,
        slicing=s.slicing,
        timezone=s.timezone,
        digits=s.score_digits if needs.grid and len(scores) == 1 and not s.average else 0,
        bands=needs.bands if scores else 0,
    )


def _class_name(score: str, log: Log, is_unseen: bool) -> str:
    named = named_sql(score)
    return named[0] if named and (is_unseen or not log.has(score)) else score


def _columns(log: Log, wanted: str) -> str:
    return nearest(wanted, log.names, "columns")
