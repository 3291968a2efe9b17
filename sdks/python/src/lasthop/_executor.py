"""Sees what the SDK tells no sender: a task's calls, and that its executor failed."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.events import Event, EventQueue
from a2a.server.tasks import PushNotificationEvent
from a2a.types import Message, Task, TaskState, TaskStatus, TaskStatusUpdateEvent

from ._outbox import CATCH_UP_TIMEOUT
from ._sender import Sender, ends_task
from ._traces import Traces


class WatchedExecutor(AgentExecutor):
    def __init__(
        self,
        executor: AgentExecutor,
        on_new_task: Callable[[str, ServerCallContext], None],
        sender: Sender,
        traces: Traces,
    ) -> None:
        self._executor = executor
        self._on_new_task = on_new_task
        self._sender = sender
        self._traces = traces

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        task_id = context.task_id or ""
        self._traces.note_message(task_id, context.call_context)
        queue = _WatchedQueue(
            event_queue,
            has_task=context.current_task is not None,
            on_new_task=lambda: self._on_new_task(task_id, context.call_context),
        )
        with self._sender.expecting_end(task_id) as end_pushed:
            try:
                await self._executor.execute(context, queue)
            except Exception:
                if not queue.ended:
                    await queue.enqueue_event(_failure(context, queue.has_task))
                # The exception would overtake the events that the SDK has yet to push.
                if queue.has_task:
                    with suppress(asyncio.TimeoutError):
                        await asyncio.wait_for(end_pushed.wait(), CATCH_UP_TIMEOUT)
                raise
            finally:
                if not queue.has_task:
                    self._traces.forget(task_id)

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        self._traces.note_cancel(context.task_id or "", context.call_context)
        await self._executor.cancel(context, event_queue)


class _WatchedQueue(EventQueue):
    def __init__(
        self, queue: EventQueue, has_task: bool, on_new_task: Callable[[], None]
    ) -> None:
        self._queue = queue
        self._on_new_task = on_new_task
        self.has_task = has_task
        self.ended = False

    async def enqueue_event(self, event: Event) -> None:
        if not self.has_task and not isinstance(event, Message):
            self.has_task = True
            self._on_new_task()
        self.ended = self.ended or isinstance(event, Message) or ends_task(event)
        await self._queue.enqueue_event(event)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._queue, name)


def _failure(context: RequestContext, has_task: bool) -> PushNotificationEvent:
    status = TaskStatus(state=TaskState.TASK_STATE_FAILED)
    status.timestamp.GetCurrentTime()
    if has_task:
        return TaskStatusUpdateEvent(
            task_id=context.task_id, context_id=context.context_id, status=status
        )
    history = [context.message] if context.message else []
    return Task(
        id=context.task_id,
        context_id=context.context_id,
        status=status,
        history=history,
    )
