"""Multilabel logs, in each of the forms that Fourfold reads."""

import json

import numpy as np
import polars as pl

import fourfold as ff

TAGS = ["arts", "news", "sport", "world news"]


def draw_tags(seed, rows=60, tag_count=4):
    """The true tags, a score for each tag, and a weight for each row. Every tag occurs, and some rows have none."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, tag_count)) < 0.35
    truth[:tag_count] |= np.eye(tag_count, dtype=bool)
    truth[tag_count] = False
    scores = np.round(np.clip(0.3 * truth + random.random((rows, tag_count)) * 0.7, 0, 1), 2)
    return truth.astype(int), scores, random.integers(1, 5, rows) / 2


def to_lists(flags, names=TAGS):
    return [[name for name, flag in zip(names, row, strict=True) if flag] for row in flags]


def write_in_form(form, truth, scores, folder):
    """A log, and the options that read it. A score of 0.5 or more predicts its tag."""
    predicted = (scores >= 0.5).astype(int)
    columns = {f"y_{tag}": truth[:, index] for index, tag in enumerate(TAGS)}
    score_columns = {f"p_{tag}": scores[:, index] for index, tag in enumerate(TAGS)}
    match form:
        case "lists of tags":
            return pl.DataFrame({"label": to_lists(truth), "prediction": to_lists(predicted)}), {}
        case "lists of ids":
            ids = range(7, 7 + len(TAGS))
            return pl.DataFrame({"label": to_lists(truth, ids), "prediction": to_lists(predicted, ids)}), {}
        case "lists of 0 and 1":
            return pl.DataFrame({"label": truth.tolist(), "score": scores.tolist()}), {"classes": TAGS}
        case "arrays":
            return pl.DataFrame({"label": truth.astype(bool), "prediction": predicted}), {}
        case "columns":
            return pl.DataFrame(columns | score_columns), {"label": "y_*", "score": list(score_columns)}
        case "lists and scores":
            return pl.DataFrame({"label": to_lists(truth), **score_columns}), {"score": "p_*"}
        case "text":
            texts = {"label": map(json.dumps, to_lists(truth)), "prediction": map(repr, to_lists(predicted))}
            pl.DataFrame({name: list(values) for name, values in texts.items()}).write_csv(folder / "log.csv")
            return folder / "log.csv", {}


FORMS = ["lists of tags", "lists of ids", "lists of 0 and 1", "arrays", "columns", "lists and scores", "text"]


def assert_litcovids_figures(public_data, engine):
    folder = public_data / "litcovid"
    topics = ",".join(pl.read_csv(folder / "litcovid_gold.csv").columns[1:])
    options = {"labels": folder / "litcovid_gold.csv", "id": "PMID", "label": topics, "score": topics, "engine": engine}
    metrics = ["precision", "recall", "f1", "accuracy", "hamming_loss"]
    result = ff.evaluate(
        folder / "litcovid_scores.csv", average="micro,macro,weighted,samples", metrics=metrics, **options
    )
    published = [(0.9304, 0.8028, 0.8619), (0.9102, 0.7483, 0.8186), (0.9292, 0.8028, 0.8590), (0.8923, 0.8330, 0.8435)]
    assert result.select(pl.col(metrics[:3]).round(4)).rows() == published
    assert set(result.select(pl.col(metrics[3:]).round(6)).rows()) == {(0.668365, 0.055664)}
