"""The command report."""

from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import Logs, command
from fourfold.cli.comparison_commands import Against, Baseline, Candidate, On, PairBy
from fourfold.cli.progress_bar import BAR
from fourfold.options.table import EvaluateOptions
from fourfold.render.escaping import printable


def _output(*flags: str, text: str, metavar: str) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel="Output")


@command(EvaluateOptions)
def report(
    log: Logs,
    output: Annotated[str, _output("--output", "-o", text="The HTML file to write.", metavar="FILE")] = "report.html",
    title: Annotated[str | None, _output(text="The page's name. Default: the log's path.", metavar="TEXT")] = None,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    **options: Any,
) -> None:
    """One HTML file that leads with what needs attention.

    Without --by it chooses a time, a model version and a few segments, or takes all of a store's keys.

    \b
    Examples:
      fourfold report logs/ --output report.html
      fourfold report logs/ --by ts:day,model_version,country --metric precision,recall,f2
      fourfold report store/ --on model_version --baseline v1 -o rollout.html
    """
    sides: dict[str, Any] = {"baseline": baseline, "candidate": candidate or None, "against": against}
    written = ff.report(log, output, on=on, pair_by=pair_by, title=title, **sides, **options)
    BAR.clear()
    print(printable(str(written)))
