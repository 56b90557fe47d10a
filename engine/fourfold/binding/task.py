"""The kind of classification task, and its classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from fourfold.errors import FourfoldError
from fourfold.front_end import format_command, format_option, format_options
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import Average

DEFAULT_AVERAGE: Average = "macro"

# Two classes that are named so make a binary task, in which the second is positive.
_BOOLEAN_PAIRS = (("0", "1"), ("-1", "1"), ("false", "true"), ("no", "yes"))


@dataclass(frozen=True)
class Binary:
    """One class against the rest. The values are those that the user named; with none, true, 1 and yes are positive."""

    positive: tuple[str, ...] = ()
    negative: tuple[str, ...] = ()


@dataclass(frozen=True)
class Multiclass:
    """One class among several.

    Attributes:
        score_classes: The class of each score, where there is a score for each.
        classes: The classes that an average runs over. With none, it runs over those that occur in each slice.
        is_from_binary: Whether these are the two classes of a binary task, whose one score is the positive class's.
    """

    average: Average = DEFAULT_AVERAGE
    score_classes: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    is_from_binary: bool = False


@dataclass(frozen=True)
class Multilabel:
    """Any number of tags on each row. The labels, and the predictions, are lists of tags or a 0/1 value for each.

    Attributes:
        tags: The tags that count, in the order of any scores. With none, every tag that occurs does.
        label_columns: The column or `name=SQL` of each tag's label, unless the labels are lists of tags.
        prediction_columns: The same for the predictions.
        skips_other_tags: Whether lists may hold other tags than `tags`, since the user chose those.
    """

    average: Average = DEFAULT_AVERAGE
    tags: tuple[str, ...] = ()
    label_columns: tuple[str, ...] = ()
    prediction_columns: tuple[str, ...] = ()
    skips_other_tags: bool = False


Task: TypeAlias = Binary | Multiclass | Multilabel


def get_average(task: Task) -> Average | None:
    return None if isinstance(task, Binary) else task.average


def get_score_classes(task: Task) -> tuple[str, ...]:
    return task.score_classes if isinstance(task, Multiclass) else ()


def get_averaged_classes(task: Task) -> tuple[str, ...]:
    """The classes or tags that an average runs over, if they are the same in every slice."""
    if isinstance(task, Binary):
        return ()
    return task.tags if isinstance(task, Multilabel) else task.classes


def has_one_binary_score(task: Task) -> bool:
    """Whether any score is that of the positive class, and not a confidence or one among several."""
    return isinstance(task, Binary) or (isinstance(task, Multiclass) and task.is_from_binary)


def find_true_class(classes: Sequence[str]) -> str | None:
    """The positive one of two classes such as 0 and 1, or false and true. Any other classes have none."""
    for negative, positive in _BOOLEAN_PAIRS:
        if sorted(name.lower() for name in classes) == [negative, positive]:
            return next(name for name in classes if name.lower() == positive)
    return None


def asks_for_classes(settings: Settings) -> bool:
    """Whether the options ask for every class to be treated alike: by an average, or by listing the classes."""
    if settings.average:
        return True
    return bool(settings.classes) and not settings.positive and find_true_class(settings.classes) is None


def asks_for_samples_average(settings: Settings) -> bool:
    return "samples" in (settings.average, *settings.several_averages)


def choose_task(settings: Settings, score_classes: Sequence[str] = (), *, is_by_threshold: bool = False) -> Task:
    """The task of a log with one class in each row.

    It is multiclass where each class has a score, or the options ask for that. A threshold, or a class that is named
    positive or negative, keeps it binary, and any average is then taken over its two classes afterwards.
    """
    check_average_of_classes(settings)
    if not score_classes:
        names_a_class = settings.positive or (settings.negative and "average" in settings.given)
        if is_by_threshold or names_a_class or not asks_for_classes(settings):
            return Binary(settings.positive, settings.negative)
    if settings.positive:
        raise FourfoldError(
            f"A {format_option('positive')} class goes with one score. Name just that with {format_option('score')}.",
            option="positive",
        )
    if settings.negative:
        note(f"The task is multiclass, so {format_option('negative')} has no effect.")
    return Multiclass(settings.average or DEFAULT_AVERAGE, tuple(score_classes), settings.classes)


def check_average_of_classes(settings: Settings) -> None:
    if asks_for_samples_average(settings):
        raise FourfoldError(
            f"{format_option('average', 'samples')} is for rows that have several tags, and these have one class "
            "each. Use macro, micro, weighted or none.",
            option="average",
            value="samples",
        )


def override_task(counted: Task, settings: Settings, *, is_by_threshold: bool = False) -> Task:
    """The task of a call on a tally. A tally keeps labels as the log wrote them, so a call may read them anew."""
    if isinstance(counted, Multilabel):
        return _override_multilabel(counted, settings)
    if isinstance(counted, Multiclass) and not settings.classes:
        settings = replace(settings, classes=counted.classes)
    if settings.positive or asks_for_classes(settings):
        task = choose_task(settings, get_score_classes(counted), is_by_threshold=is_by_threshold)
        if settings.positive or not (isinstance(task, Binary) and isinstance(counted, Binary)):
            return task
    if settings.negative and isinstance(counted, Binary):
        return Binary(counted.positive, settings.negative)
    return counted


def _override_multilabel(counted: Multilabel, settings: Settings) -> Multilabel:
    check_multilabel_options(settings)
    if settings.classes and set(settings.classes) != set(counted.tags):
        raise FourfoldError(
            f"The counts of whole rows depend on which tags count, so {format_option('classes')} cannot change once "
            "they are counted. Evaluate the log itself.",
            option="classes",
        )
    return replace(counted, average=settings.average or counted.average)


def check_multilabel_options(settings: Settings) -> None:
    """Refuse the options that a multilabel task has no use for."""
    for name, reason in (
        ("positive", "each tag is positive where a row has it"),
        ("negative", "each tag is negative where a row lacks it"),
        ("negative_after", "a row with no label could have any tags"),
        ("threshold_table", "such a table has no threshold for each tag"),
        ("cluster", "its intervals take rows to be independent"),
    ):
        value = getattr(settings, name)
        if value is not None and not (isinstance(value, tuple) and not value):
            raise FourfoldError(f"A multilabel task takes no {format_option(name)}: {reason}.", option=name)


def refuse_multilabel(task: Task, what: str) -> None:
    """Call this for what needs one class in each row. `what` starts the sentence that says so."""
    if isinstance(task, Multilabel):
        one_tag = format_options(label="sport", score="p_sport")
        raise FourfoldError(
            f"{what} needs one class in each row, and these rows have tags. Take one tag at a time, by its own "
            f"columns, as in {one_tag}. Every tag's cells are in {format_command('evaluate')}, with "
            f"{format_option('average', 'none')}.",
            option="label",
        )
