"""How often the intervals of operating points hold the true value: `python -m benchmarks.operating_points`."""

import logging
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.stats import norm

import fourfold as ff

POINTS = (
    "recall@fpr=0.01",
    "fpr@recall=0.9",
    "recall@precision=0.8",
    "precision@recall=0.5",
    "precision@k=50",
    "recall@flag_rate=0.05",
)


class Case(NamedTuple):
    """Normal scores, with the positives' mean `separation` above the negatives'."""

    rows: int
    prevalence: float
    separation: float
    # Scores are rounded down to a multiple of this.
    step: float = 0.0
    # The share of the negatives that is kept, with weights that make up for it.
    kept: float = 1.0


CASES = {
    "200 rows, 30% positive": Case(200, 0.3, 1.5),
    "2,000 rows, 10% positive": Case(2000, 0.1, 2.0),
    "2,000 rows, 1% positive": Case(2000, 0.01, 3.0),
    "2,000 rows, a weak model": Case(2000, 0.2, 0.7),
    "2,000 rows, about 15 distinct scores": Case(2000, 0.1, 2.0, step=0.5),
    "10,000 rows, a tenth of the negatives kept": Case(10_000, 0.03, 2.5, kept=0.1),
}


def draw_log(case: Case, samples: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    share_drawn = case.prevalence + (1 - case.prevalence) * case.kept
    sample = np.repeat(np.arange(samples), rng.binomial(case.rows, share_drawn, samples))
    label = rng.random(len(sample)) < case.prevalence / share_drawn
    score = rng.normal(case.separation * label)
    if case.step:
        score = np.floor(score / case.step) * case.step
    return pl.DataFrame({"sample": sample, "label": label, "score": score, "w": np.where(label, 1.0, 1 / case.kept)})


def compute_true_values(case: Case) -> list[float]:
    """Each of POINTS, from the normal distribution. Beyond 5 deviations no sample has rows to speak of."""
    thresholds = np.arange(5, -8, -(case.step or 1e-4)) + np.ceil(case.separation)
    recall, fpr = norm.sf(thresholds - case.separation), norm.sf(thresholds)
    flag_rate = case.prevalence * recall + (1 - case.prevalence) * fpr
    precision = case.prevalence * recall / flag_rate
    return [
        recall[fpr <= 0.01].max(),
        fpr[recall >= 0.9].min(),
        recall[precision >= 0.8].max(initial=0),
        precision[recall >= 0.5].max(),
        np.interp(50 / case.rows, flag_rate, recall) * case.prevalence * case.rows / 50,
        np.interp(0.05, flag_rate, recall),
    ]


def measure_coverage(case: Case, samples: int, seed: int = 0) -> list[float]:
    """For each of POINTS, the share of the samples whose 95% interval holds the true value."""
    weight = "w" if case.kept < 1 else None
    result = ff.evaluate(draw_log(case, samples, seed), by="sample", metrics=POINTS, weight=weight, ci=0.95)
    names = result.columns[-3 * len(POINTS) :: 3]
    return [
        result.select(pl.lit(value).is_between(f"{name}_low", f"{name}_high").mean()).item()
        for name, value in zip(names, compute_true_values(case), strict=True)
    ]


if __name__ == "__main__":
    logging.disable()
    print("| Each sample |", " | ".join(f"`{point}`" for point in POINTS), "|")
    print("|---" * (len(POINTS) + 1) + "|")
    for title, each_case in CASES.items():
        print(f"| {title} |", " | ".join(f"{share:.1%}" for share in measure_coverage(each_case, 2000)), "|")
