"""How often gates and `find` raise a false alarm, and catch a real fault: `python -m benchmarks.alarms`."""

import argparse
from datetime import date, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.analysis.gates.gate_options import parse_gates
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.judge import judge_gates
from fourfold.notes import suppress_messages

SLICES, NIGHTLY_ROWS, PREVALENCE, BASELINE_NIGHTS = 500, 1_000_000, 0.03, 7
# The seventh slice has about 21,000 rows, and is the one that can be broken.
WATCHED, WATCHED_ROWS = 6, 20_000
TONIGHT = date(2026, 11, 8)
GATES = parse_gates([{"metric": "f1", "by": ["segment"], "max_drop": 0.02, "baseline_periods": BASELINE_NIGHTS}])
KEYS = {"a": 12, "b": 6, "c": 4, "d": 3, "e": 2}
PLANTED = {"a": 1, "b": 0}


def _cells(keys: pl.DataFrame, counts: np.ndarray) -> pl.DataFrame:
    """An aggregated log, from each row's TP, FP, TN and FN."""
    kinds = pl.DataFrame({"label": [True, False, False, True], "prediction": [True, True, False, False]})
    return keys.join(kinds, how="cross", maintain_order="left_right").with_columns(rows=counts.ravel())


def _drawn(random: np.random.Generator, rows: np.ndarray, prevalence: float, recall, alarms) -> np.ndarray:
    positives = random.binomial(rows, prevalence)
    tp, fp = random.binomial(positives, recall), random.binomial(rows - positives, alarms)
    return np.stack([tp, fp, rows - positives - fp, positives - tp], axis=-1)


def night(seed: int, fall: float = 0.0) -> pl.DataFrame:
    """The verdicts on 500 Zipf-sized slices. The watched one's F1 falls from 0.8 by `fall`, through its recall."""
    random = np.random.default_rng([1, seed])
    shares = 1 / np.arange(1, SLICES + 1)
    rows = np.round(NIGHTLY_ROWS * shares / shares.sum()).astype(int)
    precision, recall = random.uniform(0.7, 0.9, (2, SLICES))
    rows[WATCHED], precision[WATCHED], recall[WATCHED] = WATCHED_ROWS, 0.8, 0.8
    alarms = PREVALENCE / (1 - PREVALENCE) * recall * (1 - precision) / precision
    recalls = np.tile(recall, (BASELINE_NIGHTS + 1, 1))
    # With 0.2 false alarms for each positive, F1 is 2r / (r + 1.2).
    recalls[-1, WATCHED] = 1.2 * (0.8 - fall) / (1.2 + fall)
    periods = [TONIGHT - timedelta(back) for back in range(BASELINE_NIGHTS, -1, -1)]
    keys = pl.DataFrame({"period": pl.Series(periods).gather(np.arange(len(periods)).repeat(SLICES))})
    keys = keys.with_columns(segment=pl.int_range(pl.len()) % SLICES)
    log = _cells(keys, _drawn(random, np.tile(rows, (len(periods), 1)), PREVALENCE, recalls, alarms))
    tally = ff.tally(log, by=["period", "segment"], count="rows")._counts
    return judge_gates(tally, GATES, GatePeriod(TONIGHT, "day", datetime(2026, 11, 9)))


def false_alarms(nights: int) -> float:
    return sum((night(seed)["verdict"] == "fail").any() for seed in range(nights)) / nights


def caught(nights: int, fall: float) -> float:
    watched = (night(seed, fall).filter(segment=f"segment={WATCHED}") for seed in range(nights, 2 * nights))
    return sum(verdicts["verdict"].item() == "fail" for verdicts in watched) / nights


def searched(seed: int, *, sides: bool, fall: float = 0.0) -> pl.DataFrame:
    """What `find` makes of five uneven keys. Size, prevalence, recall, precision and metric differ from log to log."""
    random = np.random.default_rng([2, seed])
    values = np.array(list(product(*map(range, KEYS.values()), range(1 + sides))))
    keys = pl.DataFrame(values, [*KEYS, "version"], orient="row")
    shares = 1 / np.prod(values[:, :-1] + 1, axis=1)
    size, prevalence = (200_000, 0.1) if fall else (random.choice([5e3, 5e4, 1e6]), random.choice([0.01, 0.1, 0.5]))
    recall, precision = random.uniform(*((0.7, 0.9) if fall else (0.3, 0.98)), 2)
    alarms = min(0.9, prevalence / (1 - prevalence) * recall * (1 - precision) / precision)
    is_planted = keys.select(pl.all_horizontal(pl.col(key) == value for key, value in PLANTED.items())).to_series()
    recalls = recall - fall * (is_planted & (keys["version"] == int(sides))).to_numpy()
    log = _cells(keys, _drawn(random, random.poisson(size * shares / shares.sum()), prevalence, recalls, alarms))
    metric = "recall" if fall else ("f1", "recall", "precision", "accuracy")[seed % 4]
    question = {"on": "version", "baseline": 0} if sides else {}
    return ff.find(log, by=list(KEYS), count="rows", metrics=metric, **question)


def false_findings(logs: int, *, sides: bool) -> float:
    return sum(searched(seed, sides=sides).height > 0 for seed in range(logs)) / logs


def named_exactly(logs: int, fall: float, *, sides: bool) -> float:
    """How often the planted segment is the first finding and the only one."""
    wanted = [tuple(PLANTED.get(key) for key in KEYS)]
    return sum(searched(seed, sides=sides, fall=fall).select(*KEYS).rows() == wanted for seed in range(logs)) / logs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    runs = parser.parse_args().runs
    with suppress_messages():
        print(f"gate, nothing changed: a false alarm on {false_alarms(runs):.1%} of {runs} nights", flush=True)
        print(f"gate, F1 down 0.10: caught on {caught(runs, 0.1):.1%} of {runs} nights", flush=True)
        for sides, name in ((False, "find"), (True, "find --on")):
            print(f"{name}, nothing planted: a finding in {false_findings(runs, sides=sides):.1%} of {runs} logs")
            share = named_exactly(runs // 5, 0.2, sides=sides)
            print(f"{name}, recall down 0.20: that segment alone in {share:.1%} of {runs // 5} logs", flush=True)


if __name__ == "__main__":
    main()
