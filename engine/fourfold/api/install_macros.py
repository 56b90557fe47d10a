"""`ff.install_macros`."""

from typing import TYPE_CHECKING

from fourfold.analysis.sql.macros.duckdb import write_duckdb_macros

if TYPE_CHECKING:
    import duckdb


def install_macros(connection: "duckdb.DuckDBPyConnection") -> None:
    """Give a DuckDB connection the macros `ff_precision`, `ff_fbeta_counts` and the rest.

    Args:
        connection: An open connection. The macros last until it closes, and nothing is written to its database.

    Example:
        >>> connection = duckdb.connect()
        >>> ff.install_macros(connection)
        >>> connection.sql("SELECT ff_precision(label, prediction) FROM 'test.csv'")
    """
    connection.execute(write_duckdb_macros(temporary=True))
