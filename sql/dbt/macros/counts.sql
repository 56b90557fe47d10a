{# Generated from Fourfold's catalogue by `make generated`: do not edit. Names that start with an underscore are internal. #}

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
            or not modules.re.fullmatch('\\w+|".+"|`.+`', key.strip()) -%}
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
