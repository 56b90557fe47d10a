"""`threshold` with a formula, and with costs that are columns, against a look at every threshold."""

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.messages import collect_notes
from tests.samples import refusal, write

RNG = np.random.default_rng(3)
LABEL = RNG.random(300) < 0.2
LOG = pl.DataFrame(
    {
        "id": range(300),
        "g": np.arange(300) % 2,
        "label": LABEL,
        "score": np.round(1 / (1 + np.exp(-RNG.normal(2 * LABEL - 1))), 2),
        "amount": RNG.exponential(20, 300),
        "w": RNG.choice([0, 0.5, 3], 300),
    }
)


def search(part, measure):
    """The highest threshold with the lowest measure of the labels and the flags, and that measure."""
    values = {t: measure(part["label"], part["score"] >= t) for t in part["score"].unique().sort(descending=True)}
    best = min(values, key=lambda t: round(values[t], 9))
    return best, pytest.approx(values[best])


@pytest.mark.parametrize(
    ("goal", "measure"),
    [
        ({"maximize": "m=9*tp-2*fp"}, lambda y, p: 2 * (p & ~y).sum() - 9 * (p & y).sum()),
        ({"minimize": "m", "metrics": "m:low=2*fp+9*fn"}, lambda y, p: 2 * (p & ~y).sum() + 9 * (y & ~p).sum()),
        # These are best between the corners of the ROC curve.
        ({"minimize": "m:low=abs(fp-150)"}, lambda y, p: abs((p & ~y).sum() - 150)),
        ({"maximize": "m=tp+fp", "subject_to": "m<=222"}, lambda y, p: -p.sum() if p.sum() <= 222 else 0),
    ],
)
def test_a_formula_is_the_objective(engine, goal, measure):
    assert ff.threshold(LOG, engine=engine, **goal)["threshold"].item() == search(LOG, measure)[0]


@pytest.mark.parametrize("options", [{}, {"weight": "w"}, {"weight": "w", "ci": 0.9}], ids=str)
def test_costs_are_those_of_each_row(engine, options):
    log = LOG.with_columns(fee=pl.when(~pl.col("label")).then(pl.col("amount") / 4))
    result = ff.threshold(log, by="g", cost_fp="fee", cost_fn="loss=amount + 2", engine=engine, **options)
    for part, row in zip(LOG.partition_by("g"), result.to_dicts(), strict=True):
        w, amount = part["w"] if options else pl.ones(part.height, eager=True), part["amount"]

        def cost(y, p, w=w, amount=amount):
            return ((p & ~y) * amount / 4 * w + (y & ~p) * (amount + 2) * w).sum()

        assert (row["threshold"], row["cost"]) == search(part, cost)
        assert row["tp"] == pytest.approx(((part["label"] & (part["score"] >= row["threshold"])) * w).sum())


def test_a_cost_may_be_in_a_text_file_in_the_label_files_or_an_array(tmp_path, cli):
    expected = search(LOG, lambda y, p: 5 * (p & ~y).sum() + ((y & ~p) * LOG["amount"]).sum())
    LOG.write_csv(tmp_path / "log.csv")
    (row,) = cli("threshold", tmp_path / "log.csv", "--cost-fp", 5, "--cost-fn", "amount", "--format", "json").rows()
    assert (row["threshold"], row["cost"]) == expected
    scores = write(tmp_path / "scores.parquet", LOG.select("id", "score"))
    labels = write(tmp_path / "labels.parquet", LOG.select("id", "label", "amount"))
    for result in (
        ff.threshold(scores, labels=labels, id="id", cost_fp=5, cost_fn="amount"),
        ff.threshold(label=LABEL, score=LOG["score"], cost_fp=5, cost_fn=LOG["amount"].to_numpy()),
    ):
        assert result.select("threshold", "cost").row(0) == expected


def test_each_model_gets_its_cheapest_threshold(tmp_path):
    log = write(tmp_path / "log.parquet", LOG.with_columns(coarse=pl.col("score").round(1)))
    costs = {"cost_fp": 5, "cost_fn": "amount"}
    result = ff.threshold(log, models="coarse,score", sort="cost", **costs)
    assert result["model"].to_list() == ["score", "coarse"]
    assert result["cost"][1] == pytest.approx(ff.threshold(log, score="coarse", **costs)["cost"].item())


@pytest.mark.parametrize("bad", [None, -1.0, float("nan"), float("inf")])
def test_a_cost_that_is_needed_must_be_valid(engine, bad):
    log = pl.concat([LOG, LOG.filter("label").head(1).with_columns(amount=pl.lit(bad, pl.Float64))])
    assert "cost_fn='amount' is null" in refusal(log, ff.threshold, cost_fp=1, cost_fn="amount", engine=engine)


def test_repeats_of_a_row_must_agree_on_its_cost():
    log = pl.concat([LOG, LOG.with_columns(amount=1.0)])
    assert "the cost amount" in refusal(log, ff.threshold, unique="id", cost_fp=5, cost_fn="amount")


def test_costs_by_row_need_the_rows_and_note_when_flags_do_not_pay():
    counts = ff.tally(LOG, score="score")
    assert "Search the log itself" in refusal(counts, ff.threshold, cost_fp=1, cost_fn="amount")
    assert "'cost' already" in refusal(LOG, ff.threshold, cost_fp=1, cost_fn=2, metrics="cost=fp")
    with collect_notes() as notes:
        ff.threshold(LOG.with_columns(~pl.col("label")), cost_fp=1e6, cost_fn="amount")
    assert any("flagging nothing" in text for text in notes)
