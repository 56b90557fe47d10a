"""Names, values and formulas as SQL."""

import datetime as dt
import math
import re
from collections.abc import Mapping, Sequence

from fourfold.errors import FourfoldError
from fourfold.ir.expressions import Formula, case, float_literal, to_float32
from fourfold.ir.sql.dialects import Dialect

# Each operator's spelling, and how tightly it binds.
_INFIX = {
    "or": ("OR", 1),
    "and": ("AND", 2),
    "eq": ("=", 4),
    "ne": ("<>", 4),
    "lt": ("<", 4),
    "le": ("<=", 4),
    "gt": (">", 4),
    "ge": (">=", 4),
    "same": ("IS NOT DISTINCT FROM", 4),
    "concat": ("||", 5),
    "add": ("+", 6),
    "subtract": ("-", 6),
    "multiply": ("*", 7),
    "divide": ("/", 7),
}
_POSTFIX = {"is_null": "IS NULL", "is_not_null": "IS NOT NULL"}
_NOT, _COMPARISON, _ATOM = 3, 4, 9
# Names that are known to be safe without quotes: Fourfold's own, which no dialect reserves.
_BARE = re.compile(r"ff_[a-z0-9_]+|n|tp|fp|tn|fn|unlabelled|unscored")


def quoted(name: str, dialect: Dialect) -> str:
    if dialect.never_in_names in name:
        raise FourfoldError(
            f"{dialect.name} SQL cannot name {name!r}, which holds {dialect.never_in_names!r}. Rename it."
        )
    return dialect.quote + name.replace(dialect.quote, dialect.quote * 2) + dialect.quote


def sql_literal(value: object, dialect: Dialect) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(value).upper()
        case int():
            return str(value)
        case float() if not math.isfinite(value):
            word = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
            return f"CAST('{word}' AS {dialect.types['float64']})"
        case float():
            # Without an exponent a literal is a decimal, and a long decimal does not convert exactly.
            text = repr(float(value))
            return text + (dialect.float_suffix or ("" if "e" in text or len(text) < 12 else "e0"))
        case dt.datetime():
            return f"CAST('{value.isoformat(' ')}' AS {dialect.types['instant' if value.tzinfo else 'timestamp']})"
        case dt.date():
            return f"DATE '{value}'"
        case tuple() | list():
            return ", ".join(sql_literal(item, dialect) for item in value)
    text = str(value)
    for plain, escaped in dialect.escapes.items():
        text = text.replace(plain, escaped)
    return f"'{text}'"


def _shortest_float32(number: float) -> str:
    return next(text for digits in range(1, 10) if to_float32(float(text := f"{number:.{digits}g}")) == number)


def _binary_search(value: Formula, edges: Sequence[float], first: int = 0) -> Formula | int:
    """How many edges a value has reached, as nested conditions."""
    if not len(edges):
        return first
    middle = len(edges) // 2
    below = _binary_search(value, edges[:middle], first)
    above = _binary_search(value, edges[middle + 1 :], first + middle + 1)
    reached = value >= float_literal(edges[middle], "float64")
    return case((reached, above), otherwise=below)


def _translated(text: str, codes: Mapping[str, str], others: str) -> str:
    """The text with each code in the dialect's spelling. What `others` matches is one token, and stays."""
    tokens = "|".join([*map(re.escape, sorted(codes, key=len, reverse=True)), others])
    return re.sub(tokens, lambda code: codes.get(code[0], code[0]), text)


class ExpressionWriter:
    """Writes the formulas of one statement. `verbatim` gives the SQL of columns that are not to be quoted.

    With a `width`, expressions longer than that are broken into lines.
    """

    def __init__(self, dialect: Dialect, verbatim: Mapping[str, str] | None = None, width: float = math.inf) -> None:
        self.dialect = dialect
        self._width = width
        self._names = dict(verbatim or {})
        self._folded: set[str] = set()

    def name(self, name: str) -> str:
        """A column's identifier. Names that the database would confuse, by their case or length, are set apart."""
        if name not in self._names:
            unique = name.replace(self.dialect.never_in_names, "_") or "_"
            while self._as_seen(unique) in self._folded:
                unique = (
                    unique + "_" if len(unique.encode()) < self.dialect.longest_name else f"{len(self._names)}{unique}"
                )
            self._folded.add(self._as_seen(unique))
            self._names[name] = unique if _BARE.fullmatch(unique) else quoted(unique, self.dialect)
        return self._names[name]

    def _as_seen(self, name: str) -> str:
        kept = name.encode()[: self.dialect.longest_name].decode(errors="ignore")
        return kept.casefold() if self.dialect.ignores_case else kept

    def _fits(self, text: str) -> bool:
        return len(text) <= self._width

    def formula(self, formula: Formula, binding: int = 0) -> str:
        text, binds = self._formula(formula)
        return f"({text})" if binds < binding else text

    def _formula(self, formula: Formula) -> tuple[str, int]:
        op, args = formula.op, formula.args
        if op in _INFIX:
            symbol, binds = _INFIX[op]
            left = self.formula(args[0], binds + (binds == _COMPARISON))
            may_be_zero = op == "divide" and not (args[1].op == "literal" and args[1].value)
            right = f"nullif({self.formula(args[1])}, 0)" if may_be_zero else self.formula(args[1], binds + 1)
            is_short = len(right) < 20 or self._fits(left.rpartition("\n")[2].strip() + right.partition("\n")[0])
            return f"{left} {symbol} {right}" if is_short else f"{left}\n{indented(f'{symbol} {right}')}", binds
        if op in _POSTFIX:
            return f"{self.formula(args[0], _ATOM)} {_POSTFIX[op]}", _COMPARISON
        if op == "in" or (op == "not" and args[0].op == "in"):
            test, symbol = (formula, "IN") if op == "in" else (args[0], "NOT IN")
            return (
                f"{self.formula(test.args[0], _ATOM)} {symbol} ({sql_literal(test.value, self.dialect)})",
                _COMPARISON,
            )
        if op == "not":
            return f"NOT {self.formula(args[0], _ATOM)}", _NOT
        return self._atom(formula), _ATOM

    def _atom(self, formula: Formula) -> str:
        op, value, dialect = formula.op, formula.value, self.dialect
        special = value if isinstance(value, str) else None
        args = [self.formula(arg, _ATOM if op in ("like", "matches") else 0) for arg in formula.args]
        match op:
            case "column":
                return self.name(value)
            case "literal":
                return sql_literal(value, dialect)
            case "float32":
                return f"CAST('{_shortest_float32(value)}' AS {dialect.types['float32']})"
            case "cast" if formula.args[0].op == "column":
                return f"{args[0]}::{dialect.types[value]}"
            case "cast":
                return f"CAST({args[0]} AS {dialect.types[value]})"
            case "try_cast":
                value = dialect.types[value]
            case "case":
                branches = [self._branch(a, b) for a, b in zip(args[:-1:2], args[1::2], strict=True)]
                return self._case("CASE", branches + [f"ELSE {args[-1]}"] * (args[-1] != "NULL"))
            case "bin":
                score = formula.args[0]
                return self.formula(case((score.is_not_null(), _binary_search(score, value))))
            case "total" | "highest":
                return f"{'sum' if op == 'total' else 'max'}({args[0]}) OVER ({_partition(args[1:])})"
            case "running":
                window = f"{_partition(args[2:])} ORDER BY {args[1]} DESC ROWS UNBOUNDED PRECEDING"
                return f"sum({args[0]}) OVER ({window.strip()})"
            case "strptime":
                special = "zoned" if "%z" in value else None
                value = _translated(value, dialect.time_codes, "%.").replace("''", "")
            case "matches" | "remove":
                value = _translated(value, dialect.pattern_codes, r"\\.")
            case "modulo":
                special = formula.args[0].value
        if (template := dialect.templates.get(f"{op} {special}", dialect.templates.get(op))) is None:
            raise FourfoldError(
                f"This needs the operation {op!r}, which has no {dialect.name} form. "
                "Store numbers and times in columns of their own types, not as text."
            )
        listed = ", ".join(args) if self._fits("".join(args)) else "\n" + indented(",\n".join(args)) + "\n"
        return template.format(*args, all=listed, setting=sql_literal(value, dialect), word=value)

    def _branch(self, condition: str, value: str) -> str:
        is_short = len(value) < 20 or self._fits(condition + value)
        return f"WHEN {condition} THEN {value}" if is_short else f"WHEN {condition}\n{indented(f'THEN {value}')}"

    def _case(self, head: str, branches: Sequence[str]) -> str:
        line = " ".join([head, *branches, "END"])
        return line if self._fits(line) else "\n".join([head, *map(indented, branches), "END"])


def _partition(columns: Sequence[str]) -> str:
    return f"PARTITION BY {', '.join(columns)}" if columns else ""


def indented(sql: str) -> str:
    # Line breaks inside quotes are data, so only those outside them are indented.
    return "    " + re.sub(r"""('[^']*'|"[^"]*"|`[^`]*`)|\n""", lambda found: found[1] or "\n    ", sql)
