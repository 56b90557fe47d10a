"""A job in a folder, with logs made of plain rows and expected counts worked out in plain Python."""

import json
import os
import random
from collections import Counter
from datetime import date, datetime, timedelta
from itertools import count

import polars as pl

import fourfold as ff

SCHEMA = {"id": pl.Int64, "ts": pl.Datetime("us"), "country": pl.String, "label": pl.Boolean, "score": pl.Float64}
COLUMNS = ("tp", "fp", "tn", "fn", "unlabelled")
JOB = {"log": "logs/", "store": "store/", "period": "ts:day", "by": ["country"]}
LABELS = '[labels]\nlog = "labels/"\nid = "id"\n'


def day(number):
    return date(2020, 3, 1) + timedelta(number - 1)


def expected(rows):
    """The count of each (period, country, column) that is not 0."""
    cells = Counter()
    for row in rows:
        flagged = row["score"] >= 0.5
        cell = "unlabelled" if row["label"] is None else "ft"[flagged == row["label"]] + "np"[flagged]
        cells[row["ts"] and row["ts"].date(), row["country"], cell] += 1
    return cells


def cells_of(table):
    cells = Counter()
    for row in table.iter_rows(named=True):
        cells.update({(row["period"], row["country"], name): row[name] for name in COLUMNS})
    return +cells


class Project:
    def __init__(self, folder, tail="", **keys):
        self.folder, self.path, self.store = folder, folder / "job.toml", folder / "store"
        self._random, self._ids, self._clock = random.Random(0), count(1), count(10**18, 10**9)
        (folder / "logs").mkdir(parents=True, exist_ok=True)
        self.job(tail, **keys)

    def job(self, tail="", **keys):
        lines = [f"{name} = {json.dumps(value)}\n" for name, value in (JOB | keys).items() if value is not None]
        self.path.write_text("".join(lines) + tail)

    def rows(self, number, size=40, **fixed):
        """Random predictions on one day."""
        draw, start = self._random, datetime.combine(day(number), datetime.min.time())
        return [
            {
                "id": next(self._ids),
                "ts": start + timedelta(seconds=draw.randrange(86_400)),
                "country": draw.choice(["BR", "DE", None]),
                "label": draw.choice([True, True, False, False, False, None]),
                "score": round(draw.random(), 3),
            }
            | fixed
            for _ in range(size)
        ]

    def write(self, name, rows, *, without=(), under="logs"):
        """Each write has its own modification time, however coarse the file system's clock is."""
        path = self.folder / under / name
        path.parent.mkdir(parents=True, exist_ok=True)
        frame = (rows if isinstance(rows, pl.DataFrame) else pl.DataFrame(rows, SCHEMA)).drop(without)
        frame.write_csv(path) if path.suffix == ".csv" else frame.write_parquet(path)
        os.utime(path, ns=(moment := next(self._clock), moment))
        return rows

    def label(self, name, labels, **more):
        self.write(name, pl.DataFrame({"id": list(labels), "label": list(labels.values()), **more}), under="labels")

    def remove(self, *names, under="logs"):
        for name in names:
            (self.folder / under / name).unlink()

    def run(self, **options):
        return ff.run(self.path, **options)

    def actions(self, **options):
        return dict(self.run(**options).changes.select("period", "action").rows())

    def stored(self):
        return cells_of(ff.evaluate(self.store, by=["period", "country"]))

    def published(self):
        """What a reader with no Fourfold sees."""
        return cells_of(pl.read_parquet(self.store / "counts" / "*.parquet"))

    def holds(self, rows):
        assert self.stored() == expected(rows)
        assert self.published() == expected(rows)
        return True

    def contents(self):
        """Every file of the store but its history."""
        files = [path for path in self.store.rglob("*") if path.is_file()]
        return {str(path.relative_to(self.store)): path.read_bytes() for path in files if path.name != "history.jsonl"}
