"""The job file, read and checked in full before any work starts."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, cast

from fourfold.analysis.gates.gate_options import Gate, parse_gates
from fourfold.binding.keys import PERIODS
from fourfold.binding.periods import Length
from fourfold.engines.label_join import check_label_options
from fourfold.errors import FourfoldError, first_line, nearest
from fourfold.formulas.catalogue import measures_of
from fourfold.inputs.file_systems.local import is_url
from fourfold.options.settings import Settings, checked, duration, flag
from fourfold.options.table import GROUPS, EvaluateOptions

_TEXT, _TEXTS, _NUMBER, _WHOLE, _SWITCH = (
    "text in quotes",
    "text or a list of texts",
    "a number",
    "a whole number",
    "true or false",
)
_CLASSES, _NUMBERS, _ANY = "a value or a list of values", "a number or a list of numbers", "text or a number"
# The types that each kind of value may have, and whether it may be a list of them.
_FITS: Mapping[str, tuple[tuple[type, ...], bool]] = {
    _TEXT: ((str,), False),
    _TEXTS: ((str,), True),
    _NUMBER: ((int, float), False),
    _NUMBERS: ((int, float), True),
    _WHOLE: ((int,), False),
    _SWITCH: ((bool,), False),
    _CLASSES: ((str, int, float, bool), True),
    _ANY: ((str, int), False),
}
_READS = {str: _TEXT, list: _TEXTS, float: _NUMBER, int: _WHOLE, bool: _SWITCH}
_SHARED = {
    name: _READS[annotation.__metadata__[0].reads]
    for group in GROUPS
    for name, annotation in group.__annotations__.items()
    if name in EvaluateOptions.__annotations__ and name not in ("labels", "id", "order_by", "as_of")
} | {"positive": _CLASSES, "negative": _CLASSES, "beta": _NUMBERS, "zero_division": _ANY, "memory": _ANY}
_OWN = {"log": _TEXTS, "store": _TEXT, "report": _TEXT, "prometheus": _TEXT, "strict": _SWITCH, "lag": _TEXT}
_LABELS = {"log": _TEXTS} | dict.fromkeys(("id", "label", "order_by", "negative_after"), _TEXT)
_EXAMPLES = {"log": '"logs/"', "store": '"store/"', "period": '"ts:day"', "id": '"id"'}


@dataclass(frozen=True)
class Job:
    """Paths have been joined to the job file's folder. `options` are the shared ones, as the file gave them."""

    path: Path
    log: tuple[str, ...]
    store: Path
    settings: Settings
    options: Mapping[str, Any]
    label_log: tuple[str, ...] = ()
    has_relative_logs: bool = True
    gate_tables: tuple[Mapping[str, Any], ...] = ()
    gates: tuple[Gate, ...] = ()
    strict: bool = False
    lag: timedelta = timedelta(0)
    report: Path | None = None
    prometheus: Path | None = None

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def length(self) -> Length:
        """How long the periods are, which is wanted before any of the log has been opened."""
        source, _, cut = str(self.settings.period).rpartition(":")
        return cast(Length, cut.strip().lower()) if source and cut.strip().lower() in PERIODS else "day"


def read_job(path: str | os.PathLike[str], as_of: date | None = None) -> Job:
    path = Path(path).expanduser()
    text = _text(path)
    try:
        return job_of(tomllib.loads(text), path, as_of)
    except tomllib.TOMLDecodeError as error:
        raise FourfoldError(f"{path} is not valid TOML: {first_line(error)}.{_hint(text, error)}") from None
    except FourfoldError as error:
        raise FourfoldError(f"{path}: {error}") from None


def _text(path: Path) -> str:
    """The file's text, also as Windows editors save it."""
    try:
        raw = path.read_bytes()
        return (
            raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            .replace("\r\n", "\n")
            .replace("\r", "\n")
        )
    except OSError as error:
        raise FourfoldError(f"Cannot read the job {path}: {error.strerror}. `fourfold init LOG` writes one.") from None
    except UnicodeError:
        raise FourfoldError(f"The job {path} is not UTF-8 text. Save it as UTF-8.") from None


def _hint(text: str, error: Exception) -> str:
    found = re.search(r"line (\d+)", str(error))
    line = found and [*text.split("\n"), ""][int(found[1]) - 1].strip()
    if not line:
        return ""
    advice = "Write it as key = value, with text in straight double quotes."
    if "\\" in line:
        advice = "Write a path with / or in single quotes."
    elif "overwrite" in str(error) or "twice" in str(error):
        advice = "Give each key once, and start each gate with [[gate]]."
    return f" The line reads {line!r:.120}. {advice}"


def job_of(given: Mapping[str, Any], path: Path, as_of: date | None = None) -> Job:
    labels, gates = given.get("labels", {}), given.get("gate", [])
    if not isinstance(labels, dict):
        raise FourfoldError("labels takes a table. Write [labels], and under it log and id.")
    if not isinstance(gates, list) or not all(isinstance(gate, dict) for gate in gates):
        raise FourfoldError("gate takes tables. Start each one with [[gate]], in double brackets.")
    top = {name: value for name, value in given.items() if name not in ("labels", "gate")}
    _check_table(top, _OWN | _SHARED, ("log", "store", "period"), "")
    if "labels" in given:
        _check_table(labels, _LABELS, ("log", "id"), " in [labels]")
    for name in sorted(labels.keys() & top.keys() - {"log"}):
        if labels[name] != top[name]:
            raise FourfoldError(f"{name} is given twice, at the top and in [labels]. Keep one.")
    if "negative_after" in top and not labels:
        raise FourfoldError("negative_after goes with [labels], which names the files that hold the labels.")

    def place(text: str) -> str:
        return text if is_url(text) else os.path.join(os.path.dirname(path), os.path.expanduser(text))

    def local(name: str) -> Path | None:
        if name in top and is_url(top[name]):
            raise FourfoldError(f"The {name} cannot be on object storage yet. Give a local path, not {top[name]}.")
        return Path(place(top[name])) if name in top else None

    options = {name: value for name, value in top.items() if name in _SHARED}
    options |= {name: value for name, value in labels.items() if name != "log"}
    if "threshold_table" in options:
        options["threshold_table"] = place(options["threshold_table"])
    label_log = tuple(map(place, _listed(labels.get("log", []))))
    try:
        settings = checked(options | {"labels": label_log or None}, EvaluateOptions)
        measures_of(settings)
        check_label_options(settings)
    except FourfoldError as error:
        raise FourfoldError(_as_keys(str(error))) from None
    if settings.master and settings.engine == "auto":
        settings = replace(settings, engine="spark")
    return Job(
        path=path,
        log=tuple(map(place, _listed(top["log"]))),
        store=local("store") or Path(),
        settings=replace(settings, as_of=as_of),
        options=options,
        label_log=label_log,
        has_relative_logs=not any(os.path.isabs(os.path.expanduser(text)) for text in _listed(top["log"])),
        gate_tables=tuple(gates),
        gates=parse_gates(gates),
        strict=top.get("strict", False),
        lag=duration("lag", top.get("lag", "0d")),
        report=local("report"),
        prometheus=local("prometheus"),
    )


def _listed(value: str | list[str]) -> list[str]:
    return value if isinstance(value, list) else [value]


def _check_table(table: Mapping[str, Any], kinds: Mapping[str, str], needed: tuple[str, ...], where: str) -> None:
    for name, value in table.items():
        if name not in kinds:
            if where and name in _OWN | _SHARED:
                raise FourfoldError(f"There is no key {name!r}{where}. Move it above the first [table].")
            if name in _LABELS:
                raise FourfoldError(f"The key {name!r} belongs under [labels].")
            valid = [*kinds, *([] if where else ["labels", "gate"])]
            raise FourfoldError(f"There is no key {name!r}{where}. {nearest(name, valid, 'keys')}")
        types, is_many = _FITS[kinds[name]]
        items = value if is_many and isinstance(value, list) else [value]
        if any(type(item) not in types or item == "" for item in items) or (name == "log" and not items):
            raise FourfoldError(f"The key {name!r}{where} takes {kinds[name]}, not {value!r:.100}.")
    for name in needed:
        if name not in table:
            raise FourfoldError(f"The key {name!r}{where} is missing. Add a line such as {name} = {_EXAMPLES[name]}.")


def _flags() -> dict[str, str]:
    return {flag(name): name for name in (*_SHARED, "id", "order_by")}


def _as_keys(message: str) -> str:
    return re.sub(r"--[a-z-]+", lambda found: _flags().get(found[0], found[0]), message)


def in_job_terms(message: str, job: Job) -> str:
    """An error that names options, with a sentence on where a job takes them."""
    # `run` has a --period of its own.
    named = [found for found in re.findall(r"--[a-z-]+", message) if found in _flags() and found != "--period"]
    keys = [f"{option} is the key {_flags()[option]}" for option in dict.fromkeys(named)]
    return f"{message} In {job.path}, {' and '.join(keys)}." if keys else message
