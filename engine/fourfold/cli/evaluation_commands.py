"""The commands demo, evaluate, matrix and metrics."""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import fourfold as ff
from fourfold.cli.command import Logs, command, option, show_messages
from fourfold.cli.destination import Destination
from fourfold.cli.gate_output import Junit, check_gate_flags, report_verdicts
from fourfold.options.table import EvaluateOptions, MatrixOptions

if TYPE_CHECKING:
    from fourfold.analysis.evaluate import Evaluation

_DEMO_NEXT_STEPS = r"""
Something is wrong with v2. Try next:
  fourfold compare {log} --on model_version --baseline v1 \
      --by country --metric recall
  fourfold find {log} --on model_version --baseline v1 \
      --by country,device,channel,merchant --metric recall
  fourfold explain {log} --on model_version --baseline v1 \
      --by country,device --metric recall
  fourfold evaluate {log} --by ts:week --metric roc_auc,f1 --ci 0.95
  fourfold threshold {log} --by model_version --maximize f2
  fourfold init {log}"""


@command(EvaluateOptions)
def evaluate(
    log: Logs,
    destination: Destination,
    require: Annotated[
        list[str] | None, option('Exit 1 unless every row meets this, as in "recall>=0.8".', "TEST", panel="Gate")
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
    check_gate_flags(require or None, '--require "recall>=0.8"', {"log": log, **options}, junit)
    evaluation = _write_evaluation(log, destination, options, require)
    if require:
        report_verdicts(evaluation.list_verdicts(), destination, junit)


def _write_evaluation(
    log: list[str], destination: Destination, options: Mapping[str, Any], require: list[str] | None = None
) -> "Evaluation":
    from fourfold.api.evaluate import run_evaluate
    from fourfold.render.terminal.evaluation_text import format_evaluation

    evaluation = run_evaluate(log, options, require, with_summary=destination.is_table)
    destination.write_result(evaluation.table, lambda: format_evaluation(evaluation))
    return evaluation


@command(MatrixOptions)
def matrix(log: Logs, destination: Destination, **options: Any) -> None:
    """The confusion matrix of each slice.

    \b
    Examples:
      fourfold matrix logs/ --by model_version
      fourfold matrix animals.csv --label species --prediction guess -o cells.csv
    """
    from fourfold.render.terminal.matrix_text import format_matrix

    result = ff.matrix(log, **options)
    destination.write_result(result, lambda: format_matrix(result, is_truncated="top" in options))


@command()
def metrics(destination: Destination) -> None:
    """The catalogue of metrics.

    \b
    Examples:
      fourfold metrics
      fourfold metrics --format markdown
    """
    from fourfold.render.terminal.catalogue_text import format_catalogue

    catalogue = ff.metrics()
    destination.write_result(catalogue, lambda: format_catalogue(catalogue))


@command()
def demo(
    destination: Destination,
    rows: Annotated[int, option("How many predictions to write.", "N")] = 1_000_000,
    out: Annotated[str, option("The folder to write them to.", "DIR")] = "fourfold-demo",
) -> None:
    """Write a realistic fraud log and evaluate it.

    \b
    Examples:
      fourfold demo
      fourfold demo --rows 20000000 --out big-demo
    """
    from fourfold.api.demo import DEMO_KEYS, DEMO_METRICS, write_demo

    write_demo(rows, out)
    quoted_log = shlex.quote(out)
    if destination.is_table_on_stdout:
        flags = f"--by {','.join(DEMO_KEYS)} --metric {','.join(DEMO_METRICS)}"
        destination.write_text(f"Wrote {rows:,} card-fraud predictions to {quoted_log}.\n")
        destination.write_text(f"$ fourfold evaluate {quoted_log} \\\n    {flags}\n")
    with show_messages():  # The table's notes come before the next steps.
        _write_evaluation([out], destination, {"by": DEMO_KEYS, "metrics": DEMO_METRICS})
    if destination.is_table_on_stdout:
        destination.write_text(_DEMO_NEXT_STEPS.format(log=quoted_log))
