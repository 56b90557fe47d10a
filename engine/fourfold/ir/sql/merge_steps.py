"""Fewer steps for a reader: a step that only passes columns on, or casts them, is folded into the next."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from fourfold.ir.expressions import Formula
from fourfold.ir.queries import Group, Query, Select, with_inputs

_WINDOWS = ("total", "highest", "running")
# A formula of more parts than this is easier to read under a name of its own.
_SMALL = 16


def _parts(formula: Formula) -> Iterator[Formula]:
    yield formula
    for arg in formula.args:
        yield from _parts(arg)


def _can_fold(inner: Select, outer: Select) -> bool:
    reads = Counter(part.value for made in outer.columns.values() for part in _parts(made) if part.op == "column")
    passed = {made.value for made in outer.columns.values() if made.op == "column"}

    def is_foldable(name: str, formula: Formula) -> bool:
        parts = [part.op for part in _parts(formula)]
        if not reads[name] or parts in (["column"], ["cast", "column"]):
            return True
        is_small = len(parts) <= _SMALL and "column" in parts and set(parts).isdisjoint(_WINDOWS)
        return reads[name] == 1 and (name in passed or is_small)

    return all(is_foldable(name, formula) for name, formula in inner.columns.items())


def _through(inner: Select, formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    def swap(part: Formula) -> Formula | None:
        return inner.columns[part.value] if part.op == "column" else None

    return {name: formula.substituted(swap) for name, formula in formulas.items()}


def _folded(inner: Select, outer: Select) -> Select:
    title = inner.title if outer.title == "step" else outer.title
    return Select(inner.source, _through(inner, outer.columns), title=title)


def _only_renames(inner: Select, keys: Sequence[str]) -> bool:
    is_plain = all(formula.op == "column" for formula in inner.columns.values())
    return is_plain and all(inner.columns[key].value == key for key in keys)


def merged(query: Query) -> Query:
    readers: Counter[Query] = Counter()

    def visit(step: Query) -> Query:
        readers[step] += 1
        return with_inputs(step, visit) if readers[step] == 1 else step

    @cache
    def rebuilt(step: Query) -> Query:
        made = with_inputs(step, rebuilt)
        if isinstance(step, Select) and isinstance(made, Select) and isinstance(inner := made.source, Select):
            return _folded(inner, made) if readers[step.source] == 1 and _can_fold(inner, made) else made
        if isinstance(made, Group) and isinstance(inner := made.source, Select) and _only_renames(inner, made.keys):
            return replace(made, source=inner.source, sums=_through(inner, made.sums))
        return made

    visit(query)
    return rebuilt(query)
