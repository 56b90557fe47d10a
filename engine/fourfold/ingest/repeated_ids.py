"""Counting an id once in each period of a store, and telling by their ids which files hold the rows of others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import polars as pl

from fourfold.binding.column_options import list_amount_columns, list_slicing_columns
from fourfold.binding.labels import canonical_label
from fourfold.binding.periods import PERIOD, format_period
from fourfold.binding.task import Binary
from fourfold.counts.spec import TableKind
from fourfold.engines.normalize import map_distinct_values
from fourfold.engines.registry import load_engine_class
from fourfold.engines.unique.counted_values import describe_difference
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import (
    CALIBRATION_BIN,
    CLASS_ERROR,
    CLASS_LOSS,
    LABEL,
    NOT_A_PROBABILITY,
    PREDICTED,
    ROWS,
    SCORE,
    SCORE_SUM,
    SCORED,
    TRUE_CLASS_RANK,
    WEIGHT,
)
from fourfold.front_end import format_option
from fourfold.ingest.carry_over import list_table_columns
from fourfold.ingest.contribution_tables import HAS_LABEL, ContributionTables
from fourfold.ingest.id_rows import LABEL_ID, LACKS_KEYS, ROW_ID
from fourfold.ingest.store_spec import StoreSpec
from fourfold.ir.expressions import column
from fourfold.ir.to_polars import col, cols
from fourfold.options.keys import KnownNames
from fourfold.options.settings import Settings
from fourfold.phrases import pluralize
from fourfold.store.layout import CONTRIBUTION, IDS
from fourfold.store.ledger import Contribution

# For a row with no label, whether `negative_where` lets it turn negative. The log decides that, and not the labels.
_MAY_TURN_NEGATIVE = "ff_may_turn_negative"
# What the rows of an id must agree in besides their keys, and what a message calls it. Other sums follow from these.
_COMPARED = {
    LABEL: "the label",
    LABEL_ID: "the id of its label",
    _MAY_TURN_NEGATIVE: "negative_where",
    ROWS: "the count",
    WEIGHT: "the weight",
    SCORE_SUM: "the score",
    PREDICTED: "the prediction",
    SCORED: "a score",
    SCORE: "a score in the bin from",
    CALIBRATION_BIN: "the calibration bin",
    TRUE_CLASS_RANK: "the label's rank",
    CLASS_LOSS: "the log loss",
    CLASS_ERROR: "the squared error",
}
_SET_BY_LABEL = (LABEL, TRUE_CLASS_RANK, CLASS_LOSS, CLASS_ERROR)
_SET_BY_WEIGHT = (ROWS, WEIGHT, SCORE_SUM)
# One file may hold as float32 what another holds as float64. This allows for that in a score and in its weight.
_TOLERANCE = 2.5e-7
_ID_KEYS = (PERIOD, ROW_ID)


def check_engine_for_unique(settings: Settings) -> None:
    if settings.unique and load_engine_class(settings.engine).is_distributed:
        raise FourfoldError(
            f"A job with {format_option('unique')} keeps every id in its store, so it counts on one machine. Leave out "
            f"{format_option('engine', settings.engine)}.",
            option="unique",
        )


def check_filter_for_unique(settings: Settings, log_columns: Sequence[str]) -> None:
    """Refuse a filter on a column of the label files."""
    if not settings.unique or settings.labels is None:
        return
    own = KnownNames(log_columns)
    for name in list_slicing_columns(replace(settings, by=(), weight=None, count=None), own):
        if not own.has_column(name):
            raise FourfoldError(
                f"In a job with {format_option('unique')}, {format_option('where')} cannot read {name!r} from the "
                "label files: a row that stopped passing would still count through an expired copy. Make it a key, "
                "and filter when you read the store.",
                option="where",
            )


class RepeatedIds:
    """What `unique` does to the contributions of one run, stored or new."""

    def __init__(self, tables: ContributionTables, store_spec: StoreSpec, settings: Settings) -> None:
        self._tables = tables
        self._spec = spec = store_spec.spec
        self._columns = list_table_columns(spec, settings)
        compared = {key: key for key in spec.key_names[1:]} | _COMPARED
        if spec.weight or spec.count:
            compared[SCORE_SUM] = "the weighted score"
        may_change = _list_columns_from_labels(store_spec, settings)
        self._compared = {name: phrase for name, phrase in compared.items() if name not in may_change}

    # Counting.

    def keep_one_of_each(self, rows: pl.DataFrame, contributions: Sequence[Contribution]) -> pl.DataFrame:
        """One row for each id and period, of these contributions' rows. Raises if the rows of an id differ.

        Labels from files of their own may have changed since an expired copy was counted, so the latest count with a
        label is the one that is kept.
        """
        is_repeated = rows.select(pl.struct(_ID_KEYS).is_duplicated()).to_series()
        if not is_repeated.any():
            return rows
        repeated = rows.filter(is_repeated)
        self._refuse_differences(repeated, contributions)
        kept = repeated.sort(HAS_LABEL, CONTRIBUTION, maintain_order=True)
        return pl.concat([rows.filter(~is_repeated), kept.unique(_ID_KEYS, keep="last", maintain_order=True)])

    def sum_into_table(self, rows: pl.DataFrame, kind: TableKind) -> pl.DataFrame:
        """One kind of table of a tally, from rows that have no repeats."""
        return self._tables.sum_and_sort(rows.select(cols([*self._spec.key_names, *self._columns[kind]])))

    def _refuse_differences(self, repeated: pl.DataFrame, contributions: Sequence[Contribution]) -> None:
        if self._spec.late_labels is not None:
            repeated = repeated.with_columns(
                pl.when(~HAS_LABEL).then(pl.col(LABEL).is_null()).alias(_MAY_TURN_NEGATIVE)
            )
        names = [name for name in self._compared if name in repeated.columns]
        rows = repeated.with_columns(self._normalize(repeated[name]) for name in names)
        if SCORE_SUM in names:  # Where there is no probability to sum, it is 0. The bins tell those rows apart.
            rows = rows.with_columns(pl.when(pl.col(CALIBRATION_BIN) != NOT_A_PROBABILITY).then(SCORE_SUM))
        by_id = rows.group_by(_ID_KEYS).agg(self._differs(name).alias(name) for name in names)
        faulty = by_id.filter(pl.any_horizontal(cols(names))).sort(_ID_KEYS)
        if faulty.is_empty():
            return
        example = faulty.row(0, named=True)
        name = next(name for name in names if example[name])
        copies = rows.join(faulty.head(1).select(_ID_KEYS), on=_ID_KEYS, how="semi", nulls_equal=True)
        copies = copies.filter(self._is_known(name)).sort(col(name), CONTRIBUTION)
        pair = copies[[0, -1]].sort(CONTRIBUTION, maintain_order=True)
        period = format_period(example[PERIOD])
        files = {each.id: each for each in contributions if each.period == period}
        raise self._differences_error(faulty.height, period, pair, name, files)

    def _normalize(self, values: pl.Series) -> pl.Series:
        """Values that are counted as one are made equal: the binary labels 1 and true, and the keys 7 and 7.0."""
        if values.name in (LABEL, PREDICTED) and isinstance(self._spec.task, Binary):
            return map_distinct_values(values, canonical_label(column(values.name)))
        if values.name in self._spec.key_names and values.dtype == pl.String:
            return values.alias("value").str.replace(r"^(0|-?[1-9][0-9]*)\.0$", "${1}").alias(values.name)
        return values

    def _differs(self, name: str) -> pl.Expr:
        """An aggregate that says whether the rows of an id differ in a column."""
        values = col(name)
        if name in (WEIGHT, SCORE_SUM):
            return values.max() - values.min() > _TOLERANCE * values.abs().max()
        if name in (CLASS_LOSS, CLASS_ERROR):  # Rounding a score moves these by as much however small they are.
            weight = pl.col(WEIGHT if self._spec.weight else ROWS)
            return values.max() - values.min() > 4 * _TOLERANCE * weight.max()
        if name in (*self._spec.key_names, _MAY_TURN_NEGATIVE):
            values = values.filter(self._is_known(name))
        return values.n_unique() > 1

    def _is_known(self, name: str) -> pl.Expr:
        """Whether a row's value can be compared. In some columns a null means "not known", and is no value."""
        if name in self._spec.key_names:
            return col(name).is_not_null() | ~pl.col(LACKS_KEYS)
        if name in (_MAY_TURN_NEGATIVE, SCORE_SUM, CLASS_LOSS, CLASS_ERROR):
            return col(name).is_not_null()
        return pl.lit(True)

    def _differences_error(
        self, count: int, period: str, pair: pl.DataFrame, name: str, files: Mapping[int, Contribution]
    ) -> FourfoldError:
        row_id = pair[ROW_ID][0]
        values = pair[name].fill_null(row_id) if name == LABEL_ID else pair[name]
        one, other = describe_difference([self._compared[name]], [values[0]], [values[1]])
        first, second = (files[own_id] for own_id in pair[CONTRIBUTION])
        advice = "Fix the log or, if those are different predictions, add the column that tells them apart."
        if first.vanished or second.vanished:
            advice += (
                f" If new files take the place of the one that is gone, run with {format_option('replace', period)}."
            )
        return FourfoldError(
            f"{format_option('unique', self._spec.unique)} needs the rows of an id to agree in all that is counted, "
            f"and those of {pluralize(count, 'id')} differ, so the store was not changed: in {period}, "
            f"{row_id!r:.100} has {one} in {_describe_file(first)}, but {other} in {_describe_file(second)}. {advice}",
            option="unique",
            value=row_id,
        )

    # Comparing the files of one period that are gone with those that are there.

    def find_copied(self, gone: Sequence[Contribution], present: Sequence[Contribution]) -> list[Contribution]:
        """Those of `gone` that have no row, and no label, which `present` lacks. Raises if the rows of an id differ."""
        gone, present = self._keep_readable(gone), self._keep_readable(present)
        if not gone or not present:
            return []
        if self._tables.can_compare(gone):
            self.keep_one_of_each(self._tables.read_rows([*gone, *present], IDS), [*_mark_gone(gone), *present])
        old, new = self._tables.read_ids(gone), self._tables.read_ids(present)
        lacking = set(old.join(new, on=ROW_ID, how="anti")[CONTRIBUTION].unique())
        lacking |= set(old.filter(HAS_LABEL).join(new.filter(HAS_LABEL), ROW_ID, "anti")[CONTRIBUTION].unique())
        return [each for each in gone if each.id not in lacking]

    def find_overlapping(self, gone: Sequence[Contribution], present: Sequence[Contribution]) -> list[Contribution]:
        """Those of `gone` that share an id with `present`."""
        gone, present = self._keep_readable(gone), self._keep_readable(present)
        if not gone or not present:
            return []
        shared = self._tables.read_ids(gone).join(self._tables.read_ids(present), on=ROW_ID, how="semi")
        overlapping = set(shared[CONTRIBUTION].unique())
        return [each for each in gone if each.id in overlapping]

    def _keep_readable(self, contributions: Sequence[Contribution]) -> list[Contribution]:
        return [each for each in contributions if self._tables.can_read([each])]


def _mark_gone(contributions: Sequence[Contribution]) -> list[Contribution]:
    return [each._replace(vanished=each.vanished or 1) for each in contributions]


def _describe_file(contribution: Contribution) -> str:
    return f"{contribution.file} (now gone)" if contribution.vanished else contribution.file


def _list_columns_from_labels(store_spec: StoreSpec, settings: Settings) -> set[str]:
    """The columns that label files decide. Two copies may differ in them, having been counted at different times."""
    if settings.labels is None:
        return set()
    own = KnownNames(store_spec.columns)
    names = set(_SET_BY_LABEL)
    if not all(map(own.has_column, list_amount_columns(settings, own))):
        names.update(_SET_BY_WEIGHT)
    for key in store_spec.spec.keys:
        key_alone = replace(settings, by=(key,), where=None, weight=None, count=None)
        if not all(map(own.has_column, list_slicing_columns(key_alone, own))):
            names.add(key.name)
    return names
