"""The results as a Markdown table, which reads well in a terminal too."""

import os
import platform
import re
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from benchmarks.measure import Measurement
from benchmarks.shape import Shape, Target

HEADER = ("Way", "Time", "Peak memory", "Measured", "Target", "Met")
LIBRARIES = ("fourfold", "polars", "duckdb", "pyarrow", "numpy", "pandas", "scikit-learn", "polars-ds")


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}.\n"
        f"Python {platform.python_version()}, {libraries}."
    )


def section(shape: Shape, measurements: Sequence[Measurement]) -> str:
    by_name = {each.way.name: each for each in measurements}
    rows: list[tuple[str, ...]] = []
    for name, each in by_name.items():
        judged = [row for target in shape.targets if target.way == name and (row := _judge(target, by_name))]
        judged += [(f"{figure}: {value}", "", "") for figure, value in each.figures.items()]
        first, *others = judged or [("", "", "")]
        memory = "" if each.gigabytes is None else f"{each.gigabytes:.2f} GB"
        rows.append((f"{name} (one run)" if each.way.once else name, f"{each.seconds:.3f} s", memory, *first))
        rows += [("", "", "", *row) for row in others]
    return f"### {shape.name}: {shape.title}\n\n{_table(rows)}\n"


def _judge(target: Target, by_name: Mapping[str, Measurement]) -> tuple[str, str, str] | None:
    """What was measured, the bound and the verdict; None if a way that it needs was not measured."""
    in_memory = target.measure == "memory"
    costs = {name: cost for name, each in by_name.items() if (cost := each.gigabytes if in_memory else each.seconds)}
    if not costs.keys() >= {target.way, *target.against}:
        return None
    value, unit, versus = costs[target.way], " GB" if in_memory else " s", ""
    if target.against:
        best = min(target.against, key=costs.__getitem__)
        value = costs[best] / value if target.measure == "speed" else value / costs[best]
        unit, versus = "x", f" the {target.measure} of {best}"
    measured = f"{value:.2f}{unit}{versus}"
    if target.bound is None:
        return measured, "", ""
    sign, met = (">=", value >= target.bound) if target.measure == "speed" else ("<=", value <= target.bound)
    return measured, f"{sign} {target.bound:g}{unit}", "yes" if met else "NO"


def _table(rows: Sequence[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(HEADER, *rows, strict=True)]
    lines = [HEADER, tuple("-" * width for width in widths), *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
