"""A report's sentences, held to the figures of the commands that it stands on."""

import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import fourfold as ff
from tests.render.report.pages import Sections
from tests.samples import with_cells

METRICS = ["precision", "recall", "f1"]
DAYS = [date(2026, 3, 1) + timedelta(days) for days in range(14)]
FIGURE = r"(\d\.\d+)"
METRIC = "(precision|recall|F1)"


@pytest.fixture
def page(tmp_path):
    return lambda log, **options: Sections(ff.report(log, tmp_path / "report.html", **options))


def read_headline(report):
    return re.sub(r"<[^>]*>", "", re.search(r"<h1>(.*?)</h1>", report.html, re.DOTALL)[1])


def make_log(seed):
    """Up to three faults of any size, each in a slice of its own choosing."""
    random = np.random.default_rng(seed)
    rows = int(random.choice([600, 6000, 30_000]))
    values = {"model": ["v1", "v2", "v3"][: random.integers(2, 4)], "shop": list("ABCD"), "till": ["left", "right"]}
    keys = {key: random.choice(own, rows) for key, own in values.items()}
    recall = np.full(rows, 0.8)
    for _ in range(random.integers(4)):
        chosen = random.choice(list(keys), random.integers(1, 3), replace=False)
        recall[np.all([keys[key] == random.choice(values[key]) for key in chosen], axis=0)] -= random.uniform(0, 0.3)
    label = random.random(rows) < 0.4
    return pl.DataFrame({**keys, "label": label, "prediction": random.random(rows) < np.where(label, recall, 0.1)})


def parse_slice(text):
    return dict(pair.split() for pair in text.split(", "))


@pytest.mark.parametrize("seed", range(12))
def test_what_is_said_of_slices_is_what_find_and_evaluate_give(page, seed):
    log, keys = make_log(seed), ["model", "shop", "till"]
    options = {"metrics": METRICS, **({"where": "shop <> 'D'"} if seed % 3 == 0 else {})}
    report = page(log, by=keys, **options)
    answer, whole = report["answer"], "in the filtered rows" if "where" in options else "overall"
    overall, *slices = ff.evaluate(log, by=keys, slicing="cube", ci=0.95, **options).to_dicts()
    found = ff.find(log, by=keys, depth=3, **options)
    behind = [row for row in slices if any((row[f"{name}_high"] or 1) < overall[name] for name in METRICS)]

    claims = re.findall(
        rf"((?:(?:model|shop|till) \w+(?:, )?)+) has {METRIC} {FIGURE} .*?against {FIGURE} {whole}", answer
    )
    assert bool(claims) == bool(found.height or behind)
    for text, metric, own, other in claims:
        named = dict.fromkeys(keys) | parse_slice(text)
        (row,) = (row for row in slices if named.items() <= row.items())
        assert (own, other) == (f"{row[metric.lower()]:.3f}", f"{overall[metric.lower()]:.3f}")
        assert f"{text.replace(',', '')} {row['n']:,} " in report["slices"]
        if found.height:
            assert any(named.items() <= each.items() for each in found.filter(metric=metric.lower()).to_dicts())
    assert ("No slice is worse than the rest" in answer) == found.is_empty()
    assert ("no slice is clearly behind" in answer) == (found.is_empty() and not behind)
    assert (", but " in read_headline(report)) == bool(found.height)
    if found.is_empty() and behind:
        assert f"{len(behind)} of {len(slices)} slices ha" in answer
    if "where" in options:
        assert "rows where shop <> 'D'" in answer
        assert not [name for name in report.markup if "overall" in report[name].lower()]


@pytest.mark.parametrize("seed", range(12))
def test_what_is_said_of_candidates_is_what_compare_gives(page, seed):
    log = make_log(seed)
    options = {"on": "model", "baseline": "v1", "metrics": METRICS}
    report = page(log, by="shop", **options)
    worse = ff.compare(log, by="shop", **options).filter(verdict="worse")
    shops = {model: set(rows["shop"]) for (model,), rows in worse.group_by("model")}

    claims = re.findall(r"(v\d) (?:is worse than v1 )?in ([A-D])(?: and (\d) other)?", read_headline(report))
    assert {model: 1 + int(others or 0) for model, _, others in claims} == {m: len(own) for m, own in shops.items()}
    assert all(shop in shops[model] for model, shop, _ in claims)
    assert not claims or f"Change From v1 to {claims[0][0]}," in report["answer"]
    assert f"Of 4 slices, {worse['shop'].n_unique() or 'none'} got clearly worse" in report["answer"]
    for shop, model, metric, *values in re.findall(
        rf"In shop (\w), (?:(v\d)'s )?{METRIC} went from {FIGURE} to {FIGURE}", report["answer"]
    ):
        row = worse.filter(shop=shop, model=model or "v2", metric=metric.lower()).row(0, named=True)
        assert values == [f"{row['baseline']:.3f}", f"{row['candidate']:.3f}"]


def test_each_candidate_is_blamed_only_for_its_own_slice(page):
    broken = {("v2", "A"): 100, ("v3", "B"): 120}
    log = pl.concat(
        with_cells(tp := broken.get((model, shop), 180), 0, 50, 200 - tp).with_columns(
            model=pl.lit(model), shop=pl.lit(shop)
        )
        for model in ("v1", "v2", "v3")
        for shop in "AB"
    )
    report = page(log, by="shop", on="model", baseline="v1", metrics="recall")
    assert read_headline(report) == "v2 is worse than v1 in A, and v3 in B"


def test_a_slice_that_is_a_little_behind_for_sure_is_named(page):
    cells = {"A": (7000, 0, 0, 3000), "B": (36_500, 0, 0, 13_500)}
    log = pl.concat(with_cells(*own).with_columns(shop=pl.lit(shop)) for shop, own in cells.items())
    assert read_headline(page(log, by="shop", metrics="recall")) == "Recall is 0.725 overall, but 0.700 in A"


def test_a_tally_of_filtered_rows_shows_its_filter(page):
    report = page(ff.tally(make_log(1), by="shop,till", where="model = 'v1'"), where="shop = 'A'")
    assert "rows where (model = 'v1') AND (shop = 'A')" in report["answer"]


# Stores and their gates


def make_days(recall_of):
    """200 positives for each day, country and device."""
    parts = []
    for index, day in enumerate(DAYS):
        for country in ("BR", "DE"):
            for device in ("android", "ios"):
                tp = round(200 * recall_of(index, country, device))
                keys = {"day": day, "country": pl.lit(country), "device": pl.lit(device)}
                parts.append(with_cells(tp, 10, 90, 200 - tp).with_columns(**keys))
    return pl.concat(parts)


FALLING = make_days(
    lambda index, country, device: 0.3 if (country, device) == ("BR", "android") and index >= 10 else 0.9
)


def run_job(folder, gates, log=FALLING, by=("country", "device")):
    log.write_parquet(folder / "log.parquet")
    job = f'log = "log.parquet"\nstore = "store"\nperiod = "day"\nby = {list(by)}\n'
    (folder / "job.toml").write_text(job + "".join(f"[[gate]]\n{gate}\n" for gate in gates))
    ff.run(folder / "job.toml", as_of="2026-03-15")
    return folder / "store"


def test_a_filtered_report_headlines_only_the_failures_within_it(page, tmp_path):
    store = run_job(tmp_path, ['metric = "recall"\nby = ["country"]\nmin = 0.8'])
    for where in ("country = 'BR'", "country = 'BR' AND period >= '2026-03-14'", "device <> 'tv'"):
        assert read_headline(page(store, where=where)) == "1 gate check failed: recall in country=BR"
    for where in ("country = 'DE'", "device = 'ios'", "period < '2026-03-05'"):
        report = page(store, where=where)
        assert "gate" not in read_headline(report)
        assert "country=BR" not in report["answer"]
        assert "outside this report's filter are left out. Of those, 1 failed." in report["answer"]


@pytest.mark.parametrize(
    ("gate", "values", "limit", "turn"),
    [
        (
            'metric = "recall"\nwhere = "device = \'android\'"\nby = ["country"]\nmin = 0.8',
            (0.9, 0.3),
            0.8,
            "below 0.800",
        ),
        ('metric = "fnr"\nby = ["device", "country"]\nmax = 0.2', (0.1, 0.7), 0.2, "above 0.200"),
        ('metric = "recall"\nmax_drop = 0.05\nbaseline = "2026-03-01..2026-03-07"', (0.9, 0.75), 0.85, "below 0.850"),
        ('metric = "missed=fn/(tp+fn)"\nmax_change = "50%"\nbaseline = "2026-03-01"', (0.1, 0.25), 0.15, "above 0.150"),
        ('metric = "recall"\nby = ["country"]\nwindow = 5\nmin = 0.8', (0.9, 0.6), 0.8, "below 0.800"),
    ],
)
def test_a_failed_checks_history_is_of_its_own_rows_and_limit(page, tmp_path, gate, values, limit, turn):
    report = page(run_job(tmp_path, [gate]))
    (points,) = report.list_points("gates")
    assert points["value"] == pytest.approx([values[0]] * 10 + [values[1]] * 4)
    assert report.list_charts("trend")[0]["views"][""]["parameters"]["limits"] == pytest.approx([limit])
    assert f"It turned on 2026-03-11: {turn} in 4 of 4 periods from then on, and in none of the 10" in report["answer"]


def test_a_candidates_history_has_its_rows_alone(page, tmp_path):
    for candidate in ("", 'candidate = "android"'):
        gate = f'metric = "recall"\nby = ["country"]\non = "device"\nbaseline = "ios"\nmax_drop = 0.1\n{candidate}'
        (points,) = page(run_job(tmp_path, [gate])).list_points("gates")
        assert points["value"] == pytest.approx([0.9] * 10 + [0.3] * 4)


def test_a_slice_whose_rows_stopped_is_drawn_down_to_none(page, tmp_path):
    log = FALLING.filter((pl.col("country") == "BR") | (pl.col("day") < DAYS[12]), pl.col("day") != DAYS[1])
    report = page(run_job(tmp_path, ['by = ["country"]\nrequire_rows = 100'], log))
    assert read_headline(report) == "1 gate check failed: the row count in country=DE"
    assert report.list_points("gates")[0]["value"] == [600, 0] + [600] * 10 + [0] * 2
    assert "It turned on 2026-03-13" in report["gates"]


def test_a_ratio_gate_shows_the_ratios_that_it_judged(page, tmp_path):
    report = page(run_job(tmp_path, ['metric = "recall"\non = "country"\nmin_ratio = 0.8']))
    assert report.list_points("gates")[0]["value"] == pytest.approx([0.6 / 0.9])
    assert "The ratio of recall The gate" in report["gates"]
    assert "wants at least 0.800. These are the figures that it judged." in report["gates"]


def test_a_check_is_named_by_its_gates_filter_candidate_and_store(page, tmp_path):
    gates = [
        'metric = "recall"\nwhere = "country = \'BR\'"\nmin = 0.8',
        'metric = "recall"\nby = ["country"]\non = "device"\nbaseline = "ios"\ncandidate = "android"\nmax_drop = 0.1',
    ]
    answer = page(run_job(tmp_path, gates))["answer"]
    assert "Recall where country = 'BR': 0.6 " in answer
    assert "Recall in country=BR for device=android: 0.9 to 0.3," in answer

    stores = []
    for country in ("BR", "DE"):
        (tmp_path / country).mkdir()
        stores.append(run_job(tmp_path / country, ['metric = "recall"\nmin = 0.99'], FALLING.filter(country=country)))
    assert len(re.findall(r"Recall \(\S+(?:BR|DE)/store\): ", page(stores)["answer"])) == 2


def test_many_failures_of_one_gate_hide_no_other_gates(page, tmp_path):
    gates = ['metric = "recall"\nby = ["country", "device"]\nmin = 0.99', "max_rows = 10"]
    answer = page(run_job(tmp_path, gates))["answer"]
    assert "The row count: 1200 rows" in answer
    assert len(re.findall(r"[Rr]ecall in country=", answer.partition("Gates")[2])) == 4


def test_a_slice_that_has_recovered_since_its_failure_is_said_to_have(page, tmp_path):
    blip = make_days(lambda index, country, device: 0.3 if index == 10 else 0.9)
    run_job(tmp_path, ['metric = "recall"\nmin = 0.8'], blip.filter(pl.col("day") < DAYS[10]))
    answer = page(run_job(tmp_path, ['metric = "recall"\nmin = 0.8'], blip))["answer"]
    assert (
        "from then to 2026-03-11, and in none of the 10 before. It is within the limit in the latest 3 periods"
        in answer
    )


def test_undecided_checks_are_named_and_fail_a_strict_gate(page, tmp_path):
    gate = 'metric = "recall"\nwhere = "country = \'DE\'"\nby = ["device"]\nmin = 0.89'
    report = page(run_job(tmp_path, [gate]))
    assert "Undecided: recall in device=android where country = 'DE'; recall in device=ios where" in report["answer"]
    assert "2 undecided checks" in report["gates"]
    strict = page(run_job(tmp_path, [f"{gate}\nstrict = true"]))
    assert read_headline(strict).startswith("2 gate checks failed")
    assert "wants at least 0.890." in strict["gates"]
    assert "turned" not in strict["gates"]


def test_a_stores_report_shows_what_its_latest_run_warned_of(page, tmp_path):
    store = run_job(tmp_path, ['metric = "recall"\nwhere = "country = \'FR\'"\nmin = 0.5'])
    assert re.search(r"Warnings? The latest run, on [\d-]+, warned: .*'FR'", page(store)["answer"])


def test_each_section_says_which_periods_it_pools(page, fraud_log):
    report = page(fraud_log, by="day,model_version,country", on="model_version", baseline="v1")
    for name in ("answer", "matrix", "slices", "disparities", "scores", "comparison"):
        assert "Pools all rows of 28 days, 2026-11-01 to 2026-11-28." in report[name], name


# The last periods


@pytest.mark.parametrize("source", ["log", "tally", "store"])
def test_the_last_periods_lead_with_the_change_from_those_before(page, tmp_path, source):
    keys = ["day", "country", "device"]
    log = {"log": lambda: FALLING, "tally": lambda: ff.tally(FALLING, by=keys), "store": lambda: run_job(tmp_path, [])}
    report = page(log[source](), last="4d", metrics="recall", **({"by": keys} if source == "log" else {}))
    assert read_headline(report) == "Recall fell from 0.900 to 0.300 for BR · android in the last 4 days"
    assert "4,800 rows · 4 days, 2026-03-11 to 2026-03-14 " in report["answer"]
    assert "From the 4 days before to the last 4 days, recall went from 0.900 to 0.750 overall" in report["answer"]
    assert "The baseline pools 4 days, 2026-03-07 to 2026-03-10, and the candidate 4 days" in report["change"]
    assert "8 days, 2026-03-07 to 2026-03-14" in report["over-time"]
    assert "country BR device android 1,200 240 40 560 360 0.300" in report["slices"]


def test_steady_periods_and_those_with_none_before_them_say_so(page):
    steady = page(FALLING, last="2d", where="country = 'DE'", metrics="recall")
    assert read_headline(steady) == "Recall is 0.900 in the last 2 days, with no clear change from the 2 days before"
    assert "1,200 rows where country = 'DE' · 2 days" in steady["answer"]
    assert "nothing to compare with: 2026-02-15 to 2026-02-28 had no rows" in page(FALLING, last="14d")["answer"]
    assert "From the 10 days before (4 with rows) to the last 10 days," in page(FALLING, last="10d")["answer"]


def test_the_last_periods_name_the_slices_that_find_gives(page):
    def recall_of(index, country, device):
        return 0.9 if index < 10 or country == "DE" else {"android": 0.5, "ios": 0.52}[device]

    report = page(make_days(recall_of), last="4d", metrics="recall")
    assert read_headline(report) == "Recall fell from 0.900 to 0.510 for BR in the last 4 days"
    assert report["answer"].count("recall went from") == 2


def test_a_metric_with_no_direction_names_the_slice_that_moved(page):
    report = page(FALLING, last="4d", metrics="flag_rate", by="day,country")
    assert read_headline(report) == "Flag rate fell from 0.633 to 0.433 for BR in the last 4 days"
    assert "Of 2 slices, 1 clearly changed." in report["answer"]


def test_the_last_periods_are_the_last_final_ones(page):
    rows = FALLING.with_row_index("id").with_columns(score=pl.col("prediction") * 0.8)
    late = {
        "labels": rows.filter(label=1).select("id", "label"),
        "id": "id",
        "negative_after": "2d",
        "as_of": "2026-03-15",
    }
    report = page(rows.drop("label"), last="2d", by="day,country", metrics="recall", **late)
    assert read_headline(report) == "Recall fell from 0.900 to 0.600 for BR in the last 2 days"
    assert "2 days, 2026-03-11 to 2026-03-12 " in report["answer"]
    assert "6 days, 2026-03-09 to 2026-03-14" in report["over-time"]


def test_the_last_periods_cannot_also_be_compared_by_hand(page):
    with pytest.raises(ff.FourfoldError, match="compares periods"):
        page(FALLING, last="4d", on="day", baseline="2026-03-01")
