"""Spreadsheets. A sheet is small enough to hold in memory, and is staged as the text of its cells."""

import io
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile, ZipFile

import polars as pl

from fourfold.errors import FourfoldError, import_extra
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats.header import HEADER_SEARCH_ROWS, TextTable, count_wanted_names, find_header
from fourfold.inputs.formats.staged import StagedFile, TextFormat, trim_cells
from fourfold.inputs.formats.text_file import TextFile
from fourfold.notes import warn
from fourfold.options.settings import Settings
from fourfold.phrases import describe_choices, format_values, summarize_error

USED_OPTIONS = frozenset({"sheet"})

# A zip archive (xlsx, ods) and an OLE file (xls).
_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+(\d+):[A-Z]+(\d+))"')


def has_format(file: TextFile) -> bool:
    return file.head.startswith(_SIGNATURES)


def stage(file: TextFile, target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
    fastexcel = import_extra("fastexcel", "excel", f"Reading the workbook {file.name}")
    content = Path(file.path).read_bytes()
    try:
        book = fastexcel.read_excel(content)
        sheet, text, index = _choose_sheet(book, file, keep, settings.sheet)
        numbers = _read_cells(book, sheet, "float")
    except fastexcel.FastExcelError as error:
        raise file.make_error(f"it is an archive, or a damaged workbook ({summarize_error(error)})") from error
    table = TextTable([cell or "" for cell in text.row(index)], file.name, keep)
    rows = [_restore_precision(text[name][index + 1 :], numbers[name][index + 1 :]) for name in text.columns]
    has_blanks = any(values.has_nulls() for values in rows if values.name in table.kept)
    if has_blanks and (merged := _list_merged_rows(content, sheet)):
        warn(
            f"{file.name} has cells that are merged over several rows, such as {merged[-1]}. Only the first of those "
            "rows has the value, and the others are read as null. Unmerge and fill them or, in pandas, write the sheet "
            "with merge_cells=False."
        )
    table.write(pl.LazyFrame(rows), target)
    return StagedFile(table.names, TextFormat(frozenset(table.kept.values())))


def _list_merged_rows(content: bytes, sheet: str) -> list[str]:
    """The ranges of an xlsx sheet that are merged over several rows. fastexcel does not give them."""
    with suppress(BadZipFile, KeyError, ElementTree.ParseError), ZipFile(io.BytesIO(content)) as archive:
        sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        ids = {each.get("name"): value for each in sheets for name, value in each.items() if name.endswith("}id")}
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = {link.get("Id"): link.attrib["Target"] for link in links}[ids[sheet]]
        cells = archive.read(posixpath.join("/xl", target).lstrip("/"))
        return [name.decode() for name, first, last in _MERGED_RANGE.findall(cells) if first != last]
    return []


def _read_cells(book: Any, sheet: str, dtype: str) -> pl.DataFrame:
    frame: pl.DataFrame = book.load_sheet(sheet, header_row=None, dtypes=dtype).to_polars()
    return frame.rename({name: str(index) for index, name in enumerate(frame.columns)})


def _choose_sheet(book: Any, file: TextFile, keep: ColumnFilter, given: str | None) -> tuple[str, pl.DataFrame, int]:
    """Return the name of the sheet that holds the log, its cells, and the index of its header row."""
    sheets: list[str] = book.sheet_names
    if given is not None:
        named = [given] if given in sheets else [name for name in sheets if name.strip().lower() == given.lower()]
        if not named:
            raise FourfoldError(
                f"{file.name} has no sheet {given!r}. {describe_choices(given, sheets, 'sheets')}",
                option="sheet",
                file=file.name,
                value=given,
            )
        sheets = named
    best: list[tuple[str, pl.DataFrame, int]] = []
    most_wanted = 0
    for sheet in sheets:
        if (cells := _read_cells(book, sheet, "string")).is_empty():
            continue
        cells = cells.select(trim_cells(pl.all()))
        indexes = cells.select(
            pl.any_horizontal(pl.all().is_not_null()).arg_true().head(HEADER_SEARCH_ROWS)
        ).to_series()
        if rows := cells[indexes].fill_null("").rows():
            header = find_header(rows, keep)
            if (wanted := count_wanted_names(rows[header], keep)) > most_wanted:
                best = []
                most_wanted = wanted
            if wanted == most_wanted:
                best.append((sheet, cells, indexes[header]))
    if not best:
        raise file.make_error("it has no header or rows")
    if len(best) > 1:
        names = format_values(sheet for sheet, *_ in best)
        raise FourfoldError(
            f"{file.name} has several sheets that could be the log: {names}. Pick one with {format_option('sheet')}.",
            option="sheet",
            file=file.name,
        )
    return best[0]


def _restore_precision(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Put back the digits that fastexcel rounds away, and drop the time from a column whose times are all midnight."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
    times = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1") if times.str.ends_with(" 00:00:00").all() else text
