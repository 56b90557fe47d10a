"""What is counted of a row. The rows of a repeated id must agree in all of it, so that any of them can be the one."""

from collections.abc import Sequence

from fourfold.binding.labels import canonical_label, class_text
from fourfold.binding.task import Multiclass
from fourfold.engines.plan import CountedValue, ScanPlan
from fourfold.ir.expressions import Expr, to_float32


def bind_comparable_values(plan: ScanPlan) -> list[dict[str, Expr]]:
    """For each source, what is counted of a row, by the name that a message gives it.

    Each is text or a float64, whatever its type in the file. Numbers are rounded to float32 where some file has
    them so.
    """
    by_source = [plan.bind_counted_values(source) for source in plan.log.sources]
    narrow = {name for values in by_source for name, each in values.items() if each.value.kind == "float32"}
    is_multiclass = isinstance(plan.spec.task, Multiclass)
    return [
        {
            name: _normalize_value(each, is_multiclass=is_multiclass, as_float32=name in narrow)
            for name, each in values.items()
        }
        for values in by_source
    ]


def _normalize_value(counted: CountedValue, *, is_multiclass: bool, as_float32: bool) -> Expr:
    expr, kind = counted.value.expr, counted.value.kind
    match counted.role:
        case "class":
            # Classes are matched exactly, but binary labels such as "Yes" and "1" agree.
            text = class_text(expr, kind)
            return text if is_multiclass or kind == "boolean" else canonical_label(text)
        case "number":
            number = expr.cast("float64")
            rounded = number.try_cast("float32").cast("float64").coalesce(number) if as_float32 else number
            return rounded + 0.0  # This makes -0.0 zero.
    return class_text(expr, kind) if kind in ("float32", "float64") else expr.cast("text")


def describe_difference(names: Sequence[str], first: Sequence[object], second: Sequence[object]) -> tuple[str, str]:
    """Two phrases, such as "country 'BR'" and "country 'DE'", with the values in which two rows differ."""
    differing = [index for index in range(len(names)) if first[index] != second[index]][:3]

    def describe(row: Sequence[object]) -> str:
        return " and ".join(f"{names[index]} {_format_value(row[index]):.100}" for index in differing)

    return describe(first), describe(second)


def _format_value(value: object) -> str:
    if isinstance(value, float) and abs(value) < 1e38 and to_float32(value) == value:
        return f"{value:.8g}"
    return "null" if value is None else repr(value)
