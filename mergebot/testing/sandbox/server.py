"""The network side: uvicorn in a thread, which reads a request, has the gateway handle it, and answers."""

import asyncio
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qsl

import uvicorn

from mergebot.testing.sandbox.errors import SandboxError
from mergebot.testing.sandbox.gateway import Gateway
from mergebot.testing.sandbox.routing import Incoming, Reply

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class Application:
    def __init__(self, gateway: Gateway, hang_up: Callable[[object], None]) -> None:
        self._gateway, self._hang_up = gateway, hang_up

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if request := await _read(scope, receive):
            # A read is over sooner than a thread could be woken for it. Packs and writes can take long.
            handle = self._gateway.handle
            answer = handle(request) if request.method == "GET" else await asyncio.to_thread(handle, request)
            if answer.status:
                await _answer(send, answer)
            else:
                self._hang_up(scope["client"])
                await receive()  # until uvicorn has noticed


async def _read(scope: Message, receive: Receive) -> Incoming | None:
    """The whole request, or None if the client hung up before sending it."""
    chunks = []
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            return None
        chunks.append(message.get("body", b""))
        if not message.get("more_body"):
            break
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
    target = b"?".join(filter(None, (scope["raw_path"], scope["query_string"]))).decode("latin-1")
    return Incoming(scope["method"], scope["path"], query, headers, b"".join(chunks), target)


async def _answer(send: Send, answer: Reply) -> None:
    length = {} if answer.status in (204, 304) else {"content-length": str(len(answer.body))}
    headers = [(name.encode(), value.encode()) for name, value in (answer.headers | length).items()]
    await send({"type": "http.response.start", "status": answer.status, "headers": headers})
    await send({"type": "http.response.body", "body": answer.body})


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=512)
    except OSError as error:
        raise SandboxError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Starts and stops at once: uvicorn's own loop polls, which would cost every test a fifth of a second."""

    def __init__(self, gateway: Gateway, listener: socket.socket) -> None:
        config = uvicorn.Config(
            Application(gateway, self._hang_up),
            interface="asgi3",
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_keep_alive=3600,
        )
        super().__init__(config)
        self._stopping: Future[None] = Future()
        self._loop: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(target=lambda: asyncio.run(self.serve([listener])), name="sandbox", daemon=True)

    def start(self) -> None:
        self._thread.start()  # the socket is listening already, so early requests simply wait

    def stop(self) -> None:
        self._stopping.set_result(None)
        self._thread.join()

    @contextmanager
    def also_on(self, listener: socket.socket) -> Iterator[None]:
        """Answer on one more socket, which may belong to another network namespace."""
        loop = self._loop.result()
        factory: Callable[..., asyncio.Protocol] = self.config.http_protocol_class
        protocol = partial(factory, config=self.config, server_state=self.server_state, app_state={})
        server = asyncio.run_coroutine_threadsafe(loop.create_server(protocol, sock=listener), loop).result()
        try:
            yield
        finally:
            loop.call_soon_threadsafe(server.close)

    def _hang_up(self, client: object) -> None:
        for connection in list(self.server_state.connections):
            if connection.transport.get_extra_info("peername") == client:
                connection.transport.abort()

    async def main_loop(self) -> None:
        self._loop.set_result(asyncio.get_running_loop())
        await asyncio.wrap_future(self._stopping)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        await asyncio.gather(*self.server_state.tasks, return_exceptions=True)
