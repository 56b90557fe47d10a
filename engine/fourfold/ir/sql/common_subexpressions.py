"""Common subexpression elimination: what a SELECT repeats is computed once, in an earlier step.

SQL has no variables, so repeats within repeats multiply. Written out in full, a score's bin is half a megabyte.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from functools import cache
from itertools import count
from typing import NamedTuple

from fourfold.ir.expressions import (
    Arithmetic,
    ArithmeticOp,
    BinIndex,
    Case,
    Column,
    CompareOp,
    Expr,
    Literal,
    Op,
    Operation,
    column,
    get_operation,
)
from fourfold.ir.queries import Query, Select, map_inputs
from fourfold.ir.sql.dialects import Dialect

# These may evaluate only their first argument, which is how an expression keeps a cast or a check from failing.
_SHORT_CIRCUITING: set[Operation] = {Case, Op.AND, Op.OR, Op.COALESCE}
# These fail on no value, so it is safe to compute them for rows that would have been short-circuited.
_NEVER_FAILING: set[Operation] = {
    Column,
    Literal,
    Case,
    CompareOp.LT,
    ArithmeticOp.ADD,
    ArithmeticOp.SUBTRACT,
    ArithmeticOp.MULTIPLY,
    ArithmeticOp.DIVIDE,
    Op.POW,
    Op.ROUND,
}
# An expression of no more nodes than this is cheaper to repeat than to name.
_MAX_REPEATED_NODES = 5


class _Rewritten(NamedTuple):
    """An expression that reads its common subexpressions from columns."""

    expr: Expr
    node_count: int
    steps_before: int  # How many steps it takes to compute those columns.


def extract_common_subexpressions(query: Query, dialect: Dialect) -> Query:
    @cache
    def rewrite(step: Query) -> Query:
        step = map_inputs(step, rewrite)
        return _split_select(step, dialect) if isinstance(step, Select) else step

    return rewrite(query)


def _split_select(select: Select, dialect: Dialect) -> Select:
    """Move a SELECT's common subexpressions into steps before it."""
    columns = _intern_nodes(select.columns)
    uses = _count_uses(columns.values(), dialect)
    always_evaluated = _find_always_evaluated(columns.values())
    steps: dict[int, dict[str, Expr]] = defaultdict(dict)
    numbered_names = (f"ff_common_{number}" for number in count(1))
    free_names = (name for name in numbered_names if name not in select.source.names)

    @cache
    def rewrite(node: Expr) -> _Rewritten:
        args = [rewrite(arg) for arg in node.args]
        expr = node.with_args([arg.expr for arg in args])
        node_count = 1 + sum(arg.node_count for arg in args)
        steps_before = max((arg.steps_before for arg in args), default=0)
        is_worth_naming = uses[node] > 1 and node_count > _MAX_REPEATED_NODES and bool(expr.columns())
        if is_worth_naming and (node in always_evaluated or not _can_fail(expr)):
            name = next(free_names)
            steps[steps_before][name] = expr
            return _Rewritten(column(name), 1, steps_before + 1)
        return _Rewritten(expr, node_count, steps_before)

    rewritten = {name: rewrite(expr).expr for name, expr in columns.items()}
    source = select.source
    for index in sorted(steps):
        source = source.add(steps[index]).with_title("subexpressions")
    return Select(source, rewritten, title=select.title)


def _intern_nodes(columns: Mapping[str, Expr]) -> dict[str, Expr]:
    """Rebuild the expressions so that equal subexpressions are one object."""
    interned: dict[object, Expr] = {}

    @cache
    def intern(node: Expr) -> Expr:
        args = tuple(map(intern, node.args))
        # The parameters are compared as text, which tells 1 from 1.0 and True.
        key = (get_operation(node), repr(node.parameters), args)
        if key not in interned:
            interned[key] = node.with_args(args)
        return interned[key]

    return {name: intern(expr) for name, expr in columns.items()}


def _count_uses(roots: Collection[Expr], dialect: Dialect) -> Counter[Expr]:
    """Count how often each node is written by its parents. A template may repeat its argument."""
    uses = Counter(roots)
    for node in {node for root in roots for node in root.nodes()}:
        if isinstance(node, BinIndex):
            uses[node.arg] += 2  # At least: it is written once for each edge.
            continue
        template = dialect.find_template(node) or ""
        for index, arg in enumerate(node.args):
            uses[arg] += max(template.count(f"{{{index}}}"), 1)
    return uses


def _find_always_evaluated(roots: Collection[Expr]) -> set[Expr]:
    """Find the nodes that are evaluated on every row."""
    found: set[Expr] = set()
    pending = list(roots)
    while pending:
        node = pending.pop()
        if node not in found:
            found.add(node)
            pending += node.args[:1] if get_operation(node) in _SHORT_CIRCUITING else node.args
    return found


def _can_fail(expr: Expr) -> bool:
    return any(
        get_operation(node) not in _NEVER_FAILING or (isinstance(node, Arithmetic) and node.checks_overflow)
        for node in expr.nodes()
    )
