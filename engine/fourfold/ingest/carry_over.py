"""Carrying stored tallies over to a changed job, where their log has expired and cannot be counted again.

What is carried is what counting the log afresh would give, except that a key which was not stored is null.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields

import polars as pl

from fourfold.binding.decision import (
    PredictionColumn,
    ThresholdRows,
    ThresholdTable,
    get_fixed_threshold,
    has_default_threshold,
)
from fourfold.binding.score_grid import find_nearest_edges, get_grid_binning
from fourfold.binding.task import Multilabel
from fourfold.counts.compatibility import find_differences
from fourfold.counts.derived_keys import DerivedKey, derive_key, is_same_key
from fourfold.counts.regroup import merge_calibration_bins
from fourfold.counts.spec import CountSpec, TableKind, choose_kept_stats
from fourfold.counts.tally import sum_duplicate_rows
from fourfold.engines.plan import ScanPlan
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import CALIBRATION_BIN, NOT_A_PROBABILITY, SCORE, SCORE_OUT_OF_RANGE
from fourfold.ingest.store_spec import list_harmless_options, now_reads_own_label
from fourfold.ingest.stored_thresholds import (
    add_table_contents,
    find_affected_rows,
    find_stored_contents,
    have_same_keys,
    is_on_grid,
    lacks_keys,
    list_unstored_keys,
    look_up_thresholds,
    threshold_scores,
)
from fourfold.inputs.log import Log
from fourfold.ir.to_polars import cols
from fourfold.options.settings import Settings
from fourfold.phrases import format_values, join_words
from fourfold.store.layout import CONTRIBUTION
from fourfold.store.manifest import Manifest

ReadRows = Callable[[TableKind], pl.DataFrame]

# The fields of a count spec that are provided for here. A change of any other is refused.
_KNOWN_FIELDS = frozenset(
    {"keys", "task", "decision", "label", "scores", "weight", "count", "where", "late_labels", "timezone"}
    | {"score_digits", "calibration_bins", "cluster", "from_counts", "totals"}
)
_DECISION_OPTIONS = frozenset({"prediction", "threshold", "threshold_column", "threshold_table"})
# What a job calls these parts of a count spec.
_JOB_KEY_BY_FIELD = {"classes": "score", "tags": "classes", "list_lengths": "score"}
_NEW_KEY = DerivedKey(pl.lit(None), "null")


class CannotCarryError(FourfoldError):
    """The stored tallies do not determine what the changed job would count. The message is the reason."""


@dataclass(frozen=True)
class _NewThresholds:
    """What decides the rows from now on: one threshold or a table.

    `old` is the table before, if it has the same keys. Rows for which the two agree keep their cells.
    """

    new: float | ThresholdRows
    old: ThresholdRows | None


@dataclass(frozen=True)
class CarryOver:
    """How to turn a store's rows into those of a changed job. `plan_carry_over` makes one."""

    _stored: Manifest
    _old_spec: CountSpec
    _new_spec: CountSpec
    _settings: Settings
    _keys: Mapping[str, DerivedKey]
    _columns: Mapping[TableKind, tuple[str, ...]]
    _thresholds: _NewThresholds | None

    @property
    def table_kinds(self) -> tuple[TableKind, ...]:
        """The kinds of table under the new spec, in the order that a count gives them."""
        return tuple(self._columns)

    @property
    def key_types(self) -> dict[str, str]:
        """The manifest's name for each key's type in the carried rows."""
        return {name: key.type_name for name, key in self._keys.items()}

    def list_unknown_keys(self, period: str) -> list[str]:
        """The keys that may be null in a period's carried rows for want of their values."""
        unknown = self._stored.unknown_keys
        return [
            name
            for name, key in self._keys.items()
            if key is _NEW_KEY or any(period in unknown.get(source, ()) for source in key.sources)
        ]

    def describe(self) -> str:
        """What became of the carried periods, as in "device is null in them"."""
        phrases = []
        if new_keys := [name for name, key in self._keys.items() if key is _NEW_KEY]:
            phrases.append(f"{_say_names_are(new_keys)} null in them")
        kept = self._new_spec.keys
        old_keys = [key for key in self._old_spec.keys if not any(is_same_key(key, other) for other in kept)]
        if dropped_keys := [key.name for key in old_keys if key.name not in self._keys]:
            phrases.append(f"{_say_names_are(dropped_keys)} summed away")
        if self._thresholds is not None:
            phrases.append("their cells follow the new thresholds")
        return ", and ".join(phrases) or "they are as the new job would count them"

    def convert(self, kind: TableKind, read: ReadRows, *kept_columns: str) -> pl.DataFrame:
        """The rows of one kind of table under the new spec. `read` gives the stored rows of a kind, by CONTRIBUTION.

        Raises:
            CannotCarryError: For what only the rows can show, such as a slice whose threshold is off the grid.
        """
        old, new = self._old_spec, self._new_spec
        if kind == "cells":
            self._check_default_threshold(read)
        rows = self._decide_again(self._thresholds, read) if kind == "cells" and self._thresholds else read(kind)
        if kind in ("scores", "tag_scores") and new.score_digits != old.score_digits:
            grid = get_grid_binning(new.score_digits, is_float32=False)
            rows = rows.with_columns(grid.find_lower_edges(rows[SCORE]).alias(SCORE))
        if kind == "bands":
            rows = merge_calibration_bins(rows, old.calibration_bins, new.calibration_bins)
        keys = (key.value.alias(name) for name, key in self._keys.items())
        names = [*self._keys, *self._columns[kind], CONTRIBUTION, *kept_columns]
        return sum_duplicate_rows(rows.with_columns(keys).select(cols(names))).select(cols(names))

    def _check_default_threshold(self, read: ReadRows) -> None:
        has_become_default = has_default_threshold(self._new_spec.decision) and self._thresholds is not None
        if has_become_default and (read("bands")[CALIBRATION_BIN] == NOT_A_PROBABILITY).any():
            raise CannotCarryError("The stored scores leave 0..1, so 0.5 is no default for them.", option="threshold")

    def _decide_again(self, thresholds: _NewThresholds, read: ReadRows) -> pl.DataFrame:
        """Cells by the new thresholds: the stored ones where the threshold is the same, and otherwise from the bins."""
        if not isinstance(thresholds.new, ThresholdRows):
            scores = read("scores")
            return threshold_scores(scores, self._look_up(thresholds.new, scores))

        parts = []
        cells = read("cells")
        self._check_keys_are_known(thresholds.new, thresholds.old, cells)
        is_same = self._has_same_threshold(thresholds, cells)
        # Stored cells lack SCORED if one threshold decided them. Then `old` is None, and none are kept.
        if is_same.any() or cells.is_empty():
            parts.append(cells.filter(is_same))
        if not is_same.all() or cells.is_empty():
            _require_binned_scores(self._stored)
            scores = read("scores")
            scores = scores.filter(~self._has_same_threshold(thresholds, scores))
            values = self._look_up(thresholds.new, scores)
            _require_on_grid(values.filter(scores[SCORE].is_not_null()), self._old_spec.score_digits)
            parts.append(threshold_scores(scores, values))
        return pl.concat(parts, how="diagonal")

    def _check_keys_are_known(self, new: ThresholdRows, old: ThresholdRows | None, cells: pl.DataFrame) -> None:
        """Cells that cannot be looked up are kept, so it must be certain that the edit does not affect them."""
        may_change = lacks_keys(new, cells, self._stored)
        if old is not None and may_change.any():
            affected = find_affected_rows(old, new, cells, self._stored, self._settings)
            may_change &= affected.by_added | affected.by_removed
        if may_change.any():
            names = format_values(key.name for key in new.keys)
            message = f"The threshold table goes by {names}, and the stored counts do not."
            raise CannotCarryError(message, option="threshold_table")

    def _has_same_threshold(self, thresholds: _NewThresholds, rows: pl.DataFrame) -> pl.Series:
        assert isinstance(thresholds.new, ThresholdRows)
        if thresholds.old is None:
            return pl.repeat(False, rows.height, eager=True)
        is_kept = lacks_keys(thresholds.new, rows, self._stored)
        if is_kept.all():
            return is_kept
        return is_kept | self._look_up(thresholds.new, rows).eq_missing(self._look_up(thresholds.old, rows))

    def _look_up(self, thresholds: float | ThresholdRows, rows: pl.DataFrame) -> pl.Series:
        if isinstance(thresholds, ThresholdRows):
            return look_up_thresholds(thresholds, rows, self._stored, self._settings)
        return pl.repeat(thresholds, rows.height, dtype=pl.Float64, eager=True)


def plan_carry_over(stored: Manifest, new_spec: CountSpec, settings: Settings) -> CarryOver:
    """Work out how a store's rows become those of `new_spec`, or raise `CannotCarryError` with the reason."""
    old_spec = stored.spec
    assert old_spec is not None
    _check_same_rows(stored, old_spec, new_spec, settings)
    columns = list_table_columns(new_spec, settings)
    _check_score_tables(stored, old_spec, new_spec, columns)
    keys = {key.name: derive_key(key, old_spec.keys, stored.key_types) or _NEW_KEY for key in new_spec.keys}
    thresholds = _plan_thresholds(stored, old_spec, new_spec, settings)
    return CarryOver(stored, old_spec, new_spec, settings, keys, columns, thresholds)


def list_table_columns(spec: CountSpec, settings: Settings) -> dict[TableKind, tuple[str, ...]]:
    """The columns that a count gives each kind of table, after the keys."""
    tables = ScanPlan(Log(settings), choose_kept_stats(settings), spec).tables
    return {kind: tuple(name for name in table.columns if name != SCORE_OUT_OF_RANGE) for kind, table in tables.items()}


def _check_same_rows(stored: Manifest, old: CountSpec, new: CountSpec, settings: Settings) -> None:
    """Refuse a change of which rows count, in which period, or with what label, score or weight."""
    if not is_same_key(old.keys[0], new.keys[0]):
        raise CannotCarryError("Stored counts cannot be moved to other periods.", option="period")
    if old.from_counts != new.from_counts:
        raise CannotCarryError("A change of from_counts needs the rows themselves.", option="from_counts")
    if now_reads_own_label(settings, stored):
        raise CannotCarryError(f"The store does not hold the log's own {settings.label!r}.", option="where")

    allowed = _list_changeable_options(stored, old, new, settings)
    changed = [difference.option for difference in find_differences(old, new) if difference.option not in allowed]
    others = [each.name for each in fields(CountSpec) if each.name not in _KNOWN_FIELDS]
    changed += [name for name in others if getattr(old, name) != getattr(new, name)]
    if changed:
        option = _JOB_KEY_BY_FIELD.get(changed[0], changed[0])
        raise CannotCarryError(f"A change of {option} needs the rows themselves.", option=option)


def _list_changeable_options(stored: Manifest, old: CountSpec, new: CountSpec, settings: Settings) -> set[str]:
    """The options that may differ between the two specs, with no need of the log's rows."""
    options = {"by", "score_digits", "bins", "cluster", *_DECISION_OPTIONS, *list_harmless_options(settings, stored)}
    if old.late_labels is not None and old.late_labels.order_by is None:
        options.add("order_by")
    if old.totals is None:
        options.add("totals")
    if stored.lacks_label_column and new.late_labels is None:
        options.add("label")  # Its rows stay unlabelled.
    # The sums in the table of calibration bins are weighted, and all but the cells depend on the score.
    has_sums_of_scores = new.calibration_bins or (isinstance(new.task, Multilabel) and new.score_digits)
    if not has_sums_of_scores and new.weight is None:
        options.add("weight")
    if not has_sums_of_scores and isinstance(new.decision, PredictionColumn):
        options.add("score")
    return options


def _check_score_tables(stored: Manifest, old: CountSpec, new: CountSpec, columns: Mapping[TableKind, object]) -> None:
    if columns.keys() - set(stored.table_kinds):
        raise CannotCarryError("The store holds no scores.", option="score")
    if new.score_digits > old.score_digits:
        message = f"The stored scores have only {old.score_digits} digits."
        raise CannotCarryError(message, option="score_digits")
    if new.calibration_bins and old.calibration_bins % new.calibration_bins:
        message = f"The {old.calibration_bins} stored calibration bins do not add up to {new.calibration_bins}."
        raise CannotCarryError(message, option="bins")


def _plan_thresholds(stored: Manifest, old: CountSpec, new: CountSpec, settings: Settings) -> _NewThresholds | None:
    """How rows are decided anew, or None if they are decided as they were."""
    if isinstance(new.decision, ThresholdTable):
        return _plan_table(stored, new, settings)
    if not any(difference.option in _DECISION_OPTIONS for difference in find_differences(old, new)):
        return None
    if isinstance(new.task, Multilabel):
        raise CannotCarryError("The store cannot tell which tags each row would get now.", option="threshold")
    threshold = get_fixed_threshold(new.decision)
    if threshold is None:
        option = "prediction" if isinstance(new.decision, PredictionColumn) else "threshold_column"
        raise CannotCarryError("The store does not hold the column that decides the rows now.", option=option)
    _require_binned_scores(stored)
    _require_on_grid(pl.Series([threshold], dtype=pl.Float64), old.score_digits)
    return _NewThresholds(threshold, None)


def _plan_table(stored: Manifest, new: CountSpec, settings: Settings) -> _NewThresholds | None:
    table = new.decision
    assert isinstance(table, ThresholdTable)
    if table.contents is None:
        table = add_table_contents(new, settings, stored.columns).decision
    assert isinstance(table, ThresholdTable) and table.contents is not None
    contents = table.contents
    old_contents = find_stored_contents(stored, table, settings)
    if old_contents == contents:
        return None
    if old_contents is not None and have_same_keys(old_contents, contents):
        return _NewThresholds(contents, old_contents)
    if unstored := list_unstored_keys(contents, stored):
        message = f"The threshold table goes by {unstored[0]}, which the store does not hold."
        raise CannotCarryError(message, option="threshold_table")
    _require_binned_scores(stored)
    return _NewThresholds(contents, None)


def _require_binned_scores(stored: Manifest) -> None:
    if "scores" not in stored.table_kinds:
        raise CannotCarryError("The store holds no binned scores to apply a new threshold to.", option="threshold")


def _require_on_grid(thresholds: pl.Series, digits: int) -> None:
    off_grid = thresholds.filter(~is_on_grid(thresholds, digits))
    if len(off_grid):
        threshold = off_grid[0]
        nearest = " or ".join(map(str, find_nearest_edges(threshold, digits)))
        message = f"The stored score bins cannot be cut at {threshold}, though they can at {nearest}."
        raise CannotCarryError(message, option="threshold", value=threshold)


def _say_names_are(names: list[str]) -> str:
    return f"{names[0]} is" if len(names) == 1 else f"{join_words(names)} are"
