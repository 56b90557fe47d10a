"""Whether two tallies counted the same thing.

`find_differences` is the one comparison. Adding tallies, asking a tally in place of its log, and running a job on its
store differ only in which differences they can accept.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fourfold.binding.decision import (
    ByThreshold,
    PredictionColumn,
    ThresholdColumn,
    ThresholdTable,
    get_fixed_threshold,
    get_prediction_column,
)
from fourfold.binding.labels import normalize_label
from fourfold.binding.task import Binary, Multiclass, Multilabel, get_score_classes
from fourfold.counts.spec import CountSpec
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.inputs.column_filter import compile_pattern
from fourfold.notes import warn
from fourfold.options.checks import format_duration, split_list
from fourfold.options.keys import KeySpec, KnownNames, normalize_name, split_columns, split_named_sql, truncate_column
from fourfold.options.settings import LABEL_OPTIONS, Settings


@dataclass(frozen=True)
class Difference:
    """An option that has one value in the first spec and another in the second. None is "not set"."""

    option: str
    first: Any
    second: Any

    def describe(self) -> str:
        return f"{self.option} ({format_value(self.first)} in one, {format_value(self.second)} in the other)"


def format_value(value: object) -> str:
    """One side of a difference, as a job file would write it."""
    if value is None or value == ():
        return "not set"
    return json.dumps(value, ensure_ascii=False, default=_format_key)


def _format_key(key: KeySpec) -> str:
    """A key with its name, which `KeySpec.text` leaves out for a period of a plain column."""
    has_own_name = key.period and not key.is_sql and key.name != truncate_column(key.source, key.period).name
    return f"{key.name}={key.text}" if has_own_name else key.text


def find_differences(first: CountSpec, second: CountSpec) -> list[Difference]:
    """Every option by which two specs count differently. Another way to write the same thing is no difference."""
    first_values, second_values = _list_options(first), _list_options(second)
    differences = []
    for option, (value, normalize) in first_values.items():
        other = second_values[option].value
        if value == other:
            continue
        if value is None or other is None or normalize(value) != normalize(other):
            differences.append(Difference(option, value, other))
    return differences


class _OptionValue(NamedTuple):
    """An option's value, and the function that makes equivalent values equal."""

    value: Any
    normalize: Callable[[Any], object] = lambda value: value


def _list_options(spec: CountSpec) -> dict[str, _OptionValue]:
    decision, late_labels = spec.decision, spec.late_labels
    binary = spec.task if isinstance(spec.task, Binary) else Binary()
    negative_after = late_labels.negative_after if late_labels else None
    return {
        "by": _OptionValue(spec.keys, _normalize_keys),
        "where": _OptionValue(spec.where, _normalize_sql),
        "timezone": _OptionValue(spec.timezone),
        "label": _OptionValue(spec.label, _normalize_column),
        "prediction": _OptionValue(get_prediction_column(decision), _normalize_column),
        "score": _OptionValue(spec.scores, lambda scores: list(map(_normalize_column, scores))),
        "classes": _OptionValue(get_score_classes(spec.task), set),
        "tags": _OptionValue((spec.task.tags or "any") if isinstance(spec.task, Multilabel) else None, set),
        "threshold": _OptionValue(get_fixed_threshold(decision)),
        "threshold_column": _OptionValue(
            decision.column if isinstance(decision, ThresholdColumn) else None, _normalize_column
        ),
        "threshold_table": _OptionValue(decision.fingerprint if isinstance(decision, ThresholdTable) else None),
        "positive": _OptionValue(binary.positive, _normalize_labels),
        "negative": _OptionValue(binary.negative, _normalize_labels),
        # Which average is asked for does not change the counts.
        "average": _OptionValue(spec.task.average if isinstance(spec.task, Multiclass) else None, bool),
        "weight": _OptionValue(spec.weight, _normalize_column),
        "count": _OptionValue(spec.count, _normalize_column),
        "from_counts": _OptionValue(spec.from_counts or None),
        "totals": _OptionValue(spec.totals, str.lower),
        "unique": _OptionValue(spec.unique, _normalize_columns),
        "cluster": _OptionValue(spec.cluster, _normalize_columns),
        "score_digits": _OptionValue(spec.score_digits or None),
        "bins": _OptionValue(spec.calibration_bins or None),
        "id": _OptionValue(late_labels.id if late_labels else None, _normalize_column),
        "label_id": _OptionValue(late_labels.label_id if late_labels else None, _normalize_column),
        "order_by": _OptionValue(late_labels.order_by if late_labels else None, _normalize_column),
        "negative_after": _OptionValue(None if negative_after is None else format_duration(negative_after)),
        "negative_where": _OptionValue(late_labels.negative_where if late_labels else None, _normalize_sql),
    }


class _Value(NamedTuple):
    """What a column option or a key reads: a column, or SQL in a standard form.

    Letter case counts, since a log may have both a "p" and a "P".
    """

    text: str
    is_computed: bool


def _normalize_sql(sql: str, *, ignore_names: bool = False) -> _Value:
    from fourfold.binding.sql_subset.parser import normalize_sql

    return _Value(*normalize_sql(sql, ignore_names=ignore_names))


def _normalize_column(text: str) -> _Value:
    named = split_named_sql(text) if len(split_list(text)) == 1 else None
    return _Value(text, is_computed=False) if named is None else _normalize_sql(named.sql)


def _normalize_columns(text: str) -> set[_Value]:
    return set(map(_normalize_column, split_list(text)))


def normalize_key_source(key: KeySpec, *, ignore_names: bool = False) -> _Value:
    """What a key reads, in a form that is equal for keys which read the same."""
    if key.is_sql:
        return _normalize_sql(key.source, ignore_names=ignore_names)
    return _Value(key.source, is_computed=False)


def _normalize_keys(keys: Sequence[KeySpec]) -> dict[str, object]:
    return {key.name: (normalize_key_source(key), key.period, key.edges) for key in keys}


def _normalize_labels(values: Sequence[str]) -> set[str]:
    return set(map(normalize_label, values))


def check_can_add(first: CountSpec, second: CountSpec) -> None:
    """Refuse to add tallies that counted different things.

    Two logs may call the same column by different names. That cannot be told from a mistake, so it gets a warning.
    """
    refused, doubtful = [], []
    for difference in find_differences(first, second):
        if _forbids_adding(difference, first, second):
            refused.append(difference)
        elif _may_mislead(difference, first):
            doubtful.append(difference)
    if refused:
        described = "; ".join(difference.describe() for difference in refused)
        message = f"These tallies cannot be added: they differ in {described}. {_advise_on_adding(refused[0])}"
        raise FourfoldError(message, option=refused[0].option)
    if doubtful:
        described = "; ".join(difference.describe() for difference in doubtful)
        warn(f"The tallies that were added differ in {described}. The sum is correct only if those mean the same.")
    if unique := first.unique or second.unique:
        warn(
            f"{format_option('unique', unique)} does not reach across counts that are added: an id that is in both "
            "counts twice. If their logs may overlap, count them together."
        )


def _advise_on_adding(difference: Difference) -> str:
    if difference.option == "weight" and None not in (difference.first, difference.second):
        example = format_option("weight", "w=amount")
        return f"If both are the same weight, give them one name: {example} adds to {format_option('weight', 'w')}."
    return "Count both with the same options."


def have_comparable_counts(first: CountSpec, second: CountSpec) -> bool:
    """Whether equal tables would mean equal counts. How the keys and the weight were computed plays no part."""
    for difference in find_differences(first, second):
        is_other_formula = difference.option in ("by", "weight") and None not in (difference.first, difference.second)
        if not is_other_formula and _forbids_adding(difference, first, second):
            return False
    return True


def _forbids_adding(difference: Difference, first: CountSpec, second: CountSpec) -> bool:
    is_set_in_both = None not in (difference.first, difference.second)
    match difference.option:
        case "by":
            return not _could_be_same_keys(first.keys, second.keys)
        case "weight":
            return not (is_set_in_both and _is_renamed_column(difference.first, difference.second))
        case "threshold" | "positive" | "negative" | "classes" | "tags":
            return True
        case "prediction":
            return not is_set_in_both
        case "threshold_column" | "threshold_table":
            return not all(isinstance(spec.decision, ByThreshold) for spec in (first, second))
        case "score_digits" | "bins":  # The sum keeps only the tables that both have.
            return is_set_in_both
        case "timezone":
            return any(key.period for key in first.keys)
    return False


def _may_mislead(difference: Difference, spec: CountSpec) -> bool:
    """Filters, repeat counts and label files may differ freely between the parts of a log. These options may not."""
    match difference.option:
        case "by" | "weight" | "label" | "prediction" | "threshold_column" | "threshold_table":
            return True
        case "score":
            return bool(difference.first and difference.second)
        case "timezone":
            return any(key.is_sql for key in spec.keys)
    return False


def _is_renamed_column(first: str, second: str) -> bool:
    """Whether two plain columns were given one name, as by `w` and `w=amount`."""
    names = set()
    for text in (first, second):
        if _normalize_column(text).is_computed:
            return False
        named = split_named_sql(text)
        names.add(normalize_name(text if named is None else named.name))
    return len(names) == 1


def _could_be_same_keys(first: Sequence[KeySpec], second: Sequence[KeySpec]) -> bool:
    """Whether keys differ at most in the columns that they are read from."""
    others = {key.name: key for key in second}
    if {key.name for key in first} != others.keys():
        return False
    for key in first:
        other = others[key.name]
        value = normalize_key_source(key, ignore_names=True)
        other_value = normalize_key_source(other, ignore_names=True)
        is_other_formula = value.is_computed and other_value.is_computed and value != other_value
        if (key.period, key.edges) != (other.period, other.edges) or is_other_formula:
            return False
    return True


def check_can_reuse(counted: CountSpec, settings: Settings, noun: str) -> None:
    """Refuse the options of a call on a tally that would have counted its log otherwise."""
    for name in ("threshold_column", "threshold_table", "labels", *LABEL_OPTIONS):
        if name in settings.given:
            message = f"{format_option(name)} works on rows, and a {noun} holds only counts. Evaluate the log itself."
            raise FourfoldError(message, option=name)

    columns = {name: getattr(settings, name) for name in ("label", "weight", "count", "unique", "cluster", "timezone")}
    requested = replace(counted, **{name: value for name, value in columns.items() if name in settings.given})
    if settings.score and not _is_expanded_from(counted, settings.score):
        requested = replace(requested, scores=tuple(split_columns(settings.score, KnownNames(counted.scores))))
    if settings.prediction:
        requested = replace(requested, decision=PredictionColumn(settings.prediction))

    for difference in find_differences(counted, requested):
        option = difference.option
        if option == "timezone" and not _depends_on_timezone(counted):
            continue
        had, wanted = _join_names(difference.first), _join_names(difference.second)
        how = f"with {format_option(option, had)}" if had else f"without {format_option(option)}"
        raise FourfoldError(
            f"The {noun} was counted {how}. For {format_option(option, wanted)}, evaluate the log itself.",
            option=option,
            value=wanted,
        )


def _join_names(value: object) -> object:
    """Several columns as the comma list that an option takes. Any other value stays as it is."""
    return ",".join(value) if isinstance(value, tuple) else value


def _is_expanded_from(spec: CountSpec, texts: Sequence[str]) -> bool:
    """Whether the scores that were counted are the positions of this list, or columns that match this pattern."""
    if len(texts) != 1 or not spec.scores:
        return False
    if texts[0] in dict(spec.list_lengths):
        return True
    pattern = compile_pattern(texts[0])
    if pattern is None:
        return False
    return all(named and pattern.fullmatch(named.sql.strip('"')) for named in map(split_named_sql, spec.scores))


def _depends_on_timezone(spec: CountSpec) -> bool:
    """Whether another zone could change the counts: through a period, SQL that may read a time, or a label's age."""
    return bool(spec.where or spec.late_labels) or any(key.period or key.is_sql for key in spec.keys)
