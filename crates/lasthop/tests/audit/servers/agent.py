"""An A2A agent with two faults: an update is not screened, and REST's create call lets any
caller through to any task. It has no gRPC, and it sends in the background."""

import ipaddress
import json
import os
import socket
import threading
import urllib.request
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

CARD = {
    "supportedInterfaces": [
        {"url": url, "protocolBinding": binding, "protocolVersion": "1.0"}
        for url, binding in [
            ("https://agent.example/rpc", "JSONRPC"),
            ("https://agent.example/v1", "HTTP+JSON"),
        ]
    ]
}
STATE = os.environ.get("STATE", "TASK_STATE_INPUT_REQUIRED")
owners, callbacks = {}, {}


def register(task, config):
    if task not in callbacks:
        address = socket.gethostbyname(urlsplit(config["url"]).hostname)
        if not ipaddress.ip_address(address).is_global:
            if delay := os.environ.get("SENDS_REFUSED_AFTER"):
                late = [config["url"], b"{}"]
                threading.Timer(float(delay), urllib.request.urlopen, late).start()
            raise PermissionError("not a public URL")
    callbacks[task] = config


def authorize(caller, task):
    if caller == os.environ.get("UNKNOWN_CALLER"):
        raise PermissionError("who are you")
    if owners.setdefault(task, caller) != caller:
        raise PermissionError("no such task")


def create(caller, config):
    authorize(caller, config["taskId"])
    register(config["taskId"], config)
    return config


def message(caller, request):
    task = request["message"].get("taskId") or str(uuid.uuid4())
    authorize(caller, task)
    if config := request.get("configuration", {}).get("taskPushNotificationConfig"):
        register(task, config)
    status = {"state": STATE}
    if config := callbacks.get(task):
        pushed = {"state": os.environ.get("PUSHED_STATE", STATE)}
        event = json.dumps({"statusUpdate": {"taskId": task, "status": pushed}})
        push = urllib.request.Request(config["url"], event.encode())
        threading.Thread(target=urllib.request.urlopen, args=[push]).start()
    return {"task": {"id": task, "contextId": task, "status": status}}


class Agent(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, CARD)

    def do_POST(self):
        caller = self.headers["Authorization"]
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            if self.path == "/rpc":
                method = message if body["method"] == "SendMessage" else create
                self.reply(200, {"result": method(caller, body["params"])})
            elif self.path == "/v1/message:send":
                self.reply(200, message(caller, body))
            else:
                self.reply(200, create(owners[body["taskId"]], body))
        except PermissionError as error:
            status = 200 if self.path == "/rpc" else 400
            self.reply(status, {"error": {"message": str(error)}})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Agent).serve_forever()
