"""How often 95% intervals of averaged metrics hold the true value: `python -m benchmarks.coverage`.

Each draw from a known confusion matrix is one slice of an aggregated log, so one call evaluates them all.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.notes import suppress_messages

AVERAGED = {
    "macro": ("f1", "precision", "recall", "specificity", "mcc", "kappa"),
    "weighted": ("f1", "precision", "specificity"),
    "micro": ("f1", "specificity"),
}


@dataclass(frozen=True)
class World:
    """`recall` is the range of the classes' recalls. The first class's rows are kept one in `sampling`."""

    classes: int
    rows: int
    skewed: bool = False
    recall: tuple[float, float] = (0.6, 0.95)
    sampling: int = 1

    def kept(self, random: np.random.Generator) -> np.ndarray:
        """The chance that a kept row has each label and prediction."""
        shares = 1 / np.arange(1, self.classes + 1) if self.skewed else np.ones(self.classes)
        confusions = shares * random.gamma(0.5, size=(self.classes, self.classes)) * (1 - np.eye(self.classes))
        recalls = random.uniform(*self.recall, self.classes)
        answers = np.diag(recalls) + (1 - recalls)[:, None] * confusions / confusions.sum(axis=1, keepdims=True)
        return answers * (shares / shares.sum())[:, None]


def true_value(matrix: np.ndarray, metric: str, average: str) -> float:
    """The textbook formulas, apart from Fourfold's own."""
    matrix = matrix / matrix.sum()
    tp, actual, flagged = np.diag(matrix), matrix.sum(axis=1), matrix.sum(axis=0)
    excess = tp.sum() - actual @ flagged
    if metric == "mcc":
        return excess / np.sqrt((1 - actual @ actual) * (1 - flagged @ flagged))
    if metric == "kappa":
        return excess / (1 - actual @ flagged)
    above, below = {
        "f1": (2 * tp, actual + flagged),
        "precision": (tp, flagged),
        "recall": (tp, actual),
        "specificity": (1 - actual - flagged + tp, 1 - actual),
    }[metric]
    if average == "micro":
        return above.sum() / below.sum()
    return np.average(above / below, weights=actual if average == "weighted" else None)


def coverage(world: World, average: str, metrics: Sequence[str], draws: int, seed: int = 0) -> pl.DataFrame:
    """For each metric: the share of draws that get an interval, the share of those that cover, and its mean width."""
    random = np.random.default_rng([seed, world.classes, world.rows])
    kept = world.kept(random)
    weights = np.where(np.arange(world.classes) == 0, float(world.sampling), 1.0)
    counts = random.multinomial(world.rows, kept.ravel(), draws).reshape(draws, *kept.shape)
    draw, label, prediction = np.nonzero(counts)
    log = pl.DataFrame(
        {"draw": draw, "label": label, "prediction": prediction, "rows": counts[counts > 0], "weight": weights[label]}
    )
    weight = "weight" if world.sampling > 1 else None
    result = ff.evaluate(log, by="draw", count="rows", weight=weight, average=average, metrics=metrics, ci=0.95)
    summaries = []
    for metric in metrics:
        truth = float(true_value(kept * weights[:, None], metric, average))
        low, high = pl.col(f"{metric}_low"), pl.col(f"{metric}_high")
        summaries.append(
            result.select(
                metric=pl.lit(metric if metric in ("mcc", "kappa") else f"{average} {metric}"),
                given=low.is_not_null().mean(),
                covered=((low <= truth) & (truth <= high)).mean(),
                width=(high - low).mean(),
            )
        )
    return pl.concat(summaries, how="vertical_relaxed")


def main() -> None:
    sizes, shapes = (3, 10, 30, 100), ((False, 1), (True, 1), (True, 20))
    parts = []
    for classes, each, (skewed, sampling), recall in itertools.product(sizes, sizes, shapes, ((0.4, 0.8), (0.8, 0.99))):
        world = World(classes, classes * each, skewed, recall, sampling)
        facts = {
            "classes": classes,
            "each": each,
            "shape": "sampled" if sampling > 1 else "skewed" if skewed else "even",
        }
        for average, metrics in AVERAGED.items():
            with suppress_messages():
                measured = coverage(world, average, metrics, draws=1000 if classes <= 10 else 300)
            parts.append(measured.with_columns(pl.lit(value).alias(name) for name, value in facts.items()))
    every, percent = pl.concat(parts), 100 * pl.col("covered")
    print(
        "Share of draws with an interval",
        every.group_by("metric", maintain_order=True).agg(pl.col("given").mean()).rows(),
    )
    every = every.filter(pl.col("given") >= 0.2)
    summary = pl.format("{} / {}", percent.mean().round(1), percent.min().round(1))
    print("Mean / least coverage, in percent")
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_rows=-1, tbl_cols=-1, tbl_hide_column_data_types=True):
        for name in ("classes", "each", "shape"):
            print(name, every.group_by("metric", name, maintain_order=True).agg(summary).pivot(name, index="metric"))


if __name__ == "__main__":
    main()
