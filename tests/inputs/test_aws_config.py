"""The S3 endpoint and region that the environment and the AWS profile give. No client is made."""

import os

import pytest

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.aws_config import get_endpoint, get_region

ENDPOINT = "http://127.0.0.1:9000"
OTHER_ENDPOINT = "http://127.0.0.1:9001"
SETTINGS = f"region = eu-west-1\nendpoint_url = {ENDPOINT}\n"
WITH_SERVICES = f"""
[profile team]
region = eu-west-1
endpoint_url = {OTHER_ENDPOINT}
services = local

[services local]
s3 =
  endpoint_url = {ENDPOINT}
"""
CONFIGS = {
    "profile": f"[default]\nregion = us-east-2\n[profile team]\n{SETTINGS}",
    "bare name": f"[team]\n{SETTINGS}",
    "services": WITH_SERVICES,
    "missing services": f"[profile team]\nservices = gone\n{SETTINGS}",
    "repeated key": f"[profile team]\nregion = us-east-2\n{SETTINGS}",
    "repeated section": f"[profile team]\naws_secret_access_key = dummy\n{WITH_SERVICES}",
}


@pytest.fixture
def config_file(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    return tmp_path / "config"


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_named_profile(config_file, monkeypatch, kind):
    config_file.write_text(CONFIGS[kind])
    monkeypatch.setenv("AWS_PROFILE", "team")
    assert (get_endpoint(), get_region()) == (ENDPOINT, "eu-west-1")


def test_the_environment_wins_over_the_default_profile(config_file, monkeypatch):
    config_file.write_text(f"[default]\n{SETTINGS}")
    assert (get_endpoint(), get_region()) == (ENDPOINT, "eu-west-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL", OTHER_ENDPOINT)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-2")
    assert (get_endpoint(), get_region()) == (OTHER_ENDPOINT, "us-east-2")


def test_a_missing_file_gives_nothing(config_file):
    assert (get_endpoint(), get_region()) == (None, None)


def test_a_broken_file_is_named(config_file):
    config_file.write_text("region = eu-west-1\n")
    with pytest.raises(FourfoldError, match="not a valid INI file") as raised:
        get_region()
    assert raised.value.file == str(config_file)
