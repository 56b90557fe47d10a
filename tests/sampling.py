"""Keeping CI short where a test has many slow cases."""

import os


def first_unless_thorough(count, cases):
    """The first few of a test's cases, or with FOURFOLD_THOROUGH=1 all of them."""
    return list(cases) if os.environ.get("FOURFOLD_THOROUGH") else list(cases)[:count]
