"""The dbt macro that builds a model of counts, and the generic tests."""

from collections.abc import Iterator

from fourfold.analysis.gates.evidence import MIN_EXPECTED_RECALL
from fourfold.analysis.sql.macros.bodies import sql
from fourfold.analysis.sql.macros.dbt.writing import fill
from fourfold.formulas.significance import DEFAULT_LEVEL, build_normal_quantile

_COUNTS = """\
{# A model with a row for each combination of the keys: n, unlabelled, unscored, tp, fp, tn and fn.
   `by` is a list of columns, or a mapping from each key's name to its SQL. #}
{% macro counts(relation, by=[], label="label", prediction="prediction", weight=none, count=none, where=none) -%}
{%- set keys = fourfold._name_keys(by) -%}
WITH
{{ fourfold._count_slices(relation, keys, label, prediction, weight, count, where) }}
SELECT {{ fourfold._list_keys(keys) }}n, unlabelled, unscored,
{%- for cell in ["tp", "fp", "tn", "fn"] %}
    CAST({{ cell }} AS {{ dbt.type_bigint() if weight is none else fourfold.type_double() }}) AS {{ cell }}
    {{- "," if not loop.last }}
{%- endfor %}
FROM ff_slices
{%- endmacro %}

{% macro _name_keys(by) -%}
    {%- set keys = {} -%}
    {%- for key in (by.split(",") if by is string else by) -%}
        {%- if key.strip().lower() in ["n", "unlabelled", "unscored", "tp", "fp", "tn", "fn"]
            or not modules.re.fullmatch('\\\\w+|".+"|`.+`', key.strip()) -%}
            {{ exceptions.raise_compiler_error("The key " ~ key ~ " needs a name of its own: by={'name': 'SQL'}.") }}
        {%- endif -%}
        {%- do keys.update({key: by[key] if by is mapping else key}) -%}
    {%- endfor -%}
    {{ return(keys) }}
{%- endmacro %}

{% macro _list_keys(keys) -%}
    {% for key in keys %}{{ key }}, {% endfor %}
{%- endmacro %}

{# The steps up to ff_slices. Rows are first counted by their raw label and prediction, so that only the few distinct
   ones are read as text. #}
{% macro _count_slices(relation, keys, label, prediction, weight, count, where) -%}
{%- set listed = fourfold._list_keys(keys) -%}
{%- set own_weight, own_count = none if weight is none else "ff_weight", none if count is none else "ff_count" -%}
{%- set amount = fourfold._amount(own_weight, own_count) -%}
ff_log AS (
    SELECT
    {%- for name, key in keys.items() %}
        {{ key }} AS {{ name }},
    {%- endfor %}
    {%- if weight is not none %}
        {{ weight }} AS ff_weight,
    {%- endif %}
    {%- if count is not none %}
        {{ count }} AS ff_count,
    {%- endif %}
        {{ label }} AS ff_label,
        {{ prediction }} AS ff_prediction
    FROM {{ relation }}
    {%- if where %}
    WHERE {{ where }}
    {%- endif %}
),
ff_tally AS (
    SELECT {{ listed }}ff_label, ff_prediction,
        {{ "count(*)" if count is none else "sum(" ~ fourfold._double("ff_count") ~ ")" }} AS ff_rows
    {%- if weight is not none %},
        sum({{ amount }}) AS ff_amount,
        sum({{ amount }} * {{ fourfold._double("ff_weight") }}) AS ff_squares
    {%- endif %}
    {%- if weight is not none or count is not none %},
        {{ fourfold._find_problem(weight=own_weight, count=own_count) }} AS ff_problem
    {%- endif %}
    FROM ff_log
    GROUP BY {{ listed }}ff_label, ff_prediction
),
ff_check AS (
    SELECT coalesce(
        {{ "max(ff_problem)," if weight is not none or count is not none }}
        {{ fourfold._find_problem("ff_label", "ff_prediction", count="ff_rows") }},
        '0'
    ) AS ff_problem
    FROM ff_tally
),
ff_sums AS (
    SELECT {{ listed }}
    {%- set is_labelled, is_predicted = fourfold._is_class("ff_label"), fourfold._is_class("ff_prediction") %}
    {%- set kind = "CASE WHEN " ~ is_labelled ~ " THEN CASE WHEN " ~ is_predicted ~ " THEN 1 ELSE 3 END ELSE 2 END" %}
    {%- for name in ["n", "unlabelled", "unscored"] %}
        CAST(coalesce(sum(CASE WHEN {{ kind }} = {{ loop.index }} THEN ff_rows END), 0) AS {{ dbt.type_bigint() }})
            AS {{ name }},
    {%- endfor %}
    {%- set sums = fourfold._sum_cells("ff_label", "ff_prediction", "ff_rows" if weight is none else "ff_amount") %}
    {%- if weight is not none %}
        {%- do sums.extend(fourfold._sum_cells("ff_label", "ff_prediction", "ff_squares")) %}
    {%- endif %}
    {%- for sum in sums %}
        {{ sum }} AS {{ fourfold._name_sums()[loop.index0] }}{{ "," if not loop.last }}
    {%- endfor %}
    FROM ff_tally
    {%- if keys %}
    GROUP BY {{ keys | join(", ") }}
    {%- endif %}
),
ff_slices AS (
    SELECT ff_sums.*
    FROM ff_sums CROSS JOIN ff_check
    WHERE {{ fourfold._double("ff_problem") }} = 0{{ " AND n + unlabelled + unscored > 0" if keys }}
)
{%- endmacro %}

{% macro _name_sums() -%}
    {{ return(["tp", "fp", "tn", "fn", "ff_tp_squares", "ff_fp_squares", "ff_tn_squares", "ff_fn_squares"]) }}
{%- endmacro %}
"""

_TEST = """\
{# Fails for each slice whose whole interval is $side `$bound`, if that survives Holm's correction over the slices. #}
{% test ${bound}_metric(
    model, metric, $bound, by=[], label="label", prediction=none, score=none, threshold=none, weight=none, count=none,
    from_counts=false, level=$level, min_rows=0, strict=false
) -%}
    {%- if execute -%}
        {%- do fourfold._check_types([$bound, level, min_rows], [from_counts, strict]) -%}
        {%- set keys = fourfold._name_keys(by) -%}
        {%- set slices = fourfold._read_slices(
            model, keys, label, prediction, score, threshold, weight, count, from_counts
        ) -%}
        {{ fourfold._judge(slices, keys, metric, $bound, $direction, weight is not none, level, min_rows, strict) }}
    {%- endif -%}
{%- endtest %}
"""

_JUDGE = """\
{# Text, as env_var gives, would pass for true. #}
{% macro _check_types(numbers, switches) -%}
    {%- for value in numbers if value is not number -%}
        {{ exceptions.raise_compiler_error("'" ~ value ~ "' is text, where a number is needed. Use | as_number.") }}
    {%- endfor -%}
    {%- for value in switches if value not in (true, false) -%}
        {{ exceptions.raise_compiler_error("'" ~ value ~ "' is text, where true or false is needed. Use | as_bool.") }}
    {%- endfor -%}
{%- endmacro %}

{% macro _read_slices(model, keys, label, prediction, score, threshold, weight, count, from_counts) -%}
    {%- if (score is none) != (threshold is none) or (score is not none and prediction is not none) -%}
        {{ exceptions.raise_compiler_error("Give either prediction, or both score and threshold.") }}
    {%- elif not from_counts -%}
        {%- set flagged = prediction or "prediction" if score is none else fourfold.flag(score, threshold) -%}
        {{ return(fourfold._count_slices(model, keys, label, flagged, weight, count, none)) }}
    {%- elif [label, prediction, score, weight, count] != ["label", none, none, none, none] -%}
        {{ exceptions.raise_compiler_error("from_counts takes no label, prediction, score, weight or count.") }}
    {%- endif -%}
ff_counts AS (
    SELECT {% for name, key in keys.items() %}{{ key }} AS {{ name }}, {% endfor %}tp, fp, tn, fn,
        CASE WHEN n = tp + fp + tn + fn THEN coalesce(
        {%- for cell in fourfold._doubles(["tp", "fp", "tn", "fn"]) %}
            {{ fourfold._find_cell_problem(cell) }},
        {%- endfor %}
        NULL) ELSE 'from_counts takes cells that add up to n, with no weights. Test the rows instead.' END AS ff_problem
    FROM {{ model }}
),
ff_slices AS (
    SELECT {{ fourfold._list_keys(keys) }}{{ fourfold._unless("max(ff_problem)", "sum(tp + fp + tn + fn)") }} AS n,
        sum(tp) AS tp, sum(fp) AS fp, sum(tn) AS tn, sum(fn) AS fn
    FROM ff_counts
    {%- if keys %}
    GROUP BY {{ keys | join(", ") }}
    {%- endif %}
)
{%- endmacro %}

{# The slices that fail, as a gate's `min` or `max` judges them. `direction` is -1 for a min, and 1 for a max. #}
{% macro _judge(slices, keys, metric, limit, direction, is_weighted, level, min_rows, strict) -%}
{%- set about = fourfold._describe(metric) -%}
{%- set low_end, high_end = -1e300 if about.low is none else about.low, 1e300 if about.high is none else about.high -%}
{%- if metric == "fbeta" -%}
    {{ exceptions.raise_compiler_error("Name the F-score: f1, f2 or f0_5.") }}
{%- elif not low_end <= limit <= high_end or limit == (low_end if direction < 0 else high_end) -%}
    {{ exceptions.raise_compiler_error(
        metric ~ " runs from " ~ about.low ~ (" to " ~ about.high if about.high else " up") ~ ", so a limit of "
        ~ limit ~ " tests nothing."
    ) }}
{%- elif not 0.5 < level < 1 -%}
    {{ exceptions.raise_compiler_error("A test's level must be between 0.5 and 1, not " ~ level ~ ".") }}
{%- endif -%}
{%- set z, listed, formula = fourfold._z(level), fourfold._list_keys(keys), fourfold[metric ~ "_counts"] -%}
{%- set names = fourfold._name_sums()[:8 if is_weighted else 4] -%}
{%- set totals = [] -%}
{%- for name in names %}{% do totals.append(name ~ "_total") %}{% endfor -%}
{%- set low, high = fourfold._cell_rule(metric, names, totals, z) -%}
{%- set near, far = ("ff_high", "ff_low") if direction < 0 else ("ff_low", "ff_high") -%}
{#- A model that predicts one class leaves a metric like precision undefined. That is then taken to be at its worst,
    and what is tested is whether the model could have a recall of $min_recall on the label that it always misses. -#}
{%- set worst = high_end if about.best == "low" else 0 -%}
{%- set tests_constant = direction == (1 if about.best == "low" else -1) and (worst - limit) * direction > 0 -%}
WITH
{{ slices }},
ff_floats AS (
    SELECT {{ listed }}n
    {%- for name in names %},
        {{ fourfold._double(name) }} AS {{ name }}, sum({{ fourfold._double(name) }}) OVER () AS {{ name }}_total
    {%- endfor %}
    FROM ff_slices
),
ff_intervals AS (
    SELECT {{ listed }}n,
        {{ formula("tp", "fp", "tn", "fn") }} AS ff_value,
        {{ low }} AS ff_low,
        {{ high }} AS ff_high,
        CASE
            WHEN {{ formula("(tp + fn) / 2", "(fp + tn) / 2", "(fp + tn) / 2", "(tp + fn) / 2") }} IS NULL THEN NULL
            WHEN tp + fp = 0 AND fn > 0 THEN {{ "fn * fn / ff_fn_squares" if is_weighted else "fn" }}
            WHEN tn + fn = 0 AND fp > 0 THEN {{ "fp * fp / ff_fp_squares" if is_weighted else "fp" }}
        END AS ff_missed
    FROM ff_floats
    WHERE n >= {{ min_rows }}
),
ff_tests AS (
    SELECT ff_intervals.*,
        CASE
            WHEN (ff_value - ({{ limit }})) * ({{ direction }}) > 0
                THEN {{ z }} * (ff_value - ({{ limit }})) / nullif(ff_value - {{ near }}, 0)
            WHEN ff_value IS NOT NULL THEN -1
        {%- if tests_constant %}
            ELSE $min_recall * (ff_missed + {{ z }} * {{ z }}) / {{ z }}
        {%- endif %}
        END AS ff_z
    FROM ff_intervals
),
ff_ranked AS (
    SELECT ff_tests.*,
        1 - 2 * {{ fourfold._double(1 - level) }} / greatest(
            count(ff_z) OVER () - rank() OVER (ORDER BY coalesce(ff_z, -2) DESC) + 1, 1
        ) AS ff_level
    FROM ff_tests
),
ff_corrected AS (
    SELECT ff_ranked.*,
        min(CASE WHEN ff_z >= $quantile THEN 1 ELSE 0 END) OVER (ORDER BY coalesce(ff_z, -2) DESC) AS ff_survives
    FROM ff_ranked
),
ff_failures AS (
    SELECT {{ listed }}n, ff_value, ff_low, ff_high,
        CASE WHEN ff_z > {{ z }} AND ff_survives = 1 THEN 'fail' ELSE 'undecided' END AS verdict
    FROM ff_corrected
    WHERE ff_z > {{ z }} AND ff_survives = 1
    {%- if strict %} OR coalesce(({{ far }} - ({{ limit }})) * ({{ direction }}), 1) > 0{% endif %}
)
SELECT {{ listed }}n, ff_value AS {{ metric }}_value, ff_low AS {{ metric }}_low, ff_high AS {{ metric }}_high,
    coalesce(verdict, 'nothing to judge') AS verdict
FROM (SELECT count(ff_z) AS ff_judged FROM ff_tests) AS ff_all
LEFT JOIN ff_failures ON 1 = 1
WHERE verdict IS NOT NULL OR ff_judged = 0
{%- endmacro %}
"""


def write_counts_macros() -> Iterator[str]:
    yield _COUNTS


def write_generic_tests() -> Iterator[str]:
    for bound, side, direction in (("min", "below", -1), ("max", "above", 1)):
        yield fill(_TEST, bound=bound, side=side, direction=direction, level=DEFAULT_LEVEL)
    yield fill(_JUDGE, min_recall=MIN_EXPECTED_RECALL, quantile=build_normal_quantile(sql("ff_level")))
