"""Throwaway PostgreSQL and Redis servers, on free loopback ports and in temporary folders.

MERGEBOT_TEST_RUNTIME=celery asks for the tests that need them, and moves the scenarios onto them.
As a pytest plugin (`-p tests.services`), this module also turns every skip into a failure.
"""

import atexit
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.acceptance.shell import wait_until

WANTED = os.environ.get("MERGEBOT_TEST_RUNTIME") == "celery"
needed = pytest.mark.skipif(not WANTED, reason="needs PostgreSQL and Redis: run `make test-services`")

# Where Linux can arrange it, what a test starts does not outlive a test run that is killed.
TIED = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []

_shared = ExitStack()
atexit.register(_shared.close)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    found = debian[-1] if debian else shutil.which(name)
    assert found, f"{name} is not installed; Debian's packages are postgresql and redis-server"
    return str(found)


class _Server:
    def __init__(self):
        self.port, self.password, self._account = free_port(), secrets.token_hex(8), {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="mergebot-service-"))
        self._prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [*TIED, *self._command()], cwd=self.folder, stdout=log, stderr=log, **self._account
            )

        def answering():
            assert self.process.poll() is None, (self.folder / "log").read_text()
            return self._answers()

        wait_until(answering)

    def stop(self):
        """Without warning, as in a crash."""
        self.process.send_signal(self._crash)
        self.process.wait()


class Postgres(_Server):
    _crash = signal.SIGQUIT

    def __init__(self, *, durable=False):
        super().__init__()
        self._durable, self._has_template = durable, False
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self._account = {"user": "postgres", "group": "postgres", "extra_groups": []}

    def url(self, database):
        return f"postgresql://mergebot:{self.password}@127.0.0.1:{self.port}/{database}"

    @contextmanager
    def database(self, *, migrated=True):
        """The URL of a new database."""
        name = f"test_{secrets.token_hex(6)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {self._template() if migrated else 'template0'}")
        yield self.url(name)
        self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _template(self):
        from mergebot.store import open_database

        if not self._has_template:
            self._execute("CREATE DATABASE migrated")
            open_database(self.url("migrated")).dispose()
            self._has_template = True
        return "migrated"

    def _execute(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _prepare(self):
        (self.folder / "password").write_text(self.password)
        if self._account:
            shutil.chown(self.folder, "postgres")
        options = ["--username=mergebot", "--pwfile=password", "--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        command = [_program("initdb"), *options, "--no-sync", "data"]
        subprocess.run(command, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self._account)

    def _command(self):
        fsync = "on" if self._durable else "off"
        settings = [f"--port={self.port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        return [_program("postgres"), "-D", "data", *settings, f"--fsync={fsync}"]

    def _answers(self):
        return subprocess.call([_program("pg_isready"), "--quiet", "--host=127.0.0.1", f"--port={self.port}"]) == 0


class Redis(_Server):
    _crash = signal.SIGKILL

    @property
    def url(self):
        return f"redis://:{self.password}@127.0.0.1:{self.port}/0"

    def ask(self, *command):
        import redis

        with redis.Redis.from_url(self.url) as client:
            return client.execute_command(*command)

    def _prepare(self):
        settings = f'bind 127.0.0.1\nport {self.port}\nrequirepass {self.password}\nsave ""\n'
        (self.folder / "redis.conf").write_text(settings)

    def _command(self):
        return [_program("redis-server"), "./redis.conf"]

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@cache
def shared_postgres():
    return _shared.enter_context(Postgres())


@cache
def shared_redis():
    return _shared.enter_context(Redis())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr[-1]}"
    return report
