"""Sends pushes with the A2A Python SDK's sender. src/senders.rs has the protocol."""

import asyncio
import sys
from collections.abc import Iterator
from pathlib import Path

import httpx
import uvloop
from a2a.server.context import ServerCallContext
from a2a.server.tasks import (
    BasePushNotificationSender,
    InMemoryPushNotificationConfigStore,
)
from a2a.types.a2a_pb2 import StreamResponse, TaskPushNotificationConfig
from google.protobuf import json_format  # type: ignore[import-untyped, unused-ignore]

TASKS = 1000


async def main(workers: int, urls: list[str]) -> None:
    event = json_format.Parse(Path("event.json").read_text(), StreamResponse())
    configs = InMemoryPushNotificationConfigStore()
    for task in range(TASKS):
        url = urls[task % len(urls)]
        config = TaskPushNotificationConfig(url=url, token="bench-token")
        await configs.set_info(str(task), config, ServerCallContext())
    sender = BasePushNotificationSender(httpx.AsyncClient(), configs)

    async def work(numbers: Iterator[int]) -> None:
        for number in numbers:
            await sender.send_notification(str(number % TASKS), event.artifact_update)

    for count in sys.stdin:
        numbers = iter(range(int(count)))
        await asyncio.gather(*(work(numbers) for _ in range(workers)))
        print(flush=True)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1]), sys.argv[2:]))
