"""Escaping of control characters, so that text from a log is safe to show."""

import re

# Control characters, line and paragraph separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Replace each character that a terminal would act on with its backslash escape."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def escape_controls_in_lines(text: str) -> str:
    """As `escape_controls`, but keep the line breaks."""
    return "\n".join(escape_controls(line) for line in text.split("\n"))


def format_as_text(value: object) -> str:
    """As `str`, but bytes are written as in SQL: printable ASCII as it is, and any other byte as in \\xFF."""
    if not isinstance(value, bytes):
        return str(value)
    return re.sub(rb"[^ -~]|[\\'\"]", lambda match: b"\\x%02X" % match[0][0], value).decode()
