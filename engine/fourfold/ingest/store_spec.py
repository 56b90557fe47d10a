"""What a job counts, and whether that is still what its store was counted with."""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fourfold.analysis.metric_query import check_measures
from fourfold.analysis.results import check_key_names
from fourfold.binding.keys import clash, parse_key
from fourfold.binding.labels import word
from fourfold.binding.periods import PERIOD
from fourfold.counts.spec import EVERYTHING, Needs, Recipe, recipe_of
from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import measures_of
from fourfold.inputs.log import Log
from fourfold.jobs.job_file import Job
from fourfold.options.settings import duration, split_list
from fourfold.store.manifest import Manifest
from fourfold.store.plain_counts import count_columns, has_many_classes

# Tallies keep labels as the log spelled them, so a rebuild can apply these to expired periods too.
READ_AFTERWARDS = frozenset({"positive", "negative", "negative_after"})
_DECIDING = ("prediction", "score", "threshold")


def needs_of_job(job: Job) -> Needs:
    if job.options.get("approximate") is False:
        return Needs(squares=True)
    return replace(EVERYTHING, bands=job.settings.bins) if "bins" in job.options else EVERYTHING


def definition_of(job: Job) -> dict[str, Any]:
    """Whatever in a job bears on its counts, spelled one way. Defaults are left out, so that keys can be added."""
    s = job.settings
    table = None
    if s.threshold_table is not None:
        table = s.threshold_table
        with contextlib.suppress(OSError):
            table = "contents " + hashlib.sha256(Path(table).read_bytes()).hexdigest()[:12]
    facts = {
        "period": str(s.period).removesuffix(":day"),
        "by": sorted({key for text in s.by for key in split_list(text)}),
        "where": s.where and s.where.strip(),
        "timezone": s.timezone != "UTC" and s.timezone,
        "label": s.label != "label" and s.label,
        "prediction": s.prediction,
        "score": [score for text in s.score for score in split_list(text)],
        "threshold": s.threshold is not None and repr(s.threshold),
        "threshold_column": s.threshold_column,
        "threshold_table": table,
        "positive": sorted(set(map(word, s.positive))),
        "negative": sorted(set(map(word, s.negative))),
        "weight": s.weight,
        "count": s.count,
        "average": s.average is not None and len(s.score) < 2 and "," not in "".join(s.score) and "given",
        "approximate": job.options.get("approximate") is False and "false",
        "score_digits": s.score_digits != 2 and s.score_digits,
        "bins": (bands := needs_of_job(job).bands) != EVERYTHING.bands and bands,
        "id": s.id,
        "order_by": s.order_by,
        "negative_after": s.negative_after and f"{duration('', s.negative_after).total_seconds() / 86400:g}d",
    }
    return {name: value for name, value in facts.items() if value}


def differences(job: Job, manifest: Manifest) -> dict[str, str]:
    """Each key by which the job would count otherwise than the store did, with both of its values."""
    if manifest.recipe is None or not manifest.periods:
        return {}
    old, new = manifest.definition, definition_of(job)
    changed = [name for name in {**old, **new} if old.get(name) != new.get(name)]
    if set(changed) & set(_DECIDING) and _decides_alike(job, manifest.recipe, manifest.columns):
        changed = [name for name in changed if name not in _DECIDING]
    if "order_by" not in old:  # Until now no labels have conflicted, so none has been counted wrongly.
        changed = [name for name in changed if name != "order_by"]
    return {name: f"{name} was {_shown(old, name)} and is now {_shown(new, name)}" for name in changed}


def _decides_alike(job: Job, held: Recipe, columns: Sequence[str]) -> bool:
    """Whether a job merely spells out a default, or stops doing so."""
    try:
        recipe = recipe_of(Log(replace(job.settings, by=()), unread=[*columns, held.label]), needs_of_job(job))
    except FourfoldError:
        return False
    return all(getattr(recipe, name) == getattr(held, name) for name in ("decider", "prediction", "scores", "cut"))


def _shown(definition: Mapping[str, Any], name: str) -> str:
    if name not in definition:
        return "not set"
    value = definition[name]
    return value if name in ("threshold", "average", "approximate") else json.dumps(value, ensure_ascii=False)


def refusal(job: Job, changed: Mapping[str, str]) -> FourfoldError:
    return FourfoldError(
        f"The job has changed in a way that alters its counts: {'; '.join(changed.values())}. Undo the change, count "
        f"the log again with `fourfold run {job.path} --rebuild`, or name a new store in the job."
    )


def recipe_for(job: Job, log: Log) -> Recipe:
    """What to count of a job's log: its period first, and then its keys."""
    recipe = recipe_of(log, needs_of_job(job))
    try:
        period = parse_key(str(job.settings.period), log)
    except FourfoldError as error:
        raise FourfoldError(str(error).replace("--by", "the job's period")) from None
    if period.edges:
        raise FourfoldError(f"The period must be a time such as ts:day, or a date column, not {period.spelling}.")
    period = replace(period, period=period.period or "day")
    # The period is a key already, however `by` may spell it.
    keys = [key for key in recipe.keys if key != period and (key.name, key.source) != (PERIOD, period.source)]
    for key in keys:
        if key.name.casefold() == PERIOD:
            raise clash(key, "is the store's name for the period")
    check_key_names(keys, count_columns(recipe))
    return replace(recipe, keys=(replace(period, name=PERIOD), *keys), slicing="cross")


def renewed(recipe: Recipe, job: Job) -> Recipe:
    """A store's recipe, with what the job may change without counting again."""
    s = job.settings
    return replace(recipe, threshold=s.threshold, average=s.average, positive=s.positive, negative=s.negative)


def check_metrics(job: Job, recipe: Recipe) -> None:
    """Refuse the job's metrics now if the store could never give them."""
    measures = replace(measures_of(job.settings), average=recipe.average or ("macro" if recipe.classes else None))
    for metric in measures.of("ranking", "probability", "top"):
        if not recipe.bands:
            raise FourfoldError(
                f"The metric {metric.name} needs scores, and this job keeps none. Name them with score."
            )
    check_measures(measures, recipe, binned=True)
    if has_many_classes(recipe) and job.settings.negative_after:
        raise FourfoldError("negative_after needs a negative class, and this job has many classes.")
