-- The four cells, precision, recall and F2 for each model version and country of the demo log.
SELECT
    model_version,
    country,
    ff_tp(label, prediction) AS tp,
    ff_fp(label, prediction) AS fp,
    ff_tn(label, prediction) AS tn,
    ff_fn(label, prediction) AS fn,
    ff_precision(label, prediction) AS precision,
    ff_recall(label, prediction) AS recall,
    ff_fbeta(label, prediction, 2) AS f2
FROM 'fourfold-demo/*/*.parquet'
GROUP BY ALL
ORDER BY model_version, country;
