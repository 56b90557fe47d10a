"""A log with columns added to it: arrays, and Polars expressions of its own columns."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

import polars as pl

from fourfold.binding.resolver import ColumnResolver
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log, MissingColumnError
from fourfold.inputs.opening import DerivedLog, FileFilter, read_input
from fourfold.inputs.source import FrameSource, LocalSource, Source
from fourfold.ir.to_polars import col, to_polars_expr
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import summarize_error


@dataclass(frozen=True, eq=False)
class OptionExpression:
    """A Polars expression, and the option that it was given with."""

    option: str
    expr: pl.Expr

    @property
    def inputs(self) -> list[str]:
        return self.expr.meta.root_names()

    @property
    def reads_other_rows(self) -> bool:
        """Whether a row's value depends on other rows, as a rank or a quantile does."""
        return not self.expr.meta.is_row_separable()


@dataclass(frozen=True, eq=False)
class LogWithColumns(DerivedLog):
    """A log, and the columns to add to it, by their names. Arrays go only with one frame in memory."""

    log: LogInput
    arrays: Mapping[str, pl.Series]
    expressions: Mapping[str, OptionExpression]

    def open(self, settings: Settings, column_filter: ColumnFilter, file_filter: FileFilter) -> Log:
        inputs = [name for expression in self.expressions.values() for name in expression.inputs]
        texts = None if column_filter.texts is None else (*column_filter.texts, *inputs)
        if any(expression.reads_other_rows for expression in self.expressions.values()):
            # Such an expression sees every row, whatever `where` leaves out afterwards.
            file_filter = _keep_all_files
        with ExitStack() as close_on_error:
            keep = replace(column_filter, texts=texts, merges_rows=False)
            log = close_on_error.enter_context(read_input(self.log, settings, keep, file_filter))
            if settings.skip_unreadable:  # Now, since files cannot be dropped once they are part of a frame.
                log.skip_damaged_files()
            sources = [self._add_columns(log, source) for source in log.sources]
            close_on_error.pop_all()
        return log.with_sources(sources, unread=log.unread)

    def _add_columns(self, log: Log, source: Source) -> Source:
        if not isinstance(source, LocalSource):
            option = next(iter(self.expressions.values())).option
            raise FourfoldError(
                f"Spark cannot run the Polars expression in {format_option(option)}. Write it as SQL.", option=option
            )
        if isinstance(source, FrameSource):
            frame = source.frame.with_columns(values.alias(name) for name, values in self.arrays.items())
            return FrameSource.from_frame(self._add_expressions(log, frame))
        return self._add_to_files(log, source)

    def _add_to_files(self, log: Log, source: LocalSource) -> Source:
        """A file's columns keep their meaning. Only the expressions see them as Polars would have read them."""
        log.unread.extend(source.columns)
        inputs = {name for expression in self.expressions.values() for name in expression.inputs}
        names = [name for name in source.columns if log.column_filter(name) or name.partition(".")[0] in inputs]
        resolver = ColumnResolver(log, source)
        typed = {name: value for name in inputs if (value := _read_as_polars_would(resolver, name)) is not None}
        originals = {name: f"ff_original_{index}" for index, name in enumerate(names)}
        rows = source.fetch_rows(names).with_columns(
            *(col(name).alias(original) for name, original in originals.items()),
            *(value.alias(name) for name, value in typed.items()),
        )
        extended = self._add_expressions(log, rows).select(
            *(col(original).alias(name) for name, original in originals.items()), *map(col, self.expressions)
        )
        return replace(FrameSource.from_frame(extended).as_copy_of(source, names), copied_parts=source.parts)

    def _add_expressions(self, log: Log, rows: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame | pl.LazyFrame:
        for name, expression in self.expressions.items():
            option = expression.option
            _check_inputs(log, expression, rows.collect_schema().names())
            try:
                rows = rows.with_columns(expression.expr.alias(name))
                dtype = rows.collect_schema()[name]
            except pl.exceptions.PolarsError as error:
                message = f"The expression in {format_option(option)} cannot run: {summarize_error(error)}."
                raise FourfoldError(message, option=option) from error
            if option == "where":
                check_mask(dtype)
        return rows


def _keep_all_files(files: Sequence[LogFile]) -> Sequence[LogFile]:
    return files


def check_mask(dtype: pl.DataType) -> None:
    """Refuse a `where` that is not boolean. Numbers could be a mask or the positions of rows."""
    if dtype != pl.Boolean:
        raise FourfoldError(
            f"{format_option('where')} takes true or false for each row, not {dtype} values. Compare them with "
            "something, as in values == 1.",
            option="where",
        )


def _check_inputs(log: Log, expression: OptionExpression, names: list[str]) -> None:
    for name in expression.inputs:
        if name not in names:
            raise MissingColumnError(name, expression.option, log.column_names)
    if expression.reads_other_rows and len(log.sources) > 1:
        raise FourfoldError(
            f"The expression in {format_option(expression.option)} depends on other rows than its own, and the log is "
            "in parts that are read apart. Make them one frame first, with polars.concat.",
            option=expression.option,
        )


def _read_as_polars_would(resolver: ColumnResolver, name: str) -> pl.Expr | None:
    """A file's column from the rows that a source gives, where structs are flat, times are in UTC and CSV is text.

    Returns None if the log has no such column.
    """
    columns = resolver.source.columns
    if name not in columns:
        paths = [column.path for column in columns.values()]
        is_struct = any(path[:1] == (name,) for path in paths)
        return _rebuild_struct((name,), paths) if is_struct else _fill_in(resolver, name)
    if zone := getattr(columns[name].dtype, "time_zone", None):
        return col(name).dt.convert_time_zone(zone)
    if columns[name].kind != "untyped_text":
        return col(name)
    value = resolver.resolve_column(name, "by")
    if resolver.holds_integers(value):
        return to_polars_expr(resolver.to_number(value, "by").expr.cast("integer"))
    if resolver.reads_as(value, "number"):
        return to_polars_expr(resolver.to_number(value, "by").expr)
    if resolver.reads_as(value, "time"):
        return to_polars_expr(resolver.to_time(value, "by").expr)
    if value.kind == "untyped_text" and resolver.holds_only(value, ("true", "false")):
        return col(name).str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    return to_polars_expr(value.expr)


def _rebuild_struct(prefix: tuple[str, ...], paths: list[tuple[str, ...]]) -> pl.Expr:
    if prefix in paths:
        return col(".".join(prefix))
    depth = len(prefix)
    fields = dict.fromkeys(path[depth] for path in paths if path[:depth] == prefix)
    return pl.struct(_rebuild_struct((*prefix, field), paths).alias(field) for field in fields)


def _fill_in(resolver: ColumnResolver, name: str) -> pl.Expr | None:
    """A column that only the log's other files have under this exact name."""
    is_elsewhere = any(name in source.columns for source in resolver.log.sources)
    return to_polars_expr(resolver.resolve_column(name, "by").expr) if is_elsewhere else None
