"""TensorBoard's event files."""

import os
import time
from collections.abc import Mapping
from typing import Any

from rlexp.loggers.logger import Histogram, Output, Row, RunInfo


class TensorBoardOutput(Output):
    name = "tensorboard"

    def open(self, run: RunInfo) -> None:
        from tensorboard.compat.proto import event_pb2, summary_pb2
        from tensorboard.summary.writer.record_writer import RecordWriter

        self._events: Any = event_pb2
        self._summary: Any = summary_pb2.Summary
        folder = run.folder / "tensorboard"
        folder.mkdir(exist_ok=True)
        # TensorBoard reads a folder's files in the order of their names.
        name = f"events.out.tfevents.{int(time.time())}.{len(os.listdir(folder)):04d}"
        self._records = RecordWriter((folder / name).open("xb"))
        self._emit(file_version="brain.Event:2")
        # A start event makes TensorBoard forget what an earlier attempt logged from that step on.
        first = 0 if run.resumed_after is None else run.resumed_after + 1
        self._emit(step=first, session_log=self._events.SessionLog(status=self._events.SessionLog.START))

    def write(self, row: Row, x: int) -> None:
        numbers = {key: value for key, value in row.items() if not isinstance(value, str)}
        values = [self._summary.Value(tag=key, simple_value=value) for key, value in numbers.items()]
        self._emit(step=x, summary=self._summary(value=values))

    def histograms(self, histograms: Mapping[str, Histogram], x: int) -> None:
        values = [self._summary.Value(tag=key, histo=_fields(histogram)) for key, histogram in histograms.items()]
        self._emit(step=x, summary=self._summary(value=values))

    def _emit(self, **fields: Any) -> None:
        self._records.write(self._events.Event(wall_time=time.time(), **fields).SerializeToString())
        self._records.flush()

    def close(self, summary: Mapping[str, Any], exit_code: int) -> None:
        self._records.close()


def _fields(histogram: Histogram) -> dict[str, Any]:
    counts, edges = histogram.counts.tolist(), histogram.edges.tolist()
    sums = {"num": sum(counts), "sum": histogram.total, "sum_squares": histogram.squares}
    return sums | {"min": edges[0], "max": edges[-1], "bucket_limit": edges[1:], "bucket": counts}
