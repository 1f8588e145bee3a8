"""A loopback HTTP server that answers with a function."""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Received:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Receiver(ThreadingHTTPServer):
    """`answer(received)` gives the status, the JSON or bytes, and the headers."""

    daemon_threads = True

    def __init__(self, answer=lambda received: (200, {}, {})):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.received, self.url = answer, [], f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def handle_error(self, *_):
        pass  # a client that has given up


class _Handler(BaseHTTPRequestHandler):
    def respond(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.received.append(
            received := Received(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
        )
        status, content, headers = self.server.answer(received)
        encoded = content if isinstance(content, bytes) else json.dumps(content).encode() * (status != 304)
        self.send_response(status)
        for name, value in (
            {"content-length": len(encoded), "content-type": "application/json"} | headers
        ).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(encoded)

    do_GET = do_POST = do_PUT = do_PATCH = do_CONNECT = respond

    def log_message(self, *_):
        pass
