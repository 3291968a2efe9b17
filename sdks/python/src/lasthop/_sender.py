"""The SDK's sender, which only enqueues."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import contextmanager

from a2a.server.events import Event
from a2a.server.tasks import PushNotificationEvent, PushNotificationSender
from a2a.types import Task, TaskState, TaskStatusUpdateEvent
from a2a.utils.proto_utils import to_stream_response
from google.protobuf.json_format import MessageToDict, SerializeToJsonError

from ._outbox import Outbox
from ._traces import Traces

TERMINAL_STATES = {
    TaskState.TASK_STATE_COMPLETED,
    TaskState.TASK_STATE_CANCELED,
    TaskState.TASK_STATE_FAILED,
    TaskState.TASK_STATE_REJECTED,
}


class Sender(PushNotificationSender):
    def __init__(self, outbox: Outbox, traces: Traces) -> None:
        self._outbox = outbox
        self._traces = traces
        self._expected_ends: dict[str, asyncio.Event] = {}

    async def send_notification(
        self, task_id: str, event: PushNotificationEvent
    ) -> None:
        try:
            body = MessageToDict(to_stream_response(event))
        except (ValueError, SerializeToJsonError) as error:
            self._outbox.reject(task_id, error)
        else:
            text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
            traceparent = self._traces.of(task_id, _state_of(event))
            self._outbox.enqueue(task_id, text.encode(), traceparent)
        if ends_task(event):
            self._traces.forget(task_id)
            if task_id in self._expected_ends:
                self._expected_ends[task_id].set()

    @contextmanager
    def expecting_end(self, task_id: str) -> Iterator[asyncio.Event]:
        """Gives a flag that is set when the SDK pushes the task's last event."""
        ended = self._expected_ends[task_id] = asyncio.Event()
        try:
            yield ended
        finally:
            self._expected_ends.pop(task_id, None)


def ends_task(event: Event) -> bool:
    return _state_of(event) in TERMINAL_STATES


def _state_of(event: Event) -> TaskState | None:
    if isinstance(event, Task | TaskStatusUpdateEvent):
        return event.status.state
    return None
