"""What a benchmark is: a shape of log, the ways to evaluate it, and the targets that compare them."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import polars as pl

from benchmarks.seeded_logs import Log

# The hand-written ways. Counting has two in each engine: conditional sums, and `count(*)` by label and prediction.
POLARS_AND_DUCKDB = ("polars", "duckdb")
PEERS = (*POLARS_AND_DUCKDB, "polars-count", "duckdb-count")
AUC_PEERS = ("polars", "polars-search")
HAND_WRITTEN = {*PEERS, *AUC_PEERS}


@dataclass(frozen=True)
class Way:
    """One thing to time. `run`, `reset`, `figures` and `size` get what `setup` returned, or else the log's folder."""

    name: str
    # Returns its table with the keys first, or None where there is none to check, or what `to_table` takes.
    run: Callable[[Any], Any]
    # Ways that answer the same question must agree.
    question: str = ""
    # In place of the shape's log.
    log: Log | None = None
    # Untimed, once: takes the log's folder and an empty scratch folder.
    setup: Callable[[Path, Path], Any] | None = None
    # Untimed, before every run.
    reset: Callable[[Any], object] | None = None
    # Untimed, at the end: more to report, such as {"store": "3 MB"}.
    figures: Callable[[Any], Mapping[str, str]] | None = None
    # Untimed, at the end: the size of what it keeps on disk, as a share of the log's.
    size: Callable[[Any], float] | None = None
    # Untimed, at the end: makes the table to check from what `run` returned.
    to_table: Callable[[Any], pl.DataFrame | None] | None = None
    # One run, and no warm-up. No ratio of times may be taken against such a way.
    once: bool = False
    cores: int | None = None
    # The work is done in a child process, whose memory is not measured.
    external: bool = False


@dataclass(frozen=True)
class Target:
    """A bound on a way, as a ratio to the best of the ways `against`, or else in seconds or gigabytes.

    Speed is bounded from below, and the rest from above. Size is a share of the log's. With no bound the figure is
    only reported.
    """

    measure: Literal["speed", "time", "memory", "size"]
    bound: float | None
    against: tuple[str, ...] = ()
    way: str = "fourfold"


@dataclass(frozen=True)
class Shape:
    name: str
    # As at the full size; `--rows` scales rows, slices and files.
    title: str
    log: Log
    ways: tuple[Way, ...]
    targets: tuple[Target, ...] = ()
    # `--only main` runs the main shapes, and the median and the worst speed are taken over them.
    is_main: bool = True


def call_fourfold(command: str, *arguments: Any, **options: Any) -> Any:
    import fourfold as ff

    logging.getLogger("fourfold").setLevel(logging.ERROR)
    return getattr(ff, command)(*arguments, **options)


def ours(name: str = "fourfold", command: str = "evaluate", **options: Any) -> Way:
    """A call of `ff.<command>`. Use `dataclasses.replace` to set the way's other fields."""

    def run(log: Any) -> Any:
        return call_fourfold(command, log, **options)

    return Way(name, run)
