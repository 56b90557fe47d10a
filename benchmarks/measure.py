"""Runs a shape's ways, each in a process of its own, and takes their times and peak memory."""

import os
import re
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
from benchmarks.shape import Shape, Way
from benchmarks.shapes import SHAPES


@dataclass(frozen=True)
class Measurement:
    way: Way
    seconds: float
    gigabytes: float | None
    table: pl.DataFrame | None
    figures: Mapping[str, str]


class Trial:
    """A way that is set up and ready to run."""

    def __init__(self, way: Way, log: Path, scratch: Path) -> None:
        self.way = way
        self.subject = way.setup(log, scratch) if way.setup else log
        self.times: list[float] = []
        self.table: pl.DataFrame | None = None

    def reset(self) -> None:
        self.table = None
        if self.way.reset:
            self.way.reset(self.subject)

    def run(self) -> None:
        self.reset()
        start = time.perf_counter()
        self.table = self.way.run(self.subject)
        self.times.append(time.perf_counter() - start)

    def finish(self) -> tuple[float, pl.DataFrame | None, Mapping[str, str]]:
        warm = self.times[1:] or self.times
        return min(warm), self.table, self.way.figures(self.subject) if self.way.figures else {}


def measure(shape: Shape, ways: Sequence[Way], shelf: Shelf, repeat: int, in_process: bool) -> list[Measurement]:
    """The ways take turns, so that a noisy minute slows them all. In process there is one cold run of each."""
    if in_process:
        return [_measure_here(way, shelf.fetch(way.log or shape.log)) for way in ways]
    found = _measure_apart(shape, [way for way in ways if not way.once], shelf, runs=1 + repeat)
    for way in ways:
        if way.once:
            found += _measure_apart(shape, [way], shelf, runs=1)
    return sorted(found, key=lambda measurement: ways.index(measurement.way))


def _measure_here(way: Way, log: Path) -> Measurement:
    with TemporaryDirectory() as scratch:
        trial = Trial(way, log, Path(scratch))
        trial.run()
        seconds, table, figures = trial.finish()
    return Measurement(way, seconds, None, table, figures)


def _measure_apart(shape: Shape, ways: Sequence[Way], shelf: Shelf, runs: int) -> list[Measurement]:
    with ExitStack() as stack:
        workers = [stack.enter_context(_worker(shape, way, shelf.fetch(way.log or shape.log))) for way in ways]
        for _ in range(runs):
            for call in workers:
                call(Trial.run)
        found = []
        for way, call in zip(ways, workers, strict=True):
            gigabytes = call(_peak_gigabytes)
            seconds, table, figures = call(Trial.finish)
            found.append(Measurement(way, seconds, gigabytes, table, figures))
        return found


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
