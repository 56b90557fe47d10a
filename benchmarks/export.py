"""What `export` adds to a run on a store of 90 days. Run it as `python -m benchmarks.export`."""

import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl

DAYS = 90
ROWS_A_DAY = 100_000
KEY_SIZES = {"country": 8, "device": 3, "model": 2, "shop": 20}
_FIRST_DAY = date(2026, 1, 1)


def write_log(folder: Path) -> None:
    random = np.random.default_rng(0)
    folder.mkdir()
    for number in range(DAYS):
        label = random.random(ROWS_A_DAY) < 0.05
        score = 1 / (1 + np.exp(3 - 4 * label - 1.5 * random.normal(size=ROWS_A_DAY)))
        keys = {name: random.integers(size, size=ROWS_A_DAY) for name, size in KEY_SIZES.items()}
        rows = pl.DataFrame({"day": _FIRST_DAY + timedelta(number), "label": label, "score": score, **keys})
        rows.write_parquet(folder / f"{number}.parquet")


def run_job(folder: Path, **keys: object) -> tuple[float, int]:
    """The seconds and the peak megabytes of one run, in a process of its own."""
    job = folder / "job.toml"
    keys = {"log": "logs", "period": "day", "threshold": 0.5, **keys}
    job.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in keys.items()))
    started = time.perf_counter()
    as_of = str(_FIRST_DAY + timedelta(DAYS))
    process = subprocess.Popen([sys.executable, "-m", "fourfold", "run", job, "--quiet", "--as-of", as_of])
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - started, usage.ru_maxrss // 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_log(folder / "logs")
        for key_count, has_scores in ((3, True), (4, True), (4, False)):
            keys = {"store": f"{key_count}-{has_scores}", "by": list(KEY_SIZES)[:key_count], "approximate": has_scores}
            run_job(folder, **keys)
            print(keys)
            for export in ({}, {"export": "metrics.parquet"}):
                seconds, megabytes = min(run_job(folder, **keys, **export) for _ in range(3))
                print(f"  {'with' if export else 'without'} export: {seconds:.1f} s, {megabytes} MB")
            print(f"  {pl.read_parquet(folder / 'metrics.parquet').height:,} rows")


if __name__ == "__main__":
    main()
