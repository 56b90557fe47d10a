"""A file's content, whatever its compression and encoding, a block at a time."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from fourfold.errors import OptionValueError, UnreadableFileError
from fourfold.front_end import format_option
from fourfold.notes import warn
from fourfold.phrases import summarize_error

MAX_LINE_BYTES = 16 << 20
BLOCK_BYTES = 4 << 20

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "bz2": rb"BZh[1-9]1AY&SY"}
# UTF-32 comes first, as its byte order mark begins with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def count_line_ends(text: bytes) -> dict[str, int]:
    """Count each kind of line end that occurs."""
    # NumPy counts several times as fast as `bytes.count`.
    codes = np.frombuffer(text, np.uint8)
    feeds = codes == ord("\n")
    counts = {"\n": np.count_nonzero(feeds)}
    if b"\r" in text:
        returns = codes == ord("\r")
        both = np.count_nonzero(returns[:-1] & feeds[1:])
        counts = {"\r\n": both, "\n": counts["\n"] - both, "\r": np.count_nonzero(returns) - both}
    return {end: int(count) for end, count in counts.items() if count}


def count_lines(text: bytes) -> int:
    """Count the line ends, of any kind."""
    return sum(count_line_ends(text).values())


class TextFile:
    """A file that is not Parquet, read from `path`. Messages call it `name`, and `head` holds its first bytes."""

    def __init__(self, path: str, name: str, encoding: str | None) -> None:
        self.path = path
        self.name = name
        self.compression: str | None = None
        with self.open() as stream:
            signature = stream.read(16)
        self.compression = next((kind for kind, start in _COMPRESSIONS.items() if re.match(start, signature)), None)
        with self.open() as stream, self._translate_errors():
            self.head: bytes = stream.read(4096)
        self._bom = next((bom for bom in _BYTE_ORDER_MARKS if self.head.startswith(bom)), b"")
        # None until the text shows whether it is UTF-8 or Windows-1252.
        self.encoding = _BYTE_ORDER_MARKS.get(self._bom) or (
            _parse_encoding(encoding) if encoding else _detect_utf16(self.head)
        )

    def make_error(self, reason: str) -> UnreadableFileError:
        return UnreadableFileError(self.name, reason)

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """Open a stream of the decompressed bytes."""
        with self._translate_errors():
            stream = pa.input_stream(self.path, compression=self.compression)
        with stream:
            yield stream

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise self.make_error(summarize_error(error)) from error

    def decode_head(self) -> bytes:
        """Return the start of the text as UTF-8, which is enough to detect its format."""
        return self.head[len(self._bom) :].decode(self.encoding or "utf-8", "replace").encode(errors="replace")

    def read_raw_chunks(self) -> Generator[bytes, None, None]:
        with self.open() as stream, self._translate_errors():
            stream.read(len(self._bom))
            while chunk := stream.read(BLOCK_BYTES):
                yield chunk

    def read_chunks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8, split between any two characters."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        is_ascii = True
        is_guess = False
        ended_in_return = False
        line = 1
        with closing(self.read_raw_chunks()) as raw:
            while True:
                chunk = next(raw, b"")
                if self.encoding in (None, "utf-8") and chunk and chunk.isascii() and not decoder.getstate()[0]:
                    text = chunk
                else:
                    try:
                        text = decoder.decode(chunk, final=not chunk).encode()
                    except UnicodeDecodeError as error:
                        before = error.object[: error.start]
                        bad_line = line + count_lines(before.decode(self.encoding or "utf-8", "ignore").encode())
                        if self.encoding or b"\0" in error.object:
                            raise self._make_decoding_error(bad_line, error.object) from error
                        if not (is_ascii and before.isascii()):
                            raise self._make_mixed_encoding_error() from error
                        self.encoding = "windows-1252"
                        is_guess = True
                        decoder = codecs.getincrementaldecoder(self.encoding)()
                        try:
                            text = decoder.decode(error.object).encode()
                        except UnicodeDecodeError:
                            raise self._make_decoding_error(bad_line, error.object) from error
                    except UnicodeError as error:
                        raise self._make_decoding_error(line, chunk) from error
                    is_ascii = is_ascii and text.isascii()
                    if is_guess and _UTF8_LETTER.search(chunk):
                        raise self._make_mixed_encoding_error()
                if (zero := text.find(b"\0")) >= 0:
                    raise self._make_binary_error(line + count_lines(text[:zero]))
                line += count_lines(text) - (ended_in_return and text.startswith(b"\n"))
                ended_in_return = text.endswith(b"\r")
                yield text
                if not chunk:
                    break
        if is_guess:
            warn(
                f"{self.name} is not UTF-8, so it was read as Windows-1252. If that is wrong, pass "
                f"{format_option('encoding')}."
            )

    def read_blocks(self) -> Iterator[bytes]:
        """Yield the text as UTF-8, split between lines."""
        rest = b""
        line = 1
        for chunk in self.read_chunks():
            text = rest + chunk
            if len(text) > MAX_LINE_BYTES and all(text.find(end, 0, MAX_LINE_BYTES + 1) < 0 for end in (b"\n", b"\r")):
                raise self.make_error(f"line {line:,} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
            # A final CR waits, since its LF may be in the next chunk.
            end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            block, rest = text[:end], text[end:]
            if block:
                line += count_lines(block)
                yield block
        if rest:
            yield rest if rest.endswith(b"\r") else rest + b"\n"

    def _make_binary_error(self, line: int) -> UnreadableFileError:
        if line > 1:
            return self.make_error(f"line {line:,} holds a zero byte, so the file is damaged or is not text")
        return self.make_error("it is not Parquet, CSV, JSON Lines, Arrow or a workbook")

    def _make_decoding_error(self, line: int, chunk: bytes) -> UnreadableFileError:
        if self.encoding is None and b"\0" in chunk:
            return self._make_binary_error(line)
        return self.make_error(
            f"line {line:,} is not {self.encoding or 'utf-8'} text (name its encoding with {format_option('encoding')})"
        )

    def _make_mixed_encoding_error(self) -> UnreadableFileError:
        return self.make_error(
            f"only some of its text is UTF-8 (if it has one encoding, name it with {format_option('encoding')})"
        )


def _parse_encoding(encoding: str) -> str:
    try:
        b"abcd".decode(encoding, "replace")
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise OptionValueError("encoding", "a name such as utf-8 or windows-1252", encoding) from None
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)


def _detect_utf16(head: bytes) -> str | None:
    """Detect UTF-16 with no byte order mark. Separators and digits are ASCII, so every other byte is mostly zero."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
