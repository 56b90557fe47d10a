"""The label rule inside a printed query, which meets its values only when it runs, and fails rather than guess.

`_RuleInSql` takes the steps of `binding.labels.infer_label_rule`, in methods of the same names. Where that has a set of
words, this has a column of the tally, and asks with a window whether some word occurs in it. A property test in
tests/analysis/test_sql.py holds the two equal.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

from fourfold.binding.labels import (
    AMBIGUOUS_WORDS,
    BOOLEAN_WORDS,
    FRACTION,
    TRUE_WORDS,
    WHOLE_NUMBER,
    ClassMapping,
    LabelRule,
    NamedClasses,
    fold_label,
    has_whole_number,
    merge_synonyms,
    normalize_label,
    normalize_whole_number,
    parse_named_classes,
)
from fourfold.binding.task import Binary
from fourfold.errors import QUERY_ERROR_PREFIX
from fourfold.formulas.columns import ACTUAL, FLAGGED, LABEL, PREDICTED
from fourfold.inputs.source import ColumnType
from fourfold.ir.expressions import DataType, Expr, all_of, any_of, case, column, greatest, literal, raise_error, when
from fourfold.ir.queries import Query

_UNKNOWN_CLASS = QUERY_ERROR_PREFIX + "a class is neither positive nor negative; see the options positive and negative"

# For LABEL and PREDICTED: the columns that have their words, whether they keep a boolean meaning, and their classes.
_WORD = {LABEL: "ff_label_word", PREDICTED: "ff_predicted_word"}
_KEEPS_BOOLEAN = {LABEL: "ff_has_boolean_labels", PREDICTED: "ff_has_boolean_predictions"}
_CLASS = {LABEL: ACTUAL, PREDICTED: FLAGGED}

_IS_ALSO_LABEL = "ff_is_also_label"
_OTHER_CLASS = "ff_other_class"
_LAST_PREDICTION = "ff_last_prediction"
_IS_REFUSED = "ff_is_refused"


def fail_query(message: str, dtype: DataType) -> Expr:
    """An expression that fails the query where it is evaluated. `dtype` is that of the other branches of its CASE."""
    return raise_error(message).cast(dtype)


@dataclass(frozen=True)
class PrintedRule:
    """Gives classes to the rows of a tally in a printed query.

    Attributes:
        task: The classes that the user named.
        kinds: The types of LABEL and, where a column holds the predictions, of PREDICTED.
        sample_rule: The rule that was inferred from a sample of the log, if there is one.
    """

    task: Binary
    kinds: Mapping[str, ColumnType]
    sample_rule: LabelRule | None

    def is_own_class(self, name: str) -> bool:
        """Whether a column is of boolean type and no class is named, so that its values are its classes."""
        return self.kinds.get(name) == "boolean" and not self._named.given

    @property
    def needs_whole_tally(self) -> bool:
        """Whether a label's class depends on the other values in the table."""
        return not self.is_own_class(LABEL) and self._get_sample_mapping(LABEL) is None

    def binarize(self, tally: Query) -> Query:
        """Add ACTUAL and, from a column of predictions, FLAGGED."""
        names = [name for name in self.kinds if name in tally.names]
        query, words = self._add_words(tally, [name for name in names if not self.is_own_class(name)])
        rule = _RuleInSql(words, self._named, has_positive=bool(self.task.positive))
        if any(self._get_sample_mapping(name) is None for name in words):
            query = rule.add_checks(query)

        classes = {}
        for name in names:
            if self.is_own_class(name):
                classes[_CLASS[name]] = column(name)
            elif (mapping := self._get_sample_mapping(name)) is not None:
                classes[_CLASS[name]] = self._map_as_in_sample(column(name), words[name], mapping)
            else:
                classes[_CLASS[name]] = rule.map_classes(name)
        return query.select(tally.names, classes)

    @cached_property
    def _named(self) -> NamedClasses:
        return parse_named_classes(self.task.positive, self.task.negative)

    def _get_sample_mapping(self, name: str) -> ClassMapping | None:
        """A column's class mapping, if the sample has both classes, so that no later value can change their meaning."""
        if self.sample_rule is None:
            return None
        mapping = self.sample_rule.labels if name == LABEL else self.sample_rule.predictions
        return mapping if mapping.positive and mapping.negative else None

    def _add_words(self, tally: Query, names: Collection[str]) -> tuple[Query, dict[str, Expr]]:
        """Return the tally with the words of some columns, and for each of those the column that has its words."""
        words = {name: column(name) for name in names}
        # The text of a boolean or an integer is its word already.
        texts = [name for name in names if self.kinds[name] not in ("boolean", "integer")]
        if not texts:
            return tally, words
        words |= {name: column(_WORD[name]) for name in texts}
        folded = tally.add({_WORD[name]: fold_label(column(name)) for name in texts}).with_title("folded")
        query = folded.add({_WORD[name]: normalize_whole_number(words[name]) for name in texts})
        return query.with_title("words"), words

    def _map_as_in_sample(self, text: Expr, word: Expr, mapping: ClassMapping) -> Expr:
        """A value's class by the sample's mapping. A new value fails the query, unless `negative` leaves it out."""
        positive = set(map(normalize_label, mapping.positive))
        negative = set(map(normalize_label, mapping.negative))
        if self._named.negative:
            # The sample may lack some of the named words, which must not be left out.
            positive |= self._named.positive - negative
            negative |= self._named.negative - positive

        branches: list[tuple[Expr, Expr | bool]] = []
        for values, words, is_positive in ((mapping.positive, positive, True), (mapping.negative, negative, False)):
            condition = _is_in(word, words)
            # SQL folds only ASCII text as Python does, so other values are also listed as they were written.
            if unusual := [value for value in values if not (value.isascii() and value.isprintable())]:
                condition |= _is_in(text, unusual)
            branches.append((condition, is_positive))
        if not self._named.negative:
            branches.append((text.is_not_null(), fail_query(_UNKNOWN_CLASS, "boolean")))
        return case(*branches)


@dataclass(frozen=True)
class _RuleInSql:
    """`infer_label_rule` as steps of a query. `words` has the column of words for LABEL, PREDICTED or both."""

    words: Mapping[str, Expr]
    named: NamedClasses
    has_positive: bool

    def add_checks(self, tally: Query) -> Query:
        """Add the columns that `map_classes` reads. A window cannot read another, so this takes several steps."""
        query = tally
        faults = []
        if self._has_named_predictions:
            query = self._add_is_also_label(query)
            faults.append(self._refuse_fractions())
        if self._keeps_boolean:
            flags = {_KEEPS_BOOLEAN[name]: condition for name, condition in self._keeps_boolean.items()}
            query = query.add(flags).with_title("booleans")

        if self.has_positive:
            query = self._add_examples(query)
            faults.append(self._check_other_classes())
            if PREDICTED in self.words:
                faults.append(self._check_predictions_are_named())
        else:
            faults += [self._check_default_classes(word) for word in self.words.values()]
        return query.add({_IS_REFUSED: any_of(faults)}).with_title("label_checks")

    def map_classes(self, name: str) -> Expr:
        """True for a positive, false for a negative, and null for a value that is missing or left out."""
        word, named = self.words[name], self.named
        branches = [(column(_IS_REFUSED), fail_query(_UNKNOWN_CLASS, "boolean"))]
        if name in self._keeps_boolean:
            is_true = _is_in(word, TRUE_WORDS)
            if name == PREDICTED and named.negative:
                # A value that is left out as a label, such as -1 for "unknown", is left out as a prediction too.
                is_left_out = column(_IS_ALSO_LABEL) & ~_is_in(word, TRUE_WORDS | named.positive | named.negative)
                is_true = when(~is_left_out, is_true)
            branches.append((column(_KEEPS_BOOLEAN[name]), is_true))
        if not named.negative:
            return case(*branches, otherwise=_is_in(word, named.positive))
        return case(*branches, (_is_in(word, named.positive), True), (_is_in(word, named.negative), False))

    # What the checks need to know about the whole tally

    @property
    def _has_named_predictions(self) -> bool:
        return PREDICTED in self.words and bool(self.named.given)

    def _add_is_also_label(self, tally: Query) -> Query:
        """Add whether a row's prediction is the label of any row."""
        label, prediction = self.words[LABEL], self.words[PREDICTED]
        query = tally
        if self.named.negative:
            key = "ff_word"
            labels = tally.select((), {key: label}).group([key], {}).add({_IS_ALSO_LABEL: literal(True)})
            query = tally.add({key: prediction}).join(labels, [key])
            is_also_label = prediction.is_not_null() & column(_IS_ALSO_LABEL).is_not_null()
        else:
            # Spark would read the log again for a join. Without `negative` none is needed: beside the positive class,
            # labels that pass the checks have either boolean words or one other word.
            other_label = when(~_is_in(label, self.named.positive), label).max_over([])
            shared_booleans = [prediction.eq(word) & _occurs(label.eq(word)) for word in sorted(BOOLEAN_WORDS)]
            is_also_label = any_of([prediction.eq(other_label), *shared_booleans]).coalesce(False)
        return query.add({_IS_ALSO_LABEL: is_also_label}).with_title("shared_words")

    @cached_property
    def _keeps_boolean(self) -> dict[str, Expr]:
        """For each column that may keep its boolean meaning beside the named classes, whether it does."""
        conditions = {}
        if self._has_named_predictions:
            if self.has_positive and not self.named.given & BOOLEAN_WORDS:
                conditions[LABEL] = self._keeps_boolean_labels()
            conditions[PREDICTED] = self._keeps_boolean_predictions()
        return conditions

    def _keeps_boolean_labels(self) -> Expr:
        label, prediction = self.words[LABEL], self.words[PREDICTED]
        has_other_words = _occurs(prediction.is_not_null()) & ~_occurs(_is_in(prediction, BOOLEAN_WORDS))
        are_both_numbers = _occurs(label.matches(WHOLE_NUMBER))
        if not has_whole_number(self.named.given):
            are_both_numbers &= _occurs(prediction.matches(WHOLE_NUMBER))
        return has_other_words & _is_boolean(label) & ~are_both_numbers

    def _keeps_boolean_predictions(self) -> Expr:
        prediction = self.words[PREDICTED]
        if self.named.is_true_positive:
            return _is_boolean(prediction)
        is_class_name = column(_IS_ALSO_LABEL)
        if self.named.given_formats:
            is_class_name |= _is_in(prediction, self.named.given_formats)
        return _is_boolean(prediction) & ~_occurs(is_class_name)

    @cached_property
    def _named_words(self) -> list[Expr]:
        """Each column's words, or null if it keeps its boolean meaning."""
        return [
            when(~column(_KEEPS_BOOLEAN[name]), word) if name in self._keeps_boolean else word
            for name, word in self.words.items()
        ]

    @cached_property
    def _other_classes(self) -> dict[str, Expr]:
        """The named words that are not positive, with synonyms as one, by the names of the columns that hold them."""
        return {
            f"{name}_other": when(~_is_in(word, self.named.positive), merge_synonyms(self.words[name]))
            for name, word in zip(self.words, self._named_words, strict=True)
        }

    def _add_examples(self, tally: Query) -> Query:
        """Add one of the other classes, and one of the predictions. There are several if any row differs from it."""
        query = tally.add(self._other_classes).with_title("other_classes")
        examples = {_OTHER_CLASS: reduce(greatest, map(column, self._other_classes)).max_over([])}
        if PREDICTED in self.words:
            examples[_LAST_PREDICTION] = self.words[PREDICTED].max_over([])
        return query.add(examples).with_title("examples")

    # The checks. Each is true where the function of its name would raise.

    def _refuse_fractions(self) -> Expr:
        prediction = self.words[PREDICTED]
        return _occurs(prediction.matches(FRACTION) & ~column(_IS_ALSO_LABEL) & ~_is_in(prediction, self.named.given))

    def _check_default_classes(self, word: Expr) -> Expr:
        if not self.named.negative:
            return ~_is_boolean(word)
        return ~_is_boolean(word) & ~_occurs(_is_in(word, self.named.boolean_words))

    def _check_other_classes(self) -> Expr:
        has_several_others = _occurs(any_of(column(name).ne(column(_OTHER_CLASS)) for name in self._other_classes))
        if not self.named.negative:
            return has_several_others
        has_positive = _occurs(any_of(_is_in(word, self.named.positive) for word in self._named_words))
        return has_several_others & ~has_positive

    def _check_predictions_are_named(self) -> Expr:
        prediction = self.words[PREDICTED]
        has_several = _occurs(prediction.ne(column(_LAST_PREDICTION)))
        is_known = _is_in(prediction, self.named.positive | self.named.negative) | column(_IS_ALSO_LABEL)
        return ~column(_KEEPS_BOOLEAN[PREDICTED]) & has_several & ~_occurs(is_known)


def _is_in(word: Expr, words: Collection[str]) -> Expr:
    # Sorted, so that the same call always prints the same query.
    return word.is_in(sorted(words))


def _occurs(condition: Expr) -> Expr:
    """Whether a condition is true on any row of the tally."""
    return when(condition, 1, 0).max_over([]).eq(1)


def _is_boolean(word: Expr) -> Expr:
    is_ambiguous = all_of(_occurs(word.eq(ambiguous)) for ambiguous in AMBIGUOUS_WORDS)
    return ~_occurs(~_is_in(word, BOOLEAN_WORDS)) & ~is_ambiguous
