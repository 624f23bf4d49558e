"""A scripted chat server on loopback. It is cheap enough for the benchmark to use too."""

import asyncio
import json
import threading
from dataclasses import dataclass, field


@dataclass
class Answer:
    text: str | None = "A reply."
    finish_reason: str = "stop"
    status: int = 200
    headers: dict = field(default_factory=dict)
    body: bytes | None = None
    """In place of the usual JSON."""
    delay: float = 0
    hang_up: bool = False

    def encoded(self):
        choice = {"message": {"role": "assistant", "content": self.text}, "finish_reason": self.finish_reason}
        reply = {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 10}}
        body = self.body or json.dumps(reply if self.status == 200 else {"error": {"message": self.text}}).encode()
        headers = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return f"HTTP/1.1 {self.status} Scripted\r\n{headers}Content-Length: {len(body)}\r\n\r\n".encode() + body


@dataclass
class Request:
    head: str
    body: bytes

    @property
    def prompt(self):
        return json.loads(self.body)["messages"][-1]["content"]


class ChatServer:
    """`with ChatServer(script) as server:` answers each `Request` with `script(request)`, an `Answer` or its text."""

    def __init__(self, script=lambda request: Answer(), *, remember=True):
        self.script, self.remember = script, remember
        self.requests = []
        self.waiting = self.most_waiting = 0

    def __enter__(self):
        ready = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=(self._serve(ready),), daemon=True)
        self._thread.start()
        ready.wait()
        return self

    def __exit__(self, *error):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self, ready):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._converse, "127.0.0.1", 0, backlog=1024)
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        ready.set()
        await self._stop.wait()
        server.close()

    async def _converse(self, reader, writer):
        try:
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                size = int(head.lower().partition("content-length:")[2].split()[0])
                request = Request(head, await reader.readexactly(size))
                if self.remember:
                    self.requests.append(request)
                answer = self.script(request)
                answer = Answer(answer) if isinstance(answer, str) else answer
                self.waiting += 1
                self.most_waiting = max(self.most_waiting, self.waiting)
                await asyncio.sleep(answer.delay)
                self.waiting -= 1
                if answer.hang_up:
                    return
                writer.write(answer.encoded())
        except (asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            pass
        finally:
            writer.close()
