"""What a section takes of a report's tally to run another command on, and when it may go back to the log instead."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date

from fourfold.analysis.report.report_counts import ReportCounts
from fourfold.binding.periods import parse_dated_period
from fourfold.counts.spec import TableKind
from fourfold.counts.tally import Counts
from fourfold.inputs.file_systems.base import STREAM
from fourfold.inputs.files import find_files
from fourfold.inputs.opening import get_paths
from fourfold.options.keys import KeySpec
from fourfold.options.table import LogInput
from fourfold.store.reader import find_stores, read_snapshot


def get_key(counts: ReportCounts, name: str) -> KeySpec:
    return next(key for key in counts.tally.spec.keys if key.name == name)


def has_scores_by(tally: Counts, keys: Sequence[str]) -> bool:
    return any(kind == "scores" and set(keys) <= set(counted) for kind, counted in tally.tables)


def keep_scores_by(tally: Counts, groupings: Sequence[tuple[str, ...]]) -> Counts:
    """The cells and binned scores by these groupings alone. A command regroups every table that it is given."""
    kinds: list[TableKind] = ["cells", "scores"]
    tables = {(kind, keys): tally.sum_by_grouping(kind, {"": keys}) for kind in kinds for keys in groupings}
    kept = tuple(key for key in tally.spec.keys if any(key.name in keys for keys in groupings))
    return replace(tally, spec=replace(tally.spec, keys=kept, calibration_bins=0), tables=tables)


def is_pipe(log: LogInput) -> bool:
    """Whether a log can be read only once."""
    return any(file.version == STREAM for file in find_files(get_paths(log) or ()))


def list_incomplete_periods(log: LogInput) -> set[date]:
    """The periods of a store whose labels can never be complete."""
    by_store = [read_snapshot(store, lambda snapshot: snapshot.manifest.incomplete) for store in find_stores(log)]
    return {parse_dated_period(name) for names in by_store for name in names}
