{# Generated from Fourfold's catalogue by `make generated`: do not edit. Names that start with an underscore are internal. #}

{# The name of a 64-bit float. dbt.type_float() has only 32 bits in DuckDB. #}
{% macro type_double() -%}
    {{ adapter.dispatch("type_double", "fourfold")() }}
{%- endmacro %}

{% macro default__type_double() %}DOUBLE PRECISION{% endmacro %}
{% macro bigquery__type_double() %}FLOAT64{% endmacro %}
{% macro spark__type_double() %}DOUBLE{% endmacro %}

{% macro _double(value) -%}
    CAST({{ fourfold._sql(value) }} AS {{ fourfold.type_double() }})
{%- endmacro %}

{# A value as text, in lower case and trimmed. #}
{% macro _word(value) -%}
    lower(trim(replace(CAST({{ fourfold._sql(value) }} AS {{ dbt.type_string() }}), '{{ "\t" }}', ' ')))
{%- endmacro %}

{% macro _is_positive(value) -%}
    ({{ fourfold._word(value) }} IN ('+1', '+1.0', '+1.00', '1', '1.0', '1.00', 'true', 'yes'))
{%- endmacro %}

{% macro _is_negative(value) -%}
    ({{ fourfold._word(value) }} IN ('+0', '+0.0', '+0.00', '-0', '-0.0', '-0.00', '-1', '-1.0', '-1.00', '0', '0.0', '0.00', 'false', 'no'))
{%- endmacro %}

{% macro _is_class(value) -%}
    ({{ fourfold._word(value) }} IN ('+0', '+0.0', '+0.00', '+1', '+1.0', '+1.00', '-0', '-0.0', '-0.00', '-1', '-1.0', '-1.00', '0', '0.0', '0.00', '1', '1.0', '1.00', 'false', 'no', 'true', 'yes'))
{%- endmacro %}

{% macro _number(value) -%}
    (CAST(CASE
        WHEN {{ fourfold._word(value) }} NOT IN ('', 'na', 'n/a', '#n/a', '#na', '<na>', 'null', '(null)', 'nan') THEN {{ value }}
    END AS {{ fourfold.type_double() }}))
{%- endmacro %}

{% macro _number_as_written(value) -%}
    (CAST(CASE
        WHEN {{ fourfold._word(value) }} = 'true' THEN '1'
        WHEN {{ fourfold._word(value) }} = 'false' THEN '0'
        WHEN {{ fourfold._word(value) }} NOT IN ('', 'na', 'n/a', '#n/a', '#na', '<na>', 'null', '(null)', 'nan')
            THEN {{ fourfold._word(value) }}
    END AS {{ fourfold.type_double() }}))
{%- endmacro %}

{# Whether a score is at least the threshold. A float32 0.7 passes 0.7, and NaN gives NULL. #}
{% macro flag(score, threshold=0.5) -%}
    {%- set limit = threshold if threshold is number else fourfold._number_as_written(threshold) -%}
    ({{ fourfold._number_as_written(score) }} >= CAST({{ limit }} AS {{ fourfold.type_double() }}))
{%- endmacro %}

{% macro _probability(value) -%}
    (CASE
        WHEN {{ fourfold._number(value) }} > 1 THEN 1.0
        WHEN {{ fourfold._number(value) }} < 0 THEN 0.0
        ELSE {{ fourfold._number(value) }}
    END)
{%- endmacro %}

{% macro _find_weight_problem(value) -%}
    (max(CASE
        WHEN {{ fourfold._double(value) }} >= 0 AND {{ fourfold._double(value) }} <= 1e+100
            AND {{ fourfold._word(value) }} NOT IN ('', 'nan') THEN NULL
        ELSE 'A weight must be a finite number from 0 up to 1e100, not '
            || coalesce(CAST({{ value }} AS {{ dbt.type_string() }}), 'NULL')
    END))
{%- endmacro %}

{% macro _find_count_problem(value) -%}
    (max(CASE
        WHEN {{ fourfold._double(value) }} >= 0 AND {{ fourfold._double(value) }} < 9007199254740992.0e0
            AND {{ fourfold._double(value) }} = floor({{ fourfold._double(value) }})
            AND {{ fourfold._word(value) }} NOT IN ('', 'nan') THEN NULL
        ELSE 'A count must be a whole number from 0 up, not '
            || coalesce(CAST({{ value }} AS {{ dbt.type_string() }}), 'NULL')
    END))
{%- endmacro %}

{% macro _find_class_problem(value, has_rows, if_both) -%}
    (coalesce(
        max(CASE
            WHEN {{ has_rows }} AND NOT {{ fourfold._is_class(value) }} AND {{ fourfold._word(value) }} NOT IN ('', 'nan')
                THEN 'A class must be a boolean, 0/1, -1/1, true/false or yes/no, not '
                    || coalesce(CAST({{ value }} AS {{ dbt.type_string() }}), 'NULL')
                    || '. Compare it first, as in label = 1, or use fourfold.flag. If it means missing, use nullif.'
        END),
        CASE
            WHEN max(CASE
                WHEN {{ has_rows }}
                    AND {{ fourfold._word(value) }} IN ('+0', '+0.0', '+0.00', '-0', '-0.0', '-0.00', '0', '0.0', '0.00') THEN 1
            END) = 1
                AND max(CASE WHEN {{ has_rows }} AND {{ fourfold._word(value) }} IN ('-1', '-1.0', '-1.00') THEN 1 END) = 1 THEN '{{ if_both }}'
        END
    ))
{%- endmacro %}

{% macro _find_probability_problem(value, has_rows) -%}
    (max(CASE
        WHEN {{ has_rows }}
            AND NOT ({{ fourfold._number(value) }} >= -0.0001001 AND {{ fourfold._number(value) }} <= 1.0001001)
            THEN 'A score must be within 0..1, not ' || coalesce(CAST({{ value }} AS {{ dbt.type_string() }}), 'NULL')
    END))
{%- endmacro %}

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
    {{ fourfold._find_class_problem(label, has_rows, "The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.") }},
    {%- endif %}
    {%- if prediction is not none %}
    {{ fourfold._find_class_problem(prediction, has_rows, "The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.") }},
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
