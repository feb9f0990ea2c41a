"""Rows of metrics as TensorBoard events."""

import io
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

EVENTS_FILE = "events.out.tfevents.arith_jax"


def _scalars(row: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in row.items():
        if isinstance(value, list):
            yield from ((f"{name}/{index}", x) for index, x in enumerate(value))
        elif isinstance(value, dict):
            yield from ((f"{name}/{key}", x) for key, x in value.items())
        elif not isinstance(value, str):
            yield name, value


def as_events(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """Returns rows of metrics as events, which may be appended to earlier ones."""
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    content = io.BytesIO()
    writer = RecordWriter(content)
    for row in rows:
        event = Event(wall_time=time.time(), step=row["step"])
        for name, value in _scalars(row):
            if name not in ("step", "format_version") and value is not None:
                event.summary.value.add(tag=name, simple_value=value)
        writer.write(event.SerializeToString())
    return content.getvalue()
