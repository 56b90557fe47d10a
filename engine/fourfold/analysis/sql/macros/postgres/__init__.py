"""The PostgreSQL functions and aggregates, which have the names of the DuckDB macros."""

from fourfold.analysis.sql.macros.postgres.cells import CELL_KINDS, write_cell_functions
from fourfold.analysis.sql.macros.postgres.classes import CLASS_KIND, write_class_functions
from fourfold.analysis.sql.macros.postgres.ranking import RANKING_KIND, write_ranking_functions
from fourfold.analysis.sql.macros.postgres.rows import write_row_functions
from fourfold.analysis.sql.macros.postgres.sums import SUM_KINDS, write_sum_functions
from fourfold.binding.labels import BOOLEAN_RULE

_HEADER = f"""\
-- Fourfold's metrics as functions and aggregates for PostgreSQL. `fourfold sql --macros --dialect postgres` prints
-- this file: do not edit it. It creates them in the first schema of the search path, and may be run again.
--
--   psql --single-transaction --set ON_ERROR_STOP=1 --quiet --file fourfold.sql
--   SELECT country, ff_recall(label, prediction), (ff_recall_ci(label, prediction)).*,
--       ff_roc_auc(ff_scored(label, score))
--   FROM predictions GROUP BY country;
--
-- A label or a prediction is {BOOLEAN_RULE}. Rows where either is NULL, NaN or blank
-- are skipped. Any other value is an error, and so are 0 and -1 in the same column of one group.
-- An aggregate's last arguments may be a sampling weight, and then how many rows a row stands for.
-- An undefined metric is NULL. Names that start with an underscore are internal.
"""


def write_postgres_functions() -> str:
    """The statements that create every function and aggregate."""
    statements = [
        *write_row_functions(),
        *write_cell_functions(),
        *write_sum_functions(),
        *write_ranking_functions(),
        *write_class_functions(),
    ]
    cleanup = [kind.write_cleanup() for kind in (*CELL_KINDS, *SUM_KINDS, RANKING_KIND, CLASS_KIND)]
    return "\n".join([_HEADER, *statements, *cleanup]) + "\n"
