"""Spreadsheets. A sheet is small enough to hold in memory, and is staged as the text of its cells."""

from collections.abc import Callable
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError, first_line, import_extra, listing, nearest
from fourfold.inputs.formats.header import TOP_ROWS, Table, count_wanted, find_header
from fourfold.inputs.formats.parquet_writer import trimmed
from fourfold.inputs.formats.staged import Staged
from fourfold.inputs.formats.text_file import Content

# A zip archive (xlsx, ods) and an OLE file (xls).
SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def stage(content: Content, target: str, keep: Callable[[str], bool], sheet: str | None) -> Staged:
    fastexcel = import_extra("fastexcel", "excel", f"Reading the workbook {content.name}")
    try:
        book = fastexcel.read_excel(b"".join(content.raw_chunks()))
        sheet, text, place = _chosen(book, content, keep, sheet)
        numbers = _cells(book, sheet, "float")
    except fastexcel.FastExcelError as error:
        raise content.damaged(f"it is an archive, or a damaged workbook ({first_line(error)})") from error
    table = Table([cell or "" for cell in text.row(place)], content.name, keep)
    rows = [_exact(text[name][place + 1 :], numbers[name][place + 1 :]) for name in text.columns]
    table.write([pl.DataFrame(rows)], target)
    return Staged(table.names, frozenset(table.kept))


def _cells(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    frame: pl.DataFrame = book.load_sheet(sheet, header_row=None, dtypes=dtype).to_polars()
    return frame.rename({name: str(place) for place, name in enumerate(frame.columns)})


def _chosen(
    book: Any, content: Content, keep: Callable[[str], bool], given: str | None
) -> tuple[str, pl.DataFrame, int]:
    """The sheet that holds the log, its cells, and the place of its header."""
    sheets: list[str] = book.sheet_names
    if given is not None:
        named = [given] if given in sheets else [name for name in sheets if name.strip().lower() == given.lower()]
        if not named:
            raise FourfoldError(f"{content.name} has no sheet {given!r}. {nearest(given, sheets, 'sheets')}")
        sheets = named
    best: list[tuple[str, pl.DataFrame, int]] = []
    most = 0
    for sheet in sheets:
        if (cells := _cells(book, sheet, "string")).is_empty():
            continue
        cells = trimmed(cells)
        places = cells.select(pl.any_horizontal(pl.all().is_not_null()).arg_true().head(TOP_ROWS)).to_series()
        if rows := cells[places].fill_null("").rows():
            header = find_header(rows, keep)
            if (wanted := count_wanted(rows[header], keep)) > most:
                best, most = [], wanted
            if wanted == most:
                best.append((sheet, cells, places[header]))
    if not best:
        raise content.damaged("it has no header or rows")
    if len(best) > 1:
        names = listing(sheet for sheet, *_ in best)
        raise FourfoldError(f"{content.name} has several sheets that could be the log: {names}. Pick one with --sheet.")
    return best[0]


def _exact(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """A column's text, with the digits that fastexcel rounds away, and with dates that have no time as dates."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
    times = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1") if times.str.ends_with(" 00:00:00").all() else text
