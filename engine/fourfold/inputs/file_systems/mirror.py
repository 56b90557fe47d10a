"""A local stand-in for a remote Parquet file: the same size, with holes wherever nothing was needed.

Engines read it as they would any file, and however many passes a command makes, each byte is fetched once.
"""

import struct
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.remote import in_parallel, located, reaching
from fourfold.notes import progress

Span = tuple[int, int]

# Most footers fit in the first read. A gap is cheaper to fetch than to skip, up to a point, and large reads are split.
_TAIL, _GAP, _PIECE = 1 << 15, 1 << 12, 1 << 23
# Old writers left a dictionary page's header out of a column's size.
_SLACK = 128


class Mirror:
    def __init__(self, url: str, size: int, path: str) -> None:
        self.url, self.size, self.path = url, size, path
        self._remote: Any = None
        self._held_from = size
        self._columns: set[int] = set()
        with open(path, "wb") as file:
            file.truncate(size)

    def _opened(self) -> Any:
        system, path = located(self.url)
        with reaching(self.url):
            remote = system.open_input_file(path)
        if remote.size() != self.size or (self._remote is not None and remote.metadata() != self._remote.metadata()):
            raise FourfoldError(f"{self.url} changed while it was being read. Run again once its writer has finished.")
        return remote

    def _copy(self, span: Span) -> None:
        start, end = span
        with reaching(self.url):
            data = self._remote.read_at(end - start, start)
        if len(data) != end - start:
            raise FourfoldError(f"Cannot read {self.url}: the server sent only a part of it. Run again.")
        try:
            with open(self.path, "r+b") as file:
                file.seek(start)
                file.write(data)
        except OSError as error:
            raise FourfoldError(
                f"Cannot keep {self.url} in TMPDIR: {error.strerror}. Point TMPDIR elsewhere."
            ) from None

    def _hold_from(self, start: int) -> None:
        if self._remote is None:
            self._remote = self._opened()
        for span in _pieces([(max(start, 0), self._held_from)]):
            self._copy(span)
        self._held_from = min(self._held_from, max(start, 0))

    def fetch_footer(self) -> None:
        self._hold_from(self.size - _TAIL)
        with open(self.path, "r+b") as file:
            file.seek(max(self.size - 8, 0))
            if len(tail := file.read()) == 8 and tail.endswith(b"PAR1"):
                self._hold_from(self.size - 8 - struct.unpack("<I", tail[:4])[0])
                if self._held_from >= 4:
                    file.seek(0)
                    file.write(b"PAR1")

    def fetch_all(self) -> None:
        self._hold_from(0)
        if self.size > _TAIL:
            self._opened()

    def _missing(self, paths: Collection[str]) -> tuple[set[int], list[Span]]:
        """The columns of these paths that are not here yet, and their bytes, with the indexes that a filter reads."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        if not self._held_from:
            return set(), []
        try:
            footer = pq.read_metadata(self.path)
        except (OSError, pa.ArrowException):
            return set(), [(0, self._held_from)]
        leaves = [footer.schema.column(index).path for index in range(footer.num_columns)]
        wanted = {index for index, leaf in enumerate(leaves) if any(f"{leaf}.".startswith(f"{p}.") for p in paths)}
        wanted -= self._columns
        spans, groups = [], [footer.row_group(index) for index in range(footer.num_row_groups)]
        for chunk in (group.column(index) for group in groups for index in wanted):
            spans.append(_span(chunk))
            if chunk.bloom_filter_offset:
                spans.append(
                    (chunk.bloom_filter_offset, chunk.bloom_filter_offset + (chunk.bloom_filter_length or self.size))
                )
        if wanted and groups and not self._columns:
            last = [groups[-1].column(index) for index in range(footer.num_columns)]
            if any(chunk.has_offset_index for chunk in last):
                spans.append((max(_span(chunk)[1] for chunk in last) - _SLACK, self.size))
        return wanted, [(start, min(end, self._held_from)) for start, end in spans]


def _span(chunk: Any) -> Span:
    start = min(offset for offset in (chunk.dictionary_page_offset, chunk.data_page_offset, 1 << 62) if offset)
    return start, start + chunk.total_compressed_size + _SLACK


def _pieces(spans: Sequence[Span]) -> Iterator[Span]:
    joined: list[Span] = []
    for start, end in sorted(span for span in spans if span[0] < span[1]):
        if joined and start <= joined[-1][1] + _GAP:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return ((at, min(at + _PIECE, end)) for start, end in joined for at in range(start, end, _PIECE))


def fetch_columns(mirrors: Sequence[Mirror], paths: Collection[str]) -> None:
    """Fill in the columns of these dotted paths, in every file at once."""
    missing = {mirror: mirror._missing(paths) for mirror in mirrors}
    pieces = [(mirror, piece) for mirror, (_, spans) in missing.items() for piece in _pieces(spans)]
    if pieces:
        progress("Fetching")
        in_parallel(lambda piece: piece[0]._copy(piece[1]), pieces)
        # Pieces of two versions of an object might still decode.
        in_parallel(Mirror._opened, dict.fromkeys(mirror for mirror, _ in pieces))
    for mirror, (columns, _) in missing.items():
        mirror._columns |= columns
