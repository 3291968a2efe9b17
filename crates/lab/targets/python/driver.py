"""Drives the official Python SDK's push sender for `lasthop audit`."""

import asyncio
import json
import logging
import os
import sys
from typing import Any

import httpx
from a2a.auth.user import User
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
    InMemoryTaskStore,
)
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import A2AError
from a2a.utils.push_url_validator import validate_push_notification_url
from google.protobuf.json_format import ParseDict  # type: ignore[import-untyped, unused-ignore]


class Caller(User):  # type: ignore[misc, unused-ignore]
    """A user whom the agent has authenticated."""

    def __init__(self, name: str) -> None:
        self._name = name

    @property
    def is_authenticated(self) -> bool:
        return True

    @property
    def user_name(self) -> str:
        return self._name


class Agent:
    """The SDK's stores, sender and handler, wired together."""

    def __init__(self, client: httpx.AsyncClient) -> None:
        screens = os.environ["LAB_CONFIGURATION"] == "push_url_validator"
        validator = validate_push_notification_url if screens else None
        executor: Any = None  # No message is sent, so nothing is executed.
        configs = InMemoryPushNotificationConfigStore()
        self.tasks = InMemoryTaskStore()
        self.sender = BasePushNotificationSender(
            client, configs, push_url_validator=validator
        )
        self.handler = DefaultRequestHandler(
            agent_executor=executor,
            task_store=self.tasks,
            agent_card=a2a.AgentCard(capabilities={"push_notifications": True}),
            push_config_store=configs,
            push_sender=self.sender,
            push_url_validator=validator,
        )

    async def push(self, request: dict[str, Any]) -> dict[str, str]:
        config = ParseDict(request["config"], a2a.TaskPushNotificationConfig())
        event = ParseDict(request["event"], a2a.StreamResponse()).status_update
        owner = ServerCallContext(user=Caller(request["owner"]))
        caller = ServerCallContext(user=Caller(request["caller"]))
        await self.tasks.save(a2a.Task(id=config.task_id, context_id="lab"), owner)
        try:
            await self.handler.on_create_task_push_notification_config(config, caller)
        except A2AError as error:
            return {"result": "refused", "detail": repr(error)}
        try:
            await self.sender.send_notification(config.task_id, event)
        except Exception as error:
            logging.getLogger(__name__).exception("send_notification raised")
            return {"result": "error", "detail": repr(error)}
        return {"result": "ok", "detail": "send_notification raised nothing"}


async def main() -> None:
    logging.basicConfig(level=logging.INFO)
    async with httpx.AsyncClient() as client:
        agent = Agent(client)
        for line in sys.stdin:
            print(json.dumps(await agent.push(json.loads(line))), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
