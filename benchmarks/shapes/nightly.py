"""The store: what a night costs as history grows, and what a question costs once the log has been counted."""

import json
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl

from benchmarks.peers import peers, write_partitions
from benchmarks.seeded_logs import HEADLINE, KEYS, Log, Shelf, parts, write_days
from benchmarks.shape import PEERS, Shape, Target, Way, call_fourfold, ours

YEAR = Log("year", lambda folder, shelf: write_days(folder, max(shelf.rows, 3_660), days=366))
A_TENTH_OF_THE_LOG = Target("size", 0.1)


def _write_sparse_year(folder: Path, shelf: Shelf) -> None:
    """About 20 rows an hour. A smaller shelf has fewer days."""
    days = max(1, min(365, 365 * shelf.rows // 50_000_000))
    write_days(folder, 480 * days, days)


SPARSE_YEAR = Log("sparse-year", _write_sparse_year)


def _run(project: Path) -> None:
    import fourfold as ff

    ff.run(project / "job.toml")


def _link(file: Path, project: Path) -> None:
    try:
        (project / "logs" / file.name).hardlink_to(file)
    except OSError:  # Another file system.
        shutil.copy2(file, project / "logs")


def _write_job(files: list[Path], scratch: Path, period: str = "ts:day", by: Sequence[str] = KEYS) -> Path:
    """A job over links to some of a log's files."""
    (scratch / "logs").mkdir()
    for file in files:
        _link(file, scratch)
    job = {"log": "logs", "store": "store", "period": period, "by": by}
    (scratch / "job.toml").write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in job.items()))
    return scratch


def _project(files: list[Path], scratch: Path) -> Path:
    """A daily job, run once."""
    _run(_write_job(files, scratch))
    return scratch


def _before_the_last_day(stored: int, log: Path, scratch: Path) -> Path:
    *earlier, last = parts(log)
    _project(earlier[-stored:], scratch)
    (scratch / "store").rename(scratch / "saved")
    _link(last, scratch)
    return scratch


def _remove_store(project: Path) -> None:
    # No error is ignored: a manifest left behind would tell the next run that its work is done.
    if (project / "store").exists():
        shutil.rmtree(project / "store")


def _restore(project: Path) -> None:
    _remove_store(project)
    # Links will do, since a run replaces a file by a rename and never changes one in place. They leave no pages to
    # flush while it is timed, and they keep the modification times, by which it knows that `counts` is untouched.
    shutil.copytree(project / "saved", project / "store", copy_function=os.link)


def _run_after_the_year(project: Path) -> None:
    """A run sums up its newest finished period. Today's date must not decide whether there is one."""
    call_fourfold("run", project / "job.toml", as_of="2027-11-02")


def _adding_a_day(name: str, stored: int) -> Way:
    return Way(name, _run_after_the_year, setup=partial(_before_the_last_day, stored), reset=_restore)


def _evaluate_store(project: Path) -> pl.DataFrame | None:
    return ours(by=KEYS).run(project / "store")


def _count_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def _describe_store(project: Path) -> Mapping[str, str]:
    return {"store": f"{_count_bytes(project / 'store') / 1e6:.1f} MB"}


def _store_way() -> Way:
    return Way(
        "fourfold",
        _evaluate_store,
        setup=lambda log, scratch: _project(parts(log), scratch),
        figures=_describe_store,
        size=lambda project: _count_bytes(project / "store") / _count_bytes(project / "logs"),
    )


def _before_the_last_labels(log: Path, scratch: Path) -> Path:
    """A daily job, run once, on the log with its last day's labels hidden."""
    *earlier, last = parts(log)
    _write_job(earlier, scratch)
    pl.scan_parquet(last).with_columns(label=pl.lit(None, pl.Boolean)).sink_parquet(scratch / "logs" / last.name)
    return _run_first(scratch)


def _estimate_store(project: Path) -> pl.DataFrame | None:
    return ours(command="estimate", by=KEYS).run(project / "store")


def _write_hours_with_duckdb(project: Path) -> Path:
    """The rows of `counts`, in a file for each hour. It keeps no score bins and no ledger, and flushes nothing."""
    cells = {
        "tp": "label AND prediction",
        "fp": "NOT label AND prediction",
        "tn": "NOT label AND NOT prediction",
        "fn": "label AND NOT prediction",
    }
    sums = ", ".join(f"count_if({condition})::BIGINT AS {name}" for name, condition in cells.items())
    counts = f"""SELECT date_trunc('hour', ts::TIMESTAMP) AS period, strftime(period, '%Y-%m-%dT%H') AS hour,
        model_version, count(*) AS n, {sums} FROM log GROUP BY ALL ORDER BY ALL"""
    (project / "store").mkdir()
    write_partitions(project / "logs", counts, project / "store" / "counts", "hour")
    return project


def _run_first(project: Path) -> Path:
    _run(project)
    return project


def _read_counts(project: Path) -> pl.DataFrame:
    return pl.read_parquet(project / "store" / "counts" / "**" / "*.parquet")


def _first_run_on_hours(name: str, run: Callable[[Path], Path]) -> Way:
    return Way(
        name,
        run,
        setup=lambda log, scratch: _write_job(parts(log), scratch, "ts:hour", ["model_version"]),
        reset=_remove_store,
        figures=_describe_store,
        to_table=_read_counts,
    )


SHAPES = (
    Shape(
        "first-run-hours",
        "a first run on a year of hours, 3 MB of log, against only writing each hour's counts",
        SPARSE_YEAR,
        (_first_run_on_hours("fourfold", _run_first), _first_run_on_hours("duckdb", _write_hours_with_duckdb)),
        (Target("time", 20), Target("speed", None, ("duckdb",))),
        is_main=False,
    ),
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
        "600 slices from the store of the 50M-row log, against scans",
        HEADLINE,
        (_store_way(), *peers()),
        (Target("speed", 30, PEERS), A_TENTH_OF_THE_LOG, Target("size", 0.03)),
        is_main=False,
    ),
    Shape(
        "estimate",
        "an estimate of 600 slices with its backtest, from the store of the 50M-row log, against scans",
        HEADLINE,
        (Way("fourfold", _estimate_store, question="estimate", setup=_before_the_last_labels), *peers()),
        (Target("speed", 10, PEERS),),
        is_main=False,
    ),
    Shape(
        "store-year",
        "600 slices from a store of 366 periods",
        YEAR,
        (_store_way(), *peers()),
        (Target("speed", None, PEERS), A_TENTH_OF_THE_LOG),
        is_main=False,
    ),
)
