"""The command report."""

from typing import Annotated, Any

import fourfold as ff
from fourfold.cli.command import Logs, command, option
from fourfold.cli.comparison_commands import Against, Baseline, Candidate, On, PairBy
from fourfold.cli.destination import Destination
from fourfold.options.table import ReportOptions
from fourfold.render.escaping import escape_controls


@command(ReportOptions)
def report(
    log: Logs,
    output: Annotated[
        str, option("The HTML file to write, or a .md file for its summary.", "FILE", "--output", "-o", panel="Output")
    ] = "report.html",
    title: Annotated[str | None, option("The page's name. Default: the log's path.", "TEXT", panel="Output")] = None,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    **options: Any,
) -> None:
    """One HTML file that leads with what needs attention.

    Without --by it chooses a time, a model version and a few more keys, or takes all of a store's keys.

    \b
    Examples:
      fourfold report logs/ --output report.html
      fourfold report logs/ --by ts:day,model_version,country --metric precision,recall,f2
      fourfold report store/ --last 7d -o summary.md
      fourfold report store/ --on model_version --baseline v1 -o rollout.html
      fourfold report logs/ --models live,shadow
    """
    path = ff.report(
        log,
        output,
        on=on,
        baseline=baseline,
        candidate=candidate or None,
        against=against,
        pair_by=pair_by,
        title=title,
        **options,
    )
    Destination().write_text(escape_controls(str(path)))
