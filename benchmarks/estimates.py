"""How far off estimates are, and how often their intervals hold the figure: `python -m benchmarks.estimates`.

A run has 20 slices of Zipf-distributed sizes, and 20,000 rows a period. The logit of a score is normal, and each
slice's true logit is its own linear function of that. Eight labelled periods are the reference for a ninth.
"""

import argparse
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.notes import suppress_messages

SLICES = 20
ROWS = 20_000
REFERENCE_PERIODS = 8
METRICS = ("f1", "roc_auc")


@dataclass(frozen=True)
class Case:
    """What is different in the estimated period, and how rows are weighted.

    Attributes:
        score_shift: What is added to the scores' logits.
        reverses_sizes: Whether the smallest slice becomes the largest.
        odds: The factor on the odds of a positive, among rows that are otherwise alike.
        slope: The factor on how much a score tells.
        wander: The standard deviation of a shift of the true logit that every period draws anew.
        weights: "lognormal" in all rows, or "sampled" for a reference that keeps one negative in ten.
    """

    name: str
    score_shift: float = 0.0
    reverses_sizes: bool = False
    odds: float = 1.0
    slope: float = 1.0
    wander: float = 0.0
    weights: Literal["lognormal", "sampled"] | None = None


CASES = (
    Case("Nothing changes"),
    Case("Scores rise by 0.7 on the logit scale", score_shift=0.7),
    Case("The mix of slices is reversed", reverses_sizes=True),
    Case("The true logit wanders by 0.1 a period", wander=0.1),
    Case("Log-normal weights", weights="lognormal"),
    Case("The reference keeps one negative in ten, with weights", weights="sampled"),
    Case("The odds of a positive double", odds=2),
    Case("Concept drift: scores tell 0.6 as much", slope=0.6),
)


def draw_run(case: Case, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The reference, and the estimated period with its labels."""
    random = np.random.default_rng(seed)
    intercepts, slopes = random.normal(0, 0.5, SLICES), random.normal(1, 0.15, SLICES)
    sizes = 1 / np.arange(1, SLICES + 1)

    def draw_period(period: int, shift: Case) -> pl.DataFrame:
        rows = 2 * ROWS if shift.odds > 1 else ROWS
        shares = sizes[::-1] if shift.reverses_sizes else sizes
        segment = random.choice(SLICES, rows, p=shares / shares.sum())
        logit = random.normal(shift.score_shift, 1.5, rows)
        true_logit = intercepts[segment] + shift.slope * slopes[segment] * logit + random.normal(0, case.wander)
        label = random.random(rows) < 1 / (1 + np.exp(-true_logit))
        weight = random.lognormal(0, 1, rows) if case.weights == "lognormal" else np.ones(rows)
        table = pl.DataFrame({"segment": segment, "score": 1 / (1 + np.exp(-logit)), "label": label, "weight": weight})
        return table.filter(label | (random.random(rows) * shift.odds < 1)).head(ROWS).with_columns(day=period)

    reference = pl.concat(draw_period(period, Case("")) for period in range(REFERENCE_PERIODS))
    if case.weights == "sampled":
        is_kept = pl.col("label") | (random.random(reference.height) < 0.1)
        reference = reference.filter(is_kept).with_columns(weight=pl.when("label").then(1.0).otherwise(10.0))
    return reference, draw_period(REFERENCE_PERIODS, case)


def measure_run(case: Case, seed: int) -> pl.DataFrame:
    """A row for each metric, overall and in each slice: the errors of three ways, and whether the interval covered."""
    reference, period = draw_run(case, seed)
    weight = "weight" if case.weights else None
    by_segment = {"by": "segment", "slicing": "rollup", "metrics": METRICS, "weight": weight}
    waiting = period.drop("label")
    with suppress_messages():
        truth = ff.evaluate(period, **by_segment)
        unchanged = ff.evaluate(reference, **by_segment)
        estimate = ff.estimate(waiting, reference=reference, period="day", **by_segment)
        pooled = ff.estimate(waiting, reference=reference, calibrate_by=[], **by_segment)
    return pl.concat(
        pl.DataFrame(
            {
                "slice": truth["slice"],
                "metric": metric,
                "unchanged": (unchanged[metric] - truth[metric]).abs(),
                "one_calibration": (pooled[metric] - truth[metric]).abs(),
                "estimate": (estimate[metric] - truth[metric]).abs(),
                "covered": truth[metric].is_between(estimate[f"{metric}_low"], estimate[f"{metric}_high"]),
            }
        )
        for metric in METRICS
    )


def measure(case: Case, runs: int) -> pl.DataFrame:
    """The mean absolute errors and the coverage of each metric, overall and by segment."""
    measured = pl.concat(measure_run(case, seed) for seed in range(runs))
    return measured.group_by("metric", "slice", maintain_order=True).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=300)
    runs = parser.parse_args().runs
    with pl.Config(tbl_formatting="MARKDOWN", float_precision=4, tbl_hide_dataframe_shape=True):
        for case in CASES:
            print(f"{case.name}\n{measure(case, runs)}\n", flush=True)


if __name__ == "__main__":
    main()
