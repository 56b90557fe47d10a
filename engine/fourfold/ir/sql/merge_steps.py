"""Make printed SQL easier to read: a step that only passes columns on, or casts them, is merged into the next."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from fourfold.ir.expressions import Cast, Column, Expr, Op, get_operation
from fourfold.ir.queries import DEFAULT_TITLE, Group, Query, Select, map_inputs

_WINDOWS = (Op.SUM_OVER, Op.MAX_OVER, Op.CUMSUM_OVER)
# An expression of more nodes than this is easier to read under a name of its own.
_MAX_INLINED_NODES = 16


def merge_steps(query: Query) -> Query:
    reader_counts = _count_readers(query)

    @cache
    def rewrite(original: Query) -> Query:
        step = map_inputs(original, rewrite)
        is_only_reader = isinstance(original, Select) and reader_counts[original.source] == 1
        match step:
            case Select(Select() as inner) if is_only_reader and _can_merge(inner, step):
                title = inner.title if step.title == DEFAULT_TITLE else step.title
                return Select(inner.source, _inline_columns(inner, step.columns), title=title)
            case Group(Select() as inner) if _is_only_renaming(inner, step.keys):
                return replace(step, source=inner.source, sums=_inline_columns(inner, step.sums))
        return step

    return rewrite(query)


def _count_readers(query: Query) -> Counter[Query]:
    """Count the steps that read each step."""
    counts: Counter[Query] = Counter()

    def visit(step: Query) -> Query:
        counts[step] += 1
        return map_inputs(step, visit) if counts[step] == 1 else step

    visit(query)
    return counts


def _walk(expr: Expr) -> Iterator[Expr]:
    """Yield each node as often as it is written."""
    yield expr
    for arg in expr.args:
        yield from _walk(arg)


def _can_merge(inner: Select, outer: Select) -> bool:
    reads = Counter(node.name for expr in outer.columns.values() for node in _walk(expr) if isinstance(node, Column))
    passed_through = {expr.name for expr in outer.columns.values() if isinstance(expr, Column)}

    def can_inline(name: str, expr: Expr) -> bool:
        if reads[name] == 0 or _is_column_or_cast(expr):
            return True
        return reads[name] == 1 and (name in passed_through or _is_simple(expr))

    return all(can_inline(name, expr) for name, expr in inner.columns.items())


def _is_column_or_cast(expr: Expr) -> bool:
    return isinstance(expr.arg if isinstance(expr, Cast) else expr, Column)


def _is_simple(expr: Expr) -> bool:
    """Whether an expression is short, reads a column and has no window."""
    operations = [get_operation(node) for node in _walk(expr)]
    return len(operations) <= _MAX_INLINED_NODES and Column in operations and set(operations).isdisjoint(_WINDOWS)


def _is_only_renaming(select: Select, keys: Sequence[str]) -> bool:
    """Whether a step computes nothing, and leaves the `keys` their names."""
    inputs = {name: expr.name for name, expr in select.columns.items() if isinstance(expr, Column)}
    return len(inputs) == len(select.columns) and all(inputs[key] == key for key in keys)


def _inline_columns(inner: Select, columns: Mapping[str, Expr]) -> dict[str, Expr]:
    """Rewrite expressions that read `inner` so that they read its source."""
    return {name: expr.replace_columns(inner.columns) for name, expr in columns.items()}
