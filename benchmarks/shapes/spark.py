"""Fourfold on Spark, against the aggregation that a Spark user would write, and what comes back to the driver."""

import os
import shutil
import uuid
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks.peers import METRICS_SQL
from benchmarks.seeded_logs import HEADLINE, KEYS, SMALLER
from benchmarks.shape import Shape, Target, Way, ours


@cache
def _session() -> Any:
    from pyspark.sql import SparkSession

    warnings.filterwarnings("ignore", "PySpark does not yet fully support", FutureWarning)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "OFF",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "2g",
        "spark.sql.shuffle.partitions": str(os.cpu_count()),
        # So that an empty slice gives null, as it does for Fourfold.
        "spark.sql.ansi.enabled": "false",
    }
    return SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()


def _start(log: Path, scratch: Path) -> Path:
    _session()
    return log


def _by_hand(log: Path) -> pl.DataFrame:
    cells = {"tp": "label AND prediction", "fp": "NOT label AND prediction"}
    cells |= {"tn": "NOT label AND NOT prediction", "fn": "label AND NOT prediction"}
    sums = ", ".join(f"sum(CASE WHEN {cell} THEN 1 ELSE 0 END) AS {name}" for name, cell in cells.items())
    _session().read.option("pathGlobFilter", "*.parquet").parquet(str(log)).createOrReplaceTempView("log")
    counts = f"SELECT {', '.join(KEYS)}, {sums} FROM log GROUP BY ALL"
    return pl.DataFrame(_session().sql(f"SELECT *, {METRICS_SQL} FROM ({counts})").toArrow())


def _collected(run: Callable[[Path], object], log: Path) -> Mapping[str, str]:
    """What the last stages sent to the driver in one more run, by Spark's own count."""
    context = _session().sparkContext
    context.setJobGroup(group := uuid.uuid4().hex, "counting bytes")
    run(log)
    tracker, jvm = context.statusTracker(), context._jsc.sc()
    jvm.listenerBus().waitUntilEmpty()
    numbers = {number for job in tracker.getJobIdsForGroup(group) for number in tracker.getJobInfo(job).stageIds}
    stages = [jvm.statusStore().lastStageAttempt(number) for number in numbers]
    size = sum(stage.resultSize() for stage in stages if not stage.shuffleWriteBytes())
    return {"collected": f"{size / 1000:.0f} kB from {sum(stage.inputRecords() for stage in stages):,} rows"}


def _on_spark(way: Way) -> Way:
    return replace(way, setup=_start, external=True, figures=partial(_collected, way.run))


_FOURFOLD = _on_spark(ours(by=KEYS, engine="spark"))
_BINNED = ours("binned-scores", by=KEYS, engine="spark", metrics="roc_auc", approximate=True)

SHAPES = (
    (
        Shape(
            "spark",
            "50M rows and 600 slices on Spark's local mode, in a session that has started",
            HEADLINE,
            (
                _FOURFOLD,
                _on_spark(Way("spark", _by_hand)),
                replace(_FOURFOLD, name="fewer-rows", question="fewer", log=SMALLER, once=True),
                replace(_on_spark(_BINNED), question="binned", once=True),
                ours("one-machine", by=KEYS),
            ),
            (Target("time", 1.2, ("spark",)), Target("speed", None, ("fourfold",), way="one-machine")),
            is_main=False,
        ),
    )
    if find_spec("pyspark") and shutil.which("java")
    else ()
)
