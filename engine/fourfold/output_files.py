"""The check of a path that a command is asked to write to, made before any work is done."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.notes import note

# The formats that Fourfold both writes results in and reads logs in.
_DATA_SUFFIXES = (".parquet", ".pq", ".csv", ".json")


def check_output_path(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]], option: str) -> None:
    """Refuse a path that cannot be written, or that would overwrite something that the command reads.

    `inputs` are files, folders and globs: the log's, and others such as a job file. `option` is the one that gave the
    path. A new data file inside an input folder gets a note, since the next run would read it as part of the log.
    """
    path = os.fspath(path)
    cannot_write = f"Cannot write {path} for {format_option(option)}"
    if os.path.isdir(path) or not os.path.isdir(os.path.dirname(path) or "."):
        raise FourfoldError(f"{cannot_write}: name a file in a folder that exists.", option=option, file=path)
    if not any(_is_part_of_input(path, os.fspath(input_path)) for input_path in inputs):
        return
    if os.path.isfile(path):
        raise FourfoldError(
            f"{cannot_write}: that would overwrite the log itself, or another file that is read. Name another file.",
            option=option,
            file=path,
        )
    note(f"{path} is inside the log's folder, where a later run would take it for data. Move it out.")


def _is_part_of_input(path: str, input_path: str) -> bool:
    """Whether reading a file, a folder or a glob would read `path`."""
    if os.path.isdir(input_path):
        is_inside = Path(path).resolve().is_relative_to(Path(input_path).resolve())
        is_hidden = Path(path).name.startswith(("_", "."))
        return is_inside and not is_hidden and path.lower().endswith(_DATA_SUFFIXES)
    if not os.path.isfile(path):
        return False
    matches = [input_path] if os.path.exists(input_path) else glob.iglob(input_path, recursive=True)
    return any(os.path.isfile(match) and os.path.samefile(match, path) for match in matches)
