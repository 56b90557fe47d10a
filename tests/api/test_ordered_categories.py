"""Keys whose categories have an order keep it in results."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fourfold as ff

SIZES = ["small", "medium", "large"]
RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "label": RANDOM.integers(0, 2, 300),
        "score": RANDOM.random(300),
        "version": RANDOM.choice(["v1", "v2"], 300),
        "size": pd.Categorical(RANDOM.choice(SIZES, 300), ["tiny", *SIZES], ordered=True),
    }
)
ENUM = pl.from_pandas(FRAME).cast({"size": pl.Enum(SIZES)})


def list_sizes(result):
    return result["size"].unique(maintain_order=True).to_list()


@pytest.mark.parametrize("form", ["pandas", "enum", "pandas file", "enum file", "tally"])
def test_every_kind_of_log_keeps_the_order(form, engine, tmp_path):
    FRAME.to_parquet(tmp_path / "pandas file")
    ENUM.write_parquet(tmp_path / "enum file")
    log = {"pandas": FRAME, "enum": ENUM, "tally": ff.tally(FRAME, by="size,version")}.get(form, tmp_path / form)
    assert list_sizes(ff.evaluate(log, by="size", engine=engine)) == SIZES
    assert list_sizes(ff.evaluate(log, by="size", sort="-size", where="size <> 'huge'", engine=engine)) == SIZES[::-1]


@pytest.mark.parametrize(
    "call",
    [
        lambda: ff.evaluate(label=FRAME.label, score=FRAME.score, by=FRAME["size"], metrics="roc_auc"),
        lambda: ff.evaluate(FRAME, by=FRAME["size"]),
        lambda: ff.matrix(FRAME, by="size"),
        lambda: ff.curve(FRAME, by="size"),
        lambda: ff.threshold(FRAME, by="size"),
        lambda: ff.calibration(FRAME, by="size"),
        lambda: ff.estimate(FRAME, by="size"),
        lambda: ff.compare(FRAME, by="size", on="version", baseline="v1", sort="size"),
        lambda: ff.explain(FRAME, by="size", on="version", baseline="v1", sort="size"),
        lambda: ff.disparity(FRAME, on="size"),
        lambda: ff.disparity(FRAME, on="version", by="size"),
    ],
)
def test_every_function_keeps_the_order(call):
    assert list_sizes(call()) == SIZES


def test_the_bins_of_pandas_cut_go_by_their_edges():
    bins = pd.cut(FRAME.score * 100, [0, 5, 20, 100])
    wanted = ["(0, 5]", "(5, 20]", "(20, 100]"]
    assert ff.evaluate(FRAME, by={"bin": bins})["bin"].to_list() == wanted
    assert ff.evaluate(FRAME.assign(bin=bins), by="bin")["bin"].to_list() == wanted


def test_categories_with_no_order_go_by_their_text():
    assert list_sizes(ff.evaluate(FRAME.assign(size=FRAME["size"].cat.as_unordered()), by="size")) == sorted(SIZES)


def test_values_that_another_tally_brings_come_after_the_categories():
    others = pl.DataFrame({"label": 1, "score": 0.5, "size": [None, "xl", "huge"]})
    both = ff.tally(ENUM, by="size") + ff.tally(others, by="size")
    assert list_sizes(both.evaluate()) == [*SIZES, "huge", "xl", None]
