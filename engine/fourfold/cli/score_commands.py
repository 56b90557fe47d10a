"""The commands curve, threshold and calibration."""

from typing import TYPE_CHECKING, Annotated, Any

import fourfold as ff
from fourfold.cli.command import Logs, command, metric_option, option, switch
from fourfold.cli.destination import Destination
from fourfold.options.table import CalibrationOptions, CurveOptions

if TYPE_CHECKING:
    import polars as pl


@command(CurveOptions)
def curve(
    log: Logs,
    destination: Destination,
    threshold: Annotated[list[float] | None, option("A point of the curve. Repeatable.", "T")] = None,
    all_thresholds: Annotated[bool, switch("Every distinct score.", "--all-thresholds")] = False,
    metrics: Annotated[list[str] | None, metric_option("precision, recall, fpr, f1")] = None,
    **options: Any,
) -> None:
    """Cells and metrics at many thresholds: the ROC and PR curves.

    \b
    Examples:
      fourfold curve logs/ --threshold 0.3 --threshold 0.5 --threshold 0.7
      fourfold curve logs/ --by model_version -o curves.csv
    """
    result = ff.curve(
        log, threshold=threshold or None, all_thresholds=all_thresholds, metrics=metrics or None, **options
    )
    _write_table(result, destination, first_after_keys="threshold")


@command(CurveOptions)
def threshold(
    log: Logs,
    destination: Destination,
    maximize: Annotated[str | None, option("A count metric, or name=FORMULA. Default: f1.", "METRIC")] = None,
    minimize: Annotated[str | None, option("The same, where lower is better.", "METRIC")] = None,
    subject_to: Annotated[list[str] | None, option('A condition such as "precision>=0.9". Repeatable.', "TEST")] = None,
    cost_fp: Annotated[str | None, option("What a false alarm costs: a number or a column.", "COST")] = None,
    cost_fn: Annotated[str | None, option("What a miss costs: a number or a column.", "COST")] = None,
    **options: Any,
) -> None:
    """The best threshold of each slice.

    \b
    Examples:
      fourfold threshold logs/ --by country --maximize f2 -o thresholds.csv
      fourfold threshold logs/ --maximize recall --subject-to "flag_rate<=0.01"
      fourfold threshold logs/ --cost-fp 1 --cost-fn 20
      fourfold threshold logs/ --cost-fp 5 --cost-fn amount
    """
    result = ff.threshold(
        log, maximize=maximize, minimize=minimize, subject_to=subject_to, cost_fp=cost_fp, cost_fn=cost_fn, **options
    )
    _write_table(result, destination, first_after_keys="threshold")


@command(CalibrationOptions)
def calibration(log: Logs, destination: Destination, **options: Any) -> None:
    """Mean score against observed rate, in each bin of each slice.

    \b
    Examples:
      fourfold calibration logs/ --by model_version --bins 20
    """
    _write_table(ff.calibration(log, **options), destination, first_after_keys="score_low")


def _write_table(result: "pl.DataFrame", destination: Destination, first_after_keys: str) -> None:
    from fourfold.render.terminal.table_layout import format_table

    keys = result.columns[: result.columns.index(first_after_keys)]
    if len(keys) > 1 and "slice" in keys:
        keys.remove("slice")  # Before other keys, it names each row's grouping.
    destination.write_result(result, lambda: format_table(result, keys))
