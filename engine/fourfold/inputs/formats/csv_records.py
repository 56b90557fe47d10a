"""A slow, lenient CSV tokenizer, for the top of a file and for blocks that Arrow cannot take."""

import re
from collections.abc import Iterator

from fourfold.inputs.formats.parquet_writer import SPACES

_LINE = re.compile(r"([^\r\n]*)(?:\r\n?|\n|\Z)")
_LINE_END = re.compile(r"\r\n?|\n")


class Records:
    """Yields each record's first line and trimmed cells. It stops before a record whose quote does not close."""

    def __init__(self, text: str, separator: str, line: int = 1) -> None:
        self._text = text
        self._separator = separator
        # Where the next record starts.
        self.position = 0
        self.line = line
        delimiter = re.escape(separator)
        gap = "[" + " \t\u00a0\ufeff".replace(separator, "") + "]*+"
        quoted = rf'{gap}"((?:[^"]++|"")*+)"{gap}'
        # A quote that closes on its own line with more text after it, as in `"Big" data`, is only text.
        bare = rf'((?:{gap}"[^"\r\n{delimiter}]*+"(?!")|(?!{gap}"))[^\r\n{delimiter}]*+)'
        self._field = re.compile(rf"(?:{quoted}|{bare})(?:({delimiter})|\r\n?|\n|\Z)")

    @property
    def rest(self) -> str:
        return self._text[self.position :]

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        text = self._text
        while self.position < len(text) and (found := _LINE.match(text, self.position)):
            cells, end, lines = found[1].split(self._separator), found.end(), 1
            if '"' in found[1]:
                cells, end = [], self.position
                while True:
                    if not (field := self._field.match(text, end)):
                        return
                    cells.append(field[2] if field[1] is None else field[1].replace('""', '"'))
                    end = field.end()
                    if not field[3]:
                        break
                lines = len(_LINE_END.findall(text, self.position, end))
            line, self.line, self.position = self.line, self.line + lines, end
            yield line, [cell.strip(SPACES) for cell in cells]

    def skip_line(self) -> None:
        if found := _LINE.match(self._text, self.position):
            self.line, self.position = self.line + 1, found.end()
