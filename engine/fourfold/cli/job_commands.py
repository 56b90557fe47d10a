"""The commands init and run."""

import os
import shlex
import sys
from contextlib import nullcontext
from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import GATE_FAILED, command
from fourfold.cli.destination import Destination, check_output
from fourfold.errors import FourfoldError
from fourfold.notes import collected_notes
from fourfold.options.table import ColumnOptions, FileOptions


class _InitOptions(ColumnOptions, FileOptions, total=False):
    by: Any
    where: Any
    timezone: Any
    threshold: Any
    metrics: Any
    average: Any
    labels: Any
    id: Any
    order_by: Any
    negative_after: Any


def _option(text: str, metavar: str | None = None, panel: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


def _switch(name: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=text, rich_help_panel=panel)


@command(_InitOptions)
def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A folder, a glob, a file or an s3:// URL.")],
    output: Annotated[str, typer.Option("--output", "-o", help="The job file, or - to print it.", metavar="FILE")] = (
        "job.toml"
    ),
    store: Annotated[str | None, _option("The store's folder. Default: store, beside the job.", "DIR")] = None,
    period: Annotated[str | None, _option("The key that dates a row, such as ts:day.", "KEY")] = None,
    force: Annotated[bool, _switch("--force", "Overwrite the job file.")] = False,
    **options: Any,
) -> None:
    """Look at a log and write a job file for `fourfold run`.

    \b
    Examples:
      fourfold init logs/
      fourfold init logs/ --by model_version,country --positive fraud -o fraud.toml
      fourfold init logs/ --labels chargebacks/ --id id --negative-after 30d
    """
    is_printed = output == "-"
    text = ff.init(log, None if is_printed else output, store=store, period=period, force=force, **options)
    Destination().text(
        text.rstrip() if is_printed else f"Wrote {output}. Read it over, then:\n  fourfold run {shlex.quote(output)}"
    )


@command()
def run(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job file, as `fourfold init` writes it.")],
    to: Destination,
    since: Annotated[str | None, _option("Update only this period and later ones.", "DATE", "Periods")] = None,
    until: Annotated[str | None, _option("Update only this period and earlier ones.", "DATE", "Periods")] = None,
    rebuild: Annotated[bool, _switch("--rebuild", "Count every file again. Expired periods stay.", "Periods")] = False,
    forget: Annotated[
        list[str] | None, _option("Drop a period, or a range A..B, from the store.", "PERIOD", "Periods")
    ] = None,
    replace: Annotated[
        list[str] | None, _option("New files take the place of the period's vanished ones.", "PERIOD", "Periods")
    ] = None,
    append: Annotated[
        list[str] | None, _option("New files add to the period's vanished ones.", "PERIOD", "Periods")
    ] = None,
    as_of: Annotated[str | None, _option("The date to take for today.", "DATE", "Periods")] = None,
    period: Annotated[str | None, _option("The period to judge. Default: the latest over.", "PERIOD", "Gates")] = None,
    junit: Annotated[str | None, _option("Write the verdicts as JUnit XML.", "FILE", "Gates")] = None,
    dry_run: Annotated[bool, _switch("--dry-run", "Say what would change, and write nothing.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Print only errors and failed gates.")] = False,
) -> None:
    """Bring a job's store up to date with its log, and judge its gates.

    \b
    Examples:
      fourfold run job.toml
      fourfold run job.toml --quiet --junit gates.xml
      fourfold run job.toml --rebuild --since 2026-11-01

    Exit status: 0 done, 1 a gate failed, 2 bad input, 3 another run holds the store.
    """
    if to.format not in ("table", "json"):
        raise FourfoldError(f"A run prints as a table or as json, not {to.format}. For rows, use `fourfold query`.")
    if junit is not None:
        check_output(junit, [job])
    if to.output is not None and os.path.exists(job):
        check_output(to.output, [job])
    from fourfold.render.run_summary import run_json, run_text
    from fourfold.render.terminal.verdict_text import verdicts_text

    with collected_notes(pass_on=False) if quiet else nullcontext():
        outcome = ff.run(
            job,
            since=since,
            until=until,
            rebuild=rebuild,
            forget=forget or (),
            replace=replace or (),
            append=append or (),
            as_of=as_of,
            period=period,
            junit=junit,
            dry_run=dry_run,
        )
    if not to.is_table:
        to.text(run_json(outcome))
    elif not quiet or to.output is not None:
        to.text(run_text(outcome))
    elif outcome.failed:
        to.text(verdicts_text(outcome.gates, outcome.strict))
    if outcome.failed:
        sys.stdout.flush()
        raise typer.Exit(GATE_FAILED)
