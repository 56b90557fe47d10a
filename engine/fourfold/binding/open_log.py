"""Opening a log with only the columns and the files that the options need (column and partition pruning)."""

import re
from collections.abc import Sequence
from functools import partial

from fourfold.binding.file_pruning import prune_files
from fourfold.binding.nested import name_class_lists
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import ALL_COLUMNS, ColumnFilter
from fourfold.inputs.files import LogFile
from fourfold.inputs.formats import FORMAT_OPTIONS
from fourfold.inputs.log import Log
from fourfold.inputs.opening import read_files, read_input
from fourfold.notes import note
from fourfold.options.settings import Settings
from fourfold.options.table import LogInput


def open_log(log: LogInput, settings: Settings, keep: ColumnFilter | None = None) -> Log:
    """Open paths, dataframes or tables. `keep` picks the columns to read: by default, those that options refer to."""
    opened = read_input(log, settings, keep or keep_referenced_columns(settings), partial(prune_files, settings))
    # With an id there are label files too. They share the options, so the join gives the note for both.
    if settings.id is None:
        note_unused_format_options(opened)
    return opened


def open_files(files: Sequence[LogFile], settings: Settings, keep: ColumnFilter | None = None) -> Log:
    """Open some of a log's files. There is no note on unused options, since its other files may use them."""
    return read_files(files, settings, keep or keep_referenced_columns(settings), partial(prune_files, settings))


def note_unused_format_options(log: Log, labels: Log | None = None) -> None:
    """Note each option for a file format that was given, though no file of the log or its labels has that format."""
    used = log.used_options | labels.used_options if labels else log.used_options
    for name, applies_to in FORMAT_OPTIONS.items():
        if getattr(log.settings, name) is not None and name not in used:
            note(f"{format_option(name)} has no effect: it applies to {applies_to}, and none were read.")


def keep_referenced_columns(settings: Settings, *more_texts: str | None, only_cells: bool = False) -> ColumnFilter:
    """Return a filter for the columns that the options name. `only_cells` says that nothing else will be counted."""
    if settings.threshold_table is not None:  # Its keys may be any columns, and are not known until it is read.
        return ALL_COLUMNS
    if settings.from_counts:  # Keys that no option names may show that some rows are totals.
        return ALL_COLUMNS
    texts = [
        *_get_role_texts(settings),
        *(key.text for key in settings.by),
        settings.period.text if settings.period else None,
        settings.where,
        settings.threshold_column,
        settings.order_by,
        settings.negative_where,
        settings.unique,
        *settings.cost_columns,
        *more_texts,
    ]
    # A list of scores may have its classes in a list beside it.
    for score in (*settings.score, *settings.models):
        texts += name_class_lists(score)
    fallback = ""
    if only_cells and not settings.score and settings.threshold is None and settings.threshold_column is None:
        texts.remove("score")
        fallback = "" if settings.prediction else "score"
    return ColumnFilter(tuple(filter(None, texts)), fallback, merges_rows=only_cells and settings.unique is None)


def is_role_column(name: str, settings: Settings) -> bool:
    """Whether a column is, or is used to compute, the label, prediction, score, weight, count, cluster or id."""
    word = re.compile(rf"(?<!\w){re.escape(name.strip())}(?!\w)", re.IGNORECASE)
    texts = _get_role_texts(settings)
    return any(word.search(text) for text in texts) or ColumnFilter(tuple(texts)).matches_pattern(name)


def _get_role_texts(settings: Settings) -> list[str]:
    texts = [
        settings.label,
        settings.prediction or "prediction",
        *(settings.score or ["score"]),
        *settings.models,
        settings.weight,
        settings.count,
        settings.cluster,
        settings.id,
        settings.label_id,
    ]
    return [text for text in texts if text]
