"""`init`: look at a log and write a job file that runs."""

import json
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from fourfold.analysis.evaluate import checked_measures
from fourfold.analysis.load_counts import Tallied
from fourfold.analysis.report.key_roles import suggested_keys
from fourfold.atomic import whole_file
from fourfold.binding.keys import parse_key
from fourfold.binding.resolver import named_sql
from fourfold.counts.spec import Needs, Recipe
from fourfold.engines.label_join import check_label_options, time_columns
from fourfold.engines.plan import Plan
from fourfold.engines.scan import count
from fourfold.errors import FourfoldError, listing, nearest
from fourfold.formulas.catalogue import DEFAULT_METRICS, measures_of
from fourfold.ingest.count_files import expect_columns
from fourfold.ingest.store_spec import check_metrics, recipe_for
from fourfold.inputs.file_systems.local import is_url
from fourfold.inputs.files import LogFile, find_files
from fourfold.inputs.log import Log
from fourfold.inputs.opening import NoRowsError, open_files, paths_of
from fourfold.jobs.job_file import job_of
from fourfold.notes import collected_notes
from fourfold.options.settings import Settings, checked, split_list
from fourfold.options.table import EvaluateOptions
from fourfold.store import is_store

# Names of times that are not when a prediction was made.
_OTHER_TIME = re.compile(r"label|birth|signup|expir|updat|ingest|load|resolv|report", re.IGNORECASE)

_TEMPLATE = """\
# A Fourfold job. `fourfold run {name}` counts what is new in the log into the store, and judges the gates.
# Paths are relative to this file.

log = {log}
store = {store}

# What is counted. Changing any of these later needs `fourfold run --rebuild`, while the log is still there.
period = {period}  # or :hour, :week, :month. In the store it is the key `period`.
by = {by}  # The store can slice by these, and no others.
{counted}

# What is shown. These can change at any time.
metrics = {metrics}
{shown}# report = "report.html"
# prometheus = "fourfold.prom"  # for the node exporter

# Gates judge the latest period that is over. A failure makes the run exit 1.
# lag = "2d"  # wait this much longer, for late rows
# strict = true  # an undecided check fails too

# [[gate]]  # a worsening against the periods before
# metric = "f1"
{gate_by}# max_drop = 0.02
# baseline_periods = 7

# [[gate]]  # a fixed limit
# metric = "recall"
# min = 0.6

# [[gate]]  # guards on the data itself
# require_rows = 1000
# max_unlabelled = 0.2
# max_age = "2d"

{labels}
"""
_LABELS = """\
# [labels]  # for labels that arrive later, in their own files
# log = "labels/"
# id = "id"
# order_by = "labelled_at"  # the latest of an id's labels wins
# negative_after = "30d"  # where only positives are ever reported"""


def _toml(value: object) -> str:
    """JSON's strings, lists and booleans are TOML's too, but for one control character."""
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _lines(keys: Mapping[str, Any]) -> list[str]:
    return [f"{name} = {_toml(value)}" for name, value in keys.items()]


def _from(folder: str, path: str | os.PathLike[str]) -> str:
    """A path as the job file will say it."""
    text = os.fspath(path)
    if is_url(text) or os.path.isabs(text) or text.startswith("~"):
        return text
    return os.path.relpath(text, folder or ".").replace(os.sep, "/") + "/" * os.path.isdir(text)


def _period(log: Log) -> str:
    """The likeliest time of a prediction: the first time column, else a partition that is a date."""
    shard = log.shards[0]
    if times := time_columns(log, shard):
        return f"{min(times, key=lambda name: bool(_OTHER_TIME.search(name)))}:day"
    if {"year", "month", "day"} <= set(shard.columns):
        return "date=CAST(year || '-' || month || '-' || day AS DATE):day"
    raise FourfoldError(
        f"A job needs a period, and none of the log's columns ({listing(log.names)}) is a date or a time. Name it with "
        "--period, such as --period 'day=to_timestamp(seconds):day', or put the files in folders like day=2026-11-01."
    )


def _sample(files: list[LogFile]) -> list[LogFile]:
    return files[-1:] + files[:-1][:1]


def _keys(log: Log, period: str) -> list[str]:
    keys = [parse_key(text, log) for text in suggested_keys(log)]
    parts = ("year", "month", "day") if "=" in period else ()
    return [key.spelling for key in keys if not key.period and key.name not in (*parts, "period")]


def _counted(recipe: Recipe, given: Mapping[str, Any]) -> dict[str, Any]:
    """The columns that were found, spelled out so that the job says what it counts."""
    found: dict[str, Any] = {"label": recipe.label}
    if recipe.prediction:
        found["prediction"] = recipe.prediction
    if recipe.scores:
        found["score"] = list(recipe.scores) if recipe.classes else recipe.scores[0]
    if recipe.decider == "threshold":
        found["threshold"] = recipe.cut
    return found | {name: value for name, value in given.items() if name not in found}


def _label_table(given: Mapping[str, Any], folder: str) -> dict[str, Any]:
    if "labels" not in given:
        return {}
    if not (paths := paths_of(given["labels"])):
        raise FourfoldError("A job's labels must be files: give a folder, a glob, a file or an s3:// URL.")
    places = [_from(folder, path) for path in paths]
    keys = {name: given[name] for name in ("id", "order_by", "negative_after") if name in given}
    return {"log": places[0] if len(places) == 1 else places} | keys


def init(
    log: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = "job.toml",
    *,
    store: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Unpack[EvaluateOptions],
) -> str:
    """Write a commented job file for a log, and return its text. With `output=None` nothing is written.

    The period and the keys are chosen from the log unless `period` and `by` name them.
    """
    settings, path = checked(options, EvaluateOptions), Path(output or "job.toml")
    if not isinstance(log, str | os.PathLike) or is_store(log) or os.fspath(log) == "-":
        raise FourfoldError("A job's log must be files: give a folder, a glob, a file or an s3:// URL.")
    if output is not None and path.exists() and not force:
        raise FourfoldError(f"{path} already exists. Name another with --output, or overwrite it with --force.")
    check_label_options(settings)
    if not (files := find_files([os.fspath(log)])):
        raise NoRowsError(f"The log is empty: {os.fspath(log)} holds no data files, so there is nothing to look at.")
    if path.exists() and any(not is_url(file.path) and path.samefile(file.path) for file in files):
        raise FourfoldError(f"{path} is the log itself. Write the job to another file.")
    folder = os.path.dirname(path)
    place = _from(folder, store) if store else "store/" if path.stem == "job" else f"{path.stem}-store/"
    head = {"log": _from(folder, log), "store": place}
    with open_files(_sample(files), settings, keep=lambda _: True) as opened, collected_notes(pass_on=False):
        text = _job_text(opened, settings, dict(options), head, path)
    job_of(tomllib.loads(text), path)
    if output is not None:
        with whole_file(path) as file:
            file.write(text.encode())
    return text


def _job_text(log: Log, settings: Settings, options: Mapping[str, Any], head: Mapping[str, str], path: Path) -> str:
    head = {**head, "period": settings.period or _period(log)}
    by = [key for text in settings.by for key in ([text] if text in log.names else split_list(text))]
    by = by if options.get("by") is not None else _keys(log, head["period"])
    given = {name: getattr(settings, name) for name, value in options.items() if value is not None}
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    given = {name: value for name, value in given.items() if name not in ("by", "period") and value is not None}
    if "threshold_table" in given:
        given["threshold_table"] = _from(os.path.dirname(path), given["threshold_table"])
    labels = _label_table(given, os.path.dirname(path))
    given = {name: value for name, value in given.items() if name not in ("labels", "as_of", *labels)}
    job = job_of({**head, **given, "by": by} | ({"labels": labels} if labels else {}), path)
    if labels:
        expect_columns(log, [settings.label or "label"])
    elif named_sql(label := settings.label or "label") is None and not log.has(label):
        raise FourfoldError(
            f"The log has no column {label!r}. Name the truth with --label or, if it arrives in files of its own, give "
            f"--labels PATH --id COL. {nearest(label, log.names, 'columns')}"
        )
    # A trial on the sample, so that a job which would be refused is never written.
    log.settings = job.settings
    recipe = recipe_for(job, log)
    check_metrics(job, recipe)
    tally = count(Plan(log, Needs(), replace(recipe, keys=recipe.keys[:1], digits=0, bands=0)))
    checked_measures(Tallied(tally, job.settings, {}), measures_of(Settings(average=settings.average)))
    metrics = given.pop("metrics", list(DEFAULT_METRICS))
    shown = {name: given.pop(name) for name in ("beta", "ci", "zero_division", "engine") if name in given}
    counted = _lines(_counted(recipe, given))
    counted += ['# where = "amount > 0"'] * ("where" not in given)
    counted += ['# timezone = "Europe/Madrid"  # where days begin; the default is UTC'] * ("timezone" not in given)
    return _TEMPLATE.format(
        name=_toml(path.name)[1:-1],
        **{name: _toml(value) for name, value in head.items()},
        by=_toml(by),
        counted="\n".join(counted),
        metrics=_toml(metrics),
        shown="".join(f"{name} = {_toml(value)}\n" for name, value in shown.items()),
        gate_by=f"# by = {_toml(list(recipe.key_names[1:][-2:][:1]))}\n" * bool(by),
        labels="\n".join(["[labels]", *_lines(labels)]) if labels else _LABELS,
    )
