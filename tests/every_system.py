"""One awkward log and the questions to ask of it, which every system must answer as the Polars engine does."""

import random
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fourfold.formulas.catalogue import CATALOGUE

ODD_NAME = 'it\'s "a" `b` {c} \\d'
ODD_VALUE = "o'b\\n ${env:HOME} {0} %_"
COUNT_METRICS = [name for name, metric in CATALOGUE.items() if metric.reads_flags]


def awkward_log(rows=400):
    """Nulls and NaN throughout, a slice with no labels, one with no positives, and the night that clocks go back."""
    rng = random.Random(9)

    def draw(choices, missing=0.05):
        return [None if rng.random() < missing else rng.choice(choices) for _ in range(rows)]

    times = [datetime(2026, 10, 31, 20) + timedelta(minutes=rng.randrange(3 * 1440)) for _ in range(rows)]
    tenths = [step / 10 for step in range(11)]
    log = pl.DataFrame(
        {
            "country": draw(["BR", "br", "a", "Z", "É", "unlabelled", "all negative"]),
            "version": draw([1, 2, 10]),
            ODD_NAME: draw([ODD_VALUE, "plain"]),
            "age": draw([3.5, 18.0, 40.0, 77.0, float("nan")]),
            "wall": times,
            "moment": [time.replace(tzinfo=UTC) for time in times],
            "label": draw([0, 0, 1]),
            "prediction": draw([False, True]),
            "score": draw([*tenths, 0.123456, 1e-200, float("nan")]),
            "narrow": pl.Series(draw([*tenths, float("nan")]), dtype=pl.Float32),
            "logit": draw([-900.0, -2.5, 0.0, 3.0, 900.0]),
            "amount": draw([0.0, 0.5, 2.0, 31.25], missing=0),
            "times": draw([0, 1, 3_000_000_000], missing=0),
            "verdict": draw(["fraud", " Fraud", "ok", "OK", ""]),
            "animal": draw(["cat", "dog", "Emu"]),
            "guess": draw(["cat", "dog", "Emu"]),
            **{name: draw(tenths, missing=0.02) for name in ("cat", "dog", "Emu")},
        }
    )
    country = pl.col("country")
    label = pl.when(country == "unlabelled").then(None).when(country == "all negative").then(0).otherwise("label")
    return log.with_columns(label.alias("label"))


QUESTIONS = {
    "every count metric": {"by": "country", "metrics": COUNT_METRICS},
    "intervals": {
        "by": "country",
        "metrics": ["precision", "f2", "mcc", "order=max(sqrt(tp-fp), 9*tp-fp^2)"],
        "ci": 0.95,
    },
    "weighted cube": {"by": ["country", "version"], "slicing": "cube", "weight": "amount", "metrics": "f1", "ci": 0.9},
    "counts past 32 bits": {"by": "version", "slicing": "rollup", "count": "times", "metrics": "mcc"},
    "float32 threshold": {"score": "narrow", "threshold": 0.7, "by": "age:18/40", "zero_division": 0},
    "filter on float32": {"where": "narrow >= 0.7 AND NOT age < 10", "score": "score"},
    "odd names and values": {
        "by": ODD_NAME,
        "where": "\"{}\" = '{}'".format(ODD_NAME.replace('"', '""'), ODD_VALUE.replace("'", "''")),
    },
    "days in a zone": {
        "by": ["moment:day", "wall:week"],
        "timezone": "Asia/Kolkata",
        "where": "moment >= '2026-11-02'",
    },
    "hours": {"by": ["moment:hour", "wall:hour"], "where": "wall < '2026-11-01 12:30:00'"},
    "words": {"label": "verdict", "positive": "fraud", "by": "version", "metrics": ["recall", "roc_auc"]},
    "left out": {"label": "animal", "prediction": "guess", "positive": "cat", "negative": "dog"},
    "computed": {
        "label": "late=age > 20",
        "score": "p=1 / (1 + exp(-logit))",
        "by": [
            "half=version / 4",
            "odd=CAST(version AS BIGINT) % 2",
            "third=CAST(version AS BIGINT) // 3",
            "r=round(logit)",
            "d=isodow(wall)",
        ],
        "where": "ends_with(lower(country), 'r') OR country LIKE '_' OR floor(age) % 1.5 = 0",
    },
    "classes": {"label": "animal", "prediction": "guess", "average": "none", "by": "version", "ci": 0.95},
    "macro": {
        "label": "animal",
        "prediction": "guess",
        "average": "macro",
        "weight": "amount",
        "metrics": "f1",
        "ci": 0.9,
    },
    "chosen classes": {"label": "animal", "prediction": "guess", "classes": "cat,Emu", "average": "micro"},
    "ordered classes": {
        "label": "animal",
        "prediction": "guess",
        "classes": "dog,Emu,cat",
        "metrics": ["kappa_quadratic", "support"],
    },
    "class scores": {"label": "animal", "score": "cat,dog,Emu", "metrics": ["roc_auc", "log_loss", "top2_accuracy"]},
    "ranking": {"by": "country", "slicing": "each", "metrics": ["roc_auc", "average_precision"], "ci": 0.95},
    "ranking logits": {"score": "logit", "metrics": "roc_auc,recall@fpr=0.3,precision@k=20", "weight": "amount"},
    "probabilities": {"by": "version", "metrics": ["brier", "log_loss", "ece", "mean_score", "coverage"]},
    "score intervals": {"by": "country", "metrics": ["ap", "log_loss", "brier"], "weight": "amount", "ci": 0.9},
    "class loss intervals": {"label": "animal", "score": "cat,dog,Emu", "metrics": ["log_loss", "brier"], "ci": 0.95},
    "sorted": {"by": ["country", "version"], "sort": "-recall", "top": 5, "min_rows": 10},
    "threshold table": {
        "by": "version",
        "threshold_table": pl.DataFrame({"version": [1, None], "threshold": [0.3, 0.7]}),
    },
}
questions = pytest.mark.parametrize("options", QUESTIONS.values(), ids=QUESTIONS)


def assert_same(found, expected):
    assert_frame_equal(found, expected, check_dtypes=False, rel_tol=1e-6, abs_tol=1e-9)
    for name, dtype in expected.schema.items():
        assert found[name].is_null().all() or found.schema[name].is_float() == dtype.is_float(), name
