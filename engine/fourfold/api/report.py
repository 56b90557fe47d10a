"""`ff.report`."""

import os
from pathlib import Path
from typing import Unpack

from fourfold.analysis.comparison.arms import ComparisonSpec
from fourfold.analysis.report.first_model import check_baseline_is_no_model
from fourfold.analysis.report.report_data import build_report
from fourfold.api.arguments import ArmOptions, attach_arm_arrays, document_options, parse_call
from fourfold.api.report_path import ReportPath
from fourfold.errors import OptionValueError
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.options.table import Column, LogInput, PathLike, ReportOptions
from fourfold.output_files import check_output_path, list_input_paths, to_location
from fourfold.render.report import check_report_format, is_markdown
from fourfold.render.report.writing import write_report


@document_options
def report(
    log: LogInput = None,
    output: PathLike = "report.html",
    *,
    on: Column | None = None,
    baseline: object = None,
    candidate: object = None,
    against: Column | None = None,
    pair_by: Column | None = None,
    title: str | None = None,
    **options: Unpack[ReportOptions],
) -> Path | str:
    """Write one self-contained HTML page about a log, a tally or a store.

    The page leads with what needs attention: warnings, failed gates, a model that got worse, and the weakest slices.
    Then come the confusion matrix, the metrics over time and by slice, and the curves of the scores. It takes
    `evaluate`'s options, and `compare`'s for a comparison. The page needs the extra fourfold[report].

    Args:
        log: Files, folders or globs, a dataframe, a tally or a store. Leave it out where the options are arrays.
        output: The HTML file to write, or an s3:// URL. A name that ends in .md gives the top of the page as Markdown.
            An existing file is replaced once the new one is complete.
        on: The key whose values are compared, such as "model_version". It goes with `baseline`.
        baseline: The value of `on` to compare with, or a range of periods such as "2026-11-01..2026-11-21".
        candidate: The value, values or range of `on` to compare. Default: all but the baseline.
        against: Another model's prediction or score column, to compare with on the same rows.
        pair_by: An id column that pairs the baseline's rows with the candidate's.
        title: The page's name. Default: the last part of the log's path.
        by: The keys to slice by. Default: a time, a model version and a few more that are chosen from the log's first
            rows, or all the keys of a tally or a store. Pass [] for none.
        models: A score or prediction column for each of several models. The page ranks them, and is otherwise of the
            first.
        ci: The level of the confidence intervals, which a report always shows. Default: 0.95.

    Returns:
        The path of the file that was written, which a notebook shows as the page itself. A URL is returned as text.

    Example:
        >>> ff.report("logs/", "rollout.html", by=["ts:day", "country"], on="model_version", baseline="v1")
        PosixPath('rollout.html')
    """
    path = _parse_output(output, list_input_paths({**options, "log": log}))
    arms = ArmOptions(on, baseline, candidate, against, pair_by)
    given = {**options, **arms._asdict()}
    has_log = log is not None
    log, attached, arms = attach_arm_arrays(log, options, arms)
    # The page's command has "..." for each array, since a report holds no rows.
    given |= {name: ... for name, text in {**attached, **arms._asdict()}.items() if text is not given[name]}
    if not has_log:
        given["log"] = None
        attached = {"by": [], **attached}
    check_baseline_is_no_model(options.get("models"), on, baseline)
    comparison = ComparisonSpec.parse_if_given(*arms)
    log, settings = parse_call(log, attached, ReportOptions)
    data = build_report(log, settings, comparison)
    if isinstance(settings.labels, DatabaseTable) and "labels" in settings.given:
        given["labels"] = settings.labels.location.name
    if "by" not in settings.given and (data.file_sizes or isinstance(log, DatabaseTable)):
        # The page's command names the keys that were chosen, so that it makes the same page when the log has grown.
        given["by"] = [key.text for key in data.spec.keys]
    write_report(data, path, given, title)
    return ReportPath.for_page(path) if isinstance(path, Path) and not is_markdown(path) else path


def _parse_output(output: object, inputs: list[PathLike]) -> Path | str:
    if not isinstance(output, str | os.PathLike) or not os.fspath(output):
        raise OptionValueError("output", "the path of the HTML or Markdown file to write", output)
    path = to_location(output)
    check_output_path(path, inputs, "output")
    check_report_format(path, "output")
    return path
