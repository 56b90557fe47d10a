"""A gate's sums by unit. A store takes them period by period, and a gate pools periods."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date

import polars as pl

from fourfold.binding.periods import PERIOD
from fourfold.counts.tally import Counts
from fourfold.engines.pair_join import ARM
from fourfold.formulas.cluster_sums import PARTS
from fourfold.formulas.unit_sample import measure_recurrence, scale_products


def allow_pooling(tally: Counts) -> Counts:
    """Let sums be added up, which takes a unit that is in several periods for one unit in each."""
    return _map_sums(tally, lambda sums: sums.with_columns(pl.lit(0, pl.Int64).alias(PARTS)))


def allow_for_returning_units(by_arm: Counts, lookup: pl.DataFrame, unit_sample: pl.DataFrame) -> Counts:
    """Raise each arm's pooled sums by how often units come back in its periods, which `lookup` gives."""

    def scale(sums: pl.DataFrame) -> pl.DataFrame:
        arms = [sums.clear()]
        for (arm,), own in sums.partition_by(ARM, as_dict=True).items():
            periods = lookup.filter(pl.col(ARM) == arm)[PERIOD]
            factors = measure_recurrence(unit_sample.filter(pl.col(PERIOD).is_in(periods.implode())), PERIOD)
            arms.append(own.with_columns(scale_products(factors)))
        return pl.concat(arms)

    return _map_sums(by_arm, scale)


def list_periods_without_sums(tally: Counts) -> set[date]:
    """Those with rows of which no table has sums by all the tally's keys."""
    if not tally.spec.cluster:
        return set()
    keys = tally.spec.key_names
    sums = tally.tables.get(("clusters", keys))
    return set(tally.get_table("cells", keys)[PERIOD].unique()) - set(() if sums is None else sums[PERIOD].unique())


def _map_sums(tally: Counts, change: Callable[[pl.DataFrame], pl.DataFrame]) -> Counts:
    tables = {
        (kind, keys): change(table) if kind == "clusters" else table for (kind, keys), table in tally.tables.items()
    }
    return replace(tally, tables=tables)
