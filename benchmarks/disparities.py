"""How often the intervals of `disparity` cover, and its gate fails: `python -m benchmarks.disparities`."""

import argparse
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.analysis.comparison.groups import SLICE_ID, GroupCounts, resolve_baseline
from fourfold.analysis.gates.gate_counts import GATE_Z
from fourfold.analysis.gates.ratio_checks import build_ratio_checks
from fourfold.analysis.gates.verdicts import decide_verdicts
from fourfold.analysis.load_counts import load_counts
from fourfold.analysis.metric_query import choose_required_stats
from fourfold.formulas.catalogue import CATALOGUE
from fourfold.formulas.metric import MetricSpec
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import DEFAULT_SETTINGS

PREVALENCE, FPR, FIRST_NIGHT = 0.4, 0.2, date(2026, 1, 1)
# The rows of each group, largest first.
SIZES = {
    "2 groups of 1,000 rows": np.array([1000, 1000]),
    "6 groups of 3,696 to 18 rows": np.array([3696, 2454, 637, 377, 32, 18]),
    "30 groups of 1,620 to 54 rows": 1620 // np.arange(1, 31),
    "5 groups of 20,000 rows": np.full(5, 20_000),
}


def list_recalls(sizes: np.ndarray, ratio: float) -> np.ndarray:
    """Every other group has `ratio` times the recall of the largest, which puts the most pairs on a gate's limit."""
    return 0.7 * np.where(np.arange(len(sizes)) % 2, ratio, 1.0)


def draw_log(sizes: np.ndarray, ratio: float, nights: int) -> pl.DataFrame:
    """An aggregated log of independent nights."""
    random = np.random.default_rng([4, len(sizes), round(100 * ratio)])
    positives = random.binomial(sizes, PREVALENCE, (nights, len(sizes)))
    tp, fp = random.binomial(positives, list_recalls(sizes, ratio)), random.binomial(sizes - positives, FPR)
    counts = np.stack([tp, fp, sizes - positives - fp, positives - tp], axis=-1)
    periods = pl.DataFrame({"period": [FIRST_NIGHT + timedelta(night) for night in range(nights)]})
    groups = pl.DataFrame({"group": range(len(sizes))})
    cells = pl.DataFrame({"label": [True, False, False, True], "prediction": [True, True, False, False]})
    keys = periods.join(groups, how="cross", maintain_order="left_right")
    return keys.join(cells, how="cross", maintain_order="left_right").with_columns(rows=counts.ravel())


def failing_nights(sizes: np.ndarray, ratio: float, nights: int, *, with_baseline: bool) -> float:
    """The share of nights on which a gate on recall, with `min_ratio = 0.8`, fails.

    For speed, the checks of all nights are built at once, as slices. Each night's are then decided by themselves.
    """
    keys = (KeySpec.for_column("period"), KeySpec.for_column("group", "on"))
    settings = replace(DEFAULT_SETTINGS, by=keys, count="rows")
    metric_spec = MetricSpec((CATALOGUE["recall"],), GATE_Z)
    stats = choose_required_stats(metric_spec, settings, binned=True)
    with load_counts(draw_log(sizes, ratio, nights), settings, stats) as counts:
        groups = GroupCounts(counts, metric_spec, keys[:1], {"period": ("period",)})
        baseline = resolve_baseline(["0"], counts.tally) if with_baseline else []
        checks = build_ratio_checks(groups.estimate_groups(), groups, baseline, 0.8, 0, "recall")
    return sum("fail" in decide_verdicts(night, GATE_Z)["verdict"] for night in checks.partition_by(SLICE_ID)) / nights


def coverage(sizes: np.ndarray, ratio: float, nights: int) -> dict[str, float]:
    """How often each interval holds the truth: of a group against the largest, and of the extremes."""
    log, recalls = draw_log(sizes, ratio, nights), list_recalls(sizes, ratio)
    options = {"on": "group", "by": "period", "count": "rows", "metrics": "recall"}
    groups, summary = ff.disparity(log, baseline=0, **options), ff.disparity(log, summary=True, **options)

    def covers(table: pl.DataFrame, name: str, truth: float | np.ndarray) -> float:
        return table.select(pl.lit(truth).is_between(pl.col(f"{name}_low"), pl.col(f"{name}_high")).mean()).item()

    true_recalls = recalls[groups["group"].to_numpy()]
    return {
        "difference": covers(groups, "difference", true_recalls - recalls[0]),
        "ratio": covers(groups, "ratio", true_recalls / recalls[0]),
        "largest gap": covers(summary, "gap", float(np.ptp(recalls))),
        "smallest ratio": covers(summary, "ratio", ratio),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    nights = parser.parse_args().runs
    with suppress_messages():
        for name, sizes in SIZES.items():
            print(f"{name}:")
            for ratio in (1.0, 0.8):
                shares = [f"{figure} {share:.1%}" for figure, share in coverage(sizes, ratio, nights).items()]
                print(f"  true ratio {ratio:g}, coverage in {nights:,} draws: {', '.join(shares)}")
            for ratio in (0.8, 0.65):
                pairs, against = (failing_nights(sizes, ratio, nights, with_baseline=each) for each in (False, True))
                text = f"fails on {pairs:.1%} of {nights} nights, and with a baseline on {against:.1%}"
                print(f"  true ratio {ratio:g}: {text}", flush=True)


if __name__ == "__main__":
    main()
