"""Any slice over time, for any count metric, as a browser draws it."""

import re
from datetime import date

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.render.report.pages import (
    IN_A_BROWSER,
    ONLY_IN_CHROMIUM,
    SHOWN_ROWS,
    read_spoken_points,
    read_texts,
    resize,
    wait_for_charts,
)
from tests.samples import with_cells

pytestmark = IN_A_BROWSER

KEYS = "day,model_version,country,device"
NUMBER = r"(\N{MINUS SIGN}?[\d,.]+\d|\d)"
# A figure is written to three decimals, or as a whole number from 1,000 up.
AS_WRITTEN = {"abs": 5.01e-4, "rel": 5.01e-4}


@pytest.fixture(scope="module")
def demo(fraud_log, tmp_path_factory):
    output = tmp_path_factory.mktemp("over_time") / "demo.html"
    return ff.report(fraud_log, output, by=KEYS, on="model_version", baseline="v1")


def to_number(text):
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-"))


def read_line(page, chart, name=""):
    """The value and the interval's ends of each point of a line, by its period."""
    pattern = re.compile(rf"(\S+){re.escape(name and f' · {name}')}: .* {NUMBER}(?: \({NUMBER} to {NUMBER}\))?, n = ")
    matches = filter(None, map(pattern.match, read_spoken_points(page, chart)))
    return {match[1]: [end and to_number(end) for end in match.groups()[1:]] for match in matches}


def assert_line_equals(line, table, time, metric):
    rows = (
        table.drop_nulls(metric).select(pl.col(time).cast(pl.String), metric, f"{metric}_low", f"{metric}_high").rows()
    )
    assert len(rows) > 1
    assert line == {period: pytest.approx(figures, **AS_WRITTEN) for period, *figures in rows}


def click_at(page, locator):
    """A click where something is, on whatever lies there."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    wait_for_charts(page)


def test_choosing_a_slice_anywhere_shows_it_over_time(visit, demo, fraud_log):
    page = visit(demo)
    places = {
        "h1 a": ("BR · android", "country = 'BR' AND device = 'android'"),
        f"{SHOWN_ROWS} td:nth-child(2)": (
            "v2 · BR · android",
            "model_version = 'v2' AND country = 'BR' AND device = 'android'",
        ),
        "#slices .dots .role-axis-label text:text-is('JP')": ("JP", "country = 'JP'"),
        "#slices .heat .mark-rect path": ("v1 · BR", "model_version = 'v1' AND country = 'BR'"),
        "#gaps a:has(bdi:text-is('ios'))": ("ios", "device = 'ios'"),
        ".changes .role-axis-label text:text-is('BR · android')": (
            "BR · android",
            "country = 'BR' AND device = 'android'",
        ),
    }
    for selector, (name, where) in places.items():
        click_at(page, page.locator(selector).first)
        assert read_texts(page, "#history-title") == [f"{name} over time"], selector
        metric = page.input_value("#history select")
        expected = ff.evaluate(fraud_log, by="day", where=where, metrics=metric, ci=0.95)
        assert_line_equals(read_line(page, "#history", name), expected, "day", metric)
        page.keyboard.press("Escape")
        assert not page.is_visible("#history")


def test_a_slice_in_a_sentence_opens_on_that_sentences_metric(visit, demo):
    page = visit(demo)
    for heading, metric in (("Weakest", "f1"), ("Change", "recall")):
        line = page.locator(".findings li", has_text=heading).locator(".line:has(a)").first
        assert metric in line.inner_text().lower()
        line.locator("a").click()
        assert page.input_value("#history select") == metric


def test_the_keyboard_opens_a_slice_and_comes_back_to_its_row(visit, demo):
    page = visit(demo)
    button = page.locator(f"{SHOWN_ROWS} button").nth(2)
    button.focus()
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "history"
    page.keyboard.press("Escape")
    assert button.evaluate("button => button === document.activeElement")


def test_every_count_metric_is_in_the_picker_and_equals_evaluate(visit, tmp_path):
    cells = {"busy": (400, 30, 5000, 90), "tie": (1, 15, 1, 7), "silent": (0, 0, 90, 10), "perfect": (6, 0, 9, 0)}
    log = pl.concat(
        with_cells(*(count * day for count in own)).with_columns(shop=pl.lit(shop), day=date(2026, 3, day))
        for shop, own in cells.items()
        for day in (1, 2)
    )
    catalogue = ff.metrics()
    names = [*catalogue.filter(family="count")["metric"], "f2"]
    assert "fpr" in names
    page = visit(ff.report(log, tmp_path / "r.html", by="day,shop", metrics="f1", ci=0.9))
    by_shop, by_day = (ff.evaluate(log, by=by, metrics=names, ci=0.9) for by in ("shop", "day"))
    read = "rows => rows.map(r => [r.cells[0].textContent, r.querySelector('.chosen').dataset.value ?? null])"
    for name in set(names) - {"f1"}:
        page.select_option("#slices select.metrics", name)
        wait_for_charts(page)
        shown = {shop: value and float(value) for shop, value in page.eval_on_selector_all(SHOWN_ROWS, read)}
        assert shown == pytest.approx({f"shop {shop}": value for shop, value in by_shop["shop", name].rows()}), name
        assert_line_equals(read_line(page, "#over-time figure:first-child"), by_day, "day", name)


@ONLY_IN_CHROMIUM
def test_the_script_writes_a_figure_as_the_table_does(visit, tmp_path):
    """The table's own columns are written by Python, and a picked one by the page. 1/16 is a tie at three decimals."""
    cells = [(1, 15, 3, 15), (3, 13, 0, 13), (1, 999_999, 9, 299), (99_999, 1, 0, 0), (0, 0, 5, 0), (5, 0, 7, 0)]
    log = pl.concat(
        pl.DataFrame({"shop": index, "label": [1, 0, 0, 1], "prediction": [1, 1, 0, 0], "rows": own})
        for index, own in enumerate(cells)
    )
    page = visit(ff.report(log, tmp_path / "r.html", by="shop", count="rows", metrics="ppv,sensitivity"))
    for named, picked in enumerate(("precision", "recall")):
        page.select_option("#slices select.metrics", picked)
        read = """rows => rows.map(row => [...row.querySelectorAll('.metric')].map(
            cell => [cell.innerHTML, cell.classList.contains('uncertain')]))"""
        for row in page.eval_on_selector_all(SHOWN_ROWS, read):
            assert row[2] == row[named]


@ONLY_IN_CHROMIUM
@pytest.mark.parametrize(
    "options",
    [
        {"weight": "amount", "engine": "duckdb"},
        {"cluster": "user=id % 5000", "engine": "polars"},
        {"label": "device", "prediction": "guess=CASE WHEN id % 3 = 0 THEN 'ios' ELSE device END", "average": "macro"},
    ],
    ids=["weights", "clusters", "multiclass"],
)
def test_figures_that_need_more_than_cells_have_a_history_too(visit, fraud_log, tmp_path, options):
    days = sorted(fraud_log.glob("day=*"))[:3]
    page = visit(ff.report(days, tmp_path / "r.html", by="ts:day,country", metrics="recall", **options))
    page.locator(SHOWN_ROWS, has_text="BR").click()
    expected = ff.evaluate(days, by="ts:day,country", metrics="recall,mcc", ci=0.95, **options).filter(country="BR")
    for metric in ("recall", "mcc"):
        page.select_option("#history select", metric)
        wait_for_charts(page)
        assert_line_equals(read_line(page, "#history", "BR"), expected, "ts_day", metric)


@ONLY_IN_CHROMIUM
def test_a_named_ranking_metric_has_a_line_for_each_version(visit, fraud_log, tmp_path):
    options = {"by": "ts:week,model_version", "metrics": "roc_auc", "ci": 0.9}
    page = visit(ff.report(fraud_log, tmp_path / "r.html", **options))
    expected = ff.evaluate(fraud_log, **options)
    for version in ("v1", "v2"):
        line = read_line(page, "#over-time", version)
        assert_line_equals(line, expected.filter(model_version=version), "ts_week", "roc_auc")


def make_days(days, **columns):
    return pl.concat(with_cells(30, 5, 50, 5).with_columns(day=date(2026, 3, day), **columns) for day in days)


def count_strokes(page, selector):
    """How many separate pieces each line or band is drawn in."""
    return page.eval_on_selector_all(
        selector, "paths => paths.map(path => path.getAttribute('d').split('M').length - 1)"
    )


def test_a_line_and_its_band_break_at_days_with_no_rows(visit, tmp_path):
    log = pl.concat(
        [make_days([1, 2, 3, 6, 7, 8, 9, 10], model=pl.lit("a")), make_days([1, 2, 6, 7, 9, 10], model=pl.lit("b"))]
    )
    page = visit(ff.report(log, tmp_path / "r.html", by="day,model", metrics="recall"))
    assert count_strokes(page, "#over-time .mark-line path") == [2, 3]
    assert count_strokes(page, "#over-time .mark-area path") == [2, 3]


def test_three_days_have_three_labels(visit, tmp_path):
    page = visit(ff.report(make_days([1, 2, 3]), tmp_path / "r.html", by="day", metrics="recall"))
    labels = read_texts(page, "#over-time .role-axis-label text")
    assert [label for label in labels if "Mar" in label] == ["1 Mar", "2 Mar", "3 Mar"]


def test_points_are_spoken_in_words(visit, demo):
    page = visit(demo)
    spoken = page.eval_on_selector_all(
        ".role-mark path[aria-label]", "all => all.map(p => p.getAttribute('aria-label'))"
    )
    assert len(spoken) > 100
    assert not [text for text in spoken if re.search(r"\b(tooltip|value|series|row|time|shade): ", text)]


def test_a_failed_gate_shows_its_slice_with_the_limit_and_the_turn(visit, tmp_path):
    recalls = [0.9, 0.9, 0.55, 0.9, 0.9, 0.9, 0.4, 0.65, 0.4, 0.4]
    parts = []
    for day, recall in enumerate(recalls, 1):
        for country, own in (("BR", recall), ("DE", 0.9)):
            cells = with_cells(round(200 * own), 10, 300, round(200 * (1 - own)))
            parts.append(cells.with_columns(day=date(2026, 3, day), country=pl.lit(country)))
    pl.concat(parts).write_parquet(tmp_path / "log.parquet")
    gate = '[[gate]]\nmetric = "recall"\nby = ["country"]\nmin = 0.6'
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "day"\nby = ["country"]\nreport = "r.html"\n{gate}'
    (tmp_path / "job.toml").write_text(job)
    ff.run(tmp_path / "job.toml", as_of="2026-03-11")
    assert np.mean(recalls) > 0.6  # So the table, which pools the days, makes the alarm look false.

    page = visit(tmp_path / "r.html")
    assert read_texts(page, "h1") == ["1 gate check failed: recall in country=BR"]
    spoken = sorted(read_spoken_points(page, "#gates"))
    assert [float(text.split()[1]) for text in spoken] == recalls

    def locate(selector):
        box = page.locator(f"#gates {selector}").bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    (_, at_90), (turn, at_40) = (locate(f"path[aria-label^='2026-03-0{day}']") for day in (1, 7))
    limit, marked = (page.locator("#gates .mark-rule.role-mark line").nth(index).bounding_box() for index in (0, 1))
    assert limit["y"] + limit["height"] / 2 == pytest.approx(at_40 + (at_90 - at_40) * 0.2 / 0.5, abs=1.5)
    assert marked["x"] + marked["width"] / 2 == pytest.approx(turn, abs=1.5)

    resize(page, 375)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    visible = page.eval_on_selector_all(
        "#slice-table th.metric", "all => all.filter(th => th.offsetWidth).map(th => th.textContent)"
    )
    assert visible == ["Recall"]
