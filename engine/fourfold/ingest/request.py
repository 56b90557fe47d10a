"""A job's files by their names in the ledger, and the periods that a run may touch."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date

from fourfold.binding.periods import UNDATED, Length, name_of, span_of, start_of
from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.local import STREAM, is_url
from fourfold.inputs.files import LogFile, find_files
from fourfold.jobs.job_file import Job
from fourfold.store.ledger import Seen

Files = Mapping[str, LogFile]


def version_of(file: LogFile) -> str:
    return f"{file.size}:{file.version}"


@dataclass(frozen=True)
class Listing:
    logs: Files
    labels: Files

    @classmethod
    def of(cls, job: Job) -> "Listing":
        labels = _named(job, job.label_log)
        # Labels may be kept below the log's folder, or the other way round.
        logs = _named(job, job.log)
        if logs.keys() < labels.keys():
            return cls(logs, {name: file for name, file in labels.items() if name not in logs})
        if job.log == job.label_log:
            return cls(logs, labels)
        return cls({name: file for name, file in logs.items() if name not in labels}, labels)


def _named(job: Job, paths: Sequence[str]) -> dict[str, LogFile]:
    """Files in or near the job's folder are named from there, so that moving the whole project changes nothing."""
    home, store = (os.path.join(os.path.abspath(folder), "") for folder in (job.folder, job.store))
    outputs = {os.path.abspath(path) for path in (job.path, job.report, job.prometheus) if path}
    named = {}
    for file in find_files(paths) if paths else ():
        if file.version == STREAM:
            raise FourfoldError(f"A job's log must be files that can be read again, and {file.path} is a stream.")
        if is_url(file.path):
            named[file.path] = file
        elif not (full := os.path.abspath(file.path)).startswith(store) and full not in outputs:
            name = (
                os.path.relpath(full, home)
                if job.has_relative_logs and not full.startswith(home)
                else full.removeprefix(home)
            )
            named[name.replace(os.sep, "/").encode(errors="backslashreplace").decode()] = file
    return named


def changed_between(before: Files, after: Files) -> set[str]:
    return {name for name, file in before.items() if name not in after or version_of(after[name]) != version_of(file)}


@dataclass(frozen=True)
class Window:
    """The names of the first and last period that `--since` and `--until` allow. Empty is no bound."""

    first: str = ""
    last: str = ""

    @classmethod
    def of(cls, since: object, until: object, length: Length) -> "Window":
        first = span_of("--since", since, length)[0] if since is not None else ""
        last = span_of("--until", until, length)[1] if until is not None else ""
        if last and first > last:
            raise FourfoldError(f"--since {since} is after --until {until}, which leaves no period.")
        return cls(first, last)

    @property
    def name(self) -> str | None:
        return f"{self.first}..{self.last}" if self.first or self.last else None

    def __contains__(self, period: str) -> bool:
        return self.name is None or (period != UNDATED and self.first <= period <= (self.last or period))

    def has_read(self, seen: Seen | None, file: LogFile) -> bool:
        """Whether the store already holds all that this window would take from a file."""
        return seen is not None and seen.version == version_of(file) and seen.partly in (None, self.name)

    def rules_out(self, file: LogFile, period: str, length: Length) -> bool:
        """Whether a file's folder shows, unread, that its period is outside."""
        with contextlib.suppress(ValueError):
            if self.name and (value := file.partition.get(period) or file.partition.get(period.rpartition(":")[0])):
                return name_of(start_of(date.fromisoformat(value), length)) not in self
        return False
