"""The default engine's fast path. The Polars engine is its plain twin, and the tests hold them equal.

What makes it fast: text stays as the file's dictionary codes, a row's codes are packed into one narrow integer, and
counting is one indexed add. Each core takes whole row groups and shares nothing with the others until the end.
"""

from collections.abc import Sequence

import polars as pl

from fourfold.engines.cardinality import Watch
from fourfold.engines.kernel.accumulator import Box
from fourfold.engines.kernel.readers import Task, reader_of
from fourfold.engines.kernel.workers import in_parallel
from fourfold.engines.plan import Counted, Rows


def count_in_kernel(rows: Rows, tables: Sequence[Counted], watch: Watch) -> list[pl.DataFrame] | None:
    """The tables, or None where the kernel would be slower than Polars, or no row passes."""
    reader = reader_of(rows)
    if not reader.is_worthwhile():
        return None

    def start() -> list[Box]:
        return [Box(table, watch) for table in tables]

    def add(boxes: list[Box], task: Task) -> None:
        for unit in task():
            for box in boxes:
                box.add(unit)

    first, *others = in_parallel(reader.tasks(), start, add, "Counting", lambda: reader.share_done)
    for boxes in others:
        for box, other in zip(first, boxes, strict=True):
            box.absorb(other)
    counted = [frame for box in first if (frame := box.frame()) is not None]
    return counted if len(counted) == len(tables) else None
