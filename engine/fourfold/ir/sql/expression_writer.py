"""The compiler from expressions to SQL, with the quoting of names and values."""

import datetime as dt
import math
import re
from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum
from typing import NamedTuple

from fourfold.errors import FourfoldError
from fourfold.ir.expressions import (
    AddSeconds,
    ArithmeticOp,
    BinIndex,
    Call,
    Case,
    Cast,
    Column,
    CompareOp,
    Expr,
    Extract,
    Field,
    FindItems,
    Float32Literal,
    IsIn,
    Item,
    JoinItems,
    JsonValue,
    Like,
    Literal,
    MapValue,
    Matches,
    Op,
    Operation,
    RaiseError,
    RemoveMatches,
    Replace,
    Shared,
    Strptime,
    ToLocalTime,
    Truncate,
    TryCast,
    float_literal,
    format_json_path,
    get_operation,
    to_float32,
    when,
)
from fourfold.ir.sql.dialects import Dialect


class _Precedence(IntEnum):
    OR = 1
    AND = 2
    NOT = 3
    COMPARISON = 4
    CONCAT = 5
    SUM = 6
    PRODUCT = 7
    ATOM = 8


class _Fragment(NamedTuple):
    """SQL, and the precedence of its outermost operator."""

    sql: str
    precedence: int


_INFIX_OPERATORS: dict[Operation, _Fragment] = {
    Op.OR: _Fragment("OR", _Precedence.OR),
    Op.AND: _Fragment("AND", _Precedence.AND),
    CompareOp.EQ: _Fragment("=", _Precedence.COMPARISON),
    CompareOp.NE: _Fragment("<>", _Precedence.COMPARISON),
    CompareOp.LT: _Fragment("<", _Precedence.COMPARISON),
    CompareOp.LE: _Fragment("<=", _Precedence.COMPARISON),
    CompareOp.GT: _Fragment(">", _Precedence.COMPARISON),
    CompareOp.GE: _Fragment(">=", _Precedence.COMPARISON),
    Op.EQ_MISSING: _Fragment("IS NOT DISTINCT FROM", _Precedence.COMPARISON),
    Op.CONCAT: _Fragment("||", _Precedence.CONCAT),
    ArithmeticOp.ADD: _Fragment("+", _Precedence.SUM),
    ArithmeticOp.SUBTRACT: _Fragment("-", _Precedence.SUM),
    ArithmeticOp.MULTIPLY: _Fragment("*", _Precedence.PRODUCT),
    ArithmeticOp.DIVIDE: _Fragment("/", _Precedence.PRODUCT),
}
# Fourfold's own column names, which no dialect reserves and which need no quotes.
_BARE_NAME = re.compile(r"ff_[a-z0-9_]+|n|tp|fp|tn|fn|unlabelled|unscored")
_TIME_CODE_PATTERNS = {
    "%Y": "[0-9]{4}",
    "%y": "[0-9]{2}",
    **dict.fromkeys(("%m", "%d", "%H", "%I", "%M", "%S"), "[0-9]{1,2}"),
    "%b": "[a-z]{3}",
    "%B": "[a-z]{3,9}",
    "%f": "[0-9]{1,6}",
    "%p": "[ap]m",
    "%z": "[-+][0-9]{2}(:?[0-9]{2})?",
}
# An operand shorter than this never starts a line of its own.
_SHORT_OPERAND = 20


def quote_name(name: str, dialect: Dialect) -> str:
    if dialect.forbidden_in_names in name:
        raise FourfoldError(
            f"{dialect.name} SQL cannot name {name!r}, which holds {dialect.forbidden_in_names!r}. Rename it.",
            value=name,
        )
    return dialect.quote + name.replace(dialect.quote, dialect.quote * 2) + dialect.quote


def sql_literal(value: object, dialect: Dialect) -> str:
    """Write a Python value as SQL. A tuple or a list gives its items with commas between."""
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int():
            return str(value)
        case float():
            return _write_float(value, dialect)
        case dt.datetime():
            sql_type = dialect.types["instant" if value.tzinfo else "timestamp"]
            return f"CAST('{value.isoformat(' ')}' AS {sql_type})"
        case dt.date():
            return f"DATE '{value}'"
        case tuple() | list():
            return ", ".join(sql_literal(item, dialect) for item in value)
    text = str(value)
    escaped = re.sub("|".join(map(re.escape, dialect.escapes)), lambda found: dialect.escapes[found[0]], text)
    return f"'{escaped}'" if escaped == text.replace("'", "''") else dialect.escaped_literal.format(escaped)


def _write_float(number: float, dialect: Dialect) -> str:
    if math.isnan(number):
        return f"CAST('NaN' AS {dialect.types['float64']})"
    if math.isinf(number):
        sign = "-" if number < 0 else ""
        return f"CAST('{sign}Infinity' AS {dialect.types['float64']})"
    text = repr(float(number))
    if dialect.float_suffix:
        return text + dialect.float_suffix
    # Without an exponent a literal is a decimal, and a long decimal does not convert exactly.
    return text if "e" in text or len(text) < 12 else f"{text}e0"


def indent_sql(sql: str) -> str:
    # Line breaks inside quotes are data, so only those outside them are indented.
    return "    " + re.sub(r"""('[^']*'|"[^"]*"|`[^`]*`)|\n""", lambda match: match[1] or "\n    ", sql)


class ExpressionWriter:
    """Writes the expressions of one statement.

    `verbatim` gives the SQL of columns that are not to be quoted. Expressions longer than `width` are broken into
    lines. Without `guards_division`, `a / b` is written as in a textbook, with no guard against division by zero.
    """

    def __init__(
        self,
        dialect: Dialect,
        verbatim: Mapping[str, str] | None = None,
        width: float = math.inf,
        *,
        guards_division: bool = True,
    ) -> None:
        self.dialect = dialect
        self._width = width
        self._guards_division = guards_division
        self._identifiers = dict(verbatim or {})
        self._normalized_names: set[str] = set()

    def name(self, name: str) -> str:
        """Return a column's identifier, which is the same throughout the statement."""
        if name not in self._identifiers:
            unique = self._claim_unique_name(name)
            self._identifiers[name] = unique if _BARE_NAME.fullmatch(unique) else quote_name(unique, self.dialect)
        return self._identifiers[name]

    def _claim_unique_name(self, name: str) -> str:
        """Alter a name that the database would confuse with an earlier one, by ignoring case or by truncating it."""
        unique = name.replace(self.dialect.forbidden_in_names, "_") or "_"
        while self._normalize_name(unique) in self._normalized_names:
            if len(unique.encode()) < self.dialect.max_name_bytes:
                unique += "_"
            else:
                unique = f"{len(self._identifiers)}{unique}"
        self._normalized_names.add(self._normalize_name(unique))
        return unique

    def _normalize_name(self, name: str) -> str:
        truncated = name.encode()[: self.dialect.max_name_bytes].decode(errors="ignore")
        return truncated.casefold() if self.dialect.ignores_case else truncated

    def _fits(self, text: str) -> bool:
        return len(text) <= self._width

    def write(self, expr: Expr, min_precedence: int = 0) -> str:
        """Write an expression, in parentheses if its operator binds less tightly than `min_precedence`."""
        # Half of all nodes are leaves, so they are tested first.
        if isinstance(expr, Column):
            return self.name(expr.name)
        if isinstance(expr, Literal):
            return sql_literal(expr.value, self.dialect)
        if isinstance(expr, Shared):
            return self.write(expr.arg, min_precedence)
        sql, precedence = self._write_fragment(expr)
        return f"({sql})" if precedence < min_precedence else sql

    def _write_fragment(self, expr: Expr) -> _Fragment:
        operation = get_operation(expr)
        if operation in _INFIX_OPERATORS and self.dialect.find_template(expr) is None:
            return self._write_infix(operation, *expr.args)
        match expr:
            case Call(Op.IS_NULL, (arg,)):
                return self._write_postfix(arg, "IS NULL")
            case Call(Op.IS_NOT_NULL, (arg,)):
                return self._write_postfix(arg, "IS NOT NULL")
            case IsIn(arg, values):
                return self._write_postfix(arg, f"IN ({sql_literal(values, self.dialect)})")
            case Call(Op.NOT, (IsIn(arg, values),)):
                return self._write_postfix(arg, f"NOT IN ({sql_literal(values, self.dialect)})")
            case Call(Op.NOT, (arg,)):
                return _Fragment(f"NOT {self.write(arg, _Precedence.ATOM)}", _Precedence.NOT)
        return _Fragment(self._write_atom(expr), _Precedence.ATOM)

    def _write_infix(self, operation: Operation, left: Expr, right: Expr) -> _Fragment:
        symbol, precedence = _INFIX_OPERATORS[operation]
        # Operators associate to the left, except comparisons, which do not chain.
        left_sql = self.write(left, precedence + 1 if precedence == _Precedence.COMPARISON else precedence)
        if operation is ArithmeticOp.DIVIDE and self._guards_division and _may_be_zero(right):
            right_sql = f"nullif({self.write(right)}, 0)"
        else:
            right_sql = self.write(right, precedence + 1)
        shared_line = left_sql.rpartition("\n")[2].strip() + right_sql.partition("\n")[0]
        if len(right_sql) < _SHORT_OPERAND or self._fits(shared_line):
            return _Fragment(f"{left_sql} {symbol} {right_sql}", precedence)
        return _Fragment(left_sql + "\n" + indent_sql(f"{symbol} {right_sql}"), precedence)

    def _write_postfix(self, arg: Expr, operator: str) -> _Fragment:
        return _Fragment(f"{self.write(arg, _Precedence.ATOM)} {operator}", _Precedence.COMPARISON)

    def _write_atom(self, expr: Expr) -> str:
        """Write an expression that never needs parentheses."""
        match expr:
            case Float32Literal(value):
                return f"CAST('{_format_float32(value)}' AS {self.dialect.types['float32']})"
            case Cast() | BinIndex() if self.dialect.find_template(expr):
                return self._write_function(expr)
            case Cast(Column(name), to):
                return f"{self.name(name)}::{self.dialect.types[to]}"
            case Cast(arg, to):
                return f"CAST({self.write(arg)} AS {self.dialect.types[to]})"
            case Case():
                return self._write_case(expr)
            case BinIndex(arg, edges):
                return self.write(when(arg.is_not_null(), _binary_search(arg, edges)))
            case Call(Op.SUM_OVER, (arg, *partition)):
                return f"sum({self.write(arg)}) OVER ({self._write_partition(partition)})"
            case Call(Op.MAX_OVER, (arg, *partition)):
                return f"max({self.write(arg)}) OVER ({self._write_partition(partition)})"
            case Call(Op.CUMSUM_OVER, (arg, order, *partition)):
                summed, ordered = self.write(arg), self.write(order)
                window = f"{self._write_partition(partition)} ORDER BY {ordered} DESC ROWS UNBOUNDED PRECEDING"
                return f"sum({summed}) OVER ({window.strip()})"
        return self._write_function(expr)

    def _write_partition(self, columns: Sequence[Expr]) -> str:
        return "PARTITION BY " + ", ".join(map(self.write, columns)) if columns else ""

    def _write_case(self, expr: Case) -> str:
        clauses = [self._layout_branch(self.write(condition), self.write(value)) for condition, value in expr.branches]
        default = self.write(expr.default)
        if default != "NULL":
            clauses.append(f"ELSE {default}")
        return self._layout_case("CASE", clauses)

    def _layout_branch(self, condition: str, value: str) -> str:
        if len(value) < _SHORT_OPERAND or self._fits(condition + value):
            return f"WHEN {condition} THEN {value}"
        return f"WHEN {condition}\n" + indent_sql(f"THEN {value}")

    def _layout_case(self, head: str, clauses: Sequence[str]) -> str:
        line = " ".join([head, *clauses, "END"])
        return line if self._fits(line) else "\n".join([head, *map(indent_sql, clauses), "END"])

    def _write_function(self, expr: Expr) -> str:
        """Fill in the dialect's template for an operation."""
        # Some dialects write these two as operators.
        min_precedence = _Precedence.ATOM if isinstance(expr, (Like, Matches)) else 0
        args = [self.write(arg, min_precedence) for arg in expr.args]
        operation = get_operation(expr)
        if not self.dialect.supports(operation):
            raise FourfoldError(
                f"This needs the operation {_format_operation(operation)!r}, which has no {self.dialect.name} form. "
                "Name a column of plain values, of an array or of JSON."
            )
        template = self.dialect.find_template(expr)
        assert template is not None, operation
        parameter = _get_parameter(expr, self.dialect)
        all_args = ", ".join(args) if self._fits("".join(args)) else "\n" + indent_sql(",\n".join(args)) + "\n"
        fields = {"all": all_args, "parameter": sql_literal(parameter, self.dialect), "raw": parameter}
        if isinstance(expr, Strptime) and "{pattern}" in template:
            fields["pattern"] = sql_literal(_build_time_pattern(expr.format), self.dialect)
        return template.format(*args, **fields)


def _may_be_zero(divisor: Expr) -> bool:
    return not (isinstance(divisor, Literal) and divisor.value)


def _format_float32(number: float) -> str:
    """Return the shortest text that reads back as the same float32."""
    candidates = (f"{number:.{digits}g}" for digits in range(1, 10))
    return next(text for text in candidates if to_float32(float(text)) == number)


def _format_operation(operation: Operation) -> str:
    if isinstance(operation, Enum):
        return operation.name.lower()
    return re.sub(r"(?<=.)(?=[A-Z])", "_", operation.__name__).lower()


def _binary_search(value: Expr, edges: Sequence[float], offset: int = 0) -> Expr | int:
    """`offset` plus the number of edges at or below a value, as nested conditions."""
    if len(edges) == 0:
        return offset
    middle = len(edges) // 2
    below = _binary_search(value, edges[:middle], offset)
    above = _binary_search(value, edges[middle + 1 :], offset + middle + 1)
    return when(value >= float_literal(edges[middle], "float64"), above, below)


def _get_parameter(expr: Expr, dialect: Dialect) -> object:
    """Return a node's constant parameter, translated for the dialect."""
    match expr:
        case RaiseError(text) | Like(_, text) | Field(_, text) | Truncate(_, text) | Extract(_, text):
            return text
        case AddSeconds(_, number) | Item(_, number):
            return number
        case MapValue(_, key):
            return key
        case BinIndex(_, edges):
            return "{" + ",".join(map(repr, edges)) + "}"
        case JoinItems(_, separator):
            return separator
        case JsonValue(_, path):
            return format_json_path(path, dialect.json_key)
        case ToLocalTime(_, zone):
            return dialect.zone_names.get(zone, zone)
        case TryCast(_, to):
            return dialect.types[to]
        case Replace(_, old, new):
            return (old, new)
        case FindItems(_, pattern, fallback) if fallback:
            return _translate_codes(
                dialect.first_match.format(pattern, fallback), dialect.pattern_codes, any_code=r"\\."
            )
        case Matches(_, pattern) | RemoveMatches(_, pattern) | FindItems(_, pattern):
            return _translate_codes(pattern, dialect.pattern_codes, any_code=r"\\.")
        case Strptime(_, time_format):
            # Neighbouring quoted letters are joined, since Java reads '' as an apostrophe.
            return _translate_codes(time_format, dialect.time_codes, any_code="%.").replace("''", "")
    return None


def _build_time_pattern(time_format: str) -> str:
    parts = re.findall("%.|.", time_format)
    return "^" + "".join(_TIME_CODE_PATTERNS.get(part) or re.escape(part) for part in parts) + "$"


def _translate_codes(text: str, codes: Mapping[str, str], any_code: str) -> str:
    """Replace each of the `codes`, longest first. Any other match of the regex `any_code` is kept whole."""
    tokens = "|".join([*map(re.escape, sorted(codes, key=len, reverse=True)), any_code])
    return re.sub(tokens, lambda match: codes.get(match[0], match[0]), text)
