"""Object storage, through Arrow's file systems: connecting, listing, and errors with the secrets removed."""

import fnmatch
import os
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.aws_config import (
    DEFAULT_REGION,
    get_aws_environment,
    get_endpoint,
    get_max_attempts,
    get_region,
)
from fourfold.inputs.file_systems.base import Entry, FileSystem
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    from pyarrow import fs

# Requests wait on the network, so this does not depend on the number of cores.
PARALLEL_REQUESTS = 16
S3_SCHEMES = ("s3", "s3a", "s3n")
# "s3://bucket".split("/") has this many parts.
_BUCKET_PARTS = 3
_SECRET_VARIABLES = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_SECRET_PATTERN = r"(?<=://)[^/@\s]*:[^@\s]*@|\b(AKIA|ASIA)[A-Z0-9]{16}\b"
# Replacing a shorter value, such as "test", would garble the message.
_MIN_SECRET_LENGTH = 8
MISSING_BUCKET_ADVICE = "The bucket does not exist. Check its name, and AWS_ENDPOINT_URL if you set one."
NO_ANSWER_ADVICE = "The server did not answer, even after retries. Check the endpoint, or raise AWS_MAX_ATTEMPTS."
# Arrow raises OSError for every failed request, so only its text tells the cause.
_ADVICE_BY_PATTERN = {
    "NO_SUCH_BUCKET|NoSuchBucket": MISSING_BUCKET_ADVICE,
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE|EXPIRED|status 40[13]": (
        "Access was denied. Check AWS_PROFILE or the AWS keys, and that they may list and get these objects."
    ),
    "SLOW_DOWN|UNAVAILABLE|NETWORK|status 5": NO_ANSWER_ADVICE,
}

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_requests(request: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Make a request for each item, in parallel. The first error cancels those that have not started."""
    context = copy_context()  # So that errors in the threads name options as the caller does.
    pool = ThreadPoolExecutor(PARALLEL_REQUESTS)
    try:
        return list(pool.map(lambda item: context.copy().run(request, item), items))
    finally:
        pool.shutdown(cancel_futures=True)


def redact_secrets(text: str) -> str:
    """Replace the environment's AWS keys, any access key id, and the user and password of any URL."""
    for name in _SECRET_VARIABLES:
        secret = os.environ.get(name, "")
        if len(secret) >= _MIN_SECRET_LENGTH:
            text = text.replace(secret, "***")
    return re.sub(_SECRET_PATTERN, "***", text)


@contextmanager
def translate_remote_errors(url: str) -> Iterator[None]:
    """Raise a failed request as a plain `FourfoldError`. It is not a damaged file, which `skip_unreadable` skips."""
    import pyarrow as pa

    try:
        yield
    except (OSError, pa.ArrowException) as error:
        detail = redact_secrets(summarize_error(error))
        advice = [advice for pattern, advice in _ADVICE_BY_PATTERN.items() if re.search(pattern, detail)]
        raise FourfoldError(" ".join([f"Cannot read {url}.", *advice[:1], f"({detail})"]), file=url) from None


def split_url(url: str) -> tuple[str, str, str]:
    """Return a URL's scheme, bucket and key. The key is not percent-decoded, as in the AWS tools."""
    scheme, _, location = url.partition("://")
    bucket, _, key = location.partition("/")
    has_password = re.match(r"[^/]*:.*@", location)
    has_query = re.search(r"\?\w+=", location)
    if has_password or has_query:
        raise FourfoldError(
            f"A {scheme}:// URL may hold no keys or settings, which would show in messages and in the store. "
            "Give them in the environment: AWS_PROFILE or the AWS keys, and AWS_ENDPOINT_URL."
        )
    return scheme.lower(), bucket, key


def normalize_s3_scheme(url: str) -> str:
    """s3a:// and s3n:// lead to the same objects as s3://."""
    scheme, separator, location = url.partition("://")
    return f"s3://{location}" if separator and scheme.lower() in S3_SCHEMES else url


def is_within(url: str, folder: str) -> bool:
    """Whether a URL is another, or lies below it."""
    inner, outer = (normalize_s3_scheme(text).rstrip("/") + "/" for text in (url, folder))
    return inner.startswith(outer)


def locate_url(url: str) -> tuple["fs.FileSystem", str]:
    """Return a URL's Arrow file system and its path there."""
    scheme, bucket, key = split_url(url)
    if scheme in ("http", "https") or (scheme in S3_SCHEMES and not bucket):
        raise FourfoldError(f"Cannot read {url}. A log in object storage is named as in s3://bucket/logs/.", file=url)
    with translate_remote_errors(url):
        arrow_system, root = _connect(scheme, bucket, get_aws_environment())
    return arrow_system, f"{root}/{key}".rstrip("/")


@lru_cache(maxsize=16)
def _connect(scheme: str, bucket: str, _environment: tuple[tuple[str, str], ...]) -> tuple["fs.FileSystem", str]:
    """Return a bucket's file system and its path there. The environment is in the cache's key, since keys change."""
    from pyarrow import fs

    if scheme in S3_SCHEMES:
        return _connect_to_s3(bucket), bucket
    arrow_system, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}/")
    return arrow_system, root.rstrip("/")


def find_region(bucket: str, endpoint: str | None) -> str:
    region = get_region()
    if not endpoint:
        from pyarrow import fs

        try:  # Neither Arrow nor obstore follows a redirect to the bucket's own region.
            region = fs.resolve_s3_region(bucket)
        except OSError:
            if region is None:
                raise
    return region or DEFAULT_REGION


def _connect_to_s3(bucket: str) -> "fs.S3FileSystem":
    from pyarrow import fs

    endpoint = get_endpoint()
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=find_region(bucket, endpoint),
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(get_max_attempts()),
    )


def fetch_first_bytes(url: str, count: int) -> bytes:
    arrow_system, path = locate_url(url)
    with translate_remote_errors(url), arrow_system.open_input_file(path) as file:
        return bytes(file.read(count))


class RemoteFileSystem(FileSystem):
    """Object storage. One recursive listing, a request for each thousand objects, answers for all below a prefix."""

    def __init__(self) -> None:
        # The entries of each folder that a listing has covered, by name. A folder's ends with a slash.
        self._listings: dict[str, dict[str, Entry]] = {}
        # The answers to requests for a single URL.
        self._single_entries: dict[str, Entry | None] = {}

    def get_entry(self, path: str) -> Entry | None:
        url = path.rstrip("/")
        folder, name = posixpath.split(url)
        if folder in self._listings:
            return self._listings[folder].get(name + "/") or self._listings[folder].get(name)
        if url not in self._single_entries:
            self._single_entries[url] = _fetch_entry(path)
        return self._single_entries[url]

    def get_entries(self, path: str) -> list[Entry]:
        url = path.rstrip("/")
        folder, name = posixpath.split(url)
        if folder in self._listings:
            entries = [entry for key in (name, name + "/") if (entry := self._listings[folder].get(key))]
        else:
            entries = super().get_entries(path)
            # Arrow answers with the object alone where a prefix has the same name.
            if entries and not entries[0].is_folder and self._has_objects_below(url):
                entries.append(Entry(name, url, url, is_folder=True))
        if len(entries) > 1 and (path.endswith("/") or entries[0].size == 0):
            return entries[1:]
        return entries

    def _has_objects_below(self, url: str) -> bool:
        try:
            return bool(self.list_folder(url))
        except FourfoldError:  # Keys may allow getting an object, and no listing.
            return False

    def is_folder(self, path: str) -> bool:
        try:
            entry = self.get_entry(path)
        except FourfoldError:  # Keys may give access to a log's own prefix and to nothing above it.
            return False
        return entry is not None and entry.is_folder

    def list_folder(self, folder: str) -> list[Entry]:
        folder = folder.rstrip("/")
        if folder not in self._listings:
            entries = _fetch_listing(folder)
            bucket_url = "/".join(folder.split("/")[:_BUCKET_PARTS])
            if not entries and self.get_entry(bucket_url) is None:
                raise FourfoldError(f"Cannot read {folder}. {MISSING_BUCKET_ADVICE}", file=folder)
            self._listings |= _group_by_folder(folder, entries)
        return sorted(self._listings[folder].values())

    def get_parent(self, path: str) -> str | None:
        url = path.rstrip("/")
        return posixpath.dirname(url) if len(url.split("/")) > _BUCKET_PARTS else None

    def find_glob_root(self, pattern: str) -> str:
        parts = pattern.rstrip("/").split("/")
        first_wildcard = next((index for index, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts) - 1)
        return "/".join(parts[: max(first_wildcard, _BUCKET_PARTS)])

    def match_glob(self, root: str, pattern: str) -> list[str]:
        urls = self._match_parts(root, pattern.rstrip("/").split("/"))
        return sorted({url[len(root) + 1 :] for url in urls} - {""})

    def _match_parts(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        entries = self.list_folder(folder)
        first, *rest = parts
        if first == "**" and rest:  # It may match no folder at all.
            yield from self._match_parts(folder, rest)
        for entry in entries:
            if entry.name != first and not fnmatch.fnmatchcase(entry.name, first):
                continue
            if not rest:
                yield entry.path
            elif entry.is_folder:
                yield from self._match_parts(entry.path, parts if first == "**" else rest)

    def get_storage_options(self, path: str) -> dict[str, str]:
        if path.partition("://")[0].lower() not in S3_SCHEMES:
            return {}
        arrow_system, _ = locate_url(path)
        options = {"AWS_REGION": arrow_system.region}
        if endpoint := get_endpoint():
            options["AWS_ENDPOINT_URL"] = endpoint
            options["AWS_ALLOW_HTTP"] = "true" if endpoint.startswith("http:") else "false"
        return options


def _fetch_entry(url: str) -> Entry | None:
    from pyarrow import fs

    arrow_system, path = locate_url(url)
    with translate_remote_errors(url):
        info = arrow_system.get_file_info(path)
    _wait_out_newest_second([info])
    return None if info.type == fs.FileType.NotFound else _to_entry(url.rstrip("/"), info)


def _fetch_listing(folder: str) -> list[Entry]:
    """Return everything below a prefix, at any depth."""
    from pyarrow import fs

    arrow_system, path = locate_url(folder)
    with translate_remote_errors(folder):
        try:
            infos = arrow_system.get_file_info(fs.FileSelector(path, recursive=True))
        except FileNotFoundError:
            return []
    _wait_out_newest_second(infos)
    return [_to_entry(folder + info.path[len(path) :], info) for info in infos]


def _group_by_folder(root: str, entries: Iterable[Entry]) -> dict[str, dict[str, Entry]]:
    listings: dict[str, dict[str, Entry]] = defaultdict(dict, {root: {}})
    for entry in entries:
        siblings = listings[posixpath.dirname(entry.path)]
        if entry.is_folder:
            siblings[entry.name + "/"] = entry
            listings.setdefault(entry.path, {})
        else:
            siblings[entry.name] = entry
    for siblings in listings.values():
        # Some writers leave an empty object with a folder's name.
        for name in [name for name, entry in siblings.items() if name + "/" in siblings and not entry.size]:
            del siblings[name]
    return listings


def _to_entry(url: str, info: "fs.FileInfo") -> Entry:
    name = posixpath.basename(url)
    if info.is_file:
        return Entry(name, url, url, is_folder=False, size=info.size, version=str(info.mtime_ns))
    return Entry(name, url, url, is_folder=True)


def _wait_out_newest_second(infos: Iterable["fs.FileInfo"]) -> None:
    """S3 gives times to the second. Once the newest object's second is over, any rewrite gets a new version."""
    newest_second = max((info.mtime_ns or 0 for info in infos), default=0) // 10**9
    seconds_left = newest_second + 1 - time.time()
    if 0 < seconds_left <= 2:  # More than that means that the clocks disagree.
        time.sleep(seconds_left)
