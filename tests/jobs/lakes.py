"""A real Delta table and a real Iceberg table behind one interface, as the log or the labels of a `Project`.

Rows are those of `Project.make_rows`, with a text column `day` beside them. Filters are SQL that both libraries read.
"""

import shutil
from pathlib import Path
from urllib.parse import unquote

import polars as pl
import pyarrow.parquet as pq
import pytest

from tests import delta_tables
from tests.jobs.project import SCHEMA, day


def on_days(*numbers):
    return f"day IN ({', '.join(repr(str(day(number))) for number in numbers)})"


def to_frame(rows):
    if isinstance(rows, pl.DataFrame):
        return rows
    return pl.DataFrame(rows, SCHEMA).with_columns(day=pl.col("ts").dt.date().cast(pl.String))


class DeltaLake:
    def __init__(self, home, partition_by=("day",), like=(), name="predictions"):
        self._library = pytest.importorskip("deltalake")
        self.folder = home / "ml" / name
        self._partition_by, self._like = list(partition_by), to_frame(like).clear()
        self._create()

    def _create(self):
        options = {"partition_by": self._partition_by, "configuration": {"delta.enableDeletionVectors": "true"}}
        self._library.DeltaTable.create(self.folder, self._like.to_arrow().schema, **options)

    @property
    def table(self):
        return self._library.DeltaTable(self.folder)

    @property
    def version(self):
        return self.table.version()

    def read(self):
        return pl.DataFrame(self.table.scan().read_all()).to_dicts()

    def list_files(self):
        return {unquote(path) for path in pl.DataFrame(self.table.get_add_actions(flatten=False))["path"]}

    def append(self, rows):
        self._library.write_deltalake(self.folder, to_frame(rows).to_arrow(), mode="append")
        return rows

    def delete(self, where):
        self.table.delete(where)

    def mask(self, ids):
        """Delete rows by deletion vectors, in a commit for each file."""
        before = {row["id"] for row in self.read()}
        live = before - set(ids)
        actions = {unquote(add["path"]): add for add in delta_tables.read_actions(self.folder, "add")}
        for path in sorted(self.list_files()):
            own = pq.ParquetFile(self.folder / path).read(["id"])["id"].to_pylist()
            if before.intersection(own) - live:
                positions = [index for index, row_id in enumerate(own) if row_id not in live]
                delta_tables.delete_rows(self.folder, actions[path], positions, "i")

    def move_to_day(self, where, number):
        """An UPDATE of the period, and so of the partition."""
        values = {"day": f"'{day(number)}'", "ts": f"CAST('{day(number)} 00:00:00' AS TIMESTAMP)"}
        self.table.update(values, predicate=where)

    def merge(self, rows):
        merger = self.table.merge(to_frame(rows).to_arrow(), "s.id = t.id", source_alias="s", target_alias="t")
        merger.when_matched_update_all().when_not_matched_insert_all().execute()

    def overwrite(self, rows, where=None):
        self._library.write_deltalake(self.folder, to_frame(rows).to_arrow(), mode="overwrite", predicate=where)
        return rows

    def compact(self):
        self.table.optimize.compact()

    def restore(self, version):
        self.table.restore(version)

    def vacuum(self):
        self.table.vacuum(0, enforce_retention_duration=False, dry_run=False)

    def forget_history(self):
        """Leave a checkpoint and no commit before it."""
        self.table.alter.set_table_properties({"delta.logRetentionDuration": "interval 1 days"})
        self.table.create_checkpoint()
        for path in sorted((self.folder / "_delta_log").glob("*.json"))[:-1]:
            path.unlink()

    def drop_and_create(self):
        shutil.rmtree(self.folder)
        self._create()


class IcebergLake:
    def __init__(self, home, partition_by=("day",), like=(), name="predictions", **options):
        pytest.importorskip("pyiceberg")
        from tests.iceberg_tables import IcebergTable

        self._create = lambda: IcebergTable(home, to_frame(like).clear(), partition_by, name=name, **options)
        self.iceberg = self._create()
        self.folder = self.iceberg.folder

    @property
    def version(self):
        return self.iceberg.snapshot_id

    def read(self):
        return self.iceberg.read().to_dicts()

    def list_files(self, *, data_only=True):
        return {file.file_path for file in self.iceberg.list_files() if not (data_only and file.content)}

    def append(self, rows):
        self.iceberg.append(to_frame(rows))
        return rows

    def delete(self, where):
        self.iceberg.delete(where)

    def mask(self, ids):
        self.iceberg.delete_positions(pl.col("id").is_in(ids))

    def move_to_day(self, where, number):
        moved = pl.from_arrow(self.iceberg.table.scan(where).to_arrow())
        start = pl.lit(day(number)).cast(pl.Datetime("us"))
        if moved.height:
            self.iceberg.overwrite(moved.with_columns(day=pl.lit(str(day(number))), ts=start), where)

    def merge(self, rows):
        frame = to_frame(rows)
        self.iceberg.overwrite(frame, f"id IN ({', '.join(map(str, frame['id']))})")

    def overwrite(self, rows, where=None):
        self.iceberg.overwrite(to_frame(rows), where or "true")
        return rows

    def compact(self):
        self.iceberg.compact()

    def restore(self, version):
        self.iceberg.rollback(version)

    def vacuum(self):
        live = {Path(path).name for path in self.list_files(data_only=False)}
        for path in (self.folder / "data").rglob("*.parquet"):
            if path.name not in live:
                path.unlink()

    def forget_history(self):
        self.append([])
        self.iceberg.expire_snapshots()

    def drop_and_create(self):
        self.iceberg.catalog.drop_table(self.iceberg.table.name())
        shutil.rmtree(self.folder)
        self.iceberg = self._create()


LAKES = {"delta": DeltaLake, "iceberg": IcebergLake}
