"""Table formats. Their folders keep overwritten files too, so only the table's own log says which ones count."""

import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote

import polars as pl

from fourfold.errors import FourfoldError, first_line, import_extra, listing
from fourfold.inputs.file_systems.local import Folders, is_url

DELTA_LOG = "_delta_log"
# The folders that give a table away.
SIGNS = (DELTA_LOG, ".hoodie", "metadata")

_ICEBERG_FILES = (".metadata.json", ".metadata.json.gz")
# Reader features that leave a live file's rows and column names as they are, or that are checked one by one.
_HARMLESS = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_WITH_SPARK = "Pass it as a Spark DataFrame or table name, with --engine spark"


class LiveFile(NamedTuple):
    """`path` is relative to the table."""

    path: str
    size: int
    version: str
    partition: Mapping[str, str | None]


def is_delta(folders: Folders, folder: str) -> bool:
    """Whether a folder is a Delta table. Any other kind of table is refused."""
    delta, hudi, iceberg = (os.path.join(folder, sign) for sign in SIGNS)
    if folders.is_folder(delta):
        return True
    kind = "a Hudi" if folders.is_folder(hudi) else None
    if folders.is_folder(iceberg) and any(entry.name.endswith(_ICEBERG_FILES) for entry in folders.entries(iceberg)):
        kind = "an Iceberg"
    if kind:
        raise FourfoldError(
            f"{folder or '.'} is {kind} table, which Fourfold cannot read: as plain Parquet its overwritten and "
            f"deleted rows would count too. {_WITH_SPARK}, or pass its rows as Arrow data."
        )
    return False


def _refuse_features(table: Any, folder: str) -> None:
    features, settings = set(table.protocol().reader_features or ()), table.metadata().configuration
    if settings.get("delta.columnMapping.mode", "none").lower() != "none":
        reason = "uses column mapping, so its files do not hold the columns' names"
    elif unknown := features - _HARMLESS:
        reason = f"needs the reader features {listing(sorted(unknown))}"
    elif "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
        raise FourfoldError(
            f"The Delta table {folder} has deletion vectors, so its files still hold deleted rows. "
            f"{_WITH_SPARK}, or run REORG TABLE ... APPLY (PURGE) first."
        )
    else:
        return
    raise FourfoldError(f"The Delta table {folder} {reason}. {_WITH_SPARK}.")


def _as_written(name: str, dtype: pl.DataType) -> pl.Expr:
    value = pl.col(f"^{pl.escape_regex(f'partition.{name}')}$")
    if isinstance(dtype, pl.Datetime):
        return value.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + "%:z" * bool(dtype.time_zone))
    return value.cast(pl.String).replace("", None)


def live_files(folders: Folders, folder: str) -> Iterator[LiveFile]:
    """The files of a Delta table's latest version."""
    deltalake = import_extra("deltalake", "delta", f"The Delta table {folder or '.'}")
    place = folder if is_url(folder) else os.path.abspath(folder)
    try:
        table = deltalake.DeltaTable(place, storage_options=folders.options(folder) or None)
        _refuse_features(table, folder or ".")
        names, added = table.metadata().partition_columns, pl.DataFrame(table.get_add_actions(flatten=True))
    except FourfoldError:
        raise
    except Exception as error:  # Its errors share no class.
        from fourfold.inputs.file_systems.remote import without_secrets

        detail = without_secrets(first_line(error))
        raise FourfoldError(f"Cannot read the log of the Delta table {folder}: {detail}. {_WITH_SPARK}.") from None
    if added.is_empty():
        return
    values = [_as_written(name, added.schema[f"partition.{name}"]) for name in names]
    for path, size, time, *partition in (
        added.select("path", "size_bytes", "modification_time", *values).sort("path").rows()
    ):
        if is_url(path) or path.startswith(("/", "file:")):
            raise FourfoldError(
                f"The Delta table {folder} is a shallow clone, whose files are elsewhere. {_WITH_SPARK}."
            )
        yield LiveFile(unquote(path), size, str(time * 10**6), dict(zip(names, partition, strict=True)))
