"""Rows of metrics as TensorBoard events."""

import pathlib
import tempfile
import time
from collections.abc import Iterable, Mapping
from typing import Any

EVENTS_FILE = "events.out.tfevents.arith_jax"


def as_events(rows: Iterable[Mapping[str, Any]]) -> bytes:
    """They may be appended to earlier ones."""
    from tensorboardX.event_file_writer import EventsWriter
    from tensorboardX.proto.event_pb2 import Event

    with tempfile.TemporaryDirectory() as folder:
        writer = EventsWriter(f"{folder}/events")
        for row in rows:
            event = Event(wall_time=time.time(), step=row["step"])
            for name, value in row.items():
                if name not in ("step", "format_version") and value is not None:
                    event.summary.value.add(tag=name, simple_value=value)
            writer.write_event(event)
        writer.close()
        return next(pathlib.Path(folder).iterdir()).read_bytes()
