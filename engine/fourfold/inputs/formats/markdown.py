"""A Markdown table, as results are written in. Its text is small, so it is read in memory."""

import html
import re

import polars as pl

from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats.header import TextTable
from fourfold.inputs.formats.staged import StagedFile, TextFormat
from fourfold.inputs.formats.text_file import TextFile
from fourfold.options.settings import Settings

USED_OPTIONS = frozenset({"encoding"})

_HEADER = re.compile(r"\s*\|.*\| *\r?\n\|(?: *:?-+:? *\|)+ *\r?(?:\n|$)")
_CELL = r"(?:\\.|[^|\\])*\|"
_ESCAPED = r"\\([[:punct:]])"


def has_format(file: TextFile) -> bool:
    return bool(_HEADER.match(file.decode_head()))


def stage(file: TextFile, target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
    with file.open_text() as stream:
        text = stream.read()
    lines = pl.Series(text.strip().split("\n")).str.strip_chars()
    rows = lines.filter(lines != "").str.strip_prefix("|").str.extract_all(_CELL)
    width = len(rows[0])
    if (is_ragged := rows.list.len() != width).any():
        raise file.make_error(f"line {is_ragged.arg_true()[0] + 1} is no row of its Markdown table")
    cells = pl.DataFrame({str(index): _unescape(rows.list.get(index)) for index in range(width)})
    table = TextTable(cells.row(0), file.name, keep, escapes_formulas=False)
    table.write(cells.slice(2).lazy(), target)
    return StagedFile(table.names, TextFormat(frozenset(table.kept.values())))


def _unescape(cells: pl.Series) -> pl.Series:
    texts = cells.str.strip_suffix("|").str.strip_chars().str.replace_all(_ESCAPED, "$1")
    with_entities = texts.filter(texts.str.contains("&", literal=True)).unique()
    return texts.replace({text: html.unescape(text) for text in with_entities})
