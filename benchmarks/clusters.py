"""How intervals and gates hold where rows cluster. Run it as `python -m benchmarks.clusters`."""

import logging
import tempfile
from datetime import date
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import fourfold as ff

METRICS = ("precision", "recall", "f1", "accuracy", "mcc")
UNIT_COUNTS = (20, 100, 500, 5000)
SIZES = ("poisson", "lognormal", "pareto")
CORRELATIONS = (0.0, 0.1, 0.4, 0.8)
PREVALENCES = (0.3, 0.05)
# The label and the prediction of tp, fp, tn and fn.
_CELLS = pl.DataFrame({"label": [True, False, False, True], "prediction": [True, True, False, False]})
_BASELINE_NIGHTS = 7
_FIRST_DAY = date(2020, 3, 1)


def draw_unit_sizes(rng: np.random.Generator, sizes: str, count: int) -> np.ndarray:
    """About ten rows a unit."""
    if sizes == "poisson":
        return 1 + rng.poisson(9, count)
    scaled = rng.lognormal(-(1.25**2) / 2, 1.25, count) if sizes == "lognormal" else (1 + rng.pareto(1.5, count)) / 3
    return np.maximum(1, np.round(10 * scaled)).astype(np.int64)


def to_log(cells: np.ndarray) -> pl.DataFrame:
    """A log with a row for each unit and cell that has any, from a row of four counts for each unit."""
    units, cell = np.nonzero(cells)
    return _CELLS[cell].with_columns(unit=units, rows=cells[units, cell])


def measure_coverage(units: int, sizes: str, correlation: float, prevalence: float, draws: int) -> pl.DataFrame:
    """For each metric, how often its interval held the true value. A unit's cells are Dirichlet-multinomial."""
    rng = np.random.default_rng([units, SIZES.index(sizes), round(10 * correlation), round(100 * prevalence)])
    shares = np.array([0.8 * prevalence, 0.25 * prevalence, 1 - 1.25 * prevalence, 0.2 * prevalence])
    truth = ff.evaluate(_CELLS.with_columns(w=shares), weight="w", metrics=METRICS).row(0, named=True)
    own_shares = rng.dirichlet(shares * (1 / correlation - 1), units * draws) if correlation else shares
    log = to_log(rng.multinomial(draw_unit_sizes(rng, sizes, units * draws), own_shares))
    log = log.with_columns(draw=pl.col("unit") // units)

    coverage = {"metric": list(METRICS)}
    for name, cluster in (("independent", None), ("clustered", "unit")):
        table = ff.evaluate(log, by="draw", count="rows", metrics=METRICS, ci=0.95, cluster=cluster)
        held = (
            pl.lit(truth[metric]).is_between(f"{metric}_low", f"{metric}_high").mean().alias(metric)
            for metric in METRICS
        )
        coverage[name] = list(table.select(held).row(0))
    return pl.DataFrame(coverage)


class FailedNights(NamedTuple):
    independent: int
    clustered: int


def count_false_alarms(folder: Path, payments: int, nights: int, *, slices: int = 100, window: int = 1) -> FailedNights:
    """The nights on which a gate on recall and F1 fails, with and without `cluster`, through a real job's backtest.

    A slice has 20 to 200 new fraudsters a night, each of whom is caught on all of their payments or on none, and single
    payments of honest customers. With a `window`, a fraudster makes one payment a night, and otherwise all in one.
    """
    rng = np.random.default_rng([payments, window])
    days = _BASELINE_NIGHTS + window - 1 + nights
    sizes = rng.poisson(np.geomspace(200, 20, slices), (days + payments, slices))
    day, segment = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), slices)
    fraud = pl.DataFrame({"day": day, "segment": segment, "label": True, "prediction": rng.random(len(day)) < 0.8})
    honest = pl.concat([fraud] * 5).with_columns(label=False, prediction=rng.random(5 * len(day)) < 0.05)
    customers = pl.concat([fraud, honest]).with_row_index("customer")
    fraud = customers.filter("label")
    repeats = [fraud.with_columns(pl.col("day") + (number if window > 1 else 0)) for number in range(1, payments)]
    log = pl.concat([customers, *repeats]).filter(pl.col("day").is_between(payments, days + payments - 1))
    log.with_columns(day=pl.lit(_FIRST_DAY) + pl.duration(days="day")).write_parquet(folder / "log.parquet")

    failed = []
    for cluster in ("", 'cluster = "customer"\n'):
        job = folder / "job.toml"
        job.write_text(
            f'log = "log.parquet"\nstore = "store"\nperiod = "day"\nby = ["segment"]\n{cluster}'
            f'[[gate]]\nmetrics = ["recall", "f1"]\nby = ["segment"]\nmax_drop = 0.02\nwindow = {window}\n'
        )
        ff.run(job)
        verdicts = ff.run(job, backtest=f"{nights}d").gates
        failed.append(verdicts.filter(verdict="fail")["period"].n_unique())
    return FailedNights(*failed)


def main() -> None:
    logging.getLogger("fourfold").setLevel(logging.ERROR)
    tables = [
        measure_coverage(units, sizes, correlation, prevalence, draws=min(1000, 1_000_000 // units)).with_columns(
            units=units, sizes=pl.lit(sizes), correlation=correlation
        )
        for units, sizes, correlation, prevalence in product(UNIT_COUNTS, SIZES, CORRELATIONS, PREVALENCES)
    ]
    percents = pl.col("independent", "clustered") * 100
    figures = [percents.mean().round(1).name.suffix("_mean"), percents.min().round(1).name.suffix("_least")]
    coverage = pl.concat(tables)
    print(coverage.select(figures))
    for key in ("units", "sizes", "correlation"):
        print(coverage.group_by(key).agg(figures).sort(key))
    for payments, window in ((1, 1), (3, 1), (5, 1), (5, 7)):
        with tempfile.TemporaryDirectory() as folder:
            failed = count_false_alarms(Path(folder), payments, nights=200, window=window)
        print(f"{payments} payments, window {window}, of 200 nights: {failed}")


if __name__ == "__main__":
    main()
