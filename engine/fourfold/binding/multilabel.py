"""Whether a log is multilabel, and which of its columns hold each tag."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fourfold.binding.class_columns import (
    ClassColumns,
    ListLengths,
    check_not_misspelt,
    check_positions_are_classes,
    choose_class_scores,
    name_positions,
    read_class_columns,
    read_score_columns,
)
from fourfold.binding.labels import find_set_of_labels, normalize_label
from fourfold.binding.lists import find_list_length, has_float_items, has_list_type, list_texts_of_lists, sample_lists
from fourfold.binding.task import DEFAULT_AVERAGE, Multilabel, asks_for_samples_average, check_multilabel_options
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.log import Log
from fourfold.options.keys import NO_COLUMNS, split_columns
from fourfold.options.settings import Settings
from fourfold.phrases import format_values

_FLAG_WORDS = {"0", "1", "true", "false"}


@dataclass(frozen=True)
class ResolvedColumns:
    """What the options `label`, `prediction` and `score` come to, once the log's types are known.

    `other_classes` are those whose scores were left aside for the positive class's, which makes them the negatives.
    """

    scores: tuple[str, ...]
    list_lengths: ListLengths = ()
    multilabel: Multilabel | None = None
    other_classes: tuple[str, ...] = ()


def resolve_columns(log: Log, scores: Sequence[str], prediction: str | None) -> ResolvedColumns:
    """`scores` and `prediction` are the options, or their defaults, as far as they will be read."""
    score_columns = read_score_columns(log, scores)
    if _is_multilabel(log, prediction, has_several_scores=score_columns is not None):
        return _resolve_tags(log, scores, score_columns, prediction)
    if score_columns is None:
        return ResolvedColumns(tuple(split_columns(scores, log)))
    return _resolve_class_scores(score_columns, log)


def _resolve_class_scores(scores: ClassColumns, log: Log) -> ResolvedColumns:
    settings = log.settings
    check_positions_are_classes(scores, log)
    named = scores.named_by(settings.classes) if settings.classes and len(scores.names) > 1 else scores
    chosen = choose_class_scores(named, settings, is_listed_by_hand=bool(scores.written))
    others = tuple(name for name in named.names if named.format_class(name) not in chosen) if settings.positive else ()
    return ResolvedColumns(chosen, named.list_lengths, other_classes=others if len(others) > 1 else ())


def _is_multilabel(log: Log, prediction: str | None, *, has_several_scores: bool) -> bool:
    settings = log.settings
    options = {"label": log.joined_label or settings.label}
    if prediction:
        options["prediction"] = prediction
    if has_several_scores and _names_several_labels(log):
        return True
    if any(holds_tags(log, text, option) for option, text in options.items()):
        return True
    # Text is looked at only where it would otherwise be taken for classes.
    if not settings.average and not settings.classes and not has_several_scores:
        return False
    return any(holds_tags_as_text(log, text) for text in options.values())


def holds_tags_as_text(log: Log, name: str) -> bool:
    """Whether a column's text is lists that cannot be meant as classes."""
    lists = list_texts_of_lists(log, name)
    if asks_for_samples_average(log.settings):
        return bool(lists)
    return find_set_of_labels(lists) is not None


def holds_tags(log: Log, text: str, option: str) -> bool:
    """Whether an option names several columns, or one whose type is a list."""
    return has_list_type(log, text) or read_class_columns([text], log, option) is not None


def _names_several_labels(log: Log) -> bool:
    """Whether `label` is a comma list of the label files' columns, which the log itself need not have."""
    return log.settings.labels is not None and len(split_columns([log.settings.label], NO_COLUMNS)) > 1


def _resolve_tags(
    log: Log, score_texts: Sequence[str], scores: ClassColumns | None, prediction: str | None
) -> ResolvedColumns:
    settings = log.settings
    check_multilabel_options(settings)
    if score_texts and scores is None:
        raise FourfoldError(
            f"The rows have tags, so {format_option('score')} needs a score for each: a list on each row, or columns "
            f"as in {format_option('score', 'p_a,p_b,p_c')}.",
            option="score",
        )
    predictions = read_tag_columns(log, prediction, "prediction") if prediction else None
    labels = _read_label_columns(log)
    given = [columns for columns in (labels, predictions, scores) if columns is not None]
    all_tags = _name_tags(given, settings)
    tags = settings.classes or all_tags

    def list_texts(columns: ClassColumns | None) -> tuple[str, ...]:
        return () if columns is None else tuple(map(_pair_with_tags(columns, all_tags).format_class, tags))

    task = Multilabel(
        average=settings.average or DEFAULT_AVERAGE,
        tags=tags,
        # Labels from other files always arrive as lists of tags.
        label_columns=list_texts(labels) if settings.labels is None else (),
        prediction_columns=list_texts(predictions),
        skips_other_tags=bool(settings.classes),
    )
    list_lengths = tuple(length for columns in given for length in columns.list_lengths)
    return ResolvedColumns(list_texts(scores), list_lengths, task)


def _read_label_columns(log: Log) -> ClassColumns | None:
    """The column of each tag's label, in the log or in the label files. None where the labels are lists of tags."""
    settings = log.settings
    if settings.labels is not None:
        return read_class_columns([settings.label], NO_COLUMNS, "label") if _names_several_labels(log) else None
    columns = read_tag_columns(log, settings.label, "label")
    if columns is None and settings.classes:
        first_lists = sample_lists(log, settings.label, "label")
        check_not_misspelt(settings.classes, {tag for tags in first_lists for tag in tags})
    return columns


def read_tag_columns(log: Log, text: str, option: str) -> ClassColumns | None:
    """The 0/1 value of each tag, or None where the option names a column of lists of tags."""
    if columns := read_class_columns([text], log, option):
        return columns
    log.require_column(text, option)
    if not _holds_flags(log, text, option):
        return None
    length = find_list_length(log, text, option)
    assert length is not None
    return name_positions(text, length, option)


def _holds_flags(log: Log, name: str, option: str) -> bool:
    """Whether a column's lists have a 0 or a 1 for each tag, and not the tags themselves, which may be numbers."""
    lists = [items for items in sample_lists(log, name, option) if items]
    words = {normalize_label(item) for items in lists for item in items}
    lengths = set(map(len, lists))
    has_repeats = any(len(set(items)) < len(items) for items in lists)
    if words and words <= _FLAG_WORDS:
        # Lists such as [1], [0] and [0, 1] are of the tags 0 and 1.
        return has_repeats or lengths == {2} or not words <= {"0", "1"}
    are_numbers = all(re.fullmatch(r"[-+0-9.e]+|nan", word) for word in words)
    has_fractions = are_numbers and not all(re.fullmatch(r"-?[0-9]+", word) for word in words)
    if has_fractions or has_float_items(log, name) or (are_numbers and has_repeats and len(lengths) == 1):
        raise FourfoldError(
            f"The lists in {name!r} hold {format_values(sorted(words), 5)}, so they are neither tags nor a 0 or 1 for "
            f"each tag. Scores go with {format_option('score')}.",
            option=option,
            value=name,
        )
    return False


def _name_tags(given: Sequence[ClassColumns], settings: Settings) -> tuple[str, ...]:
    """The tags of these options' columns. The first option that has names of its own gives them."""
    if not given:
        return ()
    first = next((columns for columns in given if columns.list_column is None), given[0])
    return first.named_by(settings.classes).names if settings.classes else first.names


def _pair_with_tags(columns: ClassColumns, tags: tuple[str, ...]) -> ClassColumns:
    """Columns pair with the tags by their names if they have those, and otherwise by their order."""
    if columns.list_column is None and set(tags) <= set(columns.names):
        return columns
    if len(columns.names) != len(tags):
        raise FourfoldError(
            f"There are {len(tags)} tags ({format_values(tags, 5)}), and {format_option(columns.option)} has a "
            f"value for {len(columns.names)}. Give it one for each.",
            option=columns.option,
        )
    return columns.with_names(tags)
