"""The option `last`: its length of time, and the filter that it becomes once the newest period is known."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from fourfold.errors import OptionValueError
from fourfold.options.keys import PeriodUnit

_UNIT_BY_SUFFIX: Mapping[str, PeriodUnit] = {"h": "hour", "d": "day", "w": "week", "mo": "month"}
_SUFFIX_BY_UNIT = {unit: suffix for suffix, unit in _UNIT_BY_SUFFIX.items()}


@dataclass(frozen=True)
class Length:
    """A number of hours, days, weeks or months. Unlike a `timedelta`, it tells 24h from 1d."""

    count: int
    unit: PeriodUnit

    def __str__(self) -> str:
        return f"{self.count}{_SUFFIX_BY_UNIT[self.unit]}"


def parse_length(option: str, value: object) -> Length:
    found = re.fullmatch(r"([0-9]{1,5}) *(h|d|w|mo)", str(value).strip().lower())
    if not found or not int(found[1]):
        raise OptionValueError(option, 'a length of time such as "24h", "7d", "4w" or "3mo"', value)
    return Length(int(found[1]), _UNIT_BY_SUFFIX[found[2]])


class SpanFilter(NamedTuple):
    """A filter that keeps a span of periods.

    Attributes:
        where: The user's conditions and the span's together.
        user_where: The user's alone.
        periods: The span, in words.
    """

    where: str
    user_where: str | None
    periods: str
