"""The macros of multiclass metrics. A histogram counts a group's confusion matrix, and the rest works on that."""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import SCORES_AS_CLASSES, list_metrics, list_multiclass_forms, list_names
from fourfold.analysis.sql.macros.duckdb.rows import HAS_ROWS, PASS_WEIGHTS, ROW_WEIGHT, WEIGHT_PARAMETERS
from fourfold.analysis.sql.macros.duckdb.writing import (
    Macro,
    aggregate_items,
    bind_once,
    fail,
    has_type,
    make_struct,
    map_items,
    quote,
    write,
)
from fourfold.binding.labels import FRACTION, class_text
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells
from fourfold.formulas.multiclass import count_true_negatives
from fourfold.ir.expressions import Expr, case, when

_PARAMETERS = f"label, prediction, {WEIGHT_PARAMETERS}"


def list_class_macros() -> Iterator[Macro]:
    yield from _list_steps()
    fields = {cell: sql(f"ff_item['{cell}']") for cell in CELLS}
    for metric in list_metrics("count"):
        for form in list_multiclass_forms(metric):
            classes = {"ff_classes": sql("_ff_class_cells(label, prediction, weight, count)")}
            value = bind_once(classes, aggregate_items(form.formula, "ff_classes", fields))
            for name in list_names(metric):
                yield Macro(f"ff_{name}_{form.suffix}", {_PARAMETERS: value}, form.description)
                value = sql(f"ff_{metric.name}_{form.suffix}(label, prediction, {PASS_WEIGHTS})")


def _list_steps() -> Iterator[Macro]:
    value = sql("value")
    text = case(
        (has_type("value", "VARCHAR", "ENUM", "BLOB"), class_text(value, "text")),
        (has_type("value", "FLOAT", "DOUBLE", "DECIMAL"), class_text(value.cast("float64"), "float64")),
        otherwise=value.cast("text"),
    )
    yield Macro("_ff_class_name", {"value": text}, "A class as text, with 1.0 as 1. NaN and blank values are NULL.")
    comment = "From the cells of a confusion matrix, tp, fp and fn for each class that occurs in it."
    yield Macro("_ff_sum_by_class", {"matrix": _sum_by_class()}, comment)

    label, prediction = sql("_ff_class_name(label)"), sql("_ff_class_name(prediction)")
    key = make_struct({"actual": label, "predicted": prediction, "amount": ROW_WEIGHT})
    is_counted = label.is_not_null() & prediction.is_not_null() & HAS_ROWS
    matrix = sql(f"map_entries(histogram({write(key)}) FILTER (WHERE {write(is_counted)}))")

    def has_fraction(side: str) -> Expr:
        is_fraction = sql(f"regexp_matches(lower(ff_cell['key']['{side}']), {quote(FRACTION)})")
        return sql(f"list_bool_or({write(map_items('ff_matrix', 'ff_cell', is_fraction))})")

    holds_scores = has_fraction("predicted") & ~has_fraction("actual")
    is_valid = when(holds_scores, fail(SCORES_AS_CLASSES, sql_type="BOOLEAN"), True)
    sums = bind_once({"ff_matrix": matrix}, when(is_valid, sql("_ff_sum_by_class(ff_matrix)")))

    cells = Cells(*(sql(f"ff_item['{cell}']") for cell in CELLS))
    total = aggregate_items(cells.positives.sum(), "ff_sums", {})
    complete = make_struct(cells._replace(tn=count_true_negatives(cells, sql("ff_total")))._asdict())
    classes = bind_once({"ff_sums": sums}, bind_once({"ff_total": total}, map_items("ff_sums", "ff_item", complete)))
    comment = "An aggregate: the four cells of each class against the rest."
    yield Macro("_ff_class_cells", {"label, prediction, weight, count": classes}, comment)


def _sum_by_class() -> Expr:
    """Each cell counts for the class of its label and for that of its prediction. Sorted, a class's are neighbours."""
    actual, predicted = sql("ff_cell['key']['actual']"), sql("ff_cell['key']['predicted']")
    amount = sql("ff_cell['key']['amount']") * sql("ff_cell['value']")
    correct, incorrect = when(actual.eq(predicted), amount, 0), when(actual.eq(predicted), 0, amount)
    zero = sql("0::DOUBLE")
    for_label = make_struct({"class": actual, "tp": correct, "fp": zero, "fn": incorrect})
    for_prediction = make_struct({"class": predicted, "tp": zero, "fp": incorrect, "fn": zero})
    parts = [write(map_items("matrix", "ff_cell", part)) for part in (for_label, for_prediction)]
    rows = sql(f"list_sort(list_concat({', '.join(parts)}))")

    is_last = "ff_rows[ff_i]['class'] IS DISTINCT FROM ff_rows[ff_i + 1]['class']"
    ends = sql(f"list_filter(range(1, len(ff_rows) + 1), lambda ff_i: {is_last})")
    own_rows = sql("ff_rows[coalesce(ff_ends[nullif(ff_i - 1, 0)], 0) + 1:ff_end]")
    sums = {cell: aggregate_items(sql(f"ff_item['{cell}']").sum(), "ff_own", {}) for cell in ("tp", "fp", "fn")}
    by_class = map_items("ff_ends", "ff_end, ff_i", bind_once({"ff_own": own_rows}, make_struct(sums)))
    return bind_once({"ff_rows": rows}, bind_once({"ff_ends": ends}, by_class))
