"""The table of options. Each has one entry, which Python, the command line and the job file all read.

An entry gives the type that Python accepts, and an `Option` with the check, the default and the help. Entries stand in
TypedDicts, so that a command takes a set of them by inheritance, and type checkers know its keyword arguments.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import Enum
from typing import TYPE_CHECKING, Annotated, Any, Literal, Protocol, TypeAlias, TypedDict, Union, get_args

from fourfold.options import checks
from fourfold.options.checks import Check, integer_check, list_of, number_check, one_of
from fourfold.options.keys import read_key_text, read_period_key
from fourfold.options.last import parse_length

if TYPE_CHECKING:
    import polars as pl

# A path, glob or URL, or a list of them; a Polars, pandas or Spark frame; Arrow data; a DuckDB relation; a tally;
# a connection to a database.
LogInput: TypeAlias = Any
PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = str | Sequence[str]


class Array(Protocol):
    """A NumPy array, a pandas or Polars Series or frame, an Arrow array, or the like."""

    def __array__(self) -> Any: ...


class SparseMatrix(Protocol):
    def toarray(self) -> Any: ...


# A column's name, `name=SQL`, a value for each row, or a Polars expression.
Column: TypeAlias = Union[str, Array, Sequence[Any], "pl.Expr"]
# One column or several, which a dict names.
Columns: TypeAlias = Column | SparseMatrix | Mapping[str, Any]
Classes: TypeAlias = str | float | Sequence[str | float] | Array
# A value of the `on` key, or a range of them: "v1", a date, "2026-11-01..2026-11-07".
ArmValue: TypeAlias = Any
EngineName: TypeAlias = Literal["auto", "polars", "duckdb", "spark"]
Slicing: TypeAlias = Literal["cross", "each", "pairs", "rollup", "cube"]
Average: TypeAlias = Literal["macro", "micro", "weighted", "samples", "none"]

DEFAULT_THRESHOLD = 0.5
DEFAULT_METRICS = ("accuracy", "precision", "recall", "f1")
DISPARITY_METRICS = ("selection_rate", "fpr", "fnr")


class ValueType(Enum):
    """What a value may be in a job file: in words, by TOML type, and whether it may be a list.

    Where a list is allowed, the command line's flag repeats and takes text. Otherwise it reads the first of the types.
    """

    TEXT = "text in quotes", (str,), False
    TEXTS = "text or a list of texts", (str,), True
    NUMBER = "a number", (float, int), False
    NUMBERS = "a number or a list of numbers", (float, int), True
    INTEGER = "a whole number", (int,), False
    BOOLEAN = "true or false", (bool,), False
    CLASSES = "a value or a list of values", (str, int, float, bool), True
    TEXT_OR_INTEGER = "text or a number", (str, int), False

    def __init__(self, description: str, types: tuple[type, ...], allows_list: bool) -> None:
        self.description = description
        self.types = types
        self.allows_list = allows_list


@dataclass(frozen=True)
class Option:
    """An option's entry. `metavar` names its value in `--help`, and `default` is a value as `check` returns it."""

    help: str
    metavar: str | None = None
    check: Check[object] = checks.parse_text
    value_type: ValueType = ValueType.TEXT
    default: object = None

    @property
    def description(self) -> str:
        """The help, and the default where that is more than "off" or "nothing"."""
        if not self.default:
            return self.help
        shown = f"{self.default:,}" if isinstance(self.default, int) else self.default
        return f"{self.help} Default: {shown}."


def _switch(help: str) -> Option:
    return Option(help, None, checks.parse_boolean, ValueType.BOOLEAN, default=False)


def _integer(help: str, check: Check[int], default: int | None) -> Option:
    return Option(help, "N", check, ValueType.INTEGER, default)


def _repeatable(help: str, metavar: str, check: Check[object], value_type: ValueType = ValueType.TEXTS) -> Option:
    return Option(help, metavar, list_of(check), value_type, default=())


class TableOptions(TypedDict, total=False):
    table: Annotated[str | None, Option("The table or view to read, where the log is a database.", "NAME")]


class ColumnOptions(TypedDict, total=False):
    label: Annotated[
        Columns | None,
        Option(
            "The truth, or a comma list with a column for each tag. Any column may be name=SQL.",
            "COL",
            checks.parse_column_list,
            default="label",
        ),
    ]
    prediction: Annotated[
        Columns | None,
        Option("The predicted class or tags. Default: prediction, where it exists.", "COL", checks.parse_column_list),
    ]
    # A column's name may hold a comma, so the list is split once the log's columns are known.
    score: Annotated[
        Columns | None,
        _repeatable("The score, or one for each class or tag, as in a,b,c or p_*.", "COL", checks.parse_text),
    ]
    positive: Annotated[
        Classes | None,
        _repeatable("A value of the positive class. Repeatable.", "VALUE", checks.parse_class, ValueType.CLASSES),
    ]
    negative: Annotated[
        Classes | None,
        _repeatable(
            "A value of the negative class; others are left out.", "VALUE", checks.parse_class, ValueType.CLASSES
        ),
    ]
    weight: Annotated[Column | None, Option("A sampling or importance weight.", "COL")]
    count: Annotated[Column | None, Option("How many rows each row stands for.", "COL")]
    unique: Annotated[
        Columns | None,
        Option(
            "Count rows that share this id once. A column, or a comma list.",
            "COL",
            checks.parse_column_list,
            ValueType.TEXTS,
        ),
    ]


class CountTableOptions(TypedDict, total=False):
    from_counts: Annotated[bool, _switch("Read a table of keys and tp, fp, tn and fn in place of a log.")]
    totals: Annotated[
        str | None,
        Option("What stands in the keys of its totals, where that cannot be told: null, a word, or none.", "MARK"),
    ]


class SliceOptions(TypedDict, total=False):
    by: Annotated[
        Columns | None, _repeatable("A column, ts:day, age:18/40/65 or name=SQL. Repeat or list.", "KEY", read_key_text)
    ]
    slicing: Annotated[
        Slicing, Option("cross, each, pairs, rollup or cube.", "HOW", one_of(get_args(Slicing)), default="cross")
    ]
    where: Annotated[Column | None, Option("Keep the rows for which this is true.", "SQL")]
    last: Annotated[
        str | None,
        Option("Keep the newest periods that have rows, as in 24h, 7d, 4w or 3mo.", "LENGTH", parse_length),
    ]
    timezone: Annotated[
        str, Option("The zone in which days and hours begin.", "ZONE", checks.parse_timezone, default="UTC")
    ]


class MetricChoiceOptions(TypedDict, total=False):
    metrics: Annotated[
        Names | None,
        Option(
            f"Names, name=FORMULA, or as in recall@fpr=0.01. Repeat or list. Default: {', '.join(DEFAULT_METRICS)}.",
            "NAME",
            checks.parse_metric_texts,
            ValueType.TEXTS,
            default=(),
        ),
    ]
    beta: Annotated[
        float | Sequence[float] | None,
        _repeatable(
            "Add the F-score with this beta.",
            "B",
            number_check("a number from 0 up (1 weighs precision and recall alike)", lambda beta: 0 <= beta < 1e100),
            ValueType.NUMBERS,
        ),
    ]


class IntervalOptions(TypedDict, total=False):
    ci: Annotated[
        float | None,
        Option(
            "Add intervals at this level, such as 0.95.",
            "LEVEL",
            number_check("a level between 0 and 1, such as 0.95", lambda level: 0 < level < 1),
            ValueType.NUMBER,
        ),
    ]


class ClusterOptions(TypedDict, total=False):
    cluster: Annotated[
        Columns | None,
        Option(
            "The unit whose rows are not independent, such as a customer. It widens intervals.",
            "COL",
            checks.parse_column_list,
            ValueType.TEXTS,
        ),
    ]


class AverageOptions(TypedDict, total=False):
    average: Annotated[
        Names | None,
        Option(
            "Over classes or tags: macro, micro, weighted, samples or none. evaluate takes a list.",
            "HOW",
            checks.average_check(get_args(Average)),
            ValueType.TEXTS,
        ),
    ]
    classes: Annotated[
        Classes | None,
        Option(
            "The classes or tags that an average runs over, in order. They name the positions of a list of scores.",
            "LIST",
            checks.parse_classes,
            ValueType.CLASSES,
            default=(),
        ),
    ]


class ModelOptions(TypedDict, total=False):
    models: Annotated[
        Columns | None,
        _repeatable("A score or prediction column for each model. Repeat or list.", "COL", checks.parse_text),
    ]


class MetricOptions(MetricChoiceOptions, IntervalOptions, AverageOptions, total=False):
    zero_division: Annotated[
        int | str | None,
        Option(
            "What an undefined metric reads: null (default), 0 or 1.",
            "V",
            checks.parse_zero_division,
            ValueType.TEXT_OR_INTEGER,
        ),
    ]


class ThresholdOptions(TypedDict, total=False):
    threshold: Annotated[
        float | None,
        Option(
            f"Flag rows whose score is at least this. Default: {DEFAULT_THRESHOLD}.",
            "T",
            checks.parse_number,
            ValueType.NUMBER,
        ),
    ]
    threshold_column: Annotated[Column | None, Option("The column that holds each row's threshold.", "COL")]
    threshold_table: Annotated[
        LogInput, Option("A threshold per slice, as the command threshold writes it.", "FILE", checks.accept_any)
    ]


class ScoreGridOptions(TypedDict, total=False):
    score_digits: Annotated[int, _integer("Significant digits of binned scores, 2 to 4.", integer_check(2, 4), 2)]


class BinnedScoreOptions(ScoreGridOptions, total=False):
    approximate: Annotated[bool, _switch("Rank binned scores, in constant memory, with bounds.")]


class CalibrationBinOptions(TypedDict, total=False):
    bins: Annotated[int, _integer("Calibration bins.", integer_check(1, 1000), 10)]


class ScoreOptions(BinnedScoreOptions, CalibrationBinOptions, total=False):
    pass


class OrderOptions(TypedDict, total=False):
    min_rows: Annotated[int, _integer("Leave out slices with fewer rows than this.", integer_check(0), 0)]
    sort: Annotated[
        Names | None,
        _repeatable("Sort by this column, lowest first; -COL for highest first.", "COL", checks.parse_text),
    ]
    top: Annotated[int | None, _integer("Keep the first N rows.", integer_check(1), None)]


class LateLabelOptions(TypedDict, total=False):
    labels: Annotated[
        LogInput, Option("Files that hold the labels, joined by id.", "PATH", checks.accept_any, ValueType.TEXTS)
    ]
    label_table: Annotated[
        str | None, Option("The table that holds the labels: in the log's database, or in that of labels.", "NAME")
    ]
    id: Annotated[
        Names | None,
        Option(
            "The column that joins labels to predictions, or a comma list.",
            "COL",
            checks.parse_column_list,
            ValueType.TEXTS,
        ),
    ]
    label_id: Annotated[
        Names | None,
        Option(
            "The id in the label files, where it has another name there.",
            "COL",
            checks.parse_column_list,
            ValueType.TEXTS,
        ),
    ]
    order_by: Annotated[str | None, Option("The labels' column by which the latest of an id wins.", "COL")]
    negative_after: Annotated[
        str | None, Option("A row with no label turns negative at this age, such as 30d.", "AGE", checks.parse_duration)
    ]
    negative_where: Annotated[str | None, Option('Only rows that meet this turn negative, as in "NOT blocked".', "SQL")]
    period: Annotated[str | None, Option("The key that dates a row, such as ts:day.", "KEY", read_period_key)]
    as_of: Annotated[str | date | None, Option("The date or time to take for now.", "TIME", checks.parse_date_or_time)]


class ProvisionalOptions(TypedDict, total=False):
    include_provisional: Annotated[bool, _switch("Let periods that still wait for labels count toward a verdict.")]


class FileOptions(TypedDict, total=False):
    skip_unreadable: Annotated[bool, _switch("Go on without damaged files, and say which they were.")]
    separator: Annotated[str | None, Option("A CSV file's separator, where it cannot be told.", "CHAR")]
    decimal: Annotated[
        str | None, Option("The decimal mark, . or , where 1,234 could be read both ways.", "CHAR", one_of((".", ",")))
    ]
    date_format: Annotated[
        str | None, Option("dmy, mdy or a format such as %d/%m/%Y, for dates like 03/04/2026.", "FORM")
    ]
    encoding: Annotated[str | None, Option("A text file's encoding, where it cannot be told.", "NAME")]
    sheet: Annotated[str | None, Option("The sheet of a workbook that has several.", "NAME")]


class RunningOptions(TypedDict, total=False):
    engine: Annotated[
        EngineName,
        Option(
            "auto, polars, duckdb or spark. All give the same table.",
            "NAME",
            one_of(get_args(EngineName)),
            default="auto",
        ),
    ]
    master: Annotated[str | None, Option("The Spark master, when no session is active.", "URL")]
    memory: Annotated[
        str | int | None,
        Option(
            "Memory for ranking and joins, such as 4GB. Default: half of the machine's.",
            "SIZE",
            checks.parse_bytes,
            ValueType.TEXT_OR_INTEGER,
        ),
    ]
    max_slices: Annotated[int, _integer("Refuse to count more slices than this.", integer_check(1), 5_000_000)]


# The groups, by their headings and in the order of `--help`.
GROUPS: Mapping[str, type] = {
    "Databases": TableOptions,
    "Columns": ColumnOptions,
    "Tables of counts": CountTableOptions,
    "Several models": ModelOptions,
    "Slices": SliceOptions,
    "Metrics": MetricOptions,
    "Clustered rows": ClusterOptions,
    "Thresholds": ThresholdOptions,
    "Scores": ScoreOptions,
    "Rows of the result": OrderOptions,
    "Labels in their own files": LateLabelOptions,
    "Provisional periods": ProvisionalOptions,
    "Reading files": FileOptions,
    "Running": RunningOptions,
}

OPTIONS: Mapping[str, Option] = {
    name: annotation.__metadata__[0] for group in GROUPS.values() for name, annotation in group.__annotations__.items()
}


# The options that each command takes.


class LogOptions(
    TableOptions,
    ColumnOptions,
    CountTableOptions,
    SliceOptions,
    LateLabelOptions,
    FileOptions,
    RunningOptions,
    total=False,
):
    """What every command that reads a log takes."""


class TallyOptions(LogOptions, ThresholdOptions, ScoreOptions, AverageOptions, total=False):
    pass


class OneModelOptions(
    LogOptions,
    ThresholdOptions,
    ScoreOptions,
    MetricOptions,
    ClusterOptions,
    OrderOptions,
    ProvisionalOptions,
    total=False,
):
    """What a job and a printed query take: `evaluate`'s options, for one model and one average."""


class EvaluateOptions(OneModelOptions, ModelOptions, total=False):
    pass


class ReportOptions(OneModelOptions, ModelOptions, total=False):
    pass


class MatrixOptions(LogOptions, ModelOptions, ThresholdOptions, AverageOptions, OrderOptions, total=False):
    pass


class CurveOptions(LogOptions, ModelOptions, MetricOptions, BinnedScoreOptions, OrderOptions, total=False):
    pass


class CalibrationOptions(
    LogOptions, ModelOptions, CalibrationBinOptions, AverageOptions, IntervalOptions, OrderOptions, total=False
):
    pass


class EstimateOptions(
    LogOptions, ThresholdOptions, ScoreGridOptions, MetricChoiceOptions, IntervalOptions, OrderOptions, total=False
):
    pass


class ExplainOptions(
    LogOptions, ThresholdOptions, MetricChoiceOptions, AverageOptions, OrderOptions, ProvisionalOptions, total=False
):
    pass


class DisparityOptions(ExplainOptions, IntervalOptions, ClusterOptions, ScoreOptions, total=False):
    pass


class FindOptions(ExplainOptions, IntervalOptions, ClusterOptions, total=False):
    pass


class CompareOptions(FindOptions, ModelOptions, ScoreOptions, total=False):
    pass
