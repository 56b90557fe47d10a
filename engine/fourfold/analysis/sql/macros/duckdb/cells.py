"""The macros of the four cells, and of the metrics that are formulas of them."""

import math
from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import read_items, sql
from fourfold.analysis.sql.macros.definitions import (
    BAD_BETA,
    CELL_MEANINGS,
    FBETA,
    OF_COUNTS,
    describe_metric,
    list_metrics,
)
from fourfold.analysis.sql.macros.duckdb.rows import (
    NO_WEIGHT,
    PASS_WEIGHTS,
    ROW_WEIGHT,
    WEIGHT_PARAMETERS,
    WHOLE_TYPES,
    check_classes,
    is_unweighted,
)
from fourfold.analysis.sql.macros.duckdb.writing import Macro, bind_once, fail, make_list, write
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Expr, all_of, when


def list_cell_macros() -> Iterator[Macro]:
    yield from _list_sums()
    beta = sql("beta").cast("float64")
    squared = when((beta >= 0) & (beta < math.inf), beta.squared(), fail(BAD_BETA))
    yield Macro("ff_beta_squared", {"beta": squared}, "The square of an F-score's beta, which must be from 0 up.")
    formula = fbeta(Cells.named(), sql("ff_beta_squared(beta)"))
    yield from _list_metric_forms("fbeta", formula, f"{FBETA}.", f"{FBETA}{OF_COUNTS}.", ["beta"])

    for metric in list_metrics("count"):
        comment, counts_comment = describe_metric(metric), describe_metric(metric, OF_COUNTS)
        yield from _list_metric_forms(metric.name, metric.formula(Cells.named()), comment, counts_comment, [])
        for alias in metric.aliases:
            of_cells = sql(f"ff_{metric.name}_counts(tp, fp, tn, fn)")
            yield Macro(f"ff_{alias}_counts", {"tp, fp, tn, fn": of_cells}, counts_comment)
            of_rows = sql(f"ff_{metric.name}(label, prediction, {PASS_WEIGHTS})")
            yield Macro(f"ff_{alias}", {f"label, prediction, {WEIGHT_PARAMETERS}": of_rows}, comment)


def _list_sums() -> Iterator[Macro]:
    conditions = cell_conditions(sql("_ff_class(label)"), sql("_ff_class(prediction)"))
    weighed = make_list(*(sql("amount").sum(condition) for condition in conditions))
    yield Macro("_ff_weigh_cells", {"label, prediction, amount": weighed}, "An aggregate: the sum of amount by cell.")
    is_plain = all_of(sql(f"typeof(any_value({name}))").is_in(WHOLE_TYPES) for name in ("label", "prediction"))
    of_any_rows = sql(f"_ff_weigh_cells(label, prediction, {write(ROW_WEIGHT)})")
    either = when(is_plain & is_unweighted(), _count_cells(), of_any_rows)
    yield Macro("_ff_cells", {"label, prediction, weight, count": either}, "An aggregate: the list [tp, fp, tn, fn].")

    for position, cell in enumerate(CELLS, start=1):
        unweighted, weighted = (
            check_classes(sql(f"_ff_cells(label, prediction, {weight}, count)[{position}]"))
            for weight in (NO_WEIGHT, "weight")
        )
        # The first overload is the one that a call with no weight matches, so plain counts are integers.
        overloads = {
            f'label, prediction, weight "NULL" := NULL, count := {NO_WEIGHT}': unweighted.cast("integer"),
            f"label, prediction, weight, count := {NO_WEIGHT}": weighted,
        }
        yield Macro(f"ff_{cell}", overloads, CELL_MEANINGS[cell])


def _count_cells() -> Expr:
    """The cells of booleans or integers, from the margins of the matrix. Those take least work where none is NULL."""
    label, prediction = sql("label"), sql("prediction")
    actual, flagged = (
        when(sql(f"typeof({write(value)})").eq("BOOLEAN"), value.cast("boolean"), value.cast("integer") > 0)
        for value in (label, prediction)
    )
    conditions = {
        "ff_both": actual & flagged,
        "ff_positives": actual & prediction.is_not_null(),
        "ff_flagged": flagged & label.is_not_null(),
        "ff_all": label.is_not_null() & prediction.is_not_null(),
    }
    counts = {name: sql(f"count_if({write(each)})").coalesce(0).cast("float64") for name, each in conditions.items()}
    both, positives, all_flagged, total = map(sql, counts)
    return bind_once(
        counts, make_list(both, all_flagged - both, total - positives - all_flagged + both, positives - both)
    )


def _list_metric_forms(name: str, formula: Expr, comment: str, counts_comment: str, more: list[str]) -> list[Macro]:
    """A metric as a function of the four cells, and as an aggregate. Both take the parameters in `more` too."""
    of_cells = formula.replace_columns({cell: sql(cell).cast("float64") for cell in CELLS})
    inputs = {f"ff_{parameter}": sql(parameter) for parameter in more}
    arguments = [*map(write, read_items("ff_cells", len(CELLS))), *inputs]
    inputs["ff_cells"] = sql("_ff_cells(label, prediction, weight, count)")
    of_rows = check_classes(bind_once(inputs, sql(f"ff_{name}_counts({', '.join(arguments)})")))
    return [
        Macro(f"ff_{name}_counts", {", ".join([*CELLS, *more]): of_cells}, counts_comment),
        Macro(f"ff_{name}", {", ".join(["label", "prediction", *more, WEIGHT_PARAMETERS]): of_rows}, comment),
    ]
