"""What `negative_after` means for a store: which periods still wait for labels, and which lost their log meanwhile."""

import polars as pl

from fourfold.binding.periods import (
    LOG_EXPIRED_EARLY,
    UNDATED,
    describe_periods,
    find_first_provisional_period,
    format_period,
    get_period_unit,
    parse_dated_period,
    period_end,
    period_start,
)
from fourfold.front_end import format_option
from fourfold.ingest.request import IngestRequest
from fourfold.notes import warn
from fourfold.store.ledger import Ledger
from fourfold.store.manifest import Manifest

# A day's file often holds a few rows of the next day. Losing no more than this share leaves a period's labels sound.
_NEGLIGIBLE_SHARE = 0.01


def choose_provisional_from(request: IngestRequest, stored: Manifest) -> str | None:
    """The first provisional period. `as_of` keeps final periods final, but the clock may undo a mistyped year."""
    settings, unit = request.settings, get_period_unit(request.period_key)
    first = find_first_provisional_period(settings, unit)
    if first is None:
        return None
    final = [period for period in stored.dated_periods if not stored.is_provisional(period)]
    if settings.as_of is not None and final and _ages_alike(request, stored):
        first = max(first, period_start(period_end(parse_dated_period(final[-1]), unit), unit))
    return format_period(first)


def _ages_alike(request: IngestRequest, stored: Manifest) -> bool:
    """Whether the job still has the store's periods and delay."""
    spec, settings = stored.spec, request.settings
    if spec is None or spec.late_labels is None:
        return False
    has_same_periods = spec.keys[0].period == get_period_unit(request.period_key) and spec.timezone == settings.timezone
    return has_same_periods and spec.late_labels.negative_after == settings.negative_after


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
