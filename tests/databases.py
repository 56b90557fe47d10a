"""Real databases that hold a test's frames as tables."""

import sqlite3
from contextlib import closing

import duckdb
import polars as pl

_POSTGRES_TYPES = {
    pl.String: "text",
    pl.Int8: "smallint",
    pl.Int16: "smallint",
    pl.Int32: "integer",
    pl.Int64: "bigint",
    pl.Float64: "float8",
    pl.Float32: "real",
    pl.Boolean: "boolean",
    pl.Date: "date",
    pl.UInt8: "smallint",
    pl.Float16: "real",
    pl.Decimal: "numeric",
    pl.Categorical: "varchar",
    pl.Binary: "bytea",
}


def quote(name):
    return '"' + name.replace('"', '""') + '"'


def name_postgres_type(dtype):
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    return f"{name_postgres_type(dtype.inner)}[]" if isinstance(dtype, pl.List) else _POSTGRES_TYPES[type(dtype)]


class Postgres:
    """A server's database. `log` is what Fourfold is given, and a table's name is written as in SQL."""

    def __init__(self, connection):
        self.connection = connection
        self.log = f"postgresql://{connection.info.user}@127.0.0.1:{connection.info.port}/{connection.info.dbname}"

    def execute(self, sql):
        self.connection.execute(sql)

    def create(self, name, frame):
        columns = ", ".join(f"{quote(column)} {name_postgres_type(dtype)}" for column, dtype in frame.schema.items())
        self.execute(f"DROP TABLE IF EXISTS {name} CASCADE; CREATE TABLE {name} ({columns})")
        self.insert(name, frame)
        self.execute(f"ANALYZE {name}")
        return name

    def insert(self, name, frame):
        with self.connection.cursor().copy(f"COPY {name} FROM STDIN") as copy:
            for row in frame.rows():
                copy.write_row(row)


class DuckDBFile:
    """It is closed between calls, as a writer leaves it."""

    def __init__(self, path):
        self.log = str(path)

    def execute(self, sql, frame=None):
        with duckdb.connect(self.log) as connection:
            if frame is not None:
                connection.register("frame", frame.to_arrow())
            connection.execute(sql)

    def create(self, name, frame):
        self.execute(f"CREATE OR REPLACE TABLE {name} AS FROM frame", frame)
        return name

    def insert(self, name, frame):
        self.execute(f"INSERT INTO {name} FROM frame", frame)


class SQLiteFile:
    """Times are text, as Python's own driver and pandas write them."""

    def __init__(self, path):
        self.log = str(path)

    def execute(self, sql):
        with closing(sqlite3.connect(self.log)) as connection:
            connection.executescript(sql)

    def create(self, name, frame):
        columns = ", ".join(f"{quote(column)} {name_postgres_type(dtype)}" for column, dtype in frame.schema.items())
        self.execute(f"DROP TABLE IF EXISTS {name}; CREATE TABLE {name} ({columns})")
        self.insert(name, frame)
        return name

    def insert(self, name, frame):
        rows = frame.with_columns(pl.selectors.temporal().cast(pl.String)).rows()
        with closing(sqlite3.connect(self.log)) as connection, connection:
            connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * frame.width)})", rows)
