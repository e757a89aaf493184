"""What set-up keeps in the data folder: how far it has got, and in the end the App. Only the owner can read either."""

import os
import secrets
import tempfile
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from mergebot.github.web_flows import NewApp
from mergebot.settings import SAVED_APP, SavedApp, SettingsError
from mergebot.web.setup.manifest import Choices

_PROGRESS = "setup.json"


class Progress(BaseModel):
    """It outlives a restart, so that GitHub's answer is still known when the browser brings it."""

    secret: str = Field("", repr=False)  # the cookie of the one browser that is admitted
    asked: dict[str, Choices] = {}  # by `state`, oldest first
    begun: bool = False  # some browser has been offered GitHub's page, so there may be an App already


def resume(folder: Path) -> Progress:
    """GitHub hands out the credentials only once, so this also finds out whether they could be saved."""
    try:
        tempfile.TemporaryFile(dir=folder).close()
        return Progress.model_validate_json((folder / _PROGRESS).read_bytes())
    except FileNotFoundError:
        return Progress()
    except OSError as error:
        raise SettingsError(f"MERGEBOT_DATA_DIR: {error}") from None
    except ValidationError:
        raise SettingsError(f"{folder / _PROGRESS} is damaged. Delete it to begin set-up again.") from None


def save_progress(folder: Path, progress: Progress) -> None:
    _write(folder / _PROGRESS, progress.model_dump_json())


def save_app(folder: Path, app: NewApp, choices: Choices) -> None:
    """The key goes first, so whoever finds the settings finds the key that they name."""
    if (folder / SAVED_APP).exists():
        raise FileExistsError(f"{folder / SAVED_APP} holds another App already")
    saved = SavedApp(
        format=1,
        app_id=app.id,
        private_key_file=f"github-app-{app.id}.pem",
        # An App with no webhook has no secret. One that nobody knows keeps the route shut.
        webhook_secret=app.webhook_secret.get_secret_value() if app.webhook_secret else secrets.token_hex(32),
        client_id=app.client_id,
        client_secret=app.client_secret.get_secret_value(),
        github_api_url=choices.api_url,
        public_url=choices.public_url,
        allowed_accounts=[app.owner],
    )
    _write(folder / saved.private_key_file, app.pem.get_secret_value())
    _write(folder / SAVED_APP, saved.model_dump_json(indent=2) + "\n")
    (folder / _PROGRESS).unlink(missing_ok=True)


def _write(path: Path, text: str) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as private:
        draft = Path(private, path.name)
        draft.touch(mode=0o600)
        with draft.open("w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
