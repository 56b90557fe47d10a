"""The commands demo, evaluate, matrix and metrics."""

import shlex
from dataclasses import replace
from typing import Annotated, Any

import typer

import fourfold as ff
from fourfold.cli.command import Logs, command, commentary
from fourfold.cli.destination import Destination
from fourfold.cli.gate_output import Junit, check_junit, conclude
from fourfold.errors import FourfoldError
from fourfold.options.table import EvaluateOptions, MatrixOptions


def _evaluate(log: list[str], to: Destination, options: dict[str, Any]) -> None:
    if not to.is_table:
        to.table(ff.evaluate(log, **options))
        return
    from fourfold.analysis.evaluate import evaluation
    from fourfold.analysis.load_counts import settings_for
    from fourfold.render.interpretation import evaluation_text

    to.text(evaluation_text(evaluation(log, settings_for(log, options, EvaluateOptions))))


def _require(log: list[str], to: Destination, options: dict[str, Any], texts: list[str], junit: str | None) -> None:
    from fourfold.analysis.evaluate import evaluation
    from fourfold.analysis.load_counts import settings_for
    from fourfold.analysis.requirements import Requirements
    from fourfold.render.interpretation import evaluation_text

    requirements, settings = Requirements.checked(texts), settings_for(log, options, EvaluateOptions)
    check_junit(junit, log)
    whole = evaluation(log, requirements.widened(settings))
    to.write(requirements.judged(whole.table, settings.top), lambda rows: evaluation_text(replace(whole, table=rows)))
    conclude(requirements.verdicts(whole.table, whole.keys), to, junit)


@command(EvaluateOptions)
def evaluate(
    log: Logs,
    to: Destination,
    require: Annotated[
        list[str] | None,
        typer.Option(
            help='Exit 1 unless every row meets this, as in "recall>=0.8".', metavar="TEST", rich_help_panel="Gate"
        ),
    ] = None,
    junit: Junit = None,
    **options: Any,
) -> None:
    """TP, FP, TN, FN and metrics for each slice.

    \b
    Examples:
      fourfold evaluate logs/ --by model_version,country --metric precision,recall,f2
      fourfold evaluate clinic.csv --label truth --prediction guess --positive ill
      fourfold evaluate logs/ --score score --threshold 0.8 --by ts:week --ci 0.95
      fourfold evaluate logs/ --where "amount > 100" --metric roc_auc -o auc.csv
      fourfold evaluate test.csv --by country --require "recall_low>=0.8"
    """
    if require:
        _require(log, to, options, require, junit)
    elif junit:
        raise FourfoldError('--junit is for a gate. Add one, as in --require "recall>=0.8".')
    else:
        _evaluate(log, to, options)


@command(MatrixOptions)
def matrix(log: Logs, to: Destination, **options: Any) -> None:
    """The confusion matrix of each slice.

    \b
    Examples:
      fourfold matrix logs/ --by model_version
      fourfold matrix animals.csv --label species --prediction guess -o cells.csv
    """
    from fourfold.render.terminal.matrix_text import matrix_text

    to.write(ff.matrix(log, **options), lambda result: matrix_text(result, is_cut="top" in options))


@command()
def metrics(to: Destination) -> None:
    """The catalogue of metrics.

    \b
    Examples:
      fourfold metrics
      fourfold metrics --format markdown
    """
    from fourfold.render.terminal.catalogue_text import catalogue_text

    to.write(ff.metrics(), catalogue_text)


@command()
def demo(
    to: Destination,
    rows: Annotated[int, typer.Option(help="How many predictions to write.", metavar="N")] = 1_000_000,
    out: Annotated[str, typer.Option(help="The folder to write them to.", metavar="DIR")] = "fourfold-demo",
) -> None:
    """Write a realistic fraud log and evaluate it.

    \b
    Examples:
      fourfold demo
      fourfold demo --rows 20000000 --out big-demo
    """
    from fourfold.api.demo import DEMO_KEYS, DEMO_METRICS, write_demo

    write_demo(rows, out)
    log, is_shown = shlex.quote(out), to.is_table and to.output is None
    if is_shown:
        to.text(f"Wrote {rows:,} card-fraud predictions to {log}.\n")
        to.text(f"$ fourfold evaluate {log} \\\n    --by {','.join(DEMO_KEYS)} --metric {','.join(DEMO_METRICS)}\n")
    with commentary():
        _evaluate([out], to, {"by": DEMO_KEYS, "metrics": DEMO_METRICS})
    if is_shown:
        versions = "--on model_version --baseline v1"
        to.text(
            "\nSomething is wrong with v2. Try next:\n"
            f"  fourfold compare {log} {versions} \\\n      --by country --metric recall\n"
            f"  fourfold find {log} {versions} \\\n      --by country,device,channel,merchant --metric recall\n"
            f"  fourfold explain {log} {versions} \\\n      --by country,device --metric recall\n"
            f"  fourfold evaluate {log} --by ts:week --metric roc_auc,f1 --ci 0.95\n"
            f"  fourfold threshold {log} --by model_version --maximize f2\n"
            f"  fourfold init {log}"
        )
