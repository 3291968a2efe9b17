"""The SDK's sender, which only enqueues."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from a2a.server.events import Event
from a2a.server.tasks import PushNotificationEvent, PushNotificationSender
from a2a.types import Task, TaskState, TaskStatusUpdateEvent
from a2a.utils.proto_utils import to_stream_response
from google.protobuf.json_format import MessageToDict

from ._outbox import CATCH_UP_TIMEOUT, Outbox

TERMINAL_STATES = {
    TaskState.TASK_STATE_COMPLETED,
    TaskState.TASK_STATE_CANCELED,
    TaskState.TASK_STATE_FAILED,
    TaskState.TASK_STATE_REJECTED,
}


class Sender(PushNotificationSender):
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._awaited_ends: dict[str, asyncio.Event] = {}

    async def send_notification(
        self, task_id: str, event: PushNotificationEvent
    ) -> None:
        body = MessageToDict(to_stream_response(event))
        text = json.dumps(body, ensure_ascii=False, separators=(",", ":"))
        self._outbox.enqueue(task_id, text.encode())
        if task_id in self._awaited_ends and ends_task(event):
            self._awaited_ends[task_id].set()

    @asynccontextmanager
    async def awaiting_end(self, task_id: str) -> AsyncIterator[None]:
        """After the block, waits a moment for the SDK to push the task's last event."""
        ended = self._awaited_ends[task_id] = asyncio.Event()
        try:
            yield
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(ended.wait(), CATCH_UP_TIMEOUT)
        finally:
            self._awaited_ends.pop(task_id, None)


def ends_task(event: Event) -> bool:
    return (
        isinstance(event, Task | TaskStatusUpdateEvent)
        and event.status.state in TERMINAL_STATES
    )
