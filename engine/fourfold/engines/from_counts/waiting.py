"""The rows of a table of counts that are marked provisional or incomplete, and so do not have all their labels."""

import polars as pl

from fourfold.binding.count_columns import WAITING_FLAGS
from fourfold.binding.periods import NoFinalRowsError, Provisional
from fourfold.engines.from_counts.rows import IS_PROVISIONAL, IS_WAITING, CountRows
from fourfold.engines.plan import ScanPlan
from fourfold.front_end import format_option
from fourfold.notes import note, warn


def leave_out_waiting(plan: ScanPlan, chosen: CountRows, table: CountRows) -> CountRows:
    """A verdict leaves such rows out. So does a store, until they are no longer marked."""
    settings = plan.log.settings
    if not table.frame[IS_WAITING].any() or not plan.stats.needs_label:
        if settings.include_provisional and "include_provisional" in settings.given:
            note(f"{format_option('include_provisional')} has no effect here: no row is marked provisional.")
        return chosen
    flags = " or ".join(filter(plan.log.has_column, WAITING_FLAGS))
    marked = f"Rows of {table.origin} are marked {flags}"
    if not settings.only_final_periods:
        # Whoever is given a tally with provisional periods warns of those.
        has_incomplete_rows = (table.frame[IS_WAITING] != table.frame[IS_PROVISIONAL]).any()
        if has_incomplete_rows or find_provisional(plan, chosen.frame) is None:
            warn(f"{marked}: they do not have all their labels, so every metric may be off wherever they count.")
        return chosen
    final = chosen.filter(~pl.col(IS_WAITING))
    if final.frame.height == chosen.frame.height:
        raise NoFinalRowsError(f"{marked}, but not in the grouping that is needed here")
    if final.frame.is_empty() and not plan.is_for_store:
        raise NoFinalRowsError(f"All the rows that were read of {table.origin} are marked {flags}")
    note(f"{marked}, and were left out: while labels are still arriving, every metric may be off.")
    return final


def find_provisional(plan: ScanPlan, rows: pl.DataFrame) -> Provisional | None:
    """The provisional periods, if a key of the call is a time, so that its result marks them too."""
    marked = rows.filter(IS_PROVISIONAL)
    times = [key for key in plan.spec.keys if rows.schema[key.name] in (pl.Date, pl.Datetime)]
    firsts = {key: marked[key.name].drop_nulls().sort()[0] for key in times if marked[key.name].count()}
    if not firsts:
        return None
    # Another time, such as that of signing up, does not set the marked rows apart as well as their own does.
    own = min(firsts, key=lambda key: (rows[key.name] >= firsts[key]).mean())
    return Provisional(firsts[own], {key.name: first for key, first in firsts.items() if key.source == own.source})
