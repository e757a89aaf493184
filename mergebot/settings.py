"""The settings of one mergebot process, read from `MERGEBOT_*` variables and from what set-up saved."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, FilePath, SecretStr, ValidationError, field_validator, model_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

PUBLIC_API_URL = "https://api.github.com"
SAVED_APP = "github-app.json"
_DATA_DIR = Path("mergebot-data")
_CREDENTIALS = ("APP_ID", "PRIVATE_KEY_FILE", "WEBHOOK_SECRET", "CLIENT_ID", "CLIENT_SECRET")
_ACCOUNT = re.compile(r"[a-z0-9][a-z0-9_.-]*|\*")


class SettingsError(Exception):
    """A setting is missing or wrong. The message never holds its value."""


class SavedApp(BaseModel):
    """What set-up leaves in the data folder. Each field stands in for the variable of its name."""

    format: Literal[1]
    app_id: int
    private_key_file: str  # within the folder
    webhook_secret: str = Field(repr=False)
    client_id: str
    client_secret: str = Field(repr=False)
    github_api_url: str
    public_url: str | None
    allowed_accounts: list[str]


class _Variables(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="MERGEBOT_", env_ignore_empty=True)

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            problems = (f"MERGEBOT_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
            raise SettingsError("\n".join(problems)) from None


class LogSettings(_Variables):
    log_format: Literal["text", "json"] = "text"
    """The form of the log, which goes to standard error."""


class StoreSettings(_Variables):
    """Enough to open the database."""

    data_dir: Path = _DATA_DIR
    """The folder for the App's credentials, the embedded database and the git mirrors."""
    database_url: SecretStr | None = None
    """A `postgresql://` or `sqlite:///` URL. Default: `mergebot.db` in the data folder."""

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir.resolve() / 'mergebot.db'}"

    def make_data_dir(self) -> None:
        """It may be inside a clone, where `git add .` would take the App's key.

        A folder that someone named, and that was there before, may hold their own files too, so git keeps seeing it.
        """
        is_ours = self.data_dir.name == _DATA_DIR.name or not self.data_dir.exists()
        try:
            self.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
            if is_ours and not (ignore := self.data_dir / ".gitignore").exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise SettingsError(f"MERGEBOT_DATA_DIR: {error}") from None

    @property
    def on_sqlite(self) -> bool:
        return self.database.startswith("sqlite")


class SiteSettings(StoreSettings):
    """All that can be said before there is an App."""

    github_api_url: str = Field(PUBLIC_API_URL, pattern=r"^https?://")
    """GitHub's API. For Enterprise Server, it is `https://HOST/api/v3`."""
    public_url: str | None = None
    """Where GitHub and people reach the bot: `https://HOST[:PORT]`, with no path."""
    allowed_accounts: Annotated[tuple[str, ...], NoDecode] = ()
    """The users and organisations that the bot serves, with commas between them, or `*` for everyone. Letter case does
    not matter. Default: the App's owner."""
    sweep_seconds: float = Field(30, gt=0)
    """How often the bot reads GitHub, to make up for lost webhooks."""
    in_flight_seconds: float = Field(300, gt=0)
    """The in-flight bound: how long an unanswered write may still take effect. The bot waits that long before it
    repeats such a write, and before it lands anything after an unanswered merge."""
    pushes_per_minute: float = Field(6, gt=0)
    """The pace to which the bot keeps its pushes to one repository."""
    writes_per_hour: int = Field(500, gt=0)
    """The writes that GitHub allows an installation in an hour. Check runs and comments wait before that is reached.
    Raise it on an Enterprise Server that has no such limit."""
    redis_url: SecretStr | None = None
    """`redis://[:PASSWORD@]HOST[:PORT][/NUMBER]`, or `rediss://`. With it, `mergebot serve` leaves the queues to
    `mergebot worker`, and the database must be PostgreSQL."""
    notify_url: SecretStr | None = None
    """The HTTP or HTTPS address to which notifications are posted."""
    notify_secret: SecretStr | None = None
    """The secret that signs notifications. Default: the webhook secret."""
    threads: int = Field(4, ge=1, le=16)
    """How many queues one process works on at once, besides those that wait for git."""
    tick_seconds: float = Field(0.5, gt=0)
    """How often the bot looks in the database for work. An idle worker with Redis looks less often."""

    @property
    def github_url(self) -> str:
        return web_address(self.github_api_url)

    @property
    def needs_setup(self) -> bool:
        """Whether there is no trace of an App. Half of one is a mistake, and is reported as such."""
        given = {name.upper() for name, value in os.environ.items() if value}
        return given.isdisjoint(f"MERGEBOT_{name}" for name in _CREDENTIALS) and _saved_app(self.data_dir) is None

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str | None) -> str | None:
        return None if url is None else origin(url)

    @field_validator("allowed_accounts", mode="before")
    @classmethod
    def _split_accounts(cls, given: str | list[str]) -> list[str]:
        accounts = [name.strip().lower() for name in (given.split(",") if isinstance(given, str) else given)]
        if not all(_ACCOUNT.fullmatch(name) for name in accounts):
            raise ValueError("give names of users or organisations with commas between them, or * for everyone")
        return accounts

    @model_validator(mode="after")
    def _check_notify_url(self) -> Self:
        if self.notify_url and not _is_web_url(self.notify_url.get_secret_value()):
            raise SettingsError("MERGEBOT_NOTIFY_URL must be http[s]://HOST[:PORT][/PATH], with no spaces")
        return self

    @model_validator(mode="after")
    def _check_redis(self) -> Self:
        if self.redis_url and not _is_redis_url(self.redis_url.get_secret_value()):
            raise SettingsError("MERGEBOT_REDIS_URL must be redis://[:PASSWORD@]HOST[:PORT][/NUMBER], or rediss://")
        if self.redis_url and self.on_sqlite:
            raise SettingsError(
                "MERGEBOT_REDIS_URL is set, but workers cannot share SQLite. "
                "Set MERGEBOT_DATABASE_URL to a PostgreSQL database, or leave Redis out."
            )
        return self


class Settings(SiteSettings):
    app_id: int
    """The App's numeric id."""
    private_key_file: FilePath
    """The path of the App's private key, in PEM."""
    webhook_secret: SecretStr
    """The secret with which GitHub signs the App's webhooks."""
    client_id: str | None = None
    """The App's client id, for signing in to the dashboard. The queue works without it."""
    client_secret: SecretStr | None = None
    """The client secret that goes with that id."""

    @classmethod
    def from_environment(cls) -> Self:
        if (site := SiteSettings.from_environment()).needs_setup:
            raise SettingsError(
                f"there is no GitHub App in {site.data_dir.resolve()}. Set MERGEBOT_DATA_DIR to the bot's data folder, "
                "or give MERGEBOT_APP_ID and the App's other settings. If you have no App, `mergebot serve` makes one."
            )
        return super().from_environment()

    @model_validator(mode="before")
    @classmethod
    def _fall_back_on_the_saved_app(cls, given: dict[str, Any]) -> dict[str, Any]:
        folder = Path(given.get("data_dir", _DATA_DIR))
        saved = _saved_app(folder)
        if saved is None or str(given.get("app_id", saved.app_id)) != str(saved.app_id):  # two Apps never mix
            return given
        return saved.model_dump(exclude={"format"}) | {"private_key_file": folder / saved.private_key_file} | given


def _saved_app(folder: Path) -> SavedApp | None:
    path = folder / SAVED_APP
    try:
        return SavedApp.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}") from None
    except ValidationError as error:
        problems = (": ".join([*map(str, one["loc"]), one["msg"]]) for one in error.errors())
        raise SettingsError(f"{path} is damaged, or from a newer mergebot: {'; '.join(problems)}") from None


def origin(url: str) -> str:
    """The address of a whole site, without the slash at its end."""
    found = re.fullmatch(r"(https?://(?:[a-z0-9._-]+|\[[0-9a-f:]+\])(?::([0-9]{1,5}))?)/?", url.strip().lower())
    if not found or not 0 < int(found[2] or 1) < 2**16:
        raise ValueError("give an address of the form http[s]://HOST[:PORT], with no path")
    return found[1]


def web_address(api_url: str) -> str:
    """Where people browse the GitHub that has this API."""
    hosted = re.fullmatch(r"https://api\.(github\.com|[\w-]+\.ghe\.com)/?", api_url, re.IGNORECASE)
    return f"https://{hosted[1]}" if hosted else api_url.rstrip("/").removesuffix("/api/v3")


def api_address(web_url: str) -> str:
    """The other way round."""
    hosted = re.fullmatch(r"https://(github\.com|[\w-]+\.ghe\.com)", web_url)
    return f"https://api.{hosted[1]}" if hosted else f"{web_url}/api/v3"


def _is_web_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        located = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return located and parts.scheme in ("http", "https") and url.isprintable() and " " not in url


def _is_redis_url(url: str) -> bool:
    """Checked here because the libraries' own complaints would quote a misplaced password."""
    try:
        parts = urlsplit(url)
        located = bool(parts.hostname) and parts.port != 0 and "@" not in parts.query + parts.fragment
    except ValueError:
        return False
    return located and parts.scheme in ("redis", "rediss") and (parts.path.strip("/") or "0").isdecimal()
