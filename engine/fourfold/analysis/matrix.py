"""`matrix`: the confusion matrix of each slice, as a long table."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import polars as pl

from fourfold.analysis.load_counts import SlicedCounts, load_counts
from fourfold.analysis.models import tabulate_models
from fourfold.analysis.results import SLICE_ROWS, cast_class, infer_class_type, note_left_out
from fourfold.analysis.tally_checks import check_default_threshold, check_multiclass
from fourfold.binding.task import Multiclass, refuse_multilabel
from fourfold.counts.spec import RequiredStats
from fourfold.counts.task_changes import infer_task, name_binary_classes
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED, ROWS, WEIGHT
from fourfold.ir.expressions import Expr, column, when
from fourfold.ir.queries import Query
from fourfold.ir.to_polars import from_frame
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput

_CELL_ROWS = "ff_n"


class _Matrix(NamedTuple):
    """A query with a row for each cell, that cell's two classes as text, and all the classes that occur."""

    cells: Query
    actual: Expr
    predicted: Expr
    classes: Sequence[str]


def compute_matrix(log: LogInput, settings: Settings) -> pl.DataFrame:
    return tabulate_models(log, settings, _compute_for_one_model, within=["actual", "predicted"])


def _compute_for_one_model(log: LogInput, settings: Settings) -> pl.DataFrame:
    with load_counts(log, settings.for_separate_slices(), RequiredStats()) as counts:
        return compute_matrix_from_counts(counts)


def compute_matrix_from_counts(counts: SlicedCounts) -> pl.DataFrame:
    """A row for each slice, actual class and predicted class."""
    refuse_multilabel(counts.tally.spec.task, "A confusion matrix")
    counts = counts.with_task(infer_task(counts.tally))
    tally = counts.tally
    check_multiclass(tally)
    note_left_out(tally)
    check_default_threshold(tally)

    sums = {_CELL_ROWS: column(ROWS).sum()}
    if tally.spec.weight:
        sums[WEIGHT] = column(WEIGHT).sum()
    if isinstance(tally.spec.task, Multiclass):
        matrix = _sum_multiclass_cells(counts, sums)
    else:
        matrix = _sum_binary_cells(counts, sums)

    class_type = infer_class_type(matrix.classes)
    columns = {
        "actual": cast_class(matrix.actual, class_type),
        "predicted": cast_class(matrix.predicted, class_type),
        "n": column(_CELL_ROWS),
    }
    if tally.spec.weight:
        columns["weight"] = column(WEIGHT)
    query = matrix.cells.add({SLICE_ROWS: column(_CELL_ROWS).sum_over(counts.ids)})
    return counts.collect_result(query, columns, within=["actual", "predicted"])


def _sum_multiclass_cells(counts: SlicedCounts, sums: Mapping[str, Expr]) -> _Matrix:
    """The cells that occur."""
    actual, predicted = column(LABEL), column(PREDICTED)
    counted = counts.by_slice("cells").where(actual.is_not_null() & predicted.is_not_null())
    classes = [*counts.tally.list_classes(LABEL), *counts.tally.list_classes(PREDICTED)]
    return _Matrix(counted.group([*counts.ids, LABEL, PREDICTED], sums), actual, predicted, classes)


def _sum_binary_cells(counts: SlicedCounts, sums: Mapping[str, Expr]) -> _Matrix:
    """All four cells of every slice, with 0 in those that have no rows."""
    counted = counts.binarize("cells")
    cell_ids = [*counts.ids, ACTUAL, FLAGGED]
    four_cells = pl.DataFrame({ACTUAL: [True, True, False, False], FLAGGED: [True, False, True, False]})
    slices = counted.group(counts.ids, {ROWS: column(ROWS).sum()})
    cells = slices.join(from_frame(four_cells), []).join(counted.group(cell_ids, sums), cell_ids)
    positive, negative = name_binary_classes(counts.tally)
    return _Matrix(
        cells.add({name: column(name).coalesce(0) for name in sums}),
        actual=when(column(ACTUAL), positive, negative),
        predicted=when(column(FLAGGED), positive, negative),
        classes=[positive, negative],
    )
