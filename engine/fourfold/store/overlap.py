"""Whether two stores have counted the same rows, so that reading them as one would count those twice."""

from collections.abc import Sequence

import polars as pl

from fourfold.binding.periods import PERIOD, describe_periods
from fourfold.counts.compatibility import find_differences
from fourfold.counts.tally import concat_tables
from fourfold.errors import FourfoldError
from fourfold.front_end import format_command, format_option
from fourfold.ir.expressions import Expr
from fourfold.ir.to_polars import cols
from fourfold.notes import warn
from fourfold.store.ledger import UNKNOWN, read_ledger
from fourfold.store.reader import Snapshot


def check_no_overlap(first: Snapshot, second: Snapshot, shared_keys: Sequence[str], where: Expr | None) -> None:
    """Refuse two stores that took the same rows from a file, and warn where they may have.

    Only the periods that pass `where` matter. A file is known by its last name and its version, since each job names
    it from its own folder.
    """
    differing = {difference.option for difference in find_differences(first.spec, second.spec)}
    has_same_periods = first.spec.keys[0].period == second.spec.keys[0].period and "timezone" not in differing
    on = ["name", "version", "period"] if has_same_periods else ["name", "version"]
    ours, theirs = _list_contributions(first, where), _list_contributions(second, where)
    common = ours.filter(pl.col("file") != UNKNOWN).join(theirs, on=on, suffix="_second")
    if common.is_empty():
        periods = _match_unnamed_files(ours, theirs)
        if periods and _share_a_slice(first, second, shared_keys, periods):
            warn(
                f"The stores {first.storage.location} and {second.storage.location} may have counted the same files in "
                f"{describe_periods(periods)}, whose names were lost with a ledger. If so, their rows count twice."
            )
        return
    periods = sorted(set(common["period"]))
    if not _share_a_slice(first, second, shared_keys, periods if has_same_periods else None):
        return

    found = (
        f"The stores {first.storage.location} and {second.storage.location} have both counted "
        f"{common['file'].min()!r}, and overlap in {describe_periods(periods)}"
    )
    may_have_split_rows = "where" in differing and None not in (first.spec.where, second.spec.where)
    if may_have_split_rows:
        warn(f"{found}. Any row that passes the filters of both jobs counts twice.")
    elif not has_same_periods or ("where" not in differing and (common["rows"] != common["rows_second"]).all()):
        warn(f"{found}. Some rows may count twice.")
    else:
        raise FourfoldError(
            f"{found}, so rows would count twice. Leave those periods out with {format_option('where')}, or drop them "
            f"from one store: {format_command('run')} takes {format_option('forget')}.",
            file=second.storage.location,
        )


def _list_contributions(snapshot: Snapshot, where: Expr | None) -> pl.DataFrame:
    periods = pl.Series(snapshot.filter_periods(where), dtype=pl.String)
    contributions = read_ledger(snapshot).contributions.filter(pl.col("period").is_in(periods.implode()))
    return contributions.with_columns(name=pl.col("file").str.split("/").list.last())


def _match_unnamed_files(ours: pl.DataFrame, theirs: pl.DataFrame) -> list[str]:
    """The periods in which a file whose name was lost with a ledger has as many rows as one of the other store's."""
    alike = ours.join(theirs, on=["period", "rows"], suffix="_second")
    alike = alike.filter((pl.col("file") == UNKNOWN) | (pl.col("file_second") == UNKNOWN))
    return sorted(set(alike["period"]))


def _share_a_slice(first: Snapshot, second: Snapshot, keys: Sequence[str], periods: Sequence[str] | None) -> bool:
    """False if a key tells the stores' rows apart, as `region` does where each job has a filter on it."""
    # Null may stand for any value of a key that was added after some logs had expired.
    keys = [key for key in keys if key not in (PERIOD, *first.manifest.unknown_keys, *second.manifest.unknown_keys)]
    if not keys:
        return True
    slices = [
        each.read_counts(["cells"], keys, periods).get_table("cells").select(cols(keys)).unique()
        for each in (first, second)
    ]
    return bool(concat_tables(slices).is_duplicated().any())
