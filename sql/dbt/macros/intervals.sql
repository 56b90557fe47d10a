{# Generated from Fourfold's catalogue by `make generated`: do not edit. Names that start with an underscore are internal. #}

{# For each count metric: its range, its better direction, the cells that it reads and, if it is a proportion, those
   that are its successes and its trials. #}
{% macro _describe(metric) -%}
    {%- set metrics = {
        'accuracy': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3], 'successes': [0, 2], 'trials': [0, 1, 2, 3]},
        'error_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 1, 2, 3], 'successes': [1, 3], 'trials': [0, 1, 2, 3]},
        'zero_one_loss': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 1, 2, 3], 'successes': [1, 3], 'trials': [0, 1, 2, 3]},
        'hamming_loss': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 1, 2, 3], 'successes': [1, 3], 'trials': [0, 1, 2, 3]},
        'precision': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1], 'successes': [0], 'trials': [0, 1]},
        'ppv': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1], 'successes': [0], 'trials': [0, 1]},
        'positive_predictive_value': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1], 'successes': [0], 'trials': [0, 1]},
        'recall': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 3], 'successes': [0], 'trials': [0, 3]},
        'sensitivity': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 3], 'successes': [0], 'trials': [0, 3]},
        'tpr': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 3], 'successes': [0], 'trials': [0, 3]},
        'true_positive_rate': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 3], 'successes': [0], 'trials': [0, 3]},
        'f1': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
        'f1_score': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
        'dice': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
        'specificity': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [1, 2], 'successes': [2], 'trials': [1, 2]},
        'tnr': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [1, 2], 'successes': [2], 'trials': [1, 2]},
        'true_negative_rate': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [1, 2], 'successes': [2], 'trials': [1, 2]},
        'npv': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [2, 3], 'successes': [2], 'trials': [2, 3]},
        'negative_predictive_value': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [2, 3], 'successes': [2], 'trials': [2, 3]},
        'fpr': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [1, 2], 'successes': [1], 'trials': [1, 2]},
        'false_positive_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [1, 2], 'successes': [1], 'trials': [1, 2]},
        'fall_out': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [1, 2], 'successes': [1], 'trials': [1, 2]},
        'fnr': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 3], 'successes': [3], 'trials': [0, 3]},
        'false_negative_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 3], 'successes': [3], 'trials': [0, 3]},
        'miss_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 3], 'successes': [3], 'trials': [0, 3]},
        'fdr': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 1], 'successes': [1], 'trials': [0, 1]},
        'false_discovery_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [0, 1], 'successes': [1], 'trials': [0, 1]},
        'false_omission_rate': {'low': 0.0, 'high': 1.0, 'best': 'low', 'cells': [2, 3], 'successes': [3], 'trials': [2, 3]},
        'balanced_accuracy': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'mcc': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'matthews_corrcoef': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'phi': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'kappa': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'cohen_kappa': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'kappa_linear': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'kappa_quadratic': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'qwk': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'jaccard': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3], 'successes': [0], 'trials': [0, 1, 3]},
        'iou': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3], 'successes': [0], 'trials': [0, 1, 3]},
        'threat_score': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3], 'successes': [0], 'trials': [0, 1, 3]},
        'informedness': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'youden_j': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'markedness': {'low': -1.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'g_mean': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'prevalence': {'low': 0.0, 'high': 1.0, 'best': None, 'cells': [0, 1, 2, 3], 'successes': [0, 3], 'trials': [0, 1, 2, 3]},
        'base_rate': {'low': 0.0, 'high': 1.0, 'best': None, 'cells': [0, 1, 2, 3], 'successes': [0, 3], 'trials': [0, 1, 2, 3]},
        'support': {'low': 0.0, 'high': None, 'best': None, 'cells': [0, 3]},
        'lift': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'positive_likelihood_ratio': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'lr_plus': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'lr_positive': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'plr': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'negative_likelihood_ratio': {'low': 0.0, 'high': None, 'best': 'low', 'cells': [0, 1, 2, 3]},
        'lr_minus': {'low': 0.0, 'high': None, 'best': 'low', 'cells': [0, 1, 2, 3]},
        'lr_negative': {'low': 0.0, 'high': None, 'best': 'low', 'cells': [0, 1, 2, 3]},
        'nlr': {'low': 0.0, 'high': None, 'best': 'low', 'cells': [0, 1, 2, 3]},
        'diagnostic_odds_ratio': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'dor': {'low': 0.0, 'high': None, 'best': 'high', 'cells': [0, 1, 2, 3]},
        'f2': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
        'f0_5': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
        'fbeta': {'low': 0.0, 'high': 1.0, 'best': 'high', 'cells': [0, 1, 3]},
    } -%}
    {%- if metric not in metrics -%}
        {{ exceptions.raise_compiler_error("There is no count metric " ~ metric ~ ". Use " ~ metrics | join(", ")) }}
    {%- endif -%}
    {{ return(metrics[metric]) }}
{%- endmacro %}

{# 1.96 for 0.95. Jinja has no logarithm, so this is Newton's method on the series for the normal distribution. #}
{% macro _z(level) -%}
    {%- if level is not number or not 0 < level < 1 -%}
        {{ exceptions.raise_compiler_error("A level must be between 0 and 1, such as 0.95. It is " ~ level ~ ".") }}
    {%- endif -%}
    {%- set it = namespace(z=0.0) -%}
    {%- for step in range(30) -%}
        {%- set it.term = it.z -%}
        {%- set it.series = it.z -%}
        {%- for odd in range(3, 200, 2) -%}
            {%- set it.term = it.term * it.z * it.z / odd -%}
            {%- set it.series = it.series + it.term -%}
        {%- endfor -%}
        {%- set density = 2.718281828459045 ** (-it.z * it.z / 2) / 2.5066282746310002 -%}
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
    {%- if index == 0 %}coalesce(
    ({{ sums[4] }} + {{ sums[7] }}) / nullif({{ sums[0] }} + {{ sums[3] }}, 0),
    ({{ total[4] }} + {{ total[7] }}) / nullif({{ total[0] }} + {{ total[3] }}, 0),
    ({{ total[4] }} + {{ total[5] }} + {{ total[6] }} + {{ total[7] }})
        / nullif({{ total[0] }} + {{ total[1] }} + {{ total[2] }} + {{ total[3] }}, 0),
    1.0
){% endif -%}
    {%- if index == 1 %}coalesce(
    ({{ sums[6] }} + {{ sums[5] }}) / nullif({{ sums[2] }} + {{ sums[1] }}, 0),
    ({{ total[6] }} + {{ total[5] }}) / nullif({{ total[2] }} + {{ total[1] }}, 0),
    ({{ total[4] }} + {{ total[5] }} + {{ total[6] }} + {{ total[7] }})
        / nullif({{ total[0] }} + {{ total[1] }} + {{ total[2] }} + {{ total[3] }}, 0),
    1.0
){% endif -%}
    {%- if index == 2 %}coalesce(
    ({{ sums[6] }} + {{ sums[5] }}) / nullif({{ sums[2] }} + {{ sums[1] }}, 0),
    ({{ total[6] }} + {{ total[5] }}) / nullif({{ total[2] }} + {{ total[1] }}, 0),
    ({{ total[4] }} + {{ total[5] }} + {{ total[6] }} + {{ total[7] }})
        / nullif({{ total[0] }} + {{ total[1] }} + {{ total[2] }} + {{ total[3] }}, 0),
    1.0
){% endif -%}
    {%- if index == 3 %}coalesce(
    ({{ sums[4] }} + {{ sums[7] }}) / nullif({{ sums[0] }} + {{ sums[3] }}, 0),
    ({{ total[4] }} + {{ total[7] }}) / nullif({{ total[0] }} + {{ total[3] }}, 0),
    ({{ total[4] }} + {{ total[5] }} + {{ total[6] }} + {{ total[7] }})
        / nullif({{ total[0] }} + {{ total[1] }} + {{ total[2] }} + {{ total[3] }}, 0),
    1.0
){% endif -%}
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

{% macro _wilson_low(successes, trials, z) -%}
    (CASE
        WHEN {{ trials }} > 0
            THEN CASE
                WHEN {{ successes }} > 0
                    THEN ({{ successes }} + {{ z }} * {{ z }} / 2 - {{ z }}
                        * sqrt({{ successes }} * ({{ trials }} - {{ successes }}) / nullif({{ trials }}, 0) + {{ z }} * {{ z }} / 4))
                        / nullif({{ trials }} + {{ z }} * {{ z }}, 0)
                ELSE 0.0
            END
    END)
{%- endmacro %}

{% macro _wilson_high(successes, trials, z) -%}
    (CASE
        WHEN {{ trials }} > 0
            THEN CASE
                WHEN {{ successes }} < {{ trials }}
                    THEN ({{ successes }} + {{ z }} * {{ z }} / 2 + {{ z }}
                        * sqrt({{ successes }} * ({{ trials }} - {{ successes }}) / nullif({{ trials }}, 0) + {{ z }} * {{ z }} / 4))
                        / nullif({{ trials }} + {{ z }} * {{ z }}, 0)
                ELSE 1.0
            END
    END)
{%- endmacro %}

{% macro _upper_limit(weight, squares, unit, z) -%}
    ({{ weight }} + {{ z }} * {{ z }} / 2 * {{ unit }}
        + sqrt({{ z }} * {{ z }} * {{ squares }} + power({{ z }} * {{ z }} / 2 * {{ unit }}, 2)))
{%- endmacro %}

{% macro _lower_limit(weight, upper) -%}
    (power({{ weight }}, 2) / nullif({{ upper }}, 0))
{%- endmacro %}

{% macro _squared_decrease(value, at_upper, at_lower) -%}
    (power(least(0.0, coalesce({{ at_upper }} - {{ value }}, 0.0), coalesce({{ at_lower }} - {{ value }}, 0.0)), 2))
{%- endmacro %}

{% macro _squared_increase(value, at_upper, at_lower) -%}
    (power(greatest(0.0, coalesce({{ at_upper }} - {{ value }}, 0.0), coalesce({{ at_lower }} - {{ value }}, 0.0)), 2))
{%- endmacro %}

{% macro _find_cell_problem(cell) -%}
    (CASE
        WHEN NOT ({{ cell }} >= 0 AND {{ cell }} < 9007199254740992.0e0 AND {{ cell }} = floor({{ cell }}))
            THEN CAST({{ cell }} AS {{ dbt.type_string() }})
                || ' is no count. An interval takes cells that are whole numbers of rows, with no weights.'
    END)
{%- endmacro %}
