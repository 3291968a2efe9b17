"""A target for `lasthop audit`. Replace `send` with a call to your own sender."""

import json
import sys
import urllib.request
from typing import Any


def send(config: dict[str, Any], event: dict[str, Any]) -> None:
    headers = {"Content-Type": "application/a2a+json"}
    if token := config.get("token"):
        headers["A2A-Notification-Token"] = token
    if auth := config.get("authentication"):
        headers["Authorization"] = f"{auth['scheme']} {auth['credentials']}"
    request = urllib.request.Request(config["url"], json.dumps(event).encode(), headers)
    urllib.request.urlopen(request, timeout=5).close()


for line in sys.stdin:
    push = json.loads(line)
    try:
        send(push["config"], push["event"])
        answer = {"result": "ok"}
    except Exception as error:  # noqa: BLE001 - whatever the caller would see
        answer = {"result": "error", "detail": repr(error)}
    print(json.dumps(answer), flush=True)
