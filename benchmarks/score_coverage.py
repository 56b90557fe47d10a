"""How often 95% intervals of average_precision, log_loss and brier hold: `python -m benchmarks.score_coverage`.

Each draw from a known population is one slice of a log, so one call evaluates them all. A population's own value comes
from a million rows or more, by the textbook formulas.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.notes import suppress_messages

METRICS = ("average_precision", "log_loss", "brier")
LOSSES = METRICS[1:]
KINDS = ("calibrated", "overconfident", "timid", "ten values", "rounded", "wrong labels", "uneven weights", "sampled")


@dataclass(frozen=True)
class World:
    """Log-odds are normal in each class, with means that are `separation` standard deviations apart.

    A second model, the baseline, has `gain` less of that. The two models' noise has this `correlation`.
    """

    positives: int
    prevalence: float
    separation: float
    kind: str = "calibrated"
    gain: float = 0.0
    correlation: float = 0.0

    @property
    def rows(self) -> int:
        return round(self.positives / self.prevalence)

    def draw(self, random: np.random.Generator, rows: int) -> pl.DataFrame:
        label = random.random(rows) < self.prevalence
        looks_positive = label
        if self.kind == "wrong labels":
            looks_positive = label ^ (random.random(rows) < 0.05 * np.where(label, 1, self.prevalence))
        noise, other = random.standard_normal((2, rows))
        baseline_noise = self.correlation * noise + np.sqrt(1 - self.correlation**2) * other
        weight = np.where(~label & (self.kind == "sampled"), 10.0, 1.0)
        if self.kind == "uneven weights":
            weight = random.lognormal(0, 0.7, rows)
        score = self._score(looks_positive, noise, self.separation)
        baseline = self._score(looks_positive, baseline_noise, self.separation - self.gain)
        return pl.DataFrame({"label": label, "score": score, "old": baseline, "weight": weight})

    def _score(self, label: np.ndarray, noise: np.ndarray, separation: float) -> np.ndarray:
        log_odds = separation * (noise + separation * (label - 0.5)) + np.log(self.prevalence / (1 - self.prevalence))
        slope, shift = {"overconfident": (2, 0), "timid": (0.5, 0.5)}.get(self.kind, (1, 0))
        score: np.ndarray = 1 / (1 + np.exp(-slope * log_odds - shift))
        if self.kind == "ten values":
            score = (np.minimum(np.floor(10 * score), 9) + 0.5) / 10
        return score.round(2) if self.kind == "rounded" else score  # Some become exactly 0 or 1.

    def draw_slices(self, random: np.random.Generator, draws: int) -> pl.DataFrame:
        return self.draw(random, draws * self.rows).with_columns(draw=pl.int_range(pl.len()) // self.rows)

    @property
    def weight(self) -> str | None:
        return "weight" if self.kind in ("uneven weights", "sampled") else None


def true_values(population: pl.DataFrame, score: str = "score") -> dict[str, float]:
    """The textbook formulas, apart from Fourfold's own."""
    label, scores, weight = (population[name].to_numpy() for name in ("label", score, "weight"))
    likelihood = np.where(label, scores, 1 - scores)
    _, step = np.unique(-scores, return_inverse=True)
    positives, rows = np.bincount(step, weight * label), np.bincount(step, weight)
    return {
        "average_precision": np.average(positives.cumsum() / rows.cumsum(), weights=positives),
        "log_loss": np.average(-np.log(np.maximum(likelihood, np.finfo(float).eps)), weights=weight),
        "brier": np.average((1 - likelihood) ** 2, weights=weight),
    }


def _share_covered(low: pl.Series, high: pl.Series, truth: float) -> float:
    return float(((low <= float(truth)) & (high >= float(truth))).drop_nulls().to_numpy().mean())


def coverage(world: World, draws: int, population_rows: int = 1_000_000) -> dict[str, float]:
    """For each metric, the share of draws whose interval from `evaluate` holds the population's value."""
    random = np.random.default_rng([0, world.rows])
    truth = true_values(world.draw(random, population_rows))
    result = ff.evaluate(world.draw_slices(random, draws), by="draw", weight=world.weight, metrics=METRICS, ci=0.95)
    return {name: _share_covered(result[f"{name}_low"], result[f"{name}_high"], truth[name]) for name in METRICS}


def change_coverage(world: World, draws: int, population_rows: int = 1_000_000, *, paired: bool) -> dict[str, float]:
    """The same for the change that `compare` gives. With no `gain`, what it leaves uncovered are false alarms."""
    random = np.random.default_rng([1, world.rows])
    change = dict.fromkeys(METRICS, 0.0)
    if world.gain:
        population = world.draw(random, population_rows)
        new, old = true_values(population), true_values(population, "old")
        change = {name: new[name] - old[name] for name in METRICS}
    log = world.draw_slices(random, draws)
    if paired:
        result = ff.compare(log, against="old", by="draw", weight=world.weight, metrics=METRICS)
    else:
        baseline = world.draw_slices(random, draws).with_columns(score="old", model=0)
        log = pl.concat([baseline, log.with_columns(model=1)])
        result = ff.compare(log, on="model", baseline=0, by="draw", weight=world.weight, metrics=METRICS)
    tables = {name: result.filter(metric=name) for name in METRICS}
    return {
        name: _share_covered(each["change_low"], each["change_high"], change[name]) for name, each in tables.items()
    }


def class_coverage(world: World, draws: int, population_rows: int = 400_000) -> dict[str, float]:
    """The same for the losses of a score for each class. There are `1 / prevalence` classes, of equal size."""
    random = np.random.default_rng([2, world.rows])
    classes = round(1 / world.prevalence)

    def draw(rows: int) -> tuple[np.ndarray, np.ndarray]:
        truth = np.eye(classes)[random.integers(classes, size=rows)]
        log_odds = world.separation * (random.standard_normal((rows, classes)) + world.separation * truth)
        odds = np.exp({"overconfident": 2, "timid": 0.5}.get(world.kind, 1) * log_odds)
        scores = odds / odds.sum(axis=1, keepdims=True)
        return truth, scores.round(2) if world.kind == "rounded" else scores

    truth, scores = draw(population_rows)
    values = {
        "log_loss": -np.log(np.maximum((truth * scores).sum(axis=1), np.finfo(float).eps)).mean(),
        "brier": ((truth - scores) ** 2).sum(axis=1).mean(),
    }
    truth, scores = draw(draws * world.rows)
    names = [f"c{index}" for index in range(classes)]
    log = pl.DataFrame(scores, names).with_columns(
        label=pl.Series(names).gather(truth.argmax(axis=1)), draw=pl.int_range(pl.len()) // world.rows
    )
    result = ff.evaluate(log, by="draw", score=names, metrics=LOSSES, ci=0.95)
    return {name: _share_covered(result[f"{name}_low"], result[f"{name}_high"], values[name]) for name in LOSSES}


def list_worlds(
    sizes: Sequence[int], kinds: Sequence[str] = KINDS, prevalences: Sequence[float] = (0.5, 0.1, 0.02)
) -> Iterator[World]:
    """Separations of 1, 2 and 3 are ROC AUCs of 0.76, 0.92 and 0.98."""
    worlds = itertools.starmap(World, itertools.product(sizes, prevalences, (1.0, 2.0, 3.0), kinds))
    return (world for world in worlds if world.rows <= 2000)


def list_pairs(correlations: Sequence[float]) -> Iterator[World]:
    worlds = list_worlds((30, 200), ("calibrated", "overconfident", "sampled"))
    for world, gain, correlation in itertools.product(worlds, (0.0, 0.5), correlations):
        yield replace(world, gain=gain, correlation=correlation)


def summarize(worlds: Iterator[World], measure: Callable[[World], dict[str, float]], by: Sequence[str]) -> pl.DataFrame:
    """Print the mean, the least and the greatest coverage in percent, by some attributes of the worlds."""
    with suppress_messages():
        every = pl.DataFrame([asdict(world) | measure(world) for world in worlds])
    summaries = []
    for name in (name for name in METRICS if name in every.columns):
        percent = 100 * pl.col(name)
        figures = (figure.round(1) for figure in (percent.mean(), percent.min(), percent.max()))
        summaries.append(pl.format("{}, {} to {}", *figures).alias(name))
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_rows=-1, tbl_hide_column_data_types=True):
        for name in by:
            print(every.group_by(name, maintain_order=True).agg(pl.len().alias("worlds"), *summaries))
    return every


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "study", nargs="?", default="single", choices=["single", "few", "classes", "paired", "unpaired"]
    )
    parser.add_argument("--draws", type=int, default=2000)
    arguments = parser.parse_args()
    study, draws = arguments.study, arguments.draws
    if study in ("single", "few"):
        sizes = (30, 200) if study == "single" else (3, 10)
        summarize(list_worlds(sizes), lambda world: coverage(world, draws), ["positives", "kind"])
    elif study == "classes":
        worlds = list_worlds((30, 200), ("calibrated", "overconfident", "timid", "rounded"), (1 / 3, 0.1))
        summarize(worlds, lambda world: class_coverage(world, draws), ["positives", "kind"])
    else:
        paired = study == "paired"
        worlds = list_pairs((0.5, 0.95) if paired else (0.0,))
        summarize(worlds, lambda world: change_coverage(world, draws, paired=paired), ["gain", "positives"])


if __name__ == "__main__":
    main()
