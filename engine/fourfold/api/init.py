"""`ff.init`."""

import os
from pathlib import Path
from typing import Unpack

from fourfold.api.arguments import document_options
from fourfold.atomic import atomic_write
from fourfold.errors import FourfoldError
from fourfold.forking import check_not_forked
from fourfold.front_end import format_option
from fourfold.jobs.init import draft_job
from fourfold.options.table import EvaluateOptions


@document_options
def init(
    log: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = "job.toml",
    *,
    store: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[EvaluateOptions],
) -> str:
    """Look at a log, and write a commented job file for `run`.

    The job is tried on a sample of the log, so that one which `run` would refuse is not written. The options that are
    given become its keys.

    Args:
        log: A folder, a glob, a file or an s3:// URL.
        output: The job file. With None, nothing is written.
        store: The store's folder. Default: "store" beside job.toml, and "NAME-store" beside any other NAME.toml.
        force: Overwrite the job file if it exists.
        period: The key that dates a row, such as "ts:day". Default: the log's likeliest time, by day.
        by: The keys that the store can slice by. Default: a few that are chosen from the log.

    Returns:
        The job file's text.

    Example:
        >>> ff.init("logs/", "fraud.toml", by=["model_version", "country"], positive="fraud")
        >>> ff.run("fraud.toml")
    """
    path = Path(output or "job.toml")
    if output is not None and path.exists() and not force:
        raise FourfoldError(
            f"{path} already exists. Name another with {format_option('output')}, or overwrite it with "
            f"{format_option('force', True)}.",
            option="output",
            file=str(path),
        )
    check_not_forked()
    text = draft_job(log, path, store, options)
    if output is not None:
        with atomic_write(path) as file:
            file.write(text.encode())
    return text
