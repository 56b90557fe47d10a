"""The command disparity."""

from typing import Annotated, Any

from fourfold.cli.command import Logs, command, metric_option, option, switch
from fourfold.cli.destination import Destination
from fourfold.cli.gate_output import Junit, Strict, check_gate_flags, report_verdicts
from fourfold.options.table import DISPARITY_METRICS, DisparityOptions

_GROUPS = "Groups"


@command(DisparityOptions)
def disparity(
    log: Logs,
    destination: Destination,
    on: Annotated[
        list[str] | None, option("The key of the groups. Repeat or list, for intersections.", "KEY", panel=_GROUPS)
    ] = None,
    baseline: Annotated[
        list[str] | None,
        option("The reference group: a value for each key. Default: the rest.", "VALUE", panel=_GROUPS),
    ] = None,
    summary: Annotated[
        bool, switch("Give each metric's largest gap and smallest ratio.", "--summary", panel=_GROUPS)
    ] = False,
    min_ratio: Annotated[
        float | None, option("Exit 1 if a group's value is surely under this share of another's.", "R", panel="Gate")
    ] = None,
    strict: Strict = False,
    junit: Junit = None,
    metrics: Annotated[list[str] | None, metric_option(", ".join(DISPARITY_METRICS))] = None,
    **options: Any,
) -> None:
    """How the metrics differ between groups, as differences and ratios.

    \b
    Examples:
      fourfold disparity logs/ --on race --metric selection_rate,fpr,fnr
      fourfold disparity logs/ --on race,sex --baseline White,Male --by model_version
      fourfold disparity logs/ --on age:25/45 --summary
      fourfold disparity test.csv --on sex --metric selection_rate --min-ratio 0.8
    """
    from fourfold.analysis.comparison.groups import GroupSpec
    from fourfold.api.disparity import run_disparity
    from fourfold.render.terminal.disparity_text import format_disparities, format_summary

    check_gate_flags(min_ratio, "--min-ratio 0.8", {"log": log, **options}, junit, strict=strict)
    result = run_disparity(
        log,
        {**options, "metrics": metrics or None},
        GroupSpec.parse(on, baseline or None),
        min_ratio,
        summary=summary,
        with_overall=destination.is_table and not summary,
    )
    destination.write_result(result.table, lambda: format_summary(result) if summary else format_disparities(result))
    if result.verdicts is not None:
        report_verdicts(result.verdicts, destination, junit, strict=strict)
