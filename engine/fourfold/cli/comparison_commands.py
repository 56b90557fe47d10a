"""The commands compare, explain and find."""

from typing import Annotated, Any

import typer

from fourfold.analysis.comparison.options import CompareOptions, ExplainOptions, FindOptions
from fourfold.cli.command import Logs, command
from fourfold.cli.destination import Destination
from fourfold.cli.gate_output import Junit, check_junit, conclude
from fourfold.errors import FourfoldError


def _side(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Sides")


On = Annotated[str | None, _side("The key that tells the sides apart, such as model_version or ts:day.", "KEY")]
Baseline = Annotated[str | None, _side("A value of --on, or a range such as 2026-11-01..2026-11-07.", "VALUE")]
Candidate = Annotated[list[str] | None, _side("A value or a range. Repeatable. Default: all the others.", "VALUE")]
Against = Annotated[str | None, _side("The baseline's prediction, or score, on the same rows.", "COL")]
PairBy = Annotated[str | None, _side("The id that pairs the sides' rows, for shadow traffic.", "COL")]


@command(CompareOptions)
def compare(
    log: Logs,
    to: Destination,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    max_drop: Annotated[
        float | None, typer.Option(help="Exit 1 on a sure worsening over this.", metavar="D", rich_help_panel="Gate")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on undecided too.", rich_help_panel="Gate")] = False,
    junit: Junit = None,
    **options: Any,
) -> None:
    """Model against model, or period against period, in each slice.

    \b
    Examples:
      fourfold compare logs/ --on model_version --baseline v1 --by country --metric f1
      fourfold compare logs/ --on ts:day --baseline 2026-11-01..2026-11-07 --candidate 2026-11-08
      fourfold compare test.csv --prediction new --against old --max-drop 0.02
      fourfold compare shadow/ --on model --baseline live --pair-by request_id
    """
    from fourfold.analysis.compare import comparison
    from fourfold.analysis.comparison.arms import Question
    from fourfold.render.terminal.comparison_text import comparison_text

    if max_drop is None and (strict or junit):
        raise FourfoldError(f"{'--strict' if strict else '--junit'} is for a gate. Add one, as in --max-drop 0.02.")
    check_junit(junit, log)
    result = comparison(log, Question.checked(on, baseline, candidate, against, pair_by), max_drop, options)
    to.write(result.table, lambda _: comparison_text(result))
    if result.verdicts is not None:
        conclude(result.verdicts, to, junit, strict=strict)


@command(ExplainOptions)
def explain(
    log: Logs,
    to: Destination,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    **options: Any,
) -> None:
    """Why a metric moved: the traffic changed, or the model did.

    \b
    Examples:
      fourfold explain logs/ --on model_version --baseline v1 --by country,device --metric recall
      fourfold explain logs/ --on ts:week --baseline 2026-11-02 --candidate 2026-11-09 --by channel
    """
    from fourfold.analysis.comparison.arms import Question
    from fourfold.analysis.explain import explanation
    from fourfold.render.terminal.comparison_text import explanation_text

    result = explanation(log, Question.checked(on, baseline, candidate, against, pair_by), options)
    to.write(result.table, lambda _: explanation_text(result))


@command(FindOptions)
def find(
    log: Logs,
    to: Destination,
    depth: Annotated[int, typer.Option(help="The most keys that one segment names.", metavar="N")] = 3,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option("--metric", help="Repeat or list. Default: f1.", metavar="NAME", rich_help_panel="Metrics"),
    ] = None,
    **options: Any,
) -> None:
    """The segments that are worse than the rest or, with --on, that fell most.

    \b
    Examples:
      fourfold find logs/ --by country,device,channel,merchant --metric recall
      fourfold find logs/ --by country,device,amount:10/100 --on model_version --baseline v1
    """
    from fourfold.analysis.comparison.arms import Question
    from fourfold.analysis.find.find import search
    from fourfold.render.terminal.comparison_text import search_text

    question = Question.if_asked(on, baseline, candidate, against, pair_by)
    result = search(log, question, depth, options | {"metrics": metrics or None})
    to.write(result.table, lambda _: search_text(result))
