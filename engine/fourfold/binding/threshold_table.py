"""A table with a threshold for each slice, as the command `threshold` writes it or as people type it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import polars as pl

from fourfold.binding.decision import ThresholdRows
from fourfold.binding.keys import bind_key, format_grouping, name_bins
from fourfold.binding.open_log import open_log
from fourfold.binding.resolver import ColumnResolver
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS, ROW_COUNTS
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS
from fourfold.inputs.databases.table import find_database
from fourfold.inputs.formats.staged import FORMULA_START as FORMULA_START
from fourfold.inputs.formats.staged import SPACES, trim_cells, unescape_formulas
from fourfold.inputs.log import Log
from fourfold.ir.expressions import DataType, Expr, column, when
from fourfold.ir.to_polars import DTYPES, to_polars_expr
from fourfold.notes import note
from fourfold.options.keys import PERIOD_UNITS, KeySpec, normalize_name, truncate_column
from fourfold.options.settings import DEFAULT_SETTINGS
from fourfold.options.table import LogInput
from fourfold.phrases import format_values, summarize_error

THRESHOLD = "ff_threshold"
_OPTION = "threshold_table"
_TEXT_KEYS = pl.selectors.string() - pl.selectors.by_name(THRESHOLD)
_RESULT_COLUMNS = {"threshold", "slice", "reason", "cost", *ROW_COUNTS, *CELLS, *CATALOGUE}


@dataclass(frozen=True)
class ThresholdLookup:
    """A join that gives each row its threshold: `table` has THRESHOLD, as exact text, for the values of `on`."""

    on: Mapping[str, Expr]
    table: pl.DataFrame


@dataclass(frozen=True)
class SliceThresholds:
    """A threshold table that has been read. `rows` has a column for each key, and then THRESHOLD."""

    keys: tuple[KeySpec, ...]
    rows: pl.DataFrame
    # Whether keys match whatever their outer spaces, and empty matches null, since text files are read so.
    is_trimmed: bool = False

    @classmethod
    def from_contents(cls, contents: ThresholdRows) -> Self:
        names = [*map(_name_key_column, range(len(contents.keys))), THRESHOLD]
        rows = pl.DataFrame(contents.rows, dict.fromkeys(names, pl.String), orient="row")
        return cls(contents.keys, rows, contents.is_trimmed)

    def to_contents(self) -> ThresholdRows:
        """The table as text, in order, and without the rows that give no threshold."""
        self._check_slices_differ(self.rows)
        rows = pl.DataFrame([_format_values(values) for values in self.rows.drop_nulls(THRESHOLD)])
        return ThresholdRows(self.keys, tuple(rows.sort(rows.columns).rows()), self.is_trimmed)

    def build_lookup(self, resolver: ColumnResolver) -> ThresholdLookup:
        """The join for one source of the log, with the table's keys in that source's types."""
        on = {}
        key_columns = []
        for index, key in enumerate(self.keys):
            name = _name_key_column(index)
            on[name], data_type = self._bind_join_key(key, resolver)
            key_columns.append(_cast_key(self.rows[name], data_type, key.name))
        table = pl.DataFrame([*key_columns, self.rows[THRESHOLD]])
        self._check_slices_differ(table)
        return ThresholdLookup(on, table)

    def _check_slices_differ(self, table: pl.DataFrame) -> None:
        if table.height > 1 and (not self.keys or table.drop(THRESHOLD).is_duplicated().any()):
            keys = format_values(key.name for key in self.keys) or "none"
            message = (
                f"{format_option(_OPTION)} gives some slice two thresholds. Its keys ({keys}) must tell its rows apart."
            )
            raise FourfoldError(message, option=_OPTION)

    def _bind_join_key(self, key: KeySpec, resolver: ColumnResolver) -> tuple[Expr, DataType]:
        value = bind_key(key, resolver)
        data_type: DataType = value.kind if value.kind in DTYPES and not key.edges else "text"
        expr = (name_bins(key, value.expr) if key.edges else value.expr).cast(data_type)
        if self.is_trimmed and data_type == "text":
            trimmed = expr.remove_matches(f"^[{SPACES}]+|[{SPACES}]+$")
            expr = when(trimmed.ne(""), trimmed)
        return expr, data_type


def read_threshold_table(table: LogInput, log: Log, keys: Sequence[KeySpec]) -> SliceThresholds:
    """Read the threshold table for a log. `keys` are those of the call, which may define the table's computed keys."""
    if database := find_database(table):
        message = f"{format_option(_OPTION)} takes a file or a dataframe, and {database.name} is a database."
        raise FourfoldError(message, option=_OPTION)
    settings = replace(DEFAULT_SETTINGS, decimal=log.settings.decimal)
    with open_log(table, settings, keep=ALL_COLUMNS) as opened:
        opened.require_column("threshold", _OPTION)
        names = _find_key_names(opened.column_names, log, keys)
        has_groupings = opened.column_names[0] == "slice" and "slice" not in names
        is_from_text_file = any(
            each.kind == "untyped_text" for source in opened.sources for each in source.columns.values()
        )
        rows = _read_rows(opened, names, has_groupings)
        is_csv = any(source.text_format.separator for source in opened.sources)

    if is_csv:
        rows = rows.with_columns(unescape_formulas(_TEXT_KEYS))
    is_trimmed = is_from_text_file and _can_trim_keys(rows)
    if is_trimmed:
        rows = rows.with_columns(trim_cells(_TEXT_KEYS))
    if has_groupings:
        rows = rows.filter(pl.col("slice") == format_grouping(names)).drop("slice")
    if rows.is_empty():
        raise FourfoldError(
            f"{format_option(_OPTION)} has no row that gives a threshold for all of its keys ({format_values(names)}). "
            f"Write it with {format_option('slicing', 'cross')}.",
            option=_OPTION,
        )
    if has_groupings:
        note(f"{format_option(_OPTION)} holds several groupings; the thresholds are those of its finest.")
    table_keys = tuple(_infer_key(name, rows.to_series(index), keys, log) for index, name in enumerate(names))
    return SliceThresholds(table_keys, rows, is_trimmed)


def _can_trim_keys(rows: pl.DataFrame) -> bool:
    """Whether the keys tell the rows apart without their outer spaces. Those that `threshold` wrote may not."""
    trimmed = rows.with_columns(trim_cells(_TEXT_KEYS))
    # The constant stands in for the keys of a table that has none.
    return trimmed.select(~pl.selectors.by_name(THRESHOLD), ff_one=0).n_unique() == rows.height


def _name_key_column(index: int) -> str:
    return f"ff_key_{index}"


def _format_values(values: pl.Series) -> pl.Series:
    """A column as text that `_parse_key_text` reads back. A whole float may stand for one of the log's integers."""
    if isinstance(values.dtype, pl.Datetime):
        values = values.cast(DTYPES["timestamp"])
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


def _find_key_names(columns: Sequence[str], log: Log, keys: Sequence[KeySpec]) -> list[str]:
    """The columns before `threshold`. A table that starts with it, and is no result, has its keys after it."""
    position = list(map(normalize_name, columns)).index("threshold")
    is_result = set(CELLS) <= set(columns)
    candidates = columns[:position] if position or is_result else columns[1:]
    key_names = {key.name for key in keys}
    return [name for name in candidates if name not in _RESULT_COLUMNS or name in key_names or log.has_column(name)]


def _read_rows(table: Log, key_names: Sequence[str], has_groupings: bool) -> pl.DataFrame:
    frames = []
    for source in table.sources:
        resolver = ColumnResolver(table, source)
        columns = {_name_key_column(i): resolver.resolve_column(name, _OPTION).expr for i, name in enumerate(key_names)}
        threshold = resolver.to_number(resolver.resolve_column("threshold", _OPTION), _OPTION)
        columns[THRESHOLD] = threshold.expr.cast("text")
        if has_groupings:
            columns["slice"] = column("slice")
        selected = {name: to_polars_expr(value) for name, value in columns.items()}
        frames.append(source.fetch_values(source.columns).with_columns(**selected).select(*selected).collect())
    return pl.concat(frames, how="vertical_relaxed").cast({pl.Categorical: pl.String})


def _infer_key(name: str, values: pl.Series, keys: Sequence[KeySpec], log: Log) -> KeySpec:
    """The key behind one of the table's columns: one of the call's, a column of the log, `ts_day` or `age_bin`."""
    for key in keys:
        if key.name == name:
            return key
    if log.has_column(name):
        return KeySpec.for_column(name, _OPTION)
    source, _, suffix = name.rpartition("_")
    if suffix in PERIOD_UNITS and log.has_column(source):
        return truncate_column(source, suffix, _OPTION)
    if suffix == "bin" and log.has_column(source) and (edges := _read_bin_edges(values)):
        return KeySpec(name, source, edges=edges, option=_OPTION)
    raise FourfoldError(
        f"{format_option(_OPTION)} has the key {name!r}, which the log lacks. If it is computed, give it in "
        f"{format_option('by')} too.",
        option=_OPTION,
        value=name,
    )


def _read_bin_edges(bin_names: pl.Series) -> tuple[float, ...]:
    """The edges that bins such as `[18, 40)` name. An edge that none names could only divide rows with no threshold."""
    ends = bin_names.cast(pl.String).str.extract_groups(r"^\[(.+), (.+)\)$").struct.unnest()
    edges = pl.concat(ends.get_columns()).cast(pl.Float64, strict=False)
    return tuple(edges.filter(edges.is_finite()).unique().sort())


def _cast_key(values: pl.Series, data_type: DataType, name: str) -> pl.Series:
    """One of the table's keys, in the type that it has in the log."""
    subject = f"The key {name!r} of {format_option(_OPTION)}"
    if values.dtype.is_float() and data_type == "integer" and (values != values.floor()).any():
        message = f"{subject} holds fractions, where the log's holds whole numbers."
        raise FourfoldError(message, option=_OPTION, value=name)
    try:
        return _parse_key_text(values, data_type) if values.dtype == pl.String else values.cast(DTYPES[data_type])
    except pl.exceptions.PolarsError as error:
        message = f"{subject} is not {data_type}, as in the log: {summarize_error(error)}."
        raise FourfoldError(message, option=_OPTION, value=name) from None


def _parse_key_text(values: pl.Series, data_type: DataType) -> pl.Series:
    if data_type == "boolean":
        return values.str.to_lowercase().replace_strict({"true": True, "false": False})
    if data_type == "timestamp":
        return values.str.to_datetime(time_unit="us")
    return values.str.to_date("%Y-%m-%d") if data_type == "date" else values.cast(DTYPES[data_type])
