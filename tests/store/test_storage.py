"""What every `Storage` promises. A new kind of storage joins the fixture."""

import io

import polars as pl
import pytest

import fourfold as ff
from fourfold.store.storage import open_storage


@pytest.fixture
def storage(tmp_path):
    storage = open_storage(tmp_path / "store")
    storage.create_folder("a")
    return storage


def test_put_creates_and_replaces(storage):
    assert storage.get("a/x") is None and not storage.exists("a/x")
    storage.put("a/x", b"first")
    storage.put("a/x", b"second")
    assert storage.get("a/x") == b"second" and storage.exists("a/x")
    assert storage.list_names("a") == ["x"]


def test_put_if_absent_never_replaces(storage, tmp_path):
    (tmp_path / "local").write_bytes(b"from a file")
    assert storage.put_if_absent("a/x", tmp_path / "local")
    assert not storage.put_if_absent("a/x", b"too late")
    assert storage.get("a/x") == b"from a file"


def test_a_listing_is_sorted_and_one_level_deep(storage):
    for name in ("z", "a/y", "a/x"):
        storage.put(name, b"")
    assert storage.list_names("") == ["a", "z"]
    assert storage.list_names("a") == ["x", "y"]
    assert storage.list_names("missing") == []
    assert not storage.exists("a")


def test_deleting_twice_is_no_error(storage):
    storage.put("a/x", b"")
    storage.delete("a/x")
    storage.delete("a/x")
    assert storage.list_names("a") == []


def test_rename_replaces_its_target(storage):
    storage.put("draft", b"new")
    storage.put("a/x", b"old")
    storage.rename("draft", "a/x")
    assert (storage.get("draft"), storage.get("a/x")) == (None, b"new")


def test_parquet_is_scanned_by_exact_names_with_no_partitions(tmp_path):
    storage = open_storage(tmp_path / "day=1" / "st[o]re")
    storage.create_folder("")
    for value in (1, 2, 3):
        buffer = io.BytesIO()
        pl.DataFrame({"n": [value]}).write_parquet(buffer)
        storage.put(f"{value}.parquet", buffer.getvalue())
    assert storage.scan_parquet(["1.parquet", "3.parquet"]).collect().rows() == [(1,), (3,)]


def test_fetch_gives_a_local_file_or_raises(storage):
    storage.put("a/x", b"content")
    assert storage.fetch("a/x").read_bytes() == b"content"
    with pytest.raises(FileNotFoundError):
        storage.fetch("a/y")


def test_the_lock_has_one_holder_and_is_released_after_an_error(storage):
    with pytest.raises(ff.StoreBusyError), storage.lock(), open_storage(storage.location).lock():
        pass
    with storage.lock():
        pass


def test_a_write_that_fails_names_the_store(storage):
    with pytest.raises(ff.FourfoldError, match="Cannot write to the store") as failure:
        storage.put_if_absent("missing/x", b"")
    assert failure.value.file == storage.location


def test_opening_and_reading_create_nothing(tmp_path):
    storage = open_storage(tmp_path / "store")
    assert storage.list_names("") == [] and storage.get("x") is None
    assert not (tmp_path / "store").exists()


def test_a_file_is_not_taken_for_a_folder(tmp_path):
    (tmp_path / "store").write_text("")
    with pytest.raises(ff.FourfoldError, match="must be a folder"):
        open_storage(tmp_path / "store").list_names("")
