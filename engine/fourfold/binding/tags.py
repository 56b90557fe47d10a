"""The tags of a row, as expressions: those of its label, and those that are predicted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from fourfold.binding.classes import bind_class
from fourfold.binding.labels import FALSE_WORDS, TRUE_WORDS, class_text, is_label_in
from fourfold.binding.lists import read_lists
from fourfold.binding.resolver import ColumnResolver, TypedExpr
from fourfold.binding.row_filter import bind_where
from fourfold.errors import FourfoldError
from fourfold.formulas.columns import LABEL, PREDICTED
from fourfold.formulas.tag_counts import encode_predicted
from fourfold.front_end import format_option
from fourfold.ir.expressions import Expr, Literal, all_of, first_match, literal, make_list, sum_of, when
from fourfold.phrases import format_values

# Some data sets write -1 for "uncertain", so it is no word for an absent tag.
_FLAG_WORDS = TRUE_WORDS | (FALSE_WORDS - {"-1"})


@dataclass(frozen=True)
class TagList:
    """Tags as a list, which is null where they are missing. With `counted`, any other tag is left out."""

    stored: Expr
    counted: tuple[str, ...] = ()

    @cached_property
    def tags(self) -> Expr:
        """The distinct tags that count, as text."""
        items = self.stored.text_items()
        kept = items.list_intersect(make_list(self.counted)) if self.counted else items.list_except(make_list([""]))
        return kept.shared()

    @property
    def is_known(self) -> Expr:
        return self.stored.is_not_null()

    def has_tag(self, tag: str) -> Expr:
        return self.tags.list_contains(tag)

    def format(self) -> Expr:
        """The tags as one text, which is the same in whatever order they come."""
        joined = literal('["').concat(self.tags.list_sort().join_items('", "')).concat('"]')
        return when(self.is_known, when(self.tags.list_length() > 0, joined, "[]"))


@dataclass(frozen=True)
class TagFlags:
    """Tags as a boolean for each. A row that lacks any of them has none: it is unlabelled, or unscored."""

    flags: Mapping[str, Expr]
    is_known: Expr

    def has_tag(self, tag: str) -> Expr:
        return self.flags[tag]

    def format(self) -> Expr:
        """The tags as one text, in the form of a list."""
        text = literal("").cast("text")
        parts = [when(flag, f'"{tag}", ', "") for tag, flag in self.flags.items()]
        while len(parts) > 1:  # In pairs, so that the tree stays shallow.
            parts = [left.concat(right) for left, right in zip(parts[::2], [*parts[1::2], text], strict=False)]
        return when(self.is_known, literal("[").concat(parts[0].remove_matches(", $")).concat("]"))


Tags: TypeAlias = TagList | TagFlags


@dataclass(frozen=True)
class RowTags:
    """Both sets of a row's tags. `tags` names them all, unless both are lists."""

    label: Tags
    predicted: Tags
    tags: tuple[str, ...]

    @property
    def is_counted(self) -> Expr:
        return self.label.is_known & self.predicted.is_known

    def count(self) -> dict[str, TypedExpr]:
        """LABEL and PREDICTED of a tally's cells, as `formulas.tag_counts` describes them."""
        label, predicted = self.label, self.predicted
        if isinstance(label, TagList) and isinstance(predicted, TagList):
            true_tags, predicted_tags = label.tags.list_length(), predicted.tags.list_length()
            hits = predicted.tags.list_intersect(label.tags).list_length()
        else:
            pairs = [(label.has_tag(tag), predicted.has_tag(tag)) for tag in self.tags]
            true_tags = _count_true([actual for actual, _ in pairs])
            predicted_tags = _count_true([flagged for _, flagged in pairs])
            hits = _count_true([actual & flagged for actual, flagged in pairs])
        hits = when(label.is_known, hits, 0).shared()
        return {
            LABEL: TypedExpr(when(label.is_known, true_tags).cast("integer"), "integer"),
            PREDICTED: TypedExpr(when(predicted.is_known, encode_predicted(hits, predicted_tags - hits)), "integer"),
        }


def _count_true(flags: Sequence[Expr]) -> Expr:
    return sum_of(flag.to_zero_or_one() for flag in flags)


def bind_tag_list(resolver: ColumnResolver, name: str, option: str, counted: tuple[str, ...] = ()) -> TagList:
    return TagList(read_lists(resolver, name, option).lists, counted)


def check_has_no_other_tags(resolver: ColumnResolver, tags: TagList, option: str) -> None:
    """Refuse a listed tag that the other option has no column for, since leaving it out would flatter the model."""
    other_tag = tags.stored.text_items().list_except(make_list(["", *tags.counted])).item(1)
    if others := resolver.list_values(_null_unless_passing(resolver, other_tag), limit=5):
        raise FourfoldError(
            f"{format_option(option)} holds the tags {format_values(others)}, and there are columns only for "
            f"{format_values(tags.counted)}. Give every tag one, named as in the lists "
            f"({format_option('score', 'sport=p0,news=p1')}), or name the tags that count with "
            f"{format_option('classes')}.",
            option=option,
            value=others[0],
        )


def bind_tag_flags(resolver: ColumnResolver, tags: Sequence[str], texts: Sequence[str], option: str) -> TagFlags:
    """Read a column for each tag, and refuse any value that is not plainly true or false."""
    values = [bind_class(resolver, text, option) for text in texts]
    are_invalid = [~is_label_in(value.expr, value.kind, _FLAG_WORDS) for value in values]
    if at_fault := _find_first(resolver, are_invalid):
        index = at_fault[0]
        invalid = when(are_invalid[index], class_text(values[index].expr, values[index].kind))
        found = resolver.list_values(_null_unless_passing(resolver, invalid), limit=3)
        raise FourfoldError(
            f"For the tag {tags[index]!r}, {format_option(option)} holds {format_values(found)} in "
            f"{resolver.source.origin}. Each tag takes 0 or 1, true or false, or yes or no. Scores go with "
            f"{format_option('score')}.",
            option=option,
            value=found[0],
        )
    flags = [is_label_in(value.expr, value.kind, TRUE_WORDS) for value in values]
    return TagFlags(dict(zip(tags, flags, strict=True)), has_all_values(resolver, flags))


def has_all_values(resolver: ColumnResolver, values: Sequence[Expr]) -> Expr:
    """Whether none of these is null. It reads only those that are the first to be missing in some row.

    Those are usually one or none, so counting or ranking a tag need not read all the others.
    """
    with_gaps = _find_first(resolver, [value.is_null() for value in values])
    return all_of(values[index].is_not_null() for index in with_gaps) if with_gaps else literal(True)


def only_where(condition: Expr, value: Expr) -> Expr:
    """The value, or null where the condition fails. A value that is left as it is can be read faster."""
    return value if isinstance(condition, Literal) else when(condition, value)


def _find_first(resolver: ColumnResolver, conditions: Sequence[Expr]) -> list[int]:
    """The index of each condition that is the first to be true in some row that passes the filter."""
    first = first_match((condition, index) for index, condition in enumerate(conditions))
    return [int(index) for index in resolver.list_values(_null_unless_passing(resolver, first), limit=len(conditions))]


def _null_unless_passing(resolver: ColumnResolver, value: Expr) -> Expr:
    where = bind_where(resolver)
    return value if where is None else when(where, value)
