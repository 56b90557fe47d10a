"""The columns of a table of counts: which hold counts, which are keys, and which are other figures to be ignored."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from fourfold.binding.column_options import list_key_columns
from fourfold.binding.keys import bind_key
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.text.numbers import NotANumberError
from fourfold.binding.text.text_column import AmbiguousTextError
from fourfold.binding.weights import COUNT_RULE
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS, PREFIX, ROW_COUNTS
from fourfold.front_end import format_option, format_options
from fourfold.inputs.log import Log
from fourfold.ir.expressions import Expr
from fourfold.options.keys import KeySpec, PeriodUnit, normalize_name, parse_keys
from fourfold.phrases import format_values

COUNT_COLUMNS = (*CELLS, *ROW_COUNTS)
# Where a table lacks one of these, nothing is known of such rows.
OPTIONAL_COUNTS = ("unlabelled", "unscored")
# The flags by which results mark the rows of periods that do not have all their labels.
WAITING_FLAGS = ("provisional", "incomplete")
# Each value of such a column may have counted the same rows again.
CLASS_COLUMNS = ("class", "tag")
THRESHOLD_COLUMNS = ("threshold", "cutoff")
REPEATING_COLUMNS = ("model", "average", *THRESHOLD_COLUMNS, *CLASS_COLUMNS)
# These may say which grouping a row is in: by its name, or by the number that SQL's GROUPING() gives it.
GROUPING_NAME_COLUMNS = ("slice", "grouping")
GROUPING_NUMBER_COLUMN = re.compile(r"grouping([_(].*)?|\w+_grouping|gid")

# What results have after their counts, beside the metrics of the catalogue.
_RESULT_COLUMN = re.compile(r"n_\w+|\w+_(low|high|min|max)|reason|verdict")


def has_cells(log: Log) -> bool:
    return bool(log.column_names) and all(map(log.has_column, CELLS))


def may_overlap(columns: Iterable[str]) -> bool:
    """Whether a table's columns suggest that it holds the same rows more than once."""
    names = (*REPEATING_COLUMNS, *GROUPING_NAME_COLUMNS)
    return any(word in names or GROUPING_NUMBER_COLUMN.fullmatch(word) for word in map(normalize_name, columns))


def find_counted_period(name: str) -> PeriodUnit | None:
    """The unit that a column's name says its dates stand for, if that is longer than a day."""
    units: tuple[PeriodUnit, ...] = ("week", "month")
    return next((unit for unit in units if normalize_name(name).rpartition("_")[2] == unit), None)


def check_periods_add_up(keys: Iterable[KeySpec]) -> None:
    """Refuse months of a result's key such as ts_week, which only names the first day of its rows."""
    for key in keys:
        counted = None if key.is_sql else find_counted_period(key.source)
        if key.period and counted and key.period != counted:
            raise FourfoldError(
                f"{key.source!r} holds {counted}s, which do not add up to {key.period}s. Use "
                f"{format_option(key.option, f'{key.source}:{counted}')}, or count the table by day.",
                option=key.option,
                value=key.text,
            )


def check_is_not_counts(log: Log) -> None:
    """Refuse a table of counts that was given as a log of rows."""
    settings = log.settings
    if settings.from_counts or not has_cells(log):
        return
    has_label = "label" in settings.given or settings.labels is not None or log.has_column("label")
    has_prediction = settings.prediction or settings.score or any(map(log.has_column, ("prediction", "score")))
    if not (has_label and has_prediction):
        raise FourfoldError(
            "The log has the columns tp, fp, tn and fn, so it looks like a table of counts, and not of "
            f"predictions. To read it as one, pass {format_option('from_counts', True)}.",
            option="from_counts",
        )


def require_cells(log: Log) -> None:
    """Refuse a table of which any part lacks one of the four cells."""
    for source in log.sources:
        missing = [name for name in CELLS if log.find_column(name, source) is None]
        if not missing:
            continue
        advice = f"Its columns are {format_values((name for name in source.columns if not _is_internal(name)), 40)}."
        if all(map(log.has_column, ("actual", "predicted", "n"))):
            options = format_options(label="actual", prediction="predicted", count="n")
            advice = f"It is a confusion matrix, so read it with {options} instead."
        elif len(missing) == len(CELLS):
            advice += f" If it has a row for each prediction, leave out {format_option('from_counts')}."
        raise FourfoldError(
            f"{format_option('from_counts')} reads the columns tp, fp, tn and fn, and {source.origin} has no "
            f"{', '.join(missing)}. {advice}",
            option="from_counts",
            file=source.origin,
            value=missing[0],
        )


def bind_count(resolver: ColumnResolver, name: str) -> Expr:
    """A column of counts as float64, whether it is stored as integers, decimals, floats or text."""
    value = resolver.resolve_column(name, "from_counts")
    try:
        number = resolver.to_number(value, "from_counts")
    except NotANumberError as error:  # Its advice would be to leave the cell empty.
        message = f"Column {name!r} of {error.file} holds {format_values([error.value])}, and {COUNT_RULE}. Fix it."
        raise FourfoldError(message, option="from_counts", file=error.file, value=error.value) from None
    except AmbiguousTextError as error:  # Counts are whole, so the mark in 1,234 sets off thousands.
        settings = replace(resolver.log.settings, decimal="." if "," in str(error.value) else ",")
        number = replace(resolver, log=resolver.log.with_settings(settings)).to_number(value, "from_counts")
    return number.expr.cast("float64")


def list_table_keys(log: Log) -> list[str]:
    """The columns that may tell a table's rows apart: all but the counts, and the figures that follow them."""
    named = {normalize_name(name) for key in parse_keys(log.settings.by, log) for name in list_key_columns(key, log)}
    keys = {}
    for source in log.sources:
        resolver = ColumnResolver(log, source)
        follows_counts = False
        for name, stored in source.columns.items():
            word = normalize_name(name)
            follows_counts |= word in COUNT_COLUMNS
            if word in (*COUNT_COLUMNS, *WAITING_FLAGS) or word in keys or _is_internal(name):
                continue
            with suppress(FourfoldError):  # A list, say, or a column whose files disagree on its type.
                if not follows_counts or stored.is_partition or word in named or not _is_figure(resolver, name):
                    bind_key(KeySpec.for_column(name), resolver)
                    keys[word] = name
    return list(keys.values())


def _is_internal(name: str) -> bool:
    return name.startswith(PREFIX)


def _is_figure(resolver: ColumnResolver, name: str) -> bool:
    word = normalize_name(name)
    if word in REPEATING_COLUMNS:
        return False
    if word in CATALOGUE or _RESULT_COLUMN.fullmatch(word):
        return True
    value = resolver.resolve_column(name, "by")
    is_fraction_in_text = resolver.reads_as(value, "number") and not resolver.holds_integers(value)
    return value.kind in ("float32", "float64") or is_fraction_in_text
