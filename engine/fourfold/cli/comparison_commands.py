"""The commands compare, explain and find."""

from typing import Annotated, Any

from fourfold.cli.command import Logs, command, metric_option, option
from fourfold.cli.destination import Destination
from fourfold.cli.gate_output import Junit, Strict, check_gate_flags, report_verdicts
from fourfold.options.table import CompareOptions, ExplainOptions, FindOptions

_ARMS = "Baseline and candidate"

On = Annotated[str | None, option("The key to compare on, such as model_version or ts:day.", "KEY", panel=_ARMS)]
Baseline = Annotated[
    str | None, option("A value of --on, or a range such as 2026-11-01..2026-11-07.", "VALUE", panel=_ARMS)
]
Candidate = Annotated[
    list[str] | None, option("A value or a range. Repeatable. Default: all the others.", "VALUE", panel=_ARMS)
]
Against = Annotated[str | None, option("The baseline's prediction, or score, on the same rows.", "COL", panel=_ARMS)]
PairBy = Annotated[str | None, option("The id that pairs their rows, for shadow traffic.", "COL", panel=_ARMS)]


@command(CompareOptions)
def compare(
    log: Logs,
    destination: Destination,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    max_drop: Annotated[float | None, option("Exit 1 on a sure worsening over this.", "D", panel="Gate")] = None,
    strict: Strict = False,
    junit: Junit = None,
    **options: Any,
) -> None:
    """Model against model, or period against period, in each slice.

    \b
    Examples:
      fourfold compare logs/ --on model_version --baseline v1 --by country --metric f1
      fourfold compare logs/ --on ts:day --baseline 2026-11-01..2026-11-07 --candidate 2026-11-08
      fourfold compare store/ --on period --baseline ..2026-11-07 --metric score_drift,psi
      fourfold compare test.csv --prediction new --against old --max-drop 0.02
      fourfold compare shadow/ --on model --baseline live --pair-by request_id
    """
    from fourfold.api.arguments import ArmOptions
    from fourfold.api.compare import run_compare
    from fourfold.render.terminal.comparison_text import format_comparison

    check_gate_flags(max_drop, "--max-drop 0.02", {"log": log, **options}, junit, strict=strict)
    arms = ArmOptions(on, baseline, candidate, against, pair_by)
    comparison = run_compare(log, options, arms, max_drop, with_summary=destination.is_table)
    destination.write_result(comparison.table, lambda: format_comparison(comparison))
    if comparison.verdicts is not None:
        report_verdicts(comparison.verdicts, destination, junit, strict=strict)


@command(ExplainOptions)
def explain(
    log: Logs,
    destination: Destination,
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
    from fourfold.api.arguments import ArmOptions
    from fourfold.api.explain import run_explain
    from fourfold.render.terminal.explanation_text import format_explanation

    explanation = run_explain(log, options, ArmOptions(on, baseline, candidate, against, pair_by))
    destination.write_result(explanation.table, lambda: format_explanation(explanation))


@command(FindOptions)
def find(
    log: Logs,
    destination: Destination,
    depth: Annotated[int, option("The most keys that one slice combines.", "N")] = 3,
    on: On = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    against: Against = None,
    pair_by: PairBy = None,
    metrics: Annotated[list[str] | None, metric_option("f1")] = None,
    **options: Any,
) -> None:
    """The slices that are worse than the rest or, with --on, that fell most.

    \b
    Examples:
      fourfold find logs/ --by country,device,channel,merchant --metric recall
      fourfold find logs/ --by country,device,amount:10/100 --on model_version --baseline v1
    """
    from fourfold.api.arguments import ArmOptions
    from fourfold.api.find import run_find
    from fourfold.render.terminal.search_text import format_search

    arms = ArmOptions(on, baseline, candidate, against, pair_by)
    search = run_find(log, {**options, "metrics": metrics or None}, arms, depth)
    destination.write_result(search.table, lambda: format_search(search))
