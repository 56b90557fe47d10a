"""How often 95% intervals of multilabel metrics, and of weighted kappa, hold the true value.

Run `python -m benchmarks.tag_coverage`. Each draw from a large population is one slice of a log, and the true value is
scikit-learn's on that population.
"""

import itertools

import numpy as np
import polars as pl
from sklearn import metrics  # type: ignore[import-untyped]

import fourfold as ff
from fourfold.notes import suppress_messages

POPULATION = 100_000
DRAWS = 500
AVERAGED = {"precision": metrics.precision_score, "recall": metrics.recall_score, "f1": metrics.f1_score}


def draw_tags(tags: int, skill: float, shared: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Labels and predictions of a few common tags and many rare ones. A row's tags share some of their noise."""

    def draw_noise() -> np.ndarray:
        of_row, of_tag = random.standard_normal((POPULATION, 1)), random.standard_normal((POPULATION, tags))
        return np.asarray(np.sqrt(shared) * of_row + np.sqrt(1 - shared) * of_tag)

    topics = draw_noise()
    shares = 0.5 / np.arange(1, tags + 1) ** 0.7
    truth = topics > np.array([np.quantile(topics[:, tag], 1 - share) for tag, share in enumerate(shares)])
    return truth, skill * truth + draw_noise() > 0.6 * skill + 0.4


def measure(result: pl.DataFrame, name: str, truth: float) -> float | None:
    low, high = result[f"{name}_low"], result[f"{name}_high"]
    return None if low.count() < DRAWS / 5 else float(((low <= truth) & (truth <= high)).sum() / low.count())


def study_tags() -> list[tuple[str, int, float | None]]:
    found = []
    for tags, skill, shared in itertools.product((3, 10, 30), (2, 4), (0, 0.3, 0.7)):
        random = np.random.default_rng([tags, skill, int(10 * shared)])
        truth, predicted = draw_tags(tags, skill, shared, random)
        true_values = {
            (average, name): function(truth, predicted, average=average, zero_division=0)
            for average in ("micro", "macro", "weighted", "samples")
            for name, function in AVERAGED.items()
        }
        true_values["micro", "hamming_loss"] = metrics.hamming_loss(truth, predicted)
        for rows in (30, 100, 1_000):
            chosen = random.integers(POPULATION, size=DRAWS * rows)
            log = pl.DataFrame({"label": truth[chosen], "prediction": predicted[chosen]})
            tally = ff.tally(log.with_columns(draw=pl.int_range(pl.len()) // rows), by="draw")
            for (average, name), value in true_values.items():
                result = tally.evaluate(average=average, metrics=name, ci=0.95)
                found.append((f"{average} {name}", rows, measure(result, name, value)))
    return found


def study_weighted_kappa() -> list[tuple[str, int, float | None]]:
    found = []
    for classes, noise, stray in itertools.product((3, 5, 10), (0.3, 1.0), (0, 0.05)):
        random = np.random.default_rng([classes, int(10 * noise), int(100 * stray)])
        truth = random.binomial(classes - 1, 0.4, POPULATION)
        near = np.clip(np.round(truth + random.normal(0, noise, POPULATION)), 0, classes - 1).astype(int)
        predicted = np.where(random.random(POPULATION) < stray, random.integers(classes, size=POPULATION), near)
        for rows, kind in itertools.product((30, 100, 1_000), ("linear", "quadratic")):
            chosen = random.integers(POPULATION, size=DRAWS * rows)
            options = {"label": truth[chosen], "prediction": predicted[chosen], "by": np.arange(len(chosen)) // rows}
            result = ff.evaluate(metrics=f"kappa_{kind}", classes=range(classes), ci=0.95, **options)
            value = metrics.cohen_kappa_score(truth, predicted, weights=kind)
            found.append((f"kappa_{kind}", rows, measure(result, f"kappa_{kind}", value)))
    return found


def main() -> None:
    with suppress_messages():
        found = pl.DataFrame([*study_tags(), *study_weighted_kappa()], ["metric", "rows", "covered"], orient="row")
    percent = 100 * pl.col("covered")
    summary = pl.format("{}, {}", percent.mean().round(1), percent.min().round(1))
    print("Mean and least coverage in percent, by the rows in a slice")
    with pl.Config(tbl_formatting="ASCII_MARKDOWN", tbl_rows=-1, tbl_hide_column_data_types=True):
        print(found.group_by("metric", "rows", maintain_order=True).agg(summary).pivot("rows", index="metric"))


if __name__ == "__main__":
    main()
