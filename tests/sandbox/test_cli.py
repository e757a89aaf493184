import json
import signal
import socket
import subprocess
import sys

import pytest


def command(directory, *args):
    return [sys.executable, "-m", "mergebot", "sandbox", "--dir", str(directory), *args]


def failure(directory, *args):
    done = subprocess.run(command(directory, *args), capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    return done.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_command_publishes_its_settings_and_exits_cleanly(tmp_path, http, stop):
    with subprocess.Popen(command(tmp_path, "--ci", "test=true"), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "sandbox.json" in process.stdout.readline()
            settings = json.loads((tmp_path / "sandbox.json").read_text())
            user = http.get(f"{settings['api_url']}/user", headers={"Authorization": f"token {settings['token']}"})
        finally:
            process.send_signal(stop)

    assert user.json()["login"] == "acme-admin"
    assert settings["env"]["MERGEBOT_GITHUB_API_URL"] == settings["api_url"]
    assert process.returncode == 0


def test_the_command_says_why_it_cannot_start(shop, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "Address already in use" in failure(tmp_path / "new", "--port", str(busy.getsockname()[1]))
    assert "holds an earlier sandbox" in failure(shop.sandbox.directory)
    assert "is not NAME=COMMAND" in failure(tmp_path / "new", "--ci", "pytest")
