-- F1 over the seven days up to each period, from a store of days.
--
--   fourfold query --store store/ sql/rolling_f1.sql
--
-- Cells add and metrics do not, so the window sums the cells and F1 comes last. RANGE counts days rather than rows, so
-- a day with no predictions does not stretch the window. In plain DuckDB, read 'store/counts/*.parquet' in place of
-- `counts`, after `.read sql/fourfold.sql`.
WITH days AS (
    SELECT period, sum(tp) AS tp, sum(fp) AS fp, sum(tn) AS tn, sum(fn) AS fn
    FROM counts
    WHERE period IS NOT NULL
    GROUP BY period
),
weeks AS (
    SELECT
        period,
        count(*) OVER week AS days,
        sum(tp) OVER week AS tp,
        sum(fp) OVER week AS fp,
        sum(tn) OVER week AS tn,
        sum(fn) OVER week AS fn
    FROM days
    WINDOW week AS (ORDER BY period RANGE BETWEEN INTERVAL 6 DAYS PRECEDING AND CURRENT ROW)
)
SELECT period, days, ff_f1_counts(tp, fp, tn, fn) AS f1_7d
FROM weeks
ORDER BY period;
