"""Arrow IPC files and streams, which keep their types."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from fourfold.inputs.column_filter import ColumnFilter
from fourfold.inputs.formats.staged import StagedFile, repeated_columns_error
from fourfold.inputs.formats.text_file import TextFile
from fourfold.inputs.plain_types import write_plain_parquet
from fourfold.options.settings import Settings
from fourfold.phrases import summarize_error

USED_OPTIONS: frozenset[str] = frozenset()

_FILE_SIGNATURE = b"ARROW1\0\0"
_STREAM_SIGNATURE = b"\xff\xff\xff\xff"


def has_format(file: TextFile) -> bool:
    return file.head.startswith((_FILE_SIGNATURE, _STREAM_SIGNATURE))


def stage(file: TextFile, target: str, keep: ColumnFilter, settings: Settings) -> StagedFile:
    with ExitStack() as stack:
        with _translate_errors(file):
            schema, batches = _open_batches(file, stack)
            names = [name.strip() for name in schema.names]
        if not names:
            raise file.make_error("it has no columns")
        indexes = [index for index, name in enumerate(names) if _is_needed(name, schema.field(index).type, keep)]
        if repeated := [name for name, count in Counter(names[index] for index in indexes).items() if count > 1]:
            raise repeated_columns_error(file.name, repeated)
        indexes = indexes or [0]
        kept_names = [names[index] for index in indexes]
        kept = pa.schema([schema.field(index).with_name(names[index]) for index in indexes])

        def read_batches() -> Iterator[pa.RecordBatch]:
            with _translate_errors(file):
                for batch in batches:
                    columns = batch.select(indexes)
                    columns.validate(full=True)
                    yield columns.rename_columns(kept_names)

        try:
            write_plain_parquet(kept, read_batches(), target)
        except pa.ArrowNotImplementedError as error:
            raise file.make_error(f"it has a type that cannot be evaluated ({summarize_error(error)})") from error
    return StagedFile(tuple(dict.fromkeys(names)))


@contextmanager
def _translate_errors(file: TextFile) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, pa.ArrowException) as error:
        raise file.make_error(f"it is not a whole Arrow file ({summarize_error(error)})") from error


def _open_batches(file: TextFile, stack: ExitStack) -> tuple[pa.Schema, Iterator[pa.RecordBatch]]:
    source = stack.enter_context(pa.OSFile(file.path))
    if file.head.startswith(_STREAM_SIGNATURE):
        stream = pa.ipc.open_stream(source)
        return stream.schema, iter(stream)
    reader = pa.ipc.open_file(source)
    return reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _is_needed(name: str, dtype: pa.DataType, keep: ColumnFilter) -> bool:
    fields = dtype if pa.types.is_struct(dtype) else ()
    return keep(name) or any(_is_needed(f"{name}.{field.name}", field.type, keep) for field in fields)
