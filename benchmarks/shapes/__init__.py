"""The registry. Every module in this folder is a topic, and lists its benchmarks in `SHAPES`."""

from importlib import import_module
from pkgutil import iter_modules

from benchmarks.shape import Shape

SHAPES: dict[str, Shape] = {
    shape.name: shape for topic in iter_modules(__path__) for shape in import_module(f"{__name__}.{topic.name}").SHAPES
}
