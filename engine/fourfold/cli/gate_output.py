"""How a command that gates ends: the JUnit file, the summary and the exit status."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from fourfold.atomic import whole_file
from fourfold.cli.command import GATE_FAILED, say
from fourfold.cli.destination import Destination, check_output

if TYPE_CHECKING:
    import polars as pl

Junit = Annotated[
    str | None, typer.Option(help="Write the verdicts as JUnit XML.", metavar="FILE", rich_help_panel="Gate")
]


def check_junit(junit: str | None, logs: Sequence[str]) -> None:
    if junit is not None:
        check_output(junit, logs)


def conclude(verdicts: "pl.DataFrame", to: Destination, junit: str | None, *, strict: bool = False) -> None:
    from fourfold.analysis.gates.verdicts import has_failed
    from fourfold.render.terminal.verdict_text import junit_xml, verdicts_text

    if junit is not None:
        with whole_file(junit) as file:
            file.write(junit_xml(verdicts, strict).encode())
    summary = verdicts_text(verdicts, strict)
    if to.is_table and to.output is None:
        to.text(f"\n{summary}")
    else:
        say(summary)
    if has_failed(verdicts, strict):
        raise typer.Exit(GATE_FAILED)
