"""How a dbt macro is written out. Each prints standard SQL, which has no way to name a value inside an expression."""

from string import Template

from fourfold.analysis.sql.macros.bodies import sql, write_body
from fourfold.ir.expressions import Cast, Expr
from fourfold.ir.sql.dialects import STANDARD
from fourfold.ir.sql.expression_writer import indent_sql


def jinja(expression: str) -> Expr:
    """The SQL that a Jinja expression prints. It must need no parentheses."""
    return sql(f"{{{{ {expression} }}}}")


def write(body: Expr) -> str:
    """An expression as a macro's body. Types are named by macros, since warehouses differ in that."""

    def write_cast(node: Expr) -> Expr | None:
        if not isinstance(node, Cast):
            return None
        sql_type = {"text": "dbt.type_string()", "integer": "dbt.type_bigint()", "float64": "fourfold.type_double()"}
        return sql(f"CAST({write(node.arg)} AS {{{{ {sql_type[node.to]} }}}})")

    return write_body(body.substitute(write_cast), STANDARD)


def write_macro(signature: str, body: Expr | str, comment: str = "", *assignments: str) -> str:
    """A macro that prints `body`, after Jinja's `set` of each of the assignments."""
    lines = [f"{{%- set {assignment} -%}}" for assignment in assignments]
    lines.append(body if isinstance(body, str) else f"({write(body)})")
    macro = f"{{% macro {signature} -%}}\n" + indent_sql("\n".join(lines)) + "\n{%- endmacro %}\n"
    return f"{{# {comment} #}}\n{macro}" if comment else macro


def fill(template: str, **parts: Expr | object) -> str:
    """Put parts in place of each $name. Jinja's braces leave no room for those of an f-string."""
    written = {name: write(part) if isinstance(part, Expr) else part for name, part in parts.items()}
    return Template(template).substitute(written)
