"""The W3C trace context of each task's latest call, which the SDK tells no sender."""

import re
from collections import OrderedDict

from a2a.server.context import ServerCallContext

MAX_TRACED_TASKS = 100_000
# Callers write it, and it must not spoil the event's request. The service parses it.
FIT_FOR_A_HEADER = re.compile(r"[!-~]{1,256}")


class Traces:
    def __init__(self) -> None:
        self._traceparents: OrderedDict[str, str] = OrderedDict()

    def note(self, task_id: str, call: ServerCallContext) -> None:
        self.forget(task_id)
        traceparent = _header(call, "traceparent")
        if FIT_FOR_A_HEADER.fullmatch(traceparent):
            self._traceparents[task_id] = traceparent
        if len(self._traceparents) > MAX_TRACED_TASKS:
            self._traceparents.popitem(last=False)

    def of(self, task_id: str) -> str | None:
        return self._traceparents.get(task_id)

    def forget(self, task_id: str) -> None:
        self._traceparents.pop(task_id, None)


def _header(call: ServerCallContext, name: str) -> str:
    grpc = call.state.get("grpc_context")
    headers = grpc.invocation_metadata() if grpc else call.state.get("headers")
    return str(dict(headers or ()).get(name, ""))
