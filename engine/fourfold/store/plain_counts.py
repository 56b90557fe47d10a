"""The folder `counts`: each period's cells as plain Parquet, for readers that know nothing of Fourfold."""

from collections.abc import Sequence

import polars as pl

from fourfold.binding.labels import LabelRule, assumed_negative_label
from fourfold.binding.periods import PERIOD, PROVISIONAL, parse_period
from fourfold.binding.task import Binary, Multiclass
from fourfold.counts.spec import CountSpec
from fourfold.counts.tally import infer_rule_for_spec
from fourfold.formulas.binary import sum_cells
from fourfold.formulas.columns import ACTUAL, CELLS, FLAGGED, LABEL, PREDICTED, ROW_COUNTS, ROWS, WEIGHT
from fourfold.ir.expressions import column
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import collect, cols, from_frame
from fourfold.store.manifest import Manifest
from fourfold.store.reader import fill_assumed_negatives


def list_count_columns(spec: CountSpec) -> tuple[str, ...]:
    """The columns that may follow the keys, and so cannot be the name of one."""
    if isinstance(spec.task, Binary):
        return (*ROW_COUNTS, *CELLS, PROVISIONAL)
    if spec.weight:
        return ("actual", "predicted", "n", "weight")
    return ("actual", "predicted", "n")


def infer_store_label_rule(manifest: Manifest) -> LabelRule | None:
    """The label rule for the values of all the periods, which raises if they are unclear. Multiclass needs none."""
    spec = manifest.spec
    if spec is None or isinstance(spec.task, Multiclass):
        return None
    labels = {label for entry in manifest.periods.values() for label in entry.labels}
    if manifest.provisional_from:
        labels.add(assumed_negative_label(spec.task))
    predictions = {prediction for entry in manifest.periods.values() for prediction in entry.predictions}
    return infer_rule_for_spec(spec, sorted(labels), sorted(predictions))


def build_plain_counts(cells: pl.DataFrame, manifest: Manifest, rule: LabelRule | None) -> pl.DataFrame:
    """The rows of `counts`, from a tally's table of cells. `rule` is that of `infer_store_label_rule`."""
    cells = fill_assumed_negatives(cells.lazy(), manifest).collect()
    counts = sum_plain_counts(cells, list(manifest.key_types), rule)
    if manifest.provisional_from is None:
        return counts
    is_provisional = pl.col(PERIOD) >= parse_period(manifest.provisional_from)
    return counts.with_columns(is_provisional.fill_null(False).alias(PROVISIONAL))


def sum_plain_counts(cells: pl.DataFrame, keys: Sequence[str], rule: LabelRule | None) -> pl.DataFrame:
    """The same from cells that have their assumed negatives already, and without the column PROVISIONAL."""
    rows = from_frame(cells)
    return _sum_by_class(rows, keys) if rule is None else _sum_binary_cells(rows, keys, rule)


def _sum_binary_cells(rows: Query, keys: Sequence[str], rule: LabelRule) -> pl.DataFrame:
    rows = rows.add(
        {ACTUAL: rule.labels.binarize(column(LABEL)), FLAGGED: rule.predictions.binarize(column(PREDICTED))}
    )
    counts = collect(sum_cells(rows, keys).select([*keys, *ROW_COUNTS, *CELLS]))
    return counts.sort(cols(keys), nulls_last=True)


def _sum_by_class(rows: Query, keys: Sequence[str]) -> pl.DataFrame:
    sums = {"n": column(ROWS).sum()}
    if WEIGHT in rows.names:
        sums["weight"] = column(WEIGHT).sum()
    group_columns = [*keys, "actual", "predicted"]
    counts = collect(rows.add({"actual": column(LABEL), "predicted": column(PREDICTED)}).group(group_columns, sums))
    return counts.sort(cols(group_columns), nulls_last=True)
