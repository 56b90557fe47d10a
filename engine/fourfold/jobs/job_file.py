"""The job file, which is read and checked in full before any work starts."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, cast, get_args

from fourfold.analysis.gates.gate import Gate
from fourfold.analysis.gates.gate_options import GATE_KEYS, parse_gates
from fourfold.binding.periods import get_period_unit
from fourfold.errors import FourfoldError, error_context
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_command, format_option, use_job_terms
from fourfold.ingest.request import DatabaseLog, Deletes
from fourfold.inputs.databases.location import is_postgres_address, strip_file_scheme
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.editor_text import decode_editor_text
from fourfold.inputs.file_systems.base import is_url
from fourfold.inputs.file_systems.s3_client import parse_s3_url
from fourfold.inputs.opening import infer_engine
from fourfold.jobs.job_database import parse_database
from fourfold.jobs.notify import Notifier, parse_notify
from fourfold.options.checks import one_of, parse_duration
from fourfold.options.keys import NO_COLUMNS, KeySpec, PeriodUnit, parse_key
from fourfold.options.settings import Settings, check_label_options, parse_options, several_models_error
from fourfold.options.table import OPTIONS, OneModelOptions, ValueType
from fourfold.output_files import DATA_FORMAT_BY_EXTENSION, get_extension, to_location
from fourfold.phrases import describe_choices, summarize_error
from fourfold.store.manifest import ClusterGrouping

# The keys at the top of a job file: its own, and the options of `evaluate` but for those of [labels] and of `run`.
TOP_KEYS: Mapping[str, ValueType] = {
    "name": ValueType.TEXT,
    "log": ValueType.TEXTS,
    "store": ValueType.TEXT,
    "report": ValueType.TEXT,
    "export": ValueType.TEXT,
    "prometheus": ValueType.TEXT,
    "strict": ValueType.BOOLEAN,
    "lag": ValueType.TEXT,
    "deletes": ValueType.TEXT,
    "lookback": ValueType.TEXT,
    **{
        name: option.value_type
        for name, option in OPTIONS.items()
        if name not in ("labels", "label_table", "id", "label_id", "order_by", "negative_where", "as_of", "models")
        and name != "last"
    },
}
LABEL_KEYS: Mapping[str, ValueType] = {
    "log": ValueType.TEXTS,
    "table": ValueType.TEXT,
    "id": ValueType.TEXTS,
    "label_id": ValueType.TEXTS,
    "label": ValueType.TEXT,
    "order_by": ValueType.TEXT,
    "negative_after": ValueType.TEXT,
    "negative_where": ValueType.TEXT,
}
# The options that messages name as keys of the job file.
JOB_KEYS = frozenset({*TOP_KEYS, *LABEL_KEYS, "labels"})


_TABLES = ("labels", "gate", "notify")
# In a path, ${NAME} is a variable of the environment, and $${NAME} is just that text with one dollar sign.
_VARIABLE = re.compile(r"\$(\$?)\{([^}]*)\}")
# For the keys that must be given.
_EXAMPLE_VALUES = {"log": '"logs/"', "store": '"store/"', "period": '"ts:day"', "id": '"id"'}


class Export(NamedTuple):
    """Where a job's table of metrics goes, and the format that its extension names."""

    location: Path | str
    format: str


@dataclass(frozen=True)
class Job:
    """A checked job file. Its paths have been joined to the file's folder. A URL is a `str`.

    Attributes:
        name: What Prometheus and messages call it.
        label_paths: Where the label files are, if labels arrive in files of their own.
        database: Where the log is a database's table. `log_paths` is then empty.
        has_relative_paths: Whether the file gives all of the log's paths from its own folder.
        top_keys: The keys at the top of the file, as it gave them.
        period_key: The key that dates a row, as far as it can be parsed before the log is open.
        gate_tables: The [[gate]] tables as the file gave them, to check again once the job's keys are known.
    """

    path: Path
    name: str
    log_paths: tuple[str, ...]
    label_paths: tuple[str, ...]
    database: DatabaseLog | None
    has_relative_paths: bool
    store: Path | str
    top_keys: Mapping[str, Any]
    settings: Settings
    period_key: KeySpec
    gate_tables: tuple[Mapping[str, Any], ...]
    gates: tuple[Gate, ...]
    strict: bool
    lag: timedelta
    deletes: Deletes | None
    report: Path | str | None
    export: Export | None
    prometheus: Path | None
    notifier: Notifier | None

    @property
    def period_unit(self) -> PeriodUnit:
        return get_period_unit(self.period_key)

    @property
    def has_late_labels(self) -> bool:
        """Whether its labels are in files or a table of their own."""
        return self.settings.labels is not None

    @property
    def label_needed_by(self) -> str | None:
        """What in the job needs labels, as a message names it, or None if nothing does."""
        for metric in parse_metrics(self.settings).metrics:
            if metric.needs_label:
                return f"{'the' if self.settings.metrics else 'the default'} metric {metric.name}"
        return next((f"the gate {gate.name!r}" for gate in self.gates if gate.needs_label), None)

    @property
    def cluster_groupings(self) -> list[ClusterGrouping]:
        """With `cluster`, what its gates need the units summed by."""
        groupings = [gate.cluster_grouping for gate in self.gates] if self.settings.cluster else []
        return [grouping for grouping in groupings if grouping is not None]

    @property
    def needs_label(self) -> bool:
        """Whether the log must have its label's column. One that the job names must be there in any case."""
        return self.label_needed_by is not None or "label" in self.settings.given


class JobFile:
    """A job file that has been read as TOML, but not yet checked."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if is_url(os.fspath(path)):
            raise FourfoldError("A job file is read from disk, and not from a URL. Copy it here first.", option="job")
        self._path = Path(path).expanduser()
        text = _read_text(self._path)
        try:
            self._document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            message = f"{self._path} is not valid TOML: {summarize_error(error)}. {_explain_toml_error(text, error)}"
            raise FourfoldError(message.strip(), file=str(self._path)) from None

    def parse(self, as_of: datetime | None = None) -> Job:
        """Check the job. `as_of` is the time to take for now."""
        with error_context(str(self._path), file=str(self._path)), use_job_terms(JOB_KEYS):
            return parse_job(self._document, self._path, as_of)

    # People are to be told of a faulty job too, so these give what they can whatever else is wrong with it.

    def find_notifier(self) -> Notifier | None:
        with suppress(FourfoldError):
            return _parse_notifier(self._document, self._path)
        return None

    def find_store(self) -> Path | str | None:
        return self.find_location("store")

    def find_location(self, key: str) -> Path | str | None:
        if isinstance(self._document.get(key), str):
            with suppress(FourfoldError):
                return _resolve_location(key, self._document, self._path)
        return None


def format_toml_value(value: object) -> str:
    """A value in TOML. JSON's strings, lists and booleans are TOML's too, but for one control character."""
    if isinstance(value, float):
        return repr(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def escape_variables(path: str) -> str:
    """A path as a job file must give it, so that no part of it is taken for a variable."""
    return _VARIABLE.sub(r"$\g<0>", path)


def _read_text(path: Path) -> str:
    try:
        text = decode_editor_text(path.read_bytes())
    except OSError as error:
        message = f"Cannot read the job {path}: {error.strerror}. {format_command('init')} writes one."
        raise FourfoldError(message, file=str(path)) from None
    except UnicodeError:
        raise FourfoldError(f"The job {path} is not UTF-8 text. Save it as UTF-8.", file=str(path)) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _explain_toml_error(text: str, error: tomllib.TOMLDecodeError) -> str:
    """Quote the line at fault, with advice. Before Python 3.14, tomllib gives its number only in the message."""
    message = str(error)
    line_number = re.search(r"line (\d+)", message)
    if line_number is None:
        return ""
    lines = [*text.split("\n"), ""]
    # A webhook's URL is a secret, even where it was pasted in by mistake. So is a database's password.
    line = re.sub(r"(://|password).+", r"\1…", lines[int(line_number[1]) - 1].strip())
    if not line:
        return ""
    if "\\" in line:
        advice = "Write a path with / or in single quotes."
    elif "overwrite" in message or "twice" in message:
        advice = "Give each key once, and start each gate with [[gate]]."
    else:
        advice = "Write it as key = value, with text in straight double quotes."
    return f"The line reads {line!r:.120}. {advice}"


def parse_job(document: Mapping[str, Any], path: Path, as_of: datetime | None = None) -> Job:
    """Check the TOML document of the job file at `path`."""
    top_keys = {name: value for name, value in document.items() if name not in _TABLES}
    label_keys = document.get("labels")
    gate_tables = document.get("gate", [])
    _check_structure(top_keys, label_keys, gate_tables)
    label_keys = label_keys or {}

    log_paths = _resolve_log_paths(top_keys, path)
    label_paths = _resolve_log_paths(label_keys, path)
    table_keys = {"table": top_keys.get("table"), "label_table": label_keys.get("table")}
    settings = _parse_settings({**top_keys, **label_keys, **table_keys}, label_paths, path)
    database, settings = parse_database(log_paths, top_keys.get("lookback"), settings)
    check_label_options(settings)
    assert settings.period is not None
    period_key = parse_key(settings.period, NO_COLUMNS)
    strict = top_keys.get("strict", False)
    return Job(
        path=path,
        name=_get_name(document, path),
        log_paths=() if database else log_paths,
        label_paths=() if isinstance(settings.labels, DatabaseTable) else label_paths,
        database=database,
        has_relative_paths=not any(os.path.isabs(_expand_path("log", text)) for text in _as_list(top_keys["log"])),
        store=_resolve_location("store", top_keys, path),
        top_keys=top_keys,
        settings=replace(settings, as_of=as_of),
        period_key=period_key,
        gate_tables=tuple(gate_tables),
        gates=parse_gates(gate_tables, unit=get_period_unit(period_key), strict=strict, metrics=settings.metrics),
        strict=strict,
        lag=parse_duration("lag", top_keys.get("lag", "0d")),
        deletes=_parse_deletes(top_keys),
        report=_resolve_location("report", top_keys, path) if "report" in top_keys else None,
        export=_parse_export(top_keys, path) if "export" in top_keys else None,
        prometheus=_resolve_prometheus_path(top_keys, path) if "prometheus" in top_keys else None,
        notifier=_parse_notifier(document, path),
    )


def _parse_deletes(top_keys: Mapping[str, Any]) -> Deletes | None:
    if "deletes" not in top_keys:
        return None
    return cast(Deletes, one_of(get_args(Deletes))("deletes", top_keys["deletes"]))


def _get_name(document: Mapping[str, Any], path: Path) -> str:
    return str(document.get("name", path.stem))


def _parse_notifier(document: Mapping[str, Any], path: Path) -> Notifier | None:
    if "notify" not in document:
        return None
    with use_job_terms(["on"]):
        return parse_notify(document["notify"], _get_name(document, path))


def _parse_settings(keys: Mapping[str, Any], label_paths: Sequence[str], job_path: Path) -> Settings:
    options = {name: value for name, value in keys.items() if name in OPTIONS}
    options["labels"] = label_paths or None
    if "threshold_table" in options:
        options["threshold_table"] = _resolve_path("threshold_table", options["threshold_table"], job_path)
    settings = parse_options(options, OneModelOptions)
    parse_metrics(settings)
    return infer_engine(settings) if settings.engine == "auto" else settings


def _expand_path(key: str, text: str) -> str:
    """Put in the environment's variables and the home folder."""

    def look_up(match: re.Match[str]) -> str:
        is_escaped, name = match.groups()
        if is_escaped:
            return match[0][1:]
        if not os.environ.get(name):  # Left empty, "${DATA}/logs" would name another folder.
            message = f"The key {key!r} reads the environment variable {name}, which is not set or is empty."
            raise FourfoldError(message, option=key, value=text)
        return os.environ[name]

    return os.path.expanduser(_VARIABLE.sub(look_up, text))


def _resolve_path(key: str, text: str, job_path: Path) -> str:
    path = strip_file_scheme(_expand_path(key, text))
    return path if is_url(path) or is_postgres_address(path) else os.path.join(os.path.dirname(job_path), path)


def _resolve_log_paths(keys: Mapping[str, Any], job_path: Path) -> tuple[str, ...]:
    """The paths of the key `log`, at the top of the job or under [labels]."""
    return tuple(_resolve_path("log", text, job_path) for text in _as_list(keys.get("log", [])))


def _resolve_location(key: str, keys: Mapping[str, Any], job_path: Path) -> Path | str:
    location = to_location(_resolve_path(key, keys[key], job_path))
    if isinstance(location, str):
        parse_s3_url(location, key)
    return location


def _parse_export(keys: Mapping[str, Any], job_path: Path) -> Export:
    location = _resolve_location("export", keys, job_path)
    format_name = DATA_FORMAT_BY_EXTENSION.get(get_extension(location))
    if format_name is None:
        raise FourfoldError(
            f"The key 'export' takes a file whose extension names its format, and {keys['export']!r} has none of "
            f"{', '.join(DATA_FORMAT_BY_EXTENSION)}.",
            option="export",
            value=keys["export"],
        )
    return Export(location, format_name)


def _resolve_prometheus_path(keys: Mapping[str, Any], job_path: Path) -> Path:
    path = _resolve_path("prometheus", keys["prometheus"], job_path)
    if is_url(path):
        raise FourfoldError(
            "The key 'prometheus' takes a local path, and not a URL, since the node exporter reads its files from "
            "disk. Name a file in the exporter's folder.",
            option="prometheus",
        )
    return Path(path)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _check_structure(top_keys: Mapping[str, Any], label_keys: object, gate_tables: object) -> None:
    """Check that each key is known, is in the right table and has a value of the right type."""
    if label_keys is not None and not isinstance(label_keys, dict):
        raise FourfoldError("labels takes a table. Write [labels], and under it log and id.", option="labels")
    if not isinstance(gate_tables, list) or not all(isinstance(table, dict) for table in gate_tables):
        raise FourfoldError("gate takes tables. Start each one with [[gate]], in double brackets.", option="gate")

    for name, value in top_keys.items():
        if name not in TOP_KEYS:
            raise _unknown_top_key_error(name)
        _check_value(name, value, TOP_KEYS[name])
    for table in gate_tables:
        for name in table:
            if name in TOP_KEYS and name not in GATE_KEYS:
                raise FourfoldError(f"{name!r} holds for the whole job. Move it above the first table.", option=name)
    _require_keys(top_keys, ("log", "store", "period"))

    if label_keys is not None:
        _check_label_keys(label_keys, top_keys)
    elif "negative_after" in top_keys:
        message = "negative_after goes with [labels], which names the files that hold the labels."
        raise FourfoldError(message, option="negative_after")


def _check_label_keys(label_keys: Mapping[str, Any], top_keys: Mapping[str, Any]) -> None:
    place = " in [labels]"
    for name, value in label_keys.items():
        if name not in LABEL_KEYS:
            is_misplaced = name in TOP_KEYS
            advice = "Move it above the first [table]." if is_misplaced else describe_choices(name, LABEL_KEYS, "keys")
            raise FourfoldError(f"There is no key {name!r}{place}. {advice}", option=name)
        _check_value(name, value, LABEL_KEYS[name], place)
    _require_keys(label_keys, ("id",) if "table" in label_keys else ("log", "id"), place)
    for name in sorted(label_keys.keys() & top_keys.keys()):
        if name not in ("log", "table") and label_keys[name] != top_keys[name]:
            raise FourfoldError(f"{name} is given twice, at the top and in [labels]. Keep one.", option=name)


def last_in_job_error() -> FourfoldError:
    return FourfoldError(
        f"A job keeps every period, so it takes no {format_option('last')}. Give that to a command that reads the "
        "store, such as evaluate or report. A gate pools periods with its key window.",
        option="last",
    )


def _unknown_top_key_error(name: str) -> FourfoldError:
    if name == "models":
        return several_models_error()
    if name == "last":
        return last_in_job_error()
    if name in LABEL_KEYS:
        return FourfoldError(f"The key {name!r} belongs under [labels].", option=name)
    choices = describe_choices(name, [*TOP_KEYS, *_TABLES], "keys")
    return FourfoldError(f"There is no key {name!r}. {choices}", option=name)


def _check_value(name: str, value: object, value_type: ValueType, place: str = "") -> None:
    items = _as_list(value) if value_type.allows_list else [value]
    # By exact type, since to Python a boolean is an integer.
    has_wrong_item = any(type(item) not in value_type.types or item == "" for item in items)
    if has_wrong_item or (name == "log" and not items):
        message = f"The key {name!r}{place} takes {value_type.description}, not {value!r:.100}."
        raise FourfoldError(message, option=name, value=value)


def _require_keys(table: Mapping[str, Any], names: Sequence[str], place: str = "") -> None:
    for name in names:
        if name not in table:
            message = f"The key {name!r}{place} is missing. Add a line such as {name} = {_EXAMPLE_VALUES[name]}."
            raise FourfoldError(message, option=name)
