"""Hands events to the service in the background, in order within each task."""

import asyncio
import json
import logging
import random
import time
import uuid
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from ._service import Service, ServiceError

logger = logging.getLogger("lasthop")

MAX_UNSTATED_OWNERS = 100_000
EVENT_OVERHEAD = 1024
CATCH_UP_TIMEOUT = 5.0


@dataclass(frozen=True)
class Loss:
    """An event that the service did not confirm, and that will not be tried again."""

    task_id: str
    body: bytes = field(repr=False)
    """What was to be posted to `/v1/events`. Empty if JSON cannot express it."""
    idempotency_key: str
    """Post the body under this key, and it is queued once even if an attempt did arrive."""
    cause: Exception


@dataclass
class _Event:
    task_id: str
    body: bytes
    deadline: float
    traceparent: str | None = None
    key: str = field(default_factory=lambda: str(uuid.uuid4()))
    settled: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def size(self) -> int:
        return len(self.body) + EVENT_OVERHEAD


class Outbox:
    def __init__(
        self,
        service: Service,
        retry_for: float,
        max_queued_bytes: int,
        on_loss: Callable[[Loss], object] | None,
    ) -> None:
        self._service = service
        self._retry_for = retry_for
        self._room = max_queued_bytes
        self._on_loss = on_loss
        self._lanes: dict[str, deque[_Event]] = {}
        self._workers: set[asyncio.Task[None]] = set()
        self._unstated_owners: dict[str, str] = {}
        self._closed = False

    def note_owner(self, task_id: str, owner: str) -> None:
        """The service is told before it gets any event or callback of this task."""
        self._unstated_owners.setdefault(task_id, owner)
        if len(self._unstated_owners) > MAX_UNSTATED_OWNERS:
            del self._unstated_owners[next(iter(self._unstated_owners))]

    async def state_owner(self, task_id: str) -> None:
        owner = self._unstated_owners.get(task_id)
        if owner is None:
            return
        body = json.dumps({"owners": [owner]}).encode()
        try:
            # In the owner's name, so that it cannot replace an earlier statement.
            await self._service.request("PUT", "tasks", task_id, owner=owner, body=body)
        except ServiceError as error:
            if error.reason not in ("task_not_found", "other_owners"):
                raise
        self._unstated_owners.pop(task_id, None)

    def enqueue(self, task_id: str, body: bytes, traceparent: str | None) -> None:
        event = _Event(task_id, body, time.monotonic() + self._retry_for, traceparent)
        if self._closed:
            return self._lose(event, RuntimeError("the adapter is closed"))
        if event.size > self._room:
            return self._lose(event, RuntimeError("max_queued_bytes is used up"))
        self._room -= event.size
        if task_id not in self._lanes:
            self._lanes[task_id] = deque()
            worker = asyncio.create_task(self._drain(task_id))
            self._workers.add(worker)
            worker.add_done_callback(self._workers.discard)
        self._lanes[task_id].append(event)

    def reject(self, task_id: str, cause: Exception) -> None:
        """Reports an event that cannot be written as JSON."""
        self._lose(_Event(task_id, b"", deadline=0), cause)

    async def catch_up(self, task_id: str, timeout: float | None) -> None:
        """Waits until the task's events so far are with the service, or lost."""
        if lane := self._lanes.get(task_id):
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(lane[-1].settled.wait(), timeout)

    async def aclose(self) -> None:
        self._closed = True
        await asyncio.gather(*self._workers)

    async def _drain(self, task_id: str) -> None:
        lane = self._lanes[task_id]
        try:
            while lane:
                try:
                    await self._hand_over(lane[0])
                    self._settle(lane)
                except ServiceError as error:
                    self._lose(self._settle(lane), error)
                    # Those behind it have waited out the same outage.
                    now = time.monotonic()
                    while error.retryable and lane and lane[0].deadline <= now:
                        self._lose(self._settle(lane), error)
        finally:
            del self._lanes[task_id]
            while lane:
                cause = RuntimeError("the agent stopped without awaiting aclose()")
                self._lose(self._settle(lane), cause)

    async def _hand_over(self, event: _Event) -> None:
        pause = 0.1
        while True:
            try:
                await self.state_owner(event.task_id)
                await self._service.request(
                    "POST",
                    "events",
                    body=event.body,
                    idempotency_key=event.key,
                    traceparent=event.traceparent,
                )
                return
            except ServiceError as error:
                time_left = event.deadline - time.monotonic()
                if not error.retryable or time_left <= 0:
                    raise
            await asyncio.sleep(min(random.uniform(pause / 2, pause), time_left))
            pause = min(2 * pause, 2.0)

    def _settle(self, lane: deque[_Event]) -> _Event:
        event = lane.popleft()
        self._room += event.size
        event.settled.set()
        return event

    def _lose(self, event: _Event, cause: Exception) -> None:
        logger.error("A push notification of task %r is lost: %s", event.task_id, cause)
        if self._on_loss is None:
            return
        try:
            self._on_loss(Loss(event.task_id, event.body, event.key, cause))
        except Exception:
            logger.exception("on_loss failed")
