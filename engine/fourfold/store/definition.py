"""How the manifest records what a store counts: the job's keys in "definition", and its count spec in "recipe".

This is the store's format. Each JSON field is named in full, so that a rename in the code cannot change it.
"""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from fourfold.binding.column_options import list_slicing_columns
from fourfold.binding.decision import (
    DEFAULT_DECISION,
    Decision,
    FixedThreshold,
    HighestScore,
    PredictionColumn,
    ThresholdColumn,
    ThresholdRows,
    ThresholdTable,
    get_fixed_threshold,
    get_prediction_column,
    has_default_threshold,
    read_given_threshold,
)
from fourfold.binding.labels import normalize_label
from fourfold.binding.task import DEFAULT_AVERAGE, Binary, Multiclass, Multilabel, Task, get_average, get_score_classes
from fourfold.counts.spec import CountSpec, LateLabels, choose_kept_stats
from fourfold.options.checks import split_list
from fourfold.options.keys import NO_COLUMNS, KeySpec, KnownNames
from fourfold.options.settings import Settings

_DECIDERS: Mapping[type, str] = {
    PredictionColumn: "prediction",
    FixedThreshold: "threshold",
    ThresholdColumn: "thresholds",
    ThresholdTable: "thresholds",
    HighestScore: "classes",
}


def encode_definition(settings: Settings) -> dict[str, Any]:
    """The manifest's "definition": the job's keys that bear on its counts, each written in one way.

    A key at its default is left out. This records what the job said. Whether a job matches its store is decided on
    their count specs.
    """
    assert settings.period is not None
    threshold = read_given_threshold(settings)
    scores = [score for text in settings.score for score in split_list(text)]
    has_one_score_at_most = len(settings.score) < 2 and not any("," in text for text in settings.score)
    stats = choose_kept_stats(settings)
    negative_after = settings.negative_after
    fields = {
        "period": settings.period.text.removesuffix(":day"),
        "by": sorted({key for given in settings.by for key in split_list(given.text)}),
        "where": None if settings.where is None else settings.where.strip(),
        "timezone": None if settings.timezone == "UTC" else settings.timezone,
        "label": None if settings.label == "label" else settings.label,
        "prediction": settings.prediction,
        "score": scores,
        "threshold": None if settings.threshold is None else repr(settings.threshold),
        "threshold_column": settings.threshold_column,
        "threshold_table": threshold.fingerprint if isinstance(threshold, ThresholdTable) else None,
        "positive": sorted(set(map(normalize_label, settings.positive))),
        "negative": sorted(set(map(normalize_label, settings.negative))),
        "weight": settings.weight,
        "count": settings.count,
        "from_counts": "true" if settings.from_counts else None,
        "totals": settings.totals,
        "unique": settings.unique,
        "cluster": settings.cluster,
        # Only where it is the average that makes the task multiclass.
        "average": "given" if settings.average and has_one_score_at_most else None,
        "classes": list(settings.classes),
        "approximate": None if stats.score_grid else "false",
        "score_digits": None if settings.score_digits == 2 else settings.score_digits,
        "bins": None if stats.calibration_bins == 20 else stats.calibration_bins,
        "id": settings.id,
        "label_id": settings.label_id,
        "order_by": settings.order_by,
        # Without this key, a filter or a key that names the label read the label files' column, and never the log's.
        "reads_own_label": "true" if settings.id and _mentions_label(settings) else None,
        "negative_after": None if negative_after is None else f"{negative_after / timedelta(days=1):g}d",
        "negative_where": None if settings.negative_where is None else settings.negative_where.strip(),
    }
    return {name: value for name, value in fields.items() if value}


def _mentions_label(settings: Settings) -> bool:
    return KnownNames(list_slicing_columns(settings, NO_COLUMNS)).has_column(settings.label)


def encode_spec(spec: CountSpec) -> dict[str, Any]:
    decision = spec.decision
    task = spec.task
    binary = task if isinstance(task, Binary) else Binary()
    # With a score for each class, null stands for the default average.
    is_default_average = get_average(task) == DEFAULT_AVERAGE and bool(get_score_classes(task))
    fields: dict[str, Any] = {
        "keys": [_encode_key(key) for key in spec.keys],
        "decider": _DECIDERS[type(decision)],
        "label": spec.label,
        "prediction": get_prediction_column(decision),
        "scores": spec.scores,
        "classes": get_score_classes(task),
        "threshold": None if has_default_threshold(decision) else get_fixed_threshold(decision),
        "weight": spec.weight,
        "count": spec.count,
        "positive": binary.positive,
        "negative": binary.negative,
        "average": None if is_default_average else get_average(task),
        "slicing": spec.slicing,
        "timezone": spec.timezone,
        "digits": spec.score_digits,
        "bands": spec.calibration_bins,
    }
    if isinstance(task, Multiclass) and task.classes:
        fields["averaged_classes"] = task.classes
    if isinstance(task, Multilabel):
        fields["multilabel"] = {
            "tags": task.tags,
            "labels": task.label_columns,
            "predictions": task.prediction_columns,
            "skips_other_tags": task.skips_other_tags,
        }
    if spec.absent_counts:
        fields["absent_counts"] = spec.absent_counts
    if spec.list_lengths:
        fields["list_lengths"] = dict(spec.list_lengths)
    if isinstance(decision, ThresholdTable) and decision.contents is not None:
        fields["thresholds"] = _encode_threshold_rows(decision.contents)
    return fields


def decode_spec(fields: Mapping[str, Any], definition: Mapping[str, Any]) -> CountSpec:
    """The manifest keeps a count spec in two fields: "recipe", and "definition" for the rest."""
    return CountSpec(
        keys=tuple(_decode_key(key) for key in fields["keys"]),
        task=_decode_task(fields),
        decision=_decode_decision(fields, definition),
        label=fields["label"],
        scores=tuple(fields["scores"]),
        weight=fields["weight"],
        count=fields["count"],
        where=definition.get("where"),
        late_labels=_decode_late_labels(definition),
        slicing=fields["slicing"],
        timezone=fields["timezone"],
        score_digits=fields["digits"],
        calibration_bins=fields["bands"],
        unique=definition.get("unique"),
        is_unique_by_period="unique" in definition,
        cluster=definition.get("cluster"),
        list_lengths=tuple(fields.get("list_lengths", {}).items()),
        from_counts="from_counts" in definition,
        totals=definition.get("totals"),
        absent_counts=tuple(fields.get("absent_counts", ())),
    )


def _decode_task(fields: Mapping[str, Any]) -> Task:
    if own := fields.get("multilabel"):
        columns = tuple(own["labels"]), tuple(own["predictions"])
        return Multilabel(fields["average"], tuple(own["tags"]), *columns, own["skips_other_tags"])
    if fields["average"] or fields["classes"]:
        averaged = tuple(fields.get("averaged_classes", ()))
        return Multiclass(fields["average"] or DEFAULT_AVERAGE, tuple(fields["classes"]), averaged)
    return Binary(tuple(fields["positive"]), tuple(fields["negative"]))


def _decode_decision(fields: Mapping[str, Any], definition: Mapping[str, Any]) -> Decision:
    match fields["decider"]:
        case "prediction":
            return PredictionColumn(fields["prediction"])
        case "threshold":
            return DEFAULT_DECISION if fields["threshold"] is None else FixedThreshold(fields["threshold"])
        case "thresholds" if "threshold_column" in definition:
            return ThresholdColumn(definition["threshold_column"])
        case "thresholds":
            contents = _decode_threshold_rows(fields["thresholds"]) if "thresholds" in fields else None
            return ThresholdTable(definition["threshold_table"], contents=contents)
        case "classes":
            return HighestScore()
    raise ValueError(f"unknown decider {fields['decider']!r}")


def _decode_late_labels(definition: Mapping[str, Any]) -> LateLabels | None:
    if "id" not in definition:
        return None
    negative_after = None
    if "negative_after" in definition:  # In days to six digits, such as "0.0416667d" for an hour.
        negative_after = timedelta(hours=round(24 * float(definition["negative_after"].removesuffix("d"))))
    return LateLabels(
        definition["id"],
        definition.get("order_by"),
        negative_after,
        definition.get("label_id"),
        definition.get("negative_where"),
    )


def _encode_threshold_rows(contents: ThresholdRows) -> dict[str, Any]:
    return {"keys": [_encode_key(key) for key in contents.keys], "rows": contents.rows, "trimmed": contents.is_trimmed}


def _decode_threshold_rows(fields: Mapping[str, Any]) -> ThresholdRows:
    return ThresholdRows(tuple(map(_decode_key, fields["keys"])), tuple(map(tuple, fields["rows"])), fields["trimmed"])


def _encode_key(key: KeySpec) -> dict[str, Any]:
    return {"name": key.name, "source": key.source, "is_sql": key.is_sql, "period": key.period, "edges": key.edges}


def _decode_key(fields: Mapping[str, Any]) -> KeySpec:
    return KeySpec(fields["name"], fields["source"], fields["is_sql"], fields["period"], tuple(fields["edges"]))
