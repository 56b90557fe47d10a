"""From a call's `log`, `table`, `labels` and `label_table` to the tables that it reads.

Past this point no code sees a database's URL, which may hold a password.
"""

from dataclasses import replace

from fourfold.binding.added_columns import LogWithColumns
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.databases.location import DatabaseLocation
from fourfold.inputs.databases.table import DatabaseTable, find_database
from fourfold.inputs.files import find_files
from fourfold.inputs.opening import get_paths
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput


def locate_tables(log: LogInput, settings: Settings, option: str = "table") -> tuple[LogInput, Settings]:
    """Return the log, and the settings with their labels, each as a `DatabaseTable` if it is in a database."""
    location = locate_log(log)
    settings = replace(settings, labels=_locate_labels(settings, location))
    if location is None:
        if settings.table is not None:
            find_files(get_paths(log) or ())  # A mistyped path has a better error.
            raise _no_database_error(option, "the log" if option == "table" else format_option("reference"))
        return log, settings
    table = DatabaseTable(location, settings.table, option)
    if isinstance(log, LogWithColumns):  # Polars expressions run on this machine.
        return replace(log, log=table.as_copy()), settings
    return table, settings


def locate_log(log: LogInput) -> DatabaseLocation | None:
    return find_database(log.log if isinstance(log, LogWithColumns) else log)


def _locate_labels(settings: Settings, log_location: DatabaseLocation | None) -> LogInput:
    """`label_table` alone names a table of the log's own database."""
    if settings.labels is None and settings.label_table is None:
        return None
    location = log_location if settings.labels is None else find_database(settings.labels)
    if location is not None:
        return DatabaseTable(location, settings.label_table, "label_table")
    if settings.label_table is not None:
        raise _no_database_error("label_table", "the log" if settings.labels is None else format_option("labels"))
    return settings.labels


def _no_database_error(option: str, subject: str) -> FourfoldError:
    return FourfoldError(
        f"{format_option(option)} names a table of a DuckDB file, a SQLite file or a postgresql:// URL, and {subject} "
        "is none of those. A table of Spark, Delta or Iceberg is given in the log's own place.",
        option=option,
    )
