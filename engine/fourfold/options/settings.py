"""Options after they have been checked. Past this point, code trusts them."""

import contextlib
import os
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.front_end import format_command, format_option
from fourfold.options.checks import split_list
from fourfold.options.from_counts import check_count_options
from fourfold.options.keys import KeyInput
from fourfold.options.last import Length, SpanFilter
from fourfold.options.other_names import describe_other_name
from fourfold.options.table import OPTIONS, Average, EngineName, EvaluateOptions, LogInput, Slicing
from fourfold.phrases import describe_choices

# The options that have a meaning only beside `labels`.
LABEL_OPTIONS = ("id", "label_id", "order_by", "negative_after", "negative_where")

_CGROUP_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Settings:
    """The parsed value of every option in the table, which has their defaults and their meanings.

    Get one from `parse_options`, or from `dataclasses.replace(DEFAULT_SETTINGS, ...)`.
    """

    table: str | None
    label: str
    prediction: str | None
    score: tuple[str, ...]
    positive: tuple[str, ...]
    negative: tuple[str, ...]
    weight: str | None
    count: str | None
    unique: str | None
    from_counts: bool
    totals: str | None
    models: tuple[str, ...]
    by: tuple[KeyInput, ...]
    slicing: Slicing
    where: str | None
    last: Length | None
    timezone: str
    metrics: tuple[str, ...]
    beta: tuple[float, ...]
    ci: float | None
    average: Average | None
    classes: tuple[str, ...]
    zero_division: int | None
    cluster: str | None
    threshold: float | None
    threshold_column: str | None
    threshold_table: LogInput
    approximate: bool
    score_digits: int
    bins: int
    min_rows: int
    sort: tuple[str, ...]
    top: int | None
    labels: LogInput
    label_table: str | None
    id: str | None
    label_id: str | None
    order_by: str | None
    negative_after: timedelta | None
    negative_where: str | None
    period: KeyInput | None
    as_of: datetime | None
    include_provisional: bool
    skip_unreadable: bool
    separator: str | None
    decimal: str | None
    date_format: str | None
    encoding: str | None
    sheet: str | None
    engine: EngineName
    master: str | None
    memory: int | None
    max_slices: int
    # The options that the user gave, which tells `timezone="UTC"` from the default.
    given: frozenset[str] = frozenset()
    # Where `average` lists several, all of them. The field `average` is then the first.
    several_averages: tuple[Average, ...] = ()
    # Whether to leave out the periods whose labels are not complete. It is no option: see `for_verdict`.
    only_final_periods: bool = False
    # The costs of `threshold` that are columns of the log, so that these are read too.
    cost_columns: tuple[str, ...] = ()
    # The keys that a command never sums over, so that a table of counts may hold the same rows for each value.
    unsummed_keys: tuple[KeyInput, ...] = ()
    # Where `last` has been turned into conditions of `where`, what tells those from the user's.
    span_filter: SpanFilter | None = None

    @property
    def span(self) -> SpanFilter | None:
        """The `span_filter`, unless `where` has been replaced since."""
        return self.span_filter if self.span_filter and self.span_filter.where == self.where else None

    @property
    def user_where(self) -> str | None:
        """The filter as the user wrote it, without the conditions that `last` has added."""
        return self.span.user_where if self.span else self.where

    def for_verdict(self, *, needs_label: bool = True) -> "Settings":
        """The settings for a command that gives a verdict, which incomplete labels would bias if it needs any."""
        return replace(self, only_final_periods=needs_label and not self.include_provisional)

    def for_separate_slices(self) -> "Settings":
        """The settings for a command that shows each slice by itself, and adds them up only if the slicing says so."""
        return replace(self, unsummed_keys=self.by if self.slicing == "cross" else ())

    @property
    def memory_limit(self) -> int:
        return self.memory or _read_machine_memory() // 2


_DEFAULTS: Mapping[str, Any] = {name: option.default for name, option in OPTIONS.items()}
DEFAULT_SETTINGS = Settings(**_DEFAULTS)


def check_option_names(options: Iterable[str], accepted: type, own_options: Collection[str] = ()) -> None:
    """Refuse an option that is neither in the TypedDict `accepted` nor one of a function's own."""
    for name in options:
        if name in own_options:
            continue
        if name == "models" and name not in accepted.__annotations__:
            raise several_models_error()
        if name not in accepted.__annotations__:
            names = [*accepted.__annotations__, *own_options]
            advice = describe_other_name(name, names) or describe_choices(name, names, "options")
            raise FourfoldError(f"There is no option {name!r}. {advice}", option=name)


def parse_options(options: Mapping[str, Any], accepted: type) -> Settings:
    """Check a call's options. `accepted` is the TypedDict of those that it takes, and None means the default."""
    check_option_names(options, accepted)
    parsed = {name: OPTIONS[name].check(name, value) for name, value in options.items() if value is not None}
    settings = Settings(**{**_DEFAULTS, **parsed, **_split_averages(parsed, accepted)}, given=frozenset(parsed))
    _check_conflicts(settings)
    return settings


def several_models_error() -> FourfoldError:
    return FourfoldError(
        f"{format_option('models')} counts each row once for every model, so it goes only with evaluate, compare, "
        f"matrix, curve, threshold, calibration and report. Here, name one model with {format_option('score')} or "
        f"{format_option('prediction')}.",
        option="models",
    )


def _split_averages(parsed: Mapping[str, Any], accepted: type) -> dict[str, Any]:
    averages = parsed.get("average", (None,))
    if len(averages) == 1:
        return {"average": averages[0]}
    if accepted is not EvaluateOptions:
        raise FourfoldError(
            f"Only {format_command('evaluate')} gives several averages at once. Give {format_option('average')} one.",
            option="average",
        )
    return {"average": averages[0], "several_averages": averages}


def _check_conflicts(settings: Settings) -> None:
    check_count_options(settings.given, from_counts=settings.from_counts)
    thresholds = [name for name in ("threshold", "threshold_column", "threshold_table") if name in settings.given]
    if len(thresholds) > 1:
        raise FourfoldError(
            f"{' and '.join(map(format_option, thresholds))} each give the threshold. Pass only one.",
            option=thresholds[-1],
        )
    for name in ("score", "prediction"):
        if settings.models and name in settings.given:
            raise FourfoldError(
                f"{format_option('models')} names each model's column, so it cannot go with {format_option(name)}.",
                option="models",
            )


def check_label_options(settings: Settings) -> None:
    """Check that the options for labels in their own files go together."""
    if settings.labels is None:
        for name in LABEL_OPTIONS:
            if getattr(settings, name) is not None:
                raise FourfoldError(
                    f"{format_option(name)} goes with {format_option('labels')}, which names the files that hold the "
                    "labels.",
                    option=name,
                )
    elif settings.id is None:
        raise FourfoldError(
            f"{format_option('labels')} needs {format_option('id')}, the column that joins each label to its "
            f"prediction. {describe_labels_mix_up()}",
            option="id",
        )
    if settings.id and settings.label_id and len(split_list(settings.id)) != len(split_list(settings.label_id)):
        raise FourfoldError(
            f"{format_option('id')} and {format_option('label_id')} must name as many columns, in the same order.",
            option="label_id",
        )
    if settings.negative_where is not None and settings.negative_after is None:
        raise FourfoldError(
            f"{format_option('negative_where')} goes with {format_option('negative_after')}, the age at which those "
            "rows turn negative.",
            option="negative_where",
        )
    if settings.average:
        refuse_negative_after(settings)


def describe_labels_mix_up() -> str:
    """`labels` is one letter from `label`, and is what scikit-learn calls `classes`."""
    return f"The truth is {format_option('label')}, and a list of classes is {format_option('classes')}."


def refuse_negative_after(settings: Settings) -> None:
    """Call this for a multiclass task, which has no class to give a row that was never reported."""
    if settings.negative_after is not None:
        raise FourfoldError(
            f"{format_option('negative_after')} needs a negative class, and this task is multiclass.",
            option="negative_after",
        )


def _read_machine_memory() -> int:
    """The memory of the machine, or of the container if that is less."""
    limits = [8 << 30]
    if hasattr(os, "sysconf"):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_MEMORY_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)
