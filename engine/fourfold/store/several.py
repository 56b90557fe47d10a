"""Reading one store or several as one. Each answers the call by itself, and the answers are added.

So stores need to agree only on what a call reads: the keys that it names, and the scores if its metrics need them.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import combinations
from typing import TypeVar

import polars as pl

from fourfold.binding.periods import (
    PERIOD,
    UNDATED,
    NoFinalRowsError,
    note_provisional_left_out,
    parse_dated_period,
)
from fourfold.counts.compatibility import check_can_add, find_differences
from fourfold.counts.derived_keys import find_common_unit
from fourfold.counts.regroup import Regrouping, bind_regrouping
from fourfold.counts.spec import CountSpec, RequiredStats
from fourfold.counts.tally import Counts, sum_tallies
from fourfold.errors import FourfoldError, error_context
from fourfold.front_end import format_option
from fourfold.inputs.file_systems.base import is_url
from fourfold.notes import note, suppress_messages
from fourfold.options.keys import KeySpec
from fourfold.options.settings import Settings
from fourfold.store.overlap import check_no_overlap
from fourfold.store.reader import Snapshot, read_snapshot

Result = TypeVar("Result")


def read_snapshots(stores: Sequence[str], read: Callable[[Sequence[Snapshot]], Result]) -> Result:
    """`read_snapshot` of several stores. Naming one of them twice is an error."""
    places = [store.rstrip("/") if is_url(store) else os.path.realpath(store) for store in stores]
    for store, place in zip(stores, places, strict=True):
        if places.count(place) > 1:
            message = f"The store {store} is given twice, which would count its rows twice. Give it once."
            raise FourfoldError(message, file=store)

    def open_rest(opened: Sequence[Snapshot]) -> Result:
        if len(opened) == len(stores):
            return read(opened)
        return read_snapshot(stores[len(opened)], lambda snapshot: open_rest([*opened, snapshot]))

    return open_rest([])


def find_shared_spec(snapshots: Sequence[Snapshot]) -> CountSpec:
    """What the first store counts, by the keys that all of them have. The period is the shortest that all can give."""
    first, *others = (snapshot.spec for snapshot in snapshots)
    keys = [key for key in first.keys[1:] if all(_has_key_like(key, first, other) for other in others)]
    unit = find_common_unit([spec.keys[0].period for spec in (first, *others)])
    if unit is not None and all(other.timezone == first.timezone for other in others):
        keys.insert(0, replace(first.keys[0], period=unit))
    return replace(first, keys=tuple(keys))


def _has_key_like(key: KeySpec, spec: CountSpec, other: CountSpec) -> bool:
    try:
        with suppress_messages():
            check_can_add(_keep_keys(spec, spec, {key.name}), _keep_keys(spec, other, {key.name}))
    except FourfoldError:
        return False
    return True


def _keep_keys(base: CountSpec, spec: CountSpec, names: set[str]) -> CountSpec:
    """`base` with some keys of `spec`, so that two such specs can differ in nothing but what those keys mean."""
    return replace(base, keys=tuple(key for key in spec.keys if key.name in names), timezone=spec.timezone)


def read_regrouped(snapshots: Sequence[Snapshot], settings: Settings, stats: RequiredStats) -> Counts:
    """The tally that these settings would have counted from the logs of all the stores."""
    if len(snapshots) == 1:
        return snapshots[0].read_regrouped(settings, stats)

    shared = find_shared_spec(snapshots)
    own_settings = [_use_own_keys(settings, shared, snapshot.spec) for snapshot in snapshots]
    regroupings = [_bind(snapshot, own) for snapshot, own in zip(snapshots, own_settings, strict=True)]
    # The span of `last` is of periods that are whole in every store.
    without_span = replace(own_settings[0], where=settings.user_where)
    read_keys = _list_keys_read_as_stored(_bind(snapshots[0], without_span))
    _check_compatible(snapshots, [_keep_keys(shared, snapshot.spec, read_keys) for snapshot in snapshots])

    tallies = _read_each(snapshots, own_settings, stats)
    answering = [snapshots[index] for index in tallies]
    _check_compatible(answering, [tally.spec for tally in tallies.values()])
    for (first, regrouping), (second, _) in combinations(zip(snapshots, regroupings, strict=True), 2):
        check_no_overlap(first, second, find_shared_spec([first, second]).key_names, regrouping.where)
    if any(key.source == PERIOD or key.name == PERIOD for key in regroupings[0].keys):
        _note_earlier_ends(snapshots)
    with suppress_messages():  # `_check_compatible` has given its warnings.
        return sum_tallies(list(tallies.values()))


def _use_own_keys(settings: Settings, shared: CountSpec, own: CountSpec) -> Settings:
    """Where a command has chosen keys from the shared spec, name them as one store has them."""
    own_keys = {key.name: key for key in own.keys}
    by = []
    for key in settings.by:
        if not isinstance(key, KeySpec) or key not in shared.keys:
            by.append(key)
        elif key.period != own_keys[key.name].period:
            by.append(KeySpec(PERIOD, PERIOD, period=key.period))
        else:
            by.append(own_keys[key.name])
    return replace(settings, by=tuple(by))


def _bind(snapshot: Snapshot, settings: Settings) -> Regrouping:
    location = snapshot.storage.location
    with error_context(location, file=location):
        return bind_regrouping(snapshot.spec, pl.DataFrame(schema=snapshot.manifest.key_schema), settings, "store")


def _list_keys_read_as_stored(regrouping: Regrouping) -> set[str]:
    """The stored keys that must mean the same in every store. Periods may differ if all are made longer alike."""
    names = set() if regrouping.where is None else regrouping.where.columns()
    for key, value in regrouping.keys.items():
        if key.is_sql or not key.period:
            names |= value.columns()
    return names


def _read_each(snapshots: Sequence[Snapshot], settings: Sequence[Settings], stats: RequiredStats) -> dict[int, Counts]:
    """Each store's answer, by its position. For a verdict, a store gives none if it has no final periods."""
    waiting = [each.manifest.provisional_from for each in snapshots if _has_provisional_periods(each)]
    cutoff = min(filter(None, waiting), default=None) if settings[0].only_final_periods else None
    tallies = {}
    refusal = None
    for index, snapshot in enumerate(snapshots):
        if cutoff is not None:
            snapshot = _drop_final_periods_from(cutoff, snapshot)
            if not snapshot.manifest.periods:
                continue
        try:
            with error_context(snapshot.storage.location, file=snapshot.storage.location):
                tally = snapshot.read_regrouped(settings[index], stats)
        except NoFinalRowsError as error:
            refusal = error
        else:
            tallies[index] = replace(tally, spec=_describe_tables_read(tally))
    if refusal is not None:
        if not any(tally.rows for tally in tallies.values()):
            raise refusal
        if cutoff is not None:
            note_provisional_left_out(parse_dated_period(cutoff))
    return tallies


def _has_provisional_periods(snapshot: Snapshot) -> bool:
    return any(map(snapshot.manifest.is_provisional, snapshot.manifest.periods))


def _drop_final_periods_from(cutoff: str, snapshot: Snapshot) -> Snapshot:
    """A period is final only once it is in every store: the rest of it would be another mix of rows.

    The store's own provisional periods stay, since reading it leaves them out and says so.
    """
    manifest = snapshot.manifest
    periods = {
        name: entry
        for name, entry in manifest.periods.items()
        if name == UNDATED or name < cutoff or manifest.is_provisional(name)
    }
    return replace(snapshot, manifest=replace(manifest, periods=periods))


def _describe_tables_read(tally: Counts) -> CountSpec:
    """The tally's spec without the tables that were not read, in which stores are free to differ."""
    spec = tally.spec
    return replace(
        spec,
        score_digits=spec.score_digits if tally.has_table("scores") else 0,
        calibration_bins=spec.calibration_bins if tally.has_table("bands") else 0,
    )


def _check_compatible(snapshots: Sequence[Snapshot], specs: Sequence[CountSpec]) -> None:
    """Refuse stores whose counts do not add up, by what differs."""
    for (first, first_spec), (second, second_spec) in combinations(zip(snapshots, specs, strict=True), 2):
        option = None if type(first_spec.task) is type(second_spec.task) else "average"
        try:
            check_can_add(first_spec, second_spec)
        except FourfoldError as error:
            option = error.option
        for difference in find_differences(first_spec, second_spec):
            if difference.option == option:
                raise FourfoldError(
                    f"The stores {first.storage.location} and {second.storage.location} cannot be read as one: they "
                    f"differ in {difference.describe()}. {_advise(difference.option, first_spec, second_spec)}",
                    option=option,
                )


def _advise(option: str, first: CountSpec, second: CountSpec) -> str:
    if option == "threshold":
        return f"Give one {format_option('threshold')} for both, or read each by itself."
    if option == "positive":
        return f"Give one {format_option('positive')} for both, or read each by itself."
    units = [key.period for spec in (first, second) for key in spec.keys if key.name == PERIOD]
    if option == "by" and len(set(units)) > 1 and (unit := find_common_unit(units)):
        return f"Both can give {format_option('by', f'{PERIOD}:{unit}')}."
    if option in ("by", "timezone"):
        return "Use only the keys that they share, or read each by itself."
    return "Read each by itself, or give their jobs the same options and rebuild."


def _note_earlier_ends(snapshots: Sequence[Snapshot]) -> None:
    """The last periods of a trend hold fewer rows if one store's job is behind."""
    if len({snapshot.spec.keys[0].period for snapshot in snapshots}) > 1:
        return
    ends = {each.storage.location: each.manifest.dated_periods[-1] for each in snapshots if each.manifest.dated_periods}
    for location, end in ends.items():
        if end < max(ends.values()):
            note(f"The store {location} ends with {end}, so later periods have no rows from it.")
