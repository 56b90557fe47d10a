"""Object storage, through Arrow's file systems: connecting, listing, and errors that give no secret away."""

import configparser
import fnmatch
import os
import posixpath
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeVar

from fourfold.errors import FourfoldError, first_line
from fourfold.inputs.file_systems.local import Entry, Folders

# Requests wait on the network, not on cores.
PARALLEL_REQUESTS = 16
# The waits double from 25 ms, so these ride out about six seconds of throttling.
_ATTEMPTS = 8
_S3 = ("s3", "s3a", "s3n")
_SECRETS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_ADVICE = {
    "NO_SUCH_BUCKET|NoSuchBucket": "The bucket does not exist. Check its name, and AWS_ENDPOINT_URL if you set one.",
    "ACCESS_DENIED|INVALID_ACCESS_KEY|SIGNATURE|EXPIRED|status 40[13]": (
        "Access was denied. Check AWS_PROFILE or the AWS keys, and that they may list and get these objects."
    ),
    "SLOW_DOWN|UNAVAILABLE|NETWORK|status 5": (
        "The server did not answer, though asked again. Check the endpoint, or raise AWS_MAX_ATTEMPTS."
    ),
}

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    pool = ThreadPoolExecutor(PARALLEL_REQUESTS)
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)


def without_secrets(text: str) -> str:
    for secret in (os.environ.get(name, "") for name in _SECRETS):
        text = text.replace(secret, "***") if len(secret) > 7 else text
    return re.sub(r"(?<=://)[^/@\s]*:[^@\s]*@|\b(AKIA|ASIA)[A-Z0-9]{16}\b", "***", text)


@contextmanager
def reaching(url: str) -> Iterator[None]:
    """A failed request is never a damaged file, so --skip-unreadable does not pass over it."""
    import pyarrow as pa

    try:
        yield
    except (OSError, pa.ArrowException) as error:
        detail = without_secrets(first_line(error))
        advice = next((advice for pattern, advice in _ADVICE.items() if re.search(pattern, detail)), "")
        raise FourfoldError(f"Cannot read {url}. {advice} ({detail})".replace("  ", " ")) from None


def _profile() -> dict[str, str]:
    """Arrow takes a profile's keys and region, but not its endpoint."""
    name, config = os.environ.get("AWS_PROFILE") or "default", configparser.RawConfigParser(strict=False)
    path = os.path.expanduser(os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config")
    try:
        config.read(path, "utf-8")
    except (configparser.Error, UnicodeError):
        raise FourfoldError(f"Cannot read the AWS profiles in {path}: it is no INI file. Mend it.") from None
    profile = next((dict(config[own]) for own in (f"profile {name}", name) if own in config), {})
    of_s3 = config.get(f"services {profile.get('services')}", "s3", fallback="")
    found = re.search(r"endpoint_url *= *(\S+)", of_s3)
    return profile | ({"endpoint_url": found[1]} if found else {})


def _endpoint() -> str | None:
    given = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return given or _profile().get("endpoint_url")


def _region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION") or _profile().get("region")


@lru_cache(maxsize=16)
def _connected(scheme: str, bucket: str, _environment: tuple[tuple[str, str], ...]) -> tuple[Any, str]:
    """A bucket's file system and its path there. The environment is in the cache's key, since keys change."""
    from pyarrow import fs

    if scheme not in _S3:
        system, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}/")
        return system, root.rstrip("/")
    endpoint, region = _endpoint(), _region()
    try:  # Arrow follows no redirect to a bucket's own region.
        region = region if endpoint else fs.resolve_s3_region(bucket)
    except OSError:
        if region is None:
            raise
    attempts = os.environ.get("AWS_MAX_ATTEMPTS", "")
    return fs.S3FileSystem(
        endpoint_override=endpoint,
        region=region or "us-east-1",
        connect_timeout=10,
        request_timeout=60,
        retry_strategy=fs.AwsDefaultS3RetryStrategy(int(attempts) if attempts.isdecimal() else _ATTEMPTS),
    ), bucket


def located(url: str) -> tuple[Any, str]:
    """A URL's Arrow file system and its path there. Keys are taken as written, as the AWS tools take them."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    if re.match(r"[^/]*:.*@", rest) or re.search(r"\?\w+=", rest):
        raise FourfoldError(
            f"A {scheme}:// URL may hold no keys or settings, which would show in messages and in the store. "
            "Give them in the environment: AWS_PROFILE or the AWS keys, and AWS_ENDPOINT_URL."
        )
    if scheme.lower() in ("http", "https") or (not bucket and scheme.lower() in _S3):
        raise FourfoldError(f"Cannot read {url}. A log in object storage is named as in s3://bucket/logs/.")
    environment = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
    with reaching(url):
        system, root = _connected(scheme.lower(), bucket, environment)
    return system, f"{root}/{key}".rstrip("/")


def first_bytes(url: str, count: int) -> bytes:
    system, path = located(url)
    with reaching(url), system.open_input_file(path) as file:
        return bytes(file.read(count))


def _entry(url: str, info: Any) -> Entry:
    name = posixpath.basename(url)
    return Entry(name, url, url, False, info.size, str(info.mtime_ns)) if info.is_file else Entry(name, url, url, True)


def _outlast(infos: Iterable[Any]) -> None:
    """S3 tells times to the second. Once the newest object's second is over, any rewrite has a later time."""
    newest = max((info.mtime_ns or 0 for info in infos), default=0) // 10**9
    if 0 < (wait := newest + 1 - time.time()) <= 2:
        time.sleep(wait)


class RemoteFolders(Folders):
    """Everything below a prefix comes from one listing, of a request for each thousand objects."""

    def __init__(self) -> None:
        self._listed: dict[str, dict[str, Entry]] = {}
        self._asked: dict[str, Entry | None] = {}

    def entry(self, path: str) -> Entry | None:
        from pyarrow import fs

        url = path.rstrip("/")
        if (siblings := self._listed.get(posixpath.dirname(url))) is not None:
            return siblings.get(posixpath.basename(url))
        if url not in self._asked:
            system, own = located(path)
            with reaching(path):
                info = system.get_file_info(own)
            _outlast([info])
            self._asked[url] = None if info.type == fs.FileType.NotFound else _entry(url, info)
        return self._asked[url]

    def is_folder(self, path: str) -> bool:
        try:
            return (found := self.entry(path)) is not None and found.is_folder
        except FourfoldError:  # Keys may be good for a log's own prefix and for nothing above it.
            return False

    def entries(self, folder: str) -> list[Entry]:
        from pyarrow import fs

        if (folder := folder.rstrip("/")) not in self._listed:
            system, own = located(folder)
            with reaching(folder):
                try:
                    infos = system.get_file_info(fs.FileSelector(own, recursive=True))
                except FileNotFoundError:
                    infos = []
            if not infos and self.entry("/".join(folder.split("/")[:3])) is None:
                raise FourfoldError(f"Cannot read {folder}. {next(iter(_ADVICE.values()))}")
            _outlast(infos)
            tree: dict[str, dict[str, Entry]] = defaultdict(dict, {folder: {}})
            for found in (_entry(folder + info.path[len(own) :], info) for info in infos):
                # Some writers leave an empty object under a folder's own name.
                if found.is_folder or found.name not in tree[posixpath.dirname(found.path)]:
                    tree[posixpath.dirname(found.path)][found.name] = found
                if found.is_folder:
                    tree.setdefault(found.path, {})
            self._listed |= tree
        return sorted(self._listed[folder].values())

    def above(self, folder: str) -> str | None:
        return posixpath.dirname(folder.rstrip("/")) if folder.rstrip("/").count("/") > 2 else None

    def literal_part(self, pattern: str) -> str:
        parts = pattern.rstrip("/").split("/")
        wild = next((place for place, part in enumerate(parts) if re.search(r"[*?[]", part)), len(parts) - 1)
        return "/".join(parts[: max(wild, 3)])

    def matches(self, root: str, pattern: str) -> list[str]:
        self.entries(root)
        found = self._matching(root, pattern.rstrip("/").split("/"))
        return sorted({path[len(root) + 1 :] for path in found} - {""})

    def _matching(self, folder: str, parts: Sequence[str]) -> Iterator[str]:
        first, rest = parts[0], parts[1:]
        if first == "**" and rest:
            yield from self._matching(folder, rest)
        for found in self.entries(folder):
            if found.name == first or fnmatch.fnmatchcase(found.name, first):
                if not rest:
                    yield found.path
                elif found.is_folder:
                    yield from self._matching(found.path, parts if first == "**" else rest)

    def options(self, path: str) -> dict[str, str]:
        if path.partition("://")[0].lower() not in _S3:
            return {}
        options = {"AWS_REGION": located(path)[0].region}
        if endpoint := _endpoint():
            options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http:")).lower()}
        return options
