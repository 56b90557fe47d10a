"""What `negative_after` means for a store: which periods still wait for labels, and which lost their log meanwhile."""

import polars as pl

from fourfold.binding.periods import (
    LOG_EXPIRED_EARLY,
    UNDATED,
    describe_periods,
    find_first_provisional_period,
    format_period,
    get_period_unit,
)
from fourfold.front_end import format_option
from fourfold.ingest.request import IngestRequest
from fourfold.notes import warn
from fourfold.store.ledger import Ledger
from fourfold.store.manifest import Manifest

# A day's file often holds a few rows of the next day. Losing no more than this share leaves a period's labels sound.
_NEGLIGIBLE_SHARE = 0.01


def choose_provisional_from(request: IngestRequest, stored: Manifest) -> str | None:
    """The first provisional period. `as_of` never moves it back, but the clock does, which undoes a mistyped year."""
    settings = request.settings
    first = find_first_provisional_period(settings, get_period_unit(request.period_key))
    if first is None:
        return None
    late_labels = stored.spec.late_labels if stored.spec else None
    has_same_delay = late_labels is not None and late_labels.negative_after == settings.negative_after
    if settings.as_of is not None and has_same_delay and stored.provisional_from is not None:
        return max(stored.provisional_from, format_period(first))
    return format_period(first)


def find_incomplete_periods(ledger: Ledger, stored: Manifest, provisional_from: str | None) -> tuple[str, ...]:
    """The periods whose log expired before a run had seen it with all its labels. New ones get a warning.

    A period is complete again once new files have taken the place of those that expired.
    """
    if provisional_from is None:
        return ()
    rows = pl.col("rows")
    shares = ledger.contributions.group_by("period").agg(share=rows.filter(pl.col("vanished") > 0).sum() / rows.sum())
    expired = sorted(shares.filter(pl.col("share") > _NEGLIGIBLE_SHARE, pl.col("period") != UNDATED)["period"])
    # Labels were last joined to these files by the run before this one.
    waiting_from = stored.provisional_from or provisional_from
    incomplete = tuple(period for period in expired if period >= waiting_from or period in stored.incomplete)
    if new := [period for period in incomplete if period not in stored.incomplete]:
        warn(
            f"Gates on metrics will be undecided for {describe_periods(new)}: {LOG_EXPIRED_EARLY}. Put the files back, "
            f"and keep logs for some days longer than {format_option('negative_after')}."
        )
    return incomplete
