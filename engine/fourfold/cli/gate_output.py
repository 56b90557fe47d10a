"""How a command with a gate ends: the JUnit file, the summary of the verdicts, and the exit status."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fourfold.cli.command import EXIT_GATE_FAILED, option, print_to_stderr, switch
from fourfold.cli.destination import Destination
from fourfold.errors import FourfoldError
from fourfold.output_files import check_output_path, list_input_paths

if TYPE_CHECKING:
    import polars as pl

Junit = Annotated[str | None, option("Write the verdicts as JUnit XML.", "FILE", panel="Gate")]
Strict = Annotated[bool, switch("Exit 1 on undecided too.", "--strict", panel="Gate")]


def check_gate_flags(
    limit: object, example: str, inputs: Mapping[str, Any], junit: str | None, *, strict: bool = False
) -> None:
    """Refuse --strict and --junit with no `limit` to gate on, and a JUnit file that cannot be written."""
    if limit is None and (strict or junit is not None):
        name = "strict" if strict else "junit"
        raise FourfoldError(f"--{name} is for a gate. Add one, as in {example}.", option=name)
    if junit is not None:
        check_output_path(junit, list_input_paths(inputs), "junit")


def report_verdicts(
    verdicts: "pl.DataFrame", destination: Destination, junit: str | None, *, strict: bool = False
) -> None:
    """Write and print a gate's verdicts, and exit with status 1 if it failed."""
    from fourfold.analysis.gates.verdicts import has_failed, set_consequences
    from fourfold.render.junit import write_junit
    from fourfold.render.terminal.verdict_text import format_verdicts

    verdicts = set_consequences(verdicts, strict=strict)
    if junit is not None:
        write_junit(junit, verdicts)
    summary = format_verdicts(verdicts)
    if destination.is_table_on_stdout:
        destination.write_text(f"\n{summary}")
    else:
        print_to_stderr(summary)
    if has_failed(verdicts):
        raise typer.Exit(EXIT_GATE_FAILED)
