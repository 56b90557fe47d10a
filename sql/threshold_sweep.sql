-- What each model version of the demo log would catch, and how much it would flag, at five thresholds.
WITH flagged AS (
    SELECT model_version, threshold, label, ff_flag(score, threshold) AS flag
    FROM 'fourfold-demo/*/*.parquet', (VALUES (0.1), (0.3), (0.5), (0.7), (0.9)) AS thresholds(threshold)
)
SELECT
    model_version,
    threshold,
    ff_precision(label, flag) AS precision,
    ff_recall(label, flag) AS recall,
    ff_flag_rate(flag) AS flag_rate
FROM flagged
GROUP BY ALL
ORDER BY model_version, threshold;
