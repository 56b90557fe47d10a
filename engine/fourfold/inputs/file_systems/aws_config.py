"""The S3 endpoint and region, from the environment or the AWS profile. Arrow finds the keys itself, but not these."""

import configparser
import os
from typing import Any

from fourfold.errors import FourfoldError
from fourfold.inputs.scratch import ScratchFolder

DEFAULT_REGION = "us-east-1"

_USED_KEYS = ("endpoint_url", "region", "services", "s3")
# The waits between attempts double from 25 ms, so these ride out about six seconds of throttling.
_DEFAULT_ATTEMPTS = 8


def get_aws_environment() -> tuple[tuple[str, str], ...]:
    """Return the AWS variables, as the key of a cache of anything that depends on them."""
    return tuple(sorted((name, os.environ[name]) for name in os.environ if name.startswith("AWS_")))


def get_max_attempts() -> int:
    given = os.environ.get("AWS_MAX_ATTEMPTS", "")
    return int(given) if given.isdecimal() else _DEFAULT_ATTEMPTS


def get_endpoint() -> str | None:
    given = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if given:
        return given
    config = _load_config()
    profile = _get_profile(config)
    s3_service = config["services"].get(profile.get("services"), {}).get("s3")
    s3_endpoint = s3_service.get("endpoint_url") if isinstance(s3_service, dict) else None
    return s3_endpoint or profile.get("endpoint_url")


def get_region() -> str | None:
    given = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    return given or _get_profile(_load_config()).get("region")


def get_profile_name() -> str:
    return os.environ.get("AWS_PROFILE") or "default"


def _get_profile(config: dict[str, Any]) -> dict[str, str]:
    name = get_profile_name()
    # botocore leaves a section at the top level if it is headed [name], and not [profile name].
    profile: dict[str, str] = config["profiles"].get(name) or config.get(name, {})
    return profile


def _load_config() -> Any:
    from botocore.configloader import build_profile_map, load_config  # type: ignore[import-untyped]
    from botocore.exceptions import ConfigNotFound, ConfigParseError  # type: ignore[import-untyped]

    path = os.path.expanduser(os.environ.get("AWS_CONFIG_FILE") or "~/.aws/config")
    try:
        return load_config(path)
    except ConfigNotFound:
        return build_profile_map({})
    except ConfigParseError:
        pass  # botocore refuses a repeated section or key, as scripts that append to the file leave.
    try:
        with ScratchFolder() as scratch:
            return load_config(_write_merged_copy(path, scratch.new_path(".ini")))
    except (ConfigParseError, configparser.Error, UnicodeError):
        raise FourfoldError(
            f"Cannot read the AWS profiles in {path}: it is not a valid INI file. Fix or remove it.", file=path
        ) from None


def _write_merged_copy(path: str, target: str) -> str:
    """Copy a config file with its repeats merged, the last one winning. No credentials are copied."""
    config = configparser.RawConfigParser(strict=False)
    config.read(path, "utf-8")
    for section in config.values():
        for key in set(section).difference(_USED_KEYS):
            del section[key]
    with open(target, "w") as file:  # In the locale's encoding, as botocore reads it.
        config.write(file)
    return target
