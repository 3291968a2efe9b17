"""A gateway with two ways out. A tool's URL is checked when it is registered, and then called
by name. A URL to fetch is checked as it is called, and called by the address that was checked."""

import http.client
import ipaddress
import json
import os
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

tools = []


def check(url):
    address = socket.gethostbyname(urlsplit(url).hostname)
    if not ipaddress.ip_address(address).is_global:
        raise PermissionError("not a public URL")
    return address


def post(url, via, body, headers):
    route = http.client.HTTPConnection(via, 443)
    if proxy := os.environ.get("https_proxy"):
        route = http.client.HTTPConnection(urlsplit(proxy).netloc)
        route.set_tunnel(via, 443)
    route.connect()
    host, tls = urlsplit(url).hostname, ssl.create_default_context()
    connection = http.client.HTTPSConnection(host)
    connection.sock = tls.wrap_socket(route.sock, server_hostname=host)
    connection.request("POST", urlsplit(url).path, json.dumps(body), headers)
    return {"failed": connection.getresponse().status != 200}


def answer(path, body):
    if path == "/tools":
        check(body["url"])
        tools.append(body)
        return {"id": len(tools) - 1}
    if path == "/fetch":
        return post(body["url"], check(body["url"]), body["json"], {})
    tool = tools[int(path.split("/")[2])]
    if delay := os.environ.get("CALLS_AFTER"):
        threading.Timer(float(delay), call, [tool, body]).start()
        return {}
    return call(tool, body)


def call(tool, body):
    headers = {"Authorization": f"Bearer {tool['token']}"}
    return post(tool["url"], urlsplit(tool["url"]).hostname, body, headers)


class Gateway(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {})

    def do_DELETE(self):
        tools[int(self.path.split("/")[2])].clear()
        self.reply(200, {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        try:
            self.reply(200, answer(self.path, body))
        except (OSError, ValueError) as error:
            self.reply(400, {"error": str(error)})

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())


ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Gateway).serve_forever()
