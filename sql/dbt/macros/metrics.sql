{# Generated from Fourfold's catalogue by `make generated`: do not edit. Names that start with an underscore are internal. #}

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
        {%- set cell %}coalesce(sum(CASE WHEN {{ actual }} AND {{ predicted }} THEN {{ amount }} END), 0){% endset -%}
        {%- do cells.append(cell) -%}
    {%- endfor -%}
    {{ return(cells) }}
{%- endmacro %}

{% macro _cell(index, label, prediction, weight, count) -%}
    {%- set cell = fourfold._sum_cells(label, prediction, fourfold._amount(weight, count))[index] -%}
    {%- set sql_type = dbt.type_bigint() if weight is none else fourfold.type_double() -%}
    CAST({{ fourfold._unless(fourfold._find_problem(label, prediction, weight, count), cell) }} AS {{ sql_type }})
{%- endmacro %}

{% macro _metric_of_rows(formula, label, prediction, weight, count, beta=[]) -%}
    {%- set cells = fourfold._sum_cells(label, prediction, fourfold._amount(weight, count)) -%}
    {{ fourfold._unless(fourfold._find_problem(label, prediction, weight, count), formula(*(cells + beta))) }}
{%- endmacro %}

{% macro _beta_squared(beta) -%}
    {%- if beta is not number or not 0 <= beta < 1e150 -%}
        {{ exceptions.raise_compiler_error("Beta must be a finite number from 0 up. It is " ~ beta ~ ".") }}
    {%- endif -%}
    {{ fourfold._double(beta * beta) }}
{%- endmacro %}

{# True positives: the positive rows that are flagged. #}
{% macro tp(label, prediction, weight=none, count=none) -%}
    {{ fourfold._cell(0, label, prediction, weight, count) }}
{%- endmacro %}

{# False positives: the negative rows that are flagged. #}
{% macro fp(label, prediction, weight=none, count=none) -%}
    {{ fourfold._cell(1, label, prediction, weight, count) }}
{%- endmacro %}

{# True negatives: the negative rows that are not flagged. #}
{% macro tn(label, prediction, weight=none, count=none) -%}
    {{ fourfold._cell(2, label, prediction, weight, count) }}
{%- endmacro %}

{# False negatives: the positive rows that are not flagged. #}
{% macro fn(label, prediction, weight=none, count=none) -%}
    {{ fourfold._cell(3, label, prediction, weight, count) }}
{%- endmacro %}

{# The F-score, with recall beta times as important as precision, from cells that are already counted. #}
{% macro fbeta_counts(tp, fp, tn, fn, beta) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ((1 + {{ fourfold._beta_squared(beta) }}) * {{ tp }}
        / nullif((1 + {{ fourfold._beta_squared(beta) }}) * {{ tp }} + {{ fourfold._beta_squared(beta) }} * {{ fn }} + {{ fp }}, 0))
{%- endmacro %}

{# The F-score, with recall beta times as important as precision. #}
{% macro fbeta(label, prediction, beta, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.fbeta_counts, label, prediction, weight, count, beta=[beta]) }}
{%- endmacro %}

{# The F-score, with recall beta times as important as precision: its confidence interval, low and high, from cells that are already counted. #}
{% macro fbeta_ci_counts(tp, fp, tn, fn, beta, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("fbeta", [tp, fp, tn, fn], level, bound, name, beta=[beta]) }}
{%- endmacro %}

{# The F-score, with recall beta times as important as precision: its confidence interval, low and high. #}
{% macro fbeta_ci(label, prediction, beta, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("fbeta", label, prediction, weight, count, level, bound, name, beta=[beta]) }}
{%- endmacro %}

{# accuracy, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows. #}
{% macro accuracy_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} + {{ tn }}) / nullif({{ tp }} + {{ fp }} + {{ tn }} + {{ fn }}, 0))
{%- endmacro %}

{# accuracy. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows. #}
{% macro accuracy(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.accuracy_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# accuracy: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows. #}
{% macro accuracy_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("accuracy", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# accuracy: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows. #}
{% macro accuracy_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("accuracy", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# error_rate, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro error_rate_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ fp }} + {{ fn }}) / nullif({{ tp }} + {{ fp }} + {{ tn }} + {{ fn }}, 0))
{%- endmacro %}

{# error_rate. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro error_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.error_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# error_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro error_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("error_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# error_rate: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro error_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("error_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# error_rate, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro zero_one_loss_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.error_rate_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# error_rate. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro zero_one_loss(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.zero_one_loss_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# error_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro zero_one_loss_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("zero_one_loss", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# error_rate: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows. #}
{% macro zero_one_loss_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("zero_one_loss", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# hamming_loss, from cells that are already counted. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows. #}
{% macro hamming_loss_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ fp }} + {{ fn }}) / nullif({{ tp }} + {{ fp }} + {{ tn }} + {{ fn }}, 0))
{%- endmacro %}

{# hamming_loss. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows. #}
{% macro hamming_loss(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.hamming_loss_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# hamming_loss: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows. #}
{% macro hamming_loss_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("hamming_loss", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# hamming_loss: its confidence interval, low and high. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows. #}
{% macro hamming_loss_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("hamming_loss", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro precision_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fp }}, 0))
{%- endmacro %}

{# precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro precision(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.precision_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro precision_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("precision", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro precision_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("precision", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro ppv_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.precision_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro ppv(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.ppv_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro ppv_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("ppv", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro ppv_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("ppv", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro positive_predictive_value_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.precision_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro positive_predictive_value(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.positive_predictive_value_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro positive_predictive_value_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("positive_predictive_value", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged. #}
{% macro positive_predictive_value_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("positive_predictive_value", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro recall_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fn }}, 0))
{%- endmacro %}

{# recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro recall(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.recall_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro recall_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("recall", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro recall_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("recall", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro sensitivity_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.recall_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro sensitivity(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.sensitivity_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro sensitivity_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("sensitivity", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro sensitivity_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("sensitivity", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro tpr_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.recall_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro tpr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.tpr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro tpr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("tpr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro tpr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("tpr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro true_positive_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.recall_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro true_positive_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.true_positive_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro true_positive_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("true_positive_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives. #}
{% macro true_positive_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("true_positive_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (2 * {{ tp }} / nullif(2 * {{ tp }} + {{ fn }} + {{ fp }}, 0))
{%- endmacro %}

{# f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.f1_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("f1", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("f1", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_score_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.f1_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_score(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.f1_score_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_score_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("f1_score", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f1_score_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("f1_score", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro dice_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.f1_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro dice(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.dice_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro dice_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("dice", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro dice_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("dice", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro specificity_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tn }} / nullif({{ tn }} + {{ fp }}, 0))
{%- endmacro %}

{# specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro specificity(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.specificity_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro specificity_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("specificity", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro specificity_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("specificity", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro tnr_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.specificity_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro tnr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.tnr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro tnr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("tnr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro tnr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("tnr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro true_negative_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.specificity_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro true_negative_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.true_negative_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro true_negative_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("true_negative_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives. #}
{% macro true_negative_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("true_negative_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# npv, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro npv_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tn }} / nullif({{ tn }} + {{ fn }}, 0))
{%- endmacro %}

{# npv. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro npv(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.npv_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# npv: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro npv_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("npv", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# npv: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro npv_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("npv", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# npv, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro negative_predictive_value_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.npv_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# npv. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro negative_predictive_value(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.negative_predictive_value_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# npv: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro negative_predictive_value_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("negative_predictive_value", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# npv: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged. #}
{% macro negative_predictive_value_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("negative_predictive_value", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fpr_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ fp }} / nullif({{ fp }} + {{ tn }}, 0))
{%- endmacro %}

{# fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fpr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.fpr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fpr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("fpr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fpr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("fpr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro false_positive_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.fpr_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro false_positive_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.false_positive_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro false_positive_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("false_positive_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro false_positive_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("false_positive_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fall_out_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.fpr_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fall_out(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.fall_out_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fall_out_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("fall_out", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives. #}
{% macro fall_out_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("fall_out", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro fnr_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ fn }} / nullif({{ fn }} + {{ tp }}, 0))
{%- endmacro %}

{# fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro fnr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.fnr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro fnr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("fnr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro fnr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("fnr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro false_negative_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.fnr_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro false_negative_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.false_negative_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro false_negative_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("false_negative_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro false_negative_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("false_negative_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro miss_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.fnr_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro miss_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.miss_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro miss_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("miss_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives. #}
{% macro miss_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("miss_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fdr, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro fdr_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ fp }} / nullif({{ fp }} + {{ tp }}, 0))
{%- endmacro %}

{# fdr. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro fdr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.fdr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fdr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro fdr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("fdr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fdr: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro fdr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("fdr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# fdr, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro false_discovery_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.fdr_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# fdr. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro false_discovery_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.false_discovery_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# fdr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro false_discovery_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("false_discovery_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# fdr: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged. #}
{% macro false_discovery_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("false_discovery_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# false_omission_rate, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged. #}
{% macro false_omission_rate_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ fn }} / nullif({{ fn }} + {{ tn }}, 0))
{%- endmacro %}

{# false_omission_rate. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged. #}
{% macro false_omission_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.false_omission_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# false_omission_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged. #}
{% macro false_omission_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("false_omission_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# false_omission_rate: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged. #}
{% macro false_omission_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("false_omission_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# balanced_accuracy, from cells that are already counted. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro balanced_accuracy_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} / nullif({{ tp }} + {{ fn }}, 0) + {{ tn }} / nullif({{ tn }} + {{ fp }}, 0)) / 2)
{%- endmacro %}

{# balanced_accuracy. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro balanced_accuracy(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.balanced_accuracy_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# balanced_accuracy: its confidence interval, low and high, from cells that are already counted. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro balanced_accuracy_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("balanced_accuracy", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# balanced_accuracy: its confidence interval, low and high. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro balanced_accuracy_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("balanced_accuracy", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro mcc_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} * {{ tn }} - {{ fp }} * {{ fn }}) / nullif(({{ tp }} + {{ fn }}) * ({{ tn }} + {{ fp }}), 0)
        / nullif(sqrt(({{ tp }} + {{ fp }}) * ({{ tn }} + {{ fn }})
            / nullif(({{ tp }} + {{ fn }}) * ({{ tn }} + {{ fp }}), 0)), 0))
{%- endmacro %}

{# mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro mcc(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.mcc_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro mcc_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("mcc", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro mcc_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("mcc", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro matthews_corrcoef_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.mcc_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro matthews_corrcoef(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.matthews_corrcoef_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro matthews_corrcoef_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("matthews_corrcoef", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro matthews_corrcoef_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("matthews_corrcoef", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro phi_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.mcc_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro phi(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.phi_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro phi_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("phi", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class. #}
{% macro phi_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("phi", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# kappa, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (2 * ({{ tp }} * {{ tn }} - {{ fp }} * {{ fn }})
        / nullif(({{ tp }} + {{ fp }}) * ({{ tn }} + {{ fp }}) + ({{ tp }} + {{ fn }}) * ({{ tn }} + {{ fn }}), 0))
{%- endmacro %}

{# kappa. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.kappa_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# kappa: its confidence interval, low and high, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("kappa", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# kappa: its confidence interval, low and high. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("kappa", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# kappa, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro cohen_kappa_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.kappa_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# kappa. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro cohen_kappa(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.cohen_kappa_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# kappa: its confidence interval, low and high, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro cohen_kappa_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("cohen_kappa", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# kappa: its confidence interval, low and high. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro cohen_kappa_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("cohen_kappa", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# kappa_linear, from cells that are already counted. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_linear_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (2 * ({{ tp }} * {{ tn }} - {{ fp }} * {{ fn }})
        / nullif(({{ tp }} + {{ fp }}) * ({{ tn }} + {{ fp }}) + ({{ tp }} + {{ fn }}) * ({{ tn }} + {{ fn }}), 0))
{%- endmacro %}

{# kappa_linear. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_linear(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.kappa_linear_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# kappa_linear: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_linear_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("kappa_linear", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# kappa_linear: its confidence interval, low and high. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_linear_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("kappa_linear", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# kappa_quadratic, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_quadratic_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (2 * ({{ tp }} * {{ tn }} - {{ fp }} * {{ fn }})
        / nullif(({{ tp }} + {{ fp }}) * ({{ tn }} + {{ fp }}) + ({{ tp }} + {{ fn }}) * ({{ tn }} + {{ fn }}), 0))
{%- endmacro %}

{# kappa_quadratic. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_quadratic(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.kappa_quadratic_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# kappa_quadratic: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_quadratic_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("kappa_quadratic", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# kappa_quadratic: its confidence interval, low and high. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro kappa_quadratic_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("kappa_quadratic", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# kappa_quadratic, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro qwk_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.kappa_quadratic_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# kappa_quadratic. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro qwk(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.qwk_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# kappa_quadratic: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro qwk_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("qwk", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# kappa_quadratic: its confidence interval, low and high. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class. #}
{% macro qwk_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("qwk", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro jaccard_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fp }} + {{ fn }}, 0))
{%- endmacro %}

{# jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro jaccard(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.jaccard_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro jaccard_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("jaccard", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro jaccard_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("jaccard", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro iou_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.jaccard_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro iou(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.iou_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro iou_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("iou", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro iou_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("iou", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro threat_score_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.jaccard_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro threat_score(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.threat_score_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro threat_score_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("threat_score", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro threat_score_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("threat_score", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# informedness, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro informedness_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fn }}, 0) + {{ tn }} / nullif({{ tn }} + {{ fp }}, 0) - 1)
{%- endmacro %}

{# informedness. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro informedness(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.informedness_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# informedness: its confidence interval, low and high, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro informedness_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("informedness", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# informedness: its confidence interval, low and high. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro informedness_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("informedness", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# informedness, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro youden_j_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.informedness_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# informedness. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro youden_j(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.youden_j_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# informedness: its confidence interval, low and high, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro youden_j_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("youden_j", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# informedness: its confidence interval, low and high. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro youden_j_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("youden_j", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# markedness, from cells that are already counted. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything. #}
{% macro markedness_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fp }}, 0) + {{ tn }} / nullif({{ tn }} + {{ fn }}, 0) - 1)
{%- endmacro %}

{# markedness. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything. #}
{% macro markedness(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.markedness_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# markedness: its confidence interval, low and high, from cells that are already counted. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything. #}
{% macro markedness_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("markedness", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# markedness: its confidence interval, low and high. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything. #}
{% macro markedness_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("markedness", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# g_mean, from cells that are already counted. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro g_mean_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (sqrt({{ tp }} / nullif({{ tp }} + {{ fn }}, 0) * ({{ tn }} / nullif({{ tn }} + {{ fp }}, 0))))
{%- endmacro %}

{# g_mean. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro g_mean(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.g_mean_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# g_mean: its confidence interval, low and high, from cells that are already counted. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro g_mean_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("g_mean", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# g_mean: its confidence interval, low and high. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives. #}
{% macro g_mean_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("g_mean", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# prevalence, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro prevalence_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} + {{ fn }}) / nullif({{ tp }} + {{ fp }} + {{ tn }} + {{ fn }}, 0))
{%- endmacro %}

{# prevalence. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro prevalence(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.prevalence_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# prevalence: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro prevalence_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("prevalence", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# prevalence: its confidence interval, low and high. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro prevalence_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("prevalence", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# prevalence, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro base_rate_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.prevalence_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# prevalence. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro base_rate(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.base_rate_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# prevalence: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro base_rate_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("base_rate", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# prevalence: its confidence interval, low and high. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows. #}
{% macro base_rate_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("base_rate", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# support, from cells that are already counted. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows. #}
{% macro support_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} + {{ fn }})
{%- endmacro %}

{# support. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows. #}
{% macro support(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.support_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# support: its confidence interval, low and high, from cells that are already counted. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows. #}
{% macro support_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("support", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# support: its confidence interval, low and high. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows. #}
{% macro support_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("support", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# lift, from cells that are already counted. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged. #}
{% macro lift_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fp }}, 0)
        / nullif(({{ tp }} + {{ fn }}) / nullif({{ tp }} + {{ fp }} + {{ tn }} + {{ fn }}, 0), 0))
{%- endmacro %}

{# lift. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged. #}
{% macro lift(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.lift_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# lift: its confidence interval, low and high, from cells that are already counted. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged. #}
{% macro lift_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("lift", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# lift: its confidence interval, low and high. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged. #}
{% macro lift_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("lift", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro positive_likelihood_ratio_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} / nullif({{ tp }} + {{ fn }}, 0) / nullif({{ fp }} / nullif({{ fp }} + {{ tn }}, 0), 0))
{%- endmacro %}

{# positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro positive_likelihood_ratio(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.positive_likelihood_ratio_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro positive_likelihood_ratio_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("positive_likelihood_ratio", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro positive_likelihood_ratio_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("positive_likelihood_ratio", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_plus_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.positive_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_plus(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.lr_plus_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_plus_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("lr_plus", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_plus_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("lr_plus", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_positive_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.positive_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_positive(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.lr_positive_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_positive_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("lr_positive", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro lr_positive_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("lr_positive", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro plr_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.positive_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro plr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.plr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro plr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("plr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives. #}
{% macro plr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("plr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro negative_likelihood_ratio_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ fn }} / nullif({{ fn }} + {{ tp }}, 0) / nullif({{ tn }} / nullif({{ tn }} + {{ fp }}, 0), 0))
{%- endmacro %}

{# negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro negative_likelihood_ratio(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.negative_likelihood_ratio_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro negative_likelihood_ratio_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("negative_likelihood_ratio", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro negative_likelihood_ratio_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("negative_likelihood_ratio", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_minus_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.negative_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_minus(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.lr_minus_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_minus_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("lr_minus", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_minus_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("lr_minus", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_negative_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.negative_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_negative(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.lr_negative_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_negative_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("lr_negative", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro lr_negative_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("lr_negative", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro nlr_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.negative_likelihood_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro nlr(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.nlr_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro nlr_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("nlr", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives. #}
{% macro nlr_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("nlr", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# diagnostic_odds_ratio, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro diagnostic_odds_ratio_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    ({{ tp }} * {{ tn }} / nullif({{ fp }} * {{ fn }}, 0))
{%- endmacro %}

{# diagnostic_odds_ratio. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro diagnostic_odds_ratio(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.diagnostic_odds_ratio_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# diagnostic_odds_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro diagnostic_odds_ratio_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("diagnostic_odds_ratio", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# diagnostic_odds_ratio: its confidence interval, low and high. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro diagnostic_odds_ratio_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("diagnostic_odds_ratio", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# diagnostic_odds_ratio, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro dor_counts(tp, fp, tn, fn) -%}
    ({{ fourfold.diagnostic_odds_ratio_counts(tp, fp, tn, fn) }})
{%- endmacro %}

{# diagnostic_odds_ratio. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro dor(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.dor_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# diagnostic_odds_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro dor_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("dor", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# diagnostic_odds_ratio: its confidence interval, low and high. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives. #}
{% macro dor_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("dor", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# f2, from cells that are already counted. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f2_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (5 * {{ tp }} / nullif(5 * {{ tp }} + 4 * {{ fn }} + {{ fp }}, 0))
{%- endmacro %}

{# f2. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f2(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.f2_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# f2: its confidence interval, low and high, from cells that are already counted. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f2_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("f2", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# f2: its confidence interval, low and high. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f2_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("f2", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# f0_5, from cells that are already counted. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f0_5_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (1.25 * {{ tp }} / nullif(1.25 * {{ tp }} + 0.25 * {{ fn }} + {{ fp }}, 0))
{%- endmacro %}

{# f0_5. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f0_5(label, prediction, weight=none, count=none) -%}
    {{ fourfold._metric_of_rows(fourfold.f0_5_counts, label, prediction, weight, count) }}
{%- endmacro %}

{# f0_5: its confidence interval, low and high, from cells that are already counted. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f0_5_ci_counts(tp, fp, tn, fn, level=0.95, bound=none, name=none) -%}
    {{ fourfold._interval_of_counts("f0_5", [tp, fp, tn, fn], level, bound, name) }}
{%- endmacro %}

{# f0_5: its confidence interval, low and high. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged. #}
{% macro f0_5_ci(label, prediction, level=0.95, bound=none, name=none, weight=none, count=none) -%}
    {{ fourfold._interval_of_rows("f0_5", label, prediction, weight, count, level, bound, name) }}
{%- endmacro %}

{# flag_rate. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions. #}
{% macro flag_rate(label=none, prediction=none, weight=none, count=none) -%}
    {%- set prediction = label if prediction is none else prediction -%}
    (coalesce(
        CAST({{ fourfold._find_problem(prediction=prediction, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) / nullif(coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) + coalesce(sum(CASE WHEN NOT (CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1) THEN {{ fourfold._amount(weight, count) }} END), 0), 0)
    ))
{%- endmacro %}

{# flag_rate, from cells that are already counted, and of their rows alone. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions. #}
{% macro flag_rate_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} + {{ fp }}) / nullif({{ tp }} + {{ fp }} + ({{ tn }} + {{ fn }}), 0))
{%- endmacro %}

{# flag_rate. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions. #}
{% macro selection_rate(label=none, prediction=none, weight=none, count=none) -%}
    {%- set prediction = label if prediction is none else prediction -%}
    (coalesce(
        CAST({{ fourfold._find_problem(prediction=prediction, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) / nullif(coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) + coalesce(sum(CASE WHEN NOT (CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1) THEN {{ fourfold._amount(weight, count) }} END), 0), 0)
    ))
{%- endmacro %}

{# flag_rate, from cells that are already counted, and of their rows alone. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions. #}
{% macro selection_rate_counts(tp, fp, tn, fn) -%}
    {%- set tp, fp, tn, fn = fourfold._doubles([tp, fp, tn, fn]) -%}
    (({{ tp }} + {{ fp }}) / nullif({{ tp }} + {{ fp }} + ({{ tn }} + {{ fn }}), 0))
{%- endmacro %}

{# coverage. Example reading: Of 100 rows, 80 have a prediction. Undefined, and so NULL, with: no rows. #}
{% macro coverage(label=none, prediction=none, weight=none, count=none) -%}
    {%- set prediction = label if prediction is none else prediction -%}
    (coalesce(
        CAST({{ fourfold._find_problem(prediction=prediction, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        (coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) + coalesce(sum(CASE WHEN NOT (CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1) THEN {{ fourfold._amount(weight, count) }} END), 0)) / nullif(coalesce(sum(CASE WHEN CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1 THEN {{ fourfold._amount(weight, count) }} END), 0) + coalesce(sum(CASE WHEN NOT (CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1) THEN {{ fourfold._amount(weight, count) }} END), 0) + coalesce(sum(CASE WHEN (CASE
            WHEN {{ fourfold._is_positive(prediction) }} THEN 1
            WHEN {{ fourfold._is_negative(prediction) }} THEN 0
        END = 1) IS NULL THEN {{ fourfold._amount(weight, count) }} END), 0), 0)
    ))
{%- endmacro %}

{# mean_score. Example reading: The mean score is 0.8. Undefined, and so NULL, with: no scores. #}
{% macro mean_score(label=none, score=none, weight=none, count=none) -%}
    {%- set score = label if score is none else score -%}
    (coalesce(
        CAST({{ fourfold._find_problem(probability=score, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum({{ fourfold._amount(weight, count) }}
            * CASE WHEN {{ fourfold._probability(score) }} IS NOT NULL THEN {{ fourfold._probability(score) }} END), 0)
            / nullif(coalesce(sum({{ fourfold._amount(weight, count) }}
                * CASE WHEN {{ fourfold._probability(score) }} IS NOT NULL THEN 1.0 END), 0), 0)
    ))
{%- endmacro %}

{# log_loss. Example reading: The mean log loss is 0.8. Undefined, and so NULL, with: no labelled scores. #}
{% macro log_loss(label, score, weight=none, count=none) -%}
    (coalesce(
        CAST({{ fourfold._find_problem(label=label, probability=score, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL
                THEN CASE
                    WHEN CASE
                        WHEN CASE
                            WHEN {{ fourfold._is_positive(label) }} THEN 1
                            WHEN {{ fourfold._is_negative(label) }} THEN 0
                        END = 1
                            THEN {{ fourfold._probability(score) }}
                        ELSE 1 - {{ fourfold._probability(score) }}
                    END IS NOT NULL
                        THEN -(ln(greatest(
                            CASE
                                WHEN CASE
                                    WHEN {{ fourfold._is_positive(label) }} THEN 1
                                    WHEN {{ fourfold._is_negative(label) }} THEN 0
                                END = 1
                                    THEN {{ fourfold._probability(score) }}
                                ELSE 1 - {{ fourfold._probability(score) }}
                            END,
                            2.220446049250313e-16
                        )))
                END
        END), 0) / nullif(coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL THEN 1.0
        END), 0), 0)
    ))
{%- endmacro %}

{# log_loss. Example reading: The mean log loss is 0.8. Undefined, and so NULL, with: no labelled scores. #}
{% macro cross_entropy(label, score, weight=none, count=none) -%}
    (coalesce(
        CAST({{ fourfold._find_problem(label=label, probability=score, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL
                THEN CASE
                    WHEN CASE
                        WHEN CASE
                            WHEN {{ fourfold._is_positive(label) }} THEN 1
                            WHEN {{ fourfold._is_negative(label) }} THEN 0
                        END = 1
                            THEN {{ fourfold._probability(score) }}
                        ELSE 1 - {{ fourfold._probability(score) }}
                    END IS NOT NULL
                        THEN -(ln(greatest(
                            CASE
                                WHEN CASE
                                    WHEN {{ fourfold._is_positive(label) }} THEN 1
                                    WHEN {{ fourfold._is_negative(label) }} THEN 0
                                END = 1
                                    THEN {{ fourfold._probability(score) }}
                                ELSE 1 - {{ fourfold._probability(score) }}
                            END,
                            2.220446049250313e-16
                        )))
                END
        END), 0) / nullif(coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL THEN 1.0
        END), 0), 0)
    ))
{%- endmacro %}

{# brier. Example reading: The probabilities' mean squared error is 0.8. Undefined, and so NULL, with: no labelled scores. #}
{% macro brier(label, score, weight=none, count=none) -%}
    (coalesce(
        CAST({{ fourfold._find_problem(label=label, probability=score, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL
                THEN power(1 - CASE
                    WHEN CASE
                        WHEN {{ fourfold._is_positive(label) }} THEN 1
                        WHEN {{ fourfold._is_negative(label) }} THEN 0
                    END = 1
                        THEN {{ fourfold._probability(score) }}
                    ELSE 1 - {{ fourfold._probability(score) }}
                END, 2)
        END), 0) / nullif(coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL THEN 1.0
        END), 0), 0)
    ))
{%- endmacro %}

{# brier. Example reading: The probabilities' mean squared error is 0.8. Undefined, and so NULL, with: no labelled scores. #}
{% macro brier_score(label, score, weight=none, count=none) -%}
    (coalesce(
        CAST({{ fourfold._find_problem(label=label, probability=score, weight=weight, count=count) }} AS {{ fourfold.type_double() }}),
        coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL
                THEN power(1 - CASE
                    WHEN CASE
                        WHEN {{ fourfold._is_positive(label) }} THEN 1
                        WHEN {{ fourfold._is_negative(label) }} THEN 0
                    END = 1
                        THEN {{ fourfold._probability(score) }}
                    ELSE 1 - {{ fourfold._probability(score) }}
                END, 2)
        END), 0) / nullif(coalesce(sum({{ fourfold._amount(weight, count) }} * CASE
            WHEN {{ fourfold._probability(score) }} IS NOT NULL AND (CASE
                WHEN {{ fourfold._is_positive(label) }} THEN 1
                WHEN {{ fourfold._is_negative(label) }} THEN 0
            END = 1) IS NOT NULL THEN 1.0
        END), 0), 0)
    ))
{%- endmacro %}
