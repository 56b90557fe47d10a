"""The aggregates of ranking metrics, whose state is all of a group's rows.

PostgreSQL copies the state after each row, unless its own `array_append` adds the row, and that takes one value. So
only the form that takes `ff_scored(label, score)` is linear in the rows, and the others refuse a large group.
"""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.bodies import WIDTH, sql
from fourfold.analysis.sql.macros.definitions import AMBIGUOUS_LABELS, describe_metric, list_metrics, list_names
from fourfold.analysis.sql.macros.postgres.rows import check_marks
from fourfold.analysis.sql.macros.postgres.writing import (
    COUNT,
    LABEL,
    SCORE,
    WEIGHT,
    AggregateKind,
    State,
    list_weighted,
    quote,
    write_procedural,
    write_type,
)
from fourfold.formulas import columns
from fourfold.formulas.ranking import THRESHOLD_COUNTS, count_at_thresholds
from fourfold.ir.expressions import when
from fourfold.ir.queries import Relation
from fourfold.ir.sql.dialects import POSTGRES
from fourfold.ir.sql.expression_writer import indent_sql
from fourfold.ir.sql.statements import StatementWriter

MAX_COPIED_ROWS = 10_000
_TOO_MANY_ROWS = (
    f"A group has over {MAX_COPIED_ROWS:,} rows. Put the arguments in ff_scored, as in "
    "ff_roc_auc(ff_scored(label, score)), which is far faster."
)
_APPENDED = State("array_append", "ff_scored_row[]", "{}", "array_cat")
_COPIED = State("_ff_add_scored", "ff_scored_row[]", "{}")
RANKING_KIND = AggregateKind(
    "ranking", [(("ff_scored_row",), _APPENDED), *((form, _COPIED) for form in list_weighted(LABEL, SCORE))]
)

_SCORED = """\
DECLARE
    amount float8 := ff_row_weight(weight, count);
BEGIN
    IF count = 0 THEN RETURN NULL; END IF;
    RETURN ROW(_ff_number(score), amount, _ff_marks(label)::smallint, ff_class(label));
END"""
_STEP = f"""\
BEGIN
    IF cardinality(state) >= {MAX_COPIED_ROWS} THEN
        RAISE EXCEPTION USING MESSAGE = {quote(_TOO_MANY_ROWS)}, ERRCODE = 'program_limit_exceeded';
    END IF;
    RETURN state || ff_scored(label, score, weight, count);
END"""


def write_ranking_functions() -> Iterator[str]:
    yield write_type("ff_scored_row", "score float8, amount float8, marks smallint, is_positive boolean")
    parameters = f"{LABEL}, {SCORE}, {WEIGHT} DEFAULT 1, {COUNT} DEFAULT 1"
    comment = "A row for a ranking metric, as in ff_roc_auc(ff_scored(label, score))."
    yield write_procedural("ff_scored", parameters, "ff_scored_row", _SCORED, comment)
    yield from (_COPIED.write_step(form, _STEP) for form in list_weighted(LABEL, SCORE))
    yield RANKING_KIND.write_procedure()

    rows = Relation("unnest(state)", {columns.ACTUAL: "is_positive", columns.SCORE: "score", columns.WEIGHT: "amount"})
    is_valid = check_marks("(SELECT bit_or(marks) FROM unnest(state))", AMBIGUOUS_LABELS)
    for metric in list_metrics("ranking"):
        query = count_at_thresholds(rows, ()).group((), {"ff_value": metric.formula(THRESHOLD_COUNTS)})
        value = sql(f"(\n{indent_sql(StatementWriter(POSTGRES, WIDTH).statement(query))}\n)")
        names = [f"ff_{name}" for name in list_names(metric)]
        yield RANKING_KIND.write_aggregates(names, "float8", when(is_valid, value), describe_metric(metric))
