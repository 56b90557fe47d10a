"""A job in a folder, with logs made of plain rows and expected counts worked out in plain Python."""

import json
import os
import random
import re
import shutil
from collections import Counter
from datetime import date, datetime, timedelta
from itertools import count

import polars as pl

import fourfold as ff

SCHEMA = {"id": pl.Int64, "ts": pl.Datetime("us"), "country": pl.String, "label": pl.Boolean, "score": pl.Float64}
COLUMNS = ("tp", "fp", "tn", "fn", "unlabelled")
JOB = {"log": "logs/", "store": "store/", "period": "ts:day", "by": ["country"]}
LABELS = '[labels]\nlog = "labels/"\nid = "id"\n'
COUNT_FILES = re.compile(r"counts/|tallies/(?!history|verdicts|.*\.gates\.)")

# By the label and the prediction.
CELL_NAMES = {(True, True): "tp", (False, True): "fp", (False, False): "tn", (True, False): "fn"}


def day(number):
    """A day of March 2020, or after it."""
    return date(2020, 3, 1) + timedelta(number - 1)


def count_cells(rows):
    """The count of each (period, country, column) that is not 0."""
    cells = Counter()
    for row in rows:
        period = None if row["ts"] is None else row["ts"].date()
        cell = "unlabelled" if row["label"] is None else CELL_NAMES[row["label"], row["score"] >= 0.5]
        cells[period, row["country"], cell] += 1
    return cells


def read_cells(table):
    """A table of counts in the form that `count_cells` gives."""
    cells = Counter()
    for row in table.iter_rows(named=True):
        for name in COLUMNS:
            if row[name]:
                cells[row["period"], row["country"], name] += row[name]
    return cells


class Project:
    def __init__(self, folder, tail="", **keys):
        self.folder = folder
        self.path = folder / "job.toml"
        self.store = folder / "store"
        self._random = random.Random(0)
        self._ids = count(1)
        self._clock = count(10**18, 10**9)
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        self.write_job(tail, **keys)

    def write_job(self, tail="", **keys):
        """Write JOB with these keys changed or, for None, left out. `tail` is TOML to put after them."""
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in (JOB | keys).items() if value is not None]
        self.path.write_text("".join(lines) + tail)

    def make_rows(self, day_number, size=40, **fixed):
        """Random predictions on one day."""
        start = datetime.combine(day(day_number), datetime.min.time())
        return [
            {
                "id": next(self._ids),
                "ts": start + timedelta(seconds=self._random.randrange(86_400)),
                "country": self._random.choice(["BR", "DE", None]),
                "label": self._random.choice([True, True, False, False, False, None]),
                "score": round(self._random.random(), 3),
                **fixed,
            }
            for _ in range(size)
        ]

    def write(self, name, rows, *, without=(), under="logs"):
        """Write a file and return its rows. Each gets its own modification time, however coarse the clock is."""
        path = self.folder / under / name
        path.parent.mkdir(parents=True, exist_ok=True)
        frame = rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, SCHEMA)
        if path.suffix == ".csv":
            frame.drop(without).write_csv(path)
        else:
            frame.drop(without).write_parquet(path)
        modified = next(self._clock)
        os.utime(path, ns=(modified, modified))
        return rows

    def write_day(self, number, recall=1.0, size=100, name=None, **fixed):
        """A day's file of positives, of which this share is flagged."""
        hits = round(recall * size)
        rows = self.make_rows(number, hits, **{"label": True, "score": 0.9, "country": "BR", **fixed})
        rows += self.make_rows(number, size - hits, **{"label": True, "score": 0.1, "country": "BR", **fixed})
        return self.write(name or f"{number}.parquet", rows)

    def run_after(self, number, **options):
        """Run in the night that follows a day."""
        return self.run(as_of=f"{day(number + 1)}T02:15", **options)

    def write_labels(self, name, labels_by_id, **other_columns):
        table = pl.DataFrame({"id": list(labels_by_id), "label": list(labels_by_id.values()), **other_columns})
        self.write(name, table, under="labels")

    def remove(self, *names, under="logs"):
        for name in names:
            (self.folder / under / name).unlink()

    def run(self, **options):
        return ff.run(self.path, **options)

    def run_for_actions(self, **options):
        """Run, and return what was done to each period that changed."""
        return dict(self.run(**options).changes.select("period", "action").rows())

    def read_stored_cells(self):
        return read_cells(ff.evaluate(self.store, by=["period", "country"]))

    def read_published_cells(self):
        """What a reader with no Fourfold sees."""
        return read_cells(pl.read_parquet(self.store / "counts" / "*.parquet"))

    def holds(self, rows):
        """Assert that the store has counted just these rows."""
        assert self.read_stored_cells() == count_cells(rows)
        assert self.read_published_cells() == count_cells(rows)
        return True

    def is_sound(self):
        assert ff.verify(self.store).filter(pl.col("status") == "damaged").rows() == []
        return True

    def read_store_files(self):
        """The content of every file of the store, by its name there."""
        files = [path for path in self.store.rglob("*") if path.is_file() and path.name != ".lock"]
        return {str(path.relative_to(self.store)): path.read_bytes() for path in files}

    def replace_store_files(self, files):
        """Leave the store with just these files."""
        shutil.rmtree(self.store)
        for name, content in files.items():
            (self.store / name).parent.mkdir(parents=True, exist_ok=True)
            (self.store / name).write_bytes(content)

    def read_published_tables(self):
        return [pl.read_parquet(path) for path in self.store.glob("counts/*.parquet")]

    def read_count_files(self):
        """The same for the files that hold counts, without those that every run writes, such as the history."""
        return {name: content for name, content in self.read_store_files().items() if COUNT_FILES.match(name)}
