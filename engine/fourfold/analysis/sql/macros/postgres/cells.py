"""The functions and aggregates of the four cells, of the metrics that are formulas of them, and of their intervals.

A group's state is an array: the cells, their sums of squared weights, and then the items that are named below.
"""

import math
from collections.abc import Iterator, Sequence

from fourfold.analysis.sql.macros.bodies import read_items, sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    AMBIGUOUS_PREDICTIONS,
    BAD_BETA,
    BAD_COUNTS,
    BAD_LEVEL,
    CELL_MEANINGS,
    FBETA,
    INTERVAL,
    OF_COUNTS,
    apply_cell_rule,
    describe_metric,
    list_metrics,
    list_names,
    list_typical_weights,
)
from fourfold.analysis.sql.macros.postgres.rows import check_marks
from fourfold.analysis.sql.macros.postgres.writing import (
    CELL_PARAMETERS,
    COUNT,
    LABEL,
    PREDICTION,
    WEIGHT,
    AggregateKind,
    State,
    fail,
    list_weighted,
    make_array,
    quote,
    write,
    write_function,
    write_type,
)
from fourfold.binding.weights import is_valid_count
from fourfold.formulas.binary import cell_conditions
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import Interval, WeightedCell, wilson_interval
from fourfold.formulas.metric import Cells, Metric
from fourfold.formulas.significance import DEFAULT_LEVEL, build_normal_quantile
from fourfold.ir.expressions import Expr, case, greatest, literal, when

_LABEL_MARKS, _PREDICTION_MARKS, _IS_WEIGHTED = "state[9]", "state[10]", "state[11]"
_BETA, _LEVEL = "beta float8", "level float8"
_VARYING_SETTING = " differs from row to row. It comes before any weight: ff_recall_ci(label, prediction, 0.95, w)."
_SETTINGS = {_BETA: "state[12]", _LEVEL: "state[13]"}


def _get_state(*settings: str) -> State:
    name = "_".join(["_ff_add_cell", *(setting.split()[0] for setting in settings)])
    return State(name, "float8[]", "{0,0,0,0,0,0,0,0,0,0,0,NULL,NULL}", "_ff_combine_cells")


def _list_forms(*settings: str) -> list[tuple[Sequence[str], State]]:
    return [(parameters, _get_state(*settings)) for parameters in list_weighted(LABEL, PREDICTION, *settings)]


_OF_CELLS = AggregateKind("cells", _list_forms())
_WHOLE_CELLS = AggregateKind("whole_cells", _list_forms()[:1])
_WEIGHTED_CELLS = AggregateKind("weighted_cells", _list_forms()[1:])
_INTERVALS = AggregateKind("intervals", _list_forms()[:1] + _list_forms(_LEVEL))
_WITH_BETA = AggregateKind("beta", _list_forms(_BETA))
_BETA_INTERVALS = AggregateKind("beta_intervals", _list_forms(_BETA)[:1] + _list_forms(_BETA, _LEVEL))
CELL_KINDS = (_OF_CELLS, _WHOLE_CELLS, _WEIGHTED_CELLS, _INTERVALS, _WITH_BETA, _BETA_INTERVALS)


def write_cell_functions() -> Iterator[str]:
    yield from _write_counting()
    yield from _write_interval_methods()
    for position, cell in enumerate(CELLS, start=1):
        value = sql(f"(_ff_sums(state))[{position}]")
        yield _WHOLE_CELLS.write_aggregates([f"ff_{cell}"], "bigint", value.cast("integer"), CELL_MEANINGS[cell])
        yield _WEIGHTED_CELLS.write_aggregates([f"ff_{cell}"], "float8", value, CELL_MEANINGS[cell])

    beta = sql("beta")
    squared = when((beta >= 0) & (beta < math.inf), beta.squared(), fail(BAD_BETA, "beta"))
    yield write_function("_ff_beta_squared", _BETA, "float8", squared)
    formula = fbeta(Cells.named(), sql("_ff_beta_squared(beta)"))
    yield from _write_metric(["fbeta"], CATALOGUE["f1"], formula, f"{FBETA}{{}}.", has_beta=True)
    for metric in list_metrics("count"):
        formula = metric.formula(Cells.named())
        yield from _write_metric(list_names(metric), metric, formula, describe_metric(metric, "{}"), has_beta=False)


def _write_counting() -> Iterator[str]:
    value = sql("value").coalesce(math.nan)
    failure = sql(f"_ff_fail('The ' || name || {quote(_VARYING_SETTING)})")
    kept = when(sql("kept").ne(value), failure, value)
    yield write_function("_ff_keep_setting", "kept float8, value float8, name text", "float8", kept)
    for settings in ((), (_BETA,), (_LEVEL,), (_BETA, _LEVEL)):
        for parameters, state in _list_forms(*settings):
            yield state.write_step(parameters, _write_step(parameters))
    pairs = list(zip(read_items("state", 13), read_items("other", 13), strict=True))
    sums = [own + other for own, other in pairs[:8]]
    marks = [sql(f"({write(own)}::integer | {write(other)}::integer)") for own, other in pairs[8:11]]
    combined = make_array([*sums, *marks, *(greatest(*pair) for pair in pairs[11:])])
    yield write_function("_ff_combine_cells", "state float8[], other float8[]", "float8[]", combined)

    is_valid = check_marks(_LABEL_MARKS, AMBIGUOUS_LABELS) & check_marks(_PREDICTION_MARKS, AMBIGUOUS_PREDICTIONS)
    sums_kept = when(sql(_IS_WEIGHTED).eq(1), sql("state[1:8]"), sql("state[1:4]"))
    yield write_function("_ff_sums", "state float8[]", "float8[]", when(is_valid, sums_kept))
    yield from (kind.write_procedure() for kind in CELL_KINDS)


def _write_step(parameters: Sequence[str]) -> str:
    conditions = cell_conditions(sql("actual"), sql("flagged"))
    cell = case(*((condition, position) for position, condition in enumerate(conditions, start=1)))
    kept = [
        f"{item} := _ff_keep_setting({item}, {each.split()[0]}, '{each.split()[0]}');"
        for each, item in _SETTINGS.items()
        if each in parameters
    ]
    if COUNT in parameters:  # Here a weight of 1 may only be holding its place.
        kept.append(f"IF weight <> 1 THEN {_IS_WEIGHTED} := 1; END IF;")
    elif WEIGHT in parameters:
        kept.append(f"{_IS_WEIGHTED} := 1;")
    keep = "".join(f"    {statement}\n" for statement in kept)
    return f"""\
    actual boolean := CASE WHEN count > 0 THEN ff_class(label) END;
    flagged boolean := CASE WHEN count > 0 THEN ff_class(prediction) END;
    cell integer := {" ".join(write(cell).split())};
BEGIN
{keep}    IF NOT actual THEN {_LABEL_MARKS} := {_LABEL_MARKS}::integer | _ff_marks(label); END IF;
    IF NOT flagged THEN {_PREDICTION_MARKS} := {_PREDICTION_MARKS}::integer | _ff_marks(prediction); END IF;
    IF cell IS NOT NULL THEN
        state[cell] := state[cell] + amount;
        state[cell + 4] := state[cell + 4] + amount * weight;
    END IF;
    RETURN state;
END"""


def _to_row(interval: Interval) -> Expr:
    return sql(f"ROW(\n    {write(interval.low)},\n    {write(interval.high)}\n)::ff_interval")


def _write_interval_methods() -> Iterator[str]:
    """`sums` has the four cells, followed by their sums of squared weights if there are weights."""
    yield write_type("ff_interval", "low float8, high float8")
    level = sql("level")
    z = when((level > 0) & (level < 1), build_normal_quantile(level), fail(BAD_LEVEL, "level"))
    yield write_function("_ff_z", _LEVEL, "float8", z)
    cell = sql("cell")
    checked = when(cell.is_null() | is_valid_count(cell), cell, fail(BAD_COUNTS, "cell"))
    yield write_function("_ff_count", "cell float8", "float8", checked)
    wilson = _to_row(wilson_interval(sql("successes"), sql("trials"), sql("z")))
    yield write_function("_ff_wilson", "successes float8, trials float8, z float8", "ff_interval", wilson)

    own = read_items("sums", 8)
    limit_cell = WeightedCell(sql("weight"), sql("squares").coalesce(sql("weight")), sql("unit"))
    upper = limit_cell.upper_limit(sql("z"))
    limits = make_array([upper, limit_cell.lower_limit(upper)])
    yield write_function("_ff_limits", "weight float8, squares float8, unit float8, z float8", "float8[]", limits)
    calls = [
        f"_ff_limits({write(weight)}, {write(squares)}, {write(unit)}, z)"
        for weight, squares, unit in zip(own[:4], own[4:], list_typical_weights(own, own), strict=True)
    ]
    yield write_function("_ff_all_limits", "sums float8[], z float8", "float8[]", sql("\n    || ".join(calls)))

    value, *moved = read_items("metric", 9)
    interval = _to_row(apply_cell_rule(value, moved, sql("lowest"), sql("highest")))
    yield write_function("_ff_cell_rule", "metric float8[], lowest float8, highest float8", "ff_interval", interval)


def _define_interval(name: str, metric: Metric, more: str) -> Expr:
    """A proportion of unweighted rows gets Wilson's interval. Every other metric gets the cell rule's."""
    moved = [f"CASE move / 2 WHEN {place} THEN moved ELSE sums[{place}] END" for place in range(1, 5)]
    values = (
        f"ARRAY(\n    SELECT ff_{name}_counts(\n        " + ",\n        ".join(moved) + f"{more}\n    )\n"
        "    FROM unnest(0::float8 || _ff_all_limits(sums, z)) WITH ORDINALITY AS moves(moved, move)\n"
        "    ORDER BY move\n)"
    )
    interval = sql(f"_ff_cell_rule({values}, {', '.join(write(literal(end)) for end in metric.range)})")
    if proportion := metric.proportion(Cells(*read_items("sums", 4))):
        wilson = sql(f"_ff_wilson({write(proportion.successes)}, {write(proportion.trials)}, z)")
        return when(sql("cardinality(sums)").eq(len(CELLS)), wilson, interval)
    return interval


def _write_metric(
    names: Sequence[str], metric: Metric, formula: Expr, comment: str, *, has_beta: bool
) -> Iterator[str]:
    """Every form of a metric. The comment has {} for the form."""
    name = names[0]
    beta_parameter, beta = (f", {_BETA}", ", beta") if has_beta else ("", "")
    kept_beta = f", coalesce({_SETTINGS[_BETA]}, 1)" if has_beta else ""
    parameters = CELL_PARAMETERS + beta_parameter
    for each in names:
        body = formula if each == name else sql(f"ff_{name}_counts(tp, fp, tn, fn)")
        yield write_function(f"ff_{each}_counts", parameters, "float8", body, comment.replace("{}", OF_COUNTS))
    cells = ", ".join(f"(_ff_sums(state))[{position}]" for position in range(1, 5))
    value = sql(f"ff_{name}_counts({cells}{kept_beta})")
    kind = _WITH_BETA if has_beta else _OF_CELLS
    yield kind.write_aggregates([f"ff_{each}" for each in names], "float8", value, comment.replace("{}", ""))

    interval = _define_interval(name, metric, beta)
    yield write_function(f"_ff_{name}_ci", f"sums float8[], z float8{beta_parameter}", "ff_interval", interval)
    counts = ", ".join(f"_ff_count({cell})" for cell in CELLS)
    for each in names:
        yield write_function(
            f"ff_{each}_ci_counts",
            f"{parameters}, {_LEVEL} DEFAULT {DEFAULT_LEVEL}",
            "ff_interval",
            sql(f"_ff_{name}_ci(ARRAY[{counts}], _ff_z(level){beta})"),
            comment.replace("{}", INTERVAL + OF_COUNTS),
        )
    of_rows = sql(f"_ff_{name}_ci(_ff_sums(state), _ff_z(coalesce({_SETTINGS[_LEVEL]}, {DEFAULT_LEVEL})){kept_beta})")
    kind = _BETA_INTERVALS if has_beta else _INTERVALS
    interval_names = [f"ff_{each}_ci" for each in names]
    yield kind.write_aggregates(interval_names, "ff_interval", of_rows, comment.replace("{}", INTERVAL))
