"""Checks of a job that need more than its file: of its outputs, and of its keys against what its store counts."""

import os

from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_options import check_gate_clusters, parse_gates
from fourfold.analysis.metric_query import SCORE_FAMILIES
from fourfold.analysis.results import check_key_names
from fourfold.binding.task import Binary, Multiclass, get_average
from fourfold.counts.metric_checks import bind_metrics, check_is_counted, check_metrics_are_counted
from fourfold.counts.spec import CountSpec, note_unused_prediction
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.catalogue import parse_metrics
from fourfold.formulas.metric import MetricSpec
from fourfold.formulas.significance import DEFAULT_LEVEL
from fourfold.front_end import format_option
from fourfold.inputs.file_systems.base import is_url
from fourfold.inputs.file_systems.remote import is_within, split_url
from fourfold.inputs.formats import has_data_extension
from fourfold.inputs.log import MissingColumnError
from fourfold.jobs.job_file import Job
from fourfold.notes import note
from fourfold.options.from_counts import needs_rows_error
from fourfold.options.settings import refuse_negative_after
from fourfold.output_files import check_output_path, check_output_url
from fourfold.store.manifest import Manifest
from fourfold.store.plain_counts import list_count_columns

# The job keys that shape only what is shown: its report and, for the first two, its export.
_EXPORT_KEYS = ("ci", "slicing")
REPORT_ONLY_KEYS = (*_EXPORT_KEYS, "min_rows", "sort", "top", "include_provisional")


def check_outputs(job: Job, junit: str | os.PathLike[str] | None) -> None:
    """Refuse, before any work is done, a file that the run could not write or must not overwrite."""
    if job.report is not None:
        from fourfold.render.report import check_report_format

        check_report_format(job.report, "report")
    # Only inputs that are named one by one are at risk. In a folder or a glob, the job's outputs are not read as log.
    inputs = [str(job.path), *job.log_paths, *job.label_paths]
    if job.database is not None:
        inputs.append(job.database.table.location.name)
    if job.settings.threshold_table is not None:
        inputs.append(job.settings.threshold_table)
    input_files = list(filter(os.path.isfile, inputs))
    export = job.export and job.export.location
    for option, path in (("report", job.report), ("export", export), ("prometheus", job.prometheus), ("junit", junit)):
        if path is None:
            continue
        if is_url(os.fspath(path)):
            _check_output_url(job, os.fspath(path), inputs, option)
            continue
        is_in_new_store = os.path.normpath(os.path.dirname(path)) == os.path.normpath(job.store)
        if not (is_in_new_store and not os.path.exists(job.store)):
            check_output_path(path, input_files, option)


def _check_output_url(job: Job, url: str, inputs: list[str], option: str) -> None:
    """In the store's own bucket no request is needed: reading the store shows whether the bucket can be reached."""
    check_output_url(url, option)
    # A page or an XML file is not taken for data in a folder or a glob, so only other names are looked for there.
    at_risk = [path for path in inputs if is_within(path, url) or has_data_extension(url)]
    is_beside_store = isinstance(job.store, str) and split_url(job.store)[1] == split_url(url)[1]
    if at_risk or not is_beside_store:
        check_output_path(url, at_risk, option)


def check_job_against_spec(job: Job, spec: CountSpec) -> None:
    """Refuse keys, metrics and gates that a store of this spec could never give."""
    check_key_names(spec.keys, list_count_columns(spec))
    metric_spec = parse_metrics(job.settings)
    _check_keeps_scores(metric_spec, spec)
    bind_metrics(metric_spec, spec, binned=True)
    if isinstance(spec.task, Multiclass):
        refuse_negative_after(job.settings)
    for gate in parse_gates(job.gate_tables, spec.keys, unit=job.period_unit, metrics=job.settings.metrics):
        check_gate_clusters(gate, job.settings.cluster, get_average(spec.task))
        _check_gate_against_spec(gate, spec)


def _check_keeps_scores(metric_spec: MetricSpec, spec: CountSpec) -> None:
    score_metrics = metric_spec.filter_family(*SCORE_FAMILIES)
    if not score_metrics or spec.calibration_bins or spec.score_digits:
        return
    name = score_metrics[0].name
    if spec.from_counts:
        raise needs_rows_error(f"The metric {name}", "it has no scores", "metrics")
    if spec.scores:
        advice = f"Leave out {format_option('approximate', False)}."
    else:
        advice = f"Name them with {format_option('score')}."
    message = f"The metric {name} needs scores, and this job keeps none. {advice}"
    raise FourfoldError(message, option="metrics", value=name)


def _check_gate_against_spec(gate: Gate, spec: CountSpec) -> None:
    with error_context(f"In the gate {gate.name!r}"):
        check_metrics_are_counted(MetricSpec(gate.metrics), spec)
        for guard in gate.guards:
            check_is_counted(guard.metric, spec, guard.key, guard.key)
    if gate.estimated and not has_one_binned_score(spec):
        reason = "keeps none" if isinstance(spec.task, Binary) else "is not binary"
        message = f"The gate {gate.name!r} is estimated from one class's binned scores, and this job {reason}."
        raise FourfoldError(message, option="estimated")


def has_one_binned_score(spec: CountSpec) -> bool:
    """Whether a store has what an estimate and a score drift need."""
    return bool(spec.score_digits) and isinstance(spec.task, Binary)


def check_has_label_column(job: Job, manifest: Manifest) -> None:
    """Refuse a job that has come to need labels, while its log still has no column of them."""
    if job.needs_label and manifest.lacks_label_column:
        raise explain_missing_column(job, MissingColumnError(job.settings.label, "label", manifest.columns))


def check_store_has_clusters(job: Job, manifest: Manifest) -> None:
    """Refuse to replay gates by other clusters than the store has summed, since only a run reads the log."""
    is_same_unit = job.settings.cluster == manifest.definition.get("cluster")
    if not is_same_unit or not set(job.cluster_groupings) <= set(manifest.cluster_tables.values()):
        raise FourfoldError(
            "The job's cluster, or the slices of a gate that uses it, are new to the store. Run the job "
            "before a backtest.",
            option="cluster",
        )


def explain_missing_column(job: Job, error: MissingColumnError) -> MissingColumnError:
    """Where the column is the label's, and the job does not name it, add what needs it and how to do without."""
    if error.option == "label" and "label" not in job.settings.given and not job.has_late_labels:
        error.message += (
            f" Labels are needed by {job.label_needed_by}. Name their column with label, or their files under "
            '[labels], or keep to metrics and gates that need none, as in metrics = ["flag_rate", "coverage"].'
        )
    return error


def note_unused_keys(job: Job, spec: CountSpec) -> None:
    """Say which of the job's keys have no effect, or less than their names suggest."""
    settings = job.settings
    note_unused_prediction(settings, spec.decision)
    if not spec.score_digits:
        _note_no_effect(job, "score_digits", "this store keeps no binned scores")
    if not spec.calibration_bins:
        _note_no_effect(job, "bins", "this store keeps no calibration bins")

    has_tables = job.report is not None or job.export is not None
    if job.gates and has_tables and settings.ci not in (None, DEFAULT_LEVEL):
        note(f"{format_option('ci', settings.ci)} does not apply to the gates, which judge at {DEFAULT_LEVEL:.0%}.")
    if job.report is None:
        for key in REPORT_ONLY_KEYS:
            if key not in _EXPORT_KEYS:
                _note_no_effect(job, key, f"it shapes only the report, and the job has no {format_option('report')}")
            elif job.export is None:
                _note_no_effect(job, key, "it shapes only the report and the export, and the job has neither")
    if not job.gates:
        _note_no_effect(job, "strict", "the job has no gates")


def _note_no_effect(job: Job, key: str, reason: str) -> None:
    if job.top_keys.get(key, False) is not False:  # A switch that is off asks for nothing.
        note(f"{format_option(key)} has no effect here: {reason}.")
