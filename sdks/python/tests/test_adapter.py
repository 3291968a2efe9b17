"""Needs a service that grants 127.0.0.1, in LASTHOP_URL and LASTHOP_KEY.

`cargo test -p lasthop --test adapters python` starts one and runs these.
"""

import asyncio
import json
import socket
from contextlib import aclosing, nullcontext

import httpx
import pytest
from a2a import types
from a2a.helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes.common import StarletteUser
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import PushNotificationNotSupportedError, TaskNotFoundError
from lasthop import Lasthop
from starlette.authentication import SimpleUser

pytestmark = pytest.mark.anyio

ALICE = ServerCallContext(user=StarletteUser(SimpleUser("alicé/1")))
BOB = ServerCallContext(user=StarletteUser(SimpleUser("bob")))
ANONYMOUS = ServerCallContext(tenant="bob")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def callback():
    """A receiver that never answers."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"


class Link(httpx.AsyncHTTPTransport):
    def __init__(self):
        super().__init__()
        self.is_down, self.traceparents = False, []

    async def handle_async_request(self, request):
        if self.is_down:
            raise httpx.ConnectError("down")
        if request.url.path == "/v1/events":
            self.traceparents.append(request.headers.get("traceparent"))
        return await super().handle_async_request(request)


class Script(AgentExecutor):
    """Takes the steps that the message names."""

    async def execute(self, context, event_queue):
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        for step in context.get_user_input().split():
            if step == "begin":
                await event_queue.enqueue_event(
                    new_task_from_user_message(context.message)
                )
            elif step == "raise":
                raise KeyError(step)
            else:
                await getattr(task, step)()

    async def cancel(self, context, event_queue):
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


class Backlog(list):
    """Events that the SDK has yet to push."""

    async def enqueue_event(self, event):
        self.append(event)


class Agent:
    """Its task store lets every caller see every task."""

    def __init__(self, **options):
        self.link, self.losses = Link(), []
        self.push = Lasthop(transport=self.link, on_loss=self.losses.append, **options)
        self.handler = DefaultRequestHandler(
            self.push.watch(Script()),
            InMemoryTaskStore(owner_resolver=lambda _: "everyone"),
            types.AgentCard(capabilities={"push_notifications": True}),
            push_config_store=self.push.store,
            push_sender=self.push.sender,
        )

    async def send(self, caller, steps="begin requires_input", task=None):
        message = new_text_message(steps, role=types.Role.ROLE_USER, task_id=task)
        request = types.SendMessageRequest(message=message)
        return (await self.handler.on_message_send(request, caller)).id

    async def create(self, caller, task, url, id=""):
        config = types.TaskPushNotificationConfig(task_id=task, url=url, id=id)
        return await self.handler.on_create_task_push_notification_config(
            config, caller
        )

    async def lost(self, count):
        for _ in range(6000):
            if len(self.losses) >= count:
                break
            await asyncio.sleep(0.01)
        events = [next(iter(json.loads(loss.body).values())) for loss in self.losses]
        return [
            event["status"]["state"].removeprefix("TASK_STATE_") for event in events
        ]

    async def aclose(self):
        await self.handler.aclose()
        await self.push.aclose()


@pytest.mark.parametrize("outage", [False, True])
async def test_the_first_callback_does_not_claim_a_task(callback, outage):
    async with aclosing(Agent(retry_for=0)) as agent:
        agent.link.is_down = outage
        task = await agent.send(ALICE)
        await agent.lost(2 * outage)
        agent.link.is_down = False
        with pytest.raises(TaskNotFoundError):
            await agent.create(BOB, task, callback)
        created = await agent.create(ALICE, task, callback)
        assert await agent.push.store.get_info(task, BOB) == []
        await agent.push.store.delete_info(task, BOB, created.id)
        assert await agent.push.store.get_info(task, ALICE) == [created]
        await agent.push.store.delete_info(task, ALICE)
        assert await agent.push.store.get_info(task, ALICE) == []


async def test_an_anonymous_caller_needs_a_shared_owner(callback):
    async with aclosing(Agent()) as agent:
        with pytest.raises(PushNotificationNotSupportedError):
            await agent.create(ANONYMOUS, await agent.send(ANONYMOUS), callback)
    async with aclosing(Agent(shared_owner="public")) as agent:
        task = await agent.send(ANONYMOUS)
        await agent.create(ANONYMOUS, task, callback)
        await agent.send(ANONYMOUS, "complete", task)
        assert [it["owner"] for it in await agent.push.deliveries(task)] == ["public"]


async def test_deliveries_are_oldest_first_across_pages(callback):
    async with aclosing(Agent()) as agent:
        task = await agent.send(ALICE)
        for id in "abcde":
            await agent.create(ALICE, task, callback, id)
        await agent.send(ALICE, "start_work " * 20 + "complete", task)
        deliveries = await agent.push.deliveries(task)
        ids = [it["id"] for it in deliveries]
        assert len(ids) == 105
        assert ids == sorted(set(ids))
        assert {(it["state"], it["owner"]) for it in deliveries} == {
            ("pending", "alicé/1")
        }


async def test_a_loss_is_logged_and_reported(caplog):
    async with aclosing(Agent(retry_for=0.3)) as agent:
        agent.link.is_down = True
        task = await agent.send(ALICE, "begin complete")
        assert await agent.lost(2) == ["SUBMITTED", "COMPLETED"]
    assert {loss.task_id for loss in agent.losses} == {task}
    assert [it.levelname for it in caplog.records if it.name == "lasthop"] == [
        "ERROR"
    ] * 2


async def test_a_wrong_key_is_not_retried():
    async with aclosing(Agent(key="wrong", retry_for=3600)) as agent:
        await agent.send(ALICE)
    assert [loss.cause.reason for loss in agent.losses] == ["invalid_key"] * 2


async def test_the_queue_is_bounded():
    async with aclosing(Agent(max_queued_bytes=2000)) as agent:
        agent.link.is_down = True
        await agent.send(ALICE, "begin complete")
        agent.link.is_down = False
    assert await agent.lost(1) == ["COMPLETED"]
    assert "max_queued_bytes" in str(agent.losses[0].cause)


@pytest.mark.parametrize(
    ("steps", "pushed"),
    [
        ("raise", ["FAILED"]),
        ("begin start_work raise", ["SUBMITTED", "WORKING", "FAILED"]),
        ("begin failed raise", ["SUBMITTED", "FAILED"]),
        ("begin complete raise", ["SUBMITTED", "COMPLETED"]),
    ],
)
async def test_a_failure_is_pushed_once(steps, pushed):
    # With no room in the queue, the hook sees every event.
    async with aclosing(Agent(max_queued_bytes=0)) as agent:
        with nullcontext() if "complete" in steps else pytest.raises(KeyError):
            await agent.send(ALICE, steps)
    assert await agent.lost(0) == pushed


@pytest.mark.parametrize("canceller", ["second", None])
async def test_a_cancel_leaves_earlier_events_their_trace(canceller):
    def call(traceparent):
        headers = {"traceparent": traceparent} if traceparent else {}
        message = new_text_message("begin start_work", role=types.Role.ROLE_USER)
        request = types.SendMessageRequest(message=message)
        return RequestContext(
            ServerCallContext(state={"headers": headers}), request, "t"
        )

    async with aclosing(Agent()) as agent:
        executor, backlog = agent.push.watch(Script()), Backlog()
        await executor.execute(call("first"), backlog)
        await executor.cancel(call(canceller), backlog)
        # The last comes after the task's end, when its traces are forgotten.
        for event in [*backlog, backlog[0]]:
            await agent.push.sender.send_notification("t", event)
    assert agent.link.traceparents == ["first", "first", canceller, None]


async def test_an_event_that_json_cannot_express_is_a_loss():
    async with aclosing(Agent()) as agent:
        event = types.Task(id="t", metadata={"score": float("nan")})
        await agent.push.sender.send_notification("t", event)
    assert [(loss.task_id, loss.body) for loss in agent.losses] == [("t", b"")]


def test_settings_are_checked(monkeypatch):
    with pytest.raises(ValueError, match="LASTHOP_URL"):
        Lasthop("127.0.0.1:4700")
    monkeypatch.delenv("LASTHOP_KEY")
    with pytest.raises(ValueError, match="LASTHOP_KEY"):
        Lasthop()
