"""`ff.plot`. A chart is checked by the points that it carries, and by the text that Vega draws from them."""

import html
import io
import json
import re
from datetime import date, datetime, timedelta

import altair as alt
import numpy as np
import polars as pl
import pytest
import vl_convert
from sklearn import metrics as sk

import fourfold as ff
from fourfold.notes import suppress_messages

VERSIONS = {"on": "version", "baseline": "v1"}
RESULTS = {
    "overall": (lambda log: ff.evaluate(log, metrics=["f1", "log_loss"], ci=0.95), "Metrics"),
    "slices": (lambda log: ff.evaluate(log, by="country", metrics="f1", ci=0.95), "F1 by country"),
    "rollup": (
        lambda log: ff.evaluate(log, by=["country", "version"], slicing="rollup", metrics="f1"),
        "F1 by country and version",
    ),
    "days": (lambda log: ff.evaluate(log, by=["ts:day", "version"], metrics="f1"), "F1 over time by version"),
    "hours": (lambda log: ff.evaluate(log, by="ts:hour", metrics="accuracy"), "Accuracy over time"),
    "curve": (lambda log: ff.curve(log, by="version"), "Curves by version"),
    "calibration": (lambda log: ff.calibration(log, by="version", ci=0.95), "Calibration by version"),
    "matrix": (lambda log: ff.matrix(log, by="version"), "Confusion matrix by version"),
    "compare": (lambda log: ff.compare(log, by="country", metrics="f1", **VERSIONS), "Change in F1 by country, for v2"),
    "explain": (
        lambda log: ff.explain(log, by="country", metrics="f1", **VERSIONS),
        "Parts of the change in F1 by country",
    ),
    "find": (lambda log: ff.find(log, by="country"), "Weak slices in F1 for BR"),
    "threshold": (lambda log: ff.threshold(log, by="country", metrics="f1"), "Threshold and metrics by country"),
    "disparity": (lambda log: ff.disparity(log, on="country", metrics="fpr"), "Difference in FPR by country"),
    "gated disparity": (
        lambda log: ff.disparity(log, on="country", metrics="fpr", min_ratio=0.8),
        "Ratio of FPR by country",
    ),
    "summary": (
        lambda log: ff.disparity(log, on="country", by="version", metrics="fpr", summary=True),
        "Gap in FPR by version",
    ),
    "estimate": (lambda log: ff.estimate(log, by="ts:day", metrics="f1"), "Estimated F1 over time"),
    "backtest": (
        lambda log: ff.estimate(log, by="country", period="ts:day", metrics="f1", backtest=True),
        "Error in F1 by country",
    ),
}


@pytest.fixture(scope="module")
def log():
    generator = np.random.default_rng(0)
    size = 6000
    label = generator.random(size) < 0.4
    country = generator.choice(["BR", "DE", "US"], size)
    signal = np.where(country == "BR", 0.3, 1.5) * (2 * label - 1)
    return pl.DataFrame(
        {
            "label": label,
            "score": 1 / (1 + np.exp(-signal - generator.normal(size=size))),
            "country": country,
            "version": generator.choice(["v1", "v2"], size),
            "ts": [datetime(2026, 3, 1) + timedelta(minutes=minute) for minute in range(size)],
        }
    )


def list_panels(chart):
    return chart.concat if isinstance(chart, alt.ConcatChart) else [chart]


def get_points(chart, panel=0):
    return pl.DataFrame(list_panels(chart)[panel].data["values"], infer_schema_length=None)


def get_caption(chart):
    return " ".join(chart.title.subtitle)


def draw_texts(chart):
    """Validate a chart, have Vega draw it, and give the texts that it shows."""
    svg = vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])
    return [html.unescape(text) for text in re.findall(r">([^<>]+)</(?:text|tspan)>", svg)]


@pytest.mark.parametrize("name", RESULTS)
def test_every_result_is_drawn_and_is_the_same_from_csv_and_pandas(log, name):
    make, heading = RESULTS[name]
    result = make(log)
    chart = ff.plot(result)
    assert heading in draw_texts(chart)
    assert "var(--" not in chart.to_json(validate=False)
    for copy in (pl.read_csv(io.StringIO(result.write_csv())), result.to_pandas()):
        assert ff.plot(copy).to_dict(validate=False) == chart.to_dict(validate=False)


def test_dots_have_the_values_and_intervals_in_the_order_of_the_table(log):
    result = ff.evaluate(log, by="country", metrics=["recall", "f0.5"], ci=0.95).sort("f0_5", descending=True)
    points = get_points(ff.plot(result, metrics="F0.5"))
    assert points.select("row", "low", "high").rows() == result.select("country", "f0_5_low", "f0_5_high").rows()
    brazil = log.filter(country="BR")
    assert points.row(-1, named=True)["value"] == pytest.approx(
        sk.fbeta_score(brazil["label"], brazil["score"] >= 0.5, beta=0.5)
    )


def test_counts_are_drawn_on_request_and_a_metric_may_be_named_like_another_result_s_column():
    result = ff.evaluate(label=[1, 1, 0], prediction=[1, 0, 1], by={"g": list("aab")}, metrics="gate=tp-fp")
    assert get_points(ff.plot(result))["value"].to_list() == [1, -1]
    chart = ff.plot(result, metrics="n")
    assert (chart.title.text, get_points(chart)["text"].to_list()) == ("Rows by g", ["2", "1"])


def test_an_undefined_value_is_said_and_never_drawn_as_zero():
    log = pl.DataFrame({"g": ["a", "a", None], "label": [1, 0, 1], "prediction": [1, 1, 0]})
    chart = ff.plot(ff.evaluate(log, by="g", metrics="precision"))
    assert get_points(chart).select("row", "value", "uncertain").rows()[0] == ("a", 0.5, True)
    assert get_points(chart).select("row", "value").rows()[1] == ("(null)", None)
    assert any(text.startswith("undefined: ") for text in draw_texts(chart))


def test_finding_nothing_gives_a_chart_that_says_so(log):
    assert draw_texts(ff.plot(ff.find(log, by="version"), metrics="f1")) == ["The result has no rows"]


def test_a_total_is_told_from_a_null_key():
    log = pl.DataFrame({"g": ["a", None], "label": [1, 1], "prediction": [1, 0]})
    chart = ff.plot(ff.evaluate(log, by="g", slicing="rollup", metrics="recall", require="recall>0.4"))
    assert get_points(chart).select("row", "value").rows() == [("overall", 0.5), ("a", 1), ("g (null) (fails)", 0)]
    assert "dashed line is the overall figure" in get_caption(chart)


def test_a_table_may_be_cut_down_or_stacked(log):
    result = ff.evaluate(log, by="country", metrics="f1")
    assert get_points(ff.plot(result.select("country", "f1")))["value"].equals(result["f1"])
    assert get_points(ff.plot(result.to_pandas().set_index("country")))["row"].to_list() == ["BR", "DE", "US"]
    stacked = pl.concat([result.with_columns(fold=fold) for fold in (1, 2)])
    assert get_points(ff.plot(stacked))["row"][-1] == "US · fold 2"
    assert get_points(ff.plot(stacked, kind="trend")).select("time", "series").row(-1) == (2, "US")
    with pytest.raises(ff.FourfoldError, match="several rows for one slice"):
        ff.plot(pl.concat([result, result]))


def test_keys_may_have_the_names_of_other_results_columns(log):
    renamed = log.with_columns(threshold=pl.col("country"), coverage=pl.col("version") == "v1", weight=2)
    chart = ff.plot(ff.evaluate(renamed, by=["threshold", "coverage"], metrics="f1"))
    assert chart.title.text == "F1 by threshold and coverage"
    assert get_points(ff.plot(ff.matrix(renamed, by="weight")))["value"].sum() == log.height


def test_a_metric_of_unknown_range_gets_an_axis_that_holds_it():
    table = pl.DataFrame({"model": ["a", "b"], "profit": [-5000.0, 12000.0], "recall_at_fpr_0_01": [0.2, 0.3]})
    chart = ff.plot(table.with_columns(f1=0.5))
    assert [panel.title.text for panel in chart.concat] == ["Profit", "Recall at FPR 0.01", "F1"]
    low, high = chart.to_dict()["concat"][0]["layer"][0]["encoding"]["x"]["scale"]["domain"]
    assert low < -5000 < 12000 < high


def test_one_s_own_metrics_and_operating_points_are_named_as_they_were_asked_for(log):
    result = ff.evaluate(log, by="version", metrics=["loss=-3*fp-fn", "recall@fpr=0.1", "precision@k=50"], ci=0.95)
    chart = ff.plot(result, metrics=["precision@k=50", "recall@fpr=0.1", "loss"])
    assert [panel.title.text for panel in chart.concat] == ["Precision in the top 50", "Recall at FPR 0.1", "Loss"]
    first = log.filter(version="v1")
    (_, fp), (fn, _) = sk.confusion_matrix(first["label"], first["score"] >= 0.5)
    assert get_points(chart, 2)["text"][0] == f"\N{MINUS SIGN}{3 * fp + fn:,}"


def test_a_leaderboard_keeps_its_order_and_models_stand_side_by_side_in_each_slice(log):
    options = {"models": {"reversed": 1 - log["score"], "lr": log["score"]}, "metrics": "roc_auc"}
    points = get_points(ff.plot(ff.evaluate(log, sort="-roc_auc", **options)))
    area = sk.roc_auc_score(log["label"], log["score"])
    assert points.select("row", "value").rows() == [("lr", pytest.approx(area)), ("reversed", pytest.approx(1 - area))]

    by_model = ff.evaluate(log, by="version", slicing="rollup", **options).sort("model", maintain_order=True)
    assert get_points(ff.plot(by_model)).select("row", "series").rows() == [
        (f"{name} · {model}", model) for name in ("overall", "v1", "v2") for model in ("lr", "reversed")
    ]


def test_classes_and_averages_are_named():
    result = ff.evaluate(label=[0, 1, 1], prediction=[0, 1, 0], average="none,macro", metrics="support")
    assert get_points(ff.plot(result)).select("row", "text").rows() == [
        ("class 0", "1"),
        ("class 1", "2"),
        ("macro average", "3"),
    ]


def test_provisional_periods_are_marked():
    days = [date(2026, 1, day) for day in (1, 2, 3)]
    table = pl.DataFrame({"period": days, "f1": [0.5, 0.6, 0.2], "provisional": [False, False, True]})
    chart = ff.plot(table)
    assert get_points(chart)["uncertain"].to_list() == [False, False, True]
    assert "is provisional" in get_caption(chart)


def test_a_curve_of_every_score_is_thinned_and_keeps_its_shape(log):
    result = ff.curve(log, all_thresholds=True, metrics="mcc").sample(fraction=1, shuffle=True, seed=0)
    chart = ff.plot(result, kind="roc")
    points = get_points(chart).sort("stop", descending=True)
    assert points.height < 1000
    assert f"of {log.height:,} points" in get_caption(chart)
    area = np.trapezoid(points["y"], points["x"])
    assert area == pytest.approx(sk.roc_auc_score(log["label"], log["score"]), abs=1e-4)


def test_a_curve_s_metrics_are_drawn_against_the_threshold(log):
    chart = ff.plot(ff.curve(log, threshold=[0.2, 0.7]), metrics=["precision", "recall"])
    assert {"Threshold", "Precision", "Recall"} <= set(draw_texts(chart))
    expected = sk.recall_score(log["label"], log["score"] >= 0.7)
    assert get_points(chart).filter(series="Recall", time=0.7)["value"].item() == pytest.approx(expected)


def test_a_matrix_has_the_truth_in_its_rows():
    log = pl.DataFrame({"label": list("aaabbc"), "prediction": list("abbbcc")})
    cells = get_points(ff.plot(ff.matrix(log))).select("row", "column", "text").rows()
    assert cells == [("a", "a", "1"), ("a", "b", "2"), ("b", "b", "1"), ("b", "c", "1"), ("c", "c", "1")]


def test_whatever_is_left_out_is_said_in_the_chart_and_in_a_note():
    many = pl.DataFrame({"id": range(6000), "f1": 0.5})
    hours = many.select(pl.from_epoch(pl.col("id") * 3600), "f1")
    classes = pl.DataFrame({"actual": range(30), "predicted": range(30), "n": range(1, 31)})
    for table, words, drawn in [
        (many, "first 50 of 6,000 slices", 50),
        (hours, "last 5,000 of 6,000", 5000),
        (classes, "largest 20 of 30 classes", 20),
    ]:
        with suppress_messages() as messages:
            chart = ff.plot(table)
        assert words in get_caption(chart)
        assert words in messages[0].text
        assert get_points(chart).height == drawn
    assert len(max(ff.plot(many, top=6000).to_dict(validate=False)["datasets"].values(), key=len)) == 6000


def list_code(node):
    """The expressions and field paths of a Vega specification."""
    if isinstance(node, list):
        for item in node:
            yield from list_code(item)
    elif isinstance(node, dict):
        for name, value in node.items():
            if name in ("signal", "expr", "update", "test", "field", "fields", "groupby") and not isinstance(
                value, dict
            ):
                yield json.dumps(value)
            elif name != "values":
                yield from list_code(value)


@pytest.mark.parametrize("name", ["dots", "trend", "curve", "matrix"])
def test_the_user_s_text_stays_text(name):
    texts = ["odd\"' + datum.a[0] \\", "odd</script><!--", "constructor", "__proto__"]
    key, number = "^odd.*[0]'$", 'odd"number'
    log = pl.DataFrame({key: texts * 2, number: [1] * 4 + [2] * 4, "label": [1] * 4 + [0] * 4, "score": 0.7})
    table = log.select(log[key], log[number], pl.lit(0.5).alias("odd.metric"), f1=0.5)
    chart = {
        "dots": lambda: ff.plot(table.head(4).drop(number), title=texts[1]),
        "trend": lambda: ff.plot(table, kind="trend"),
        "curve": lambda: ff.plot(ff.curve(log, by=key, threshold=[0.1, 0.9]), kind="roc"),
        "matrix": lambda: ff.plot(pl.DataFrame({"actual": texts, "predicted": texts, "n": 1})),
    }[name]()
    shown = [text.replace("\N{WORD JOINER}", "") for text in draw_texts(chart)]
    assert set(texts) <= set(shown)
    assert [code for code in list_code(vl_convert.vegalite_to_vega(chart.to_dict())) if "odd" in code] == []
    assert "odd</" not in chart.to_html()


def test_charts_can_be_joined_and_restyled(log):
    chart = ff.plot(ff.calibration(log), title="Mine", width=200) | ff.plot(ff.matrix(log))
    assert {"Mine", "Confusion matrix"} <= set(draw_texts(chart.configure(font="serif")))


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda log: log, {}, "'label', 'score', .* are not a result's"),
        (lambda log: "logs/", {}, "not a str"),
        (ff.tally, {}, "not a Tally"),
        (lambda log: log.with_columns(coverage=0.5), {}, "are not a result's"),
        (ff.evaluate, {"metrics": "recal"}, "no metric 'recal'. Did you mean 'recall'"),
        (ff.matrix, {"metrics": "f1"}, "There are no metrics"),
        (ff.evaluate, {"kind": "roc"}, "takes 'dots' or 'trend' for this result"),
        (ff.evaluate, {"kind": "trend"}, "A trend needs a key"),
        (ff.curve, {"kind": "roc", "metrics": "f1"}, "takes no metrics"),
        (ff.evaluate, {"top": 0}, "top"),
    ],
)
def test_bad_input_is_explained(log, make, options, message):
    with pytest.raises(ff.FourfoldError, match=message):
        ff.plot(make(log), **options)


def test_the_number_of_clusters_is_a_count_and_no_key(log):
    result = ff.evaluate(log, metrics=["f1", "recall"], ci=0.95, cluster="ts")
    assert ff.plot(result).title.text == "Metrics"
    assert get_points(ff.plot(result, metrics="n_clusters"))["text"].to_list() == ["6,000"]
