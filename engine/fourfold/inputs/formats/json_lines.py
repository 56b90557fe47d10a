"""JSON Lines, and arrays of objects, which DuckDB tokenizes.

Every value is staged as its text, since a field's type may change on any line. A nested object's fields are columns
named `outer.inner`, and a list stays JSON.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

import polars as pl

from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.duckdb_connection import connect_duckdb, escape_glob, get_shared_database, translate_interrupts
from fourfold.inputs.formats import staged, text_file
from fourfold.inputs.formats.staged import FIRST_ROWS, REPEATS, SPACES, StagedFile, TextFormat
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES, TextFile
from fourfold.ir.sql.dialects import DUCKDB
from fourfold.ir.sql.expression_writer import sql_literal
from fourfold.options.settings import Settings
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    import duckdb

USED_OPTIONS = frozenset({"encoding"})

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[{\]])')
_JSON_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.\w+)?$")
_MAX_FIELDS = 10_000
# Any escape, so that an escaped backslash is skipped. Its group is half of a surrogate pair, with no other half.
_ESCAPE = re.compile(r"(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)")
# A value's text, from what DuckDB extracts. 1.0 is 1 and 1e-7 is 0.0000001, unless they are in quotes.
_MACRO = r"""CREATE TEMPORARY MACRO value_text(text, json, pointer) AS CASE
    WHEN NOT (suffix(text, '.0') OR prefix(text, '{') OR contains(text, 'e-')) THEN text
    WHEN json_type(json, pointer) = 'OBJECT' THEN NULL
    WHEN json_type(json, pointer) <> 'DOUBLE' THEN text
    WHEN suffix(text, '.0') THEN text[:-3]
    ELSE if(prefix(text, '-'), '-0.', '0.') || repeat('0', split_part(text, 'e-', 2)::INTEGER - 1)
        || translate(split_part(text, 'e-', 1), '-.', '')
END"""

# The keys that lead to a value.
_Path: TypeAlias = tuple[str, ...]


def has_format(file: TextFile) -> bool:
    head = file.decode_head()
    if _JSON_START.match(head):
        return True
    # A file that is named as JSON and starts badly gets JSON's error, and is not read as CSV.
    return bool(_JSON_NAME.search(file.name)) and head.lstrip().startswith(("{", "[", "/", "`"))


def stage(file: TextFile, target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
    import duckdb

    head = file.decode_head().lstrip()
    is_array = head.startswith("[")
    has_lines = not is_array and head.partition("\n")[0].rstrip().endswith("}")
    is_large = file.size >= staged.LARGE_FILE_BYTES
    connection = connect_duckdb(settings, file.scratch) if is_large else get_shared_database().cursor()
    with connection, translate_interrupts(connection):
        connection.execute(_MACRO)
        if has_lines and file.head_encoding == "utf-8":
            with suppress(duckdb.InvalidInputException):
                return _Objects(connection, file, file.path, "newline_delimited").stage(target, keep)
        try:
            layout = "array" if is_array else "unstructured"
            return _Objects(connection, file, _write_repaired_copy(file), layout).stage(target, keep)
        except duckdb.InvalidInputException as error:
            reason = _find_bad_line(file) if has_lines else None
            raise file.make_error(reason or _describe_error(error)) from error


def _write_repaired_copy(file: TextFile) -> str:
    """Copy the text as UTF-8, without what DuckDB refuses: byte order marks, and the halves of emoji that were cut."""
    path = file.scratch.new_path(".json")
    with file.open_text() as stream, open(path, "w", encoding="utf-8") as copy:
        while block := stream.read(text_file.BLOCK_BYTES) + stream.readline():
            if "\\u" in block:
                block = _ESCAPE.sub(lambda escape: r"\ufffd" if escape[1] else escape[0], block)
            copy.write(block.replace("\ufeff", ""))
    return path


def _find_bad_line(file: TextFile) -> str | None:
    """Say which line is at fault. DuckDB's own count leaves out empty lines."""
    with file.open_text() as stream:
        for number, line in enumerate(stream, 1):
            try:
                if line.strip(SPACES) and not isinstance(json.loads(line.strip(SPACES)), dict):
                    return f"line {number:,} should hold an object such as {{...}}"
            except (ValueError, RecursionError) as error:
                return f"line {number:,} is not valid JSON ({getattr(error, 'msg', 'it nests too deeply').lower()})"
    return None


def _describe_error(error: Exception) -> str:
    """DuckDB's reason, without the name of the temporary copy."""
    if found := re.search(r"in record/value (\d+): (.*?)\.? *$", str(error), re.MULTILINE):
        cause = found[2].replace("input length is 0", "a comma has no object after it")
        return f"it is not valid JSON near its object {int(found[1]) - 1:,} ({cause})"
    return re.sub(r'^Invalid Input Error: | (in|while reading) file "[^"]*"', "", summarize_error(error))


class _Objects:
    """A file's objects, as DuckDB reads them from `path`."""

    def __init__(self, connection: "duckdb.DuckDBPyConnection", file: TextFile, path: str, layout: str) -> None:
        self._connection = connection
        self._file = file
        self._path = path
        self._is_large = file.size >= staged.LARGE_FILE_BYTES
        options = f"format = '{layout}', compression = 'none', hive_partitioning = false"
        options += f", maximum_object_size = {MAX_LINE_BYTES}"
        self._all = f"read_json_objects({sql_literal(escape_glob(path), DUCKDB)}, {options})"
        self._sample = f"(FROM {self._all} LIMIT {FIRST_ROWS})"

    def stage(self, target: str, keep: ColumnFilter) -> StagedFile:
        fields = self._find_fields(keep)
        if not fields:
            raise self._file.make_error("it has no fields")
        keep = keep.for_columns(fields)
        # With no needed field, the first is kept so that the rows can still be counted.
        names = [name for name in fields if keep(name)] or list(fields)[:1]
        kept = {name: fields[name] for name in names}
        if len(kept) > _MAX_FIELDS:
            raise self._file.make_error(f"it has more than the limit of {_MAX_FIELDS:,} different fields")
        if any("\0" in name for name in kept):
            raise self._file.make_error("the name of a field holds a zero byte")

        has_repeats = False
        if keep.merges_rows and self._is_large:
            has_repeats = staged.has_many_equal_rows(self._connection.sql(_select_values(self._sample, kept)).pl())
        sql = _select_values(self._all, kept)
        if has_repeats:
            sql = f"SELECT *, count(*) AS {REPEATS} FROM ({sql}) GROUP BY ALL"
        self._write_values(sql, tuple(kept), target, trims=not staged.is_threshold_result(tuple(fields)))
        listed = (*list(fields)[:_MAX_FIELDS], *kept)
        return StagedFile(listed, TextFormat(frozenset(kept), has_repeats=has_repeats))

    def _write_values(self, sql: str, names: tuple[str, ...], target: str, *, trims: bool) -> None:
        """Write the result of `_select_values`. Its columns get their names last, since DuckDB ignores their case."""
        columns = {f"c{index}": name for index, name in enumerate(names)}
        if self._is_large:
            values = self._file.scratch.new_path()
            self._connection.sql(sql).write_parquet(values, compression="uncompressed")
            rows = pl.scan_parquet(values, glob=False, hive_partitioning=False)
        else:
            rows = self._connection.sql(sql).pl().lazy()
        if trims:
            rows = rows.with_columns(staged.trim_cells(pl.col(*columns)))
        staged.sink_staged(rows.rename(columns), target).collect(engine="streaming")

    def _find_fields(self, keep: ColumnFilter) -> dict[str, list[_Path]]:
        """Listing all objects' fields is several times slower than reading them, so a sample serves where it can."""
        if self._is_large and not keep.keeps_all:
            fields = self._list_fields(self._sample)
            if fields and not self._may_have_key(keep.for_columns(fields).list_other_words(fields)):
                return fields
        return self._list_fields(self._all)

    def _list_fields(self, objects: str) -> dict[str, list[_Path]]:
        """The paths that lead to values, by the name of their column."""
        structures = self._connection.execute(f"SELECT DISTINCT json_structure(json) FROM {objects} ORDER BY ALL DESC")
        fields: dict[str, list[_Path]] = {}
        while batch := structures.fetchmany(1000):
            for (structure,) in batch:
                try:
                    paths = list(_walk(json.loads(structure), ()))
                except RecursionError:
                    raise self._file.make_error("it nests too deeply") from None
                for path in paths:
                    if path and path not in fields.setdefault(_name_field(path), []):
                        fields[_name_field(path)].append(path)
        return fields

    def _may_have_key(self, words: set[str]) -> bool:
        """Whether the text has any of these words in a key. Letters beyond ASCII may be escaped, and so hidden."""
        if not words or not "".join(words).isascii():
            return bool(words)
        pattern = rf'(?i)(?-u:\b)(?:{"|".join(words)})(?-u:\b)[^"]*"\s*:'
        lines = pl.scan_lines(self._path, glob=False)
        return bool(lines.select(pl.first().str.contains(pattern).any()).collect(engine="streaming").item())


def _walk(structure: object, path: _Path) -> Iterator[_Path]:
    if isinstance(structure, dict):
        for key, inner in structure.items():
            yield from _walk(inner, (*path, key))
    else:
        yield path


def _name_field(path: _Path) -> str:
    return ".".join(key.strip(SPACES) for key in path)


def _select_values(objects: str, fields: dict[str, list[_Path]]) -> str:
    """SQL for the fields' values as c0, c1 and so on. One call extracts them all, so that an object is parsed once."""
    pointers: list[str] = []
    columns = []
    for index, (name, paths) in enumerate(fields.items()):
        values = []
        for path in paths:
            pointer = "".join("/" + key.replace("~", "~0").replace("/", "~1") for key in path)
            pointers.append(sql_literal(pointer, DUCKDB))
            values.append(f"value_text(texts[{len(pointers)}], json, {pointers[-1]})")
        value = values[0]
        if len(values) > 1:  # Such as {"a.b": 1} on one line, and {"a": {"b": 1}} on another.
            twice = sql_literal(f"it has more than one field named {name!r}", DUCKDB)
            value = f"if(list_count([{', '.join(values)}]) > 1, error({twice}), coalesce({', '.join(values)}))"
        columns.append(f"{value} AS c{index}")
    fail = "error('it holds ' || left(json, 40) || ', where an object such as {...} should be')"
    extracted = f"SELECT json, json_extract_string(json, [{', '.join(pointers)}]) AS texts FROM {objects}"
    extracted += f" WHERE if(prefix(json, '{{'), true, {fail})"
    return f"SELECT {', '.join(columns)} FROM ({extracted})"
