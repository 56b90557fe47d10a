"""Opening a database's table as a log: in place, or as a copy of the columns that a call needs."""

import os
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.databases.base import CountingDatabase, Database, TableColumn
from fourfold.inputs.databases.location import DatabaseLocation, is_postgres_address, locate_database
from fourfold.inputs.databases.names import TableName, find_table
from fourfold.inputs.databases.source import DatabaseSource, build_relation
from fourfold.inputs.dataframes import select_columns
from fourfold.inputs.log import Log
from fourfold.inputs.opening import DerivedLog, FileFilter, infer_engine, list_log_items, read_scratch_file
from fourfold.inputs.source import Source
from fourfold.ir.expressions import Expr
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.progress import report_progress


@dataclass(frozen=True)
class DatabaseTable(DerivedLog):
    """A table that is yet to be opened.

    Attributes:
        name: As the user gave it, or None for the database's only table.
        option: The option that names it.
        needs_rows: Whether the call must have the rows on this machine, whatever the engine.
        row_filter: Gives a condition that spares reading some rows, where the database can apply it.
        max_rows: Where the rows are copied, how many at most.
        database: The open database to find it in, where another table of the call has opened that.
    """

    location: DatabaseLocation
    name: str | None
    option: str = "table"
    needs_rows: bool = False
    row_filter: Callable[[Log], Expr] | None = None
    max_rows: int | None = None
    database: Database | None = None

    def as_copy(self) -> Self:
        return replace(self, needs_rows=True)

    def beside(self, log: Log) -> Self:
        """The table, to be joined to an open log: in the same transaction if that log stays in its database."""
        source = log.sources[0]
        return replace(self, database=source.database) if isinstance(source, DatabaseSource) else self.as_copy()

    def find_name(self, settings: Settings) -> TableName:
        """What the database itself calls the table."""
        with Log(settings) as log:
            return self._find_in(self._connect(log))

    def _find_in(self, database: Database) -> TableName:
        return find_table(self.name, database.list_tables(), database.name, self.option)

    def open(self, settings: Settings, column_filter: ColumnFilter, file_filter: FileFilter) -> Log:
        with ExitStack() as close_on_error:
            log = close_on_error.enter_context(Log(infer_engine(settings), column_filter=column_filter))
            database = self.database or self._connect(log)
            table = self._find_in(database)
            origin = f"the table {table.text} of {database.name}"
            columns = database.describe_table(table)
            if not columns:
                raise FourfoldError(f"There are no columns in {origin}.", option=self.option)
            log.unread.extend(columns)
            from_sql = table.sql
            if isinstance(database, CountingDatabase):
                source = self._open_source(log, database, from_sql, columns, origin)
                from_sql = source.from_sql
            if self._is_counted_in_place(log.settings):
                log.sources.append(source)
            else:
                if self.max_rows is not None:
                    from_sql = f"{from_sql} LIMIT {self.max_rows}"
                log.sources.append(_copy_rows(log, database, from_sql, columns, origin))
                log.cleanup.close()  # A writer need not wait for the counting.
            close_on_error.pop_all()
        return log

    def _open_source(
        self, log: Log, database: CountingDatabase, from_sql: str, columns: Mapping[str, TableColumn], origin: str
    ) -> DatabaseSource:
        """The rows that pass `row_filter`, in place."""
        stored = {name: each.stored for name, each in columns.items()}
        relation = build_relation(from_sql, columns)
        source = DatabaseSource(stored, table=relation, name=origin, database=database, scratch=log.scratch)
        if self.row_filter is None:
            return source
        return source.where(self.row_filter(log.with_sources([source], unread=log.unread)))

    def _connect(self, log: Log) -> Database:
        database: Database
        match self.location.kind:
            case "duckdb":
                from fourfold.inputs.databases.duckdb_database import DuckDBDatabase

                database = DuckDBDatabase(self.location, log)
            case "postgres":
                from fourfold.inputs.databases.postgres_database import PostgresDatabase

                database = PostgresDatabase(self.location)
            case "sqlite":
                from fourfold.inputs.databases.sqlite_database import SQLiteDatabase

                database = SQLiteDatabase(self.location)
        log.cleanup.callback(database.close)
        return database

    def _is_counted_in_place(self, settings: Settings) -> bool:
        kind = self.location.kind
        if kind == "sqlite" or self.needs_rows or settings.engine not in ("auto", kind):
            return False
        labels = settings.labels
        if labels is not None and not (isinstance(labels, DatabaseTable) and labels.location == self.location):
            note(f"The labels are not in {self.location.name}, so its rows are copied to this machine to be joined.")
            return False
        if kind == "postgres" and settings.memory and self.database is None:
            note(f"{format_option('memory')} has no effect on PostgreSQL, whose own work_mem applies.")
        return True


def _copy_rows(log: Log, database: Database, from_sql: str, columns: Mapping[str, TableColumn], origin: str) -> Source:
    report_progress("Copying rows")
    names = select_columns(list(columns), log.column_filter)
    path = log.scratch.new_path()
    untyped = database.copy_columns(from_sql, {name: columns[name] for name in names}, path)
    copy = read_scratch_file(path).with_column_names(names)
    stored = {name: replace(copy.columns[name], kind="untyped_text") for name in untyped}
    files = [replace(file, path=origin) for file in copy.files]  # So that messages name the table.
    return replace(copy.with_files(files), columns={**copy.columns, **stored}, copied_parts=())


def find_database(log: LogInput) -> DatabaseLocation | None:
    """The database that was given as a log, if one was. It must be the whole of the log."""
    items = list_log_items(log)
    # A list may have thousands of files. One that is a database is refused when it is opened.
    candidates = items if len(items) == 1 else filter(_may_be_server_or_connection, items)
    location = next(filter(None, map(locate_database, candidates)), None)
    if location is not None and len(items) > 1:
        raise FourfoldError(
            f"{location.name} is a database, which cannot be read together with other logs. Give it alone; in Python, "
            "the tallies of several add.",
            option="log",
        )
    return location


def _may_be_server_or_connection(item: object) -> bool:
    return is_postgres_address(item) if isinstance(item, str) else not isinstance(item, os.PathLike)
