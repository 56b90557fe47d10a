"""Whole objects in S3, through obstore. Stores and outputs need it, since Arrow has no conditional writes or ETags."""

import mimetypes
import posixpath
import random
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.aws_config import get_aws_environment, get_endpoint, get_max_attempts
from fourfold.inputs.file_systems.aws_credentials import Credentials, find_credentials
from fourfold.inputs.file_systems.remote import (
    MISSING_BUCKET_ADVICE,
    NO_ANSWER_ADVICE,
    S3_SCHEMES,
    find_region,
    redact_secrets,
    split_url,
    translate_remote_errors,
)
from fourfold.phrases import summarize_error

if TYPE_CHECKING:
    from obstore.store import S3Store

CONDITION_ADVICE = (
    "A store needs a server that honours If-None-Match on uploads, so that two runs cannot overwrite each other. "
    "Amazon S3 and MinIO do. Upgrade the server, let its proxy pass that header on, or keep the store in a folder."
)
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[0-9a-f:.]+\])(:(?P<port>\d+))?(/[\w./~%-]*)?", re.ASCII | re.IGNORECASE)
_HIGHEST_PORT = 65_535
_FIRST_WAIT_SECONDS = 0.05
_LONGEST_WAIT_SECONDS = 20
# A larger file is uploaded in parts of this size.
_PART_BYTES = 32 << 20
_CREDENTIAL_CODES = ("AccessDenied", "ExpiredToken", "InvalidToken", "TokenRefreshRequired")
_TRANSIENT_CODES = ("ConditionalRequestConflict", "OperationAborted", "RequestTimeout", "InternalError", "SlowDown")

Result = TypeVar("Result")


class _RequestError(Exception):
    """A failed request. obstore gives the HTTP status and S3's error code only in its message.

    Attributes:
        status: 0 if the server gave none that tells of an error, as when a connection breaks.
    """

    def __init__(self, error: Exception) -> None:
        text, _, causes = str(error).partition("\n\nDebug source:")
        self.status = int(_search(r"status code: (\d{3})", text) or 0)
        self.code = _search(r"<Code>(\w+)</Code>", text) or _search(r"\(code: (\w+)\)", text)
        if self.status or self.code:
            parts = (str(self.status or ""), self.code, _search(r"<Message>(.*?)</Message>", text))
        else:
            # The innermost cause says most, as in `message: "Connection refused"` or `error: InvalidCertificate(`.
            cause = _search(r'(?s).*(?:message|error): "?([\w ]+)', causes)
            parts = (text.rpartition(" - ")[2], "", cause)
        super().__init__(redact_secrets(": ".join(" ".join(part.split()) for part in parts if part))[:300])

    @property
    def is_transient(self) -> bool:
        has_no_answer = not self.status and not self.code
        return has_no_answer or self.code in _TRANSIENT_CODES or self.status in (408, 429, 500, 502, 503, 504)


def _search(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else ""


def parse_s3_url(url: str, option: str | None = None) -> tuple[str, str]:
    """Return the bucket and the key of a URL for a store or an output. `option` is the one that gave it."""
    scheme, bucket, key = split_url(url)
    key = key.rstrip("/")
    if scheme not in S3_SCHEMES:
        raise FourfoldError(
            f"Cannot use {url}: stores and outputs can be in S3, and not at {scheme}:// URLs. Give a local path, "
            "or an s3:// URL with AWS_ENDPOINT_URL set to a server that speaks S3.",
            option=option,
            file=url,
        )
    has_odd_part = key and not {"", ".", ".."}.isdisjoint(key.split("/"))
    if (
        has_odd_part
        or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", key)
        or not re.fullmatch(r"[\w.-]+", bucket, re.ASCII)
    ):
        raise FourfoldError(
            f"Cannot use {url}. Name a bucket and a path, as in s3://bucket/folder/name, with no part that is "
            "empty, '.' or '..'.",
            option=option,
            file=url,
        )
    return bucket, key


class S3Client:
    """The objects at and below a URL, by their names below it. The name "" is the URL itself.

    Nothing is requested until a method is called. Each makes one request if all goes well, and any failure is a
    `FourfoldError`.
    """

    def __init__(self, url: str) -> None:
        self._bucket, self._prefix = parse_s3_url(url)
        self.url = url.rstrip("/")

    def exists(self, name: str, *, if_denied: bool | None = None) -> bool:
        """Whether there is such an object. `if_denied` is the answer for valid keys that may not read it, if any."""

        def request(store: "S3Store") -> bool:
            store.get(self._get_key(name), options={"range": (0, 1)}).bytes()
            return True

        # The answer to HEAD has no body, so it would not tell a missing object from a missing bucket.
        try:
            return self._send(request)
        except _RequestError as error:
            if error.code == "NoSuchKey":
                return False
            if error.status == 416:  # An empty object has no first byte.
                return True
            if error.code == "AccessDenied" and if_denied is not None:
                return if_denied
            raise self._explain("read", name, error) from None

    def get(self, name: str) -> bytes | None:
        """Return an object's content, or None if there is no such object."""
        return self._read(name, lambda store: bytes(store.get(self._get_key(name)).bytes()))

    def download(self, name: str, path: Path) -> bool:
        """Copy an object to a local file, a piece at a time. Returns whether there is such an object."""

        def request(store: "S3Store") -> bool:
            pieces = store.get(self._get_key(name)).stream()
            try:
                with path.open("wb") as file:
                    file.writelines(pieces)
            except OSError as error:
                message = f"Cannot copy {self._get_url(name)} to {path}: {error.strerror}. Point TMPDIR elsewhere."
                raise FourfoldError(message, file=self._get_url(name)) from None
            return True

        return bool(self._read(name, request))

    def put(self, name: str, content: bytes | Path) -> str:
        """Create or replace an object in one step, and return its ETag."""
        key = self._get_key(name)
        content_type = mimetypes.guess_type(posixpath.basename(key))[0] or "application/octet-stream"

        def request(store: "S3Store") -> str | None:
            attributes = {"Content-Type": content_type}  # So that a browser shows a report.
            return store.put(key, content, attributes=attributes, chunk_size=_PART_BYTES, max_concurrency=2)["e_tag"]

        try:
            return _unquote(self._send(request))
        except _RequestError as error:
            raise self._explain("write", name, error) from None

    def put_if_absent(self, name: str, content: bytes) -> bool:
        """Create an object unless its name is taken. Returns whether it did."""
        attempts = 0

        def request(store: "S3Store") -> None:
            nonlocal attempts
            attempts += 1
            store.put(self._get_key(name), content, mode="create")

        try:
            self._send(request)
        except _RequestError as error:
            if error.status in (304, 412):
                return attempts > 1 and self._is_own_object(name, content)
            is_refused = error.status == 501 or error.code == "NotImplemented" or "if-none-match" in str(error).lower()
            raise self._explain("write", name, error, CONDITION_ADVICE if is_refused else None) from None
        return True

    def _is_own_object(self, name: str, content: bytes) -> bool:
        """An earlier attempt may have made the object, and only its answer have been lost."""
        found = self.get(name)
        if found is None:
            url = self._get_url(name)
            raise FourfoldError(
                f"Cannot tell whether {url} was written: it has since been deleted. Run again.", file=url
            )
        return found == content

    def list_folder(self, folder: str) -> tuple[dict[str, str], list[str]]:
        """Return the ETags of the objects directly in a folder, by name, and the names of its subfolders."""
        key = self._get_key(folder)
        try:
            listing = self._send(lambda store: store.list_with_delimiter(key or None))
        except _RequestError as error:
            raise self._explain("list", folder, error) from None
        # Some tools mark a folder with an empty object of its name and a slash, which obstore drops.
        objects = [item for item in listing["objects"] if item["path"] != key]
        etags = {posixpath.basename(item["path"]): _unquote(item["e_tag"]) for item in objects}
        return etags, [posixpath.basename(prefix) for prefix in listing["common_prefixes"]]

    def delete(self, names: Sequence[str]) -> None:
        """Remove those of the objects that exist, with a request for each thousand."""
        if not names:
            return
        try:
            self._send(lambda store: store.delete([self._get_key(name) for name in names]))
        except _RequestError as error:
            if error.code != "NoSuchKey":
                raise self._explain("delete from", "", error) from None

    def _get_key(self, name: str) -> str:
        return posixpath.join(self._prefix, name).rstrip("/")

    def _get_url(self, name: str) -> str:
        return posixpath.join(self.url, name).rstrip("/")

    def _read(self, name: str, request: Callable[["S3Store"], Result]) -> Result | None:
        try:
            return self._send(request)
        except _RequestError as error:
            if error.code == "NoSuchKey":
                return None
            raise self._explain("read", name, error) from None

    def _send(self, request: Callable[["S3Store"], Result]) -> Result:
        """Make a request, and repeat it while it fails in a way that may pass.

        obstore's own retries are off: they would hide from `put_if_absent` that there was an earlier attempt.
        """
        from obstore.exceptions import BaseError

        attempt = 0
        while True:
            attempt += 1
            try:
                return request(self._connect())
            except (BaseError, OSError) as failure:
                error = _RequestError(failure)
            if not error.is_transient or attempt >= get_max_attempts():
                raise error
            time.sleep(min(_FIRST_WAIT_SECONDS * 2 ** (attempt - 1), _LONGEST_WAIT_SECONDS) * random.uniform(0.5, 1))

    def _connect(self) -> "S3Store":
        environment = get_aws_environment()
        with translate_remote_errors(self.url):
            endpoint, region = _locate_bucket(self._bucket, environment)
        return _build_store(self._bucket, endpoint, region, find_credentials(), environment)

    def _explain(self, action: str, name: str, error: _RequestError, advice: str | None = None) -> FourfoldError:
        url = self._get_url(name)
        return FourfoldError(f"Cannot {action} {url}. {advice or _choose_advice(action, error)} ({error})", file=url)


def _choose_advice(action: str, error: _RequestError) -> str:
    if error.code == "NoSuchBucket":
        return MISSING_BUCKET_ADVICE
    if error.status in (401, 403) or error.code in _CREDENTIAL_CODES:
        rights = "list and get" if action in ("read", "list") else "put and delete"
        return f"Access was denied. Check AWS_PROFILE or the AWS keys, and that they may {rights} these objects."
    if error.status == 409:
        return "Another writer was busy with it, even after retries. Run again."
    if error.is_transient:
        return NO_ANSWER_ADVICE
    return "The server refused the request. Check the bucket's name, AWS_REGION, and AWS_ENDPOINT_URL if you set one."


def _unquote(etag: str | None) -> str:
    return (etag or "").strip('"')


@lru_cache(maxsize=16)
def _locate_bucket(bucket: str, _environment: object) -> tuple[str, str]:
    """Return a bucket's endpoint and region. The environment is in the cache's key, since both depend on it."""
    endpoint = get_endpoint()
    region = find_region(bucket, endpoint)
    if not endpoint:
        endpoint = f"s3.{region}.amazonaws.com{'.cn' if region.startswith('cn-') else ''}"
    endpoint = endpoint if "://" in endpoint else f"https://{endpoint}"
    # obstore panics on a setting that cannot go into a request.
    if not re.fullmatch(r"[\w.-]+", region, re.ASCII):
        raise FourfoldError(f"AWS_REGION takes a name such as eu-west-1, not {region!r}.")
    match = _ENDPOINT.fullmatch(endpoint)
    if match is None or int(match["port"] or 0) > _HIGHEST_PORT:
        raise FourfoldError(
            f"AWS_ENDPOINT_URL takes a URL such as https://host:9000, not {redact_secrets(endpoint)!r}."
        )
    return endpoint.rstrip("/"), region


@lru_cache(maxsize=16)
def _build_store(
    bucket: str, endpoint: str, region: str, credentials: Credentials | None, _environment: object
) -> "S3Store":
    """Credentials that have been refreshed get a new store. With none, requests go unsigned, as Arrow's do."""
    from obstore.exceptions import BaseError
    from obstore.store import S3Store

    # obstore would take from the environment whatever is not given here.
    config: Any = {
        "aws_endpoint_url_s3": endpoint,
        "region": region,
        "virtual_hosted_style_request": False,
        "conditional_put": "etag",
        "skip_signature": credentials is None,
    }
    keys: Any = {**(credentials or Credentials("", "", None))._asdict(), "expires_at": None}
    try:
        return S3Store(
            bucket,
            config=config,
            credential_provider=lambda: keys,
            client_options={"allow_http": True, "connect_timeout": "10s", "read_timeout": "60s", "timeout": "1h"},
            retry_config={"max_retries": 0},
        )
    except BaseError as error:
        detail = redact_secrets(summarize_error(error))
        raise FourfoldError(f"Cannot connect to S3. Check the AWS_ variables of the environment. ({detail})") from None
