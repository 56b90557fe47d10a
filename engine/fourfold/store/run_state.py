"""What one run leaves for the next: which periods have been judged, and what people have been told.

Both are in the manifest. Format 1 has a file for each; if one is damaged, the run warns and goes on without it.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from fourfold.binding.periods import parse_dated_period
from fourfold.notes import warn
from fourfold.phrases import summarize_error
from fourfold.store.damage import DECODE_ERRORS
from fourfold.store.format_1 import NOTIFIED_FILE, PROGRESS_FILE
from fourfold.store.reader import Snapshot

_State = TypeVar("_State")


@dataclass(frozen=True)
class JudgedPeriods:
    """How far one kind of check has come.

    Attributes:
        first: The first period that it is to judge. Earlier ones were history when the job first ran.
        digests: Each period's digest when it was last judged, or "empty" if it had no rows.
        latest: The periods that the latest run reported on.
        is_unreported: Whether that run stopped before it could.
    """

    first: str
    digests: Mapping[str, str]
    latest: Sequence[str]
    is_unreported: bool = False


@dataclass(frozen=True)
class Progress:
    """How far a job's gates have come.

    Attributes:
        unit: The length of the job's periods, to which all the rest applies.
        judged: For the checks that need only "rows", and for those that need "labels".
        labels_arrived: With `max_label_age`, when a run last found a new label, in the job's zone.
        labelled_rows: Each period's labelled rows at the latest run, which tell whether the next finds new ones.
    """

    unit: str
    judged: Mapping[str, JudgedPeriods] = field(default_factory=dict)
    labels_arrived: datetime | None = None
    labelled_rows: Mapping[str, int] = field(default_factory=dict)


class CheckName(NamedTuple):
    """What a check is known by from one run to the next."""

    gate: str
    metric: str
    segment: str


@dataclass(frozen=True)
class Notified:
    """What a job's messages have said so far. `unsent` are those that could not be delivered, oldest first."""

    failing: Sequence[CheckName] = ()
    run_failed: bool = False
    unsent: Sequence[str] = ()


def read_progress(snapshot: Snapshot) -> Progress | None:
    return _read(snapshot, snapshot.manifest.progress, PROGRESS_FILE, _decode_progress)


def encode_progress(progress: Progress) -> dict[str, Any]:
    arrived = progress.labels_arrived
    return {
        "unit": progress.unit,
        "judged": {kind: _encode_judged(judged) for kind, judged in progress.judged.items()},
        "labels_arrived": None if arrived is None else arrived.isoformat(timespec="seconds"),
        "labelled": progress.labelled_rows,
    }


def _encode_judged(judged: JudgedPeriods) -> dict[str, Any]:
    return {
        "first": judged.first,
        "digests": judged.digests,
        "latest": judged.latest,
        "unreported": judged.is_unreported,
    }


def _decode_progress(fields: Mapping[str, Any]) -> Progress:
    arrived = fields["labels_arrived"]
    return Progress(
        unit=fields["unit"],
        judged={kind: _decode_judged(judged) for kind, judged in fields["judged"].items()},
        labels_arrived=None if arrived is None else datetime.fromisoformat(arrived),
        labelled_rows={period: int(rows) for period, rows in fields["labelled"].items()},
    )


def _decode_judged(fields: Mapping[str, Any]) -> JudgedPeriods:
    for name in filter(None, (fields["first"], *fields["latest"])):
        parse_dated_period(name)  # Names become paths, so they must be nothing but periods.
    return JudgedPeriods(str(fields["first"]), dict(fields["digests"]), tuple(fields["latest"]), fields["unreported"])


def read_notified(snapshot: Snapshot) -> Notified | None:
    return _read(snapshot, snapshot.manifest.notified, NOTIFIED_FILE, _decode_notified)


def encode_notified(notified: Notified) -> dict[str, Any]:
    return {"failing": notified.failing, "run_failed": notified.run_failed, "unsent": notified.unsent}


def _decode_notified(fields: Mapping[str, Any]) -> Notified:
    failing = [CheckName(*map(str, name)) for name in fields["failing"]]
    return Notified(failing, bool(fields["run_failed"]), [str(text) for text in fields["unsent"]])


def _read(snapshot: Snapshot, fields: Any, file_in_format_1: str, decode: Callable[[Any], _State]) -> _State | None:
    if snapshot.manifest.format > 1:
        return None if fields is None else decode(fields)
    content = snapshot.storage.get(file_in_format_1)
    try:
        return None if content is None else decode(json.loads(content))
    except DECODE_ERRORS as error:
        problem = summarize_error(error)
        warn(f"The store's {file_in_format_1} cannot be read ({problem}), so this run starts afresh without it.")
        return None
