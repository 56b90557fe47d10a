"""How a column of text spells its numbers and times.

Every value is looked at once, here. The answer is a formula, so all engines and the printed SQL convert alike.
"""

from fourfold.logs.spelling.keys import as_key
from fourfold.logs.spelling.numbers import as_number, is_number, is_whole
from fourfold.logs.spelling.times import as_time, is_time
from fourfold.logs.spelling.written import MISSING_WORDS, NO_VALUE, Written

__all__ = ["MISSING_WORDS", "NO_VALUE", "Written", "as_key", "as_number", "as_time", "is_number", "is_time", "is_whole"]
