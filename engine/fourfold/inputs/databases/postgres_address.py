"""A PostgreSQL URL, and a name for it that holds no password.

libpq quotes the part of a URL that it cannot parse, which may be the password. So its words are never passed on here.
"""

import re
from typing import Any

from fourfold.errors import FourfoldError, import_extra

# An @ is in its place at the end of the user and password, and in a parameter such as ?user=me@example.org.
_HAS_NO_STRAY_AT = re.compile(r"postgresql://([^@/]*@)?[^@?]*(\?[^@=]*=.*)?", re.DOTALL)


def import_psycopg() -> Any:
    return import_extra("psycopg", "postgres", "A PostgreSQL database")


def parse_address(address: str) -> str:
    """Check an address, and return the database's name in messages, which is its URL without the user."""
    psycopg = import_psycopg()
    try:
        fields = psycopg.conninfo.conninfo_to_dict(address)
    except (psycopg.Error, ValueError) as error:
        unknown = re.search(r'invalid URI query parameter: "(\w+)"', str(error))
        if unknown and "password=" not in address and _HAS_NO_STRAY_AT.fullmatch(address):
            message = f"PostgreSQL knows no parameter {unknown[1]!r} in a URL. Take it out."
            raise FourfoldError(message, option="log") from None
        raise _invalid_address_error() from None
    has_stray_at = address.startswith("postgresql://") and not _HAS_NO_STRAY_AT.fullmatch(address)
    # With no host after it, user:password reads as host:port.
    if has_stray_at or not re.fullmatch("[0-9,]*", fields.get("port", "")):
        raise _invalid_address_error()
    host, port = fields.get("host", fields.get("hostaddr", "")), fields.get("port")
    if ":" in host:
        host = f"[{host}]"
    server = host.replace("/", "%2F") + (f":{port}" if port else "")
    service = f"?service={fields['service']}" if "service" in fields else ""
    return f"postgresql://{server}/{fields.get('dbname', '')}{service}"


def remove_password(address: str) -> str:
    """An address that can be written to a file. It connects with PGPASSWORD or ~/.pgpass."""
    without = re.sub(r"(?<=://)([^@/:]*):[^@/]*@", r"\1@", address)
    without = re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", without).rstrip("?&")
    return re.sub(r"(^|\s)(ssl)?password\s*=\s*('(\\.|[^'\\])*'|(\\.|\S)*)", "", without).strip()


def _invalid_address_error() -> FourfoldError:
    return FourfoldError(
        "The PostgreSQL URL is not valid. It is not shown, since it may hold a password. Write it as "
        "postgresql://USER@HOST:5432/DATABASE, with the password in PGPASSWORD or ~/.pgpass. In a password within the "
        "URL, write @ as %40, / as %2F, % as %25 and a space as %20.",
        option="log",
    )
