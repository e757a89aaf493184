"""A small provider of servers, on loopback. `/servers` honours idempotency keys, and `/named` refuses a taken name."""

import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Cloud(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.servers, self.keys, self.requests, self.lock = [], {}, [], threading.Lock()

    def handle_error(self, *_):
        """Clients get killed here."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        if self.path.endswith("/moved"):
            self._answer(302, "", Location=f"{self.server.url}/servers")
        else:
            self._answer(200, "".join(f"server {name}\n" for name in self.server.servers))

    def do_DELETE(self):
        self.server.servers.clear()
        self.server.keys.clear()
        self._answer(200, "")

    def do_POST(self):
        cloud, key = self.server, self.headers["Idempotency-Key"]
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        kind = self.path.partition("?")[0].rpartition("/")[2]
        with cloud.lock:
            cloud.requests.append((self.path, self.headers, body))
            if kind in ("search", "graphql"):
                self._answer(200, "{}")
            elif kind == "alarms":
                self._answer(200, "ok")
            elif kind == "named" and body in cloud.servers:
                self._answer(409, "{}")
            else:
                if not key or key not in cloud.keys:
                    cloud.servers.append(body)
                    cloud.keys[key] = len(cloud.servers)
                self._answer(201, json.dumps({"id": cloud.keys[key]}))

    def _answer(self, status, text, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(text), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(text.encode())


@contextmanager
def serving(tls=None):
    with Cloud() as cloud:
        cloud.url = f"{'https' if tls else 'http'}://127.0.0.1:{cloud.server_port}/v1"
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            cloud.socket = context.wrap_socket(cloud.socket, server_side=True)
        threading.Thread(target=cloud.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield cloud
        finally:
            cloud.shutdown()


LIST = 'curl -fsS "$API_URL/servers"'
RESET = 'curl -fsS -X DELETE "$API_URL/servers"'
CREATE = 'curl -fsS -d web "$API_URL/servers"'
KEYED = f'{CREATE} -H "Idempotency-Key: $MERGEBOT_IDEMPOTENCY_KEY"'
LOOK_FIRST = f"{LIST} | grep -q web || {CREATE}"
