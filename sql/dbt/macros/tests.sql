{# Generated from Fourfold's catalogue by `make generated`: do not edit. Names that start with an underscore are internal. #}

{# Fails for each slice whose whole interval is below `min`, if that survives Holm's correction over the slices. #}
{% test min_metric(
    model, metric, min, by=[], label="label", prediction=none, score=none, threshold=none, weight=none, count=none,
    from_counts=false, level=0.95, min_rows=0, strict=false
) -%}
    {%- if execute -%}
        {%- do fourfold._check_types([min, level, min_rows], [from_counts, strict]) -%}
        {%- set keys = fourfold._name_keys(by) -%}
        {%- set slices = fourfold._read_slices(
            model, keys, label, prediction, score, threshold, weight, count, from_counts
        ) -%}
        {{ fourfold._judge(slices, keys, metric, min, -1, weight is not none, level, min_rows, strict) }}
    {%- endif -%}
{%- endtest %}

{# Fails for each slice whose whole interval is above `max`, if that survives Holm's correction over the slices. #}
{% test max_metric(
    model, metric, max, by=[], label="label", prediction=none, score=none, threshold=none, weight=none, count=none,
    from_counts=false, level=0.95, min_rows=0, strict=false
) -%}
    {%- if execute -%}
        {%- do fourfold._check_types([max, level, min_rows], [from_counts, strict]) -%}
        {%- set keys = fourfold._name_keys(by) -%}
        {%- set slices = fourfold._read_slices(
            model, keys, label, prediction, score, threshold, weight, count, from_counts
        ) -%}
        {{ fourfold._judge(slices, keys, metric, max, 1, weight is not none, level, min_rows, strict) }}
    {%- endif -%}
{%- endtest %}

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
    and what is tested is whether the model could have a recall of 0.25 on the label that it always misses. -#}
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
            ELSE 0.25 * (ff_missed + {{ z }} * {{ z }}) / {{ z }}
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
        min(CASE WHEN ff_z >= CASE
    WHEN ff_level / 2 <= 0.425
        THEN ff_level / 2
            * ((((((((2509.0809287301227e0 * (0.180625 - ff_level / 2 * (ff_level / 2)) + 33430.57558358813e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 67265.7709270087e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 45921.95393154987e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 13731.69376550946e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 1971.5909503065513e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 133.14166789178438e0)
                * (0.180625 - ff_level / 2 * (ff_level / 2)) + 3.3871328727963665e0)
                / nullif(((((((5226.495278852854e0 * (0.180625 - ff_level / 2 * (ff_level / 2)) + 28729.085735721943e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 39307.89580009271e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 21213.794301586597e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 5394.196021424751e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 687.1870074920579e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 42.31333070160091e0)
                    * (0.180625 - ff_level / 2 * (ff_level / 2)) + 1.0, 0))
    ELSE (((((((0.0007745450142783414e0 * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.022723844989269184e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.2417807251774506e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 1.2704582524523684e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 3.6478483247632045e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 5.769497221460691e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 4.630337846156546e0)
        * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 1.4234371107496835e0)
        / nullif(((((((1.0507500716444169e-09 * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.0005475938084995345e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.015198666563616457e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.14810397642748008e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 0.6897673349851e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 1.6763848301838038e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 2.053191626637759e0)
            * (sqrt(-(ln((1 - ff_level) / 2))) - 1.6) + 1.0, 0)
END THEN 1 ELSE 0 END) OVER (ORDER BY coalesce(ff_z, -2) DESC) AS ff_survives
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
