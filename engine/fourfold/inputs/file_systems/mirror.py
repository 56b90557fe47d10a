"""A local cache of a remote Parquet file: a sparse file of the same size, with holes where nothing was needed.

Polars, DuckDB, Spark and the kernel all read it as a local file, so none needs S3 access of its own. However many
passes a command makes over the log, as for an exact AUC, each byte is fetched once.
"""

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from fourfold.errors import FileChangedError, FourfoldError
from fourfold.inputs.file_systems.contents import UrlLocator
from fourfold.inputs.file_systems.remote import locate_url, map_requests, translate_remote_errors
from fourfold.progress import report_progress

_MAGIC = b"PAR1"
# A Parquet file ends with the length of its footer, and then the magic bytes.
_TRAILER = struct.Struct("<I4s")
# The first request is for this much of the file's end, which holds most footers whole.
_TAIL_BYTES = 1 << 15
# A gap of up to this size costs less to fetch than a second request does.
_MAX_GAP_BYTES = 1 << 12
_MAX_REQUEST_BYTES = 1 << 23
# Old writers left the header of a dictionary page out of a column chunk's size.
_CHUNK_PADDING_BYTES = 128


class _ByteRange(NamedTuple):
    start: int
    end: int


class _Download(NamedTuple):
    """The leaf columns of a file that are to be fetched, by index, and the requests that fetch them."""

    columns: set[int]
    ranges: list[_ByteRange]


class Mirror:
    """The sparse file at `path`, which stands in for the object at `url`."""

    def __init__(self, url: str, size: int, path: str, locate: UrlLocator = locate_url) -> None:
        self.url = url
        self._locate = locate
        self.size = size
        self.path = path
        self._remote: pa.NativeFile = None
        # Every byte from here to the end has been fetched.
        self._tail_start = size
        self._fetched_columns: set[int] = set()
        with open(path, "wb") as file:
            file.truncate(size)

    def fetch_footer(self) -> None:
        self._fetch_tail(self.size - _TAIL_BYTES)
        if self.size < _TRAILER.size:
            return
        with open(self.path, "r+b") as file:
            file.seek(self.size - _TRAILER.size)
            footer_length, magic = _TRAILER.unpack(file.read())
            if magic != _MAGIC:
                return
            self._fetch_tail(self.size - _TRAILER.size - footer_length)
            if self._tail_start >= len(_MAGIC):  # Readers check the first bytes too, which are not worth a request.
                file.seek(0)
                file.write(_MAGIC)

    def fetch_all(self) -> None:
        self._fetch_tail(0)
        if self.size > _TAIL_BYTES:
            self._check_unchanged()

    def _open_remote(self) -> pa.NativeFile:
        """Open the object, or raise if it has changed since it was listed or first opened."""
        arrow_system, path = self._locate(self.url)
        with translate_remote_errors(self.url):
            remote = arrow_system.open_input_file(path)
        has_new_metadata = self._remote is not None and remote.metadata() != self._remote.metadata()
        if remote.size() != self.size or has_new_metadata:
            raise FileChangedError(self.url)
        return remote

    def _check_unchanged(self) -> None:
        """Call it after several requests, since ranges from two versions of an object might still decode."""
        self._open_remote()

    def _fetch_tail(self, start: int) -> None:
        """Fetch whatever is missing from `start` to the end."""
        if self._remote is None:
            self._remote = self._open_remote()
        start = max(start, 0)
        for byte_range in _plan_requests([_ByteRange(start, self._tail_start)]):
            self._fetch_range(byte_range)
        self._tail_start = min(self._tail_start, start)

    def _fetch_range(self, byte_range: _ByteRange) -> None:
        start, end = byte_range
        with translate_remote_errors(self.url):
            data = self._remote.read_at(end - start, start)
        if len(data) != end - start:
            raise FourfoldError(f"Cannot read {self.url}: the server sent only a part of it. Run again.", file=self.url)
        try:
            with open(self.path, "r+b") as file:
                file.seek(start)
                file.write(data)
        except OSError as error:
            raise FourfoldError(
                f"Cannot keep {self.url} in TMPDIR: {error.strerror}. Point TMPDIR elsewhere.", file=self.url
            ) from None

    def _plan_download(self, column_paths: Collection[str]) -> _Download:
        """Plan to fetch those of the columns that are missing, with the indexes that a filter on them reads."""
        if self._tail_start == 0:
            return _Download(set(), [])
        try:
            metadata = pq.read_metadata(self.path)
        except (OSError, pa.ArrowException):
            return _Download(set(), list(_plan_requests([_ByteRange(0, self._tail_start)])))
        columns = _find_leaf_columns(metadata, column_paths) - self._fetched_columns
        ranges = list(self._locate_columns(metadata, columns))
        if columns and not self._fetched_columns:
            ranges += self._locate_page_indexes(metadata)
        missing = [_ByteRange(start, min(end, self._tail_start)) for start, end in ranges]
        return _Download(columns, list(_plan_requests(missing)))

    def _locate_columns(self, metadata: pq.FileMetaData, columns: Collection[int]) -> Iterator[_ByteRange]:
        for row_group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(row_group.column, columns):
                yield _locate_chunk(chunk)
                if chunk.bloom_filter_offset:
                    length = chunk.bloom_filter_length or self.size  # Old writers give no length.
                    yield _ByteRange(chunk.bloom_filter_offset, chunk.bloom_filter_offset + length)

    def _locate_page_indexes(self, metadata: pq.FileMetaData) -> Iterator[_ByteRange]:
        """Arrow does not give the offsets of page indexes, but they lie between the last row group and the footer."""
        if metadata.num_row_groups == 0:
            return
        last_group = metadata.row_group(metadata.num_row_groups - 1)
        chunks = [last_group.column(index) for index in range(metadata.num_columns)]
        if any(chunk.has_offset_index for chunk in chunks):
            data_end = max(_locate_chunk(chunk).end for chunk in chunks) - _CHUNK_PADDING_BYTES
            yield _ByteRange(data_end, self.size)


def fetch_columns(mirrors: Sequence[Mirror], column_paths: Collection[str]) -> None:
    """Fetch the columns with these dotted paths into every mirror, in parallel."""
    downloads = {mirror: mirror._plan_download(column_paths) for mirror in mirrors}
    requests = [(mirror, byte_range) for mirror, download in downloads.items() for byte_range in download.ranges]
    if requests:
        report_progress("Fetching")
        map_requests(lambda request: Mirror._fetch_range(*request), requests)
        map_requests(Mirror._check_unchanged, [mirror for mirror, download in downloads.items() if download.ranges])
    for mirror, download in downloads.items():
        mirror._fetched_columns |= download.columns


def _find_leaf_columns(metadata: pq.FileMetaData, column_paths: Collection[str]) -> set[int]:
    """Return the indexes of the leaf columns that are at these dotted paths, or nested under them."""
    prefixes = tuple(f"{path}." for path in column_paths)
    schema = metadata.schema
    return {index for index in range(metadata.num_columns) if f"{schema.column(index).path}.".startswith(prefixes)}


def _locate_chunk(chunk: pq.ColumnChunkMetaData) -> _ByteRange:
    # An offset that is absent is None or 0. A chunk with neither has no pages, and is placed past any file's end.
    start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=1 << 62)
    return _ByteRange(start, start + chunk.total_compressed_size + _CHUNK_PADDING_BYTES)


def _plan_requests(ranges: Iterable[_ByteRange]) -> Iterator[_ByteRange]:
    """Coalesce ranges that are close together, and split those that are large."""
    merged: list[_ByteRange] = []
    for start, end in sorted(ranges):
        if start >= end:
            continue
        if merged and start <= merged[-1].end + _MAX_GAP_BYTES:
            merged[-1] = _ByteRange(merged[-1].start, max(merged[-1].end, end))
        else:
            merged.append(_ByteRange(start, end))
    for start, end in merged:
        for offset in range(start, end, _MAX_REQUEST_BYTES):
            yield _ByteRange(offset, min(offset + _MAX_REQUEST_BYTES, end))
