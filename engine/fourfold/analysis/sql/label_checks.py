"""The label rule inside a printed query, which meets its values only when it runs, and fails rather than guess."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

from fourfold.binding.labels import FALSE_WORDS, TRUE_WORDS, LabelRule, Sides, with_synonyms, word
from fourfold.counts.spec import Recipe
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED
from fourfold.inputs.source import Stored
from fourfold.ir.expressions import Formula, Kind, any_of, call, case, column, when
from fourfold.ir.queries import Query

_PLAIN = TRUE_WORDS | FALSE_WORDS
_SPELLINGS = ({"true", "false"}, {"yes", "no"}, {"1", "0", "-1"})
_UNKNOWN = "fourfold: a class is neither positive nor negative; see --positive and --negative"

Branch = tuple[Formula, bool | Formula]


def fails(message: str, kind: Kind) -> Formula:
    return call("invalid", value=message).cast(kind)


def _among(value: Formula, words: Collection[str]) -> Formula:
    return value.is_in(sorted(words))


def _occurs(condition: Formula) -> Formula:
    """Whether it is true on any row of the tally."""
    return when(condition, 1, 0).highest([]).eq(1)


def _all_plain(value: Formula, words: Collection[str] = _PLAIN) -> Formula:
    """Whether a column holds only these words, and not both 0 and -1."""
    is_free = ~_occurs(~_among(value, words))
    return is_free & ~(_occurs(value.eq("0")) & _occurs(value.eq("-1"))) if "0" in words else is_free


def _named(value: Formula, yes: Collection[str], no: Collection[str]) -> list[Branch]:
    return [(_among(value, words), side) for words, side in ((yes, True), (no, False)) if words]


@dataclass(frozen=True)
class PrintedRule:
    """`kinds` are those of LABEL and, where a column holds them, PREDICTED. `seen` comes from a log at hand."""

    recipe: Recipe
    kinds: Mapping[str, Stored]
    seen: LabelRule | None

    @cached_property
    def _yes(self) -> set[str]:
        return with_synonyms(self.recipe.positive, self.recipe.negative) or set(TRUE_WORDS)

    @cached_property
    def _no(self) -> set[str]:
        return with_synonyms(self.recipe.negative, self.recipe.positive)

    def is_boolean(self, name: str) -> bool:
        """Whether a column is its own side, and so needs no spelling."""
        return self.kinds.get(name) == "boolean" and not self.recipe.positive and not self.recipe.negative

    def _settled(self, name: str) -> Sides | None:
        """A column's sides, if the log at hand has both, so that no later value can change their meaning."""
        sides = self.seen and (self.seen.labels if name == LABEL else self.seen.predictions)
        return sides if sides and sides.positive and sides.negative else None

    @property
    def needs_whole_tally(self) -> bool:
        """Whether a label's side depends on the other values in the table."""
        return not self.is_boolean(LABEL) and self._settled(LABEL) is None

    def worded(self, query: Query) -> Query:
        texts = [name for name in self.kinds if name in query.names and self.kinds[name] not in ("boolean", "integer")]
        words = {name: call("lower", call("trim", column(name))) for name in texts if not self._is_odd(name)}
        return query.add(words).titled("words") if words else query

    def _is_odd(self, name: str) -> bool:
        """Whether a column has spellings that SQL's lower and trim would not bring to their words."""
        sides = self._settled(name)
        values = (*sides.positive, *sides.negative) if sides else ()
        return any(
            value.strip(" ").lower() != word(value) or not (value.isascii() or value.islower()) for value in values
        )

    def sided(self, query: Query) -> Query:
        """Add ACTUAL and, from a column of predictions, FLAGGED."""
        names = [name for name in self.kinds if name in query.names]
        query = self.worded(query)
        if self.recipe.positive and any(self._settled(name) is None for name in names):
            others = {
                f"{name}_other": when(~_among(column(name), self._yes), column(name)).highest([]) for name in names
            }
            query = query.add(others).titled("others")
        return query.add({ACTUAL if name == LABEL else FLAGGED: self._side(name, names) for name in names})

    def _side(self, name: str, names: Collection[str]) -> Formula:
        value = column(name)
        if self.is_boolean(name):
            return value
        if (sides := self._settled(name)) is not None:
            branches = self._as_seen(name, sides)
        elif self.recipe.positive:
            branches = self._with_positive(name, names)
        else:
            branches = self._without_positive(name)
        return case(*branches, *[(value.is_not_null(), fails(_UNKNOWN, "boolean"))] * (not self.recipe.negative))

    def _as_seen(self, name: str, sides: Sides) -> list[Branch]:
        value = column(name)
        yes, no = set(map(word, sides.positive)), set(map(word, sides.negative))
        if self.recipe.negative:  # Other values are left out, so all that were named have to be listed.
            yes, no = yes | (self._yes - no), no | (self._no - yes)
        if self._is_odd(name):
            return _named(value, sides.positive, sides.negative) + _named(call("lower", call("trim", value)), yes, no)
        return _named(value, yes, no)

    def _without_positive(self, name: str) -> list[Branch]:
        value, label = column(name), column(LABEL)
        if not self._no:  # Beside 0, a -1 could mean "unknown".
            return [*_named(value, TRUE_WORDS, FALSE_WORDS - {"-1"}), (value.eq("-1") & ~_occurs(value.eq("0")), False)]
        branches = _named(value, TRUE_WORDS, self._no)
        if name == PREDICTED and (rest := sorted(FALSE_WORDS - self._no)):
            is_no_label = any_of(value.eq(each) & ~_occurs(label.eq(each)) for each in rest)
            branches.append((_all_plain(value) & is_no_label, False))
        is_unread = value.is_not_null() & ~_occurs(_among(value, TRUE_WORDS | (self._no & FALSE_WORDS)))
        return [*branches, (is_unread & ~_all_plain(value), fails(_UNKNOWN, "boolean"))]

    def _is_plain(self, name: str, names: Collection[str]) -> Formula | None:
        """When a column of true and false keeps that meaning beside one that is spelled in other words."""
        value, given = column(name), set(map(word, (*self.recipe.positive, *self.recipe.negative)))
        if name == PREDICTED:
            if self._yes <= TRUE_WORDS:
                return _all_plain(value)
            free = set().union(*(words for words in _SPELLINGS if not words & given))
            return _all_plain(value, free) & ~_occurs(value.eq(column(f"{LABEL}_other")))
        if PREDICTED not in names or given & _PLAIN:
            return None
        free = set(_PLAIN - _SPELLINGS[2] if any(each.lstrip("-").isdecimal() for each in given) else _PLAIN)
        return _all_plain(value, free) & ~_occurs(_among(column(PREDICTED), _PLAIN))

    def _with_positive(self, name: str, names: Collection[str]) -> list[Branch]:
        value, is_plain = column(name), self._is_plain(name, names)
        branches = _named(value, self._yes, self._no)
        if is_plain is not None:
            branches.insert(0, (is_plain, _among(value, TRUE_WORDS)))
        if self._no:  # A --positive that occurs nowhere, beside values that are left out, is mistyped.
            is_mistyped = ~_occurs(any_of(_among(column(each), self._yes) for each in names))
            if name == PREDICTED:
                is_mistyped |= ~_occurs(_among(value, self._yes | self._no) | value.eq(column(f"{LABEL}_other")))
            has_others = _occurs(value.ne(column(f"{name}_other")))
            if name == LABEL and PREDICTED in names:
                has_others |= ~_all_plain(column(PREDICTED)) & value.ne(column(f"{PREDICTED}_other"))
            is_mistyped &= has_others
            return [*branches, (value.is_not_null() & is_mistyped, fails(_UNKNOWN, "boolean"))]
        other = column(f"{LABEL}_other")  # One other value may occur, whichever it is.
        if name == PREDICTED:
            plain_labels = self._is_plain(LABEL, names)
            other = (other if plain_labels is None else when(~plain_labels, other)).otherwise(column(f"{name}_other"))
        is_other = value.eq(other)
        if self._yes & _PLAIN:  # Then the other class is plain too, and files may spell it in any of its words.
            rest = FALSE_WORDS - {"-1"} if self._yes & TRUE_WORDS else TRUE_WORDS
            is_other |= _among(value, rest) & _among(other, rest)
        return [*branches, (is_other, False)]
