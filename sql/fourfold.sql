-- Fourfold's metrics as DuckDB macros. Generated from the catalogue by `make generated`: do not edit.
--
--   .read sql/fourfold.sql
--   SELECT country, ff_recall(label, prediction), ff_fbeta(label, ff_flag(score, 0.5), 2, weight := amount)
--   FROM 'logs/*/*.parquet' GROUP BY ALL;
--   SELECT ff_fbeta_counts(tp, fp, tn, fn, 2) FROM my_counts;
--
-- A label or a prediction is a boolean, 0/1, -1/1, true/false or yes/no. Rows where either is NULL, NaN or blank
-- are skipped. Any other value is an error, and so are 0 and -1 in the same column of one group.
-- ff_flag_rate, ff_coverage and ff_mean_score count every row. They read no label, so it may be left out.
-- `weight` is a sampling weight, and `count` is how many rows a row stands for. An undefined metric is NULL.
-- Macros whose names start with an underscore are internal.

CREATE OR REPLACE MACRO _ff_number(value) AS
    CASE
        WHEN regexp_matches(typeof(value), '^(VARCHAR|ENUM|BLOB|DECIMAL)')
            THEN CAST(CASE
                WHEN lower(trim(value::VARCHAR, ' ')) NOT IN ('', 'na', 'n/a', '#n/a', '#na', '<na>', 'null', '(null)', '\n', 'nan')
                    THEN trim(value::VARCHAR, ' ')
            END AS DOUBLE)
        ELSE value::DOUBLE
    END;

-- The threshold is rounded to the score's own float type, so that a FLOAT 0.7 passes 0.7. NaN gives NULL.
CREATE OR REPLACE MACRO ff_flag(score, threshold := 0.5) AS
    CASE
        WHEN isnan(TRY_CAST(score AS DOUBLE)) OR isnan(TRY_CAST(threshold AS DOUBLE)) THEN NULL
        ELSE CASE
            WHEN (typeof(score) = 'FLOAT') THEN score::REAL >= _ff_number(threshold)::REAL
            ELSE _ff_number(score) >= _ff_number(threshold)::DOUBLE
        END
    END;

CREATE OR REPLACE MACRO ff_row_weight(weight, count) AS
    CASE
        WHEN NOT isnan(weight::DOUBLE) AND (weight::DOUBLE >= 0 AND weight::DOUBLE <= 1e+100) THEN weight::DOUBLE
        ELSE error('A weight must be a finite number from 0 up to 1e100, not ' || coalesce(weight::VARCHAR, 'NULL'))
    END * CASE
        WHEN NOT isnan(count::DOUBLE)
            AND (count::DOUBLE >= 0 AND count::DOUBLE < 9007199254740992.0e0 AND count::DOUBLE = floor(count::DOUBLE)) THEN count::DOUBLE
        ELSE error('A count must be a whole number from 0 up, not ' || coalesce(count::VARCHAR, 'NULL'))
    END;

CREATE OR REPLACE MACRO ff_beta_squared(beta) AS
    CASE
        WHEN beta::DOUBLE >= 0 AND beta::DOUBLE < CAST('Infinity' AS DOUBLE) THEN power(beta::DOUBLE, 2)
        ELSE error('Beta must be a finite number from 0 up.')
    END;

-- TRUE for a positive, FALSE for a negative, and NULL for a missing value.
CREATE OR REPLACE MACRO ff_class(value) AS
    CASE
        WHEN isnan(TRY_CAST(value AS DOUBLE)) THEN NULL
        WHEN CASE
            WHEN regexp_matches(typeof(value), '^(VARCHAR|ENUM|BLOB)')
                THEN regexp_matches(value::VARCHAR, '(?i)^[ \t\r\n]*([+]?1(\.0+)?|true|yes)[ \t\r\n]*$')
            ELSE TRY_CAST(value AS DOUBLE) = 1
        END THEN TRUE
        WHEN CASE
            WHEN regexp_matches(typeof(value), '^(VARCHAR|ENUM|BLOB)')
                THEN regexp_matches(value::VARCHAR, '(?i)^[ \t\r\n]*(-1(\.0+)?|[-+]?0(\.0+)?|false|no)[ \t\r\n]*$')
            ELSE TRY_CAST(value AS DOUBLE) = -1 OR TRY_CAST(value AS DOUBLE) = 0
        END THEN FALSE
        WHEN CASE WHEN regexp_matches(value::VARCHAR, '[^ \t\r\n]') THEN value::VARCHAR END IS NOT NULL
            THEN error('A class must be a boolean, 0/1, -1/1, true/false or yes/no, not ' || coalesce(value::VARCHAR, 'NULL') || '. Compare it first, as in label = ''fraud'' or ff_flag(score, 0.5).')
    END;

-- An aggregate: whether a group has both 0 and -1.
CREATE OR REPLACE MACRO _ff_is_ambiguous(value, count) AS
    max(CASE
        WHEN regexp_matches(typeof(value), '^(VARCHAR|ENUM|BLOB)')
            THEN regexp_matches(value::VARCHAR, '(?i)^[ \t\r\n]*([-+]?0(\.0+)?)[ \t\r\n]*$')
        ELSE TRY_CAST(value AS DOUBLE) = 0
    END AND count::DOUBLE > 0) AND max(CASE
        WHEN regexp_matches(typeof(value), '^(VARCHAR|ENUM|BLOB)')
            THEN regexp_matches(value::VARCHAR, '(?i)^[ \t\r\n]*(-1(\.0+)?)[ \t\r\n]*$')
        ELSE TRY_CAST(value AS DOUBLE) = -1
    END AND count::DOUBLE > 0);

CREATE OR REPLACE MACRO _ff_checked(label, prediction, count, result) AS
    CASE
        WHEN _ff_is_ambiguous(label, count)
            THEN 'The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.'::DOUBLE
        WHEN _ff_is_ambiguous(prediction, count)
            THEN 'The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.'::DOUBLE
        ELSE result
    END;

CREATE OR REPLACE MACRO _ff_tp(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE WHEN count::DOUBLE > 0 THEN ff_class(label) END
        AND CASE WHEN count::DOUBLE > 0 THEN ff_class(prediction) END), 0);

CREATE OR REPLACE MACRO ff_tp
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        _ff_checked(label, prediction, count, _ff_tp(label, prediction, 1, count))::BIGINT,
    (label, prediction, weight, count := 1) AS
        _ff_checked(label, prediction, count, _ff_tp(label, prediction, weight, count));

CREATE OR REPLACE MACRO _ff_fp(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT CASE WHEN count::DOUBLE > 0 THEN ff_class(label) END
        AND CASE WHEN count::DOUBLE > 0 THEN ff_class(prediction) END), 0);

CREATE OR REPLACE MACRO ff_fp
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        _ff_checked(label, prediction, count, _ff_fp(label, prediction, 1, count))::BIGINT,
    (label, prediction, weight, count := 1) AS
        _ff_checked(label, prediction, count, _ff_fp(label, prediction, weight, count));

CREATE OR REPLACE MACRO _ff_tn(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT CASE WHEN count::DOUBLE > 0 THEN ff_class(label) END
        AND NOT CASE WHEN count::DOUBLE > 0 THEN ff_class(prediction) END), 0);

CREATE OR REPLACE MACRO ff_tn
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        _ff_checked(label, prediction, count, _ff_tn(label, prediction, 1, count))::BIGINT,
    (label, prediction, weight, count := 1) AS
        _ff_checked(label, prediction, count, _ff_tn(label, prediction, weight, count));

CREATE OR REPLACE MACRO _ff_fn(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE WHEN count::DOUBLE > 0 THEN ff_class(label) END
        AND NOT CASE WHEN count::DOUBLE > 0 THEN ff_class(prediction) END), 0);

CREATE OR REPLACE MACRO ff_fn
    (label, prediction, weight "NULL" := NULL, count := 1) AS
        _ff_checked(label, prediction, count, _ff_fn(label, prediction, 1, count))::BIGINT,
    (label, prediction, weight, count := 1) AS
        _ff_checked(label, prediction, count, _ff_fn(label, prediction, weight, count));

CREATE OR REPLACE MACRO _ff_is_left_out(value) AS
    regexp_matches(typeof(value), '^(VARCHAR)') AND value::VARCHAR = '(left out)';

CREATE OR REPLACE MACRO _ff_flagged(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN ff_class(label) ELSE ff_class(prediction) END
    END), 0);

CREATE OR REPLACE MACRO _ff_unflagged(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN ff_class(label) ELSE ff_class(prediction) END
    END), 0);

CREATE OR REPLACE MACRO _ff_undecided(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN ff_class(label) ELSE ff_class(prediction) END
    END IS NULL), 0);

CREATE OR REPLACE MACRO _ff_checked_predictions(label, prediction, count, result) AS
    CASE
        WHEN CASE
            WHEN max(_ff_is_left_out(prediction)) THEN _ff_is_ambiguous(label, count)
            ELSE _ff_is_ambiguous(prediction, count)
        END
            THEN 'The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.'::DOUBLE
        ELSE result
    END;

CREATE OR REPLACE MACRO _ff_probability(value) AS
    CASE
        WHEN _ff_number(value) IS NULL OR isnan(_ff_number(value)) THEN NULL
        WHEN _ff_number(value) >= -0.0001001 AND _ff_number(value) <= 1.0001001
            THEN CASE
                WHEN _ff_number(value) > 1 THEN 1.0
                WHEN _ff_number(value) < 0 THEN 0.0
                ELSE _ff_number(value)
            END
        ELSE error('A score must be within 0..1, not ' || coalesce(value::VARCHAR, 'NULL'))
    END;

CREATE OR REPLACE MACRO _ff_score(label, score, count) AS
    CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(score) THEN _ff_probability(label) ELSE _ff_probability(score) END
    END;

CREATE OR REPLACE MACRO ff_fbeta_counts(tp, fp, tn, fn, beta) AS
    (1 + ff_beta_squared(beta)) * tp::DOUBLE
        / nullif((1 + ff_beta_squared(beta)) * tp::DOUBLE + ff_beta_squared(beta) * fn::DOUBLE + fp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_fbeta(label, prediction, beta, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count),
        'beta': beta
    }], lambda ff: ff_fbeta_counts(ff['tp'], ff['fp'], NULL, ff['fn'], ff['beta']))[1]);

CREATE OR REPLACE MACRO ff_accuracy_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + tn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_accuracy(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_accuracy_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_error_rate_counts(tp, fp, tn, fn) AS
    (fp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_error_rate(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_error_rate_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_zero_one_loss_counts(tp, fp, tn, fn) AS
    ff_error_rate_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_zero_one_loss(label, prediction, weight := 1, count := 1) AS
    ff_error_rate(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_hamming_loss_counts(tp, fp, tn, fn) AS
    (fp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_hamming_loss(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_hamming_loss_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_precision_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_precision(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count)
    }], lambda ff: ff_precision_counts(ff['tp'], ff['fp'], NULL, NULL))[1]);
CREATE OR REPLACE MACRO ff_ppv_counts(tp, fp, tn, fn) AS
    ff_precision_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_ppv(label, prediction, weight := 1, count := 1) AS
    ff_precision(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_positive_predictive_value_counts(tp, fp, tn, fn) AS
    ff_precision_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_positive_predictive_value(label, prediction, weight := 1, count := 1) AS
    ff_precision(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_recall_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_recall(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_recall_counts(ff['tp'], NULL, NULL, ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_sensitivity_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_sensitivity(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_tpr_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_tpr(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_true_positive_rate_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_true_positive_rate(label, prediction, weight := 1, count := 1) AS
    ff_recall(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_f1_counts(tp, fp, tn, fn) AS
    2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fn::DOUBLE + fp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_f1(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_f1_counts(ff['tp'], ff['fp'], NULL, ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_f1_score_counts(tp, fp, tn, fn) AS
    ff_f1_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_f1_score(label, prediction, weight := 1, count := 1) AS
    ff_f1(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_dice_counts(tp, fp, tn, fn) AS
    ff_f1_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_dice(label, prediction, weight := 1, count := 1) AS
    ff_f1(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_specificity_counts(tp, fp, tn, fn) AS
    tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_specificity(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count)
    }], lambda ff: ff_specificity_counts(NULL, ff['fp'], ff['tn'], NULL))[1]);
CREATE OR REPLACE MACRO ff_tnr_counts(tp, fp, tn, fn) AS
    ff_specificity_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_tnr(label, prediction, weight := 1, count := 1) AS
    ff_specificity(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_true_negative_rate_counts(tp, fp, tn, fn) AS
    ff_specificity_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_true_negative_rate(label, prediction, weight := 1, count := 1) AS
    ff_specificity(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_npv_counts(tp, fp, tn, fn) AS
    tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_npv(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_npv_counts(NULL, NULL, ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_negative_predictive_value_counts(tp, fp, tn, fn) AS
    ff_npv_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_negative_predictive_value(label, prediction, weight := 1, count := 1) AS
    ff_npv(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fpr_counts(tp, fp, tn, fn) AS
    fp::DOUBLE / nullif(fp::DOUBLE + tn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_fpr(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count)
    }], lambda ff: ff_fpr_counts(NULL, ff['fp'], ff['tn'], NULL))[1]);
CREATE OR REPLACE MACRO ff_false_positive_rate_counts(tp, fp, tn, fn) AS
    ff_fpr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_positive_rate(label, prediction, weight := 1, count := 1) AS
    ff_fpr(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_fall_out_counts(tp, fp, tn, fn) AS
    ff_fpr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_fall_out(label, prediction, weight := 1, count := 1) AS
    ff_fpr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fnr_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_fnr(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_fnr_counts(ff['tp'], NULL, NULL, ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_false_negative_rate_counts(tp, fp, tn, fn) AS
    ff_fnr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_negative_rate(label, prediction, weight := 1, count := 1) AS
    ff_fnr(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_miss_rate_counts(tp, fp, tn, fn) AS
    ff_fnr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_miss_rate(label, prediction, weight := 1, count := 1) AS
    ff_fnr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_fdr_counts(tp, fp, tn, fn) AS
    fp::DOUBLE / nullif(fp::DOUBLE + tp::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_fdr(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count)
    }], lambda ff: ff_fdr_counts(ff['tp'], ff['fp'], NULL, NULL))[1]);
CREATE OR REPLACE MACRO ff_false_discovery_rate_counts(tp, fp, tn, fn) AS
    ff_fdr_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_false_discovery_rate(label, prediction, weight := 1, count := 1) AS
    ff_fdr(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_false_omission_rate_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_false_omission_rate(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_false_omission_rate_counts(NULL, NULL, ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_balanced_accuracy_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)) / 2;
CREATE OR REPLACE MACRO ff_balanced_accuracy(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_balanced_accuracy_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_mcc_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE), 0)
        / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)
            / nullif((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE), 0)), 0);
CREATE OR REPLACE MACRO ff_mcc(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_mcc_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_matthews_corrcoef_counts(tp, fp, tn, fn) AS
    ff_mcc_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_matthews_corrcoef(label, prediction, weight := 1, count := 1) AS
    ff_mcc(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_phi_counts(tp, fp, tn, fn) AS
    ff_mcc_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_phi(label, prediction, weight := 1, count := 1) AS
    ff_mcc(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_kappa_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
CREATE OR REPLACE MACRO ff_kappa(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_kappa_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_cohen_kappa_counts(tp, fp, tn, fn) AS
    ff_kappa_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_cohen_kappa(label, prediction, weight := 1, count := 1) AS
    ff_kappa(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_kappa_linear_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
CREATE OR REPLACE MACRO ff_kappa_linear(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_kappa_linear_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_kappa_quadratic_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
CREATE OR REPLACE MACRO ff_kappa_quadratic(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_kappa_quadratic_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_qwk_counts(tp, fp, tn, fn) AS
    ff_kappa_quadratic_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_qwk(label, prediction, weight := 1, count := 1) AS
    ff_kappa_quadratic(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_jaccard_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_jaccard(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_jaccard_counts(ff['tp'], ff['fp'], NULL, ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_iou_counts(tp, fp, tn, fn) AS
    ff_jaccard_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_iou(label, prediction, weight := 1, count := 1) AS
    ff_jaccard(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_threat_score_counts(tp, fp, tn, fn) AS
    ff_jaccard_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_threat_score(label, prediction, weight := 1, count := 1) AS
    ff_jaccard(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_informedness_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0) - 1;
CREATE OR REPLACE MACRO ff_informedness(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_informedness_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_youden_j_counts(tp, fp, tn, fn) AS
    ff_informedness_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_youden_j(label, prediction, weight := 1, count := 1) AS
    ff_informedness(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_markedness_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0) - 1;
CREATE OR REPLACE MACRO ff_markedness(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_markedness_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_g_mean_counts(tp, fp, tn, fn) AS
    sqrt(tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) * (tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)));
CREATE OR REPLACE MACRO ff_g_mean(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_g_mean_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_prevalence_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_prevalence(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_prevalence_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_base_rate_counts(tp, fp, tn, fn) AS
    ff_prevalence_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_base_rate(label, prediction, weight := 1, count := 1) AS
    ff_prevalence(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_support_counts(tp, fp, tn, fn) AS
    tp::DOUBLE + fn::DOUBLE;
CREATE OR REPLACE MACRO ff_support(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_support_counts(ff['tp'], NULL, NULL, ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_lift_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)
        / nullif((tp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0), 0);
CREATE OR REPLACE MACRO ff_lift(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_lift_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)
        / nullif(fp::DOUBLE / nullif(fp::DOUBLE + tn::DOUBLE, 0), 0);
CREATE OR REPLACE MACRO ff_positive_likelihood_ratio(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_positive_likelihood_ratio_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_lr_plus_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_plus(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_lr_positive_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_positive(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_plr_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_plr(label, prediction, weight := 1, count := 1) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tp::DOUBLE, 0)
        / nullif(tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0), 0);
CREATE OR REPLACE MACRO ff_negative_likelihood_ratio(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_negative_likelihood_ratio_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_lr_minus_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_minus(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_lr_negative_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_lr_negative(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
CREATE OR REPLACE MACRO ff_nlr_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_nlr(label, prediction, weight := 1, count := 1) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn) AS
    tp::DOUBLE * tn::DOUBLE / nullif(fp::DOUBLE * fn::DOUBLE, 0);
CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio(label, prediction, weight := 1, count := 1) AS
    _ff_checked(label, prediction, count, list_transform([{
        'tp': _ff_tp(label, prediction, weight, count),
        'fp': _ff_fp(label, prediction, weight, count),
        'tn': _ff_tn(label, prediction, weight, count),
        'fn': _ff_fn(label, prediction, weight, count)
    }], lambda ff: ff_diagnostic_odds_ratio_counts(ff['tp'], ff['fp'], ff['tn'], ff['fn']))[1]);
CREATE OR REPLACE MACRO ff_dor_counts(tp, fp, tn, fn) AS
    ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn);
CREATE OR REPLACE MACRO ff_dor(label, prediction, weight := 1, count := 1) AS
    ff_diagnostic_odds_ratio(label, prediction, weight := weight, count := count);

-- Of the rows in these cells alone. Add any unlabelled rows to fp and tn.
CREATE OR REPLACE MACRO ff_flag_rate_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fp::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + (tn::DOUBLE + fn::DOUBLE), 0);
CREATE OR REPLACE MACRO ff_flag_rate(label := '(left out)', prediction := '(left out)', weight := 1, count := 1) AS
    _ff_checked_predictions(label, prediction, count, list_transform([{
        'flagged': _ff_flagged(label, prediction, weight, count),
        'unflagged': _ff_unflagged(label, prediction, weight, count)
    }], lambda ff: ff['flagged'] / nullif(ff['flagged'] + ff['unflagged'], 0))[1]);

-- Of the rows in these cells alone. Add any unlabelled rows to fp and tn.
CREATE OR REPLACE MACRO ff_selection_rate_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fp::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + (tn::DOUBLE + fn::DOUBLE), 0);
CREATE OR REPLACE MACRO ff_selection_rate(label := '(left out)', prediction := '(left out)', weight := 1, count := 1) AS
    _ff_checked_predictions(label, prediction, count, list_transform([{
        'flagged': _ff_flagged(label, prediction, weight, count),
        'unflagged': _ff_unflagged(label, prediction, weight, count)
    }], lambda ff: ff['flagged'] / nullif(ff['flagged'] + ff['unflagged'], 0))[1]);

CREATE OR REPLACE MACRO ff_coverage(label := '(left out)', prediction := '(left out)', weight := 1, count := 1) AS
    _ff_checked_predictions(label, prediction, count, list_transform([{
        'flagged': _ff_flagged(label, prediction, weight, count),
        'unflagged': _ff_unflagged(label, prediction, weight, count),
        'undecided': _ff_undecided(label, prediction, weight, count)
    }], lambda ff: (ff['flagged'] + ff['unflagged']) / nullif(ff['flagged'] + ff['unflagged'] + ff['undecided'], 0))[1]);

CREATE OR REPLACE MACRO ff_mean_score(label := '(left out)', score := '(left out)', weight := 1, count := 1) AS
    coalesce(sum(ff_row_weight(weight, count) * _ff_score(label, score, count)), 0)
        / nullif(coalesce(sum(CASE WHEN _ff_score(label, score, count) IS NOT NULL THEN ff_row_weight(weight, count) END), 0), 0);
