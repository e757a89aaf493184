import pytest
from click.testing import CliRunner
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from mergebot.cli import main, serve
from mergebot.engine.distributed import Broker, Task
from mergebot.settings import SettingsError, SiteSettings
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
        ("serve", "postgres://bot:x@hunter2?y@127.0.0.1/bot", "", "write an @ in the password as %40"),
        ("serve", "sqlite+aiosqlite:///bot.db", "", "must name a PostgreSQL database or an SQLite file"),
        ("serve", "sqlite:///:memory:", "", "must name a PostgreSQL database or an SQLite file"),
    ],
    ids=["sqlite", "no redis", "slash", "amqp", "refused", "at sign", "mysql", "at sign and query", "driver", "memory"],
)
def test_a_wrong_url_is_explained_and_its_password_is_not_shown(shop, monkeypatch, command, database, redis, complaint):
    monkeypatch.setattr(serve, "_begin", lambda: None)  # this process's signals and log are pytest's
    settings = shop.sandbox.env | {"MERGEBOT_DATABASE_URL": database, "MERGEBOT_REDIS_URL": redis}

    result = CliRunner().invoke(main, [command, "--port=0"] if command == "serve" else [command], env=settings)

    assert result.exit_code == 2
    assert complaint in result.output
    assert "hunter2" not in result.output


@pytest.mark.parametrize("url", ["hooks.example/hunter2", "https://hooks.example:hunter2", "https:///hunter2"])
def test_a_wrong_address_for_notifications_is_refused_and_not_shown(monkeypatch, url):
    monkeypatch.setenv("MERGEBOT_NOTIFY_URL", url)

    with pytest.raises(SettingsError, match="MERGEBOT_NOTIFY_URL must be") as raised:
        SiteSettings.from_environment()
    assert "hunter2" not in str(raised.value)


def test_a_key_or_an_address_that_could_never_work_is_refused_at_the_start(shop, monkeypatch, tmp_path):
    monkeypatch.setattr(serve, "_begin", lambda: None)
    key = tmp_path / "ssh.pem"
    key.write_bytes(Ed25519PrivateKey.generate().private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))

    for name, value in {"MERGEBOT_PRIVATE_KEY_FILE": str(key), "MERGEBOT_GITHUB_API_URL": "https://"}.items():
        result = CliRunner().invoke(main, ["serve", "--port=0"], env=shop.sandbox.env | {name: value})

        assert result.exit_code == 2
        assert name in result.output


@pytest.mark.parametrize("parameter", ["password=hunter2", "socket_timeout=hunter2", "colour=hunter2"])
def test_a_redis_parameter_that_cannot_be_used_is_named_once_and_costs_only_the_tasks(caplog, parameter):
    broker = Broker(f"redis://127.0.0.1:{free_port()}/0?{parameter}")
    broker.listen("worker", {}, list(Task), stop=lambda: None)
    broker.send(Task.WAKE)

    assert caplog.text.count("MERGEBOT_REDIS_URL") == 1
    assert "hunter2" not in caplog.text
