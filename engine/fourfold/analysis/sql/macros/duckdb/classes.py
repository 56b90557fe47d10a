"""The macros of multiclass metrics. A histogram counts a group's confusion matrix, and the rest works on that."""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    MISSING_OR_CLASS,
    RENAME_OR_NULL,
    SCORES_AS_CLASSES,
    list_metrics,
    list_multiclass_forms,
    name_class,
)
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
from fourfold.ir.expressions import Expr, when

_PARAMETERS = f"label, prediction, {WEIGHT_PARAMETERS}"


def list_class_macros() -> Iterator[Macro]:
    yield from _list_steps()
    fields = {cell: sql(f"ff_item['{cell}']") for cell in CELLS}
    for metric in list_metrics("count"):
        for form in list_multiclass_forms(metric):
            classes = {"ff_classes": sql("_ff_class_cells(label, prediction, weight, count)")}
            value = bind_once(classes, aggregate_items(form.formula, "ff_classes", fields))
            name = f"ff_{metric.name}_{form.suffix}"
            yield Macro(name, {_PARAMETERS: value}, form.description)
            call = sql(f"{name}(label, prediction, {PASS_WEIGHTS})")
            for alias in metric.aliases:
                yield Macro(f"ff_{alias}_{form.suffix}", {_PARAMETERS: call}, form.description)


def _list_steps() -> Iterator[Macro]:
    failure = fail(MISSING_OR_CLASS, "value", RENAME_OR_NULL).cast("text")
    name = name_class(sql("value"), failure)
    yield Macro("_ff_class_name", {"value": name}, "A class, from its text. A blank is NULL.")
    value = sql("ff_value")
    is_float = has_type("ff_value", "FLOAT", "DOUBLE")
    text = when(is_float, class_text(value.cast("float64"), "float64"), value.cast("text"))
    yield Macro("_ff_class_text", {"value": bind_once({"ff_value": sql("value")}, text)}, "As text. NaN is NULL.")
    comment = "From the cells of a confusion matrix, tp, fp and fn for each class that occurs in it."
    yield Macro("_ff_sum_by_class", {"matrix": _sum_by_class()}, comment)

    # Only the few distinct pairs are given their names.
    texts = {"actual": sql("_ff_class_text(label)"), "predicted": sql("_ff_class_text(prediction)")}
    key = make_struct(texts | {"amount": ROW_WEIGHT})
    entries = f"map_entries(histogram({write(key)}) FILTER (WHERE {write(HAS_ROWS)}))"
    named = {side: sql(f"_ff_class_name(ff_entry['key']['{side}'])") for side in texts}
    cell = make_struct(named | {"amount": sql("ff_entry['key']['amount']") * sql("ff_entry['value']")})
    is_counted = "ff_cell['actual'] IS NOT NULL AND ff_cell['predicted'] IS NOT NULL"
    matrix = sql(f"list_filter({write(map_items(entries, 'ff_entry', cell))}, lambda ff_cell: {is_counted})")

    def has_fraction(side: str) -> Expr:
        is_fraction = sql(f"regexp_matches(lower(ff_cell['{side}']), {quote(FRACTION)})")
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
    actual, predicted = sql("ff_cell['actual']"), sql("ff_cell['predicted']")
    amount = sql("ff_cell['amount']")
    correct, incorrect = when(actual.eq(predicted), amount, 0), when(actual.eq(predicted), 0, amount)
    zero = sql("0::DOUBLE")
    for_label = make_struct({"class": actual, "tp": correct, "fp": zero, "fn": incorrect})
    for_prediction = make_struct({"class": predicted, "tp": zero, "fp": incorrect, "fn": zero})
    parts = [write(map_items("matrix", "ff_cell", part)) for part in (for_label, for_prediction)]
    rows = sql(f"list_sort(list_concat({', '.join(parts)}))")

    is_last = "ff_rows[ff_i]['class'] IS DISTINCT FROM ff_rows[ff_i + 1]['class']"
    ends = sql(f"list_filter(range(1, len(ff_rows) + 1), lambda ff_i: {is_last})")
    # A slice of the list would copy all of it for each class.
    places = "range(coalesce(ff_ends[nullif(ff_i - 1, 0)], 0) + 1, ff_end + 1)"
    sums = {cell: aggregate_items(sql(f"ff_rows[ff_item]['{cell}']").sum(), places, {}) for cell in ("tp", "fp", "fn")}
    by_class = map_items("ff_ends", "ff_end, ff_i", make_struct(sums))
    return bind_once({"ff_rows": rows}, bind_once({"ff_ends": ends}, by_class))
