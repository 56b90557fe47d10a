"""The options that commands share, each declared once for Python, the command line and the job file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

# A path, glob or URL, or a list of them; a Polars, pandas or Spark frame; Arrow data; a DuckDB relation; a tally.
Source: TypeAlias = Any
Path: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]
Classes: TypeAlias = str | float | Sequence[str | float]
Engine: TypeAlias = Literal["auto", "polars", "duckdb", "spark"]
Slicing: TypeAlias = Literal["cross", "each", "pairs", "rollup", "cube"]
Average: TypeAlias = Literal["macro", "micro", "weighted", "none"]


@dataclass(frozen=True)
class Help:
    """How the command line shows an option, and the type that it reads it as (`list` repeats)."""

    text: str
    metavar: str | None = None
    reads: type = str


class FileOptions(TypedDict, total=False):
    """Reading files"""

    skip_unreadable: Annotated[bool, Help("Go on without damaged files, and say which they were.", reads=bool)]
    separator: Annotated[str | None, Help("A CSV file's separator, where it cannot be told.", "CHAR")]
    decimal: Annotated[str | None, Help("The decimal mark, . or , where 1,234 could be read both ways.", "CHAR")]
    date_format: Annotated[
        str | None, Help("dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.", "FORM")
    ]
    encoding: Annotated[str | None, Help("A text file's encoding, where it cannot be told.", "NAME")]
    sheet: Annotated[str | None, Help("The sheet of a workbook that has several.", "NAME")]


class RunningOptions(TypedDict, total=False):
    """Running"""

    engine: Annotated[Engine, Help("auto (default), polars, duckdb or spark. All give the same table.", "NAME")]
    master: Annotated[str | None, Help("The Spark master, when no session is active.", "URL")]
    memory: Annotated[str | int | None, Help("Memory for ranking and joins, such as 4GB. Default: half.", "SIZE")]
    max_slices: Annotated[int, Help("Refuse to count more slices than this. Default: 5,000,000.", "N", int)]


class LateLabelOptions(TypedDict, total=False):
    """Labels in their own files"""

    labels: Annotated[Source, Help("Files that hold the labels, joined by --id.", "PATH", list)]
    id: Annotated[str | None, Help("The column that joins labels to predictions.", "COL")]
    order_by: Annotated[str | None, Help("The labels' column by which the latest of an id wins.", "COL")]
    negative_after: Annotated[str | None, Help("A row with no label turns negative at this age, such as 30d.", "AGE")]
    period: Annotated[str | None, Help("The key that dates a row for --negative-after, such as ts:day.", "KEY")]
    as_of: Annotated[str | date | None, Help("The date to take for today.", "DATE")]


class ColumnOptions(TypedDict, total=False):
    """Columns"""

    label: Annotated[str | None, Help("The truth. Default: label. Any column may be name=SQL.", "COL")]
    prediction: Annotated[str | None, Help("The predicted class. Default: prediction, where it exists.", "COL")]
    score: Annotated[Names | None, Help("The score, or a comma list with one for each class.", "COL", list)]
    positive: Annotated[Classes | None, Help("A value of the positive class. Repeatable.", "VALUE", list)]
    negative: Annotated[Classes | None, Help("A value of the negative class; others are left out.", "VALUE", list)]
    weight: Annotated[str | None, Help("A sampling or importance weight.", "COL")]
    count: Annotated[str | None, Help("How many rows each row stands for.", "COL")]


class SliceOptions(TypedDict, total=False):
    """Slices"""

    by: Annotated[Names | None, Help("A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.", "KEY", list)]
    slicing: Annotated[Slicing, Help("cross (default), each, pairs, rollup or cube.", "HOW")]
    where: Annotated[str | None, Help("Keep the rows for which this is true.", "SQL")]
    timezone: Annotated[str, Help("The zone that cuts days and hours. Default: UTC.", "ZONE")]


class CutOptions(TypedDict, total=False):
    """Thresholds"""

    threshold: Annotated[float | None, Help("Flag rows whose score is at least this. Default: 0.5.", "T", float)]
    threshold_column: Annotated[str | None, Help("The column that holds each row's threshold.", "COL")]
    threshold_table: Annotated[Source, Help("A threshold per slice, as `fourfold threshold` writes it.", "FILE")]


class ScoreOptions(TypedDict, total=False):
    """Scores"""

    approximate: Annotated[bool, Help("Rank binned scores, in constant memory, with bounds.", reads=bool)]
    score_digits: Annotated[int, Help("Significant digits of binned scores, 2 (default) to 4.", "N", int)]
    bins: Annotated[int, Help("Calibration bins. Default: 10.", "N", int)]


class MetricOptions(TypedDict, total=False):
    """Metrics"""

    metrics: Annotated[Names | None, Help("Repeat or list. Default: accuracy, precision, recall, f1.", "NAME", list)]
    beta: Annotated[float | Sequence[float] | None, Help("Add the F-score with this beta.", "B", list)]
    ci: Annotated[float | None, Help("Add intervals at this level, such as 0.95.", "LEVEL", float)]
    average: Annotated[Average | None, Help("For many classes: macro, micro, weighted or none.", "HOW")]
    zero_division: Annotated[int | str | None, Help("What an undefined metric reads: null (default), 0 or 1.", "V")]


class OrderOptions(TypedDict, total=False):
    """Rows of the result"""

    min_rows: Annotated[int, Help("Leave out slices with fewer rows than this.", "N", int)]
    sort: Annotated[Names | None, Help("Sort by this column, lowest first; -COL for highest first.", "COL", list)]
    top: Annotated[int | None, Help("Keep the first N rows.", "N", int)]


class LogOptions(ColumnOptions, SliceOptions, LateLabelOptions, FileOptions, RunningOptions, total=False):
    pass


class TallyOptions(LogOptions, CutOptions, ScoreOptions, total=False):
    pass


class EvaluateOptions(TallyOptions, MetricOptions, OrderOptions, total=False):
    pass


class MatrixOptions(LogOptions, CutOptions, OrderOptions, total=False):
    average: Average | None


class CurveOptions(LogOptions, MetricOptions, OrderOptions, total=False):
    approximate: bool
    score_digits: int


class CalibrationOptions(LogOptions, OrderOptions, total=False):
    bins: int
    average: Average | None
    ci: float | None


# In the order that `--help` shows them, each under its docstring.
GROUPS: tuple[type, ...] = (
    ColumnOptions,
    SliceOptions,
    MetricOptions,
    CutOptions,
    ScoreOptions,
    OrderOptions,
    LateLabelOptions,
    FileOptions,
    RunningOptions,
)
