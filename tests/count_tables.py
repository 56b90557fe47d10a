"""A log, and tables of counts that DuckDB's own GROUP BY makes of it."""

from datetime import date, timedelta

import duckdb
import numpy as np
import polars as pl

CELLS = ["tp", "fp", "tn", "fn"]
SUMS = """
    count(*) FILTER (label AND prediction) AS tp, count(*) FILTER (NOT label AND prediction) AS fp,
    count(*) FILTER (NOT label AND NOT prediction) AS tn, count(*) FILTER (label AND NOT prediction) AS fn,
    count(*) FILTER (label IS NULL) AS unlabelled,
    count(*) FILTER (label IS NOT NULL AND prediction IS NULL) AS unscored
"""


def make_log(size=6000, seed=0):
    """Ten days of two versions. The second is worse in BR, and some rows lack a country, a label or a prediction."""
    random = np.random.default_rng(seed)
    label = random.random(size) < 0.3
    country, version = random.choice(["BR", "DE", "US", ""], size), random.choice(["v1", "v2"], size)
    is_wrong = random.random(size) < np.where((country == "BR") & (version == "v2"), 0.45, 0.1)
    log = pl.DataFrame(
        {
            "day": [date(2020, 3, 1) + timedelta(int(days)) for days in random.integers(0, 10, size)],
            "country": country,
            "device": random.choice(["ios", "web"], size),
            "version": version,
            "age": random.choice([15, 30, 70], size),
            "label": label,
            "prediction": label ^ is_wrong,
        }
    )
    return log.with_columns(
        pl.col("country").replace("", None),
        label=pl.when(pl.Series(random.random(size) > 0.03)).then("label"),
        prediction=pl.when(pl.Series(random.random(size) > 0.02)).then("prediction"),
    )


def count_by(log, keys="day, country, device, version, age", group_by="ALL", having="true"):
    with duckdb.connect() as connection:
        connection.register("log", log.to_arrow())
        return connection.sql(f"SELECT {keys}, {SUMS} FROM log GROUP BY {group_by} HAVING {having} ORDER BY ALL").pl()


def list_cells(log, *keys):
    """Each slice's keys and four cells, from the raw rows."""
    label, flagged = pl.col("label"), pl.col("prediction")
    cells = [label & flagged, ~label & flagged, ~label & ~flagged, label & ~flagged]
    sums = {name: cell.sum() for name, cell in zip(CELLS, cells, strict=True)}
    return (log.group_by(keys).agg(**sums).sort(keys, nulls_last=True) if keys else log.select(**sums)).rows()
