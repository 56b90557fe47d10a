"""The aggregates of multiclass metrics. A group's state has its classes, and the tp, fp and fn of each."""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.definitions import SCORES_AS_CLASSES, list_metrics, list_multiclass_forms, list_names
from fourfold.analysis.sql.macros.postgres.writing import (
    LABEL,
    PREDICTION,
    AggregateKind,
    State,
    list_weighted,
    quote,
    write,
    write_procedural,
    write_type,
)
from fourfold.binding.labels import FRACTION
from fourfold.formulas.metric import Cells
from fourfold.formulas.multiclass import count_true_negatives

_STATE = State("_ff_add_classes", "_ff_classes", "({},{},{},{})")
CLASS_KIND = AggregateKind("classes", [(form, _STATE) for form in list_weighted(LABEL, PREDICTION)])

# The state is copied for each row. So scores, which make a class of each row, are refused before they fill it.
_STEP = """\
    actual text := _ff_class_name(label);
    predicted text := _ff_class_name(prediction);
    name text;
    place integer;
BEGIN
    IF actual IS NULL OR predicted IS NULL OR count = 0 THEN RETURN state; END IF;
    FOREACH name IN ARRAY ARRAY[predicted, actual] LOOP
        place := array_position(state.names, name);
        IF place IS NULL THEN
            state := ROW(state.names || name, state.tp || 0::float8, state.fp || 0::float8, state.fn || 0::float8);
            place := cardinality(state.names);
            IF place % 1000 = 0 THEN PERFORM _ff_class_cells(state); END IF;
        END IF;
        IF actual = predicted THEN
            state.tp[place] := state.tp[place] + amount;
            EXIT;
        ELSIF name = predicted THEN
            state.fp[place] := state.fp[place] + amount;
        ELSE
            state.fn[place] := state.fn[place] + amount;
        END IF;
    END LOOP;
    RETURN state;
END"""


def write_class_functions() -> Iterator[str]:
    yield write_type("_ff_classes", "names text[], tp float8[], fp float8[], fn float8[]")
    returns = "TABLE (tp float8, fp float8, tn float8, fn float8)"
    yield write_procedural("_ff_class_cells", "state _ff_classes", returns, _write_class_cells())
    yield from (_STATE.write_step(form, _STEP) for form, _ in CLASS_KIND.forms)
    yield CLASS_KIND.write_procedure()
    for metric in list_metrics("count"):
        for form in list_multiclass_forms(metric):
            value = sql(f"(SELECT {write(form.formula)} FROM _ff_class_cells(state))")
            names = [f"ff_{name}_{form.suffix}" for name in list_names(metric)]
            yield CLASS_KIND.write_aggregates(names, "float8", value, form.description)


def _write_class_cells() -> str:
    cells = Cells.named("c.")
    true_negatives = count_true_negatives(cells, cells.positives.sum_over([]))
    classes = "unnest(state.names, state.tp, state.fp, state.fn) AS c(name, tp, fp, fn)"
    return f"""\
BEGIN
    IF (SELECT sum(c.fp) > 0 AND sum(c.tp + c.fn) = 0 FROM {classes}
        WHERE lower(c.name) ~ {quote(FRACTION)}) THEN
        RAISE EXCEPTION USING MESSAGE = {quote(SCORES_AS_CLASSES)}, ERRCODE = 'invalid_parameter_value';
    END IF;
    RETURN QUERY SELECT c.tp, c.fp, {write(true_negatives)}, c.fn
    FROM {classes};
END"""
