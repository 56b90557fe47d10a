"""The kinds of database that Fourfold reads, and how a file shows that it is one."""

from typing import Literal, TypeAlias

DatabaseKind: TypeAlias = Literal["duckdb", "postgres", "sqlite"]

PRODUCT_NAMES = {"duckdb": "DuckDB", "postgres": "PostgreSQL", "sqlite": "SQLite"}


def detect_database_file(header: bytes) -> DatabaseKind | None:
    if header.startswith(b"SQLite format 3\0"):
        return "sqlite"
    # A checksum comes first. The format's version follows, as a small number in eight bytes.
    return "duckdb" if header[8:12] == b"DUCK" and header[14:16] == b"\0\0" else None
