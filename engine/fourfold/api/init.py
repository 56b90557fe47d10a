"""`ff.init`."""

import os
import posixpath
from pathlib import Path
from typing import Unpack

from fourfold.api.arguments import document_options
from fourfold.api.array_options import refuse_arrays
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.front_end import format_option
from fourfold.jobs.init import draft_job
from fourfold.options.table import OneModelOptions
from fourfold.output_files import check_output_path, list_input_paths, may_exist, open_output, to_location


@document_options
def init(
    log: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = "job.toml",
    *,
    store: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[OneModelOptions],
) -> str:
    """Look at a log, and write a commented job file for `run`.

    The job is tried on a sample of the log, so that one which `run` would refuse is not written. The options that are
    given become its keys.

    Args:
        log: A folder, a glob, a file, an s3:// URL, or a database's path or URL.
        output: The job file. With None, nothing is written. One at an s3:// URL has its paths from the working
            folder, and is to be copied to the machine that runs it.
        store: The store's folder, or an s3:// URL. Default: "store" beside job.toml, and "NAME-store" beside any
            other NAME.toml.
        force: Overwrite the job file if it exists.
        period: The key that dates a row, such as "ts:day". Default: the log's likeliest time, by day.
        by: The keys that the store can slice by. Default: a few that are chosen from the log.

    Returns:
        The job file's text.

    Example:
        >>> ff.init("logs/", "fraud.toml", by=["model_version", "country"], positive="fraud")
        >>> ff.run("fraud.toml")
    """
    check_not_forked()
    refuse_arrays(options, "a job reads only the columns of its log")
    path = to_location(output or "job.toml")
    if isinstance(path, str):
        check_output_path(path, list_input_paths({**options, "log": log}), "output")
    if output is not None and not force and (may_exist(path) if isinstance(path, str) else path.exists()):
        raise FourfoldError(
            f"{path} already exists. Name another with {format_option('output')}, or overwrite it with "
            f"{format_option('force', True)}.",
            option="output",
            file=str(path),
        )
    text = draft_job(log, Path(posixpath.basename(path)) if isinstance(path, str) else path, store, options)
    if output is not None:
        with open_output(path) as file:
            file.write(text.encode())
    return text
