"""The bot of a past release, from this repository's history, as a story's bot. It runs in a process of its own."""

import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest

_ROOT = Path(__file__).parents[2]
_PROGRAM = """
import pickle, sys
from fastapi.testclient import TestClient
from mergebot.engine import Bot
from mergebot.settings import Settings
from mergebot.store import open_database
from mergebot.web import create_app

settings, now = Settings(**pickle.load(sys.stdin.buffer)), 0
bot = Bot(settings, open_database(settings.database), holder="bot", clock=lambda: now)

def work():
    bot.route()
    return [bot.run(queue) for queue in bot.due()]

with TestClient(create_app(bot, wake=lambda: None)) as ingress:
    while order := pickle.load(sys.stdin.buffer):
        now, delivery = order
        pickle.dump(ingress.post("/webhook", **delivery).status_code if delivery else work(), sys.stdout.buffer)
        sys.stdout.flush()
"""


@contextmanager
def released_bot(world, commit):
    """Afterwards, `world.start_bot()` is the upgrade."""
    source, database = world.directory / "released", f"sqlite:///{world.directory}/released.db"
    archive = subprocess.run(["git", "archive", commit, "mergebot", "webhooks"], cwd=_ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"needs commit {commit} of this repository's history")
    source.mkdir()
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)

    def tell(order):
        pickle.dump(order, bot.stdin)
        bot.stdin.flush()

    def ask(delivery=None):
        tell((world.now, delivery and {"content": delivery.body, "headers": dict(delivery.headers)}))
        return pickle.load(bot.stdout)

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _PROGRAM], cwd=source, **pipes) as bot:
        tell({**world.setting_values, "database_url": database})
        with patch.multiple(world, deliver=ask, _runtime=SimpleNamespace(work=ask)):
            yield
        tell(None)
    world._database_url = database
