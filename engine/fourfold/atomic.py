"""Atomic writes: a file appears complete or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fourfold.errors import FourfoldError


@contextlib.contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a temporary file beside `path`, which replaces it only if the block ends without an error."""
    target = Path(path)
    try:
        is_pipe_or_device = target.exists() and not target.is_file()
        # A pipe or a device cannot be replaced, so it is written directly.
        with target.open("wb") if is_pipe_or_device else _write_then_replace(target.resolve()) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FourfoldError(f"Cannot write {path}: {error.strerror or error}.", file=os.fspath(path)) from error


@contextlib.contextmanager
def _write_then_replace(target: Path) -> Iterator[BinaryIO]:
    temporary = name_temporary_file(target)
    try:
        with temporary.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def name_temporary_file(target: Path) -> Path:
    """A new path beside `target`. The name is shortened to stay within the file system's limit."""
    return target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.tmp")


def is_temporary_file(name: str) -> bool:
    """Whether a name is from `name_temporary_file`. A process that was killed leaves such files behind."""
    return re.fullmatch(r"\..*\.[0-9a-f]{8}\.tmp", name) is not None


def sync_folder(folder: str | os.PathLike[str]) -> None:
    """Flush a folder's entries to disk, so that a rename survives a power failure. Some systems cannot."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
