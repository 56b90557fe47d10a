-- The share of fraud that each model version of the demo log catches: of the cases, and of the money.
SELECT
    model_version,
    ff_tp(label, prediction, weight := amount) AS money_caught,
    ff_fn(label, prediction, weight := amount) AS money_missed,
    ff_recall(label, prediction) AS recall_of_cases,
    ff_recall(label, prediction, weight := amount) AS recall_of_money
FROM 'fourfold-demo/*/*.parquet'
GROUP BY ALL
ORDER BY model_version;
