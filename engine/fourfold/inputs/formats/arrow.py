"""Arrow IPC files and streams, which keep their types."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from fourfold.errors import FourfoldError, first_line, listing
from fourfold.inputs.formats.parquet_writer import Writer
from fourfold.inputs.formats.staged import Staged
from fourfold.inputs.formats.text_file import Content

_FILE, _STREAM = b"ARROW1\0\0", b"\xff\xff\xff\xff"
SIGNATURES = (_FILE, _STREAM)


def stage(content: Content, target: str, keep: Callable[[str], bool]) -> Staged:
    with ExitStack() as stack:
        with _reading(content):
            schema, batches = _opened(content, stack)
            names = [name.strip() for name in schema.names]
        if not names:
            raise content.damaged("it has no columns")
        places = [place for place, name in enumerate(names) if _is_needed(name, schema.field(place).type, keep)]
        if twice := [name for name, times in Counter(names[place] for place in places).items() if times > 1]:
            raise FourfoldError(f"{content.name} has more than one column named {listing(twice)}. Rename all but one.")
        kept = pa.schema([(names[place], _writable(schema.field(place).type)) for place in places or [0]])

        def tables() -> Iterator[pa.Table]:
            with _reading(content):
                for batch in batches:
                    columns = batch.select(places or [0])
                    columns.validate(full=True)
                    yield pa.table(columns.columns, schema=kept)

        try:
            with Writer(target, kept) as writer:
                for table in tables():
                    writer.write(table)
        except pa.ArrowNotImplementedError as error:
            raise content.damaged(f"it has a type that cannot be evaluated ({first_line(error)})") from error
    return Staged(tuple(dict.fromkeys(names)), frozenset())


@contextmanager
def _reading(content: Content) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        raise content.damaged(f"it is not a whole Arrow file ({first_line(error)})") from error


def _opened(content: Content, stack: ExitStack) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    source = stack.enter_context(content.opened())
    if content.head.startswith(_STREAM):
        stream = pa.ipc.open_stream(source)
        return stream.schema, iter(stream)
    if content.compression:  # The file's index is at its end, so it needs a source that can seek.
        source = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        source.writelines(content.raw_chunks())
    file = pa.ipc.open_file(source)
    return file.schema, map(file.get_batch, range(file.num_record_batches))


def _is_needed(name: str, dtype: pa.DataType, keep: Callable[[str], bool]) -> bool:
    fields = dtype if pa.types.is_struct(dtype) else ()
    return keep(name) or any(_is_needed(f"{name}.{field.name}", field.type, keep) for field in fields)


def _writable(dtype: pa.DataType) -> pa.DataType:
    """The type itself, but for a dictionary of views, as Polars writes it, which Parquet's writer does not take."""
    if pa.types.is_struct(dtype):
        return pa.struct([field.with_type(_writable(field.type)) for field in dtype])
    if pa.types.is_dictionary(dtype) and pa.types.is_string_view(dtype.value_type):
        return pa.dictionary(pa.int32(), pa.large_string())
    return dtype
