"""The W3C trace context of each task's latest calls, which the SDK tells no sender."""

import re
from collections import OrderedDict
from dataclasses import dataclass

from a2a.server.context import ServerCallContext
from a2a.types import TaskState

MAX_TRACED_TASKS = 100_000
# Callers write it, and it must not spoil the event's request. The service parses it.
FIT_FOR_A_HEADER = re.compile(r"[!-~]{1,256}")


@dataclass
class _Calls:
    message: str | None = None
    cancel: str | None = None
    was_canceled: bool = False


class Traces:
    def __init__(self) -> None:
        self._tasks: OrderedDict[str, _Calls] = OrderedDict()

    def note_message(self, task_id: str, call: ServerCallContext) -> None:
        """The SDK has by now pushed the events of the task's earlier messages."""
        self._calls(task_id).message = _traceparent(call)

    def note_cancel(self, task_id: str, call: ServerCallContext) -> None:
        """A cancel does not wait its turn, so the message's events may still follow."""
        calls = self._calls(task_id)
        calls.cancel, calls.was_canceled = _traceparent(call), True

    def of(self, task_id: str, state: TaskState | None) -> str | None:
        calls = self._tasks.get(task_id, _Calls())
        says_canceled = state == TaskState.TASK_STATE_CANCELED
        return calls.cancel if says_canceled and calls.was_canceled else calls.message

    def forget(self, task_id: str) -> None:
        self._tasks.pop(task_id, None)

    def _calls(self, task_id: str) -> _Calls:
        calls = self._tasks[task_id] = self._tasks.pop(task_id, _Calls())
        if len(self._tasks) > MAX_TRACED_TASKS:
            self._tasks.popitem(last=False)
        return calls


def _traceparent(call: ServerCallContext) -> str | None:
    grpc = call.state.get("grpc_context")
    headers = grpc.invocation_metadata() if grpc else call.state.get("headers")
    value = str(dict(headers or ()).get("traceparent", ""))
    return value if FIT_FOR_A_HEADER.fullmatch(value) else None
