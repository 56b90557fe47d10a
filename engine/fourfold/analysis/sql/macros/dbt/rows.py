"""The dbt macros that read and check a row's label, prediction, score and weight.

Standard SQL cannot ask for a value's type or raise an error. So a value is read as text, and a group's first problem
is a message, which fails the query when it is cast to a number.
"""

from collections.abc import Callable, Collection, Iterator

from fourfold.analysis.sql.macros.dbt.writing import fill, jinja, write_macro
from fourfold.analysis.sql.macros.definitions import (
    AMBIGUOUS_LABELS,
    AMBIGUOUS_PREDICTIONS,
    BAD_CLASS,
    BAD_PROBABILITY,
    FLAG_MEANING,
)
from fourfold.binding.labels import AMBIGUOUS_WORDS, BOOLEAN_WORDS, FALSE_WORDS, TRUE_WORDS, normalize_label
from fourfold.binding.resolver import TypedExpr
from fourfold.binding.text.text_column import MISSING_WORDS
from fourfold.binding.thresholds import meets_threshold
from fourfold.binding.weights import COUNT_RULE, WEIGHT_RULE, is_valid_count, is_valid_weight
from fourfold.formulas.probability import clip_probability, is_probability
from fourfold.ir.expressions import Expr, all_of, case, literal, when

_VALUE = jinja("value")
_WORD = jinja("fourfold._word(value)")
_MISSING_CLASSES = ("", "nan")
_COMPARE_FIRST = ". Compare it first, as in label = 1, or use fourfold.flag. If it means missing, use nullif."

_TYPES = """\
{# The name of a 64-bit float. dbt.type_float() has only 32 bits in DuckDB. #}
{% macro type_double() -%}
    {{ adapter.dispatch("type_double", "fourfold")() }}
{%- endmacro %}

{% macro default__type_double() %}DOUBLE PRECISION{% endmacro %}
{% macro bigquery__type_double() %}FLOAT64{% endmacro %}
{% macro spark__type_double() %}DOUBLE{% endmacro %}
"""

_CHECKS = """\
{% macro _sql(value) -%}
    {%- if value is not defined or value is none -%}
        {{ exceptions.raise_compiler_error("An argument is missing, or is not in quotes as 'label' is.") }}
    {%- endif -%}
    {{ value }}
{%- endmacro %}

{# An aggregate: the message for the first thing that is wrong in a group, or NULL. #}
{% macro _find_problem(label=none, prediction=none, weight=none, count=none, probability=none) -%}
    {%- set has_rows = "1 = 1" if count is none else fourfold._double(count) ~ " > 0" -%}
    coalesce(
    {%- if weight is not none %}
    {{ fourfold._find_weight_problem(weight) }},
    {%- endif %}
    {%- if count is not none %}
    {{ fourfold._find_count_problem(count) }},
    {%- endif %}
    {%- if label is not none %}
    {{ fourfold._find_class_problem(label, has_rows, $ambiguous_labels) }},
    {%- endif %}
    {%- if prediction is not none %}
    {{ fourfold._find_class_problem(prediction, has_rows, $ambiguous_predictions) }},
    {%- endif %}
    {%- if probability is not none %}
    {{ fourfold._find_probability_problem(probability, has_rows) }},
    {%- endif %}
    NULL)
{%- endmacro %}

{# A number, unless there is a problem. Casting its message then fails the query. #}
{% macro _unless(problem, number) -%}
    coalesce({{ fourfold._double(problem) }}, {{ number }})
{%- endmacro %}

{# A row's weight times the number of rows that it stands for. #}
{% macro _amount(weight, count) -%}
    ({{ fourfold._double(1 if weight is none else weight) }}
    {%- if count is not none %} * {{ fourfold._double(count) }}{% endif %})
{%- endmacro %}
"""


def write_row_macros() -> Iterator[str]:
    yield _TYPES
    yield write_macro("_double(value)", "CAST({{ fourfold._sql(value) }} AS {{ fourfold.type_double() }})")
    word = "lower(trim(replace(CAST({{ fourfold._sql(value) }} AS {{ dbt.type_string() }}), '{{ \"\\t\" }}', ' ')))"
    yield write_macro("_word(value)", word, "A value as text, in lower case and trimmed.")
    yield write_macro("_is_positive(value)", _is_in(TRUE_WORDS))
    yield write_macro("_is_negative(value)", _is_in(FALSE_WORDS))
    yield write_macro("_is_class(value)", _is_in(BOOLEAN_WORDS))
    yield from _write_score_macros()
    yield from _write_problem_macros()
    yield fill(_CHECKS, ambiguous_labels=f'"{AMBIGUOUS_LABELS}"', ambiguous_predictions=f'"{AMBIGUOUS_PREDICTIONS}"')


def _is_in(words: Collection[str]) -> Expr:
    """With no regular expressions, a number's forms are listed. One with over two decimals is refused."""
    forms = {f"{sign}{digit}{zeros}" for sign in ("", "+", "-") for digit in "01" for zeros in ("", ".0", ".00")}
    return _WORD.is_in(sorted(form for form in forms | BOOLEAN_WORDS if normalize_label(form) in words))


def _write_score_macros() -> Iterator[str]:
    # Warehouses differ in what a backslash means.
    is_present = ~_WORD.is_in(word for word in MISSING_WORDS if "\\" not in word)
    yield write_macro("_number(value)", when(is_present, _VALUE).cast("float64"))
    # As text, a float32 0.7 is 0.7.
    as_written = case((_WORD.eq("true"), "1"), (_WORD.eq("false"), "0"), (is_present, _WORD)).cast("float64")
    yield write_macro("_number_as_written(value)", as_written)
    limit = "limit = threshold if threshold is number else fourfold._number_as_written(threshold)"
    flag = meets_threshold(TypedExpr(jinja("fourfold._number_as_written(score)"), "float64"), jinja("limit"))
    yield write_macro("flag(score, threshold=0.5)", flag, FLAG_MEANING, limit)
    yield write_macro("_probability(value)", clip_probability(jinja("fourfold._number(value)")))


def _show_value(message: str, advice: str = "") -> Expr:
    shown = literal(f"{message}, not ").concat(_VALUE.cast("text").coalesce("NULL"))
    return shown.concat(advice) if advice else shown


def _write_problem_macros() -> Iterator[str]:
    def find_invalid(is_valid: Callable[[Expr], Expr], rule: str) -> Expr:
        # DuckDB may answer a comparison from a Parquet file's statistics, which leave NaN out.
        return when(
            is_valid(jinja("fourfold._double(value)")) & ~_WORD.is_in(_MISSING_CLASSES),
            None,
            _show_value(rule.capitalize()),
        ).max()

    yield write_macro("_find_weight_problem(value)", find_invalid(is_valid_weight, WEIGHT_RULE))
    yield write_macro("_find_count_problem(value)", find_invalid(is_valid_count, COUNT_RULE))

    has_rows = jinja("has_rows")
    is_other = has_rows & ~jinja("fourfold._is_class(value)") & ~_WORD.is_in(_MISSING_CLASSES)
    has_both = all_of(when(has_rows & _is_in([word]), 1).max().eq(1) for word in AMBIGUOUS_WORDS)
    problem = when(is_other, _show_value(BAD_CLASS, _COMPARE_FIRST)).max().coalesce(when(has_both, "{{ if_both }}"))
    yield write_macro("_find_class_problem(value, has_rows, if_both)", problem)
    is_outside = has_rows & ~is_probability(jinja("fourfold._number(value)"))
    yield write_macro(
        "_find_probability_problem(value, has_rows)", when(is_outside, _show_value(BAD_PROBABILITY)).max()
    )
