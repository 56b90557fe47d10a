"""A store in a bucket gives what one in a folder gives."""

import json
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fourfold as ff
from tests.jobs.bucket_project import BucketProject
from tests.jobs.project import LABELS, SCHEMA, day
from tests.s3_servers import connect

GATE = '[[gate]]\nmetric = "recall"\nmin = 0.8\n'
NOTIFY = '[notify]\nwebhook_env = "HOOK"\n'
OPERATIONS = Path(__file__).parents[2] / "docs/operations.md"
READERS = [
    ["evaluate", "--by", "period,country", "--metric", "recall,roc_auc,brier"],
    ["matrix"],
    ["curve"],
    ["threshold"],
    ["calibration"],
    ["compare", "--on", "country", "--baseline", "BR"],
    ["query", "FROM counts ORDER BY ALL", "--store"],
    ["query", "FROM metrics ORDER BY ALL", "--store"],
    ["query", "FROM gates ORDER BY ALL", "--store"],
    ["query", "FROM files ORDER BY ALL", "--store"],
    ["query", "SELECT status, rows_read, label_files_read FROM history ORDER BY started", "--store"],
]


@pytest.fixture
def remote(bucket, tmp_path):
    return BucketProject(tmp_path / "remote", bucket)


def test_runs_and_readers_give_what_a_folder_gives(project, remote, webhook, cli):
    """Labels come a night after their rows, and recall drops on the second day."""
    posts = []
    outcomes = []
    for each in (project, remote):
        each.write_job(LABELS + GATE + NOTIFY)
        outcomes.append([])
        for number in (1, 2):
            rows = each.make_rows(number, 60, label=True, score=0.9 if number == 1 else 0.2) + each.make_rows(number, 9)
            each.write(f"{number}.parquet", rows, without=["label"])
            each.write_labels(f"{number}.parquet", {row["id"]: row["label"] for row in rows[5:]})
            outcomes[-1].append(each.run_after(number))
        outcomes[-1].append(each.run_after(2, backtest="30d"))
        posts.append(list(webhook.texts))
        webhook.texts.clear()

    assert posts[0] == posts[1] and len(posts[0]) == 1
    assert [outcome.store for outcome in outcomes[1]] == [f"{remote.store}/"] * 3
    for local, other in zip(*outcomes, strict=True):
        assert_frame_equal(local.changes, other.changes)
        assert_frame_equal(local.gates, other.gates)
    for reader in READERS:
        local, other = (cli(*reader, each.store, "--format", "csv") for each in (project, remote))
        assert (local.exit_code, other.exit_code) == (0, 0), local.stderr + other.stderr
        assert_frame_equal(pl.read_csv(local.stdout_bytes), pl.read_csv(other.stdout_bytes))
    assert cli("verify", remote.store).exit_code == 0


def test_init_writes_a_job_for_a_bucket(remote):
    rows = remote.write_day(1, size=20) + remote.write("2.parquet", remote.make_rows(2))
    ff.init(remote.folder / "logs", remote.path, store=remote.store, force=True)
    remote.run_after(2, junit=f"{remote.bucket.url}/gates.xml")
    assert remote.holds(rows) and b"<testcase" in remote.bucket.get("gates.xml")


def test_a_dry_run_writes_nothing_and_a_run_may_require_the_store(remote, cli):
    remote.write_day(1)
    assert remote.run(dry_run=True).rows_read == 100
    assert cli("run", remote.path, "--require-store").exit_code == 2
    assert not remote.bucket.list_etags()
    remote.run()
    before = remote.list_store()
    remote.write_day(2)
    assert remote.run(dry_run=True).rows_read == 100
    assert remote.list_store() == before


def test_a_damaged_object_is_named_and_rebuilt(remote, cli):
    rows = remote.write_day(1)
    remote.run()
    name = next(name for name in remote.list_store() if name.startswith("tallies/") and ".cells." in name)
    remote.bucket.put(f"store/{name}", b"damaged")
    for command in ("verify", "evaluate"):
        result = cli(command, remote.store, columns=300)
        assert result.exit_code == 2 and name in result.stdout + result.stderr
    remote.run(rebuild=True)
    assert remote.holds(rows)


def test_a_store_of_the_release_is_read_and_upgraded(bucket, cli, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "store/version_1", tmp_path / "project")
    bucket.upload_folder(folder / "store", "store")
    job, store = folder / "job.toml", f"{bucket.url}/store"
    job.write_text(re.sub(r"(?m)^store = .*", f'store = "{store}"', job.read_text()))

    def read_cells():
        return ff.evaluate(store, by="period").select("tp", "fp", "tn", "fn", "unlabelled").rows()

    assert read_cells() == [(1, 1, 1, 1, 0), (1, 0, 0, 0, 1)]
    (folder / "labels").mkdir()
    (folder / "labels/new.csv").write_text("id,label\n6,fraud\n")
    (folder / "logs/new.csv").write_text("id,ts,country,score\n7,2020-03-02,BR,0.2\n")
    ff.run(job)
    assert read_cells() == [(1, 1, 1, 1, 0), (2, 0, 1, 0, 0)]
    assert json.loads(bucket.get("store/fourfold-store.json"))["format"] == 2
    assert cli("verify", store).exit_code == 0


def test_a_store_and_a_report_inside_the_log_are_no_part_of_it(bucket, tmp_path):
    project = BucketProject(
        tmp_path, bucket, prefix="logs/store", log=bucket.url + "/logs", report=f"{bucket.url}/logs/a.html"
    )
    rows = project.make_rows(1)
    bucket.put("logs/1.parquet", pl.DataFrame(rows, SCHEMA))
    assert [project.run().files_read for _ in range(2)] == [1, 0]
    assert project.holds(rows) and b"<html" in bucket.get("logs/a.html")
    assert ff.evaluate(f"{bucket.url}/logs").select(pl.col("n") + pl.col("unlabelled")).item() == len(rows)


def test_a_gateway_that_strips_the_condition_is_refused(remote, cli):
    def strip_condition(environ):
        environ.pop("HTTP_IF_NONE_MATCH", None)

    remote.write_day(1)
    remote.bucket.gateway.fault = strip_condition
    result = cli("run", remote.path, columns=400)
    assert result.exit_code == 2 and "If-None-Match" in result.stderr
    assert not remote.bucket.list_etags()


@pytest.mark.parametrize(("fault", "advice"), [(403, "Access was denied"), (None, "bucket does not exist")])
def test_a_store_that_cannot_be_reached_is_never_taken_for_a_new_one(remote, cli, fault, advice):
    remote.write_day(1)
    store = remote.store if fault else f"{remote.bucket.url}-gone/store"
    remote.write_job(store=store)
    remote.bucket.gateway.fault = lambda environ: fault
    for command in (
        ["run", remote.path],
        ["verify", store],
        ["evaluate", store],
        ["query", "FROM counts", "--store", store],
    ):
        result = cli(*command, columns=400)
        assert result.exit_code == 2 and advice in result.stderr, command


def test_the_permissions_in_the_manual_are_enough_to_run_and_to_read(minio_bucket, cli, tmp_path, monkeypatch):
    def use_keys_without(*actions):
        text = re.search(r"(?s)```json\n(.*?)```", OPERATIONS.read_text())[1].replace("ml-metrics", minio_bucket.name)
        policy = json.loads(text)
        for statement in policy["Statement"]:
            statement["Action"] = [action for action in statement["Action"] if action not in actions]
        keys = connect(minio_bucket.endpoint, "sts").assume_role(
            RoleArn="arn:aws:iam::000000000000:role/any", RoleSessionName="any", Policy=json.dumps(policy)
        )["Credentials"]
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", keys["AccessKeyId"])
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", keys["SecretAccessKey"])
        monkeypatch.setenv("AWS_SESSION_TOKEN", keys["SessionToken"])

    project = BucketProject(tmp_path, minio_bucket, prefix="fraud")
    rows = project.write_day(1)
    use_keys_without()
    result = cli("run", project.path, "--quiet", "--as-of", day(2))
    assert (result.exit_code, result.stderr) == (0, "")

    use_keys_without("s3:PutObject", "s3:DeleteObject")
    project.write_day(2)
    assert project.run(dry_run=True).rows_read == 100
    assert cli("verify", project.store).exit_code == 0
    assert ff.query("SELECT sum(tp) FROM counts", store=project.store).item() == 100
    with pytest.raises(ff.FourfoldError, match="Access was denied"):
        project.run()
    assert project.holds(rows)
