"""Files that are not Parquet. Each is converted once, so that every engine reads the same table."""

import re
from collections.abc import Callable

from fourfold.inputs.formats.staged import Staged
from fourfold.options.settings import Settings

__all__ = ["Staged", "stage"]

_JSON = re.compile(rb'\s*(\{\s*["}]|\[\s*[{\]])')
_JSON_NAME = re.compile(r"(?i)\.(json|jsonl|ndjson)(\.\w+)?$")


def stage(path: str, name: str, target: str, keep: Callable[[str], bool], settings: Settings) -> Staged:
    """Write the columns that `keep` accepts to the Parquet file `target`. Messages call the file `name`."""
    from fourfold.inputs.formats import arrow, delimited, json_lines
    from fourfold.inputs.formats import excel as workbook
    from fourfold.inputs.formats.text_file import Content

    content = Content(path, name, settings.encoding)
    if content.head.startswith(arrow.SIGNATURES):
        return arrow.stage(content, target, keep)
    if content.head.startswith(workbook.SIGNATURES):
        return workbook.stage(content, target, keep, settings.sheet)
    start = content.start()
    if _JSON.match(start) or (_JSON_NAME.search(name) and start.lstrip().startswith((b"{", b"[", b"/"))):
        return json_lines.stage(content, target, keep, is_array=start.lstrip().startswith(b"["))
    return delimited.stage(content, target, keep, settings.separator)
