"""Writing a job file, checking it, and changing it."""

import tomllib

import polars as pl
import pytest

import fourfold as ff
from fourfold.inputs.demo_log import write_demo_log
from tests.jobs.project import day


def test_init_writes_a_job_that_runs_and_whose_comments_do_too(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    write_demo_log(tmp_path / 'the "log"', 2_800)
    (tmp_path / "jobs").mkdir()
    assert cli("init", 'the "log"', "-o", "jobs/fraud.toml").exit_code == 0
    text = (tmp_path / "jobs/fraud.toml").read_text()
    job = tomllib.loads(text)
    assert (job["log"], job["period"], job["by"][0]) == ('../the "log"/', "ts:day", "model_version")
    rollout = text[text.index("# [[gate]]") :].partition("\n\n")[0].replace("\n# ", "\n").removeprefix("# ")
    (tmp_path / "jobs/fraud.toml").write_text(
        text.replace("\n# max_", "\nmax_").replace("\nmax_drop = 0.02", "") + rollout
    )
    outcome = cli("run", "jobs/fraud.toml", "--as-of", "2026-11-29", "--format", "json").rows()
    gates = {"sudden drop", "sudden drop by country", "slow decline", "data", "rollout"}
    assert outcome["rows_read"] == 2_800 and {row["gate"] for row in outcome["gates"]} == gates
    assert job["name"] == "fraud"
    assert "already exists" in cli("init", 'the "log"', "-o", "jobs/fraud.toml").stderr


@pytest.mark.parametrize("name", ["when.csv", "day=2020-03-01/a.csv", "year=2020/month=03/day=01/a.csv"])
def test_init_finds_the_period_in_text_and_in_folders(project, name):
    rows = pl.DataFrame({"truth": ["ill", "well"], "score": [0.9, 0.2]})
    project.write(name, rows.with_columns(when=pl.lit("2020-03-01 10:00")) if name == "when.csv" else rows)
    with pytest.raises(ff.FourfoldError, match="positive="):
        ff.init(project.folder / "logs", project.path, force=True, label="truth")
    ff.init(project.folder / "logs", project.path, force=True, label="truth", positive="ill")
    project.run()
    assert ff.evaluate(project.store, by="period").select("period", "tp", "tn").rows() == [(day(1), 1, 1)]


def test_init_asks_for_a_period_where_there_is_none(project):
    project.write("a.parquet", project.make_rows(1), without=["ts"])
    with pytest.raises(ff.FourfoldError, match="period="):
        ff.init(project.folder / "logs", None)


@pytest.mark.parametrize(
    ("tail", "keys", "message"),
    [
        ("", {"treshold": 0.5}, "no key 'treshold'. Did you mean 'threshold'"),
        ("", {"metric": "f1"}, "Did you mean 'metrics'"),
        ("", {"threshold": "0.5"}, "'threshold' takes a number, not '0.5'"),
        ("", {"by": ["country", 3]}, "'by' takes text or a list of texts"),
        ("", {"strict": "yes"}, "'strict' takes true or false"),
        ("", {"metrics": ["recal"]}, "'recall'"),
        ("", {"score_digits": 9}, ": `score_digits` takes a whole number from 2 to 4"),
        ("", {"lag": "two days"}, "`lag` takes a length of time"),
        ("", {"period": None}, "'period' is missing"),
        ("", {"store": "gs://bucket/store"}, "not at gs:// URLs"),
        ("", {"prometheus": "nowhere/f.prom"}, "a folder that exists"),
        ("", {"id": "id"}, "belongs under [labels]"),
        ('[labels]\nlog = "l"\nid = "id"\norderby = "at"', {}, "Did you mean 'order_by'"),
        ('[labels]\nlog = "l"\nid = "id"\nthreshold = 0.2', {}, "Move it above"),
        ('[gate]\nmetric = "f1"', {}, "[[gate]]"),
        ('[[gate]]\nmetric = "f1"\nmaxdrop = 0.1', {}, "'max_drop'"),
        ("where = amount > 3", {}, "The line reads 'where = amount > 3'"),
    ],
)
def test_a_bad_job_is_refused_before_any_work(project, cli, tail, keys, message):
    project.write("a.parquet", project.make_rows(1))
    project.write_job(tail, **keys)
    result = cli("run", project.path)
    assert result.exit_code == 2 and message in result.stderr
    assert not project.store.exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_job_saved_on_windows_runs(project, encoding):
    project.write("a.parquet", project.make_rows(1))
    project.path.write_bytes(project.path.read_text().replace("\n", "\r\n").encode(encoding))
    assert project.run().rows_read == 40


@pytest.mark.parametrize(
    ("keys", "difference"),
    [
        ({"threshold": 0.7}, "threshold was not set and is now 0.7"),
        ({"by": ["country", "id"]}, 'by was ["country"] and is now ["country", "id"]'),
        ({"where": "score > 0.1"}, 'where was not set and is now "score > 0.1"'),
        ({"label": "y=NOT label"}, 'label was not set and is now "y=NOT label"'),
        ({"period": "ts:month"}, 'period was "ts" and is now "ts:month"'),
        ({"positive": False}, 'positive was not set and is now ["false"]'),
    ],
)
def test_a_change_that_alters_counts_is_refused_until_a_rebuild(project, keys, difference):
    project.write("a.parquet", project.make_rows(2) + project.make_rows(3))
    project.run()
    before = project.read_count_files()
    project.write_job(**keys)
    with pytest.raises(ff.FourfoldError, match="rebuild=") as refused:
        project.run()
    assert difference in str(refused.value) and project.read_count_files() == before
    project.run(rebuild=True)
    options = {name: value for name, value in keys.items() if name not in ("by", "period")}
    fresh = ff.evaluate(project.folder / "logs", **options)
    assert ff.evaluate(project.store).equals(fresh)
    assert pl.read_parquet(project.store / "counts/*.parquet")["tp"].sum() == fresh["tp"].item()
    assert project.run().files_read == 0


def test_other_changes_just_work(project):
    rows = project.write("a.parquet", project.make_rows(1))
    project.run()
    spelled_out = {"label": "label", "score": "score", "threshold": 0.5, "by": "country", "timezone": "UTC"}
    project.write_job("[[gate]]\nrequire_rows = 1\n", metrics=["mcc"], engine="duckdb", log="./logs", **spelled_out)
    outcome = project.run()
    assert outcome.files_read == 0 and "mcc" in outcome.recent.columns
    rows += project.write("b.parquet", project.make_rows(1))
    project.run()
    assert project.holds(rows)


def test_counts_of_two_definitions_never_share_a_store(project):
    rows = project.write("a.parquet", project.make_rows(1)) + project.write("b.parquet", project.make_rows(2))
    project.run()
    project.remove("a.parquet")
    project.write_job(where="id > 0")
    with pytest.raises(ff.FourfoldError, match="rebuild=True, forget='2020-03-01'"):
        project.run(rebuild=True)
    assert project.holds(rows)
    assert project.run(rebuild=True, forget="2020-03-01").periods == ("2020-03-02",)


@pytest.mark.parametrize("bins", [None, 5, 15, 20])
def test_the_summary_the_view_and_the_report_use_the_jobs_bins(project, bins):
    project.write_job(by=[], metrics=["ece"], bins=bins, report="report.html")
    rows = [row for row in project.write("a.parquet", project.make_rows(1, 300)) if row["label"] is not None]
    count = bins or 10
    gaps = [0.0] * count
    for row in rows:
        gaps[min(round(row["score"] * 1000) * count // 1000, count - 1)] += row["score"] - row["label"]
    expected = sum(map(abs, gaps)) / len(rows)
    assert project.run().recent["ece"].item() == pytest.approx(expected)
    assert ff.query("SELECT ece FROM metrics", store=project.store).item() == pytest.approx(expected)
    assert f"{expected:.3f}" in (project.folder / "report.html").read_text()


def test_init_names_a_job_for_its_folder_and_turns_max_age_on_only_for_a_current_log(project):
    project.write("a.parquet", project.make_rows(1))
    current, old = (
        tomllib.loads(ff.init(project.folder / "logs", project.path, force=True, as_of=now))
        for now in ("2020-03-02T02:15", "2020-04-01")
    )
    assert (current["name"], current["gate"][-1]["max_age"]) == ("project", "23h")
    assert "max_age" not in old["gate"][-1]


def test_paths_read_the_environment(project, monkeypatch):
    rows = project.write("${DAY}.parquet", project.make_rows(1))
    project.write_job(log="${DATA}/logs/$${DAY}.parquet", store="${STORE}/")
    monkeypatch.setenv("DATA", str(project.folder))
    for value in (None, ""):
        if value is not None:
            monkeypatch.setenv("STORE", value)
        with pytest.raises(ff.FourfoldError, match="'store' reads the environment variable STORE, which is not set"):
            project.run()
    monkeypatch.setenv("STORE", "store")
    project.run()
    assert project.holds(rows)


def test_a_key_of_the_job_under_a_gate_is_told_where_to_go(project):
    project.write_job('[[gate]]\nrequire_rows = 1\nprometheus = "f.prom"\n')
    with pytest.raises(ff.FourfoldError, match="'prometheus' holds for the whole job"):
        project.run()


def test_the_advice_to_forget_names_no_period_that_can_be_kept(project, cli):
    for number in range(1, 5):
        project.write(f"{number}.parquet", project.make_rows(number))
    project.run()
    project.remove("1.parquet", "2.parquet", "4.parquet")
    project.write_job(where="id > 0")
    advice = "--rebuild --forget 2020-03-01..2020-03-02 --forget 2020-03-04"
    assert advice in cli("run", project.path, "--rebuild").stderr
    assert cli("run", project.path, *advice.split()).exit_code == 0
    assert project.run().periods == ("2020-03-03",)
