"""`mergebot worker`"""

import logging
import time

import click

from mergebot.cli import service
from mergebot.cli.errors import BadInput, reported


@click.command()
def worker() -> None:
    """Run queues beside other workers. Needs MERGEBOT_DATABASE_URL (PostgreSQL) and MERGEBOT_REDIS_URL."""
    from mergebot.engine.distributed import WakeUps
    from mergebot.engine.runtime import Runtime, open_bot
    from mergebot.settings import Settings, SettingsError
    from mergebot.store import StoreError

    service.begin()
    with reported(SettingsError, StoreError):
        settings = Settings.from_environment()
        if settings.redis_url is None:
            raise BadInput("a worker needs MERGEBOT_REDIS_URL. Without Redis, `mergebot serve` runs the queues itself.")
        with open_bot(settings) as bot:
            runtime = Runtime(bot)
            WakeUps(settings.redis_url.get_secret_value()).listen(runtime.wake)
            with runtime.running():
                logging.getLogger(__name__).info("working as %s", bot.holder)
                while True:
                    time.sleep(1)  # a signal that another thread took is handled only when this one runs
