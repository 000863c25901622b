"""Writes TensorBoard's event files. TensorBoard's own writer hangs on a full disk."""

import os
import time
from collections.abc import Mapping
from pathlib import Path

from tensorboard.compat.proto import event_pb2, summary_pb2

from t2t_lite.data_generators.records import tfrecord


class EventWriter:
    """A new event file. TensorBoard discards what older files hold from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        self._path = folder / f"events.out.tfevents.{time.time():.6f}.{os.getpid()}"
        self._add(file_version="brain.Event:2")
        start = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self._add(step=first_step, session_log=start)

    def add_scalars(self, step: int, values: Mapping[str, float]) -> None:
        scalars = [summary_pb2.Summary.Value(tag=k, simple_value=v) for k, v in values.items()]
        self._add(step=step, summary=summary_pb2.Summary(value=scalars))

    def _add(self, **content: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), **content)
        with self._path.open("ab") as file:
            file.write(tfrecord.frame(event.SerializeToString()))
