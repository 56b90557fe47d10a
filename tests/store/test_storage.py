"""What a `Storage` in a folder promises. test_bucket_storage.py has the same for a bucket."""

import errno
import os

import pytest

import fourfold as ff
from fourfold.store.storage import open_storage


@pytest.fixture
def storage(tmp_path):
    return open_storage(tmp_path / "store")


def test_put_creates_and_replaces(storage, tmp_path):
    (tmp_path / "local").write_bytes(b"from a file")
    assert storage.get("a/x") is None and not storage.exists("a/x")
    first = storage.put_many({"a/x": b"first"})
    second = storage.put_many({"a/x": tmp_path / "local"})
    assert storage.get_many(["a/x", "a/y"]) == [b"from a file", None] and storage.exists("a/x")
    assert storage.list_files("a") == {"x": second["a/x"]} and first != second


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_put_if_absent_never_replaces(storage, monkeypatch, has_hard_links):
    def refuse(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    assert storage.put_if_absent("a/x", b"first")
    assert not storage.put_if_absent("a/x", b"too late")
    assert storage.get("a/x") == b"first" and list(storage.list_files("a")) == ["x"]


def test_a_listing_is_one_level_deep(storage):
    storage.put_many(dict.fromkeys(("z", "a/y", "a/x"), b""))
    assert storage.list_files("").keys() == {"a", "z"}
    assert storage.list_files("a").keys() == {"x", "y"}
    assert storage.list_files("missing") == {}
    assert not storage.exists("a")


def test_deleting_twice_is_no_error(storage):
    storage.put_many({"a/x": b""})
    storage.delete(["a/x"])
    storage.delete(["a/x"])
    assert storage.list_files("a") == {}


def test_download_gives_a_local_file(storage, tmp_path):
    storage.put_many({"a/x": b"content"})
    assert storage.download("a/x", tmp_path / "x") and (tmp_path / "x").read_bytes() == b"content"
    assert not storage.download("a/y", tmp_path / "y")


def test_the_lock_has_one_holder_and_is_released_after_an_error(storage):
    with pytest.raises(ff.StoreBusyError), storage.begin_writing(), open_storage(storage.location).begin_writing():
        pass
    with storage.begin_writing():
        assert storage.put_if_absent("x", b"")


def test_a_write_that_fails_names_the_store(storage):
    storage.put_many({"a": b""})
    with pytest.raises(ff.FourfoldError, match="Cannot write to the store") as failure:
        storage.put_if_absent("a/x", b"")
    assert failure.value.file == storage.location


def test_opening_and_reading_create_nothing(storage, tmp_path):
    assert storage.list_files("") == {} and storage.get("x") is None
    assert not (tmp_path / "store").exists()


def test_a_file_is_not_taken_for_a_folder(storage, tmp_path):
    (tmp_path / "store").write_text("")
    with pytest.raises(ff.FourfoldError, match="must be a folder"):
        storage.list_files("")
