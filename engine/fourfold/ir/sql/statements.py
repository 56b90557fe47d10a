"""The compiler from a query to one SQL statement, in which each step is a common table expression (CTE)."""

import math
from collections.abc import Iterable, Mapping, Sequence

from fourfold.ir.expressions import Column, Expr, column
from fourfold.ir.queries import (
    DEFAULT_TITLE,
    SHARED_TITLE,
    Explode,
    Filter,
    Frame,
    Group,
    GroupSets,
    Join,
    Order,
    Query,
    Relation,
    Select,
    Union,
)
from fourfold.ir.sql.common_subexpressions import extract_common_subexpressions
from fourfold.ir.sql.dialects import Dialect
from fourfold.ir.sql.expression_writer import ExpressionWriter, indent_sql, sql_literal
from fourfold.ir.to_polars import DTYPES

_SELECT_WIDTH = 100
# A step that keeps more of its input's columns than this writes them as `*`.
_MAX_LISTED_COLUMNS = 3


def to_sql(query: Query, dialect: Dialect) -> str:
    """Compile a query for an engine to run."""
    return StatementWriter(dialect).statement(extract_common_subexpressions(query, dialect))


class StatementWriter(ExpressionWriter):
    """Writes one statement. `comments` maps a title to the comment above the first step that has that title."""

    def __init__(self, dialect: Dialect, width: float = math.inf, comments: Mapping[str, str] | None = None) -> None:
        super().__init__(dialect, width=width)
        self._comments = comments or {}
        self._ctes: list[str] = []
        self._cte_names: dict[Query, str] = {}

    def statement(self, query: Query) -> str:
        # The result's columns are named first, so that a clash alters some other column's name.
        for name in query.names:
            self.name(name)
        body = self._write_query(query)
        if not self._ctes:
            return body
        return "WITH\n" + ",\n".join(self._ctes) + f"\n{body}"

    def _add_cte(self, query: Query) -> str:
        """Write a step as a CTE, unless it has been written, and return the CTE's name."""
        if query in self._cte_names:
            return self._cte_names[query]
        body = self._write_query(query)
        if query.title == SHARED_TITLE and self.dialect.inlining_barrier:
            body += f"\n{self.dialect.inlining_barrier}"
        number = 1 + sum(step.title == query.title for step in self._cte_names)
        name = f"ff_{query.title}"
        if number > 1 or query.title == DEFAULT_TITLE:
            name += f"_{number}"
        cte = f"{name} AS (\n{indent_sql(body)}\n)"
        if number == 1 and query.title in self._comments:
            cte = f"-- {self._comments[query.title]}\n{cte}"
        self._ctes.append(cte)
        self._cte_names[query] = name
        return name

    def _write_query(self, query: Query) -> str:
        match query:
            case Relation():
                return self._write_relation(query)
            case Frame():
                return self._write_values(query)
            case Select():
                return self._write_select(query)
            case Filter():
                return self._write_select_all(query)
            case Explode():
                return self._write_explode(query)
            case Group():
                return self._write_group(query)
            case GroupSets():
                return self._write_group_sets(query)
            case Join():
                return self._write_join(query)
            case Union():
                return "\nUNION ALL\n".join(self._write_query(part) for part in query.parts)
            case Order():
                return self._write_order(query)
        raise TypeError(f"SQL cannot run a {type(query).__name__}")

    # Clauses

    def _write_from(self, source: Query) -> str:
        if isinstance(source, Filter):
            return f"FROM {self._write_table(source.source)}\nWHERE {self.write(source.condition)}"
        return f"FROM {self._write_table(source)}"

    def _write_table(self, source: Query) -> str:
        if isinstance(source, Relation) and self._can_read_directly(source):
            return source.sql
        return self._add_cte(source)

    def _can_read_directly(self, relation: Relation) -> bool:
        """A relation that filters nothing and renames nothing needs no CTE."""
        return relation.where_sql is None and all(sql == self.name(name) for name, sql in relation.columns.items())

    def _write_items(self, columns: Mapping[str, Expr]) -> list[str]:
        return self._add_aliases({name: self.write(expr) for name, expr in columns.items()})

    def _add_aliases(self, columns: Mapping[str, str]) -> list[str]:
        return [sql if sql == self.name(name) else f"{sql} AS {self.name(name)}" for name, sql in columns.items()]

    def _write_names(self, names: Iterable[str]) -> str:
        return ", ".join(map(self.name, names))

    # Steps

    def _write_relation(self, relation: Relation) -> str:
        items = self._add_aliases(relation.columns) or ["1 AS ff_row"]
        sql = f"{_layout_select(items)}\nFROM {relation.sql}"
        return sql if relation.where_sql is None else f"{sql}\nWHERE {relation.where_sql}"

    def _write_values(self, query: Frame) -> str:
        frame = query.frame.collect()
        # VALUES cannot be empty, so a frame with no rows is one row of nulls that is filtered out.
        rows = frame.rows() or [(None,) * frame.width]
        values = ",\n".join(f"({sql_literal(row, self.dialect)})" for row in rows)
        table = f"(VALUES\n{indent_sql(values)}\n) AS listed({self._write_names(query.names)})"
        # A column of nulls, or of short numbers, would not get its type from its values.
        data_types = {dtype: data_type for data_type, dtype in DTYPES.items()}
        columns = {
            name: column(name).cast(data_types[dtype]) if dtype in data_types else column(name)
            for name, dtype in frame.schema.items()
        }
        sql = f"{_layout_select(self._write_items(columns))}\nFROM {table}"
        return f"{sql}\nWHERE FALSE" if frame.is_empty() else sql

    def _write_select(self, query: Select) -> str:
        items = self._write_items(query.columns)
        inputs = [self.name(name) for name in query.source.names]
        keeps_all_inputs = items[: len(inputs)] == inputs and isinstance(query.source, Select | Group | GroupSets)
        if keeps_all_inputs and len(inputs) > _MAX_LISTED_COLUMNS:
            items = ["*", *items[len(inputs) :]]
        return f"{_layout_select(items)}\n{self._write_from(query.source)}"

    def _write_select_all(self, source: Query) -> str:
        items = [self.name(name) for name in source.names]
        return f"{_layout_select(items)}\n{self._write_from(source)}"

    def _write_explode(self, query: Explode) -> str:
        columns = {name: self.name(name) for name in query.names}
        columns[query.name] = self.dialect.explode.format(columns[query.name])
        return f"{_layout_select(self._add_aliases(columns))}\n{self._write_from(query.source)}"

    def _write_group(self, query: Group) -> str:
        items = [*map(self.name, query.keys), *self._write_items(query.sums)]
        sql = f"{_layout_select(items)}\n{self._write_from(query.source)}"
        return f"{sql}\nGROUP BY {self._write_names(query.keys)}" if query.keys else sql

    def _write_group_sets(self, query: GroupSets) -> str:
        tag = f"{self._write_grouping_name(query)} AS {self.name(query.tag)}"
        items = [tag, *map(self.name, query.keys), *self._write_items(query.sums)]
        sets = [f"({self._write_names(keys)})" for keys in query.sets.values()]
        sets_sql = ", ".join(sets)
        if not self._fits(sets_sql):
            sets_sql = "\n" + indent_sql(",\n".join(sets)) + "\n"
        return f"{_layout_select(items)}\n{self._write_from(query.source)}\nGROUP BY GROUPING SETS ({sets_sql})"

    def _write_grouping_name(self, query: GroupSets) -> str:
        """Write the name of a row's grouping set. GROUPING() sets a bit for each key that the set leaves out."""
        optional_keys = [key for key in query.keys if any(key not in keys for keys in query.sets.values())]
        bits = {key: 1 << index for index, key in enumerate(reversed(optional_keys))}
        if self.dialect.has_grouping_mask:
            mask = f"GROUPING({self._write_names(optional_keys)})"
        else:
            terms = [f"{bit} * GROUPING({self.name(key)})".removeprefix("1 * ") for key, bit in bits.items()]
            mask = " + ".join(terms)
        clauses = []
        for name, keys in query.sets.items():
            left_out = sum(bit for key, bit in bits.items() if key not in keys)
            clauses.append(f"WHEN {left_out} THEN {sql_literal(name, self.dialect)}")
        return self._layout_case(f"CASE {mask}", clauses)

    def _write_join(self, query: Join) -> str:
        left_names = query.left.names
        items = [f"{'l' if name in left_names else 'r'}.{self.name(name)}" for name in query.names]
        conditions = [self.dialect.join_condition.format(f"l.{key}", f"r.{key}") for key in map(self.name, query.on)]
        on = "\n    AND ".join(conditions) or "TRUE"
        left, right = self._add_cte(query.left), self._add_cte(query.right)
        return f"{_layout_select(items)}\nFROM {left} AS l\n{query.how.upper()} JOIN {right} AS r ON {on}"

    def _write_order(self, query: Order) -> str:
        source = query.source
        sort_keys = [key for key, _ in query.by]
        if isinstance(source, Select) and _can_sort_by_inputs(source, sort_keys):
            clauses = [self._write_select(source)]
            sort_keys = [key.replace_columns(source.columns) for key in sort_keys]
        else:
            clauses = [self._write_select_all(source)]
        if sort_keys:
            clauses.append(self._write_order_by(sort_keys, [is_descending for _, is_descending in query.by]))
        if query.top is not None:
            clauses.append(f"LIMIT {query.top}")
        return "\n".join(clauses)

    def _write_order_by(self, sort_keys: Sequence[Expr], descending: Sequence[bool]) -> str:
        terms = []
        for key, is_descending in zip(sort_keys, descending, strict=True):
            direction = " DESC" if is_descending else ""
            terms.append(f"{self.write(key)}{direction} NULLS LAST")
        line = "ORDER BY " + ", ".join(terms)
        return line if self._fits(line) else "ORDER BY\n" + indent_sql(",\n".join(terms))


def _can_sort_by_inputs(select: Select, sort_keys: Iterable[Expr]) -> bool:
    """Whether ORDER BY can be added to a SELECT, and name its input columns without ambiguity.

    Inside an ORDER BY expression, databases differ on whether a name is the input's or the output's.
    """

    def is_unambiguous(output: str) -> bool:
        expr = select.columns[output]
        return isinstance(expr, Column) and (expr.name == output or expr.name not in select.columns)

    return bool(select.columns) and all(is_unambiguous(name) for key in sort_keys for name in key.columns())


def _layout_select(items: Sequence[str]) -> str:
    """Lay out a select list. If it is long, each computed column gets a line, and plain columns share lines."""
    single_line = "SELECT " + ", ".join(items)
    if len(single_line) <= _SELECT_WIDTH:
        return single_line
    lines: list[str] = []
    for item in items:
        if lines and " AS " not in item + lines[-1] and len(f"    {lines[-1]}{item}") < _SELECT_WIDTH:
            lines[-1] += f", {item}"
        else:
            lines.append(item)
    return "SELECT\n" + indent_sql(",\n".join(lines))
