"""Metrics of the user's own, which are written `name=FORMULA`, or `name:low=FORMULA` where lower is better."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CELLS, PREFIX, ROW_COUNTS
from fourfold.formulas.metric import Best, Metric
from fourfold.formulas.own_formula import FUNCTIONS, VARIABLES, FormulaError, parse_formula
from fourfold.ir.expressions import Expr
from fourfold.ir.to_polars import to_polars_expr

# Those that `ff.metric` has defined in this process.
REGISTERED: dict[str, Metric] = {}

_DIRECTIONS: dict[str, Best] = {"high": "high", "low": "low", "none": None}
# PostgreSQL cuts a column's name at 63 characters, and some get a prefix.
_NAME = re.compile(r"[a-z][a-z0-9_]{0,39}")
# A name in a formula, and not the e of 1e3.
_WORD = re.compile(r"(?<![\w.])[a-z]\w*")
# What results have beside their keys and metrics.
_RESULT_COLUMNS = {
    *ROW_COUNTS,
    *("n_scored", "n_predicted", "n_with_score", "n_clusters", "slice", "class", "average", "model", "period"),
    *("provisional", "threshold", "reason", "verdict", "metric", "equalized_odds"),
    *("rows", "age_days", "label_age_days"),  # What a gate's guards measure.
}
_RESERVED_ENDINGS = ("_low", "_high", "_min", "_max")

# Unlike confusion matrices, each of which is tried at two sizes. Both are large, so that smoothing has worn off.
_PROBES = ((3, 5, 17, 2), (19, 1, 7, 4), (1, 13, 3, 11), (2, 1, 997, 3))
_PROBE_SIZES = (1e6, 1e9)


def is_definition(text: str) -> bool:
    """Whether the text is meant as `name=FORMULA`. An operating point has its = after an @."""
    head, equals, _ = text.partition("=")
    return bool(equals) and "@" not in head


def define_metric(text: str, defined: Mapping[str, Metric], find_built_in: Callable[[str], Metric | None]) -> Metric:
    """Make the metric of a definition. Its formula may name built-in count metrics, and those in `defined`."""
    head, _, formula = " ".join(text.lower().split()).partition("=")
    name, _, direction = (part.strip() for part in head.partition(":"))

    def write_out(word: re.Match[str]) -> str:
        return f"({defined[word[0]].text.partition('=')[2]})" if word[0] in defined else word[0]

    try:
        _check_name(name, find_built_in)
        if direction and direction not in _DIRECTIONS:
            raise FormulaError(f"Say which is better with {name}:high, {name}:low or {name}:none.")
        return _build_metric(name, direction, _WORD.sub(write_out, formula.strip()), find_built_in)
    except FormulaError as error:
        raise FourfoldError(f"Cannot define the metric {text!r}. {error}", option="metrics", value=text) from None


def _check_name(name: str, find_built_in: Callable[[str], Metric | None]) -> None:
    if not _NAME.fullmatch(name):
        raise FormulaError("Start with a name of up to 40 letters, digits and underscores, as in profit=100*tp-5*fp.")
    if find_built_in(name):
        raise FormulaError(f"{name} is a metric already. Choose another name, such as my_{name}.")
    if name in _RESULT_COLUMNS or name in VARIABLES or name in FUNCTIONS:
        raise FormulaError(f"{name} names a column of results, or a part of formulas. Choose another name.")
    if name.startswith(PREFIX) or name.endswith(_RESERVED_ENDINGS):
        raise FormulaError(f"A name may not start with {PREFIX}, or end in {', '.join(_RESERVED_ENDINGS)}.")


@lru_cache(maxsize=256)
def _build_metric(name: str, direction: str, formula: str, find_built_in: Callable[[str], Metric | None]) -> Metric:
    expr, low, high = parse_formula(formula, find_built_in)
    own_direction = "low" if _grows_with_errors(expr) else "high"
    direction = direction or own_direction
    suffix = "" if direction == own_direction == "high" else f":{direction}"
    is_total = _depends_on_size(expr)
    return Metric(
        name=name,
        formula=lambda cells: expr.replace_columns(cells._asdict()),
        best=_DIRECTIONS[direction],
        reading=f"{name} is {{value}}.",
        undefined="there are no rows, or its formula divides by 0 or has no value",
        range=(low, high),
        is_total=is_total,
        size_free_form=f"{name}_per_row{suffix}=({formula})/n" if is_total else None,
        definition=f"{name}{suffix}={formula}",
    )


def _depends_on_size(expr: Expr) -> bool:
    """Whether the value changes with the number of rows, when each cell keeps its share of them."""
    values = _evaluate(expr, [[size * cell for cell in probe] for probe in _PROBES for size in _PROBE_SIZES])
    return any(
        small is not None and large is not None and not math.isclose(small, large, rel_tol=0.01, abs_tol=1e-12)
        for small, large in zip(values[::2], values[1::2], strict=True)
    )


def _grows_with_errors(expr: Expr) -> bool:
    """Whether getting a row wrong raises the value somewhere, and lowers it nowhere."""
    more_misses = [(tp - 0.5, fp, tn, fn + 0.5) for tp, fp, tn, fn in _PROBES]
    more_false_alarms = [(tp, fp + 0.5, tn - 0.5, fn) for tp, fp, tn, fn in _PROBES]
    values = _evaluate(expr, [[100.0 * cell for cell in row] for row in (*_PROBES, *more_misses, *more_false_alarms)])
    pairs = zip(values[: len(_PROBES)] * 2, values[len(_PROBES) :], strict=True)
    rises = [new > old for old, new in pairs if old is not None and new is not None and not math.isclose(old, new)]
    return bool(rises) and all(rises)


def _evaluate(expr: Expr, rows: list[list[float]]) -> list[float | None]:
    return pl.DataFrame(rows, CELLS, orient="row").select(to_polars_expr(expr)).to_series().to_list()
