"""How a PostgreSQL function and an aggregate are written out.

No function depends on its caller's search path, which is empty while a materialized view is refreshed or a dump is
restored. A SQL function's names are looked up as it is created, and a PL/pgSQL function keeps the path of that time.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from fourfold.analysis.sql.macros.bodies import sql, write_body
from fourfold.ir.expressions import Expr
from fourfold.ir.sql.dialects import POSTGRES
from fourfold.ir.sql.expression_writer import indent_sql, sql_literal

# The two kinds of polymorphic type, so that a label and a prediction may each have any.
LABEL, PREDICTION, SCORE = "label anyelement", "prediction anycompatible", "score anycompatible"
WEIGHT, COUNT = "weight float8", "count float8"
CELL_PARAMETERS = "tp float8, fp float8, tn float8, fn float8"


def write(body: Expr) -> str:
    return write_body(body, POSTGRES)


def quote(text: str) -> str:
    return sql_literal(text, POSTGRES)


def fail(message: str, value: str, advice: str = "") -> Expr:
    """Fail the query, and show the value at fault. The type is float8."""
    text = f"{quote(message.rstrip('.') + ', not ')} || coalesce({value}::text, 'NULL')"
    return sql(f"_ff_fail({text} || {quote(f'. {advice}'.rstrip())})")


def make_array(items: Iterable[Expr]) -> Expr:
    return sql("ARRAY[\n" + indent_sql(",\n".join(map(write, items))) + "\n]::float8[]")


def write_type(name: str, fields: str) -> str:
    return f"DO $$ BEGIN CREATE TYPE {name} AS ({fields}); EXCEPTION WHEN duplicate_object THEN NULL; END $$;\n"


def write_function(name: str, parameters: str, returns: str, body: Expr, comment: str = "") -> str:
    """A function in SQL, which the planner may copy into its caller."""
    head = f"CREATE OR REPLACE FUNCTION {name}({parameters})\nRETURNS {returns} LANGUAGE sql STABLE PARALLEL SAFE"
    return f"{head}\nRETURN {write(body)};\n" + _write_comment(name, parameters, comment)


def write_procedural(name: str, parameters: str, returns: str, block: str, comment: str = "") -> str:
    """A function in PL/pgSQL."""
    head = f"CREATE OR REPLACE FUNCTION {name}({parameters})\nRETURNS {returns} LANGUAGE plpgsql STABLE PARALLEL SAFE"
    return f"{head} SET search_path FROM CURRENT AS $$\n{block}\n$$;\n" + _write_comment(name, parameters, comment)


def _write_comment(name: str, parameters: str, comment: str) -> str:
    signature = ", ".join(parameter.partition(" DEFAULT ")[0] for parameter in parameters.split(", "))
    return f"COMMENT ON FUNCTION {name}({signature}) IS {quote(comment)};\n" if comment else ""


@dataclass(frozen=True)
class State:
    """What some aggregates keep for a group. PostgreSQL keeps it once for all of them that have the same arguments.

    Attributes:
        name: Its name, and that of the function that adds a row.
        sql_type: Its type.
        initial: Its value before the first row.
        combine: The function that adds two, so that workers can share a scan.
    """

    name: str
    sql_type: str
    initial: str
    combine: str | None = None

    def write_step(self, parameters: Sequence[str], block: str) -> str:
        """The function that adds a row. In `block`, `amount` is the row's weight times its count."""
        defaults = "".join(f"    {each} := 1;\n" for each in (WEIGHT, COUNT) if each not in parameters)
        amount = "ff_row_weight(weight, count)" if WEIGHT in parameters else "1"
        body = f"DECLARE\n{defaults}    amount float8 := {amount};\n{block}"
        return write_procedural(self.name, ", ".join([f"state {self.sql_type}", *parameters]), self.sql_type, body)

    def write_options(self) -> str:
        combine = f", COMBINEFUNC = {self.combine}" if self.combine else ""
        return f"SFUNC = {self.name}, STYPE = {self.sql_type}, INITCOND = '{self.initial}'{combine}"


def list_weighted(*parameters: str) -> list[tuple[str, ...]]:
    """These parameters, then with a weight, then with a count too. An aggregate has no defaults, so each is a form."""
    return [parameters, (*parameters, WEIGHT), (*parameters, WEIGHT, COUNT)]


@dataclass(frozen=True)
class AggregateKind:
    """Aggregates that differ only in their last step. A procedure creates each one's forms, to keep the file short."""

    name: str
    forms: Sequence[tuple[Sequence[str], State]]

    def write_procedure(self) -> str:
        rows = ",\n".join(
            f"({quote(', '.join(parameters))}, {quote(state.write_options())})" for parameters, state in self.forms
        )
        return f"""\
CREATE OR REPLACE PROCEDURE _ff_create_{self.name}(names text[], last_step text, about text) LANGUAGE plpgsql AS $$
DECLARE
    form record;
BEGIN
    FOR form IN SELECT * FROM unnest(names) AS name, (VALUES
{indent_sql(indent_sql(rows))}
    ) AS forms(parameters, options) LOOP
        EXECUTE format('CREATE OR REPLACE AGGREGATE %s(%s) (%s, FINALFUNC = %s, PARALLEL = SAFE)',
            form.name, form.parameters, form.options, last_step);
        EXECUTE format('COMMENT ON AGGREGATE %s(%s) IS %L', form.name, form.parameters, about);
    END LOOP;
END
$$;
"""

    def write_aggregates(self, names: Sequence[str], returns: str, result: Expr, comment: str) -> str:
        """Aggregates whose result is a function of `state`. All the names mean the same."""
        last_step = f"_{names[0]}_of_{self.name}"
        function = write_function(last_step, f"state {self.forms[0][1].sql_type}", returns, result)
        return (
            f"{function}CALL _ff_create_{self.name}('{{{','.join(names)}}}', '{last_step}',\n    {quote(comment)});\n"
        )

    def write_cleanup(self) -> str:
        return f"DROP PROCEDURE _ff_create_{self.name};"
