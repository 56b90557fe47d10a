"""Logs with a score for each of many classes, and scikit-learn's metrics of them."""

import numpy as np
import polars as pl
from sklearn import metrics as sk


def class_score_log(classes, rows):
    """The log, its classes, its labels' positions among them, and its scores."""
    random = np.random.default_rng(0)
    names = [f"c{index:04}" for index in range(classes)]
    labels = np.arange(rows) % classes
    scores = random.random((rows, classes)) + random.random((rows, 1)) * np.eye(classes)[labels]
    scores /= scores.sum(axis=1, keepdims=True)
    return pl.DataFrame(scores, names, orient="row").with_columns(label=pl.Series(names)[labels]), names, labels, scores


def compute_with_sklearn(labels, scores):
    classes = np.arange(scores.shape[1])
    return {
        "accuracy": sk.accuracy_score(labels, scores.argmax(axis=1)),
        "log_loss": sk.log_loss(labels, scores, labels=classes),
        "brier": sk.brier_score_loss(labels, scores, labels=classes),
        "top5": sk.top_k_accuracy_score(labels, scores, k=5, labels=classes),
    }
