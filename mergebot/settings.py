"""The settings of one mergebot process, read from `MERGEBOT_*` variables."""

from pathlib import Path
from typing import Self

from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict


class SettingsError(Exception):
    """A setting is missing or wrong. The message never holds its value."""


class StoreSettings(BaseSettings):
    """Enough to open the database."""

    model_config = SettingsConfigDict(env_prefix="MERGEBOT_", env_ignore_empty=True)

    data_dir: Path = Path("mergebot-data")
    database_url: SecretStr | None = None

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return cls()
        except ValidationError as error:
            problems = (f"MERGEBOT_{str(one['loc'][0]).upper()}: {one['msg']}" for one in error.errors())
            raise SettingsError("\n".join(problems)) from None

    @property
    def database(self) -> str:
        if self.database_url:
            return self.database_url.get_secret_value()
        return f"sqlite:///{self.data_dir.resolve() / 'mergebot.db'}"


class Settings(StoreSettings):
    app_id: int
    private_key_file: FilePath
    webhook_secret: SecretStr
    github_api_url: str = Field("https://api.github.com", pattern=r"^https?://")
    sweep_seconds: float = Field(30, gt=0)
    in_flight_seconds: float = Field(300, gt=0)
