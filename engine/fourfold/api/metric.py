"""`ff.metric` and `ff.Cells`."""

import ast
import functools
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NoReturn, Self, TypeAlias, overload

from fourfold.errors import FourfoldError
from fourfold.formulas.catalogue import register_metric

_Direction: TypeAlias = Literal["auto", "high", "low"] | None


@dataclass(frozen=True)
class Cells:
    """The confusion matrix of a slice, as a function under `ff.metric` is given it.

    Attributes:
        tp: The true positives. Like the others it is a number of rows, or with `weight` the sum of their weights.
        fp: The false positives.
        tn: The true negatives.
        fn: The false negatives.

    Example:
        >>> ff.Cells(tp=8, fp=2, tn=89, fn=1).positives
    """

    tp: Any
    fp: Any
    tn: Any
    fn: Any

    @property
    def n(self) -> Any:
        """All four."""
        return self.tp + self.fp + self.tn + self.fn

    total = n

    @property
    def positives(self) -> Any:
        """tp + fn."""
        return self.tp + self.fn

    @property
    def negatives(self) -> Any:
        """tn + fp."""
        return self.tn + self.fp

    @property
    def flagged(self) -> Any:
        """tp + fp."""
        return self.tp + self.fp

    @property
    def unflagged(self) -> Any:
        """tn + fn."""
        return self.tn + self.fn


class MetricFunction(str):
    """What `ff.metric` returns: the text `name=FORMULA`, which every option and job takes. It is still callable."""

    __name__: str
    __wrapped__: Callable[[Cells], Any]

    def __call__(self, cells: Cells) -> Any:
        return self.__wrapped__(cells)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


@overload
def metric(
    function: Callable[[Cells], Any], *, name: str | None = None, best: _Direction = "auto"
) -> MetricFunction: ...
@overload
def metric(
    *, name: str | None = None, best: _Direction = "auto"
) -> Callable[[Callable[[Cells], Any]], MetricFunction]: ...
def metric(
    function: Callable[[Cells], Any] | None = None, *, name: str | None = None, best: _Direction = "auto"
) -> MetricFunction | Callable[[Callable[[Cells], Any]], MetricFunction]:
    """Make a metric of a function of `ff.Cells`. Pass it in `metrics`, or from then on name it in any option.

    The function is called once, to write its arithmetic down as a formula that every engine runs. It may use numbers,
    `+ - * / **`, `abs`, and NumPy's `sqrt`, `log`, `minimum` and `maximum`, but no `if` on a cell.

    Args:
        function: The function. Leave it out to get a decorator.
        name: The metric's name and column. Default: the function's.
        best: Whether "high" or "low" values are better, or None for neither. With "auto", high ones are, unless the
            formula only grows with errors.

    Returns:
        The metric. It prints as `name=FORMULA`, for a job or the command line, and can still be called.

    Example:
        >>> @ff.metric(best="low")
        ... def cost(c: ff.Cells):
        ...     return 5 * c.fp + 100 * c.fn
        >>> ff.evaluate("logs/", by="country", metrics=["recall", cost])
    """
    if function is None:
        return functools.partial(metric, name=name, best=best)
    if not callable(function):
        raise FourfoldError(f"`ff.metric` takes a function of `ff.Cells`, not {function!r}. Pass text in `metrics=`.")
    name = name or getattr(function, "__name__", "")
    if not name.isidentifier():
        raise FourfoldError("Give the metric a name, as in ff.metric(function, name='profit').", option="name")
    cells = Cells(*(_Recorder(ast.Name(cell)) for cell in ("tp", "fp", "tn", "fn")))
    formula = ast.unparse(_to_node(function(cells)))
    defined = register_metric(f"{name}={formula}" if best == "auto" else f"{name}:{best or 'none'}={formula}")
    result = MetricFunction(defined.text)
    result.__name__, result.__wrapped__, result.__doc__ = defined.name, function, function.__doc__
    return result


def _record(operator: type[ast.operator], *, is_reflected: bool = False) -> Callable[[Any, Any], "_Recorder"]:
    def method(own: Any, other: Any) -> "_Recorder":
        left, right = (other, own) if is_reflected else (own, other)
        return _Recorder(ast.BinOp(_to_node(left), operator(), _to_node(right)))

    return method


def _record_call(name: str) -> Callable[..., "_Recorder"]:
    return lambda *arguments: _Recorder(ast.Call(ast.Name(name), list(map(_to_node, arguments)), []))


class _Recorder:
    """Stands in for a number, and writes down the arithmetic that is done with it."""

    def __init__(self, node: ast.expr) -> None:
        self.node = node

    __add__, __radd__ = _record(ast.Add), _record(ast.Add, is_reflected=True)
    __sub__, __rsub__ = _record(ast.Sub), _record(ast.Sub, is_reflected=True)
    __mul__, __rmul__ = _record(ast.Mult), _record(ast.Mult, is_reflected=True)
    __truediv__, __rtruediv__ = _record(ast.Div), _record(ast.Div, is_reflected=True)
    __pow__, __rpow__ = _record(ast.Pow), _record(ast.Pow, is_reflected=True)
    __abs__ = _record_call("abs")

    def __neg__(self) -> "_Recorder":
        return _Recorder(ast.UnaryOp(ast.USub(), self.node))

    def __pos__(self) -> Self:
        return self

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> "_Recorder":
        if ufunc.__name__ not in _NUMPY_FUNCTIONS or method != "__call__" or options:
            self._refuse()
        return _NUMPY_FUNCTIONS[ufunc.__name__](*inputs)

    def _refuse(self, *_: object) -> NoReturn:
        raise FourfoldError(
            "A metric's function is run once, before the cells have values, so it cannot compare, round or convert "
            "them. Use + - * / **, abs, and NumPy's sqrt, log, minimum and maximum. A division by 0 needs no guard: it "
            "gives null."
        )

    __bool__ = __float__ = __int__ = __round__ = __floordiv__ = __rfloordiv__ = __mod__ = _refuse
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _refuse


_NUMPY_FUNCTIONS: dict[str, Callable[..., _Recorder]] = {
    "add": _record(ast.Add),
    "subtract": _record(ast.Sub),
    "multiply": _record(ast.Mult),
    "divide": _record(ast.Div),
    "power": _record(ast.Pow),
    "absolute": _record_call("abs"),
    "sqrt": _record_call("sqrt"),
    "log": _record_call("ln"),
    "minimum": _record_call("min"),
    "maximum": _record_call("max"),
}


def _to_node(value: object) -> ast.expr:
    if isinstance(value, _Recorder):
        return value.node
    if not isinstance(value, numbers.Real):
        raise FourfoldError(
            f"A metric's function must work with its cells and numbers, and return one. It has {value!r}."
        )
    number = int(value) if isinstance(value, numbers.Integral) else float(value)
    return ast.UnaryOp(ast.USub(), ast.Constant(-number)) if number < 0 else ast.Constant(number)
