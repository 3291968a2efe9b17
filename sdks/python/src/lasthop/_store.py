"""The SDK's config store, kept by the service."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from a2a.server.context import ServerCallContext
from a2a.server.tasks import PushNotificationConfigStore
from a2a.types import TaskPushNotificationConfig
from a2a.utils.errors import (
    InternalError,
    InvalidParamsError,
    PushNotificationNotSupportedError,
    TaskNotFoundError,
)
from google.protobuf.json_format import MessageToDict, ParseDict

from ._outbox import CATCH_UP_TIMEOUT, Outbox, logger
from ._service import Service, ServiceError

CONFIGS = "pushNotificationConfigs"


class ConfigStore(PushNotificationConfigStore):
    def __init__(
        self,
        service: Service,
        outbox: Outbox,
        owner_of: Callable[[ServerCallContext], str | None],
    ) -> None:
        self._service = service
        self._outbox = outbox
        self._owner_of = owner_of

    async def set_info(
        self,
        task_id: str,
        notification_config: TaskPushNotificationConfig,
        context: ServerCallContext,
    ) -> TaskPushNotificationConfig:
        owner = self._owner(context)
        # As in the SDK's own stores, a config with no id takes the task's.
        config = {"id": task_id, **MessageToDict(notification_config)}
        body = json.dumps({**config, "taskId": task_id}).encode()
        # A new callback should not get events from before it.
        await self._outbox.catch_up(task_id, CATCH_UP_TIMEOUT)
        with _protocol_errors():
            await self._outbox.state_owner(task_id)
            stored = await self._service.request(
                "POST", "tasks", task_id, CONFIGS, owner=owner, body=body
            )
        return _config(stored)

    async def get_info(
        self, task_id: str, context: ServerCallContext
    ) -> list[TaskPushNotificationConfig]:
        pages = self._service.pages(
            "tasks", task_id, CONFIGS, owner=self._owner(context)
        )
        with _protocol_errors(unless="task_not_found"):
            return [_config(it) async for page in pages for it in page["configs"]]
        return []

    async def get_info_for_dispatch(
        self, task_id: str
    ) -> list[TaskPushNotificationConfig]:
        raise RuntimeError(
            "Only the service sends to these configs. Use Lasthop.sender"
        )

    async def delete_info(
        self, task_id: str, context: ServerCallContext, config_id: str | None = None
    ) -> None:
        owner = self._owner(context)
        if config_id is None:
            for config in await self.get_info(task_id, context):
                await self.delete_info(task_id, context, config.id)
        elif config_id:
            with _protocol_errors(unless="task_not_found"):
                await self._service.request(
                    "DELETE", "tasks", task_id, CONFIGS, config_id, owner=owner
                )

    def _owner(self, context: ServerCallContext) -> str:
        if owner := self._owner_of(context):
            return owner
        logger.warning("A caller has no owner. Authenticate it, or set shared_owner")
        raise PushNotificationNotSupportedError(
            "Push notifications need an authenticated caller."
        )


def _config(stored: Any) -> TaskPushNotificationConfig:
    config = TaskPushNotificationConfig()
    ParseDict(stored, config, ignore_unknown_fields=True)
    return config


@contextmanager
def _protocol_errors(unless: str | None = None) -> Iterator[None]:
    """Logs what is for the operator, and raises only what the caller may see."""
    try:
        yield
    except ServiceError as error:
        if error.reason == unless:
            return
        logger.warning("A push config request failed: %s", error)
        if error.reason == "task_not_found":
            raise TaskNotFoundError from None
        if error.reason and error.status in (400, 413):
            raise InvalidParamsError(error.message) from None
        raise InternalError("Push notifications are unavailable. Try again.") from None
