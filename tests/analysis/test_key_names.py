"""Keys of compare, explain, find and gates whose names look like patterns, lists or key syntax."""

import json
from datetime import date

import polars as pl
import pytest

import fourfold as ff
from tests.compared_logs import make_counted_log

# Recall is 0.8 and 0.4.
GOOD = (800, 100, 9000, 200)
BAD = (400, 100, 9000, 600)
DAY = date(2026, 11, 1)
OPTIONS = {"count": "rows", "metrics": "recall"}


@pytest.fixture(params=["^a.*$", "*", "a,b", "a:b"])
def name(request):
    return request.param


@pytest.fixture(params=["by", "on"])
def keys(request, name):
    """The names of the key `by` and the key `on`. One of them is the awkward one."""
    return (name, "version") if request.param == "by" else ("shop", name)


def make_log(by, on):
    """Recall falls in shop x alone. The pattern `^a.*$` matches the key `a`, and "a,b" has it as an item."""
    slices = [
        (DAY, shop, version, a, BAD if (shop, version) == ("x", "v2") else GOOD)
        for shop in "xyz"
        for version in ("v1", "v2")
        for a in (1, 2)
    ]
    return make_counted_log(["day", by, on, "a"], *slices)


def get_rows(table, *names):
    return [tuple(row[name] for name in names) for row in table.iter_rows(named=True)]


def run_job(folder, log, job_keys, **gate):
    log.write_parquet(folder / "log.parquet")
    job = {"log": "log.parquet", "store": "store", "period": "day", "count": "rows", "by": job_keys}
    lines = [f"{key} = {json.dumps(value)}" for key, value in job.items()]
    lines += ["[[gate]]", *(f"{key} = {json.dumps(value)}" for key, value in gate.items())]
    (folder / "job.toml").write_text("\n".join(lines))
    return ff.run(folder / "job.toml", as_of="2026-11-02").gates


def test_compare(keys):
    by, on = keys
    result = ff.compare(make_log(by, on), on=on, baseline="v1", by=[by], max_drop=0.1, **OPTIONS)
    assert get_rows(result, by, on, "candidate", "gate") == [
        ("x", "v2", 0.4, "fail"),
        ("y", "v2", 0.8, "pass"),
        ("z", "v2", 0.8, "pass"),
    ]


def test_explain(keys):
    by, on = keys
    result = ff.explain(make_log(by, on), on=on, baseline="v1", by=[by], **OPTIONS)
    assert get_rows(result, by, "model_effect") == [("x", pytest.approx(-0.4 / 3)), ("y", 0), ("z", 0)]


def test_find_between_arms(keys):
    by, on = keys
    result = ff.find(make_log(by, on), on=on, baseline="v1", by=[by, "a"], **OPTIONS)
    assert get_rows(result, "slice", by, "a", "value") == [(by, "x", None, 0.4)]


def test_find_names_a_slice_by_its_own_keys_alone(name, cli, tmp_path):
    log = tmp_path / "log.parquet"
    make_log(name, "version").write_parquet(log)
    shown = cli("find", log, "--by", name, "--by", "a,version", "--count", "rows", "--metric", "recall")
    assert f"recall is 0.400 in {name}=x, version=v2, against 0.800" in " ".join(shown.stdout.split())


def test_a_gate_of_compare_names_each_slice_by_its_own_grouping(cli, tmp_path):
    log = tmp_path / "log.parquet"
    make_log("a,b", "version").write_parquet(log)
    options = ["--by", "a,b", "--by", "a", "--slicing", "each", "--count", "rows", "--metric", "recall"]
    shown = cli("compare", log, "--on", "version", "--baseline", "v1", *options, "--max-drop", 0.3)
    assert "recall in a,b=x: 0.8 to 0.4" in shown.stdout


def test_estimate(name, tmp_path, kernel):
    """A score of 0.9 is right nine times in ten."""
    rows = [
        (day, shop, 1, score, label if day < DAY else None, 9_000 if label == (score > 0.5) else 1_000)
        for day in (date(2026, 10, 30), date(2026, 10, 31), DAY)
        for shop in ("xy" if day < DAY else "xz")
        for score in (0.1, 0.9)
        for label in (True, False)
    ]
    log = pl.DataFrame(rows, ["day", name, "a", "score", "label", "rows"], orient="row")
    waiting = ff.estimate(log.tail(8), reference=log.head(16), by=[name], **OPTIONS)
    assert get_rows(waiting, name, "recall", "extrapolated") == [
        ("x", pytest.approx(0.9, abs=0.001), False),
        ("z", pytest.approx(0.9, abs=0.001), True),
    ]
    verdicts = run_job(tmp_path, log, [name, "a"], metric="recall", min=0.95, by=name, estimated=True)
    assert get_rows(verdicts, "segment", "verdict")[::2] == [(f"{name}=x", "fail"), (f"{name}=z", "undecided")]
    assert ff.estimate(tmp_path / "store", by=[name], backtest=True, metrics="recall").height == 2


def test_a_job(keys, tmp_path):
    by, on = keys
    gate = {"metric": "recall", "max_drop": 0.1, "on": on, "baseline": "v1", "by": by, "require_rows": 1}
    verdicts = run_job(tmp_path, make_log(by, on), [by, on, "a"], **gate)
    assert get_rows(verdicts, "segment", "metric", "verdict") == [
        (f"{by}=x, {on}=v2", "recall", "fail"),
        (f"{by}=y, {on}=v2", "recall", "pass"),
        (f"{by}=z, {on}=v2", "recall", "pass"),
        *((f"{by}={shop}", "rows", "pass") for shop in "xyz"),
    ]


@pytest.mark.parametrize(
    ("by", "first_slice"),
    [
        ("SHOP", "SHOP=x"),
        ('"shop"', "shop=x"),
        ("shop, a_bin", "shop=x, a_bin=[-inf, 2)"),
        ("a:2", "a_bin=[-inf, 2)"),
        ("period:month", "period_month=2026-11-01"),
        ("is_x=shop = 'x'", "is_x=false"),
    ],
)
def test_a_gate_may_write_the_jobs_keys_in_other_ways(by, first_slice, tmp_path):
    verdicts = run_job(tmp_path, make_log("shop", "version"), ["shop", "a:2"], metric="recall", min=0.1, by=by)
    assert verdicts["segment"][0] == first_slice


def test_a_list_of_keys_is_checked_though_a_run_has_no_file_to_open(tmp_path):
    run_job(tmp_path, make_log("shop", "version"), ["shop"], require_rows=1, by="shop")
    job = tmp_path / "job.toml"
    job.write_text(job.read_text().replace('by = "shop"', 'by = "shop,period"'))
    with pytest.raises(ff.FourfoldError, match="a gate judges one period"):
        ff.run(job, as_of="2026-11-02")


def test_two_models_are_ranked_and_paired(keys):
    by, on = keys
    log = pl.DataFrame(
        {
            by: "x",
            on: ["v1", "v1", "v1", "v2", "v2", "v2"],
            "id": [1, 2, 3, 1, 2, 3],
            "label": [1, 0, 0, 1, 0, 0],
            "score": [0.4, 0.6, 0.1, 0.9, 0.2, 0.1],
        }
    )
    for pair_by in (None, "id"):
        result = ff.compare(log, on=on, baseline="v1", by=[by], pair_by=pair_by, metrics="roc_auc")
        assert get_rows(result, by, on, "baseline", "candidate") == [("x", "v2", 0.5, 1.0)]
