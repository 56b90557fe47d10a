"""The results as a Markdown table, which reads well in a terminal too."""

import os
import platform
import re
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from benchmarks.measure import Measurement
from benchmarks.peers import OTHER_ENGINES
from benchmarks.shape import HAND_WRITTEN, Shape, Target

SECTION_HEADER = ("Way", "Time", "Runs", "Peak memory", "Measured", "Target", "Met")
SUMMARY_HEADER = ("Shape", "Way", "Its cost", "Against", "Measured", "Target", "Met")
LIBRARIES = ("fourfold", "polars", "duckdb", "pyarrow", "numpy", "pandas", "scikit-learn")


@dataclass(frozen=True)
class Verdict:
    """A target as measured. The costs are in seconds, in gigabytes for memory, or for size a share of the log's."""

    shape: Shape
    target: Target
    cost: float
    # The best of the ways that the target is against.
    rival: str | None
    rival_cost: float | None

    @property
    def value(self) -> float:
        if self.rival_cost is None:
            return self.cost
        return self.rival_cost / self.cost if self.target.measure == "speed" else self.cost / self.rival_cost

    @property
    def is_speed_against_peers(self) -> bool:
        return self.target.measure == "speed" and self.target.way == "fourfold" and self.rival in HAND_WRITTEN

    def format_cost(self, cost: float) -> str:
        if self.target.measure == "size":
            return f"{cost:.1%} of the log"
        return f"{cost:.2f} GB" if self.target.measure == "memory" else f"{cost:.3f} s"

    def format_cells(self) -> tuple[str, str, str]:
        """What was measured, the bound, and whether it was met."""
        measure, bound = self.target.measure, self.target.bound
        if self.rival is None:
            measured, unit = self.format_cost(self.cost), " GB" if measure == "memory" else " s"
        else:
            measured, unit = f"{self.value:.2f}x the {measure} of {self.rival}", "x"
        if bound is None:
            return measured, "", ""
        sign, met = (">=", self.value >= bound) if measure == "speed" else ("<=", self.value <= bound)
        limit = f"{bound:.0%}" if measure == "size" else f"{bound:g}{unit}"
        return measured, f"{sign} {limit}", "yes" if met else "NO"


def machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    libraries = ", ".join(f"{name} {version(name)}" for name in (*LIBRARIES, *OTHER_ENGINES.values()))
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, {memory:.0f} GB, {platform.system()}.\n"
        f"Python {platform.python_version()}, {libraries}."
    )


def judge_targets(shape: Shape, measurements: Sequence[Measurement]) -> list[Verdict]:
    """A verdict on each of the shape's targets whose ways were all measured."""
    seconds = {each.way.name: each.seconds for each in measurements}
    gigabytes = {each.way.name: each.gigabytes for each in measurements if each.gigabytes is not None}
    sizes = {each.way.name: each.size for each in measurements if each.size is not None}
    verdicts = []
    for target in shape.targets:
        costs = {"memory": gigabytes, "size": sizes}.get(target.measure, seconds)
        if costs.keys() >= {target.way, *target.against}:
            rival = min(target.against, key=costs.__getitem__, default=None)
            verdicts.append(Verdict(shape, target, costs[target.way], rival, costs[rival] if rival else None))
    return verdicts


def section(shape: Shape, measurements: Sequence[Measurement]) -> str:
    verdicts = judge_targets(shape, measurements)
    rows: list[tuple[str, ...]] = []
    for each in measurements:
        judged = [verdict.format_cells() for verdict in verdicts if verdict.target.way == each.way.name]
        judged += [(f"{figure}: {value}", "", "") for figure, value in each.figures.items()]
        first, *others = judged or [("", "", "")]
        memory = "" if each.gigabytes is None else f"{each.gigabytes:.2f} GB"
        runs = "1, cold" if each.way.once else str(each.runs)
        rows.append((each.way.name, f"{each.seconds:.3f} s", runs, memory, *first))
        rows += [("", "", "", "", *row) for row in others]
    return f"### {shape.name}: {shape.title}\n\n{_table(SECTION_HEADER, rows)}\n"


def summary(verdicts: Sequence[Verdict]) -> str:
    """Every target in one table, and then the headline, the median and the worst speed."""
    rows = []
    for each in verdicts:
        against = "" if each.rival_cost is None else each.format_cost(each.rival_cost)
        rows.append((each.shape.name, each.target.way, each.format_cost(each.cost), against, *each.format_cells()))
    met = [row[-1] for row in rows if row[-1]]
    lines = ["### Summary", "", _table(SUMMARY_HEADER, rows), "", f"Targets met: {met.count('yes')} of {len(met)}."]
    speeds = {each.shape.name: each.value for each in verdicts if each.shape.is_main and each.is_speed_against_peers}
    if speeds:
        lines.append(_describe_speeds(speeds))
    return "\n".join(lines) + "\n"


def _describe_speeds(speeds: Mapping[str, float]) -> str:
    worst = min(speeds, key=speeds.__getitem__)
    headline = f"headline {speeds['headline']:.2f}x, " if "headline" in speeds else ""
    return (
        f"Speed against the fastest hand-written Polars or DuckDB query, over {len(speeds)} main shapes: "
        f"{headline}median {statistics.median(speeds.values()):.2f}x, worst {speeds[worst]:.2f}x ({worst})."
    )


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, tuple("-" * width for width in widths), *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
