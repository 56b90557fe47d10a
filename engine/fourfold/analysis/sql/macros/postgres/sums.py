"""The aggregates of the metrics that are ratios of sums over the rows: mean losses, and those that need no label.

A group's state is an array: the marks of its classes, and then the sums.
"""

from collections.abc import Iterator, Mapping, Sequence

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    AMBIGUOUS_PREDICTIONS,
    OF_COUNTS,
    apply_to_cells,
    apply_to_one_bin,
    describe_metric,
    list_metrics,
    list_names,
    list_score_terms,
)
from fourfold.analysis.sql.macros.postgres.rows import check_marks
from fourfold.analysis.sql.macros.postgres.writing import (
    CELL_PARAMETERS,
    LABEL,
    PREDICTION,
    SCORE,
    AggregateKind,
    State,
    list_weighted,
    write,
    write_function,
)
from fourfold.formulas.label_free import prediction_conditions
from fourfold.formulas.metric import Cells, Family, Metric, Predictions
from fourfold.ir.expressions import Expr, when

_ACTUAL, _PROBABILITY, _AMOUNT = sql("class"), sql("probability"), sql("amount")
_PREDICTION_TERMS = {
    name: when(condition, _AMOUNT)
    for name, condition in zip(Predictions._fields, prediction_conditions(_ACTUAL), strict=True)
}
# What a row adds to each sum, for each family of metrics.
_TERMS: dict[Family, Mapping[str, Expr]] = {
    "probability": list_score_terms(_ACTUAL, _PROBABILITY, _AMOUNT),
    "score": list_score_terms(None, _PROBABILITY, _AMOUNT),
    "prediction": _PREDICTION_TERMS,
}
# The argument that holds a class, if one is read.
_CLASS_ARGUMENTS: dict[Family, str] = {"probability": "label", "prediction": "prediction"}


def _define_kind(family: Family, forms: Sequence[Sequence[str]]) -> AggregateKind:
    initial = "{" + ",".join("0" * (len(_TERMS[family]) + 1)) + "}"
    state = State(f"_ff_add_{family}", "float8[]", initial, "_ff_combine_sums")
    return AggregateKind(family, [(parameters, state) for parameters in forms])


_KINDS: dict[Family, AggregateKind] = {
    "probability": _define_kind("probability", list_weighted(LABEL, SCORE)),
    "score": _define_kind("score", [(SCORE,), *list_weighted(LABEL, SCORE)]),
    "prediction": _define_kind("prediction", [(PREDICTION,), *list_weighted(LABEL, PREDICTION)]),
}
SUM_KINDS = tuple(_KINDS.values())

_COMBINE = """\
ARRAY(
    SELECT CASE WHEN place = 1 THEN own::integer | added::integer ELSE own + added END
    FROM unnest(state, other) WITH ORDINALITY AS items(own, added, place) ORDER BY place
)"""


def write_sum_functions() -> Iterator[str]:
    yield write_function("_ff_combine_sums", "state float8[], other float8[]", "float8[]", sql(_COMBINE))
    for family, kind in _KINDS.items():
        yield from (state.write_step(parameters, _write_step(family)) for parameters, state in kind.forms)
        yield kind.write_procedure()
        for metric in list_metrics(family):
            yield from _write_metric(metric, kind)


def _write_step(family: Family) -> str:
    declarations, statements = [], []
    if argument := _CLASS_ARGUMENTS.get(family):
        declarations.append(f"class boolean := CASE WHEN count > 0 THEN ff_class({argument}) END;")
        statements.append(f"IF NOT class THEN state[1] := state[1]::integer | _ff_marks({argument}); END IF;")
    if family != "prediction":
        declarations.append("probability float8 := CASE WHEN count > 0 THEN _ff_probability(_ff_number(score)) END;")
    for place, term in enumerate(_TERMS[family].values(), start=2):
        statements.append(f"state[{place}] := state[{place}] + {write(term.coalesce(0))};")
    return (
        "    " + "\n    ".join(declarations) + "\nBEGIN\n    " + "\n    ".join(statements) + "\n    RETURN state;\nEND"
    )


def _write_metric(metric: Metric, kind: AggregateKind) -> Iterator[str]:
    sums = {name: sql(f"state[{place}]") for place, name in enumerate(_TERMS[metric.family], start=2)}
    if metric.family == "prediction":
        value = when(check_marks("state[1]", AMBIGUOUS_PREDICTIONS), metric.formula(Predictions(**sums)))
    else:
        value = when(check_marks("state[1]", AMBIGUOUS_LABELS), apply_to_one_bin(metric, sums))
    names = [f"ff_{name}" for name in list_names(metric)]
    yield kind.write_aggregates(names, "float8", value, describe_metric(metric))
    if metric.reads_flags:
        comment = describe_metric(metric, f"{OF_COUNTS}, and of their rows alone")
        for name in names:
            of_cells = apply_to_cells(metric, Cells.named())
            yield write_function(f"{name}_counts", CELL_PARAMETERS, "float8", of_cells, comment)
