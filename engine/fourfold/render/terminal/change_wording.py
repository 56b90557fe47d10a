"""How `compare`, `explain` and `find` put a change in a metric into words."""

# A change or an effect that is smaller than this is a rounding error.
ROUNDING_ERROR = 1e-12


def choose_decimals(*changes: float) -> int:
    """Enough decimals, from 3 to 5, to show the smallest of these changes."""
    smallest = min((abs(change) for change in changes if abs(change) > ROUNDING_ERROR), default=1.0)
    if smallest >= 0.005:
        return 3
    if smallest >= 0.0005:
        return 4
    return 5


def describe_change(before: float, after: float) -> str:
    """A phrase such as "fell from 0.720 to 0.173"."""
    if abs(after - before) < ROUNDING_ERROR:
        return f"stayed at {before:.3f}"
    verb = "rose" if after > before else "fell"
    decimals = choose_decimals(after - before)
    return f"{verb} from {before:.{decimals}f} to {after:.{decimals}f}"
