"""The table's filter and paging, the threshold, and the labels of the charts, in a browser."""

import polars as pl
import pytest

import fourfold as ff
from tests.render.report.pages import IN_A_BROWSER, ONLY_IN_CHROMIUM, SHOWN_ROWS, read_texts, resize
from tests.samples import with_cells

pytestmark = IN_A_BROWSER

PEOPLE = [
    ("Male", "Asian", "DE", "desktop"),
    ("Female", "Caucasian", "BR", "android"),
    ("Female", "Native American", "BR", "desktop"),
    ("Male", "African-American", "US", "android tv"),
]


@pytest.fixture(scope="module")
def people_report(tmp_path_factory):
    rows = pl.DataFrame(PEOPLE, schema=["sex", "race", "country", "device"], orient="row")
    log = rows.join(with_cells(8, 2, 9, 1), how="cross")
    return ff.report(log, tmp_path_factory.mktemp("people") / "r.html", by=rows.columns, slicing="each")


@pytest.fixture(scope="module")
def demo(fraud_log, tmp_path_factory):
    return ff.report(fraud_log, tmp_path_factory.mktemp("controls") / "r.html", by="model_version,country,device")


def test_the_filter_matches_values_and_never_parts_of_other_words(visit, people_report):
    page = visit(people_report)
    read = "rows => rows.map(r => [...r.querySelectorAll('.pair bdi:last-child')].map(value => value.textContent))"
    slices = page.eval_on_selector_all("#slice-table tbody tr", read)
    # For each text, the values of which a slice must have one from every set.
    wanted = {
        "Male": [{"Male"}],
        "asian": [{"Asian"}],
        "DE": [{"DE"}],
        "des": [{"desktop"}],
        "android": [{"android"}],
        "android tv": [{"android tv"}],
        "american": [{"Native American", "African-American"}],
        "Native American BR": [{"Native American"}, {"BR"}],
        "BR · android": [{"BR"}, {"android"}],
        "country=BR": [{"BR"}],
        "country = BR, device=android": [{"BR"}, {"android"}],
        "country BR": [{"BR"}],
        "device=DE": [{"desktop"}],
        "device=BR": [set()],
        "country": [set()],
        "male cauc": [set()],
    }
    for text, sets in wanted.items():
        page.fill("#filter", text)
        expected = [values for values in slices if all(own & set(values) for own in sets)]
        assert expected or sets == [set()]
        assert sorted(page.eval_on_selector_all(SHOWN_ROWS, read)) == sorted(expected), text


def test_the_last_show_more_leaves_the_focus_on_the_first_new_row(visit, demo):
    page = visit(demo)
    page.focus("#more")
    page.keyboard.press("Enter")
    assert page.evaluate("document.activeElement.id") == "more"
    page.keyboard.press("Enter")
    assert not page.is_visible("#more")
    assert page.evaluate("document.activeElement.closest('tr').sectionRowIndex") == 60


def test_a_filtered_table_says_so_under_it(visit, demo):
    page = visit(demo)
    total = page.locator("#slice-table tbody tr").count()
    page.fill("#filter", "BR · android")
    assert read_texts(page, "#shown") == [f"3 of {total} slices match “BR · android”."]


@ONLY_IN_CHROMIUM
def test_print_keeps_that_line_and_the_threshold(visit, demo):
    page = visit(demo)
    page.emulate_media(media="print")
    assert [page.is_visible(each) for each in ("#filter", "#shown", "#threshold-value")] == [False, True, True]


def assert_readouts_equal_evaluate(page, log, threshold, **options):
    names = ("precision", "recall", "f0_5", "f1", "f2")
    row = ff.evaluate(log, threshold=threshold, metrics=names, **options).row(0, named=True)
    expected = [*(f"{row[cell]:,}" for cell in ("tp", "fn", "fp", "tn")), *(f"{row[name]:.3f}" for name in names)]
    assert read_texts(page, "[data-readout]") == expected


def test_the_slider_moves_in_equal_steps_and_gives_what_evaluate_gives(visit, demo, fraud_log):
    page = visit(demo)
    assert page.input_value("#threshold-value") == "0.5"
    cursor_positions = set()
    for stop, version in ((5, None), (61, None), (62, None), (62, "v2")):
        page.select_option("#series", label=version or "all rows")
        page.fill("#threshold", str(stop))
        assert page.input_value("#threshold-value") == str(stop / 100)
        assert_readouts_equal_evaluate(page, fraud_log, stop / 100, where=version and f"model_version = '{version}'")
        cursor_positions.add(page.locator(".precision_recall .role-mark path").last.get_attribute("transform"))
    assert len(cursor_positions) == 4


def test_a_typed_threshold_is_exact_or_says_which_stands_for_it(visit, demo, fraud_log):
    page = visit(demo)
    page.fill("#threshold-value", "0.037")
    assert_readouts_equal_evaluate(page, fraud_log, 0.037)
    assert (read_texts(page, "#threshold-remark"), page.input_value("#threshold")) == ([""], "4")
    page.fill("#threshold-value", "0.6531")
    assert_readouts_equal_evaluate(page, fraud_log, 0.65)
    assert "the figures at 0.65, the nearest" in read_texts(page, "#threshold-remark")[0]
    page.fill("#threshold-value", "high")
    assert read_texts(page, "#threshold-remark") == ["Type a number. These are the figures at 0.65."]


def test_deciles_have_a_stop_each_and_any_threshold_between_them_is_exact(visit, tmp_path):
    log = pl.DataFrame({"score": [*range(1, 11)] * 3, "label": [0, 0, 1, 0, 1, 1] * 5})
    page = visit(ff.report(log, tmp_path / "r.html", threshold=5, by=[]))
    assert page.get_attribute("#threshold", "max") == "9"
    page.fill("#threshold-value", "6.5")
    assert_readouts_equal_evaluate(page, log, 6.5)
    assert read_texts(page, "#threshold-remark") == [""]


def test_what_a_class_is_taken_for_fits_a_phone(visit, tmp_path):
    classes = [f"class {number}" for number in range(14)]
    log = pl.DataFrame({"label": classes * 3, "prediction": [*classes, *classes, *reversed(classes)]})
    page = visit(ff.report(log, tmp_path / "r.html", average="macro"))
    resize(page, 375)
    cell = page.locator("#classes td.taken-for").first
    box = cell.bounding_box()
    assert cell.inner_text().split() == ["class", "13", "33.3%", "of", "it"]
    assert box["height"] < 60
    assert box["x"] + box["width"] <= 375


@pytest.mark.parametrize(
    "pattern", ["payments-gateway-production-europe-{}", "payments-gateway-{}-production-europe-west"]
)
def test_long_names_keep_what_tells_them_apart(visit, tmp_path, pattern):
    names = [pattern.format(part) for part in ("alpha", "bravo", "delta")]
    rows = pl.DataFrame({"service": names}).join(pl.DataFrame({"caller": names}), how="cross")
    page = visit(ff.report(rows.join(with_cells(8, 2, 9, 1), how="cross"), tmp_path / "r.html", by="service,caller"))
    resize(page, 375)
    axes = page.eval_on_selector_all(
        "#slices .role-axis-label", "axes => axes.map(axis => [...axis.children].map(label => label.textContent))"
    )
    shortened = [labels for labels in axes if "…" in labels[0]]
    assert [len(set(labels)) for labels in shortened] == [3] * 4
