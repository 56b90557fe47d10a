from collections.abc import Iterable

from fourfold.engines.kernel.chunks import Chunk
from fourfold.engines.kernel.dictionary import Array
from fourfold.engines.kernel.hash_table import HashTable

class ColumnDecoder:
    chunk: Chunk
    def __init__(self, stored_width: int, codes: HashTable | None) -> None: ...
    def start(self, chunks: Iterable[Chunk]) -> None: ...
    def read(self, count: int) -> tuple[Array, Array | None]: ...
