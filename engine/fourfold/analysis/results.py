"""What every result shares: its leading columns, its order, and the note on rows that are left out."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from fourfold.binding.decision import ThresholdColumn, ThresholdTable
from fourfold.binding.keys import Groupings, key_name_error, key_sort_order
from fourfold.binding.task import Binary
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError
from fourfold.formulas.binary import sum_row_counts
from fourfold.formulas.catalogue import name_metric_column
from fourfold.formulas.cluster_sums import N_CLUSTERS
from fourfold.formulas.columns import GROUPING, LABEL, PREDICTED, ROW_COUNTS, ROWS, SCORE, SCORED
from fourfold.formulas.label_free import N_PREDICTED, N_WITH_SCORE
from fourfold.front_end import format_option
from fourfold.ir.expressions import DataType, Expr, case, column, literal
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, from_frame
from fourfold.notes import note
from fourfold.options.checks import split_list
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.phrases import describe_choices, format_values, pluralize

# The rows of a slice that its metrics count, for `min_rows`, where that is not the result's n.
SLICE_ROWS = "ff_size"
# How many of a slice's rows have both a label and a score.
N_SCORED = "n_scored"
# All the columns in which a result may say how large a slice is. They hold whole numbers, and are no metrics.
SIZE_COLUMNS = (*ROW_COUNTS, N_CLUSTERS, N_SCORED, N_PREDICTED, N_WITH_SCORE)

# An item of `sort`: "recall", "-recall", "recall desc" or "recall:asc".
_SORT_ITEM = re.compile(r"(?P<minus>-?)(?P<name>.*?)(?:[ :](?P<direction>asc|desc))?", re.IGNORECASE | re.DOTALL)
# An integer that fits 64 bits and prints back as the same text.
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


class _SortColumn(NamedTuple):
    name: str
    is_descending: bool


def finalize_result(
    query: Query,
    keys: Sequence[KeySpec],
    groupings: Groupings,
    settings: Settings,
    columns: Mapping[str, Expr],
    within: Iterable[str] = (),
) -> Query:
    """Select a result's columns, and apply `min_rows`, `sort` and `top`.

    The columns are `slice` unless the slicing is "cross", the keys, and then `columns`. Where `sort` leaves ties, rows
    go by grouping, by key, and inside a slice by the columns named in `within`.
    """
    shown_keys = [key for key in keys if any(key.name in grouping for grouping in groupings.values())]
    leading = {} if settings.slicing == "cross" else {"slice": _name_grouping(groupings)}
    check_key_names(shown_keys, [*leading, *columns])
    if settings.min_rows:
        query = query.where(column(SLICE_ROWS if SLICE_ROWS in query.names else "n") >= settings.min_rows)
    key_columns = {key.name: column(key.name) for key in shown_keys}
    result = query.select((), {**leading, **key_columns, **columns}).with_title("result")

    slice_orders = _build_slice_orders(shown_keys, groupings)
    requested_order = [
        (slice_orders.get(name, column(name)), is_descending)
        for name, is_descending in _parse_sort(settings.sort, result.names)
    ]
    default_order = [(order, False) for order in (*slice_orders.values(), *map(column, within))]
    return result.order(*requested_order, *default_order, top=settings.top)


def check_key_names(keys: Sequence[KeySpec], columns: Sequence[str]) -> None:
    """Refuse a key that has the name of one of the result's other columns."""
    for key in keys:
        if key.name in columns:
            raise key_name_error(key, "is a column of the result")


def _name_grouping(groupings: Groupings) -> Expr:
    if len(groupings) > 1:
        return column(GROUPING)
    (name,) = groupings
    return literal(name).cast("text")


def _build_slice_orders(keys: Sequence[KeySpec], groupings: Groupings) -> dict[str, Expr]:
    """What `slice` and each key sort by. Groupings and bins have an order of their own, which is not their text's."""
    orders = {}
    if len(groupings) > 1:
        orders["slice"] = case(*((column("slice").eq(name), position) for position, name in enumerate(groupings)))
    return orders | {key.name: key_sort_order(key) for key in keys}


def _parse_sort(sort: Sequence[str], names: Sequence[str]) -> list[_SortColumn]:
    """Parse `sort` against the result's column names, which may themselves hold commas."""
    items: list[str] = []
    for text in sort:
        parts = [] if text in names else split_list(text)
        items += parts or [text]
    return [_parse_sort_item(item.strip(), names) for item in items]


def _parse_sort_item(text: str, names: Sequence[str]) -> _SortColumn:
    if text in names:
        return _SortColumn(text, is_descending=False)
    match = _SORT_ITEM.fullmatch(text)
    assert match is not None
    name = match["name"]
    if name not in names:
        name = name_metric_column(name) or name.lower().replace(".", "_")  # The column of F0.5 is f0_5.
    if name not in names:
        hint = f" Intervals need {format_option('ci')}." if name.endswith(("_low", "_high")) else ""
        raise FourfoldError(
            f"{format_option('sort', text)}: the result has no such column.{hint} "
            f"{describe_choices(name, names, 'columns')}",
            option="sort",
            value=text,
        )
    direction = match["direction"] or "asc"
    return _SortColumn(name, is_descending=bool(match["minus"]) or direction.lower() == "desc")


def infer_class_type(values: Sequence[str]) -> DataType:
    """The type of a result's column of classes. A tally has them as text, but they may all be booleans or integers."""
    if not values:
        return "text"
    if set(values) <= {"true", "false"}:
        return "boolean"
    if all(_PLAIN_INTEGER.fullmatch(value) for value in values):
        return "integer"
    return "text"


def cast_class(text: Expr, class_type: DataType) -> Expr:
    """Cast a class from text to the type that `infer_class_type` gave."""
    if class_type == "text":
        return text
    if class_type == "boolean":
        return text.eq("true")
    return text.cast(class_type)


def score_or_null(table_columns: Sequence[str]) -> Expr:
    """A value that is null just where the rows of a tally's table have no score."""
    return column(SCORE) if SCORE in table_columns else case((column(SCORED), True))


def note_left_out(tally: Counts, *, by_score: bool = False, left_out_of: str = "the metrics") -> None:
    """Note how many rows are unlabelled or unscored, and so in no cell.

    With `by_score`, a row is unscored when it has no score, even if it has a prediction.
    """
    table = tally.get_table("scores" if by_score and tally.has_table("scores") else "cells")
    label = column(LABEL)
    prediction = column(PREDICTED)
    unmapped_classes = []
    if isinstance(tally.spec.task, Binary):
        rule = tally.label_rule
        label = rule.labels.binarize(label)
        prediction = rule.predictions.binarize(prediction)
        unmapped_classes = sorted({*rule.labels.left_out, *rule.predictions.left_out})
    if by_score:
        prediction = score_or_null(table.columns)
    elif not (unmapped_classes or table[LABEL].has_nulls() or table[PREDICTED].has_nulls()):
        return

    # Summing first means that the class mapping runs once for each distinct value.
    distinct = from_frame(table).group(sorted(label.columns() | prediction.columns()), {ROWS: column(ROWS).sum()})
    counted, unlabelled, unscored = collect(distinct.group([], sum_row_counts(label, prediction))).row(0)
    left_out = [f"{rows:,} {reason}" for rows, reason in ((unlabelled, "unlabelled"), (unscored, "unscored")) if rows]
    if not left_out:
        return
    total = pluralize(counted + unlabelled + unscored, "row")
    text = f"Of {total}, {' and '.join(left_out)} are left out of {left_out_of}."
    if unmapped_classes:
        text += (
            f" That includes {format_values(unmapped_classes)}, in neither {format_option('positive')} nor "
            f"{format_option('negative')}."
        )
    if unscored and isinstance(tally.spec.decision, ThresholdColumn | ThresholdTable):
        text += " A row with no threshold is unscored."
    note(text)
