"""The main job on logs that are kept in other ways, and from the command line."""

import compileall
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import polars as pl

from benchmarks.peers import PolarsCounts, peers
from benchmarks.seeded_logs import (
    CSV,
    HEADLINE,
    JSON_LINES,
    KEYS,
    ONE_FILE,
    SMALL_FILES,
    SMALL_ROW_GROUPS,
    THOUSAND_ROWS,
    ZSTD_DUCKDB,
    ZSTD_POLARS,
    Log,
)
from benchmarks.shape import PEERS, Shape, Target, Way, ours

WAYS = (ours(by=KEYS), *peers())
TEXT_WAYS = (ours(by=KEYS), Way("polars", PolarsCounts()))
SCORED_TEXT_WAYS = (ours(by=KEYS, score="score"), Way("polars", PolarsCounts(flag=pl.col("score") >= 0.5)))
FOUR_TIMES = (Target("speed", 4, PEERS),)
NEVER_SLOWER = (Target("speed", 1, PEERS),)
POLARS_SCRIPT = f"""
import sys
import polars as pl

keys, label, flag = {list(KEYS)}, pl.col("label"), pl.col("prediction")
rows = pl.scan_parquet(sys.argv[1]).with_columns(pl.col(keys).cast(pl.Categorical))
cells = rows.group_by(keys).agg(
    tp=(label & flag).sum(), fp=(~label & flag).sum(), tn=(~label & ~flag).sum(), fn=(label & ~flag).sum()
)
tp, fp, fn = map(pl.col, ("tp", "fp", "fn"))
table = cells.with_columns(precision=tp / (tp + fp), recall=tp / (tp + fn), f1=2 * tp / (2 * tp + fp + fn))
table.sort(keys).collect().write_csv(sys.stdout)
"""


def _load(log: Path, scratch: Path) -> pl.DataFrame:
    return pl.read_parquet(log, columns=[*KEYS, "label", "prediction"])


def _evaluate(log: Path, *options: str) -> bytes:
    command = [str(Path(sys.executable).with_name("fourfold")), "evaluate", str(log), "--by", ",".join(KEYS), *options]
    return subprocess.run(command, check=True, capture_output=True).stdout


def _compiled(log: Path, scratch: Path) -> Path:
    """Installing a package compiles it, as it did Polars and Typer. An editable install may never have been."""
    import fourfold

    compileall.compile_dir(Path(fourfold.__file__).parent, quiet=1)
    return log


def _print_table(log: Path) -> None:
    _evaluate(log)


def _print_csv(log: Path) -> bytes:
    return _evaluate(log, "--format", "csv")


def _run_polars_script(log: Path) -> bytes:
    return subprocess.run([sys.executable, "-c", POLARS_SCRIPT, log], check=True, capture_output=True).stdout


def _import_only(log: Path) -> None:
    subprocess.run([sys.executable, "-c", "import polars, typer"], check=True)


def _text_shape(name: str, title: str, log: Log, ways: tuple[Way, ...], time: float | None) -> Shape:
    return Shape(name, title, log, ways, (Target("time", time, ("polars",)),), is_main=False)


COMMANDS = (
    Way("fourfold", _print_table, setup=_compiled, external=True),
    Way("fourfold-csv", _print_csv, to_table=pl.read_csv, external=True),
)

SHAPES = (
    Shape("zstd-duckdb", "600 slices, zstd files written by DuckDB", ZSTD_DUCKDB, WAYS, FOUR_TIMES),
    Shape("zstd-polars", "600 slices, zstd files written by Polars", ZSTD_POLARS, WAYS, FOUR_TIMES),
    Shape("small-row-groups", "600 slices, row groups of 10,000 rows", SMALL_ROW_GROUPS, WAYS, NEVER_SLOWER),
    Shape("small-files", "10,000 files of 1,000 rows", SMALL_FILES, WAYS, NEVER_SLOWER),
    Shape("one-file", "600 slices, one large file", ONE_FILE, WAYS, FOUR_TIMES, is_main=False),
    _text_shape("csv", "600 slices, 10 million rows of CSV", CSV, TEXT_WAYS, 1.3),
    _text_shape("csv-scores", "the same, by a threshold on the score", CSV, SCORED_TEXT_WAYS, None),
    _text_shape("json", "600 slices, 10 million rows of JSON Lines", JSON_LINES, TEXT_WAYS, 1.5),
    _text_shape("json-scores", "the same, by a threshold on the score", JSON_LINES, SCORED_TEXT_WAYS, None),
    Shape(
        "in-memory",
        "600 slices, a Polars frame already in memory",
        HEADLINE,
        tuple(replace(way, setup=_load) for way in WAYS),
        NEVER_SLOWER,
    ),
    Shape(
        "command",
        "the whole command on the headline log, against a Polars script",
        HEADLINE,
        (*COMMANDS, Way("polars-script", _run_polars_script, to_table=pl.read_csv, external=True)),
        (Target("speed", 2, ("polars-script",)), Target("speed", 2, ("polars-script",), way="fourfold-csv")),
    ),
    Shape(
        "start-up",
        "the whole command on 1,000 rows, against importing Polars and Typer",
        THOUSAND_ROWS,
        (*COMMANDS, Way("imports", _import_only, external=True), Way("polars", PolarsCounts(), once=True)),
        (Target("time", 2, ("imports",)), Target("time", 2, ("imports",), way="fourfold-csv")),
        is_main=False,
    ),
)
