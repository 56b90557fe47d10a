"""What a database is to Fourfold: a read-only view of its tables as they were at one moment."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import NamedTuple

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.databases.names import TableName
from fourfold.inputs.source import SourceColumn
from fourfold.ir.sql.dialects import Dialect

# Rows that leave a database come so many at a time.
BATCH_ROWS = 1 << 16
# What stands for the times -infinity and infinity, which Python and Polars do not have.
FIRST_TIME, LAST_TIME = datetime(1000, 1, 1), datetime(9999, 1, 1)


class DatabaseError(FourfoldError):
    """A database could not be reached, or failed a query.

    Attributes:
        cause: The database's own words, which never hold a password.
        is_about_rows: Whether a value in the table is at fault, and not the connection or the server.
    """

    def __init__(self, database: str, cause: str, advice: str = "", *, is_about_rows: bool = False) -> None:
        super().__init__(f"Cannot read {database}: {cause}. {advice}".strip(), option="log")
        self.cause = cause
        self.is_about_rows = is_about_rows


class TableColumn(NamedTuple):
    """A column's type, and the SQL that reads it as that type."""

    stored: SourceColumn
    sql: str


class Database(ABC):
    """An open, read-only transaction. Closing it leaves a connection of the caller's as it was.

    Attributes:
        name: What messages call it.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._failure: DatabaseError | None = None

    @abstractmethod
    def list_tables(self) -> list[TableName]:
        """Its tables and views."""

    @abstractmethod
    def describe_table(self, table: TableName) -> dict[str, TableColumn]:
        """A table's columns, with the fields of a struct as `outer.inner`."""

    @abstractmethod
    def copy_columns(self, from_sql: str, columns: Mapping[str, TableColumn], target: str) -> list[str]:
        """Save some columns as the Parquet file `target`, in order. Return those that it holds as untyped text."""

    @abstractmethod
    def _end_transaction(self) -> None:
        """Roll back, and close the connection unless it is the caller's."""

    @abstractmethod
    def _explain_error(self, error: Exception) -> DatabaseError | None:
        """Our error for one of the driver's, or None for any other."""

    @contextmanager
    def translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            explained = self._explain_error(error)
            if explained is None:
                raise
            if not explained.is_about_rows:
                self._failure = self._failure or explained
            raise explained from None

    def close(self) -> None:
        """A time-out in an optional check may have been caught on the way, so it is raised again here."""
        self._end_transaction()
        if self._failure is not None:
            raise self._failure


class CountingDatabase(Database):
    """A database that runs Fourfold's queries, so that its rows need not leave it."""

    dialect: Dialect
    has_fast_grouping_sets: bool

    @abstractmethod
    def describe_query(self, from_sql: str) -> dict[str, TableColumn]:
        """`describe_table` of what can stand after FROM."""

    @abstractmethod
    def fetch(self, sql: str) -> pl.DataFrame:
        """Run a query whose result is small."""


def select_by_position(columns: Mapping[str, TableColumn]) -> str:
    """A select list that names the columns c0, c1 and so on, as every database and file format can."""
    return ", ".join(f"{column.sql} AS c{index}" for index, column in enumerate(columns.values()))
