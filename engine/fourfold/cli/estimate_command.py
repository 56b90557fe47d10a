"""The command estimate."""

from typing import Annotated, Any

from fourfold.cli.command import Logs, command, option, switch
from fourfold.cli.destination import Destination
from fourfold.notes import note
from fourfold.options.table import EstimateOptions


@command(EstimateOptions)
def estimate(
    log: Logs,
    destination: Destination,
    reference: Annotated[
        list[str] | None, option("A log or store with labels to learn from. Default: LOG's own.", "PATH")
    ] = None,
    reference_table: Annotated[
        str | None, option("The reference's table, in its own database or the log's.", "NAME")
    ] = None,
    calibrate_by: Annotated[
        list[str] | None, option('Keys to calibrate apart, or "" for none. Default: those of --by, but times.', "KEY")
    ] = None,
    backtest: Annotated[bool, switch("Show how far off it was on the reference's periods.", "--backtest")] = False,
    period: Annotated[
        str | None, option("The reference's periods, such as ts:day. Default: a time in --by, or a store's.", "KEY")
    ] = None,
    ci: Annotated[float | None, option("The level of the intervals. Default: 0.95.", "LEVEL", panel="Metrics")] = None,
    **options: Any,
) -> None:
    """Expected metrics of the rows that still wait for labels.

    \b
    Examples:
      fourfold estimate store/ --by period,country --metric f1,roc_auc
      fourfold estimate december/ --reference october/ --by country --period ts:day
      fourfold estimate store/ --by country --backtest
    """
    from fourfold.api.estimate import run_estimate
    from fourfold.render.estimate_wording import describe_estimate
    from fourfold.render.terminal.estimate_text import format_estimate

    options |= {"period": period, "ci": ci}
    result = run_estimate(
        log, options, reference or None, calibrate_by or None, backtest=backtest, reference_table=reference_table
    )
    destination.write_result(result.table, lambda: format_estimate(result))
    if not destination.is_table:
        for sentence in describe_estimate(result):
            note(sentence)
