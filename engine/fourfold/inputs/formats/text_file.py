"""A file that is not Parquet: its bytes, whatever its compression, and its text, whatever its encoding."""

import codecs
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from fourfold.errors import OptionValueError, UnreadableFileError
from fourfold.front_end import format_option
from fourfold.inputs.scratch import ScratchFolder
from fourfold.notes import warn
from fourfold.phrases import summarize_error

MAX_LINE_BYTES = 16 << 20
BLOCK_BYTES = 4 << 20
_SAMPLE_BYTES = 1 << 16

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "bz2": rb"BZh[1-9]1AY&SY"}
_MARKED_ENCODINGS = ("utf-8-sig", "utf-16", "utf-32")
_UNMARKED_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "cp1252")


class TextFile:
    """A file that messages call `name`. `path` holds its bytes, decompressed, and `head` the first of them.

    Copies of it go to `scratch`.
    """

    def __init__(self, path: str, name: str, encoding: str | None, scratch: ScratchFolder) -> None:
        self.name = name
        self.scratch = scratch
        self._given_encoding = _parse_encoding(encoding) if encoding else None
        signature = _read_head(path)
        self.compression = next((kind for kind, start in _COMPRESSIONS.items() if re.match(start, signature)), None)
        self.path = self._decompress(path) if self.compression else path
        self.head = _read_head(self.path)
        self.size = Path(self.path).stat().st_size
        self.head_encoding = self._detect_encoding(self.head)

    def make_error(self, reason: str) -> UnreadableFileError:
        return UnreadableFileError(self.name, reason)

    def _decompress(self, path: str) -> str:
        target = self.scratch.new_path("")
        with pa.input_stream(path, compression=self.compression) as stream, open(target, "wb") as copy:
            try:
                shutil.copyfileobj(stream, copy, BLOCK_BYTES)
            except (OSError, pa.ArrowException) as error:
                if getattr(error, "errno", None):  # The disk failed, and not the decompression.
                    raise
                raise self.make_error(summarize_error(error)) from error
        return target

    def _detect_encoding(self, sample: bytes) -> str:
        """A byte order mark wins over the option, so that one call can read files with and without one."""
        if is_plain_ascii(sample):
            return self._given_encoding or "utf-8"
        import chardet

        candidates = _MARKED_ENCODINGS if self._given_encoding else _MARKED_ENCODINGS + _UNMARKED_ENCODINGS
        found = chardet.detect(sample, include_encodings=candidates, no_match_encoding=None, compat_names=False)
        return found["encoding"] or self._given_encoding or "cp1252"

    @cached_property
    def encoding(self) -> str:
        """The whole file's encoding. Only the first text that is not ASCII can show it, however late that comes."""
        with open(self.path, "rb") as stream:
            while (sample := stream.read(_SAMPLE_BYTES)) and is_plain_ascii(sample):
                pass
            return self._detect_encoding(sample + stream.read(_SAMPLE_BYTES))

    @property
    def is_utf8(self) -> bool:
        return self.encoding in ("utf-8", "utf-8-sig")

    def decode_head(self) -> str:
        return self.head.decode(self.head_encoding, "replace")

    @contextmanager
    def open_text(self) -> Iterator[TextIO]:
        """Open the text, with its line ends as they are."""
        try:
            with open(self.path, encoding=self.encoding, newline="") as stream:
                yield stream
        except UnicodeError as error:
            advice = f"if it has one encoding, name it with {format_option('encoding')}"
            raise self.make_error(f"not all of it is {self.encoding} text ({advice})") from error
        if self.encoding == "cp1252" and not self._given_encoding:
            warn(
                f"{self.name} is not UTF-8, so it was read as Windows-1252. If that is wrong, as it is for Cyrillic, "
                f"Greek or Asian text, pass {format_option('encoding')}."
            )


def is_plain_ascii(sample: bytes) -> bool:
    """UTF-16 is often all ASCII bytes too, but every other one is zero."""
    return sample.isascii() and b"\0" not in sample


def _read_head(path: str) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(2 * _SAMPLE_BYTES)


def _parse_encoding(encoding: str) -> str:
    try:
        b"abcd".decode(encoding, "replace")
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise OptionValueError("encoding", "a name such as utf-8 or windows-1252", encoding) from None
    # The option is for files that have no byte order mark.
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)
