"""Shorter SQL for an engine: a part that formulas repeat is worked out once, in a step before theirs.

SQL has no variables, so repeats within repeats multiply. Written out in full, a score's bin is half a megabyte.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from itertools import count
from typing import NamedTuple

from fourfold.ir.expressions import Formula, column
from fourfold.ir.queries import Query, Select, with_inputs
from fourfold.ir.sql.dialects import Dialect

# These may leave all but their first argument alone, which is how a formula keeps a cast or a check from failing.
_GUARDS = ("case", "and", "or", "coalesce")
# These fail on no value, so working them out for rows that a guard would have spared does no harm.
_HARMLESS = {"column", "literal", "case", "lt", "add", "subtract", "multiply", "divide", "power", "round"}
# A formula of no more parts than this is cheaper to repeat than to name.
_SMALL = 5


class _Shortened(NamedTuple):
    """A formula that reads its named parts, how many parts it has left, and how many steps must come before it."""

    formula: Formula
    size: int
    steps: int


def _interned(formulas: Mapping[str, Formula]) -> dict[str, Formula]:
    """The same formulas, in which equal parts are one object."""
    known: dict[object, Formula] = {}

    @cache
    def one(part: Formula) -> Formula:
        args = tuple(map(one, part.args))
        return known.setdefault((part.op, repr(part.value), args), Formula(part.op, args, part.value))

    return {name: one(formula) for name, formula in formulas.items()}


def _uses(formulas: Collection[Formula], dialect: Dialect) -> Counter[Formula]:
    """How often each part is written by those that hold it directly."""
    uses = Counter(formulas)
    for part in {part for formula in formulas for part in formula.parts()}:
        for place, arg in enumerate(part.args):
            uses[arg] += 2 if part.op == "bin" else dialect.templates.get(part.op, "").count(f"{{{place}}}") or 1
    return uses


def _is_harmless(formula: Formula) -> bool:
    # Arithmetic whose setting is "integer" can overflow.
    return all(part.op in _HARMLESS and part.value != "integer" for part in formula.parts())


def _in_steps(select: Select, dialect: Dialect) -> Select:
    formulas = _interned(select.columns)
    uses = _uses(formulas.values(), dialect)
    unguarded = {part for formula in formulas.values() for part in formula.parts(_GUARDS)}
    steps: dict[int, dict[str, Formula]] = defaultdict(dict)
    names = (name for number in count(1) if (name := f"ff_part_{number}") not in select.source.names)

    @cache
    def shortened(part: Formula) -> _Shortened:
        args = [shortened(arg) for arg in part.args]
        formula = Formula(part.op, tuple(arg.formula for arg in args), part.value)
        size, before = 1 + sum(arg.size for arg in args), max((arg.steps for arg in args), default=0)
        is_worth_a_name = uses[part] > 1 and size > _SMALL and formula.columns()
        if not is_worth_a_name or not (part in unguarded or _is_harmless(formula)):
            return _Shortened(formula, size, before)
        steps[before][name := next(names)] = formula
        return _Shortened(column(name), 1, before + 1)

    columns, source = {name: shortened(formula).formula for name, formula in formulas.items()}, select.source
    for place in sorted(steps):
        source = source.add(steps[place]).titled("parts")
    return Select(source, columns, title=select.title)


def with_shared_parts(query: Query, dialect: Dialect) -> Query:
    @cache
    def rebuilt(step: Query) -> Query:
        made = with_inputs(step, rebuilt)
        return _in_steps(made, dialect) if isinstance(made, Select) else made

    return rebuilt(query)
