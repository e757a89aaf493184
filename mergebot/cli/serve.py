"""The long-running commands: `mergebot serve` and `mergebot worker`."""

import gc
import logging
import signal
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import click

from mergebot.cli.errors import BadInput, reported
from mergebot.cli.help import SETTINGS, command

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from mergebot.engine import Bot
    from mergebot.settings import Settings, SiteSettings

log = logging.getLogger(__name__)

_M_ARENA_MAX = -8  # from malloc.h

_EXITS = {
    0: "SIGTERM stopped it, once the passes under way had ended.",
    2: "It cannot start, and the message says why.",
}


@command(exits=_EXITS, variables=SETTINGS)
@click.option("--host", metavar="HOST", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    default=8000,
    show_default=True,
    help="The port to listen on.",
)
def serve(host: str, port: int) -> None:
    """Run the bot: its webhooks, dashboard, API and queues.

    With no credentials, it logs a link to a page that creates the GitHub App. With MERGEBOT_REDIS_URL, it leaves the
    queues to `mergebot worker`. It speaks plain HTTP and does not limit the rate of requests, so put a proxy that does
    both TLS and limits in front of it.
    """
    import uvicorn

    from mergebot.settings import Settings, SettingsError, SiteSettings
    from mergebot.store import StoreError

    _begin()
    with reported(SettingsError, StoreError), ExitStack() as running:
        site = SiteSettings.from_environment()
        settings = None if site.needs_setup else Settings.from_environment()
        listener = running.enter_context(_listen(host, port))
        port = listener.getsockname()[1]
        app = _start(settings, running) if settings else _set_up(site, _local_address(host, port), running)
        # No access log: addresses hold the set-up token, and GitHub's codes.
        config = uvicorn.Config(app, log_level="warning", log_config=None, access_log=False)
        log.info("listening on %s port %d", host, port)
        uvicorn.Server(config).run([listener])


def _start(settings: "Settings", running: ExitStack) -> "ASGIApp":
    from mergebot.web import create_app

    app = create_app(*running.enter_context(_engine(settings)))
    _set_imports_aside()
    return app


def _set_imports_aside() -> None:
    """Or a full collection would walk them all, which stalls webhooks, and would wait for megabytes of garbage."""
    gc.freeze()
    gc.collect()  # the collector paces itself by how much its last full collection walked


def _set_up(site: "SiteSettings", address: str, running: ExitStack) -> "ASGIApp":
    from mergebot.settings import Settings
    from mergebot.store import open_database
    from mergebot.web.setup import Setup

    setup = Setup(site, lambda: _start(Settings.from_environment(), running))
    open_database(site.database).dispose()  # a wrong URL is better found before there is an App
    log.info("there is no GitHub App yet. To create one, open this link: %s", setup.link(site.public_url or address))
    if site.public_url:
        log.info("if MERGEBOT_PUBLIC_URL does not lead here yet, begin that link with %s", address)
    return setup


def _local_address(host: str, port: int) -> str:
    host = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def _engine(settings: "Settings") -> Iterator[tuple["Bot", Callable[[], None]]]:
    """A bot, and the way to wake whoever runs its queues."""
    from mergebot.engine import Bot
    from mergebot.engine.runtime import Runtime, open_bot
    from mergebot.store import open_database

    if settings.redis_url:
        from mergebot.engine.distributed import Broker

        onlooker = Bot(settings, open_database(settings.database), holder="")  # it takes no lease, and needs no disk
        yield onlooker, Broker(settings.redis_url.get_secret_value()).waker()
    else:
        with open_bot(settings) as bot:
            runtime = Runtime(bot)
            with runtime.running():
                yield bot, runtime.wake


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"cannot listen on {host} port {port}: {error.strerror}") from None


@command(exits=_EXITS, variables=SETTINGS)
@click.option(
    "--only",
    type=click.Choice(["pass", "sweep", "notify"]),
    multiple=True,
    help="Take only this kind of task. Leave each kind a worker. While Redis fails, every worker takes all kinds.",
)
def worker(only: tuple[str, ...]) -> None:
    """Run queues beside other workers, on any number of machines.

    It needs a PostgreSQL database in MERGEBOT_DATABASE_URL, and MERGEBOT_REDIS_URL. It listens on no port.
    """
    from mergebot.engine.distributed import Broker, Task
    from mergebot.engine.runtime import open_bot
    from mergebot.engine.worker import Worker
    from mergebot.settings import Settings, SettingsError
    from mergebot.store import StoreError

    _begin()
    with reported(SettingsError, StoreError):
        settings = Settings.from_environment()
        if settings.redis_url is None:
            raise BadInput("a worker needs MERGEBOT_REDIS_URL. Without Redis, `mergebot serve` runs the queues itself.")
        with open_bot(settings) as bot:
            runtime = Worker(bot, Broker(settings.redis_url.get_secret_value()))
            tasks = [Task[name.upper()] for name in only] or list(Task)
            runtime.listen(tasks, stop=lambda: signal.raise_signal(signal.SIGTERM))
            _set_imports_aside()
            with runtime.running():
                log.info("working as %s", bot.holder)
                while True:
                    time.sleep(1)  # a signal that another thread took is handled only when this one runs


def _begin() -> None:
    """Log to standard error, and have SIGTERM unwind the stack, so that passes that have begun are finished."""
    from mergebot.settings import LogSettings, SettingsError

    with reported(SettingsError):
        as_json = LogSettings.from_environment().log_format == "json"
    handler = logging.StreamHandler()
    handler.setFormatter(_json_lines() if as_json else logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("mergebot").setLevel(logging.INFO)
    # A line for each webhook is for machines to search. It would drown what people read.
    logging.getLogger("mergebot.deliveries").setLevel(logging.INFO if as_json else logging.WARNING)
    signal.signal(signal.SIGTERM, _leave)
    _share_one_heap()


def _share_one_heap() -> None:
    """glibc gives threads up to eight heaps for each core, and each creeps up to the most that a pass ever needed."""
    import ctypes

    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def _json_lines() -> logging.Formatter:
    from pythonjsonlogger.json import JsonFormatter

    names = {"levelname": "level", "name": "logger"}
    return JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=names, timestamp="time")


def _leave(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one would cut the first one's work short
    sys.exit(0)
