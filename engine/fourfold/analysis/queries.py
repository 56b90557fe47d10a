"""`query`: SQL in DuckDB, with the macros loaded."""

from typing import TYPE_CHECKING

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.formulas.macros import macros_sql

if TYPE_CHECKING:
    import duckdb


def install_macros(connection: "duckdb.DuckDBPyConnection") -> None:
    """Give a DuckDB connection `ff_precision`, `ff_fbeta_counts` and the rest, for as long as it is open."""
    connection.execute(macros_sql().replace("CREATE OR REPLACE MACRO", "CREATE OR REPLACE TEMP MACRO"))


def query(sql: str) -> pl.DataFrame:
    """The result of the last statement. Timestamps are cut in UTC, whatever the machine's zone."""
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
        install_macros(connection)
        try:
            relation = connection.sql(sql)
            return pl.DataFrame() if relation is None else relation.pl()
        except duckdb.InterruptException as error:
            raise KeyboardInterrupt from error
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise FourfoldError(f"The SQL failed. {error}") from error
