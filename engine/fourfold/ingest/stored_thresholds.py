"""A job's threshold table against its store: what each stored row was decided by, and what it would be now."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from fourfold.binding.decision import ThresholdRows, ThresholdTable, fingerprint_bytes
from fourfold.binding.periods import PERIOD, format_period
from fourfold.binding.resolver import ColumnResolver
from fourfold.binding.score_grid import get_grid_edges
from fourfold.binding.threshold_table import THRESHOLD, SliceThresholds, read_threshold_table
from fourfold.counts.derived_keys import derive_key
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import SUM_COLUMNS
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import PREDICTED, ROWS, SCORE, SCORED
from fourfold.inputs.log import Log
from fourfold.inputs.scratch import ScratchFolder
from fourfold.inputs.source import FrameSource
from fourfold.ir.to_polars import cols, to_polars_expr
from fourfold.notes import suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.store.layout import CONTRIBUTION, IDS, name_replaced_table
from fourfold.store.manifest import ContributionKind, Manifest
from fourfold.store.packs import group_by_month, is_in_periods
from fourfold.store.reader import Snapshot

# How many bytes may be hashed in the search for an earlier version of a table: about a second's worth.
_MAX_SEARCH_BYTES = 1 << 28


def add_table_contents(spec: CountSpec, settings: Settings, columns: Sequence[str]) -> CountSpec:
    """The spec with the rows of its threshold table, if it has one, as they are read for a log with these columns."""
    decision = spec.decision
    if not isinstance(decision, ThresholdTable):
        return spec
    return replace(spec, decision=replace(decision, contents=_read_table(decision.table, spec.keys, settings, columns)))


def build_empty_log(settings: Settings, columns: Sequence[str]) -> Log:
    """A log with these columns and no rows, against which to read a job when its files may be gone."""
    return Log(settings, [FrameSource.from_frame(pl.DataFrame())]).with_expected_columns(columns)


def _read_table(table: LogInput, keys: Sequence[KeySpec], settings: Settings, columns: Sequence[str]) -> ThresholdRows:
    log = build_empty_log(settings, columns)
    with suppress_messages():  # Counting reads the table too, and says what there is to say.
        return read_threshold_table(table, log, keys).to_contents()


def find_stored_contents(stored: Manifest, table: ThresholdTable, settings: Settings) -> ThresholdRows | None:
    """The threshold table that a store was counted with, if that can be told.

    A store that has only its fingerprint is matched with today's `table`, and with that less some of its lines.
    """
    assert stored.spec is not None
    decision = stored.spec.decision
    if not isinstance(decision, ThresholdTable):
        return None
    if decision.contents is not None:
        return decision.contents
    try:
        if decision.fingerprint == table.fingerprint:
            return _read_table(table.table, stored.spec.keys, settings, stored.columns)
        if not isinstance(table.table, str | os.PathLike) or not os.path.isfile(table.table):
            return None
        path = Path(table.table)
        for content in _list_earlier_versions(path.read_bytes()):
            if fingerprint_bytes(content) == decision.fingerprint:
                with ScratchFolder() as scratch:
                    earlier = Path(scratch.new_path(path.suffix))
                    earlier.write_bytes(content)
                    return _read_table(earlier, stored.spec.keys, settings, stored.columns)
    except FourfoldError:
        pass  # It does not fit the store's keys or columns.
    return None


def _list_earlier_versions(content: bytes) -> Iterator[bytes]:
    """A text file without some adjacent lines: first those at its end, and then any, fewest first."""
    lines = content.splitlines(keepends=True)
    tries = _MAX_SEARCH_BYTES // (len(content) + 1024) // 2
    for end in range(len(lines), max(len(lines) - tries // 2, 0), -1):
        start_of_file = b"".join(lines[:end])
        yield start_of_file
        yield start_of_file.rstrip(b"\r\n")
    gaps = ((start, start + size) for size in range(1, len(lines)) for start in range(1, len(lines) - size))
    for start, end in islice(gaps, tries):
        yield b"".join(lines[:start] + lines[end:])


def list_unstored_keys(contents: ThresholdRows, stored: Manifest) -> list[str]:
    """The table's keys that do not follow from the store's."""
    assert stored.spec is not None
    return [key.name for key in contents.keys if derive_key(key, stored.spec.keys, stored.key_types) is None]


def look_up_thresholds(contents: ThresholdRows, rows: pl.DataFrame, stored: Manifest, settings: Settings) -> pl.Series:
    """The threshold of each stored row, or null where the table has none. The table's keys must all be stored."""
    values = _select_key_values(contents.keys, rows, stored)
    table = replace(SliceThresholds.from_contents(contents), keys=tuple(map(KeySpec.for_column, values.columns[1:])))
    log = Log(settings, [FrameSource.from_frame(values)])
    lookup = table.build_lookup(ColumnResolver(log, log.sources[0]))
    if lookup.on:
        slices = values.with_columns(**{name: to_polars_expr(value) for name, value in lookup.on.items()})
        joined = slices.join(lookup.table, on=list(lookup.on), how="left", nulls_equal=True, maintain_order="left")
    else:
        joined = values.with_columns(pl.lit(lookup.table[THRESHOLD].first(), pl.String).alias(THRESHOLD))
    return joined[THRESHOLD].cast(pl.Float64)


def _select_key_values(keys: Sequence[KeySpec], rows: pl.DataFrame, stored: Manifest) -> pl.DataFrame:
    """ROWS, which keeps the height where there are no keys, and then each key."""
    assert stored.spec is not None
    derived = {key.name: derive_key(key, stored.spec.keys, stored.key_types) for key in keys}
    return rows.select(ROWS, *(key.value.alias(name) for name, key in derived.items() if key is not None))


def _find_unknown_values(key: KeySpec, rows: pl.DataFrame, stored: Manifest) -> pl.Series:
    """Which rows may have any value of a key, since it is not stored, or was added after their file had expired."""
    assert stored.spec is not None
    derived = derive_key(key, stored.spec.keys, stored.key_types)
    if derived is None:
        return pl.repeat(True, rows.height, eager=True)
    periods = stored.list_periods_lacking(derived.sources)
    if not periods:
        return pl.repeat(False, rows.height, eager=True)
    parts = [name for name in (PERIOD, CONTRIBUTION) if name in rows.columns]
    return rows.select(is_in_periods(periods) & derived.value.is_null().all().over(parts)).to_series()


def lacks_keys(contents: ThresholdRows, rows: pl.DataFrame, stored: Manifest) -> pl.Series:
    """Which stored rows cannot be looked up in a table."""
    is_lacking = pl.repeat(False, rows.height, eager=True)
    for key in contents.keys:
        is_lacking |= _find_unknown_values(key, rows, stored)
    return is_lacking


def is_on_grid(thresholds: pl.Series, digits: int) -> pl.Series:
    """Whether each threshold is the edge of a score bin. A null counts as one, since it splits no bin."""
    edges = pl.Series(get_grid_edges(digits) if digits else (), dtype=pl.Float64)
    return thresholds.is_in(edges.implode()).fill_null(True)


def threshold_scores(scores: pl.DataFrame, thresholds: pl.Series) -> pl.DataFrame:
    """Binned scores as cells. A bin's lower edge meets a threshold on the grid just when all its scores do."""
    predicted = (pl.col(SCORE) >= thresholds).cast(pl.String)
    return scores.with_columns(predicted.alias(PREDICTED), pl.col(SCORE).is_not_null().alias(SCORED)).drop(SCORE)


class AffectedRows(NamedTuple):
    """Which stored cells an edit of a threshold table may decide otherwise.

    Attributes:
        by_added: Those that had no threshold, and may have one now.
        by_removed: Those whose row of the table may have gone, or have another threshold.
    """

    by_added: pl.Series
    by_removed: pl.Series


def have_same_keys(old: ThresholdRows, new: ThresholdRows) -> bool:
    return (old.keys, old.is_trimmed) == (new.keys, new.is_trimmed)


def find_affected_rows(
    old: ThresholdRows, new: ThresholdRows, cells: pl.DataFrame, stored: Manifest, settings: Settings
) -> AffectedRows:
    """Compare two tables with the same keys on stored cells, which need not have those keys."""
    added = replace(old, rows=tuple(set(new.rows) - set(old.rows)))
    removed = replace(old, rows=tuple(set(old.rows) - set(new.rows)))
    is_decided = cells[PREDICTED].is_not_null()
    lacks_threshold = ~is_decided & cells[SCORED] if SCORED in cells.columns else ~is_decided
    return AffectedRows(
        lacks_threshold & _may_match(added, cells, stored, settings),
        is_decided & _may_match(removed, cells, stored, settings),
    )


def find_newly_decided_periods(table: ThresholdTable, snapshot: Snapshot, settings: Settings) -> set[str] | None:
    """The periods with rows that had no threshold, and may get one from this table, which has its `contents`.

    Returns None unless it is certain that every other stored row is decided as it was.
    """
    assert table.contents is not None
    old = find_stored_contents(snapshot.manifest, table, settings)
    if old is None or not have_same_keys(old, table.contents):
        return set() if _gives_same_cells(table.contents, snapshot, settings) else None
    periods: set[str] = set()
    for cells in _read_cells_by_contribution(snapshot):
        affected = find_affected_rows(old, table.contents, cells, snapshot.manifest, settings)
        if affected.by_removed.any():
            return None
        periods.update(map(format_period, cells[PERIOD].filter(affected.by_added).unique()))
    return periods


def _read_cells_by_contribution(snapshot: Snapshot) -> Iterator[pl.DataFrame]:
    """All stored cells, with those that were replaced. A key may be unknown in just one contribution to a period."""
    manifest = snapshot.manifest
    kind: ContributionKind = IDS if IDS in manifest.contribution_kinds else "cells"
    periods_by_table = defaultdict(list)
    for period in sorted(manifest.periods):
        periods_by_table[manifest.name_contributions_table(period, kind)].append(period)
    for table, periods in periods_by_table.items():
        for month in group_by_month(periods).values():
            yield from snapshot.read_periods(table, month)
    yield from snapshot.read_periods(name_replaced_table(kind))


def _may_match(contents: ThresholdRows, rows: pl.DataFrame, stored: Manifest, settings: Settings) -> pl.Series:
    """Whether some row of the table may be that of each stored row, going by those of its keys that are known."""
    matches = pl.repeat(False, rows.height, eager=True)
    if not contents.rows:
        return matches
    unknown = [_find_unknown_values(key, rows, stored).alias(str(index)) for index, key in enumerate(contents.keys)]
    flags = pl.DataFrame([*unknown, matches.alias("none")])
    for pattern in flags.unique().iter_rows(named=True):
        known = [index for index in range(len(contents.keys)) if not pattern[str(index)]]
        slices = tuple({(*(row[index] for index in known), "0") for row in contents.rows})
        coarser = ThresholdRows(tuple(contents.keys[index] for index in known), slices, contents.is_trimmed)
        has_pattern = flags.select(pl.all_horizontal(pl.col(name) == flag for name, flag in pattern.items()))
        matches |= has_pattern.to_series() & look_up_thresholds(coarser, rows, stored, settings).is_not_null()
    return matches


def _gives_same_cells(contents: ThresholdRows, snapshot: Snapshot, settings: Settings) -> bool:
    """Whether applying a table's thresholds to the binned scores gives the stored cells."""
    stored = snapshot.manifest
    if "scores" not in stored.table_kinds or list_unstored_keys(contents, stored):
        return False
    counts = snapshot.read_counts(["cells", "scores"])
    scores = counts.get_table("scores")
    if any(lacks_keys(contents, cells, stored).any() for cells in _read_cells_by_contribution(snapshot)):
        return False
    thresholds = look_up_thresholds(contents, scores, stored, settings)
    if not is_on_grid(thresholds, snapshot.spec.score_digits).all():
        return False
    cells = counts.get_table("cells")
    names = [name for name in cells.columns if name not in SUM_COLUMNS]
    both = [cells.select(*cols(names), ROWS), threshold_scores(scores, thresholds).select(*cols(names), -pl.col(ROWS))]
    return bool((pl.concat(both).group_by(cols(names)).agg(pl.col(ROWS).sum())[ROWS] == 0).all())
