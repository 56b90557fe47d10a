"""How often gates and `find` raise a false alarm, and catch a real fault: `python -m benchmarks.alarms`."""

import argparse
from datetime import date, datetime, timedelta
from itertools import product
from statistics import median

import numpy as np
import polars as pl

import fourfold as ff
from fourfold.analysis.gates.gate_options import Gate, parse_gates
from fourfold.analysis.gates.gate_period import GatePeriod
from fourfold.analysis.gates.judge import GateJudge
from fourfold.binding.score_grid import get_grid_edges
from fourfold.formulas.significance import normal_tail
from fourfold.notes import suppress_messages

SLICES, NIGHTLY_ROWS, PREVALENCE, BASELINE_NIGHTS = 500, 1_000_000, 0.03, 7
# The seventh slice has about 21,000 rows, and is the one that can be broken.
WATCHED, WATCHED_ROWS = 6, 20_000
FIRST_NIGHT = date(2026, 9, 1)
PINNED_NIGHTS, DECLINE_NIGHTS = 28, 40
DROP = {"metric": "f1", "by": ["segment"], "max_drop": 0.02}
SUDDEN = parse_gates([DROP | {"baseline_periods": BASELINE_NIGHTS}])
SLOW = parse_gates([DROP | {"window": 7, "baseline": "2026-09-01..2026-09-28"}])
DRIFT = parse_gates([{"metric": "score_drift", "by": ["segment"], "max": 0.05}])
# A slice's logit scores are normal, with this standard deviation. The 74th slice has about 2,000 rows.
LOGIT_SD, SMALL, SMALL_ROWS = 1.5, 73, 2_000
# So many nights are judged from one history.
DRIFT_NIGHTS = 10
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


def _zipf_sizes() -> np.ndarray:
    shares = 1 / np.arange(1, SLICES + 1)
    return np.round(NIGHTLY_ROWS * shares / shares.sum()).astype(int)


def simulate(seed: int, gates: tuple[Gate, ...], falls: list[float], wander: float) -> GateJudge:
    """A night of 500 Zipf-sized slices for each fall, by which the watched slice's F1 is under 0.8, through its recall.

    Each slice's true recall is drawn anew each night, with the standard deviation `wander`.
    """
    random = np.random.default_rng([1, seed])
    rows = _zipf_sizes()
    precision, recall = random.uniform(0.7, 0.9, (2, SLICES))
    rows[WATCHED], precision[WATCHED], recall[WATCHED] = WATCHED_ROWS, 0.8, 0.8
    alarms = PREVALENCE / (1 - PREVALENCE) * recall * (1 - precision) / precision
    recalls = np.tile(recall, (len(falls), 1))
    # With 0.2 false alarms for each positive, F1 is 2r / (r + 1.2).
    recalls[:, WATCHED] = 1.2 * (0.8 - np.array(falls)) / (1.2 + np.array(falls))
    if wander:
        recalls = np.clip(recalls + random.normal(0, wander, recalls.shape), 0, 1)
    periods = [FIRST_NIGHT + timedelta(night) for night in range(len(falls))]
    keys = pl.DataFrame({"period": pl.Series(periods).gather(np.arange(len(periods)).repeat(SLICES))})
    keys = keys.with_columns(segment=pl.int_range(pl.len()) % SLICES)
    log = _cells(keys, _drawn(random, np.tile(rows, (len(periods), 1)), PREVALENCE, recalls, alarms))
    return GateJudge(ff.tally(log, by=["period", "segment"], count="rows")._counts, gates)


def failing_slices(judge: GateJudge, night: int) -> set[str]:
    verdicts = judge.judge(GatePeriod(FIRST_NIGHT + timedelta(night), "day", datetime.max))
    return set(verdicts.filter(verdict="fail")["segment"])


def false_alarms(nights: int, wander: float = 0.0, *, is_slow: bool = False) -> float:
    """The share of nights with any failure. Each night has a history of its own, so they are independent."""
    gates, last = (SLOW, PINNED_NIGHTS + 6) if is_slow else (SUDDEN, BASELINE_NIGHTS)
    judges = (simulate(seed, gates, [0.0] * (last + 1), wander) for seed in range(nights))
    return sum(bool(failing_slices(judge, last)) for judge in judges) / nights


def caught(nights: int, fall: float, wander: float = 0.0) -> float:
    judges = (simulate(seed, SUDDEN, [0.0] * BASELINE_NIGHTS + [fall], wander) for seed in range(nights, 2 * nights))
    return sum(f"segment={WATCHED}" in failing_slices(judge, BASELINE_NIGHTS) for judge in judges) / nights


def nights_to_find(runs: int, fall_per_night: float, wander: float = 0.0) -> float:
    """The median number of nights into a steady decline at which the slow gate first fails the watched slice."""
    nights = range(1, DECLINE_NIGHTS + 1)
    falls = [0.0] * PINNED_NIGHTS + [fall_per_night * night for night in nights]

    def find(judge: GateJudge) -> float:
        failing = (
            night for night in nights if f"segment={WATCHED}" in failing_slices(judge, PINNED_NIGHTS + night - 1)
        )
        return next(failing, float("inf"))

    return median(find(simulate(seed, SLOW, falls, wander)) for seed in range(runs))


def simulate_scores(seed: int, shifts: np.ndarray, wander: float) -> GateJudge:
    """Nights of unlabelled scores. `shifts` moves each night's mean in each slice, and `wander` moves it at random.

    Both are in standard deviations of the logit scores.
    """
    random = np.random.default_rng([3, seed])
    rows = _zipf_sizes()
    rows[WATCHED], rows[SMALL] = WATCHED_ROWS, SMALL_ROWS
    edges = np.array([edge for edge in get_grid_edges(2) if 1e-4 <= edge <= 0.999])
    usual_means = random.uniform(-3, -1, SLICES) / LOGIT_SD
    nights = []
    for night, shift in enumerate(shifts):
        means = usual_means + shift + random.normal(0, wander, SLICES)
        z = np.log(edges / (1 - edges)) / LOGIT_SD - means[:, None]
        above = normal_tail(pl.Series(z.ravel())).to_numpy().reshape(z.shape)
        counts = random.multinomial(rows, -np.diff(above, prepend=1, append=0))
        segments, bins = np.nonzero(counts)
        table = pl.DataFrame({"segment": segments, "score": np.append(0, edges)[bins], "rows": counts[segments, bins]})
        nights.append(table.with_columns(period=FIRST_NIGHT + timedelta(night), label=pl.lit(None, pl.Boolean)))
    return GateJudge(ff.tally(pl.concat(nights), by=["period", "segment"], count="rows")._counts, DRIFT)


def false_drift_alarms(nights: int, wander: float = 0.0) -> float:
    """The share of nights with any failure. Each is held against the seven before it."""
    alarms = 0
    for seed, first in enumerate(range(0, nights, DRIFT_NIGHTS)):
        length = BASELINE_NIGHTS + min(DRIFT_NIGHTS, nights - first)
        judge = simulate_scores(seed, np.zeros((length, SLICES)), wander)
        alarms += sum(bool(failing_slices(judge, night)) for night in range(BASELINE_NIGHTS, length))
    return alarms / nights


def drift_caught(nights: int, shifts: dict[int, float], wander: float = 0.0) -> list[float]:
    """For each of some slices: on what share of nights a shift in its scores fails it."""
    by_night = np.zeros((BASELINE_NIGHTS + 1, SLICES))
    by_night[-1, list(shifts)] = list(shifts.values())
    failing = [
        failing_slices(simulate_scores(1000 + seed, by_night, wander), BASELINE_NIGHTS) for seed in range(nights)
    ]
    return [sum(f"segment={segment}" in each for each in failing) / nights for segment in shifts]


def report_drift(runs: int) -> None:
    shifts = {WATCHED: 0.2, WATCHED + 1: 0.1, SMALL: 0.3, SMALL + 1: 0.2, SLICES - 1: 0.5}
    sizes = dict(enumerate(_zipf_sizes())) | {WATCHED: WATCHED_ROWS, SMALL: SMALL_ROWS}
    for wander in (0.0, 0.03):
        print(f"score drift, where each slice's mean wanders by {wander:g} sd from night to night:", flush=True)
        print(
            f"  nothing changed: a false alarm on {false_drift_alarms(runs, wander):.1%} of {runs} nights", flush=True
        )
        for (segment, shift), share in zip(shifts.items(), drift_caught(runs // 6, shifts, wander), strict=True):
            print(f"  {shift:g} sd in {sizes[segment]:,} rows: caught on {share:.0%} of {runs // 6} nights", flush=True)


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
    parser.add_argument("--drift", action="store_true", help="only the gate on score drift")
    arguments = parser.parse_args()
    runs = arguments.runs
    with suppress_messages():
        report_drift(runs)
        if arguments.drift:
            return
        for wander in (0.0, 0.03):
            print(f"gates, where true recall wanders by {wander:g} from night to night:", flush=True)
            for is_slow, name in ((False, "sudden"), (True, "slow")):
                share = false_alarms(2 * runs, wander, is_slow=is_slow)
                print(f"  {name}, nothing changed: a false alarm on {share:.1%} of {2 * runs} nights", flush=True)
            share = caught(2 * runs, 0.1, wander)
            print(f"  sudden, F1 down 0.10: caught on {share:.1%} of {2 * runs} nights", flush=True)
            nights = nights_to_find(runs // 5, 0.005, wander)
            print(f"  slow, F1 down 0.005 a night: found in {nights:g} nights, the median of {runs // 5}", flush=True)
        for sides, name in ((False, "find"), (True, "find --on")):
            print(f"{name}, nothing planted: a finding in {false_findings(runs, sides=sides):.1%} of {runs} logs")
            share = named_exactly(runs // 5, 0.2, sides=sides)
            print(f"{name}, recall down 0.20: that segment alone in {share:.1%} of {runs // 5} logs", flush=True)


if __name__ == "__main__":
    main()
