"""The DuckDB macros, generated from the catalogue. `sql/fourfold.sql` is their printed copy."""

from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.catalogue.count_metrics import fbeta
from fourfold.formulas.columns import CELLS
from fourfold.formulas.metric import Cells
from fourfold.ir.expressions import Formula, column
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import ExpressionWriter

_PREAMBLE = """\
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
"""
_WEIGHTS = "weight := 1, count := 1"
_PASSED_ON = "label, prediction, weight := weight, count := count"


def _cell_macros(name: str, actual: bool, flagged: bool) -> str:
    cell = f"{'' if actual else 'NOT '}ff_class(label) AND {'' if flagged else 'NOT '}ff_class(prediction)"
    total = "coalesce(sum({}) FILTER (WHERE " + cell + "), 0)"
    # The first form is the one that a call with no weight matches, so plain counts are integers.
    return (
        f"CREATE OR REPLACE MACRO ff_{name}\n"
        f'    (label, prediction, weight "NULL" := NULL, count := 1) AS\n'
        f"        CAST({total.format('ff_row_weight(1, count)')} AS BIGINT),\n"
        f"    (label, prediction, weight, count := 1) AS\n"
        f"        {total.format('ff_row_weight(weight, count)')};\n"
    )


def _metric_macros(name: str, formula: Formula, extra: str = "") -> str:
    floats = {cell: f"CAST({cell} AS DOUBLE)" for cell in CELLS} | {"beta": "ff_beta_squared(beta)"}
    cells = ",\n    ".join(f"ff_{cell}({_PASSED_ON})" for cell in CELLS)
    return (
        f"CREATE OR REPLACE MACRO ff_{name}_counts(tp, fp, tn, fn{extra}) AS\n"
        f"    {ExpressionWriter(DUCKDB, floats).formula(formula)};\n"
        f"CREATE OR REPLACE MACRO ff_{name}(label, prediction{extra}, {_WEIGHTS}) AS ff_{name}_counts(\n"
        f"    {cells}{extra});\n"
    )


def _alias_macros(alias: str, name: str) -> str:
    return (
        f"CREATE OR REPLACE MACRO ff_{alias}_counts(tp, fp, tn, fn) AS ff_{name}_counts(tp, fp, tn, fn);\n"
        f"CREATE OR REPLACE MACRO ff_{alias}(label, prediction, {_WEIGHTS}) AS\n    ff_{name}({_PASSED_ON});\n"
    )


def macros_sql() -> str:
    sides = ((True, True), (False, True), (False, False), (True, False))
    parts = [_PREAMBLE, *(_cell_macros(name, *side) for name, side in zip(CELLS, sides, strict=True))]
    parts.append(_metric_macros("fbeta", fbeta(Cells.named(), column("beta")), ", beta"))
    for metric in CATALOGUE.values():
        if metric.family == "count":
            aliases = "".join(_alias_macros(alias, metric.name) for alias in metric.aliases)
            parts.append(_metric_macros(metric.name, metric.formula(Cells.named())) + aliases)
    return "\n".join(parts)
