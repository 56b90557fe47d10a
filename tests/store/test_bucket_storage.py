"""A store's files in a bucket: what each call gives, what it costs, and what a failing server makes of it."""

import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from fourfold import FourfoldError
from fourfold.inputs.file_systems import s3_client
from fourfold.store.bucket_storage import BucketStorage
from tests.s3_servers import SECRET_KEY, free_port

pytestmark = pytest.mark.service

CALLS = {
    "exists": lambda storage, path: storage.exists("a"),
    "get": lambda storage, path: storage.get("a"),
    "get_many": lambda storage, path: storage.get_many(["a"]),
    "download": lambda storage, path: storage.download("a", path),
    "put_many": lambda storage, path: storage.put_many({"a": b"1"}),
    "put_if_absent": lambda storage, path: storage.put_if_absent("b", b"1"),
    "list_files": lambda storage, path: storage.list_files("counts"),
    "delete": lambda storage, path: storage.delete(["a", "b", "c"]),
}


@pytest.fixture(params=["bucket", "minio_bucket"])
def any_bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def storage(bucket):
    return BucketStorage(f"{bucket.url}/store")


def inject(bucket, *faults):
    """Give the next requests these faults, and later ones none."""
    left = iter(faults)
    bucket.gateway.fault = lambda environ: next(left, None)


def assert_every_call_fails(storage, path, advice):
    for call in CALLS.values():
        with pytest.raises(FourfoldError, match=advice) as caught:
            call(storage, path)
        assert storage.location in str(caught.value) and "\n" not in str(caught.value)
        assert "dummy-" not in str(caught.value)


@pytest.mark.parametrize("prefix", ["", "a b/é+%20=#[1]~/"])
def test_files_are_written_listed_read_and_deleted(any_bucket, tmp_path, prefix):
    storage = BucketStorage(f"{any_bucket.url}/{prefix}")
    assert storage.location == f"{any_bucket.url}/{prefix}".rstrip("/")
    assert storage.list_files("") == storage.list_files("counts") == {}
    for marker in filter(None, (prefix, f"{prefix}counts/")):
        any_bucket.put(marker, b"")
    (tmp_path / "file").write_bytes(b"two")
    versions = storage.put_many({"counts/1": b"one", "counts/2": tmp_path / "file", "counts/deep/3": b"3", "top": b""})

    assert versions["counts/1"] == hashlib.md5(b"one").hexdigest()
    assert any_bucket.get(f"{prefix}counts/2") == b"two"
    assert storage.list_files("counts") == {"1": versions["counts/1"], "2": versions["counts/2"]}
    assert storage.list_files("") == {"counts": "", "top": versions["top"]}
    assert storage.list_files("count") == {}
    assert storage.get_many(["counts/2", "none", "top"]) == [b"two", None, b""]
    assert [storage.exists(name) for name in ("counts/1", "top", "none", "counts")] == [True, True, False, False]
    assert not storage.download("none", tmp_path / "copy") and not (tmp_path / "copy").exists()
    assert storage.download("counts/1", tmp_path / "copy") and (tmp_path / "copy").read_bytes() == b"one"
    assert [storage.put_if_absent("new", content) for content in (b"1", b"1", b"2")] == [True, False, False]
    assert any_bucket.get(f"{prefix}new") == b"1"
    storage.delete(["counts/1", "none"])
    assert list(storage.list_files("counts")) == ["2"]


def test_a_file_that_goes_up_in_parts_has_the_version_that_is_listed(minio_bucket, tmp_path, monkeypatch):
    monkeypatch.setattr(s3_client, "_PART_BYTES", 5 << 20)
    (tmp_path / "file").write_bytes(b"x" * (6 << 20))
    storage = BucketStorage(minio_bucket.url)
    versions = storage.put_many({"large": tmp_path / "file"})
    assert versions == storage.list_files("") and versions["large"].endswith("-2")


def test_each_call_is_one_request(bucket, storage, tmp_path):
    storage.delete([])
    assert (storage.get_many([]), storage.put_many({}), bucket.gateway.requests) == ([], {}, [])
    for name, call in [*CALLS.items(), ("taken", CALLS["put_if_absent"]), ("taken", CALLS["put_if_absent"])]:
        bucket.gateway.requests.clear()
        call(storage, tmp_path / "copy")
        assert len(bucket.gateway.requests) == 1, name


def test_naming_a_store_imports_no_client():
    code = (
        "import sys; from fourfold.store.bucket_storage import BucketStorage; BucketStorage('s3a://bucket/store');"
        "assert {'obstore', 'botocore', 'pyarrow'}.isdisjoint(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("url", "reason"),
    [
        ("gs://bucket/store", "not at gs:// URLs"),
        ("s3://", "Name a bucket"),
        ("s3://bucket/a//b", "no part that is empty"),
        ("s3://bucket/a/../b", "no part that is empty"),
        ("s3://me:hunter2@bucket/store", "may hold no keys"),
    ],
)
def test_a_url_that_cannot_be_a_store(url, reason):
    with pytest.raises(FourfoldError, match=reason) as caught:
        BucketStorage(url)
    assert "hunter2" not in str(caught.value)


def test_a_missing_bucket_is_never_a_missing_file(any_bucket, tmp_path):
    assert_every_call_fails(BucketStorage(f"{any_bucket.url}-gone/store"), tmp_path / "a", "bucket does not exist")


def test_wrong_keys_are_never_a_missing_file(minio_bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET_KEY}-wrong")
    assert_every_call_fails(BucketStorage(minio_bucket.url), tmp_path / "a", "Access was denied")


def test_a_server_that_is_down_or_overloaded(bucket, storage, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    bucket.gateway.fault = lambda environ: 503
    assert_every_call_fails(storage, tmp_path / "a", "did not answer.*SlowDown")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    assert_every_call_fails(storage, tmp_path / "a", "did not answer.*refused")


@pytest.mark.parametrize("fault", [503, "drop", "cut"])
def test_a_passing_fault_is_ridden_out(bucket, storage, tmp_path, fault):
    content = bytes(range(256)) * 100
    inject(bucket, fault)
    versions = storage.put_many({"a": content})
    inject(bucket, fault)
    assert storage.get("a") == content
    inject(bucket, fault)
    assert storage.download("a", tmp_path / "a") and (tmp_path / "a").read_bytes() == content
    inject(bucket, fault)
    assert storage.list_files("") == versions
    inject(bucket, fault)
    storage.delete(["a"])
    assert not bucket.list_etags()


@pytest.mark.parametrize("fault", ["drop", 409, 503])
def test_a_create_that_is_tried_again_knows_whose_the_file_is(bucket, storage, fault):
    inject(bucket, fault)
    assert storage.put_if_absent("a", b"first")
    inject(bucket, fault)
    assert not storage.put_if_absent("a", b"second")
    assert bucket.get("store/a") == b"first"


def test_a_create_whose_outcome_cannot_be_known_is_an_error(bucket, storage):
    def lose_the_answer_and_the_file(environ):
        if environ["REQUEST_METHOD"] == "GET":
            environ["PATH_INFO"] = environ["RAW_URI"] = f"/{bucket.name}/absent"
        return None if bucket.gateway.requests else "drop"

    bucket.gateway.fault = lose_the_answer_and_the_file
    with pytest.raises(FourfoldError, match="Cannot tell whether"):
        storage.put_if_absent("a", b"first")


def test_one_of_many_creates_at_once_wins(minio_bucket):
    storage = BucketStorage(minio_bucket.url)
    with ThreadPoolExecutor(8) as pool:
        for name in "abcde":
            wins = list(pool.map(storage.put_if_absent, [name] * 8, [bytes([number]) for number in range(8)]))
            assert sum(wins) == 1 and minio_bucket.get(name) == bytes([wins.index(True)])


def test_the_check_of_the_server_costs_one_request_and_is_not_listed(bucket, storage):
    for expected in (2, 1):
        bucket.gateway.requests.clear()
        with storage.begin_writing():
            assert len(bucket.gateway.requests) == expected
    assert storage.list_files("manifests") == {}


@pytest.mark.parametrize("how", ["ignores", "rejects"])
def test_a_server_without_conditional_writes_is_refused(bucket, storage, how):
    def spoil(environ):
        return 501 if environ.pop("HTTP_IF_NONE_MATCH", None) and how == "rejects" else None

    bucket.gateway.fault = spoil
    with pytest.raises(FourfoldError, match="honours If-None-Match"), storage.begin_writing():
        pass
    assert not bucket.list_etags()


@pytest.mark.parametrize(
    ("name", "value", "advice"),
    [
        ("AWS_ACCESS_KEY_ID", "dummy-key-id\n", "line break"),
        ("AWS_SESSION_TOKEN", "dummy-token\n", "line break"),
        ("AWS_REGION", "us-east-1\n", "AWS_REGION takes"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:port", "AWS_ENDPOINT_URL takes"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:70000", "AWS_ENDPOINT_URL takes"),
        ("AWS_SERVER_SIDE_ENCRYPTION", "yes", "Invalid encryption type"),
    ],
)
def test_a_faulty_setting_is_named(storage, monkeypatch, name, value, advice):
    monkeypatch.setenv(name, value)
    with pytest.raises(FourfoldError, match=advice) as caught:
        storage.get("a")
    assert "dummy-" not in str(caught.value)


def test_the_endpoint_for_s3_comes_first_and_an_empty_variable_is_unset(bucket, storage, monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "")
    bucket.gateway.fault = lambda environ: 403 if "HTTP_X_AMZ_SECURITY_TOKEN" in environ else None
    for general, for_s3 in ((f"http://127.0.0.1:{free_port()}", f"{bucket.endpoint}/"), (bucket.endpoint, "")):
        monkeypatch.setenv("AWS_ENDPOINT_URL", general)
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", for_s3)
        assert storage.get("a") is None


@pytest.fixture
def signers(bucket, monkeypatch):
    """The key id of each request, or None if it is unsigned. The environment has no keys, and names a profile."""
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setenv("AWS_PROFILE", "team")
    seen = []
    bucket.gateway.fault = lambda environ: seen.append(environ.get("HTTP_AUTHORIZATION", "").partition("=")[2] or None)
    return seen


@pytest.mark.parametrize("repeats", [1, 2])
def test_a_profile_gives_the_keys_and_the_region(storage, signers, tmp_path, monkeypatch, repeats):
    monkeypatch.delenv("AWS_REGION")
    (tmp_path / "aws-config").write_text("[profile team]\nregion = eu-west-3\n" * repeats)
    (tmp_path / "aws-credentials").write_text("[team]\naws_access_key_id = ours\naws_secret_access_key = x\n" * repeats)
    storage.get("a")
    assert signers[0].startswith("ours/") and "/eu-west-3/" in signers[0]


def test_keys_that_expire_are_refreshed(storage, signers, tmp_path):
    (tmp_path / "aws-config").write_text(f"[profile team]\ncredential_process = cat {tmp_path / 'keys'}\n")
    for key_id, minutes in (("old", 5), ("new", 60), ("unneeded", 60)):
        expiry = (datetime.now(UTC) + timedelta(minutes=minutes)).isoformat()
        keys = {"Version": 1, "AccessKeyId": key_id, "SecretAccessKey": "x", "SessionToken": "y", "Expiration": expiry}
        (tmp_path / "keys").write_text(json.dumps(keys))
        storage.get("a")
    assert [signer.partition("/")[0] for signer in signers] == ["old", "new", "new"]


def test_a_missing_profile_is_an_error_and_no_keys_at_all_sign_nothing(storage, signers, monkeypatch):
    with pytest.raises(FourfoldError, match=r"Cannot get AWS credentials.*team"):
        storage.get("a")
    monkeypatch.delenv("AWS_PROFILE")
    assert storage.get("a") is None and signers == [None]
