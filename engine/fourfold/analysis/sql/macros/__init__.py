"""Metrics as macros, generated from the catalogue and the rules in fourfold.binding. Each target has a folder."""

from fourfold.analysis.sql.macros.duckdb import write_duckdb_macros
from fourfold.analysis.sql.macros.postgres import write_postgres_functions
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ir.sql.dialects import DIALECTS
from fourfold.options.checks import one_of


def write_macros(dialect: str = "duckdb") -> str:
    """The statements that give a database every macro."""
    match one_of(DIALECTS)("dialect", dialect):
        case "duckdb":
            return write_duckdb_macros()
        case "postgres":
            return write_postgres_functions()
    raise FourfoldError(
        f"There are macros for duckdb and postgres. Spark's SQL cannot define an aggregate, so print a whole query "
        f"with {format_option('table', 'NAME')}.",
        option="dialect",
        value=dialect,
    )
