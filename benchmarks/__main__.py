"""Time Fourfold against hand-written queries. Exits 1 if any two disagree, and never because of a time."""

import argparse
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.agreement import disagreements
from benchmarks.measure import Repeats, measure
from benchmarks.seeded_logs import Shelf
from benchmarks.shapes import SHAPES


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _shape_names(text: str) -> list[str]:
    """`main` stands for the main shapes, and `others` for the rest."""
    groups = {
        "main": [name for name, shape in SHAPES.items() if shape.is_main],
        "others": [name for name, shape in SHAPES.items() if not shape.is_main],
    }
    return list(dict.fromkeys(shape for name in _names(text) for shape in groups.get(name, [name])))


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=f"Shapes: {', '.join(SHAPES)}")
    add = parser.add_argument
    add("--rows", type=int, default=50_000_000, metavar="N", help="the headline log's rows; the others scale with it")
    add("--only", type=_shape_names, default="main,others", metavar="NAME,...", help="shapes, or main, or others")
    add("--ways", type=_names, metavar="NAME,...", help="the ways to run, such as fourfold,polars (default: all)")
    add("--repeat", type=int, default=5, metavar="K", help="timed runs after the warm-up (default: 5)")
    add("--seconds", type=float, default=5, metavar="S", help="fewer, once a way's have taken so long (default: 5)")
    add("--logs", type=Path, default=Path(__file__).parent / "logs", metavar="DIR", help="where the logs are kept")
    add("--markdown", type=Path, metavar="FILE", help="also write the report to this file")
    add("--in-process", action="store_true", help="for agreement only: one cold run of each way, in this process")
    arguments = parser.parse_args()
    if arguments.rows < 1_000 or arguments.repeat < 1:
        parser.error("--rows must be at least 1000, and --repeat at least 1")
    if unknown := set(arguments.only) - SHAPES.keys():
        parser.error(f"no shape is named {', '.join(sorted(unknown))}. The shapes are {', '.join(SHAPES)}")
    ways = {way.name for name in arguments.only for way in SHAPES[name].ways}
    if unknown := set(arguments.ways or ()) - ways:
        parser.error(f"no way is named {', '.join(sorted(unknown))}. The ways are {', '.join(sorted(ways))}")
    return arguments


def main() -> int:
    arguments = _arguments()
    shelf = Shelf(arguments.logs.resolve(), arguments.rows)
    repeats = None if arguments.in_process else Repeats(arguments.repeat, arguments.seconds)
    timing = "one cold run each" if repeats is None else "median wall time in a warm process"
    sections = [f"{report.machine()}\nHeadline log of {shelf.rows:,} rows (titles give the full size); {timing}.\n"]
    print(sections[0], flush=True)
    agreed = True
    verdicts = []
    for shape in (SHAPES[name] for name in arguments.only):
        ways = [way for way in shape.ways if not arguments.ways or way.name in arguments.ways]
        if not ways:
            continue
        measurements = measure(shape, ways, shelf, repeats)
        if problems := disagreements((each.way, each.table) for each in measurements):
            agreed = False
            print(*(f"{shape.name}: {problem}" for problem in problems), sep="\n", file=sys.stderr)
            continue
        sections.append(report.section(shape, measurements))
        print(sections[-1], flush=True)
        verdicts += report.judge_targets(shape, measurements)
    sections.append(report.summary(verdicts))
    print(sections[-1])
    if arguments.markdown and agreed:
        arguments.markdown.write_text("\n".join(sections))
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
