"""The commands curve, threshold and calibration."""

from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import Logs, command
from fourfold.cli.destination import Destination
from fourfold.options.table import CalibrationOptions, CurveOptions


@command(CurveOptions)
def curve(
    log: Logs,
    to: Destination,
    threshold: Annotated[
        list[float] | None, typer.Option(help="A point of the curve. Repeatable.", metavar="T")
    ] = None,
    all_thresholds: Annotated[bool, typer.Option("--all-thresholds", help="Every distinct score.")] = False,
    **options: Any,
) -> None:
    """Cells and metrics at many thresholds: the ROC and PR curves.

    \b
    Examples:
      fourfold curve logs/ --threshold 0.3 --threshold 0.5 --threshold 0.7
      fourfold curve logs/ --by model_version -o curves.csv
    """
    to.table(ff.curve(log, threshold=threshold or None, all_thresholds=all_thresholds, **options), "threshold")


@command(CurveOptions)
def threshold(
    log: Logs,
    to: Destination,
    maximize: Annotated[str | None, typer.Option(help="A count metric. Default: f1.", metavar="METRIC")] = None,
    subject_to: Annotated[
        list[str] | None, typer.Option(help='A condition such as "precision>=0.9". Repeatable.', metavar="TEST")
    ] = None,
    cost_fp: Annotated[float | None, typer.Option(help="What a false alarm costs.", metavar="COST")] = None,
    cost_fn: Annotated[float | None, typer.Option(help="What a miss costs.", metavar="COST")] = None,
    **options: Any,
) -> None:
    """The best threshold of each slice.

    \b
    Examples:
      fourfold threshold logs/ --by country --maximize f2 -o cuts.csv
      fourfold threshold logs/ --maximize recall --subject-to "flag_rate<=0.01"
      fourfold threshold logs/ --cost-fp 1 --cost-fn 20
    """
    result = ff.threshold(log, maximize=maximize, subject_to=subject_to, cost_fp=cost_fp, cost_fn=cost_fn, **options)
    to.table(result, "threshold")


@command(CalibrationOptions)
def calibration(log: Logs, to: Destination, **options: Any) -> None:
    """Mean score against observed rate, in each bin of each slice.

    \b
    Examples:
      fourfold calibration logs/ --by model_version --bins 20
    """
    to.table(ff.calibration(log, **options), "score_low")
