"""The folder `counts`: each period's cells as plain Parquet, for readers that know nothing of Fourfold."""

from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.binding.labels import LabelRule, assumed_negative_label
from fourfold.binding.periods import PERIOD, PROVISIONAL, parse_period
from fourfold.binding.task import Binary, Multilabel, Task
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import infer_rule_for_spec
from fourfold.formulas.binary import sum_cells
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, LABEL, PREDICTED, ROW_COUNTS, ROWS, WEIGHT
from fourfold.formulas.tag_counts import WRONG_TAG
from fourfold.ir.expressions import Expr, column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, from_frame
from fourfold.store.manifest import Manifest
from fourfold.store.reader import fill_assumed_negatives

# What describes a multilabel row: how many tags it has, how many of them were predicted, and how many others were.
_TAG_COLUMNS = {
    "true_tags": column(LABEL).cast("integer"),
    "found_tags": column(PREDICTED).cast("integer") % WRONG_TAG,
    "wrong_tags": column(PREDICTED).cast("integer").quotient(WRONG_TAG),
}
_CLASS_COLUMNS = {"actual": column(LABEL), "predicted": column(PREDICTED)}


def list_count_columns(spec: CountSpec) -> tuple[str, ...]:
    """The columns that may follow the keys, and so cannot be the name of one."""
    if isinstance(spec.task, Binary):
        return (*ROW_COUNTS, *CELLS, PROVISIONAL)
    if isinstance(spec.task, Multilabel):
        return (*_TAG_COLUMNS, "n", "weight") if spec.weight else (*_TAG_COLUMNS, "n")
    if spec.weight:
        return ("actual", "predicted", "n", "weight")
    return ("actual", "predicted", "n")


def infer_store_label_rule(manifest: Manifest) -> LabelRule | None:
    """The label rule for the values of all the periods, which raises if they are unclear. Only binary has one."""
    spec = manifest.spec
    if spec is None or not isinstance(spec.task, Binary):
        return None
    labels = {label for entry in manifest.periods.values() for label in entry.labels}
    if manifest.provisional_from:
        labels.add(assumed_negative_label(spec.task))
    predictions = {prediction for entry in manifest.periods.values() for prediction in entry.predictions}
    return infer_rule_for_spec(spec, sorted(labels), sorted(predictions))


def build_plain_counts(cells: pl.DataFrame, manifest: Manifest, rule: LabelRule | None) -> pl.DataFrame:
    """The rows of `counts`, from a tally's table of cells. `rule` is that of `infer_store_label_rule`."""
    cells = fill_assumed_negatives(cells.lazy(), manifest).collect()
    assert manifest.spec is not None
    counts = sum_plain_counts(cells, list(manifest.key_types), manifest.spec.task, rule)
    if manifest.provisional_from is None:
        return counts
    is_provisional = pl.col(PERIOD) >= parse_period(manifest.provisional_from)
    return counts.with_columns(is_provisional.fill_null(False).alias(PROVISIONAL))


def sum_plain_counts(cells: pl.DataFrame, keys: Sequence[str], task: Task, rule: LabelRule | None) -> pl.DataFrame:
    """The same from cells that have their assumed negatives already, and without the column PROVISIONAL."""
    rows = from_frame(cells)
    if rule is not None:
        return _sum_binary_cells(rows, keys, rule)
    return _sum_by_class(rows, keys, _TAG_COLUMNS if isinstance(task, Multilabel) else _CLASS_COLUMNS)


def _sum_binary_cells(rows: Query, keys: Sequence[str], rule: LabelRule) -> pl.DataFrame:
    rows = rows.add(
        {ACTUAL: rule.labels.binarize(column(LABEL)), FLAGGED: rule.predictions.binarize(column(PREDICTED))}
    )
    counts = collect(sum_cells(rows, keys).select([*keys, *ROW_COUNTS, *CELLS]))
    return counts.sort(cols(keys), nulls_last=True)


def _sum_by_class(rows: Query, keys: Sequence[str], classes: Mapping[str, Expr]) -> pl.DataFrame:
    sums = {"n": column(ROWS).sum()}
    if WEIGHT in rows.names:
        sums["weight"] = column(WEIGHT).sum()
    group_columns = [*keys, *classes]
    counts = collect(rows.add(classes).group(group_columns, sums))
    return counts.sort(cols(group_columns), nulls_last=True)
