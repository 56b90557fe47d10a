"""The store: what a night costs as history grows, and what a question costs once the log has been counted."""

import json
import os
import shutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.peers import peers
from benchmarks.seeded_logs import HEADLINE, KEYS, Log, parts, write_days
from benchmarks.shape import PEERS, Shape, Target, Way, ours

YEAR = Log("year", lambda folder, shelf: write_days(folder, max(shelf.rows, 3_660), days=366))


def _run(project: Path) -> None:
    import fourfold as ff

    ff.run(project / "job.toml")


def _link(file: Path, project: Path) -> None:
    try:
        (project / "logs" / file.name).hardlink_to(file)
    except OSError:  # Another file system.
        shutil.copy2(file, project / "logs")


def _project(files: list[Path], scratch: Path) -> Path:
    """A job over links to some of a log's files, run once."""
    (scratch / "logs").mkdir()
    for file in files:
        _link(file, scratch)
    job = {"log": "logs", "store": "store", "period": "ts:day", "by": KEYS}
    (scratch / "job.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in job.items()))
    _run(scratch)
    return scratch


def _before_the_last_day(stored: int, log: Path, scratch: Path) -> Path:
    *earlier, last = parts(log)
    _project(earlier[-stored:], scratch)
    (scratch / "store").rename(scratch / "saved")
    _link(last, scratch)
    return scratch


def _restore(project: Path) -> None:
    shutil.rmtree(project / "store", ignore_errors=True)
    # Links will do, since a run never changes a file in place, and they leave no pages to flush while it is timed.
    shutil.copytree(project / "saved", project / "store", copy_function=os.link)


def _adding_a_day(name: str, stored: int) -> Way:
    return Way(name, _run, setup=partial(_before_the_last_day, stored), reset=_restore)


def _evaluate_store(project: Path) -> pl.DataFrame | None:
    return ours(by=KEYS).run(project / "store")


def _sizes(project: Path) -> Mapping[str, str]:
    log, store = (sum(file.stat().st_size for file in (project / name).rglob("*.*")) for name in ("logs", "store"))
    return {"store": f"{store / 1e6:.1f} MB, {store / log:.1%} of the log"}


def _store_way() -> Way:
    return Way("fourfold", _evaluate_store, setup=lambda log, scratch: _project(parts(log), scratch), figures=_sizes)


SHAPES = (
    Shape(
        "add-a-day",
        "adding a day of 137,000 rows to a store of 365 periods, against a store of one",
        YEAR,
        (_adding_a_day("fourfold", 365), _adding_a_day("one-stored", 1)),
        (Target("time", 1.5, ("one-stored",)),),
        is_main=False,
    ),
    Shape(
        "store",
        "600 slices from the store of the 50M-row log, which should be under 3% of its size, against scans",
        HEADLINE,
        (_store_way(), *peers()),
        (Target("speed", 30, PEERS),),
        is_main=False,
    ),
    Shape(
        "store-year",
        "600 slices from a store of 366 periods",
        YEAR,
        (_store_way(), *peers()),
        (Target("speed", None, PEERS),),
        is_main=False,
    ),
)
