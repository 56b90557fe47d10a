"""The tally: what one pass over a log leaves. Tallies add, and every slice is a sum of their rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeAlias

import polars as pl

from fourfold.binding.decision import ByThreshold, has_default_threshold
from fourfold.binding.keys import Groupings
from fourfold.binding.labels import THRESHOLD_CLASSES, UNREPORTED, LabelRule, infer_label_rule
from fourfold.binding.periods import Provisional
from fourfold.binding.task import Binary, Multilabel, get_averaged_classes, has_one_binary_score, refuse_multilabel
from fourfold.counts.compatibility import check_can_add
from fourfold.counts.spec import CountSpec, TableKind
from fourfold.errors import FourfoldError
from fourfold.formulas.cluster_sums import CLUSTER_SUM_COLUMNS
from fourfold.formulas.columns import (
    CLASS,
    CLASS_ERROR,
    CLASS_LOSS,
    GROUPING,
    LABEL,
    LOSS_IF_NEGATIVE,
    LOSS_IF_POSITIVE,
    PREDICTED,
    ROWS,
    SCORE_SQUARES,
    SCORE_SUM,
    SQUARED_WEIGHT,
    WEIGHT,
)
from fourfold.front_end import format_option
from fourfold.inputs.log import promote_types
from fourfold.inputs.source import get_column_type
from fourfold.ir.to_polars import DTYPES, col, cols
from fourfold.phrases import format_values

# The columns of a tally that add up. Every other column is one that rows are grouped by.
SUM_COLUMNS = (
    ROWS,
    WEIGHT,
    SQUARED_WEIGHT,
    SCORE_SUM,
    SCORE_SQUARES,
    LOSS_IF_POSITIVE,
    LOSS_IF_NEGATIVE,
    CLASS_LOSS,
    CLASS_ERROR,
    *CLUSTER_SUM_COLUMNS,
)

# A table of a tally is known by its kind, and by the keys that it is grouped by.
TableId: TypeAlias = tuple[TableKind, tuple[str, ...]]


@dataclass(frozen=True, eq=False)
class Counts:
    """A tally. The public `fourfold.Tally` wraps one.

    Labels and predictions stay as the log wrote them, as text. `rule` says which are positive only when that is asked.

    Attributes:
        spec: What was counted.
        tables: Each kind of table by all of the spec's keys, or else once for each grouping that was counted.
        provisional: The periods that still wait for labels, if any do.
        label_rule_from: For an excerpt of a tally, the whole, which may hold classes that the excerpt lacks. Or else
            the label rule itself.
        lacks_label_column: Whether it was kept for later calls from a log that has no column for the label.
        repeats_rows: Whether its slices count the same rows again, as those of each model in a table of counts do.
    """

    spec: CountSpec
    tables: Mapping[TableId, pl.DataFrame]
    provisional: Provisional | None = None
    label_rule_from: "Counts | LabelRule | None" = field(default=None, kw_only=True)
    lacks_label_column: bool = field(default=False, kw_only=True)
    repeats_rows: bool = field(default=False, kw_only=True)

    def has_table(self, kind: TableKind) -> bool:
        return any(own_kind == kind for own_kind, _ in self.tables)

    def get_table(self, kind: TableKind, keys: Iterable[str] = ()) -> pl.DataFrame:
        """The smallest table of a kind that has these keys."""
        return _find_smallest_table(self._get_tables(kind), keys)

    def _get_tables(self, kind: TableKind) -> dict[tuple[str, ...], pl.DataFrame]:
        return {keys: table for (own_kind, keys), table in self.tables.items() if own_kind == kind}

    @property
    def rows(self) -> int:
        """How many rows were counted, unlabelled and unscored ones included."""
        return int(self.get_table("cells")[ROWS].sum())

    def list_classes(self, name: str) -> list[str]:
        """The distinct labels, or predictions, that occur."""
        return sorted(self.distinct_classes[name].drop_nulls()) if name in self.distinct_classes else []

    @cached_property
    def distinct_classes(self) -> dict[str, pl.Series]:
        """The distinct values of LABEL and of any PREDICTED, null included."""
        cells = self.get_table("cells")
        return {name: cells[name].unique(maintain_order=True) for name in (LABEL, PREDICTED) if name in cells.columns}

    @cached_property
    def label_rule(self) -> LabelRule:
        """Which labels and predictions are positive, and which negative. It raises where that is unclear."""
        if isinstance(self.label_rule_from, Counts):
            return self.label_rule_from.label_rule
        if self.label_rule_from is not None:
            return self.label_rule_from
        refuse_multilabel(self.spec.task, "This")
        return infer_rule_for_spec(self.spec, self.list_classes(LABEL), self.list_classes(PREDICTED))

    @property
    def binary_label_rule(self) -> LabelRule | None:
        """The `label_rule` of a task that was counted as binary. Any other has no positive class."""
        return self.label_rule if has_one_binary_score(self.spec.task) else None

    def list_result_classes(self) -> list[str]:
        """The classes or tags that a result may have a row for."""
        task = self.spec.task
        if listed := get_averaged_classes(task):
            return list(listed)
        if isinstance(task, Multilabel):
            return self.get_table("tags")[CLASS].unique().sort().to_list()
        return sorted({*self.list_classes(LABEL), *self.list_classes(PREDICTED)})

    def with_label_rule(self, rule: "Counts | LabelRule") -> Self:
        """The same counts, read by a given label rule or by that of another tally."""
        return replace(self, label_rule_from=rule)

    def without_clusters(self) -> Self:
        """The same counts, with their rows taken to be independent."""
        return replace(self, spec=replace(self.spec, cluster=None))

    def sum_by_grouping(self, kind: TableKind, groupings: Groupings) -> pl.DataFrame:
        """A kind of table summed by each grouping, as SQL's GROUPING SETS would give it.

        With several groupings, GROUPING names each row's, and the keys that it lacks are null.
        """
        tables = self._get_tables(kind)
        results = []
        # Finer groupings come first, so that coarser ones are summed from those and not from the whole table.
        for name, keys in sorted(groupings.items(), key=lambda grouping: -len(grouping[1])):
            table = _find_smallest_table(tables, keys)
            dropped = [key for key in self.spec.key_names if key in table.columns and key not in keys]
            if dropped:
                table = sum_duplicate_rows(table.select(cols(each for each in table.columns if each not in dropped)))
                tables[keys] = table
            results.append(table.with_columns(pl.lit(name).alias(GROUPING)) if len(groupings) > 1 else table)
        return pl.concat(results, how="diagonal")

    def __add__(self, other: "Counts") -> "Counts":
        return sum_tallies([self, other])


def _find_smallest_table(tables: Mapping[tuple[str, ...], pl.DataFrame], keys: Iterable[str]) -> pl.DataFrame:
    wanted = set(keys)
    candidates = [table for own_keys, table in tables.items() if wanted <= set(own_keys)]
    if not candidates:
        counted = format_values(",".join(own_keys) for own_keys in tables)
        message = f"The tally was counted by {counted}, which cannot give {','.join(sorted(wanted))}."
        raise FourfoldError(message, option="by")
    return min(candidates, key=len)


def infer_rule_for_spec(spec: CountSpec, labels: Sequence[str], predictions: Sequence[str]) -> LabelRule:
    """The label rule for the distinct labels and predictions of a tally."""
    task = spec.task if isinstance(spec.task, Binary) else Binary()
    is_by_threshold = isinstance(spec.decision, ByThreshold)
    reported = [label for label in labels if label != UNREPORTED]
    rule = infer_label_rule(reported, () if is_by_threshold else predictions, task.positive, task.negative)
    if UNREPORTED in labels:
        rule = replace(rule, labels=replace(rule.labels, negative=(*rule.labels.negative, UNREPORTED)))
    if is_by_threshold:
        rule = replace(rule, predictions=THRESHOLD_CLASSES)
    return rule


def check_row_total(cells: pl.DataFrame) -> None:
    """Refuse counts whose sum would wrap around. Only repeat counts can come near that."""
    if cells[ROWS].cast(pl.Float64).sum() >= 2**63 - 2**32:
        raise too_many_rows_error()


def too_many_rows_error() -> FourfoldError:
    return FourfoldError(
        f"{format_option('count')} adds up to more rows than can be counted exactly: 2^53 in a cell, or 2^63 in all. "
        f"If the column is a weight, pass it as {format_option('weight')}.",
        option="count",
    )


def sum_duplicate_rows(table: pl.DataFrame) -> pl.DataFrame:
    """A tally's table with one row for each combination of the columns that it is grouped by."""
    group_columns = [name for name in table.columns if name not in SUM_COLUMNS]
    sums = [col(name).sum() for name in table.columns if name in SUM_COLUMNS]
    return table.group_by(cols(group_columns)).agg(sums)


def concat_tables(tables: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """The tables' rows, under the columns that they all have. A key whose types differ gets a common one."""
    names = [name for name in tables[0].columns if all(name in table.columns for table in tables)]
    casts = [
        col(name).cast(_choose_common_dtype([table[name] for table in tables]))
        for name in names
        if len({table.schema[name] for table in tables}) > 1
    ]
    return pl.concat([table.select(cols(names)).with_columns(casts) for table in tables])


def _choose_common_dtype(columns: Sequence[pl.Series]) -> pl.DataType:
    """A column that is all null has no say in the type."""
    dtypes = {values.dtype for values in columns if values.null_count() < len(values)} or {columns[0].dtype}
    if len(dtypes) == 1:
        return dtypes.pop()
    types = {get_column_type(dtype) for dtype in dtypes}
    if types == {"integer"}:
        return pl.Int128()
    common = promote_types(types)
    if common not in DTYPES:
        name = columns[0].name
        message = f"The key {name!r} is {' in one tally and '.join(sorted(types))} in another."
        raise FourfoldError(message, option="by", value=name)
    return DTYPES[common]


def sum_tallies(tallies: Sequence[Counts]) -> Counts:
    """The tally of all their logs together. It keeps the kinds of table that every one of them has."""
    for other in tallies[1:]:
        check_can_add(tallies[0].spec, other.spec)

    check_row_total(pl.concat(tally.get_table("cells").select(ROWS) for tally in tallies))

    # Where one was counted by grouping and another by all keys at once, the groupings are what both can give.
    coarsest = min(tallies, key=lambda tally: max(len(keys) for _, keys in tally.tables))
    tables: dict[TableId, pl.DataFrame] = {
        (kind, keys): sum_duplicate_rows(concat_tables([tally.sum_by_grouping(kind, {"": keys}) for tally in tallies]))
        for kind, keys in coarsest.tables
        if kind != "clusters" and all(tally.has_table(kind) for tally in tallies)  # A unit may be in several.
    }
    spec = _merge_specs(coarsest.spec, [tally.spec for tally in tallies], {kind for kind, _ in tables})
    provisionals = [tally.provisional for tally in tallies if tally.provisional]
    earliest = min(provisionals, key=lambda provisional: str(provisional.since), default=None)
    return Counts(spec, tables, earliest, lacks_label_column=all(tally.lacks_label_column for tally in tallies))


def _merge_specs(base: CountSpec, specs: Sequence[CountSpec], kinds: set[TableKind]) -> CountSpec:
    """The spec of a sum that has these kinds of table: `base`, with what any of the others adds to it."""
    joins = [spec.late_labels for spec in specs]
    return replace(
        base,
        # If any of them was given its threshold, that of the sum is no default.
        decision=min((spec.decision for spec in specs), key=has_default_threshold),
        late_labels=next((join for join in joins if join and join.label_option), base.late_labels),
        cluster=next((spec.cluster for spec in specs if spec.cluster), None),
        from_counts=any(spec.from_counts for spec in specs),
        absent_counts=tuple(sorted({name for spec in specs for name in spec.absent_counts})),
        score_digits=base.score_digits if kinds & {"scores", "tag_scores"} else 0,
        calibration_bins=base.calibration_bins if "bands" in kinds else 0,
    )
