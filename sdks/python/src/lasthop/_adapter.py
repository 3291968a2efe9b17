"""The object that an application holds."""

from collections.abc import Callable
from typing import Any, Literal, TypedDict

import httpx
from a2a.server.agent_execution import AgentExecutor
from a2a.server.context import ServerCallContext
from a2a.server.tasks import PushNotificationConfigStore, PushNotificationSender

from ._executor import WatchedExecutor
from ._outbox import Loss, Outbox
from ._sender import Sender
from ._service import Service
from ._store import ConfigStore
from ._traces import Traces


class Delivery(TypedDict):
    """One event on its way to one callback. It is for the agent, not for the owner."""

    id: str
    state: Literal["pending", "delivered", "denied", "dead", "canceled"]
    reason: str | None
    owner: str
    config_id: str
    event_id: str
    destination: str
    attempts: list[dict[str, Any]]


def authenticated_user(context: ServerCallContext) -> str | None:
    return context.user.user_name if context.user.is_authenticated else None


class Lasthop:
    """A config store and a sender for `DefaultRequestHandler`. Use it on one event loop.

    Args:
        url: The service. Defaults to `LASTHOP_URL`, then `http://127.0.0.1:4700`.
        key: An agent key. Defaults to `LASTHOP_KEY`.
        owner: Names a caller. It must not use `context.tenant`, which clients write.
        shared_owner: The owner of callers who have none. Without it they are refused.
        retry_for: For how many seconds an event is offered to the service.
        max_queued_bytes: How much may wait for the service. Events past it are lost.
        on_loss: Called for each lost event, on the event loop. The loss is also logged.
        transport: How to reach the service, as with a private certificate authority.
    """

    def __init__(
        self,
        url: str | None = None,
        key: str | None = None,
        *,
        owner: Callable[[ServerCallContext], str | None] = authenticated_user,
        shared_owner: str | None = None,
        retry_for: float = 60.0,
        max_queued_bytes: int = 64 << 20,
        on_loss: Callable[[Loss], object] | None = None,
        transport: httpx.AsyncBaseTransport | None = None,
    ) -> None:
        self._owner = owner
        self._shared_owner = shared_owner
        self._service = Service(url, key, transport)
        self._outbox = Outbox(self._service, retry_for, max_queued_bytes, on_loss)
        self._store = ConfigStore(self._service, self._outbox, self._owner_of)
        self._traces = Traces()
        self._sender = Sender(self._outbox, self._traces)

    @property
    def store(self) -> PushNotificationConfigStore:
        """The handler's `push_config_store`."""
        return self._store

    @property
    def sender(self) -> PushNotificationSender:
        """The handler's `push_sender`. It never waits, and never raises."""
        return self._sender

    def watch(self, executor: AgentExecutor) -> AgentExecutor:
        """Makes each task its first caller's, and pushes `FAILED` if `executor` raises.

        It also gives each event the `traceparent` of the call that caused it.
        """
        return WatchedExecutor(executor, self._note_owner, self._sender, self._traces)

    async def deliveries(self, task_id: str) -> list[Delivery]:
        """What became of the task's pushes, oldest first. Raises `ServiceError`.

        It first waits for the task's queued events.
        """
        await self._outbox.catch_up(task_id, timeout=None)
        pages = self._service.pages("deliveries", task=task_id)
        return [it async for page in pages for it in page["deliveries"]][::-1]

    async def aclose(self) -> None:
        """Waits until each queued event is with the service, or is reported lost."""
        await self._outbox.aclose()
        await self._service.aclose()

    def _owner_of(self, context: ServerCallContext) -> str | None:
        return self._owner(context) or self._shared_owner

    def _note_owner(self, task_id: str, context: ServerCallContext) -> None:
        if owner := self._owner_of(context):
            self._outbox.note_owner(task_id, owner)
