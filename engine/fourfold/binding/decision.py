"""How a row gets its predicted class: from a column, from a threshold on its score, or from the highest score."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.options.keys import ColumnNames, KeySpec
from fourfold.options.settings import Settings
from fourfold.options.table import DEFAULT_THRESHOLD, LogInput
from fourfold.phrases import describe_choices


@dataclass(frozen=True)
class PredictionColumn:
    """A column, or `name=SQL`, holds the predicted class."""

    column: str


@dataclass(frozen=True)
class FixedThreshold:
    """A row is predicted positive when its score is at least `value`.

    The default suits only probabilities, so with `is_default` the scan checks that scores lie within 0..1.
    """

    value: float
    is_default: bool = False


@dataclass(frozen=True)
class ThresholdColumn:
    """A column holds each row's own threshold."""

    column: str


@dataclass(frozen=True)
class ThresholdRows:
    """What a threshold table says. Each row has, as text, a value for each key and then its threshold.

    With `is_trimmed`, keys match whatever their outer spaces.
    """

    keys: tuple[KeySpec, ...]
    rows: tuple[tuple[str | None, ...], ...]
    is_trimmed: bool


@dataclass(frozen=True)
class ThresholdTable:
    """A table holds a threshold for each slice.

    Attributes:
        fingerprint: Tells two tables apart.
        table: Where to read it. A store does not keep this.
        contents: What it says, in a store's count spec. A store of format 1 has only the fingerprint.
    """

    fingerprint: str
    table: LogInput = field(default=None, compare=False)
    contents: ThresholdRows | None = field(default=None, compare=False, repr=False)


@dataclass(frozen=True)
class HighestScore:
    """Each class has a score, and the highest wins."""


ByThreshold: TypeAlias = FixedThreshold | ThresholdColumn | ThresholdTable
Decision: TypeAlias = PredictionColumn | ByThreshold | HighestScore

DEFAULT_DECISION = FixedThreshold(DEFAULT_THRESHOLD, is_default=True)


def get_prediction_column(decision: Decision) -> str | None:
    return decision.column if isinstance(decision, PredictionColumn) else None


def get_fixed_threshold(decision: Decision) -> float | None:
    return decision.value if isinstance(decision, FixedThreshold) else None


def has_default_threshold(decision: Decision) -> bool:
    return decision == DEFAULT_DECISION


def read_given_threshold(settings: Settings) -> ByThreshold | None:
    """The threshold that an option gives, if one does."""
    if settings.threshold is not None:
        return FixedThreshold(settings.threshold)
    if settings.threshold_column is not None:
        return ThresholdColumn(settings.threshold_column)
    if settings.threshold_table is not None:
        return ThresholdTable(_fingerprint_table(settings.threshold_table), settings.threshold_table)
    return None


def choose_decision(settings: Settings, columns: ColumnNames, scores: Sequence[str], *, by_threshold: bool) -> Decision:
    """Choose how rows are decided. `by_threshold` is for commands that try thresholds themselves.

    The first that applies wins: a given threshold, a given prediction, a given score, the column `prediction`, and
    the column `score`.
    """
    threshold = read_given_threshold(settings)
    if threshold is not None or by_threshold:
        if not scores:
            raise missing_score_error("A threshold", columns)
        if len(scores) > 1:
            raise FourfoldError(
                f"A threshold goes with one score. Name just that with {format_option('score')}, or its class with "
                f"{format_option('positive')}.",
                option="score",
            )
        return threshold or DEFAULT_DECISION
    if prediction := choose_prediction_column(settings, columns):
        return PredictionColumn(prediction)
    if not scores:
        raise FourfoldError(
            f"The log has no column 'prediction' or 'score'. Name the predicted class with "
            f"{format_option('prediction')}, or the score with {format_option('score')}. "
            f"{describe_choices('prediction', columns.column_names, 'columns')}",
            option="prediction",
        )
    return HighestScore() if len(scores) > 1 else DEFAULT_DECISION


def choose_prediction_column(settings: Settings, columns: ColumnNames) -> str | None:
    """The column that decides where no threshold does, if there is one."""
    has_default_column = not settings.score and columns.has_column("prediction")
    return settings.prediction or ("prediction" if has_default_column else None)


def missing_score_error(needed_for: str, columns: ColumnNames) -> FourfoldError:
    return FourfoldError(
        f"{needed_for} needs a score: name its column with {format_option('score')}. "
        f"{describe_choices('score', columns.column_names, 'columns')}",
        option="score",
    )


def _fingerprint_table(table: LogInput) -> str:
    """A digest of a file's contents, so that moving it changes nothing. Stores keep this text, so its form is fixed."""
    if not isinstance(table, str | os.PathLike):
        return "a table in memory"
    if not os.path.isfile(table):  # A folder, a URL or a pipe.
        return os.fspath(table)
    return fingerprint_bytes(Path(table).read_bytes())


def fingerprint_bytes(content: bytes) -> str:
    return "contents " + hashlib.sha256(content).hexdigest()[:12]
