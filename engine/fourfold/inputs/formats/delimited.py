"""CSV with any separator. Polars tokenizes it, from a repaired copy if it is not regular."""

from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats import staged
from fourfold.inputs.formats.csv_dialect import CsvDialect, sniff
from fourfold.inputs.formats.csv_repair import CsvBody
from fourfold.inputs.formats.header import TextTable
from fourfold.inputs.formats.staged import StagedFile, TextFormat
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES, TextFile
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.notes import warn
from fourfold.options.settings import Settings

USED_OPTIONS = frozenset({"separator", "encoding"})

_MAX_COLUMNS = 100_000
_TOP_BYTES = 1 << 20


def has_format(file: TextFile) -> bool:
    return True


def stage(file: TextFile, target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
    dialect = sniff(_read_top(file), file.name, keep, settings.separator)
    if dialect.has_row_names and not dialect.lines_above[dialect.header_index].startswith('"'):
        warn(
            f"The rows of {file.name} have one more field than its header, so the first was taken for the row's name. "
            "If that is wrong, give every column a name."
        )
    table = TextTable(dialect.header, file.name, keep)
    body = CsvBody(file, dialect)

    if file.size >= staged.LARGE_FILE_BYTES and not table.has_cells:
        from fourfold.inputs.formats.clean_csv import CleanCsv

        clean = CleanCsv(file, dialect, body, table)
        if clean.try_to_stage(target, merges_rows=keep.merges_rows):
            return _describe(file, dialect, body, table, is_plain=True, has_repeats=clean.has_repeats)

    is_plain = body.is_regular
    path, skipped_lines = (file.path, len(dialect.lines_above)) if is_plain else (body.write_regular_copy(), 0)
    table.write(body.scan(path, skipped_lines), target)
    return _describe(file, dialect, body, table, is_plain=is_plain and table.is_plain, has_repeats=False)


def _read_top(file: TextFile) -> str:
    """The lines among which the header is looked for."""
    with open(file.path, encoding=file.head_encoding, errors="replace", newline="") as stream:
        top = stream.read(_TOP_BYTES) + stream.readline(MAX_LINE_BYTES - _TOP_BYTES)
    first_line = top[: max(top.find("\n"), 0)].partition("\r")[0]
    if "\0" in (first_line or top):
        raise file.make_error("it is not Parquet, CSV, JSON Lines, Arrow or a workbook")
    if max(map(first_line.count, ",;\t|")) >= _MAX_COLUMNS:
        raise file.make_error(f"line 1 has more than the limit of {_MAX_COLUMNS:,} columns")
    return top


def _describe(
    file: TextFile, dialect: CsvDialect, body: CsvBody, table: TextTable, *, is_plain: bool, has_repeats: bool
) -> StagedFile:
    csv_options = _format_duckdb_options(file, dialect) if is_plain and len(body.line_ends) <= 1 else None
    untyped = frozenset(table.kept.values())
    return StagedFile(table.names, TextFormat(untyped, dialect.separator, body.quotes_na, csv_options, has_repeats))


def _format_duckdb_options(file: TextFile, dialect: CsvDialect) -> str | None:
    above, header = dialect.lines_above[: dialect.header_index], dialect.lines_above[dialect.header_index]
    names = [cell.removeprefix('"').removesuffix('"') for cell in header.rstrip("\r\n").split(dialect.separator)]
    # DuckDB renames columns that have no name or differ only by case.
    is_named_alike = names == dialect.header and len({name.lower() for name in names if name}) == len(names)
    if not is_named_alike or file.compression == "bz2" or any('"' in line for line in above):
        return None
    options = ["header = true", "all_varchar = true", f"delim = {sql_literal(dialect.separator, DUCKDB)}"]
    options += ["quote = '\"'", "escape = '\"'", "comment = ''", f"skip = {dialect.header_index}"]
    if file.compression:
        options.append(f"compression = '{file.compression}'")
    return ", ".join(options)
