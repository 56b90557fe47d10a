"""A temporary folder for converted copies, downloads and intermediate results."""

import os
import shutil
import tempfile
from typing import Self


class ScratchFolder:
    """A temporary folder that is made on first use. Close it, or use it in a `with` block, to remove it."""

    def __init__(self) -> None:
        self._folder: str | None = None
        self._path_count = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def new_path(self, suffix: str = ".parquet") -> str:
        """Return an unused path in the folder."""
        if self._folder is None:
            self._folder = tempfile.mkdtemp(prefix="fourfold-")
        self._path_count += 1
        return os.path.join(self._folder, f"{self._path_count}{suffix}")

    def close(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)
            self._folder = None
