"""The confusion matrix of each slice, shaded as the report's is: by a cell's share of its row."""

from collections.abc import Mapping, Sequence

import polars as pl

from fourfold.analysis.report.report_counts import Row
from fourfold.render import chart_designs as designs
from fourfold.render.plots.canvas import PlotCanvas, read_palette
from fourfold.render.plots.drawn_slices import SLICE_NUMBER, describe_keys, make_distinct, name_first_slices
from fourfold.render.plots.figure import NOTEBOOK_WIDTH, Figure, Panel, count_columns
from fourfold.render.plots.options import PlotOptions
from fourfold.render.plots.result import Result
from fourfold.render.report.chart_data import Point, estimate_label_width
from fourfold.render.report.formatting import MAX_KEY_LENGTH, format_count, format_percent, format_text

_MAX_PANELS = 12
_MAX_CLASSES = 20
# How many tints each of the two colours has, and the strongest, on which dark text can still be read.
_TINTS = 11
_MIN_TINT = 0.04
_MAX_TINT = 0.6
# In pixels.
_MIN_CELL_WIDTH = 40
_MAX_LEVEL_LABEL_WIDTH = 110
_MIN_MATRIX_SIDE = 130
_MIN_CELL_HEIGHT = 32
_AXIS_TITLE_WIDTH = 56


def draw_matrices(result: Result, options: PlotOptions) -> Figure:
    table, names, left_out = name_first_slices(result, options.top or _MAX_PANELS)
    size_column = "weight" if "weight" in table and "weight" not in result.keys else "n"
    size = pl.col(size_column)
    # As text, since the two columns may come back from CSV as different types.
    table = table.with_columns(pl.col("actual", "predicted").cast(pl.String))
    table = table.with_columns(ff_size=size, ff_share=(size / size.sum().over(SLICE_NUMBER, "actual")).fill_nan(None))
    classes, class_count = _choose_classes(table, max(options.top or 0, _MAX_CLASSES))
    if len(classes) < class_count:
        left_out.append(
            f"Only the largest {len(classes):,} of {class_count:,} classes are drawn: filter or raise top=."
        )
    labels = dict(zip(classes, make_distinct(format_text(name, MAX_KEY_LENGTH) for name in classes), strict=True))
    table = table.filter(pl.col("actual").is_in(classes), pl.col("predicted").is_in(classes))
    points: list[list[Point]] = [[] for _ in names]
    for row in table.to_dicts():
        points[row[SLICE_NUMBER]].append(_make_cell(row, labels))

    label_width = estimate_label_width(labels.values())
    width = options.width or _choose_cell_width(points, label_width, len(classes)) * len(classes)
    layout = {"labelAngle": 0} if label_width * len(classes) <= width else {"labelAngle": -45, "labelAlign": "left"}
    canvas = PlotCanvas(
        {"cellFontSize": 12, "columnLayout": layout},
        rows=list(labels.values()),
        columns=list(labels.values()),
        row_title="Actual",
        column_title="Predicted",
    )
    layers = designs.build_heat_map(canvas, [*_list_tints("accent"), *_list_tints("series-1")])
    height = max(_MIN_CELL_HEIGHT * len(classes), _MIN_MATRIX_SIDE * 3 // 4)
    panels = [Panel(name, layers, cells, width, height) for name, cells in zip(names, points, strict=True)]

    captions = ["Shading is the share of the row."]
    if size_column == "weight":
        captions.append("The figures are sums of weights.")
    heading = f"Confusion matrix{describe_keys(result)}"
    columns = count_columns(len(panels), NOTEBOOK_WIDTH // (width + label_width + _AXIS_TITLE_WIDTH))
    return Figure(heading, panels, columns, captions, left_out)


def _choose_cell_width(points: Sequence[Sequence[Point]], label_width: int, class_count: int) -> int:
    """Wide enough for the figures, and for level labels above the columns if there is room for those."""
    text_width = estimate_label_width(cell["text"] for cells in points for cell in cells)
    cell_width = max(text_width, _MIN_CELL_WIDTH, _MIN_MATRIX_SIDE // class_count)
    if label_width <= _MAX_LEVEL_LABEL_WIDTH and label_width * class_count <= NOTEBOOK_WIDTH // 2:
        cell_width = max(cell_width, label_width)
    return cell_width


def _choose_classes(table: pl.DataFrame, limit: int) -> tuple[list[str], int]:
    """The largest classes, in the table's order, and how many there are in all."""
    sides = [table.select(name=side, size="ff_size") for side in ("actual", "predicted")]
    sizes = pl.concat(sides).drop_nulls("name").group_by("name", maintain_order=True).sum()
    return sizes.filter(pl.col("size").rank("ordinal", descending=True) <= limit)["name"].to_list(), sizes.height


def _make_cell(row: Row, labels: Mapping[str, str]) -> Point:
    actual, predicted = labels[row["actual"]], labels[row["predicted"]]
    size, share = row["ff_size"] or 0.0, row["ff_share"] or 0.0
    text = format_count(int(size) if size.is_integer() else size)
    return {
        "row": actual,
        "column": predicted,
        "value": size,
        "shade": round(share * (_TINTS - 1)) + (0 if actual == predicted else _TINTS),
        "text": text,
        "uncertain": size == 0,
        "tooltip": f"Actual {actual}, predicted {predicted}: {text}, {format_percent(share)} of the row",
    }


def _list_tints(colour: str) -> list[str]:
    """Ever stronger tints of one of the report's colours."""
    red, green, blue = bytes.fromhex(read_palette()[colour].removeprefix("#"))
    strengths = [_MIN_TINT + (_MAX_TINT - _MIN_TINT) * index / (_TINTS - 1) for index in range(_TINTS)]
    return [f"rgba({red}, {green}, {blue}, {strength:.2f})" for strength in strengths]
