"""From a source and its reference to an `Estimator`: which keys and which rows each side gives."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import polars as pl

from fourfold.analysis.estimate.binned_rows import BinnedRows
from fourfold.analysis.estimate.binning import BinnedTally
from fourfold.analysis.estimate.estimator import Estimator
from fourfold.analysis.estimate.score_inputs import CannotEstimateError, ScoreInput
from fourfold.analysis.tally_checks import check_default_threshold
from fourfold.counts.tally import Counts
from fourfold.errors import FourfoldError, error_context
from fourfold.front_end import format_option
from fourfold.inputs.opening import no_rows_error
from fourfold.notes import note, warn
from fourfold.options.keys import KeyInput, KeySpec, KnownNames, parse_key, parse_keys, truncate_column
from fourfold.options.settings import Settings
from fourfold.phrases import format_values


class Prepared(NamedTuple):
    """An estimator, and the tally of its source.

    Attributes:
        keys: The keys of `by`, as the source's tally has them.
        reference_filter: What the reference's rows had to pass.
    """

    estimator: Estimator
    keys: Sequence[KeySpec]
    source: Counts
    reference_filter: str | None


def prepare_estimator(
    source: ScoreInput,
    reference: ScoreInput,
    settings: Settings,
    calibrate_by: Sequence[KeyInput] | None,
    *,
    needs_threshold: bool,
) -> Prepared:
    """Count both sides, which may be one. Without `calibrate_by`, the keys that they share are calibrated apart."""
    is_own = reference is source
    by = parse_keys(settings.by, source.columns)
    calibrated = parse_keys(calibrate_by or (), source.columns)
    shared = [key for key in by if is_own or reference.has_key(key)]
    period = _choose_period(reference, shared, settings.period)
    reference_keys = list(dict.fromkeys([*shared, *calibrated]))
    if period is not None and period not in reference_keys:
        reference_keys.append(period)

    binned = source.count(reference_keys if is_own else list(dict.fromkeys([*by, *calibrated])), settings.where)
    tally = binned.tally
    if not tally.rows:
        raise no_rows_error(settings)
    if needs_threshold:
        check_default_threshold(tally)

    if settings.span:
        note(f"{format_option('last')} chooses the rows to estimate, and does not narrow the reference.")
    where = _choose_reference_filter(reference, settings.user_where, period)
    with nullcontext() if is_own else error_context("In the reference"):
        binned_reference = binned if is_own and where == settings.where else reference.count(reference_keys, where)
        rows, labelled = _share_bins(binned, binned_reference)
        # Where the filter leaves nothing to learn from, all of the reference stands in.
        ignored_filter = None if labelled.has_both_labels else where
        if ignored_filter is not None:
            where = None
            rows, labelled = _share_bins(binned, reference.count(reference_keys, None))
    if not labelled.has_both_labels:
        raise _no_reference_error(labelled, is_own=is_own)
    if ignored_filter is not None:
        warn(
            f"The reference lacks positives or negatives where {ignored_filter}, so the estimates are extrapolated "
            "from all its rows."
        )

    times = [key.name for key in shared if key == period or _holds_times(labelled.slices[key.name])]
    shared_names = [key.name for key in shared if key.name not in times]
    lacking = [key.name for key in by if key not in shared and not _holds_times(rows.slices[key.name])]
    if lacking and calibrate_by is None:
        note(f"The reference has no key {format_values(lacking)}, so its slices share one calibration.")
    estimator = Estimator(
        source=rows,
        labelled=labelled,
        calibration_keys=shared_names if calibrate_by is None else [key.name for key in calibrated],
        shared_keys=shared_names,
        period_key=next(iter(times), None) if period is None else period.name,
        is_other_population=ignored_filter is not None,
    )
    counted = {key.name: key for key in tally.spec.keys}
    return Prepared(estimator, [counted[key.name] for key in by], tally, where)


def _choose_period(reference: ScoreInput, keys: Sequence[KeySpec], given: KeyInput | None) -> KeySpec | None:
    """The key to backtest by: `period`, or else the first time among the keys, or else a store's or tally's own."""
    if given is not None:
        key = parse_key(given, reference.columns)
        is_raw_time = key != reference.own_period and _is_plain(key) and reference.is_time(key.source)
        return truncate_column(key.source, "day", key.option) if is_raw_time and key not in keys else key
    for key in keys:
        # A log's column of dates is known by its type once it has been counted.
        if key.period or (reference.own_period and _is_plain(key) and reference.is_time(key.source)):
            return key
    return reference.own_period


def _holds_times(values: pl.Series) -> bool:
    """Whether a key is of dates or times, or of text that starts as ISO 8601 does, such as 2026-11."""
    if values.dtype == pl.String and values.count():
        return bool(values.alias("").str.contains(r"^\d{4}-(0[1-9]|1[0-2])(-\d\d|$)").all())
    return values.dtype.is_temporal()


def _is_plain(key: KeySpec) -> bool:
    return key == KeySpec.for_column(key.name)


def _choose_reference_filter(reference: ScoreInput, where: str | None, period: KeySpec | None) -> str | None:
    """The conditions that hold for the reference too. One on a time only says which rows to estimate."""
    if where is None:
        return None
    from fourfold.binding.sql_subset.parser import list_sql_columns, split_conditions

    period_names = KnownNames([period.source] if period and not period.is_sql else [])

    def applies_to(name: str) -> bool:
        return reference.columns.has_column(name) and not (period_names.has_column(name) or reference.is_time(name))

    kept, dropped = [], []
    for condition in split_conditions(where):
        if all(map(applies_to, list_sql_columns(condition, "where"))):
            kept.append(condition)
        else:
            dropped.append(condition)
    if not dropped:
        return where
    note(f"{' AND '.join(dropped)} chooses the rows to estimate, and does not narrow the reference.")
    return " AND ".join(kept) or None


def _share_bins(source: BinnedTally, reference: BinnedTally) -> tuple[BinnedRows, BinnedRows]:
    """All of the source's rows, and the reference's labelled ones, in the same bins."""
    digits, reference_digits = source.tally.spec.score_digits, reference.tally.spec.score_digits
    if digits != reference_digits:
        raise FourfoldError(
            f"Its scores are binned to {reference_digits} digits, and the source's to {digits}. Give both the same "
            f"{format_option('score_digits')}.",
            option="score_digits",
        )
    edges = np.union1d(source.edges, reference.edges)
    rows, reference_rows = source.rebin(edges), reference.rebin(edges)
    return rows, reference_rows.keep(~reference_rows.is_waiting)


def _no_reference_error(labelled: BinnedRows, *, is_own: bool) -> CannotEstimateError:
    advice = f"Name rows that have both with {format_option('reference')}." if is_own else "Give one that has both."
    found = "no row has a score and a final label"
    if labelled.is_positive[labelled.weight > 0].any():
        found = "the final labels are only positives"
        advice += f" Where only positives are reported, pass {format_option('negative_after')}."
    elif labelled.weight.any():
        found = "the final labels are only negatives"
    place = "" if is_own else "in the reference "
    return CannotEstimateError(f"it learns from positives and negatives, and {place}{found}", advice, "reference")
