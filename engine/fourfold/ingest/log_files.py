"""Which of a job's log files are there now, and which have vanished since the last run."""

from collections.abc import Mapping
from dataclasses import replace

from fourfold.binding.open_log import open_files
from fourfold.errors import FourfoldError
from fourfold.ingest.count_files import NewCounts
from fourfold.ingest.request import (
    FileListing,
    IngestRequest,
    NamedFiles,
    drop_table_files,
    format_version,
    list_files,
)
from fourfold.inputs.files import LogFile
from fourfold.inputs.opening import NoRowsError
from fourfold.inputs.tables.history import has_commits
from fourfold.notes import note, warn
from fourfold.options.settings import Settings
from fourfold.phrases import format_values
from fourfold.store.ledger import FileRecord, Ledger
from fourfold.store.manifest import Manifest


def list_job_files(request: IngestRequest, manifest: Manifest) -> FileListing | None:
    """List the job's files. A missing log is an error, unless periods are to be forgotten: then this returns None."""
    try:
        listing = list_files(request)
    except FourfoldError as error:
        if not (request.options.forget and manifest.periods):
            raise
        warn(f"The log was not read. {error}")
        return None
    if not listing.log_files:
        paths = format_values(request.log_paths)
        is_table = any(map(has_commits, listing.log_tables))
        # `append` can bring back what a recount of an empty log took out.
        may_be_emptied = (request.options.append and manifest.spec) or (is_table and manifest.log_tables)
        if not manifest.periods and not may_be_emptied:
            raise NoRowsError(f"The log is empty: {paths} holds no data files. Check the job's log.", option="log")
        note(f"{paths} holds no data files." + ("" if is_table else " The store keeps its history."))
    return listing


def find_vanished_files(ledger: Ledger, listing: FileListing | None, new: NewCounts, settings: Settings) -> set[str]:
    """The files whose stored contributions are no longer in the log under that name, and were not rewritten."""
    if listing is None:
        return set()
    live_files = ledger.list_live_files()
    deleted = live_files - listing.log_files.keys()
    # A file that was emptied counts as deleted, so that an empty log never empties the store.
    files = drop_table_files(listing.log_files)
    without_counts = (live_files & new.files & files.keys()) - {contribution.file for contribution in new.contributions}
    emptied = {name for name in without_counts if _is_empty(files[name], settings)}
    rotated = _find_rotated_files(ledger.log_files, files) & new.files
    return deleted | emptied | rotated


def find_streamed_files(ledger: Ledger, listing: FileListing | None) -> set[str]:
    """The files of the streams that still have a file of an earlier run. Any other may have been started afresh."""
    files = drop_table_files(listing.log_files) if listing else {}
    continued = {files[name].table for name in files.keys() & ledger.log_files.keys()} - {None}
    return {name for name, file in files.items() if file.table in continued}


def _is_empty(file: LogFile, settings: Settings) -> bool:
    """Whether a file has no rows at all, as against none that pass the filter."""
    try:
        with open_files([file], replace(settings, where=None)) as log:
            first_rows = (source.fetch_values(list(source.columns)[:1]).head(1) for source in log.sources)
            return all(rows.collect().is_empty() for rows in first_rows)
    except NoRowsError:
        return True


def _find_rotated_files(records: Mapping[str, FileRecord], files: NamedFiles) -> set[str]:
    """The names that a file has moved onto or away from, as when logs rotate. What they held was not rewritten."""
    old_versions = {name: record.version for name, record in records.items()}
    new_versions = {name: format_version(file) for name, file in files.items()}
    old_names = {version: name for name, version in old_versions.items() if new_versions.get(name) != version}
    rotated = set()
    for name, version in new_versions.items():
        if version in old_names and old_versions.get(name) != version:
            rotated |= {old_names[version], name}
    return rotated
