"""Recognizing a database among a call's arguments: a file, a URL or an open connection."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.inputs.database_kinds import PRODUCT_NAMES, DatabaseKind, detect_database_file
from fourfold.inputs.dataframes import get_library

# As SQLAlchemy and JDBC write them too: postgresql+psycopg://, jdbc:postgresql://.
_POSTGRES_SCHEME = re.compile(r"(jdbc:)?postgres(ql)?(\+\w+)?://", re.IGNORECASE)
# libpq's other form, such as "host=db dbname=models".
_POSTGRES_KEYWORDS = re.compile(r"\s*(host|hostaddr|port|dbname|user|password|service)\s*=.*\s\w+\s*=", re.DOTALL)
# A fourth slash starts an absolute path.
_FILE_SCHEME = re.compile(r"(duckdb|sqlite3?)(\+\w+)?:///", re.IGNORECASE)
_HEADER_BYTES = 16
_KINDS_BY_LIBRARY: dict[str, DatabaseKind] = {"duckdb": "duckdb", "psycopg": "postgres", "sqlite3": "sqlite"}


@dataclass(frozen=True)
class DatabaseLocation:
    """Where a database is.

    Attributes:
        name: What messages, reports and stores call it. It holds no password.
        target: A file's path, what libpq connects with, or the caller's connection.
    """

    kind: DatabaseKind
    name: str
    target: Any = field(repr=False)

    @property
    def is_open_connection(self) -> bool:
        return not isinstance(self.target, str)


def locate_database(value: object) -> DatabaseLocation | None:
    """The database that a value names or is connected to, or None if it is anything else."""
    if not isinstance(value, str | os.PathLike):
        return _locate_connection(value)
    text = os.fsdecode(value)
    if is_postgres_address(text):
        from fourfold.inputs.databases.postgres_address import parse_address

        address = _POSTGRES_SCHEME.sub("postgresql://", strip_quotes(text), count=1)
        return DatabaseLocation("postgres", parse_address(address), address)
    path = os.path.expanduser(strip_file_scheme(text))
    kind = _read_file_kind(path)
    if kind is None and _FILE_SCHEME.match(text):
        raise FourfoldError(f"There is no DuckDB or SQLite database at {path}. Check the path.", file=path)
    return None if kind is None else DatabaseLocation(kind, path, path)


def is_postgres_address(text: str) -> bool:
    """This includes a faulty one, which must not be shown in a message about a missing file."""
    if _POSTGRES_SCHEME.search(text):
        return True
    return bool(_POSTGRES_KEYWORDS.match(strip_quotes(text))) and not os.path.exists(text)


def strip_quotes(address: str) -> str:
    """Docker's --env-file leaves them in a variable."""
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", address.strip())


def strip_file_scheme(text: str) -> str:
    """The path in a URL such as sqlite:///logs.db. Any other text stays as it is."""
    scheme = _FILE_SCHEME.match(text)
    return text[scheme.end() :] if scheme else text


def _read_file_kind(path: str) -> DatabaseKind | None:
    if not os.path.isfile(path) or not os.access(path, os.R_OK):  # Reading a pipe would use up its first bytes.
        return None
    with open(path, "rb") as file:
        return detect_database_file(file.read(_HEADER_BYTES))


def _locate_connection(value: Any) -> DatabaseLocation | None:
    # An application may have a subclass of its driver's connection.
    for base in type(value).__mro__:
        library = base.__module__.partition(".")[0].lstrip("_")
        if library in _KINDS_BY_LIBRARY and base.__name__ in ("Connection", "DuckDBPyConnection"):
            kind = _KINDS_BY_LIBRARY[library]
            return DatabaseLocation(kind, f"the {PRODUCT_NAMES[kind]} connection", value)
    if get_library(value) == "sqlalchemy" and type(value).__name__ == "Connection" and not value.closed:
        return _locate_connection(value.connection.driver_connection)
    if type(value).__name__.lower().endswith(("connection", "engine", "session", "cursor")):
        raise FourfoldError(
            f"A log cannot be a {type(value).__name__} of {get_library(value)}. Give an open connection of duckdb, "
            "sqlite3 or psycopg 3, one of SQLAlchemy over those, or the database's path or URL.",
            option="log",
        )
    return None
