"""The AWS keys for `S3Client`, from where Arrow finds those for a log: the environment, a profile or a role."""

import configparser
import os
import threading
from functools import lru_cache
from typing import Any, NamedTuple

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.aws_config import get_aws_environment, get_profile_name
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.phrases import summarize_error

# Parallel requests would otherwise each run a profile's credential_process.
_LOCK = threading.Lock()


class Credentials(NamedTuple):
    """The fields have obstore's names."""

    access_key_id: str
    secret_access_key: str
    token: str | None


def find_credentials() -> Credentials | None:
    """Return the keys, if there are any. Those that are about to expire are refreshed."""
    credentials = _look_up_credentials()
    if credentials and not all(text.isascii() and text.isprintable() for text in filter(None, credentials)):
        raise FourfoldError(
            "The AWS keys hold a line break or another character that no key has. Check AWS_PROFILE or the AWS keys; "
            "a secret that was made from a file often ends with a line break."
        )
    return credentials


def _look_up_credentials() -> Credentials | None:
    key_id, secret = os.environ.get("AWS_ACCESS_KEY_ID"), os.environ.get("AWS_SECRET_ACCESS_KEY")
    if key_id and secret:  # This spares the import of botocore, which takes 0.2 s.
        return Credentials(key_id, secret, os.environ.get("AWS_SESSION_TOKEN") or None)
    try:
        with _LOCK:
            credentials = _load_credentials(get_aws_environment())
            keys = credentials and credentials.get_frozen_credentials()
    except Exception as error:  # botocore lets through whatever a credential_process or a token's file causes.
        raise FourfoldError(
            "Cannot get AWS credentials. Check AWS_PROFILE or the AWS keys, or log in again. "
            f"({redact_secrets(summarize_error(error))})"
        ) from None
    return Credentials(keys.access_key, keys.secret_key, keys.token or None) if keys else None


@lru_cache(maxsize=4)
def _load_credentials(_environment: object) -> Any:
    from botocore.credentials import Credentials as StaticCredentials  # type: ignore[import-untyped]
    from botocore.exceptions import ConfigParseError  # type: ignore[import-untyped]
    from botocore.session import Session  # type: ignore[import-untyped]

    session = Session()
    try:
        return session.get_credentials()
    except ConfigParseError:
        # botocore refuses a repeated section or key, as scripts that append to a file leave. Arrow takes the last.
        profile = _read_profile([session.get_config_variable(name) for name in ("config_file", "credentials_file")])
        if "aws_access_key_id" not in profile or "role_arn" in profile:
            raise
        return StaticCredentials(
            profile["aws_access_key_id"], profile["aws_secret_access_key"], profile.get("aws_session_token")
        )


def _read_profile(paths: list[str]) -> dict[str, str]:
    name = get_profile_name()
    files = configparser.RawConfigParser(strict=False)
    try:
        files.read(map(os.path.expanduser, paths), "utf-8")
    except configparser.Error:  # Its message quotes the line, which may hold a key.
        return {}
    return {key: value for title in (f"profile {name}", name) if title in files for key, value in files[title].items()}
