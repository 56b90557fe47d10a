"""A job's [[gate]] tables, checked."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from math import isfinite
from typing import Any

from fourfold.analysis.comparison.arms import Question
from fourfold.analysis.gates.verdicts import check_drop, check_judgeable, drop_size
from fourfold.binding.periods import PERIOD
from fourfold.errors import FourfoldError, did_you_mean, listing, nearest
from fourfold.formulas.catalogue import find_metric
from fourfold.formulas.metric import Measures, Metric
from fourfold.options.settings import duration, number, several, split_list, whole

DEFAULT_BASELINE_PERIODS = 7


@dataclass(frozen=True)
class Gate:
    name: str = ""
    metrics: tuple[Metric, ...] = ()
    by: tuple[str, ...] = ()
    where: str | None = None
    min_rows: int = 0
    min: float | None = None
    max: float | None = None
    max_drop: float | None = None
    baseline_periods: int | None = None
    # Where `max_drop` is against other values of a key, rather than earlier periods.
    question: Question | None = None
    require_rows: int | None = None
    max_unlabelled: float | None = None
    max_unscored: float | None = None
    max_age: timedelta | None = None

    @property
    def has_guards(self) -> bool:
        return any(getattr(self, name) is not None for name in _GUARDS)


def _text(name: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise FourfoldError(f"{name} takes some text, in quotes, not {value!r:.100}.")
    return value


def _names(name: str, value: object) -> tuple[str, ...]:
    return tuple(dict.fromkeys(item for text in several(_text)(name, value) for item in split_list(text)))


def _unquoted(check: Callable[[str, Any], Any]) -> Callable[[str, Any], Any]:
    def checked(name: str, value: object) -> Any:
        if isinstance(value, str):
            raise FourfoldError(f"{name} takes a number, without quotes, not {value!r:.100}.")
        return check(name, value)

    return checked


_bound = _unquoted(number("a number", isfinite))
_share = _unquoted(number("a share from 0 to 1, such as 0.2", lambda share: 0 <= share <= 1))
_LIMITS: dict[str, Callable[[str, Any], Any]] = {"min": _bound, "max": _bound, "max_drop": _unquoted(drop_size)}
_GUARDS: dict[str, Callable[[str, Any], Any]] = {
    "require_rows": _unquoted(whole(1)),
    "max_unlabelled": _share,
    "max_unscored": _share,
    "max_age": duration,
}
_SIDES = ("on", "baseline", "candidate")
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "name": _text,
    "metric": _names,
    "metrics": _names,
    "by": _names,
    "where": _text,
    "min_rows": _unquoted(whole(0)),
    **_LIMITS,
    "baseline_periods": _unquoted(whole(1)),
    "on": _text,
    "baseline": lambda _, value: value,
    "candidate": lambda _, value: value,
    **_GUARDS,
}


def parse_gates(tables: Sequence[Mapping[str, Any]], keys: Sequence[str] | None = None) -> tuple[Gate, ...]:
    """Check the tables. `keys` are the job's, where they are known."""
    if not isinstance(tables, list | tuple) or not all(isinstance(table, Mapping) for table in tables):
        raise FourfoldError("Each gate is a table of its own, headed [[gate]] with two brackets.")
    gates: list[Gate] = []
    for place, table in enumerate(tables, 1):
        try:
            gate = _gate(table, keys)
        except FourfoldError as error:
            raise FourfoldError(f"In gate {place}: {error}") from None
        is_taken = any(other.name == gate.name for other in gates)
        gates.append(replace(gate, name=f"{gate.name} (gate {place})") if is_taken else gate)
    return tuple(gates)


def _gate(table: Mapping[str, Any], keys: Sequence[str] | None) -> Gate:
    for name in table:
        if name in ("strict", "lag"):
            raise FourfoldError(f"{name!r} holds for the whole job. Move it above the first table.")
        if name not in _CHECKS:
            raise FourfoldError(f"there is no key {name!r}. {nearest(name, _CHECKS, 'keys')}")
    given = {name: _CHECKS[name](name, value) for name, value in table.items()}
    asked = map(find_metric, (*given.pop("metric", ()), *given.pop("metrics", ())))
    metrics = tuple({metric.name: metric for metric in asked}.values())
    limits = [name for name in _LIMITS if name in given]
    if limits and not metrics:
        raise FourfoldError(f'{limits[0]} needs a metric, as in metric = "recall".')
    if not limits and (metrics or not given.keys() & _GUARDS.keys()):
        wanted = _LIMITS if metrics else _LIMITS | _GUARDS
        raise FourfoldError(f"nothing is checked{' of the metric' * bool(metrics)}. Add one of {', '.join(wanted)}.")
    if limits:
        check_judgeable(Measures(metrics), limits[-1], needs_direction="max_drop" in given)
    sides = {name: given.pop(name) for name in _SIDES if name in given}
    if sides and not ("max_drop" in given and {"on", "baseline"} <= sides.keys()):
        raise FourfoldError('on and baseline go together, with max_drop: on = "model_version", baseline = "v1".')
    question = Question.checked(*map(sides.get, _SIDES)) if sides else None
    gate = Gate(metrics=metrics, question=question, **given)
    _check_bounds(gate)
    if question and question.on in gate.by:
        raise FourfoldError(f"{question.on!r} tells the sides apart, so it cannot be in by as well.")
    if PERIOD in gate.by:
        raise FourfoldError(f"a gate judges one period, so {PERIOD!r} cannot be in by.")
    for key in (*gate.by, sides["on"]) if sides else gate.by:
        _check_key(key, keys)
    return gate if gate.name else replace(gate, name=_described(gate, table))


def _check_bounds(gate: Gate) -> None:
    if gate.min is not None and gate.max is not None and gate.min > gate.max:
        raise FourfoldError(f"min ({gate.min:g}) is above max ({gate.max:g}), so nothing could pass.")
    for metric in gate.metrics:
        low, high = metric.range
        for name, bound in (("min", gate.min), ("max", gate.max)):
            if bound is not None and not low <= bound <= high:
                raise FourfoldError(f"{metric.name} runs from {low:g} to {high:g}, so {name} cannot be {bound:g}.")
        if gate.max_drop is not None:
            check_drop(metric, gate.max_drop, "max_drop")


def _check_key(key: str, keys: Sequence[str] | None) -> None:
    # A key that is cut or computed gets its name from the log, so such keys are checked when the gate is judged.
    if keys is None or any(mark in key for mark in ':="'):
        return
    held = [PERIOD, *(item for text in keys for item in (text, *split_list(text)))]
    stems = [text.partition("=")[0].partition(":")[0].strip(' "').casefold() for text in held]
    if not any(
        key.casefold() == stem or (key.casefold().startswith(f"{stem}_") and ":" in text)
        for stem, text in zip(stems, held, strict=True)
    ):
        guess = did_you_mean(key, held)
        raise FourfoldError(
            f"the job has no key {key!r}. {guess}Add it to the job's by, or use {listing(dict.fromkeys(held))}."
        )


def _described(gate: Gate, table: Mapping[str, Any]) -> str:
    limits = [f"{name} {table[name]}" for name in (*_LIMITS, *_GUARDS) if name in table]
    words = [",".join(metric.name for metric in gate.metrics), ", ".join(limits)]
    words += [f"against {gate.question.baseline}"] if gate.question else []
    words += [f"by {','.join(gate.by)}"] * bool(gate.by) + [f"where {gate.where}"] * bool(gate.where)
    return " ".join(filter(None, words))
