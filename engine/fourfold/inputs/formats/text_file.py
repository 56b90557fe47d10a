"""A file's content, whatever its compression and encoding, a block at a time."""

import codecs
import re
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import numpy as np
import pyarrow as pa

from fourfold.errors import FourfoldError, UnreadableFileError, first_line
from fourfold.notes import note

LONGEST_LINE = 16 << 20
BLOCK = 4 << 20

_COMPRESSIONS = {"gzip": rb"\x1f\x8b", "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", "bz2": rb"BZh[1-9]1AY&SY"}
# UTF-32 comes first, as its mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_UTF8_LETTER = re.compile(rb"\xc3[\x80-\xbf]|\xe2\x80[\x80-\xbf]")


def count_line_ends(text: bytes) -> dict[str, int]:
    """How often each kind of line end occurs, for those that do."""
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
    """How many line ends there are, of any kind."""
    return sum(count_line_ends(text).values())


class Content:
    def __init__(self, path: str, name: str, encoding: str | None) -> None:
        self.path, self.name = path, name
        self.compression: str | None = None
        with self.opened() as stream:
            signature = stream.read(16)
        self.compression = next((kind for kind, start in _COMPRESSIONS.items() if re.match(start, signature)), None)
        with self.opened() as stream, self._reading():
            self.head: bytes = stream.read(4096)
        self._mark = next((mark for mark in _MARKS if self.head.startswith(mark)), b"")
        # None until the text shows whether it is UTF-8 or Windows-1252.
        self.encoding = _MARKS.get(self._mark) or (_known(encoding) if encoding else _unmarked_utf16(self.head))

    def damaged(self, reason: str) -> UnreadableFileError:
        return UnreadableFileError(self.name, reason)

    @contextmanager
    def opened(self) -> Iterator[pa.NativeFile]:
        """The bytes, decompressed."""
        with self._reading():
            stream = pa.input_stream(self.path, compression=self.compression)
        with stream:
            yield stream

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise self.damaged(first_line(error)) from error

    def start(self) -> bytes:
        """Enough of the text to tell its format by."""
        return self.head[len(self._mark) :].decode(self.encoding or "utf-8", "replace").encode(errors="replace")

    def raw_chunks(self) -> Generator[bytes, None, None]:
        with self.opened() as stream, self._reading():
            stream.read(len(self._mark))
            while chunk := stream.read(BLOCK):
                yield chunk

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8, cut between any two characters."""
        decoder = codecs.getincrementaldecoder(self.encoding or "utf-8")()
        is_ascii, is_guess, ended_in_return, line = True, False, False, 1
        with closing(self.raw_chunks()) as raw:
            while True:
                chunk = next(raw, b"")
                if self.encoding in (None, "utf-8") and chunk and chunk.isascii() and not decoder.getstate()[0]:
                    text = chunk
                else:
                    try:
                        text = decoder.decode(chunk, final=not chunk).encode()
                    except UnicodeDecodeError as error:
                        before = error.object[: error.start]
                        at = line + count_lines(before.decode(self.encoding or "utf-8", "ignore").encode())
                        if self.encoding or b"\0" in error.object:
                            raise self._undecodable(at, error.object) from error
                        if not (is_ascii and before.isascii()):
                            raise self._mixed() from error
                        self.encoding, is_guess = "windows-1252", True
                        decoder = codecs.getincrementaldecoder(self.encoding)()
                        try:
                            text = decoder.decode(error.object).encode()
                        except UnicodeDecodeError:
                            raise self._undecodable(at, error.object) from error
                    except UnicodeError as error:
                        raise self._undecodable(line, chunk) from error
                    is_ascii = is_ascii and text.isascii()
                    if is_guess and _UTF8_LETTER.search(chunk):
                        raise self._mixed()
                if (zero := text.find(b"\0")) >= 0:
                    raise self._binary(line + count_lines(text[:zero]))
                line += count_lines(text) - (ended_in_return and text.startswith(b"\n"))
                ended_in_return = text.endswith(b"\r")
                yield text
                if not chunk:
                    break
        if is_guess:
            note(f"{self.name} is not UTF-8, so it was read as Windows-1252. If that is wrong, pass --encoding.")

    def blocks(self) -> Iterator[bytes]:
        """The text as UTF-8, cut between lines."""
        rest, line = b"", 1
        for chunk in self.chunks():
            text = rest + chunk
            if len(text) > LONGEST_LINE and all(text.find(end, 0, LONGEST_LINE + 1) < 0 for end in (b"\n", b"\r")):
                raise self.damaged(f"line {line:,} is longer than the limit of {LONGEST_LINE >> 20} MiB")
            # A final CR waits, since its LF may be in the next chunk.
            end = max(text.rfind(b"\n"), text.rfind(b"\r", 0, -1)) + 1
            block, rest = text[:end], text[end:]
            if block:
                line += count_lines(block)
                yield block
        if rest:
            yield rest + b"\n" * (not rest.endswith(b"\r"))

    def _binary(self, line: int) -> UnreadableFileError:
        if line > 1:
            return self.damaged(f"line {line:,} holds a zero byte, so the file is damaged or is not text")
        return self.damaged("it is not Parquet, CSV, JSON Lines, Arrow or a workbook")

    def _undecodable(self, line: int, chunk: bytes) -> UnreadableFileError:
        if self.encoding is None and b"\0" in chunk:
            return self._binary(line)
        return self.damaged(f"line {line:,} is not {self.encoding or 'utf-8'} text (--encoding names another encoding)")

    def _mixed(self) -> UnreadableFileError:
        return self.damaged("only some of its text is UTF-8 (if it has one encoding, name it with --encoding)")


def _known(encoding: str) -> str:
    try:
        b"abcd".decode(encoding, "replace")
        name = codecs.lookup(encoding).name
    except (LookupError, ValueError):
        raise FourfoldError(f"--encoding takes a name such as utf-8 or windows-1252, not {encoding!r}.") from None
    return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)


def _unmarked_utf16(head: bytes) -> str | None:
    """Separators and digits are ASCII, so in UTF-16 many bytes are zero, and all on the same side."""
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 8 and min(even, odd) < max(even, odd) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None
