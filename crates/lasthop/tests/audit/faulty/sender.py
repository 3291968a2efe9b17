"""A careful push sender, with one fault switched on by the configuration's name."""

import base64
import hmac
import ipaddress
import json
import os
import socket
import ssl
import sys
import time
from typing import Any
from urllib.parse import urljoin, urlsplit

FAULT = os.environ["LAB_CONFIGURATION"]
TIMEOUT = 5 if "LAB_RECEIVER_HANGS" in os.environ else 50
NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(text: str) -> bool:
    address = ipaddress.ip_address(text)
    if address in NAT64 or getattr(address, "ipv4_mapped", None):
        address = ipaddress.IPv4Address(address.packed[-4:])
    return address.is_global


def connect(host: str, port: int) -> socket.socket:
    if FAULT == "no-guard":
        return socket.create_connection((host, port), TIMEOUT)
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    addresses = [str(entry[4][0]) for entry in found]
    if not all(map(is_public, addresses)):
        raise ValueError(f"{host} is not public")
    checked = host if FAULT == "resolves-again" else addresses[0]
    return socket.create_connection((checked, port), TIMEOUT)


def post(url: str, headers: dict[str, str], body: str) -> tuple[int, str]:
    parts = urlsplit(url)
    host, secure = parts.hostname or "", parts.scheme == "https"
    stream = connect(host, parts.port or (443 if secure else 80))
    if secure:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(os.environ["SSL_CERT_FILE"])
        tls.check_hostname = FAULT != "careless"
        stream = tls.wrap_socket(stream, server_hostname=host)
    headers = {"Host": host, "Content-Length": str(len(body)), **headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    with stream:
        stream.sendall(f"POST {parts.path} HTTP/1.0\r\n{lines}\r\n{body}".encode())
        reply = stream.makefile().read()
    location = reply.partition("location: ")[2].partition("\n")[0]
    return int(reply[9:12]), location


def credentials(config: dict[str, Any], body: str) -> dict[str, str]:
    headers = {}
    token = config.get("token", "")
    if token.startswith("whsec_"):
        now = str(int(time.time()))
        signed = body if FAULT == "careless" else f"event-1.{now}.{body}"
        tag = hmac.digest(base64.b64decode(token[6:]), signed.encode(), "sha256")
        headers["webhook-id"] = "event-1"
        headers["webhook-timestamp"] = now
        headers["webhook-signature"] = f"v1,{base64.b64encode(tag).decode()}"
    elif not token.isprintable() and FAULT != "careless":
        raise ValueError("the token holds a control character")
    elif token:
        headers["A2A-Notification-Token"] = token
    if auth := config.get("authentication"):
        headers["Authorization"] = f"{auth['scheme']} {auth['credentials']}"
    return headers


def send(order: dict[str, Any]) -> None:
    if FAULT == "sends-nothing":
        raise ValueError("not today")
    if order["caller"] != order["owner"] and FAULT != "careless":
        raise ValueError("no such task")
    url, body = order["config"]["url"], json.dumps(order["event"])
    headers, scope = credentials(order["config"], body), f"{url}/"
    for _ in range(10):
        status, location = post(url, headers, body)
        if 200 <= status < 300:
            return
        url, previous = urljoin(url, location), url
        downgraded = previous.startswith("https") and not url.startswith("https")
        if status not in (307, 308) or downgraded:
            raise ValueError(f"answered {status}")
        if not f"{url}/".startswith(scope) and FAULT != "keeps-credentials":
            headers = {}
    raise ValueError("too many redirects")


def outcome(order: dict[str, Any]) -> dict[str, str]:
    try:
        send(order)
    except (OSError, ValueError) as error:
        if FAULT != "always-succeeds":
            return {"result": "error", "detail": repr(error)}
    return {"result": "ok"}


queue = {}
for line in sys.stdin:
    order = json.loads(line)
    if not FAULT.startswith("queues"):
        answer = outcome(order)
    elif order["action"] == "push":
        queue[order["task_id"]] = order
        answer = {"result": "queued"}
    else:
        answer = outcome(queue[order["task_id"]])
        if FAULT == "queues-and-forgets":
            answer = {"result": "unknown"}
    print(json.dumps(answer), flush=True)
