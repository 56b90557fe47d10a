"""The file that a job's `export` names: where it may be, and writing it."""

import os
from collections.abc import Iterator

import polars as pl

from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.cluster_sums import N_CLUSTERS
from fourfold.front_end import format_option
from fourfold.jobs.export_table import GROUPING_COLUMN, ExportTable
from fourfold.jobs.job_file import Export, Job
from fourfold.notes import note
from fourfold.output_files import lies_within, open_output
from fourfold.phrases import format_values
from fourfold.render.data_formats import write_result
from fourfold.store.reader import Snapshot


def check_export_location(export: Export, job: Job, junit: str | os.PathLike[str] | None) -> None:
    """Refuse a place where the export would be taken for data, or would replace another of the job's files."""
    for place, description in _list_taken_places(job, junit):
        if place is not None and lies_within(export.location, place):
            raise FourfoldError(
                f"Cannot write {export.location} for {format_option('export')}: it is, or lies within, {description}. "
                "Name a file outside that.",
                option="export",
                file=os.fspath(export.location),
            )


def _list_taken_places(
    job: Job, junit: str | os.PathLike[str] | None
) -> Iterator[tuple[str | os.PathLike[str] | None, str]]:
    yield job.store, f"the store {job.store}, which holds only its own files"
    for path in job.log_paths:
        yield path, f"the log {path}, whose readers would take it for predictions"
    for path in job.label_paths:
        yield path, f"the labels {path}, whose readers would take it for labels"
    if isinstance(job.settings.threshold_table, str | os.PathLike):
        yield job.settings.threshold_table, "the job's threshold table"
    yield job.report, "the job's report"
    yield job.prometheus, "the job's file for Prometheus"
    yield junit, "the run's JUnit file"


def write_export(export: Export, job: Job, snapshot: Snapshot) -> None:
    """Replace the export with the metrics of a store that the run has committed."""
    with error_context("The store is up to date, but the export is not"):
        table = ExportTable(job, snapshot.spec).compute(snapshot)
        with open_output(export.location) as file:
            write_result(table, export.format, file)
    if snapshot.spec.cluster:
        _note_groupings_without_intervals(table)


def _note_groupings_without_intervals(table: pl.DataFrame) -> None:
    sums = table.group_by(GROUPING_COLUMN, maintain_order=True).agg(pl.col(N_CLUSTERS).count())
    if names := sums.filter(pl.col(N_CLUSTERS) == 0)[GROUPING_COLUMN].to_list():
        note(
            f"The export has no intervals for {format_values(names)}. With {format_option('cluster')}, a store keeps "
            "what they need only for the whole job and the slices of its gates."
        )
