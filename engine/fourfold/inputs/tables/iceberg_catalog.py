"""Loading a table by its name from a catalog that pyiceberg's own configuration describes."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, NotInstalledError
from pyiceberg.table import Table
from pyiceberg.utils.config import Config

from fourfold.errors import FourfoldError
from fourfold.inputs.file_systems.remote import redact_secrets
from fourfold.inputs.tables.iceberg_io import add_aws_settings
from fourfold.phrases import format_values, suggest_names, summarize_error

_NAME = re.compile(r"([\w.-]+)/([^/?]+\.[^/?]+)/?")
_SECRET_KEY = re.compile(r"secret|token|credential|password|key|auth|connection-string", re.IGNORECASE)
_PASSWORD_IN_URI = re.compile(r"://[^/:@]*:(.+)@|(?:password|pwd|token|secret)=([^&;]+)", re.IGNORECASE)
_SQLITE_FILE = re.compile(r"sqlite:///(?!:memory:|file:)([^?]+)")


def load_table(name: str) -> Table:
    """Load CATALOG/NAMESPACE.TABLE. Nothing in the catalog is created or changed."""
    match = _NAME.fullmatch(name)
    if match is None or "@" in name:  # It is not shown, since it may hold a password.
        raise FourfoldError(
            "A table in an Iceberg catalog is named as in iceberg://CATALOG/NAMESPACE.TABLE. The catalog's address and "
            "credentials go in pyiceberg's configuration, such as ~/.pyiceberg.yaml."
        )
    catalog_name, identifier = match.groups()
    settings = _read_settings(catalog_name)
    try:
        catalog = load_catalog(catalog_name, **add_aws_settings({**settings, "init_catalog_tables": "false"}))
        try:
            return catalog.load_table(identifier)
        except (NoSuchTableError, NoSuchNamespaceError):
            raise _missing_table_error(catalog, identifier) from None
        finally:
            catalog.close()
    except FourfoldError:
        raise
    except NotInstalledError as error:
        detail = summarize_error(error)
    except Exception as error:  # Each kind of catalog raises the errors of its own client.
        detail = f"{type(error).__name__}: {summarize_error(Exception(_redact(str(error), settings)))}"
    raise FourfoldError(
        f"Cannot load {identifier} from the Iceberg catalog {catalog_name}. Check pyiceberg's configuration of it, and "
        f"that it can be reached. ({detail})"
    )


def _read_settings(catalog_name: str) -> dict[str, Any]:
    """Read the configuration as it is now. pyiceberg's own copy dates from its import."""
    try:
        config = Config()
        settings = config.get_catalog_config(catalog_name)
    except Exception:  # The YAML parser's message quotes the file, secrets and all.
        raise FourfoldError(
            "Cannot read pyiceberg's configuration. Check .pyiceberg.yaml and the PYICEBERG_ variables."
        ) from None
    if settings is None:
        known = config.get_known_catalogs()
        others = f" It has {format_values(known)}." if known else ""
        raise FourfoldError(
            f"pyiceberg's configuration has no catalog {catalog_name!r}.{others} Add it to ~/.pyiceberg.yaml, or set "
            f"PYICEBERG_CATALOG__{catalog_name.upper().replace('-', '_')}__URI.",
            value=catalog_name,
        )
    sqlite = _SQLITE_FILE.match(str(settings.get("uri", "")))
    if sqlite and not os.path.exists(sqlite[1]):  # Connecting would create it.
        raise FourfoldError(
            f"The Iceberg catalog {catalog_name} is set to the file {sqlite[1]}, which does not exist. Check its uri.",
            file=sqlite[1],
        )
    return dict(settings)


def _missing_table_error(catalog: Any, identifier: str) -> FourfoldError:
    try:
        names = [".".join(parts) for parts in catalog.list_tables(identifier.rpartition(".")[0])]
    except Exception:  # They serve only for a suggestion.
        names = []
    return FourfoldError(
        f"The Iceberg catalog {catalog.name} has no table {identifier!r}. {suggest_names(identifier, names)}"
        "Give it as NAMESPACE.TABLE.",
        value=identifier,
    )


def _redact(text: str, settings: Mapping[str, Any]) -> str:
    for secret in sorted(_list_secrets(settings), key=len, reverse=True):
        text = text.replace(secret, "***")
    return redact_secrets(text)


def _list_secrets(settings: Mapping[str, Any], prefix: str = "") -> set[str]:
    secrets: set[str] = set()
    for key, value in settings.items():
        if isinstance(value, Mapping):
            secrets |= _list_secrets(value, f"{prefix}{key}.")
        elif _SECRET_KEY.search(prefix + key):
            # Such as "ID:SECRET" or "Bearer TOKEN", of which a server may repeat the last part alone.
            secrets |= {str(value), re.split("[: ]", str(value))[-1]}
        else:
            passwords = [match[1] or match[2] for match in _PASSWORD_IN_URI.finditer(str(value))]
            secrets |= {*passwords, *map(unquote, passwords)}
    return secrets - {""}
