"""The macros for the confidence intervals of count metrics.

They pass a slice around as `sums`: a list of its four cells, and then their sums of squared weights if it has weights.
"""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import read_items, sql
from fourfold.analysis.sql.macros.definitions import (
    BAD_COUNTS,
    BAD_LEVEL,
    FBETA,
    INTERVAL,
    OF_COUNTS,
    apply_cell_rule,
    describe_metric,
    list_metrics,
    list_names,
    list_typical_weights,
)
from fourfold.analysis.sql.macros.duckdb.rows import ROW_WEIGHT, WEIGHT_PARAMETERS, check_classes, is_left_at_one
from fourfold.analysis.sql.macros.duckdb.writing import (
    Macro,
    bind_once,
    bind_shared,
    fail,
    make_list,
    make_struct,
    map_items,
    write,
)
from fourfold.binding.weights import is_valid_count
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import Interval, WeightedCell, wilson_interval
from fourfold.formulas.metric import Cells, Metric
from fourfold.formulas.significance import DEFAULT_LEVEL, build_normal_quantile
from fourfold.ir.expressions import Expr, literal, when

_LEVEL = f"level := {DEFAULT_LEVEL}"


def list_interval_macros() -> Iterator[Macro]:
    yield from _list_inputs()
    yield from _list_methods()
    yield _define_interval("fbeta", CATALOGUE["f1"], ", beta")
    yield from _list_public_forms("fbeta", "fbeta", f"{FBETA}{{}}.", ", beta")
    for metric in list_metrics("count"):
        yield _define_interval(metric.name, metric)
        for name in list_names(metric):
            yield from _list_public_forms(name, metric.name, describe_metric(metric, "{}"))


def _to_struct(interval: Interval) -> Expr:
    return make_struct({"low": interval.low.cast("float64"), "high": interval.high.cast("float64")})


def _list_inputs() -> Iterator[Macro]:
    level = sql("ff_level")
    z = when((level > 0) & (level < 1), bind_shared(build_normal_quantile(level)), fail(BAD_LEVEL))
    yield Macro("_ff_z", {"level": bind_once({"ff_level": sql("level").cast("float64")}, z)}, "1.96 for 0.95.")

    squared_weight = write(ROW_WEIGHT * sql("weight").cast("float64"))
    squares = when(~is_left_at_one("weight"), sql(f"_ff_weigh_cells(label, prediction, {squared_weight})"))
    sums = sql(f"list_concat(_ff_cells(label, prediction, weight, count), {write(squares)})")
    comment = "An aggregate: the four cells and then, if there is a weight, their sums of squared weights."
    yield Macro("_ff_sums", {"label, prediction, weight, count": sums}, comment)

    count = sql("ff_count")
    checked = when(count.is_null() | is_valid_count(count), count, fail(BAD_COUNTS))
    counts = map_items(write(make_list(*(sql(f"_ff_number({cell})") for cell in CELLS))), "ff_count", checked)
    yield Macro("_ff_counts", {"tp, fp, tn, fn": counts}, "The four cells as a list. They must be whole numbers.")


def _list_methods() -> Iterator[Macro]:
    wilson = _to_struct(wilson_interval(sql("successes"), sql("trials"), sql("z")))
    yield Macro("_ff_wilson", {"successes, trials, z": wilson}, "Wilson's interval of a proportion.")

    # With no weights there are no squares, and a row weighs 1.
    units = make_list(*list_typical_weights(read_items("sums", 8), read_items("total", 8)))
    cell = WeightedCell(sql("sums[ff_cell]"), sql("sums[ff_cell + 4]").coalesce(sql("sums[ff_cell]")), sql("ff_unit"))
    upper = sql("ff_upper")
    both = bind_once({"ff_upper": cell.upper_limit(sql("z"))}, make_list(upper, cell.lower_limit(upper)))
    limits = sql(f"flatten({write(map_items(write(units), 'ff_unit, ff_cell', both))})")
    replaced = when(sql("ff_place").eq(sql("(ff_move + 1) // 2")), sql("ff_limit"), sql("ff_weight"))
    moves = map_items(write(limits), "ff_limit, ff_move", map_items("sums[1:4]", "ff_weight, ff_place", replaced))
    comment = "Nine lists of the four cells: as they are, then with each in turn at its upper and lower Poisson limit."
    yield Macro("_ff_moved_cells", {"sums, total, z": sql(f"list_prepend(sums[1:4], {write(moves)})")}, comment)

    value, *moved = read_items("ff_values", 9)
    interval = _to_struct(apply_cell_rule(value, moved, sql("lowest"), sql("highest")))
    comment = "The interval from a metric's values at _ff_moved_cells, whose changes add in quadrature."
    yield Macro(
        "_ff_cell_rule", {"metric, lowest, highest": bind_once({"ff_values": sql("metric")}, interval)}, comment
    )


def _define_interval(name: str, metric: Metric, more: str = "") -> Macro:
    """A proportion of unweighted rows gets Wilson's interval. Every other metric gets the cell rule's."""
    cells = ", ".join(map(write, read_items("ff_cells", 4)))
    values = map_items("_ff_moved_cells(sums, total, z)", "ff_cells", sql(f"ff_{name}_counts({cells}{more})"))
    lowest, highest = (write(literal(end)) for end in metric.range)
    interval = sql(f"_ff_cell_rule({write(values)}, {lowest}, {highest})")
    if proportion := metric.proportion(Cells(*read_items("sums", 4))):
        wilson = sql(f"_ff_wilson({write(proportion.successes)}, {write(proportion.trials)}, z)")
        interval = when(sql("len(sums)").eq(len(CELLS)), wilson, interval)
    comment = f"The interval of {name}, from the sums of a slice and the total of all slices."
    return Macro(f"_ff_{name}_ci", {f"sums, total, z{more}": interval}, comment)


def _list_public_forms(name: str, metric_name: str, comment: str, more: str = "") -> list[Macro]:
    """An interval as a function of the four cells, and as an aggregate. The comment has {} for the form."""

    def call(sums: str) -> Expr:
        inputs = {"ff_sums": sql(sums), "ff_z": sql("_ff_z(level)")}
        if more:
            inputs["ff_beta"] = sql("beta")
        return bind_once(inputs, sql(f"_ff_{metric_name}_ci(ff_sums, {', '.join(inputs)})"))

    of_cells = {f"tp, fp, tn, fn{more}, {_LEVEL}": call("_ff_counts(tp, fp, tn, fn)")}
    of_rows = check_classes(call("_ff_sums(label, prediction, weight, count)"))
    return [
        Macro(f"ff_{name}_ci_counts", of_cells, comment.replace("{}", INTERVAL + OF_COUNTS)),
        Macro(
            f"ff_{name}_ci",
            {f"label, prediction{more}, {_LEVEL}, {WEIGHT_PARAMETERS}": of_rows},
            comment.replace("{}", INTERVAL),
        ),
    ]
