"""The count spec of a job's store, and whether a job still counts what its store was counted with."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from fourfold.binding.column_options import list_amount_columns
from fourfold.binding.count_columns import check_periods_add_up
from fourfold.binding.decision import ThresholdTable
from fourfold.binding.keys import key_name_error, resolve_keys
from fourfold.binding.multilabel import ResolvedColumns
from fourfold.binding.open_log import open_files
from fourfold.binding.periods import PERIOD, get_period_unit
from fourfold.binding.task import DEFAULT_AVERAGE, Binary, Multilabel, check_multilabel_options
from fourfold.counts.compatibility import Difference, find_differences
from fourfold.counts.spec import CountSpec, bind_count_spec, build_count_spec, choose_kept_stats
from fourfold.errors import FourfoldError
from fourfold.front_end import format_option
from fourfold.ingest.stored_thresholds import (
    add_table_contents,
    build_empty_log,
    find_newly_decided_periods,
    find_stored_contents,
)
from fourfold.inputs.column_filter import compile_pattern
from fourfold.inputs.files import LogFile
from fourfold.inputs.log import Log
from fourfold.options.keys import NO_COLUMNS, KeySpec, KnownNames, parse_key, split_columns
from fourfold.options.settings import Settings
from fourfold.store.definition import encode_definition
from fourfold.store.manifest import Manifest
from fourfold.store.reader import Snapshot

_DECISION_KEYS = ("prediction", "score", "threshold", "threshold_column", "threshold_table")
# A definition holds these keys' values as text, which a message shows without quotes.
_UNQUOTED_KEYS = ("threshold", "average", "approximate", "from_counts")
# The job keys that an option of a count spec comes from, where that is not just the key of its own name.
_JOB_KEYS_BY_OPTION = {
    "by": ("period", "by"),
    "prediction": _DECISION_KEYS,
    "classes": ("score", "classes"),
    "tags": ("classes", "label", "prediction", "score"),
    "score": ("score", "classes"),
    "average": ("average", "score", "classes"),
    "threshold": _DECISION_KEYS,
    "score_digits": ("score_digits", "approximate", "score", "average"),
    "bins": ("bins", "approximate", "score"),
}


class StoreSpec(NamedTuple):
    """What a store counts, and the log's columns against which its job was read."""

    spec: CountSpec
    columns: Sequence[str]


def read_store_spec(files: Sequence[LogFile], settings: Settings, label_columns: Sequence[str]) -> StoreSpec:
    """Read a job against its log's columns and its labels'. The first and last file have all those of most logs."""
    if len(files) > 2 and not list_patterns(settings):
        try:
            return _bind_to_files([files[0], files[-1]], settings, label_columns)
        except FourfoldError:
            pass  # One of the other files may have the column that these lack.
    return _bind_to_files(files, settings, label_columns)


def list_patterns(settings: Settings) -> list[tuple[str, re.Pattern[str]]]:
    """The patterns, such as p_*, by which a job names a column for each class or tag, each after its job key."""
    options = {"label": [settings.label], "prediction": [settings.prediction or ""], "score": settings.score}
    return [
        (option, pattern)
        for option, texts in options.items()
        for text in split_columns(texts, NO_COLUMNS)
        if (pattern := compile_pattern(text))
    ]


def _bind_to_files(files: Sequence[LogFile], settings: Settings, label_columns: Sequence[str]) -> StoreSpec:
    with open_files(files, settings) as log:
        return bind_to_log(log, settings, label_columns)


def bind_to_log(log: Log, settings: Settings, label_columns: Sequence[str]) -> StoreSpec:
    labelled_log = log.with_expected_columns(label_columns)
    spec = add_table_contents(bind_store_spec(labelled_log), settings, labelled_log.column_names)
    return StoreSpec(spec, tuple(log.column_names))


def bind_to_stored_columns(settings: Settings, manifest: Manifest) -> StoreSpec:
    """Read a job against the columns that its log had, now that no file of it is left."""
    log = build_empty_log(settings, manifest.columns)
    if "label" not in settings.given:  # The job may have needed none. If it does now, the run says so.
        log = log.with_expected_columns([settings.label])
    resolved = _recall_resolved_columns(settings, manifest)
    return StoreSpec(add_table_contents(bind_store_spec(log, resolved), settings, manifest.columns), manifest.columns)


def bind_store_spec(log: Log, resolved: ResolvedColumns | None = None) -> CountSpec:
    """What a store counts of a log, by its settings. The columns that they name must exist."""
    settings = log.settings
    assert settings.period is not None
    # The tags' columns may have the same names in the label files as in the log.
    if settings.labels is not None and settings.label not in (*settings.score, settings.prediction):
        log = log.with_expected_columns([settings.label])
    spec = bind_count_spec(log, choose_kept_stats(settings), resolved)
    if spec.unique and isinstance(spec.task, Multilabel):
        raise FourfoldError(
            f"A multilabel job takes no {format_option('unique')}: the store would have to keep every row's tags. "
            "Remove the repeats before the log is written.",
            option="unique",
        )
    (period,) = resolve_keys([settings.period], log)
    return _add_period_key(spec, period)


def _recall_resolved_columns(settings: Settings, manifest: Manifest) -> ResolvedColumns | None:
    """What the lists and patterns of a job came to when its store was made, unless it has changed those since."""
    spec, definition = manifest.spec, encode_definition(settings)
    if spec is None:
        return None
    has_tags = isinstance(spec.task, Multilabel)
    keys = ("label", "prediction", "score", "classes") if has_tags else ("score", "classes", "average", "positive")
    if any(definition.get(key) != manifest.definition.get(key) for key in keys):
        return None
    if not isinstance(spec.task, Multilabel):
        others = spec.task.negative if isinstance(spec.task, Binary) and "negative" not in manifest.definition else ()
        return ResolvedColumns(spec.scores, spec.list_lengths, other_classes=others)
    check_multilabel_options(settings)
    task = replace(spec.task, average=settings.average or DEFAULT_AVERAGE)
    return ResolvedColumns(spec.scores, spec.list_lengths, task)


def _build_store_spec(settings: Settings, manifest: Manifest) -> CountSpec:
    """What `bind_store_spec` would give for a log with the columns that the store's had."""
    assert settings.period is not None
    columns = manifest.columns
    names = KnownNames(columns if settings.labels is None else [*columns, settings.label])
    spec = build_count_spec(settings, names, choose_kept_stats(settings), _recall_resolved_columns(settings, manifest))
    return _add_period_key(spec, parse_key(settings.period, names))


def _add_period_key(spec: CountSpec, period: KeySpec) -> CountSpec:
    """Put the period before the other keys, under the name that it has in every store."""
    if period.edges:
        message = f"The period must be a time such as ts:day, or a date column, not {period.text}."
        raise FourfoldError(message, option="period", value=period.text)
    period = replace(period, period=get_period_unit(period))
    if spec.from_counts:
        check_periods_add_up([period])
    keys = []
    for key in spec.keys:
        if key == period or (key.name == PERIOD and key.source == period.source):
            continue  # `by` names the period again.
        if key.name.casefold() == PERIOD:
            raise key_name_error(key, "is the store's name for the period")
        keys.append(key)
    keys.insert(0, replace(period, name=PERIOD))
    return replace(spec, keys=tuple(keys), slicing="cross", is_unique_by_period=spec.unique is not None)


@dataclass(frozen=True)
class JobComparison:
    """How a job compares with its store.

    Attributes:
        changes: For each job key by which the job counts otherwise than the store did, a phrase with both values.
        store_spec: What to count, if the stored tallies can be kept. Otherwise the job must be read against its log.
        newly_decided: The periods with unscored rows to which new rows of the threshold table may apply. That is no
            change of the job, but these periods must be counted again.
    """

    changes: Mapping[str, str]
    store_spec: StoreSpec | None
    newly_decided: Sequence[str] = ()

    @property
    def needs_recount(self) -> bool:
        """Whether the store has no tallies that new counts can be added to as they are."""
        return self.store_spec is None or bool(self.newly_decided)

    def describe_changes(self) -> str:
        return "; ".join(self.changes.values()) or "threshold_table has new rows"


def compare_with_store(settings: Settings, snapshot: Snapshot) -> JobComparison:
    """Find what has changed in a job that alters its counts. A store with no periods takes any job."""
    manifest = snapshot.manifest
    if manifest.spec is None:
        return JobComparison({}, None)
    edits = _describe_edits(manifest.definition, encode_definition(settings))
    try:
        spec = _build_store_spec(settings, manifest)
    except FourfoldError:
        # The job needs a column that the log did not have, so it cannot be the one that was counted.
        if not edits:
            raise
        return JobComparison(edits if manifest.periods else {}, None)

    if not edits.keys() & {"period", "by"}:
        # "ts" and "ts:day" are one period, though only with the second is a `by` of "ts:day" dropped as a repeat.
        spec = replace(spec, keys=manifest.spec.keys)
    changes = _describe_spec_changes(manifest.spec, spec, edits)
    newly_decided: Sequence[str] = ()
    if isinstance(spec.decision, ThresholdTable) and isinstance(manifest.spec.decision, ThresholdTable):
        changes.pop("threshold_table", None)
        spec, change, newly_decided = _compare_threshold_tables(spec, settings, snapshot)
        if change is not None:
            changes["threshold_table"] = change
    if "unique" in edits:  # Even the order of its columns is part of the stored ids.
        changes["unique"] = edits["unique"]
    if now_reads_own_label(settings, manifest):
        changes["where"] = f"{settings.label!r} in its keys or filter was the label files' column and is now the log's"

    if not manifest.periods:
        can_keep_tallies = not changes
        changes = {}
    else:
        can_keep_tallies = changes.keys() <= list_harmless_options(settings, manifest)
    if not can_keep_tallies:
        return JobComparison(changes, None)
    # The keys stay in the order that they have in the store's files.
    return JobComparison(changes, StoreSpec(replace(spec, keys=manifest.spec.keys), manifest.columns), newly_decided)


def list_harmless_options(settings: Settings, manifest: Manifest) -> set[str]:
    """The options that apply when tallies are read, since those keep labels as the log wrote them."""
    log_columns = KnownNames(manifest.columns)
    # A weight from the label files is not known for the rows that would turn negative.
    has_own_weight = all(map(log_columns.has_column, list_amount_columns(settings, log_columns)))
    return {"positive", "negative", "negative_after"} if has_own_weight else {"positive", "negative"}


def now_reads_own_label(settings: Settings, manifest: Manifest) -> bool:
    """Whether a key or the filter names the label, which was the label files' column and is now the log's."""
    is_new = "reads_own_label" in encode_definition(settings) and "reads_own_label" not in manifest.definition
    return is_new and KnownNames(manifest.columns).has_column(settings.label)


class _TableComparison(NamedTuple):
    """The spec with its table's contents, and a phrase if that table may overturn the decision of a stored row."""

    spec: CountSpec
    change: str | None = None
    newly_decided: Sequence[str] = ()


def _compare_threshold_tables(spec: CountSpec, settings: Settings, snapshot: Snapshot) -> _TableComparison:
    manifest = snapshot.manifest
    assert manifest.spec is not None
    old, new = manifest.spec.decision, spec.decision
    assert isinstance(old, ThresholdTable) and isinstance(new, ThresholdTable)
    try:
        spec = add_table_contents(spec, settings, manifest.columns)
    except FourfoldError as error:
        if error.option != "threshold_table" or error.value is None:
            raise
        # One of its keys is in neither the job nor the log as it was. It may be in the label files, or in today's log.
        if old.fingerprint == new.fingerprint:
            return _TableComparison(replace(spec, decision=replace(new, contents=old.contents)))
        return _TableComparison(spec, f"threshold_table now has the key {error.value!r}")
    table = spec.decision
    assert isinstance(table, ThresholdTable)
    if old.contents is None and old.fingerprint == new.fingerprint:
        return _TableComparison(replace(spec, decision=new))
    if not manifest.periods or find_stored_contents(manifest, table, settings) == table.contents:
        return _TableComparison(spec)
    with suppress(FourfoldError):  # A store that is damaged, or whose keys are of other types, must be rebuilt.
        if (periods := find_newly_decided_periods(table, snapshot, settings)) is not None:
            return _TableComparison(spec, newly_decided=sorted(periods))
    return _TableComparison(spec, "threshold_table has new thresholds that may apply to rows in the store")


def _describe_spec_changes(old: CountSpec, new: CountSpec, edits: Mapping[str, str]) -> dict[str, str]:
    """A phrase for each job key by which two count specs give other tallies."""
    if "from_counts" in edits:
        return {"from_counts": edits["from_counts"]}
    differences = [each for each in find_differences(old, new) if not _only_resolves_ambiguity(each)]
    changes = _name_job_keys(differences, edits)
    changes.pop("cluster", None)  # It changes no tally, and each run takes the sums by unit that are missing.
    return changes


def _only_resolves_ambiguity(difference: Difference) -> bool:
    """Without `order_by` or `totals`, ambiguous rows are refused. So adding one changes no stored count."""
    return difference.option in ("order_by", "totals") and difference.first is None


def _name_job_keys(differences: Sequence[Difference], edits: Mapping[str, str]) -> dict[str, str]:
    """Put differences of two count specs in terms of the job keys that were edited."""
    changes: dict[str, str] = {}
    for difference in differences:
        job_keys = _JOB_KEYS_BY_OPTION.get(difference.option, (difference.option,))
        causes = {key: edits[key] for key in job_keys if key in edits}
        changes |= causes or {difference.option: difference.describe()}
    return changes


def _describe_edits(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, str]:
    """A phrase for each job key that two definitions write differently, whether or not that alters the counts."""
    return {
        key: f"{key} was {_format_job_value(old, key)} and is now {_format_job_value(new, key)}"
        for key in {**old, **new}
        if old.get(key) != new.get(key)
    }


def _format_job_value(definition: Mapping[str, Any], key: str) -> str:
    if key not in definition:
        return "not set"
    if key in _UNQUOTED_KEYS:
        return str(definition[key])
    return json.dumps(definition[key], ensure_ascii=False)
