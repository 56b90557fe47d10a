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
from fourfold.inputs.formats.parquet_writer import SPACES, Writer, text_schema, text_table, trimmed
from fourfold.inputs.formats.staged import Staged
from fourfold.inputs.formats.text_file import LONGEST_LINE, Content, count_lines

_MOST_FIELDS = 10_000
_BATCH = 20_000
_DECODER = json.JSONDecoder()
_GAP = re.compile(r"[\s\ufeff]*")
# Polars' parser recurses, so blocks that might nest very deeply are left to Python's, which has a limit.
_MANY_BRACKETS = r"(?:[\[{][^\n\[{]*){200}"
# Polars reads half of a surrogate pair as a zero byte.
_HALF_CHARACTER = r"(?i)\\ud[89ab]..[^\\]"


def stage(content: Content, target: str, keep: Callable[[str], bool], *, is_array: bool) -> Staged:
    reader = _Reader(content, keep)
    frames = reader.array() if is_array else reader.lines()
    rows = 0
    for first in frames:
        if first.width:
            break
        rows += first.height
    else:
        raise content.damaged("it has no fields")
    with Writer(target, text_schema(first.columns)) as writer:
        for frame in chain([first.clear(rows), first], frames):
            frame = frame if frame.width else first.clear(frame.height)
            writer.write(text_table(frame, frame.columns))
    return Staged(tuple(reader.names), frozenset(writer.schema.names))


class _Reader:
    def __init__(self, content: Content, keep: Callable[[str], bool]) -> None:
        self._content, self._keep = content, keep
        # Each field seen so far, and whether it is staged.
        self.names: dict[str, bool] = {}
        self._text, self._position, self._line = "", 0, 1

    def lines(self) -> Iterator[pl.DataFrame]:
        for block in self._content.blocks():
            if not self._text and (frame := self._fast(block)) is not None:
                self._line += count_lines(block)
                yield frame
            else:
                self._text += block.decode()
                yield from self._frames(self._objects())
                self._forget()
        self._finish()

    def array(self) -> Iterator[pl.DataFrame]:
        chunks = self._content.chunks()

        def sign() -> str:
            """The next character that is not a space, or nothing at the end of the file."""
            while not self._skip_gap():
                if not more():
                    return ""
            return self._text[self._position]

        def more() -> bool:
            self._forget()
            chunk = next(chunks, None)
            self._text += (chunk or b"").decode()
            return chunk is not None

        def objects() -> Iterator[dict[str, Any]]:
            sign()
            self._position += 1
            while sign() not in ("]", ""):
                while (row := self._object()) is None:
                    if not more():
                        self._finish()
                yield row
                if sign() != ",":
                    break
                self._position += 1
            if sign() != "]":
                raise self._fault("should have a comma or the array's closing bracket", self._position)
            self._position += 1
            if sign():
                raise self._fault("goes on after the array's end", self._position)

        return self._frames(objects())

    def _staged(self, names: Iterable[str]) -> list[str]:
        """Take note of these fields, and say which of them are staged."""
        names = list(names)
        self.names |= {name: self._keep(name) for name in names if name not in self.names}
        if len(self.names) > _MOST_FIELDS:
            raise self._content.damaged(f"it has more than the limit of {_MOST_FIELDS:,} different fields")
        if any("\0" in name for name in names):
            raise self._content.damaged("the name of a field holds a zero byte")
        if names and not any(self.names.values()):
            self.names[names[0]] = True
        return [name for name in names if self.names[name]]

    def _fast(self, block: bytes) -> pl.DataFrame | None:
        lines = pl.Series([block]).cast(pl.String).str.split("\n").explode().str.strip_chars()
        lines = lines.filter(lines != "")
        if not lines.len() or not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
            return None
        if lines.filter(lines.str.len_bytes() > 400).str.contains(_MANY_BRACKETS).any():
            return None
        if b"\\u" in block and lines.str.contains(_HALF_CHARACTER).any():
            return None
        try:
            schema = pl.scan_ndjson(io.BytesIO(block), infer_schema_length=None).collect_schema()
            paths = list(_paths(schema))
            fields = {".".join(part.strip(SPACES) for part in path): path for path in paths}
            is_pattern = any(part.startswith(("*", "^")) for path in paths for part in path)
            if is_pattern or len(fields) < len(paths) or not (staged := self._staged(fields)):
                return None
            frame = pl.read_ndjson(io.BytesIO(block), schema=_as_text([fields[name] for name in staged]))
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
        return trimmed(pl.DataFrame(columns)) if frame.height == lines.len() else None

    def _skip_gap(self) -> bool:
        """Move to the next thing in the text, and say whether there is one."""
        if gap := _GAP.match(self._text, self._position):
            self._position = gap.end()
        return self._position < len(self._text)

    def _objects(self) -> Iterator[dict[str, Any]]:
        while self._skip_gap() and (row := self._object()) is not None:
            yield row

    def _object(self) -> dict[str, Any] | None:
        """The next object with its fields flattened, or None if the text so far does not hold a whole one."""
        start = self._position
        try:
            row, self._position = _DECODER.raw_decode(self._text, start)
            if isinstance(row, dict):
                return self._flattened(row, "", {})
        except json.JSONDecodeError:
            if len(self._text) - start <= LONGEST_LINE:
                return None
            self._finish()
        except (RecursionError, ValueError):
            raise self._fault("nests too deeply, or holds an endless number", start) from None
        raise self._fault("should hold an object such as {...}", start)

    def _flattened(self, row: dict[str, Any], prefix: str, flat: dict[str, Any]) -> dict[str, Any]:
        for key, value in row.items():
            name = prefix + key.strip(SPACES)
            if isinstance(value, dict):
                self._flattened(value, name + ".", flat)
            elif name in flat and self._keep(name):
                raise FourfoldError(f"{self._content.name} has more than one field named {name!r}. Rename all but one.")
            else:
                flat[name] = value
        return flat

    def _frames(self, rows: Iterator[dict[str, Any]]) -> Iterator[pl.DataFrame]:
        while batch := list(islice(rows, _BATCH)):
            staged = self._staged(dict.fromkeys(chain.from_iterable(batch)))
            try:
                columns = [pl.Series(name, [_text(row.get(name)) for row in batch], pl.String) for name in staged]
            except (UnicodeError, TypeError):
                raise self._content.damaged("it holds half of a character, as a lone \\ud800 escape") from None
            yield trimmed(pl.DataFrame(columns)) if columns else pl.DataFrame(height=len(batch))

    def _forget(self) -> None:
        """Let go of the text that has been read."""
        self._line += count_lines(self._text[: self._position].encode())
        self._text, self._position = self._text[self._position :], 0

    def _finish(self) -> None:
        """Raise if any text is left that is not an object."""
        if self._skip_gap():
            try:
                _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                gist = error.msg.removesuffix(" at").removesuffix(" starting").lower()
                raise self._fault(f"is not valid JSON ({gist})", self._position) from None

    def _fault(self, what: str, position: int) -> FourfoldError:
        return self._content.damaged(f"line {self._line + count_lines(self._text[:position].encode()):,} {what}")


def _text(value: object) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, float):
        # Spelled as Polars spells it on the fast path, so that a key does not depend on which path read it.
        return format(Decimal(repr(value)), "f").removesuffix(".0") if math.isfinite(value) else repr(value)
    return json.dumps(value, ensure_ascii=False)


def _paths(schema: Mapping[str, Any]) -> Iterator[tuple[str, ...]]:
    for name, dtype in schema.items():
        if isinstance(dtype, pl.Struct):
            yield from ((name, *path) for path in _paths(dtype.to_schema()))
        else:
            yield (name,)


def _as_text(paths: list[tuple[str, ...]]) -> dict[str, Any]:
    inner: dict[str, list[tuple[str, ...]]] = {}
    for name, *rest in paths:
        inner.setdefault(name, []).append(tuple(rest))
    return {name: pl.Struct(_as_text(rests)) if rests[0] else pl.String for name, rests in inner.items()}
