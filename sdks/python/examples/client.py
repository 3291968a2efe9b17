"""Gives an agent a task with a callback, and prints the task's id and state.

AGENT_TOKEN=token-a CALLBACK_TOKEN=... python client.py AGENT_URL CALLBACK_URL TEXT
"""

import asyncio
import os
import sys

import httpx
from a2a.client import ClientConfig, create_client
from a2a.helpers import new_text_message
from a2a.types import Role, SendMessageRequest, TaskPushNotificationConfig, TaskState


async def main(agent_url: str, callback_url: str, text: str) -> None:
    config = ClientConfig(
        streaming=False,
        httpx_client=httpx.AsyncClient(
            headers={"Authorization": f"Bearer {os.environ['AGENT_TOKEN']}"}, timeout=60
        ),
        push_notification_config=TaskPushNotificationConfig(
            url=callback_url, token=os.environ.get("CALLBACK_TOKEN")
        ),
    )
    request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
    async with await create_client(agent_url, config) as client:
        async for reply in client.send_message(request):
            print(reply.task.id, TaskState.Name(reply.task.status.state))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
