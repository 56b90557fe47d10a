"""Gates, history, the quiet mode, and the files that a run writes for others."""

import json
from xml.etree import ElementTree

import polars as pl
import pytest

import fourfold as ff
from fourfold.store.reader import read_snapshot
from fourfold.store.run_records import read_latest_verdicts
from tests.jobs.project import Project, day
from tests.messages import collect_warnings

RECALL = '[[gate]]\nmetric = "recall"\nmin = 0.6\n'


@pytest.fixture
def gated(project):
    """Recall is 1 on the first day and 0 on the second."""
    project.write_job(RECALL)
    project.write("1.parquet", project.make_rows(1, label=True, score=0.9))
    project.write("2.parquet", project.make_rows(2, label=True, score=0.1))
    return project


def test_a_failed_gate_exits_1_after_the_update_and_again_on_a_rerun(gated, cli):
    first, second = (cli("run", gated.path, "--format", "json") for _ in range(2))
    assert (first.exit_code, second.exit_code) == (1, 1)
    assert [(run.rows()["files_read"], run.rows()["files_unchanged"]) for run in (first, second)] == [(2, 0), (0, 2)]
    assert [(row["period"], row["value"], row["verdict"]) for row in second.rows()["gates"]] == [
        ("2020-03-02", 0, "fail")
    ]
    assert read_snapshot(gated.store, read_latest_verdicts)["verdict"].to_list() == ["fail"]


def test_the_judged_period_is_the_latest_that_is_over(gated):
    assert gated.run(as_of="2020-03-02").gates["period"].to_list() == [day(1)]
    assert gated.run(as_of="2020-03-03").gates["period"].to_list() == [day(2)]
    assert not gated.run(period=day(1)).failed
    gated.write_job(RECALL, lag="1d")
    assert gated.run(as_of="2020-03-03").gates["period"].to_list() == [day(1)]
    kept = ff.query("SELECT period, verdict FROM gates ORDER BY period", store=gated.store)
    assert kept.rows() == [(day(1), "pass"), (day(2), "fail")]
    with pytest.raises(ff.FourfoldError, match="no rows to judge in 2020-03-09"):
        gated.run(period="2020-03-09")


def test_undecided_fails_only_a_strict_job(gated, cli):
    assert cli("run", gated.path, "--as-of", "2020-03-01").exit_code == 0
    gated.write_job(RECALL, strict=True)
    assert cli("run", gated.path, "--as-of", "2020-03-01").exit_code == 1


def test_a_gate_on_a_key_that_the_job_lacks_is_refused_before_counting(gated):
    gated.write_job(RECALL + 'by = ["contry"]\n')
    with pytest.raises(ff.FourfoldError, match="'country'"):
        gated.run()
    assert not list(gated.store.glob("counts/*"))


def test_quiet_prints_only_failures(gated, cli, tmp_path):
    passed = cli("run", gated.path, "--quiet", "--period", "2020-03-01")
    assert (passed.exit_code, passed.stdout, passed.stderr) == (0, "", "")
    failed = cli("run", gated.path, "-q", "--junit", tmp_path / "gates.xml")
    assert failed.exit_code == 1 and "FAIL" in failed.stdout
    assert len(ElementTree.parse(tmp_path / "gates.xml").findall(".//failure")) == 1


def test_quiet_prints_all_verdicts_if_a_gate_fails_as_its_help_says(gated, cli):
    gated.write_job(RECALL + '[[gate]]\nmetric = "fnr"\nmax = 1\n')
    printed = cli("run", gated.path, "--quiet").stdout
    assert [line.split()[0] for line in printed.splitlines() if line[:4].isupper()] == ["FAIL", "PASS"]
    assert "all verdicts if a gate fails" in " ".join(cli("run", "--help").stdout.replace("│", " ").split())


def test_every_run_leaves_a_line_of_history(gated, cli):
    gated.run(period=day(1))
    gated.run()
    (gated.folder / "logs/3.parquet").write_text("damaged")
    cli("run", gated.path)
    lines = [json.loads(line) for line in (gated.store / "history.jsonl").read_text().splitlines()]
    assert [(line["status"], line["rows_read"]) for line in lines] == [("done", 80), ("failed", 0), ("error", 0)]
    assert "3.parquet" in ff.query("SELECT max(error) FROM history", store=gated.store).item()


def test_prometheus_gets_the_judged_period_with_text_escaped(gated):
    gated.write_job(RECALL, prometheus="f.prom", metrics=["recall", "precision"], by=["job=country"])
    gated.write("2.parquet", gated.make_rows(2, 30, label=True, score=0.1, country='a"b\\c\nd'))
    gated.run()
    lines = (gated.folder / "f.prom").read_text().splitlines()
    samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    assert samples['fourfold_rows_read{fourfold_job="job"}'] == "70"
    assert samples['fourfold_gates_failed{fourfold_job="job"}'] == "1"
    assert samples['fourfold_period_start_timestamp_seconds{fourfold_job="job"}'] == "1583107200"
    assert samples['fourfold_metric{fourfold_job="job",metric="recall"}'] == "0"
    assert samples[r'fourfold_slice_count{fourfold_job="job",key_job="a\"b\\c\nd",kind="fn"}'] == "30"
    assert not any("precision" in name for name in samples)  # Undefined is not 0.


def test_prometheus_describes_the_period_that_was_asked_for(gated):
    gated.write_job(RECALL + "[[gate]]\nrequire_rows = 1\n", prometheus="store/f.prom")
    gated.run(period=day(1))
    text = (gated.store / "f.prom").read_text()
    assert 'fourfold_period_start_timestamp_seconds{fourfold_job="job"} 1583020800\n' in text
    assert 'fourfold_metric{fourfold_job="job",metric="recall"} 1\n' in text
    assert gated.run(period=day(9)).failed
    assert "fourfold_metric" not in (gated.store / "f.prom").read_text()


def test_prometheus_counts_one_periods_checks_and_names_a_gate_that_failed_in_another(project):
    project.write_job(RECALL, prometheus="f.prom", name="fraud")
    project.write_day(1)
    project.run_after(1)
    project.write_day(2, recall=0)
    project.write_day(3)
    project.run_after(3)
    text = (project.folder / "f.prom").read_text()
    gate = 'fourfold_job="fraud",gate="recall min 0.6"'
    assert f'fourfold_gate_failed{{{gate},severity="fail"}} 1\n' in text
    assert f'fourfold_gate_checks{{{gate},verdict="fail"}} 0\n' in text
    assert f'fourfold_gate_checks{{{gate},verdict="pass"}} 1\n' in text


@pytest.mark.parametrize(
    ("name", "file", "words"),
    [(None, "b.prom", "also has series of a job named 'job'"), ("b", "a.prom", "writes"), ("b", "b.prom", None)],
)
def test_two_jobs_that_would_hide_each_other_in_prometheus_get_a_warning(tmp_path, name, file, words):
    first = Project(tmp_path / "a", prometheus="../a.prom")
    second = Project(tmp_path / "b", prometheus=f"../{file}", name=name)
    for each in (first, second):
        each.write_day(1)
    with collect_warnings() as warnings:
        first.run_after(1)
        first.run_after(1)
        second.run_after(1)
    assert [words in text for text in warnings] == ([True] if words else [])


def test_junit_always_has_a_test_case(project):
    junit = project.folder / "gates.xml"
    project.write_day(1)
    project.run(junit=junit)
    assert len(ElementTree.parse(junit).findall(".//testcase/skipped")) == 1
    (project.folder / "logs/2.parquet").write_text("damaged")
    with pytest.raises(ff.FourfoldError):
        project.run(junit=junit)
    assert "2.parquet" in ElementTree.parse(junit).find(".//testcase/error").text


def test_a_gate_that_only_warns_is_reported_and_exits_0(gated, cli):
    gated.write_job(RECALL + 'severity = "warn"\n')
    result = cli("run", gated.path, "--quiet", "--as-of", "2020-03-03", "--junit", gated.folder / "gates.xml")
    assert result.exit_code == 0 and result.stdout.startswith("WARN  recall min 0.6")
    assert not ElementTree.parse(gated.folder / "gates.xml").findall(".//failure")
    assert ff.query("SELECT verdict, severity FROM gates", store=gated.store).rows() == [("fail", "warn")]


@pytest.mark.parametrize(("of_job", "of_gate"), [(True, "false"), (False, "true")])
def test_a_gates_own_strict_overrules_the_jobs(gated, of_job, of_gate):
    gated.write_job(RECALL + f"strict = {of_gate}\n", strict=of_job)
    assert gated.run(as_of="2020-03-01").failed is not of_job


def test_a_run_prints_as_markdown_and_its_json_has_the_metrics(gated, cli):
    gated.write_job(RECALL + 'name = "a|<b>"\n')
    markdown = cli("run", gated.path, "--format", "markdown").stdout
    assert "| a\\|&lt;b&gt; | FAIL | 0 | 1 | 0 |" in markdown and "| 2020-03-02 | overall | recall | fail |" in markdown
    printed = cli("run", gated.path, "--format", "json").rows()
    assert [(row["period"], row["recall"]) for row in printed["metrics"]] == [("2020-03-01", 1), ("2020-03-02", 0)]
    assert printed["judged"] == ["2020-03-02"]


def test_an_output_may_match_the_logs_glob_but_may_not_be_an_input(gated):
    gated.write_job(log="logs/*", prometheus="logs/f.prom")
    gated.run()
    assert gated.run().files_unchanged == 2
    for log, output in (("logs/1.parquet", "logs/1.parquet"), ("logs/", "job.toml")):
        gated.write_job(log=log, prometheus=output)
        with pytest.raises(ff.FourfoldError, match="would overwrite"):
            gated.run()


def test_a_job_writes_its_report(gated):
    pytest.importorskip("altair")
    gated.write_job(RECALL, report="report.html")
    assert gated.run().report == gated.folder / "report.html"
    assert "2020-03-02" in (gated.folder / "report.html").read_text()


def test_a_delta_table_is_followed_through_overwrite_and_compaction(project):
    deltalake = pytest.importorskip("deltalake")
    table = str(project.folder / "logs")
    rows = []
    for _ in range(2):
        new = project.make_rows(1)
        rows += new
        deltalake.write_deltalake(table, pl.DataFrame(new).to_arrow(), mode="append")
        assert project.run().files_read == 1
    deltalake.DeltaTable(table).optimize.compact()
    assert project.run_for_actions() == {"2020-03-01": "replaced"}
    assert project.holds(rows)
    rows = project.make_rows(1, 75)
    deltalake.write_deltalake(table, pl.DataFrame(rows).to_arrow(), mode="overwrite")
    project.run()
    assert project.holds(rows)


def test_require_store_fails_where_there_is_none_and_makes_none(project, cli):
    rows = project.write("a.parquet", project.make_rows(1))
    result = cli("run", project.path, "--require-store")
    assert result.exit_code == 2 and "There is no store" in result.stderr and not project.store.exists()
    project.store.mkdir()
    assert cli("run", project.path, "--require-store", "--dry-run").exit_code == 2
    project.run()
    assert cli("run", project.path, "--require-store").exit_code == 0 and project.holds(rows)
