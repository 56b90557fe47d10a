"""Files that appear whole or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fourfold.errors import FourfoldError


@contextlib.contextmanager
def whole_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Write beside the target, and take its place only once the block has ended well."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file():  # A pipe or a device cannot be replaced.
            with target.open("wb") as stream:
                yield stream
            return
        target = target.resolve()
        draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FourfoldError(f"Cannot write {path}: {error.strerror or error}.") from error


def is_draft(name: str) -> bool:
    """Whether a file is one that `whole_file` left behind when its process was killed."""
    return re.fullmatch(r"\..*\.[0-9a-f]{8}\.tmp", name) is not None


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Make a folder's entries outlast a power cut, on the systems that can."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
