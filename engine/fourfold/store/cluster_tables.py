"""A store's sums by unit: a table for each grouping that the job's gates use, with a row for each period and slice.

Unlike tallies they do not add, since a unit may be in several slices or periods. They are added all the same where a
call asks for that, and PARTS then says so.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import replace

import polars as pl

from fourfold.binding.keys import name_bins
from fourfold.binding.periods import PERIOD
from fourfold.counts.regroup import Regrouping, bind_regrouping
from fourfold.counts.tally import TableId, sum_duplicate_rows
from fourfold.formulas.cluster_sums import CLUSTER_SUM_COLUMNS
from fourfold.ir.expressions import Column, Expr, all_of, column
from fourfold.ir.to_polars import col, collect, from_frame
from fourfold.options.keys import KeyInput, KeySpec, KeyText
from fourfold.options.settings import DEFAULT_SETTINGS, Settings
from fourfold.store.manifest import ClusterGrouping, Manifest

# The grouping that is kept whatever the gates use.
WHOLE_JOB = ClusterGrouping((), None)
# The keys of a job that can change while its sums stay true.
_IRRELEVANT_KEYS = ("by", "approximate", "score_digits", "bins")


def is_cluster_table(table: str) -> bool:
    """Whether a table has sums by unit, or a sample of units. The job as it is now may have no use for it."""
    return table.startswith("clusters_")


def name_sample_table(manifest: Manifest) -> str:
    return f"{name_cluster_table(manifest, WHOLE_JOB)}.sample"


def name_cluster_table(manifest: Manifest, grouping: ClusterGrouping) -> str:
    """The name changes with all that the sums depend on, so those of another threshold are never taken for these."""
    definition = {key: value for key, value in manifest.definition.items() if key not in _IRRELEVANT_KEYS}
    definition["negative_after"] = "negative_after" in definition
    digest = hashlib.sha256(json.dumps([definition, *grouping], sort_keys=True).encode()).hexdigest()
    return f"clusters_{digest[:8]}"


def bind_cluster_grouping(manifest: Manifest, grouping: ClusterGrouping) -> Regrouping:
    """Its keys, of which the period is the first, and its filter, as expressions of the store's keys."""
    by: tuple[KeyInput, ...] = (KeySpec.for_column(PERIOD), *(KeyText(text, "by") for text in grouping.by))
    return _bind(manifest, replace(DEFAULT_SETTINGS, by=by, where=grouping.where))


def _bind(manifest: Manifest, settings: Settings) -> Regrouping:
    assert manifest.spec is not None
    return bind_regrouping(manifest.spec, pl.DataFrame(schema=manifest.key_schema), settings, "store")


def compute_key(key: KeySpec, value: Expr) -> Expr:
    """A key's value as a tally has it."""
    return name_bins(key, value) if key.edges else value


def regroup_cluster_tables(
    manifest: Manifest, settings: Settings, read_table: Callable[[str], pl.DataFrame | None]
) -> dict[TableId, pl.DataFrame]:
    """Each table that can apply a call's filter, by those of the call's keys that it can give."""
    wanted = _bind(manifest, settings)
    key_values = {key.name: compute_key(key, value) for key, value in wanted.keys.items()}
    schema = collect(from_frame(pl.DataFrame(schema=manifest.key_schema)).select((), key_values)).schema
    kept = {table: bind_cluster_grouping(manifest, grouping) for table, grouping in manifest.cluster_tables.items()}

    tables: dict[TableId, pl.DataFrame] = {}
    # Of those that give the same keys, the one with the fewest of its own has the least to add up.
    for table, own in sorted(kept.items(), key=lambda item: len(item[1].keys)):
        plain = {key.name for key, value in own.keys.items() if _is_stored_key(key, value)}
        applied = {repr(condition) for condition in _list_conditions(own)}
        conditions = {repr(condition): condition for condition in _list_conditions(wanted)}
        remaining = [condition for text, condition in conditions.items() if text not in applied]
        if not applied <= conditions.keys() or any(not condition.columns() <= plain for condition in remaining):
            continue
        keys = {name: value for name, value in key_values.items() if value.columns() <= plain}
        keys |= {key.name: column(key.name) for key in wanted.keys if key in own.keys}
        table_id: TableId = ("clusters", tuple(name for name in key_values if name in keys))
        if table_id in tables or (rows := read_table(table)) is None:
            continue
        passing = from_frame(rows).where(all_of(remaining) if remaining else None)
        regrouped = collect(passing.select(CLUSTER_SUM_COLUMNS, keys))
        regrouped = regrouped.with_columns(col(name).cast(schema[name]) for name in keys)
        tables[table_id] = sum_duplicate_rows(regrouped) if keys else regrouped.sum()
    return tables


def _is_stored_key(key: KeySpec, value: Expr) -> bool:
    return isinstance(value, Column) and value.name == key.name and not key.edges


def _list_conditions(regrouping: Regrouping) -> list[Expr]:
    return [] if regrouping.where is None else regrouping.where.conjuncts()
