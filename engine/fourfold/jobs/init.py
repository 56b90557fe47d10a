"""Drafting a job file: look at a sample of a log, choose a period and keys, and try the job on that sample."""

import os
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fourfold.analysis.load_counts import SlicedCounts
from fourfold.analysis.log_times import DATE_PARTS, list_likely_times
from fourfold.analysis.report.key_roles import suggest_keys
from fourfold.analysis.tally_checks import check_metrics_against_counts
from fourfold.binding.count_columns import check_is_not_counts
from fourfold.binding.database_tables import locate_tables
from fourfold.binding.decision import FixedThreshold, PredictionColumn
from fourfold.binding.open_log import open_files, open_log
from fourfold.binding.task import get_average
from fourfold.counts.spec import CountSpec, RequiredStats, allow_missing_label
from fourfold.counts.tally import Counts
from fourfold.engines.label_rows import list_label_columns, to_label_settings
from fourfold.engines.plan import ScanPlan
from fourfold.engines.scan import count_log
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import parse_metrics
from fourfold.front_end import format_command, format_option, format_options
from fourfold.ingest.store_spec import bind_store_spec
from fourfold.inputs.column_filter import ALL_COLUMNS
from fourfold.inputs.databases.location import is_postgres_address, strip_file_scheme, strip_quotes
from fourfold.inputs.databases.postgres_address import remove_password
from fourfold.inputs.databases.table import DatabaseTable
from fourfold.inputs.file_systems.base import is_url
from fourfold.inputs.files import STANDARD_INPUT, LogFile, find_files
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError, get_paths
from fourfold.inputs.tables.history import has_commits
from fourfold.jobs.init_gates import draft_gates
from fourfold.jobs.job_checks import REPORT_ONLY_KEYS, check_job_against_spec
from fourfold.jobs.job_database import choose_default_lookback
from fourfold.jobs.job_file import Job, escape_variables, format_toml_value, last_in_job_error, parse_job
from fourfold.notes import note, suppress_messages
from fourfold.options.checks import format_duration
from fourfold.options.keys import KeyText, parse_key, split_columns, split_named_sql
from fourfold.options.settings import DEFAULT_SETTINGS, LABEL_OPTIONS, Settings, check_label_options, parse_options
from fourfold.options.table import DEFAULT_METRICS, OneModelOptions, PathLike
from fourfold.phrases import describe_choices, format_values
from fourfold.store.reader import is_store

# A table is looked at by its first rows, so many at most.
_SAMPLE_ROWS = 200_000
# The options that go under "What is shown".
_SHOWN_OPTIONS = ("beta", "zero_division", "cluster", "engine", *REPORT_ONLY_KEYS)

_TEMPLATE = """\
# A Fourfold job. `fourfold run {file_name}` counts what is new in the log into the store, and judges the gates.
# Paths are relative to this file, and ${{NAME}} in one reads the environment.

name = {name}  # in Prometheus and in messages
log = {log}
store = {store}
{table_keys}
# What is counted. Changing any of these later needs `fourfold run --rebuild`, while the log is still there.
period = {period}  # or :hour, :week, :month. In the store it is the key `period`.
by = {by}  # The store can slice by these, and no others.
{counted}

# What is shown. These can change at any time.
metrics = {metrics}
{shown}# report = "report.html"
# export = "metrics.parquet"  # every period's metrics, for a dashboard
# prometheus = "fourfold.prom"  # for the node exporter

# Gates judge each period once it is over. A failure makes the run exit 1, unless its gate has severity = "warn".
# `fourfold run {file_name} --backtest 60d` shows what they would have said.
# lag = "2d"  # wait this much longer, for late rows; add as much to max_age
# strict = true  # an undecided check fails too

{gates}

# [notify]  # post to Slack, or its like, when something starts or stops failing
# webhook_env = "FOURFOLD_WEBHOOK"  # the environment variable that holds the URL

{labels}
"""
_DELETES_EXAMPLE = """\
# deletes = "correction"  # the store always equals the table. With "retention", deleted files stay as history
"""
_DATABASE_KEYS = """\
table = {table}
lookback = {lookback}  # Each run counts these periods again. The table must keep its rows for longer.
"""
_LABELS_EXAMPLE = """\
# [labels]  # for labels that arrive later, in their own files
# log = "labels/"
# id = "id"
# order_by = "labelled_at"  # the latest of an id's labels wins
# negative_after = "30d"  # where only positives are ever reported
# negative_where = "NOT blocked"  # the rows that could have been reported"""


def draft_job(log: object, job_path: Path, store: PathLike | None, options: Mapping[str, Any]) -> str:
    """The text of a job file for a log. Its paths are relative to `job_path`, and `options` are those of `init`."""
    settings = parse_options(options, OneModelOptions)
    if settings.last is not None:
        raise last_in_job_error()
    table, settings = locate_tables(log, settings)
    database_table = table if isinstance(table, DatabaseTable) else None
    path = _check_log_is_path(log, is_database=database_table is not None)
    check_label_options(settings)
    if settings.as_of is not None:
        note(f"{format_option('as_of')} is no key of a job, so it is left out. Give it to {format_command('run')}.")

    opened = _open_sample(path, database_table, settings, job_path)
    with opened.log as sample, suppress_messages():
        check_is_not_counts(sample)
        period = settings.period.text if settings.period else _choose_period(sample)
        document = {
            "name": _choose_name(job_path),
            "log": _format_path(path, job_path),
            "store": _format_path(store, job_path) if store else _name_default_store(job_path),
            "period": period,
            "by": _choose_keys(sample, period),
            **_convert_options(settings, options, job_path),
            **opened.database_keys,
        }
        job = parse_job(document, job_path, settings.as_of)
        has_labels = job.needs_label or job.has_late_labels or sample.has_column(settings.label) or settings.from_counts
        spec, counts = _try_job(job, sample)
        gates = draft_gates(job, spec, counts, has_labels=has_labels)

    text = _fill_template(
        document, spec, gates, job_path, has_labels=has_labels, is_delta_or_iceberg=opened.is_delta_or_iceberg
    )
    parse_job(tomllib.loads(text), job_path)
    if is_postgres_address(path) and remove_password(path) != path.strip():
        note("The job file holds no password. Give it to each run in PGPASSWORD or ~/.pgpass.")
    return text


def _check_log_is_path(log: object, *, is_database: bool) -> str:
    """Refuse a log that a job could not read again each night. Returns its path or URL."""
    if isinstance(log, str | os.PathLike) and os.fspath(log) != STANDARD_INPUT and (is_database or not is_store(log)):
        return os.fspath(log)
    raise FourfoldError(
        "A job's log must be files or a database: give a folder, a glob, a file or a URL.", option="log"
    )


class _Sample(NamedTuple):
    """Some of a log's rows, and what a job needs to say of where they are from.

    Attributes:
        database_keys: For a database, the job's `table` and `lookback`.
        is_delta_or_iceberg: Whether the files are such a table's, so that the job may want `deletes`.
    """

    log: Log
    database_keys: Mapping[str, str]
    is_delta_or_iceberg: bool


def _open_sample(path: str, table: DatabaseTable | None, settings: Settings, job_path: Path) -> _Sample:
    if table is None:
        files = _sample_files(path, job_path, takes_all=settings.from_counts)
        return _Sample(open_files(files, settings, ALL_COLUMNS), {}, any(has_commits(file.table) for file in files))
    if job_path.exists() and os.path.isfile(path) and job_path.samefile(path):
        raise _job_is_log_error(job_path)
    keys = _draft_table_keys(table, settings)
    return _Sample(_sample_table(table, settings), keys, is_delta_or_iceberg=False)


def _sample_files(log: str, job_path: Path, *, takes_all: bool) -> list[LogFile]:
    """The last file by name, which is likely the newest, and the first."""
    files = find_files([log])
    if not files:
        message = f"The log is empty: {log} holds no data files, so there is nothing to look at."
        raise NoRowsError(message, option="log", file=log)
    if job_path.exists() and any(not is_url(file.path) and job_path.samefile(file.path) for file in files):
        raise _job_is_log_error(job_path)
    return [files[-1], files[0]] if len(files) > 1 and not takes_all else files


def _job_is_log_error(job_path: Path) -> FourfoldError:
    message = f"{job_path} is the log itself. Write the job to another file."
    return FourfoldError(message, option="output", file=str(job_path))


def _draft_table_keys(table: DatabaseTable, settings: Settings) -> dict[str, str]:
    keys = {"table": table.name or table.find_name(settings).text}
    return keys if settings.from_counts else {**keys, "lookback": format_duration(choose_default_lookback(settings))}


def _sample_table(table: DatabaseTable, settings: Settings) -> Log:
    max_rows = None if settings.from_counts else _SAMPLE_ROWS  # Totals show only beside all their parts.
    return open_log(replace(table, max_rows=max_rows).as_copy(), settings, ALL_COLUMNS)


def _choose_name(job_path: Path) -> str:
    """The file's name, or its folder's, since a host's jobs may all be in files called job.toml."""
    folder = Path(os.path.abspath(job_path)).parent.name
    name = folder if job_path.stem == "job" and folder else job_path.stem
    return name.encode(errors="replace").decode()


def _name_default_store(job_path: Path) -> str:
    return "store/" if job_path.stem == "job" else f"{job_path.stem}-store/"


def _choose_period(log: Log) -> str:
    """The likeliest time of a prediction: the first time column, or else partitions that make a date."""
    if times := list_likely_times(log):
        return times[0].text
    raise FourfoldError(
        f"A job needs a period, and none of the log's columns ({format_values(log.column_names)}) is a date or a time. "
        f"Name it with {format_option('period')}, such as {format_option('period', 'day=to_timestamp(seconds):day')}, "
        "or put the files in folders like day=2026-11-01.",
        option="period",
    )


def _choose_keys(log: Log, period: str) -> list[str]:
    """The keys that were given or else those that a report would choose, without the ones that repeat the period."""
    if "by" in log.settings.given:
        return split_columns([key.text for key in log.settings.by], log)
    excluded = {"period"}
    if parse_key(KeyText(period, "period"), log).is_sql:
        excluded.update(DATE_PARTS)
    return [key.text for key in suggest_keys(log) if not key.period and key.name not in excluded]


def _convert_options(settings: Settings, options: Mapping[str, Any], job_path: Path) -> dict[str, Any]:
    """The options that were given, but for the period and the keys, as a job file holds them."""
    keys: dict[str, Any] = {}
    for name in options:
        value = getattr(settings, name)
        if name in settings.given and value is not None and name not in ("by", "period", "as_of"):
            keys[name] = list(value) if isinstance(value, tuple) else value
    if "negative_after" in keys:
        keys["negative_after"] = options["negative_after"]  # As text, and not the parsed duration.
    if "threshold_table" in keys:
        keys["threshold_table"] = _format_path(keys["threshold_table"], job_path)
    if settings.labels is not None:
        label_table = {"log": _format_label_paths(options["labels"], job_path)} if "labels" in keys else {}
        if isinstance(settings.labels, DatabaseTable):
            label_table["table"] = keys.pop("label_table", None) or settings.labels.find_name(settings).text
        for name in LABEL_OPTIONS:
            if name in keys:
                label_table[name] = keys.pop(name)
        keys["labels"] = label_table
    return keys


def _format_label_paths(labels: object, job_path: Path) -> str | list[str]:
    paths = get_paths(labels)
    if not paths:
        message = "A job's labels must be files: give a folder, a glob, a file or an s3:// URL."
        raise FourfoldError(message, option="labels")
    texts = [_format_path(path, job_path) for path in paths]
    return texts[0] if len(texts) == 1 else texts


def _format_path(path: PathLike, job_path: Path) -> str:
    """A path as the job file says it: from that file's folder, unless it is absolute."""
    text = strip_file_scheme(os.fspath(path))
    if is_postgres_address(text):
        return escape_variables(remove_password(strip_quotes(text)))
    if is_url(text) or os.path.isabs(text) or text.startswith("~"):
        return escape_variables(text)
    relative = os.path.relpath(text, job_path.parent).replace(os.sep, "/")
    return escape_variables(f"{relative}/" if os.path.isdir(text) else relative)


def _try_job(job: Job, sample: Log) -> tuple[CountSpec, Counts | None]:
    """Count the sample by period as the job would, which raises what `run` would.

    Returns what the job counts, and those counts unless they need the label files.
    """
    settings = job.settings
    log = sample.with_settings(settings)
    if job.has_late_labels:
        label_columns = _sample_label_columns(job, log)
        log = log.with_expected_columns([settings.label, *label_columns])
        if label_columns:  # A weight or a filter may need them, and only a run joins them.
            spec = bind_store_spec(log)
            check_job_against_spec(job, spec)
            return spec, None
    elif not job.needs_label or settings.from_counts:
        log = allow_missing_label(log)
    elif split_named_sql(settings.label) is None and not log.has_column(settings.label):
        raise FourfoldError(
            f"The log has no column {settings.label!r}. Name the truth with {format_option('label')} or, if it arrives "
            f"in files of its own, give {format_options(labels='PATH', id='COL')}. For a job with no labels, give "
            f"{format_option('metrics', 'flag_rate,coverage')}. "
            f"{describe_choices(settings.label, log.column_names, 'columns')}",
            option="label",
            value=settings.label,
        )
    spec = bind_store_spec(log)
    check_job_against_spec(job, spec)

    # A table of counts may have no grouping with all of the job's keys.
    keys = spec.keys if spec.from_counts else spec.keys[:1]
    cells_by_period = replace(spec, keys=keys, score_digits=0, calibration_bins=0)
    counts = count_log(ScanPlan(log, RequiredStats(), cells_by_period))
    default_metrics = parse_metrics(replace(DEFAULT_SETTINGS, average=get_average(spec.task)))
    check_metrics_against_counts(SlicedCounts(counts, settings, {}), default_metrics)
    return spec, counts


def _sample_label_columns(job: Job, log: Log) -> list[str]:
    """The columns that the job would take from its label files. There may be none of those files yet."""
    with suppress(FourfoldError), _sample_labels(job) as labels:
        return list_label_columns(labels, job.settings, log.column_names)
    return []


def _sample_labels(job: Job) -> Log:
    settings = to_label_settings(job.settings)
    if isinstance(job.settings.labels, DatabaseTable):
        return _sample_table(job.settings.labels, settings)
    return open_files(find_files(job.label_paths)[-1:], settings, ALL_COLUMNS)


def _fill_template(
    document: Mapping[str, Any],
    spec: CountSpec,
    gates: str,
    job_path: Path,
    *,
    has_labels: bool,
    is_delta_or_iceberg: bool,
) -> str:
    keys = dict(document)
    head = {name: format_toml_value(keys.pop(name)) for name in ("name", "log", "store", "period", "by")}
    table_keys = _DELETES_EXAMPLE if is_delta_or_iceberg else ""
    if "table" in keys:
        table_keys = _format_database_keys(keys.pop("table"), keys.pop("lookback", None))
    metrics = keys.pop("metrics", DEFAULT_METRICS)
    label_table = keys.pop("labels", None)
    shown = {name: keys.pop(name) for name in _SHOWN_OPTIONS if name in keys}

    found = _list_found_columns(spec)
    if not has_labels:
        del found["label"]  # A column that the job names must be there.
    counted_lines = _format_lines(found | {name: value for name, value in keys.items() if name not in found})
    if "where" not in keys and not spec.from_counts:
        counted_lines.append('# where = "amount > 0"')
    if "timezone" not in keys:
        counted_lines.append('# timezone = "Europe/Madrid"  # where days begin; the default is UTC')

    labels = "" if spec.from_counts else _LABELS_EXAMPLE
    text = _TEMPLATE.format(
        file_name=format_toml_value(job_path.name)[1:-1],  # Escaped, but without the quotes.
        **head,
        table_keys=table_keys,
        counted="\n".join(counted_lines),
        metrics=format_toml_value(metrics),
        shown="".join(f"{line}\n" for line in _format_lines(shown)),
        gates=gates,
        labels="\n".join(["[labels]", *_format_lines(label_table)]) if label_table else labels,
    )
    return text.rstrip() + "\n"


def _format_database_keys(table: str, lookback: str | None) -> str:
    if lookback is None:
        return f"table = {format_toml_value(table)}  # Each run reads all of it again.\n"
    return _DATABASE_KEYS.format(table=format_toml_value(table), lookback=format_toml_value(lookback))


def _list_found_columns(spec: CountSpec) -> dict[str, Any]:
    """The columns and the threshold that were found, to spell out so that the job says what it counts."""
    if spec.from_counts:
        return {}
    found: dict[str, Any] = {"label": spec.label}
    if isinstance(spec.decision, PredictionColumn):
        found["prediction"] = spec.decision.column
    if spec.scores:
        found["score"] = spec.scores[0] if len(spec.scores) == 1 else spec.scores
    if isinstance(spec.decision, FixedThreshold):
        found["threshold"] = spec.decision.value
    return found


def _format_lines(keys: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {format_toml_value(value)}" for name, value in keys.items()]
