"""The recording proxy: one loopback port for each declared base URL, which forwards to that URL's host alone."""

import json
import re
import socketserver
import ssl
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler
from typing import IO
from urllib.parse import urlsplit

import httpx

from mergebot.loopback import is_loopback
from mergebot.pipeline.errors import StepError
from mergebot.verification.trials import exchanges
from mergebot.verification.trials.exchanges import Exchange, reads

_PATIENCE = 30
_CHUNK = 2**16
_SAFE = {"GET", "HEAD", "OPTIONS", "PROPFIND", "REPORT"}
_OF_ONE_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "proxy-connection"}
_SET_AGAIN = {"host", "expect", "content-length", "proxy-authorization"}


class Recording:
    def __init__(self, fault: str | None = None, at: int = 0) -> None:
        """`fault` strikes the write that has `at` writes before it. Besides those of `--fault`, it may be "kill"."""
        self._fault, self._at, self._admitted = fault, at, 0
        self.exchanges: list[Exchange] = []
        self.requests = 0
        self.troubles: set[str] = set()
        self.struck = False
        self.kill_is_due = False
        self._changed = threading.Condition()
        self._flying, self._holding, self._released = 0, False, False

    def admit(self) -> str | None:
        """The fault that it is to suffer."""
        with self._changed:
            self._admitted += 1
            if self._fault is None or self._admitted != self._at + 1:
                return None
            self.struck, self._holding = True, self._fault == "late"
            return self._fault

    @contextmanager
    def turn(self, fault: str | None) -> Iterator[None]:
        """A late write lands just before the next one: after the step has looked for it, and found nothing."""
        with self._changed:
            if fault == "late":
                self._changed.wait_for(lambda: self._released)
            elif self._holding:
                self._released = True
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._holding)
        try:
            yield
        finally:
            with self._changed:
                self._holding &= fault != "late"
                self._changed.notify_all()

    def add(self, exchange: Exchange) -> None:
        if not reads(exchange):
            self.exchanges.append(exchange)

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        with self._changed:
            self._flying += 1
        try:
            yield
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify_all()

    def await_kill(self) -> None:
        """The write is made, and the step dies before it hears so."""
        with self._changed:
            self.kill_is_due = True
            self._changed.wait_for(lambda: self._released, _PATIENCE)

    def settle(self, *, last: bool) -> None:
        """Wait for the writes that are under way. A late one stays held until the trial's end."""
        with self._changed:
            self._released |= last or self.kill_is_due
            self._changed.notify_all()
            if not self._changed.wait_for(lambda: self._flying <= (self._holding and not self._released), _PATIENCE):
                self.troubles.add(f"A write was still unanswered {_PATIENCE}s after the run; it may have landed since.")


class Proxy:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """What the step's environment gains."""
        self.recording = Recording()


@contextmanager
def proxying(names: Sequence[str], environment: Mapping[str, str], timeout: float) -> Iterator[Proxy]:
    proxy = Proxy()
    with ExitStack() as held:
        for name in names:
            url = _base_url(name, environment)
            client = httpx.Client(
                verify=ssl.create_default_context(), timeout=timeout, trust_env=not is_loopback(url.host)
            )
            server = held.enter_context(_Server(proxy, name, url, held.enter_context(client)))
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            held.callback(server.shutdown)
            proxy.variables[name] = re.sub(
                r"^\w+://([^/?#]*@)?[^/?#]*", rf"http://\g<1>{server.address}", environment[name]
            )
        if names:
            direct = environment.get("no_proxy") or environment.get("NO_PROXY")
            direct = "*" if direct == "*" else ",".join(filter(None, (direct, "127.0.0.1")))
            proxy.variables |= {"no_proxy": direct, "NO_PROXY": direct}
        yield proxy


def _base_url(name: str, environment: Mapping[str, str]) -> httpx.URL:
    if not environment.get(name):
        raise StepError(f"{name} is declared as a base URL, but is not set")
    with suppress(httpx.InvalidURL, ValueError):
        url = httpx.URL(environment[name])
        if url.scheme in ("http", "https") and url.host and urlsplit(environment[name]).port != 0:
            return url
    raise StepError(f"{name} is declared as a base URL, but is not one that starts with http:// or https://")


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads, block_on_close, request_queue_size = True, False, 128

    def __init__(self, proxy: Proxy, variable: str, base: httpx.URL, client: httpx.Client) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.proxy, self.variable, self.base, self.client = proxy, variable, base, client
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.origin = f"{base.scheme}://{base.netloc.decode()}"

    def handle_error(self, request: object, client_address: object) -> None:
        """A step that is killed hangs up, and a traceback could show what it sent."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: _Server

    def log_message(self, format: str, *args: object) -> None:
        """URLs hold secrets."""

    def _relay(self) -> None:
        if not self.path.startswith("/"):
            self.send_error(403, "This proxy forwards only to the declared base URL")
            return
        recording = self.server.proxy.recording
        recording.requests += 1
        with tempfile.SpooledTemporaryFile(2**24) as body, tempfile.SpooledTemporaryFile(2**24) as content:
            try:
                self._read_body(body)
            except ValueError:
                self.send_error(400, "The body is cut short, or its length is wrong")
                return
            if self.command in _SAFE:
                self._answer(self._forward(self._request(body), content, recording), content)
            else:
                with recording.in_flight():
                    self._write(body, content, recording)

    do_GET = do_HEAD = do_OPTIONS = do_PROPFIND = do_REPORT = _relay  # noqa: N815
    do_POST = do_PUT = do_PATCH = do_DELETE = do_MKCOL = do_COPY = do_MOVE = do_PURGE = _relay  # noqa: N815

    def _write(self, body: IO[bytes], content: IO[bytes], recording: Recording) -> None:
        where = exchanges.endpoint(self.server.variable, urlsplit(str(self.server.base)).path, self.path)
        opening = _opening(body)
        asks = reads(exchanges.exchange(where, self._request(body), opening, None, b"", None))
        fault = None if asks else recording.admit()
        if fault == "late":
            self._give_up(504, "Gateway Timeout")
        with nullcontext() if asks else recording.turn(fault):
            for _ in range(2 if fault == "twice" else 1):
                request = self._request(body)
                answer = self._forward(request, content, recording)
                recording.add(exchanges.exchange(where, request, opening, answer, _opening(content), fault))
        if fault == "kill":
            recording.await_kill()
        if fault in (None, "twice"):
            self._answer(answer, content)
        else:
            self.close_connection = True

    def _give_up(self, status: int, reason: str) -> None:
        """In JSON for a client that speaks it, and else with no body: an SDK parses what it gets before it retries."""
        in_json = "json" in f"{self.headers.get('Content-Type')} {self.headers.get('Accept')}"
        body = json.dumps({"message": reason}).encode() if in_json else b""
        self.send_response_only(status, reason)
        if in_json:
            self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def _read_body(self, body: IO[bytes]) -> None:
        if "chunked" not in self.headers.get("Transfer-Encoding", "").lower():
            self._read(int(self.headers.get("Content-Length", 0)), body)
            return
        while size := int(self.rfile.readline(_CHUNK).partition(b";")[0], 16):
            self._read(size, body)
            self.rfile.readline(_CHUNK)
        while self.rfile.readline(_CHUNK).strip():
            pass

    def _read(self, size: int, body: IO[bytes]) -> None:
        while size:
            if size < 0 or not (chunk := self.rfile.read(min(size, _CHUNK))):
                raise ValueError
            size -= body.write(chunk)

    def _request(self, body: IO[bytes]) -> httpx.Request:
        kept = [(name, value) for name, value in self.headers.items() if name.lower() not in _OF_ONE_HOP | _SET_AGAIN]
        if (size := body.seek(0, 2)) or self.command not in _SAFE:
            kept.append(("Content-Length", str(size)))
        url = httpx.URL(self.server.origin).copy_with(raw_path=self.requestline.split()[1].encode("latin-1"))
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in kept]
        timeouts = {"timeout": self.server.client.timeout.as_dict()}
        chunks = _chunks(body) if size else None
        return httpx.Request(self.command, url, headers=headers, content=chunks, extensions=timeouts)

    def _forward(self, request: httpx.Request, content: IO[bytes], recording: Recording) -> httpx.Response | None:
        content.seek(0)
        content.truncate()
        try:
            answer = self.server.client.send(request, stream=True)
            try:
                content.writelines(answer.iter_raw())
            finally:
                answer.close()
        except httpx.HTTPError as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            cause = "its certificate is not trusted" if untrusted else type(error).__name__
            recording.troubles.add(f"The proxy got no answer from ${self.server.variable}: {cause}.")
            return None
        return answer

    def _answer(self, answer: httpx.Response | None, content: IO[bytes]) -> None:
        if answer is None:
            self._give_up(502, "The upstream did not answer mergebot's proxy")
            return
        self.send_response_only(answer.status_code)
        bodiless = self.command == "HEAD" or answer.status_code in (204, 304)
        origin = re.compile(rf"(?<![^<]){re.escape(self.server.origin)}(?![^/?#>])")
        for name, value in ((one.decode("latin-1"), other.decode("latin-1")) for one, other in answer.headers.raw):
            if name.lower() in ("location", "content-location", "link"):
                value = origin.sub(f"http://{self.server.address}", value)
            if name.lower() not in _OF_ONE_HOP and (bodiless or name.lower() != "content-length"):
                self.send_header(name, value)
        if not bodiless:
            self.send_header("Content-Length", str(content.seek(0, 2)))
        self.end_headers()
        for chunk in _chunks(content):
            self.wfile.write(chunk)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(_CHUNK):
        yield chunk


def _opening(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(exchanges.MAX_PARSED)
