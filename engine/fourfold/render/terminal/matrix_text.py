"""Confusion matrices in the terminal."""

from collections.abc import Sequence

import polars as pl

from fourfold.ir.to_polars import cols
from fourfold.render.terminal.table_layout import paragraph, screen_width, table_text

_MOST_SLICES, _MOST_CONFUSIONS = 12, 15


def matrix_text(result: pl.DataFrame, *, is_cut: bool = False) -> str:
    """A grid for each slice, or where its classes would not fit, its commonest confusions.

    A result that `top` has cut, or whose slices `sort` has mixed, is listed: a grid would show absent cells as 0.
    """
    keys = result.columns[: result.columns.index("actual")]
    numbered = result.with_columns(ff_place=pl.struct(cols(keys)).rle_id() if keys else 0)
    is_mixed = keys and numbered["ff_place"].n_unique() > result.select(cols(keys)).n_unique()
    if is_cut or is_mixed or result.is_empty():
        return table_text(result, [*(key for key in keys if key != "slice" or len(keys) == 1), "actual", "predicted"])
    blocks = []
    for part in numbered.filter(pl.col("ff_place") < _MOST_SLICES).partition_by("ff_place", include_key=False):
        blocks.append(
            "\n".join(
                [*([paragraph(_title(part, keys))] if keys else []), _grid(part.select(part.columns[len(keys) :]))]
            )
        )
    if (hidden := numbered["ff_place"].n_unique() - len(blocks)) > 0:
        blocks.append(paragraph(f"{hidden:,} more slices are not shown; --format csv gives everything."))
    return "\n\n".join(blocks)


def _title(part: pl.DataFrame, keys: Sequence[str]) -> str:
    row = part.row(0, named=True)
    named = [key for key in keys if key != "slice" and ("slice" not in keys or f",{key}," in f",{row['slice']},")]
    title = ", ".join(f"{key} = {'(null)' if row[key] is None else row[key]}" for key in named) or "overall"
    return title + " (provisional)" * bool(row.get("provisional") and "provisional" not in keys)


def _grid(cells: pl.DataFrame) -> str:
    amount = "weight" if "weight" in cells.columns else "n"
    classes = pl.concat([cells["actual"], cells["predicted"]]).unique().sort().cast(pl.String).to_list()
    cells = cells.with_columns(pl.col("actual", "predicted").cast(pl.String))
    corner, digits = (
        "actual \\ predicted",
        len(f"{cells.select(pl.max(amount)).item():,.0f}") + 2 * (amount == "weight"),
    )
    if max(map(len, (corner, *classes))) + sum(max(len(name), digits) + 2 for name in classes) > screen_width():
        wrong = cells.filter(pl.col("actual") != pl.col("predicted")).sort(amount, descending=True, maintain_order=True)
        heading = paragraph(f"{len(classes):,} classes. The commonest confusions:")
        return f"{heading}\n{table_text(wrong, ['actual', 'predicted'], most_rows=_MOST_CONFUSIONS)}"
    found = {
        (actual, predicted): value for actual, predicted, value in cells.select("actual", "predicted", amount).rows()
    }
    # A leading space keeps a class's name from being taken for one of a result's own columns.
    grid = {f" {predicted}": [found.get((actual, predicted), 0) for actual in classes] for predicted in classes}
    return table_text(pl.DataFrame({corner: classes} | grid, strict=False), [corner], most_rows=None)
