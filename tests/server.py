"""A real HTTP server on loopback, which each test tells how to behave or misbehave."""

import hashlib
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None
    """Close the connection after this many bytes of body."""
    delay: float = 0
    """Seconds before the first byte."""
    drip: float = 0
    """Seconds between the bytes of the body."""
    drip_headers: bool = False
    ranges: bool = True
    sized: bool = True


def redirect(location, **headers):
    return Reply(status=302, headers={"Location": location, **headers})


class Server(ThreadingHTTPServer):
    """`with Server() as server: url = server.serve("/a", Reply(status=503), b"body")`. Other paths answer 404."""

    request_queue_size = 128

    def __init__(self, address="127.0.0.1"):
        super().__init__((address, 0), Handler)
        self.url = f"http://{address}:{self.server_port}"
        self.replies = {}
        self.requests = []
        """The path and headers of each request."""
        self.connections = self.waiting = self.most_waiting = 0
        self.lock = threading.Lock()

    def serve(self, path, *replies):
        """Answer with each reply in turn, and then with the last for ever. Returns the URL."""
        self.replies[path] = [Reply(reply) if isinstance(reply, bytes) else reply for reply in replies]
        return self.url + path

    def hits(self, path):
        return sum(asked == path for asked, _ in self.requests)

    def ranges(self, path):
        return [headers.get("Range") for asked, headers in self.requests if asked == path]

    def verify_request(self, request, client_address):
        self.connections += 1
        return True

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        server = self.server
        with server.lock:
            server.requests.append((self.path, self.headers))
            replies = server.replies.get(self.path, [Reply(status=404)])
            reply = replies.pop(0) if len(replies) > 1 else replies[0]
            server.waiting += 1
            server.most_waiting = max(server.most_waiting, server.waiting)
        time.sleep(reply.delay)
        with server.lock:
            server.waiting -= 1

        status, body = reply.status, reply.body
        headers = {"ETag": f'"{hashlib.sha1(body).hexdigest()}"'}
        if status == 200 and reply.ranges and "Range" in self.headers:
            first, last = self.headers["Range"].removeprefix("bytes=").split("-")
            body = body[int(first) : int(last) + 1 if last else None]
            span = f"{first}-{int(first) + len(body) - 1}" if body else "*"
            status, headers["Content-Range"] = 206 if body else 416, f"bytes {span}/{len(reply.body)}"
        if reply.sized:
            headers["Content-Length"] = len(body)
        self.close_connection = reply.cut_after is not None or not reply.sized
        lines = [f"{name}: {value}\r\n" for name, value in (headers | reply.headers).items() if value is not None]
        head = f"HTTP/1.1 {status} {self.responses[status][0]}\r\n{''.join(lines)}\r\n"
        self.send(head.encode("latin-1"), reply.drip * reply.drip_headers)
        self.send(body[: reply.cut_after], reply.drip)

    def send(self, data, drip):
        for piece in [data[at : at + 1] for at in range(len(data))] if drip else [data]:
            self.wfile.write(piece)
            time.sleep(drip)
