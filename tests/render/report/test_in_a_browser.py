"""The report as its reader meets it, in headless Chromium and Firefox."""

import re
from datetime import date

import polars as pl
import pytest

import fourfold as ff
from tests.render.report.pages import IN_A_BROWSER, ONLY_IN_CHROMIUM, SHOWN_ROWS, read_texts, resize
from tests.samples import with_cells

pytestmark = IN_A_BROWSER

COMPARISON = {"on": "model_version", "baseline": "v1"}
METRICS = ["accuracy", "precision", "recall", "f1"]
AWKWARD = [
    "</script><img src=x onerror=alert(1)>",
    "<!--<script>",
    "'single' \"double\" `back` \\ &amp;",
    "{{ 7 * 7 }} ${7} datum.x",
    "مرحبا بالعالم",
    "__proto__",
]


@pytest.fixture(scope="module")
def page(visit, fraud_log, tmp_path_factory):
    """The demo's report. Tests share it, and leave its controls as they found them."""
    output = tmp_path_factory.mktemp("page") / "demo.html"
    return visit(ff.report(fraud_log, output, by="day,model_version,country,device", **COMPARISON))


def pick_metric(page, metric):
    page.locator("#slices .picker").get_by_text(metric, exact=True).click()
    page.wait_for_selector("body[data-drawn=true]")


def read_chart_texts(page, title):
    return page.locator(f"figure:has(figcaption bdi:text-is('{title}')) .role-mark text").all_text_contents()


def read_cells(page, selector):
    """Each row's first cell as text, and the others as the numbers behind them."""
    rows = page.eval_on_selector_all(
        selector, "rows => rows.map(r => [r.cells[0].textContent, ...[...r.cells].slice(1).map(c => c.dataset.value)])"
    )
    return [(name, *(value and float(value) for value in values)) for name, *values in rows]


def test_every_section_is_there_and_every_chart_draws(page):
    sections = page.eval_on_selector_all("section", "sections => sections.map(section => section.id)")
    assert " ".join(sections) == "answer matrix over-time drift slices disparities scores comparison source"
    assert read_texts(page, "h1") == ["v2 is worse than v1 in BR · android"]
    marks = page.eval_on_selector_all(
        ".chart:has(svg)", "charts => charts.map(c => c.querySelectorAll('.role-mark path').length)"
    )
    # Four metrics over time, three keys, three pairs, three charts of scores and two of the comparison.
    assert len(marks) == 16
    assert min(marks) >= 2
    assert "NaN" not in page.inner_html("main")


def test_the_figures_equal_evaluates(page, fraud_log):
    overall = ff.evaluate(fraud_log, ci=0.95, metrics=[*METRICS, "roc_auc"]).row(0, named=True)
    assert read_texts(page, ".tiles .value") == [f"{overall[name]:.3f}" for name in METRICS]
    assert read_texts(page, "[data-metric=recall] .interval") == [
        f"{overall['recall_low']:.3f} to {overall['recall_high']:.3f}"
    ]
    assert read_texts(page, ".grid td b") == [f"{overall[cell]:,}" for cell in ("tp", "fn", "fp", "tn")]
    assert f"ROC AUC is {overall['roc_auc']:.3f}" in read_texts(page, "#scores .lede")[0]
    keys = ["model_version", "country", "device"]
    expected = {
        " ".join(f"{key} {row[key]}" for key in row["slice"].split(",")): tuple(
            row[name] for name in ("n", "tp", "fp", "fn", "tn", *METRICS)
        )
        for row in ff.evaluate(fraud_log, by=keys, slicing="cube")[1:].to_dicts()
    }
    assert {name: tuple(values) for name, *values in read_cells(page, "#slice-table tbody tr")} == expected
    change = ff.compare(fraud_log, by="country,device", **COMPARISON).filter(
        country="BR", device="android", metric="recall"
    )
    assert (
        read_chart_texts(page, "The change in each slice").count(f"\N{MINUS SIGN}{-change['change'][0]:.3f} worse") == 1
    )


def test_choosing_a_metric_changes_the_dots_the_heat_map_and_the_table(page, fraud_log):
    for metric, name in (("recall", "Recall"), ("f1", "F1")):
        pick_metric(page, name)
        devices, pairs = (ff.evaluate(fraud_log, by=by)[metric].sort() for by in ("device", "device,model_version"))
        assert read_chart_texts(page, "device") == [f"{value:.3f}" for value in devices]
        heat = read_chart_texts(page, "device \N{MULTIPLICATION SIGN} model_version")
        assert sorted(text.rstrip("?") for text in heat) == [f"{value:.3f}" for value in pairs]
        assert page.get_attribute("#slice-table th.chosen", "data-metric") == metric
        assert read_cells(page, SHOWN_ROWS)[0][0] == "model_version v2 country BR device android"
        assert page.is_checked(f"#comparison input[value={metric}]")
        assert read_texts(page, ".effect-totals:not([hidden]) p")[0].startswith(f"{name} moved by")


def test_the_table_sorts_and_filters(page, fraud_log):
    countries = ff.evaluate(fraud_log, by="country").sort("n")
    page.select_option("#grouping", label="country")
    for order in (countries, countries.reverse()):
        page.locator("#slice-table th").get_by_text("n", exact=True).click()
        assert [row[:2] for row in read_cells(page, SHOWN_ROWS)] == [
            (f"country {c}", n) for c, n in order["country", "n"].rows()
        ]
    page.select_option("#grouping", "")
    page.fill("#filter", "jp IOS")
    found = read_cells(page, SHOWN_ROWS)
    assert len(found) == 3
    assert all("JP" in name and "ios" in name for name, *_ in found)
    page.fill("#filter", "atlantis")
    assert read_texts(page, "#shown") == ["No slice matches “atlantis”."]
    page.fill("#filter", "")
    page.click("#more")
    assert page.locator(SHOWN_ROWS).count() == 60


def test_small_slices_look_uncertain_and_undefined_never_looks_like_zero(visit, tmp_path):
    parts = {"large": (400, 100, 400, 100), "small": (2, 1, 3, 1), "silent": (0, 0, 90, 10), "wrong": (0, 200, 0, 200)}
    log = pl.concat(with_cells(*cells).with_columns(shop=pl.lit(name), till=1) for name, cells in parts.items())
    log = pl.concat([log, with_cells(50, 5, 50, 5).with_columns(shop=pl.lit("large"), till=2)])
    page = visit(ff.report(log, tmp_path / "r.html", by="shop,till", metrics="precision"))
    assert read_chart_texts(page, "shop") == ["0.000", "0.667", "0.811", "undefined: nothing flagged"]
    assert page.locator(".dots").first.locator(".mark-symbol path").count() == 3
    assert page.locator(".dots").first.locator(".mark-symbol path[fill='var(--paper)']").count() == 1
    heat = read_chart_texts(page, "shop \N{MULTIPLICATION SIGN} till")
    assert sorted(heat) == ["0.000", "0.667?", "0.800", "0.909", "n/a"]
    page.select_option("#grouping", label="shop")
    for order in (["wrong", "small", "large", "silent"], ["large", "small", "wrong", "silent"]):
        page.click("#slice-table th.metric")
        assert [name for name, *_ in read_cells(page, SHOWN_ROWS)] == [f"shop {shop}" for shop in order]
    assert read_texts(page, f"{SHOWN_ROWS} .metric")[-1] == "undefined"
    page.check("#hide-uncertain")
    assert [name for name, *_ in read_cells(page, SHOWN_ROWS)] == ["shop large", "shop wrong"]


@ONLY_IN_CHROMIUM
def test_a_warning_is_on_the_first_screen_in_light_dark_and_print(visit, tmp_path):
    (tmp_path / "log").mkdir()
    with_cells(8, 2, 89, 1).write_parquet(tmp_path / "log" / "good.parquet")
    (tmp_path / "log" / "damaged.parquet").write_text("not Parquet")
    page = visit(ff.report(tmp_path / "log", tmp_path / "r.html", skip_unreadable=True))
    warnings = page.locator("#warnings")
    assert "damaged.parquet" in warnings.inner_text()
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "light")):
        page.emulate_media(media=media, color_scheme=scheme)
        assert warnings.is_visible()
        assert warnings.bounding_box()["y"] < page.locator(".tiles").bounding_box()["y"] < 900


def test_awkward_text_stays_text_everywhere(visit, tmp_path):
    key = "<b>k</b>.[0]"
    positive = "<i onclick=alert(2)>ill</i>"
    versions = ["<u>old</u>", "</script>new"]
    values = [*AWKWARD, "long " * 2000, "abc\N{RIGHT-TO-LEFT OVERRIDE}def"]
    log = pl.concat(
        with_cells(
            *((5, 20, 20, 35) if (value, arm) == (AWKWARD[0], 1) else (36, 4, 36, 4)), positive, "well"
        ).with_columns(
            pl.lit(value).alias(key), model=pl.lit(version), day=date(2026, 1, day), score=pl.int_range(80) / 80
        )
        for value in values
        for arm, version in enumerate(versions)
        for day in (1, 2)
    )
    options = {"positive": positive, "on": "model", "baseline": versions[0], "title": "</title><h1>x"}
    page = visit(ff.report(log, tmp_path / "r.html", by=["day", "model", key], **options))
    assert page.locator("img, u, [onerror], [onclick]").count() == 0
    assert (page.locator("script").count(), page.locator("h1").count()) == (3, 1)
    assert page.title().startswith("</title><h1>x")
    assert read_texts(page, "h1") == [f"{versions[1]} is worse than {versions[0]} in {AWKWARD[0]}"]
    assert positive in read_texts(page, ".grid th")
    assert set(versions) <= set(read_texts(page, "#over-time .legend bdi"))
    assert {*AWKWARD, key, "abc\\u202edef"} <= set(read_texts(page, "#slice-table bdi"))
    for kind in ("dots", "heat", "changes", "effects"):
        labels = [
            label.rstrip("\N{LEFT-TO-RIGHT MARK}") for label in read_texts(page, f".{kind} .role-axis-label text")
        ]
        patterns = [".*".join(map(re.escape, label.split("…"))) for label in labels if len(label) > 8]
        assert all(any(re.fullmatch(pattern, value) for pattern in patterns) for value in AWKWARD), kind
    page.locator(".changes .mark-symbol path").first.hover()
    assert page.text_content("#vg-tooltip-element").startswith(AWKWARD[0])
    assert page.locator("img").count() == 0
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def compute_luminance(colour):
    red, green, blue = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
    linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in (red, green, blue)]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


def compute_contrast(page, one, other):
    """WCAG's ratio between two of the stylesheet's colours."""
    read = """name => {
        const probe = document.querySelector(".logo");
        probe.style.color = `var(--${name})`;
        return getComputedStyle(probe).color;
    }"""
    dark, light = sorted(compute_luminance(page.evaluate(read, name)) for name in (one, other))
    return (light + 0.05) / (dark + 0.05)


@ONLY_IN_CHROMIUM
def test_it_is_legible_on_a_phone_in_light_dark_and_print(page):
    resize(page, 375)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.eval_on_selector_all(
        ".chart, .scrolls", "all => all.every(one => one.scrollWidth <= one.clientWidth + 1)"
    )
    assert (
        len(set(page.eval_on_selector_all(".legend path", "all => all.map(p => p.getAttribute('stroke-dasharray'))")))
        > 1
    )
    for media, scheme, is_dark in (("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)):
        page.emulate_media(media=media, color_scheme=scheme)
        assert (compute_luminance(page.evaluate("getComputedStyle(document.body).backgroundColor")) < 0.1) == is_dark
        label = page.evaluate("getComputedStyle(document.querySelector('.dots .role-mark text')).fill")
        assert (compute_luminance(label) > 0.3) == is_dark
        for pair in (("ink", "heat-5"), ("muted", "panel"), ("bad", "paper"), ("warn", "paper"), ("accent", "paper")):
            assert compute_contrast(page, *pair) >= 4.5, (scheme, pair)
        assert all(compute_contrast(page, f"series-{number}", "paper") >= 3 for number in range(6))
    page.emulate_media(media="screen", color_scheme="light")
    page.set_viewport_size({"width": 1200, "height": 900})


@ONLY_IN_CHROMIUM
@pytest.mark.parametrize(
    "options",
    [
        {"where": "label IS NULL", "by": "day,country,device"},
        {"where": "NOT label", "by": "day,country,device", "metrics": "recall,lift,prevalence,roc_auc,log_loss"},
        {"where": "id = 1"},
        {"label": "device", "prediction": "guess=CASE WHEN id % 3 = 0 THEN 'ios' ELSE device END", "average": "macro"},
    ],
    ids=["no labels", "one class", "one row", "multiclass"],
)
def test_thin_and_odd_logs_draw_cleanly(visit, fraud_log, tmp_path, options):
    page = visit(ff.report(sorted(fraud_log.glob("day=*"))[:2], tmp_path / "r.html", **options))
    assert not re.search(r"\b(NaN|None|nan)\b", page.inner_text("main"))
    assert page.locator(".chart svg").count() == page.locator("main figure:not([hidden]) .chart").count()
