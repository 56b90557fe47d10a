"""The section with the confusion matrix and, for a multiclass task, a table of the classes. Tags have only that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.analysis.report.report_data import CLASS_METRICS, ReportData
from fourfold.formulas.metric import Metric
from fourfold.render.interpretation import get_size_column, list_confusions
from fourfold.render.report.display_limits import DisplayLimits

_MAX_CONFUSIONS = 12


@dataclass(frozen=True)
class Grid:
    classes: Sequence[str]
    # By actual class and predicted class. An empty cell may be missing.
    cells: Mapping[tuple[str, str], Row]


@dataclass(frozen=True)
class ClassTable:
    metrics: Sequence[Metric]
    # The weakest first.
    rows: Sequence[Row]
    left_out: int
    # For each class, the cell of the matrix that it is most often taken for. Tags have none.
    confusions: Mapping[str, Row]


@dataclass(frozen=True)
class MatrixSection:
    class_count: int
    size_column: str
    # None where there are too many classes to draw. The commonest confusions are then listed instead.
    grid: Grid | None
    confusions: Sequence[Row]
    class_table: ClassTable | None


def build_matrix_section(data: ReportData, limits: DisplayLimits) -> MatrixSection | None:
    if data.metric_spec.is_multilabel and data.by_class is not None and data.overall["n"]:
        return MatrixSection(data.by_class.height, "n", None, (), _build_class_table(data.by_class, {}, limits))
    if data.matrix is None:
        return None
    cells = data.matrix.cells
    classes = list(data.binary_classes)
    if data.is_multiclass:
        classes = pl.concat([cells["actual"], cells["predicted"]]).unique(maintain_order=True).to_list()
    grid = None
    if len(classes) <= limits.classes:
        grid = Grid(classes, {(cell["actual"], cell["predicted"]): cell for cell in cells.to_dicts()})
    confusions = list_confusions(cells)
    by_actual = {cell["actual"]: cell for cell in confusions.filter(pl.col("actual").is_first_distinct()).to_dicts()}
    return MatrixSection(
        class_count=len(classes),
        size_column=get_size_column(cells),
        grid=grid,
        confusions=confusions.head(_MAX_CONFUSIONS).to_dicts(),
        class_table=None if data.by_class is None else _build_class_table(data.by_class, by_actual, limits),
    )


def _build_class_table(by_class: pl.DataFrame, confusions: Mapping[str, Row], limits: DisplayLimits) -> ClassTable:
    # A class takes a line here, and a line and a column in the grid, so more of them fit.
    weakest = by_class.sort("f1", nulls_last=True, maintain_order=True).head(2 * limits.classes)
    return ClassTable(CLASS_METRICS, weakest.to_dicts(), by_class.height - weakest.height, confusions)
