"""Queries as one readable SQL statement."""

import math
from collections.abc import Iterable, Mapping, Sequence

from fourfold.ir.expressions import Formula, column
from fourfold.ir.queries import Filter, Frame, Group, GroupSets, Join, Order, Query, Relation, Select, Union
from fourfold.ir.sql.common_subexpressions import with_shared_parts
from fourfold.ir.sql.dialects import Dialect
from fourfold.ir.sql.expression_writer import ExpressionWriter, indented, sql_literal
from fourfold.ir.to_polars import DTYPES


class StatementWriter(ExpressionWriter):
    """Writes one statement, a step at a time. `remarks` are comments, for the first step of each title."""

    def __init__(self, dialect: Dialect, width: float = math.inf, remarks: Mapping[str, str] | None = None) -> None:
        super().__init__(dialect, width=width)
        self._remarks = remarks or {}
        self._steps: list[str] = []
        self._titles: dict[Query, str] = {}

    def statement(self, query: Query) -> str:
        for name in query.names:  # The result's columns have first call on their names.
            self.name(name)
        body = self._body(query)
        return "WITH\n" + ",\n".join(self._steps) + f"\n{body}" if self._steps else body

    def _step(self, query: Query) -> str:
        if query not in self._titles:
            body = self._body(query)
            title = f"ff_{query.title}"
            repeats = sum(step.title == query.title for step in self._titles)
            title += f"_{repeats + 1}" if repeats or query.title == "step" else ""
            remark = f"-- {self._remarks[query.title]}\n" if query.title in self._remarks and not repeats else ""
            self._steps.append(f"{remark}{title} AS (\n{indented(body)}\n)")
            self._titles[query] = title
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
        table = f"(VALUES\n{indented(rows)}\n) AS listed({self._list(query.names)})"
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
        order = order if self._fits(order) else "ORDER BY\n" + indented(",\n".join(terms))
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
            bits = (f"{1 << at} * GROUPING({self.name(key)})" for at, key in enumerate(reversed(varying)))
            mask = " + ".join(bit.removeprefix("1 * ") for bit in bits)
        branches = [f"WHEN {number} THEN {sql_literal(name, self.dialect)}" for name, number in masks.items()]
        tag = self._case(f"CASE {mask}", branches)
        items = [f"{tag} AS {self.name(query.tag)}", *self._items({key: column(key) for key in query.keys})]
        listed = [f"({self._list(keys)})" for keys in query.sets.values()]
        sets = ", ".join(listed) if self._fits(", ".join(listed)) else "\n" + indented(",\n".join(listed)) + "\n"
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
    return "SELECT\n" + indented(",\n".join(lines))


def to_sql(query: Query, dialect: Dialect) -> str:
    return StatementWriter(dialect).statement(with_shared_parts(query, dialect))
