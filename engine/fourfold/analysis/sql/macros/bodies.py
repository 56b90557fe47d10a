"""The body of a macro or function: an expression whose columns are pieces of SQL, such as parameters and calls."""

from fourfold.ir.expressions import Expr, column
from fourfold.ir.sql.dialects import Dialect
from fourfold.ir.sql.expression_writer import ExpressionWriter

WIDTH = 100


def sql(text: str) -> Expr:
    """SQL that is copied as it is. It must need no parentheses."""
    return column(text)


def write_body(body: Expr, dialect: Dialect) -> str:
    return ExpressionWriter(dialect, {text: text for text in body.columns()}, WIDTH).write(body)


def read_items(items: str, count: int) -> list[Expr]:
    """The first items of a list or an array."""
    return [sql(f"{items}[{position}]") for position in range(1, count + 1)]
