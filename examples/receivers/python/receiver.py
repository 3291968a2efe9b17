"""Receives signed A2A pushes. docs/receiving.md lists its environment variables."""

import base64
import hashlib
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import jwt
from standardwebhooks import Webhook, WebhookVerificationError

MAX_BODY = 16 * 1024 * 1024

env = os.environ
webhook = Webhook(env["WEBHOOK_SECRET"]) if "WEBHOOK_SECRET" in env else None
keys = jwt.PyJWKClient(env["JWKS_URL"]) if "JWKS_URL" in env else None


def verify(headers: dict[str, str], body: bytes) -> None:
    """Raises unless the push is authentic, fresh, for us and about our task."""
    if webhook:
        webhook.verify(body, headers)
    if keys:
        token = headers.get("authorization", "").removeprefix("Bearer ")
        claims = jwt.decode(
            token,
            keys.get_signing_key_from_jwt(token),
            algorithms=["ES256"],
            issuer=env["ISSUER"],
            audience=env["AUDIENCE"],
            leeway=60,
            options={"require": ["exp", "iat"]},
        )
        digest = base64.urlsafe_b64encode(hashlib.sha256(body).digest())
        expected = {
            "agent": env["AGENT"],
            "owner": env["OWNER"],
            "taskId": env["TASK"],
            "bodySha256": digest.decode().rstrip("="),
        }
        for name, value in expected.items():
            if claims.get(name) != value:
                raise ValueError(f"wrong {name}")
    if task_of(body) != env["TASK"]:
        raise ValueError("unexpected task")


def task_of(body: bytes) -> object:
    """A2A 1.0 wraps the payload in an object named for its kind; 0.3 does not."""
    match json.loads(body):
        case {"task": {"id": task}} | {"kind": "task", "id": task}:
            return task
        case (
            {"statusUpdate": {"taskId": task}}
            | {"artifactUpdate": {"taskId": task}}
            | {"message": {"taskId": task}}
            | {"taskId": task}
        ):
            return task
    return None


class Handler(BaseHTTPRequestHandler):
    timeout = 15

    def do_POST(self) -> None:
        self.send_response(self.receive())
        self.end_headers()

    def receive(self) -> int:
        length = self.headers.get("content-length", "")
        if not length.isdecimal() or int(length) > MAX_BODY:
            return 413
        body = self.rfile.read(int(length))
        try:
            verify({name.lower(): text for name, text in self.headers.items()}, body)
        except jwt.PyJWKClientConnectionError as error:
            self.log_error("no keys, so the sender should retry: %s", error)
            return 503
        except (jwt.PyJWTError, WebhookVerificationError, ValueError) as error:
            self.log_error("refused: %s", error)
            return 401
        print("accepted", flush=True)
        return 204


if __name__ == "__main__":
    if not (webhook or keys):
        sys.exit("set WEBHOOK_SECRET or JWKS_URL")
    server = ThreadingHTTPServer(("127.0.0.1", int(env.get("PORT", "4800"))), Handler)
    print(f"listening on http://127.0.0.1:{server.server_port}", file=sys.stderr)
    server.serve_forever()
