"""How a DuckDB macro is written out.

DuckDB copies an argument wherever a macro names it, so the time to plan nested macros grows with the product of their
sizes. Each therefore names its parameters as seldom as it can, and `bind_once` names a large value.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from fourfold.analysis.sql.macros.bodies import WIDTH, sql, write_body
from fourfold.ir.expressions import Call, Expr, Op, Shared
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import indent_sql, sql_literal


@dataclass(frozen=True)
class Macro:
    """`overloads` has a body for each list of parameters. The name of an internal macro starts with an underscore."""

    name: str
    overloads: Mapping[str, Expr]
    comment: str
    is_table: bool = False

    def write(self, *, temporary: bool) -> str:
        table = " TABLE" if self.is_table else ""
        forms = [f"({names}) AS{table}\n{indent_sql(write(body))}" for names, body in self.overloads.items()]
        definition = forms[0] if len(forms) == 1 else "\n" + indent_sql(",\n".join(forms))
        return (
            f"CREATE OR REPLACE {'TEMP ' if temporary else ''}MACRO {self.name}{definition};\n"
            f"COMMENT ON MACRO{table} {self.name} IS {quote(self.comment)};\n"
        )


def write(body: Expr) -> str:
    return write_body(body, DUCKDB)


def quote(text: str) -> str:
    return sql_literal(text, DUCKDB)


def bind_once(inputs: Mapping[str, Expr], body: Expr) -> Expr:
    """`body`, which reads each of the inputs by its name. A macro that it calls must bind other names."""
    parts = [f"lambda {', '.join(inputs)}: {write(body)}", *map(write, inputs.values())]
    return sql(_layout_call("invoke", parts))


def bind_shared(body: Expr) -> Expr:
    """`body`, with each value that is marked `Expr.shared` written once."""
    names: dict[Expr, str] = {}

    def name_value(node: Expr) -> Expr | None:
        return sql(names.setdefault(node.arg, f"ff_value_{len(names)}")) if isinstance(node, Shared) else None

    rewritten = body.substitute(name_value)
    return bind_once({name: value for value, name in names.items()}, rewritten)


def map_items(items: str, names: str, body: Expr) -> Expr:
    """A list with `body` for each item. `names` are what it calls the item and, after a comma, its position."""
    return sql(_layout_call("list_transform", [items, f"lambda {names}: {write(body)}"]))


def make_struct(fields: Mapping[str, Expr]) -> Expr:
    """A struct. Read a field with brackets: in HAVING, DuckDB takes `row.tp` for a table's column."""
    return sql(_layout_call("struct_pack", [f"{name} := {write(value)}" for name, value in fields.items()]))


def make_list(*items: Expr) -> Expr:
    return sql(_layout_call("list_value", list(map(write, items))))


def _layout_call(function: str, arguments: list[str]) -> str:
    line = f"{function}({', '.join(arguments)})"
    if len(line) <= WIDTH and "\n" not in line:
        return line
    return f"{function}(\n" + indent_sql(",\n".join(arguments)) + "\n)"


def aggregate_items(formula: Expr, items: str, fields: Mapping[str, Expr]) -> Expr:
    """An aggregate formula over a list, in place of a table. `fields` reads each column from the item `ff_item`."""

    def rewrite(node: Expr) -> Expr | None:
        match node:
            case Call(Op.SUM | Op.MAX | Op.MIN as op, (term,)):
                terms = map_items(items, "ff_item", term.replace_columns(fields).cast("float64"))
                result = sql(f"list_{op.name.lower()}({write(terms)})")
                return result.coalesce(0) if op is Op.SUM else result
        return None

    return formula.substitute(rewrite)


def has_type(value: str, *sql_types: str) -> Expr:
    """Whether a value has one of these types, with any width or values, as in DECIMAL(3, 2).

    DuckDB folds this away. Typed overloads would be smaller, but they cannot be resolved for a prepared statement's
    parameter, or inside a user's own macro.
    """
    return sql(f"split_part(typeof({value}), '(', 1)").is_in(sql_types)


def fail(message: str, value: str | None = None, advice: str = "", *, sql_type: str = "DOUBLE") -> Expr:
    """Fail the query by casting a message, with any `value` that is at fault, to a number.

    DuckDB takes `error()` to have side effects. It would compute the same sum again for each metric, and refuse to
    reuse the result's alias or to rank by it.
    """
    parts = [quote(message)] if value is None else [quote(f"{message}, not "), f"coalesce({value}::VARCHAR, 'NULL')"]
    if advice:
        parts.append(quote(f". {advice}"))
    return sql(f"({' || '.join(parts)})::{sql_type}")
