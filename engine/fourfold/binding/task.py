"""The kind of classification task, and its classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import Average

DEFAULT_AVERAGE: Average = "macro"


@dataclass(frozen=True)
class Binary:
    """One class against the rest. The values are those that the user named; with none, true, 1 and yes are positive."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()


@dataclass(frozen=True)
class Multiclass:
    """One class among several. `score_classes` names the class of each score, where there is a score for each."""

    average: Average = DEFAULT_AVERAGE
    score_classes: tuple[str, ...] = ()


Task: TypeAlias = Binary | Multiclass


def get_average(task: Task) -> Average | None:
    return task.average if isinstance(task, Multiclass) else None


def get_score_classes(task: Task) -> tuple[str, ...]:
    return task.score_classes if isinstance(task, Multiclass) else ()


def choose_task(settings: Settings, score_classes: Sequence[str] = ()) -> Task:
    """The task is multiclass where an average is asked for or each class has a score, and otherwise binary."""
    if not settings.average and not score_classes:
        return Binary(settings.positive, settings.negative)
    if settings.positive:
        raise FourfoldError(
            f"A {format_option('positive')} class goes with one score. Name just that with {format_option('score')}.",
            option="positive",
        )
    if settings.negative:
        note(f"Each class has a score, so the task is multiclass and {format_option('negative')} has no effect.")
    return Multiclass(settings.average or DEFAULT_AVERAGE, tuple(score_classes))


def override_task(counted: Task, settings: Settings) -> Task:
    """The task of a call on a tally. A tally keeps labels as the log wrote them, so a call may read them anew."""
    if settings.average or settings.positive:
        return choose_task(settings, get_score_classes(counted))
    if settings.negative and isinstance(counted, Binary):
        return Binary(counted.positive, settings.negative)
    return counted
