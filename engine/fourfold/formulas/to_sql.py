"""Formulas as SQL expressions, and queries as one readable statement."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Mapping, Sequence

from fourfold.errors import FourfoldError
from fourfold.formulas.dialects import Dialect
from fourfold.formulas.query import Filter, Frame, Group, GroupSets, Join, Order, Query, Relation, Select, Union
from fourfold.formulas.tree import Formula, case, column, float_literal, to_float32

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
            return text if "e" in text or len(text) < 12 else text + "e0"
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


class Writer:
    """Writes one statement. `verbatim` gives the SQL of columns that are not to be quoted."""

    def __init__(self, dialect: Dialect, verbatim: Mapping[str, str] | None = None) -> None:
        self.dialect = dialect
        self._names = dict(verbatim or {})
        self._folded: set[str] = set()
        self._steps: dict[str, str] = {}
        self._titles: dict[Query, str] = {}

    def name(self, name: str) -> str:
        """A column's identifier. Databases ignore case, so names that differ only by it are set apart."""
        if name not in self._names:
            unique = name or "_"
            while unique.casefold() in self._folded:
                unique += "_"
            self._folded.add(unique.casefold())
            self._names[name] = unique if _BARE.fullmatch(unique) else quoted(unique, self.dialect)
        return self._names[name]

    def formula(self, formula: Formula, binding: int = 0) -> str:
        text, binds = self._formula(formula)
        return f"({text})" if binds < binding else text

    def _formula(self, formula: Formula) -> tuple[str, int]:
        op, args = formula.op, formula.args
        if op in _INFIX:
            symbol, binds = _INFIX[op]
            left = self.formula(args[0], binds + (binds == _COMPARISON))
            if op == "divide" and not (args[1].op == "literal" and args[1].value):
                return f"{left} / nullif({self.formula(args[1])}, 0)", binds
            return f"{left} {symbol} {self.formula(args[1], binds + 1)}", binds
        if op in _POSTFIX:
            return f"{self.formula(args[0], _ATOM)} {_POSTFIX[op]}", _COMPARISON
        if op == "in":
            return f"{self.formula(args[0], _ATOM)} IN ({sql_literal(formula.value, self.dialect)})", _COMPARISON
        if op == "not":
            return f"NOT {self.formula(args[0], _ATOM)}", _NOT
        return self._atom(formula), _ATOM

    def _atom(self, formula: Formula) -> str:
        op, value, dialect = formula.op, formula.value, self.dialect
        args = [self.formula(arg, _ATOM if op in ("like", "matches") else 0) for arg in formula.args]
        match op:
            case "column":
                return self.name(value)
            case "literal":
                return sql_literal(value, dialect)
            case "float32":
                return f"CAST('{_shortest_float32(value)}' AS {dialect.types['float32']})"
            case "cast" | "try_cast":
                return f"{op.upper()}({args[0]} AS {dialect.types[value]})"
            case "case":
                branches = " ".join(f"WHEN {a} THEN {b}" for a, b in zip(args[:-1:2], args[1::2], strict=True))
                return f"CASE {branches}{'' if args[-1] == 'NULL' else ' ELSE ' + args[-1]} END"
            case "bin":
                score = formula.args[0]
                return self.formula(case((score.is_not_null(), _binary_search(score, value))))
            case "total" | "highest":
                return f"{'sum' if op == 'total' else 'max'}({args[0]}) OVER ({_partition(args[1:])})"
            case "running":
                window = f"{_partition(args[2:])} ORDER BY {args[1]} DESC ROWS UNBOUNDED PRECEDING"
                return f"sum({args[0]}) OVER ({window.strip()})"
            case "strptime":
                value = re.sub(r"%.|.", lambda code: dialect.time_codes.get(code[0], code[0]), value)
        if op not in dialect.templates:
            raise FourfoldError(f"This needs the operation {op!r}, which has no {dialect.name} form.")
        return dialect.templates[op].format(*args, all=", ".join(args), setting=sql_literal(value, dialect), word=value)

    def statement(self, query: Query) -> str:
        for name in query.names:  # The result's columns have first call on their names.
            self.name(name)
        body = self._body(query)
        steps = ",\n".join(f"{title} AS (\n{_indented(sql)}\n)" for title, sql in self._steps.items())
        return f"WITH {steps}\n{body}" if steps else body

    def _step(self, query: Query) -> str:
        if query not in self._titles:
            body = self._body(query)
            title = f"ff_{query.title}"
            title += f"_{len(self._steps) + 1}" if title in self._steps or query.title == "step" else ""
            self._steps[title], self._titles[query] = body, title
        return self._titles[query]

    def _from(self, source: Query) -> str:
        if isinstance(source, Filter):
            return f"FROM {self._step(source.source)}\nWHERE {self.formula(source.condition)}"
        return f"FROM {self._step(source)}"

    def _items(self, columns: Mapping[str, Formula]) -> list[str]:
        return self._aliased({name: self.formula(formula) for name, formula in columns.items()})

    def _aliased(self, columns: Mapping[str, str]) -> list[str]:
        return [sql if sql == self.name(name) else f"{sql} AS {self.name(name)}" for name, sql in columns.items()]

    def _list(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.name, names))

    def _body(self, query: Query) -> str:
        match query:
            case Relation(sql, columns):
                return f"{_select(self._aliased(columns) or ['1 AS ff_row'])}\nFROM {sql}"
            case Frame(frame):
                rows = ",\n".join(f"({sql_literal(row, self.dialect)})" for row in frame.collect().rows())
                return f"SELECT * FROM (VALUES\n{_indented(rows)}\n) AS listed({self._list(query.names)})"
            case Select(source, columns):
                items, kept = self._items(columns), [self.name(name) for name in source.names]
                if len(kept) > 3 and items[: len(kept)] == kept and isinstance(source, Select | Group | GroupSets):
                    items[: len(kept)] = ["*"]
                return f"{_select(items)}\n{self._from(source)}"
            case Filter():
                return f"SELECT *\n{self._from(query)}"
            case Group(source, keys, sums):
                grouping = f"\nGROUP BY {self._list(keys)}" if keys else ""
                return f"{_select([*map(self.name, keys), *self._items(sums)])}\n{self._from(source)}{grouping}"
            case GroupSets():
                return self._group_sets(query)
            case Join():
                return self._join(query)
            case Union(parts):
                return "\nUNION ALL\n".join(self._body(part) for part in parts)
            case Order(source, by, top):
                terms = ", ".join(f"{self.formula(f)}{' DESC' if down else ''} NULLS LAST" for f, down in by)
                clauses = [f"ORDER BY {terms}"] * bool(by) + [f"LIMIT {top}"] * (top is not None)
                return "\n".join([_select([*map(self.name, query.names)]), self._from(source), *clauses])
        raise TypeError(f"SQL cannot run a {type(query).__name__}")

    def _group_sets(self, query: GroupSets) -> str:
        varying = [key for key in query.keys if any(key not in keys for keys in query.sets.values())]
        masks = {
            name: sum((key not in keys) << place for place, key in enumerate(reversed(varying)))
            for name, keys in query.sets.items()
        }
        branches = " ".join(f"WHEN {mask} THEN {sql_literal(name, self.dialect)}" for name, mask in masks.items())
        tag = f"CASE {self.dialect.templates.get('grouping', 'GROUPING')}({self._list(varying)}) {branches} END"
        items = [f"{tag} AS {self.name(query.tag)}", *self._items({key: column(key) for key in query.keys})]
        sets = ", ".join(f"({self._list(keys)})" for keys in query.sets.values())
        return (
            f"{_select(items + self._items(query.sums))}\n{self._from(query.source)}\nGROUP BY GROUPING SETS ({sets})"
        )

    def _join(self, query: Join) -> str:
        items = [f"{'l' if name in query.left.names else 'r'}.{self.name(name)}" for name in query.names]
        on = " AND ".join(f"l.{name} IS NOT DISTINCT FROM r.{name}" for name in map(self.name, query.on)) or "TRUE"
        left, right = self._step(query.left), self._step(query.right)
        return f"{_select(items)}\nFROM {left} AS l\n{query.how.upper()} JOIN {right} AS r ON {on}"


def _partition(columns: Sequence[str]) -> str:
    return f"PARTITION BY {', '.join(columns)}" if columns else ""


def _indented(sql: str) -> str:
    # Line breaks inside quotes are data, so only those outside them are indented.
    return "    " + re.sub(r"""('[^']*'|"[^"]*"|`[^`]*`)|\n""", lambda found: found[1] or "\n    ", sql)


def _select(items: Sequence[str]) -> str:
    """A select list with a line for each computed column, and plain ones run together."""
    if len(line := "SELECT " + ", ".join(items)) <= 100:
        return line
    lines: list[str] = []
    for item in items:
        if lines and " AS " not in item + lines[-1] and len(lines[-1] + item) < 96:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return "SELECT\n" + _indented(",\n".join(lines))


def to_sql(query: Query, dialect: Dialect) -> str:
    return Writer(dialect).statement(query)
