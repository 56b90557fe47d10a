"""The dbt macros behind every interval, and what they need to know of each metric.

They pass a slice around as `sums`: the SQL of its four cells, then of their sums of squared weights if it has weights.
"""

import math
from collections.abc import Iterator

from fourfold.analysis.sql.macros.dbt.writing import fill, jinja, write, write_macro
from fourfold.analysis.sql.macros.definitions import (
    BAD_COUNTS,
    BAD_LEVEL,
    list_metrics,
    list_names,
    list_typical_weights,
)
from fourfold.binding.weights import is_valid_count
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.columns import CELLS
from fourfold.formulas.intervals import WeightedCell, combine_changes, wilson_interval
from fourfold.formulas.metric import Cells, Metric
from fourfold.ir.expressions import Expr, when

_TEMPLATE = """\
{# For each count metric: its range, its better direction, the cells that it reads and, if it is a proportion, those
   that are its successes and its trials. #}
{% macro _describe(metric) -%}
    {%- set metrics = {
$metrics
    } -%}
    {%- if metric not in metrics -%}
        {{ exceptions.raise_compiler_error("There is no count metric " ~ metric ~ ". Use " ~ metrics | join(", ")) }}
    {%- endif -%}
    {{ return(metrics[metric]) }}
{%- endmacro %}

{# 1.96 for 0.95. Jinja has no logarithm, so this is Newton's method on the series for the normal distribution. #}
{% macro _z(level) -%}
    {%- if level is not number or not 0 < level < 1 -%}
        {{ exceptions.raise_compiler_error("$bad_level It is " ~ level ~ ".") }}
    {%- endif -%}
    {%- set it = namespace(z=0.0) -%}
    {%- for step in range(30) -%}
        {%- set it.term = it.z -%}
        {%- set it.series = it.z -%}
        {%- for odd in range(3, 200, 2) -%}
            {%- set it.term = it.term * it.z * it.z / odd -%}
            {%- set it.series = it.series + it.term -%}
        {%- endfor -%}
        {%- set density = $e ** (-it.z * it.z / 2) / $root_two_pi -%}
        {%- set it.z = it.z + level / 2 / density - it.series -%}
    {%- endfor -%}
    {{ fourfold._double("%.17e" | format(it.z)) }}
{%- endmacro %}

{# The SQL of an interval's two ends. A proportion of unweighted rows gets Wilson's, and others the cell rule's. #}
{% macro _interval(metric, sums, z, beta) -%}
    {%- set about = fourfold._describe(metric) -%}
    {%- if about.trials and sums | length == 4 -%}
        {%- set successes, trials = fourfold._add(sums, about.successes), fourfold._add(sums, about.trials) -%}
        {{ return([fourfold._wilson_low(successes, trials, z), fourfold._wilson_high(successes, trials, z)]) }}
    {%- endif -%}
    {{ return(fourfold._cell_rule(metric, sums, sums, z, beta)) }}
{%- endmacro %}

{# Each cell in turn moves to its Poisson limits, and the changes add in quadrature. `total` sums all the slices. #}
{% macro _cell_rule(metric, sums, total, z, beta=[]) -%}
    {%- set about = fourfold._describe(metric) -%}
    {%- set formula = fourfold[metric ~ "_counts"] -%}
    {%- set value = formula(*(sums[:4] + beta)) -%}
    {%- set decreases, increases = [], [] -%}
    {%- for index in about.cells -%}
        {%- set cell = sums[index] -%}
        {%- if sums | length == 4 -%}
            {%- set upper = fourfold._upper_limit(cell, cell, 1, z) -%}
        {%- else -%}
            {%- set unit = fourfold._typical_weight(index, sums, total) -%}
            {%- set upper = fourfold._upper_limit(cell, sums[index + 4], unit, z) -%}
        {%- endif -%}
        {%- set lower = fourfold._lower_limit(cell, upper) -%}
        {%- set at_upper = formula(*(sums[:index] + [upper] + sums[index + 1:4] + beta)) -%}
        {%- set at_lower = formula(*(sums[:index] + [lower] + sums[index + 1:4] + beta)) -%}
        {%- do decreases.append(fourfold._squared_decrease(value, at_upper, at_lower)) -%}
        {%- do increases.append(fourfold._squared_increase(value, at_upper, at_lower)) -%}
    {%- endfor -%}
    {%- set ends = [] -%}
    {%- set sides = [("-", decreases, "greatest", about.low), ("+", increases, "least", about.high)] -%}
    {%- for sign, squares, clip, limit in sides -%}
        {%- set moved = value ~ " " ~ sign ~ " sqrt(" ~ squares | join(" + ") ~ ")" -%}
        {%- set clipped = moved if limit is none else clip ~ "(" ~ moved ~ ", " ~ limit ~ ")" -%}
        {%- do ends.append("CASE WHEN " ~ value ~ " IS NOT NULL THEN " ~ clipped ~ " END") -%}
    {%- endfor -%}
    {{ return(ends) }}
{%- endmacro %}

{% macro _add(sums, indices) -%}
    ({% for index in indices %}{{ sums[index] }}{{ " + " if not loop.last }}{% endfor %})
{%- endmacro %}

{# What one more row in a cell would weigh. #}
{% macro _typical_weight(index, sums, total) -%}
$typical_weights
{%- endmacro %}

{# Two columns, NAME_low and NAME_high, or the expression of one `bound`. #}
{% macro _print_interval(metric, sums, problem, level, bound, name, beta) -%}
    {%- if bound not in (none, "low", "high") -%}
        {{ exceptions.raise_compiler_error("bound is low or high, not " ~ bound ~ ".") }}
    {%- endif -%}
    {%- set low, high = fourfold._interval(metric, sums, fourfold._z(level), beta) -%}
    {%- if bound -%}
        {{ fourfold._unless(problem, low if bound == "low" else high) }}
    {%- else -%}
        {{ fourfold._unless(problem, low) }} AS {{ name or metric }}_low,
        {{ fourfold._unless(problem, high) }} AS {{ name or metric }}_high
    {%- endif -%}
{%- endmacro %}

{% macro _interval_of_counts(metric, cells, level, bound, name, beta=[]) -%}
    {%- set sums = fourfold._doubles(cells) -%}
    {%- set problem -%}
        coalesce({% for cell in sums %}{{ fourfold._find_cell_problem(cell) }}, {% endfor %}NULL)
    {%- endset -%}
    {{ fourfold._print_interval(metric, sums, problem, level, bound, name, beta) }}
{%- endmacro %}

{% macro _interval_of_rows(metric, label, prediction, weight, count, level, bound, name, beta=[]) -%}
    {%- set amount = fourfold._amount(weight, count) -%}
    {%- set sums = fourfold._sum_cells(label, prediction, amount) -%}
    {%- if weight is not none -%}
        {%- do sums.extend(fourfold._sum_cells(label, prediction, amount ~ " * " ~ fourfold._double(weight))) -%}
    {%- endif -%}
    {%- set problem = fourfold._find_problem(label, prediction, weight, count) -%}
    {{ fourfold._print_interval(metric, sums, problem, level, bound, name, beta) }}
{%- endmacro %}
"""


def write_interval_macros() -> Iterator[str]:
    named = {name: metric for metric in list_metrics("count") for name in list_names(metric)}
    named["fbeta"] = CATALOGUE["f1"]
    yield fill(
        _TEMPLATE,
        metrics="\n".join(f"        {name!r}: {_describe(metric)}," for name, metric in named.items()),
        typical_weights=_write_typical_weights(),
        bad_level=BAD_LEVEL,
        e=math.e,
        root_two_pi=math.sqrt(math.tau),
    )

    z, weight = jinja("z"), jinja("weight")
    for end, expr in wilson_interval(jinja("successes"), jinja("trials"), z)._asdict().items():
        yield write_macro(f"_wilson_{end}(successes, trials, z)", expr)
    cell = WeightedCell(weight, jinja("squares"), jinja("unit"))
    yield write_macro("_upper_limit(weight, squares, unit, z)", cell.upper_limit(z))
    yield write_macro("_lower_limit(weight, upper)", cell.lower_limit(jinja("upper")))

    # Some warehouses' least and greatest give NULL if any argument is NULL.
    changes = [(jinja(moved) - jinja("value")).coalesce(0.0) for moved in ("at_upper", "at_lower")]
    for direction, margin in zip(("decrease", "increase"), combine_changes([changes]), strict=True):
        (square,) = margin.args
        yield write_macro(f"_squared_{direction}(value, at_upper, at_lower)", square)

    count = jinja("cell")
    message = count.cast("text").concat(f" is no count. {BAD_COUNTS}")
    yield write_macro("_find_cell_problem(cell)", when(~is_valid_count(count), message))


def _describe(metric: Metric) -> str:
    def list_cells(expr: Expr) -> list[int]:
        return [index for index, cell in enumerate(CELLS) if cell in expr.columns()]

    low, high = (end if math.isfinite(end) else None for end in metric.range)
    about = {"low": low, "high": high, "best": metric.best, "cells": list_cells(metric.formula(Cells.named()))}
    if proportion := metric.proportion(Cells.named()):
        about |= {name: list_cells(expr) for name, expr in proportion._asdict().items()}
    return repr(about)


def _write_typical_weights() -> str:
    own, total = ([jinja(f"{name}[{index}]") for index in range(8)] for name in ("sums", "total"))
    units = list_typical_weights(own, total)
    return "\n".join(f"    {{%- if index == {index} %}}{write(unit)}{{% endif -%}}" for index, unit in enumerate(units))
