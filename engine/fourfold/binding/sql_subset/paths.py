"""The SQL that reaches into a column: `x[2]`, `x['key']`, `x[1].field`, `x->>'key'` and `json_extract_string`."""

from typing import NamedTuple

from sqlglot import exp

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.expressions import PathStep


class Access(NamedTuple):
    """The steps into a value, from the innermost operand out. `is_json` says that they are JSON's operators."""

    operand: exp.Expr
    steps: tuple[PathStep, ...]
    is_json: bool


def read_access(node: exp.Expr, option: str) -> Access | None:
    """Return the access that a node makes, or None if it is another node or has steps that are not constants."""
    steps = _read_steps(node, option)
    if steps is None:
        return None
    is_json = isinstance(node, exp.JSONExtract | exp.JSONExtractScalar)
    operand = node.this.unnest()
    # What ->> gives is text, which may itself hold JSON. So a further step starts from that text.
    inner = None if isinstance(operand, exp.JSONExtractScalar) else read_access(operand, option)
    if inner is None or inner.is_json != is_json:
        return Access(operand, steps, is_json)
    return Access(inner.operand, inner.steps + steps, is_json)


def _read_steps(node: exp.Expr, option: str) -> tuple[PathStep, ...] | None:
    match node:
        case exp.Dot() if isinstance(node.expression, exp.Identifier):
            return (node.expression.name,)
        case exp.Bracket() if len(node.expressions) == 1:
            return _read_subscript(node.expressions[0].unnest(), option)
        case exp.JSONExtract() | exp.JSONExtractScalar() if isinstance(node.expression, exp.JSONPath):
            steps = [_read_json_step(part) for part in node.expression.expressions[1:]]
            return tuple(step for step in steps if step is not None) if steps and None not in steps else None
        case exp.JSONExtract() | exp.JSONExtractScalar() if node.expression.is_string:
            key = node.expression.name
            return None if key.startswith(("$", "/")) else (key,)
    return None


def _read_subscript(index: exp.Expr, option: str) -> tuple[PathStep] | None:
    if index.is_string:
        return (index.name,)
    if not index.is_int:
        return None
    position = int(index.to_py())
    if not 1 <= position < 2**31:
        message = f"{format_option(option)} has [{position}], but a list's items count from 1, as in DuckDB."
        raise FourfoldError(message, option=option, value=position)
    return (position,)


def _read_json_step(part: exp.Expr) -> PathStep | None:
    if isinstance(part, exp.JSONPathKey | exp.JSONPathSubscript):
        if isinstance(part.this, str):
            return part.this
        if isinstance(part.this, int) and part.this >= 0:
            return part.this + 1  # JSON's own paths count from 0.
    return None
