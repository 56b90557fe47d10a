-- Fourfold's count metrics as DuckDB macros. Generated from the catalogue by `make generated`: do not edit.
--
--   .read sql/fourfold.sql
--   SELECT country, ff_recall(label, prediction), ff_fbeta(label, ff_flag(score, 0.5), 2, weight := amount)
--   FROM 'logs/*/*.parquet' GROUP BY ALL;
--   SELECT ff_fbeta_counts(tp, fp, tn, fn, 2) FROM my_counts;
--
-- Labels and predictions are booleans, 0/1 or -1/1. Rows where either is NULL or NaN are skipped, and any other value
-- is an error. `weight` is a sampling weight, and `count` is how many rows a row stands for. Undefined is NULL.

CREATE OR REPLACE MACRO ff_class(value) AS CASE
    WHEN value IS NULL OR isnan(TRY_CAST(value AS DOUBLE)) THEN NULL
    WHEN TRY_CAST(value AS DOUBLE) = 1 THEN TRUE
    WHEN TRY_CAST(value AS DOUBLE) IN (0, -1) THEN FALSE
    ELSE error('A class must be a boolean, 0/1 or -1/1, not ' || CAST(value AS VARCHAR)
        || '. Compare it first, as in label = ''fraud'' or ff_flag(score, 0.5).')
END;

-- The threshold is rounded to the score's own float type, so that a FLOAT 0.7 passes 0.7. NaN gives NULL.
CREATE OR REPLACE MACRO ff_flag(score, threshold := 0.5) AS CASE
    WHEN isnan(CAST(score AS DOUBLE)) THEN NULL
    WHEN typeof(score) = 'FLOAT' THEN CAST(score AS DOUBLE) >= CAST(CAST(CAST(threshold AS VARCHAR) AS DOUBLE) AS FLOAT)
    ELSE CAST(score AS DOUBLE) >= CAST(CAST(threshold AS VARCHAR) AS DOUBLE)
END;

CREATE OR REPLACE MACRO ff_row_weight(weight, count) AS CASE
    WHEN NOT coalesce(isfinite(CAST(weight AS DOUBLE)) AND weight >= 0, FALSE)
        THEN error('A weight must be a finite number from 0 up, not ' || coalesce(CAST(weight AS VARCHAR), 'NULL'))
    WHEN NOT coalesce(isfinite(CAST(count AS DOUBLE)) AND count >= 0 AND count = floor(count), FALSE)
        THEN error('A count must be a whole number from 0 up, not ' || coalesce(CAST(count AS VARCHAR), 'NULL'))
    ELSE CAST(weight AS DOUBLE) * CAST(count AS DOUBLE)
END;

CREATE OR REPLACE MACRO ff_beta_squared(beta) AS CASE
    WHEN isfinite(CAST(beta AS DOUBLE)) AND beta >= 0 THEN power(CAST(beta AS DOUBLE), 2)
    ELSE error('Beta must be a finite number from 0 up.')
END;

CREATE OR REPLACE MACRO ff_tp
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        CAST(coalesce(sum(ff_row_weight(1, count)) FILTER (WHERE ff_class(label) AND ff_class(prediction)), 0) AS BIGINT),
    (label, prediction, weight, count := 1) AS
        coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE ff_class(label) AND ff_class(prediction)), 0);

CREATE OR REPLACE MACRO ff_fp
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        CAST(coalesce(sum(ff_row_weight(1, count)) FILTER (WHERE NOT ff_class(label) AND ff_class(prediction)), 0) AS BIGINT),
    (label, prediction, weight, count := 1) AS
        coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT ff_class(label) AND ff_class(prediction)), 0);

CREATE OR REPLACE MACRO ff_tn
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        CAST(coalesce(sum(ff_row_weight(1, count)) FILTER (WHERE NOT ff_class(label) AND NOT ff_class(prediction)), 0) AS BIGINT),
    (label, prediction, weight, count := 1) AS
        coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT ff_class(label) AND NOT ff_class(prediction)), 0);

CREATE OR REPLACE MACRO ff_fn
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        CAST(coalesce(sum(ff_row_weight(1, count)) FILTER (WHERE ff_class(label) AND NOT ff_class(prediction)), 0) AS BIGINT),
    (label, prediction, weight, count := 1) AS
        coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE ff_class(label) AND NOT ff_class(prediction)), 0);

CREATE OR REPLACE MACRO ff_fbeta_counts(tp, fp, tn, fn, beta) AS
    (1 + ff_beta_squared(beta)) * CAST(tp AS DOUBLE) / nullif((1 + ff_beta_squared(beta)) * CAST(tp AS DOUBLE) + ff_beta_squared(beta) * CAST(fn AS DOUBLE) + CAST(fp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_fbeta(label, prediction, beta, weight := 1, count := 1) AS ff_fbeta_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count), beta);

CREATE OR REPLACE MACRO ff_accuracy_counts(tp, fp, tn, fn) AS
    (CAST(tp AS DOUBLE) + CAST(tn AS DOUBLE)) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_accuracy(label, prediction, weight := 1, count := 1) AS ff_accuracy_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_precision_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_precision(label, prediction, weight := 1, count := 1) AS ff_precision_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_ppv_counts(tp, fp, tn, fn) AS ff_precision_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_ppv(label, prediction, weight := 1, count := 1) AS
    ff_precision(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_positive_predictive_value_counts(tp, fp, tn, fn) AS ff_precision_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_positive_predictive_value(label, prediction, weight := 1, count := 1) AS
    ff_precision(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_recall_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_recall(label, prediction, weight := 1, count := 1) AS ff_recall_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_sensitivity_counts(tp, fp, tn, fn) AS ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_sensitivity(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_tpr_counts(tp, fp, tn, fn) AS ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_tpr(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_true_positive_rate_counts(tp, fp, tn, fn) AS ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_true_positive_rate(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_f1_counts(tp, fp, tn, fn) AS
    2 * CAST(tp AS DOUBLE) / nullif(2 * CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE) + CAST(fp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_f1(label, prediction, weight := 1, count := 1) AS ff_f1_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_f1_score_counts(tp, fp, tn, fn) AS ff_f1_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_f1_score(label, prediction, weight := 1, count := 1) AS
    ff_f1(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_dice_counts(tp, fp, tn, fn) AS ff_f1_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_dice(label, prediction, weight := 1, count := 1) AS
    ff_f1(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_specificity_counts(tp, fp, tn, fn) AS
    CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_specificity(label, prediction, weight := 1, count := 1) AS ff_specificity_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_tnr_counts(tp, fp, tn, fn) AS ff_specificity_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_tnr(label, prediction, weight := 1, count := 1) AS
    ff_specificity(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_true_negative_rate_counts(tp, fp, tn, fn) AS ff_specificity_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_true_negative_rate(label, prediction, weight := 1, count := 1) AS
    ff_specificity(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_npv_counts(tp, fp, tn, fn) AS
    CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_npv(label, prediction, weight := 1, count := 1) AS ff_npv_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_negative_predictive_value_counts(tp, fp, tn, fn) AS ff_npv_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_negative_predictive_value(label, prediction, weight := 1, count := 1) AS
    ff_npv(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fpr_counts(tp, fp, tn, fn) AS
    CAST(fp AS DOUBLE) / nullif(CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_fpr(label, prediction, weight := 1, count := 1) AS ff_fpr_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_false_positive_rate_counts(tp, fp, tn, fn) AS ff_fpr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_positive_rate(label, prediction, weight := 1, count := 1) AS
    ff_fpr(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_fall_out_counts(tp, fp, tn, fn) AS ff_fpr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_fall_out(label, prediction, weight := 1, count := 1) AS
    ff_fpr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fnr_counts(tp, fp, tn, fn) AS
    CAST(fn AS DOUBLE) / nullif(CAST(fn AS DOUBLE) + CAST(tp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_fnr(label, prediction, weight := 1, count := 1) AS ff_fnr_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_false_negative_rate_counts(tp, fp, tn, fn) AS ff_fnr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_negative_rate(label, prediction, weight := 1, count := 1) AS
    ff_fnr(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_miss_rate_counts(tp, fp, tn, fn) AS ff_fnr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_miss_rate(label, prediction, weight := 1, count := 1) AS
    ff_fnr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fdr_counts(tp, fp, tn, fn) AS
    CAST(fp AS DOUBLE) / nullif(CAST(fp AS DOUBLE) + CAST(tp AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_fdr(label, prediction, weight := 1, count := 1) AS ff_fdr_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_false_discovery_rate_counts(tp, fp, tn, fn) AS ff_fdr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_discovery_rate(label, prediction, weight := 1, count := 1) AS
    ff_fdr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_false_omission_rate_counts(tp, fp, tn, fn) AS
    CAST(fn AS DOUBLE) / nullif(CAST(fn AS DOUBLE) + CAST(tn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_false_omission_rate(label, prediction, weight := 1, count := 1) AS ff_false_omission_rate_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_balanced_accuracy_counts(tp, fp, tn, fn) AS
    (CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE), 0) + CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE), 0)) / 2;
CREATE OR REPLACE MACRO ff_balanced_accuracy(label, prediction, weight := 1, count := 1) AS ff_balanced_accuracy_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_mcc_counts(tp, fp, tn, fn) AS
    (CAST(tp AS DOUBLE) * CAST(tn AS DOUBLE) - CAST(fp AS DOUBLE) * CAST(fn AS DOUBLE)) / nullif(sqrt((CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE)) * (CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE)) * (CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE)) * (CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE))), 0);
CREATE OR REPLACE MACRO ff_mcc(label, prediction, weight := 1, count := 1) AS ff_mcc_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_matthews_corrcoef_counts(tp, fp, tn, fn) AS ff_mcc_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_matthews_corrcoef(label, prediction, weight := 1, count := 1) AS
    ff_mcc(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_phi_counts(tp, fp, tn, fn) AS ff_mcc_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_phi(label, prediction, weight := 1, count := 1) AS
    ff_mcc(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_kappa_counts(tp, fp, tn, fn) AS
    2 * (CAST(tp AS DOUBLE) * CAST(tn AS DOUBLE) - CAST(fp AS DOUBLE) * CAST(fn AS DOUBLE)) / nullif((CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE)) * (CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE)) + (CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE)) * (CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE)), 0);
CREATE OR REPLACE MACRO ff_kappa(label, prediction, weight := 1, count := 1) AS ff_kappa_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_cohen_kappa_counts(tp, fp, tn, fn) AS ff_kappa_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_cohen_kappa(label, prediction, weight := 1, count := 1) AS
    ff_kappa(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_jaccard_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_jaccard(label, prediction, weight := 1, count := 1) AS ff_jaccard_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_iou_counts(tp, fp, tn, fn) AS ff_jaccard_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_iou(label, prediction, weight := 1, count := 1) AS
    ff_jaccard(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_threat_score_counts(tp, fp, tn, fn) AS ff_jaccard_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_threat_score(label, prediction, weight := 1, count := 1) AS
    ff_jaccard(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_informedness_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE), 0) + CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE), 0) - 1;
CREATE OR REPLACE MACRO ff_informedness(label, prediction, weight := 1, count := 1) AS ff_informedness_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_youden_j_counts(tp, fp, tn, fn) AS ff_informedness_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_youden_j(label, prediction, weight := 1, count := 1) AS
    ff_informedness(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_markedness_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE), 0) + CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0) - 1;
CREATE OR REPLACE MACRO ff_markedness(label, prediction, weight := 1, count := 1) AS ff_markedness_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_g_mean_counts(tp, fp, tn, fn) AS
    sqrt(CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE), 0) * (CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE), 0)));
CREATE OR REPLACE MACRO ff_g_mean(label, prediction, weight := 1, count := 1) AS ff_g_mean_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_prevalence_counts(tp, fp, tn, fn) AS
    (CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE)) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_prevalence(label, prediction, weight := 1, count := 1) AS ff_prevalence_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_base_rate_counts(tp, fp, tn, fn) AS ff_prevalence_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_base_rate(label, prediction, weight := 1, count := 1) AS
    ff_prevalence(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_flag_rate_counts(tp, fp, tn, fn) AS
    (CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE)) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_flag_rate(label, prediction, weight := 1, count := 1) AS ff_flag_rate_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_selection_rate_counts(tp, fp, tn, fn) AS ff_flag_rate_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_selection_rate(label, prediction, weight := 1, count := 1) AS
    ff_flag_rate(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_lift_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE), 0) / nullif((CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE)) / nullif(CAST(tp AS DOUBLE) + CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE) + CAST(fn AS DOUBLE), 0), 0);
CREATE OR REPLACE MACRO ff_lift(label, prediction, weight := 1, count := 1) AS ff_lift_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) / nullif(CAST(tp AS DOUBLE) + CAST(fn AS DOUBLE), 0) / nullif(CAST(fp AS DOUBLE) / nullif(CAST(fp AS DOUBLE) + CAST(tn AS DOUBLE), 0), 0);
CREATE OR REPLACE MACRO ff_positive_likelihood_ratio(label, prediction, weight := 1, count := 1) AS ff_positive_likelihood_ratio_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_lr_plus_counts(tp, fp, tn, fn) AS ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_plus(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_lr_positive_counts(tp, fp, tn, fn) AS ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_positive(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_plr_counts(tp, fp, tn, fn) AS ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_plr(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_counts(tp, fp, tn, fn) AS
    CAST(fn AS DOUBLE) / nullif(CAST(fn AS DOUBLE) + CAST(tp AS DOUBLE), 0) / nullif(CAST(tn AS DOUBLE) / nullif(CAST(tn AS DOUBLE) + CAST(fp AS DOUBLE), 0), 0);
CREATE OR REPLACE MACRO ff_negative_likelihood_ratio(label, prediction, weight := 1, count := 1) AS ff_negative_likelihood_ratio_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_lr_minus_counts(tp, fp, tn, fn) AS ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_minus(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_lr_negative_counts(tp, fp, tn, fn) AS ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_negative(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_nlr_counts(tp, fp, tn, fn) AS ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_nlr(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn) AS
    CAST(tp AS DOUBLE) * CAST(tn AS DOUBLE) / nullif(CAST(fp AS DOUBLE) * CAST(fn AS DOUBLE), 0);
CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio(label, prediction, weight := 1, count := 1) AS ff_diagnostic_odds_ratio_counts(
    ff_tp(label, prediction, weight := weight, count := count),
    ff_fp(label, prediction, weight := weight, count := count),
    ff_tn(label, prediction, weight := weight, count := count),
    ff_fn(label, prediction, weight := weight, count := count));
CREATE OR REPLACE MACRO ff_dor_counts(tp, fp, tn, fn) AS ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_dor(label, prediction, weight := 1, count := 1) AS
    ff_diagnostic_odds_ratio(label, prediction, weight := weight, count := count);
