"""JSON Lines, and arrays of objects. Every value is staged as its text, since a field's type may change on any line."""

import io
import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import polars as pl

from fourfold.errors import FourfoldError
from fourfold.inputs.formats.parquet_writer import SPACES, ParquetWriter, make_text_schema, to_text_table, trim_text
from fourfold.inputs.formats.staged import StagedFile
from fourfold.inputs.formats.text_file import MAX_LINE_BYTES, TextFile, count_lines
from fourfold.options.settings import Settings

USED_OPTIONS = frozenset({"encoding"})

_JSON_START = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_JSON_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.\w+)?$")
_MAX_FIELDS = 10_000
_BATCH_ROWS = 20_000
_DECODER = json.JSONDecoder()
_WHITESPACE = re.compile(r"[\s\ufeff]*")
# Polars' parser recurses, so blocks that might nest very deeply are left to Python's, which has a limit.
_MANY_BRACKETS = r"(?:[\[{][^\n\[{]*){200}"
# Polars reads half of a surrogate pair as a zero byte.
_LONE_SURROGATE = r"(?i)\\ud[89ab]..[^\\]"


def has_format(file: TextFile) -> bool:
    head = file.decode_head()
    if _JSON_START.match(head):
        return True
    # A file that is named as JSON and starts badly gets JSON's error, and is not read as CSV.
    return bool(_JSON_NAME.search(file.name)) and head.lstrip().startswith((b"{", b"[", b"/"))


def stage(file: TextFile, target: str, keep: Callable[[str], bool], settings: Settings) -> StagedFile:
    is_array = file.decode_head().lstrip().startswith(b"[")
    reader = _Reader(file, keep)
    frames = reader.read_array() if is_array else reader.read_lines()
    rows = 0
    for first in frames:
        if first.width:
            break
        rows += first.height
    else:
        raise file.make_error("it has no fields")
    with ParquetWriter(target, make_text_schema(first.columns)) as writer:
        for frame in chain([first.clear(rows), first], frames):
            frame = frame if frame.width else first.clear(frame.height)
            writer.write(to_text_table(frame, frame.columns))
    return StagedFile(tuple(reader.names), frozenset(writer.schema.names))


class _Reader:
    def __init__(self, file: TextFile, keep: Callable[[str], bool]) -> None:
        self._file = file
        self._keep = keep
        # Each field seen so far, and whether it is staged.
        self.names: dict[str, bool] = {}
        self._text = ""
        self._position = 0
        self._line = 1

    def read_lines(self) -> Iterator[pl.DataFrame]:
        for block in self._file.read_blocks():
            if not self._text and (frame := self._read_with_polars(block)) is not None:
                self._line += count_lines(block)
                yield frame
            else:
                self._text += block.decode()
                yield from self._batch_rows(self._read_objects())
                self._discard_read_text()
        self._check_nothing_left()

    def read_array(self) -> Iterator[pl.DataFrame]:
        chunks = self._file.read_chunks()

        def peek() -> str:
            """The next character that is not a space, or nothing at the end of the file."""
            while not self._skip_whitespace():
                if not read_more():
                    return ""
            return self._text[self._position]

        def read_more() -> bool:
            self._discard_read_text()
            chunk = next(chunks, None)
            self._text += (chunk or b"").decode()
            return chunk is not None

        def read_elements() -> Iterator[dict[str, Any]]:
            peek()
            self._position += 1
            while peek() not in ("]", ""):
                while (row := self._read_object()) is None:
                    if not read_more():
                        self._check_nothing_left()
                yield row
                if peek() != ",":
                    break
                self._position += 1
            if peek() != "]":
                raise self._make_line_error("should have a comma or the array's closing bracket", self._position)
            self._position += 1
            if peek():
                raise self._make_line_error("goes on after the array's end", self._position)

        return self._batch_rows(read_elements())

    def _register_fields(self, names: Iterable[str]) -> list[str]:
        """Record these fields, and return those of them that are staged."""
        names = list(names)
        self.names |= {name: self._keep(name) for name in names if name not in self.names}
        if len(self.names) > _MAX_FIELDS:
            raise self._file.make_error(f"it has more than the limit of {_MAX_FIELDS:,} different fields")
        if any("\0" in name for name in names):
            raise self._file.make_error("the name of a field holds a zero byte")
        if names and not any(self.names.values()):
            self.names[names[0]] = True
        return [name for name in names if self.names[name]]

    def _read_with_polars(self, block: bytes) -> pl.DataFrame | None:
        lines = pl.Series([block]).cast(pl.String).str.split("\n").explode().str.strip_chars()
        lines = lines.filter(lines != "")
        if not lines.len() or not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
            return None
        if lines.filter(lines.str.len_bytes() > 400).str.contains(_MANY_BRACKETS).any():
            return None
        if b"\\u" in block and lines.str.contains(_LONE_SURROGATE).any():
            return None
        try:
            schema = pl.scan_ndjson(io.BytesIO(block), infer_schema_length=None).collect_schema()
            paths = list(_list_field_paths(schema))
            fields = {".".join(part.strip(SPACES) for part in path): path for path in paths}
            is_pattern = any(part.startswith(("*", "^")) for path in paths for part in path)
            if is_pattern or len(fields) < len(paths) or not (staged := self._register_fields(fields)):
                return None
            frame = pl.read_ndjson(
                io.BytesIO(block), schema=_make_nested_text_schema([fields[name] for name in staged])
            )
        except pl.exceptions.PolarsError:
            return None
        columns = []
        for name in staged:
            values = frame[fields[name][0]]
            for inner in fields[name][1:]:
                values = values.struct.unnest()[inner]
            # A field that is an object on only some lines comes as text, and Python takes those apart.
            if values.str.starts_with("{").any():
                return None
            columns.append(values.alias(name))
        return trim_text(pl.DataFrame(columns)) if frame.height == lines.len() else None

    def _skip_whitespace(self) -> bool:
        """Move to the next character that is not a space, and return whether there is one."""
        if whitespace := _WHITESPACE.match(self._text, self._position):
            self._position = whitespace.end()
        return self._position < len(self._text)

    def _read_objects(self) -> Iterator[dict[str, Any]]:
        while self._skip_whitespace() and (row := self._read_object()) is not None:
            yield row

    def _read_object(self) -> dict[str, Any] | None:
        """The next object with its fields flattened, or None if the text so far does not hold a whole one."""
        start = self._position
        try:
            row, self._position = _DECODER.raw_decode(self._text, start)
            if isinstance(row, dict):
                return self._flatten(row, "", {})
        except json.JSONDecodeError:
            if len(self._text) - start <= MAX_LINE_BYTES:
                return None
            self._check_nothing_left()
        except (RecursionError, ValueError):
            raise self._make_line_error("nests too deeply, or holds an endless number", start) from None
        raise self._make_line_error("should hold an object such as {...}", start)

    def _flatten(self, row: dict[str, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
        for key, value in row.items():
            name = prefix + key.strip(SPACES)
            if isinstance(value, dict):
                self._flatten(value, name + ".", flat)
            elif name in flat and self._keep(name):
                raise FourfoldError(
                    f"{self._file.name} has more than one field named {name!r}. Rename all but one.",
                    file=self._file.name,
                )
            else:
                flat[name] = value
        return flat

    def _batch_rows(self, rows: Iterator[dict[str, Any]]) -> Iterator[pl.DataFrame]:
        while batch := list(islice(rows, _BATCH_ROWS)):
            staged = self._register_fields(dict.fromkeys(chain.from_iterable(batch)))
            try:
                columns = [
                    pl.Series(name, [_format_value(row.get(name)) for row in batch], pl.String) for name in staged
                ]
            except (UnicodeError, TypeError):
                raise self._file.make_error("it holds half of a character, as a lone \\ud800 escape") from None
            yield trim_text(pl.DataFrame(columns)) if columns else pl.DataFrame(height=len(batch))

    def _discard_read_text(self) -> None:
        self._line += count_lines(self._text[: self._position].encode())
        self._text, self._position = self._text[self._position :], 0

    def _check_nothing_left(self) -> None:
        """Raise if any text is left that is not an object."""
        if self._skip_whitespace():
            try:
                _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                reason = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                raise self._make_line_error(f"is not valid JSON ({reason})", self._position) from None

    def _make_line_error(self, what: str, position: int) -> FourfoldError:
        return self._file.make_error(f"line {self._line + count_lines(self._text[:position].encode()):,} {what}")


def _format_value(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        # Formatted as Polars formats it on the fast path, so that a key does not depend on which path read it.
        return format(Decimal(repr(value)), "f").removesuffix(".0") if math.isfinite(value) else repr(value)
    return json.dumps(value, ensure_ascii=False)


def _list_field_paths(schema: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            yield from ((name, *path) for path in _list_field_paths(dtype.to_schema()))
        else:
            yield (name,)


def _make_nested_text_schema(paths: list[tuple[str, ...]]) -> dict[str, Any]:
    inner: dict[str, list[tuple[str, ...]]] = {}
    for name, *rest in paths:
        inner.setdefault(name, []).append(tuple(rest))
    return {
        name: pl.Struct(_make_nested_text_schema(rests)) if rests[0] else pl.String for name, rests in inner.items()
    }
