"""The table formats that Fourfold knows, and which of them a folder or a name belongs to."""

from collections.abc import Collection, Sequence

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import Entry, FileSystem, join_path
from fourfold.inputs.tables.base import TableFormat, TableSnapshot, suggest_spark
from fourfold.inputs.tables.databricks import find_uncommitted
from fourfold.inputs.tables.delta import DeltaFormat
from fourfold.inputs.tables.iceberg import IcebergFormat
from fourfold.inputs.tables.spark_stream import SparkStreamFormat


class _HudiFormat(TableFormat):
    """It is recognised so that it is not read as plain Parquet."""

    metadata_folder = ".hoodie"

    def is_table(self, file_system: FileSystem, folder: str) -> bool:
        return file_system.is_folder(join_path(folder, self.metadata_folder))

    def open_folder(self, file_system: FileSystem, folder: str) -> TableSnapshot:
        raise FourfoldError(
            f"{folder or '.'} is a Hudi table, which Fourfold cannot read: as plain Parquet its overwritten and "
            f"deleted rows would count too. {suggest_spark()}, or pass its rows as Arrow data.",
            file=folder or ".",
        )


# A folder with the logs of several formats is read by the first.
FORMATS: tuple[TableFormat, ...] = (DeltaFormat(), IcebergFormat(), SparkStreamFormat(), _HudiFormat())
# A folder that holds none of these is not a table.
METADATA_FOLDERS = frozenset(each.metadata_folder for each in FORMATS)


def open_table_folder(file_system: FileSystem, folder: str) -> TableSnapshot | None:
    """Open a folder if it is a table."""
    for table_format in FORMATS:
        if table_format.is_table(file_system, folder):
            return table_format.open_folder(file_system, folder)
    return None


def open_table_name(name: str) -> TableSnapshot | None:
    """Open a table that is named other than by its folder. Return None for any other path."""
    for table_format in FORMATS:
        if (snapshot := table_format.open_name(name)) is not None:
            return snapshot
    return None


def find_uncommitted_files(
    file_system: FileSystem, folder: str, entries: Sequence[Entry] | None = None
) -> Collection[str]:
    """Return the names of the files directly in a plain folder that its writer's markers say are no part of the log."""
    return find_uncommitted(file_system.list_folder(folder) if entries is None else entries)
