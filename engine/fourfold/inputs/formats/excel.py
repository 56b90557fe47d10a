"""Spreadsheets. A sheet is small enough to hold in memory, and is staged as the text of its cells."""

import io
import posixpath
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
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
        sheet, text, index, _ = _choose_sheet(book, file, keep, settings.sheet)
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


class _Sheet(NamedTuple):
    """A sheet's cells as text, the index of its header row, and how many of the wanted columns that names."""

    name: str
    cells: pl.DataFrame
    header_index: int
    wanted_names: int


def _choose_sheet(book: Any, file: TextFile, keep: ColumnFilter, given: str | None) -> _Sheet:
    """The sheet that holds the log: the one that was named, or else the one with the most wanted columns."""
    names = book.sheet_names if given is None else _match_sheet_name(given, book.sheet_names, file)
    best: list[_Sheet] = []
    for name in names:
        sheet = _read_sheet(book, name, keep)
        if sheet is None:
            continue
        if not best or sheet.wanted_names > best[0].wanted_names:
            best = [sheet]
        elif sheet.wanted_names == best[0].wanted_names:
            best.append(sheet)
    if not best:
        raise file.make_error("it has no header or rows")
    if len(best) > 1:
        tied = format_values(sheet.name for sheet in best)
        raise FourfoldError(
            f"{file.name} has several sheets that could be the log: {tied}. Pick one with {format_option('sheet')}.",
            option="sheet",
            file=file.name,
        )
    return best[0]


def _match_sheet_name(given: str, names: list[str], file: TextFile) -> list[str]:
    """The exact name, or else those that match but for case and outer spaces."""
    matches = [given] if given in names else [name for name in names if name.strip().lower() == given.lower()]
    if not matches:
        raise FourfoldError(
            f"{file.name} has no sheet {given!r}. {describe_choices(given, names, 'sheets')}",
            option="sheet",
            file=file.name,
            value=given,
        )
    return matches


def _read_sheet(book: Any, name: str, keep: ColumnFilter) -> _Sheet | None:
    """Return None for a sheet with nothing in it."""
    cells = _read_cells(book, name, "string")
    if cells.is_empty():
        return None
    cells = cells.select(trim_cells(pl.all()))
    is_filled = pl.any_horizontal(pl.all().is_not_null())
    indexes = cells.select(is_filled.arg_true().head(HEADER_SEARCH_ROWS)).to_series()
    rows = cells[indexes].fill_null("").rows()
    if not rows:
        return None
    header = find_header(rows, keep)
    return _Sheet(name, cells, indexes[header], count_wanted_names(rows[header], keep))


def _restore_precision(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """Put back the digits that fastexcel rounds away, and drop the time from a column whose times are all midnight."""
    is_rounded = (text.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    text = numbers.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
    times = text.filter(text.str.contains(r"^\d{4}-\d\d-\d\d \d\d:"))
    return text.str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "$1") if times.str.ends_with(" 00:00:00").all() else text
