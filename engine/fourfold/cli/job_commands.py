"""The commands init, run and verify."""

import shlex
import sys
from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import EXIT_BAD_INPUT, EXIT_GATE_FAILED, command, option, switch
from fourfold.cli.destination import Destination
from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.base import is_url
from fourfold.notes import collect_messages
from fourfold.options.table import ColumnOptions, CountTableOptions, FileOptions, TableOptions
from fourfold.output_files import check_output_path, lies_within


class _InitOptions(TableOptions, ColumnOptions, CountTableOptions, FileOptions, total=False):
    """The shared options that `init` has flags for. Only the names count: the table of options has their types."""

    by: Any
    where: Any
    timezone: Any
    threshold: Any
    metrics: Any
    average: Any
    cluster: Any
    labels: Any
    label_table: Any
    id: Any
    label_id: Any
    order_by: Any
    negative_after: Any
    negative_where: Any


@command(_InitOptions)
def init(
    log: Annotated[str, typer.Argument(metavar="LOG", help="A folder, a glob, a file, an s3:// URL or a database.")],
    output: Annotated[str, option("The job file, or - to print it.", "FILE", "--output", "-o")] = "job.toml",
    store: Annotated[
        str | None, option("The store's folder or s3:// URL. Default: store, beside the job.", "DIR")
    ] = None,
    period: Annotated[str | None, option("The key that dates a row, such as ts:day.", "KEY")] = None,
    force: Annotated[bool, switch("Overwrite the job file.", "--force")] = False,
    **options: Any,
) -> None:
    """Look at a log and write a job file for `fourfold run`.

    \b
    Examples:
      fourfold init logs/
      fourfold init logs/ --by model_version,country --positive fraud -o fraud.toml
      fourfold init logs/ --labels chargebacks/ --id id --negative-after 30d
    """
    path = None if output == "-" else output
    job_text = ff.init(log, path, store=store, period=period, force=force, **options)
    if path is None:
        Destination().write_text(job_text.rstrip())
    elif is_url(path):
        Destination().write_text(f"Wrote {path}. Read it over, and copy it to the machine that is to run it.")
    else:
        Destination().write_text(f"Wrote {path}. Read it over, then:\n  fourfold run {shlex.quote(path)}")


@command()
def run(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job file, as `fourfold init` writes it.")],
    destination: Destination,
    since: Annotated[str | None, option("Update only this period and later ones.", "DATE", panel="Periods")] = None,
    until: Annotated[str | None, option("Update only this period and earlier ones.", "DATE", panel="Periods")] = None,
    rebuild: Annotated[
        bool, switch("Count every file again, and repair. Expired periods stay.", "--rebuild", panel="Periods")
    ] = False,
    forget: Annotated[
        list[str] | None, option("Drop a period, or a range A..B, from the store.", "PERIOD", panel="Periods")
    ] = None,
    replace: Annotated[
        list[str] | None, option("New files take the place of the period's vanished ones.", "PERIOD", panel="Periods")
    ] = None,
    append: Annotated[
        list[str] | None,
        option("New files add to vanished ones, or replaced counts return.", "PERIOD", panel="Periods"),
    ] = None,
    recount: Annotated[
        list[str] | None, option("Make a period equal to the files that are there now.", "PERIOD", panel="Periods")
    ] = None,
    as_of: Annotated[str | None, option("The date or time to take for now.", "TIME", panel="Periods")] = None,
    period: Annotated[
        str | None, option("The one period to judge. Default: each that is newly ready.", "PERIOD", panel="Gates")
    ] = None,
    junit: Annotated[str | None, option("Write the verdicts as JUnit XML.", "FILE", panel="Gates")] = None,
    backtest: Annotated[
        str | None, option("Only replay the gates over so much of the store, such as 60d.", "AGE", panel="Gates")
    ] = None,
    dry_run: Annotated[bool, switch("Count and judge, but change nothing.", "--dry-run")] = False,
    require_store: Annotated[bool, switch("Fail where the store is missing.", "--require-store")] = False,
    quiet: Annotated[
        bool, switch("Print only errors, warnings, and all verdicts if a gate fails.", "--quiet", "-q")
    ] = False,
) -> None:
    """Bring a job's store up to date with its log, and judge its gates.

    \b
    Examples:
      fourfold run job.toml
      fourfold run job.toml --quiet --junit gates.xml
      fourfold run job.toml --rebuild --since 2026-11-01
      fourfold run job.toml --backtest 60d

    Exit status: 0 done, 1 a gate failed, 2 bad input, 3 another run holds the store.
    """
    from fourfold.analysis.gates.verdicts import IS_FAILING
    from fourfold.render.run_summary import RUN_FORMATS
    from fourfold.render.terminal.verdict_text import format_verdicts

    _check_run_destination(destination, job)
    with collect_messages(keep_notes=not quiet):
        outcome = ff.run(
            job,
            since=since,
            until=until,
            rebuild=rebuild,
            forget=forget or (),
            replace=replace or (),
            append=append or (),
            recount=recount or (),
            as_of=as_of,
            period=period,
            junit=junit,
            dry_run=dry_run,
            backtest=backtest,
            require_store=require_store,
        )
    if not (quiet and destination.is_table_on_stdout) or backtest is not None:
        destination.write_text(RUN_FORMATS[destination.format](outcome))
    elif not outcome.gates.filter(IS_FAILING).is_empty():
        destination.write_text(format_verdicts(outcome.gates))
    if outcome.failed:
        sys.stdout.flush()
        raise typer.Exit(EXIT_GATE_FAILED)


def _check_run_destination(destination: Destination, job: str) -> None:
    from fourfold.jobs.job_file import JobFile
    from fourfold.render.run_summary import RUN_FORMATS

    if destination.format not in RUN_FORMATS:
        raise FourfoldError(
            f"A run prints as a table, json, jsonl or markdown, not {destination.format}. For rows, use "
            "`fourfold query`, or the job's `export`.",
            option="format",
            value=destination.format,
        )
    if destination.path is not None:
        check_output_path(destination.path, [job], "output")
        export = JobFile(job).find_location("export")
        if export is not None and lies_within(destination.path, export):
            raise FourfoldError(f"{destination.path} is the job's export. Name another file.", option="output")


@command()
def verify(
    store: Annotated[str, typer.Argument(metavar="STORE", help="A store's folder or s3:// URL.")],
    destination: Destination,
) -> None:
    """Check every file of a store, and say what would repair any damage.

    \b
    Examples:
      fourfold verify store/
      fourfold verify s3://ml-metrics/fraud/ --format json

    Exit status: 0 no damage, 2 damage or no store.
    """
    from fourfold.render.terminal.verify_text import format_verification

    with collect_messages(keep_warnings=not destination.is_table_on_stdout):
        files = ff.verify(store)
    destination.write_result(files, lambda: format_verification(files))
    if (files["status"] == "damaged").any():
        sys.stdout.flush()
        raise typer.Exit(EXIT_BAD_INPUT)
