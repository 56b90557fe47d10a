"""A store that read a table's partitions as it reads a folder's keeps taking runs."""

from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

import fourfold as ff
from tests.samples import with_cells, write

deltalake = pytest.importorskip("deltalake")

PARTITIONS = {
    "text": "9",
    "flag": True,
    "price": Decimal("1.50"),
    "ratio": 0.5,
    "hour": datetime(2026, 1, 1, 9, tzinfo=UTC),
}


def test_a_store_with_keys_of_other_types_keeps_taking_runs(tmp_path, monkeypatch):
    def append(day):
        rows = with_cells(1, 0, 0, 0).with_columns(day=date(2026, 1, day), user=1)
        rows = rows.with_columns(pl.lit(value).alias(name) for name, value in PARTITIONS.items())
        deltalake.write_deltalake(tmp_path / "t", rows, partition_by=list(PARTITIONS), mode="append")

    job = write(
        tmp_path / "job.toml",
        f'log = "t"\nstore = "store"\nperiod = "day"\nby = {list(PARTITIONS)}\ncluster = "user"\n',
    )
    append(1)
    with monkeypatch.context() as patch:  # As it was when the store was made.
        patch.setattr(
            "fourfold.inputs.files.LogFile.untyped_partitions",
            property(lambda file: {*file.partition}, lambda *_: None),
        )
        ff.run(job)
    assert ff.evaluate(tmp_path / "store", by="text,flag,ratio").row(0)[:3] == (9, "true", "0.5")
    for day in (1, 2):
        append(day)
        ff.run(job)
    result = ff.evaluate(tmp_path / "store", by=list(PARTITIONS))
    assert result.select(*PARTITIONS, "n").rows() == [("9", "true", "1.50", "0.5", "2026-01-01 09:00:00+00:00", 3)]
