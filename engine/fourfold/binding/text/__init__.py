"""How a column of text spells its numbers and times.

Every value is looked at once, here. The answer is a formula, so all engines and the printed SQL convert alike.
"""

from fourfold.binding.text.key_types import as_key
from fourfold.binding.text.numbers import as_number, is_number, is_whole
from fourfold.binding.text.text_column import MISSING_WORDS, NO_VALUE, Written
from fourfold.binding.text.times import as_time, is_time

__all__ = ["MISSING_WORDS", "NO_VALUE", "Written", "as_key", "as_number", "as_time", "is_number", "is_time", "is_whole"]
