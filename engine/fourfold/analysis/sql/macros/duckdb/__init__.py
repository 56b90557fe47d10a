"""The DuckDB macros. `sql/fourfold.sql` is their printed copy."""

import re

from fourfold.analysis.sql.macros.duckdb.cells import list_cell_macros
from fourfold.analysis.sql.macros.duckdb.classes import list_class_macros
from fourfold.analysis.sql.macros.duckdb.intervals import list_interval_macros
from fourfold.analysis.sql.macros.duckdb.label_free import list_label_free_macros
from fourfold.analysis.sql.macros.duckdb.rows import list_row_macros
from fourfold.analysis.sql.macros.duckdb.scores import list_score_macros
from fourfold.analysis.sql.macros.duckdb.table import list_table_macros
from fourfold.analysis.sql.macros.duckdb.writing import Macro
from fourfold.binding.labels import BOOLEAN_RULE

_HEADER = f"""\
-- Fourfold's metrics as macros for DuckDB 2. `fourfold sql --macros` prints this file: do not edit it.
--
--   .read fourfold.sql
--   SELECT country, ff_recall(label, prediction), ff_recall_ci(label, prediction), ff_roc_auc(label, score)
--   FROM 'logs/*/*.parquet' GROUP BY ALL;
--   FROM ff_evaluate('logs/*/*.parquet', by := ['country'], ci := 0.95);
--   SELECT function_name, parameters, comment FROM duckdb_functions() WHERE starts_with(function_name, 'ff_');
--
-- A label or a prediction is {BOOLEAN_RULE}. Rows where either is NULL, NaN or blank
-- are skipped. Any other value is an error, and so are 0 and -1 in the same column of one group.
-- `weight` is a sampling weight, and `count` is how many rows a row stands for. An undefined metric is NULL.
-- Macros whose names start with an underscore are internal.
"""

_NAME = re.compile(r"\b_?ff_\w*")
# SQL that may call a macro without naming it: it lists them, puts a query together, or opens a database with views.
_MAY_CALL_ANY = re.compile(
    r"duckdb_functions|pg_proc|\b(ff_evaluate|query|json_execute_serialized_sql|attach|import|read_duckdb)\b"
    r"|\.(duckdb|ddb|db)\b",
    re.IGNORECASE,
)


def list_macros() -> list[Macro]:
    """Every macro, after those that it calls."""
    return [
        *list_row_macros(),
        *list_cell_macros(),
        *list_interval_macros(),
        *list_label_free_macros(),
        *list_score_macros(),
        *list_class_macros(),
        *list_table_macros(),
    ]


def write_duckdb_macros(*, temporary: bool = False) -> str:
    """The statements that create every macro. Temporary macros last only as long as their connection."""
    return "\n".join([_HEADER, *(macro.write(temporary=temporary) for macro in list_macros())])


def write_macros_needed_by(query: str) -> str:
    """The statements that create, as temporary, the macros that a query may call. All of them take most of a second."""
    macros = list_macros()
    needed = set(_NAME.findall(query.lower()))
    if _MAY_CALL_ANY.search(query) or needed - {macro.name for macro in macros}:
        return write_duckdb_macros(temporary=True)
    statements = []
    for macro in reversed(macros):
        if macro.name in needed:
            statements.append(statement := macro.write(temporary=True))
            needed.update(_NAME.findall(statement))
    return "\n".join(reversed(statements))
