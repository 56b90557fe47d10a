"""The dbt macros of the four cells and of each metric that needs no ranking."""

from collections.abc import Iterator

from fourfold.analysis.sql.macros.dbt.writing import fill, jinja, write, write_macro
from fourfold.analysis.sql.macros.definitions import (
    BAD_BETA,
    CELL_MEANINGS,
    FBETA,
    INTERVAL,
    OF_COUNTS,
    apply_to_cells,
    apply_to_one_bin,
    describe_metric,
    list_metrics,
    list_names,
    list_score_terms,
)
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.columns import CELLS
from fourfold.formulas.label_free import prediction_conditions
from fourfold.formulas.metric import Cells, Metric, Predictions
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.ir.expressions import Expr, case

_WEIGHTS = "weight=none, count=none"
_CELL_NAMES = ", ".join(CELLS)
_CELLS = Cells(*map(jinja, CELLS))
_TO_DOUBLES = f"{_CELL_NAMES} = fourfold._doubles([{_CELL_NAMES}])"
_PROBLEM = "fourfold._find_problem(label, prediction, weight, count)"
_AMOUNT = jinja("fourfold._amount(weight, count)")
_INTERVAL_OPTIONS = f"level={DEFAULT_LEVEL}, bound=none, name=none"

_HELPERS = """\
{% macro _doubles(values) -%}
    {%- set doubles = [] -%}
    {%- for value in values %}{% do doubles.append(fourfold._double(value)) %}{% endfor -%}
    {{ return(doubles) }}
{%- endmacro %}

{# The aggregates that sum an amount in tp, fp, tn and fn. #}
{% macro _sum_cells(label, prediction, amount) -%}
    {%- set positive, negative = fourfold._is_positive(label), fourfold._is_negative(label) -%}
    {%- set flagged, unflagged = fourfold._is_positive(prediction), fourfold._is_negative(prediction) -%}
    {%- set cells = [] -%}
    {%- set pairs = [(positive, flagged), (negative, flagged), (negative, unflagged), (positive, unflagged)] -%}
    {%- for actual, predicted in pairs -%}
        {%- set cell %}$cell{% endset -%}
        {%- do cells.append(cell) -%}
    {%- endfor -%}
    {{ return(cells) }}
{%- endmacro %}

{% macro _cell(index, label, prediction, weight, count) -%}
    {%- set cell = fourfold._sum_cells(label, prediction, fourfold._amount(weight, count))[index] -%}
    {%- set sql_type = dbt.type_bigint() if weight is none else fourfold.type_double() -%}
    CAST({{ fourfold._unless($problem, cell) }} AS {{ sql_type }})
{%- endmacro %}

{% macro _metric_of_rows(formula, label, prediction, weight, count, beta=[]) -%}
    {%- set cells = fourfold._sum_cells(label, prediction, fourfold._amount(weight, count)) -%}
    {{ fourfold._unless($problem, formula(*(cells + beta))) }}
{%- endmacro %}

{% macro _beta_squared(beta) -%}
    {%- if beta is not number or not 0 <= beta < 1e150 -%}
        {{ exceptions.raise_compiler_error("$bad_beta It is " ~ beta ~ ".") }}
    {%- endif -%}
    {{ fourfold._double(beta * beta) }}
{%- endmacro %}
"""


def write_metric_macros() -> Iterator[str]:
    cell = jinja("amount").sum(jinja("actual") & jinja("predicted"))
    yield fill(_HELPERS, cell=cell, problem=_PROBLEM, bad_beta=BAD_BETA)
    for index, name in enumerate(CELLS):
        call = f"{{{{ fourfold._cell({index}, label, prediction, weight, count) }}}}"
        yield write_macro(f"{name}(label, prediction, {_WEIGHTS})", call, CELL_MEANINGS[name])

    formula = fbeta(_CELLS, jinja("fourfold._beta_squared(beta)"))
    yield from _write_count_metric("fbeta", formula, f"{FBETA}{{}}.", has_beta=True)
    for metric in list_metrics("count"):
        for name in list_names(metric):
            is_alias = name != metric.name
            formula = jinja(f"fourfold.{metric.name}_counts({_CELL_NAMES})") if is_alias else metric.formula(_CELLS)
            yield from _write_count_metric(name, formula, describe_metric(metric, "{}"), is_alias=is_alias)
    for metric in list_metrics("probability", "score", "prediction"):
        for name in list_names(metric):
            yield from _write_sum_metric(name, metric)


def _write_count_metric(
    name: str, formula: Expr, comment: str, *, has_beta: bool = False, is_alias: bool = False
) -> Iterator[str]:
    """Every form of a metric. The comment has {} for the form."""
    beta, passed = (", beta", ", beta=[beta]") if has_beta else ("", "")
    assignments = [] if is_alias else [_TO_DOUBLES]
    yield write_macro(f"{name}_counts({_CELL_NAMES}{beta})", formula, comment.replace("{}", OF_COUNTS), *assignments)
    of_rows = f"fourfold._metric_of_rows(fourfold.{name}_counts, label, prediction, weight, count{passed})"
    yield write_macro(f"{name}(label, prediction{beta}, {_WEIGHTS})", write(jinja(of_rows)), comment.replace("{}", ""))

    options = f"level, bound, name{passed}"
    yield write_macro(
        f"{name}_ci_counts({_CELL_NAMES}{beta}, {_INTERVAL_OPTIONS})",
        write(jinja(f'fourfold._interval_of_counts("{name}", [{_CELL_NAMES}], {options})')),
        comment.replace("{}", INTERVAL + OF_COUNTS),
    )
    yield write_macro(
        f"{name}_ci(label, prediction{beta}, {_INTERVAL_OPTIONS}, {_WEIGHTS})",
        write(jinja(f'fourfold._interval_of_rows("{name}", label, prediction, weight, count, {options})')),
        comment.replace("{}", INTERVAL),
    )


def _read_class(argument: str) -> Expr:
    is_positive = jinja(f"fourfold._is_positive({argument})")
    is_negative = jinja(f"fourfold._is_negative({argument})")
    return case((is_positive, 1), (is_negative, 0)).eq(1)


def _write_sum_metric(name: str, metric: Metric) -> Iterator[str]:
    """A mean loss, or a metric that counts every row. As in DuckDB, that may be given a label, which it ignores."""
    argument = "prediction" if metric.family == "prediction" else "score"
    parameters, assignments = "label, score", []
    if not metric.needs_label:
        parameters = f"label=none, {argument}=none"
        assignments = [f"{argument} = label if {argument} is none else {argument}"]
    if metric.family == "prediction":
        checked = "prediction=prediction"
        value = metric.formula(Predictions(*map(_AMOUNT.sum, prediction_conditions(_read_class("prediction")))))
    else:
        checked = "label=label, probability=score" if metric.needs_label else "probability=score"
        actual = _read_class("label") if metric.needs_label else None
        terms = list_score_terms(actual, jinja("fourfold._probability(score)"), _AMOUNT)
        value = apply_to_one_bin(metric, {sum_name: term.sum() for sum_name, term in terms.items()})
    problem = jinja(f"fourfold._find_problem({checked}, weight=weight, count=count)")
    body = problem.cast("float64").coalesce(value)
    yield write_macro(f"{name}({parameters}, {_WEIGHTS})", body, describe_metric(metric), *assignments)
    if metric.reads_flags:
        comment = describe_metric(metric, f"{OF_COUNTS}, and of their rows alone")
        yield write_macro(f"{name}_counts({_CELL_NAMES})", apply_to_cells(metric, _CELLS), comment, _TO_DOUBLES)
