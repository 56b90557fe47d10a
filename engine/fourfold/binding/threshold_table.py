"""A table of thresholds, one for each slice, as `fourfold threshold` writes it or as people type it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.binding.keys import PERIODS, Key
from fourfold.binding.resolver import Scope, Typed
from fourfold.errors import FourfoldError, first_line, listing
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import ACCOUNTS, CELLS
from fourfold.inputs.log import Log
from fourfold.inputs.opening import open_log
from fourfold.ir.expressions import Formula, Kind, call, column, when
from fourfold.ir.to_polars import DTYPES, expression
from fourfold.notes import note
from fourfold.options.settings import Settings

THRESHOLD = "ff_threshold"
_OPTION = "--threshold-table"
_NOT_KEYS = {"threshold", "slice", "reason", "cost", *ACCOUNTS, *CELLS, *CATALOGUE}


@dataclass(frozen=True)
class Lookup:
    """`table` gives THRESHOLD, as exact text, for the values of `on`."""

    on: Mapping[str, Formula]
    table: pl.DataFrame


@dataclass(frozen=True)
class ThresholdTable:
    keys: tuple[Key, ...]
    rows: pl.DataFrame
    # A text file keeps neither the spaces around a key nor the difference between empty and null.
    is_written: bool = False

    def lookup(self, scope: Scope) -> Lookup:
        on, values = {}, []
        for index, key in enumerate(self.keys):
            typed, name = key.bound(scope), f"ff_key_{index}"
            if key.edges:
                typed = Typed(key.named_bins(typed.formula), "text")
            kind: Kind = typed.kind if typed.kind in DTYPES else "text"
            on[name] = typed.formula.cast(kind)
            if self.is_written and kind == "text":
                on[name] = when((trimmed := call("trim", on[name])).ne(""), trimmed)
            values.append(_as(self.rows.to_series(index), kind, key.name).alias(name))
        table = pl.DataFrame([*values, self.rows[THRESHOLD]])
        if table.height > 1 and (not on or table.select(*on).is_duplicated().any()):
            keys = listing(key.name for key in self.keys) or "none"
            raise FourfoldError(
                f"{_OPTION} gives some slice two thresholds. Its keys ({keys}) must tell its rows apart."
                + " In a text file, empty and null keys look alike; Parquet keeps them apart." * self.is_written
            )
        return Lookup(on, table)


def _as(values: pl.Series, kind: Kind, name: str) -> pl.Series:
    try:
        if values.dtype.is_float() and kind == "integer" and (values != values.floor()).any():
            raise FourfoldError(f"The key {name!r} of {_OPTION} holds fractions, where the log's holds whole numbers.")
        if values.dtype != pl.String:
            return values.cast(DTYPES[kind])
        if kind == "boolean":
            return values.str.to_lowercase().replace_strict({"true": True, "false": False})
        if kind == "timestamp":
            return values.str.to_datetime(time_unit="us")
        # A spreadsheet's guard, which CSV output puts before text that looks like a formula.
        values = values.str.replace(r"^'([-=+@\t\r])", "$1")
        return values.str.to_date("%Y-%m-%d") if kind == "date" else values.cast(DTYPES[kind])
    except pl.exceptions.PolarsError as error:
        raise FourfoldError(
            f"The key {name!r} of {_OPTION} is not {kind}, as in the log: {first_line(error)}."
        ) from None


def _edges(bins: pl.Series) -> tuple[float, ...]:
    """The edges that bins such as `[18, 40)` name. Those that they leave out part only rows that have no threshold."""
    ends = bins.cast(pl.String).str.extract_groups(r"^\[(.+), (.+)\)$").struct.unnest()
    edges = pl.concat(ends.get_columns()).cast(pl.Float64, strict=False)
    return tuple(edges.filter(edges.is_finite()).unique().sort())


def _key(name: str, values: pl.Series, keys: Sequence[Key], log: Log) -> Key:
    source, _, period = name.rpartition("_")
    if known := next((key for key in keys if key.name == name), None):
        return known
    if log.has(name):
        return Key(name, name)
    if period in PERIODS and log.has(source):
        return Key(name, source, period=period)
    if period == "bin" and log.has(source) and (edges := _edges(values)):
        return Key(name, source, edges=edges)
    raise FourfoldError(f"{_OPTION} has the key {name!r}, which the log lacks. If it is computed, give it in --by too.")


def _key_names(columns: Sequence[str], log: Log, keys: Sequence[Key]) -> list[str]:
    """The columns before `threshold`. A table that starts with it, and is no result, has its keys after it."""
    place = [name.strip().lower() for name in columns].index("threshold")
    names = columns[:place] if place or set(CELLS) <= set(columns) else columns[1:]
    own = {key.name for key in keys}
    return [name for name in names if name not in _NOT_KEYS or name in own or log.has(name)]


def read_threshold_table(log: Log, keys: Sequence[Key]) -> ThresholdTable:
    with open_log(log.settings.threshold_table, Settings(decimal=log.settings.decimal), keep=lambda _: True) as source:
        source.require("threshold", _OPTION)
        names = _key_names(source.names, log, keys)
        has_groupings = source.names[0] == "slice" and "slice" not in names
        is_written = any(own.kind == "written" for shard in source.shards for own in shard.columns.values())
        parts = []
        for shard in source.shards:
            scope = Scope(source, shard)
            columns = {f"ff_key_{index}": scope.column(name, _OPTION).formula for index, name in enumerate(names)}
            columns[THRESHOLD] = scope.number(scope.column("threshold", _OPTION), _OPTION).formula.cast("text")
            columns |= {"slice": column("slice")} if has_groupings else {}
            made = {name: expression(formula) for name, formula in columns.items()}
            parts.append(shard.lazy(shard.columns).with_columns(**made).select(*made).collect())
    rows = pl.concat(parts, how="vertical_relaxed").cast({pl.Categorical: pl.String})
    if has_groupings:
        rows = rows.filter(pl.col("slice") == (",".join(names) or "overall")).drop("slice")
    if rows.is_empty():
        raise FourfoldError(
            f"{_OPTION} has no row that gives a threshold for all of its keys ({listing(names)}). "
            "Write it with --slicing cross."
        )
    if has_groupings:
        note(f"{_OPTION} holds several groupings; the thresholds are those of its finest.")
    table_keys = tuple(_key(name, rows.to_series(index), keys, log) for index, name in enumerate(names))
    return ThresholdTable(table_keys, rows, is_written)
