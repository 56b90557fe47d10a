"""--output, --junit and reports at s3:// URLs."""

import tomllib
from xml.etree import ElementTree

import pytest

import fourfold as ff
from tests.jobs.project import Project

LOG = b"label,prediction,score,other\n1,1,0.9,1\n1,0,0.2,1\n0,0,0.1,1\n"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_bytes(LOG)


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.csv", ["evaluate", "log.csv"]),
        ("a b.parquet", ["evaluate", "log.csv"]),
        ("a.txt", ["compare", "log.csv", "--against", "other"]),
        ("a.sql", ["sql", "--table", "predictions"]),
        ("a.json", ["query", "SELECT 1 AS one"]),
    ],
)
def test_an_object_gets_what_a_file_gets(bucket, cli, tmp_path, name, command):
    bucket.put(f"out/{name}", b"old")
    for output in (name, f"{bucket.url}/out/{name}"):
        result = cli(*command, "--output", output)
        assert result.exit_code == 0, result.stderr
    assert bucket.get(f"out/{name}") == (tmp_path / name).read_bytes()


def test_a_failed_gate_is_in_the_junit_object(bucket, cli):
    assert cli("evaluate", "log.csv", "--require", "recall>=0.999", "--junit", f"{bucket.url}/a.xml").exit_code == 1
    assert ElementTree.fromstring(bucket.get("a.xml")).find(".//failure") is not None


def test_a_report_is_served_as_a_page(bucket):
    assert ff.report("log.csv", f"{bucket.url}/a.html") == f"{bucket.url}/a.html"
    page = bucket.client.get_object(Bucket=bucket.name, Key="a.html")
    assert page["ContentType"] == "text/html" and f"{bucket.url}/a.html".encode() in page["Body"].read()


def test_a_job_writes_its_report_and_junit(bucket, tmp_path):
    project = Project(tmp_path, report=f"{bucket.url}/a.html")
    project.write_day(1)
    assert project.run(junit=f"{bucket.url}/a.xml").report == f"{bucket.url}/a.html"
    assert list(bucket.list_etags()) == ["a.html", "a.xml"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"report": "{}-gone/a.html"}, "bucket does not exist"),
        ({"report": "{}/reports/"}, "name a file"),
        ({"report": "{}/a.csv"}, "A report is HTML"),
        ({"report": "gs://bucket/a.html"}, "not at gs:// URLs"),
        ({"report": "{}/log", "log": "{}/log"}, "would overwrite the log"),
        ({"report": "{}/logs/a.tsv", "log": "{}/logs/"}, "would overwrite the log"),
        ({"prometheus": "{}/a.prom"}, "the node exporter reads its files from disk"),
    ],
)
def test_a_job_that_could_not_write_does_no_work(bucket, tmp_path, keys, reason):
    bucket.put("log", LOG)
    bucket.put("logs/a.tsv", LOG)
    project = Project(tmp_path, **{key: value.format(bucket.url) for key, value in keys.items()})
    project.write_day(1)
    with pytest.raises(ff.FourfoldError, match=reason):
        project.run()
    assert not project.store.exists()


@pytest.mark.parametrize("path", ["logs/x=1/a.csv", "logs", "logs/", "logs/*/*.csv", "logs/x=*", "**/a.csv"])
def test_an_input_is_never_overwritten(bucket, cli, path):
    bucket.put("logs/x=1/a.csv", LOG)
    for inputs in ([f"{bucket.url}/{path}"], ["log.csv", "--labels", f"{bucket.url}/{path}", "--id", "other"]):
        result = cli("evaluate", *inputs, "--output", f"s3a://{bucket.name}/logs/x=1/a.csv", columns=300)
        assert result.exit_code == 2 and "would overwrite the log itself" in result.stderr
    assert bucket.get("logs/x=1/a.csv") == LOG


def test_an_output_beside_the_log_is_replaced(bucket, cli):
    for key in ("logs/a.csv", "logs-results/a.csv"):
        bucket.put(key, LOG)
    assert cli("evaluate", f"{bucket.url}/logs", "--output", f"{bucket.url}/logs-results/a.csv").exit_code == 0
    assert b"recall" in bucket.get("logs-results/a.csv")


@pytest.mark.parametrize(("denied", "status", "objects"), [("GET", 0, ["a.csv"]), ("PUT", 2, [])])
def test_keys_need_only_the_right_to_put(bucket, cli, denied, status, objects):
    bucket.gateway.fault = lambda environ: 403 if environ["REQUEST_METHOD"] == denied else None
    assert cli("evaluate", "log.csv", "--output", f"{bucket.url}/a.csv").exit_code == status
    bucket.gateway.fault = lambda environ: None
    assert list(bucket.list_etags()) == objects


def test_a_job_file_is_written_to_a_bucket_but_run_from_disk(bucket, tmp_path):
    Project(tmp_path).write_day(1)
    ff.init("logs", url := f"{bucket.url}/jobs/fraud.toml")
    assert tomllib.loads(bucket.get("jobs/fraud.toml").decode())["log"] == "logs/"
    with pytest.raises(ff.FourfoldError, match="already exists"):
        ff.init("logs", url)
    with pytest.raises(ff.FourfoldError, match="Copy it here first"):
        ff.run(url)
