"""A log, a tally or stores, held open so that their scores can be counted more than once, by any keys and filter."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, datetime
from functools import partial
from typing import Any, Protocol, TypeAlias

import polars as pl

from fourfold.analysis.estimate.binning import (
    BinnedTally,
    bin_predicted_scores,
    bin_scores_by_thresholds,
    build_is_waiting,
)
from fourfold.analysis.estimate.logged_flags import can_place_flags, has_one_threshold, place_flags
from fourfold.analysis.load_counts import open_log_with_provisional
from fourfold.analysis.unused_options import note_unused_on_counted_log, note_unused_on_counts
from fourfold.binding.column_options import list_key_columns
from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.decision import PredictionColumn
from fourfold.binding.multilabel import resolve_columns
from fourfold.binding.open_log import keep_referenced_columns
from fourfold.binding.periods import PERIOD, Provisional, parse_dated_period
from fourfold.binding.task import Binary, Multiclass, asks_for_classes, refuse_multilabel
from fourfold.counts.regroup import regroup
from fourfold.counts.score_runs import ScoreEntries
from fourfold.counts.spec import CountSpec, RequiredStats
from fourfold.counts.tally import Counts
from fourfold.engines.label_join import find_time_columns
from fourfold.engines.plan import ScanPlan, plan_scan
from fourfold.engines.scan import count_log
from fourfold.engines.unique.repeats import leave_out_repeats
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CALIBRATION_BIN, PREDICTED
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.notes import suppress_messages
from fourfold.options.from_counts import needs_rows_error
from fourfold.options.keys import ColumnNames, KeySpec, KeyText, KnownNames, normalize_name, parse_key
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput
from fourfold.phrases import describe_choices
from fourfold.store.reader import Snapshot, find_stores
from fourfold.store.several import find_shared_spec, read_regrouped, read_snapshots

# A tally, and the entries of its scores if their table is one of runs.
_Regrouped: TypeAlias = tuple[Counts, ScoreEntries | None]

_STATS = RequiredStats(
    score_needed_for="An estimate", squared_weights=True, score_grid=True, needs_label=False, counts_unlabelled=True
)
# The key that tells a log's provisional rows, where the call has none that does.
_LABEL_PERIOD = "period of labels"


class CannotEstimateError(FourfoldError):
    """The counts allow no estimate. A job gives just the `reason`, since the advice is about a command's options."""

    def __init__(self, reason: str, advice: str, option: str) -> None:
        super().__init__(f"There can be no estimate: {reason}. {advice}", option=option)
        self.reason = reason


def describe_refusal(refusal: FourfoldError) -> str:
    """Why there is no estimate, to end a note's sentence."""
    return f"{refusal.reason}." if isinstance(refusal, CannotEstimateError) else str(refusal)


class ScoreInput(Protocol):
    """One side of an estimate.

    Attributes:
        columns: A log's columns, or the keys of a tally or a store.
        own_period: The key of its periods, if it has some without being told.
        incomplete: The periods whose labels can never be complete.
    """

    @property
    def columns(self) -> ColumnNames: ...

    @property
    def own_period(self) -> KeySpec | None: ...

    @property
    def incomplete(self) -> Collection[date]: ...

    def has_key(self, key: KeySpec) -> bool: ...

    def is_time(self, name: str) -> bool:
        """Whether one of its columns holds dates or times."""

    def count(self, keys: Sequence[KeySpec], where: str | None) -> BinnedTally:
        """Its cells and its binned rows, by these keys and any that tell where labels are final."""


@contextmanager
def open_score_input(log: LogInput, settings: Settings, *, is_reference: bool) -> Iterator[ScoreInput]:
    """Open a log to read what the settings name. A reference needs labels, and may need rows that `where` rules out."""
    if stores := find_stores(log):
        yield StoredScores(settings, partial(read_snapshots, stores))
    elif isinstance(log, Counts):
        yield TalliedScores(settings, log)
    else:
        if settings.from_counts:
            raise needs_rows_error("An estimate", "it has no scores")
        opening = replace(settings, where=None) if is_reference else settings
        with open_log_with_provisional(log, opening, keep_referenced_columns(settings)) as (opened, provisional):
            check_is_not_counts(opened)
            resolved = resolve_columns(opened, settings.score, None)
            refuse_multilabel(resolved.multilabel or Binary(), "An estimate")
            if len(resolved.scores) > 1 or asks_for_classes(settings):
                raise _multiclass_error()
            yield _LoggedScores(_bind_label(opened, is_reference=is_reference), provisional)


def _bind_label(log: Log, *, is_reference: bool) -> Log:
    """A source may lack the label's columns. It then has no labels, whatever SQL would make of their nulls."""
    names = list_key_columns(parse_key(KeyText(log.settings.label, "label"), log), log)
    missing = [name for name in names if not log.has_column(name)]
    if not missing:
        return log
    if not is_reference:
        given = log.settings.given | {"label"}  # A label that was not given is taken for a column's name.
        return log.with_settings(replace(log.settings, label="label=CAST(NULL AS BOOLEAN)", given=given))
    raise FourfoldError(
        f"The log has no column {missing[0]!r}, and an estimate learns from labels. Name them with "
        f"{format_option('label')}, or give rows that have them as {format_option('reference')}. "
        f"{describe_choices(missing[0], log.column_names, 'columns')}",
        option="label",
        value=missing[0],
    )


def _multiclass_error() -> FourfoldError:
    return FourfoldError(
        "An estimate calibrates the score of one class against the rest, and this task is multiclass. From the log, "
        f"pass that class as {format_option('positive')}, and its score as {format_option('score')}."
    )


class _LoggedScores:
    own_period = None
    incomplete = ()

    def __init__(self, log: Log, provisional: Provisional | None) -> None:
        self.columns = self._log = log
        self._provisional = provisional
        self._stats = replace(_STATS, scores_by_prediction=True)
        self._is_counted = False

    def has_key(self, key: KeySpec) -> bool:
        return all(map(self._log.has_column, list_key_columns(key, self._log)))

    def is_time(self, name: str) -> bool:
        names = (each for source in self._log.sources for each in find_time_columns(self._log, source))
        return normalize_name(name) in map(normalize_name, names)

    def count(self, keys: Sequence[KeySpec], where: str | None) -> BinnedTally:
        provisional = self._provisional
        if provisional is not None:
            assert provisional.dated_by is not None
            is_sql = not self._log.has_column(provisional.dated_by)
            is_hourly = isinstance(provisional.since, datetime)
            key = KeySpec(_LABEL_PERIOD, provisional.dated_by, is_sql, "hour" if is_hourly else "day")
            keys = [*keys, key]
            provisional = Provisional(provisional.since, {key.name: provisional.since})

        settings = replace(self._log.settings, by=tuple(keys), slicing="cross", where=where)
        plan = plan_scan(self._log.with_settings(settings), self._stats)
        if plan.spec.unique and not self._is_counted:
            self._leave_out_repeats(plan)
        self._is_counted = True
        tally = count_log(replace(plan, spec=replace(plan.spec, unique=None)))
        tally = replace(tally, provisional=provisional)
        note_unused_on_counted_log(settings, self._stats, tally)
        return bin_predicted_scores(tally)

    def _leave_out_repeats(self, plan: ScanPlan) -> None:
        """Mark them once for all counts. A later one may have a wider filter, unless the log was opened with this."""
        settings = plan.log.settings
        if settings.where != self._log.settings.where:
            # The marked copy keeps only the columns that options name, so the filter has to stay in sight.
            settings = replace(settings, where=f"TRUE OR ({settings.where}\n)")
        leave_out_repeats(replace(plan, log=plan.log.with_settings(settings)))


class CountedScores(ABC):
    """What a tally and a store share. Neither keeps the predictions of its binned scores."""

    noun = "tally"
    incomplete: Collection[date] = ()
    own_period: KeySpec | None
    # Whether some periods' labels are not final, so that every count needs that key.
    _needs_own_period: bool

    def __init__(self, settings: Settings, spec: CountSpec, time_keys: Collection[str]) -> None:
        refuse_multilabel(spec.task, "An estimate")
        if isinstance(spec.task, Multiclass):
            raise _multiclass_error()
        self._settings = settings
        self._spec = spec
        self._time_keys = time_keys
        # A time may be named as it was for the log: `ts:week` comes from the days of `ts`.
        self._time_sources = [key.source for key in spec.keys if key.period and not key.is_sql]
        self.columns = KnownNames([*spec.key_names, *self._time_sources])
        self.other_keys = [KeySpec.for_column(name) for name in spec.key_names if name not in time_keys]

    def has_key(self, key: KeySpec) -> bool:
        return key in self._spec.keys or all(map(self.columns.has_column, list_key_columns(key, self.columns)))

    def is_time(self, name: str) -> bool:
        return KnownNames([*self._time_keys, *self._time_sources]).has_column(name)

    def count(self, keys: Sequence[KeySpec], where: str | None) -> BinnedTally:
        tally, entries = self._read(keys, where, _STATS)
        binned = bin_scores_by_thresholds(tally, entries, self.incomplete, by_slice=False)
        # Predictions that were joined to the wrong rows are as many as before, so only their scores give them away.
        if binned is None or not self._has_one_threshold(tally):
            names = {key.name for key in keys}
            own_keys = [KeySpec.for_column(name) for name in self._spec.key_names if name not in names]
            binned = self._bin_each_slice([*keys, *own_keys], where)
        if binned is None:
            raise CannotEstimateError(
                f"the {self.noun} does not say which scores were flagged, and no threshold for each slice gives the "
                "predictions",
                f"Estimate from the log itself, or pass {format_option('threshold')}.",
                "threshold",
            )
        note_unused_on_counts(self._settings, _STATS, tally, self.noun)
        return binned

    def _has_one_threshold(self, tally: Counts) -> bool:
        if not isinstance(tally.spec.decision, PredictionColumn) or not self._spec.calibration_bins:
            return True
        return all(has_one_threshold(bands, tally.label_rule.predictions) for bands in self._read_waiting_bands())

    def _bin_each_slice(self, keys: Sequence[KeySpec], where: str | None) -> BinnedTally | None:
        """Where no one threshold gives the cells, each of the finest slices may be decided in its own way."""
        if isinstance(self._spec.decision, PredictionColumn) and self._spec.calibration_bins:
            tally, _ = self._read(keys, where, replace(_STATS, calibration_bins=self._spec.calibration_bins))
            if can_place_flags(tally):
                return bin_predicted_scores(place_flags(tally), self.incomplete)
        tally, entries = self._read(keys, where, _STATS)
        return bin_scores_by_thresholds(tally, entries, self.incomplete, by_slice=True)

    def count_cells(self, keys: Sequence[KeySpec], where: str | None, *, is_waiting: bool) -> pl.DataFrame:
        """The table of cells of the rows that wait for labels, or of the others."""
        with suppress_messages():  # `count` has given them.
            tally, _ = self._read(keys, where, RequiredStats())
        cells = tally.get_table("cells", tally.spec.key_names)
        return cells.filter(build_is_waiting(tally, self.incomplete) == is_waiting)

    def _read(self, keys: Sequence[KeySpec], where: str | None, stats: RequiredStats) -> _Regrouped:
        if self.own_period is not None and self._needs_own_period:
            keys = [*keys, self.own_period]
        tally, entries = self._regroup(replace(self._settings, by=tuple(keys), slicing="cross", where=where), stats)
        if tally.provisional is not None and not tally.provisional.first_values:
            raise FourfoldError(
                f"The {self.noun} is not counted by time, so its provisional rows cannot be told from the final "
                f"ones. Count it again with a key such as {format_option('by', 'ts:day')}.",
                option="by",
            )
        return tally, entries

    @abstractmethod
    def _regroup(self, settings: Settings, stats: RequiredStats) -> _Regrouped: ...

    @abstractmethod
    def _read_waiting_bands(self) -> list[pl.DataFrame]:
        """Calibration bins with their predictions, of the rows that wait at least. Labels check the others."""


class TalliedScores(CountedScores):
    def __init__(self, settings: Settings, tally: Counts) -> None:
        times = {name: tally.get_table("cells", [name])[name] for name in tally.spec.key_names}
        times = {name: values for name, values in times.items() if values.dtype.is_temporal()}
        super().__init__(settings, tally.spec, times)
        self._tally = tally
        dating = tally.provisional.first_values if tally.provisional else times
        finest = max(dating, key=lambda name: times[name].n_unique(), default=None)
        self.own_period = None if finest is None else KeySpec.for_column(finest)
        self._needs_own_period = tally.provisional is not None

    def _regroup(self, settings: Settings, stats: RequiredStats) -> _Regrouped:
        return regroup(self._tally, settings, stats), None

    def _read_waiting_bands(self) -> list[pl.DataFrame]:
        return [self._tally.get_table("bands")]


class StoredScores(CountedScores):
    noun = "store"

    def __init__(
        self,
        settings: Settings,
        read: Callable[[Callable[[Sequence[Snapshot]], Any]], Any],
        hidden: Collection[date] = (),
    ) -> None:
        """`read` calls a function on a snapshot of each store. The `hidden` periods are taken to have no labels yet."""
        spec, manifests = read(lambda snapshots: (find_shared_spec(snapshots), [each.manifest for each in snapshots]))
        schema = manifests[0].key_schema
        super().__init__(settings, spec, [name for name in spec.key_names if schema[name].is_temporal()])
        self._read_stores = read
        self.own_period = KeySpec.for_column(PERIOD)
        self.incomplete = {parse_dated_period(name) for manifest in manifests for name in manifest.incomplete}
        self.incomplete |= set(hidden)
        self._needs_own_period = bool(self.incomplete) or any(manifest.provisional_from for manifest in manifests)

    def _regroup(self, settings: Settings, stats: RequiredStats) -> _Regrouped:
        def read(snapshots: Sequence[Snapshot]) -> _Regrouped:
            if len(snapshots) == 1 and stats == _STATS:
                return snapshots[0].read_score_runs(settings, stats)
            return read_regrouped(snapshots, settings, stats), None

        regrouped: _Regrouped = self._read_stores(read)
        return regrouped

    def _read_waiting_bands(self) -> list[pl.DataFrame]:
        def read(snapshot: Snapshot) -> list[pl.DataFrame]:
            waiting = list(filter(snapshot.manifest.waits_for_labels, snapshot.manifest.periods))
            return snapshot.read_periods("bands", waiting, [PREDICTED, CALIBRATION_BIN])

        packs = self._read_stores(lambda snapshots: [pack for snapshot in snapshots for pack in read(snapshot)])
        return [pl.concat(packs)] if packs else []
