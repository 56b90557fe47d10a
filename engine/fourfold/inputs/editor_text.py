"""Text that a person wrote in an editor, such as a job or a query."""

from codecs import BOM_UTF16_BE, BOM_UTF16_LE


def decode_editor_text(content: bytes) -> str:
    """Decode UTF-8, or text as Windows editors save it: with a byte order mark, or as UTF-16. Raises `UnicodeError`."""
    is_utf16 = content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    return content.decode("utf-16" if is_utf16 else "utf-8-sig")
