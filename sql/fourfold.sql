-- Fourfold's metrics as macros for DuckDB 2. `fourfold sql --macros` prints this file: do not edit it.
--
--   .read fourfold.sql
--   SELECT country, ff_recall(label, prediction), ff_recall_ci(label, prediction), ff_roc_auc(label, score)
--   FROM 'logs/*/*.parquet' GROUP BY ALL;
--   FROM ff_evaluate('logs/*/*.parquet', by := ['country'], ci := 0.95);
--   SELECT function_name, parameters, comment FROM duckdb_functions() WHERE starts_with(function_name, 'ff_');
--
-- A label or a prediction is a boolean, 0/1, -1/1, true/false or yes/no. Rows where either is NULL, NaN or blank
-- are skipped. Any other value is an error, and so are 0 and -1 in the same column of one group.
-- `weight` is a sampling weight, and `count` is how many rows a row stands for. An undefined metric is NULL.
-- Macros whose names start with an underscore are internal.

CREATE OR REPLACE MACRO _ff_number(value) AS
    CASE
        WHEN split_part(typeof(value), '(', 1) IN ('VARCHAR', 'ENUM', 'BLOB', 'DECIMAL')
            THEN CAST(CASE
                WHEN lower(trim(value::VARCHAR, ' ')) NOT IN ('', 'na', 'n/a', '#n/a', '#na', '<na>', 'null', '(null)', '\n', 'nan')
                    THEN trim(value::VARCHAR, ' ')
            END AS DOUBLE)
        ELSE value::DOUBLE
    END;
COMMENT ON MACRO _ff_number IS 'A number, or its text, as a DOUBLE.';

CREATE OR REPLACE MACRO ff_flag(score, threshold := 0.5) AS
    CASE
        WHEN isnan(nextafter(TRY_CAST(score AS DOUBLE), 0)) OR isnan(nextafter(TRY_CAST(threshold AS DOUBLE), 0)) THEN NULL
        ELSE CASE
            WHEN (typeof(score) = 'FLOAT') THEN score::REAL >= _ff_number(threshold)::REAL
            ELSE _ff_number(score) >= _ff_number(threshold)::DOUBLE
        END
    END;
COMMENT ON MACRO ff_flag IS 'Whether a score is at least the threshold. A float32 0.7 passes 0.7, and NaN gives NULL.';

CREATE OR REPLACE MACRO _ff_probability(value) AS
    CASE
        WHEN _ff_number(value) IS NULL OR isnan(nextafter(_ff_number(value), 0)) THEN NULL
        WHEN _ff_number(value) >= -0.0001001 AND _ff_number(value) <= 1.0001001
            THEN CASE
                WHEN _ff_number(value) > 1 THEN 1.0
                WHEN _ff_number(value) < 0 THEN 0.0
                ELSE _ff_number(value)
            END
        ELSE ('A score must be within 0..1, not ' || coalesce(value::VARCHAR, 'NULL'))::DOUBLE
    END;
COMMENT ON MACRO _ff_probability IS 'A score from 0 to 1, without any rounding error past those.';

CREATE OR REPLACE MACRO ff_row_weight(weight, count) AS
    CASE
        WHEN NOT isnan(nextafter(weight::DOUBLE, 0)) AND (weight::DOUBLE >= 0 AND weight::DOUBLE <= 1e+100) THEN weight::DOUBLE
        ELSE ('A weight must be a finite number from 0 up to 1e100, not ' || coalesce(weight::VARCHAR, 'NULL'))::DOUBLE
    END * CASE
        WHEN NOT isnan(nextafter(count::DOUBLE, 0))
            AND (count::DOUBLE >= 0 AND count::DOUBLE < 9007199254740992.0e0 AND count::DOUBLE = floor(count::DOUBLE)) THEN count::DOUBLE
        ELSE ('A count must be a whole number from 0 up, not ' || coalesce(count::VARCHAR, 'NULL'))::DOUBLE
    END;
COMMENT ON MACRO ff_row_weight IS 'A row''s weight times the number of rows that it stands for. Either fails the query if it is not valid.';

CREATE OR REPLACE MACRO _ff_class(value) AS
    invoke(
        lambda ff_value: coalesce(
            TRY_CAST(ff_value AS TINYINT) > 0,
            TRY_CAST(trim(ff_value::VARCHAR, E' \t\r\n') AS TINYINT) > 0,
            TRY_CAST(trim(ff_value::VARCHAR, E' \t\r\n') AS BOOLEAN)
        ),
        value
    );
COMMENT ON MACRO _ff_class IS 'ff_class with no check, which _ff_marks makes once for all the cells.';

CREATE OR REPLACE MACRO _ff_marks(value) AS
    invoke(
        lambda ff_value: CASE
            WHEN isnan(nextafter(TRY_CAST(ff_value AS DOUBLE), 0)) THEN NULL
            WHEN split_part(typeof(ff_value), '(', 1) NOT IN ('VARCHAR', 'ENUM', 'BLOB')
                AND (TRY_CAST(ff_value AS DOUBLE) = -1 OR TRY_CAST(ff_value AS DOUBLE) = 0
                    OR TRY_CAST(ff_value AS DOUBLE) = 1)
                THEN CASE
                    WHEN TRY_CAST(ff_value AS DOUBLE) = 0 THEN 1
                    WHEN TRY_CAST(ff_value AS DOUBLE) = -1 THEN 2
                    ELSE 0
                END
            WHEN split_part(typeof(ff_value), '(', 1) IN ('VARCHAR', 'ENUM', 'BLOB')
                AND regexp_matches(ff_value::VARCHAR, '(?i)^[ \t\r\n]*(-1(\.0+)?|[-+]?0(\.0+)?|[+]?1(\.0+)?|false|no|true|yes)[ \t\r\n]*$')
                THEN CASE
                    WHEN TRY_CAST(ff_value::VARCHAR AS DOUBLE) = 0 THEN 1
                    WHEN TRY_CAST(ff_value::VARCHAR AS DOUBLE) = -1 THEN 2
                    ELSE 0
                END
            WHEN CASE WHEN regexp_matches(ff_value::VARCHAR, '[^ \t\r\n]') THEN ff_value::VARCHAR END IS NOT NULL
                THEN ('A class must be a boolean, 0/1, -1/1, true/false or yes/no, not ' || coalesce(ff_value::VARCHAR, 'NULL') || '. Compare it first, as in label = ''fraud'' or ff_flag(score, 0.5). If it means missing, use nullif(label, ''NA'').')::TINYINT
        END,
        value
    );
COMMENT ON MACRO _ff_marks IS '1 for a 0, and 2 for a -1. A value that is no class fails the query.';

CREATE OR REPLACE MACRO ff_class(value) AS
    CASE WHEN _ff_marks(value) IS NOT NULL THEN _ff_class(value) END;
COMMENT ON MACRO ff_class IS 'TRUE for a positive, FALSE for a negative, and NULL for a missing value.';

CREATE OR REPLACE MACRO _ff_group_marks(value, count) AS
    CASE
        WHEN typeof(any_value(value)) = 'BOOLEAN' THEN 0
        WHEN typeof(any_value(value)) IN ('BOOLEAN', 'TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'UTINYINT')
            THEN invoke(
                lambda ff_min, ff_max, ff_bit_and: CASE
                    WHEN ff_min < -1
                        THEN ('A class must be a boolean, 0/1, -1/1, true/false or yes/no, not ' || coalesce(ff_min::VARCHAR, 'NULL') || '. Compare it first, as in label = ''fraud'' or ff_flag(score, 0.5). If it means missing, use nullif(label, ''NA'').')::TINYINT
                    WHEN ff_max > 1
                        THEN ('A class must be a boolean, 0/1, -1/1, true/false or yes/no, not ' || coalesce(ff_max::VARCHAR, 'NULL') || '. Compare it first, as in label = ''fraud'' or ff_flag(score, 0.5). If it means missing, use nullif(label, ''NA'').')::TINYINT
                    ELSE CASE WHEN ff_bit_and = 0 THEN 1 ELSE 0 END + CASE WHEN ff_min = -1 THEN 2 ELSE 0 END
                END,
                min(CASE WHEN count::DOUBLE > 0 THEN value::BIGINT END),
                max(CASE WHEN count::DOUBLE > 0 THEN value::BIGINT END),
                bit_and(CASE WHEN count::DOUBLE > 0 THEN value::BIGINT END)
            )
        ELSE bit_or(CASE WHEN count::DOUBLE > 0 THEN _ff_marks(value) END)
    END;
COMMENT ON MACRO _ff_group_marks IS 'An aggregate: 3 if a group has both 0 and -1.';

CREATE OR REPLACE MACRO _ff_checked(label, prediction, count, result) AS
    CASE
        WHEN CASE
            WHEN _ff_group_marks(label, count) = 3
                THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::BOOLEAN
            WHEN _ff_group_marks(prediction, count) = 3
                THEN ('The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::BOOLEAN
            ELSE TRUE
        END THEN result
    END;
COMMENT ON MACRO _ff_checked IS 'An aggregate: the result, once every label and prediction has been checked.';

CREATE OR REPLACE MACRO _ff_weigh_cells(label, prediction, amount) AS
    list_value(
        coalesce(sum(amount) FILTER (WHERE _ff_class(label) AND _ff_class(prediction)), 0),
        coalesce(sum(amount) FILTER (WHERE NOT _ff_class(label) AND _ff_class(prediction)), 0),
        coalesce(sum(amount) FILTER (WHERE NOT _ff_class(label) AND NOT _ff_class(prediction)), 0),
        coalesce(sum(amount) FILTER (WHERE _ff_class(label) AND NOT _ff_class(prediction)), 0)
    );
COMMENT ON MACRO _ff_weigh_cells IS 'An aggregate: the sum of amount by cell.';

CREATE OR REPLACE MACRO _ff_cells(label, prediction, weight, count) AS
    CASE
        WHEN typeof(any_value(label)) IN ('BOOLEAN', 'TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'UTINYINT')
            AND typeof(any_value(prediction)) IN ('BOOLEAN', 'TINYINT', 'SMALLINT', 'INTEGER', 'BIGINT', 'UTINYINT')
            AND (typeof(any_value(weight)) = 'ENUM(''1'')' AND typeof(any_value(count)) = 'ENUM(''1'')')
            THEN invoke(
                lambda ff_both, ff_positives, ff_flagged, ff_all: list_value(
                    ff_both,
                    ff_flagged - ff_both,
                    ff_all - ff_positives - ff_flagged + ff_both,
                    ff_positives - ff_both
                ),
                CAST(coalesce(
                    count_if(CASE WHEN typeof(label) = 'BOOLEAN' THEN label::BOOLEAN ELSE label::BIGINT > 0 END
                        AND CASE WHEN typeof(prediction) = 'BOOLEAN' THEN prediction::BOOLEAN ELSE prediction::BIGINT > 0 END),
                    0
                ) AS DOUBLE),
                CAST(coalesce(
                    count_if(CASE WHEN typeof(label) = 'BOOLEAN' THEN label::BOOLEAN ELSE label::BIGINT > 0 END
                        AND prediction IS NOT NULL),
                    0
                ) AS DOUBLE),
                CAST(coalesce(
                    count_if(CASE WHEN typeof(prediction) = 'BOOLEAN' THEN prediction::BOOLEAN ELSE prediction::BIGINT > 0 END AND label IS NOT NULL),
                    0
                ) AS DOUBLE),
                CAST(coalesce(count_if(label IS NOT NULL AND prediction IS NOT NULL), 0) AS DOUBLE)
            )
        ELSE _ff_weigh_cells(label, prediction, ff_row_weight(weight, count))
    END;
COMMENT ON MACRO _ff_cells IS 'An aggregate: the list [tp, fp, tn, fn].';

CREATE OR REPLACE MACRO ff_tp
    (label, prediction, weight "NULL" := NULL, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, '1'::ENUM('1'), count)[1])::BIGINT,
    (label, prediction, weight, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, weight, count)[1]);
COMMENT ON MACRO ff_tp IS 'True positives: the positive rows that are flagged.';

CREATE OR REPLACE MACRO ff_fp
    (label, prediction, weight "NULL" := NULL, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, '1'::ENUM('1'), count)[2])::BIGINT,
    (label, prediction, weight, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, weight, count)[2]);
COMMENT ON MACRO ff_fp IS 'False positives: the negative rows that are flagged.';

CREATE OR REPLACE MACRO ff_tn
    (label, prediction, weight "NULL" := NULL, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, '1'::ENUM('1'), count)[3])::BIGINT,
    (label, prediction, weight, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, weight, count)[3]);
COMMENT ON MACRO ff_tn IS 'True negatives: the negative rows that are not flagged.';

CREATE OR REPLACE MACRO ff_fn
    (label, prediction, weight "NULL" := NULL, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, '1'::ENUM('1'), count)[4])::BIGINT,
    (label, prediction, weight, count := '1'::ENUM('1')) AS
        _ff_checked(label, prediction, count, _ff_cells(label, prediction, weight, count)[4]);
COMMENT ON MACRO ff_fn IS 'False negatives: the positive rows that are not flagged.';

CREATE OR REPLACE MACRO ff_beta_squared(beta) AS
    CASE
        WHEN beta::DOUBLE >= 0 AND beta::DOUBLE < CAST('Infinity' AS DOUBLE) THEN power(beta::DOUBLE, 2)
        ELSE ('Beta must be a finite number from 0 up.')::DOUBLE
    END;
COMMENT ON MACRO ff_beta_squared IS 'The square of an F-score''s beta, which must be from 0 up.';

CREATE OR REPLACE MACRO ff_fbeta_counts(tp, fp, tn, fn, beta) AS
    (1 + ff_beta_squared(beta)) * tp::DOUBLE
        / nullif((1 + ff_beta_squared(beta)) * tp::DOUBLE + ff_beta_squared(beta) * fn::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_fbeta_counts IS 'The F-score, with recall beta times as important as precision, from cells that are already counted.';

CREATE OR REPLACE MACRO ff_fbeta(label, prediction, beta, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_beta, ff_cells: ff_fbeta_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4], ff_beta),
        beta,
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_fbeta IS 'The F-score, with recall beta times as important as precision.';

CREATE OR REPLACE MACRO ff_accuracy_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + tn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_accuracy_counts IS 'accuracy, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_accuracy(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_accuracy_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_accuracy IS 'accuracy. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_error_rate_counts(tp, fp, tn, fn) AS
    (fp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_error_rate_counts IS 'error_rate, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_error_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_error_rate_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_error_rate IS 'error_rate. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_zero_one_loss_counts(tp, fp, tn, fn) AS
    ff_error_rate_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_zero_one_loss_counts IS 'error_rate, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_zero_one_loss(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_error_rate(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_zero_one_loss IS 'error_rate. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_hamming_loss_counts(tp, fp, tn, fn) AS
    (fp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_hamming_loss_counts IS 'hamming_loss, from cells that are already counted. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_hamming_loss(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_hamming_loss_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_hamming_loss IS 'hamming_loss. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_precision_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_precision_counts IS 'precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_precision(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_precision_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_precision IS 'precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_ppv_counts(tp, fp, tn, fn) AS
    ff_precision_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_ppv_counts IS 'precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_ppv(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_ppv IS 'precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_counts(tp, fp, tn, fn) AS
    ff_precision_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_positive_predictive_value_counts IS 'precision, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_positive_predictive_value(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_positive_predictive_value IS 'precision. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_recall_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_recall_counts IS 'recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_recall(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_recall_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_recall IS 'recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_sensitivity_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_sensitivity_counts IS 'recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_sensitivity(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_sensitivity IS 'recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_tpr_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_tpr_counts IS 'recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_tpr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tpr IS 'recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_true_positive_rate_counts(tp, fp, tn, fn) AS
    ff_recall_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_true_positive_rate_counts IS 'recall, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_true_positive_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_positive_rate IS 'recall. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_f1_counts(tp, fp, tn, fn) AS
    2 * tp::DOUBLE / nullif(2 * tp::DOUBLE + fn::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_f1_counts IS 'f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_f1_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_f1 IS 'f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1_score_counts(tp, fp, tn, fn) AS
    ff_f1_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_f1_score_counts IS 'f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1_score(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_f1_score IS 'f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_dice_counts(tp, fp, tn, fn) AS
    ff_f1_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_dice_counts IS 'f1, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_dice(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dice IS 'f1. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_specificity_counts(tp, fp, tn, fn) AS
    tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_specificity_counts IS 'specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_specificity(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_specificity_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_specificity IS 'specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_tnr_counts(tp, fp, tn, fn) AS
    ff_specificity_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_tnr_counts IS 'specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_tnr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tnr IS 'specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_true_negative_rate_counts(tp, fp, tn, fn) AS
    ff_specificity_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_true_negative_rate_counts IS 'specificity, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_true_negative_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_negative_rate IS 'specificity. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_npv_counts(tp, fp, tn, fn) AS
    tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_npv_counts IS 'npv, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_npv(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_npv_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_npv IS 'npv. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_counts(tp, fp, tn, fn) AS
    ff_npv_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_negative_predictive_value_counts IS 'npv, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_negative_predictive_value(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_npv(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_negative_predictive_value IS 'npv. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_fpr_counts(tp, fp, tn, fn) AS
    fp::DOUBLE / nullif(fp::DOUBLE + tn::DOUBLE, 0);
COMMENT ON MACRO ff_fpr_counts IS 'fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fpr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_fpr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_fpr IS 'fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_false_positive_rate_counts(tp, fp, tn, fn) AS
    ff_fpr_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_false_positive_rate_counts IS 'fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_false_positive_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_positive_rate IS 'fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fall_out_counts(tp, fp, tn, fn) AS
    ff_fpr_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_fall_out_counts IS 'fpr, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fall_out(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_fall_out IS 'fpr. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fnr_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tp::DOUBLE, 0);
COMMENT ON MACRO ff_fnr_counts IS 'fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_fnr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_fnr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_fnr IS 'fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_false_negative_rate_counts(tp, fp, tn, fn) AS
    ff_fnr_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_false_negative_rate_counts IS 'fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_false_negative_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_negative_rate IS 'fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_miss_rate_counts(tp, fp, tn, fn) AS
    ff_fnr_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_miss_rate_counts IS 'fnr, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_miss_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_miss_rate IS 'fnr. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_fdr_counts(tp, fp, tn, fn) AS
    fp::DOUBLE / nullif(fp::DOUBLE + tp::DOUBLE, 0);
COMMENT ON MACRO ff_fdr_counts IS 'fdr, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_fdr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_fdr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_fdr IS 'fdr. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_counts(tp, fp, tn, fn) AS
    ff_fdr_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_false_discovery_rate_counts IS 'fdr, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_false_discovery_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fdr(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_discovery_rate IS 'fdr. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_false_omission_rate_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tn::DOUBLE, 0);
COMMENT ON MACRO ff_false_omission_rate_counts IS 'false_omission_rate, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_false_omission_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_false_omission_rate_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_false_omission_rate IS 'false_omission_rate. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_balanced_accuracy_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)) / 2;
COMMENT ON MACRO ff_balanced_accuracy_counts IS 'balanced_accuracy, from cells that are already counted. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_balanced_accuracy(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_balanced_accuracy_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_balanced_accuracy IS 'balanced_accuracy. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_mcc_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE), 0)
        / nullif(sqrt((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fn::DOUBLE)
            / nullif((tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fp::DOUBLE), 0)), 0);
COMMENT ON MACRO ff_mcc_counts IS 'mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_mcc(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_mcc_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_mcc IS 'mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_matthews_corrcoef_counts(tp, fp, tn, fn) AS
    ff_mcc_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_matthews_corrcoef_counts IS 'mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_matthews_corrcoef(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_mcc(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_matthews_corrcoef IS 'mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_phi_counts(tp, fp, tn, fn) AS
    ff_mcc_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_phi_counts IS 'mcc, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_phi(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_mcc(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_phi IS 'mcc. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_kappa_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
COMMENT ON MACRO ff_kappa_counts IS 'kappa, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_kappa_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_kappa IS 'kappa. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_cohen_kappa_counts(tp, fp, tn, fn) AS
    ff_kappa_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_cohen_kappa_counts IS 'kappa, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_cohen_kappa(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_kappa(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_cohen_kappa IS 'kappa. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_linear_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
COMMENT ON MACRO ff_kappa_linear_counts IS 'kappa_linear, from cells that are already counted. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_linear(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_kappa_linear_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_kappa_linear IS 'kappa_linear. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_quadratic_counts(tp, fp, tn, fn) AS
    2 * (tp::DOUBLE * tn::DOUBLE - fp::DOUBLE * fn::DOUBLE)
        / nullif((tp::DOUBLE + fp::DOUBLE) * (tn::DOUBLE + fp::DOUBLE)
            + (tp::DOUBLE + fn::DOUBLE) * (tn::DOUBLE + fn::DOUBLE), 0);
COMMENT ON MACRO ff_kappa_quadratic_counts IS 'kappa_quadratic, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_quadratic(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_kappa_quadratic_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_kappa_quadratic IS 'kappa_quadratic. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_qwk_counts(tp, fp, tn, fn) AS
    ff_kappa_quadratic_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_qwk_counts IS 'kappa_quadratic, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_qwk(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_kappa_quadratic(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_qwk IS 'kappa_quadratic. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_jaccard_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_jaccard_counts IS 'jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_jaccard(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_jaccard_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_jaccard IS 'jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_iou_counts(tp, fp, tn, fn) AS
    ff_jaccard_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_iou_counts IS 'jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_iou(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_iou IS 'jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_threat_score_counts(tp, fp, tn, fn) AS
    ff_jaccard_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_threat_score_counts IS 'jaccard, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_threat_score(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_threat_score IS 'jaccard. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_informedness_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0) - 1;
COMMENT ON MACRO ff_informedness_counts IS 'informedness, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_informedness(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_informedness_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_informedness IS 'informedness. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_youden_j_counts(tp, fp, tn, fn) AS
    ff_informedness_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_youden_j_counts IS 'informedness, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_youden_j(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_informedness(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_youden_j IS 'informedness. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_markedness_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0) + tn::DOUBLE / nullif(tn::DOUBLE + fn::DOUBLE, 0) - 1;
COMMENT ON MACRO ff_markedness_counts IS 'markedness, from cells that are already counted. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything.';

CREATE OR REPLACE MACRO ff_markedness(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_markedness_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_markedness IS 'markedness. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything.';

CREATE OR REPLACE MACRO ff_g_mean_counts(tp, fp, tn, fn) AS
    sqrt(tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0) * (tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0)));
COMMENT ON MACRO ff_g_mean_counts IS 'g_mean, from cells that are already counted. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_g_mean(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_g_mean_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_g_mean IS 'g_mean. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_prevalence_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0);
COMMENT ON MACRO ff_prevalence_counts IS 'prevalence, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_prevalence(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_prevalence_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_prevalence IS 'prevalence. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_base_rate_counts(tp, fp, tn, fn) AS
    ff_prevalence_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_base_rate_counts IS 'prevalence, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_base_rate(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_prevalence(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_base_rate IS 'prevalence. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_support_counts(tp, fp, tn, fn) AS
    tp::DOUBLE + fn::DOUBLE;
COMMENT ON MACRO ff_support_counts IS 'support, from cells that are already counted. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_support(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_support_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_support IS 'support. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_lift_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fp::DOUBLE, 0)
        / nullif((tp::DOUBLE + fn::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + tn::DOUBLE + fn::DOUBLE, 0), 0);
COMMENT ON MACRO ff_lift_counts IS 'lift, from cells that are already counted. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged.';

CREATE OR REPLACE MACRO ff_lift(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_lift_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_lift IS 'lift. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_counts(tp, fp, tn, fn) AS
    tp::DOUBLE / nullif(tp::DOUBLE + fn::DOUBLE, 0)
        / nullif(fp::DOUBLE / nullif(fp::DOUBLE + tn::DOUBLE, 0), 0);
COMMENT ON MACRO ff_positive_likelihood_ratio_counts IS 'positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_positive_likelihood_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_positive_likelihood_ratio IS 'positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_plus_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_lr_plus_counts IS 'positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_plus(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_plus IS 'positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_positive_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_lr_positive_counts IS 'positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_positive(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_positive IS 'positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_plr_counts(tp, fp, tn, fn) AS
    ff_positive_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_plr_counts IS 'positive_likelihood_ratio, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_plr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_plr IS 'positive_likelihood_ratio. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_counts(tp, fp, tn, fn) AS
    fn::DOUBLE / nullif(fn::DOUBLE + tp::DOUBLE, 0)
        / nullif(tn::DOUBLE / nullif(tn::DOUBLE + fp::DOUBLE, 0), 0);
COMMENT ON MACRO ff_negative_likelihood_ratio_counts IS 'negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_negative_likelihood_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_negative_likelihood_ratio IS 'negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_minus_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_lr_minus_counts IS 'negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_minus(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_minus IS 'negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_negative_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_lr_negative_counts IS 'negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_negative(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_negative IS 'negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_nlr_counts(tp, fp, tn, fn) AS
    ff_negative_likelihood_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_nlr_counts IS 'negative_likelihood_ratio, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_nlr(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_nlr IS 'negative_likelihood_ratio. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn) AS
    tp::DOUBLE * tn::DOUBLE / nullif(fp::DOUBLE * fn::DOUBLE, 0);
COMMENT ON MACRO ff_diagnostic_odds_ratio_counts IS 'diagnostic_odds_ratio, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_diagnostic_odds_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_diagnostic_odds_ratio IS 'diagnostic_odds_ratio. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_dor_counts(tp, fp, tn, fn) AS
    ff_diagnostic_odds_ratio_counts(tp, fp, tn, fn);
COMMENT ON MACRO ff_dor_counts IS 'diagnostic_odds_ratio, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_dor(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_diagnostic_odds_ratio(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dor IS 'diagnostic_odds_ratio. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_f2_counts(tp, fp, tn, fn) AS
    5 * tp::DOUBLE / nullif(5 * tp::DOUBLE + 4 * fn::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_f2_counts IS 'f2, from cells that are already counted. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f2(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_f2_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_f2 IS 'f2. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f0_5_counts(tp, fp, tn, fn) AS
    1.25 * tp::DOUBLE / nullif(1.25 * tp::DOUBLE + 0.25 * fn::DOUBLE + fp::DOUBLE, 0);
COMMENT ON MACRO ff_f0_5_counts IS 'f0_5, from cells that are already counted. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f0_5(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_cells: ff_f0_5_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4]),
        _ff_cells(label, prediction, weight, count)
    ));
COMMENT ON MACRO ff_f0_5 IS 'f0_5. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO _ff_z(level) AS
    invoke(
        lambda ff_level: CASE
            WHEN ff_level > 0 AND ff_level < 1
                THEN invoke(
                    lambda ff_value_0, ff_value_1: CASE
                        WHEN ff_level / 2 <= 0.425
                            THEN ff_level / 2
                                * ((((((((2509.0809287301227e0 * ff_value_0 + 33430.57558358813e0) * ff_value_0 + 67265.7709270087e0) * ff_value_0 + 45921.95393154987e0) * ff_value_0 + 13731.69376550946e0) * ff_value_0
                                    + 1971.5909503065513e0) * ff_value_0 + 133.14166789178438e0) * ff_value_0 + 3.3871328727963665e0)
                                    / nullif(((((((5226.495278852854e0 * ff_value_0 + 28729.085735721943e0) * ff_value_0 + 39307.89580009271e0) * ff_value_0
                                        + 21213.794301586597e0) * ff_value_0 + 5394.196021424751e0) * ff_value_0 + 687.1870074920579e0) * ff_value_0 + 42.31333070160091e0) * ff_value_0 + 1.0, 0))
                        ELSE (((((((0.0007745450142783414e0 * ff_value_1 + 0.022723844989269184e0) * ff_value_1 + 0.2417807251774506e0) * ff_value_1
                            + 1.2704582524523684e0) * ff_value_1 + 3.6478483247632045e0) * ff_value_1 + 5.769497221460691e0) * ff_value_1 + 4.630337846156546e0) * ff_value_1
                            + 1.4234371107496835e0)
                            / nullif(((((((1.0507500716444169e-09 * ff_value_1 + 0.0005475938084995345e0) * ff_value_1 + 0.015198666563616457e0) * ff_value_1
                                + 0.14810397642748008e0) * ff_value_1 + 0.6897673349851e0) * ff_value_1 + 1.6763848301838038e0) * ff_value_1 + 2.053191626637759e0) * ff_value_1 + 1.0, 0)
                    END,
                    0.180625 - ff_level / 2 * (ff_level / 2),
                    sqrt(-(ln((1 - ff_level) / 2))) - 1.6
                )
            ELSE ('A level must be between 0 and 1, such as 0.95.')::DOUBLE
        END,
        level::DOUBLE
    );
COMMENT ON MACRO _ff_z IS '1.96 for 0.95.';

CREATE OR REPLACE MACRO _ff_sums(label, prediction, weight, count) AS
    list_concat(_ff_cells(label, prediction, weight, count), CASE
        WHEN NOT (typeof(any_value(weight)) = 'ENUM(''1'')')
            THEN _ff_weigh_cells(label, prediction, ff_row_weight(weight, count) * weight::DOUBLE)
    END);
COMMENT ON MACRO _ff_sums IS 'An aggregate: the four cells and then, if there is a weight, their sums of squared weights.';

CREATE OR REPLACE MACRO _ff_counts(tp, fp, tn, fn) AS
    list_transform(
        list_value(_ff_number(tp), _ff_number(fp), _ff_number(tn), _ff_number(fn)),
        lambda ff_count: CASE
            WHEN ff_count IS NULL OR ff_count >= 0 AND ff_count < 9007199254740992.0e0 AND ff_count = floor(ff_count) THEN ff_count
            ELSE ('An interval takes cells that are whole numbers of rows, with no weights.')::DOUBLE
        END
    );
COMMENT ON MACRO _ff_counts IS 'The four cells as a list. They must be whole numbers.';

CREATE OR REPLACE MACRO _ff_wilson(successes, trials, z) AS
    struct_pack(
        low := CAST(CASE
            WHEN trials > 0
                THEN CASE
                    WHEN successes > 0
                        THEN (successes + z * z / 2 - z * sqrt(successes * (trials - successes) / nullif(trials, 0) + z * z / 4))
                            / nullif(trials + z * z, 0)
                    ELSE 0.0
                END
        END AS DOUBLE),
        high := CAST(CASE
            WHEN trials > 0
                THEN CASE
                    WHEN successes < trials
                        THEN (successes + z * z / 2 + z * sqrt(successes * (trials - successes) / nullif(trials, 0) + z * z / 4))
                            / nullif(trials + z * z, 0)
                    ELSE 1.0
                END
        END AS DOUBLE)
    );
COMMENT ON MACRO _ff_wilson IS 'Wilson''s interval of a proportion.';

CREATE OR REPLACE MACRO _ff_moved_cells(sums, total, z) AS
    list_prepend(sums[1:4], list_transform(
        flatten(list_transform(
            list_value(
                coalesce(
                    (sums[5] + sums[8]) / nullif(sums[1] + sums[4], 0),
                    (total[5] + total[8]) / nullif(total[1] + total[4], 0),
                    (total[5] + total[6] + total[7] + total[8]) / nullif(total[1] + total[2] + total[3] + total[4], 0),
                    1.0
                ),
                coalesce(
                    (sums[7] + sums[6]) / nullif(sums[3] + sums[2], 0),
                    (total[7] + total[6]) / nullif(total[3] + total[2], 0),
                    (total[5] + total[6] + total[7] + total[8]) / nullif(total[1] + total[2] + total[3] + total[4], 0),
                    1.0
                ),
                coalesce(
                    (sums[7] + sums[6]) / nullif(sums[3] + sums[2], 0),
                    (total[7] + total[6]) / nullif(total[3] + total[2], 0),
                    (total[5] + total[6] + total[7] + total[8]) / nullif(total[1] + total[2] + total[3] + total[4], 0),
                    1.0
                ),
                coalesce(
                    (sums[5] + sums[8]) / nullif(sums[1] + sums[4], 0),
                    (total[5] + total[8]) / nullif(total[1] + total[4], 0),
                    (total[5] + total[6] + total[7] + total[8]) / nullif(total[1] + total[2] + total[3] + total[4], 0),
                    1.0
                )
            ),
            lambda ff_unit, ff_cell: invoke(
                lambda ff_upper: list_value(ff_upper, power(sums[ff_cell], 2) / nullif(ff_upper, 0)),
                sums[ff_cell] + z * z / 2 * ff_unit
                    + sqrt(z * z * coalesce(sums[ff_cell + 4], sums[ff_cell]) + power(z * z / 2 * ff_unit, 2))
            )
        )),
        lambda ff_limit, ff_move: list_transform(
            sums[1:4],
            lambda ff_weight, ff_place: CASE WHEN ff_place = (ff_move + 1) // 2 THEN ff_limit ELSE ff_weight END
        )
    ));
COMMENT ON MACRO _ff_moved_cells IS 'Nine lists of the four cells: as they are, then with each in turn at its upper and lower Poisson limit.';

CREATE OR REPLACE MACRO _ff_cell_rule(metric, lowest, highest) AS
    invoke(
        lambda ff_values: struct_pack(
            low := CAST(CASE
                WHEN ff_values[1] IS NOT NULL
                    THEN greatest(
                        ff_values[1]
                            - sqrt(power(least(0.0, coalesce(ff_values[2] - ff_values[1], 0.0), coalesce(ff_values[3] - ff_values[1], 0.0)), 2)
                                + power(least(0.0, coalesce(ff_values[4] - ff_values[1], 0.0), coalesce(ff_values[5] - ff_values[1], 0.0)), 2)
                                + power(least(0.0, coalesce(ff_values[6] - ff_values[1], 0.0), coalesce(ff_values[7] - ff_values[1], 0.0)), 2)
                                + power(least(0.0, coalesce(ff_values[8] - ff_values[1], 0.0), coalesce(ff_values[9] - ff_values[1], 0.0)), 2)),
                        lowest
                    )
            END AS DOUBLE),
            high := CAST(CASE
                WHEN ff_values[1] IS NOT NULL
                    THEN least(
                        ff_values[1]
                            + sqrt(power(greatest(0.0, coalesce(ff_values[2] - ff_values[1], 0.0), coalesce(ff_values[3] - ff_values[1], 0.0)), 2)
                                + power(greatest(0.0, coalesce(ff_values[4] - ff_values[1], 0.0), coalesce(ff_values[5] - ff_values[1], 0.0)), 2)
                                + power(greatest(0.0, coalesce(ff_values[6] - ff_values[1], 0.0), coalesce(ff_values[7] - ff_values[1], 0.0)), 2)
                                + power(greatest(0.0, coalesce(ff_values[8] - ff_values[1], 0.0), coalesce(ff_values[9] - ff_values[1], 0.0)), 2)),
                        highest
                    )
            END AS DOUBLE)
        ),
        metric
    );
COMMENT ON MACRO _ff_cell_rule IS 'The interval from a metric''s values at _ff_moved_cells, whose changes add in quadrature.';

CREATE OR REPLACE MACRO _ff_fbeta_ci(sums, total, z, beta) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_fbeta_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4], beta)
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_fbeta_ci IS 'The interval of fbeta, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_fbeta_ci_counts(tp, fp, tn, fn, beta, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z, ff_beta: _ff_fbeta_ci(ff_sums, ff_sums, ff_z, ff_beta),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level),
        beta
    );
COMMENT ON MACRO ff_fbeta_ci_counts IS 'The F-score, with recall beta times as important as precision: its confidence interval, low and high, from cells that are already counted.';

CREATE OR REPLACE MACRO ff_fbeta_ci(label, prediction, beta, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z, ff_beta: _ff_fbeta_ci(ff_sums, ff_sums, ff_z, ff_beta),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level),
        beta
    ));
COMMENT ON MACRO ff_fbeta_ci IS 'The F-score, with recall beta times as important as precision: its confidence interval, low and high.';

CREATE OR REPLACE MACRO _ff_accuracy_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[1] + sums[3], sums[1] + sums[2] + sums[3] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_accuracy_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_accuracy_ci IS 'The interval of accuracy, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_accuracy_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_accuracy_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_accuracy_ci_counts IS 'accuracy: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_accuracy_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_accuracy_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_accuracy_ci IS 'accuracy: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted correctly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO _ff_error_rate_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[2] + sums[4], sums[1] + sums[2] + sums[3] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_error_rate_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_error_rate_ci IS 'The interval of error_rate, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_error_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_error_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_error_rate_ci_counts IS 'error_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_error_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_error_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_error_rate_ci IS 'error_rate: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_zero_one_loss_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_error_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_zero_one_loss_ci_counts IS 'error_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_zero_one_loss_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_error_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_zero_one_loss_ci IS 'error_rate: its confidence interval, low and high. Example reading: Of 100 rows, 80 are predicted wrongly. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO _ff_hamming_loss_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[2] + sums[4], sums[1] + sums[2] + sums[3] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_hamming_loss_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_hamming_loss_ci IS 'The interval of hamming_loss, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_hamming_loss_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_hamming_loss_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_hamming_loss_ci_counts IS 'hamming_loss: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_hamming_loss_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_hamming_loss_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_hamming_loss_ci IS 'hamming_loss: its confidence interval, low and high. Example reading: Of 100 decisions, one for each row and any tag, 80 are wrong. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO _ff_precision_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[1], sums[1] + sums[2], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_precision_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_precision_ci IS 'The interval of precision, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_precision_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_precision_ci_counts IS 'precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_precision_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_precision_ci IS 'precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_ppv_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_ppv_ci_counts IS 'precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_ppv_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_ppv_ci IS 'precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_positive_predictive_value_ci_counts IS 'precision: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_precision_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_positive_predictive_value_ci IS 'precision: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 really are. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO _ff_recall_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[1], sums[1] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_recall_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_recall_ci IS 'The interval of recall, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_recall_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_recall_ci_counts IS 'recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_recall_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_recall_ci IS 'recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_sensitivity_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_sensitivity_ci_counts IS 'recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_sensitivity_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_sensitivity_ci IS 'recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_tpr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_tpr_ci_counts IS 'recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_tpr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_tpr_ci IS 'recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_true_positive_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_true_positive_rate_ci_counts IS 'recall: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_true_positive_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_recall_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_true_positive_rate_ci IS 'recall: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are caught. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO _ff_f1_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_f1_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_f1_ci IS 'The interval of f1, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_f1_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_f1_ci_counts IS 'f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_f1_ci IS 'f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1_score_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_f1_score_ci_counts IS 'f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f1_score_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_f1_score_ci IS 'f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_dice_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_dice_ci_counts IS 'f1: its confidence interval, low and high, from cells that are already counted. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_dice_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_f1_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_dice_ci IS 'f1: its confidence interval, low and high. Example reading: The harmonic mean of precision and recall is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO _ff_specificity_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[3], sums[3] + sums[2], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_specificity_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_specificity_ci IS 'The interval of specificity, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_specificity_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_specificity_ci_counts IS 'specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_specificity_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_specificity_ci IS 'specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_tnr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_tnr_ci_counts IS 'specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_tnr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_tnr_ci IS 'specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_true_negative_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_true_negative_rate_ci_counts IS 'specificity: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_true_negative_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_specificity_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_true_negative_rate_ci IS 'specificity: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are not flagged. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO _ff_npv_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[3], sums[3] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_npv_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_npv_ci IS 'The interval of npv, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_npv_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_npv_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_npv_ci_counts IS 'npv: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_npv_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_npv_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_npv_ci IS 'npv: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_npv_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_negative_predictive_value_ci_counts IS 'npv: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_npv_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_negative_predictive_value_ci IS 'npv: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 really are not positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO _ff_fpr_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[2], sums[2] + sums[3], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_fpr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_fpr_ci IS 'The interval of fpr, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_fpr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_fpr_ci_counts IS 'fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fpr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_fpr_ci IS 'fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_false_positive_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_false_positive_rate_ci_counts IS 'fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_false_positive_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_false_positive_rate_ci IS 'fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fall_out_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_fall_out_ci_counts IS 'fpr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO ff_fall_out_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fpr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_fall_out_ci IS 'fpr: its confidence interval, low and high. Example reading: Of 100 that are not positive, 80 are flagged anyway. Undefined, and so NULL, with: no negatives.';

CREATE OR REPLACE MACRO _ff_fnr_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[4], sums[4] + sums[1], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_fnr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_fnr_ci IS 'The interval of fnr, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_fnr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_fnr_ci_counts IS 'fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_fnr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_fnr_ci IS 'fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_false_negative_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_false_negative_rate_ci_counts IS 'fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_false_negative_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_false_negative_rate_ci IS 'fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_miss_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_miss_rate_ci_counts IS 'fnr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO ff_miss_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fnr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_miss_rate_ci IS 'fnr: its confidence interval, low and high. Example reading: Of 100 that are positive, 80 are missed. Undefined, and so NULL, with: no positives.';

CREATE OR REPLACE MACRO _ff_fdr_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[2], sums[2] + sums[1], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_fdr_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_fdr_ci IS 'The interval of fdr, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_fdr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fdr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_fdr_ci_counts IS 'fdr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_fdr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fdr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_fdr_ci IS 'fdr: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_fdr_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_false_discovery_rate_ci_counts IS 'fdr: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_fdr_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_false_discovery_rate_ci IS 'fdr: its confidence interval, low and high. Example reading: Of 100 rows flagged positive, 80 are false alarms. Undefined, and so NULL, with: nothing flagged.';

CREATE OR REPLACE MACRO _ff_false_omission_rate_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[4], sums[4] + sums[3], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_false_omission_rate_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_false_omission_rate_ci IS 'The interval of false_omission_rate, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_false_omission_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_false_omission_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_false_omission_rate_ci_counts IS 'false_omission_rate: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO ff_false_omission_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_false_omission_rate_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_false_omission_rate_ci IS 'false_omission_rate: its confidence interval, low and high. Example reading: Of 100 rows not flagged, 80 are positive. Undefined, and so NULL, with: everything flagged.';

CREATE OR REPLACE MACRO _ff_balanced_accuracy_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_balanced_accuracy_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_balanced_accuracy_ci IS 'The interval of balanced_accuracy, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_balanced_accuracy_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_balanced_accuracy_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_balanced_accuracy_ci_counts IS 'balanced_accuracy: its confidence interval, low and high, from cells that are already counted. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_balanced_accuracy_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_balanced_accuracy_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_balanced_accuracy_ci IS 'balanced_accuracy: its confidence interval, low and high. Example reading: If the classes were equally common, 80 of 100 rows would be predicted correctly. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO _ff_mcc_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_mcc_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_mcc_ci IS 'The interval of mcc, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_mcc_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_mcc_ci_counts IS 'mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_mcc_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_mcc_ci IS 'mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_matthews_corrcoef_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_matthews_corrcoef_ci_counts IS 'mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_matthews_corrcoef_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_matthews_corrcoef_ci IS 'mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_phi_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_phi_ci_counts IS 'mcc: its confidence interval, low and high, from cells that are already counted. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO ff_phi_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_mcc_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_phi_ci IS 'mcc: its confidence interval, low and high. Example reading: Predictions and labels correlate at 0.8, where guessing gives 0. Undefined, and so NULL, with: the labels or the predictions are all one class.';

CREATE OR REPLACE MACRO _ff_kappa_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_kappa_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_kappa_ci IS 'The interval of kappa, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_kappa_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_kappa_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_kappa_ci_counts IS 'kappa: its confidence interval, low and high, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_kappa_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_kappa_ci IS 'kappa: its confidence interval, low and high. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_cohen_kappa_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_kappa_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_cohen_kappa_ci_counts IS 'kappa: its confidence interval, low and high, from cells that are already counted. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_cohen_kappa_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_kappa_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_cohen_kappa_ci IS 'kappa: its confidence interval, low and high. Example reading: Agreement with the labels is 0.8, where chance gives 0 and perfection 1. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO _ff_kappa_linear_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_kappa_linear_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_kappa_linear_ci IS 'The interval of kappa_linear, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_kappa_linear_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_kappa_linear_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_kappa_linear_ci_counts IS 'kappa_linear: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_linear_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_kappa_linear_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_kappa_linear_ci IS 'kappa_linear: its confidence interval, low and high. Example reading: With an error weighed by its distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO _ff_kappa_quadratic_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_kappa_quadratic_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_kappa_quadratic_ci IS 'The interval of kappa_quadratic, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_kappa_quadratic_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_kappa_quadratic_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_kappa_quadratic_ci_counts IS 'kappa_quadratic: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_kappa_quadratic_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_kappa_quadratic_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_kappa_quadratic_ci IS 'kappa_quadratic: its confidence interval, low and high. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_qwk_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_kappa_quadratic_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_qwk_ci_counts IS 'kappa_quadratic: its confidence interval, low and high, from cells that are already counted. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO ff_qwk_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_kappa_quadratic_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_qwk_ci IS 'kappa_quadratic: its confidence interval, low and high. Example reading: With an error weighed by its squared distance, agreement is 0.8, where chance gives 0. Undefined, and so NULL, with: labels and predictions are all the same class.';

CREATE OR REPLACE MACRO _ff_jaccard_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[1], sums[1] + sums[2] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_jaccard_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_jaccard_ci IS 'The interval of jaccard, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_jaccard_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_jaccard_ci_counts IS 'jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_jaccard_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_jaccard_ci IS 'jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_iou_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_iou_ci_counts IS 'jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_iou_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_iou_ci IS 'jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_threat_score_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_threat_score_ci_counts IS 'jaccard: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_threat_score_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_jaccard_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_threat_score_ci IS 'jaccard: its confidence interval, low and high. Example reading: Of 100 rows that are flagged or positive, 80 are both. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO _ff_informedness_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_informedness_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_informedness_ci IS 'The interval of informedness, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_informedness_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_informedness_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_informedness_ci_counts IS 'informedness: its confidence interval, low and high, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_informedness_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_informedness_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_informedness_ci IS 'informedness: its confidence interval, low and high. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_youden_j_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_informedness_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_youden_j_ci_counts IS 'informedness: its confidence interval, low and high, from cells that are already counted. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_youden_j_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_informedness_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_youden_j_ci IS 'informedness: its confidence interval, low and high. Example reading: Recall exceeds the false positive rate by 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO _ff_markedness_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_markedness_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), -1.0, 1.0);
COMMENT ON MACRO _ff_markedness_ci IS 'The interval of markedness, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_markedness_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_markedness_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_markedness_ci_counts IS 'markedness: its confidence interval, low and high, from cells that are already counted. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything.';

CREATE OR REPLACE MACRO ff_markedness_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_markedness_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_markedness_ci IS 'markedness: its confidence interval, low and high. Example reading: A flag raises the chance that a row is positive by 0.8. Undefined, and so NULL, with: nothing flagged, or everything.';

CREATE OR REPLACE MACRO _ff_g_mean_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_g_mean_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_g_mean_ci IS 'The interval of g_mean, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_g_mean_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_g_mean_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_g_mean_ci_counts IS 'g_mean: its confidence interval, low and high, from cells that are already counted. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_g_mean_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_g_mean_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_g_mean_ci IS 'g_mean: its confidence interval, low and high. Example reading: The geometric mean of recall and specificity is 0.8. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO _ff_prevalence_ci(sums, total, z) AS
    CASE
        WHEN len(sums) = 4 THEN _ff_wilson(sums[1] + sums[4], sums[1] + sums[2] + sums[3] + sums[4], z)
        ELSE _ff_cell_rule(list_transform(
            _ff_moved_cells(sums, total, z),
            lambda ff_cells: ff_prevalence_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
        ), 0.0, 1.0)
    END;
COMMENT ON MACRO _ff_prevalence_ci IS 'The interval of prevalence, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_prevalence_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_prevalence_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_prevalence_ci_counts IS 'prevalence: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_prevalence_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_prevalence_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_prevalence_ci IS 'prevalence: its confidence interval, low and high. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_base_rate_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_prevalence_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_base_rate_ci_counts IS 'prevalence: its confidence interval, low and high, from cells that are already counted. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_base_rate_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_prevalence_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_base_rate_ci IS 'prevalence: its confidence interval, low and high. Example reading: Of 100 rows, 80 are positive. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO _ff_support_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_support_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, CAST('Infinity' AS DOUBLE));
COMMENT ON MACRO _ff_support_ci IS 'The interval of support, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_support_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_support_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_support_ci_counts IS 'support: its confidence interval, low and high, from cells that are already counted. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_support_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_support_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_support_ci IS 'support: its confidence interval, low and high. Example reading: The rows that are positive number 80. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO _ff_lift_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_lift_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, CAST('Infinity' AS DOUBLE));
COMMENT ON MACRO _ff_lift_ci IS 'The interval of lift, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_lift_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_lift_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_lift_ci_counts IS 'lift: its confidence interval, low and high, from cells that are already counted. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged.';

CREATE OR REPLACE MACRO ff_lift_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_lift_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_lift_ci IS 'lift: its confidence interval, low and high. Example reading: A flagged row is 0.8 times as likely to be positive as any row. Undefined, and so NULL, with: no positives, or nothing flagged.';

CREATE OR REPLACE MACRO _ff_positive_likelihood_ratio_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_positive_likelihood_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, CAST('Infinity' AS DOUBLE));
COMMENT ON MACRO _ff_positive_likelihood_ratio_ci IS 'The interval of positive_likelihood_ratio, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_positive_likelihood_ratio_ci_counts IS 'positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_positive_likelihood_ratio_ci IS 'positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_plus_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_lr_plus_ci_counts IS 'positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_plus_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_lr_plus_ci IS 'positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_positive_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_lr_positive_ci_counts IS 'positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_lr_positive_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_lr_positive_ci IS 'positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_plr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_plr_ci_counts IS 'positive_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO ff_plr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_positive_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_plr_ci IS 'positive_likelihood_ratio: its confidence interval, low and high. Example reading: A flag multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no false positives.';

CREATE OR REPLACE MACRO _ff_negative_likelihood_ratio_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_negative_likelihood_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, CAST('Infinity' AS DOUBLE));
COMMENT ON MACRO _ff_negative_likelihood_ratio_ci IS 'The interval of negative_likelihood_ratio, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_negative_likelihood_ratio_ci_counts IS 'negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_negative_likelihood_ratio_ci IS 'negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_minus_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_lr_minus_ci_counts IS 'negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_minus_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_lr_minus_ci IS 'negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_negative_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_lr_negative_ci_counts IS 'negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_lr_negative_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_lr_negative_ci IS 'negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_nlr_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_nlr_ci_counts IS 'negative_likelihood_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO ff_nlr_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_negative_likelihood_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_nlr_ci IS 'negative_likelihood_ratio: its confidence interval, low and high. Example reading: Not being flagged multiplies the odds that a row is positive by 0.8. Undefined, and so NULL, with: no positives, or no true negatives.';

CREATE OR REPLACE MACRO _ff_diagnostic_odds_ratio_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_diagnostic_odds_ratio_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, CAST('Infinity' AS DOUBLE));
COMMENT ON MACRO _ff_diagnostic_odds_ratio_ci IS 'The interval of diagnostic_odds_ratio, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_diagnostic_odds_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_diagnostic_odds_ratio_ci_counts IS 'diagnostic_odds_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_diagnostic_odds_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_diagnostic_odds_ratio_ci IS 'diagnostic_odds_ratio: its confidence interval, low and high. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_dor_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_diagnostic_odds_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_dor_ci_counts IS 'diagnostic_odds_ratio: its confidence interval, low and high, from cells that are already counted. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO ff_dor_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_diagnostic_odds_ratio_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_dor_ci IS 'diagnostic_odds_ratio: its confidence interval, low and high. Example reading: The odds of a flag are 0.8 times as high for a row that is positive. Undefined, and so NULL, with: no false positives, or no false negatives.';

CREATE OR REPLACE MACRO _ff_f2_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_f2_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_f2_ci IS 'The interval of f2, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_f2_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_f2_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_f2_ci_counts IS 'f2: its confidence interval, low and high, from cells that are already counted. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f2_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_f2_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_f2_ci IS 'f2: its confidence interval, low and high. Example reading: The F-score, with recall 2 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO _ff_f0_5_ci(sums, total, z) AS
    _ff_cell_rule(list_transform(
        _ff_moved_cells(sums, total, z),
        lambda ff_cells: ff_f0_5_counts(ff_cells[1], ff_cells[2], ff_cells[3], ff_cells[4])
    ), 0.0, 1.0);
COMMENT ON MACRO _ff_f0_5_ci IS 'The interval of f0_5, from the sums of a slice and the total of all slices.';

CREATE OR REPLACE MACRO ff_f0_5_ci_counts(tp, fp, tn, fn, level := 0.95) AS
    invoke(
        lambda ff_sums, ff_z: _ff_f0_5_ci(ff_sums, ff_sums, ff_z),
        _ff_counts(tp, fp, tn, fn),
        _ff_z(level)
    );
COMMENT ON MACRO ff_f0_5_ci_counts IS 'f0_5: its confidence interval, low and high, from cells that are already counted. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO ff_f0_5_ci(label, prediction, level := 0.95, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    _ff_checked(label, prediction, count, invoke(
        lambda ff_sums, ff_z: _ff_f0_5_ci(ff_sums, ff_sums, ff_z),
        _ff_sums(label, prediction, weight, count),
        _ff_z(level)
    ));
COMMENT ON MACRO ff_f0_5_ci IS 'f0_5: its confidence interval, low and high. Example reading: The F-score, with recall 0.5 times as important as precision, is 0.8. Undefined, and so NULL, with: no positives and nothing flagged.';

CREATE OR REPLACE MACRO _ff_is_left_out(value) AS
    split_part(typeof(value), '(', 1) IN ('VARCHAR') AND value::VARCHAR = '(left out)';
COMMENT ON MACRO _ff_is_left_out IS 'Whether an argument was left out.';

CREATE OR REPLACE MACRO _ff_flagged(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN _ff_class(label) ELSE _ff_class(prediction) END
    END), 0);
COMMENT ON MACRO _ff_flagged IS 'An aggregate: the flagged rows.';

CREATE OR REPLACE MACRO _ff_unflagged(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE NOT CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN _ff_class(label) ELSE _ff_class(prediction) END
    END), 0);
COMMENT ON MACRO _ff_unflagged IS 'An aggregate: the unflagged rows.';

CREATE OR REPLACE MACRO _ff_undecided(label, prediction, weight, count) AS
    coalesce(sum(ff_row_weight(weight, count)) FILTER (WHERE CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN _ff_class(label) ELSE _ff_class(prediction) END
    END IS NULL), 0);
COMMENT ON MACRO _ff_undecided IS 'An aggregate: the undecided rows.';

CREATE OR REPLACE MACRO _ff_prediction_marks(label, prediction, count) AS
    CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(prediction) THEN _ff_marks(label) ELSE _ff_marks(prediction) END
    END;
COMMENT ON MACRO _ff_prediction_marks IS '_ff_marks of the last argument.';

CREATE OR REPLACE MACRO _ff_score(label, score, count) AS
    CASE
        WHEN count::DOUBLE > 0
            THEN CASE WHEN _ff_is_left_out(score) THEN _ff_probability(label) ELSE _ff_probability(score) END
    END;
COMMENT ON MACRO _ff_score IS '_ff_probability of the last argument.';

CREATE OR REPLACE MACRO ff_flag_rate_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fp::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + (tn::DOUBLE + fn::DOUBLE), 0);
COMMENT ON MACRO ff_flag_rate_counts IS 'flag_rate, from cells that are already counted, and of their rows alone. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions.';

CREATE OR REPLACE MACRO ff_flag_rate(label := '(left out)', prediction := '(left out)', weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN bit_or(_ff_prediction_marks(label, prediction, count)) = 3
            THEN ('The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_flagged, ff_unflagged: ff_flagged / nullif(ff_flagged + ff_unflagged, 0),
            _ff_flagged(label, prediction, weight, count),
            _ff_unflagged(label, prediction, weight, count)
        )
    END;
COMMENT ON MACRO ff_flag_rate IS 'flag_rate. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions.';

CREATE OR REPLACE MACRO ff_selection_rate_counts(tp, fp, tn, fn) AS
    (tp::DOUBLE + fp::DOUBLE) / nullif(tp::DOUBLE + fp::DOUBLE + (tn::DOUBLE + fn::DOUBLE), 0);
COMMENT ON MACRO ff_selection_rate_counts IS 'flag_rate, from cells that are already counted, and of their rows alone. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions.';

CREATE OR REPLACE MACRO ff_selection_rate(label := '(left out)', prediction := '(left out)', weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN bit_or(_ff_prediction_marks(label, prediction, count)) = 3
            THEN ('The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_flagged, ff_unflagged: ff_flagged / nullif(ff_flagged + ff_unflagged, 0),
            _ff_flagged(label, prediction, weight, count),
            _ff_unflagged(label, prediction, weight, count)
        )
    END;
COMMENT ON MACRO ff_selection_rate IS 'flag_rate. Example reading: Of 100 rows with a prediction, 80 are flagged. Undefined, and so NULL, with: no predictions.';

CREATE OR REPLACE MACRO ff_coverage(label := '(left out)', prediction := '(left out)', weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN bit_or(_ff_prediction_marks(label, prediction, count)) = 3
            THEN ('The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_flagged, ff_undecided, ff_unflagged: (ff_flagged + ff_unflagged) / nullif(ff_flagged + ff_unflagged + ff_undecided, 0),
            _ff_flagged(label, prediction, weight, count),
            _ff_undecided(label, prediction, weight, count),
            _ff_unflagged(label, prediction, weight, count)
        )
    END;
COMMENT ON MACRO ff_coverage IS 'coverage. Example reading: Of 100 rows, 80 have a prediction. Undefined, and so NULL, with: no rows.';

CREATE OR REPLACE MACRO ff_mean_score(label := '(left out)', score := '(left out)', weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    coalesce(sum(ff_row_weight(weight, count)
        * CASE WHEN _ff_score(label, score, count) IS NOT NULL THEN _ff_score(label, score, count) END), 0)
        / nullif(coalesce(sum(ff_row_weight(weight, count) * CASE WHEN _ff_score(label, score, count) IS NOT NULL THEN 1.0 END), 0), 0);
COMMENT ON MACRO ff_mean_score IS 'mean_score. Example reading: The mean score is 0.8. Undefined, and so NULL, with: no scores.';

CREATE OR REPLACE MACRO _ff_ends_tie(ranked, place) AS
    ranked[place]['score'] IS DISTINCT FROM ranked[place + 1]['score'];
COMMENT ON MACRO _ff_ends_tie IS 'Whether a ranked row is the last with its score.';

CREATE OR REPLACE MACRO _ff_count_at_positives(ranked) AS
    invoke(
        lambda ff_kept: invoke(
            lambda ff_positives: invoke(
                lambda ff_ends: list_transform(ff_ends, lambda ff_end, ff_i: invoke(
                    lambda ff_before: struct_pack(
                        tp := ff_end,
                        fp := ff_kept[ff_positives[ff_end]] - ff_end,
                        tp_above := ff_before,
                        fp_above := coalesce(ff_kept[nullif(ff_positives[ff_before + 1] - 1, 0)], 0) - ff_before
                    ),
                    coalesce(ff_ends[nullif(ff_i - 1, 0)], 0)
                )),
                list_filter(range(1, len(ff_positives) + 1), lambda ff_i: _ff_ends_tie(ranked, ff_kept[ff_positives[ff_i]]))
            ),
            list_filter(range(1, len(ff_kept) + 1), lambda ff_i: NOT ranked[ff_kept[ff_i]]['is_negative'])
        ),
        list_filter(
            list_transform(ranked, lambda ff_row, ff_i: CASE
                WHEN NOT ff_row['is_negative'] OR ff_row['score'] <> ranked[ff_i + 1]['score'] THEN ff_i
            END),
            lambda ff_i: ff_i IS NOT NULL
        )
    );
COMMENT ON MACRO _ff_count_at_positives IS 'For each score that a positive has, the positives and negatives at or above it, and those above it.';

CREATE OR REPLACE MACRO _ff_running_sum(amounts) AS
    list_reduce(
        list_transform(range(ceil(log2(len(amounts) + 1))::BIGINT), lambda ff_pass: 1::BIGINT << ff_pass),
        lambda ff_sums, ff_step: list_transform(
            ff_sums, lambda ff_sum, ff_i: ff_sum + CASE WHEN ff_i > ff_step THEN ff_sums[ff_i - ff_step] ELSE 0 END
        ),
        list_prepend(0::DOUBLE, amounts)
    );
COMMENT ON MACRO _ff_running_sum IS '0, and then the sum up to each item.';

CREATE OR REPLACE MACRO _ff_ranking(label, score, weight, count) AS
    struct_pack(
        scores := invoke(
            lambda ff_ranked: _ff_count_at_positives(ff_ranked),
            list_sort(list(struct_pack(
                score := CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END,
                is_negative := NOT _ff_class(label)
            )) FILTER (WHERE _ff_class(label) IS NOT NULL AND CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END IS NOT NULL AND count::DOUBLE > 0), 'DESC')
        ),
        positives := count_if(_ff_class(label) AND CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END IS NOT NULL AND count::DOUBLE > 0)::BIGINT,
        positives_weights := CASE
            WHEN NOT (typeof(any_value(weight)) = 'ENUM(''1'')' AND typeof(any_value(count)) = 'ENUM(''1'')')
                THEN invoke(
                    lambda ff_weights: _ff_running_sum(ff_weights),
                    list(ff_row_weight(weight, count) ORDER BY CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END DESC) FILTER (WHERE _ff_class(label) AND CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END IS NOT NULL AND count::DOUBLE > 0)
                )
        END,
        negatives := count_if(NOT _ff_class(label) AND CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END IS NOT NULL AND count::DOUBLE > 0)::BIGINT,
        negatives_weights := CASE
            WHEN NOT (typeof(any_value(weight)) = 'ENUM(''1'')' AND typeof(any_value(count)) = 'ENUM(''1'')')
                THEN invoke(
                    lambda ff_weights: _ff_running_sum(ff_weights),
                    list(ff_row_weight(weight, count) ORDER BY CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END DESC) FILTER (WHERE NOT _ff_class(label) AND CASE WHEN NOT isnan(nextafter(_ff_number(score), 0)) THEN _ff_number(score) END IS NOT NULL AND count::DOUBLE > 0)
                )
        END
    );
COMMENT ON MACRO _ff_ranking IS 'An aggregate: the rows at each score, and the weight of each class''s first rows if they have weights.';

CREATE OR REPLACE MACRO ff_roc_auc(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_ranking: coalesce(
                list_sum(list_transform(
                    ff_ranking['scores'],
                    lambda ff_item: CAST((CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        - CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp_above'] + 1], ff_item['tp_above']) AS DOUBLE))
                        * (CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE)
                            - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                            + 0.5 * (CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                                - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp_above'] + 1], ff_item['fp_above']) AS DOUBLE))) AS DOUBLE)
                )),
                0
            ) / nullif(list_max(list_transform(
                ff_ranking['scores'],
                lambda ff_item: CAST(CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE)
                    * CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE) AS DOUBLE)
            )), 0),
            _ff_ranking(label, score, weight, count)
        )
    END;
COMMENT ON MACRO ff_roc_auc IS 'roc_auc. Example reading: In 80 of 100 pairs, the row that is positive has the higher score. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_auc(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_roc_auc(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_auc IS 'roc_auc. Example reading: In 80 of 100 pairs, the row that is positive has the higher score. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_auroc(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_roc_auc(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_auroc IS 'roc_auc. Example reading: In 80 of 100 pairs, the row that is positive has the higher score. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_roc_auc_ovo(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_ranking: coalesce(
                list_sum(list_transform(
                    ff_ranking['scores'],
                    lambda ff_item: CAST((CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        - CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp_above'] + 1], ff_item['tp_above']) AS DOUBLE))
                        * (CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE)
                            - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                            + 0.5 * (CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                                - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp_above'] + 1], ff_item['fp_above']) AS DOUBLE))) AS DOUBLE)
                )),
                0
            ) / nullif(list_max(list_transform(
                ff_ranking['scores'],
                lambda ff_item: CAST(CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE)
                    * CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE) AS DOUBLE)
            )), 0),
            _ff_ranking(label, score, weight, count)
        )
    END;
COMMENT ON MACRO ff_roc_auc_ovo IS 'roc_auc_ovo. Example reading: In 80 of 100 pairs of rows from two classes, a class''s score is higher for its own row. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_hand_till(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_roc_auc_ovo(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_hand_till IS 'roc_auc_ovo. Example reading: In 80 of 100 pairs of rows from two classes, a class''s score is higher for its own row. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_average_precision(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_ranking: coalesce(
                list_sum(list_transform(
                    ff_ranking['scores'],
                    lambda ff_item: CAST((CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        - CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp_above'] + 1], ff_item['tp_above']) AS DOUBLE))
                        * CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        / nullif(CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                            + CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE), 0) AS DOUBLE)
                )),
                0
            ) / nullif(list_max(list_transform(
                ff_ranking['scores'],
                lambda ff_item: CAST(CASE
                    WHEN CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE) > 0
                        THEN CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE)
                END AS DOUBLE)
            )), 0),
            _ff_ranking(label, score, weight, count)
        )
    END;
COMMENT ON MACRO ff_average_precision IS 'average_precision. Example reading: Precision averages 0.8 over all levels of recall. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_ap(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_average_precision(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_ap IS 'average_precision. Example reading: Precision averages 0.8 over all levels of recall. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_pr_auc(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_average_precision(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_pr_auc IS 'average_precision. Example reading: Precision averages 0.8 over all levels of recall. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_auprc(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_average_precision(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_auprc IS 'average_precision. Example reading: Precision averages 0.8 over all levels of recall. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_ks(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_ranking: list_max(list_transform(
                ff_ranking['scores'],
                lambda ff_item: CAST(greatest(
                    abs(CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        / nullif(CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE), 0)
                        - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                            / nullif(CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE), 0)),
                    abs((CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        - (CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                            - CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp_above'] + 1], ff_item['tp_above']) AS DOUBLE)))
                        / nullif(CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE), 0)
                        - (CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                            - (CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                                - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp_above'] + 1], ff_item['fp_above']) AS DOUBLE)))
                            / nullif(CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE), 0))
                ) AS DOUBLE)
            )),
            _ff_ranking(label, score, weight, count)
        )
    END;
COMMENT ON MACRO ff_ks IS 'ks. Example reading: At their widest, the two classes'' score distributions are 0.8 apart. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_gini(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE invoke(
            lambda ff_ranking: 2 * (coalesce(
                list_sum(list_transform(
                    ff_ranking['scores'],
                    lambda ff_item: CAST((CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp'] + 1], ff_item['tp']) AS DOUBLE)
                        - CAST(coalesce(ff_ranking['positives_weights'][ff_item['tp_above'] + 1], ff_item['tp_above']) AS DOUBLE))
                        * (CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE)
                            - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                            + 0.5 * (CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp'] + 1], ff_item['fp']) AS DOUBLE)
                                - CAST(coalesce(ff_ranking['negatives_weights'][ff_item['fp_above'] + 1], ff_item['fp_above']) AS DOUBLE))) AS DOUBLE)
                )),
                0
            ) / nullif(list_max(list_transform(
                ff_ranking['scores'],
                lambda ff_item: CAST(CAST(coalesce(ff_ranking['positives_weights'][ff_ranking['positives'] + 1], ff_ranking['positives']) AS DOUBLE)
                    * CAST(coalesce(ff_ranking['negatives_weights'][ff_ranking['negatives'] + 1], ff_ranking['negatives']) AS DOUBLE) AS DOUBLE)
            )), 0)) - 1,
            _ff_ranking(label, score, weight, count)
        )
    END;
COMMENT ON MACRO ff_gini IS 'gini. Example reading: The scores rank at 0.8, where guessing gives 0 and perfection 1. Undefined, and so NULL, with: no positives, or no negatives.';

CREATE OR REPLACE MACRO ff_log_loss(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE coalesce(sum(ff_row_weight(weight, count) * CASE
            WHEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END IS NOT NULL AND _ff_class(label) IS NOT NULL
                THEN CASE
                    WHEN CASE
                        WHEN _ff_class(label) THEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                        ELSE 1 - CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                    END IS NOT NULL
                        THEN -(ln(greatest(
                            CASE
                                WHEN _ff_class(label) THEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                                ELSE 1 - CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                            END,
                            2.220446049250313e-16
                        )))
                END
        END), 0) / nullif(coalesce(sum(ff_row_weight(weight, count) * CASE
            WHEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END IS NOT NULL AND _ff_class(label) IS NOT NULL THEN 1.0
        END), 0), 0)
    END;
COMMENT ON MACRO ff_log_loss IS 'log_loss. Example reading: The mean log loss is 0.8. Undefined, and so NULL, with: no labelled scores.';

CREATE OR REPLACE MACRO ff_cross_entropy(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_log_loss(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_cross_entropy IS 'log_loss. Example reading: The mean log loss is 0.8. Undefined, and so NULL, with: no labelled scores.';

CREATE OR REPLACE MACRO ff_brier(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    CASE
        WHEN _ff_group_marks(label, count) = 3
            THEN ('The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.')::DOUBLE
        ELSE coalesce(sum(ff_row_weight(weight, count) * CASE
            WHEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END IS NOT NULL AND _ff_class(label) IS NOT NULL
                THEN power(1 - CASE
                    WHEN _ff_class(label) THEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                    ELSE 1 - CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END
                END, 2)
        END), 0) / nullif(coalesce(sum(ff_row_weight(weight, count) * CASE
            WHEN CASE WHEN count::DOUBLE > 0 THEN _ff_probability(score) END IS NOT NULL AND _ff_class(label) IS NOT NULL THEN 1.0
        END), 0), 0)
    END;
COMMENT ON MACRO ff_brier IS 'brier. Example reading: The probabilities'' mean squared error is 0.8. Undefined, and so NULL, with: no labelled scores.';

CREATE OR REPLACE MACRO ff_brier_score(label, score, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_brier(label, score, weight := weight, count := count);
COMMENT ON MACRO ff_brier_score IS 'brier. Example reading: The probabilities'' mean squared error is 0.8. Undefined, and so NULL, with: no labelled scores.';

CREATE OR REPLACE MACRO _ff_class_name(value) AS
    CASE
        WHEN NOT regexp_matches(value, '[^ \t\r\n]') THEN NULL
        WHEN lower(trim(value, ' ')) IN ('', 'na', 'n/a', '#n/a', '#na', '<na>', 'null', '(null)', '\n', 'nan')
            THEN ('A class must be no word that may mean missing, not ' || coalesce(value::VARCHAR, 'NULL') || '. If it does, use nullif(label, ''NA''). If it is a class, give it another name in both columns.')::DOUBLE::VARCHAR
        WHEN lower(trim(value, ' ')) = 'true' THEN '1'
        WHEN lower(trim(value, ' ')) = 'false' THEN '0'
        WHEN regexp_matches(value, '^-?[0-9]+\.0+$') THEN regexp_replace(value, '\.0+$', '', 'g')
        ELSE value
    END;
COMMENT ON MACRO _ff_class_name IS 'A class, from its text. A blank is NULL.';

CREATE OR REPLACE MACRO _ff_class_text(value) AS
    invoke(
        lambda ff_value: CASE
            WHEN split_part(typeof(ff_value), '(', 1) IN ('FLOAT', 'DOUBLE')
                THEN CASE
                    WHEN CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END
                        = floor(CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END)
                        AND abs(CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END)
                            < 1000000000000000.0e0
                        THEN CAST(CAST(CASE
                            WHEN CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END
                                = floor(CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END)
                                AND abs(CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END)
                                    < 1000000000000000.0e0
                                THEN CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END
                        END AS BIGINT) AS VARCHAR)
                    ELSE CAST(CASE WHEN NOT isnan(nextafter(ff_value::DOUBLE, 0)) THEN ff_value::DOUBLE END AS VARCHAR)
                END
            ELSE ff_value::VARCHAR
        END,
        value
    );
COMMENT ON MACRO _ff_class_text IS 'As text. NaN is NULL.';

CREATE OR REPLACE MACRO _ff_sum_by_class(matrix) AS
    invoke(
        lambda ff_rows: invoke(
            lambda ff_ends: list_transform(
                ff_ends,
                lambda ff_end, ff_i: struct_pack(
                    tp := coalesce(
                        list_sum(list_transform(
                            range(coalesce(ff_ends[nullif(ff_i - 1, 0)], 0) + 1, ff_end + 1),
                            lambda ff_item: ff_rows[ff_item]['tp']::DOUBLE
                        )),
                        0
                    ),
                    fp := coalesce(
                        list_sum(list_transform(
                            range(coalesce(ff_ends[nullif(ff_i - 1, 0)], 0) + 1, ff_end + 1),
                            lambda ff_item: ff_rows[ff_item]['fp']::DOUBLE
                        )),
                        0
                    ),
                    fn := coalesce(
                        list_sum(list_transform(
                            range(coalesce(ff_ends[nullif(ff_i - 1, 0)], 0) + 1, ff_end + 1),
                            lambda ff_item: ff_rows[ff_item]['fn']::DOUBLE
                        )),
                        0
                    )
                )
            ),
            list_filter(range(1, len(ff_rows) + 1), lambda ff_i: ff_rows[ff_i]['class'] IS DISTINCT FROM ff_rows[ff_i + 1]['class'])
        ),
        list_sort(list_concat(list_transform(
            matrix,
            lambda ff_cell: struct_pack(
                class := ff_cell['actual'],
                tp := CASE WHEN ff_cell['actual'] = ff_cell['predicted'] THEN ff_cell['amount'] ELSE 0 END,
                fp := 0::DOUBLE,
                fn := CASE WHEN ff_cell['actual'] = ff_cell['predicted'] THEN 0 ELSE ff_cell['amount'] END
            )
        ), list_transform(
            matrix,
            lambda ff_cell: struct_pack(
                class := ff_cell['predicted'],
                tp := 0::DOUBLE,
                fp := CASE WHEN ff_cell['actual'] = ff_cell['predicted'] THEN 0 ELSE ff_cell['amount'] END,
                fn := 0::DOUBLE
            )
        )))
    );
COMMENT ON MACRO _ff_sum_by_class IS 'From the cells of a confusion matrix, tp, fp and fn for each class that occurs in it.';

CREATE OR REPLACE MACRO _ff_class_cells(label, prediction, weight, count) AS
    invoke(
        lambda ff_sums: invoke(
            lambda ff_total: list_transform(
                ff_sums,
                lambda ff_item: struct_pack(
                    tp := ff_item['tp'],
                    fp := ff_item['fp'],
                    tn := CASE
                        WHEN ff_total - (ff_item['tp'] + ff_item['fn']) - ff_item['fp'] > ff_total * 1e-14
                            THEN ff_total - (ff_item['tp'] + ff_item['fn']) - ff_item['fp']
                        ELSE 0.0
                    END,
                    fn := ff_item['fn']
                )
            ),
            coalesce(list_sum(list_transform(ff_sums, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0)
        ),
        invoke(
            lambda ff_matrix: CASE
                WHEN CASE
                    WHEN list_bool_or(list_transform(
                        ff_matrix,
                        lambda ff_cell: regexp_matches(lower(ff_cell['predicted']), '^[-+]?([0-9]*[.,][0-9]*[1-9][0-9]*|[0-9]*[.,]?[0-9]+(e-[0-9]+| ?%))$')
                    )) AND NOT list_bool_or(list_transform(
                        ff_matrix,
                        lambda ff_cell: regexp_matches(lower(ff_cell['actual']), '^[-+]?([0-9]*[.,][0-9]*[1-9][0-9]*|[0-9]*[.,]?[0-9]+(e-[0-9]+| ?%))$')
                    ))
                        THEN ('The predictions hold fractions, so they are scores rather than classes.')::BOOLEAN
                    ELSE TRUE
                END
                    THEN _ff_sum_by_class(ff_matrix)
            END,
            list_filter(list_transform(
                map_entries(histogram(struct_pack(
                    actual := _ff_class_text(label),
                    predicted := _ff_class_text(prediction),
                    amount := ff_row_weight(weight, count)
                )) FILTER (WHERE count::DOUBLE > 0)),
                lambda ff_entry: struct_pack(
                    actual := _ff_class_name(ff_entry['key']['actual']),
                    predicted := _ff_class_name(ff_entry['key']['predicted']),
                    amount := ff_entry['key']['amount'] * ff_entry['value']
                )
            ), lambda ff_cell: ff_cell['actual'] IS NOT NULL AND ff_cell['predicted'] IS NOT NULL)
        )
    );
COMMENT ON MACRO _ff_class_cells IS 'An aggregate: the four cells of each class against the rest.';

CREATE OR REPLACE MACRO ff_accuracy_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_accuracy_multiclass IS 'Multiclass accuracy, of all the classes at once.';

CREATE OR REPLACE MACRO ff_error_rate_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_error_rate_multiclass IS 'Multiclass error_rate, of all the classes at once.';

CREATE OR REPLACE MACRO ff_zero_one_loss_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_error_rate_multiclass(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_zero_one_loss_multiclass IS 'Multiclass error_rate, of all the classes at once.';

CREATE OR REPLACE MACRO ff_hamming_loss_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_hamming_loss_multiclass IS 'Multiclass hamming_loss, of all the classes at once.';

CREATE OR REPLACE MACRO ff_precision_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_precision_macro IS 'Multiclass precision: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_ppv_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_ppv_macro IS 'Multiclass precision: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_positive_predictive_value_macro IS 'Multiclass precision: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_precision_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_precision_micro IS 'Multiclass precision: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_ppv_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_ppv_micro IS 'Multiclass precision: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_positive_predictive_value_micro IS 'Multiclass precision: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_precision_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_precision_weighted IS 'Multiclass precision: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_ppv_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_ppv_weighted IS 'Multiclass precision: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_positive_predictive_value_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_precision_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_positive_predictive_value_weighted IS 'Multiclass precision: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_recall_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_recall_macro IS 'Multiclass recall: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_sensitivity_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_sensitivity_macro IS 'Multiclass recall: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_tpr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tpr_macro IS 'Multiclass recall: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_true_positive_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_positive_rate_macro IS 'Multiclass recall: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_recall_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_recall_micro IS 'Multiclass recall: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_sensitivity_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_sensitivity_micro IS 'Multiclass recall: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_tpr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tpr_micro IS 'Multiclass recall: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_true_positive_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_positive_rate_micro IS 'Multiclass recall: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_recall_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_recall_weighted IS 'Multiclass recall: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_sensitivity_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_sensitivity_weighted IS 'Multiclass recall: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_tpr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tpr_weighted IS 'Multiclass recall: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_true_positive_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_recall_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_positive_rate_weighted IS 'Multiclass recall: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_f1_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(2 * ff_item['tp'] / nullif(2 * ff_item['tp'] + ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f1_macro IS 'Multiclass f1: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_f1_score_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_f1_score_macro IS 'Multiclass f1: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_dice_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dice_macro IS 'Multiclass f1: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_f1_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: 2 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(2 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f1_micro IS 'Multiclass f1: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_f1_score_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_f1_score_micro IS 'Multiclass f1: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_dice_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dice_micro IS 'Multiclass f1: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_f1_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(2 * ff_item['tp'] / nullif(2 * ff_item['tp'] + ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f1_weighted IS 'Multiclass f1: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_f1_score_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_f1_score_weighted IS 'Multiclass f1: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_dice_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_f1_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dice_weighted IS 'Multiclass f1: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_specificity_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_specificity_macro IS 'Multiclass specificity: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_tnr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tnr_macro IS 'Multiclass specificity: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_true_negative_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_negative_rate_macro IS 'Multiclass specificity: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_specificity_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_specificity_micro IS 'Multiclass specificity: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_tnr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tnr_micro IS 'Multiclass specificity: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_true_negative_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_negative_rate_micro IS 'Multiclass specificity: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_specificity_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_specificity_weighted IS 'Multiclass specificity: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_tnr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_tnr_weighted IS 'Multiclass specificity: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_true_negative_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_specificity_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_true_negative_rate_weighted IS 'Multiclass specificity: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_npv_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_npv_macro IS 'Multiclass npv: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_npv_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_negative_predictive_value_macro IS 'Multiclass npv: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_npv_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_npv_micro IS 'Multiclass npv: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_npv_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_negative_predictive_value_micro IS 'Multiclass npv: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_npv_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_npv_weighted IS 'Multiclass npv: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_negative_predictive_value_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_npv_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_negative_predictive_value_weighted IS 'Multiclass npv: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_fpr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tn'], 0), 1.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fpr_macro IS 'Multiclass fpr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_false_positive_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_positive_rate_macro IS 'Multiclass fpr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_fall_out_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_fall_out_macro IS 'Multiclass fpr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_fpr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fpr_micro IS 'Multiclass fpr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_false_positive_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_positive_rate_micro IS 'Multiclass fpr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_fall_out_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_fall_out_micro IS 'Multiclass fpr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_fpr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tn'], 0), 1.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fpr_weighted IS 'Multiclass fpr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_false_positive_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_positive_rate_weighted IS 'Multiclass fpr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_fall_out_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fpr_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_fall_out_weighted IS 'Multiclass fpr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_fnr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0), 1.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fnr_macro IS 'Multiclass fnr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_false_negative_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_negative_rate_macro IS 'Multiclass fnr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_miss_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_miss_rate_macro IS 'Multiclass fnr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_fnr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fnr_micro IS 'Multiclass fnr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_false_negative_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_negative_rate_micro IS 'Multiclass fnr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_miss_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_miss_rate_micro IS 'Multiclass fnr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_fnr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0), 1.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fnr_weighted IS 'Multiclass fnr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_false_negative_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_negative_rate_weighted IS 'Multiclass fnr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_miss_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fnr_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_miss_rate_weighted IS 'Multiclass fnr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_fdr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tp'], 0), 1.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fdr_macro IS 'Multiclass fdr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fdr_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_discovery_rate_macro IS 'Multiclass fdr: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_fdr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fdr_micro IS 'Multiclass fdr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fdr_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_discovery_rate_micro IS 'Multiclass fdr: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_fdr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tp'], 0), 1.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_fdr_weighted IS 'Multiclass fdr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_false_discovery_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_fdr_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_false_discovery_rate_weighted IS 'Multiclass fdr: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_false_omission_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tn'], 0), 1.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_false_omission_rate_macro IS 'Multiclass false_omission_rate: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_false_omission_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_false_omission_rate_micro IS 'Multiclass false_omission_rate: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_false_omission_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tn'], 0), 1.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_false_omission_rate_weighted IS 'Multiclass false_omission_rate: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_balanced_accuracy_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_balanced_accuracy_multiclass IS 'Multiclass balanced_accuracy, of all the classes at once.';

CREATE OR REPLACE MACRO ff_mcc_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: (coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0)
            - coalesce(
                list_sum(list_transform(
                    ff_classes,
                    lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * (ff_item['tp'] + ff_item['fp']) AS DOUBLE)
                )),
                0
            )) / nullif(greatest(
            power(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 2)
                - coalesce(
                    list_sum(list_transform(ff_classes, lambda ff_item: CAST(power(ff_item['tp'] + ff_item['fn'], 2) AS DOUBLE))),
                    0
                ),
            0.0
        ), 0) / nullif(sqrt(greatest(
            power(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fp'] AS DOUBLE))), 0), 2)
                - coalesce(
                    list_sum(list_transform(ff_classes, lambda ff_item: CAST(power(ff_item['tp'] + ff_item['fp'], 2) AS DOUBLE))),
                    0
                ),
            0.0
        ) / nullif(greatest(
            power(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 2)
                - coalesce(
                    list_sum(list_transform(ff_classes, lambda ff_item: CAST(power(ff_item['tp'] + ff_item['fn'], 2) AS DOUBLE))),
                    0
                ),
            0.0
        ), 0)), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_mcc_multiclass IS 'Multiclass mcc, of all the classes at once.';

CREATE OR REPLACE MACRO ff_matthews_corrcoef_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_mcc_multiclass(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_matthews_corrcoef_multiclass IS 'Multiclass mcc, of all the classes at once.';

CREATE OR REPLACE MACRO ff_phi_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_mcc_multiclass(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_phi_multiclass IS 'Multiclass mcc, of all the classes at once.';

CREATE OR REPLACE MACRO ff_kappa_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: (coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0)
            - coalesce(
                list_sum(list_transform(
                    ff_classes,
                    lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * (ff_item['tp'] + ff_item['fp']) AS DOUBLE)
                )),
                0
            ))
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0)
                * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fp'] AS DOUBLE))), 0)
                - coalesce(
                    list_sum(list_transform(
                        ff_classes,
                        lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * (ff_item['tp'] + ff_item['fp']) AS DOUBLE)
                    )),
                    0
                ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_kappa_multiclass IS 'Multiclass kappa, of all the classes at once.';

CREATE OR REPLACE MACRO ff_cohen_kappa_multiclass(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_kappa_multiclass(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_cohen_kappa_multiclass IS 'Multiclass kappa, of all the classes at once.';

CREATE OR REPLACE MACRO ff_jaccard_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_jaccard_macro IS 'Multiclass jaccard: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_iou_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_iou_macro IS 'Multiclass jaccard: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_threat_score_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_threat_score_macro IS 'Multiclass jaccard: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_jaccard_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_jaccard_micro IS 'Multiclass jaccard: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_iou_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_iou_micro IS 'Multiclass jaccard: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_threat_score_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_threat_score_micro IS 'Multiclass jaccard: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_jaccard_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_jaccard_weighted IS 'Multiclass jaccard: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_iou_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_iou_weighted IS 'Multiclass jaccard: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_threat_score_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_jaccard_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_threat_score_weighted IS 'Multiclass jaccard: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_informedness_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                            + ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0) - 1,
                        -1.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_informedness_macro IS 'Multiclass informedness: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_youden_j_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_informedness_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_youden_j_macro IS 'Multiclass informedness: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_informedness_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0) - 1,
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_informedness_micro IS 'Multiclass informedness: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_youden_j_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_informedness_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_youden_j_micro IS 'Multiclass informedness: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_informedness_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                        + ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0) - 1,
                    -1.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_informedness_weighted IS 'Multiclass informedness: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_youden_j_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_informedness_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_youden_j_weighted IS 'Multiclass informedness: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_markedness_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0)
                            + ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fn'], 0) - 1,
                        -1.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_markedness_macro IS 'Multiclass markedness: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_markedness_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0) - 1,
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_markedness_micro IS 'Multiclass markedness: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_markedness_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0)
                        + ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fn'], 0) - 1,
                    -1.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_markedness_weighted IS 'Multiclass markedness: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_g_mean_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        sqrt(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                            * (ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0))),
                        0.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_g_mean_macro IS 'Multiclass g_mean: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_g_mean_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: sqrt(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0)
            * (coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0))),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_g_mean_micro IS 'Multiclass g_mean: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_g_mean_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    sqrt(ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                        * (ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0))),
                    0.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_g_mean_weighted IS 'Multiclass g_mean: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_prevalence_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        (ff_item['tp'] + ff_item['fn'])
                            / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'], 0),
                        0.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_prevalence_macro IS 'Multiclass prevalence: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_base_rate_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_prevalence_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_base_rate_macro IS 'Multiclass prevalence: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_prevalence_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: (coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0))
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_prevalence_micro IS 'Multiclass prevalence: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_base_rate_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_prevalence_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_base_rate_micro IS 'Multiclass prevalence: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_prevalence_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    (ff_item['tp'] + ff_item['fn'])
                        / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'], 0),
                    0.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_prevalence_weighted IS 'Multiclass prevalence: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_base_rate_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_prevalence_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_base_rate_weighted IS 'Multiclass prevalence: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_support_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_support_macro IS 'Multiclass support: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_support_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_support_micro IS 'Multiclass support: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_support_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_support_weighted IS 'Multiclass support: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_lift_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0) / nullif((ff_item['tp'] + ff_item['fn'])
                            / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'], 0), 0),
                        0.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_lift_macro IS 'Multiclass lift: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_lift_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0)
            / nullif((coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0))
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_lift_micro IS 'Multiclass lift: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_lift_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fp'], 0) / nullif((ff_item['tp'] + ff_item['fn'])
                        / nullif(ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'], 0), 0),
                    0.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_lift_weighted IS 'Multiclass lift: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(
                        ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                            / nullif(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tn'], 0), 0),
                        0.0
                    ) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_positive_likelihood_ratio_macro IS 'Multiclass positive_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_lr_plus_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_plus_macro IS 'Multiclass positive_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_lr_positive_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_positive_macro IS 'Multiclass positive_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_plr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_plr_macro IS 'Multiclass positive_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_positive_likelihood_ratio_micro IS 'Multiclass positive_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_lr_plus_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_plus_micro IS 'Multiclass positive_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_lr_positive_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_positive_micro IS 'Multiclass positive_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_plr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_plr_micro IS 'Multiclass positive_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_positive_likelihood_ratio_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                    ff_item['tp'] / nullif(ff_item['tp'] + ff_item['fn'], 0)
                        / nullif(ff_item['fp'] / nullif(ff_item['fp'] + ff_item['tn'], 0), 0),
                    0.0
                ) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_positive_likelihood_ratio_weighted IS 'Multiclass positive_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_lr_plus_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_plus_weighted IS 'Multiclass positive_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_lr_positive_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_positive_weighted IS 'Multiclass positive_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_plr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_positive_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_plr_weighted IS 'Multiclass positive_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: CASE
            WHEN coalesce(
                list_sum(list_transform(
                    ff_classes,
                    lambda ff_item: CAST(CASE
                        WHEN (ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0)
                            / nullif(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0)) IS NULL
                            THEN CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                        ELSE 0.0
                    END AS DOUBLE)
                )),
                0
            ) = 0
                THEN coalesce(
                    list_sum(list_transform(
                        ff_classes,
                        lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                            * coalesce(
                                ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0)
                                    / nullif(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0),
                                0.0
                            ) AS DOUBLE)
                    )),
                    0
                ) / nullif(coalesce(
                    list_sum(list_transform(
                        ff_classes,
                        lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
                    )),
                    0
                ), 0)
        END,
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_negative_likelihood_ratio_macro IS 'Multiclass negative_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_lr_minus_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_minus_macro IS 'Multiclass negative_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_lr_negative_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_negative_macro IS 'Multiclass negative_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_nlr_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_nlr_macro IS 'Multiclass negative_likelihood_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
                    + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_negative_likelihood_ratio_micro IS 'Multiclass negative_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_lr_minus_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_minus_micro IS 'Multiclass negative_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_lr_negative_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_negative_micro IS 'Multiclass negative_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_nlr_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_nlr_micro IS 'Multiclass negative_likelihood_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_negative_likelihood_ratio_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: CASE
            WHEN coalesce(
                list_sum(list_transform(
                    ff_classes,
                    lambda ff_item: CAST(CASE
                        WHEN (ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0)
                            / nullif(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0)) IS NULL
                            THEN ff_item['tp'] + ff_item['fn']
                        ELSE 0.0
                    END AS DOUBLE)
                )),
                0
            ) = 0
                THEN coalesce(
                    list_sum(list_transform(
                        ff_classes,
                        lambda ff_item: CAST((ff_item['tp'] + ff_item['fn']) * coalesce(
                            ff_item['fn'] / nullif(ff_item['fn'] + ff_item['tp'], 0)
                                / nullif(ff_item['tn'] / nullif(ff_item['tn'] + ff_item['fp'], 0), 0),
                            0.0
                        ) AS DOUBLE)
                    )),
                    0
                )
                    / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0)
        END,
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_negative_likelihood_ratio_weighted IS 'Multiclass negative_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_lr_minus_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_minus_weighted IS 'Multiclass negative_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_lr_negative_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_lr_negative_weighted IS 'Multiclass negative_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_nlr_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_negative_likelihood_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_nlr_weighted IS 'Multiclass negative_likelihood_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(ff_item['tp'] * ff_item['tn'] / nullif(ff_item['fp'] * ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_diagnostic_odds_ratio_macro IS 'Multiclass diagnostic_odds_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_dor_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_diagnostic_odds_ratio_macro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dor_macro IS 'Multiclass diagnostic_odds_ratio: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tn']::DOUBLE)), 0)
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0)
                * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_diagnostic_odds_ratio_micro IS 'Multiclass diagnostic_odds_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_dor_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_diagnostic_odds_ratio_micro(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dor_micro IS 'Multiclass diagnostic_odds_ratio: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_diagnostic_odds_ratio_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(ff_item['tp'] * ff_item['tn'] / nullif(ff_item['fp'] * ff_item['fn'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_diagnostic_odds_ratio_weighted IS 'Multiclass diagnostic_odds_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_dor_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    ff_diagnostic_odds_ratio_weighted(label, prediction, weight := weight, count := count);
COMMENT ON MACRO ff_dor_weighted IS 'Multiclass diagnostic_odds_ratio: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_f2_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(5 * ff_item['tp'] / nullif(5 * ff_item['tp'] + 4 * ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f2_macro IS 'Multiclass f2: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_f2_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: 5 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(5 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + 4 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f2_micro IS 'Multiclass f2: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_f2_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(5 * ff_item['tp'] / nullif(5 * ff_item['tp'] + 4 * ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f2_weighted IS 'Multiclass f2: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO ff_f0_5_macro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE)
                    * coalesce(1.25 * ff_item['tp'] / nullif(1.25 * ff_item['tp'] + 0.25 * ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        ) / nullif(coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST(CAST(CASE WHEN ff_item['tp'] + ff_item['fp'] + ff_item['tn'] + ff_item['fn'] > 0 THEN 1.0 ELSE 0.0 END AS DOUBLE) AS DOUBLE)
            )),
            0
        ), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f0_5_macro IS 'Multiclass f0_5: the plain mean over the classes.';

CREATE OR REPLACE MACRO ff_f0_5_micro(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: 1.25 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
            / nullif(1.25 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['tp']::DOUBLE)), 0)
                + 0.25 * coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fn']::DOUBLE)), 0)
                + coalesce(list_sum(list_transform(ff_classes, lambda ff_item: ff_item['fp']::DOUBLE)), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f0_5_micro IS 'Multiclass f0_5: from the cells summed over the classes.';

CREATE OR REPLACE MACRO ff_f0_5_weighted(label, prediction, weight := '1'::ENUM('1'), count := '1'::ENUM('1')) AS
    invoke(
        lambda ff_classes: coalesce(
            list_sum(list_transform(
                ff_classes,
                lambda ff_item: CAST((ff_item['tp'] + ff_item['fn'])
                    * coalesce(1.25 * ff_item['tp'] / nullif(1.25 * ff_item['tp'] + 0.25 * ff_item['fn'] + ff_item['fp'], 0), 0.0) AS DOUBLE)
            )),
            0
        )
            / nullif(coalesce(list_sum(list_transform(ff_classes, lambda ff_item: CAST(ff_item['tp'] + ff_item['fn'] AS DOUBLE))), 0), 0),
        _ff_class_cells(label, prediction, weight, count)
    );
COMMENT ON MACRO ff_f0_5_weighted IS 'Multiclass f0_5: the mean over the classes, weighted by their labelled rows.';

CREATE OR REPLACE MACRO _ff_names(names) AS
    coalesce(
        CASE WHEN typeof(names) = 'VARCHAR' THEN string_split(names::VARCHAR, ',') ELSE names::VARCHAR[] END,
        []
    );
COMMENT ON MACRO _ff_names IS 'A list of names, or one text with commas, as a list.';

CREATE OR REPLACE MACRO _ff_quote_name(value) AS
    '"' || replace(value::VARCHAR, '"', '""') || '"';
COMMENT ON MACRO _ff_quote_name IS 'A value as SQL.';

CREATE OR REPLACE MACRO _ff_quote_text(value) AS
    '''' || replace(value::VARCHAR, '''', '''''') || '''';
COMMENT ON MACRO _ff_quote_text IS 'A value as SQL.';

CREATE OR REPLACE MACRO ff_evaluate(log, "by" := [], label := 'label', prediction := NULL, score := NULL, threshold := NULL, metrics := 'accuracy,precision,recall,f1', ci := NULL, weight := NULL, count := NULL) AS TABLE
    FROM query(invoke(
        lambda ff_keys, ff_metrics, ff_count_metrics, ff_score_metrics, ff_key_names: CASE
            WHEN list_intersect(ff_key_names, list_concat(['n', 'unlabelled', 'unscored', 'tp', 'fp', 'tn', 'fn', 'n_scored'], ff_metrics))[1] IS NULL
                THEN concat('
WITH ff_rows AS (
    SELECT ', ff_keys, coalesce(_ff_quote_name(label), 'label'), ' AS ff_label, ', CASE
                    WHEN threshold IS NOT NULL
                        OR NOT (threshold IS NOT NULL) AND NOT (prediction IS NOT NULL) AND score IS NOT NULL
                        THEN concat('ff_flag(', coalesce(_ff_quote_name(score), 'score'), ', ', coalesce(_ff_quote_text(threshold), '0.5'), ')')
                    ELSE coalesce(_ff_quote_name(prediction), 'prediction')
                END, ' AS ff_prediction, ', CASE
                    WHEN list_has_any(ff_metrics, ff_score_metrics)
                        OR NOT (threshold IS NOT NULL) AND NOT (prediction IS NOT NULL) AND score IS NOT NULL
                        THEN coalesce(_ff_quote_name(score), 'score')
                    ELSE 'NULL'
                END, ' AS ff_score,
        ', coalesce(_ff_quote_name(weight), '''1''::ENUM(''1'')'), ' AS ff_weight, ', coalesce(_ff_quote_name(count), '''1''::ENUM(''1'')'), ' AS ff_count
    FROM ', CASE
                    WHEN regexp_matches(lower(log::VARCHAR), '\.(parquet)(\.gz|\.zst)?$')
                        THEN concat('read_parquet(', _ff_quote_text(log), ', union_by_name = true, can_have_nan = true)')
                    WHEN regexp_matches(lower(log::VARCHAR), '\.(csv|tsv)(\.gz|\.zst)?$')
                        THEN concat('read_csv(', _ff_quote_text(log), ', union_by_name = true, sample_size = -1)')
                    WHEN regexp_matches(lower(log::VARCHAR), '\.(json|jsonl|ndjson)(\.gz|\.zst)?$')
                        THEN concat('read_json(', _ff_quote_text(log), ', union_by_name = true, sample_size = -1)')
                    ELSE concat('query_table(', _ff_quote_text(log), ')')
                END, '
), ff_slices AS (
    SELECT ', ff_keys, '
        CAST(coalesce(sum(ff_row_weight(1, ff_count)) FILTER (WHERE _ff_class(ff_label) IS NOT NULL AND _ff_class(ff_prediction) IS NOT NULL), 0) AS BIGINT) AS n,
        CAST(coalesce(sum(ff_row_weight(1, ff_count)) FILTER (WHERE _ff_class(ff_label) IS NULL), 0) AS BIGINT) AS unlabelled,
        CAST(coalesce(sum(ff_row_weight(1, ff_count)) FILTER (WHERE _ff_class(ff_label) IS NOT NULL AND _ff_class(ff_prediction) IS NULL), 0) AS BIGINT) AS unscored,', CASE
                    WHEN list_has_any(ff_metrics, ff_score_metrics)
                        THEN '
        coalesce(sum(ff_count::BIGINT) FILTER (WHERE _ff_class(ff_label) IS NOT NULL AND NOT isnan(nextafter(_ff_number(ff_score), 0))), 0)::BIGINT AS n_scored,'
                            || array_to_string(list_transform(
                                ff_metrics,
                                lambda ff_name: CASE
                                    WHEN list_contains(ff_score_metrics, ff_name)
                                        THEN concat('
        ff_', ff_name, '(ff_label, ff_score, ff_weight, ff_count) AS ', ff_name, ',')
                                    ELSE ''
                                END
                            ), '')
                END, '
        _ff_sums(ff_label, ff_prediction, ff_weight, ff_count) AS ff_sums,
        _ff_group_marks(ff_label, ff_count) AS ff_label_marks,
        _ff_group_marks(ff_prediction, ff_count) AS ff_prediction_marks,
        count_if(', CASE
                    WHEN NOT (threshold IS NOT NULL) AND NOT (prediction IS NOT NULL) AND score IS NOT NULL
                        THEN 'NOT (CASE WHEN NOT isnan(nextafter(_ff_number(ff_score), 0)) THEN _ff_number(ff_score) END >= -0.0001001
    AND CASE WHEN NOT isnan(nextafter(_ff_number(ff_score), 0)) THEN _ff_number(ff_score) END <= 1.0001001)'
                    ELSE 'FALSE'
                END, ') AS ff_out_of_range
    FROM ff_rows
    GROUP BY ', ff_keys, '()
), ff_totals AS (
    SELECT *, [sum(ff_sums[1]) OVER (), sum(ff_sums[2]) OVER (), sum(ff_sums[3]) OVER (), sum(ff_sums[4]) OVER (), sum(ff_sums[5]) OVER (), sum(ff_sums[6]) OVER (), sum(ff_sums[7]) OVER (), sum(ff_sums[8]) OVER ()] AS ff_total,
        bit_or(ff_label_marks) OVER () AS ff_all_label_marks,
        bit_or(ff_prediction_marks) OVER () AS ff_all_prediction_marks,
        coalesce(sum(ff_out_of_range) OVER () > 0, FALSE) AS ff_lacks_threshold,
        ', CASE WHEN ci IS NOT NULL THEN concat('_ff_z(', _ff_quote_text(ci), ')') ELSE 'NULL' END, ' AS ff_z
    FROM ff_slices
), ff_intervals AS (
    SELECT *', array_to_string(list_transform(
                    ff_metrics,
                    lambda ff_name: CASE
                        WHEN ci IS NOT NULL AND ff_count_metrics[ff_name] IS NOT NULL
                            THEN concat(', _ff_', ff_count_metrics[ff_name], '_ci(ff_sums, ff_total, ff_z) AS ff_', ff_name, '_ci')
                        ELSE ''
                    END
                ), ''), '
    FROM ff_totals
)
SELECT ', ff_keys, 'n, unlabelled, unscored,
    CASE WHEN NOT ff_lacks_threshold THEN ff_sums[1] END::', CASE WHEN weight IS NULL THEN 'BIGINT' ELSE 'DOUBLE' END, ' AS tp,
    CASE WHEN NOT ff_lacks_threshold THEN ff_sums[2] END::', CASE WHEN weight IS NULL THEN 'BIGINT' ELSE 'DOUBLE' END, ' AS fp,
    CASE WHEN NOT ff_lacks_threshold THEN ff_sums[3] END::', CASE WHEN weight IS NULL THEN 'BIGINT' ELSE 'DOUBLE' END, ' AS tn,
    CASE WHEN NOT ff_lacks_threshold THEN ff_sums[4] END::', CASE WHEN weight IS NULL THEN 'BIGINT' ELSE 'DOUBLE' END, ' AS fn', CASE WHEN list_has_any(ff_metrics, ff_score_metrics) THEN ', n_scored' ELSE '' END
                    || array_to_string(list_transform(
                        ff_metrics,
                        lambda ff_name: CASE
                            WHEN ff_count_metrics[ff_name] IS NOT NULL
                                THEN concat(',
    ff_', ff_name, '_counts(ff_sums[1], ff_sums[2], ff_sums[3], ff_sums[4])::', CASE WHEN ff_name = 'support' AND weight IS NULL THEN 'BIGINT' ELSE 'DOUBLE' END, ' AS "', ff_name, '"', CASE
                                    WHEN ci IS NOT NULL
                                        THEN concat(', ff_', ff_name, '_ci[''low''] AS ', ff_name, '_low, ff_', ff_name, '_ci[''high''] AS ', ff_name, '_high')
                                END)
                            WHEN list_contains(ff_score_metrics, ff_name) AND NOT (ci IS NOT NULL) THEN concat(', ', ff_name)
                            ELSE concat(', error(', _ff_quote_text(concat('ff_evaluate has ', CASE WHEN list_contains(ff_score_metrics, ff_name) THEN 'no interval for' ELSE 'no metric' END, ' ', ff_name, '. It takes the metrics of the four cells, and without ci those of a label and a score. `fourfold metrics` lists them, and `fourfold sql` prints a query for any.')), ')')
                        END
                    ), ''), '
FROM ff_intervals
WHERE CASE
    WHEN ff_all_label_marks = 3
        THEN (''The labels hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.'')::BOOLEAN
    WHEN ff_all_prediction_marks = 3
        THEN (''The predictions hold both 0 and -1, so -1 could mean unknown: make it 0 or null first.'')::BOOLEAN
    WHEN ff_lacks_threshold AND ', list_has_any(ff_metrics, map_keys(ff_count_metrics)), '
        THEN (''The scores leave 0..1, so the default threshold means nothing. Give a threshold.'')::BOOLEAN
    ELSE n + unlabelled + unscored > 0 OR ', ff_keys = '', '
END
ORDER BY ', ff_keys, 'n')
            ELSE concat('SELECT error(', _ff_quote_text(concat('The key ', list_intersect(ff_key_names, list_concat(['n', 'unlabelled', 'unscored', 'tp', 'fp', 'tn', 'fn', 'n_scored'], ff_metrics))[1], ' is a column of the result. Rename it first.')), ')')
        END,
        array_to_string(list_transform(_ff_names("by"), lambda ff_name: concat(_ff_quote_name(trim(ff_name)), ', ')), ''),
        list_transform(_ff_names(metrics), lambda ff_name: replace(lower(trim(ff_name, ' ')), '.', '_')),
        MAP {'accuracy': 'accuracy', 'error_rate': 'error_rate', 'zero_one_loss': 'error_rate', 'hamming_loss': 'hamming_loss', 'precision': 'precision', 'ppv': 'precision', 'positive_predictive_value': 'precision', 'recall': 'recall', 'sensitivity': 'recall', 'tpr': 'recall', 'true_positive_rate': 'recall', 'f1': 'f1', 'f1_score': 'f1', 'dice': 'f1', 'specificity': 'specificity', 'tnr': 'specificity', 'true_negative_rate': 'specificity', 'npv': 'npv', 'negative_predictive_value': 'npv', 'fpr': 'fpr', 'false_positive_rate': 'fpr', 'fall_out': 'fpr', 'fnr': 'fnr', 'false_negative_rate': 'fnr', 'miss_rate': 'fnr', 'fdr': 'fdr', 'false_discovery_rate': 'fdr', 'false_omission_rate': 'false_omission_rate', 'balanced_accuracy': 'balanced_accuracy', 'mcc': 'mcc', 'matthews_corrcoef': 'mcc', 'phi': 'mcc', 'kappa': 'kappa', 'cohen_kappa': 'kappa', 'kappa_linear': 'kappa_linear', 'kappa_quadratic': 'kappa_quadratic', 'qwk': 'kappa_quadratic', 'jaccard': 'jaccard', 'iou': 'jaccard', 'threat_score': 'jaccard', 'informedness': 'informedness', 'youden_j': 'informedness', 'markedness': 'markedness', 'g_mean': 'g_mean', 'prevalence': 'prevalence', 'base_rate': 'prevalence', 'support': 'support', 'lift': 'lift', 'positive_likelihood_ratio': 'positive_likelihood_ratio', 'lr_plus': 'positive_likelihood_ratio', 'lr_positive': 'positive_likelihood_ratio', 'plr': 'positive_likelihood_ratio', 'negative_likelihood_ratio': 'negative_likelihood_ratio', 'lr_minus': 'negative_likelihood_ratio', 'lr_negative': 'negative_likelihood_ratio', 'nlr': 'negative_likelihood_ratio', 'diagnostic_odds_ratio': 'diagnostic_odds_ratio', 'dor': 'diagnostic_odds_ratio', 'f2': 'f2', 'f0_5': 'f0_5'},
        ['roc_auc', 'auc', 'auroc', 'roc_auc_ovo', 'hand_till', 'average_precision', 'ap', 'pr_auc', 'auprc', 'ks', 'gini', 'log_loss', 'cross_entropy', 'brier', 'brier_score'],
        list_transform(_ff_names("by"), lambda ff_name: lower(trim(ff_name, ' ')))
    ));
COMMENT ON MACRO TABLE ff_evaluate IS 'The table of `fourfold evaluate` for a binary task: n, unlabelled, unscored, the four cells and the metrics, for each combination of the keys in by. log names a table, a view or files, and the other arguments name its columns.';
