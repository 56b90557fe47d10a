"""Runs a shape's ways, each in a process of its own, and takes their times and peak memory."""

import os
import re
import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import polars as pl

from benchmarks.seeded_logs import Shelf
from benchmarks.shape import HAND_WRITTEN, Shape, Way
from benchmarks.shapes import SHAPES

# After two runs, a hand-written peer is not run again if its best takes this many times another peer's median.
OUTPACED = 1.3


@dataclass(frozen=True)
class Repeats:
    """How often a way is timed after its warm-up: so many runs, or fewer once they have taken so many seconds."""

    runs: int
    seconds: float


@dataclass(frozen=True)
class Measurement:
    way: Way
    seconds: float
    runs: int
    gigabytes: float | None
    table: pl.DataFrame | None
    figures: Mapping[str, str]
    size: float | None = None


class Trial:
    """A way that is set up and ready to run."""

    def __init__(self, way: Way, log: Path, scratch: Path) -> None:
        self.way = way
        self.subject = way.setup(log, scratch) if way.setup else log
        self.result: Any = None

    def reset(self) -> None:
        self.result = None
        if self.way.reset:
            self.way.reset(self.subject)

    def run(self) -> float:
        self.reset()
        start = time.perf_counter()
        self.result = self.way.run(self.subject)
        return time.perf_counter() - start

    def finish(self) -> tuple[pl.DataFrame | None, Mapping[str, str], float | None]:
        table = self.way.to_table(self.result) if self.way.to_table else self.result
        figures = self.way.figures(self.subject) if self.way.figures else {}
        return table, figures, self.way.size(self.subject) if self.way.size else None


def measure(shape: Shape, ways: Sequence[Way], shelf: Shelf, repeats: Repeats | None) -> list[Measurement]:
    """The ways take turns, so that a noisy minute slows them all. With no repeats, each runs once in this process."""
    if repeats is None:
        return [_measure_here(way, shelf.fetch(way.log or shape.log)) for way in ways]
    with ExitStack() as stack:
        workers = {
            way.name: stack.enter_context(_worker(shape, way, shelf.fetch(way.log or shape.log))) for way in ways
        }
        cold = {name: call(Trial.run) for name, call in workers.items()}
        warm: dict[str, list[float]] = {way.name: [] for way in ways if not way.once}
        while names := [name for name in warm if _needs_another_run(name, warm, repeats)]:
            for name in names:
                warm[name].append(workers[name](Trial.run))
        found = []
        for way in ways:
            call, times = workers[way.name], warm.get(way.name, [cold[way.name]])
            gigabytes = call(_peak_gigabytes)
            found.append(Measurement(way, statistics.median(times), len(times), gigabytes, *call(Trial.finish)))
        return found


def _needs_another_run(name: str, warm: Mapping[str, Sequence[float]], repeats: Repeats) -> bool:
    times = warm[name]
    if not times:
        return True
    if len(times) >= repeats.runs or sum(times) >= repeats.seconds:
        return False
    if name not in HAND_WRITTEN or len(times) < 2:
        return True
    return min(times) < OUTPACED * min(statistics.median(warm[peer]) for peer in warm.keys() & HAND_WRITTEN)


def _measure_here(way: Way, log: Path) -> Measurement:
    with TemporaryDirectory() as scratch:
        trial = Trial(way, log, Path(scratch))
        return Measurement(way, trial.run(), 1, None, *trial.finish())


@contextmanager
def _worker(shape: Shape, way: Way, log: Path) -> Iterator[Callable[[Callable[[Trial], Any]], Any]]:
    """A new process that holds the way's trial, and a function that applies a step to it there."""
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        with _pinned(way.cores):
            started = pool.submit(_start, shape.name, way.name, log, Path(scratch))
        started.result()
        yield lambda step: pool.submit(_apply, step).result()


@contextmanager
def _pinned(cores: int | None) -> Iterator[None]:
    """A process started here inherits the affinity, so its libraries size their thread pools by it."""
    if cores is None or not hasattr(os, "sched_setaffinity"):
        yield
        return
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


_trial: Trial  # A worker's only state.


def _start(shape: str, way: str, log: Path, scratch: Path) -> None:
    global _trial
    _trial = Trial(next(each for each in SHAPES[shape].ways if each.name == way), log, scratch)


def _apply(step: Callable[[Trial], Any]) -> Any:
    return step(_trial)


def _peak_gigabytes(trial: Trial) -> float | None:
    # Not getrusage, whose peak starts from the parent's.
    status = Path("/proc/self/status")
    peak = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
    return int(peak[1]) * 1024 / 1e9 if peak and not trial.way.external else None
