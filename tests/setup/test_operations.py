import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from mergebot.cli import main
from mergebot.engine import Bot
from mergebot.engine.runtime import try_to_lock
from mergebot.github import GitHubError
from mergebot.github.errors import for_the_log
from mergebot.store import open_database, sessions
from mergebot.web import create_app


def operate(folder, *arguments, **variables):
    return CliRunner().invoke(main, list(map(str, arguments)), env={"MERGEBOT_DATA_DIR": str(folder)} | variables)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchall()


@pytest.fixture
def data(tmp_path):
    """A stopped bot's folder, with a backup beside it."""
    open_database(f"sqlite:///{tmp_path}/data/mergebot.db").dispose()
    assert operate(tmp_path / "data", "backup", tmp_path / "backup").exit_code == 0
    return tmp_path / "data"


def test_a_process_that_did_none_of_the_work_reports_it_and_names_no_repository(world):
    first, _ = world.queue("Secret plan", "Another")
    world.ci.succeed([first])

    with TestClient(create_app(world.bot, wake=lambda: None)) as web:
        text = web.get("/metrics").text

    families = text_string_to_metric_families(text)
    figures = {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}
    assert figures["mergebot_pull_requests_ended_total", "landed"] == 1
    assert figures["mergebot_pull_requests", "queued"] == 1
    assert figures["mergebot_landing_wait_seconds_total",] > 0
    assert not any(word in text for word in ("acme", "shop", "Secret"))


def test_without_its_database_the_bot_is_alive_but_not_ready(world):
    with TestClient(create_app(world.bot, wake=lambda: None)) as web:
        assert web.get("/readyz").status_code == 200
        with world.bot.database.begin() as connection:
            connection.exec_driver_sql("ALTER TABLE queue RENAME TO lost")

        assert [web.get(path).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200, 503, 503]


def test_the_bot_is_not_ready_while_github_refuses_the_app_or_the_disk_is_full(world, monkeypatch):
    stranger = Bot(
        world.settings.model_copy(update={"app_id": 999}), world.bot.database, holder="x", clock=world.bot.clock
    )
    with TestClient(create_app(world.bot, wake=lambda: None)) as web:
        with pytest.raises(GitHubError) as refusal:
            stranger.sweep()
        assert for_the_log(refusal.value).startswith("GET /app/installations")
        assert (web.get("/readyz").status_code, "GitHub refuses" in web.get("/readyz").text) == (503, True)

        world.bot.sweep()
        assert web.get("/readyz").status_code == 200

        monkeypatch.setattr("mergebot.git.mirror._LEAST_ROOM", 2**70)
        assert (web.get("/readyz").status_code, "disk is full" in web.get("/readyz").text) == (503, True)


def test_a_bot_restored_to_before_a_landing_does_not_land_it_again(world, tmp_path):
    folder, backup = world.settings.data_dir, tmp_path / "backup"
    [pull] = world.queue("Change")
    assert operate(folder, "backup", backup).exit_code == 0
    world.ci.succeed([pull])
    assert "is in use" in operate(folder, "restore", backup).output
    world.bot.database.dispose()

    result = operate(folder, "restore", backup)

    assert result.exit_code == 0, result.output
    [kept] = folder.glob("replaced-*/mergebot.db")
    assert execute(kept, "SELECT state FROM entry") == [("landed",)]
    assert execute(folder / "mergebot.db", "SELECT state FROM entry") == [("queued",)]
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    world.restart_bot()
    assert (len(world.landings()), pull.status) == (1, "Landed")


def test_a_restore_brings_back_no_session_that_was_ended(data, tmp_path):
    database = open_database(f"sqlite:///{data}/mergebot.db")
    secret = sessions.begin(database, "token", "ada", now=0, seconds=60)
    assert operate(data, "backup", tmp_path / "signed-in").exit_code == 0
    sessions.end(database, secret)
    database.dispose()

    assert operate(data, "restore", tmp_path / "signed-in").exit_code == 0

    assert sessions.find(database, secret, now=1) is None
    database.dispose()


@pytest.mark.parametrize(
    ("spoil", "complaint"),
    [
        (lambda file: file.write_text("Dear diary. " * 20), "not a database"),
        (lambda file: file.write_bytes(b""), "not a mergebot database"),
        (lambda file: file.write_bytes(file.read_bytes()[:20_000]), "malformed"),
        (lambda file: execute(file, "UPDATE alembic_version SET version_num = '999'"), "newer mergebot"),
    ],
    ids=["text", "empty", "cut short", "newer"],
)
def test_a_bad_backup_replaces_nothing(data, spoil, complaint):
    before = (data / "mergebot.db").read_bytes()
    spoil(data.parent / "backup")

    result = operate(data, "restore", data.parent / "backup")

    assert result.exit_code == 2
    assert complaint in result.output
    assert (data / "mergebot.db").read_bytes() == before


def test_a_ruined_database_is_replaced_and_kept_but_not_under_a_running_bot(data):
    (data / "mergebot.db").write_text("ruined " * 50)
    with try_to_lock(data):
        assert "Stop the bot first" in operate(data, "restore", data.parent / "backup").output

    assert operate(data, "restore", data.parent / "backup").exit_code == 0
    assert [path.read_text() for path in data.glob("replaced-*/mergebot.db")] == ["ruined " * 50]


def test_a_backup_replaces_no_file_and_needs_an_embedded_database(data):
    assert "replaces nothing" in operate(data, "backup", data / "mergebot.db").output
    assert "there is no database" in operate(data / "typo", "backup", data / "new").output
    assert "pg_dump" in operate(data, "backup", data / "new", MERGEBOT_DATABASE_URL="postgresql:///bot").output


def test_the_dockerfile_is_clean():
    command = [Path(sys.executable).with_name("hadolint"), Path(__file__).parents[2] / "Dockerfile"]
    result = subprocess.run(command, capture_output=True, text=True)

    assert (result.returncode, result.stdout) == (0, "")
