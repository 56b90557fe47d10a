"""The two probabilities that `predict_proba` gives for each row of a binary task."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl

from fourfold.binding.labels import BOOLEAN_WORDS, TRUE_WORDS, normalize_label
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.options.checks import list_of, parse_class, parse_classes


def find_positive_position(options: Mapping[str, Any]) -> int | None:
    """Which of the two is the positive class's, or None unless the options make that certain.

    With neither `classes` nor `positive`, the labels must be boolean, and false comes first.
    """
    given = options.get("positive")
    positive = set(map(normalize_label, () if given is None else list_of(parse_class)("positive", given)))
    words = list(map(normalize_label, _read_classes(options)))
    if not words:
        return None if positive else 1
    if len(words) != 2 or not (positive or BOOLEAN_WORDS.issuperset(words)):
        return None
    positions = [position for position, word in enumerate(words) if word in (positive or TRUE_WORDS)]
    return positions[0] if len(positions) == 1 else None


def check_positions_are_known(options: Mapping[str, Any], labels: pl.Series | None) -> None:
    """Refuse `positive` without `classes`, but for boolean labels. The class 1 is second beside 0, first beside 2."""
    if options.get("positive") is None or _read_classes(options):
        return
    classes = [] if labels is None else labels.alias("label").drop_nulls().unique().head(4).to_list()
    words = {normalize_label(str(name)) for name in classes} - {"nan"}
    if not words or not words <= BOOLEAN_WORDS:
        raise FourfoldError(
            f"{format_option('positive')} names a class, and nothing says which of the two probabilities is that "
            "class's. Give their classes in order, as in classes=model.classes_.",
            option="classes",
        )


def is_binary_frame(columns: Sequence[tuple[str | None, Any]], options: Mapping[str, Any]) -> bool:
    """Whether a frame of scores says no more than their (n, 2) array does, so that it must give the same result."""
    names = tuple(name for name, _ in columns)
    return names in (("0", "1"), ("false", "true")) and _read_classes(options) in ((), names)


def _read_classes(options: Mapping[str, Any]) -> tuple[str, ...]:
    return () if options.get("classes") is None else parse_classes("classes", options["classes"])
