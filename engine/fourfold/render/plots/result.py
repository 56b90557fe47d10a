"""What a table is a result of, and which of its columns are keys and metrics.

A result is a plain frame, which may since have been filtered, sorted, cut to a few columns, or passed through CSV or
pandas. So all of this is read from the columns' names, types and order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import polars as pl

from fourfold.analysis.results import SIZE_COLUMNS
from fourfold.binding.keys import OVERALL
from fourfold.binding.periods import PROVISIONAL
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import find_metric, name_metric_column
from fourfold.formulas.catalogue.registry import UNBOUNDED
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.formulas.metric import Metric
from fourfold.ir.expressions import column
from fourfold.phrases import describe_choices, format_values

# The function that gave a result. "summary" and "backtest" are the other tables of `disparity` and `estimate`.
ResultKind: TypeAlias = Literal[
    "evaluate",
    "estimate",
    "curve",
    "threshold",
    "calibration",
    "matrix",
    "compare",
    "explain",
    "find",
    "disparity",
    "summary",
    "backtest",
]


# The columns that tell each kind of result. The first that a table has all of decides.
_SIGNATURES: Sequence[tuple[ResultKind, set[str]]] = (
    ("evaluate", set(ROW_COUNTS)),
    ("estimate", {"estimated"}),
    ("compare", {"metric", "change"}),
    ("explain", {"metric", "mix_effect", "model_effect"}),
    ("find", {"metric", "value", "reference", "excess_errors"}),
    ("summary", {"metric", "gap"}),
    ("disparity", {"metric", "difference"}),
    ("disparity", {"metric", "ratio"}),
    ("backtest", {"metric", "error", "unchanged_error"}),
    ("calibration", {"mean_score", "observed_rate"}),
    ("matrix", {"actual", "predicted", "n"}),
    ("threshold", {"threshold", "reason"}),
    ("curve", {"threshold"}),
)
# Each kind's own columns, beside its metrics and the ends of intervals.
_COUNTS = (*SIZE_COLUMNS, *CELLS)
_OWN_NUMBERS: Mapping[ResultKind, Sequence[str]] = {
    "evaluate": _COUNTS,
    "estimate": (*_COUNTS, "estimated"),
    "curve": ("threshold", *_COUNTS),
    "threshold": ("threshold", *_COUNTS),
    "calibration": ("score_low", "score_high", "n", "mean_score", "observed_rate"),
    "matrix": ("n", "weight"),
    "compare": ("baseline", "candidate", "change", "p_value", "fixed", "broke"),
    "explain": ("mix_effect", "model_effect", "total_effect"),
    "find": ("n", "value", "reference", "excess_errors", "p_value"),
    "disparity": ("n", "value", "reference", "difference", "ratio", "p_value"),
    "summary": ("groups", "gap", "ratio"),
    "backtest": ("periods", "n", "error", "unchanged_error", "covered", "extra_sd"),
}
# What a result may say of a row, beside its numbers. The second are only in the kinds that have metrics in rows.
_MARKS = ("verdict", "reason", "extrapolated", PROVISIONAL)
_OWN_TEXTS = (*_MARKS, "gate", "criterion", "lowest", "highest", "clearest_gap")
# These kinds have a column for each metric.
_WIDE_KINDS = ("evaluate", "estimate", "curve", "threshold")
# The columns that tell apart the rows of one slice. By default there is a row for each metric.
_WITHIN_SLICE: Mapping[ResultKind, Sequence[str]] = {
    "evaluate": (),
    "estimate": (),
    "threshold": (),
    "curve": ("threshold",),
    "calibration": ("mean_score",),
    "matrix": ("actual", "predicted"),
}
_END_SUFFIXES = ("_low", "_high", "_min", "_max")
# What pandas' unnamed index becomes in a CSV file.
_INDEX_NAMES = ("", "Unnamed: 0")
_UNSEEN = "\N{WORD JOINER}"
_ISO_TIME = r"^\d{4}-\d{2}-\d{2}([ T]\d{2}:\d{2}.*)?$"


@dataclass(frozen=True)
class Result:
    kind: ResultKind
    # Its numbers are floats, null where they are undefined, and its time keys are dates or times with no zone.
    table: pl.DataFrame
    keys: tuple[str, ...]
    # The keys of each value of the column `slice`. It is empty where the result has no such column.
    groupings: Mapping[str, tuple[str, ...]]
    # Those to draw. A matrix and a calibration table have none.
    metrics: tuple[Metric, ...]

    @property
    def slice_columns(self) -> tuple[str, ...]:
        """The columns that tell one slice from another."""
        return ("slice", *self.keys) if self.groupings else self.keys

    def without_key(self, key: str) -> "Result":
        """The same rows, with the slices that differ only by this key taken as one."""
        return replace(self, keys=tuple(other for other in self.keys if other != key))


def read_result(table: pl.DataFrame, wanted_metrics: Sequence[str] = ()) -> Result:
    table = pl.DataFrame({_escape_name(name): table[name] for name in table.columns if name not in _INDEX_NAMES})
    kind = _detect_kind(table)
    metric_columns = _list_metric_columns(table, kind, wanted_metrics) if kind in _WIDE_KINDS else []
    if kind in _WIDE_KINDS and not metric_columns and not {"tp", "fp"} <= set(table.columns):
        raise _not_a_result_error(table)
    if table.is_empty():
        return Result(kind, table, (), {}, ())

    numbers = [name for name in (*_OWN_NUMBERS[kind], *metric_columns) if name in table.columns]
    numbers += [name + suffix for name in numbers for suffix in _END_SUFFIXES if name + suffix in table.columns]
    if kind == "matrix" and "weight" in table.columns[: table.columns.index("actual")]:
        numbers.remove("weight")  # It is a key of that name.
    keys = _list_keys(table, kind, numbers)
    groupings = _parse_groupings(table, keys)
    if groupings:
        keys.remove("slice")
    table = table.with_columns(
        *(_restore_number(table[name]) for name in dict.fromkeys(numbers)),
        *(_restore_key(table[key]) for key in keys),
    )

    names = metric_columns
    if kind not in _WITHIN_SLICE:
        names = table["metric"].drop_nulls().cast(pl.String).unique(maintain_order=True).to_list()
    elif kind in _WIDE_KINDS:  # A count is drawn only where it is asked for.
        names = [*names, *(name for name in wanted_metrics if name in _COUNTS and name in table.columns)]
    metrics = tuple(map(describe_metric, _choose(names, wanted_metrics)))
    return _check_one_row_each(Result(kind, table, tuple(keys), groupings, metrics))


def _escape_name(name: str) -> str:
    """End a name such as ^a$ with an unseen character, so that Polars does not take it for a pattern."""
    return name + _UNSEEN if name == "*" or (name.startswith("^") and name.endswith("$")) else name


def _detect_kind(table: pl.DataFrame) -> ResultKind:
    for kind, names in _SIGNATURES:
        if names <= set(table.columns):
            return kind
    return "evaluate"  # Cut down to its keys and metrics, if it is a result at all.


def describe_metric(name: str) -> Metric:
    """The catalogue's metric of a name. Of a user's own metric, a result tells only the name."""
    return _find_known_metric(name) or Metric(
        name, lambda _: column(name), best=None, reading="", undefined="", range=UNBOUNDED, is_total=name in _COUNTS
    )


def _find_known_metric(name: str) -> Metric | None:
    if not name.isidentifier():
        return None
    try:
        return replace(find_metric(name, two_sides=True), name=name)
    except FourfoldError:
        return None


def _list_metric_columns(table: pl.DataFrame, kind: ResultKind, wanted: Sequence[str]) -> list[str]:
    """Metrics follow the keys. A user's own is told by that place, by its interval, or by being `wanted`."""
    columns = table.columns
    counts = [name for name in columns if name in _OWN_NUMBERS[kind]]
    # In a whole result, all before the first count are keys, even one with the name of a metric.
    is_whole = set(ROW_COUNTS) <= set(counts) or set(CELLS) <= set(counts)
    candidates = [
        name
        for name in columns[columns.index(counts[0]) if is_whole else 0 :]
        if name not in (*counts, *_MARKS) and _holds_numbers(table[name]) and not _is_end(name, columns)
    ]
    sure = [name for name in candidates if _find_known_metric(name) or name in wanted or f"{name}_low" in columns]
    is_log = "label" in columns and ("score" in columns or "prediction" in columns)
    if not is_whole and (is_log or not sure):
        return []
    floats = [name for name in candidates if not table[name].dtype.is_integer()]
    # In a table that was cut down, a float before the first metric is a key if the rows cannot do without it.
    leading = [name for name in floats if columns.index(name) < min(map(columns.index, (*counts, *sure)))]
    others = [name for name in columns if name not in (*floats, *sure, *_COUNTS) and not _is_end(name, columns)]
    if leading and _has_repeats(table, others):
        floats = floats[len(leading) :]
    return [name for name in candidates if name in sure or name in floats]


def _holds_numbers(values: pl.Series) -> bool:
    # A column of nulls comes back from CSV as text.
    return values.dtype.is_numeric() or 0 < len(values) == values.null_count()


def _is_end(name: str, columns: Sequence[str]) -> bool:
    """Whether a column is an end of another's interval, or of its bounds."""
    return name.endswith(_END_SUFFIXES) and name.rpartition("_")[0] in columns


def _list_keys(table: pl.DataFrame, kind: ResultKind, numbers: Sequence[str]) -> list[str]:
    """The columns before the result's own. Where those leave rows alike, also any that the user has put after."""
    within = _WITHIN_SLICE.get(kind, ("metric",))
    first_own = min(table.columns.index(name) for name in (*numbers, *within) if name in table.columns)
    keys = table.columns[:first_own]
    added = [name for name in table.columns[first_own:] if name not in (*numbers, *within, *_OWN_TEXTS)]
    added = [name for name in added if not table[name].dtype.is_float()]
    if not keys or "slice" in added or _has_repeats(table, [*keys, *within]):
        keys += added
    return keys


def _has_repeats(table: pl.DataFrame, names: Sequence[str]) -> bool:
    return number_groups(table, names).n_unique() < table.height


def number_groups(table: pl.DataFrame, names: Sequence[str]) -> pl.Series:
    """For each row, the number of its values of some columns: from 0, in the order in which they first appear."""
    if not names:
        return pl.zeros(table.height, pl.Int64, eager=True)
    first_row = pl.col("ff_index").min().over(names)
    return table.with_row_index("ff_index").select(first_row.rank("dense").cast(pl.Int64) - 1).to_series()


def _parse_groupings(table: pl.DataFrame, keys: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """The keys that each value of `slice` names. There are none where `slice` is a key of the user's."""
    if "slice" not in keys:
        return {}
    groupings = {}
    for name in table["slice"].unique(maintain_order=True):
        named = tuple(key for key in keys if f",{key.removesuffix(_UNSEEN)}," in f",{name},")
        if not named and name != OVERALL:
            return {}
        groupings[name] = named
    return groupings


def _restore_number(values: pl.Series) -> pl.Series:
    if not _holds_numbers(values):
        raise FourfoldError(
            f"In a result, the column {values.name!r} holds numbers. This table's holds {values.dtype}.",
            option="result",
        )
    return values.cast(pl.Float64).fill_nan(None)


def _restore_key(values: pl.Series) -> pl.Series:
    """Undo what CSV and pandas do to a key: dates become text or times, and integers with a null become floats."""
    if values.dtype == pl.String and values.count() and values.str.contains(_ISO_TIME).all():
        clock = values.str.extract(r"^.{11}(\d{2}:\d{2})").fill_null("00:00")
        seconds = values.str.extract(r"^.{16}(:\d{2})").fill_null(":00")
        times = (values.str.head(10) + clock + seconds).str.to_datetime("%Y-%m-%d%H:%M:%S", strict=False)
        if times.n_unique() == values.n_unique() and times.count() == values.count():
            values = times
    if values.dtype == pl.Datetime:
        values = values.dt.replace_time_zone(None)
        return values.dt.date() if (values == values.dt.truncate("1d")).all() else values
    if values.dtype.is_float():
        values = values.fill_nan(None)
        is_whole = (values == values.round()) & (values.abs() < 2**53)
        return values.cast(pl.Int64) if is_whole.all() else values
    return values


def _choose(names: Sequence[str], wanted: Sequence[str]) -> Sequence[str]:
    """The metrics that are wanted, which may be given as they were when the result was made, such as "F0.5"."""
    chosen = []
    for text in wanted:
        name = text if text in names else name_metric_column(text)
        if name is None or name not in names:
            raise FourfoldError(
                f"The result has no metric {text!r}. {describe_choices(text, names, 'metrics')}",
                option="metrics",
                value=text,
            )
        chosen.append(name)
    return list(dict.fromkeys(chosen)) or names


def _check_one_row_each(result: Result) -> Result:
    """Refuse rows that no key tells apart, which would be drawn over each other."""
    if result.kind == "curve" and not _has_repeats(result.table, result.slice_columns):
        return replace(result, kind="threshold")  # One threshold for each slice makes no curve.
    if _has_repeats(result.table, [*result.slice_columns, *_WITHIN_SLICE.get(result.kind, ("metric",))]):
        keys = f"its keys, {format_values(result.keys)}, do not" if result.keys else "it has no key to"
        raise FourfoldError(
            f"The table has several rows for one slice: {keys} tell them apart. Keep all of a result's keys, and to "
            "plot several results together, give each a column with its name.",
            option="result",
        )
    return result


def _not_a_result_error(table: pl.DataFrame) -> FourfoldError:
    found = f"The table's columns, {format_values(table.columns)}, are" if table.width else "A table with no columns is"
    return FourfoldError(
        f"{found} not a result's. ff.plot draws what evaluate, curve, calibration, matrix, compare, explain, find, "
        "threshold, disparity or estimate returns. For a log, call one of those first: ff.plot(ff.evaluate(log)).",
        option="result",
    )
