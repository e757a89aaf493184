import pytest
from click.testing import CliRunner

from mergebot.cli import main, service
from tests.services import free_port

POSTGRES = f"postgresql://bot:hunter2@127.0.0.1:{free_port()}/bot"


@pytest.mark.parametrize(
    ("command", "database", "redis", "complaint"),
    [
        ("serve", "", "redis://:hunter2@127.0.0.1", "workers cannot share SQLite"),
        ("worker", POSTGRES, "", "a worker needs MERGEBOT_REDIS_URL"),
        ("worker", POSTGRES, "redis://:hunter2/x@127.0.0.1", "MERGEBOT_REDIS_URL must be"),
        ("worker", POSTGRES, "amqp://bot:hunter2@127.0.0.1", "MERGEBOT_REDIS_URL must be"),
        ("serve", POSTGRES, "", "cannot open the database"),
        ("serve", "postgres://bot:x@hunter2@127.0.0.1/bot", "", "write an @ in the password as %40"),
        ("serve", "mysql://bot:hunter2@127.0.0.1/bot", "", "must name a PostgreSQL database or an SQLite file"),
    ],
    ids=["sqlite", "no redis", "slash", "amqp", "refused", "at sign", "mysql"],
)
def test_a_wrong_url_is_explained_and_its_password_is_not_shown(shop, monkeypatch, command, database, redis, complaint):
    monkeypatch.setattr(service, "begin", lambda: None)  # this process's signals and log are pytest's
    settings = shop.sandbox.env | {"MERGEBOT_DATABASE_URL": database, "MERGEBOT_REDIS_URL": redis}

    result = CliRunner().invoke(main, [command, "--port=0"] if command == "serve" else [command], env=settings)

    assert result.exit_code == 2
    assert complaint in result.output
    assert "hunter2" not in result.output
