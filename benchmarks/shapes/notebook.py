"""What a notebook asks: arrays in memory, several models at once, and lists of tags."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.seeded_logs import KEYS, Log, Shelf, draw_natural_columns, write_days
from benchmarks.shape import Shape, Target, Way, call_fourfold, ours

MODELS = ("lr", "rf", "xgb", "mlp", "svm")
TAG_COUNT = 100


def _write_arrays(folder: Path, shelf: Shelf) -> None:
    write_days(folder, max(1_000, shelf.rows // 50), days=1)


def _load_arrays(rows: int | None, log: Path, _scratch: Path) -> dict[str, np.ndarray]:
    """NumPy arrays, as a model and a pandas frame give them. The segments are Python strings."""
    frame = pl.read_parquet(log, n_rows=rows).cast({"label": pl.Int64, "prediction": pl.Int64})
    return {name: frame[name].to_numpy() for name in ("label", "prediction", "country")}


def _evaluate_arrays(arrays: dict[str, np.ndarray]) -> Any:
    options = {"label": arrays["label"], "prediction": arrays["prediction"], "by": {"country": arrays["country"]}}
    return call_fourfold("evaluate", metrics="precision,recall,f1", zero_division=0, **options)


def _scikit_learn_in_a_loop(arrays: dict[str, np.ndarray]) -> pl.DataFrame:
    """One call for each segment gives all three metrics, and pandas finds every segment's rows in one pass."""
    import pandas as pd  # type: ignore[import-untyped]
    from sklearn import metrics  # type: ignore[import-untyped]

    results = []
    for country, rows in pd.DataFrame(arrays).groupby("country"):
        figures = metrics.precision_recall_fscore_support(
            rows["label"].to_numpy(), rows["prediction"].to_numpy(), average="binary", zero_division=0
        )
        results.append((country, *figures[:3]))
    return pl.DataFrame(results, ["country", "precision", "recall", "f1"], orient="row")


def _scikit_learn_by_metric(arrays: dict[str, np.ndarray]) -> pl.DataFrame:
    """The loop as it is mostly written, with a call for each segment and metric."""
    import pandas as pd
    from sklearn import metrics

    functions = metrics.precision_score, metrics.recall_score, metrics.f1_score
    results = [
        (country, *(function(rows["label"], rows["prediction"], zero_division=0) for function in functions))
        for country, rows in pd.DataFrame(arrays).groupby("country")
    ]
    return pl.DataFrame(results, ["country", "precision", "recall", "f1"], orient="row")


def _draw_model_columns(day: int, rows: int, log_rows: int) -> dict[str, Any]:
    columns = draw_natural_columns(day, rows, log_rows)
    random = np.random.default_rng([5, day])
    for index, name in enumerate(MODELS):
        logit = (3.5 + index / 3) * columns["label"] - 4 + 1.6 * random.standard_normal(rows)
        columns[name] = (1 / (1 + np.exp(-logit))).astype(np.float32)
        columns[f"{name}_flag"] = logit >= 0
    return columns


def _write_tags(folder: Path, shelf: Shelf) -> None:
    """Up to five tags a row, a few of which are common. One in five is taken for another."""
    names = pa.array([f"topic-{index:03}" for index in range(TAG_COUNT)])
    shares = 1 / np.arange(1, TAG_COUNT + 1)
    for part in range(10):
        rows = shelf.rows // 50
        random = np.random.default_rng([6, part])
        true_tags, other_tags = random.choice(TAG_COUNT, (2, rows, 5), p=shares / shares.sum())
        predicted_tags = np.where(random.random((rows, 5)) < 0.8, true_tags, other_tags)
        sizes = random.integers(1, 6, rows)
        columns = {"country": draw_natural_columns(part, rows, shelf.rows)["country"]}
        for name, tags, own_sizes in (
            ("label", true_tags, sizes),
            ("prediction", predicted_tags, np.clip(sizes + random.integers(-1, 2, rows), 0, 5)),
        ):
            items = names.take(tags[np.arange(5) < own_sizes[:, None]])
            lists = pa.ListArray.from_arrays(np.r_[0, own_sizes.cumsum()].astype(np.int32), items)
            columns[name] = pl.Series(lists).list.unique(maintain_order=True).to_arrow().cast(lists.type)
        pq.write_table(pa.table(columns), folder / f"part-{part:05}.parquet")


def _average_tags(parts: list[pl.LazyFrame]) -> pl.DataFrame:
    """The macro average, from counts by country and tag of the true positives, the labels and the predictions."""
    by_tag = pl.concat(pl.collect_all(parts, engine="streaming"), how="diagonal").group_by("country", "tag").sum()
    tp, actual, flagged = pl.col("tp"), pl.col("actual"), pl.col("flagged")
    ratios = {"precision": tp / flagged, "recall": tp / actual, "f1": 2 * tp / (actual + flagged)}
    return by_tag.group_by("country").agg(**{name: ratio.fill_nan(0).mean() for name, ratio in ratios.items()})


def _count_tags(log: Path, tags: pl.Expr, name: str) -> pl.LazyFrame:
    rows = pl.scan_parquet(log).select("country", tag=tags)
    return rows.explode("tag", keep_nulls=False).group_by("country", "tag").len(name)


def _polars_explode(log: Path) -> pl.DataFrame:
    """Explode the labels, and look each up in its row's predictions."""
    labels = pl.scan_parquet(log).with_columns(tag="label").explode("tag", keep_nulls=False)
    is_found = pl.col("prediction").list.contains(pl.col("tag"))
    by_label = labels.group_by("country", "tag").agg(actual=pl.len(), tp=is_found.sum())
    return _average_tags([by_label, _count_tags(log, pl.col("prediction"), "flagged")])


def _polars_intersect(log: Path) -> pl.DataFrame:
    """Explode the labels, the predictions, and the intersection of the two."""
    label, prediction = pl.col("label"), pl.col("prediction")
    lists = {"tp": label.list.set_intersection(prediction), "actual": label, "flagged": prediction}
    return _average_tags([_count_tags(log, tags, name) for name, tags in lists.items()])


ARRAYS = Log("arrays", _write_arrays)
MODEL_SCORES = Log("models", lambda folder, shelf: write_days(folder, shelf.rows * 2 // 5, columns=_draw_model_columns))

SHAPES = (
    Shape(
        "arrays",
        "precision, recall and F1 of 1M rows of NumPy arrays in 50 segments, against scikit-learn in a loop",
        ARRAYS,
        (
            Way("fourfold", _evaluate_arrays, setup=partial(_load_arrays, None)),
            Way("scikit-learn", _scikit_learn_in_a_loop, setup=partial(_load_arrays, None)),
            Way("scikit-learn-by-metric", _scikit_learn_by_metric, setup=partial(_load_arrays, None)),
        ),
        (Target("speed", 20, ("scikit-learn",)), Target("speed", 20, ("scikit-learn-by-metric",))),
        is_main=False,
    ),
    Shape(
        "small-arrays",
        "the same on 1,000 rows",
        ARRAYS,
        (
            Way("fourfold", _evaluate_arrays, setup=partial(_load_arrays, 1_000)),
            Way("scikit-learn", _scikit_learn_in_a_loop, setup=partial(_load_arrays, 1_000)),
        ),
        (Target("time", 0.015), Target("speed", None, ("scikit-learn",))),
        is_main=False,
    ),
    Shape(
        "models",
        "five models' scores, or their predictions, on 20M rows in 600 slices, against one",
        MODEL_SCORES,
        (
            ours(by=KEYS, models=MODELS),
            replace(ours("one", by=KEYS, score=MODELS[0]), question="one"),
            replace(ours("five-flags", by=KEYS, models=[f"{name}_flag" for name in MODELS]), question="five flags"),
            replace(ours("one-flag", by=KEYS, prediction=f"{MODELS[0]}_flag"), question="one flag"),
            replace(ours("five-auc", by=KEYS, models=MODELS, metrics="roc_auc"), question="five AUCs"),
            replace(ours("one-auc", by=KEYS, score=MODELS[0], metrics="roc_auc"), question="one AUC"),
        ),
        (
            Target("time", 2.5, ("one",)),
            Target("time", 2.5, ("one-flag",), way="five-flags"),
            Target("time", None, ("one-auc",), way="five-auc"),
        ),
        is_main=False,
    ),
    Shape(
        "tags",
        "the macro average of 100 tags, from lists on 10M rows in 50 slices, against a Polars explode",
        Log("tags", _write_tags),
        (
            ours(by="country", average="macro", metrics="precision,recall,f1"),
            Way("polars", _polars_explode),
            Way("polars-intersect", _polars_intersect),
        ),
        (Target("speed", 2, ("polars", "polars-intersect")),),
        is_main=False,
    ),
)
