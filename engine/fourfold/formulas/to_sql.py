"""Formulas as SQL expressions, and queries as one readable statement."""

import datetime as dt
import math
import re
from collections.abc import Iterable, Mapping, Sequence

from fourfold.errors import FourfoldError
from fourfold.formulas.dialects import Dialect
from fourfold.formulas.query import Filter, Frame, Group, GroupSets, Join, Order, Query, Relation, Select, Union
from fourfold.formulas.to_polars import DTYPES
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


class Writer:
    """Writes one statement. `verbatim` gives the SQL of columns that are not to be quoted.

    With a `width`, expressions longer than that are broken into lines.
    """

    def __init__(self, dialect: Dialect, verbatim: Mapping[str, str] | None = None, width: float = math.inf) -> None:
        self.dialect = dialect
        self._width = width
        self._names = dict(verbatim or {})
        self._folded: set[str] = set()
        self._steps: dict[str, str] = {}
        self._titles: dict[Query, str] = {}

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
            return f"{left} {symbol} {right}" if is_short else f"{left}\n{_indented(f'{symbol} {right}')}", binds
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
        listed = ", ".join(args) if self._fits("".join(args)) else "\n" + _indented(",\n".join(args)) + "\n"
        return template.format(*args, all=listed, setting=sql_literal(value, dialect), word=value)

    def _branch(self, condition: str, value: str) -> str:
        is_short = len(value) < 20 or self._fits(condition + value)
        return f"WHEN {condition} THEN {value}" if is_short else f"WHEN {condition}\n{_indented(f'THEN {value}')}"

    def _case(self, head: str, branches: Sequence[str]) -> str:
        line = " ".join([head, *branches, "END"])
        return line if self._fits(line) else "\n".join([head, *map(_indented, branches), "END"])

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
            repeats = sum(re.fullmatch(rf"{title}(_\d+)?", taken) is not None for taken in self._steps)
            title += f"_{repeats + 1}" if repeats or query.title == "step" else ""
            self._steps[title], self._titles[query] = body, title
        return self._titles[query]

    def _from(self, source: Query) -> str:
        if isinstance(source, Filter):
            return f"FROM {self._table(source.source)}\nWHERE {self.formula(source.condition)}"
        return f"FROM {self._table(source)}"

    def _table(self, source: Query) -> str:
        """A relation that renames nothing needs no step of its own."""
        if isinstance(source, Relation) and "\nWHERE " not in source.sql:
            return source.sql if all(sql == self.name(n) for n, sql in source.columns.items()) else self._step(source)
        return self._step(source)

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
            case Frame():
                return self._values(query)
            case Select(source, columns):
                items, kept = self._items(columns), [self.name(name) for name in source.names]
                if len(kept) > 3 and items[: len(kept)] == kept and isinstance(source, Select | Group | GroupSets):
                    items[: len(kept)] = ["*"]
                return f"{_select(items)}\n{self._from(source)}"
            case Filter():
                return f"{_select([*map(self.name, query.names)])}\n{self._from(query)}"
            case Group(source, keys, sums):
                grouping = f"\nGROUP BY {self._list(keys)}" if keys else ""
                return f"{_select([*map(self.name, keys), *self._items(sums)])}\n{self._from(source)}{grouping}"
            case GroupSets():
                return self._group_sets(query)
            case Join():
                return self._join(query)
            case Union(parts):
                return "\nUNION ALL\n".join(self._body(part) for part in parts)
            case Order():
                return self._ordered(query)
        raise TypeError(f"SQL cannot run a {type(query).__name__}")

    def _values(self, query: Frame) -> str:
        frame, kinds = query.frame.collect(), {dtype: kind for kind, dtype in DTYPES.items()}
        listed = frame.rows() or [(None,) * frame.width]
        rows = ",\n".join(f"({sql_literal(row, self.dialect)})" for row in listed)
        # A column of nulls, or of short numbers, would not get its type from its values.
        typed = {name: column(name).cast(kinds[t]) if t in kinds else column(name) for name, t in frame.schema.items()}
        table = f"(VALUES\n{_indented(rows)}\n) AS listed({self._list(query.names)})"
        return f"{_select(self._items(typed))}\nFROM {table}" + "\nWHERE FALSE" * frame.is_empty()

    def _ordered(self, query: Order) -> str:
        source, by = query.source, [formula for formula, _ in query.by]
        used = {name for formula in by for name in formula.columns()}
        # Inside an ORDER BY expression, databases differ on whether a name is the input's or the output's.
        plain = source.columns if isinstance(source, Select) else {}
        if plain and all(plain[name].op == "column" for name in used) and _keeps_meaning(plain, used):
            head = self._body(source)
            by = [f.substituted(lambda part: plain[part.value] if part.op == "column" else None) for f in by]
        else:
            head = f"{_select([*map(self.name, query.names)])}\n{self._from(source)}"
        terms = [f"{self.formula(f)}{' DESC' * down} NULLS LAST" for f, (_, down) in zip(by, query.by, strict=True)]
        order = "ORDER BY " + ", ".join(terms)
        order = order if self._fits(order) else "ORDER BY\n" + _indented(",\n".join(terms))
        return "\n".join([head, *[order] * bool(by), *[f"LIMIT {query.top}"] * (query.top is not None)])

    def _group_sets(self, query: GroupSets) -> str:
        varying = [key for key in query.keys if any(key not in keys for keys in query.sets.values())]
        masks = {
            name: sum((key not in keys) << place for place, key in enumerate(reversed(varying)))
            for name, keys in query.sets.items()
        }
        if "grouping" in self.dialect.templates:
            mask = self.dialect.templates["grouping"].format(all=self._list(varying))
        else:
            mask = " + ".join(f"{1 << at} * GROUPING({self.name(key)})" for at, key in enumerate(reversed(varying)))
        branches = [f"WHEN {number} THEN {sql_literal(name, self.dialect)}" for name, number in masks.items()]
        tag = self._case(f"CASE {mask}", branches)
        items = [f"{tag} AS {self.name(query.tag)}", *self._items({key: column(key) for key in query.keys})]
        listed = [f"({self._list(keys)})" for keys in query.sets.values()]
        sets = ", ".join(listed) if self._fits(", ".join(listed)) else "\n" + _indented(",\n".join(listed)) + "\n"
        return (
            f"{_select(items + self._items(query.sums))}\n{self._from(query.source)}\nGROUP BY GROUPING SETS ({sets})"
        )

    def _join(self, query: Join) -> str:
        items = [f"{'l' if name in query.left.names else 'r'}.{self.name(name)}" for name in query.names]
        tests = [self.dialect.templates["joins"].format(f"l.{name}", f"r.{name}") for name in map(self.name, query.on)]
        on = (" AND " if len(tests) < 2 else "\n    AND ").join(tests) or "TRUE"
        left, right = self._step(query.left), self._step(query.right)
        return f"{_select(items)}\nFROM {left} AS l\n{query.how.upper()} JOIN {right} AS r ON {on}"


def _keeps_meaning(columns: Mapping[str, Formula], used: Iterable[str]) -> bool:
    """Whether the inputs behind these outputs have names that no other output has taken."""
    return all(columns[name].value == name or columns[name].value not in columns for name in used)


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
