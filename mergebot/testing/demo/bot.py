"""`mergebot serve` as a child process."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx

from mergebot.testing.demo.errors import DemoFailed, require, tail

_START_SECONDS = 60
# The real defaults would leave an audience waiting for minutes after the bot is killed.
_IMPATIENT = {
    "MERGEBOT_SWEEP_SECONDS": "2",
    "MERGEBOT_IN_FLIGHT_SECONDS": "3",
    "MERGEBOT_PUSHES_PER_MINUTE": "600",
    "no_proxy": "127.0.0.1",
}


class Bot:
    def __init__(self, settings: dict[str, str], log: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self._port: int = free.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self.log = log
        # Inherited settings could point the demo at a real deployment's database.
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("MERGEBOT_")}
        self._environment = inherited | settings | _IMPATIENT
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process else None

    def start(self) -> None:
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "mergebot", "serve", "--port", str(self._port)],
                cwd=self.log.parent,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(base_url=self.url, trust_env=False) as client:
            while not _is_healthy(client):
                self.require_alive()
                require(time.monotonic() < deadline, f"The bot did not become healthy:\n{tail(self.log)}")
                time.sleep(0.1)

    def kill(self) -> None:
        """SIGKILL, so that it has no chance to tidy up."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def require_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise DemoFailed(f"The bot exited by itself with status {self._process.returncode}:\n{tail(self.log)}")


def _is_healthy(client: httpx.Client) -> bool:
    try:
        return client.get("/healthz").is_success
    except httpx.TransportError:
        return False
