"""`mergebot serve`"""

import logging
import signal
import socket
import sys

import click

from mergebot.cli.errors import BadInput, reported


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8000, show_default=True)
def serve(host: str, port: int) -> None:
    """Receive webhooks and run the queues. Settings come from MERGEBOT_* variables."""
    import uvicorn

    from mergebot.engine import Bot
    from mergebot.engine.embedded import Embedded, sole_owner
    from mergebot.settings import Settings, SettingsError
    from mergebot.store import StoreError, open_database
    from mergebot.web import create_app

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.WARNING)
    logging.getLogger("mergebot").setLevel(logging.INFO)
    # uvicorn raises the signal again once it has stopped, which would otherwise cut running passes short.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with reported(SettingsError, StoreError):
        settings = Settings.from_environment()
        with sole_owner(settings.data_dir) as holder, _listen(host, port) as listener:
            bot = Bot(settings, open_database(settings.database), holder=holder)
            runtime = Embedded(bot)
            server = uvicorn.Server(uvicorn.Config(create_app(bot, runtime.wake), log_level="warning"))
            logging.getLogger(__name__).info("listening on %s port %d", host, listener.getsockname()[1])
            with runtime.running():
                server.run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"cannot listen on {host} port {port}: {error.strerror}") from None
